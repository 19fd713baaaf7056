"""Choosing the decoder for an instruction."""

from __future__ import annotations

from spvmorph.interpret.instructions import (
    access,
    arithmetic,
    chains,
    composites,
    extended,
    fragments,
    images,
    subgroups,
    synchronisation,
)
from spvmorph.interpret.instructions.relaxed import relaxed_step
from spvmorph.interpret.machine import Decoder, Machine, Step, unsupported
from spvmorph.interpret.results import UnsupportedError
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import EXTENDED, MERGES, TERMINATORS

DECODERS: dict[int, Decoder] = {
    **access.DECODERS, **arithmetic.DECODERS, **arithmetic.DIVISIONS, **chains.DECODERS, **composites.DECODERS,
    **composites.INDEXING, **extended.DECODERS, **fragments.DECODERS, **images.DECODERS, **subgroups.DECODERS,
    **synchronisation.DECODERS,
}  # fmt: skip
# What needs no step, since it does nothing or is part of control flow.
STEPLESS = TERMINATORS | MERGES | {op.Nop, op.Phi, op.FunctionCall}
# These do nothing but give a result. Variants are full of results that nothing uses.
_PURE = frozenset({*arithmetic.DECODERS, *composites.DECODERS})
_NO_PRECISION = TERMINATORS | MERGES | {op.Variable, op.Bitcast}
_NOT_ARITHMETIC_IN_HALVES = frozenset({
    glsl.Modf, glsl.Frexp, glsl.PackHalf2x16, glsl.UnpackHalf2x16, glsl.UnpackDouble2x32, glsl.InterpolateAtCentroid,
    glsl.InterpolateAtSample,
})  # fmt: skip


def decode(machine: Machine, inst: Inst) -> Step | None:
    opcode = inst.op
    if opcode in _PURE and not machine.module.users.get(inst.id):
        return None
    if opcode in EXTENDED and machine.module.extended_set(inst).startswith("NonSemantic."):
        return None
    if machine.unsupported:
        refuse_unsupported_operands(machine, inst)
    if opcode in STEPLESS:
        step = None
    elif opcode in DECODERS:
        step = DECODERS[opcode](machine, inst)
    else:
        raise unsupported(inst)
    if inst.id in machine.relaxed and opcode not in _NO_PRECISION and (step or opcode in (op.Phi, op.FunctionCall)):
        computes = opcode in arithmetic.DECODERS or (
            opcode == op.ExtInst and inst.args[1] not in _NOT_ARITHMETIC_IN_HALVES
        )
        return relaxed_step(machine, inst, step, computes)
    return step


def refuse_unsupported_operands(machine: Machine, inst: Inst) -> None:
    for used in (inst.type, *inst.used_ids):
        if used in machine.unsupported:
            raise UnsupportedError(machine.unsupported[used])
