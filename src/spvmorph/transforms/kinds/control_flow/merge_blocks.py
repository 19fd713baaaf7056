"""Folding a block into its predecessor."""

from __future__ import annotations

from spvmorph.ir.constructs import header_merging_at, loop_continuing_at, merges_naming, nest_of
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.decorations import copy_decorations
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.placement import is_reachable
from spvmorph.transforms.vocabulary.replaceable import agreement_hazard
from spvmorph.transforms.vocabulary.speculation import divergence_hazard


class MergeBlocks(Step, number=23, attempts=10, share=0.35):
    """Folds a block into its only predecessor."""

    block_id: int = ref(1)

    def applies(self, state: State) -> bool:
        tail = state.module.blocks.get(self.block_id)
        if tail is None or len(tail.predecessors) != 1:
            return False
        head = tail.predecessors[0]
        if head.terminator.op != op.Branch or not is_reachable(head):
            return False
        can_end_header = not tail.merge and tail.terminator.op in (op.Branch, op.BranchConditional)
        if head.merge and not can_end_header and not _leaves_own_loop(head, tail):
            return False
        if not merges_naming(tail):
            return True
        if header_merging_at(tail) and rules.has_extension(state, "SPV_KHR_maximal_reconvergence"):
            return False
        switch = nest_of(head).switch
        return not header_merging_at(head) and not (switch and head.id in switch.successor_ids)

    def _blocks(self, state: State) -> tuple[Block, Block]:
        tail = state.module.blocks[self.block_id]
        return tail.predecessors[0], tail

    def defect(self, state: State) -> str | None:
        head, tail = self._blocks(state)
        if loop_continuing_at(tail) is head and head.id not in tail.successor_ids:
            return "a loop header can be its own continue target only in a loop of one block"
        has_two_roles = merges_naming(tail) and loop_continuing_at(head)
        return in_doubt(self, state) if has_two_roles or _leaves_own_loop(head, tail) else None

    def hazard(self, state: State) -> str | None:
        head, tail = self._blocks(state)
        if any(phi.id in state.module.decorations for phi in tail.phis):
            return "a phi's decorations pass to the value that replaces it"
        for phi in () if head.id in state.facts.dead_blocks else tail.phis:
            if reason := agreement_hazard(state, phi.id, phi.args[0]):
                return reason
        if merges_naming(tail) and divergence_hazard(state, head.insts):
            return "an operation across invocations moves to where more of them take part"
        return None

    def apply(self, state: State) -> None:
        module = state.module
        head, tail = self._blocks(state)
        merge = head.merge
        if merge and _leaves_own_loop(head, tail):
            module.remove(merge)
            merge = None
        for phi in tail.phis:
            copy_decorations(state, phi.id, phi.args[0])
            module.replace_uses(phi.id, phi.args[0])
            module.remove(phi)
        module.join(head, tail)
        if merge:
            module.move(merge, head, len(head.insts) - 2)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls(gen.instruction(op.Branch).args[0]))


def _leaves_own_loop(head: Block, tail: Block) -> bool:
    return head.is_loop_header and head.insts[-2].args[0] == tail.id
