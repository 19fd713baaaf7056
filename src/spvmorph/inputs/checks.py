"""What must hold of a job before a driver sees it: a driver takes bad input on trust, and crashes."""

from __future__ import annotations

import math
from collections.abc import Collection

from spvmorph.errors import MalformedError
from spvmorph.inputs.formats import FORMATS, WORD_TYPES
from spvmorph.inputs.interface import MAX_DESCRIPTORS, Interface
from spvmorph.inputs.job import POSITION, PRIMITIVE_STAGES, Image, Job, Slot, address_of
from spvmorph.inputs.layout import KIND, LETTERS, OFFSET
from spvmorph.inputs.reflection import MAX_LOCATIONS

MAX_RESOURCE_BYTES = 64 << 20
MAX_FRAME_SIDE = 2048
MAX_INVOCATIONS = MAX_FRAME_SIDE**2
MAX_SETS = 32


def demand(holds: object, complaint: str) -> None:
    if not holds:
        raise MalformedError(complaint)


def check_choice(value: str, choices: Collection[str], name: str) -> None:
    demand(value in choices, f"{name} must be one of {', '.join(choices)}, not {value!r:.40}")


def check_bytes(size: int, name: str) -> None:
    demand(size <= MAX_RESOURCE_BYTES, f"{name} is larger than the limit of {MAX_RESOURCE_BYTES >> 20} MiB")


def check_sizes(workgroups: tuple[int, int, int], frame: tuple[int, int], vertices: int) -> None:
    demand(all(1 <= side <= MAX_FRAME_SIDE for side in frame), f"frame must have sides from 1 to {MAX_FRAME_SIDE}")
    demand(
        all(1 <= count <= 0xFFFF for count in workgroups) and math.prod(workgroups) <= MAX_INVOCATIONS,
        f"workgroups must each be from 1 to 65535, and {MAX_INVOCATIONS} in all at most",
    )
    demand(3 <= vertices <= 0xFFFF and vertices % 3 == 0, "vertices must be a multiple of 3, from 3 to 65535")


def check_job(job: Job) -> None:
    """The job agrees with itself."""
    check_sizes(job.workgroups, job.frame, job.vertices)
    demand(
        job.subgroup_size.bit_count() < 2 and job.subgroup_size <= 128, "subgroup_size must be a power of 2 up to 128"
    )
    demand(0 <= job.depth <= 1, "depth must be from 0 to 1")
    for described in (job.buffers, job.images, job.samplers):
        places = {each.place for each in described}
        demand(len(places) == len(described), "a descriptor is given twice")
        demand(len(places) <= MAX_DESCRIPTORS, f"there are more than the limit of {MAX_DESCRIPTORS} descriptors")
        for place in places:
            demand(place.set < MAX_SETS, f"{place} is past the limit of {MAX_SETS} sets")
            demand(not place.element or place._replace(element=place.element - 1) in places, f"{place} follows a gap")
    for buffer in job.buffers:
        check_choice(buffer.kind, ("uniform", "storage"), f"the kind of {buffer.place}")
        demand(buffer.data and len(buffer.data) % 4 == 0, f"{buffer.place} must hold a whole number of 4-byte words")
    addresses = {address_of(number).to_bytes(8, "little") for number in range(len(job.pointees))}
    holders = [(each.data, each.pointers) for each in job.buffers] + [
        (each.data, each.pointers) for each in job.pointees
    ]
    for data, pointers in [*holders, (job.push_constants, job.push_pointers)]:
        demand(all(data[at : at + 8] in addresses for at in pointers), "a pointer holds the address of no pointee")
    demand(all(pointee.data for pointee in job.pointees), "a pointee is empty")
    demand(len(job.push_constants) % 4 == 0, "push_constants must hold a whole number of 4-byte words")
    for image in job.images:
        _check_image(image, job)
    for sampler in job.samplers:
        check_choice(sampler.filter, ("nearest", "linear"), f"the filter of {sampler.place}")
        check_choice(sampler.address, ("repeat", "mirror", "clamp"), f"the address mode of {sampler.place}")
    sampled = {image.place for image in job.images if image.kind == "sampled" and image.dim != "buffer"}
    kinds = job.descriptor_kinds()
    for place, kind in kinds.items():
        fits = kind == kinds.get(place._replace(element=0)) and (place in sampled or not kind.startswith("combined"))
        demand(fits, f"{place} is given as two kinds of descriptor")
    for slot in [*job.outputs, *(each.slot for each in job.inputs)]:
        _check_slot(slot, job.stage)
    for each in job.inputs:
        rows = job.vertices if job.stage == "vertex" else 3
        demand(len(each.data) == 4 * each.slot.lanes * rows, f"the input at {each.slot} must have {rows} rows")


