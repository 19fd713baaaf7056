"""A module's types and constants, under a job's specialisation."""

from __future__ import annotations

import numpy as np

from spvmorph.interpret.instructions.composites import filling
from spvmorph.interpret.instructions.decode import DECODERS, refuse_unsupported_operands
from spvmorph.interpret.instructions.matrices import elements_of
from spvmorph.interpret.instructions.relaxed import relaxed_step, relaxed_value, with_relaxed_members
from spvmorph.interpret.layouts import IS_FLOAT, UNSIGNED, WIDTH, Layout, value_layout
from spvmorph.interpret.machine import Machine, unsupported
from spvmorph.interpret.numbers.floats import admitted
from spvmorph.interpret.results import UndefinedBehaviourError, UnsupportedError
from spvmorph.interpret.values import Value
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import COMPOSITE_CONSTANTS, CONSTANTS, TYPES
from spvmorph.ir.operands import UNDEFINED_LANE, opcode_name, words_number
from spvmorph.ir.types import decorations_of

_REPLICATING = (op.ConstantCompositeReplicateEXT, op.SpecConstantCompositeReplicateEXT)
_SPECIALISABLE = frozenset({op.SpecConstant, op.SpecConstantTrue, op.SpecConstantFalse})


def declare(machine: Machine) -> None:
    """In the module's order, in which nothing but a pointer type is used before it is defined."""
    module, layouts = machine.module, machine.layouts
    layouts.update({inst.id: Layout(inst) for inst in module.by_opcode[op.TypePointer]})
    for inst in module.globals:
        try:
            if machine.unsupported and inst.id and inst.op not in (op.TypePointer, op.TypeFunction):
                refuse_unsupported_operands(machine, inst)
            if inst.op in CONSTANTS or inst.op == op.Undef:
                value = _constant(machine, inst)
                if machine.relaxed:
                    is_cut, layout = inst.id in machine.relaxed, layouts[inst.type]
                    value = relaxed_value(value) if is_cut else with_relaxed_members(machine, layout, value)
                machine.values[inst.id] = value
            elif inst.op in TYPES and inst.op != op.TypePointer:
                length = machine.constant(inst.args[1], inst) if inst.op == op.TypeArray else 0
                if inst.op == op.TypeArray and length < 1:
                    raise UndefinedBehaviourError(f"once specialised, the array %{inst.id} has the length {length}")
                length = elements_of(machine, inst) if inst.op == op.TypeCooperativeMatrixKHR else length
                layouts[inst.id] = value_layout(inst, layouts, length)
        except UnsupportedError as error:
            machine.unsupported[inst.id] = str(error)


def _constant(machine: Machine, inst: Inst) -> Value:
    opcode, layout = inst.op, machine.layouts[inst.type]
    if opcode == op.Constant:
        return _number(layout, words_number(inst.args))
    if opcode in COMPOSITE_CONSTANTS or opcode in _REPLICATING:
        return filling(layout, *[machine.values[part] for part in inst.args])
    if opcode in (op.ConstantTrue, op.ConstantFalse):
        return np.bool_(opcode == op.ConstantTrue)
    if opcode in (op.ConstantNull, op.Undef):
        return machine.filled(layout, inst.id * (opcode == op.Undef))
    if opcode in _SPECIALISABLE:
        (spec_id,) = decorations_of(machine.module, inst.id).get(Decoration.SpecId, [-1])
        given = dict(machine.job.specialisation).get(spec_id)
        default = words_number(inst.args) if inst.args else opcode == op.SpecConstantTrue
        bits = default if given is None else int.from_bytes(given, "little")
        return _number(layout, bits) if inst.args else np.bool_(bits)
    if opcode == op.SpecConstantOp and inst.args[0] in DECODERS:
        return _computed(machine, inst)
    raise unsupported(inst)


def _number(layout: Layout, bits: int) -> Value:
    number, width = layout.number, WIDTH[layout.number]
    bits &= (1 << width) - 1
    if number is UNSIGNED[width]:
        return number(bits)
    value = UNSIGNED[width](bits).view(number)
    return admitted(value) if number in IS_FLOAT else value


def index_complaint(machine: Machine, inst: Inst) -> str | None:
    """Why an instruction's literal indices do not fit its composite. Validators do not check those of a constant."""
    fits = True
    if inst.op == op.VectorShuffle:
        count = sum(machine.layout_of(each).count for each in inst.args[:2])
        fits = all(index < count or index == UNDEFINED_LANE for index in inst.args[2:])
        fits &= len(inst.args) - 2 == machine.layouts[inst.type].count
    elif inst.op in (op.CompositeExtract, op.CompositeInsert):
        inserts = inst.op == op.CompositeInsert
        part = machine.layouts.get(machine.module.defs[inst.args[inserts]].type)
        for index in inst.args[1 + inserts :]:
            fits = fits and (part is None or index < part.count)
            part = part.part(index)[1] if part and fits else None
        if part and part.inst.id != (machine.module.defs[inst.args[0]].type if inserts else inst.type):
            fits = False
    return None if fits else f"once specialised, the {opcode_name(inst.op)} %{inst.id} has an index out of range"


def _computed(machine: Machine, inst: Inst) -> Value:
    operation = Inst(inst.args[0], inst.type, inst.id, inst.args[1:])
    if complaint := index_complaint(machine, operation):
        raise UndefinedBehaviourError(complaint)
    try:
        step = DECODERS[operation.op](machine, operation)
        if step := relaxed_step(machine, operation, step) if inst.id in machine.relaxed else step:
            step()
    except UndefinedBehaviourError:
        # No invocation runs it, so only its value is undefined.
        return machine.filled(machine.layouts[inst.type], inst.id)
    return machine.values[inst.id]
