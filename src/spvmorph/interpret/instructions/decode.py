"""Choosing the decoder for an instruction."""

from __future__ import annotations

from spvmorph.interpret.instructions import (
    access,
    arithmetic,
    chains,
    composites,
    emission,
    extended,
    fragments,
    images,
    matrices,
    subgroups,
    synchronisation,
    untyped,
)
from spvmorph.interpret.instructions.relaxed import relaxed_step
from spvmorph.interpret.machine import Decoder, Machine, Step, unsupported
from spvmorph.interpret.results import UnsupportedError
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import EXTENDED, MERGES, TERMINATORS

DECODERS: dict[int, Decoder] = {
    **access.DECODERS, **arithmetic.DECODERS, **arithmetic.PARTIAL, **chains.DECODERS, **composites.DECODERS,
    **composites.INDEXING, **extended.DECODERS, **fragments.DECODERS, **images.DECODERS, **subgroups.DECODERS,
    **synchronisation.DECODERS, **emission.DECODERS, **matrices.DECODERS,
}  # fmt: skip
# What needs no step, since it does nothing or is part of control flow.
STEPLESS = TERMINATORS | MERGES | {op.Nop, op.Phi, op.FunctionCall}
# These do nothing but give a result. Variants are full of results that nothing uses.
_PURE = frozenset({*arithmetic.DECODERS, *composites.DECODERS})


def decode(machine: Machine, inst: Inst) -> Step | None:
    opcode = inst.op
    if opcode in _PURE and not machine.module.users.get(inst.id):
        return None
    if opcode in EXTENDED and machine.module.extended_set(inst).startswith("NonSemantic."):
        return None
    if machine.unsupported:
        refuse_unsupported_operands(machine, inst)
    if machine.has_untyped_pointers and (typed := untyped.typed_form(machine, inst)):
        step: Step | None = _with_typed_pointer(machine, *typed)
    elif opcode in STEPLESS:
        step = None
    elif opcode in DECODERS:
        step = DECODERS[opcode](machine, inst)
    else:
        raise unsupported(inst)
    return relaxed_step(machine, inst, step) if machine.relaxed else step


def _with_typed_pointer(machine: Machine, inst: Inst, type_id: int) -> Step:
    values, source, typed_step = machine.values, inst.args[0], DECODERS[inst.op](machine, inst)

    def step() -> None:
        pointer = values[source]
        values[source] = untyped.retyped(machine, inst, pointer, machine.layouts[type_id])
        if typed_step:
            typed_step()
        values[source] = pointer

    return step


def refuse_unsupported_operands(machine: Machine, inst: Inst) -> None:
    for used in (inst.type, *inst.used_ids):
        if used in machine.unsupported:
            raise UnsupportedError(machine.unsupported[used])
