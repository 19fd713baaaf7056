"""More cases for a switch.

A case that falls through must stand just before the case that it falls to, and only one may fall to each. A default
without a literal of its own stands nowhere, so a case that falls to it stands before the one that it falls to in turn.
"""

from __future__ import annotations

from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.constructs import foreign_merges, merge_block, nest_of
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow.selectors import CaseKey
from spvmorph.transforms.kinds.control_flow.split_block import cut_before
from spvmorph.transforms.kinds.control_flow.switches import MAKES_SWITCHES, Switch, fall_into, find_switch
from spvmorph.transforms.record import ref
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import pieces
from spvmorph.transforms.vocabulary.editor import Editor, FlowStep
from spvmorph.transforms.vocabulary.joining import bypassed_values
from spvmorph.transforms.vocabulary.speculation import divergence_hazard


class NewCase(NamedTuple):
    switch: Switch
    target: Block
    position: int
    bypassed: list[Inst]


def _never_selects(state: State, selector: int, bits: int) -> bool:
    inst = state.defs[selector]
    choices = inst.args[1:] if inst.op == op.Select else [selector]
    return not any(map(state.facts.is_irrelevant, [selector, *choices])) and all(
        types.constant_bits(state.module, choice) not in (None, bits) for choice in choices
    )


def _switch_lacking(state: State, label: int, key: CaseKey) -> Switch | None:
    switch = find_switch(state, label)
    return switch if switch and all(bits != key.bits(switch.width) for bits, _ in switch.cases) else None


def _positions(switch: Switch, arm: Block | None) -> list[int]:
    return [at for at, (_, target) in enumerate(switch.cases) if target is arm]


def _place_before(switch: Switch, arm: Block | None) -> int:
    if arm and not _positions(switch, arm):
        arm = switch.falls_to(arm)
    return (_positions(switch, arm) or [len(switch.cases)])[0]


def _random_switch(gen: Builder) -> Switch:
    switch = find_switch(gen.state, gen.instruction(op.Switch).home.id)
    if switch is None:
        raise NoSiteError
    return switch


class AddSwitchCase(
    FlowStep[NewCase], number=1033, attempts=4, opens=("store", "function_call", "nest_exit"), needs=MAKES_SWITCHES
):
    """Adds an empty case that falls through, breaks, or leaves for the loop around the switch.

    Unless the selector is seen never to have its key, it must lead where the default does.
    """

    header: int = ref(3)
    key: CaseKey = ref(4)
    target: int = ref(5)

    def plan(self, state: State) -> NewCase | None:
        switch, target = _switch_lacking(state, self.header, self.key), state.module.blocks.get(self.target)
        if switch is None or target is None:
            return None
        if not self._is_dead(state, switch) and (
            target is not switch.default
            or divergence_hazard(state, [inst for arm in switch.arms.values() for inst in arm.insts])
        ):
            return None
        if target in switch.arms:
            is_free = pieces.entries(target) == [switch.header] and not target.is_loop_header
            return NewCase(switch, target, _place_before(switch, target), []) if is_free else None
        if target is switch.default and not target.is_loop_header:
            return NewCase(switch, target, len(switch.cases), [])
        if target not in (merge_block(switch.header), *pieces.loop_exits(switch.header)):
            return None
        bypassed = bypassed_values(state, switch.header, target)
        return None if bypassed is None else NewCase(switch, target, len(switch.cases), bypassed)

    def _is_dead(self, state: State, switch: Switch) -> bool:
        return _never_selects(state, switch.selector, self.key.bits(switch.width))

    def apply(self, state: State) -> None:
        switch, target, position, bypassed = self.planned(state)
        header, cases = switch.header, switch.cases[:]
        code = Editor(state, self, header.terminator)
        case = code.dead_block_after(header) if self._is_dead(state, switch) else code.block_after(header)
        if target in header.successors:
            fall_into(code, header, case, target)
        else:
            code.feed_phis(target, case, bypassed)
            code.jump(case, target)
        cases.insert(position, (self.key.bits(switch.width), case))
        code.switch(header, switch.selector, switch.default, cases)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        switch = _random_switch(gen)
        key, target = CaseKey.random(gen, switch.width), switch.default
        if _never_selects(gen.state, switch.selector, key.bits(switch.width)):
            target = gen.pick([*switch.arms, merge_block(switch.header), *pieces.loop_exits(switch.header)])
        gen.take(cls([], [], switch.header.id, key, target.id))


class AddFallThrough(FlowStep[NewCase], number=1034, attempts=3, opens=("add_switch_case",), needs=MAKES_SWITCHES):
    """Puts a label that is never selected in the middle of a case, whose first half then falls through to it."""

    header: int = ref(3)
    key: CaseKey = ref(4)
    block: int = ref(5)

    def plan(self, state: State) -> NewCase | None:
        switch, block = _switch_lacking(state, self.header, self.key), state.module.blocks.get(self.block)
        if switch is None or block is None or not _never_selects(state, switch.selector, self.key.bits(switch.width)):
            return None
        arm = next((arm for arm, piece in switch.arms.items() if block in piece.blocks), block)
        if arm is block or nest_of(block).construct is not switch.header or foreign_merges(block):
            return None
        exits = [merge_block(switch.header), *pieces.loop_exits(switch.header)]
        first_half = pieces.enclosed(arm, [block, *exits])
        own = _positions(switch, arm)
        if first_half is None or not first_half.blocks.keys() >= set(block.predecessors):
            return None
        # Code after the label must not bring together invocations that the first half has parted.
        if len(block.predecessors) != 1 or (own and own[-1] - own[0] >= len(own)):
            return None
        bypassed = bypassed_values(state, switch.header, block)
        position = own[-1] + 1 if own else _place_before(switch, arm)
        if not own and not switch.falls_to(arm) and len(pieces.entries(arm)) > 1:
            position = _positions(switch, next(other for other in switch.arms if switch.falls_to(other) is arm))[-1] + 1
        return None if bypassed is None else NewCase(switch, block, position, bypassed)

    def apply(self, state: State) -> None:
        switch, block, position, bypassed = self.planned(state)
        code, cases = Editor(state, self, block.terminator), switch.cases[:]
        code.feed_phis(block, switch.header, bypassed)
        cases.insert(position, (self.key.bits(switch.width), block))
        code.switch(switch.header, switch.selector, switch.default, cases)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        switch = _random_switch(gen)
        key = CaseKey.random(gen, switch.width)
        if _never_selects(gen.state, switch.selector, key.bits(switch.width)):
            blocks = list(gen.pick(list(switch.arms.values())).blocks)
            block = gen.pick_where(blocks, lambda block: nest_of(block).construct is switch.header)
            gen.take(cls([], [], switch.header.id, key, cut_before(gen, gen.site(block)).id))
