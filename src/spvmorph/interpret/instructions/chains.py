"""Instructions that compute and compare pointers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from spvmorph.inputs.job import address_of
from spvmorph.interpret.instructions.lanewise import as_value, assigning
from spvmorph.interpret.lanes import Lanes
from spvmorph.interpret.layouts import WIDTH, Layout
from spvmorph.interpret.machine import Decoder, Machine, Step, unsupported
from spvmorph.interpret.memory import Memory, Storage
from spvmorph.interpret.numbers.conversions import bits_of, from_bits, regrouped
from spvmorph.interpret.pointers import Doubt, Fork, Pointer, sole_pointer
from spvmorph.interpret.values import (
    Loose,
    Numbers,
    Scalar,
    Value,
    anywhere,
    blend,
    central,
    error_of,
    free_where,
    scalars_of,
    widened,
)
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.nodes import Inst
from spvmorph.ir.types import ARRAYS, decorations_of

# For each index that is not constant: the offset before it, its id, and what it indexes. Then the offset after
# the last one, and what the chain leads to.
Route = tuple[list[tuple[int, int, Layout]], int, Layout]


def _route(machine: Machine, layout: Layout, indices: Sequence[int]) -> Route:
    turns, offset = [], 0
    for index in indices:
        value = machine.values[index]
        is_constant = isinstance(value, np.integer) and machine.module.defs[index].op in _CONSTANTS
        if is_constant and 0 <= _signed(value) < layout.count:
            start, layout = layout.part(int(value))
            offset += start
        else:
            turns.append((offset, index, layout))
            offset, layout = 0, layout.parts[0]
    return turns, offset, layout


def _signed(index: Numbers) -> Numbers:
    """Indices are signed. A wide one that is negative is out of range either way."""
    return index if index.itemsize >= 4 else index.view(f"i{index.itemsize}")


def _follow(machine: Machine, inst: Inst, base: Pointer, route: Route) -> Pointer:
    lanes, place, offset, doubt = machine.lanes, base.place, base.offset, base.doubt
    if place is None:
        return Pointer(None, 0, machine.layouts[inst.type])
    for before, index_id, array in route[0]:
        offset, index = offset + before, machine.values[index_id]
        count = array.count or int(np.min(place.room_after(offset))) // array.stride
        if type(index) is Loose:
            if anywhere(lanes.among_active(index.error)):
                doubt = _with_doubt(lanes, doubt, index.error, offset, count * array.stride)
            index = lanes.defined(index, inst, "an index")
        index = _signed(index)
        if type(index) is np.ndarray:
            active = index if lanes.count == lanes.total else index[lanes.mask]
            least, most = active[active.argmin()], active[active.argmax()]
        else:
            least = most = index
        if least < 0 or most >= count:
            lane = lanes.first_lane((index < 0) | (index >= count))
            value = np.broadcast_to(index, lanes.total)[lane]
            lanes.fail(f"the index {value} is out of range for {count} elements", inst, lane)
        if base.place is machine.push_constants and array.inst.op == op.TypeArray:
            lanes.forbid(lanes.varies(index), inst, "an index into push constants differs between invocations")
            machine.demand_uniform(least, inst, "an index into push constants")
        if least == most:
            offset = offset + int(least) * array.stride
        else:
            offset = offset + np.intp(index if active is index else index * lanes.mask) * array.stride
    return Pointer(place, offset + route[1], route[2], doubt)


def _with_doubt(lanes: Lanes, earlier: Doubt | None, error: Numbers, offset: Numbers, extent: int) -> Doubt:
    doubtful = lanes.mask & (error != 0)
    if earlier:
        return earlier._replace(lanes=earlier.lanes | doubtful)
    return Doubt(doubtful, int(np.min(offset)), int(np.max(offset)) + extent)


def _mapped(lanes: Lanes, fork: Fork, change: Callable[[Pointer], Pointer]) -> Value:
    result = None
    for pointer in lanes.each_of(fork.prongs):
        result = change(pointer) if result is None else blend(lanes.mask, change(pointer), result)
    return result


def _chain(machine: Machine, inst: Inst) -> Step:
    values, result, source = machine.values, inst.id, inst.args[0]
    steps_first = inst.op == op.PtrAccessChain
    # A pointer's type does not settle its layout: a matrix has the strides of the member that holds it.
    routes: dict[Layout, Route] = {}

    def follow(base: Pointer) -> Pointer:
        if base.layout not in routes and base.place is not None:
            routes[base.layout] = _route(machine, base.layout, inst.args[1 + steps_first :])
        if steps_first:
            base = _stepped(machine, inst, base)
        return _follow(machine, inst, base, routes.get(base.layout) or ([], 0, base.layout))

    def step() -> None:
        base = values[source]
        values[result] = follow(base) if type(base) is Pointer else _mapped(machine.lanes, base, follow)

    return step


def _element_stride(machine: Machine, inst: Inst, pointer: Pointer) -> int:
    """Of the instruction's first operand."""
    if not isinstance(pointer.place, Storage):
        return pointer.layout.size
    module = machine.module
    if stride := decorations_of(module, module.defs[inst.args[0]].type).get(Decoration.ArrayStride, [0])[0]:
        return stride
    raise unsupported(inst, "on a pointer with no ArrayStride")


