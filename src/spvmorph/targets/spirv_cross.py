"""SPIRV-Cross as a target: to Vulkan's GLSL, and back through glslang."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from spvmorph.inputs.job import Job
from spvmorph.ir.binary import version_name, version_of
from spvmorph.targets import glslang
from spvmorph.targets.crashes import crash, one_line
from spvmorph.targets.launcher import Launcher
from spvmorph.targets.target import Outcome, Target
from spvmorph.targets.tool import GLSL_SUFFIXES, Tool, new_complaint
from spvmorph.targets.worker import StoppedError
from spvmorph.toolchain.programs import find_program
from spvmorph.toolchain.validator import implied_environment

# How it refuses a module: by an exception, or in a build without them, by aborting.
_REFUSAL = re.compile(r"^(?:SPIRV-Cross threw an exception|There was a compiler error): (.*)", re.MULTILINE)
# What it writes in the place of an instruction that it does not know.
_LEFT_OUT = re.compile(r"// unimplemented .*")
# Rules of GLSL that SPIR-V does not have, and that no translation can be expected to keep.
_BEYOND_GLSL = re.compile(
    r"tessellation-control per-vertex output l-value must be indexed|tessellation control barrier"
    r"|'shared' : not supported in this stage"
)


class SpirvCross(Tool):
    def __init__(self, program: str, launcher: Launcher, driver: Target | None) -> None:
        super().__init__(launcher.worker, driver)
        self._program = program
        self._glslang = find_program("glslangValidator")
        self._launcher = launcher

    @cached_property
    def version(self) -> str:
        compiler = self._launcher.ask([self._glslang, "--version"]).partition("\n")[0]
        return one_line(f"{self._launcher.ask([self._program, '--revision'])}, {compiler}")

    def commands(self, binary: bytes, job: Job, passes: Sequence[str], shader: str) -> list[list[str]]:
        return self._commands(
            "spirv-cross", "glslangValidator", binary, job, shader, "translated.glsl", "translated.spv"
        )

    @staticmethod
    def _commands(
        cross: str, compiler: str, binary: bytes, job: Job, given: str, text: str, written: str
    ) -> list[list[str]]:
        stage, vulkan = GLSL_SUFFIXES.get(job.stage, "comp"), _vulkan_for(binary)
        versions = ["--target-env", vulkan, "--target-env", f"spirv{version_name(version_of(binary))}"]
        entry = ["--entry", job.entry_point, "--stage", stage]
        return [
            [cross, given, "--vulkan-semantics", "--no-es", "--version", "460", *entry, "--output", text],
            [compiler, "-V", *versions, "-S", stage, "-e", job.entry_point, "--sep", "main", text, "-o", written],
        ]

    def _apply(self, binary: bytes, job: Job, timeout: float, passes: tuple[str, ...]) -> Outcome:
        if job.stage not in GLSL_SUFFIXES:
            return Outcome("unsupported", f"{job.stage} shaders are not translated")
        launcher = self._launcher
        given, text, written = launcher.file("in.spv", binary), launcher.file("out.glsl"), launcher.file("out.spv")
        translate, compile_back = self._commands(
            self._program, self._glslang, binary, job, *map(str, (given, text, written))
        )
        try:
            status, printed = launcher.run(translate, timeout, self.finds_frames)
            failure = crash(status, printed) if status else None
        except StoppedError as stopped:
            failure = stopped.outcome
        if failure:
            refusal = _REFUSAL.search(failure.log)
            return Outcome("unsupported", one_line(refusal[1]), log=failure.log) if refusal else failure
        source = text.read_text("utf-8", errors="replace") if text.exists() else ""
        if left_out := _LEFT_OUT.search(source):
            return Outcome("unsupported", left_out[0].removeprefix("// "))
        try:
            if glslang.has_library():
                vulkan_minor = int(_vulkan_for(binary)[-1])
                settings = GLSL_SUFFIXES[job.stage], vulkan_minor, version_of(binary), job.entry_point.encode()
                module, log = self._worker.call(timeout, glslang.compile_in_process, source.encode(), *settings)
            else:
                status, log = launcher.run(compile_back, timeout)
                module = None if status else written.read_bytes()
        except StoppedError as stopped:
            return Outcome("ok", "glslang failed on its output", downstream=stopped.outcome)
        if module is None:
            if inexpressible := _BEYOND_GLSL.search(log):
                return Outcome("unsupported", inexpressible[0], log=log)
            return Outcome(
                "invalid", f"its GLSL does not compile: {_rule_broken(log)}", log=_with_faulty_line(log, source)
            )
        if complaint := new_complaint(binary, module):
            return Outcome("ok", "glslang failed on its output", downstream=Outcome("invalid", one_line(complaint)))
        return Outcome("ok", log=printed, translated=module)


def _vulkan_for(binary: bytes) -> str:
    return implied_environment(binary).partition("spv")[0]


def _with_faulty_line(log: str, source: str) -> str:
    """Reports keep only the end of a log, so the errors go after the GLSL."""
    place = re.search(r"^ERROR: .*?:(\d+): ", log, re.MULTILINE)
    lines = source.splitlines()[int(place[1]) - 1 : int(place[1])] if place else []
    return "\n".join([source, log.strip(), *(f"The line at fault: {line.strip()}" for line in lines)])


def _rule_broken(log: str) -> str:
    """glslang's first error, less the names and types that differ from shader to shader."""
    error = re.search(r"^ERROR: (?:.*?:\d+: )?('.*?' : )?\s*(.*?)(?:: .*| from '.*)?$", log, re.MULTILINE)
    if error is None:
        return one_line(log)
    is_about_name = re.search("undeclared|redefinition|no such field", error[2])
    return one_line(error[2] if is_about_name else (error[1] or "") + error[2])
