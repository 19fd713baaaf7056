"""Inputs for a shader that has no job file."""

import hashlib

import numpy as np
import pytest

from spvmorph.errors import MalformedError
from spvmorph.inputs.job import POSITION, Place, Slot, address_of
from spvmorph.inputs.job_file import job_text
from spvmorph.inputs.make import holds_uniform, make_job
from spvmorph.ir.binary import parse
from spvmorph.toolchain.assembly import assemble
from tests.inputs.glsl import floats, glsl, job_of, words
from tests.support import bundled

MIXED = """
layout(binding = 0, std140) uniform U { float scale; int count; layout(row_major) mat3 turn; vec2 points[2]; };
layout(binding = 1) buffer S { uint first; float rest[]; };
layout(binding = 2) readonly buffer R { uint only; };
void main() { rest[count] = scale * turn[0][1] * points[1].y + only; }
"""


def test_storage_words_follow_the_formula_and_uniforms_follow_the_facts():
    reference = bundled("heap_sort.comp.spv")
    uniforms, storage = make_job(reference.shader.module, reference.uniform_values).buffers
    assert words(storage.data).tolist() == [(i * 2654435761 + 12345) % 2**32 for i in range(256)]
    assert floats(uniforms.data)[:3].tolist() == [0, 1, 2]
    assert words(uniforms.data)[3:6].tolist() == [0, 1, 10]


def test_each_attempt_gives_other_values_and_keeps_the_facts():
    module, fact = parse(glsl("comp", MIXED)), (0, 0, [2, 0, 1], [0x42280000])
    jobs = [make_job(module, [fact], attempt=attempt) for attempt in range(4)]
    assert len(set(jobs)) == 4
    assert jobs[2] == make_job(module, [fact], attempt=2)
    # In a row-major matrix, row 1 of column 0 lies one stride in.
    assert [floats(job.buffers[0].data)[8] for job in jobs] == [42] * 4
    assert holds_uniform(module, jobs[0], fact)
    assert not holds_uniform(module, make_job(module), fact)


def test_made_up_values_are_the_same_in_every_release():
    job = job_of(glsl("comp", MIXED), attempt=1)
    assert hashlib.sha256(b"".join(buffer.data for buffer in job.buffers)).hexdigest()[:16] == "8ff6bd5e68100dc0"


def test_made_up_values_are_tame():
    uniforms, storage, _ = job_of(glsl("comp", MIXED), attempt=1).buffers
    assert 0 < floats(uniforms.data)[0] < 1
    assert words(uniforms.data)[1] == 1
    assert np.linalg.cond(floats(uniforms.data)[4:16].reshape(3, 4)[:, :3]) < 3
    assert ((floats(storage.data)[1:] > 0) & (floats(storage.data)[1:] < 1)).all()


def test_only_writable_buffers_are_results():
    assert [block.name for block in job_of(glsl("comp", MIXED)).blocks()] == ["buffer set 0 binding 1"]


def test_stage_inputs_and_outputs_are_split_into_locations():
    text = """
    layout(location = 1) in mat2 pair;
    layout(location = 0) out Block { vec3 a; flat ivec2 b[2]; } block;
    layout(location = 5, component = 2) out float late;
    void main() { gl_Position = vec4(pair[0], pair[1]); }
    """
    job = job_of(glsl("vert", text))
    assert [each.slot for each in job.inputs] == [Slot(1, 0, "float", 2), Slot(2, 0, "float", 2)]
    assert job.outputs == (
        *(Slot(0, 0, "float", 3), Slot(1, 0, "int", 2), Slot(2, 0, "int", 2)),
        *(Slot(5, 2, "float", 1), Slot(POSITION, 0, "float", 4)),
    )


