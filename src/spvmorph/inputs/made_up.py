"""Values for whatever a shader reads, chosen to keep its results finite and its loops short.

Floats are positive, so that sums do not cancel and roots and powers are defined. They have few bits, so that
short chains of arithmetic are exact. Each value hangs only on the attempt and on the name of what it fills.
"""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spvmorph.inputs.formats import WORD_TYPES, Format
from spvmorph.inputs.job import Slot
from spvmorph.inputs.layout import DETAIL, KIND, LETTERS, OFF_DIAGONAL, ON_DIAGONAL

# Integers may count loops, divide or index, and each attempt suits another mix of those.
_INTEGER_RANGES = [(1, 3), (1, 1), (0, 1), (0, 0), (2, 2), (2, 7), (4, 4), (1, 2)]


def hashed_words(size: int) -> bytes:
    """What a storage buffer holds on the first attempt."""
    return (np.arange(size // 4, dtype=np.uint64) * 2654435761 + 12345).astype("<u4").tobytes()


class Values:
    def __init__(self, attempt: int) -> None:
        self._attempt = attempt

    def numbers(self, name: str, numbers: NDArray[np.int64]) -> NDArray[np.float64]:
        """A value for each row of `Shape.numbers`. Matrices are near the identity, and so can be inverted."""
        count, detail = len(numbers), numbers[:, DETAIL]
        floats = np.select(
            [detail == ON_DIAGONAL, detail == OFF_DIAGONAL],
            [self._between(name, count, 12, 20) / 16, self._between(name, count, 1, 3) / 16],
            self._of_kind(name, count, "float"),
        )
        return np.where(numbers[:, KIND] == ord(LETTERS["float"]), floats, self._of_kind(name, count, "int"))

    def texels(self, name: str, count: int, texel: Format) -> NDArray[Any]:
        return self._of_kind(name, 4 * count, texel.kind).reshape(count, 4)

    def attribute(self, slot: Slot, vertices: int) -> NDArray[Any]:
        return self._of_kind(str(slot), vertices * slot.lanes, slot.kind).astype(WORD_TYPES[slot.kind])

    def varying(self, slot: Slot, flat: bool, frame: tuple[int, int]) -> NDArray[Any]:
        """The rows of a `StageInput`. A smooth one stays between 0 and 1, as texture coordinates do."""
        rows = np.zeros((3, slot.lanes), WORD_TYPES[slot.kind])
        if flat:
            rows[0] = self._of_kind(str(slot), slot.lanes, slot.kind)
        else:
            rows[0] = self._between(str(slot), slot.lanes, 4, 15) / 64
            for axis, pixels in enumerate(frame):
                span = 1 << (pixels - 1).bit_length()
                rows[1 + axis] = self._between(f"{slot} {axis}", slot.lanes, 1, 12) / (32 * span)
        return rows

    def _of_kind(self, name: str, count: int, kind: str) -> NDArray[Any]:
        if kind == "float":
            return self._between(name, count, 8, 31) / 32
        return self._between(name, count, *_INTEGER_RANGES[self._attempt % len(_INTEGER_RANGES)])

    def _between(self, name: str, count: int, low: int, high: int) -> NDArray[np.int64]:
        # A hash's stream, unlike a random generator's, is the same in every release of every library.
        stream = hashlib.shake_128(f"{self._attempt} {name}".encode()).digest(count)
        return np.frombuffer(stream, np.uint8).astype(np.int64) % (high - low + 1) + low
