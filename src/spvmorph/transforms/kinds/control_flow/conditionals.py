"""Kinds that make or turn round a conditional branch."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.constructs import header_merging_at, loop_continuing_at, merges_naming
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow.split_block import cut_before
from spvmorph.transforms.record import fresh, ref, spare
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.definedness import is_defined, undefined_source
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.placement import block_end, is_dead
from spvmorph.transforms.vocabulary.sites import Site


class SwapConditionalBranchOperands(Step, number=49, attempts=10):
    """Negates a condition, and exchanges the branch's targets and weights."""

    branch: Site = ref(1, "instruction_descriptor")
    fresh_id: int = fresh(2)

    def applies(self, state: State) -> bool:
        return self.branch.opcode == op.BranchConditional and self.branch.find(state.module) is not None

    def apply(self, state: State) -> None:
        branch = self.branch.get(state.module)
        condition, if_true, if_false, *weights = branch.args
        negation = Inst(op.LogicalNot, state.defs[condition].type, self.fresh_id, [condition])
        state.module.insert_before(block_end(branch.home), negation)
        state.module.rewrite(branch, branch.op, [self.fresh_id, if_false, if_true, *weights[::-1]])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls(Site.of(gen.instruction(op.BranchConditional)), gen.fresh()))


class ReplaceOpselectWithConditionalBranch(Step, number=74, attempts=4, opens=("flatten_conditional_branch",)):
    """Turns a select into a branch and a phi.

    One of the two block ids may be 0, and then that side branches straight to the phi.
    """

    select_id: int = ref(1)
    true_block_id: int = spare(2)
    false_block_id: int = spare(3)

    def applies(self, state: State) -> bool:
        select, labels = state.defs.get(self.select_id), self.fresh_ids()
        if not labels or not state.are_fresh(labels) or select is None or not _has_one_condition(state, select):
            return False
        return _follows_plain_branch(select) and not header_merging_at(select.home)

    def defect(self, state: State) -> str | None:
        select = state.defs[self.select_id]
        if loop_continuing_at(select.home):
            return "a continue target cannot be a merge block too"
        return None if rules.is_plain(state, select.type) else in_doubt(self, state)

    def hazard(self, state: State) -> str | None:
        select = state.defs[self.select_id]
        source = None if is_dead(state, select) else undefined_source(state, select.args[0])
        return f"%{source.id} may be undefined, and would steer a branch" if source else None

    def apply(self, state: State) -> None:
        module, select = state.module, state.defs[self.select_id]
        block = select.home
        header = block.predecessors[0]
        condition, if_true, if_false = select.args
        for label in self.fresh_ids():
            module.insert_block_before(block, Block(label, [Inst(op.Branch, 0, 0, [block.id])]))
        sides = self.true_block_id, self.false_block_id
        module.insert_before(header.terminator, Inst(op.SelectionMerge, 0, 0, [block.id, 0]))
        module.rewrite(header.terminator, op.BranchConditional, [condition, *[side or block.id for side in sides]])
        module.rewrite(select, op.Phi, [if_true, sides[0] or header.id, if_false, sides[1] or header.id])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state = gen.state

        def suits(select: Inst) -> bool:
            return (
                _has_one_condition(state, select)
                and rules.is_plain(state, select.type)
                and (is_dead(state, select) or is_defined(state, gen.defs[select.args[0]]))
            )

        select = gen.pick_where([gen.instruction(op.Select) for _ in range(2)], suits)
        if not _follows_plain_branch(select) or merges_naming(select.home):
            cut_before(gen, select)
        first, second = gen.fresh_ids(2)
        gen.take(cls(select.id, *gen.pick([(first, second), (first, 0), (0, first)])))


def _has_one_condition(state: State, select: Inst) -> bool:
    module = state.module
    return select.op == op.Select and types.opcode_of(module, types.type_of(module, select.args[0])) == op.TypeBool


def _follows_plain_branch(inst: Inst) -> bool:
    """Whether it opens a block whose only predecessor could become a header."""
    sources = inst.home.predecessors
    is_first = inst.home.insts[0] is inst
    return is_first and len(sources) == 1 and sources[0].terminator.op == op.Branch and not sources[0].merge
