"""The types of Amber's buffers, laid out as Amber lays them out. That is not always as std140 and std430 would."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvmorph.errors import MalformedError
from spvmorph.inputs.checks import check_bytes

MAX_FIELDS = 4096
_SCALARS = {"float16": "<f2", "float": "<f4", "double": "<f8"} | {
    f"{sign}int{bits}": f"<{sign or 'i'}{bits // 8}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_PLAIN = re.compile(r"(?:(?:vec|mat([2-4])x)([2-4])<(\w+)>|(\w+))(\[\])?")
_FORMAT = re.compile(r"((?:[RGBADSX][0-9]{1,2}_?)+)_(UNORM|SNORM|USCALED|SSCALED|UINT|SINT|SRGB|SFLOAT|UFLOAT)(_\w+)?")
_LETTERS = {"UNORM": "u", "USCALED": "u", "UINT": "u", "SRGB": "u", "SFLOAT": "f", "UFLOAT": "u"}


class DataType(NamedTuple):
    """One element of a buffer."""

    name: str
    # Each number's offset and NumPy type.
    fields: tuple[tuple[int, str], ...]
    size: int
    alignment: int = 1
    # The channel that each number is, if we can read the element as a texel.
    channels: str = ""
    normalised: bool = False

    def columns(self, data: NDArray[np.uint8]) -> list[NDArray[Any]]:
        """For each field, a view of it in every element."""
        count = len(data) // self.size
        return [np.ndarray((count,), kind, data, offset if count else 0, (self.size,)) for offset, kind in self.fields]

    def blank(self, count: int) -> NDArray[np.uint8]:
        check_bytes(count * self.size, "the buffer")
        return np.zeros(count * self.size, np.uint8)

    def packed(self, values: Sequence[float]) -> NDArray[np.uint8]:
        """As many elements as the values reach into."""
        width = len(self.fields)
        data = self.blank(-(-len(values) // width))
        for at, column in enumerate(self.columns(data)):
            own = values[at::width]
            column[: len(own)] = converted(own, column.dtype)
        return data


class Member(NamedTuple):
    type: str
    offset: int | None


class Struct(NamedTuple):
    members: list[Member]
    stride: int | None


def converted(values: Sequence[float], kind: np.dtype[Any]) -> NDArray[Any]:
    """Integers wrap, as they do in Amber."""
    if kind.kind == "f":
        with np.errstate(over="ignore"):
            return np.array(values, np.float64).astype(kind)
    if wrong := [value for value in values if not float(value).is_integer()]:
        raise MalformedError(f"expected a whole number, not {wrong[0]}")
    return np.array([int(value) % (1 << 64) for value in values], np.uint64).astype(kind)


def data_type(name: str, structs: Mapping[str, DataType] = {}, std140: bool = False) -> DataType:
    """`structs` are those declared so far, in the same layout."""
    if name in structs:
        return structs[name]
    if found := _FORMAT.fullmatch(name):
        return _texel(name, *found.groups())
    found = _PLAIN.fullmatch(name)
    if not found or (scalar := _SCALARS.get(found[3] or found[4])) is None:
        raise MalformedError(f"there is no data type named {name!r:.40}")
    columns, rows, size = int(found[1] or 1), int(found[2] or 1), int(scalar[2])
    stride = size * (4 if rows == 3 or (std140 and (columns > 1 or found[5])) else rows)
    fields = tuple((column * stride + row * size, scalar) for column in range(columns) for row in range(rows))
    alignment = size * (4 if rows == 3 else rows)
    alignment += -alignment % 16 if std140 and (columns > 1 or found[5]) else 0
    return DataType(name, fields, columns * stride, alignment, "RGBA"[:rows] if columns == 1 else "")


def _texel(name: str, parts: str, mode: str, suffix: str | None) -> DataType:
    channels = re.findall("([A-Z])([0-9]+)", parts + (suffix or "").partition("_PACK")[0].replace("_UINT", ""))
    widths = [int(bits) for _, bits in channels]
    size, letter = widths[0] // 8, _LETTERS.get(mode, "i")
    if suffix or len(set(widths)) > 1 or widths[0] not in (8, 16, 32, 64) or (letter, size) == ("f", 1):
        size = next((each for each in (1, 2, 4) if sum(widths) <= 8 * each), 8)
        return DataType(name, ((0, "<f4" if mode == "SFLOAT" and size > 2 else f"<u{size}"),), size)
    letters = "".join(letter for letter, _ in channels)
    is_colour = set(letters) <= set("RGBA") and mode in ("UNORM", "SNORM", "UINT", "SINT", "SFLOAT")
    fields = tuple((at * size, f"<{letter}{size}") for at in range(len(widths)))
    stride = size * (4 if len(widths) == 3 else len(widths))
    return DataType(name, fields, stride, stride, letters if is_colour else "", mode.endswith("NORM"))


def struct_type(name: str, struct: Struct, structs: Mapping[str, DataType], std140: bool) -> DataType:
    """Each member takes at least the struct's alignment, and only a scalar may stand in the room that is left over."""
    parts = [data_type(member.type, structs, std140) for member in struct.members]
    if not parts or sum(len(part.fields) for part in parts) > MAX_FIELDS:
        raise MalformedError(f"a struct must have from 1 to {MAX_FIELDS} numbers")
    alignment = max(part.alignment for part in parts)
    fields: list[tuple[int, str]] = []
    free = end = 0
    for member, part in zip(struct.members, parts, strict=True):
        fits_in = member.type in _SCALARS and free + part.size <= end
        start = member.offset if member.offset is not None else free if fits_in else end
        fields += [(start + offset, kind) for offset, kind in part.fields]
        end = end if fits_in and member.offset is None else max(end, start + max(part.size, alignment))
        leaves_room = not (member.type in structs or member.type.startswith("mat"))
        free = fields[-1][0] + int(fields[-1][1][2]) if leaves_room else start + part.size
    if struct.stride is not None and struct.stride < end:
        raise MalformedError(f"the members take {end} bytes, which is more than the STRIDE")
    size = struct.stride or end + (-end % 16 if std140 else 0)
    return DataType(name, tuple(fields), size, alignment + (-alignment % 16 if std140 else 0))
