"""Noting that two constants are one value."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import COMPOSITE_CONSTANTS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.declarations import constant_kinds
from spvmorph.transforms.kinds.synonyms.common import USES_SYNONYMS, is_small, used_value
from spvmorph.transforms.record import ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.decorations import decoration_at_stake

_SCALARS = (op.Constant, op.ConstantTrue, op.ConstantFalse)


class RecordSynonymousConstants(Step, number=56, attempts=4, opens=USES_SYNONYMS, share=0.3):
    """Notes that two constants are equal. Edits no code."""

    first: int = ref(1, "constant1_id")
    second: int = ref(2, "constant2_id")

    def applies(self, state: State) -> bool:
        first, second = state.defs.get(self.first), state.defs.get(self.second)
        return (
            first is not None
            and second is not None
            and first is not second
            and not (state.facts.is_irrelevant(first.id) or state.facts.is_irrelevant(second.id))
            and types.are_equal_up_to_sign(state.module, first.type, second.type)
            and _spell_the_same(state.module, first, second)
        )

    def hazard(self, state: State) -> str | None:
        return decoration_at_stake(state, [self.first, self.second])

    def apply(self, state: State) -> None:
        state.facts.synonyms.add((self.first,), (self.second,))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        """Declares a constant a second time."""
        constant, _ = used_value(
            gen,
            lambda value: (
                (value.op in _SCALARS or value.op == op.ConstantComposite) and is_small(gen.state, value.type)
            ),
        )
        twin = gen.fresh()
        if constant.op == op.Constant:
            gen.need(constant_kinds.AddConstantScalar(twin, constant.type, constant.args[:], False))
        elif constant.op == op.ConstantComposite:
            gen.need(constant_kinds.AddConstantComposite(twin, constant.type, constant.args[:], False))
        else:
            gen.need(constant_kinds.AddConstantBoolean(twin, constant.op == op.ConstantTrue, False))
        gen.take(cls(constant.id, twin))


def _spell_the_same(module: Module, first: Inst, second: Inst) -> bool:
    """Whether two values of one shape are both fixed constants, with the same words. A null stands for zeros."""
    pairs = [(first, second)]
    seen = set(pairs)
    for left, right in pairs:
        if left.op == op.ConstantNull:
            left, right = right, left
        is_null = right.op == op.ConstantNull
        if left.op in COMPOSITE_CONSTANTS and (is_null or right.op in COMPOSITE_CONSTANTS):
            for index, part in enumerate(left.args):
                pair = module.defs[part], right if is_null else module.defs[right.args[index]]
                if pair not in seen:
                    seen.add(pair)
                    pairs.append(pair)
        elif is_null:
            if left.op not in (op.ConstantNull, op.ConstantFalse, op.Constant) or any(left.args):
                return False
        elif left.op not in _SCALARS or (left.op, left.args) != (right.op, right.args):
            return False
    return True
