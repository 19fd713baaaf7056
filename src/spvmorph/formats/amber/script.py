"""What a test declares, and its commands."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvmorph.formats.amber.datatypes import DataType
from spvmorph.inputs.job import Place


@dataclass(eq=False)
class Shader:
    name: str
    # Empty for a shader of several stages.
    stage: str
    # Empty for Amber's own vertex shader, which passes the position through.
    binary: bytes


@dataclass(eq=False)
class Buffer:
    """A buffer or an image, with what it holds before the first command."""

    name: str
    type: DataType
    data: NDArray[np.uint8]
    # Width, height and depth, if it is an image.
    extent: tuple[int, int, int] | None = None
    # What about it no job can hold, or "".
    beyond: str = ""


class Sampler(NamedTuple):
    filter: str = "nearest"
    address: str = "repeat"
    # A setting that jobs lack, or "".
    beyond: str = ""


class Binding(NamedTuple):
    """`kind` is Amber's word after AS, or `sampler`. The descriptor shows the buffer's bytes in `span`."""

    kind: str
    buffer: Buffer | None
    sampler: Sampler | None = None
    span: slice = slice(None)


class Attached(NamedTuple):
    shader: Shader
    stage: str
    entry_point: str
    constants: dict[int, bytes]


@dataclass(eq=False)
class Pipeline:
    name: str
    # By stage.
    shaders: dict[str, Attached] = field(default_factory=dict)
    bindings: dict[Place, Binding] = field(default_factory=dict)
    push_constants: Buffer | None = None
    # By location.
    colours: dict[int, Buffer] = field(default_factory=dict)
    frame: tuple[int, int] = (250, 250)
    # State that jobs lack: with the first they cannot draw at all, and with the second they only come near.
    beyond: str = ""
    approximation: str = ""


class Run(NamedTuple):
    """A dispatch, a rectangle (x, y, width, height), or with neither some other work, which `other` names."""

    line: int
    pipeline: Pipeline
    workgroups: tuple[int, int, int] | None = None
    rectangle: tuple[float, float, float, float] | None = None
    other: str = ""


class Clear(NamedTuple):
    line: int
    pipeline: Pipeline
    colour: tuple[float, ...]


class Copy(NamedTuple):
    line: int
    source: Buffer
    target: Buffer


class Tolerance(NamedTuple):
    amount: float
    is_percentage: bool = False


class ExpectValues(NamedTuple):
    """`offset` is in bytes. `expected` holds whole elements, and the test gives the first `given` of their numbers."""

    line: int
    buffer: Buffer
    offset: int
    comparator: str
    expected: NDArray[np.uint8]
    given: int
    tolerance: Tolerance | None


class ExpectColour(NamedTuple):
    line: int
    buffer: Buffer
    rectangle: tuple[int, int, int, int]
    colour: tuple[float, ...]
    tolerances: list[Tolerance]


class ExpectAlike(NamedTuple):
    line: int
    buffer: Buffer
    comparator: str
    other: Buffer
    tolerance: float


Expect = ExpectValues | ExpectColour | ExpectAlike
Command = Run | Clear | Copy | Expect


class Script(NamedTuple):
    shaders: list[Shader]
    commands: list[Command]
