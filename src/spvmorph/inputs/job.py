"""Everything that one run of a shader reads, and what it gives back.

A fragment shader runs once for each pixel of the frame, under one front-facing triangle, with one sample.
FragCoord is (x + 0.5, y + 0.5, `depth`, 1). PrimitiveId, Layer, ViewIndex, SampleId and ShadingRate are 0.
A vertex shader runs for VertexIndex 0 to `vertices` - 1. InstanceIndex, BaseVertex, BaseInstance, DrawIndex and
ViewIndex are 0. All data is little-endian.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvmorph.inputs.formats import FORMATS, WORD_TYPES
from spvmorph.ir.grammar.enums import BuiltIn
from spvmorph.ir.stages import STAGES
from spvmorph.ir.text import enumerant_name

RUNNABLE_STAGES = ("compute", "fragment", "vertex")
# The interpreter runs these too, and devices only compile them.
PRIMITIVE_STAGES = ("geometry", "tessellation control", "tessellation evaluation", "task", "mesh")
FRAGMENT_DEPTH = 0.5
# How `Job.unrunnable` starts for a module that only tools may be given.
NOT_FOR_DRIVERS = "it is not valid for Vulkan"
# The `location` of a vertex shader's Position among its outputs.
POSITION = 0xFFFF
# For PRIMITIVE_STAGES: that of the counts of what the shader puts out, and each other built-in's room after it.
COUNTS, BUILT_IN_ROOM = POSITION + 1, 64

_IMAGE_KINDS = {"sampled": "sampled_image", "storage": "storage_image", "input": "input_attachment"}
_TEXEL_BUFFER_KINDS = {"sampled": "uniform_texel_buffer", "storage": "storage_texel_buffer"}


class Place(NamedTuple):
    """A descriptor. `element` is its index in an array of descriptors, or 0."""

    set: int
    binding: int
    element: int = 0

    def __str__(self) -> str:
        return f"set {self.set} binding {self.binding}" + (f" element {self.element}" if self.element else "")


@dataclass(frozen=True)
class Buffer:
    """`kind` is uniform or storage. `pointers` are the offsets in `data` that hold a pointee's address."""

    place: Place
    kind: str
    writable: bool
    data: bytes
    pointers: tuple[int, ...] = ()


@dataclass(frozen=True)
class Pointee:
    """Memory that a shader reaches by address. `Job.pointees[i]` stands at `address_of(i)`, in outputs too."""

    data: bytes
    pointers: tuple[int, ...] = ()


def address_of(pointee: int) -> int:
    return pointee + 1 << 32


@dataclass(frozen=True)
class Image:
    """An image of one mip level, or a texel buffer.

    `kind` is sampled, storage or input (an input attachment, with `attachment` as its index).
    `dim` is 1d, 2d, 3d, cube or buffer. `layers` counts faces: six a cube, as +X -X +Y -Y +Z -Z.
    `data` runs through x, then y, z and layers. With several samples, all samples of all texels are alike.
    """

    place: Place
    kind: str
    writable: bool
    dim: str
    arrayed: bool
    format: str
    size: tuple[int, int, int]
    layers: int
    samples: int
    data: bytes
    attachment: int = 0

    def texels(self) -> NDArray[Any]:
        """What a shader reads, indexed by [layer, z, y, x, channel]."""
        return FORMATS[self.format].decode(self.data).reshape(self.layers, *self.size[::-1], 4)


@dataclass(frozen=True)
class Sampler:
    """`filter` (nearest or linear) serves magnifying and minifying alike, so the level of detail has no effect.

    `address` is repeat, mirror or clamp (to the edge). With `compare`, a sample is 1 where reference <= texel.
    A combined image sampler is an Image and a Sampler at one place.
    """

    place: Place
    filter: str = "nearest"
    address: str = "repeat"
    compare: bool = False


class Slot(NamedTuple):
    """A scalar or vector of 32-bit numbers that passes in or out of the stage. `kind` is float, int or uint."""

    location: int
    component: int
    kind: str
    lanes: int

    def __str__(self) -> str:
        if self.location == POSITION:
            return "position"
        if self.location >= COUNTS:
            built_in, element = divmod(self.location - COUNTS, BUILT_IN_ROOM)
            return f"{enumerant_name(BuiltIn, built_in)} {element}" if built_in else "counts"
        return f"location {self.location}" + (f" component {self.component}" if self.component else "")


