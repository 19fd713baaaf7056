"""Memory that is reached by address: buffers, images, workgroup variables, and arrays that lanes index differently."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spvmorph.interpret.lanes import Lanes
from spvmorph.interpret.layouts import IS_FLOAT, Layout, Number
from spvmorph.interpret.numbers.floats import admitted
from spvmorph.interpret.races import AccessLog
from spvmorph.interpret.values import Loose, Mask, Numbers, Scalar, anywhere, central, depending_on, free_where, trimmed
from spvmorph.ir.nodes import Inst

_CELL_BYTES = 8


class Memory:
    """Addresses count cells, each of which holds one scalar of any type. Doubts are kept only once there are some."""

    def __init__(self, lanes: Lanes, size: int, log: AccessLog | None = None, unit: int = _CELL_BYTES) -> None:
        self.lanes = lanes
        self.size = size
        self.log = log
        # The types of the variables that it holds.
        self.layouts: set[Layout] = set()
        self.data = np.zeros(size * unit + _CELL_BYTES, np.uint8)
        self._unit = unit
        self._views: dict[Number, NDArray[Any]] = {}
        self.errors: NDArray[np.float64] | None = None
        self.origins: NDArray[np.int32] | None = None
        # The bytes that hold a pointee's address. Each device has its own, so as integers they are free.
        self.address_bytes: Mask | None = None

    def view(self, number: Number) -> NDArray[Any]:
        if number not in self._views:
            self._views[number] = np.ndarray((self.size,), number, self.data, strides=(self._unit,))
        return self._views[number]

    def read(self, address: Numbers, number: Number) -> Scalar:
        value = self.view(number)[address]
        if self.errors is None and self.origins is None:
            return value
        error = 0.0 if self.errors is None else self.errors[address]
        origin = None if self.origins is None else self.origins[address]
        return trimmed(Loose(value, error if number in IS_FLOAT else free_where(error), origin), self.lanes.mask)

    def write(self, address: Numbers, scalar: Scalar, mask: Mask, inst: Inst | None = None) -> None:
        if type(address) is not np.ndarray:
            address = np.full(len(mask), address)
        address = address[mask]
        value, error, origin = scalar, 0.0, 0
        if type(scalar) is Loose:
            value, error = scalar.value, _among(scalar.error, mask)
            origin = 0 if scalar.origin is None else _among(scalar.origin, mask)
        self.view(value.dtype.type)[address] = _among(value, mask)
        if self.errors is not None or anywhere(error):
            self.doubts()[address] = error
        if self.origins is None and anywhere(origin):
            self.origins = np.zeros(self.size, np.int32)
        if self.origins is not None:
            self.origins[address] = origin
        self.note_store(address, value.dtype.type, origin, mask, inst)

    def note_store(self, address: Numbers, number: Number, origin: Numbers, mask: Mask, inst: Inst | None) -> None:
        """Only memory that outlives the run has a use for this."""

    def doubts(self) -> NDArray[np.float64]:
        if self.errors is None:
            self.errors = np.zeros(self.size)
        return self.errors

    def room_after(self, address: Numbers) -> Numbers:
        return self.size - address

    def synchronise(self, flushes: bool = True, subgroup_size: int = 0) -> None:
        """With a `subgroup_size`, only within each subgroup that is active."""
        if log := self.log:
            unsettled = (
                log.synchronise_subgroups(subgroup_size, flushes, self.lanes.mask)
                if subgroup_size
                else log.synchronise(flushes)
            )
            if len(unsettled):
                self.doubts()[unsettled] = np.inf


class Storage(Memory):
    """What a job supplies, addressed in bytes. It may be several buffers, `segment` apart."""

    def __init__(
        self,
        lanes: Lanes,
        contents: Sequence[bytes],
        log: AccessLog | None = None,
        pointers: Sequence[Sequence[int]] = (),
    ) -> None:
        """`pointers` has the offsets of the addresses in each of the contents."""
        self.lengths = np.array([len(data) for data in contents], np.intp)
        self.segment = int(self.lengths.max(initial=0)) + _CELL_BYTES
        super().__init__(lanes, self.segment * len(contents), log, unit=1)
        for number, data in enumerate(contents):
            self.data[number * self.segment :][: len(data)] = np.frombuffer(data, np.uint8)
        if starts := [number * self.segment + at for number, offsets in enumerate(pointers) for at in offsets]:
            self.address_bytes = np.zeros(self.size, np.bool_)
            self.address_bytes[np.array(starts)[:, None] + np.arange(8)] = True
        # The size of the scalar last stored at each address, negated for a float.
        self.stored = np.zeros(self.size, np.int8)
        # The store and the invocation that last left an undefined value at each address.
        self.blame: dict[int, tuple[Inst, int]] = {}
        # Whether numbers of several widths may share its bytes.
        self.is_mixed = False
        # Whether a store might have gone anywhere in it.
        self.is_scrambled = False

    def scramble(self) -> None:
        self.doubts()[:] = np.inf
        self.is_scrambled = True

    def read(self, address: Numbers, number: Number) -> Scalar:
        scalar = super().read(address, number)
        if self.is_mixed:
            for starts, overlaps in self._overlapping(address, number):
                error = 0.0 if self.errors is None else free_where(overlaps & (self.errors[starts] != 0))
                origin = None if self.origins is None else self.origins[starts] * overlaps
                scalar = trimmed(depending_on(scalar, [Loose(0, error, origin)]), self.lanes.mask)
        return admitted(scalar) if number in IS_FLOAT else scalar

    def write(self, address: Numbers, scalar: Scalar, mask: Mask, inst: Inst | None = None) -> None:
        if self.is_mixed:
            number, starts = central(scalar).dtype.type, np.broadcast_to(address, len(mask))[mask]
            for others, overlaps in self._overlapping(starts, number):
                self._split(others[overlaps])
            self._forget((starts[:, None] + np.arange(1, number(0).itemsize)).ravel())
        super().write(address, scalar, mask, inst)

    def _overlapping(self, address: Numbers, number: Number) -> Iterator[tuple[Numbers, Numbers]]:
        """Each start near the address, and where a scalar is stored there that shares some of this one's bytes."""
        size = number(0).itemsize
        if self.log:
            self.log.access_size = size
        for distance in range(1 - _CELL_BYTES, size):
            starts = np.clip(address + distance, 0, self.size - 1)
            theirs = abs(self.stored[starts])
            if anywhere(
                overlaps := (theirs > max(0, -distance))
                & (starts == address + distance)
                & (distance != 0 or theirs != size)
            ):
                yield starts, overlaps

    def _split(self, starts: Numbers) -> None:
        """Make single bytes of the scalars there. A float's bytes are free: even its zero may have either sign."""
        for start, size in zip(starts.tolist(), self.stored[starts].tolist(), strict=True):
            span = slice(start, start + abs(size))
            if size < 0 or (self.errors is not None and self.errors[start]):
                self.doubts()[span] = np.inf
            if self.origins is not None and self.origins[start]:
                self.origins[span] = self.origins[start]
                self.blame.update(dict.fromkeys(range(span.start, span.stop), self.blame[start]))
            self.stored[span] = 1

    def _forget(self, addresses: Numbers) -> None:
        for known in (self.stored, self.origins, None if self.is_scrambled else self.errors):
            if known is not None:
                known[addresses] = 0

    def note_store(self, address: Numbers, number: Number, origin: Numbers, mask: Mask, inst: Inst | None) -> None:
        # Not by WIDTH: on Windows NumPy has two classes of 32-bit integer, and its operations give either.
        self.stored[address] = self.view(number).itemsize * (-1 if number in IS_FLOAT else 1)
        if inst and anywhere(origin):
            invocations = (np.flatnonzero(mask) + self.lanes.first).tolist()
            self.blame.update({at: (inst, who) for at, who in zip(address.tolist(), invocations, strict=True)})

    def room_after(self, address: Numbers) -> Numbers:
        return self.lengths[address // self.segment] - address % self.segment


def _among(numbers: Numbers, mask: Mask) -> Numbers:
    return numbers[mask] if type(numbers) is np.ndarray else numbers