def _stepped(machine: Machine, inst: Inst, base: Pointer) -> Pointer:
    """The pointer so many elements on."""
    lanes, element = machine.lanes, machine.values[inst.args[1]]
    lanes.go_astray(error_of(element))
    element = lanes.defined(element, inst, "an index")
    if base.place is None or not anywhere(lanes.among_active(element)):
        return base
    stride = _element_stride(machine, inst, base)
    distance = np.intp(element.view(f"i{element.itemsize}")) * stride * lanes.mask
    start = base.offset - base.offset % base.place.segment if isinstance(base.place, Storage) else 0
    outside = (base.offset + distance < start) | (distance + stride > base.place.room_after(base.offset))
    lanes.forbid(outside, inst, "a pointer steps out of its memory")
    if base.place is not machine.pointees:
        lanes.forbid(~_share_an_array(machine, base, base.offset + distance), inst, "a pointer steps out of its array")
    return Pointer(base.place, base.offset + distance, base.layout, base.doubt)


def _share_an_array(machine: Machine, pointer: Pointer, others: Numbers) -> Numbers:
    """Where the other offset is that of an element of the array that the pointer leads into."""
    memory = pointer.place
    assert isinstance(memory, Memory)
    segment = memory.segment if isinstance(memory, Storage) else memory.size

    def array_at(offset: int) -> tuple[int, int]:
        """Its start and stride. A pointer into no array is alone in its own."""
        for layout in memory.layouts:
            start = offset - offset % segment
            while layout.parts:
                within = offset - start
                if layout.offsets is None:
                    if layout.inst.op in ARRAYS and layout.parts[0].inst is pointer.layout.inst:
                        if within % layout.stride or within // layout.stride >= (layout.count or segment):
                            break
                        return start, layout.stride
                    index = within // layout.stride
                else:
                    index = max(range(layout.count), key=lambda at: (layout.part(at)[0] <= within, layout.part(at)[0]))
                step, layout = layout.part(index)
                start += step
        return offset, 0

    pairs = zip(
        *(np.broadcast_to(each, machine.lanes.total).tolist() for each in (pointer.offset, others)), strict=True
    )
    return np.array([one == other or array_at(one) == array_at(other) for one, other in pairs])


def _single(machine: Machine, inst: Inst, operand: Pointer | Fork) -> Pointer:
    pointer = sole_pointer(machine.lanes, operand)
    if pointer is None or pointer.doubt:
        raise unsupported(inst, "on a pointer whose target varies")
    return pointer


def _on_pointers(function: Callable[..., Scalar]) -> Decoder:
    """The function takes the machine, the instruction, and pointers that each lead into one place."""

    def decode(machine: Machine, inst: Inst) -> Step:
        def apply(*operands: Pointer | Fork) -> Scalar:
            pointers = [_single(machine, inst, each) for each in operands]
            return machine.layouts[inst.type].number(function(machine, inst, *pointers))

        return assigning(machine, inst, apply, inst.used_ids)

    return decode


