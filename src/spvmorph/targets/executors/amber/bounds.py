"""The interpreter's leeway as ranges of values, which is what Amber can check."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spvmorph.interpret.results import BOUNDED, EXACT, Leeway


def bounds(data: bytes, leeway: Leeway, stored: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The least and greatest value that each number of a block may have, when read as `stored`."""
    size, values = stored.itemsize, np.frombuffer(data, stored)
    codes = leeway.codes.reshape(-1, size)
    least, most = (-np.inf, np.inf) if stored.kind == "f" else (np.iinfo(stored).min, np.iinfo(stored).max)
    exact = (codes == EXACT).all(axis=1) & np.isfinite(values)
    low, high = np.where(exact, values, least).astype(stored), np.where(exact, values, most).astype(stored)
    for kind, (starts, errors) in leeway.bounds.items():
        actual = np.dtype(kind)
        if actual.itemsize != size:
            continue
        at = starts // size
        with np.errstate(all="ignore"):
            centre = values.view(actual)[at].astype(np.float64)
            ends = np.array([centre - errors, centre + errors])
            if actual.kind != "f":
                ends = np.clip([np.ceil(ends[0]), np.floor(ends[1])], np.iinfo(actual).min, np.iinfo(actual).max)
            ends = ends.astype(actual)
        usable = np.isfinite(ends).all(axis=0) & (codes[at] == BOUNDED).all(axis=1)
        # Read as another type, numbers keep their order only among those of one sign.
        usable &= actual == stored or (stored.kind != "f" and np.sign(ends).prod(axis=0) > 0)
        low[at[usable]], high[at[usable]] = np.sort(ends.view(stored), axis=0)[:, usable]
    return low, high


def joined(first: tuple[bytes, Leeway], second: tuple[bytes, Leeway]) -> tuple[bytes, Leeway]:
    """Two blocks, one after the other."""
    both = dict(first[1].bounds)
    for kind, (starts, errors) in second[1].bounds.items():
        before = both.get(kind, (starts[:0], errors[:0]))
        both[kind] = (np.concatenate([before[0], starts + len(first[0])]), np.concatenate([before[1], errors]))
    return first[0] + second[0], Leeway(np.concatenate([first[1].codes, second[1].codes]), both)


def holds_floats(leeway: Leeway) -> bool:
    """Whether all that is compared in a block is 32-bit floats."""
    return not (leeway.codes == EXACT).any() and {*map(np.dtype, leeway.bounds)} == {np.dtype("<f4")}
