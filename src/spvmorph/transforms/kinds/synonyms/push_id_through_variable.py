"""Sending a value through memory."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import CONSTANTS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.synonyms.common import USES_SYNONYMS, is_small, used_value, values_defect
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import memory, rules
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.placement import available_before, insertion_point, is_reachable
from spvmorph.transforms.vocabulary.sites import Site
from spvmorph.transforms.vocabulary.synonymy import may_have_synonym


class PushIdThroughVariable(Step, number=46, attempts=10, opens=(*USES_SYNONYMS, "load", "access_chain")):
    """Stores a value in a new variable, and loads it again."""

    value: int = ref(1, "value_id")
    synonym: int = fresh(2, "value_synonym_id")
    variable: int = fresh(3, "variable_id")
    initialiser: int = ref(4, "initializer_id")
    storage_class: int = literal(5, "variable_storage_class")
    before: Site = ref(6, "instruction_descriptor")

    def applies(self, state: State) -> bool:
        value, initialiser = state.defs.get(self.value), state.defs.get(self.initialiser)
        site = insertion_point(state.module, self.before)
        return (
            value is not None
            and initialiser is not None
            and site is not None
            and initialiser.op in CONSTANTS
            and initialiser.type == value.type
            and self.storage_class in memory.OWN_MEMORY
            and state.module.find(op.TypePointer, 0, self.storage_class, value.type) != 0
            and is_reachable(site.home)
            and available_before(value, site)
        )

    def defect(self, state: State) -> str | None:
        if not rules.can_hold(state, self.storage_class, state.defs[self.value].type):
            return in_doubt(self, state)
        return values_defect(self, state, [self.value])

    def apply(self, state: State) -> None:
        value, site = state.defs[self.value], self.before.get(state.module)
        memory.add_own_variable(state, site, self.variable, self.storage_class, self.initialiser)
        store = Inst(op.Store, 0, 0, [self.variable, value.id])
        state.module.insert_before(site, store, Inst(op.Load, value.type, self.synonym, [self.variable]))
        if may_have_synonym(state, value):
            state.facts.synonyms.add((value.id,), (self.synonym,))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state = gen.state
        value, site = used_value(
            gen, lambda value: is_small(state, value.type) and rules.can_hold(state, StorageClass.Function, value.type)
        )
        is_private = gen.chance(0.3) and memory.may_borrow(state, StorageClass.Private, site)
        storage_class = StorageClass.Private if is_private else StorageClass.Function
        gen.pointer_type(storage_class, value.type)
        initialiser = gen.zero(value.type)
        gen.take(cls(value.id, gen.fresh(), gen.fresh(), initialiser, storage_class, Site.of(site)))
