"""The interpreter's leeway as ranges of values, which is what Amber can check."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spvmorph.interpret.results import EXACT, FREE, Leeway


def bounds(data: bytes, leeway: Leeway, stored: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The least and greatest value that each number of a block may have, when read as `stored`."""
    size, values = stored.itemsize, np.frombuffer(data, stored)
    codes = leeway.codes.reshape(-1, size)
    least, most = (-np.inf, np.inf) if stored.kind == "f" else (np.iinfo(stored).min, np.iinfo(stored).max)
    exact = (codes == EXACT).all(axis=1) & np.isfinite(values)
    low, high = np.where(exact, values, least).astype(stored), np.where(exact, values, most).astype(stored)
    starts, errors = leeway.floats.get(size, (np.zeros(0, np.intp), np.zeros(0)))
    if len(starts):
        real = np.dtype(f"<f{size}")
        at = starts // size
        centre = values.view(real)[at].astype(np.float64)
        with np.errstate(all="ignore"):
            ends = np.array([centre - errors, centre + errors]).astype(real)
        # Read as integers, floats keep their order only among those of one sign.
        usable = np.isfinite(ends).all(axis=0) & (codes[at, 0] < FREE)
        usable &= stored.kind == "f" or np.sign(ends).prod(axis=0) > 0
        low[at[usable]], high[at[usable]] = np.sort(ends.view(stored), axis=0)[:, usable]
    return low, high


def joined(first: tuple[bytes, Leeway], second: tuple[bytes, Leeway]) -> tuple[bytes, Leeway]:
    """Two blocks, one after the other."""
    floats = dict(first[1].floats)
    for size, (starts, errors) in second[1].floats.items():
        before = floats.get(size, (starts[:0], errors[:0]))
        floats[size] = (np.concatenate([before[0], starts + len(first[0])]), np.concatenate([before[1], errors]))
    return first[0] + second[0], Leeway(np.concatenate([first[1].codes, second[1].codes]), floats)
