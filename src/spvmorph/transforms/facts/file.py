"""The seven kinds of fact that a `.facts` file holds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from spvmorph.files import blaming, read_text
from spvmorph.transforms.facts.store import Facts
from spvmorph.transforms.facts.uniforms import UniformElement, resolve_uniform
from spvmorph.transforms.record import Record, literal, ref
from spvmorph.transforms.wire import Alternative, Schema

MAX_FACTS = 1_000_000


class Fact(Record):
    def add_to(self, facts: Facts) -> bool:
        """Returns False, and adds nothing, if the fact does not fit the module."""
        raise NotImplementedError


class DataDescriptor(Record):
    object: int = ref(1)
    index: Sequence[int] = literal(2)


class FactConstantUniform(Fact):
    element: UniformElement = ref(1, "uniform_buffer_element_descriptor")
    words: Sequence[int] = literal(2, "constant_word")

    @property
    def value(self) -> tuple[int, int, Sequence[int], Sequence[int]]:
        """Set, binding, indices and words."""
        return self.element.descriptor_set, self.element.binding, self.element.index, self.words

    def add_to(self, facts: Facts) -> bool:
        known = resolve_uniform(facts.module, self.element, self.words)
        if known:
            facts.uniforms.append(known)
        return known is not None


class FactDataSynonym(Fact):
    data1: DataDescriptor = ref(1)
    data2: DataDescriptor = ref(2)

    def add_to(self, facts: Facts) -> bool:
        return facts.synonyms.add((self.data1.object, *self.data1.index), (self.data2.object, *self.data2.index))


class FactBlockIsDead(Fact):
    block_id: int = ref(1)

    def add_to(self, facts: Facts) -> bool:
        return facts.mark_dead(self.block_id)


class FactFunctionIsLivesafe(Fact):
    function_id: int = ref(1)

    def add_to(self, facts: Facts) -> bool:
        return facts.mark_livesafe(self.function_id)


class FactPointeeValueIsIrrelevant(Fact):
    pointer_id: int = ref(1)

    def add_to(self, facts: Facts) -> bool:
        return facts.mark_irrelevant_pointee(self.pointer_id)


class FactIdEquation(Fact):
    lhs_id: int = ref(1)
    opcode: int = literal(2)
    rhs_id: Sequence[int] = ref(3)

    def add_to(self, facts: Facts) -> bool:
        return facts.synonyms.add_equation(self.lhs_id, self.opcode, self.rhs_id)


class FactIdIsIrrelevant(Fact):
    result_id: int = ref(1)

    def add_to(self, facts: Facts) -> bool:
        return facts.mark_irrelevant(self.result_id)


@cache
def facts_schema() -> Schema[Fact]:
    alternatives: dict[type[Fact], Alternative] = {
        FactConstantUniform: Alternative("constant_uniform_fact", 1),
        FactDataSynonym: Alternative("data_synonym_fact", 2),
        FactBlockIsDead: Alternative("block_is_dead_fact", 3),
        FactFunctionIsLivesafe: Alternative("function_is_livesafe_fact", 4),
        FactPointeeValueIsIrrelevant: Alternative("pointee_value_is_irrelevant_fact", 5),
        FactIdEquation: Alternative("id_equation_fact", 6),
        FactIdIsIrrelevant: Alternative("id_is_irrelevant", 7),
    }
    return Schema("fact", alternatives, MAX_FACTS)


def read_facts(path: Path) -> list[Fact]:
    with blaming(path):
        return facts_schema().from_json(read_text(path))
