"""SPIRV-Tools' optimiser as a target."""

from __future__ import annotations

import os
import random
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from spvmorph.errors import MissingToolError, SpvmorphError
from spvmorph.inputs.job import Job
from spvmorph.ir.binary import version_name, version_of
from spvmorph.targets.component import Component, Translator
from spvmorph.targets.crashes import cause_in, crash, one_line
from spvmorph.targets.description import Description
from spvmorph.targets.launcher import Launcher
from spvmorph.targets.records import Artifact, Options, StageResult
from spvmorph.toolchain.programs import find_program
from spvmorph.toolchain.validator import implied_environment

RECIPES = ("-O", "-Os")
# Passes that promise to keep a module's meaning, precision and interface.
_PASSES = """
ccp cfg-cleanup combine-access-chains compact-ids convert-local-access-chains copy-propagate-arrays
eliminate-dead-branches eliminate-dead-code-aggressive eliminate-dead-const eliminate-dead-functions
eliminate-dead-inserts eliminate-dead-variables eliminate-local-multi-store eliminate-local-single-block
eliminate-local-single-store fold-spec-const-op-composite if-conversion inline-entry-points-exhaustive
local-redundancy-elimination loop-invariant-code-motion loop-peeling loop-unroll loop-unswitch merge-blocks
merge-return private-to-local reduce-load-size redundancy-elimination remove-duplicates scalar-replacement
simplify-instructions ssa-rewrite strength-reduction unify-const vector-dce wrap-opkill
""".split()  # noqa: SIM905
# What a pass says that it needs first.
_PREREQUISITES = {
    "merge-return": ["eliminate-dead-branches"],
    "inline-entry-points-exhaustive": ["wrap-opkill", "eliminate-dead-branches", "merge-return"],
}
_MOST_PASSES = 24
# Limits that the optimiser states on purpose.
_REFUSAL = re.compile(
    r"error: (line \d+: )?(ID overflow|Module contains unreachable blocks during merge return|unimplemented: ).*"
)


def open_optimiser(described: Description, program: str = "") -> list[Component]:
    return [SpirvOpt(find_program("spirv-opt", program), Launcher(described))]


def open_system_optimiser(described: Description) -> list[Component]:
    if (found := shutil.which("spirv-opt", path="/usr/local/bin:/usr/bin")) is None:
        raise MissingToolError("the system has no spirv-opt: run `apt install spirv-tools`")
    if os.path.samefile(found, find_program("spirv-opt")):
        raise MissingToolError("the system's spirv-opt is the only one here, and is named spirv-opt")
    return open_optimiser(described, found)


class SpirvOpt(Translator):
    name = "spirv-opt"
    default_passes = RECIPES[:1]

    def __init__(self, program: str, launcher: Launcher) -> None:
        self._program, self._launcher, self.server = program, launcher, launcher.server

    @cached_property
    def version(self) -> str:
        return one_line(self._launcher.ask([self._program, "--version"]))

    @cached_property
    def _help(self) -> str:
        return self._launcher.ask([self._program, "--help"])

    def choose_passes(self, seed: int) -> tuple[str, ...]:
        """-O and -Os a quarter of the time each, and otherwise a random list."""
        chance = random.Random(f"passes {seed}")
        if chance.random() < 0.5:
            return (chance.choice(RECIPES),)
        drawn = chance.choices(_PASSES, k=chance.randint(1, _MOST_PASSES))
        return tuple(f"--{name}" for each in drawn for name in [*_PREREQUISITES.get(each, ()), each])

    def expand_passes(self, passes: Sequence[str]) -> tuple[str, ...]:
        return tuple(single for each in passes for single in self._recipe(each) or [each])

    def commands(self, binary: bytes, job: Job, passes: Sequence[str], shader: str) -> list[list[str]]:
        return [self._command("spirv-opt", _environment(binary, job), passes, shader, "output.spv")]

    def _recipe(self, flag: str) -> list[str]:
        """The passes that this build's help lists for it."""
        listed = (
            re.search(rf"^  {flag}$.*?names:\s*\n((?:\t+\S+\n)+)", self._help, re.M | re.S) if flag in RECIPES else None
        )
        return [f"--{name}" for name in listed[1].split()] if listed else []

    @staticmethod
    def _command(program: str, environment: str, passes: Sequence[str], given: str, written: str) -> list[str]:
        # The layout option only loosens its validation of the input.
        options = [f"--target-env={environment}", "--scalar-block-layout"]
        return [program, *options, *passes, given, "-o", written]

    def translate(self, artifact: Artifact, job: Job, options: Options) -> StageResult:
        binary, timeout, environment = artifact.data, options.timeout, _environment(artifact.data, job)
        passes = self.default_passes if options.passes is None else options.passes
        given, written = self._launcher.file("in.spv", binary), self._launcher.file("out.spv")
        status, log = self._launcher.run(
            self._command(self._program, environment, passes, str(given), str(written)), timeout, options.find_frames
        )
        if status == 0:
            return StageResult("ok", log=log, written=written.read_bytes() if written.exists() else b"")
        failure = crash(status, log)
        if cause_in(log):
            return failure
        message = one_line(log) or failure.message
        # Passes that it does not know give the same complaint with no module at all, and none once they are left out.
        missing = self._command(self._program, environment, passes, str(self._launcher.file("none.spv")), str(written))
        unchanged = self._command(self._program, environment, (), str(given), str(written))
        is_taken = not self._launcher.run(unchanged, timeout).status
        if log and is_taken and self._launcher.run(missing, timeout).log == log:
            raise SpvmorphError(f"{self.name}: {message}")
        # An older build's validator may refuse a module before any pass sees it.
        if _REFUSAL.match(log) or (status == 1 and log.startswith("error: line") and not is_taken):
            return StageResult("unsupported", message, log=log)
        return replace(failure, message=message)


def _environment(binary: bytes, job: Job) -> str:
    return implied_environment(binary) if job.is_for_drivers else f"spv{version_name(version_of(binary))}"
