"""Every kind keeps a shader well defined, and keeps its result, by the interpreter."""

from __future__ import annotations

import re
from random import Random

import pytest

from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.interpret.facts import automatic_facts
from spvmorph.ir.binary import serialise
from spvmorph.ir.grammar import op
from spvmorph.toolchain.shader import bundled_shaders
from spvmorph.transforms.builder import Builder, Freedom
from spvmorph.transforms.kinds.declarations.requirement_kinds import ADDABLE
from spvmorph.transforms.record import ref
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.step import Step, all_kinds
from spvmorph.transforms.vocabulary.rules import SPIRV_1_6
from testbed.meaning import meaning_fault, settled
from tests.interpret.programs import addresses
from tests.interpret.rule_cases import CASES
from tests.interpret.shaders import glsl
from tests.support import DONORS, bundled

NAMES = [path.name for path in bundled_shaders()]
FREEDOM = Freedom(DONORS, capabilities=frozenset(ADDABLE), version=SPIRV_1_6)
VARIANTS_OF_EACH_KIND = 2


def references(kind):
    yield from map(bundled, Random(kind).sample(NAMES, len(NAMES)))
    # No bundled shader lacks a type, or reaches a buffer by its address.
    yield Reference(glsl("void main() {}", "comp"))
    yield Reference(addresses()[0])


def assert_sound(reference, variant, seed):
    assert settled(reference)
    assert reference.shader.validator.complaint(variant.binary) is None
    assert meaning_fault(reference, variant.binary) is None, f"seed {seed} of {reference.shader.path.name}"


@pytest.mark.parametrize("kind", all_kinds())
def test_a_kind_keeps_the_meaning(kind):
    checked = 0
    for seed, reference in enumerate(references(kind)):
        variant = generate_unchecked(reference, seed, Recipe(FREEDOM, only=[kind], steps=60))
        if any(step.kind == kind for step in variant.steps):
            assert_sound(reference, variant, seed)
            checked += 1
        if checked == VARIANTS_OF_EACH_KIND:
            return
    assert checked, "no shader offers this kind a site"


@pytest.mark.parametrize("seed", range(0, len(NAMES), 3))
def test_all_kinds_together_keep_the_meaning_under_automatic_facts(seed):
    plain = bundled(NAMES[seed])
    reference = Reference(plain.shader, [*plain.facts, *automatic_facts(plain.shader.module, *settled(plain))])
    assert not reference.ignored_facts
    assert_sound(reference, generate_unchecked(reference, seed, Recipe(FREEDOM, steps=400, all_passes=True)), seed)


@pytest.mark.parametrize("name", [name for name, makers in CASES.items() if makers[1:]])
def test_no_kind_and_no_donor_breaks_a_rule_that_a_shader_only_just_keeps(name, seed=0):
    broken, kept = (make() for make in CASES[name][:2])
    # A donor need not be well defined: what is taken from it is dead or made safe.
    freedom = FREEDOM._replace(donors=[lambda: broken, lambda: kept])
    for reference in filter(settled, map(Reference, (kept, broken))):
        assert_sound(reference, generate_unchecked(reference, seed, Recipe(freedom, steps=80, all_passes=True)), seed)


# With no wire number, these stay out of the registry.
class SwapOperandsOfSubtraction(Step):
    result: int = ref(1)

    def applies(self, state):
        return True

    def apply(self, state):
        inst = state.module.defs[self.result]
        state.module.rewrite(inst, inst.op, inst.args[::-1])


class DropBarrier(SwapOperandsOfSubtraction):
    def apply(self, state):
        state.module.remove(state.module.by_opcode[op.ControlBarrier][-1])


@pytest.mark.parametrize(
    ("kind", "fault"), [(SwapOperandsOfSubtraction, "UndefinedBehaviourError|differs"), (DropBarrier, "a data race")]
)
def test_an_unsound_kind_is_caught(kind, fault):
    reference = bundled("prime_compaction_shared.comp.spv")
    gen = Builder(reference.start(), Random(0), FREEDOM)
    assert gen.take(kind(gen.module.by_opcode[op.ISub][-1].id))
    binary = serialise(gen.module)
    assert reference.shader.validator.complaint(binary) is None
    assert re.search(fault, meaning_fault(reference, binary))
    assert kind.kind not in all_kinds()
