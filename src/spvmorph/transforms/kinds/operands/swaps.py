"""Reordering an instruction's operands."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir.grammar import op
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.sites import Site

COMMUTATIVE = (
    op.IAdd, op.FAdd, op.IMul, op.FMul, op.Dot, op.IAddCarry, op.UMulExtended, op.SMulExtended,
    op.BitwiseOr, op.BitwiseXor, op.BitwiseAnd, op.LogicalOr, op.LogicalAnd, op.Ordered, op.Unordered,
    op.LogicalEqual, op.LogicalNotEqual, op.IEqual, op.INotEqual, op.PtrEqual, op.PtrNotEqual,
    op.FOrdEqual, op.FUnordEqual, op.FOrdNotEqual, op.FUnordNotEqual,
)  # fmt: skip


class SwapCommutableOperands(Step, number=40, attempts=16, final=True):
    """Exchanges the two inputs of a commutative operation."""

    operation: Site = ref(1, "instruction_descriptor")

    def applies(self, state: State) -> bool:
        return self.operation.opcode in COMMUTATIVE and self.operation.find(state.module) is not None

    def apply(self, state: State) -> None:
        inst = self.operation.get(state.module)
        state.module.rewrite(inst, inst.op, inst.args[::-1])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls(Site.of(gen.instruction(COMMUTATIVE))))


class PermutePhiOperands(Step, number=50, attempts=8, final=True):
    """Reorders a phi's pairs of value and predecessor."""

    result_id: int = ref(1)
    permutation: Sequence[int] = literal(2)

    def applies(self, state: State) -> bool:
        phi = state.defs.get(self.result_id)
        return phi is not None and phi.op == op.Phi and sorted(self.permutation) == list(range(len(phi.args) // 2))

    def apply(self, state: State) -> None:
        phi = state.defs[self.result_id]
        state.module.rewrite(phi, op.Phi, [word for at in self.permutation for word in phi.args[2 * at : 2 * at + 2]])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        phi = gen.instruction(op.Phi)
        order = gen.shuffled(range(len(phi.args) // 2))
        if len(order) > 1:
            gen.take(cls(phi.id, order[::-1] if order == sorted(order) else order))
