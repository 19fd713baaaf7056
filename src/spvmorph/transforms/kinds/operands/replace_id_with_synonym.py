"""Using a value that is known to be equal."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import CONSTANTS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.operands.choices import free_use
from spvmorph.transforms.kinds.synonyms.composite_kinds import CompositeExtract, ComputeDataSynonymFactClosure
from spvmorph.transforms.record import ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step, compound_pass
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.memory import may_access
from spvmorph.transforms.vocabulary.placement import available_at_use, before_use, is_dead
from spvmorph.transforms.vocabulary.replaceable import is_replaceable, operand_defect, operand_hazard
from spvmorph.transforms.vocabulary.sites import Site, Use

IGNORE_SIGNEDNESS = frozenset({
    op.SNegate, op.Not, op.IAdd, op.ISub, op.IMul, op.SDiv, op.SRem, op.SMod, op.ShiftRightLogical,
    op.ShiftRightArithmetic, op.ShiftLeftLogical, op.BitwiseOr, op.BitwiseXor, op.BitwiseAnd, op.IEqual, op.INotEqual,
    op.ULessThan, op.SLessThan, op.UGreaterThan, op.SGreaterThan, op.ULessThanEqual, op.SLessThanEqual,
    op.UGreaterThanEqual, op.SGreaterThanEqual, op.AccessChain,
})  # fmt: skip
# The value that spirv-fuzz uses. With a small one it may infer less than we do, and skip a later step.
_LARGEST_CLASS = 1000
_TRIES = 6


def _fits(state: State, user: Inst, position: int, type_id: int) -> bool:
    """Whether the operand may have this type in place of its own."""
    present = state.defs[user.args[position]].type
    return present == type_id or (
        user.op in IGNORE_SIGNEDNESS and types.are_equal_up_to_sign(state.module, present, type_id)
    )


class ReplaceIdWithSynonym(Step, number=13, attempts=24, needs=("add_synonym", "composite_construct"), share=0.8):
    """Points one operand at an equal value."""

    use: Use = ref(1, "id_use_descriptor")
    synonym_id: int = ref(2, "synonymous_id")

    def applies(self, state: State) -> bool:
        if not state.facts.synonyms.are_equal((self.use.value,), (self.synonym_id,)):
            return False
        user, synonym, position = self.use.find(state.module), state.defs[self.synonym_id], self.use.position
        return (
            user is not None
            and _fits(state, user, position, synonym.type)
            and is_replaceable(state, user, position)
            and available_at_use(synonym, user, position)
        )

    def defect(self, state: State) -> str | None:
        user, synonym = self.use.user.get(state.module), state.defs[self.synonym_id]
        if user.op == op.Variable and synonym.op in CONSTANTS:
            return None
        if synonym.op in (op.Function, op.SampledImage) or (
            synonym.op == op.Variable and not may_access(state, synonym, user)
        ):
            return in_doubt(self, state)
        return operand_defect(self, state, user, self.use.position)

    def hazard(self, state: State) -> str | None:
        module, old, new = state.module, self.use.value, self.synonym_id
        if old in module.decorations or new in module.decorations:
            before, after = (types.decorations_of(module, value).keys() for value in (old, new))
            if Decoration.NonUniform in before - after:
                return f"%{old} is NonUniform, and its synonym is not"
            if Decoration.RelaxedPrecision in after - before:
                return f"%{new} is RelaxedPrecision, and what it stands in for is not"
        if state.defs[old].op in CONSTANTS and state.defs[new].op in CONSTANTS:
            return None
        return operand_hazard(state, self.use.user.get(module), self.use.position)

    def apply(self, state: State) -> None:
        state.module.set_arg(self.use.user.get(state.module), self.use.position, self.synonym_id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        known = gen.facts.synonyms.known_ids()
        for _ in range(_TRIES):
            operand = free_use(gen, gen.pick(known))
            if operand and _use_a_synonym(gen, *operand):
                return


def _use_a_synonym(gen: Builder, user: Inst, position: int) -> bool:
    """One that is a part of a composite is extracted first."""
    state, synonyms, value = gen.state, gen.facts.synonyms, user.args[position]
    equals = synonyms.of((value,))
    for _ in range(min(_TRIES, len(equals))):
        synonym, *indices = data = gen.pick(equals)
        if synonym == value or not available_at_use(gen.defs[synonym], user, position):
            continue
        if not _fits(state, user, position, synonyms.type_of(data)):
            continue
        if indices:
            site, whole, synonym = before_use(user, position), synonym, gen.fresh()
            if is_dead(state, site):
                continue
            gen.need(CompositeExtract(Site.of(site), synonym, whole, indices))
        return gen.take(ReplaceIdWithSynonym(Use.of(user, position), synonym))
    return False


@compound_pass(attempts=3, share=0.4)
def apply_synonyms(gen: Builder) -> None:
    """Finds the composites whose parts are equal, then changes many uses of a few values."""
    known = gen.facts.synonyms.known_ids()
    values = [gen.pick(known) for _ in range(_TRIES)]
    if gen.chance(0.2):
        gen.take(ComputeDataSynonymFactClosure(_LARGEST_CLASS))
    for value in values:
        for _ in range(_TRIES):
            operand = free_use(gen, value)
            if not operand or not _use_a_synonym(gen, *operand):
                break
