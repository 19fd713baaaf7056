"""What a run of the interpreter gives: an expected result, or one of three reasons why there is none."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvmorph.errors import SpvmorphError
from spvmorph.inputs.job import Outputs

# What may become of a byte of output.
EXACT = 0
# It is part of a number that has a bound.
BOUNDED = 1
# It is computed from something that devices may do differently, with no useful bound.
FREE = 2
# A branch before it hung on such a thing.
ASTRAY = 3
# The shader gives it no value, as with an output that is never written.
UNSET = 4


class NoResultError(SpvmorphError):
    """The interpreter cannot say what the shader gives."""


class UndefinedBehaviourError(NoResultError):
    """The message gives the cause, the instruction and the invocation."""


class UndefinedOutputError(UndefinedBehaviourError):
    """Undefined values are in stage outputs. The run is well defined if the job lists these `places`."""

    def __init__(self, message: str, places: tuple[tuple[int, int], ...] = ()) -> None:
        super().__init__(message)
        self.places = places


class UnsupportedError(NoResultError):
    """The shader may be fine, but uses something that the interpreter does not know."""


class OutOfBudgetError(NoResultError):
    """The shader ran for more instructions than it was allowed."""


class Leeway(NamedTuple):
    """How far one block of outputs may differ."""

    # One of the codes above for each byte.
    codes: NDArray[np.uint8]
    # By NumPy type: where each bounded number starts, and its greatest error. At 0, only a zero's sign may differ.
    bounds: dict[str, tuple[NDArray[np.intp], NDArray[np.float64]]]


class Expected(NamedTuple):
    """The result of a well-defined run. It can be pickled."""

    # What a device gives that rounds to nearest, fuses nothing, and takes atomics in the order of invocations.
    outputs: Outputs
    leeway: dict[str, Leeway]
    # Instructions run, in the unit of the budget. One that many invocations run together counts once.
    work: int
    # Loop iterations, counted likewise. Lavapipe silently ends loops after 65,535 of them.
    loop_turns: int
    # The labels of the blocks that ran.
    reached: frozenset[int]
    # Whether no device can reach any other block with these inputs.
    reach_is_certain: bool

    @property
    def compared_share(self) -> float:
        """The share of the outputs that a comparison looks at, among those that the shader gives a value."""
        codes = np.concatenate([np.zeros(0, np.uint8), *(block.codes for block in self.leeway.values())])
        return int(np.count_nonzero(codes < FREE)) / max(int(np.count_nonzero(codes != UNSET)), 1)

    @property
    def is_exact(self) -> bool:
        """Whether every device must give these very outputs, up to the signs of zeros."""
        return not any(
            (block.codes >= FREE).any() or any(errors.any() for _, errors in block.bounds.values())
            for block in self.leeway.values()
        )
