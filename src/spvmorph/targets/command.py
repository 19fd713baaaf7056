"""A user's own compiler, translator or device, as a command."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from spvmorph.errors import SpvmorphError
from spvmorph.inputs.job import Job, Outputs
from spvmorph.inputs.job_file import job_text
from spvmorph.processes.supervisor import StoppedError
from spvmorph.targets.component import Component, Executor, Translator
from spvmorph.targets.crashes import cause_in, crash, one_line, result_of_stop
from spvmorph.targets.description import Description
from spvmorph.targets.launcher import Launcher
from spvmorph.targets.needs import needs_of
from spvmorph.targets.records import Artifact, Features, Options, StageResult


class Command(Component):
    is_foreign = True

    def __init__(self, described: Description) -> None:
        self._described, self._launcher = described, Launcher(described)
        self.name, self.server = described.name or Path(described.command[0]).name, self._launcher.server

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
        kind = self._described.kind
        written = "output.spv" if kind == "translator" else "output"
        return [self._command(job, shader, written, "job.json")] if kind != "amber" else []

    def _command(self, job: Job, given: str, written: str, job_file: str, dump: Sequence[str] = ()) -> list[str]:
        meanings = {
            "input": given,
            "output": written,
            "job": job_file,
            "stage": job.stage,
            "entry_point": job.entry_point,
        }
        placeholder = re.compile(r"\{(" + "|".join(meanings) + r")\}")
        words: list[str] = []
        for word in self._described.command:
            words += dump if word == "{dump}" else [placeholder.sub(lambda found: meanings[found[1]], word)]
        return words

    def _refusal(self, binary: bytes, job: Job) -> StageResult | None:
        described = self._described
        if lacking := next(needs_of(binary).beyond(described.features), None):
            return StageResult("unsupported", f"the target lacks {lacking}")
        if described.stages is not None and job.stage not in described.stages:
            return StageResult("unsupported", f"the target lacks {job.stage} shaders")
        if job.unrunnable and described.kind in ("runner", "amber"):
            return StageResult("unsupported", job.unrunnable)
        return None

    def _launch(self, given: Path, output: str, job: Job, options: Options, dump: Sequence[str] = ()) -> StageResult:
        """What it wrote to the file `output` goes in `written`."""
        launcher, written = self._launcher, self._launcher.file(output)
        wants_job = any("{job}" in word for word in self._described.command)
        job_file = launcher.file("job.json", job_text(job).encode() if wants_job else None)
        try:
            command = self._command(job, str(given), str(written), str(job_file), dump)
            status, log = launcher.run(command, options.timeout, options.find_frames)
        except StoppedError as stopped:
            return self._failure(result_of_stop(stopped))
        if status:
            return self._failure(self._exit_result(status, log))
        if self.compile_only:
            return StageResult("ok", log=log)
        if not written.is_file():
            raise SpvmorphError(f"{self.name}: its command ended well, but wrote nothing to {{output}}")
        return StageResult("ok", log=log, written=written.read_bytes())

    def _exit_result(self, status: int, log: str) -> StageResult:
        failure = crash(status, log)
        return replace(failure, message=cause_in(log) or _telling_line(log) or failure.message)

    def _with_outputs(self, result: StageResult, job: Job, raw: bytes) -> StageResult:
        if len(raw) != (size := sum(block.size for block in job.blocks())):
            raise SpvmorphError(f"{self.name}: its command wrote {len(raw)} bytes of results, and the job has {size}")
        return replace(result, outputs=Outputs.from_raw(job, raw), written=None)

    def _failure(self, result: StageResult) -> StageResult:
        # Scratch files have other names in each run, and a message must not.
        message = re.sub(r"\S*/spvmorph-\w+/", "", result.message)
        for pattern in self._described.unsupported:
            if found := re.search(pattern, result.log, re.MULTILINE):
                line = result.log[result.log.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
                return StageResult("unsupported", one_line(line), log=result.log)
        return replace(result, message=message)


class CommandTranslator(Command, Translator):
    def translate(self, artifact: Artifact, job: Job, options: Options) -> StageResult:
        given = self._launcher.file("in.spv", artifact.data)
        return self._refusal(artifact.data, job) or self._launch(given, "out.spv", job, options)


class CommandRunner(Command, Executor):
    def execute(self, artifact: Artifact, job: Job, options: Options) -> StageResult:
        given = self._launcher.file("in.spv", artifact.data)
        result = self._refusal(artifact.data, job) or self._launch(given, "out", job, options)
        return result if result.written is None else self._with_outputs(result, job, result.written)


class CommandCompiler(CommandRunner):
    compile_only = True


def _telling_line(log: str) -> str:
    """The first line that speaks of an error, or else the last."""
    lines = [line for line in log.splitlines() if line.strip()]
    return one_line(next((line for line in lines if re.search("(?i)error|fail", line)), "".join(lines[-1:])))
