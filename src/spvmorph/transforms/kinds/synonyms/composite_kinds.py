"""Packing values into composites, and taking them out."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.facts.synonyms import MAX_PARTS
from spvmorph.transforms.kinds.synonyms.common import (
    MAX_SCALARS,
    MISPLACED,
    USES_SYNONYMS,
    is_small,
    used_value,
    value_of_shape,
    values_defect,
    values_of_type,
)
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.constants import part_types
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.placement import all_available, can_insert_before, insertion_point
from spvmorph.transforms.vocabulary.sites import Site
from spvmorph.transforms.vocabulary.synonymy import may_have_synonym

_SHAPES = (op.TypeVector, op.TypeMatrix, op.TypeArray, op.TypeStruct)
_MAKES_WORK_FOR = (*USES_SYNONYMS, "composite_extract", "composite_insert", "make_vector_operation_dynamic")
_NO_INDEX = "the instruction needs an index"


class CompositeConstruct(Step, number=15, attempts=10, opens=(*_MAKES_WORK_FOR, "vector_shuffle")):
    """Packs existing values into a composite."""

    type_id: int = ref(1, "composite_type_id")
    parts: Sequence[int] = ref(2, "component")
    before: Site = ref(3, "instruction_to_insert_before")
    fresh_id: int = fresh(4)

    def applies(self, state: State) -> bool:
        site = self.before.find(state.module)
        return site is not None and self._parts_fit(state) and all_available(state, self.parts, site)

    def _parts_fit(self, state: State) -> bool:
        module = state.module
        shape, given = types.opcode_of(module, self.type_id), [types.type_of(module, part) for part in self.parts]
        if shape != op.TypeVector:
            return shape in types.COMPOSITES and given == part_types(state, self.type_id)
        lane, count = state.defs[self.type_id].args
        return all(types.lane_type(module, part) == lane for part in given) and count == sum(
            [types.lane_count(module, part) for part in given]
        )

    def defect(self, state: State) -> str | None:
        if not can_insert_before(self.before.get(state.module)):
            return MISPLACED
        if len(self.parts) < 2 and state.defs[self.type_id].op == op.TypeVector:
            return "a vector is built of two values or more"
        if not self.parts or not rules.is_plain(state, self.type_id):
            return in_doubt(self, state)
        return values_defect(self, state, self.parts)

    def apply(self, state: State) -> None:
        module, synonyms = state.module, state.facts.synonyms
        module.insert_before(
            self.before.get(module), Inst(op.CompositeConstruct, self.type_id, self.fresh_id, [*self.parts])
        )
        is_vector, index = state.defs[self.type_id].op == op.TypeVector, 0
        for part in map(state.defs.__getitem__, self.parts):
            count = types.lane_count(module, part.type) if is_vector else 1
            if may_have_synonym(state, part):
                for lane in range(count):
                    synonyms.add((part.id, lane) if count > 1 else (part.id,), (self.fresh_id, index + lane))
            index += count

    @classmethod
    def propose(cls, gen: Builder) -> None:
        def may_nest(value: Inst) -> bool:
            found = rules.traits(gen.state, value.type)
            return (
                0 < found.scalars <= MAX_SCALARS // 3 and found.depth < 3 and not (found.has_block or found.has_layout)
            )

        value, site = used_value(gen, may_nest)
        module, draw = gen.module, gen.random()
        lane, lanes = types.lane_type(module, value.type), types.lane_count(module, value.type)
        if draw < 0.55 and lanes < 4 and gen.defs[lane].op in types.SCALARS:
            others = values_of_type(gen, site, lane, 1 + gen.below(4 - lanes))
            parts = gen.shuffled([value.id, *others])
            type_id = gen.vector_type(lane, lanes + len(others))
        elif draw < 0.8:
            parts = gen.shuffled([value.id, *values_of_type(gen, site, value.type, 1 + gen.below(2))])
            is_column = lanes > 1 and types.lane_opcode(module, lane) == op.TypeFloat and gen.chance(0.7)
            type_id = (gen.matrix_type if is_column else gen.array_type)(value.type, len(parts))
        else:
            parts = gen.shuffled([value.id, *[gen.value(site, may_nest).id for _ in range(gen.below(3))]])
            type_id = gen.struct_type([gen.defs[part].type for part in parts])
        gen.take(cls(type_id, parts, Site.of(site), gen.fresh()))


class CompositeExtract(
    Step,
    number=20,
    attempts=10,
    opens=(*USES_SYNONYMS, "make_vector_operation_dynamic"),
    needs=("composite_construct",),
):
    """Reads one part of a composite."""

    before: Site = ref(1, "instruction_to_insert_before")
    fresh_id: int = fresh(2)
    composite: int = ref(3, "composite_id")
    indices: Sequence[int] = literal(4, "index")

    def applies(self, state: State) -> bool:
        site = insertion_point(state.module, self.before)
        return (
            site is not None
            and _type_of_part(state, self.composite, self.indices) != 0
            and all_available(state, [self.composite], site)
        )

    def defect(self, state: State) -> str | None:
        return values_defect(self, state, [self.composite]) if self.indices else _NO_INDEX

    def apply(self, state: State) -> None:
        part, type_id = (self.composite, *self.indices), _type_of_part(state, self.composite, self.indices)
        state.module.insert_before(
            self.before.get(state.module), Inst(op.CompositeExtract, type_id, self.fresh_id, [*part])
        )
        if may_have_synonym(state, state.defs[self.composite]):
            state.facts.synonyms.add(part, (self.fresh_id,))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        composite, site = value_of_shape(gen, _SHAPES)
        gen.take(cls(Site.of(site), gen.fresh(), composite.id, _random_path(gen, composite.type)))


class CompositeInsert(Step, number=68, attempts=8, opens=_MAKES_WORK_FOR, needs=("composite_construct",)):
    """Copies a composite with one part changed."""

    before: Site = ref(1, "instruction_to_insert_before")
    fresh_id: int = fresh(2)
    composite: int = ref(3, "composite_id")
    value: int = ref(4, "object_id")
    indices: Sequence[int] = literal(5, "index")

    def applies(self, state: State) -> bool:
        module = state.module
        site, type_id = insertion_point(module, self.before), _type_of_part(state, self.composite, self.indices)
        return (
            site is not None
            and type_id == types.type_of(module, self.value) != 0
            and state.defs[type_id].op != op.TypePointer
            and all_available(state, [self.composite, self.value], site)
        )

    def defect(self, state: State) -> str | None:
        return values_defect(self, state, [self.composite, self.value]) if self.indices else _NO_INDEX

    def apply(self, state: State) -> None:
        module, synonyms, composite = state.module, state.facts.synonyms, state.defs[self.composite]
        args = [self.value, self.composite, *self.indices]
        module.insert_before(self.before.get(module), Inst(op.CompositeInsert, composite.type, self.fresh_id, args))
        if may_have_synonym(state, composite):
            for depth, changed in enumerate(self.indices):
                path = self.indices[:depth]
                count = types.part_count(module, types.part_type(module, composite.type, path))
                for index in range(min(count, MAX_PARTS)):
                    if index != changed:
                        synonyms.add((self.composite, *path, index), (self.fresh_id, *path, index))
        if may_have_synonym(state, state.defs[self.value]):
            synonyms.add((self.value,), (self.fresh_id, *self.indices))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        composite, site = value_of_shape(gen, _SHAPES)
        path = _random_path(gen, composite.type)
        (value,) = values_of_type(gen, site, types.part_type(gen.module, composite.type, path), 1)
        gen.take(cls(Site.of(site), gen.fresh(), composite.id, value, path))


class ComputeDataSynonymFactClosure(Step, number=44, attempts=3, opens=USES_SYNONYMS, needs=("composite_construct",)):
    """Infers that composites are equal because their parts are. Edits no code."""

    largest_class: int = literal(1, "maximum_equivalence_class_size")

    def applies(self, state: State) -> bool:
        return True

    def apply(self, state: State) -> None:
        state.facts.synonyms.close(self.largest_class)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        """Takes a composite apart and builds it again, so that there is something to infer."""
        module = gen.module
        whole, site = used_value(
            gen, lambda value: 0 < types.part_count(module, value.type) <= 4 and is_small(gen.state, value.type)
        )
        before, parts = Site.of(site), gen.fresh_ids(types.part_count(module, whole.type))
        for index, part in enumerate(parts):
            gen.need(CompositeExtract(before, part, whole.id, [index]))
        gen.need(CompositeConstruct(whole.type, parts, before, gen.fresh()))
        gen.take(cls(1000))


def _type_of_part(state: State, composite: int, indices: Sequence[int]) -> int:
    type_id = types.type_of(state.module, composite)
    return types.part_type(state.module, type_id, indices) if types.part_count(state.module, type_id) else 0


def _random_path(gen: Builder, type_id: int) -> list[int]:
    path: list[int] = []
    while (count := types.part_count(gen.module, type_id)) and (not path or gen.chance(0.7)):
        path.append(gen.below(count))
        type_id = types.part_type(gen.module, type_id, path[-1:])
    return path
