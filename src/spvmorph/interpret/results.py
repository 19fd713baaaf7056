"""What a run of the interpreter gives: an expected result, or one of three reasons why there is none."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvmorph.errors import SpvmorphError
from spvmorph.inputs.job import Outputs

# What a byte of output is part of. A float's code is its size: 2, 4 or 8.
EXACT = 0
# It hangs on something that devices may do differently, with no useful bound.
FREE = 16
# The shader gives it no value, as with an output that is never written.
UNSET = 32


class NoResultError(SpvmorphError):
    """The interpreter cannot say what the shader gives."""


class UndefinedBehaviourError(NoResultError):
    """The message gives the cause, the instruction and the invocation."""


class UnsupportedError(NoResultError):
    """The shader may be fine, but uses something that the interpreter does not know."""


class OutOfBudgetError(NoResultError):
    """The shader ran for more instructions than it was allowed."""


class Leeway(NamedTuple):
    """How far one block of outputs may differ."""

    # EXACT, FREE, UNSET or a float's size, for each byte.
    codes: NDArray[np.uint8]
    # By size: where each float starts, and its greatest absolute error. With an error of 0, only a zero's sign is free.
    floats: dict[int, tuple[NDArray[np.intp], NDArray[np.float64]]]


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
            (block.codes >= FREE).any() or any(errors.any() for _, errors in block.floats.values())
            for block in self.leeway.values()
        )
