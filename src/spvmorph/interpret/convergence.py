"""Whether invocations that parted at a branch are sure to run together again.

SPIR-V promises that only at the merge block of a construct which all of them entered together and all leave through
it. The interpreter joins them sooner, as some devices do, so it keeps track of when that cannot be relied on.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from spvmorph.ir.constructs import merge_block, nest_of
from spvmorph.ir.nodes import Block

# The rank of a function's end, which comes after all its blocks.
RETURN = math.inf


class Convergence:
    def __init__(self, at_returns: bool) -> None:
        """With `at_returns`, invocations that entered a function together also meet where it returns."""
        self._at_returns = at_returns
        self.reset()

    def reset(self) -> None:
        self.is_uniform = True
        # Where they may yet meet, the next place last: the depth of the call, and the rank of a block in it.
        self.meetings: list[tuple[int, float]] = []

    def diverge(self, path: Sequence[Block], rank: Callable[[Block], int]) -> None:
        """`path` has the block of each call under way, and then that of the branch."""
        if not self.is_uniform:
            return
        self.is_uniform = False
        for depth, block in enumerate(path, 1):
            is_header = depth == len(path) and block.merge
            header = block if is_header or block.is_loop_header else nest_of(block).construct
            places = []
            while header:
                places.append((depth, float(rank(merge_block(header)))))
                header = nest_of(header).construct
            self.meetings += ([(depth, RETURN)] if self._at_returns else []) + places[::-1]

    def arrive(self, depth: int, rank: float, is_everyone: bool) -> None:
        """Blocks run in the order of their ranks, so a place of meeting that is passed will not be reached."""
        meetings = self.meetings
        while meetings and meetings[-1][0] == depth and meetings[-1][1] <= rank:
            if meetings.pop()[1] == rank and is_everyone:
                self.reset()
                return
