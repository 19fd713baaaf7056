"""The parts of a target: translators, which write another shader, and executors, which compile and run one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from spvmorph.inputs.job import Job
from spvmorph.processes.server import Server
from spvmorph.targets.records import SPIRV, Artifact, Features, Options, StageResult


class Component:
    """It starts its processes when first needed, and serves one thread at a time."""

    name = ""
    # The child that it works in, if it has one.
    server: Server | None = None
    compile_only = False
    # Whether it is a user's own command, whose messages and outages we know nothing of.
    is_foreign = False
    default_passes: tuple[str, ...] = ()
    # The one list that the user wants tried, if there is one.
    only_passes: tuple[str, ...] | None = None

    @property
    def program(self) -> str:
        """Its name in any build and at any path."""
        return self.name

    @property
    def version(self) -> str:
        """One line. Raises MissingToolError, which says what to install, if the component cannot start."""
        return "no version"

    @property
    def features(self) -> Features | None:
        """None if it takes whatever the stages after it do."""
        return None

    def choose_passes(self, seed: int) -> tuple[str, ...] | None:
        """The passes to try on the variant with this seed; None if it has no passes."""
        return None

    def expand_passes(self, passes: Sequence[str]) -> tuple[str, ...]:
        """The same work as single passes, so that the list can be cut down."""
        return tuple(passes)

    def commands(self, binary: bytes, job: Job, passes: Sequence[str], shader: str) -> list[list[str]]:
        """Command lines that do its part of a run on the file `shader`, for those who lack spvmorph."""
        return []

    def close(self) -> None:
        """End its processes. It starts them again if it is used afterwards."""
        if self.server:
            self.server.stop()


class Translator(Component, ABC):
    # The language of its output. SPIR-V is validated.
    writes = SPIRV

    @abstractmethod
    def translate(self, artifact: Artifact, job: Job, options: Options) -> StageResult:
        """The output goes in `written`. Like `execute`, it may raise StoppedError."""


class Executor(Component, ABC):
    @abstractmethod
    def execute(self, artifact: Artifact, job: Job, options: Options) -> StageResult:
        """Compile the shader, and run it unless `job.unrunnable` says why not."""
