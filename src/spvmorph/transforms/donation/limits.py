"""What add_function itself does to a live-safe function: it limits loops, clamps indices and turns exits to returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Block, Inst
from spvmorph.ir.opcodes import PLAIN_CHAINS
from spvmorph.transforms.donation.draft import Draft, assemble, loose_dominance
from spvmorph.transforms.record import Pairs, Record, ref, spare
from spvmorph.transforms.state import State


class LoopLimiterInfo(Record):
    loop_header_id: int = ref(1)
    load_id: int = spare(2)
    increment_id: int = spare(3)
    compare_id: int = spare(4)
    logical_op_id: int = spare(5)
    # What the merge block's phis take along the new edge, where the back edge was unconditional.
    phi_ids: Sequence[int] = ref(6, "phi_id")


class AccessChainClampingInfo(Record):
    access_chain_id: int = ref(1)
    # Two fresh ids for each index.
    compare_and_select_ids: Pairs = spare(2)

    def fresh_ids(self) -> list[int]:
        return [fresh_id for pair in self.compare_and_select_ids for fresh_id in pair]


class CannotLimitError(Exception):
    """The step or the module lacks something that the limits need."""


def _need(found: int) -> int:
    if not found:
        raise CannotLimitError
    return found


class Limited(Protocol):
    """The fields of an `add_function` step that say how its function is made live-safe."""

    loop_limiter_variable_id: int
    loop_limit_constant_id: int
    loop_limiter_info: Sequence[LoopLimiterInfo]
    kill_unreachable_return_value_id: int
    clamping_info: Sequence[AccessChainClampingInfo]


class Limits:
    """The edits for a valid draft. Each constant is the first of its value, even if that one is irrelevant."""

    def __init__(self, state: State, step: Limited, draft: Draft) -> None:
        self._module, self._step, self._draft = state.module, step, draft
        self._before: dict[Inst, list[Inst]] = {}
        self._instead: dict[Inst, Inst] = {}
        # The constants whose values the limits rest on.
        self.bounds: list[int] = []
        # Whether some loop or index is left unlimited all the same.
        self.has_gap = False
        if any(inst.op == op.LoopMerge for inst in draft.insts):
            self._limit_loops()
        clamps = {info.access_chain_id: info for info in reversed(step.clamping_info)}
        for inst in draft.insts:
            if inst.op in PLAIN_CHAINS:
                self._clamp(inst, clamps.get(inst.id))
            elif inst.op in (op.Kill, op.Unreachable):
                self._return_instead(inst)
            elif inst.op == op.FunctionCall:
                _need(inst.args[0] in state.facts.livesafe_functions)

    def applied(self) -> list[Inst]:
        """The function's instructions, with the limits in."""
        before, instead = self._before, self._instead
        return [edited for inst in self._draft.insts for edited in (*before.get(inst, ()), instead.get(inst, inst))]

    def _definition(self, value: int) -> Inst:
        inst = self._draft.defs.get(value) or self._module.defs.get(value)
        if inst is None:
            raise CannotLimitError
        return inst

    def _limit_loops(self) -> None:
        """All of the function's loops share one counter, so nesting them does not multiply the work."""
        module, step = self._module, self._step
        limit = self._definition(step.loop_limit_constant_id)
        _need(limit.op == op.Constant and module.defs[limit.type].op == op.TypeInt)
        _need(types.width(module, limit.type) == 32 and module.find(op.TypeBool, 0))
        uint = _need(module.find(op.TypeInt, 0, 32, 0))
        zero, one = (_need(module.find(op.Constant, uint, number)) for number in (0, 1))
        pointers = module.declared.get((op.TypePointer, 0, StorageClass.Function, uint))
        # Of several equal pointer types, spirv-fuzz takes the last.
        pointer = _need(pointers[-1].id if pointers else 0)
        self.bounds += [limit.id, one]
        ordered = assemble(self._draft.insts).blocks
        counter = Inst(op.Variable, pointer, _need(step.loop_limiter_variable_id), [StorageClass.Function, zero])
        self._before[ordered[0].insts[0]] = [counter]
        blocks = {block.id: block for block in ordered}
        dominance = loose_dominance(ordered[0], blocks)
        back_edges = {
            label: block
            for block in reversed(ordered)
            for label in block.successor_ids
            if dominance.dominates(blocks[label], block)
        }
        infos = {info.loop_header_id: info for info in reversed(step.loop_limiter_info)}
        for header in ordered:
            if header.is_loop_header and header.id in back_edges:
                merge = blocks[header.insts[-2].args[0]]
                _need(dominance.dominates(header, merge) and header.id in infos)
                self._limit_loop(header, back_edges[header.id], merge, infos[header.id], uint, one)

    def _limit_loop(
        self, header: Block, back_edge: Block, merge: Block, info: LoopLimiterInfo, uint: int, one: int
    ) -> None:
        counter, boolean = self._step.loop_limiter_variable_id, self._module.find(op.TypeBool, 0)
        branch = back_edge.terminator
        _need(branch.op != op.Switch and info.load_id and info.increment_id and info.compare_id)
        leaves_if_true = branch.op == op.Branch or branch.args[1] == merge.id
        comparison = op.UGreaterThanEqual if leaves_if_true else op.ULessThan
        added = self._before.setdefault(back_edge.merge or branch, [])
        added += [
            Inst(op.Load, uint, info.load_id, [counter]),
            Inst(op.IAdd, uint, info.increment_id, [info.load_id, one]),
            Inst(op.Store, 0, 0, [counter, info.increment_id]),
            Inst(comparison, boolean, info.compare_id, [info.load_id, self._step.loop_limit_constant_id]),
        ]
        if branch.op == op.BranchConditional:
            connective = op.LogicalOr if leaves_if_true else op.LogicalAnd
            added.append(Inst(connective, boolean, _need(info.logical_op_id), [branch.args[0], info.compare_id]))
            self._instead[branch] = Inst(branch.op, 0, 0, [info.logical_op_id, *branch.args[1:]])
            self.has_gap |= merge.id not in branch.args[1:3]
            return
        self._instead[branch] = Inst(op.BranchConditional, 0, 0, [info.compare_id, merge.id, header.id])
        _need(len(info.phi_ids) >= len(merge.phis))
        for phi, value in zip(merge.phis, info.phi_ids, strict=False):
            _need(self._definition(value).type == phi.type)
            self._instead[phi] = Inst(op.Phi, phi.type, phi.id, [*phi.args, value, back_edge.id])

    def _return_instead(self, terminator: Inst) -> None:
        result_type, value = self._draft.insts[0].type, self._step.kill_unreachable_return_value_id
        if self._module.defs[result_type].op == op.TypeVoid:
            self._instead[terminator] = Inst(op.Return, 0, 0, [])
        else:
            _need(self._definition(value).type == result_type)
            self._instead[terminator] = Inst(op.ReturnValue, 0, 0, [value])

    def _clamp(self, chain: Inst, info: AccessChainClampingInfo | None) -> None:
        module, args = self._module, chain.args[:]
        if info is None or len(info.compare_and_select_ids) != len(args) - 1:
            raise CannotLimitError
        composite = _need(types.pointee(module, self._definition(args[0]).type))
        for position, (compare_id, select_id) in enumerate(info.compare_and_select_ids, 1):
            index, count = self._definition(args[position]), types.part_count(module, composite)
            if index.op == op.Constant and index.args[0] < count:
                if types.element_type(module, composite):
                    self.bounds.append(index.id)
                composite = types.part_type(module, composite, index.args[:1])
                continue
            composite = _need(types.element_type(module, composite))
            last = _need(module.find(op.Constant, index.type, count - 1 & 0xFFFFFFFF))
            self.bounds.append(last)
            self.has_gap |= count == 0
            self._before.setdefault(chain, []).extend([
                Inst(op.ULessThanEqual, _need(module.find(op.TypeBool, 0)), _need(compare_id), [index.id, last]),
                Inst(op.Select, index.type, _need(select_id), [compare_id, index.id, last]),
            ])  # fmt: skip
            args[position] = select_id
        self._instead[chain] = Inst(chain.op, chain.type, chain.id, args)
