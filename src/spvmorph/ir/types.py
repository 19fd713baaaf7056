"""Questions about types, constants and decorations. Each takes any id, and answers 0 or None if it does not fit."""

from __future__ import annotations

import struct
from collections.abc import Iterable

from spvmorph.ir.grammar import op
from spvmorph.ir.index import Index
from spvmorph.ir.nodes import Inst

SCALARS = frozenset({op.TypeBool, op.TypeInt, op.TypeFloat})
COMPOSITES = frozenset({op.TypeVector, op.TypeMatrix, op.TypeArray, op.TypeStruct})
ARRAYS = frozenset({op.TypeArray, op.TypeRuntimeArray})
REPEATING = ARRAYS | {op.TypeVector, op.TypeMatrix}
# The codes that `struct` has for IEEE 754 floats, by width.
FLOAT_FORMATS = {16: "<e", 32: "<f", 64: "<d"}
_WHOLE_ID_DECORATIONS = frozenset({op.Decorate, op.DecorateId, op.DecorateString})


def opcode_of(module: Index, any_id: int) -> int:
    inst = module.defs.get(any_id)
    return inst.op if inst else 0


def type_of(module: Index, value: int) -> int:
    inst = module.defs.get(value)
    return inst.type if inst else 0


def pointee(module: Index, pointer_type: int) -> int:
    inst = module.defs.get(pointer_type)
    return inst.args[1] if inst and inst.op == op.TypePointer else 0


def held_type(module: Index, variable: Inst) -> int:
    """That of a variable's contents. An untyped variable states it, or has none."""
    return sum(variable.args[1:2]) if variable.op == op.UntypedVariableKHR else pointee(module, variable.type)


def storage_class(module: Index, pointer_type: int) -> int | None:
    inst = module.defs.get(pointer_type)
    return inst.args[0] if inst and inst.op in (op.TypePointer, op.TypeUntypedPointerKHR) else None


def lane_type(module: Index, type_id: int) -> int:
    """A vector's component type; any other type itself."""
    inst = module.defs.get(type_id)
    return inst.args[0] if inst and inst.op == op.TypeVector else type_id


def lane_opcode(module: Index, type_id: int) -> int:
    """The opcode of a vector's component type, or of any other type itself."""
    return opcode_of(module, lane_type(module, type_id))


def lane_count(module: Index, type_id: int) -> int:
    inst = module.defs.get(type_id)
    return inst.args[1] if inst and inst.op == op.TypeVector else 1


def width(module: Index, type_id: int) -> int:
    """The bits in a number, or in each lane of a vector of numbers."""
    inst = module.defs.get(lane_type(module, type_id))
    return inst.args[0] if inst and inst.op in (op.TypeInt, op.TypeFloat) else 0


def is_int32(module: Index, type_id: int) -> bool:
    inst = module.defs.get(type_id)
    return inst is not None and inst.op == op.TypeInt and inst.args[0] == 32


def are_equal_up_to_sign(module: Index, first_type: int, second_type: int) -> bool:
    return first_type == second_type or (
        lane_opcode(module, first_type) == lane_opcode(module, second_type) == op.TypeInt
        and lane_count(module, first_type) == lane_count(module, second_type)
        and width(module, first_type) == width(module, second_type)
    )


def part_count(module: Index, type_id: int) -> int:
    """How many members, elements, columns or lanes. 0 for an array whose length is not a plain constant."""
    inst = module.defs.get(type_id)
    if inst is None or inst.op not in COMPOSITES:
        return 0
    if inst.op == op.TypeStruct:
        return len(inst.args)
    return constant_bits(module, inst.args[1]) or 0 if inst.op == op.TypeArray else inst.args[1]


def element_type(module: Index, type_id: int) -> int:
    """The one type of all the parts of a vector, matrix, array or runtime array."""
    inst = module.defs.get(type_id)
    return inst.args[0] if inst and inst.op in REPEATING else 0


def part_type(module: Index, type_id: int, indices: Iterable[int]) -> int:
    """The type that literal indices lead to, if all are in range."""
    for index in indices:
        if index >= part_count(module, type_id):
            return 0
        inst = module.defs[type_id]
        type_id = inst.args[index if inst.op == op.TypeStruct else 0]
    return type_id


def nested_types(module: Index, type_id: int) -> list[int]:
    """The type and every type that it holds by value, once each."""
    found = [type_id]
    seen = {type_id}
    for outer in found:
        inst = module.defs[outer]
        for inner in inst.args if inst.op == op.TypeStruct else inst.args[: inst.op in REPEATING]:
            if inner not in seen:
                seen.add(inner)
                found.append(inner)
    return found


def constant_bits(module: Index, constant: int) -> int | None:
    """The bits of an OpConstant, or of a number's OpConstantNull, as an unsigned integer."""
    inst = module.defs.get(constant)
    if inst is None:
        return None
    if inst.op == op.Constant:
        bits = inst.args[0] if len(inst.args) == 1 else inst.args[0] | inst.args[1] << 32
        return bits & (1 << module.defs[inst.type].args[0]) - 1
    is_number = inst.op == op.ConstantNull and module.defs[inst.type].op in (op.TypeInt, op.TypeFloat)
    return 0 if is_number else None


def constant_lanes(constant: Inst) -> list[int]:
    """The parts of an OpConstantComposite; of any other value, its own id."""
    return constant.args if constant.op == op.ConstantComposite else [constant.id]


def literal_words(module: Index, number_type: int, bits: int) -> list[int]:
    """The operand words of the OpConstant with these low bits; a narrow signed integer is sign-extended."""
    inst = module.defs[number_type]
    size = inst.args[0]
    bits &= (1 << size) - 1
    if size > 32:
        return [bits & 0xFFFFFFFF, bits >> 32]
    return [signed(bits, size) & 0xFFFFFFFF if inst.op == op.TypeInt and inst.args[1] else bits]


def signed(bits: int, size: int) -> int:
    return bits - (1 << size) if bits >> size - 1 else bits


def float_value(bits: int, size: int) -> float:
    value: float = struct.unpack(FLOAT_FORMATS[size], bits.to_bytes(size // 8, "little"))[0]
    return value


def float_bits(value: float, size: int) -> int:
    return int.from_bytes(struct.pack(FLOAT_FORMATS[size], value), "little")


def decorations_of(module: Index, target: int, member: int | None = None) -> dict[int, list[int]]:
    """Each decoration on the id, or on one member of it, with its operands. Groups are looked through."""
    found: dict[int, list[int]] = {}
    for inst in module.decorations.get(target, ()):
        args = inst.args
        if member is None:
            if inst.op in _WHOLE_ID_DECORATIONS:
                found[args[1]] = args[2:]
            elif inst.op == op.GroupDecorate:
                found |= decorations_of(module, args[0])
        elif inst.op == op.GroupMemberDecorate:
            if (target, member) in zip(args[1::2], args[2::2], strict=False):
                found |= decorations_of(module, args[0])
        elif inst.op not in _WHOLE_ID_DECORATIONS and inst.op != op.GroupDecorate and args[1] == member:
            found[args[2]] = args[3:]
    return found
