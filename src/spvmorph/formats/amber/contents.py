"""What a buffer holds as a test goes on, and how sure that is."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvmorph.formats.amber.script import Buffer

Floats = NDArray[np.float64]
# A device rounds to a normalised integer within 0.6 of a step.
_ROUNDING = 0.1


class Block(NamedTuple):
    """A part of a run's result."""

    data: bytes
    # For each byte: how far its number may be off on a device, or infinity. None if that is not known.
    slack: Floats | None = None
    # For each byte: the size of the float that it is a part of, or 0.
    float_sizes: NDArray[np.uint8] | None = None


class Contents:
    def __init__(self, buffer: Buffer) -> None:
        self.type = buffer.type
        self.data = buffer.data.copy()
        # As in `Block`, in units of the number that is stored.
        self.slack = np.zeros(len(self.data))
        # Why it has slack without bound, and why its data is not even one of the possible results.
        self.doubt = ""
        self.unknown = buffer.beyond

    def numbers(self, span: slice = slice(None)) -> tuple[list[NDArray[Any]], list[Floats]]:
        """For each field of the type: its value in each element within a span of bytes, and the slack of that."""
        rows, fields = self.slack[span].reshape(-1, self.type.size), self.type.fields
        return self.type.columns(self.data[span]), [rows[:, at : at + int(kind[2])].max(1) for at, kind in fields]

    def write(self, start: int, block: Block, before: bytes) -> None:
        """Take in a storage buffer, which held `before` from the byte `start` on."""
        size = len(before)
        data, slack = np.frombuffer(block.data, np.uint8, size), 0.0 if block.slack is None else block.slack[:size]
        if block.float_sizes is not None:
            # A float's bound says nothing of its bits as another type.
            own = np.zeros(self.type.size, np.uint8)
            for at, kind in self.type.fields:
                own[at : at + int(kind[2])] = int(kind[2]) if kind[1] == "f" else 0
            is_other = block.float_sizes[:size] != own[(start + np.arange(size)) % self.type.size]
            slack = np.where(is_other & (block.float_sizes[:size] != 0) & (slack != 0), np.inf, slack)
        # Another descriptor may show the same bytes, and have changed them.
        changed = data != np.frombuffer(before, np.uint8)
        self.data[start : start + size][changed] = data[changed]
        self.slack[start : start + size] = np.maximum(slack, self.slack[start : start + size])

    def texels(self, span: slice = slice(None)) -> tuple[Floats, Floats]:
        """A row of red, green, blue and alpha for each texel, as a shader reads it; and the slack of each."""
        values = np.zeros((2, len(self.data[span]) // self.type.size, 4))
        values[0, :, 3] = 1
        for channel, column, slack in zip(self.type.channels, *self.numbers(span), strict=True):
            scale = np.iinfo(column.dtype).max if self.type.normalised else 1
            with np.errstate(invalid="ignore"):
                values[:, :, "RGBA".index(channel)] = column / scale, slack / scale
        return np.maximum(values[0], -1) if self.type.normalised else values[0], values[1]

    def write_texels(self, rows: NDArray[np.intp] | slice, values: NDArray[Any], slack: Floats) -> None:
        slacks = self.slack.reshape(-1, self.type.size)
        fields = zip(self.type.channels, self.type.columns(self.data), self.type.fields, strict=True)
        for channel, column, (at, _) in fields:
            wanted, error = (each[..., "RGBA".index(channel)] for each in (values, slack))
            with np.errstate(all="ignore"):
                if self.type.normalised:
                    wanted, error = _quantised(wanted, error, np.iinfo(column.dtype))
                column[rows] = wanted
                if column.dtype.kind == "f":  # it may round either way
                    error = error + np.where(column[rows] != wanted, abs(np.spacing(column[rows])), 0)
            slacks[rows, at : at + column.itemsize] = np.nan_to_num(error, nan=np.inf, posinf=np.inf)[..., None]


def _quantised(values: NDArray[Any], slack: Floats, limits: np.iinfo[Any]) -> tuple[Floats, Floats]:
    def code(numbers: Floats, nudge: float) -> Floats:
        scaled = np.clip(np.nan_to_num(numbers), -1 if limits.min else 0, 1) * limits.max
        return np.asarray(np.rint(scaled + nudge))

    values = values.astype(np.float64)
    middle, least, most = code(values, 0), code(values - slack, -_ROUNDING), code(values + slack, _ROUNDING)
    return middle, np.where(np.isnan(values) | np.isinf(slack), np.inf, np.maximum(most - middle, middle - least))
