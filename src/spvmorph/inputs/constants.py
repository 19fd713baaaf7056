"""The values of integer and boolean constants, once specialised. They give arrays their lengths."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import COMPOSITE_CONSTANTS, CONSTANTS
from spvmorph.ir.operands import words_number

# A scalar's bits, the list of a composite's parts, or None for a float, an undefined value or what hangs on one.
Constant = Any

_UNSIGNED: dict[int, Callable[..., int]] = {
    op.IAdd: operator.add, op.ISub: operator.sub, op.IMul: operator.mul, op.SNegate: operator.neg,
    op.UDiv: operator.floordiv, op.UMod: operator.mod, op.UConvert: int, op.Not: operator.invert,
    op.BitwiseAnd: operator.and_, op.BitwiseOr: operator.or_, op.BitwiseXor: operator.xor,
    op.ShiftLeftLogical: lambda x, by: x << min(by, 64), op.ShiftRightLogical: operator.rshift,
    op.IEqual: operator.eq, op.INotEqual: operator.ne, op.ULessThan: operator.lt, op.UGreaterThan: operator.gt,
    op.ULessThanEqual: operator.le, op.UGreaterThanEqual: operator.ge,
    op.LogicalAnd: operator.and_, op.LogicalOr: operator.or_, op.LogicalNot: operator.not_,
    op.LogicalEqual: operator.eq, op.LogicalNotEqual: operator.ne, op.Select: lambda test, x, y: x if test else y,
}  # fmt: skip
_SIGNED: dict[int, Callable[..., int]] = {
    op.SDiv: lambda x, y: abs(x) // abs(y) * (-1 if x * y < 0 else 1), op.SMod: operator.mod,
    op.SRem: lambda x, y: abs(x) % y * (-1 if x < 0 else 1), op.SConvert: int, op.ShiftRightArithmetic: operator.rshift,
    op.SLessThan: operator.lt, op.SGreaterThan: operator.gt, op.SLessThanEqual: operator.le,
    op.SGreaterThanEqual: operator.ge,
}  # fmt: skip


def specialised_constants(module: Module, specialisation: Mapping[int, bytes]) -> dict[int, Constant]:
    values: dict[int, Constant] = {}
    for inst in module.globals:
        if inst.op in CONSTANTS:
            try:
                values[inst.id] = _value(module, inst, values, specialisation)
            except (ArithmeticError, LookupError, TypeError, ValueError):
                values[inst.id] = None
    return values


def _value(module: Module, inst: Inst, values: dict[int, Constant], specialisation: Mapping[int, bytes]) -> Constant:
    if inst.op in COMPOSITE_CONSTANTS:
        return [values.get(part) for part in inst.args]
    if inst.op == op.SpecConstantOp:
        return _computed(module, inst, values)
    if inst.op == op.ConstantNull:
        return [0] * types.lane_count(module, inst.type) if types.opcode_of(module, inst.type) == op.TypeVector else 0
    given = specialisation.get(types.decorations_of(module, inst.id).get(Decoration.SpecId, [-1])[0])
    if not inst.args:
        return int(any(given) if given else inst.op in (op.ConstantTrue, op.SpecConstantTrue))
    bits = int.from_bytes(given, "little") if given else words_number(inst.args)
    return bits % (1 << types.width(module, inst.type))


def _computed(module: Module, inst: Inst, values: dict[int, Constant]) -> Constant:
    opcode, *args = inst.args
    if opcode == op.CompositeExtract:
        value = values[args[0]]
        for index in args[1:]:
            value = value[index]
        return value
    if opcode == op.CompositeInsert:
        return _inserted(values[args[0]], values[args[1]], args[2:])
    if opcode == op.VectorShuffle:
        return [(values[args[0]] + values[args[1]])[index] for index in args[2:]]

    def lane(at: int) -> int:
        numbers = [values[each][at] if isinstance(values[each], list) else values[each] for each in args]
        if opcode in _SIGNED:
            widths = [types.width(module, module.defs[each].type) for each in args]
            numbers = [*map(types.signed, numbers, widths)]
        return int((_SIGNED.get(opcode) or _UNSIGNED[opcode])(*numbers)) % (1 << (types.width(module, inst.type) or 1))

    is_vector = types.opcode_of(module, inst.type) == op.TypeVector
    return [*map(lane, range(types.lane_count(module, inst.type)))] if is_vector else lane(0)


def _inserted(part: Constant, whole: Constant, indices: list[int]) -> Constant:
    if not indices:
        return part
    return [_inserted(part, each, indices[1:]) if at == indices[0] else each for at, each in enumerate(whole)]
