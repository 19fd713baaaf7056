"""Each freedom changes what a real driver gives, and the interpreter allows for it."""

import numpy as np
import pytest

from spvmorph.generate.job_facts import settled_job
from spvmorph.generate.variant import Recipe, generate
from spvmorph.interpret.compare import compare
from spvmorph.interpret.results import NoResultError
from spvmorph.interpret.run import interpret
from spvmorph.targets.executors.worst_gpu import VECTOR_BITS
from spvmorph.toolchain.shader import bundled_shaders
from spvmorph.worst_gpu.rewrite import FREEDOMS, taking_freedoms
from tests.interpret.programs import PROGRAMS
from tests.interpret.rule_cases import CASES, assembly, subgroup
from tests.interpret.shaders import job_of, run, words
from tests.support import bundled
from tests.targets.opened import target
from tests.test_soundness import FREEDOM

SHOWN = {
    "narrow": [name for name in CASES if name.startswith("relaxed_")],
    "rearrange": ["rounding", "regrouping", "fusing", "zero_sign"],
    "approximate": ["library"],
    "coarsen": ["interpolation", "subtexels"],
    "renumber": ["subgroup_layout", "atomic_order"],
    "reconverge_late": ["fall_through", "early_return"],
    "run_twice": ["vertex_twice", "fragment_twice"],
}


def outputs(binary, job, name="lavapipe", **variables):
    outcome = target(name, **variables).run(binary, job)
    assert outcome.status == "ok", outcome
    return outcome.outputs


@pytest.mark.parametrize(("freedom", "name"), [(freedom, name) for freedom in FREEDOMS for name in SHOWN[freedom]])
def test_a_freedom_shows_and_is_allowed_for(freedom, name):
    shader = CASES[name][0]()
    job, expected = job_of(shader), run(shader)
    taken = outputs(taking_freedoms(shader.binary, job, [freedom]), job)
    assert taken != expected.outputs
    assert not compare(expected, taken)


def test_denormals_are_flushed():
    shader = CASES["denormal"][0]()
    taken = outputs(taking_freedoms(shader.binary, job_of(shader), ["rearrange"]), job_of(shader))
    assert words(run(shader), "<f4")[64] > 0 == np.frombuffer(taken.raw(), "<f4")[64]
    assert not compare(run(shader), taken)


def test_an_id_that_is_copied_is_renumbered_like_one_that_is_loaded():
    shader = assembly("OpCopyMemory %v %index | %x = OpLoad %uint %v", variables="%v = OpVariable %pOwn Function")
    assert outputs(shader.binary, job_of(shader), "worst-gpu") == run(shader).outputs


def test_subgroups_have_several_sizes():
    shader = subgroup("v[me] = gl_SubgroupSize;")
    sizes = {outputs(shader.binary, job_of(shader), LP_NATIVE_VECTOR_WIDTH=str(bits)).raw()[0] for bits in VECTOR_BITS}
    assert len(sizes) > 1


@pytest.mark.parametrize("name", [*CASES, *PROGRAMS])
def test_all_freedoms_together_are_allowed_for(name):
    pairs = [PROGRAMS[name]()] if name in PROGRAMS else [(make(), None) for make in CASES[name]]
    for shader, job in pairs:
        job = job or job_of(shader)
        try:
            expected = interpret(shader.module, job)
        except NoResultError:
            continue
        outcome = target("worst-gpu").run(shader.binary, job)
        assert outcome.status == "unsupported" or [*map(str, compare(expected, outcome.outputs, 3))] == []


@pytest.mark.parametrize("path", bundled_shaders()[::2], ids=lambda path: path.name)
def test_a_variant_keeps_its_result(path):
    reference = bundled(path.name)
    job, expected = settled_job(reference)
    variants = (generate(reference, seed, Recipe(FREEDOM, steps=60)) for seed in range(9))
    # The driver has bugs of its own.
    plain = ((each, target("lavapipe").run(each.binary, job).outputs) for each in variants)
    variant = next(each for each, given in plain if given and not compare(expected, given, 1))
    assert not compare(expected, outputs(variant.binary, job, "worst-gpu"), 1)
