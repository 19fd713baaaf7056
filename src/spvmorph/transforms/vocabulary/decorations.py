"""Adding and copying decorations, and those that must not be lost."""

from __future__ import annotations

from collections.abc import Iterable

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.nodes import Inst
from spvmorph.ir.text import enumerant_name
from spvmorph.transforms.state import State

# Losing one of these can change a result. Losing RelaxedPrecision can too, on a device that honours it.
MEANINGFUL_DECORATIONS = frozenset({
    Decoration.NoContraction, Decoration.NonUniform, Decoration.RelaxedPrecision, Decoration.FPRoundingMode,
    Decoration.FPFastMathMode, Decoration.Volatile, Decoration.Coherent, Decoration.Aliased, Decoration.AliasedPointer,
    Decoration.RestrictPointer,
})  # fmt: skip


def decorate(state: State, target: int, decoration: int, *operands: int) -> None:
    state.module.declare(Inst(op.Decorate, 0, 0, [target, decoration, *operands]))


def copy_decorations(state: State, source: int, target: int) -> None:
    for inst in list(state.module.decorations.get(source, ())):
        if inst.op == op.GroupDecorate:
            state.module.declare(Inst(inst.op, 0, 0, [inst.args[0], target]))
        else:
            state.module.declare(inst.renamed({source: target}))


def decoration_at_stake(state: State, ids: Iterable[int]) -> str | None:
    """The hazard of a step that computes these values anew without their decorations."""
    for value in filter(state.module.decorations.__contains__, ids):
        lost = MEANINGFUL_DECORATIONS.intersection(types.decorations_of(state.module, value))
        if lost and not state.facts.is_irrelevant(value):
            return f"%{value} is {enumerant_name(Decoration, min(lost))}, and what stands in for it is not"
    return None
