"""A shader's job, from made-up values, its facts and a job file, each overriding the one before."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from spvmorph.files import blaming
from spvmorph.inputs import checks
from spvmorph.inputs.checks import demand
from spvmorph.inputs.formats import FORMATS, FULL_FORMATS, WORD_TYPES
from spvmorph.inputs.graphicsfuzz import DEFAULT_TEXTURE_SIDE, default_texture
from spvmorph.inputs.interface import BufferUse, ImageUse, Interface
from spvmorph.inputs.job import NOT_FOR_DRIVERS, Buffer, Image, Job, Place, Pointee, Sampler, StageInput, address_of
from spvmorph.inputs.job_file import read_settings
from spvmorph.inputs.layout import DETAIL, KIND, LETTERS, OFFSET, Shape, UnrunnableError, store
from spvmorph.inputs.made_up import Values, hashed_words
from spvmorph.inputs.reflection import Leaf, entry_name, entry_point_of
from spvmorph.inputs.settings import (
    BufferSettings,
    Contents,
    ImageSettings,
    Placed,
    SamplerSettings,
    Settings,
    assign,
    flattened,
    implied_length,
    packed,
)
from spvmorph.inputs.specialisation import given_constants, made_up_constants
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst

# Set, binding, indices and words, as in `Reference.uniform_values`.
UniformValue = tuple[int, int, Sequence[int], Sequence[int]]
Entry = TypeVar("Entry", bound=Placed)

_RUNTIME_LENGTH = 256
_TEXTURE_SIDE = 8
_ARRAY_LAYERS = 4
_PRIMITIVES = 2
_MATRIX_SUBGROUP, _LARGEST_SUBGROUP = 32, 128
# Attempts from the first are for shaders that no earlier one suits, and from the second for those that race.
LAST_RESORT, ONE_FRAGMENT = 8, 10
_LARGE_SIDE, _LARGE_DEPTH = 128, 16
# Past this, pointers of one type share a pointee; so a type that points to itself comes to an end.
_DISTINCT_POINTEES = 16


def make_job(
    module: Module,
    uniform_values: Iterable[UniformValue] = (),
    job_file: Path | None = None,
    entry_point: str | None = None,
    attempt: int = 0,
) -> Job:
    """Each attempt makes up other values. Raises MalformedError for a fault of the module, InputError of the file."""
    settings = read_settings(job_file) if job_file else Settings()
    return job_with(module, settings, uniform_values, entry_point, attempt, job_file)


def job_with(
    module: Module,
    settings: Settings,
    uniform_values: Iterable[UniformValue] = (),
    entry_point: str | None = None,
    attempt: int = 0,
    job_file: Path | None = None,
) -> Job:
    """As `make_job`, for settings that are read already. `job_file` is only named in errors."""
    stored, entry = settings.job, entry_for(module, settings, entry_point, job_file)
    with blaming(job_file) if job_file else nullcontext():
        if attempt >= ONE_FRAGMENT and settings.frame == Settings.frame and not (settings.inputs or settings.images):
            # One fragment cannot race with another.
            settings = replace(settings, frame=(1, 1))
        specialisation = (
            dict(stored.specialisation)
            if stored
            else made_up_constants(module, entry, attempt >= LAST_RESORT) | given_constants(module, settings)
        )
        interface = Interface(module, entry, specialisation)
        if settings.not_for_drivers:
            interface.unrunnable = f"{NOT_FOR_DRIVERS}: {settings.not_for_drivers}"
        if stored:
            demand(stored.entry_point == entry_name(entry), f"the job is for the entry point {stored.entry_point!r}")
            checks.check_job(stored)
            checks.check_fit(stored, interface)
            return stored
        job = _Maker(interface, settings, list(uniform_values), attempt).job(entry_name(entry), specialisation)
        checks.check_job(job)
        return job


def entry_for(module: Module, settings: Settings, entry_point: str | None, job_file: Path | None) -> Inst:
    stored = settings.job
    name = entry_point or (stored.entry_point if stored else settings.entry_point)
    with blaming(job_file) if job_file and not entry_point and name is not None else nullcontext():
        return entry_point_of(module, name, stored.stage if stored else None)


def holds_uniform(module: Module, job: Job, value: UniformValue) -> bool:
    """Whether a fact about a uniform is true of this job. A job file can make it false."""
    interface = Interface(module, entry_point_of(module, job.entry_point, job.stage), dict(job.specialisation))
    for buffer in job.buffers:
        use = interface.buffers.get(buffer.place)
        if use and (found := _locate(buffer.place, use, value)):
            return buffer.data.startswith(found[1], found[0])
    return False


def _locate(place: Place, use: BufferUse, value: UniformValue) -> tuple[int, bytes] | None:
    """The offset and bytes of a known uniform, if it is a number in this buffer."""
    set_number, binding, indices, words = value
    if place != (set_number, binding, 0):
        return None
    offset, shape = 0, use.shape
    for index in indices:
        if (part := shape.part(index)) is None:
            return None
        offset, shape = offset + part.offset, part.shape
    if shape.kind not in WORD_TYPES or len(words) != (shape.size + 3) // 4:
        return None
    return offset, struct.pack(f"<{len(words)}I", *words)[: shape.size]


class _Maker:
    def __init__(self, interface: Interface, settings: Settings, uniforms: list[UniformValue], attempt: int) -> None:
        self._interface = interface
        self._settings = settings
        self._uniforms = uniforms
        self._attempt = attempt
        self._values = Values(attempt)
        # Shaders that index a table by VertexIndex often have three entries.
        self._vertices = settings.vertices if settings.vertices is not None else 3 if attempt % 2 else Job.vertices
        if interface.rows:
            if settings.workgroups == (1, 1, 1) and interface.stage not in ("task", "mesh"):
                self._settings = settings = replace(settings, workgroups=(_PRIMITIVES, 1, 1))
            self._vertices = -(-interface.rows * math.prod(settings.workgroups) // 3) * 3
        checks.check_sizes(settings.workgroups, settings.frame, self._vertices)
        self._grid = [groups * size for groups, size in zip(settings.workgroups, interface.local_size, strict=True)]
        self._pointee_types: list[int] = []
        self._bytes_left = 4 * checks.MAX_RESOURCE_BYTES

    def job(self, entry_point: str, specialisation: dict[int, bytes]) -> Job:
        interface, settings = self._interface, self._settings
        given_buffers = self._by_place(settings.buffers, interface.buffers, "buffer")
        given_images = self._by_place(settings.images, interface.images, "image")
        given_samplers = self._by_place(settings.samplers, interface.samplers, "sampler")
        slots = {leaf.slot[:2] for leaf in interface.inputs}
        for each in settings.inputs:
            demand((each.location, each.component) in slots, f"the shader has no input at location {each.location}")
        blocks = [use.shape for use in interface.buffers.values()] + [interface.push_constants or Shape("struct", 0)]
        for name in settings.uniforms.keys() - {member.name for block in blocks for member in block.members}:
            demand(settings.skip_unknown, f"the shader has no uniform named {name!r:.40}")
        if settings.push_constants and not settings.skip_unknown:
            demand(interface.push_constants, "the shader has no push constants")
        buffers = [
            self._buffer(place, use, given_buffers.get(place, BufferSettings(binding=0)))
            for place, use in sorted(interface.buffers.items())
        ]
        images = [
            self._image(place, use, given_images.get(place, ImageSettings(binding=0)))
            for place, use in sorted(interface.images.items())
        ]
        samplers = []
        for place, compare in sorted(interface.samplers.items()):
            given = given_samplers.get(place) or given_images.get(place) or SamplerSettings(binding=0)
            samplers.append(Sampler(place, given.filter, given.address, compare))
        pushed = Pointee(b"")
        if shape := interface.push_constants:
            data = self._made_up("push_constants", shape, 0)
            pushed = self._finish("push_constants", data, shape, 0, settings.push_constants or Contents())
        pointees = self._pointees()
        # One subgroup cannot race with another.
        most = _MATRIX_SUBGROUP if self._attempt < ONE_FRAGMENT else _LARGEST_SUBGROUP
        return Job(
            interface.stage, entry_point, interface.unrunnable, tuple(buffers), tuple(images), tuple(samplers),
            tuple(sorted(set(interface.acceleration_structures))), pushed.data, pushed.pointers, pointees,
            tuple(sorted(specialisation.items())), tuple(map(self._input, sorted(interface.inputs))),
            tuple(sorted(interface.outputs)), settings.workgroups, settings.frame, self._vertices,
            interface.local_size, interface.shared_bytes, only_interpreted=interface.only_interpreted,
            subgroup_size=math.gcd(most, interface.local_size[0]) if interface.has_matrices else 0,
        )  # fmt: skip

    def _by_place(self, entries: Sequence[Entry], declared: Iterable[Place], what: str) -> dict[Place, Entry]:
        found = {entry.place: entry for entry in entries}
        demand(len(found) == len(entries), f"one {what} is set twice")
        unknown = min(found.keys() - set(declared), default=None)
        demand(unknown is None or self._settings.skip_unknown, f"the shader has no {what} at {unknown}")
        return found

    def _runtime_length(self, shape: Shape) -> int:
        pixels = math.prod(self._settings.frame) if self._interface.stage == "fragment" else 0
        wanted = max(_RUNTIME_LENGTH, math.prod(self._grid), pixels) * (4 if self._attempt else 1)
        stride = shape.runtime_array.shape.stride if shape.runtime_array else 0
        return max(1, min(wanted, checks.MAX_RESOURCE_BYTES // 4 // max(stride, 1)))

    def _spend(self, size: int, name: str) -> int:
        checks.check_bytes(size, name)
        self._bytes_left -= size
        demand(self._bytes_left >= 0, f"the inputs are larger than the limit of {checks.MAX_RESOURCE_BYTES >> 18} MiB")
        return size

    def _made_up(self, name: str, shape: Shape, length: int) -> bytearray:
        data = bytearray(self._spend(max(4, shape.size_with(length)), name))
        numbers = shape.numbers(length)
        store(data, numbers, self._values.numbers(name, numbers))
        return data

    def _buffer(self, place: Place, use: BufferUse, given: BufferSettings) -> Buffer:
        name, shape, tail = str(place), use.shape, use.shape.runtime_array
        demand(given.length is None or (tail and given.length), f"{name}: length is for a runtime array, and above 0")
        length = given.length or implied_length(shape, given.values, name) or self._runtime_length(shape)
        if given.data is not None and tail:
            length = max(0, len(given.data) - tail.offset) // max(1, tail.shape.stride)
        if use.kind == "storage" and not self._attempt:
            data = bytearray(hashed_words(self._spend(max(4, shape.size_with(length)), name)))
        else:
            data = self._made_up(name, shape, length)
        for value in self._uniforms:
            if found := _locate(place, use, value):
                data[found[0] : found[0] + len(found[1])] = found[1]
        finished = self._finish(name, data, shape, length, given)
        # A driver may read a uniform buffer in whole vectors.
        padding = bytes(-len(finished.data) % 16 if use.kind == "uniform" else 0)
        return Buffer(place, use.kind, use.writable, finished.data + padding, finished.pointers)

    def _finish(self, name: str, data: bytearray, shape: Shape, length: int, given: Contents) -> Pointee:
        """Put the job file's contents, and then addresses, into a block."""
        if given.data is not None:
            demand(
                len(given.data) >= shape.extent, f"{name}: the shader needs {shape.extent} bytes, not {len(given.data)}"
            )
            checks.check_bytes(len(given.data), name)
            data = bytearray(given.data.ljust(len(data), b"\0"))
        for member in shape.members if shape.kind == "struct" and self._settings.uniforms else ():
            if member.name in self._settings.uniforms:
                assign(data, shape, length, {member.name: self._settings.uniforms[member.name]}, name)
        if given.values is not None:
            assign(data, shape, length, given.values, name)
        numbers = shape.numbers(length) if self._interface.layouts.has_pointers else np.empty((0, 4), np.int64)
        pointers = numbers[numbers[:, KIND] == ord(LETTERS["pointer"])][:, [OFFSET, DETAIL]].tolist()
        known = self._pointee_types
        for offset, pointer_type in pointers:
            shared = len(known) >= _DISTINCT_POINTEES and pointer_type in known
            known += [] if shared else [pointer_type]
            struct.pack_into("<Q", data, offset, address_of(known.index(pointer_type) if shared else len(known) - 1))
        return Pointee(bytes(data), tuple(offset for offset, _ in pointers))

    def _pointees(self) -> tuple[Pointee, ...]:
        made: list[Pointee] = []
        for pointer_type in self._pointee_types:  # it grows as pointees turn out to hold pointers
            try:
                shape = self._interface.layouts.pointee(pointer_type)
            except UnrunnableError as error:
                self._interface.cannot_run(str(error))
                shape = Shape("uint", 4)
            name, length = f"pointee {len(made)}", self._runtime_length(shape)
            made.append(self._finish(name, self._made_up(name, shape, length), shape, length, Contents()))
        return tuple(made)

    def _image(self, place: Place, use: ImageUse, given: ImageSettings) -> Image:
        name, declared = f"the image at {place}", FORMATS[use.format]
        is_plain = use[:6] == ("sampled", False, "2d", False, False, "rgba32f")
        if self._settings.default_texture and is_plain and given == ImageSettings(binding=0):
            given = ImageSettings(binding=0, size=(DEFAULT_TEXTURE_SIDE,) * 2, format="rgba8", data=default_texture())
        checks.check_choice(given.format or use.format, FORMATS, f"the format of {name}")
        texel = FORMATS[given.format or use.format]
        fixed = declared != FULL_FORMATS[declared.kind] or use.kind == "storage"
        demand(texel == declared or (texel.kind == declared.kind and not fixed), f"{name} must be like {use.format}")
        demand(given.size is None or 1 <= len(given.size) <= 3, f"the size of {name} must have 1 to 3 numbers")
        width, height, depth = (*given.size, 1, 1)[:3] if given.size else self._image_size(use)
        faces = 6 if use.dim == "cube" else 1
        arrays = 1 if not use.arrayed else _LARGE_DEPTH if self._attempt >= LAST_RESORT else _ARRAY_LAYERS
        layers = given.layers if given.layers is not None else faces * arrays
        count = width * height * depth * layers
        self._spend(16 * count, name)
        if given.data is not None:
            data = given.data
        elif given.values is not None:
            data = _given_texels(given.values, texel.name, count, name)
        elif use.multisampled:
            data = texel.encode(self._values.texels(name, 1, texel)) * count
        else:
            data = texel.encode(self._values.texels(name, count, texel))
        return Image(
            place, use.kind, use.writable, use.dim, use.arrayed, texel.name, (width, height, depth), layers,
            4 if use.multisampled else 1, data, use.attachment + place.element * (use.kind == "input"),
        )  # fmt: skip

    def _image_size(self, use: ImageUse) -> tuple[int, int, int]:
        if use.kind == "input":
            return (*self._settings.frame, 1)
        if use.dim == "buffer":
            return (max(_RUNTIME_LENGTH, math.prod(self._grid)), 1, 1)
        width = height = depth = _TEXTURE_SIDE
        if use.indexed:
            width, height, depth = map(max, (*self._settings.frame, depth), self._grid)
            if self._attempt >= LAST_RESORT:
                side = _LARGE_SIDE // (4 if use.arrayed or use.dim in ("3d", "cube") else 1)
                width, height, depth = map(max, (width, height, depth), (side, side, _LARGE_DEPTH))
        if use.dim == "cube":
            width = height = max(width, height)
        return (width, 1 if use.dim == "1d" else height, depth if use.dim == "3d" else 1)

    def _input(self, leaf: Leaf) -> StageInput:
        slot, is_vertex = leaf.slot, self._interface.stage == "vertex"
        given = [each.values for each in self._settings.inputs if (each.location, each.component) == slot[:2]]
        if not given and is_vertex:
            return StageInput(slot, self._values.attribute(slot, self._vertices).tobytes())
        if not given:
            return StageInput(slot, self._values.varying(slot, leaf.flat, self._settings.frame).tobytes())
        name = f"the input at {slot}"
        demand(len(given) == 1, f"{name} is set twice")
        numbers, rows = flattened(given[0], name), self._vertices if is_vertex else 3
        if len(numbers) == slot.lanes:
            numbers = numbers * rows if is_vertex else numbers + [0] * 2 * slot.lanes
        demand(len(numbers) == rows * slot.lanes, f"{name} takes 1 or {rows} rows of {slot.lanes} numbers")
        demand(is_vertex or not leaf.flat or not any(numbers[slot.lanes :]), f"{name} is flat, so it takes one row")
        return StageInput(slot, b"".join(packed(number, LETTERS[slot.kind], 4, name) for number in numbers))


def _given_texels(values: Any, format_name: str, count: int, name: str) -> bytes:
    texel, numbers = FORMATS[format_name], flattened(values, name)
    demand(
        len(numbers) in (texel.channels, count * texel.channels),
        f"{name} takes {texel.channels} numbers for one colour, or {count * texel.channels}, not {len(numbers)}",
    )
    stored = np.dtype(texel.stored)
    if texel.normalised:
        demand(all(-(stored.kind == "i") <= number <= 1 for number in numbers), f"{name} takes fractions up to 1")
        numbers = [round(number * np.iinfo(stored).max) for number in numbers]
    data = b"".join(packed(number, stored.kind, stored.itemsize, name) for number in numbers)
    return data * (count * texel.channels // max(1, len(numbers)))
