"""A device that a user's command runs Amber on, such as a phone."""

from __future__ import annotations

import re
from dataclasses import replace

from spvmorph.files import blaming
from spvmorph.inputs.job import Job
from spvmorph.inputs.layout import UnrunnableError
from spvmorph.targets.command import Command
from spvmorph.targets.component import Executor
from spvmorph.targets.crashes import cause_in, one_line
from spvmorph.targets.demands import LEAST_LIMITS, demands_of
from spvmorph.targets.executors.amber.script import dump_options, dumping_script, read_dump
from spvmorph.targets.executors.vulkan.capture import with_capture
from spvmorph.targets.records import Artifact, Options, StageResult

# Amber's words for a driver that failed. Any other failure is adb's or Amber's own.
_FAILURE = re.compile(
    r"vkCreate(?:\w+Pipelines|ShaderModule) Fail|vkQueueSubmit Fail|vkWaitForFences (?:Timeout|.*DEVICE_LOST.)"
)


class AmberCommand(Command, Executor):
    def execute(self, artifact: Artifact, job: Job, options: Options) -> StageResult:
        binary, limits = artifact.data, self._described.limits
        if refusal := self._refusal(binary, job):
            return refusal
        try:
            demands = demands_of(binary, with_capture(job))
            if lacking := next(demands.past(limits), None):
                return StageResult("unsupported", f"the device lacks {lacking}")
            given = self._launcher.file("in.amber", dumping_script(binary, job).encode())
        except UnrunnableError as error:
            return StageResult("unsupported", str(error))
        result = self._launch(given, "out", job, options, dump_options(binary, job))
        if result.written is not None:
            with blaming(self.name):
                result = self._with_outputs(result, job, read_dump(result.written.decode(errors="replace"), job))
        # Amber cannot ask the device for its limits, and does not check them.
        if not (doubtful := next(demands.past({**LEAST_LIMITS, **limits}), None)):
            return result
        excuse = f"the device may lack {doubtful}; if it has that, say so under [limits] in the target file"
        if result.status == "ok":
            return replace(result, excuse=excuse)
        return StageResult("unsupported", f"{result.message}: {excuse}", log=result.log)

    def _exit_result(self, status: int, log: str) -> StageResult:
        if cause_in(log):
            return super()._exit_result(status, log)
        if found := _FAILURE.search(log):
            return StageResult("hang" if found[0].endswith("Timeout") else "crash", found[0], log=log)
        return StageResult("unsupported", one_line(log.partition("Summary")[0]), log=log)
