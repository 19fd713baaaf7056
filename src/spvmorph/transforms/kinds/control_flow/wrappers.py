"""Constructs put round code that still runs once."""

from __future__ import annotations

from collections.abc import Collection

from spvmorph.ir.constructs import continue_target, foreign_merges, loops_around, must_reach_back_edge, nest_of
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow import spans
from spvmorph.transforms.kinds.control_flow.selectors import CaseKey, SelectorType
from spvmorph.transforms.kinds.control_flow.split_block import cut_before
from spvmorph.transforms.kinds.control_flow.switches import WORKS_ON_SWITCHES
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import pieces
from spvmorph.transforms.vocabulary.editor import Editor, FlowStep
from spvmorph.transforms.vocabulary.joining import escaping_values
from spvmorph.transforms.vocabulary.pieces import Span, find_span
from spvmorph.transforms.vocabulary.placement import block_end

_BREAK, _DO_WHILE, _COUNTED, _CONTINUING = range(4)
# Some drivers limit the turns of all a shader's loops together.
_MAX_LOOPS_AROUND = 3
_WORKS_ON_LOOPS = (
    "nest_exit", "add_dead_break", "add_dead_continue", "peel_loop", "unroll_loop", "rotate_loop", "wrap_in_switch",
    "obfuscate_constants",
)  # fmt: skip


def _ends_function(blocks: Collection[Block]) -> bool:
    return not all(block.successor_ids for block in blocks)


def _random_span(gen: Builder) -> tuple[int, int]:
    first, last = spans.pick_span(gen)
    if first is first.function.blocks[0] or (not first.is_loop_header and gen.chance(0.3)):
        rest = cut_before(gen, gen.site(first))
        first, last = rest, rest if last is first else last
    if last.merge or last.terminator.op != op.Branch:
        cut_before(gen, block_end(last))
    return first.id, last.id


class WrapInSwitch(FlowStep[Span], number=1035, attempts=3, opens=WORKS_ON_SWITCHES):
    """Makes code the one case of a switch on a constant. Its breaks and continues then cross the switch."""

    first: int = ref(3)
    last: int = ref(4)
    selector_type: SelectorType = ref(5)
    key: CaseKey = ref(6)
    # Otherwise it has a literal, and there is a default that is dead.
    is_default: bool = literal(7)

    def plan(self, state: State) -> Span | None:
        span = find_span(state, self.first, self.last, may_leave_loop=True)
        if span is None or not self.selector_type.is_allowed(state):
            return None
        return span if self.is_default or not must_reach_back_edge(span.first) else None

    def apply(self, state: State) -> None:
        span = self.planned(state)
        code, bits = Editor(state, self, span.last.terminator), self.key.bits(self.selector_type.width)
        header, merge = code.precede(span.first), code.on_edge(span.last, span.last.successors[0])
        selector = code.numbers(self.selector_type.declared(code), [bits])
        if self.is_default:
            code.switch(header, selector, span.first, [])
        else:
            code.switch(header, selector, code.dead_block_after(header), [(bits, span.first)])
        code.head_selection(header, merge)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        span, selector = _random_span(gen), SelectorType.random(gen)
        gen.take(cls([], [], *span, selector, CaseKey.random(gen, selector.width), gen.chance(0.65)))


class WrapInLoop(FlowStep[tuple[Span, list[Inst]]], number=1036, attempts=3, opens=_WORKS_ON_LOOPS):
    """Makes code the body, or the continue construct, of a loop that runs it once.

    The loop ends by a break, by `while (false)`, or by a count; in that form phis carry the code's values out.
    """

    first: int = ref(3)
    last: int = ref(4)
    form: int = literal(5, choices=("BREAK", "DO_WHILE", "COUNTED", "CONTINUING"))

    def plan(self, state: State) -> tuple[Span, list[Inst]] | None:
        span = find_span(state, self.first, self.last)
        if span is None or not 0 <= self.form <= _CONTINUING or loops_around(span.first) > _MAX_LOOPS_AROUND:
            return None
        if self.form == _CONTINUING and _ends_function(span.piece.blocks):
            return None
        escaping = escaping_values(state, span.piece.blocks) if self.form == _COUNTED else []
        return None if escaping is None else (span, escaping)

    def apply(self, state: State) -> None:
        (first, last, piece), escaping = self.planned(state)
        code = Editor(state, self, last.terminator)
        entry, merge = code.precede(first), code.on_edge(last, last.successors[0])
        header = code.on_edge(entry, first)
        latch = code.block_after(last) if self.form == _BREAK else code.on_edge(last, merge)
        if self.form in (_BREAK, _COUNTED):
            code.jump(latch, header)
        else:
            code.fork(latch, code.boolean(False), header, merge)
        if self.form == _COUNTED:
            turns, _ = code.counter(header, entry, latch)
            code.fork(header, code.at(header).compare(op.SLessThan, turns, 1), first, merge)
            for value in escaping:
                inputs = {entry: code.null(value.type), latch: value.id}
                code.carry(value, header, inputs, lambda place: place not in piece.blocks)
        continuing = code.on_edge(header, first) if self.form == _CONTINUING else latch
        code.head_loop(header, merge, continuing)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls([], [], *_random_span(gen), gen.below(_CONTINUING + 1)))


class GrowContinueConstruct(FlowStep[tuple[Block, Block]], number=1037, attempts=2, needs=("wrap_in_loop",)):
    """Starts a loop's continue construct earlier, so that it takes in the end of the body."""

    first: int = ref(3)

    def plan(self, state: State) -> tuple[Block, Block] | None:
        first = pieces.live_block(state, self.first)
        if first is None or len(pieces.loop_exits(first)) != 2:
            return None
        loop = nest_of(first).construct
        if loop is None or not loop.is_loop_header or len(sources := pieces.entries(continue_target(loop))) != 1:
            return None
        span = find_span(state, first.id, sources[0].id)
        return (loop, first) if span and not _ends_function(span.piece.blocks) else None

    def apply(self, state: State) -> None:
        loop, first = self.planned(state)
        code = Editor(state, self, first.terminator)
        # One block must not be both a merge block and a continue target.
        start = code.on_edge(code.precede(first), first) if foreign_merges(first) else first
        state.module.set_arg(loop.insts[-2], 1, start.id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        loop = gen.instruction(op.LoopMerge).home
        first, immediate = continue_target(loop), loop.function.dominance.immediate
        while immediate.get(first, loop) is not loop:
            first = immediate[first]
            if nest_of(first).construct is loop and gen.chance(0.4):
                break
        gen.take(cls([], [], first.id))
