"""Sixteen bits wherever RelaxedPrecision allows (SPIR-V 2.14)."""

from __future__ import annotations

from functools import partial

from spvmorph.ir import types
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import PLAIN_CHAINS, SHIFTS, of_class
from spvmorph.worst_gpu.rewriter import Rewriter

# Their operands are not cut, only their results.
_RESULT_ONLY = of_class("Image", "Atomic") | {op.Phi, op.FunctionCall, op.Load}
_SIGNED = {
    op.SDiv, op.SRem, op.SMod, op.SLessThan, op.SGreaterThan, op.SLessThanEqual, op.SGreaterThanEqual, op.ConvertSToF,
    op.ShiftRightArithmetic, op.GroupNonUniformSMin, op.GroupNonUniformSMax,
}  # fmt: skip
_SIGNED_GLSL = {glsl.SAbs, glsl.SSign, glsl.SMin, glsl.SMax, glsl.SClamp, glsl.FindSMsb}


def narrow(code: Rewriter) -> None:
    module = code.module
    marked = {each for each in module.decorations if Decoration.RelaxedPrecision in types.decorations_of(module, each)}

    def leads_to_marked(value: int) -> bool:
        inst = module.defs[value]
        if inst.op in PLAIN_CHAINS:
            outer = module.defs[types.pointee(module, types.type_of(module, inst.args[0]))]
            for index in inst.args[1:]:
                member = types.constant_bits(module, index) or 0 if outer.op == op.TypeStruct else 0
                if Decoration.RelaxedPrecision in types.decorations_of(module, outer.id, member):
                    return True
                outer = module.defs[outer.args[member]]
        is_derived = inst.op in (*PLAIN_CHAINS, op.SampledImage, op.Image) or (inst.op == op.Load and inst.block)
        return value in marked or (bool(is_derived) and leads_to_marked(inst.args[0]))

    is_cut = {
        inst: inst.id in marked
        or (inst.op == op.FunctionCall and inst.args[0] in marked)
        or (inst.op in (op.Load, op.Store, op.ImageFetch, op.ImageSampleImplicitLod) and leads_to_marked(inst.args[0]))
        for inst in code.own
    }
    for inst in code.own:
        if inst.op == op.FunctionCall:
            for position, param in enumerate(module.function_by_id[inst.args[0]].params, 1):
                _cut_operand(code, inst, position, param.id in marked)
        elif inst.op == op.Store:
            _cut_operand(code, inst, 1, is_cut[inst])
        elif inst.id in marked and inst.op not in _RESULT_ONLY and _has_numbers(code, inst.type, True):
            for position in [each for each in inst.refs if _is_data(inst, each)]:
                _cut_operand(code, inst, position, True)
        if inst.type and _has_numbers(code, inst.type, is_cut[inst]):
            code.change_result(inst, partial(_cut, code, inst.type, is_cut[inst], None))
    for inst in module.by_opcode[op.Decorate] + module.by_opcode[op.MemberDecorate]:
        if inst.args[1 + (inst.op == op.MemberDecorate)] == Decoration.RelaxedPrecision:
            module.remove(inst)


def _is_data(inst: Inst, position: int) -> bool:
    """Scopes and cluster sizes must stay constants."""
    if inst.op in of_class("Non-Uniform"):
        return position == (2 if inst.refs[1:2] == (2,) else 1)
    return inst.op != op.ExtInst or position > 1


def _cut_operand(code: Rewriter, inst: Inst, position: int, is_whole: bool) -> None:
    type_id = types.type_of(code.module, inst.args[position])
    is_signed = inst.op in _SIGNED or (inst.op == op.ExtInst and inst.args[1] in _SIGNED_GLSL)
    if inst.op in SHIFTS and position:
        code.change_operand(inst, 1, lambda by: code.emit(op.BitwiseAnd, type_id, by, code.constant(type_id, 15)))
    elif _has_numbers(code, type_id, is_whole):
        code.change_operand(inst, position, partial(_cut, code, type_id, is_whole, is_signed or None))


def _parts(code: Rewriter, type_id: int, is_whole: bool) -> list[tuple[int, bool]]:
    module = code.module
    return [
        (
            types.part_type(module, type_id, [at]),
            is_whole or Decoration.RelaxedPrecision in types.decorations_of(module, type_id, at),
        )
        for at in range(types.part_count(module, type_id))
    ]


def _has_numbers(code: Rewriter, type_id: int, is_whole: bool) -> bool:
    """Whether there is anything to cut: any 32-bit number if the value `is_whole` marked, or else a marked member."""
    if types.width(code.module, type_id):
        return is_whole and types.width(code.module, type_id) == 32
    return any(_has_numbers(code, *part) for part in set(_parts(code, type_id, is_whole)))


def _cut(code: Rewriter, type_id: int, is_whole: bool, is_signed: bool | None, value: int) -> int:
    module = code.module
    if not _has_numbers(code, type_id, is_whole):
        return value
    if not types.width(module, type_id):
        parts = [
            _cut(code, part, is_marked, None, code.emit(op.CompositeExtract, part, value, at))
            for at, (part, is_marked) in enumerate(_parts(code, type_id, is_whole))
        ]
        return code.emit(op.CompositeConstruct, type_id, *parts)
    lane = module.defs[types.lane_type(module, type_id)]
    if lane.op == op.TypeFloat:
        helper = code.helper(("cut", type_id), type_id, [type_id], partial(_cut_float, code, type_id))
        return code.emit(op.FunctionCall, type_id, helper, value)
    half = code.constant(type_id, 16)
    extend = op.ShiftRightArithmetic if is_signed or lane.args[1] else op.ShiftRightLogical
    return code.emit(extend, type_id, code.emit(op.ShiftLeftLogical, type_id, value, half), half)


def _cut_float(code: Rewriter, type_id: int, value: int) -> int:
    """Ten bits of fraction, rounded toward zero; nothing under 2^-14, and nothing from 2^14."""
    words, tests = code.shaped(code.uint, type_id), code.shaped(code.boolean, type_id)
    bits = code.emit(op.Bitcast, words, value)
    sign = code.emit(op.BitwiseAnd, words, bits, code.constant(words, 1 << 31))
    size = code.emit(op.BitwiseAnd, words, bits, code.constant(words, 0x7FFFE000))
    size = code.glsl(glsl.UMin, words, size, code.constant(words, 0x467FE000))
    is_tiny = code.emit(op.ULessThan, tests, size, code.constant(words, 0x38800000))
    size = code.emit(op.Select, words, is_tiny, code.constant(words, 0), size)
    return code.emit(op.Bitcast, type_id, code.emit(op.BitwiseOr, words, sign, size))
