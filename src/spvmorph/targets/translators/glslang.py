"""glslang, from GLSL back to SPIR-V. It judges the GLSL that the stage before it wrote."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from spvmorph.inputs.job import Job
from spvmorph.ir.binary import version_name, version_of
from spvmorph.ir.stages import STAGES
from spvmorph.targets.component import Translator
from spvmorph.targets.crashes import one_line
from spvmorph.targets.launcher import Launcher
from spvmorph.targets.records import Artifact, Options, StageResult
from spvmorph.targets.translators import glslang_library
from spvmorph.toolchain.glsl import glslang_options
from spvmorph.toolchain.programs import find_program
from spvmorph.toolchain.validator import environment_for

# Rules of GLSL that SPIR-V does not have, and that no translation can be expected to keep.
_BEYOND_GLSL = re.compile(
    r"tessellation-control per-vertex output l-value must be indexed|tessellation control barrier"
    r"|'shared' : not supported in this stage"
)


class Glslang(Translator):
    name = "glslang"

    def __init__(self, launcher: Launcher) -> None:
        self._program, self._launcher, self.server = find_program("glslangValidator"), launcher, launcher.server

    @cached_property
    def version(self) -> str:
        return one_line(self._launcher.ask([self._program, "--version"]).partition("\n")[0])

    def commands(self, binary: bytes, job: Job, passes: Sequence[str], shader: str) -> list[list[str]]:
        return [["glslangValidator", *_arguments(job, version_of(binary), "output.glsl", "output.spv")]]

    def translate(self, artifact: Artifact, job: Job, options: Options) -> StageResult:
        launcher, version = self._launcher, artifact.spirv_version
        if glslang_library.has_library():
            settings = STAGES[job.stage].suffix, int(_vulkan_for(version)[-1]), version, job.entry_point.encode()
            module, log = launcher.server.call(
                options.timeout, glslang_library.compile_in_process, artifact.data, *settings
            )
        else:
            text, written = launcher.file("in.glsl", artifact.data), launcher.file("out.spv")
            status, log = launcher.run(
                [self._program, *_arguments(job, version, str(text), str(written))], options.timeout
            )
            module = None if status else written.read_bytes()
        if module is not None:
            return StageResult("ok", written=module)
        if inexpressible := _BEYOND_GLSL.search(log):
            return StageResult("unsupported", inexpressible[0], log=log, blames_input=True)
        message = f"its GLSL does not compile: {_rule_broken(log)}"
        return StageResult("invalid", message, log=_with_faulty_line(log, artifact.data.decode()), blames_input=True)


def _arguments(job: Job, version: int, text: str, written: str) -> list[str]:
    options = glslang_options(STAGES[job.stage].suffix, f"{_vulkan_for(version)}spv{version_name(version)}")
    return [*options, "-e", job.entry_point, "--sep", "main", text, "-o", written]


def _vulkan_for(version: int) -> str:
    return environment_for(version).partition("spv")[0]


def _with_faulty_line(log: str, source: str) -> str:
    """Reports keep only the end of a log, so the errors go after the GLSL."""
    place = re.search(r"^ERROR: .*?:(\d+): ", log, re.MULTILINE)
    lines = source.splitlines()[int(place[1]) - 1 : int(place[1])] if place else []
    return "\n".join([source, log.strip(), *(f"The line at fault: {line.strip()}" for line in lines)])


def _rule_broken(log: str) -> str:
    """glslang's first error, less the names and types that differ from shader to shader."""
    error = re.search(r"^ERROR: (?:.*?:\d+: )?('.*?' : )?\s*(.*?)(?:: .*|(?: from)? '.*)?$", log, re.MULTILINE)
    if error is None:
        return one_line(log)
    is_about_name = re.search("undeclared|redefinition|no such field", error[2])
    return one_line(error[2] if is_about_name else (error[1] or "") + error[2])
