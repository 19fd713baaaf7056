"""A null is a zero that has no words, and folders that read its words go wrong."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import literal
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary.detour import Detour, is_small_value, random_use
from spvmorph.transforms.vocabulary.emitter import Emitter


class UseNullConstant(Detour, number=1020, attempts=8, opens=("flip_signedness",), share=0.4):
    """Spells each zero in a constant operand as an OpConstantNull; with `by_parts`, only its scalars."""

    by_parts: bool = literal(4)

    def fits(self, state: State, value: Inst) -> bool:
        return _holds_zero(state, value)

    def detour(self, code: Emitter, value: Inst) -> int:
        is_composite = value.op == op.ConstantComposite
        if all(_zeros(code.state, value)) and not (is_composite and self.by_parts):
            return code.null(value.type)
        if is_composite:
            return code.constant(value.op, value.type, *[self.detour(code, code.state.defs[one]) for one in value.args])
        return value.id

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls([], [], random_use(gen, _holds_zero)[0], gen.chance(0.3)))


def _holds_zero(state: State, value: Inst) -> bool:
    is_small = value.op != op.ConstantComposite or is_small_value(state, value)
    return is_small and any(_zeros(state, value))


def _zeros(state: State, value: Inst) -> list[bool]:
    """For each scalar, whether it is a zero that is spelt out."""
    if value.op == op.ConstantComposite:
        return [is_zero for part in value.args for is_zero in _zeros(state, state.defs[part])]
    return [value.op == op.ConstantFalse or (value.op == op.Constant and not any(value.args))]
