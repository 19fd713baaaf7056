"""SPIRV-Cross, to Vulkan's GLSL."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from spvmorph.inputs.job import Job
from spvmorph.ir.stages import STAGES
from spvmorph.processes.supervisor import StoppedError
from spvmorph.targets.component import Component, Translator
from spvmorph.targets.crashes import crash, one_line, result_of_stop
from spvmorph.targets.description import Description
from spvmorph.targets.launcher import Launcher
from spvmorph.targets.records import Artifact, Options, StageResult
from spvmorph.targets.translators.glslang import Glslang
from spvmorph.toolchain.programs import find_program, package_version

# How it refuses a module: by an exception, or in a build without them, by aborting.
_REFUSAL = re.compile(r"^(?:SPIRV-Cross threw an exception|There was a compiler error): (.*)", re.MULTILINE)
# What it writes in the place of an instruction that it does not know.
_LEFT_OUT = re.compile(r"// unimplemented .*")


def open_spirv_cross(described: Description, program: str = "") -> list[Component]:
    launcher = Launcher(described)
    return [SpirvCross(find_program("spirv-cross", program), launcher), Glslang(launcher)]


class SpirvCross(Translator):
    name, writes = "spirv-cross", "glsl"

    def __init__(self, program: str, launcher: Launcher) -> None:
        self._program, self._launcher, self.server = program, launcher, launcher.server

    @cached_property
    def version(self) -> str:
        revision = one_line(self._launcher.ask([self._program, "--revision"]))
        return f"SPIRV-Cross {package_version('spirv-cross') + ' ' if 'Debian' in revision else ''}{revision}"

    def commands(self, binary: bytes, job: Job, passes: Sequence[str], shader: str) -> list[list[str]]:
        return [["spirv-cross", *_arguments(job, shader, "output.glsl")]]

    def translate(self, artifact: Artifact, job: Job, options: Options) -> StageResult:
        if job.stage not in STAGES or STAGES[job.stage].is_extension:
            return StageResult("unsupported", f"{job.stage} shaders are not translated")
        given, text = self._launcher.file("in.spv", artifact.data), self._launcher.file("out.glsl")
        try:
            command = [self._program, *_arguments(job, str(given), str(text))]
            status, log = self._launcher.run(command, options.timeout, options.find_frames)
            failure = crash(status, log) if status else None
        except StoppedError as stopped:
            failure = result_of_stop(stopped)
        if failure:
            refusal = _REFUSAL.search(failure.log)
            return StageResult("unsupported", one_line(refusal[1]), log=failure.log) if refusal else failure
        source = text.read_text("utf-8", errors="replace") if text.exists() else ""
        if left_out := _LEFT_OUT.search(source):
            return StageResult("unsupported", left_out[0].removeprefix("// "))
        return StageResult("ok", log=log, written=source.encode())


def _arguments(job: Job, given: str, text: str) -> list[str]:
    entry = ["--entry", job.entry_point, "--stage", STAGES[job.stage].suffix]
    return [given, "--vulkan-semantics", "--no-es", "--version", "460", *entry, "--output", text]
