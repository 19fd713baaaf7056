"""A whole new function, spelt out in the step."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from spvmorph.ir import types
from spvmorph.ir.calls import is_entry_point
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.donation.draft import Draft, assemble
from spvmorph.transforms.donation.excerpt import is_valid_addition
from spvmorph.transforms.donation.limits import AccessChainClampingInfo, CannotLimitError, Limits, LoopLimiterInfo
from spvmorph.transforms.donation.safety import danger_of
from spvmorph.transforms.record import literal, ref, spare
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.embedded import EmbeddedInstruction


class AddFunction(Step, number=32, attempts=1, opens=("function_call", "add_parameter", "merge_function_returns")):
    """Imports a function: as dead code, or live-safe, with its loops and indices bounded."""

    instructions: Sequence[EmbeddedInstruction] = ref(1, "instruction")
    is_livesafe: bool = literal(2)
    loop_limiter_variable_id: int = spare(3)
    loop_limit_constant_id: int = ref(4)
    loop_limiter_info: Sequence[LoopLimiterInfo] = ref(5)
    kill_unreachable_return_value_id: int = ref(6)
    clamping_info: Sequence[AccessChainClampingInfo] = ref(7, "access_chain_clamping_info")

    @cached_property
    def _draft(self) -> Draft:
        return Draft([embedded.unpacked() for embedded in self.instructions])

    def fresh_ids(self) -> list[int]:
        return list(filter(None, self._claimed_ids()))

    def _claimed_ids(self) -> list[int]:
        """Distinct, if the step is to apply; so at most one of the limits' ids may be left unset."""
        ids = [embedded.result_id for embedded in self.instructions if embedded.result_id]
        if self.is_livesafe:
            ids.append(self.loop_limiter_variable_id)
            for info in self.loop_limiter_info:
                ids += (info.load_id, info.increment_id, info.compare_id, info.logical_op_id)
            ids += [fresh_id for info in self.clamping_info for fresh_id in info.fresh_ids()]
        return ids

    def applies(self, state: State) -> bool:
        draft, claimed = self._draft, self._claimed_ids()
        if claimed.count(0) > 1 or not state.are_fresh(filter(None, claimed)):
            return False
        if state.replaying and not (draft.is_well_framed and _is_valid(state, draft)):
            return False
        draft.find_ids(state.module)
        if not self.is_livesafe:
            return True
        try:
            limited = Limits(state, self, draft).applied()
        except CannotLimitError:
            return False
        return not state.replaying or _is_valid(state, Draft(limited))

    def defect(self, state: State) -> str | None:
        insts = self._draft.insts
        calls_itself = any(inst.op == op.FunctionCall and inst.args[0] == insts[0].id for inst in insts)
        return "the function calls itself, so nothing could validly call it" if calls_itself else None

    def hazard(self, state: State) -> str | None:
        if not self.is_livesafe:
            return None
        also_used = [value for info in self.loop_limiter_info for value in info.phi_ids]
        also_used.append(self.kill_unreachable_return_value_id)
        return danger_of(state, self._draft, Limits(state, self, self._draft), also_used)

    def apply(self, state: State) -> None:
        module, facts, draft = state.module, state.facts, self._draft
        draft.find_ids(module)
        insts = Limits(state, self, draft).applied() if self.is_livesafe else draft.insts
        function = module.add_function(assemble([_twin(inst) for inst in insts]))
        if self.is_livesafe:
            facts.mark_livesafe(function.id)
        else:
            for block in function.blocks:
                facts.mark_dead(block.id)
        for inst in draft.insts:
            if inst.op in (op.Variable, op.FunctionParameter) and types.pointee(module, inst.type):
                facts.mark_irrelevant_pointee(inst.id)


def _twin(inst: Inst) -> Inst:
    twin = Inst(inst.op, inst.type, inst.id, inst.args[:])
    twin.refs = inst.refs
    return twin


def _is_valid(state: State, draft: Draft) -> bool:
    draft.find_ids(state.module)
    needed = draft.outside_ids()
    for value in needed:
        inst, callee = state.defs.get(value), state.module.function_by_id.get(value)
        if inst is None or inst.block or inst.op == op.FunctionParameter or (callee and is_entry_point(callee)):
            return False
    return is_valid_addition(state, draft.insts, needed)
