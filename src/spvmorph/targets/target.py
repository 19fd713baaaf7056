"""What every target is, and what a run on one can come to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from spvmorph.inputs.job import Job, Outputs

DEFAULT_TIMEOUT = 20.0
DEFAULT_MEMORY_MIB = 4096

# Only the target `reference` says "undefined".
Status = Literal["ok", "crash", "hang", "invalid", "unsupported", "undefined"]


@dataclass(frozen=True)
class Outcome:
    """What a target made of one module.

    A crash is a signal, a failed assertion, a lost device, or an internal error on a valid module. A hang ran out
    of time or memory. Invalid means that a tool wrote a module which the validator refuses.
    """

    status: Status
    # One line: the assertion, the signal's name, the validator's complaint, the missing feature.
    message: str = ""
    # None where the module was only compiled.
    outputs: Outputs | None = None
    # A crash's innermost frames, less those of the C library: a function's name, or `file+0xOFFSET`.
    frames: tuple[str, ...] = ()
    # The end of what the target printed.
    log: str = ""
    # The optimiser's passes, as `Target.run` takes them.
    passes: tuple[str, ...] = ()
    # The module that a tool made of its input. It takes the same job, and `outputs` come from running it on
    # `Target.driver`: a wrong result is the tool's only if this module is wrong on the interpreter too.
    translated: bytes | None = None
    # Why that driver gave no outputs. It is no fault of the tool's, whose status stays ok.
    downstream: Outcome | None = None
    # How a crashed process ended: a signal's name, or an exit status.
    ending: str = ""
    # What sanitisers reported, a line each. The run may have gone on after them, and then came to `otherwise`.
    reports: tuple[str, ...] = ()
    otherwise: Outcome | None = None
    # A limit that the module may be past. If there is one, no failure of this run is the target's fault.
    excuse: str = ""
    # Spent in child processes.
    cpu_seconds: float = 0.0


class Features(NamedTuple):
    """What a variant may use beyond what its reference does. None stands for anything."""

    capabilities: frozenset[int] | None = None
    extensions: frozenset[str] | None = None
    # As in a module's header.
    spirv_version: int = 0x10600
    # It reads only what WGSL can say.
    wgsl: bool = False


class Target(ABC):
    """A compiler under test. It starts its processes when first needed, and serves one thread at a time."""

    # What `open_target` takes to open it again, from any folder.
    spec: str
    name: str
    # Set for its processes, beyond what they inherit.
    environment: Mapping[str, str] = {}
    # The target that runs a tool's output.
    driver: Target | None = None
    compile_only = False
    # Whether a program that crashes is run again under gdb for its frames, which takes about a second.
    finds_frames = True
    # Whether it is a user's own command, whose messages and lapses we know nothing of.
    is_foreign = False

    @property
    @abstractmethod
    def version(self) -> str:
        """One line. Raises MissingToolError, which says what to install, if the target cannot start."""

    @property
    def features(self) -> Features:
        return Features()

    @abstractmethod
    def run(
        self, binary: bytes, job: Job, timeout: float = DEFAULT_TIMEOUT, passes: Sequence[str] | None = None
    ) -> Outcome:
        """Compile a valid module, and run it if this target and the job allow.

        `passes` are for optimisers, which take their default for None; other targets ignore them.
        """

    def choose_passes(self, seed: int) -> tuple[str, ...] | None:
        """The passes to try on the variant with this seed; None if the target has no passes."""
        return None

    def expand_passes(self, passes: Sequence[str]) -> tuple[str, ...]:
        """The same work as single passes, so that the list can be cut down."""
        return tuple(passes)

    def commands(self, binary: bytes, job: Job, passes: Sequence[str], shader: str) -> list[list[str]]:
        """Command lines that do the tool's part of a run on the file `shader`, for those who lack spvmorph."""
        return []

    def close(self) -> None:
        """End its processes. It starts them again if it is used afterwards."""
        if self.driver:
            self.driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
