"""RelaxedPrecision (SPIR-V 2.14): a device may keep and compute a value with any width from 16 bits to 32."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from spvmorph.interpret.instructions.lanewise import operands_of
from spvmorph.interpret.layouts import Layout
from spvmorph.interpret.machine import Machine, Step
from spvmorph.interpret.numbers.conversions import float_to_float
from spvmorph.interpret.provenance import is_relaxed
from spvmorph.interpret.values import (
    Numbers,
    Scalar,
    Value,
    anywhere,
    central,
    error_of,
    free_where,
    loose,
    origin_of,
    scalars_of,
    widened,
)
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import ATOMICS, SHIFTS, of_class
from spvmorph.ir.operands import opcode_name
from spvmorph.ir.text import enumerant_name
from spvmorph.ir.types import decorations_of, nested_types

_LEAST_BITS = 16
# Floats need reach no further, which is less than a half does.
_FLOAT_RANGE = 2.0**14
_READING = ATOMICS | {op.Load} | {each for each in of_class("Image") if "Query" not in opcode_name(each)}
# These run on halves too. Any other instruction runs once, on operands that span both precisions.
_COMPUTING = of_class("Arithmetic", "Bit", "Conversion", "Relational_and_Logical", "Derivative", "Non-Uniform") - {
    op.Bitcast, op.ConvertPtrToU, op.ConvertUToPtr,
}  # fmt: skip
_NOT_COMPUTING = re.compile(r"Modf$|Frexp$|Pack|Unpack|Interpolate")
_INTERPOLATIONS = (glsl.InterpolateAtCentroid, glsl.InterpolateAtSample, glsl.InterpolateAtOffset)
_MAKING_STRUCTS = frozenset({op.Load, op.CompositeConstruct, op.CompositeInsert, op.CopyLogical})
# How an operation reads its integers, by its name.
_READINGS = {
    "i": re.compile(r"(^|Uniform|Atomic|Field|Convert|Find)S([A-Z]|UDot)|RightArithmetic"),
    "u": re.compile(r"(^|^S|Uniform|Atomic|Field|Convert|Find)U[A-Z]|RightLogical|BitCount"),
}


def relaxed_value(value: Value) -> Value:
    """A value that may have been cut to 16 bits."""
    return _spanning(value, _narrowed(value))


def with_relaxed_members(machine: Machine, layout: Layout, value: Value) -> Value:
    """The value, where only the members that its type marks may have been cut."""
    if machine.relaxed.isdisjoint(nested_types(machine.module, layout.inst.id)):
        return value
    scalars: list[Scalar] = []
    for index in range(layout.count):
        start, part = layout.part(index)
        own = value[start : start + part.size]
        is_marked = Decoration.RelaxedPrecision in decorations_of(machine.module, layout.inst.id, index)
        scalars += relaxed_value(own) if is_marked else with_relaxed_members(machine, part, own)
    return tuple(scalars)


def relaxed_step(machine: Machine, inst: Inst, step: Step | None) -> Step | None:
    """The instruction's step, with all that RelaxedPrecision allows it."""
    values, result, opcode = machine.values, inst.id, inst.op
    if not inst.type or opcode == op.Variable or not (step or opcode in (op.Phi, op.FunctionCall)):
        return step
    is_operation = opcode not in _READING - ATOMICS and opcode not in (op.Phi, op.FunctionCall)
    is_pointer = machine.module.defs[inst.type].op == op.TypePointer
    if step and is_operation and not is_pointer and result in machine.relaxed:
        return _operation(machine, inst, step)
    cut: Callable[[Value], Value]
    if result in machine.relaxed or _has_relaxed_source(machine, inst):
        cut = relaxed_value
    elif opcode in _MAKING_STRUCTS and not machine.relaxed.isdisjoint(nested_types(machine.module, inst.type)):
        cut = partial(with_relaxed_members, machine, machine.layouts[inst.type])
    else:
        return step

    def relaxed() -> None:
        if step:
            step()
        values[result] = cut(values[result])

    return relaxed


