"""Reading a switch, and kinds that spell one another way."""

from __future__ import annotations

from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.constructs import foreign_merges, merge_block
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow.selectors import CaseKey, SelectorType
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import pieces
from spvmorph.transforms.vocabulary.edges import add_phi_inputs, phi_inputs
from spvmorph.transforms.vocabulary.editor import Cases, Editor, FlowStep

WORKS_ON_SWITCHES = ("add_switch_case", "add_fall_through", "rekey_switch", "nest_exit", "obfuscate_constants")
MAKES_SWITCHES = ("conditional_to_switch", "wrap_in_switch")
_MAX_CASES = 24


class Switch(NamedTuple):
    header: Block
    selector: int
    width: int
    default: Block
    cases: Cases
    # Each target but the merge block, and its case construct.
    arms: dict[Block, pieces.Piece]

    def falls_to(self, arm: Block) -> Block | None:
        return next((target for target in self.arms[arm].escapes if target in self.arms), None)


def find_switch(state: State, label: int) -> Switch | None:
    header = pieces.live_block(state, label)
    if header is None or header.terminator.op != op.Switch or len(header.terminator.refs) > _MAX_CASES + 2:
        return None
    module, merge, args = state.module, merge_block(header), header.terminator.args
    width = types.width(module, types.type_of(module, args[0]))
    cases = [
        ((args[at - 2] | args[at - 1] << 32) if width == 64 else args[at - 1] % (1 << width), module.blocks[args[at]])
        for at in header.terminator.refs[2:]
    ]
    targets, arms = [target for target in header.successors if target is not merge], {}
    exits = [merge, *pieces.loop_exits(header)]
    for target in targets:
        arm = pieces.enclosed(target, {*targets, *exits} - {target})
        if arm is None or foreign_merges(target):
            return None
        arms[target] = arm
    is_plain = len(foreign_merges(merge)) == 1
    return Switch(header, args[0], width, module.blocks[args[1]], cases, arms) if is_plain else None


def fall_into(code: Editor, header: Block, source: Block, arm: Block) -> Block:
    """Lead a new block to a target of the switch, as the header leads there. Gives the block that opens it now."""
    if arm.is_loop_header:
        arm = code.on_edge(header, arm)
    add_phi_inputs(code.module, arm, source.id, [phi_inputs(phi)[header] for phi in arm.phis])
    code.jump(source, arm)
    return arm


class SwitchToConditionals(FlowStep[Switch], number=1031, attempts=1, needs=MAKES_SWITCHES, share=0.3):
    """Turns a switch's cases into a run of ifs that each break out of it."""

    header: int = ref(3)

    def plan(self, state: State) -> Switch | None:
        switch = find_switch(state, self.header)
        if switch is None or any(map(switch.falls_to, switch.arms)):
            return None
        return switch if any(target is not switch.default for _, target in switch.cases) else None

    def apply(self, state: State) -> None:
        switch = self.planned(state)
        header = switch.header
        code = Editor(state, self, header.terminator)
        arms = {arm: arm if arm in switch.arms else code.on_edge(header, arm) for arm in header.successors}
        default = arms.pop(switch.default)
        first = test = code.block_after(header)
        for target, arm in arms.items():
            matches = [code.at(test).compare(op.IEqual, switch.selector, k) for k, to in switch.cases if to is target]
            condition = matches[0]
            for match in matches[1:]:
                condition = code.emit(op.LogicalOr, code.type(op.TypeBool), condition, match)
            following = code.block_after(test)
            code.fork(test, condition, arm, following)
            code.head_selection(test, following)
            state.module.redirect_phis(arm, header.id, test.id)
            test = following
        code.jump(test, default)
        state.module.redirect_phis(default, header.id, test.id)
        code.switch(header, switch.selector, first, [])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls([], [], gen.instruction(op.Switch).home.id))


class RekeySwitch(FlowStep[Switch], number=1032, attempts=1, needs=MAKES_SWITCHES, share=0.4):
    """Widens a switch's selector, shifts it left and adds to it, and changes the literals to match."""

    header: int = ref(3)
    selector_type: SelectorType = ref(4)
    shift: int = literal(5)
    offset: CaseKey = ref(6)

    def plan(self, state: State) -> Switch | None:
        switch = find_switch(state, self.header) if self.selector_type.is_allowed(state) else None
        return switch if switch and 0 <= self.shift <= self.selector_type.width - switch.width else None

    def apply(self, state: State) -> None:
        switch = self.planned(state)
        code, width = Editor(state, self, switch.header.insts[-2]), self.selector_type.width
        type_id, selector, offset = self.selector_type.declared(code), switch.selector, self.offset.bits(width)
        if width > switch.width:
            selector = code.emit(op.UConvert, code.type(op.TypeInt, width, 0), selector)
        if self.shift:
            selector = code.emit(op.ShiftLeftLogical, type_id, selector, code.int32(self.shift))
        selector = code.emit(op.IAdd, type_id, selector, code.numbers(type_id, [offset]))
        cases = [((bits << self.shift) + offset, target) for bits, target in switch.cases]
        code.switch(switch.header, selector, switch.default, cases)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        branch, selector = gen.instruction(op.Switch), SelectorType.random(gen)
        room = max(0, selector.width - types.width(gen.module, types.type_of(gen.module, branch.args[0])))
        shift = gen.pick((0, room, gen.below(room + 1)))
        gen.take(cls([], [], branch.home.id, selector, shift, CaseKey.random(gen, selector.width)))
