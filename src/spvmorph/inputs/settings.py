"""What a job file may set. Each field is a key of the file."""

from __future__ import annotations

import math
import re
import struct
from dataclasses import dataclass, field
from typing import Any

from spvmorph.errors import MalformedError
from spvmorph.inputs.job import Job, Place
from spvmorph.inputs.layout import KIND, LETTERS, OFFSET, SIZE, Member, Shape


@dataclass(frozen=True, kw_only=True)
class Placed:
    set: int = 0
    binding: int
    element: int = 0

    @property
    def place(self) -> Place:
        return Place(self.set, self.binding, self.element)


@dataclass(frozen=True, kw_only=True)
class Contents:
    values: Any = None
    data: bytes | None = None


@dataclass(frozen=True, kw_only=True)
class BufferSettings(Placed, Contents):
    length: int | None = None


@dataclass(frozen=True, kw_only=True)
class ImageSettings(Placed, Contents):
    size: tuple[int, ...] | None = None
    layers: int | None = None
    format: str | None = None
    filter: str = "nearest"
    address: str = "repeat"


@dataclass(frozen=True, kw_only=True)
class SamplerSettings(Placed):
    filter: str = "nearest"
    address: str = "repeat"


@dataclass(frozen=True, kw_only=True)
class InputSettings:
    location: int
    component: int = 0
    values: Any


@dataclass(frozen=True, kw_only=True)
class Settings:
    version: int = 1
    entry_point: str | None = None
    workgroups: tuple[int, int, int] = (1, 1, 1)
    frame: tuple[int, int] = (32, 32)
    vertices: int | None = None
    constants: dict[str, Any] = field(default_factory=dict)
    buffers: tuple[BufferSettings, ...] = ()
    push_constants: Contents | None = None
    images: tuple[ImageSettings, ...] = ()
    samplers: tuple[SamplerSettings, ...] = ()
    inputs: tuple[InputSettings, ...] = ()
    # By their names, as GLSL for OpenGL declares them outside any block.
    uniforms: dict[str, Any] = field(default_factory=dict)
    # Whether 2D textures that are not set here are GraphicsFuzz's default one.
    default_texture: bool = False
    # The rule of Vulkan's that the module breaks.
    not_for_drivers: str = ""
    # A whole job, as a finding stores it. With it, nothing is made up.
    job: Job | None = None
    # Pass over entries for what the shader does not declare, as GraphicsFuzz does.
    skip_unknown: bool = False


def flattened(values: Any, name: str) -> list[int | float]:
    """The numbers in lists of any depth, in order."""
    numbers, pending = [], [values]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif isinstance(value, int | float):
            numbers.append(value)
        else:
            raise MalformedError(f"{name}: expected numbers, not {value!r:.40}")
    return numbers


def packed(value: float, letter: str, size: int, name: str) -> bytes:
    """One number as the type that NumPy's `letter` and `size` name. It must fit."""
    try:
        if letter == LETTERS["float"]:
            return struct.pack("<" + {2: "e", 4: "f", 8: "d"}.get(size, "?"), value)
        if math.isfinite(value) and value == int(value):
            return int(value).to_bytes(size, "little", signed=letter == LETTERS["int"])
    except (OverflowError, struct.error):
        pass
    kind = next(kind for kind, each in LETTERS.items() if each == letter)
    raise MalformedError(f"{name}: {value!r:.40} does not fit a {8 * size}-bit {kind}")


def assign(data: bytearray, shape: Shape, runtime_length: int, values: Any, name: str) -> None:
    """Set all of a block's numbers from a list, or some of them from a table of paths such as `lights[1].colour`."""
    for path, given in values.items() if isinstance(values, dict) else [("", values)]:
        where = f"{name} {path}".strip()
        part = _follow(shape, runtime_length, path, where)
        numbers, listed = part.shape.numbers(runtime_length), flattened(given, where)
        numbers = numbers[numbers[:, KIND] != ord(LETTERS["pointer"])]
        if len(listed) != len(numbers):
            raise MalformedError(f"{where}: the shader has {len(numbers)} numbers there, not {len(listed)}")
        for value, (offset, letter, size) in zip(listed, numbers[:, [OFFSET, KIND, SIZE]].tolist(), strict=True):
            data[part.offset + offset : part.offset + offset + size] = packed(value, chr(letter), size, where)


def implied_length(shape: Shape, values: Any, name: str) -> int | None:
    """The length of a block's runtime array, if the values give all of it."""
    tail = shape.runtime_array
    if tail is None or values is None:
        return None
    if isinstance(values, dict):
        given = values.get(tail.name, values.get(str(len(shape.members) - 1)))
        count = None if given is None else len(flattened(given, name))
    else:
        count = len(flattened(values, name)) - len(shape.numbers())
    return None if count is None else max(1, count // max(1, len(tail.shape.numbers(1))))


def _follow(shape: Shape, runtime_length: int, path: str, where: str) -> Member:
    offset = 0
    for step in re.findall(r"[^.\[\]]+", path):
        names = [member.name for member in shape.members] if shape.kind == "struct" else []
        if shape.kind == "array" and not shape.length:
            shape = shape._replace(length=runtime_length)
        index = names.index(step) if step in names else int(step) if re.fullmatch("[0-9]{1,9}", step) else None
        part = None if index is None else shape.part(index)
        if part is None:
            known = f"; the members are {', '.join(name or str(at) for at, name in enumerate(names))}" if names else ""
            raise MalformedError(f"{where}: the shader has no {step!r} there{known}")
        offset, shape = offset + part.offset, part.shape
    return Member(path, offset, shape)
