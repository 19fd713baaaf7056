"""Holding a device's outputs, or a variant's, against what is expected."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvmorph.interpret.results import ASTRAY, BOUNDED, EXACT, FREE, UNSET, Expected, Leeway


class Difference(NamedTuple):
    """One word that is wrong. `expected` and `actual` are the numbers that have a bound, or else the word's bits."""

    block: str
    # Counted in 32-bit words from the start of the block.
    word: int
    expected: int | float
    actual: int | float
    # How far apart the two may be.
    bound: float = 0.0

    def __str__(self) -> str:
        leeway = f" within {self.bound:.3g}" if self.bound else ""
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


def confirmed(reference: Expected, variant: Expected, outputs: Mapping[str, bytes]) -> list[Difference]:
    """The words of a device's outputs for a variant that neither the reference nor the variant allows.

    Code that a variant adds may branch on inexact values to no effect. Where it does, the reference alone decides.
    """
    wrong = {difference[:2] for difference in compare(variant, outputs)}
    return [
        difference
        for difference in compare(reference, outputs)
        if difference[:2] in wrong or variant.leeway[difference.block].codes[4 * difference.word] == ASTRAY
    ]


def numbers_at(data: NDArray[np.uint8], starts: NDArray[np.intp], kind: str) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        return np.asarray(data[starts[:, None] + np.arange(np.dtype(kind).itemsize)].view(kind).ravel(), np.float64)


def _differences(name: str, expected: bytes, actual: bytes, leeway: Leeway) -> Iterator[Difference]:
    wanted, got = np.frombuffer(expected, np.uint8), np.frombuffer(actual, np.uint8)
    too_far: dict[int, Difference] = {}
    for kind, (starts, bounds) in leeway.bounds.items():
        ours, theirs = numbers_at(wanted, starts, kind), numbers_at(got, starts, kind)
        with np.errstate(all="ignore"):
            wrong = ~(abs(ours - theirs) <= bounds) & (leeway.codes[starts] == BOUNDED)
        for start, *numbers in zip(*(each[wrong].tolist() for each in (starts, ours, theirs, bounds)), strict=True):
            too_far[start // 4] = Difference(name, start // 4, *numbers)
    unequal = np.flatnonzero((wanted != got) & (leeway.codes == EXACT)) // 4
    for word in sorted({*unequal.tolist(), *too_far}):
        bits = [int.from_bytes(data[4 * word : 4 * word + 4], "little") for data in (expected, actual)]
        yield too_far.get(word) or Difference(name, word, *bits)
