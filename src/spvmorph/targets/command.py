"""A user's own compiler, translator or device as a target."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from spvmorph.errors import MalformedError, SpvmorphError
from spvmorph.inputs.job import Job, Outputs
from spvmorph.inputs.job_file import job_text
from spvmorph.inputs.layout import UnrunnableError
from spvmorph.targets.amber import dump_options, dumping_script, read_dump
from spvmorph.targets.crashes import cause_in, crash, one_line
from spvmorph.targets.demands import LEAST_LIMITS, demands_of
from spvmorph.targets.description import Description
from spvmorph.targets.launcher import Launcher
from spvmorph.targets.needs import needs_of
from spvmorph.targets.target import Features, Outcome, Status, Target
from spvmorph.targets.tool import Tool
from spvmorph.targets.vulkan.capture import with_capture
from spvmorph.targets.worker import StoppedError

# Amber's words for a driver that failed. Any other failure is adb's or Amber's own.
_AMBER_FAILURE = re.compile(
    r"vkCreate(?:\w+Pipelines|ShaderModule) Fail|vkQueueSubmit Fail|vkWaitForFences (?:Timeout|.*DEVICE_LOST.)"
)


class Command(Tool):
    is_foreign = True

    def __init__(self, description: Description, launcher: Launcher, driver: Target | None) -> None:
        super().__init__(launcher.worker, driver)
        self._described = description
        self._launcher = launcher
        self.compile_only = description.kind == "compiler"

    @cached_property
    def version(self) -> str:
        asking = self._described.version_command
        return one_line(self._launcher.ask(asking)) if asking else "no version_command"

    @property
    def features(self) -> Features:
        """What it is not said to have is not offered to variants, though a reference may use it."""
        stated = self._described.features
        return stated._replace(
            capabilities=stated.capabilities or frozenset(), extensions=stated.extensions or frozenset()
        )

    def commands(self, binary: bytes, job: Job, passes: Sequence[str], shader: str) -> list[list[str]]:
        return [self._command(binary, job, shader, "output.spv", "job.json")] * (
            self._described.kind in ("compiler", "translator")
        )

    def _command(self, binary: bytes, job: Job, given: str, written: str, job_file: str) -> list[str]:
        meanings = {
            "input": given,
            "output": written,
            "job": job_file,
            "stage": job.stage,
            "entry_point": job.entry_point,
        }
        placeholder = re.compile(r"\{(" + "|".join(meanings) + r")\}")
        words = []
        for word in self._described.command:
            words += (
                dump_options(binary, job)
                if word == "{dump}"
                else [placeholder.sub(lambda found: meanings[found[1]], word)]
            )
        return words

    def _apply(self, binary: bytes, job: Job, timeout: float, passes: tuple[str, ...]) -> Outcome:
        described = self._described
        if lacking := next(needs_of(binary).beyond(described.features), None):
            return Outcome("unsupported", f"the target lacks {lacking}")
        if described.stages is not None and job.stage not in described.stages:
            return Outcome("unsupported", f"the target lacks {job.stage} shaders")
        if job.unrunnable and described.kind in ("runner", "amber"):
            return Outcome("unsupported", job.unrunnable)
        if described.kind != "amber":
            return self._launch(binary, job, timeout)
        try:
            demands = demands_of(binary, with_capture(job) if job.stage == "vertex" else job)
        except UnrunnableError as error:
            return Outcome("unsupported", str(error))
        if lacking := next(demands.past(described.limits), None):
            return Outcome("unsupported", f"the device lacks {lacking}")
        # Amber cannot ask the device for its limits, and does not check them.
        outcome = self._launch(binary, job, timeout)
        if doubtful := next(demands.past({**LEAST_LIMITS, **described.limits}), None):
            excuse = f"the device may lack {doubtful}; if it has that, say so under [limits] in the target file"
            return (
                replace(outcome, excuse=excuse)
                if outcome.status == "ok"
                else Outcome("unsupported", f"{outcome.message}: {excuse}", log=outcome.log)
            )
        return outcome

    def _launch(self, binary: bytes, job: Job, timeout: float) -> Outcome:
        described, launcher = self._described, self._launcher
        is_amber = described.kind == "amber"
        try:
            given = (
                launcher.file("in.amber", dumping_script(binary, job).encode())
                if is_amber
                else launcher.file("in.spv", binary)
            )
        except UnrunnableError as error:
            return Outcome("unsupported", str(error))
        written = launcher.file("out.spv" if described.kind == "translator" else "out")
        wants_job = any("{job}" in word for word in described.command)
        job_file = launcher.file("job.json", job_text(job).encode() if wants_job else None)
        try:
            status, log = launcher.run(
                self._command(binary, job, str(given), str(written), str(job_file)), timeout, self.finds_frames
            )
        except StoppedError as stopped:
            return self._failure(stopped.outcome)
        if status and is_amber and not cause_in(log):
            found = _AMBER_FAILURE.search(log)
            verdict: Status = "unsupported" if not found else "hang" if found[0].endswith("Timeout") else "crash"
            return self._failure(
                Outcome(verdict, found[0] if found else one_line(log.partition("Summary")[0]), log=log)
            )
        if status:
            failure = crash(status, log)
            return self._failure(replace(failure, message=cause_in(log) or _telling_line(log) or failure.message))
        if described.kind == "compiler":
            return Outcome("ok", log=log)
        if not written.is_file():
            raise SpvmorphError(f"{self.name}: its command ended well, but wrote nothing to {{output}}")
        return self._result(written.read_bytes(), job, log)

    def _result(self, data: bytes, job: Job, log: str) -> Outcome:
        if self._described.kind == "translator":
            return Outcome("ok", log=log, translated=data)
        try:
            raw = read_dump(data.decode(errors="replace"), job) if self._described.kind == "amber" else data
        except MalformedError as error:
            raise SpvmorphError(f"{self.name}: {error}") from None
        if len(raw) != (size := sum(block.size for block in job.blocks())):
            raise SpvmorphError(f"{self.name}: its command wrote {len(raw)} bytes of results, and the job has {size}")
        return Outcome("ok", outputs=Outputs.from_raw(job, raw), log=log)

    def _failure(self, outcome: Outcome) -> Outcome:
        # Scratch files have other names in each run, and a message must not.
        message = re.sub(r"\S*/spvmorph-\w+/", "", outcome.message)
        for pattern in self._described.unsupported:
            if found := re.search(pattern, outcome.log, re.MULTILINE):
                line = outcome.log[outcome.log.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
                return Outcome("unsupported", one_line(line), log=outcome.log)
        return replace(outcome, message=message)


def _telling_line(log: str) -> str:
    """The first line that speaks of an error, or else the last."""
    lines = [line for line in log.splitlines() if line.strip()]
    return one_line(next((line for line in lines if re.search("(?i)error|fail", line)), "".join(lines[-1:])))
