"""Finding data races, and the words whose value hangs on the order of atomics.

Accesses are only noted as they happen. They are judged together, when a barrier or the end of the batch comes.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from spvmorph.interpret.lanes import Lanes
from spvmorph.interpret.results import UndefinedBehaviourError
from spvmorph.interpret.values import Mask, Numbers, free_where
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import ImageOperands, MemoryAccess, Scope
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import ATOMICS
from spvmorph.ir.types import constant_bits

# The sorts of access. Each later number is a family of atomics that give one result in any order.
READ, WRITE, ATOMIC_LOAD, ATOMIC_REPLACE = range(4)
_SORT_BITS = 4
_ADDRESS, _SORT, _INVOCATION, _INSTRUCTION = range(4)
# The most accesses by single lanes that wait to be judged.
_BACKLOG = 1 << 18

# Under the Vulkan memory model, which barriers order an access: none, those that flush caches, or all.
_PRIVATE, _CACHED, _COHERENT = range(3)
# By type of mask: the bit that shares an access, and those that make a write available and a read visible.
_SHARING = {
    "MemoryAccess": (
        MemoryAccess.NonPrivatePointer, MemoryAccess.MakePointerAvailable, MemoryAccess.MakePointerVisible,
    ),
    "ImageOperands": (ImageOperands.NonPrivateTexel, ImageOperands.MakeTexelAvailable, ImageOperands.MakeTexelVisible),
}  # fmt: skip

Table = NDArray[np.int64]
_EMPTY: Table = np.zeros((0, 4), np.int64)


class DataRaceError(UndefinedBehaviourError):
    pass


class AccessLog:
    """The accesses to one memory."""

    def __init__(
        self, lanes: Lanes, name: str, spans_batches: bool, contended: set[int], repeats: bool, module: Module | None
    ) -> None:
        """With `repeats`, a device may run an invocation more than once. `module` is for the Vulkan memory model."""
        self._lanes = lanes
        self._name = name
        self._spans_batches = spans_batches
        self._notes: list[tuple[Numbers, Mask, int, Inst]] = []
        self._changed = False
        self._instructions: dict[Inst, int] = {}
        self._since_barrier = _EMPTY
        # Those since the workgroup's last barrier that a subgroup's barrier has come after.
        self._across_subgroups, self._subgroup_size = _EMPTY, 1
        self._earlier: list[Table] = []
        # The addresses at which a read hangs on the order of invocations.
        self.contended = contended
        self.repeats = repeats
        # Where numbers of several widths share bytes: those of the latest access, each of which is noted.
        self.access_size = 1
        self.writes_may_race = False
        # Whether a memory barrier has come since the last plain write.
        self.is_fenced = False
        self._module = module
        self._this_batch = _EMPTY
        # The addresses of this batch's private accesses, and of its cached ones.
        self._unordered: tuple[set[int], set[int]] = (set(), set())
        self._always_flushed = True

    def error_of_read(self, address: Numbers) -> Numbers:
        """A repeat of an invocation may read what its first run has written."""
        return free_where(np.isin(address, list(self.contended))) if self.repeats and self.contended else 0.0

    def note(self, address: Numbers, sort: int, inst: Inst) -> None:
        sort = ATOMIC_REPLACE if sort == WRITE and self.writes_may_race else sort
        self._notes.append((address, self._lanes.effective, sort, inst))
        for byte in range(1, self.access_size):
            self._notes.append((address + byte, self._lanes.effective, sort, inst))
        if sort != READ:
            self._changed = True
            self.is_fenced &= sort != WRITE
        if len(self._notes) * self._lanes.total > _BACKLOG:
            self._digest()

    def synchronise_subgroups(self, size: int, flushes: bool, mask: Mask) -> NDArray[np.int64]:
        """As `synchronise`, within each run of `size` lanes that the mask holds."""
        self._digest()
        table, ordered = self._since_barrier, mask[self._since_barrier[:, _INVOCATION] - self._lanes.first]
        self._since_barrier, self._subgroup_size = table[~ordered], size
        self._across_subgroups = _extremes(np.concatenate([self._across_subgroups, table[ordered]]))
        self._always_flushed &= flushes
        return self._judge(table, 1)

    def synchronise(self, flushes: bool) -> NDArray[np.int64]:
        """All accesses so far in this batch come before all later ones. Gives the addresses left with no one value."""
        unsettled, actor_size = _EMPTY[:, 0], 1
        if len(self._across_subgroups):
            actor_size = self._subgroup_size
            unsettled = self.synchronise_subgroups(actor_size, True, np.ones(self._lanes.total, np.bool_))
            self._since_barrier, self._across_subgroups = self._across_subgroups, _EMPTY
        elif self._changed or self._spans_batches or self._module:
            self._digest()
        table, changed = self._since_barrier, self._changed
        if self._module:
            self._this_batch = _extremes(np.concatenate([self._this_batch, table]))
            self._always_flushed &= flushes
        self._notes, self._since_barrier, self._changed = [], _EMPTY, False
        if self._spans_batches:
            self._earlier.append(table)
            if len(self._earlier) > 64 and sum(map(len, self._earlier[1:])) > len(self._earlier[0]):
                self._earlier = [_extremes(np.concatenate(self._earlier))]
        return np.concatenate([unsettled, self._judge(table, actor_size)]) if changed else unsettled

    def end_batch(self) -> None:
        """Look for races among the accesses that barriers do not order, under the Vulkan memory model."""
        (private, cached), table = self._unordered, self._this_batch
        addresses = private if self._always_flushed else private | cached
        self._this_batch, self._unordered, self._always_flushed = _EMPTY, (set(), set()), True
        if addresses:
            self._judge(table[np.isin(table[:, _ADDRESS], list(addresses))], 1)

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
        for reached, mask, sort, inst in zip(spread, masks, sorts, insts, strict=True) if self._module else ():
            assert self._module
            if (sharing := _sharing(self._module, inst, sort != READ)) != _COHERENT:
                self._unordered[sharing].update(reached[mask].tolist())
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
        if self.repeats:
            reads = sorts & (1 << READ | 1 << ATOMIC_LOAD) != 0
            self.contended.update(addresses[reads & ((sorts & 1 << WRITE != 0) | (changes != 0))].tolist())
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


def _sharing(module: Module, inst: Inst, writes: bool) -> int:
    masks = [(kind, start) for kind, start, _ in module.operands(inst) if kind in _SHARING]
    if not masks:
        return _COHERENT if inst.op in ATOMICS else _PRIVATE
    kind, start = masks[0 if writes or inst.op != op.CopyMemory else -1]
    shared, available, visible = _SHARING[kind]
    scopes = {constant_bits(module, inst.args[at]) for at in inst.refs if at > start}
    is_flushed = inst.args[start] & (available if writes else visible) and not scopes & {
        Scope.Subgroup,
        Scope.Invocation,
    }
    return _PRIVATE if not inst.args[start] & shared else _COHERENT if is_flushed else _CACHED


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
