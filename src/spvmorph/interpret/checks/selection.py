"""Choosing the checks that a module needs. Most modules need none, and pay for none."""

from __future__ import annotations

from spvmorph.interpret.checks import aliasing, promises, resources
from spvmorph.interpret.machine import Decoder, Machine
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration


def checks_for(machine: Machine) -> list[Decoder]:
    """Raises UnsupportedError if the module has a decoration or an execution mode whose rules we do not know."""
    promises.refuse_unknown(machine)
    module, job, decorations = machine.module, machine.job, machine.decorations
    machine.tracks_aliasing = aliasing.is_possible(machine)
    needed = {
        aliasing.check: machine.tracks_aliasing,
        resources.check: any(place.element for place in job.descriptor_kinds()),
        resources.check_offset: job.pointees and machine.address_offsets,
        promises.check_wrapping: decorations & {Decoration.NoSignedWrap, Decoration.NoUnsignedWrap},
        promises.check_uniform: decorations & {Decoration.Uniform, Decoration.UniformId},
        promises.check_access: decorations & {Decoration.NonWritable, Decoration.NonReadable},
        promises.check_alignment: job.pointees,
        promises.refuse_loop: any(merge.args[2] & promises.LOOP_PROMISES for merge in module.by_opcode[op.LoopMerge]),
        promises.refuse_impure: any(each.inst.args[0] & promises.FUNCTION_PROMISES for each in module.functions),
    }
    return [check for check, is_needed in needed.items() if is_needed] + machine.watchers
