"""Making a selection construct of a region."""

from __future__ import annotations

from spvmorph.ir.constructs import continue_target, header_merging_at, merges_naming
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow import spans
from spvmorph.transforms.kinds.control_flow.split_block import cut_before
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.constants import find_bool
from spvmorph.transforms.vocabulary.placement import block_end
from spvmorph.transforms.vocabulary.planned import PlannedStep
from spvmorph.transforms.vocabulary.regions import blocks_until, headers_around
from spvmorph.transforms.vocabulary.speculation import divergence_hazard


class WrapRegionInSelection(
    PlannedStep[set[Block]], number=79, attempts=5, opens=("add_dead_break", "replace_irrelevant_id")
):
    """Guards a region with a branch whose two targets are the same."""

    header: int = ref(1, "region_entry_block_id")
    merge: int = ref(2, "region_exit_block_id")
    condition: bool = literal(3, "branch_condition")

    def plan(self, state: State) -> set[Block] | None:
        header, merge = state.module.blocks.get(self.header), state.module.blocks.get(self.merge)
        if header is None or merge is None or header is merge or not find_bool(state, self.condition, irrelevant=True):
            return None
        if header.merge or header.terminator.op != op.Branch or header_merging_at(merge):
            return None
        if not header.function.dominance.dominates(header, merge) or _part_holding(header) != _part_holding(merge):
            return None
        between = blocks_until(header, merge)
        return between and between - {header, merge}

    def defect(self, state: State) -> str | None:
        return (
            None if rules.allows_twin_targets(state) else "a conditional branch needs two different labels here"
        ) or super().defect(state)

    def is_unusual(self, state: State, plan: set[Block]) -> bool:
        """Whether the region is not a whole number of constructs, or leads round a loop."""
        header, merge = state.module.blocks[self.header], state.module.blocks[self.merge]
        dominates = header.function.dominance.dominates
        return bool(merges_naming(merge)) or not all(
            dominates(header, block) and all(naming.block in plan for naming in merges_naming(block)) for block in plan
        )

    def hazard(self, state: State) -> str | None:
        plan = self.planned(state)
        if self.header in state.facts.dead_blocks:
            return None
        blocks = sorted(plan, key=lambda block: block.id)
        return divergence_hazard(state, [inst for block in blocks for inst in block.insts])

    def apply(self, state: State) -> None:
        module, branch = state.module, state.module.blocks[self.header].terminator
        module.rewrite(branch, op.BranchConditional, [find_bool(state, self.condition, True), *branch.args * 2])
        module.insert_before(branch, Inst(op.SelectionMerge, 0, 0, [self.merge, 0]))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        if not rules.allows_twin_targets(gen.state):
            return
        header, last = spans.pick_span(gen)
        if header is last or header.merge or header.terminator.op != op.Branch:
            rest = cut_before(gen, gen.site(header))
            last = rest if last is header else last
        if merges_naming(last) or (last in header.successors and gen.chance(0.8)):
            last = cut_before(gen, block_end(last))
        condition = gen.chance()
        gen.boolean(condition, irrelevant=True)
        gen.take(cls(header.id, last.id, condition))


def _part_holding(block: Block) -> tuple[Block | None, bool]:
    """The header of the innermost construct, and whether the block is in that loop's continue construct."""
    header = next(headers_around(block), None)
    if header is None or not header.is_loop_header:
        return header, False
    return header, block.function.dominance.dominates(continue_target(header), block)
