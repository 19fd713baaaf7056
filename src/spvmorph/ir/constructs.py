"""Structured control flow: which construct holds a block, and post-dominance."""

from __future__ import annotations

from spvmorph.ir.dominance import Dominance
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Function, Inst
from spvmorph.ir.opcodes import MERGES


class Nest:
    """The innermost constructs around a block, each named by its header. A header is outside its own."""

    __slots__ = ("construct", "depth", "in_continue", "loop", "switch")

    def __init__(
        self, construct: Block | None, loop: Block | None, switch: Block | None, in_continue: bool, depth: int
    ) -> None:
        self.construct = construct
        self.loop = loop
        # None if a loop lies between the block and the switch, since it cannot break out of both.
        self.switch = switch
        # Whether the block is in the continue construct of `loop`.
        self.in_continue = in_continue
        self.depth = depth


OUTERMOST = Nest(None, None, None, False, 0)


def _nests(function: Function) -> dict[Block, Nest]:
    blocks = function.module.blocks
    nests = {function.blocks[0]: OUTERMOST}
    pending = [function.blocks[0]]
    while pending:
        block = pending.pop()
        inner = outer = nests[block]
        # A header claims its merge block and continue target before any branch inside can.
        claims = []
        if merge := block.merge:
            claims.append((merge.args[0], outer))
            if merge.op == op.LoopMerge:
                inner = Nest(block, block, None, merge.args[1] == block.id, outer.depth + 1)
                claims.append((merge.args[1], Nest(block, block, None, True, outer.depth + 1)))
            else:
                switch = block if block.terminator.op == op.Switch else outer.switch
                inner = Nest(block, outer.loop, switch, outer.in_continue, outer.depth + 1)
        for label in block.successor_ids:
            claims.append((label, inner))
        for label, nest in claims:
            target = blocks[label]
            if target not in nests:
                nests[target] = nest
                pending.append(target)
    return nests


def nest_of(block: Block) -> Nest:
    """A block that neither branches nor merge instructions lead to counts as outermost."""
    return block.function.analysis(_nests).get(block, OUTERMOST)


def loops_around(block: Block) -> int:
    count, loop = 0, nest_of(block).loop
    while loop:
        count, loop = count + 1, nest_of(loop).loop
    return count


def must_reach_back_edge(block: Block) -> bool:
    """Whether a continue construct holds the block, at any depth. Nothing there may end the function."""
    nest = nest_of(block)
    while nest.loop and not nest.in_continue:
        nest = nest_of(nest.loop)
    return nest.in_continue


def merge_block(header: Block) -> Block:
    return header.function.module.blocks[header.insts[-2].args[0]]


def continue_target(loop_header: Block) -> Block:
    return loop_header.function.module.blocks[loop_header.insts[-2].args[1]]


def usual_exit(block: Block) -> int:
    """The label at which the block's construct goes on: a selection's merge, or a loop's continue target. Else 0."""
    nest = nest_of(block)
    if not nest.construct or (nest.in_continue and nest.construct is nest.loop):
        return 0
    return nest.construct.insts[-2].args[nest.construct is nest.loop]


def leaves_early(block: Block) -> bool:
    """Whether the block always breaks, continues or ends the function from inside a construct."""
    last, usual = block.terminator, usual_exit(block)
    if not usual or block.merge or len(block.successor_ids) > 1:
        return False
    if not block.successor_ids:
        return True
    target = block.function.module.blocks[block.successor_ids[0]]
    return last.op == op.Branch and target.id != usual and bool(foreign_merges(target))


def merges_naming(block: Block) -> list[Inst]:
    """The merge instructions that name the block, as merge block or as continue target."""
    return [user for user in block.function.module.users.get(block.id, ()) if user.op in MERGES]


def foreign_merges(block: Block) -> list[Inst]:
    """The merge instructions of other blocks that name this one."""
    return [merge for merge in merges_naming(block) if merge.block is not block]


def header_merging_at(block: Block) -> Block | None:
    return next((merge.block for merge in merges_naming(block) if merge.args[0] == block.id), None)


def loop_continuing_at(block: Block) -> Block | None:
    merges = merges_naming(block)
    return next((m.block for m in merges if m.op == op.LoopMerge and m.args[1] == block.id), None)


def structural_successors(block: Block) -> list[Block]:
    """Merge block, continue target, then branch targets: the edges that the specification's rules use."""
    merge, blocks = block.merge, block.function.module.blocks
    return [blocks[label] for label in (merge.used_ids if merge else []) + block.successor_ids]


def post_dominance(function: Function) -> Dominance:
    """Dominance seen from the blocks that leave the function. Ask through `function.analysis`."""
    sink = Block(0)
    exits = [block for block in function.blocks if not block.successor_ids]
    return Dominance(sink, lambda block: exits if block is sink else block.predecessors)
