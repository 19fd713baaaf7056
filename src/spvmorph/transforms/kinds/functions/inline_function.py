"""Putting a copy of a function in the place of a call."""

from __future__ import annotations

from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Function, Inst, instruction_count
from spvmorph.ir.opcodes import RETURNS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow import spans
from spvmorph.transforms.kinds.control_flow.split_block import cut_before
from spvmorph.transforms.record import Pairs, ref, spare
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.cloning import clone_block, id_map, ids_suffice, result_ids
from spvmorph.transforms.vocabulary.decorations import decoration_at_stake
from spvmorph.transforms.vocabulary.placement import belongs_in_entry_block, is_dead, is_reachable
from spvmorph.transforms.vocabulary.planned import PlannedStep
from spvmorph.transforms.vocabulary.regions import headers_around, loop_around
from spvmorph.transforms.vocabulary.replaceable import agreement_hazard


class Inlining(NamedTuple):
    call: Inst
    callee: Function
    # The callee's blocks that leave it.
    ends: list[Block]
    # The callee's ids, less its parameters and its first label.
    originals: list[int]


class InlineFunction(
    PlannedStep[Inlining],
    number=69,
    attempts=3,
    opens=("outline_function", "merge_blocks"),
    needs=("outline_function",),
):
    """Puts a copy of the callee in the place of a call that ends its block."""

    call: int = ref(1, "function_call_id")
    new_ids: Pairs = spare(2, "result_id_map")

    def plan(self, state: State) -> Inlining | None:
        call = state.defs.get(self.call)
        plan = _inlining(state, call) if call and call.op == op.FunctionCall and _ends_block(call) else None
        if plan is None or not ids_suffice(state, self.new_ids, plan.originals):
            return None
        new_ids = dict(self.new_ids)
        renames_parameter = any(param.id in new_ids for param in plan.callee.params)
        return plan if not renames_parameter and state.are_fresh(new_ids.values()) else None

    def is_unusual(self, state: State, plan: Inlining) -> bool:
        call, callee, ends, _ = plan
        module, home = state.module, call.home
        if len(ends) != 1 or ends[0].terminator.op not in RETURNS or any(headers_around(ends[0])):
            return True
        if len(callee.blocks) > 1:
            position = home.function.blocks.index
            if position(home.successors[0]) < position(home) or not is_reachable(home):
                return True
        for inst in callee.blocks[0].insts:
            if inst.op == op.Variable:
                if inst.id in module.decorations and not rules.is_plain(state, types.pointee(module, inst.type)):
                    return True
            elif belongs_in_entry_block(module, inst):
                return True
        return ends[0].terminator.op == op.ReturnValue and not rules.is_plain(state, call.type)

    def hazard(self, state: State) -> str | None:
        call, callee, _, originals = self.planned(state)
        if is_dead(state, call):
            return None
        for param, argument in zip(callee.params, call.args[1:], strict=True):
            if reason := agreement_hazard(state, param.id, argument):
                return reason
        stale = next((inst for inst in callee.blocks[0].insts if _needs_resetting(state, inst)), None)
        if stale and loop_around(call.home):
            return f"%{stale.id} would be initialised once, not on each turn of the loop"
        return decoration_at_stake(state, [call.id, *originals])

    def apply(self, state: State) -> None:
        call, callee, ends, originals = self.planned(state)
        module, home = state.module, call.home
        caller, onward, successor = home.function, home.terminator, home.successors[0]
        new_ids = id_map(state, self.new_ids, originals) | {callee.blocks[0].id: home.id}
        new_ids.update(zip(result_ids(callee.params), call.args[1:], strict=True))
        first, *others = [clone_block(block, new_ids) for block in callee.blocks]

        returning = next((new_ids[end.id] for end in ends if end.terminator.op in RETURNS), 0)
        last = next((block for block in (first, *others) if block.id == returning), None)
        result = last.terminator.args if last else []
        if last:
            last.insts[-1] = Inst(op.Branch, 0, 0, [successor.id])

        *body, leaving = first.insts
        module.insert(caller.blocks[0], 0, *[inst for inst in reversed(body) if inst.op == op.Variable])
        position = caller.blocks.index(successor)
        for offset, block in enumerate(others):
            module.insert_block(caller, position + offset, block)
        if result:
            module.strip_remarks(call.id)
            module.rewrite(call, op.CopyObject, result)
            if last and last is not first:
                module.move(call, last, len(last.insts) - 1)
        else:
            module.remove(call)
        module.insert_before(call if call.block is home else onward, *[inst for inst in body if inst.op != op.Variable])
        module.rewrite(onward, leaving.op, leaving.args)
        if last:
            module.redirect_phis(successor, home.id, last.id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        call = gen.instruction(op.FunctionCall)
        callee = gen.module.function_by_id[call.args[0]]
        is_small = instruction_count(callee.blocks) <= 2 * spans.MAX_INSTRUCTIONS
        if is_small and (plan := _inlining(gen.state, call)):
            if not _ends_block(call):
                cut_before(gen, call.home.insts[call.home.insts.index(call) + 1])
            gen.take(cls(call.id, spans.fresh_pairs(gen, plan.originals)))


def _ends_block(call: Inst) -> bool:
    return call.home.insts[-2] is call and call.home.terminator.op == op.Branch


def _inlining(state: State, call: Inst) -> Inlining | None:
    """Unless the callee may return early, kill or be unreachable, or a void result has a use."""
    module = state.module
    callee = module.function_by_id[call.args[0]]
    if not callee.blocks or (state.defs[call.type].op == op.TypeVoid and module.users.get(call.id)):
        return None
    ends = [block for block in callee.blocks if not block.successor_ids]
    reached = list(filter(is_reachable, ends))
    for end in ends:
        opcode = end.terminator.op
        if opcode in (op.Kill, op.Unreachable) or (opcode in RETURNS and reached != [end]):
            return None
    labels = [block.id for block in callee.blocks[1:]]
    return Inlining(
        call, callee, ends, labels + [inst.id for block in callee.blocks for inst in block.insts if inst.id]
    )


def _needs_resetting(state: State, inst: Inst) -> bool:
    """Whether it is a variable that may be both changed and read for its initial value."""
    if inst.op != op.Variable or len(inst.args) < 2 or inst.id in state.facts.irrelevant_pointees:
        return False
    users = [user for user, _ in state.module.uses(inst.id)]
    if all(user.op == op.Load for user in users):
        return False
    firsts = [next(first for first in block.insts if first in users) for block in {user.home for user in users}]
    return any(first.op != op.Store for first in firsts)
