"""Switches made from conditionals."""

from __future__ import annotations

from spvmorph.ir.constructs import foreign_merges, merge_block, must_reach_back_edge
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow.selectors import CaseKey, SelectorType
from spvmorph.transforms.kinds.control_flow.split_block import cut_before
from spvmorph.transforms.kinds.control_flow.switches import WORKS_ON_SWITCHES, fall_into
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import pieces
from spvmorph.transforms.vocabulary.editor import Editor, FlowStep
from spvmorph.transforms.vocabulary.placement import block_end
from spvmorph.transforms.vocabulary.planned import Plan
from spvmorph.transforms.vocabulary.speculation import divergence_hazard

_TRUE_ARM, _FALSE_ARM, _DEAD_FALL_THROUGH, _DEAD_END = range(4)
_FIRST, _SECOND, _NEITHER = range(3)


class _FromConditional(FlowStep[Plan]):
    """The condition picks one of two keys, on which the switch turns."""

    header: int = ref(3)
    selector_type: SelectorType = ref(4)
    true_key: CaseKey = ref(5)
    false_key: CaseKey = ref(6)

    def keys(self) -> list[int]:
        return [key.bits(self.selector_type.width) for key in (self.true_key, self.false_key)]

    def conditional(self, state: State) -> Block | None:
        """The header, if its arms stay apart and leave only as a case may."""
        header = pieces.live_block(state, self.header)
        if header is None or not header.merge or header.is_loop_header or header.terminator.op != op.BranchConditional:
            return None
        if not self.selector_type.is_allowed(state) or len(set(self.keys())) != 2 or len(header.successors) != 2:
            return None
        exits = [merge_block(header), *pieces.loop_exits(header)]
        are_apart = all(
            arm in exits
            or (pieces.entries(arm) == [header] and not foreign_merges(arm) and pieces.enclosed(arm, exits))
            for arm in header.successors
        )
        return header if are_apart and len(foreign_merges(exits[0])) == 1 else None

    def selector(self, code: Editor, header: Block) -> int:
        type_id = self.selector_type.declared(code)
        choices = [code.numbers(type_id, [key]) for key in self.keys()]
        return code.at(header).emit(op.Select, type_id, header.terminator.args[0], *choices)


def _random_conditional(gen: Builder) -> Block:
    merges = gen.module.by_opcode[op.SelectionMerge]
    return gen.pick_where(merges, lambda merge: merge.home.terminator.op != op.Switch).home


def _random_keys(gen: Builder) -> tuple[SelectorType, CaseKey, CaseKey]:
    selector = SelectorType.random(gen)
    return selector, CaseKey.random(gen, selector.width), CaseKey.random(gen, selector.width)


class ConditionalToSwitch(_FromConditional[Block], number=1030, attempts=3, opens=WORKS_ON_SWITCHES):
    """Turns an if-else into a switch on one of two numbers, so that its breaks and continues cross the switch."""

    default: int = literal(7, choices=("TRUE_ARM", "FALSE_ARM", "DEAD_FALL_THROUGH", "DEAD_END"))

    def plan(self, state: State) -> Block | None:
        header = self.conditional(state) if 0 <= self.default <= _DEAD_END else None
        return None if header and self.default == _DEAD_END and must_reach_back_edge(header) else header

    def apply(self, state: State) -> None:
        header = self.planned(state)
        code = Editor(state, self, header.terminator)
        # A case must be a block of the switch's own, and so must what a case falls into.
        outside = [*pieces.loop_exits(header), *[merge_block(header)] * (self.default == _DEAD_FALL_THROUGH)]
        arms = [code.on_edge(header, arm) if arm in outside else arm for arm in header.successors]
        selector, cases = self.selector(code, header), list(zip(self.keys(), arms, strict=True))
        default = cases.pop(self.default)[1] if self.default <= _FALSE_ARM else code.dead_block_after(header)
        if self.default == _DEAD_FALL_THROUGH:
            cases[1] = cases[1][0], fall_into(code, header, default, arms[1])
        code.switch(header, selector, default, cases)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls([], [], _random_conditional(gen).id, *_random_keys(gen), gen.below(_DEAD_END + 1)))


class ConditionalToFallThrough(_FromConditional[pieces.Span], number=1043, attempts=2, opens=WORKS_ON_SWITCHES):
    """Turns `if (c) first; second` into a switch whose first case falls through to the second. Both are selected."""

    # Where `second` ends.
    last: int = ref(7)
    default: int = literal(8, choices=("FIRST", "SECOND", "DEAD_END"))

    def plan(self, state: State) -> pieces.Span | None:
        header = self.conditional(state) if 0 <= self.default <= _NEITHER else None
        if header is None or (second := merge_block(header)) not in header.successors or second.is_loop_header:
            return None
        span = pieces.find_span(state, second.id, self.last, may_leave_loop=True)
        # Invocations meet again at a merge block, but need not where a case is fallen into.
        if span is None or divergence_hazard(state, span.piece.insts):
            return None
        is_inside = not any(arm in pieces.loop_exits(header) for arm in header.successors)
        return span if is_inside and not (self.default == _NEITHER and must_reach_back_edge(header)) else None

    def apply(self, state: State) -> None:
        span = self.planned(state)
        header = state.module.blocks[self.header]
        code = Editor(state, self, header.terminator)
        selector = self.selector(code, header)
        cases = sorted(zip(self.keys(), header.successors, strict=True), key=lambda case: case[1] is span.first)
        default = code.dead_block_after(header) if self.default == _NEITHER else cases.pop(self.default)[1]
        state.module.set_arg(header.insts[-2], 0, code.on_edge(span.last, span.last.successors[0]).id)
        code.switch(header, selector, default, cases)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        header = _random_conditional(gen)
        last = merge_block(header)
        if last not in header.successors or last.is_loop_header:
            return
        while last.merge and gen.chance():
            last = merge_block(last)
        if last.merge or last.terminator.op != op.Branch:
            cut_before(gen, block_end(last))
        gen.take(cls([], [], header.id, *_random_keys(gen), last.id, gen.below(_NEITHER + 1)))
