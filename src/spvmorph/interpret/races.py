"""Finding data races, and the words whose value hangs on the order of atomics.

Accesses are only noted as they happen. They are judged together, when a barrier or the end of the batch comes.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from spvmorph.interpret.lanes import Lanes
from spvmorph.interpret.results import UndefinedBehaviourError
from spvmorph.interpret.values import Mask, Numbers
from spvmorph.ir.nodes import Inst

# The sorts of access. Each later number is a family of atomics that give one result in any order.
READ, WRITE, ATOMIC_LOAD, ATOMIC_REPLACE = range(4)
_SORT_BITS = 4
_ADDRESS, _SORT, _INVOCATION, _INSTRUCTION = range(4)
# The most accesses by single lanes that wait to be judged.
_BACKLOG = 1 << 18

Table = NDArray[np.int64]
_EMPTY: Table = np.zeros((0, 4), np.int64)


class DataRaceError(UndefinedBehaviourError):
    pass


class AccessLog:
    """The accesses to one memory."""

    def __init__(self, lanes: Lanes, name: str, spans_batches: bool, contended: set[int]) -> None:
        self._lanes = lanes
        self._name = name
        self._spans_batches = spans_batches
        self._notes: list[tuple[Numbers, Mask, int, Inst]] = []
        self._changed = False
        self._instructions: dict[Inst, int] = {}
        self._since_barrier = _EMPTY
        self._earlier: list[Table] = []
        # The addresses at which an atomic's result hangs on the order of invocations.
        self.contended = contended

    def note(self, address: Numbers, sort: int, inst: Inst) -> None:
        self._notes.append((address, self._lanes.effective, sort, inst))
        if sort != READ:
            self._changed = True
        if len(self._notes) * self._lanes.total > _BACKLOG:
            self._digest()

    def synchronise(self) -> NDArray[np.int64]:
        """All accesses so far in this batch come before all later ones. Gives the addresses left with no one value."""
        if self._changed or self._spans_batches:
            self._digest()
        table, changed = self._since_barrier, self._changed
        self._notes, self._since_barrier, self._changed = [], _EMPTY, False
        if self._spans_batches:
            self._earlier.append(table)
            if len(self._earlier) > 64 and sum(map(len, self._earlier[1:])) > len(self._earlier[0]):
                self._earlier = [_extremes(np.concatenate(self._earlier))]
        return self._judge(table, 1) if changed else _EMPTY[:, 0]

    def finish(self, batch_size: int) -> NDArray[np.int64]:
        """Like `synchronise`, for accesses by different batches, which nothing orders."""
        return self._judge(_extremes(np.concatenate([_EMPTY, *self._earlier])), batch_size)

    def _digest(self) -> None:
        if not self._notes:
            return
        addresses, masks, sorts, insts = zip(*self._notes, strict=True)
        self._notes = []
        spread = np.empty((len(addresses), self._lanes.total), np.int64)
        for row, address in enumerate(addresses):
            spread[row] = address
        numbers = [self._instructions.setdefault(inst, len(self._instructions)) for inst in insts]
        rows, lanes = np.nonzero(np.array(masks))
        columns = [spread[rows, lanes], np.array(sorts)[rows], lanes + self._lanes.first, np.array(numbers)[rows]]
        self._since_barrier = _extremes(np.concatenate([self._since_barrier, np.array(columns).T]))

    def _judge(self, table: Table, actor_size: int) -> NDArray[np.int64]:
        """`table` is sorted by address. Invocations that share a quotient by `actor_size` do not race."""
        if not len(table):
            return table[:, 0]
        starts = np.flatnonzero(_firsts(table[:, _ADDRESS]))
        actors = table[:, _INVOCATION] // actor_size
        shared = np.minimum.reduceat(actors, starts) != np.maximum.reduceat(actors, starts)
        sorts = np.bitwise_or.reduceat(1 << table[:, _SORT], starts)
        changes = sorts >> ATOMIC_REPLACE
        addresses = table[starts, _ADDRESS]
        suspect = shared & ((sorts & 1 << WRITE != 0) | ((sorts & 1 << READ != 0) & (changes != 0)))
        for address in addresses[suspect]:
            self._look_for_race(table[table[:, _ADDRESS] == address].tolist(), actor_size)
        self.contended.update(addresses[shared & (changes != 0)].tolist())
        replaced_or_mixed = (changes & 1 != 0) | (changes & changes - 1 != 0)
        return np.asarray(addresses[shared & replaced_or_mixed])

    def _look_for_race(self, accesses: list[list[int]], actor_size: int) -> None:
        for _, sort, invocation, number in accesses:
            for _, other_sort, other, other_number in accesses:
                conflict = sort == WRITE or (sort >= ATOMIC_REPLACE and other_sort == READ)
                if conflict and invocation // actor_size != other // actor_size:
                    insts, name_use = list(self._instructions), self._lanes.name_use
                    raise DataRaceError(
                        f"a data race on {self._name}: nothing orders {name_use(insts[number], invocation)}, "
                        f"and {name_use(insts[other_number], other)}"
                    )


def _extremes(table: Table) -> Table:
    """For each address and sort of access, only the rows of the lowest and highest invocation matter."""
    keys = table[:, _ADDRESS] << _SORT_BITS | table[:, _SORT]
    order = np.lexsort((table[:, _INVOCATION], keys))
    kept = _firsts(keys[order])
    kept[:-1] |= kept[1:].copy()
    kept[-1:] = True
    return table[order[kept]]


def _firsts(keys: NDArray[np.int64]) -> Mask:
    firsts = np.ones(len(keys), np.bool_)
    firsts[1:] = keys[1:] != keys[:-1]
    return firsts
