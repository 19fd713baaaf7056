"""The masks and weights that advise a compiler on control flow."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import FunctionControl, LoopControl, SelectionControl
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.rules import SPIRV_1_4
from spvmorph.transforms.vocabulary.sites import Site
from spvmorph.transforms.wire import UInt32Pair

_INLINING = (0, FunctionControl.Inline, FunctionControl.DontInline)
_FLATTENING = (0, SelectionControl.Flatten, SelectionControl.DontFlatten)
_UNROLLING = (0, LoopControl.Unroll, LoopControl.DontUnroll)
# These are promises about the code, so they may be dropped but never added.
_FUNCTION_PROMISES = FunctionControl.Pure | FunctionControl.Const
_COUNTED_LOOP_PROMISES = (
    LoopControl.DependencyLength,
    LoopControl.MinIterations,
    LoopControl.MaxIterations,
    LoopControl.IterationMultiple,
)
_LOOP_PROMISES = LoopControl.DependencyInfinite | sum(_COUNTED_LOOP_PROMISES)
_COUNTED_ADVICE = LoopControl.PeelCount | LoopControl.PartialCount


def _merge_of(state: State, label: int, opcode: int) -> Inst | None:
    block = state.module.blocks.get(label)
    merge = block.merge if block else None
    return merge if merge and merge.op == opcode else None


class SetFunctionControl(Step, number=17, attempts=4, final=True):
    """Changes a function's control mask."""

    function_id: int = ref(1)
    function_control: int = literal(2)

    def applies(self, state: State) -> bool:
        function = state.module.function_by_id.get(self.function_id)
        return (
            function is not None
            and self.function_control & ~_FUNCTION_PROMISES in _INLINING
            and not self.function_control & _FUNCTION_PROMISES & ~function.inst.args[0]
        )

    def apply(self, state: State) -> None:
        state.module.set_arg(state.defs[self.function_id], 0, self.function_control)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        function = gen.function()
        kept = function.inst.args[0] & _FUNCTION_PROMISES & gen.below(16)
        gen.take(cls(function.id, kept | gen.pick(_INLINING)))


class SetLoopControl(Step, number=16, attempts=6, final=True):
    """Changes a loop's control mask, peel count and partial count."""

    block_id: int = ref(1)
    loop_control: int = literal(2)
    peel_count: int = literal(3)
    partial_count: int = literal(4)

    def applies(self, state: State) -> bool:
        merge, mask = _merge_of(state, self.block_id, op.LoopMerge), self.loop_control
        if merge is None or mask & _LOOP_PROMISES & ~merge.args[2]:
            return False
        if mask & _COUNTED_ADVICE and (state.module.version < SPIRV_1_4 or mask & LoopControl.DontUnroll):
            return False
        return mask & ~_LOOP_PROMISES & ~_COUNTED_ADVICE in _UNROLLING and all(
            mask & bit or not count for bit, count in self._counts().items()
        )

    def _counts(self) -> dict[int, int]:
        return {LoopControl.PeelCount: self.peel_count, LoopControl.PartialCount: self.partial_count}

    def apply(self, state: State) -> None:
        merge = state.module.blocks[self.block_id].insts[-2]
        promised = [bit for bit in _COUNTED_LOOP_PROMISES if merge.args[2] & bit]
        counts = dict(zip(promised, merge.args[3:], strict=False)) | self._counts()
        literals = [count for bit, count in counts.items() if self.loop_control & bit]
        state.module.rewrite(merge, op.LoopMerge, [*merge.args[:2], self.loop_control, *literals])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        merge = gen.instruction(op.LoopMerge)
        mask = gen.pick(_UNROLLING) | merge.args[2] & _LOOP_PROMISES & gen.below(512)
        may_count = gen.module.version >= SPIRV_1_4 and not mask & LoopControl.DontUnroll
        peel, partial = (gen.below(4) * may_count for _ in range(2))
        mask |= LoopControl.PeelCount * bool(peel) | LoopControl.PartialCount * bool(partial)
        gen.take(cls(merge.home.id, mask, peel, partial))


class SetSelectionControl(Step, number=14, attempts=12, final=True):
    """Sets a selection to None, Flatten or DontFlatten."""

    block_id: int = ref(1)
    selection_control: int = literal(2)

    def applies(self, state: State) -> bool:
        return self.selection_control in _FLATTENING and _merge_of(state, self.block_id, op.SelectionMerge) is not None

    def apply(self, state: State) -> None:
        state.module.set_arg(state.module.blocks[self.block_id].insts[-2], 1, self.selection_control)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        merge = gen.instruction(op.SelectionMerge)
        gen.take(cls(merge.home.id, gen.pick([mask for mask in _FLATTENING if mask != merge.args[1]])))


class AdjustBranchWeights(Step, number=45, attempts=10, final=True):
    """Sets both weights of a conditional branch."""

    branch: Site = ref(1, "instruction_descriptor")
    weights: UInt32Pair = literal(2, "branch_weights")

    def applies(self, state: State) -> bool:
        return self.branch.opcode == op.BranchConditional and self.branch.find(state.module) is not None

    def defect(self, state: State) -> str | None:
        total = self.weights.first + self.weights.second
        return None if 0 < total < 1 << 32 else "the weights' sum must be above 0 and fit in 32 bits"

    def apply(self, state: State) -> None:
        branch = self.branch.get(state.module)
        state.module.rewrite(branch, branch.op, [*branch.args[:3], self.weights.first, self.weights.second])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        weights = UInt32Pair(gen.below(1 << gen.below(32)), gen.below(1 << gen.below(32)))
        gen.take(cls(Site.of(gen.instruction(op.BranchConditional)), weights))
