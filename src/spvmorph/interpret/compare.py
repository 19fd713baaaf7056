"""Holding a device's outputs, or a variant's, against what is expected."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvmorph.interpret.results import EXACT, FREE, UNSET, Expected, Leeway


class Difference(NamedTuple):
    """One number that is wrong. `expected` and `actual` are floats where the word holds one, and its bits otherwise."""

    block: str
    # Counted in 32-bit words from the start of the block.
    word: int
    expected: int | float
    actual: int | float
    # How far apart the two may be.
    bound: float = 0.0

    def __str__(self) -> str:
        leeway = f" within {self.bound:.3g}" * bool(self.bound)
        return f"{self.block}, word {self.word}: expected {self.expected:.10g}{leeway}, got {self.actual:.10g}"


def compare(expected: Expected, outputs: Mapping[str, bytes], limit: int | None = None) -> list[Difference]:
    """The words of `outputs` that no conforming device gives, in order; at most `limit` of them."""
    differences = (
        difference
        for name, data in expected.outputs.items()
        if data != outputs[name]
        for difference in _differences(name, data, outputs[name], expected.leeway[name])
    )
    return list(islice(differences, limit))


def variant_fault(reference: Expected, variant: Expected) -> str | None:
    """How a variant's result fails to be its reference's, if it does."""
    for name, leeway in reference.leeway.items():
        lost = np.flatnonzero((leeway.codes < FREE) & (variant.leeway[name].codes == UNSET))
        if lost.size:
            return f"the variant gives no value to {name}, word {lost[0] // 4}"
    differences = compare(reference, variant.outputs, 1)
    return f"the variant differs in {differences[0]}" if differences else None


def floats_at(data: NDArray[np.uint8], starts: NDArray[np.intp], size: int) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        return data[starts[:, None] + np.arange(size)].view(f"<f{size}").ravel().astype(np.float64)


def _differences(name: str, expected: bytes, actual: bytes, leeway: Leeway) -> Iterator[Difference]:
    wanted, got = np.frombuffer(expected, np.uint8), np.frombuffer(actual, np.uint8)
    wrong_floats: dict[int, Difference] = {}
    for size, (starts, bounds) in leeway.floats.items():
        ours, theirs = floats_at(wanted, starts, size), floats_at(got, starts, size)
        with np.errstate(all="ignore"):
            wrong = ~(abs(ours - theirs) <= bounds)
        for start, *numbers in zip(*(each[wrong].tolist() for each in (starts, ours, theirs, bounds)), strict=True):
            wrong_floats[start // 4] = Difference(name, start // 4, *numbers)
    wrong_words = np.flatnonzero((wanted != got) & (leeway.codes == EXACT)) // 4
    for word in sorted({*wrong_words.tolist(), *wrong_floats}):
        bits = [int.from_bytes(data[4 * word : 4 * word + 4], "little") for data in (expected, actual)]
        yield wrong_floats.get(word) or Difference(name, word, *bits)
