"""How a step names an instruction or an operand, so that the name outlives most other steps."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.record import Record, literal, ref


class Site(Record):
    """From the instruction or label `base` on, in its block, the one with this opcode after `skip` others."""

    base: int = ref(1, "base_instruction_result_id")
    opcode: int = literal(2, "target_instruction_opcode")
    skip: int = literal(3, "num_opcodes_to_ignore")

    @staticmethod
    def of(inst: Inst) -> Site:
        if inst.id:
            return Site(inst.id, inst.op, 0)
        block = inst.home
        insts, skip = block.insts, 0
        for position in range(insts.index(inst) - 1, -1, -1):
            earlier = insts[position]
            if earlier.id:
                return Site(earlier.id, inst.op, skip)
            skip += earlier.op == inst.op
        return Site(block.id, inst.op, skip)

    def find(self, module: Module) -> Inst | None:
        base = module.defs.get(self.base)
        if base is None or base.block is None:
            return None
        opcode, skip, insts = self.opcode, self.skip, base.block.insts
        if base.op == op.Label:
            start = 0
        elif base.op == opcode and not skip:
            return base
        else:
            start = insts.index(base)
        for position in range(start, len(insts)):
            if insts[position].op == opcode:
                if not skip:
                    return insts[position]
                skip -= 1
        return None

    def get(self, module: Module) -> Inst:
        """For use once the precondition has found it."""
        inst = self.find(module)
        assert inst is not None, self
        return inst


class Use(Record):
    """The operand of `user` at `position` in its `args`, which must still hold `value`."""

    value: int = ref(1, "id_of_interest")
    user: Site = ref(2, "enclosing_instruction")
    position: int = literal(3, "in_operand_index")

    @staticmethod
    def of(inst: Inst, position: int) -> Use:
        return Use(inst.args[position], Site.of(inst), position)

    def find(self, module: Module) -> Inst | None:
        inst = self.user.find(module)
        return inst if inst and self.position in inst.refs and inst.args[self.position] == self.value else None
