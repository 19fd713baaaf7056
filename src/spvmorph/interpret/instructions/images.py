"""Image instructions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spvmorph.interpret.instructions.lanewise import as_value
from spvmorph.interpret.instructions.relaxed import relaxed_value
from spvmorph.interpret.layouts import IS_FLOAT, WIDTH, Number
from spvmorph.interpret.machine import Decoder, Machine, Step, unsupported
from spvmorph.interpret.numbers import floats
from spvmorph.interpret.pointers import Doubt, Pointer
from spvmorph.interpret.provenance import is_relaxed
from spvmorph.interpret.races import READ, WRITE
from spvmorph.interpret.textures import CHANNEL_BYTES, Footprint, Texture
from spvmorph.interpret.values import (
    Loose,
    Numbers,
    Scalar,
    Value,
    anywhere,
    blend,
    central,
    depending_on,
    error_of,
    exactly,
    origin_of,
    scalars_of,
    widened,
)
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import ImageOperands
from spvmorph.ir.nodes import Inst

# The image operands that bring ids, and how many.
_ID_COUNTS = {
    ImageOperands.Bias: 1, ImageOperands.Lod: 1, ImageOperands.Grad: 2, ImageOperands.ConstOffset: 1,
    ImageOperands.Offset: 1, ImageOperands.ConstOffsets: 1, ImageOperands.Sample: 1, ImageOperands.MinLod: 1,
    ImageOperands.MakeTexelAvailable: 1, ImageOperands.MakeTexelVisible: 1, ImageOperands.Offsets: 1,
}  # fmt: skip
_LEVEL_OF_DETAIL = (ImageOperands.Bias, ImageOperands.Lod, ImageOperands.Grad, ImageOperands.MinLod)
# What every device allows of an offset.
_OFFSETS = range(-8, 8)


class _Access(NamedTuple):
    """One run of an instruction, for the lanes that use one image and sampler."""

    machine: Machine
    inst: Inst
    handles: Sequence[int]
    # The ids of the image operands, by their bits.
    options: dict[int, list[int]]

    @property
    def texture(self) -> Texture:
        return self.machine.textures[self.handles[0]]

    def operand(self, position: int) -> Sequence[Scalar]:
        return scalars_of(self.machine.values[self.inst.args[position]])

    def option(self, *bits: int) -> list[Scalar]:
        ids = [each for bit in bits for each in self.options.get(bit, ())]
        return [scalar for each in ids for scalar in scalars_of(self.machine.values[each])]


def _image_instruction(action: Callable[[_Access], Value], options_at: int) -> Decoder:
    def decode(machine: Machine, inst: Inst) -> Step:
        options = _options(inst.args[options_at:])
        number: Number = machine.layouts[inst.type].number if inst.type else None
        if number and WIDTH[number] != 32:
            raise unsupported(inst, "with a result that is not of 32-bit numbers")

        mask = sum(inst.args[options_at:][:1])
        misfit = "uint" if mask & ImageOperands.SignExtend else "int" if mask & ImageOperands.ZeroExtend else None

        def step() -> None:
            result = None
            for handles in _by_handle(machine, inst, scalars_of(machine.values[inst.args[0]])):
                if machine.textures[handles[0]].format.kind == misfit:
                    raise unsupported(inst, "with another signedness than its image has")
                part = action(_Access(machine, inst, handles, options))
                result = part if result is None else blend(machine.lanes.mask, part, result)
            if result is not None:
                scalars = result[: machine.layouts[inst.type].size]
                machine.values[inst.id] = as_value([x if number in IS_FLOAT else exactly(number, x) for x in scalars])

        return step

    return decode


def _options(words: Sequence[int]) -> dict[int, list[int]]:
    ids = iter(words[1:])
    return {bit: [next(ids) for _ in range(count)] for bit, count in _ID_COUNTS.items() if words and words[0] & bit}


def _by_handle(machine: Machine, inst: Inst, handles: Sequence[Scalar]) -> Iterator[Sequence[int]]:
    """Each choice of image and sampler, while only the lanes that make it are active."""
    lanes = machine.lanes
    for handle in handles:
        lanes.go_astray(error_of(handle))
    numbers = [lanes.defined(handle, inst, "an image or sampler") for handle in handles]
    if np.ndarray not in map(type, numbers):
        yield [*map(int, numbers)]
        return
    rows = np.stack(np.broadcast_arrays(*numbers), axis=1)
    choices = np.unique(rows[lanes.mask], axis=0)
    yield from lanes.each_of([((rows == choice).all(axis=1), choice.tolist()) for choice in choices])


def _footprint(access: _Access, coordinate: Sequence[Scalar], offset: Sequence[Scalar], compares: bool) -> Footprint:
    sampler = access.machine.job.samplers[access.handles[1]]
    if sampler.compare != compares:
        raise unsupported(access.inst, f"with a sampler that {'compares' if sampler.compare else 'does not compare'}")
    steps = [np.int64(np.int32(central(each))) for each in offset]
    for step in steps:
        if anywhere(access.machine.lanes.among_active((step < _OFFSETS.start) | (step >= _OFFSETS.stop))):
            raise unsupported(access.inst, "with an offset that not all devices allow")
    return Footprint(access.texture, sampler, coordinate, steps)


def _undefined_with(channels: Sequence[Scalar], offset: Sequence[Scalar], *sources: Scalar) -> Value:
    origin = origin_of(*sources)
    doubts = [*offset] if origin is None else [*offset, Loose(0, 0.0, origin)]
    return tuple([depending_on(channel, doubts) for channel in channels] if doubts else channels)


def _sampling(projects: bool, compares: bool) -> Decoder:
    def sample(access: _Access) -> Value:
        coordinate, reference = access.operand(1), access.operand(2)[0] if compares else None
        if projects:
            divisor = coordinate[len(access.texture.size)]
            coordinate = [floats.divide(each, divisor) for each in coordinate]
            reference = floats.divide(reference, divisor) if compares else None
        image = access.texture.image
        coordinate = coordinate[: len(access.texture.size) + (image.dim == "cube") + image.arrayed]
        offset = access.option(ImageOperands.ConstOffset, ImageOperands.Offset)
        channels = _footprint(access, coordinate, offset, compares).sample(reference)
        return _undefined_with(channels, offset, reference, *coordinate, *access.option(*_LEVEL_OF_DETAIL))

    return _image_instruction(sample, 2 + compares)


def _gather(access: _Access) -> Value:
    compares = access.inst.op == op.ImageDrefGather
    coordinate, third = access.operand(1), access.operand(2)[0]
    channel, reference = (0, third) if compares else (access.machine.constant(access.inst.args[2], access.inst), None)
    access.machine.lanes.forbid(not 0 <= channel < 4, access.inst, f"there is no channel {channel} to gather")
    if offset := access.option(ImageOperands.ConstOffsets, ImageOperands.Offsets):
        footprints = [_footprint(access, coordinate, offset[at : at + 2], compares) for at in range(0, 8, 2)]
        texels = [footprint.gather(channel, reference)[3] for footprint in footprints]
    else:
        offset = access.option(ImageOperands.ConstOffset, ImageOperands.Offset)
        texels = _footprint(access, coordinate, offset, compares).gather(channel, reference)
    return _undefined_with(texels, offset, reference, *coordinate)


def _locate(access: _Access, sample: Sequence[Scalar]) -> tuple[Numbers, list[Scalar]]:
    """The number of the texel at whole coordinates, and all that it came from."""
    machine, texture = access.machine, access.texture
    image, lanes = texture.image, machine.lanes
    has_layer = image.arrayed or image.dim == "cube"
    coordinate = access.operand(1)[: len(texture.size) + has_layer]
    offset, level = access.option(ImageOperands.ConstOffset, ImageOperands.Offset), access.option(ImageOperands.Lod)
    sources = [*coordinate, *offset, *level, *sample]
    whole = [np.int64(np.int32(lanes.defined(each, access.inst, "a texel's coordinate"))) for each in sources]
    place = whole[: len(coordinate)]
    shifts = machine.invocations.pixel(lanes.first + lanes.index) if image.kind == "input" else ()
    for axis, shift in enumerate(shifts or whole[len(coordinate) :][: len(offset)]):
        place[axis] = place[axis] + shift
    limits = [*texture.size, *([image.layers] if has_layer else []), *[1] * len(level), *[image.samples] * len(sample)]
    outside: Numbers = np.False_
    for at, limit in zip(place + whole[len(coordinate) + len(offset) :], limits, strict=True):
        outside = outside | (at < 0) | (at >= limit)
    lanes.forbid(outside, access.inst, "a texel lies outside its image")
    return texture.index_of(place[: len(texture.size)], place[-1] if has_layer else 0) * ~outside, sources


def _read(access: _Access) -> Value:
    texture = access.texture
    index, sources = _locate(access, access.option(ImageOperands.Sample))
    if storage := texture.storage:
        address, number = index * 4 * CHANNEL_BYTES, texture.texels.dtype.type
        channels = [storage.read(address + channel * CHANNEL_BYTES, number) for channel in range(4)]
        if storage.log:
            storage.log.note(address, READ, access.inst)
            channels = [widened(each, storage.log.error_of_read(address)) for each in channels]
    else:
        channels = [texture.texels[index, channel] for channel in range(4)]
    return tuple([depending_on(texture.as_read(x), sources) for x in channels])


def _write(access: _Access) -> None:
    texture, lanes, storage = access.texture, access.machine.lanes, access.texture.storage
    if storage is None or texture.image.samples > 1:
        raise unsupported(access.inst, "to a read-only or multisampled image")
    index, sources = _locate(access, ())
    if anywhere(lanes.among_active(sum(map(error_of, sources)))):
        storage.scramble()
    is_cut = access.machine.relaxed and is_relaxed(access.machine.module, access.inst.args[0])
    texel, address = access.operand(2)[: texture.format.channels], index * 4 * CHANNEL_BYTES
    lanes.forbid(len(texel) < texture.format.channels, access.inst, "a texel has fewer components than its image")
    for channel, scalar in enumerate(texel):
        typed = scalar if texture.format.kind == "float" else exactly(texture.texels.dtype.type, scalar)
        typed = relaxed_value(typed) if is_cut else typed
        storage.write(address + channel * CHANNEL_BYTES, texture.as_stored(typed), lanes.effective, access.inst)
    if storage.log:
        storage.log.note(address, WRITE, access.inst)


def _texel_pointer(machine: Machine, inst: Inst) -> Step:
    lanes = machine.lanes

    def step() -> None:
        result = None
        for handles in _by_handle(machine, inst, [machine.values[inst.args[0]].load(lanes, inst)]):
            access = _Access(machine, inst, handles, {})
            if (storage := access.texture.storage) is None or access.texture.image.samples > 1:
                raise unsupported(inst, "into a read-only or multisampled image")
            index, sources = _locate(access, access.operand(2))
            doubtful = lanes.mask & (sum(map(error_of, sources)) != 0)
            doubt = Doubt(doubtful, 0, storage.size) if doubtful.any() else None
            pointer = Pointer(storage, index * 4 * CHANNEL_BYTES, machine.pointee(inst.type), doubt)
            result = pointer if result is None else blend(lanes.mask, pointer, result)
        machine.values[inst.id] = result

    return step


def _size(access: _Access) -> Value:
    image = access.texture.image
    lengths = [*access.texture.size, *([image.layers // (6 if image.dim == "cube" else 1)] if image.arrayed else [])]
    if len(access.inst.args) == 1:
        return tuple(map(np.int32, lengths))
    level, lanes = access.operand(1), access.machine.lanes
    return tuple(
        [lanes.undefine(depending_on(np.int32(x), level), central(level[0]) != 0, access.inst) for x in lengths]
    )


DECODERS: dict[int, Decoder] = {
    op.ImageSampleImplicitLod: _sampling(projects=False, compares=False),
    op.ImageSampleExplicitLod: _sampling(projects=False, compares=False),
    op.ImageSampleDrefImplicitLod: _sampling(projects=False, compares=True),
    op.ImageSampleDrefExplicitLod: _sampling(projects=False, compares=True),
    op.ImageSampleProjImplicitLod: _sampling(projects=True, compares=False),
    op.ImageSampleProjExplicitLod: _sampling(projects=True, compares=False),
    op.ImageSampleProjDrefImplicitLod: _sampling(projects=True, compares=True),
    op.ImageSampleProjDrefExplicitLod: _sampling(projects=True, compares=True),
    op.ImageGather: _image_instruction(_gather, 3),
    op.ImageDrefGather: _image_instruction(_gather, 3),
    op.ImageFetch: _image_instruction(_read, 2),
    op.ImageRead: _image_instruction(_read, 2),
    op.ImageWrite: _image_instruction(_write, 3),
    op.ImageTexelPointer: _texel_pointer,
    op.ImageQuerySize: _image_instruction(_size, 2),
    op.ImageQuerySizeLod: _image_instruction(_size, 2),
    # How a device rounds a level of detail is its own affair.
    op.ImageQueryLod: _image_instruction(
        lambda access: _undefined_with([Loose(np.float32(0), np.inf)] * 2, (), *access.operand(1)), 2
    ),
    op.ImageQueryLevels: _image_instruction(lambda _: (np.int32(1),), 1),
    op.ImageQuerySamples: _image_instruction(lambda access: (np.int32(access.texture.image.samples),), 1),
}
