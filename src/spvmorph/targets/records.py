"""What goes into a run on a target, and what comes out. All of it is immutable."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from spvmorph.inputs.job import Outputs
from spvmorph.transforms.constructs import Construct

DEFAULT_TIMEOUT = 20.0
DEFAULT_MEMORY_MIB = 4096
SPIRV = "spirv"

# Only the target `reference` says "undefined".
Status = Literal["ok", "crash", "hang", "invalid", "unsupported", "undefined"]


class Features(NamedTuple):
    """What a variant may use beyond what its reference does. None stands for anything."""

    capabilities: frozenset[int] | None = None
    extensions: frozenset[str] | None = None
    # As in a module's header.
    spirv_version: int = 0x10600
    refused: frozenset[Construct] = frozenset()


class Options(NamedTuple):
    timeout: float = DEFAULT_TIMEOUT
    # For an optimiser, which takes its default for None.
    passes: tuple[str, ...] | None = None
    compile_only: bool = False
    # Whether a program that crashes is run again under gdb for its frames, which takes about a second.
    find_frames: bool = True
    # Whether a translator's output goes on to a driver.
    use_driver: bool = True
    # Whether that output must keep Vulkan's numbered rules, as well as SPIR-V's.
    vulkan_rules: bool = True
    # An output that works so many times as long as its input is taken not to end.
    work_factor: int = 50


class Artifact(NamedTuple):
    """What a stage is given: the module, or what the stage before it wrote."""

    data: bytes
    language: str
    # That of the module which the pipeline was given, as in its header.
    spirv_version: int


@dataclass(frozen=True)
class StageResult:
    """What one component made of its input.

    A crash is a signal, a failed assertion, a lost device, or an internal error on a valid module. A hang ran out
    of time or memory. Invalid means that a translator wrote what the validator, or the next stage, refuses.
    """

    status: Status
    # One line: the assertion, the signal's name, the validator's complaint, the missing feature.
    message: str = ""
    # An executor's results, unless it only compiled; and a translator's output, which takes the same job.
    outputs: Outputs | None = None
    written: bytes | None = None
    # A crash's innermost frames, less those of the C library: a function's name, or `file+0xOFFSET`.
    frames: tuple[str, ...] = ()
    log: str = ""
    # How a crashed process ended: a signal's name, or an exit status.
    ending: str = ""
    # What sanitisers reported, a line each. The run may have gone on after them, and then came to `otherwise`.
    reports: tuple[str, ...] = ()
    otherwise: StageResult | None = None
    # A limit that the module may be past. If there is one, no failure of this run is the component's fault.
    excuse: str = ""
    # The status is about what the stage before wrote, and becomes that stage's.
    blames_input: bool = False
    # The pipeline fills in these two. The time is that of child processes.
    component: str = ""
    cpu_seconds: float = 0.0


class Trace(NamedTuple):
    """A run of a pipeline: the result of each stage that it reached. The first stage is the one under test."""

    stages: tuple[StageResult, ...]
    options: Options
    # Whether that stage is a translator, and the SPIR-V that came of its output.
    is_translation: bool = False
    translated: bytes | None = None

    @property
    def tested(self) -> StageResult:
        return self.stages[0]

    @property
    def status(self) -> Status:
        return self.tested.status

    @property
    def message(self) -> str:
        return self.tested.message

    @property
    def outputs(self) -> Outputs | None:
        return self.stages[-1].outputs if self.status == "ok" else None

    @property
    def downstream(self) -> StageResult | None:
        """The later stage that gave no outputs. That is no fault of the stage under test."""
        return self.stages[-1] if self.stages[1:] and self.outputs is None else None

    def with_tested(self, result: StageResult) -> Trace:
        return self._replace(stages=(result, *self.stages[1:]))
