"""Exits that are taken, from deep inside constructs."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir.constructs import must_reach_back_edge, nest_of
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block
from spvmorph.ir.opcodes import RETURNS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import Record, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import pieces
from spvmorph.transforms.vocabulary.edges import add_phi_inputs, drop_phi_inputs, phi_inputs
from spvmorph.transforms.vocabulary.editor import Editor, FlowStep

_LEVELS = ("IF", "IF_ELSE", "SWITCH_DEFAULT", "SWITCH_CASE", "LOOP")
_IF, _IF_ELSE, _SWITCH_DEFAULT, _SWITCH_CASE, _LOOP = range(len(_LEVELS))
_LEAVES_FUNCTION = RETURNS | {op.Kill, op.TerminateInvocation}
_OPENS = ("add_switch_case", "obfuscate_constants", "merge_function_returns", "inline_function", "store")


class ExitLevel(Record):
    construct: int = literal(1, choices=_LEVELS)


class NestExit(FlowStep[Block], number=1038, attempts=3, opens=_OPENS):
    """Buries a break, a continue or a return in selections, switches and loops, whose merge blocks are never reached.

    An if-else, a switch with only a default, and a loop leave theirs with no predecessor at all.
    """

    source: int = ref(3)
    # The loop's merge block or continue target, or 0 for the return or kill that ends `source`.
    target: int = ref(4)
    # Outermost first.
    levels: Sequence[ExitLevel] = ref(5)

    def plan(self, state: State) -> Block | None:
        source = pieces.live_block(state, self.source)
        if source is None or source.is_loop_header or must_reach_back_edge(source):
            return None
        if not 0 < len(self.levels) <= pieces.MAX_DEPTH - nest_of(source).depth:
            return None
        if not all(0 <= level.construct <= _LOOP - bool(self.target) for level in self.levels):
            return None
        if not self.target:
            return source if source.terminator.op in _LEAVES_FUNCTION else None
        is_exit = any(way.id == self.target for way in pieces.loop_exits(source))
        is_single = source.terminator.op != op.Switch and source.terminator.used_ids.count(self.target) == 1
        return source if is_exit and is_single else None

    def apply(self, state: State) -> None:
        source = self.planned(state)
        code, module = Editor(state, self, source.terminator), state.module
        outermost = self._lone_exit(code, source)
        opcode, args = outermost.terminator.op, outermost.terminator.args[:]
        target = module.blocks.get(self.target)
        values = [phi_inputs(phi)[outermost] for phi in target.phis] if target else []
        if target:
            drop_phi_inputs(module, target, outermost.id)
        block, leaving = outermost, []
        for level in self.levels:
            block, dead_ends = _open(code, block, level.construct)
            leaving += dead_ends
        for end in [block, *leaving]:
            module.rewrite(end.terminator, opcode, args[:])
            if target:
                add_phi_inputs(module, target, end.id, values)

    def _lone_exit(self, code: Editor, source: Block) -> Block:
        if not self.target:
            return code.module.split(source.terminator, code.fresh())
        others = [other for other in source.successors if other.id != self.target]
        if others and not source.merge:
            # A conditional branch goes without a merge instruction only while it is itself the exit.
            code.head_selection(source, code.on_edge(source, others[0]))
        return code.on_edge(source, code.module.blocks[self.target])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        if gen.module.by_opcode[op.LoopMerge] and gen.chance(0.75):
            target = gen.pick(gen.instruction(op.LoopMerge).args[:2])
            source = gen.pick_where(gen.module.blocks[target].predecessors, lambda block: not block.is_loop_header)
        else:
            source, target = gen.instruction(sorted(_LEAVES_FUNCTION)).home, 0
        levels = [ExitLevel(gen.below(_LOOP + (not target))) for _ in range(1 + gen.below(3))]
        gen.take(cls([], [], source.id, target, levels))


def _open(code: Editor, block: Block, level: int) -> tuple[Block, list[Block]]:
    """Start a construct at the block. Gives the block that runs inside it, and the dead ones that need a way out."""
    merge = code.dead_block_after(block) if level in (_IF, _SWITCH_CASE) else code.block_after(block)
    inner = code.block_after(block)
    if level == _LOOP:
        header, latch = code.block_after(block), code.block_after(inner)
        for source, target in ((block, header), (header, inner), (latch, header)):
            code.jump(source, target)
        code.head_loop(header, merge, latch)
        return inner, []
    other = code.dead_block_after(inner) if level == _IF_ELSE else merge
    if level == _SWITCH_DEFAULT:
        code.switch(block, code.int32(0, signed=True), inner, [])
    elif level == _SWITCH_CASE:
        code.switch(block, code.int32(1, signed=True), merge, [(1, inner)])
    else:
        code.fork(block, code.boolean(True), inner, other)
    code.head_selection(block, merge)
    return inner, [] if level == _SWITCH_DEFAULT else [other]