def _has_relaxed_source(machine: Machine, inst: Inst) -> bool:
    if inst.op == op.FunctionCall:
        return inst.args[0] in machine.relaxed
    reads = inst.op in _READING or (inst.op == op.ExtInst and inst.args[1] in _INTERPOLATIONS)
    return reads and is_relaxed(machine.module, operands_of(inst)[0])


def _operation(machine: Machine, inst: Inst, step: Step) -> Step:
    """The result's error spans the answers at both precisions."""
    values, result, defs = machine.values, inst.id, machine.module.defs
    name = enumerant_name(glsl, inst.args[1]) if inst.op == op.ExtInst else opcode_name(inst.op).removeprefix("Op")
    computes = inst.op in _COMPUTING or (inst.op == op.ExtInst and not _NOT_COMPUTING.match(name))
    operands = [each for each in dict.fromkeys(inst.used_ids) if defs[each].type]
    # A number that is read now with a sign and now without keeps its value only if its top bit is clear.
    kinds = {kind for kind, names in _READINGS.items() if names.search(name)}
    data = inst.args[:1] if inst.op in SHIFTS else operands[1:] if name.startswith("Group") else operands
    kinds |= {np.dtype(number).kind for each in data if (number := machine.layout_of(each).number)}
    is_mixed = kinds >= {"i", "u"}

    def on_cut_operands() -> Value:
        saved = [values[each] for each in operands]
        for each, value in zip(operands, saved, strict=True):
            values[each] = _narrowed(value, is_mixed) if computes else _spanning(value, _narrowed(value, is_mixed))
        step()
        for each, value in zip(operands, saved, strict=True):
            values[each] = value
        return values[result]

    def relaxed() -> None:
        narrow = full = on_cut_operands()
        if computes:
            step()
            full = values[result]
        spanning = _spanning(full, _narrowed(narrow))
        if anywhere(beyond := _is_beyond_least_bits(machine, inst)):
            freed = [widened(each, free_where(beyond)) for each in scalars_of(spanning)]
            spanning = tuple(freed) if type(spanning) is tuple else freed[0]
        values[result] = spanning

    return relaxed


def _is_beyond_least_bits(machine: Machine, inst: Inst) -> Numbers:
    """Where an operation on bits names one that a narrow number lacks."""
    if inst.op in SHIFTS:
        amounts = [np.uint64(central(each)) >= _LEAST_BITS for each in scalars_of(machine.values[inst.args[1]])]
        return np.any(np.broadcast_arrays(*amounts), axis=0)
    if inst.op in (op.BitFieldInsert, op.BitFieldSExtract, op.BitFieldUExtract):
        return sum(np.int64(central(machine.values[each])) for each in inst.args[-2:]) > _LEAST_BITS
    return inst.op == op.BitReverse


def _narrowed(value: Value, has_either_sign: bool = False) -> Value:
    if type(value) is tuple:
        return tuple([_narrowed(each, has_either_sign) for each in value])
    number = central(value)
    if getattr(number, "itemsize", 0) != 4:
        return value
    if number.dtype.kind != "f":
        is_lost = (
            number >> _LEAST_BITS - 1 != 0 if has_either_sign else number.astype(number.dtype.kind + "2") != number
        )
        return widened(value, free_where(is_lost))
    if anywhere(outside := ~(abs(number) + error_of(value) < _FLOAT_RANGE)):
        inside = np.clip(number, -_FLOAT_RANGE, _FLOAT_RANGE)
        value = loose(inside, error_of(value) + free_where(outside), origin_of(value))
    return float_to_float(np.float16)(value)


def _spanning(full: Value, narrow: Value) -> Value:
    if type(full) is tuple:
        return tuple(map(_spanning, full, narrow))
    return full if full is narrow else _spanning_scalar(full, narrow)


def _spanning_scalar(full: Scalar, narrow: Scalar) -> Scalar:
    value = central(full)
    apart = (
        abs(np.float64(value) - central(narrow)) if value.dtype.kind == "f" else free_where(value != central(narrow))
    )
    return loose(value, np.maximum(error_of(full), error_of(narrow) + apart), origin_of(full))
