"""What holds of every kind."""

import pytest

from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.toolchain.glsl import compile_glsl
from spvmorph.toolchain.shader import bundled_shaders, shader_from_binary
from spvmorph.transforms.builder import Freedom
from spvmorph.transforms.explain import explain
from spvmorph.transforms.kinds.declarations.requirement_kinds import ADDABLE
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.step import all_kinds, all_passes
from spvmorph.transforms.vocabulary.rules import SPIRV_1_6
from tests.support import DATA, DONORS, bundled, replayed_through_both_forms

FREEDOM = Freedom(DONORS, capabilities=frozenset(ADDABLE), version=SPIRV_1_6)
# No bundled shader lacks the bool type, or has buffer addresses.
SOURCE = """#version 450
#extension GL_EXT_buffer_reference : require
layout(buffer_reference, std430) buffer Cell { uint value; };
layout(binding = 0) buffer Root { Cell cell; uint copy; };
void main() { copy = cell.value; }"""
BARE = Reference(shader_from_binary(DATA, compile_glsl(SOURCE, "comp", "vulkan1.2")))


def first_variant_with(kind):
    for seed, reference in enumerate([*(bundled(path.name) for path in bundled_shaders()), BARE]):
        variant = generate_unchecked(reference, seed, Recipe(FREEDOM, [kind], steps=60))
        if any(step.kind == kind for step in variant.steps):
            return reference, variant
    pytest.fail(f"--only {kind} never reaches it")


@pytest.mark.parametrize("kind", all_kinds())
def test_a_kind_is_reached_logged_replayed_and_explained(kind):
    reference, variant = first_variant_with(kind)
    again = replayed_through_both_forms(reference, variant)
    log = again.steps
    assert any(f". {kind}: " in line for line in explain(reference, log))
    added = again.state.defs.keys() - reference.shader.module.defs.keys()
    assert added <= {fresh for step in log for fresh in step.fresh_ids()}


def test_passes_name_passes_that_exist():
    passes = all_passes()
    assert [name for one in passes.values() for name in (*one.opens, *one.needs) if name not in passes] == []
