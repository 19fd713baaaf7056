"""Leaving the function from a dead block."""

from __future__ import annotations

from spvmorph.ir.calls import returns_value
from spvmorph.ir.constructs import must_reach_back_edge
from spvmorph.ir.dominance import Dominance
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import ExecutionModel
from spvmorph.ir.nodes import Block
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import edges, rules
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.placement import offers


class ReplaceBranchFromDeadBlockWithExit(
    Step, number=82, attempts=4, opens=("merge_function_returns",), needs=("add_dead_block",)
):
    """Ends a dead block with a return, a kill or OpUnreachable."""

    block_id: int = ref(1)
    opcode: int = literal(2)
    return_value_id: int = ref(3)

    def applies(self, state: State) -> bool:
        block = state.module.blocks.get(self.block_id)
        if block is None or not _may_exit(state, block) or self.opcode not in _exits(state, block):
            return False
        result_type = block.function.inst.type
        if self.opcode == op.ReturnValue and not offers(state, self.return_value_id, result_type, block.terminator):
            return False
        return _has_bypass(block) or not _branches_back_to_own_dependant(block)

    def defect(self, state: State) -> str | None:
        block = state.module.blocks[self.block_id]
        if block.is_loop_header:
            return "a loop header must end in a branch"
        if self.opcode == op.ReturnValue and state.defs[self.return_value_id].op == op.Function:
            return "a function is not a value"
        return None if _has_bypass(block) else in_doubt(self, state)

    def apply(self, state: State) -> None:
        block = state.module.blocks[self.block_id]
        edges.drop_phi_inputs(state.module, block.successors[0], block.id)
        state.module.rewrite(block.terminator, self.opcode, [self.return_value_id][: self.opcode == op.ReturnValue])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        block = gen.dead_block()
        if _may_exit(gen.state, block) and _has_bypass(block):
            opcode = gen.pick(_exits(gen.state, block))
            value = gen.zero(block.function.inst.type, irrelevant=True) if opcode == op.ReturnValue else 0
            gen.take(cls(block.id, opcode, value))


def _may_exit(state: State, block: Block) -> bool:
    if block.id not in state.facts.dead_blocks or block.terminator.op != op.Branch:
        return False
    if edges.edge_count(block.successors[0]) < 2 or edges.phi_reads_unreachable_code(block.function):
        return False
    return not must_reach_back_edge(block)


def _exits(state: State, block: Block) -> list[int]:
    may_kill = rules.stages(state) <= {ExecutionModel.Fragment}
    return [
        op.Unreachable,
        op.ReturnValue if returns_value(block.function) else op.Return,
        *([op.Kill] if may_kill else []),
    ]


def _has_bypass(block: Block) -> bool:
    """Whether dropping the block's branch is sure to leave every dominator as it is."""
    return block.function.dominance.has_bypass(block, block.successors[0])


def _branches_back_to_own_dependant(exiting: Block) -> bool:
    """Whether, with the block's branch gone, some block would stand after a successor that it dominates."""
    blocks = exiting.function.blocks
    dominance = Dominance(blocks[0], lambda block: [] if block is exiting else block.successors)
    position = {block: number for number, block in enumerate(blocks)}
    return any(
        position[block] > position[successor] and dominance.dominates(block, successor)
        for block in blocks
        if block is not exiting
        for successor in block.successors
    )
