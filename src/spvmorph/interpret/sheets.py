"""A block of outputs as it is filled in, with what is known of each byte."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from spvmorph.interpret.compare import numbers_at
from spvmorph.interpret.numbers.floats import abnormality
from spvmorph.interpret.results import (
    BOUNDED,
    EXACT,
    FREE,
    UNSET,
    Leeway,
)
from spvmorph.interpret.values import Mask, Numbers, Scalar, central, error_of, origin_of


class Sheet:
    def __init__(self, data: NDArray[np.uint8]) -> None:
        self.data = data
        self.codes = np.full(len(data), EXACT, np.uint8)
        self._bounds: dict[str, list[tuple[Numbers, Numbers]]] = {}

    def mark(self, starts: Numbers, size: int, codes: Numbers) -> None:
        self.codes[starts[:, None] + np.arange(size)] = np.asarray(codes)[..., None]

    def describe(self, starts: Numbers, kind: np.dtype[np.generic], errors: Numbers, is_graded: bool = False) -> None:
        """Say how far the numbers there may be off. An integer has a bound only if it `is_graded`, as a colour is."""
        if kind.kind != "f" and not is_graded:
            self.mark(starts, kind.itemsize, np.where(errors != 0, FREE, EXACT))
            return
        numbers, errors = numbers_at(self.data, starts, kind.str), np.zeros(len(starts)) + errors
        if kind.kind == "f":
            errors += abnormality(numbers.astype(kind))
        useful = abs(numbers) + errors <= (np.finfo(kind.str).max if kind.kind == "f" else 1 << 32)
        self.mark(starts, kind.itemsize, np.where(useful, BOUNDED, FREE))
        self._bounds.setdefault(kind.str, []).append((starts[useful], errors[useful]))

    def leeway(self) -> Leeway:
        bounds = {kind: [*map(np.concatenate, zip(*parts, strict=True))] for kind, parts in self._bounds.items()}
        return Leeway(self.codes, {kind: (starts, errors) for kind, (starts, errors) in bounds.items()})


def write_words(sheet: Sheet, starts: Numbers, scalar: Scalar, mask: Mask) -> None:
    if scalar is None:
        sheet.mark(starts, 4, UNSET)
        return
    value, error, origin = (
        np.broadcast_to(0 if each is None else each, len(mask))[mask]
        for each in (central(scalar), error_of(scalar), origin_of(scalar))
    )
    value = value.astype(f"<{value.dtype.kind}4")
    sheet.data.view(value.dtype)[starts // 4] = value * (origin == 0)
    sheet.describe(starts, value.dtype, error)
    sheet.mark(starts[origin != 0], 4, UNSET)
