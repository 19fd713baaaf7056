"""Copying memory to where it does not matter."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import CONSTANTS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.memory.choices import readable
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import memory, rules
from spvmorph.transforms.vocabulary.definedness import may_be_unset
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.memory import find_pointer, pointee_of
from spvmorph.transforms.vocabulary.placement import available_before, insertion_point, is_dead
from spvmorph.transforms.vocabulary.sites import Site


class AddCopyMemory(Step, number=52, attempts=6, opens=("replace_copy_memory_with_load_store", "load", "store")):
    """Copies a pointee into a new variable."""

    before: Site = ref(1, "instruction_descriptor")
    fresh_id: int = fresh(2)
    source_id: int = ref(3)
    storage_class: int = literal(4)
    initializer_id: int = ref(5)

    def applies(self, state: State) -> bool:
        module = state.module
        source, site = find_pointer(state, self.source_id), insertion_point(module, self.before)
        if source is None or site is None or self.storage_class not in memory.OWN_MEMORY:
            return False
        pointee = pointee_of(state, source)
        return (
            types.type_of(module, self.initializer_id) == pointee
            and not rules.is_block(state, pointee)
            and module.find(op.TypePointer, 0, self.storage_class, pointee) != 0
            and available_before(source, site)
        )

    def defect(self, state: State) -> str | None:
        initialiser, source = state.defs[self.initializer_id], state.defs[self.source_id]
        if initialiser.op not in CONSTANTS:
            return f"the initialiser %{initialiser.id} is not a constant"
        fits = rules.can_hold(state, self.storage_class, initialiser.type)
        return (
            None if fits and memory.may_access(state, source, self.before.get(state.module)) else in_doubt(self, state)
        )

    def hazard(self, state: State) -> str | None:
        source, site = state.defs[self.source_id], self.before.get(state.module)
        if not is_dead(state, site) and may_be_unset(state, source, site):
            return f"%{source.id} may be unset, and code that reads irrelevant memory may branch on it"
        return memory.reading_hazard(state, source, site)

    def apply(self, state: State) -> None:
        site = self.before.get(state.module)
        memory.add_own_variable(state, site, self.fresh_id, self.storage_class, self.initializer_id)
        state.module.insert_before(site, Inst(op.CopyMemory, 0, 0, [self.fresh_id, self.source_id]))
        state.facts.mark_irrelevant_pointee(self.fresh_id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state, storage_class = gen.state, gen.pick(sorted(memory.OWN_MEMORY))
        source, site = readable(gen, lambda inst: rules.can_hold(state, storage_class, pointee_of(state, inst)))
        pointee = pointee_of(state, source)
        gen.pointer_type(storage_class, pointee)
        initialiser = gen.zero(pointee)
        gen.take(cls(Site.of(site), gen.fresh(), source.id, storage_class, initialiser))
