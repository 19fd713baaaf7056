"""What a branch with a dead target tells of its operand."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import Record, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary.emitter import Emitter


class UntakenEdge(Record):
    """The operand at `position` of the branch that ends a live block names a dead one."""

    source: int = ref(1)
    position: int = literal(2)

    def branch(self, state: State) -> Inst | None:
        """The conditional branch or the switch. A switch's default tells nothing that one comparison could say."""
        block, facts = state.module.blocks.get(self.source), state.facts
        if block is None or block.id in facts.dead_blocks:
            return None
        branch = block.terminator
        if self.position not in _telling_positions(branch) or facts.is_irrelevant(branch.args[0]):
            return None
        is_only_way = branch.op == op.BranchConditional and branch.args[3 - self.position] in facts.dead_blocks
        return branch if branch.args[self.position] in facts.dead_blocks and not is_only_way else None

    def is_known_in(self, state: State, block: Block) -> bool:
        """Past the branch, its operand cannot be computed anew without passing the branch again."""
        branch = self.branch(state)
        return (
            branch is not None
            and branch.home is not block
            and branch.home.function.dominance.dominates(branch.home, block)
        )

    def condition(self, code: Emitter, truth: bool) -> int:
        """A boolean that is computed from the operand, and has this value wherever the edge is known to be untaken."""
        branch, boolean = code.module.blocks[self.source].terminator, code.type(op.TypeBool)
        operand = branch.args[0]
        if branch.op == op.BranchConditional:
            return operand if truth == (self.position == 2) else code.emit(op.LogicalNot, boolean, operand)
        type_id = types.type_of(code.module, operand)
        words = branch.args[self.position - 1 - (types.width(code.module, type_id) == 64) : self.position]
        return code.emit(
            op.INotEqual if truth else op.IEqual, boolean, operand, code.constant(op.Constant, type_id, *words)
        )


def _telling_positions(branch: Inst) -> tuple[int, ...]:
    return branch.refs[1:] if branch.op == op.BranchConditional else branch.refs[2:] if branch.op == op.Switch else ()


def random_untaken_edge(gen: Builder) -> UntakenEdge:
    """A branch on a constant tells a compiler nothing new, so one on a computed value is preferred."""
    found = []
    for _ in range(6):
        dead = gen.dead_block()
        for source in dead.predecessors[:2]:
            branch = source.terminator
            for position in _telling_positions(branch):
                if branch.args[position] == dead.id and (edge := UntakenEdge(source.id, position)).branch(gen.state):
                    if gen.defs[branch.args[0]].block:
                        return edge
                    found.append(edge)
    return gen.pick(found)


def random_block_past(gen: Builder, edge: UntakenEdge) -> Block:
    """The end of a short walk from the branch, through live blocks in which its operand is known."""
    block = gen.module.blocks[edge.source]
    while True:
        onward = [
            later
            for later in block.successors
            if later.id not in gen.facts.dead_blocks and edge.is_known_in(gen.state, later)
        ]
        if block.id != edge.source and (not onward or gen.chance(0.3)):
            return block
        block = gen.pick(onward)
