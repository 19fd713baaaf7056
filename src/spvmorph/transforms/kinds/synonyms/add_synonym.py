"""Computing a value again, by an operation that changes nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.synonyms.common import USES_SYNONYMS, is_small, used_value, values_defect
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules, synonymy
from spvmorph.transforms.vocabulary.constants import find_bool, find_constant, find_number
from spvmorph.transforms.vocabulary.placement import available_before, insertion_point, is_dead
from spvmorph.transforms.vocabulary.sites import Site


class Identity(NamedTuple):
    name: str
    # The operation, by the opcode of the value's lane type.
    opcodes: Mapping[int, int]
    # The second operand.
    neutral: int = 0


ADD_ZERO, SUB_ZERO, MUL_ONE, COPY_OBJECT, LOGICAL_OR, LOGICAL_AND, BITWISE_OR, BITWISE_XOR = range(8)
_IDENTITIES = {
    ADD_ZERO: Identity("ADD_ZERO", {op.TypeInt: op.IAdd, op.TypeFloat: op.FAdd}),
    SUB_ZERO: Identity("SUB_ZERO", {op.TypeInt: op.ISub, op.TypeFloat: op.FSub}),
    MUL_ONE: Identity("MUL_ONE", {op.TypeInt: op.IMul, op.TypeFloat: op.FMul}, 1),
    COPY_OBJECT: Identity("COPY_OBJECT", {}),
    LOGICAL_OR: Identity("LOGICAL_OR", {op.TypeBool: op.LogicalOr}),
    LOGICAL_AND: Identity("LOGICAL_AND", {op.TypeBool: op.LogicalAnd}, 1),
    BITWISE_OR: Identity("BITWISE_OR", {op.TypeInt: op.BitwiseOr}),
    BITWISE_XOR: Identity("BITWISE_XOR", {op.TypeInt: op.BitwiseXor}),
}
_FORMS_BY_LANE = {
    lane: [COPY_OBJECT, *[form for form, identity in _IDENTITIES.items() if lane in identity.opcodes]]
    for lane in types.SCALARS
}
_COPIED_POINTERS = frozenset({
    StorageClass.Function, StorageClass.Private, StorageClass.Workgroup,
    StorageClass.Uniform, StorageClass.StorageBuffer,
})  # fmt: skip


class AddSynonym(Step, number=57, attempts=20, opens=USES_SYNONYMS, share=0.7):
    """Recomputes a value by a copy or an identity operation."""

    value: int = ref(1, "result_id")
    form: int = literal(2, "synonym_type", [identity.name for identity in _IDENTITIES.values()])
    fresh_id: int = fresh(3, "synonym_fresh_id")
    before: Site = ref(4, "insert_before")

    def applies(self, state: State) -> bool:
        value, site = state.defs.get(self.value), insertion_point(state.module, self.before)
        return (
            value is not None
            and site is not None
            and value.op not in (op.Undef, op.ConstantNull)
            and synonymy.may_have_synonym(state, value)
            and not is_dead(state, site)
            and (self.form == COPY_OBJECT or _find_neutral(state, self.form, value.type) != 0)
            and available_before(value, site)
        )

    def defect(self, state: State) -> str | None:
        value = state.defs[self.value]
        is_pointer = value.op != op.Function and _is_pointer_to_data(state, value)
        if is_pointer and rules.may_name(state, value, self.before.get(state.module).home.function):
            return None
        return values_defect(self, state, [self.value])

    def hazard(self, state: State) -> str | None:
        return _float_hazard(state, self.form, state.defs[self.value])

    def apply(self, state: State) -> None:
        module, facts, type_id = state.module, state.facts, state.defs[self.value].type
        if self.form == COPY_OBJECT:
            inst = Inst(op.CopyObject, type_id, self.fresh_id, [self.value])
        else:
            opcode = _IDENTITIES[self.form].opcodes[types.lane_opcode(module, type_id)]
            inst = Inst(opcode, type_id, self.fresh_id, [self.value, _find_neutral(state, self.form, type_id)])
        module.insert_before(self.before.get(module), inst)
        if self.value in facts.irrelevant_pointees:
            facts.mark_irrelevant_pointee(self.fresh_id)
        facts.synonyms.add((self.value,), (self.fresh_id,))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state = gen.state
        value, site = used_value(
            gen, lambda value: is_small(state, value.type) or (gen.chance(0.3) and _is_pointer_to_data(state, value))
        )
        add_synonym(gen, value, site)


def add_synonym(gen: Builder, value: Inst, site: Inst, form: int | None = None) -> int:
    """Take a step of this kind, in any sound form unless one is given, and return the synonym."""
    module = gen.module
    if form is None:
        form = gen.pick(_FORMS_BY_LANE.get(types.lane_opcode(module, value.type), [COPY_OBJECT]))
        if _float_hazard(gen.state, form, value) or not (
            gen.freedom.own_kinds or _peer_finds_neutral(gen, form, value)
        ):
            form = COPY_OBJECT
    if form != COPY_OBJECT:
        gen.splat(value.type, _neutral_bits(gen.state, form, value.type))
    step = AddSynonym(value.id, form, gen.fresh(), Site.of(site))
    gen.need(step)
    return step.fresh_id


def _peer_finds_neutral(gen: Builder, form: int, value: Inst) -> bool:
    """spirv-fuzz spells every 1 as a 32-bit word, so it could not replay the step at another width."""
    return form != MUL_ONE or types.width(gen.module, value.type) == 32


def _neutral_bits(state: State, form: int, type_id: int) -> int:
    if form == MUL_ONE and types.lane_opcode(state.module, type_id) == op.TypeFloat:
        return types.float_bits(1.0, types.width(state.module, type_id))
    return _IDENTITIES[form].neutral


def _find_neutral(state: State, form: int, type_id: int) -> int:
    """The firm constant that the form needs for a value of this type, or 0."""
    module = state.module
    lane = state.defs[types.lane_type(module, type_id)]
    # A float with a second operand has an encoding other than IEEE 754's.
    if (
        form not in _IDENTITIES
        or lane.op not in _IDENTITIES[form].opcodes
        or (lane.op == op.TypeFloat and lane.args[1:])
    ):
        return 0
    bits = _neutral_bits(state, form, type_id)
    scalar = find_bool(state, bool(bits)) if lane.op == op.TypeBool else find_number(state, lane.id, bits)
    if lane.id == type_id:
        return scalar
    return find_constant(state, op.ConstantComposite, type_id, [scalar] * types.lane_count(module, type_id))


def _float_hazard(state: State, form: int, value: Inst) -> str | None:
    module = state.module
    if form == COPY_OBJECT or types.lane_opcode(module, value.type) != op.TypeFloat:
        return None
    if form == ADD_ZERO and not synonymy.is_ordinary_float(module, value):
        return f"%{value.id} may be -0.0, and -0.0 + 0.0 is +0.0"
    if not synonymy.is_settled_float(module, value):
        return f"%{value.id} may hold the bits of a denormal or a NaN, which arithmetic need not keep"
    return None


def _is_pointer_to_data(state: State, value: Inst) -> bool:
    module = state.module
    return types.storage_class(module, value.type) in _COPIED_POINTERS and rules.is_plain(
        state, types.pointee(module, value.type)
    )
