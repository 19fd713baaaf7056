"""Which values may be given synonyms, and which come through an identity with every bit unchanged."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.state import State

_FRACTION_BITS = {16: 10, 32: 23, 64: 52}
_FLOAT_ARITHMETIC = frozenset({
    op.FAdd, op.FSub, op.FMul, op.FDiv, op.Dot, op.VectorTimesScalar, op.VectorTimesMatrix, op.MatrixTimesVector,
})  # fmt: skip


def may_have_synonym(state: State, value: Inst) -> bool:
    """A decorated value may not: its synonym would lack the decoration."""
    if not value.type or value.op == op.SampledImage or value.id in state.module.decorations:
        return False
    type_opcode = state.defs[value.type].op
    if type_opcode == op.TypeVoid or (type_opcode == op.TypePointer and value.op in (op.ConstantNull, op.Undef)):
        return False
    return not state.facts.is_irrelevant(value.id)


def is_ordinary_float(module: Module, value: Inst) -> bool:
    """Whether each lane is surely a normal number or +0.0, which no device flushes, quietens or changes in sign."""
    width = types.width(module, value.type)
    if value.op in (op.ConvertSToF, op.ConvertUToF):
        return width >= 32
    infinity = (1 << width - 1) - (1 << _FRACTION_BITS.get(width, width - 1))
    for lane in types.constant_lanes(value):
        bits = types.constant_bits(module, lane)
        if bits is None or (bits and (bits & infinity) in (0, infinity)):
            return False
    return True


def is_settled_float(module: Module, value: Inst) -> bool:
    """Whether a device may do nothing to it, in one more operation, that it could not have done in making it."""
    return value.op in _FLOAT_ARITHMETIC or is_ordinary_float(module, value)
