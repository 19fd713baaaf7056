"""Stretches of structured control flow with one way in."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from spvmorph.ir.constructs import continue_target, foreign_merges, merge_block, nest_of, structural_successors
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import ExecutionModel
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.placement import is_reachable
from spvmorph.transforms.vocabulary.speculation import divergence_hazard

_MAX_BLOCKS = 96
# Translators nest a level or two of braces for each construct, and their languages limit that.
MAX_DEPTH = 12


class Piece(NamedTuple):
    # In the order of the walk; the first is the way in.
    blocks: dict[Block, None]
    # The stops that it leads to.
    escapes: list[Block]

    @property
    def insts(self) -> list[Inst]:
        return [inst for block in self.blocks for inst in block.insts]


def enclosed(first: Block, stops: Collection[Block], last: Block | None = None) -> Piece | None:
    """All that `first` leads to, short of `stops` and up to `last`, if that is whole constructs entered only there."""
    blocks, escapes, pending = {first: None}, [], [first]
    for block in pending:
        for target in () if block is last else structural_successors(block):
            if target in stops:
                escapes.append(target)
            elif target not in blocks:
                if len(blocks) == _MAX_BLOCKS or any(merge.block not in blocks for merge in foreign_merges(target)):
                    return None
                blocks[target] = None
                pending.append(target)
    is_closed = all(source in blocks for block in pending[1:] for source in block.predecessors)
    return Piece(blocks, list(dict.fromkeys(escapes))) if is_closed else None


class Span(NamedTuple):
    first: Block
    # It ends in a plain branch.
    last: Block
    piece: Piece


def find_span(state: State, first_label: int, last_label: int, may_leave_loop: bool = False) -> Span | None:
    first, last = live_block(state, first_label), live_block(state, last_label)
    if first is None or last is None or first.function is not last.function or first is first.function.blocks[0]:
        return None
    nest, last_nest = nest_of(first), nest_of(last)
    if last.merge or last.terminator.op != op.Branch or nest.depth >= MAX_DEPTH:
        return None
    if nest.construct is not last_nest.construct or nest.in_continue != last_nest.in_continue:
        return None
    piece = enclosed(first, loop_exits(first) if may_leave_loop else (), last)
    if piece is None or last not in piece.blocks or last.successors[0] in piece.blocks:
        return None
    return Span(first, last, piece) if _may_be_nested(state, piece) else None


def _may_be_nested(state: State, piece: Piece) -> bool:
    """A wrapper parts no invocations, but interlocks, and other stages' barriers, must stand outside all constructs."""
    is_lenient = rules.stages(state) <= {ExecutionModel.GLCompute, ExecutionModel.Fragment}
    if is_lenient and not state.module.by_opcode.get(op.BeginInvocationInterlockEXT):
        return True
    return not divergence_hazard(state, piece.insts)


def live_block(state: State, label: int) -> Block | None:
    block = state.module.blocks.get(label)
    return block if block and is_reachable(block) else None


def entries(block: Block) -> list[Block]:
    """Its predecessors, less a loop's back edge."""
    if not block.is_loop_header:
        return block.predecessors
    return [source for source in block.predecessors if source is not block and nest_of(source).loop is not block]


def loop_exits(block: Block) -> list[Block]:
    """Where a break and a continue lead from the block, or from a selection that it heads."""
    nest = nest_of(block)
    if nest.loop is None or nest.in_continue:
        return []
    return [way for way in (merge_block(nest.loop), continue_target(nest.loop)) if len(foreign_merges(way)) == 1]
