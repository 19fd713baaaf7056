"""Made-up inputs are tried until one suits, and facts follow from the job."""

from dataclasses import replace
from functools import partial

import pytest

from spvmorph.inputs.make import holds_uniform, make_job
from spvmorph.interpret.facts import dead_block_facts, uniform_facts
from spvmorph.interpret.results import UndefinedBehaviourError, UnsupportedError
from spvmorph.interpret.settle import settle
from spvmorph.ir.grammar import op
from spvmorph.transforms.reference import Reference
from tests.interpret.shaders import compute, fragment, job_of, run


def settled(shader, **options):
    return settle(shader.module, partial(make_job, shader.module, (), None, None), **options)


def test_the_first_job_is_kept_if_it_is_well_defined():
    shader = compute("f[me] = sqrt(f[me]);", size=64)
    assert settled(shader).job == make_job(shader.module)


def test_a_hunt_gets_a_job_whose_outputs_can_be_compared():
    shader = compute("f[me] = sqrt(f[me]);", size=64)
    assert settled(shader).expected.compared_share < 0.9
    assert settled(shader, wanted_share=0.9).expected.compared_share == 1


def test_other_values_are_tried_after_undefined_behaviour():
    shader = compute("f[me] = f[v[me] + 8];")
    assert settled(shader).job != make_job(shader.module)


def test_a_shader_that_no_values_help_is_refused():
    with pytest.raises(UndefinedBehaviourError, match="data race"):
        settled(compute("v[0] = me;"))


def test_a_later_job_that_is_unsupported_does_not_undo_what_the_first_showed():
    def settled_on_first(body, **options):
        module = compute(body, size=64).module
        first = make_job(module)
        return settle(module, lambda attempt: replace(first, unrunnable="no" * attempt), **options)

    with pytest.raises(UndefinedBehaviourError):
        settled_on_first("f[me] = f[v[me] + 8];")
    assert not settled_on_first("f[me] = sqrt(f[me]);", wanted_share=0.9).job.unrunnable
    module = compute("f[me] = 1;").module
    with pytest.raises(UnsupportedError):
        settle(module, lambda attempt: replace(make_job(module), unrunnable="no" * (not attempt)))


def test_uniform_facts_are_true_of_the_job_and_fit_the_module():
    block = "layout(binding = 1) uniform Known { int a; layout(row_major) mat2x3 m; uvec2 many[500]; float z; };"
    shader = compute("f[me] = m[1][2] + a;", block)
    job = job_of(shader)
    reference = Reference(shader, uniform_facts(shader.module, job))
    assert not reference.ignored_facts
    assert {(0,), (3,), (1, 1, 2)} < {tuple(indices) for _, _, indices, _ in reference.uniform_values}
    assert len(reference.facts) <= 64
    assert all(holds_uniform(shader.module, job, value) for value in reference.uniform_values)


def dead_stores(shader):
    """The constants that dead blocks store."""
    module = shader.module
    dead = [module.blocks[fact.block_id] for fact in dead_block_facts(module, run(shader))]
    return [module.defs[inst.args[1]].args[0] for block in dead for inst in block.insts if inst.op == op.Store]


@pytest.mark.parametrize(
    ("condition", "is_dead"),
    [
        ("v[me] > 7", True),
        ("v[me] > 6", False),
        ("f[me] / 3 > 9", True),
        ("f[me] / 3 > f[7] / 3", False),
        ("atomicAdd(v[0], 1) != me", False),
        ("gl_SubgroupSize == 64", False),
    ],
)
def test_a_block_is_dead_only_if_no_device_can_reach_it(condition, is_dead):
    shader = compute(f"if ({condition}) v[me + 8] = 77;", extensions="KHR_shader_subgroup_basic")
    assert dead_stores(shader) == [77] * is_dead


@pytest.mark.parametrize(
    ("body", "is_dead"),
    [
        ("if (at.x > 40) n = 77;", True),
        ("if (gl_HelperInvocation) n = 77;", False),
        ("if (at.x > 9) demote; if (at.x > 20) n = 77;", False),
    ],
)
def test_helper_invocations_count(body, is_dead):
    shader = fragment(f"int n = 0; {body} color = vec4(n);", extensions="EXT_demote_to_helper_invocation")
    assert dead_stores(shader) == [77] * is_dead
