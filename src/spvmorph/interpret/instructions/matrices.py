"""Cooperative matrices (SPV_KHR_cooperative_matrix).

Which invocation holds which element is up to the device. Here they are dealt round the subgroup, row by row, so that a
matrix is a short array in each lane and most instructions need not know of it. No device is held to that choice.
"""

from __future__ import annotations

from functools import partial
from operator import itemgetter

import numpy as np

from spvmorph.interpret.layouts import IS_FLOAT, SIGNED, UNSIGNED
from spvmorph.interpret.machine import Decoder, Machine, Step, unsupported
from spvmorph.interpret.memory import Memory, Storage
from spvmorph.interpret.numbers import conversions, floats
from spvmorph.interpret.pointers import Pointer, sole_pointer
from spvmorph.interpret.values import (
    Numbers,
    Scalar,
    Value,
    anywhere,
    central,
    error_of,
    exactly,
    loose,
    origin_of,
    rearranged,
)
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Scope
from spvmorph.ir.nodes import Inst

_ROW_MAJOR, _COLUMN_MAJOR = 0, 1
# In the operands of a multiply-add, after the bits that say which of the four matrices are signed.
_SATURATING = 0x10


def elements_of(machine: Machine, matrix: Inst) -> int:
    """How many each invocation holds."""
    subgroups, (rows, columns) = machine.invocations.subgroups, _sides(machine, matrix.id)
    if machine.constant(matrix.args[1], matrix) != Scope.Subgroup or not machine.job.subgroup_size:
        raise unsupported(matrix, "beyond a subgroup of known size")
    return -(-rows * columns // subgroups.size)


def _sides(machine: Machine, type_id: int) -> tuple[int, int]:
    matrix = machine.module.defs[type_id]
    return machine.constant(matrix.args[2], matrix), machine.constant(matrix.args[3], matrix)


def _dealt(machine: Machine, type_id: int) -> list[Numbers]:
    """For each of a lane's elements, its number in the matrix. Any beyond the last are spare."""
    size = machine.invocations.subgroups.size
    return [at * size + machine.lanes.index % size for at in range(machine.layouts[type_id].count)]


def _demand_whole_subgroups(machine: Machine, inst: Inst) -> None:
    lanes, size = machine.lanes, machine.invocations.subgroups.size
    if lanes.total % size:
        raise unsupported(inst, "in a subgroup that is not full")
    lanes.forbid(not lanes.are_whole_runs(size), inst, "not all of a subgroup take part")
    machine.communicates = True


def _elements_in_memory(
    machine: Machine, inst: Inst, type_id: int, operands: list[int]
) -> list[tuple[Numbers, Pointer]]:
    """For each of a lane's elements: whether it is a real one, and a pointer to it."""
    _demand_whole_subgroups(machine, inst)
    lanes, element, (rows, columns) = machine.lanes, machine.layouts[type_id].parts[0], _sides(machine, type_id)
    base, order = sole_pointer(lanes, machine.values[inst.args[0]]), machine.constant(operands[0], inst)
    if (
        not base
        or not isinstance(memory := base.place, Memory)
        or base.doubt
        or order > _COLUMN_MAJOR
        or not operands[1:]
    ):
        raise unsupported(inst, "with this pointer or layout")
    in_bytes = isinstance(memory, Storage)
    if not in_bytes and base.layout.number is not element.number:
        raise unsupported(inst, "on workgroup memory of another type")
    lanes.go_astray(error_of(machine.values[operands[1]]))
    stride = np.intp(lanes.defined(machine.values[operands[1]], inst, "a stride"))
    for numbers, what in ((stride, "a matrix's stride"), (base.offset, "a matrix's pointer")):
        machine.demand_uniform(numbers if np.ndim(numbers) else np.intp(numbers), inst, what)
    pitch, size = (base.layout.extent, element.extent) if in_bytes else (base.layout.size, 1)
    found = []
    for number in _dealt(machine, type_id):
        row, column = divmod(number % (rows * columns), columns)
        major, minor = (row, column) if order == _ROW_MAJOR else (column, row)
        distance = (major * stride * pitch + minor * size) * lanes.mask
        lanes.forbid(
            (distance < 0) | (distance + size > memory.room_after(base.offset)),
            inst,
            "a matrix lies outside its memory",
        )
        found.append((number < rows * columns, Pointer(memory, base.offset + distance, element)))
    return found


def _load(machine: Machine, inst: Inst) -> Step:
    def step() -> None:
        elements = _elements_in_memory(machine, inst, inst.type, inst.args[1:3])
        machine.values[inst.id] = tuple([pointer.load(machine.lanes, inst) for _, pointer in elements])

    return step


def _store(machine: Machine, inst: Inst) -> Step:
    def step() -> None:
        elements = _elements_in_memory(machine, inst, machine.module.defs[inst.args[1]].type, inst.args[2:4])
        for (is_real, pointer), scalar in zip(elements, machine.values[inst.args[1]], strict=True):
            for _ in machine.lanes.each_of([(is_real, None)]):
                pointer.store(machine.lanes, inst, scalar)

    return step


def _stacked(machine: Machine, value: Value) -> Scalar:
    """One long array of all lanes' first elements, then of their second ones, and so on."""
    total = machine.lanes.total
    parts = [[central(each), error_of(each), 0 if origin_of(each) is None else origin_of(each)] for each in value]
    numbers, errors, origins = (
        np.concatenate([np.broadcast_to(each, total) for each in part]) for part in zip(*parts, strict=True)
    )
    return loose(numbers, errors, origins if anywhere(origins) else None)


def _multiply_add(machine: Machine, inst: Inst) -> Step:
    module, lanes, flags = machine.module, machine.lanes, sum(inst.args[3:])
    (rows, columns), (_, depth) = _sides(machine, inst.type), _sides(machine, module.defs[inst.args[0]].type)
    number, size = machine.layouts[inst.type].number, machine.invocations.subgroups.size
    if flags & _SATURATING:
        raise unsupported(inst, "that saturates")

    def operand(position: int) -> Scalar:
        stacked = _stacked(machine, machine.values[inst.args[position]])
        if number in IS_FLOAT:
            return stacked if central(stacked).dtype == number else conversions.float_to_float(number)(stacked)
        read = (SIGNED if flags >> position & 1 else UNSIGNED)[8 * central(stacked).itemsize]
        return exactly(lambda each: read(each).astype(number), stacked)

    def step() -> None:
        _demand_whole_subgroups(machine, inst)
        left, right, total = map(operand, range(3))
        dealt = np.concatenate(_dealt(machine, inst.type)) % (rows * columns)
        leaders = np.tile(lanes.index - lanes.index % size, len(dealt) // lanes.total)
        add, multiply = (
            (floats.add, floats.multiply)
            if number in IS_FLOAT
            else (partial(exactly, np.add), partial(exactly, np.multiply))
        )
        for inner in range(depth):
            factors = [
                rearranged(matrix, itemgetter(at // size * lanes.total + leaders + at % size))
                for matrix, at in ((left, dealt // columns * depth + inner), (right, inner * columns + dealt % columns))
            ]
            total = add(total, multiply(*factors))
        starts = range(0, len(dealt), lanes.total)
        machine.values[inst.id] = tuple([rearranged(total, itemgetter(slice(at, at + lanes.total))) for at in starts])

    return step


def _length(machine: Machine, inst: Inst) -> None:
    machine.values[inst.id] = machine.layouts[inst.type].number(machine.layouts[inst.args[0]].count)


DECODERS: dict[int, Decoder] = {
    op.CooperativeMatrixLoadKHR: _load,
    op.CooperativeMatrixStoreKHR: _store,
    op.CooperativeMatrixMulAddKHR: _multiply_add,
    op.CooperativeMatrixLengthKHR: _length,
}
