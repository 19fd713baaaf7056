"""Holding buffers to EXPECT lines, by Amber's own tolerances."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvmorph.formats.amber.contents import Contents, Floats
from spvmorph.formats.amber.script import Buffer, Expect, ExpectAlike, ExpectColour, ExpectValues, Tolerance

_FOR_FLOATS = Tolerance(1e-6, is_percentage=True)
_FOR_TEXELS = Tolerance(0.002)
_ORDERS = {"LT": operator.lt, "LE": operator.le, "GT": operator.gt, "GE": operator.ge}


class Outcome(NamedTuple):
    """An EXPECT fails only if it would on every device that the result allows for. A RUN may be skipped."""

    line: int
    status: Literal["holds", "fails", "unchecked", "skipped"]
    message: str = ""


class _Miss(NamedTuple):
    message: str
    is_sure: bool


def check(expect: Expect, contents: Mapping[Buffer, Contents]) -> Outcome:
    held = [contents[expect.buffer], *([contents[expect.other]] if isinstance(expect, ExpectAlike) else [])]
    if unknown := next(filter(None, (each.unknown for each in held)), ""):
        return Outcome(expect.line, "unchecked", unknown)
    with np.errstate(all="ignore"):
        if isinstance(expect, ExpectValues):
            miss = _values(expect, *held)
        elif isinstance(expect, ExpectAlike):
            miss = _alike(expect, *held)
        elif held[0].type.channels:
            miss = _colour(expect, *held)
        else:
            return Outcome(expect.line, "unchecked", f"texels of {held[0].type.name} are not read")
    if miss is None:
        return Outcome(expect.line, "holds")
    if miss.is_sure:
        return Outcome(expect.line, "fails", f"{expect.buffer.name}: {miss.message}")
    doubt = next(filter(None, (each.doubt for each in held)), "devices may differ there")
    return Outcome(expect.line, "unchecked", f"{doubt} ({miss.message})")


def _excess(actual: NDArray[Any], expected: NDArray[Any], tolerance: Tolerance) -> Floats:
    """How far beyond the tolerance each number is."""
    actual, expected = np.broadcast_arrays(actual.astype(np.float64), expected.astype(np.float64))
    allowed = tolerance.amount * (abs(expected) / 100 if tolerance.is_percentage else 1)
    is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(is_same, 0, np.nan_to_num(abs(actual - expected) - allowed, nan=np.finfo(float).max))


def _values(expect: ExpectValues, held: Contents) -> _Miss | None:
    kind, misses = held.type, []
    first, width = expect.offset // kind.size, len(kind.fields)
    for field, (actual, slack, wanted) in enumerate(
        zip(
            *held.numbers(slice(expect.offset, expect.offset + len(expect.expected))),
            kind.columns(expect.expected),
            strict=True,
        )
    ):
        wanted = wanted[: len(range(field, expect.given, width))]
        actual, slack = actual[: len(wanted)], slack[: len(wanted)]
        tolerance = expect.tolerance or (_FOR_FLOATS if actual.dtype.kind == "f" else None)
        gap = _excess(actual, wanted, tolerance if tolerance and expect.comparator == "EQ" else Tolerance(0))
        if expect.comparator in _ORDERS:
            wrong = ~_ORDERS[expect.comparator](actual, wanted)
        else:
            differs = _excess(actual, wanted, tolerance) > 0 if tolerance else actual != wanted
            wrong = differs == (expect.comparator == "EQ")
        is_sure = wrong & ((slack == 0) | (gap > slack))
        for at in np.flatnonzero(is_sure if is_sure.any() else wrong)[:1].tolist():
            byte, relation = (first + at) * kind.size + kind.fields[field][0], expect.comparator
            message = f"at byte {byte}, expected {'' if relation == 'EQ' else relation + ' '}{wanted[at]!s}"
            misses.append((not is_sure[at], byte, f"{message}, got {actual[at]!s}"))
    return _Miss(min(misses)[2], not min(misses)[0]) if misses else None


def _colour(expect: ExpectColour, held: Contents) -> _Miss | None:
    assert expect.buffer.extent
    (x, y, width, height), given = expect.rectangle, expect.tolerances or [_FOR_TEXELS]
    pitch = expect.buffer.extent[0] * held.type.size
    rows = held.texels(slice(y * pitch, (y + height) * pitch))
    values, slack = (each.reshape(height, -1, 4)[:, x : x + width] for each in rows)
    gaps = np.zeros(values.shape)
    for at, level in enumerate(expect.colour):
        if "RGBA"[at] in held.type.channels:
            # A percentage is of the texel, and Amber keeps the colour as a float.
            gaps[..., at] = _excess(np.array(np.float32(level)), values[..., at], given[at if len(given) == 4 else 0])
    wrong, is_sure = (gaps > 0).any(-1), (gaps > slack).any(-1)
    if not wrong.any():
        return None
    row, column = np.argwhere(is_sure if is_sure.any() else wrong)[0]
    wanted, got = (
        " ".join(f"{255 * level:.4g}" for level in each[: len(expect.colour)])
        for each in (expect.colour, values[row, column])
    )
    message = f"at pixel {x + column} {y + row}, expected {wanted}, got {got}; {wrong.sum():,} pixels differ"
    return _Miss(message, bool(is_sure.any()))


def _alike(expect: ExpectAlike, first: Contents, second: Contents) -> _Miss | None:
    (ours, our_slack), (theirs, their_slack) = first.numbers(), second.numbers()
    slack = np.array(our_slack) + np.array(their_slack)
    gaps = np.array([_excess(one, other, Tolerance(0)) for one, other in zip(ours, theirs, strict=True)])
    if expect.comparator == "EQ_BUFFER":
        if not len(differing := np.flatnonzero(first.data != second.data)):
            return None
        # Integers past 2**53 may differ by a gap that is lost, and zeros by their signs alone.
        unequal = np.array([one != other for one, other in zip(ours, theirs, strict=True)])
        is_sure = (gaps > slack).any() or (unequal & (slack == 0) & (np.array(ours[0]).dtype.kind != "f")).any()
        return _Miss(
            f"{len(differing):,} bytes differ from {expect.other.name}, from byte {differing[0]}", bool(is_sure)
        )
    if expect.comparator == "RMSE_BUFFER":
        distance, least = (np.sqrt(np.mean(each**2)) for each in (gaps, np.maximum(gaps - slack, 0)))
    else:
        counts = np.array([[np.bincount(each, minlength=256) for each in side] for side in (ours, theirs)])
        distances = abs(np.cumsum((counts[0] - counts[1]) / len(ours[0]), axis=1)).mean(axis=1)
        distance, least = distances.max(), (distances - np.minimum(slack, 510).mean(axis=1) / 256).max()
    if not distance > expect.tolerance:
        return None
    message = f"its distance from {expect.other.name} is {distance:.4g}, which is above {expect.tolerance}"
    return _Miss(message, least > expect.tolerance)