def test_an_image_that_a_callee_compares_with_holds_depths():
    text = """
    layout(binding = 0) uniform texture2D shadow;
    layout(binding = 1) uniform samplerShadow compare;
    layout(binding = 2) uniform sampler2D plain;
    layout(location = 0) out vec4 colour;
    float lit(texture2D from, samplerShadow with) { return texture(sampler2DShadow(from, with), vec3(0.5)); }
    void main() { colour = texture(plain, vec2(0.5)) * lit(shadow, compare); }
    """
    job = job_of(glsl("frag", text))
    assert [image.format for image in job.images] == ["depth32f", "rgba32f"]
    assert [sampler.compare for sampler in job.samplers] == [True, False]


def test_an_array_of_images_that_shares_a_binding_with_one_sampler_is_combined_throughout():
    text = """
    layout(binding = 1) uniform texture2D pictures[3];
    layout(binding = 1) uniform sampler one;
    layout(location = 0) out vec4 colour;
    void main() { colour = texture(sampler2D(pictures[2], one), vec2(0.5)); }
    """
    kinds = job_of(glsl("frag", text)).descriptor_kinds()
    assert kinds == {Place(0, 1, element): "combined_image_sampler" for element in range(3)}


def test_a_type_that_points_to_itself_gets_finitely_many_pointees():
    text = """
    #extension GL_EXT_buffer_reference : require
    layout(buffer_reference) buffer Node;
    layout(buffer_reference) buffer Node { Node next; float value; };
    layout(push_constant) uniform P { Node head; };
    void main() { head.value = head.next.value; }
    """
    job = job_of(glsl("comp", text, "vulkan1.2"))
    assert job.push_constants == address_of(0).to_bytes(8, "little")
    assert job.pointees[0].data[:8] == address_of(1).to_bytes(8, "little")
    assert len(job.pointees) <= 16
    assert "pointees" in job_text(job)


@pytest.mark.parametrize(
    ("stage", "text", "reason"),
    [
        ("frag", "layout(location = 0) out vec2 c; void main() { c = gl_PointCoord; }", "it reads PointCoord"),
        ("vert", "layout(location = 0) in double d; void main() { gl_Position = vec4(d); }", "not of 32-bit numbers"),
        ("tesc", "layout(vertices = 3) out; void main() {}", "only compiled"),
        (
            "comp",
            "#extension GL_EXT_buffer_reference_uvec2 : require\n#extension GL_EXT_buffer_reference : require\n"
            "layout(buffer_reference) buffer At { float value; }; layout(binding = 0) uniform U { uvec2 raw; };"
            "void main() { At(raw.yx).value = 1; }",
            "addresses out of integers",
        ),
        (
            "comp",
            "layout(binding = 0) buffer B { float v; }; layout(binding = 0) uniform sampler2D s;"
            "void main() { v = textureLod(s, vec2(0), 0).x; }",
            "set 0 binding 0",
        ),
    ],
)
def test_a_shader_that_reads_what_no_job_sets_is_not_run(stage, text, reason):
    assert reason in job_of(glsl(stage, text, "vulkan1.2")).for_devices().unrunnable


def test_a_huge_buffer_is_refused_before_it_is_made():
    with pytest.raises(MalformedError, match="limit of 64 MiB"):
        job_of(glsl("comp", "layout(binding = 0) buffer B { float v[400000000]; }; void main() { v[1] = 0; }"))


def test_one_of_several_entry_points_must_be_chosen():
    binary = assemble("""
        OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %1 "first"
        OpEntryPoint Vertex %1 "second"
        OpExecutionMode %1 LocalSize 2 3 4
        %2 = OpTypeVoid
        %3 = OpTypeFunction %2
        %1 = OpFunction %2 None %3
        %4 = OpLabel
        OpReturn
        OpFunctionEnd
    """)
    with pytest.raises(MalformedError, match=r"\(first, second\): choose one with --entry-point"):
        job_of(binary)
    assert job_of(binary, entry_point="first").local_size == (2, 3, 4)
    assert job_of(binary, entry_point="second").stage == "vertex"
