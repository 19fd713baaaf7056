"""The stages and instructions that only the interpreter runs."""

from dataclasses import replace

import numpy as np
import pytest

from spvmorph.generate.variant import Recipe, generate
from spvmorph.inputs.make import make_job
from spvmorph.interpret.compare import variant_fault
from spvmorph.interpret.results import FREE, UNSET, NoResultError, UndefinedBehaviourError
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse
from spvmorph.targets.catalogue import open_target
from spvmorph.transforms.reference import Reference
from tests.interpret.only_interpreted import SHADERS, matrices, untyped
from tests.interpret.shaders import glsl, job_of, run, words


def rows(expected, name, kind="<u4"):
    """The words of an output, with None for those that are not compared."""
    numbers, codes = np.frombuffer(expected.outputs[name], kind).tolist(), expected.leeway[name].codes[::4]
    return [None if code >= FREE else number for number, code in zip(numbers, codes, strict=True)]


def test_a_geometry_shader_gives_each_vertex_that_it_emits():
    expected, given = run(shader := SHADERS["geometry"]()), job_of(shader).inputs[0].rows()[:, 0]
    assert rows(expected, "output Layer 0")[:8] == [0, None, 0, 7, 1, None, 1, 7]
    assert rows(expected, "output location 0", "<f4")[4:8] == [given[0] + given[2], None, given.sum(), None]
    assert rows(expected, "output counts")[:12] == [1, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 1]


def test_a_control_shader_shares_its_outputs_across_a_barrier():
    expected = run(SHADERS["control"]())
    assert rows(expected, "output location 0") == [0, 1, 2, 10, 11, 12]
    assert rows(expected, "output location 1")[::3] == [3, 23]
    assert expected.leeway["output TessLevelInner 0"].codes[0] == FREE
    assert expected.leeway["output TessLevelInner 1"].codes[0] == UNSET


def test_evaluation_mesh_and_task_shaders_give_their_outputs():
    assert rows(run(SHADERS["evaluation"]()), "output location 0", "<f4")[6:12] == [0.25, 0.25, 0, 0.5, 0.375, 0]
    mesh = run(SHADERS["mesh"]())
    assert rows(mesh, "output location 0") == [5, 6, 7] and rows(mesh, "output counts")[:2] == [3, 1]
    assert rows(mesh, "output PrimitiveTriangleIndicesEXT 0")[:4] == [2, 1, 0, None]
    assert rows(run(SHADERS["task"]()), "output counts")[:3] == [4, 2, 1]


@pytest.mark.parametrize(
    ("text", "stage", "fault"),
    [
        (
            "layout(points) in; layout(points, max_vertices = 1) out; void main() { EmitVertex(); EmitVertex(); }",
            "geom",
            "more than 1",
        ),
        ("layout(points) in; layout(points, max_vertices = 0) out; void main() { EmitVertex(); }", "geom", "how many"),
        (
            "layout(vertices = 2) out; out int o[]; void main() { o[gl_InvocationID] = o[0]; }",
            "tesc",
            "race",
        ),
    ],
)
def test_a_stage_that_breaks_its_rules_has_no_result(text, stage, fault):
    with pytest.raises(NoResultError, match=fault):
        run(glsl(text, stage))


@pytest.mark.parametrize(
    ("number", "result", "kinds"), [("float16_t", "float", "<f2 <f4"), ("int8_t", "int", "i1 <i4")]
)
def test_cooperative_matrices_multiply(number, result, kinds):
    shader, (narrow, wide) = matrices(number, result), kinds.split()
    given, job = (np.arange(320) * 7 % 11 - 5).astype(narrow), job_of(shader)
    data = given.tobytes().ljust(len(job.buffers[0].data), b"\0")
    expected = interpret(shader.module, replace(job, buffers=(replace(job.buffers[0], data=data),)))
    product = given[:256].reshape(32, 8).astype(wide) @ given[256:].reshape(8, 8).T.astype(wide) + 1
    assert words(expected, wide)[-257:-1].tolist() == product.ravel().tolist()
    assert words(expected)[-1] == 4 and expected.is_exact


def test_a_matrix_needs_a_barrier_before_others_read_it():
    with pytest.raises(UndefinedBehaviourError, match="a data race"):
        run(matrices("float16_t", "float", fence=""))


def test_an_untyped_pointer_leads_to_what_each_instruction_says():
    expected = run(SHADERS["untyped"]())
    assert words(expected)[:2].tolist() == [1024, 1024] and words(expected, "<f4")[2] == 9
    outside = untyped("%last = OpUntypedAccessChainKHR %pointer %block %b %0u %n | OpStore %last %zeros",
                      "%n = OpConstant %uint 1023 | %zeros = OpConstantNull %pair")  # fmt: skip
    with pytest.raises(UndefinedBehaviourError, match="outside its memory"):
        run(outside)


def test_a_rotation_stays_in_its_cluster():
    assert words(run(SHADERS["rotate"](), subgroup_size=8)).tolist() == [1, 2, 3, 0, 5, 6, 7, 4]


def test_narrow_inputs_and_outputs_are_words_of_the_job():
    expected, job = run(shader := SHADERS["fragment"]()), job_of(shader)
    assert rows(expected, "attachment 0", "<f4")[:2] == [job.inputs[0].rows()[0, 0], 0.125]
    assert rows(expected, "attachment 1", "<f4")[:2] == [None, None]


def test_devices_only_compile_them_and_optimisers_are_checked():
    shader = SHADERS["geometry"]()
    with open_target("lavapipe") as driver:
        trace = driver.run(shader.binary, make_job(shader.module))
    assert (trace.status, trace.outputs, trace.message) == ("ok", None, "geometry shaders are only compiled")
    assert all(job_of(SHADERS[name]()).for_devices().unrunnable for name in SHADERS.keys() - {"rotate"})


@pytest.mark.parametrize("name", SHADERS)
def test_a_variant_keeps_its_result(name):
    shader = SHADERS[name]()
    job, variant = job_of(shader), generate(Reference(shader), 0, Recipe(steps=80))
    assert not variant.faults
    assert variant_fault(interpret(shader.module, job), interpret(parse(variant.binary), job)) is None
