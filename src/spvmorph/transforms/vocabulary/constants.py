"""Finding the constants that a step needs. Each look-up gives the first that fits, or 0.

A constant is firm unless it is marked irrelevant: only a firm one can be relied on for its value.
"""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.operands import MAX_ARGS
from spvmorph.transforms.state import State


def find_constant(state: State, opcode: int, type_id: int, args: Sequence[int], irrelevant: bool = False) -> int:
    marked = state.facts.irrelevant_ids
    for inst in state.module.declared.get((opcode, type_id, *args), ()):
        if (inst.id in marked) == irrelevant:
            return inst.id
    return 0


def find_bool(state: State, value: bool, irrelevant: bool = False) -> int:
    opcode = op.ConstantTrue if value else op.ConstantFalse
    return find_constant(state, opcode, state.module.find(op.TypeBool, 0), (), irrelevant)


def find_number(state: State, type_id: int, bits: int, irrelevant: bool = False) -> int:
    """The OpConstant of an integer or float type that has these bits."""
    return find_constant(state, op.Constant, type_id, types.literal_words(state.module, type_id, bits), irrelevant)


def find_int32(state: State, value: int, signed: bool = False, irrelevant: bool = False) -> int:
    type_id = state.module.find(op.TypeInt, 0, 32, int(signed))
    return find_constant(state, op.Constant, type_id, (value & 0xFFFFFFFF,), irrelevant)


def find_zero(state: State, type_id: int, irrelevant: bool = False) -> int:
    """False, 0, or a composite of those; never OpConstantNull. An irrelevant one may have firm parts."""
    module = state.module
    opcode = types.opcode_of(module, type_id)
    if opcode == op.TypeBool:
        return find_bool(state, False, irrelevant)
    if opcode in types.SCALARS:
        return find_number(state, type_id, 0, irrelevant)
    if opcode not in types.COMPOSITES:
        return 0
    parts = part_types(state, type_id)
    zeros = {part: (irrelevant and find_zero(state, part, True)) or find_zero(state, part) for part in set(parts)}
    return find_constant(state, op.ConstantComposite, type_id, [zeros[part] for part in parts], irrelevant)


def part_types(state: State, composite_type: int) -> list[int]:
    """The type of each part. None are listed for an array too long for one instruction to build."""
    inst = state.defs[composite_type]
    if inst.op == op.TypeStruct:
        return inst.args
    count = types.part_count(state.module, composite_type)
    return inst.args[:1] * count if count < MAX_ARGS else []
