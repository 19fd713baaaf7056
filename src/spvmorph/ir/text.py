"""One instruction as a line of assembly. The disassembler can only do a whole module."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import enums, glsl, op
from spvmorph.ir.index import Index
from spvmorph.ir.nodes import Inst
from spvmorph.ir.operands import opcode_name, words_number, words_string

_MASKS = ("FunctionControl", "ImageOperands", "LoopControl", "MemoryAccess", "SelectionControl")


def enumerant_name(namespace: object, value: int) -> str:
    """The name that one of the grammar's classes or modules gives the value, or else the number."""
    names = (name for name, number in vars(namespace).items() if number == value and not name.startswith("_"))
    return next(names, str(value)).rstrip("_")


def assembly_line(module: Index, inst: Inst) -> str:
    operands = [_operand(module, inst, kind, inst.args[start:end]) for kind, start, end in module.operands(inst)]
    head = (f"%{inst.id} = " if inst.id else "") + opcode_name(inst.op) + (f" %{inst.type}" if inst.type else "")
    return " ".join([head, *operands])


def _operand(module: Index, inst: Inst, kind: str, words: list[int]) -> str:
    value = words_number(words)
    if kind.startswith("Id"):
        return f"%{value}"
    if kind == "LiteralString":
        return '"' + words_string(words).encode("unicode_escape").decode().replace('"', '\\"') + '"'
    if kind == "LiteralContextDependentNumber":
        return _number(module.defs[inst.type], value)
    if kind == "LiteralExtInstInteger" and module.extended_set(inst) == "GLSL.std.450":
        return enumerant_name(glsl, value)
    if kind == "LiteralSpecConstantOpInteger":
        return enumerant_name(op, value)
    if kind in _MASKS and value:
        bits = [1 << bit for bit in range(32) if value >> bit & 1]
        return "|".join(enumerant_name(getattr(enums, kind), bit) for bit in bits)
    return enumerant_name(getattr(enums, kind), value) if hasattr(enums, kind) else str(value)


def _number(number_type: Inst, words: int) -> str:
    width = number_type.args[0]
    bits = words & (1 << width) - 1
    if number_type.op == op.TypeInt:
        return str(types.signed(bits, width) if number_type.args[1] else bits)
    if width not in types.FLOAT_FORMATS or len(number_type.args) > 1:
        return hex(bits)
    return f"{types.float_value(bits, width):.{17 if width == 64 else 9}g}"