def _array_length(machine: Machine, inst: Inst, pointer: Pointer) -> Numbers:
    memory, offset, _ = pointer.resolve(machine.lanes, inst)
    start, array = pointer.layout.part(inst.args[1])
    return np.maximum(memory.room_after(offset) - start, 0) // array.stride


def _comparison(machine: Machine, inst: Inst) -> Step:
    def prongs(operand: Pointer | Fork) -> Sequence[tuple[Numbers, Pointer]]:
        return operand.prongs if isinstance(operand, Fork) else [(np.True_, operand)]

    def apply(first: Pointer | Fork, second: Pointer | Fork) -> Scalar:
        same: Numbers = np.False_
        doubts = []
        for (own, one), (others, other) in product(prongs(first), prongs(second)):
            if one.place is other.place:
                same = same | own & others & (one.offset == other.offset)
                doubts += [own & others & each.doubt.lanes for each in (one, other) if each.doubt and one is not other]
        result: Scalar = same == (inst.op == op.PtrEqual)
        return widened(result, free_where(np.any(doubts, axis=0))) if doubts else result

    return assigning(machine, inst, apply, inst.used_ids)


def _difference(machine: Machine, inst: Inst, first: Pointer, second: Pointer) -> Numbers:
    is_apart = first.place is None or first.place is not second.place or ~_share_an_array(machine, first, second.offset)
    machine.lanes.forbid(is_apart, inst, "the difference of pointers into different arrays")
    return np.intp(first.offset - second.offset) // _element_stride(machine, inst, first)


def from_address(machine: Machine, inst: Inst, address: Scalar, pointer_type: int) -> Pointer:
    """The pointer that a job's address stands for."""
    lanes, pointees = machine.lanes, machine.pointees
    lanes.defined(address, inst, "an address")
    # A cast undoes the one that made its operand free. A loaded address may really be another.
    if inst.op == op.Load:
        lanes.go_astray(error_of(address))
    number, offset = divmod(np.intp(central(address)) - address_of(0), address_of(1) - address_of(0))
    layout = machine.buffer_layouts.of(machine.pointee(pointer_type))
    known = np.clip(number, 0, len(machine.job.pointees) - 1)
    if not pointees or anywhere(
        lanes.among_active((number != known) | (offset + layout.extent > pointees.lengths[known]))
    ):
        raise unsupported(inst, "of an address that the job does not give")
    start: Numbers = number * pointees.segment + offset
    return Pointer(pointees, start * lanes.mask if type(start) is np.ndarray else int(start), layout)


def _to_address(machine: Machine, inst: Inst, pointer: Pointer) -> Scalar:
    """It is free, as each device puts buffers where it likes."""
    if machine.pointees is None or pointer.place is not machine.pointees:
        raise unsupported(inst, "of a pointer that the job does not give")
    number, offset = divmod(pointer.offset, machine.pointees.segment)
    return Loose(np.uint64(address_of(number) + offset), np.inf)


def cast_pointer(machine: Machine, inst: Inst) -> Step:
    """From a pointer, or the words of its address, to either."""
    layout = machine.layouts[inst.type]

    def cast(value: Value) -> Value:
        if isinstance(value, Pointer | Fork):
            value = _to_address(machine, inst, _single(machine, inst, value))
        words = [*map(bits_of, scalars_of(value))]
        if sum(central(word).itemsize for word in words) != 8:
            raise unsupported(inst, "with an address that is not of 64 bits")
        if layout.number is None:
            return from_address(machine, inst, regrouped(words, 64)[0], inst.type)
        parts = regrouped(words, WIDTH[layout.number])[: layout.size]
        return as_value([from_bits(layout.number, part) for part in parts])

    return assigning(machine, inst, cast, inst.args)


_CONSTANTS = frozenset({op.Constant, op.ConstantNull, op.SpecConstant, op.SpecConstantOp})
DECODERS: dict[int, Decoder] = {
    op.AccessChain: _chain,
    op.InBoundsAccessChain: _chain,
    op.PtrAccessChain: _chain,
    op.ConvertPtrToU: cast_pointer,
    op.ConvertUToPtr: cast_pointer,
    op.ArrayLength: _on_pointers(_array_length),
    op.PtrEqual: _comparison,
    op.PtrNotEqual: _comparison,
    op.PtrDiff: _on_pointers(_difference),
}
