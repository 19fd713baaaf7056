"""Pointers, and loads and stores through them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from spvmorph.interpret.lanes import Lanes, Owner
from spvmorph.interpret.layouts import Layout
from spvmorph.interpret.memory import Memory
from spvmorph.interpret.races import READ, WRITE
from spvmorph.interpret.results import UnsupportedError
from spvmorph.interpret.values import Mask, Numbers, Scalar, Value, blend, free_where, scalars_of, trimmed, widened
from spvmorph.ir.nodes import Inst

# For one variable, over all lanes.
MAX_VARIABLE_SCALARS = 1 << 23


class Doubt(NamedTuple):
    """In these lanes, a device may pick any address from `start` up to `end`."""

    lanes: Mask
    start: int
    end: int


class Variable:
    """A variable of which each lane has its own. It is a list of scalars until lanes index it differently."""

    __slots__ = ("cells", "owner", "spilled")

    def __init__(self, cells: list[Scalar], owner: Owner) -> None:
        self.cells = cells
        self.owner = owner
        self.spilled: Memory | None = None

    def room_after(self, offset: Numbers) -> Numbers:
        return len(self.cells) - offset

    def spill(self, lanes: Lanes) -> Memory:
        """Lane `i` has its cell `c` at address `c * lanes.total + i`."""
        if self.spilled is None:
            self.spilled = Memory(lanes, len(self.cells) * lanes.total)
            everyone = np.ones(lanes.total, np.bool_)
            for cell, scalar in enumerate(self.cells):
                self.spilled.write(lanes.index + cell * lanes.total, _storable(scalar), everyone)
        return self.spilled


class Pointer:
    """`offset` is an int, or an array that is in range in every lane. `place` is None if it is null or undefined."""

    __slots__ = ("doubt", "layout", "offset", "place")

    def __init__(
        self, place: Variable | Memory | None, offset: Numbers, layout: Layout, doubt: Doubt | None = None
    ) -> None:
        self.place = place
        self.offset = offset
        self.layout = layout
        self.doubt = doubt

    def blended(self, mask: Mask, old: Pointer | Fork) -> Pointer | Fork:
        if type(old) is Pointer and self.joins(old):
            return self.joined(mask, old)
        return Fork([(np.ones_like(mask), self)]).blended(mask, old)

    def joins(self, other: Pointer) -> bool:
        return self.place is other.place and self.layout is other.layout and not (self.doubt or other.doubt)

    def joined(self, mask: Mask, old: Pointer) -> Pointer:
        same = type(self.offset) is int and type(old.offset) is int and self.offset == old.offset
        return self if same else Pointer(self.place, np.where(mask, self.offset, old.offset), self.layout)

    def load(self, lanes: Lanes, inst: Inst, sort: int = READ) -> Value:
        place, offset, layout = self.place, self.offset, self.layout
        if type(place) is Variable and type(offset) is int and place.spilled is None and self.doubt is None:
            value = tuple(place.cells[offset : offset + layout.size]) if layout.is_composite else place.cells[offset]
            return trimmed(value, lanes.mask)
        memory, base, step = self.resolve(lanes, inst)
        scalars = []
        for start, leaf in layout.leaves:
            address = base + start * step if start else base
            scalars.append(memory.read(address, leaf.number or np.uint64))
            if memory.address_bytes is not None and leaf.number:
                scalars[-1] = widened(scalars[-1], free_where(memory.address_bytes[address]))
            if memory.log:
                memory.log.note(address, sort, inst)
                scalars[-1] = widened(scalars[-1], memory.log.error_of_read(address))
        if self.doubt:
            scalars = [widened(scalar, free_where(self.doubt.lanes)) for scalar in scalars]
        return tuple(scalars) if layout.is_composite else scalars[0]

    def store(self, lanes: Lanes, inst: Inst, value: Value, sort: int = WRITE) -> None:
        place, offset, layout = self.place, self.offset, self.layout
        if type(place) is Variable and type(offset) is int and place.spilled is None and self.doubt is None:
            cells = place.cells
            if not layout.is_composite:
                cells[offset] = value if lanes.count == place.owner.live else blend(lanes.mask, value, cells[offset])
            elif lanes.count == place.owner.live:
                cells[offset : offset + layout.size] = value
            else:
                for at, scalar in enumerate(value, offset):
                    cells[at] = blend(lanes.mask, scalar, cells[at])
            return
        memory, base, step = self.resolve(lanes, inst)
        mask = lanes.mask if type(place) is Variable else lanes.effective
        for (start, _), scalar in zip(layout.leaves, scalars_of(value), strict=True):
            address = base + start * step if start else base
            memory.write(address, _storable(scalar), mask, inst)
            if memory.log:
                memory.log.note(address, sort, inst)
        self.spread_doubt(lanes, memory)

    def resolve(self, lanes: Lanes, inst: Inst) -> tuple[Memory, Numbers, int]:
        """The memory, each lane's address in it, and the distance between neighbouring offsets."""
        place = self.place
        if place is None:
            lanes.fail("an access through a null or undefined pointer", inst, lanes.first_lane(True))
        if isinstance(place, Variable):
            return place.spill(lanes), lanes.index + self.offset * lanes.total, lanes.total
        return place, self.offset, 1

    def spread_doubt(self, lanes: Lanes, memory: Memory) -> None:
        """After a store: anything that the pointer might have reached may hold anything."""
        if self.doubt and (doubtful := self.doubt.lanes & lanes.mask).any():
            _, start, end = self.doubt
            if type(self.place) is Variable:
                memory.doubts().reshape(-1, lanes.total)[start:end, doubtful] = np.inf
            else:
                memory.doubts()[start:end] = np.inf


class Fork:
    """A variable pointer whose lanes point into different places."""

    def __init__(self, prongs: list[tuple[Mask, Pointer]]) -> None:
        self.prongs = prongs

    def blended(self, mask: Mask, old: Pointer | Fork) -> Pointer | Fork:
        others = old.prongs if isinstance(old, Fork) else [(np.ones_like(mask), old)]
        prongs = [(own & mask, each) for own, each in self.prongs] + [(own & ~mask, each) for own, each in others]
        joined: list[tuple[Mask, Pointer]] = []
        for own, pointer in [prong for prong in prongs if prong[0].any()]:
            at = next((at for at, (_, known) in enumerate(joined) if pointer.joins(known)), None)
            if at is None:
                joined.append((own, pointer))
            else:
                joined[at] = own | joined[at][0], pointer.joined(own, joined[at][1])
        return Fork(joined)

    def load(self, lanes: Lanes, inst: Inst) -> Value:
        value = None
        for pointer in lanes.each_of(self.prongs):
            part = pointer.load(lanes, inst)
            value = part if value is None else blend(lanes.mask, part, value)
        return value

    def store(self, lanes: Lanes, inst: Inst, value: Value) -> None:
        for pointer in lanes.each_of(self.prongs):
            pointer.store(lanes, inst, value)


def sole_pointer(lanes: Lanes, pointer: Pointer | Fork) -> Pointer | None:
    """The pointer, if all the active lanes point into one place."""
    if isinstance(pointer, Pointer):
        return pointer
    taken = list(lanes.each_of(pointer.prongs))
    return taken[0] if len(taken) == 1 else None


def _storable(scalar: Scalar) -> Scalar:
    if isinstance(scalar, Pointer | Fork):
        raise UnsupportedError("OpStore of a pointer, to a buffer or to an array that invocations index differently")
    return scalar
