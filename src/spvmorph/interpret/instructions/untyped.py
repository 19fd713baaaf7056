"""Untyped pointers (SPV_KHR_untyped_pointers): each instruction that takes one says what it leads to."""

from __future__ import annotations

from spvmorph.interpret.layouts import Layout
from spvmorph.interpret.machine import Machine, unsupported
from spvmorph.interpret.memory import Storage
from spvmorph.interpret.pointers import Fork, Pointer, sole_pointer
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import ATOMICS
from spvmorph.ir.types import opcode_of, type_of

# The typed instruction that does the same, once the first operand, which is the type, is taken off.
TYPED_FORMS = {
    op.UntypedAccessChainKHR: op.AccessChain,
    op.UntypedInBoundsAccessChainKHR: op.InBoundsAccessChain,
    op.UntypedArrayLengthKHR: op.ArrayLength,
}


def typed_form(machine: Machine, inst: Inst) -> tuple[Inst, int] | None:
    """The instruction with its pointer first, and the type that it takes that for. None if it has no such need."""
    module, args = machine.module, inst.args
    if inst.op in TYPED_FORMS:
        typed = Inst(TYPED_FORMS[inst.op], inst.type, inst.id, args[1:])
        typed.block, typed.refs = inst.block, tuple(at - 1 for at in inst.refs[1:])
        return typed, args[0]
    if not any(opcode_of(module, type_of(module, each)) == op.TypeUntypedPointerKHR for each in inst.used_ids):
        return None
    if inst.op in (op.Load, op.Store) or inst.op in ATOMICS:
        return inst, inst.type or type_of(module, args[1 if inst.op == op.Store else 3])
    if inst.op in (op.CopyObject, op.FunctionCall, op.Phi, op.Select, op.ReturnValue):
        return None
    raise unsupported(inst, "on an untyped pointer")


def retyped(machine: Machine, inst: Inst, operand: Pointer | Fork, wanted: Layout) -> Pointer:
    if (pointer := sole_pointer(machine.lanes, operand)) is None:
        raise unsupported(inst, "on a pointer whose target varies")
    if pointer.layout.inst is wanted.inst:
        return pointer
    if not isinstance(memory := pointer.place, Storage):
        raise unsupported(inst, "that takes memory with no explicit layout for another type")
    layout = machine.buffer_layouts.of(wanted)
    machine.lanes.forbid(layout.extent > memory.room_after(pointer.offset), inst, "a pointer leads outside its memory")
    return Pointer(memory, pointer.offset, layout, pointer.doubt)