@dataclass(frozen=True)
class StageInput:
    """`data` has rows of `slot.lanes` numbers.

    A vertex attribute has a row for each vertex. A fragment input has three: its value at the frame's top left
    corner, and how much it grows per pixel in x and in y. Those two are zero for integers and Flat inputs.
    """

    slot: Slot
    data: bytes

    def rows(self) -> NDArray[Any]:
        return np.frombuffer(self.data, WORD_TYPES[self.slot.kind]).reshape(-1, self.slot.lanes)

    def interpolated(self, x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
        """A fragment input's row at each FragCoord. A device may round it by a few ULP of its largest value."""
        origin, per_x, per_y = self.rows().astype(np.float64)
        return np.asarray(origin + x[..., None] * per_x + y[..., None] * per_y, WORD_TYPES[self.slot.kind])


class Block(NamedTuple):
    """One part of a run's result. `source` is a Buffer, an Image, a pointee's number or an output Slot."""

    name: str
    source: Buffer | Image | int | Slot
    size: int


@dataclass(frozen=True)
class Job:
    """Complete and concrete. A reference's job also runs its variants, reductions and translations."""

    # One of RUNNABLE_STAGES, or of the other names in `ir.stages`.
    stage: str
    entry_point: str
    # Why the shader can be compiled but not run, or "".
    unrunnable: str = ""
    buffers: tuple[Buffer, ...] = ()
    images: tuple[Image, ...] = ()
    samplers: tuple[Sampler, ...] = ()
    acceleration_structures: tuple[Place, ...] = ()
    push_constants: bytes = b""
    push_pointers: tuple[int, ...] = ()
    pointees: tuple[Pointee, ...] = ()
    # SpecId and value (four bytes for a boolean). Constants not named here keep their defaults.
    specialisation: tuple[tuple[int, bytes], ...] = ()
    inputs: tuple[StageInput, ...] = ()
    outputs: tuple[Slot, ...] = ()
    workgroups: tuple[int, int, int] = (1, 1, 1)
    frame: tuple[int, int] = (32, 32)
    vertices: int = 48
    # What the reference declares, to hold against a device's limits.
    local_size: tuple[int, int, int] = (1, 1, 1)
    shared_bytes: int = 0
    depth: float = FRAGMENT_DEPTH
    # The location and component of each stage output in which the reference leaves undefined values. No other may.
    undefined_outputs: tuple[tuple[int, int], ...] = ()
    # Why the interpreter runs the shader and devices only compile it, or "".
    only_interpreted: str = ""
    # If not 0, subgroups are runs of so many invocations. No device is held to that.
    subgroup_size: int = 0

    @property
    def is_for_drivers(self) -> bool:
        """False for a module that is valid SPIR-V and breaks a rule of Vulkan's. A driver may do anything with it."""
        return not self.unrunnable.startswith(NOT_FOR_DRIVERS)

    def for_devices(self) -> Job:
        """As all but the interpreter take it."""
        if self.unrunnable or not (self.only_interpreted or self.subgroup_size or self.stage in PRIMITIVE_STAGES):
            return self
        if self.stage in PRIMITIVE_STAGES:
            return replace(self, unrunnable=f"{self.stage} shaders are only compiled", inputs=(), outputs=())
        return replace(self, unrunnable=self.only_interpreted or "it needs subgroups of one size")

    def descriptor_kinds(self) -> dict[Place, str]:
        """The type of each descriptor, by Vulkan's name for it in lower case."""
        kinds = dict.fromkeys(self.acceleration_structures, "acceleration_structure")
        kinds |= {buffer.place: f"{buffer.kind}_buffer" for buffer in self.buffers}
        for image in self.images:
            kinds[image.place] = (_TEXEL_BUFFER_KINDS if image.dim == "buffer" else _IMAGE_KINDS)[image.kind]
        for sampler in self.samplers:
            kinds[sampler.place] = "combined_image_sampler" if sampler.place in kinds else "sampler"
        return dict(sorted(kinds.items()))

    def attribute_kinds(self) -> dict[int, str]:
        """The kind of number at each location of a vertex shader's inputs."""
        return {each.slot.location: each.slot.kind for each in self.inputs if self.stage == "vertex"}

    def vertex_table(self) -> NDArray[np.uint32]:
        """The bits of the attributes, indexed by [vertex, position in `attribute_kinds()`, component]."""
        locations = [*self.attribute_kinds()]
        table = np.zeros((self.vertices, len(locations), 4), "<u4")
        for each in self.inputs:
            location, component, _, lanes = each.slot
            table[:, locations.index(location), component : component + lanes] = each.rows().view("<u4")
        return table

    @property
    def stores_feature(self) -> str:
        """The Vulkan feature that lets the stage write its buffers and images, or "" if it needs none."""
        writes = any(each.writable for each in self.buffers) or any(each.writable for each in self.images)
        return STAGES[self.stage].stores_feature if writes and self.stage in STAGES else ""

    @property
    def attachments(self) -> list[Slot]:
        """A fragment shader's colour attachments, by location: four lanes each, whatever the shader declares."""
        kinds = {slot.location: slot.kind for slot in self.outputs if self.stage == "fragment"}
        return [Slot(location, 0, kind, 4) for location, kind in sorted(kinds.items())]

    def blocks(self) -> list[Block]:
        """What a run gives back, in order: writable buffers, writable images, pointees, then the stage's outputs.

        An attachment runs through x and then y. It is 0 where a fragment is discarded, and in the components that
        `outputs` leaves out. A vertex output has a row for each vertex; Position comes last. An output that the shader
        declares and does not write holds anything.
        """
        blocks = [Block(f"buffer {each.place}", each, len(each.data)) for each in self.buffers if each.writable]
        blocks += [Block(f"image {each.place}", each, len(each.data)) for each in self.images if each.writable]
        blocks += [Block(f"pointee {number}", number, len(each.data)) for number, each in enumerate(self.pointees)]
        pixels = self.frame[0] * self.frame[1]
        blocks += [Block(f"attachment {slot.location}", slot, 16 * pixels) for slot in self.attachments]
        if self.stage != "fragment":
            blocks += [Block(f"output {slot}", slot, 4 * slot.lanes * self.vertices) for slot in self.outputs]
        return blocks


class Outputs(Mapping[str, bytes]):
    """The bytes of each of `Job.blocks()`, by name and in that order."""

    def __init__(self, job: Job, contents: Sequence[bytes]) -> None:
        self._contents = {block.name: data for block, data in zip(job.blocks(), contents, strict=True)}

    @classmethod
    def from_raw(cls, job: Job, raw: bytes) -> Outputs:
        ends = np.cumsum([0, *(block.size for block in job.blocks())]).tolist()
        return cls(job, [raw[start:end] for start, end in itertools.pairwise(ends)])

    def raw(self) -> bytes:
        """What `run --dump` writes."""
        return b"".join(self._contents.values())

    def __getitem__(self, name: str) -> bytes:
        return self._contents[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents)

    def __len__(self) -> int:
        return len(self._contents)
