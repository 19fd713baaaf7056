"""Cutting a block in two."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import fresh, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.placement import can_insert_before, parts_entry_block, parts_sampled_image
from spvmorph.transforms.vocabulary.sites import Site


class SplitBlock(Step, number=2, attempts=16, opens=("add_dead_block", "add_dead_break", "add_dead_continue")):
    """Cuts a block in two before an instruction."""

    before: Site = ref(1, "instruction_to_split_before")
    fresh_id: int = fresh(2)

    def applies(self, state: State) -> bool:
        inst = self.before.find(state.module)
        if inst is None or inst.home.is_loop_header:
            return False
        is_lone_phi = inst.op == op.Phi and len(inst.args) == 2
        return (is_lone_phi or can_insert_before(inst)) and not parts_sampled_image(inst)

    def defect(self, state: State) -> str | None:
        if parts_entry_block(self.before.get(state.module)):
            return "DebugFunctionDefinition must stay in the entry block"
        return None

    def apply(self, state: State) -> None:
        inst = self.before.get(state.module)
        head = inst.home
        for phi in state.module.split(inst, self.fresh_id).phis:
            state.module.set_arg(phi, 1, head.id)
        if head.id in state.facts.dead_blocks:
            state.facts.mark_dead(self.fresh_id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls(Site.of(gen.any_instruction()), gen.fresh()))


def cut_before(gen: Builder, inst: Inst) -> Block:
    """Take the step that makes `inst` open a block, and give that block."""
    gen.need(SplitBlock(Site.of(inst), gen.fresh()))
    return inst.home