def check_fit(job: Job, interface: Interface) -> None:
    """A stored job gives this shader all that it declares."""
    if job.unrunnable:
        return
    demand(
        job.only_interpreted or not interface.only_interpreted,
        f"the job cannot run this shader: {interface.only_interpreted}",
    )
    demand(not interface.unfit, f"the job cannot run this shader: {interface.unfit}")
    demand(
        job.pointees or interface.layouts.addresses.are_all_found, "the job has no memory for the shader's addresses"
    )
    buffers, images = {each.place: each for each in job.buffers}, {each.place: each for each in job.images}
    for place, use in interface.buffers.items():
        buffer = buffers.get(place)
        fits = buffer and buffer.kind == use.kind and len(buffer.data) >= use.shape.extent
        demand(fits, f"the job lacks the shader's {use.kind} buffer of {use.shape.extent} bytes at {place}")
    for place, wanted in interface.images.items():
        image = images.get(place)
        given = image and (image.kind, image.dim, image.arrayed, image.samples > 1, FORMATS[image.format].kind)
        needed = (wanted.kind, wanted.dim, wanted.arrayed, wanted.multisampled, FORMATS[wanted.format].kind)
        demand(given == needed, f"the job lacks the shader's {wanted.kind} {wanted.dim} image at {place}")
    for place in interface.samplers:
        demand(any(each.place == place for each in job.samplers), f"the job lacks the shader's sampler at {place}")
    pushed = interface.push_constants.extent if interface.push_constants else 0
    demand(len(job.push_constants) >= pushed, f"the job lacks the shader's {pushed} bytes of push constants")
    if (addresses := interface.layouts.addresses).members and not addresses.offsets:
        blocks = [(use.shape, buffers[place].pointers) for place, use in interface.buffers.items()]
        for shape, pointers in blocks + [(each, job.push_pointers) for each in [interface.push_constants] if each]:
            numbers = shape.numbers()
            wanted_offsets = numbers[numbers[:, KIND] == ord(LETTERS["pointer"]), OFFSET].tolist()
            demand({*wanted_offsets} <= {*pointers}, "the shader makes addresses out of integers that the job lacks")
    for leaf in interface.inputs:
        demand(any(each.slot == leaf.slot for each in job.inputs), f"the job lacks the shader's input at {leaf.slot}")


def _check_slot(slot: Slot, stage: str) -> None:
    check_choice(slot.kind, WORD_TYPES, f"the kind of {slot}")
    demand(
        (
            slot.location < MAX_LOCATIONS
            or slot.location == POSITION
            or (slot.location > POSITION and stage in PRIMITIVE_STAGES)
        )
        and 1 <= slot.lanes <= 4 - slot.component,
        f"there can be no {slot}",
    )


def _check_image(image: Image, job: Job) -> None:
    name = f"the image at {image.place}"
    check_choice(image.kind, ("sampled", "storage", "input"), f"the kind of {name}")
    check_choice(image.dim, ("1d", "2d", "3d", "cube", "buffer"), f"the dim of {name}")
    demand(image.kind != "input" or image.dim == "2d", f"{name} is an input attachment, so it must be 2d")
    check_choice(image.format, FORMATS, f"the format of {name}")
    width, height, depth = image.size
    texel_size, faces = FORMATS[image.format].texel_size, 6 if image.dim == "cube" else 1
    size = math.prod(image.size) * image.layers * texel_size
    demand(size and len(image.data) == size, f"{name} must hold {size or 'some'} bytes, not {len(image.data)}")
    demand(depth == 1 or image.dim == "3d", f"{name} is not 3D, so its depth must be 1")
    demand(height == 1 or image.dim not in ("1d", "buffer"), f"{name} is 1D, so its height must be 1")
    demand(width == height or image.dim != "cube", f"{name} is a cube, so its faces must be square")
    demand(
        image.layers % faces == 0 if image.arrayed else image.layers == faces,
        f"{name} cannot have {image.layers} layers",
    )
    demand(image.kind != "input" or (width, height) == job.frame, f"{name} must be the size of the frame")
    demand(image.samples in (1, 4), f"{name} must have 1 or 4 samples")
    alike = image.samples == 1 or image.data == image.data[:texel_size] * (size // texel_size)
    demand(alike, f"{name} is multisampled, so all its texels must be alike")
