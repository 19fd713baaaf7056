"""Overwriting memory for a moment."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.memory.choices import readable
from spvmorph.transforms.record import fresh, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import memory, rules
from spvmorph.transforms.vocabulary.constants import find_zero
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.memory import class_of, find_pointer, pointee_of
from spvmorph.transforms.vocabulary.placement import available_before, insertion_point
from spvmorph.transforms.vocabulary.sites import Site

_MUTABLE = memory.OWN_MEMORY | {StorageClass.Workgroup}


class MutatePointer(Step, number=71, attempts=8, opens=("replace_irrelevant_id", "split_block")):
    """Saves a pointee, overwrites it, then puts it back."""

    pointer_id: int = ref(1)
    fresh_id: int = fresh(2)
    before: Site = ref(3, "insert_before")

    def applies(self, state: State) -> bool:
        pointer, site = find_pointer(state, self.pointer_id), insertion_point(state.module, self.before)
        if pointer is None or site is None or class_of(state, pointer) not in _MUTABLE:
            return False
        pointee = pointee_of(state, pointer)
        return (
            not rules.traits(state, pointee).has_block
            and find_zero(state, pointee, irrelevant=True) != 0
            and available_before(pointer, site)
        )

    def defect(self, state: State) -> str | None:
        sure = memory.may_access(state, state.defs[self.pointer_id], self.before.get(state.module))
        return None if sure else in_doubt(self, state)

    def hazard(self, state: State) -> str | None:
        return memory.writing_hazard(state, state.defs[self.pointer_id], self.before.get(state.module))

    def apply(self, state: State) -> None:
        pointee = pointee_of(state, state.defs[self.pointer_id])
        state.module.insert_before(
            self.before.get(state.module),
            Inst(op.Load, pointee, self.fresh_id, [self.pointer_id]),
            Inst(op.Store, 0, 0, [self.pointer_id, find_zero(state, pointee, irrelevant=True)]),
            Inst(op.Store, 0, 0, [self.pointer_id, self.fresh_id]),
        )

    @classmethod
    def propose(cls, gen: Builder) -> None:
        pointer, site = readable(gen, lambda inst: class_of(gen.state, inst) in _MUTABLE)
        if memory.may_borrow(gen.state, class_of(gen.state, pointer), site):
            gen.zero(pointee_of(gen.state, pointer), irrelevant=True)
            gen.take(cls(pointer.id, gen.fresh(), Site.of(site)))
