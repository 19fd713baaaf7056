"""Shaders on real Vulkan drivers."""

import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from spvmorph.ir.grammar.enums import Capability
from spvmorph.targets.catalogue import open_target
from spvmorph.targets.records import Options
from tests.inputs.glsl import floats, glsl, job_of, words
from tests.targets.opened import HASHES, case, digest, target

LAYER = Path("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json")
# What Debian's layer says of a structure that is newer than itself.
LAYER_IS_OLDER = "VUID-VkDeviceCreateInfo-pNext-pNext"
Y, X = np.mgrid[:32, :32]
COLOUR = "layout(location = 0) out vec4 colour;"


def checked(name):
    """The target under Vulkan's validation layer, where that is installed."""
    return target(name, VK_INSTANCE_LAYERS="VK_LAYER_KHRONOS_validation") if LAYER.exists() else target(name)


def clean_run(driver, binary, job):
    outcome = driver.run(binary, job)
    assert outcome.status == "ok", outcome
    assert set(re.findall(r"Validation Error: \[ (\S+)", outcome.tested.log)) <= {LAYER_IS_OLDER}, outcome.tested.log
    return outcome.outputs


@pytest.fixture(params=["lavapipe", "swiftshader"])
def run(request, tmp_path):
    def run(stage, text, settings=None, environment="vulkan1.1"):
        binary = glsl(stage, text, environment)
        job = job_of(binary, tmp_path, settings, attempt=6)
        return job, clean_run(checked(request.param), binary, job)

    return run


def frame(outputs, location=0, kind="<f4"):
    return np.frombuffer(outputs[f"attachment {location}"], kind).reshape(32, 32, 4)


@pytest.mark.parametrize("driver", ["lavapipe", "swiftshader"])
def test_every_bundled_shader_gives_its_hash(driver):
    assert {name: digest(name, target(driver).run(*case(name))) for name in HASHES} == HASHES


def test_the_systems_lavapipe_is_another_build_that_runs_shaders():
    driver = target("lavapipe-system")
    assert driver.version != target("lavapipe").version
    for name in ("heap_sort.comp", "ordered_dither.frag"):
        assert digest(name, driver.run(*case(name))) == HASHES[name]


def test_a_driver_is_found_by_its_file_or_by_its_devices_name():
    file = next(Path(sys.prefix, "share/vulkan/icd.d").glob("lvp_icd*.json"), None)
    if file is None:
        pytest.skip("conda-forge's lavapipe is not installed")
    for spec, environment in [(f"vulkan:{file}", {}), ("vulkan:LLVMpipe", {"VK_DRIVER_FILES": str(file)})]:
        with open_target(spec, environment) as driver:
            assert digest("heap_sort.comp", driver.run(*case("heap_sort.comp"))) == HASHES["heap_sort.comp"]


def test_the_validation_layer_does_report_a_misuse():
    if not LAYER.exists():
        pytest.skip("vulkan-validationlayers is not installed")
    binary = glsl("comp", "layout(binding = 0) buffer B { uint v; }; void main() { if (v == 0) v = 1; }")
    with open_target(
        'inline:{"target": "swiftshader", "compile_only": true}', checked("swiftshader").environment
    ) as driver:
        assert "Validation Error" in driver.run(binary, job_of(glsl("comp", "void main() {}"))).tested.log


def test_fragment_inputs_and_several_attachments(run):
    text = """
    layout(location = 0) in vec3 smoothly;
    layout(location = 1, component = 1) flat in ivec2 whole;
    layout(location = 0) out vec3 first;
    layout(location = 2) out ivec4 second;
    layout(location = 3) out vec4 third;
    void main() {
        if (gl_FragCoord.x < 1) discard;
        first = smoothly; second = ivec4(whole, gl_FrontFacing, -7); third = gl_FragCoord;
    }
    """
    job, outputs = run("frag", text)
    wanted = job.inputs[0].interpolated(X + 0.5, Y + 0.5)
    np.testing.assert_allclose(frame(outputs)[:, 1:, :3], wanted[:, 1:], rtol=1e-6)
    assert not frame(outputs)[:, 0].any() and not frame(outputs)[..., 3].any()
    assert (frame(outputs, 2, "<i4")[:, 1:] == [*job.inputs[1].rows()[0], 1, -7]).all()
    assert frame(outputs, 3)[31, 2].tolist() == [2.5, 31.5, 0.5, 1]


@pytest.mark.parametrize("environment", ["vulkan1.0", "vulkan1.2"])
@pytest.mark.parametrize("index", ["gl_VertexIndex", "3"])
def test_vertex_inputs_and_outputs(run, environment, index):
    text = f"""
    layout(location = 0) in vec3 place;
    layout(location = 2) in uint tag;
    layout(location = 1) out Block {{ vec2 part; flat uint both[2]; }} block;
    layout(binding = 0) buffer B {{ uint untouched; }};
    void main() {{ gl_Position = vec4(100 * place, -1); block.part = place.zx; block.both = uint[](tag, {index}); }}
    """
    job, outputs = run("vert", text, environment=environment)
    place, tag = (each.rows() for each in job.inputs)
    assert (floats(outputs["output position"]).reshape(48, 4) == np.c_[100 * place, [-1] * 48]).all()
    assert (floats(outputs["output location 1"]).reshape(48, 2) == place[:, [2, 0]]).all()
    assert (words(outputs["output location 2"]) == tag[:, 0]).all()
    assert words(outputs["output location 3"]).tolist() == ([3] * 48 if index == "3" else [*range(48)])
    assert outputs["buffer set 0 binding 0"] == job.buffers[0].data


@pytest.mark.parametrize(
    ("declared", "read", "texel"),
    [
        ("sampler1D s", "texture(s, 0.3)", (0, 0, 0, 2)),
        ("sampler2D s", "texture(s, vec2(1.3, 0.7))", (0, 0, 5, 2)),
        ("usampler2D s", "vec4(texelFetch(s, ivec2(30, 1), 0))", (0, 0, 1, 30)),
        ("sampler3D s", "texture(s, vec3(0.3, 0.7, 0.9))", (0, 7, 5, 2)),
        ("sampler2DArray s", "texture(s, vec3(0.3, 0.7, 2))", (2, 0, 5, 2)),
        ("samplerCube s", "texture(s, vec3(-0.4, -0.4, 1))", (4, 0, 5, 2)),
        ("samplerCubeArray s", "texture(s, vec4(-0.4, -0.4, 1, 1))", (10, 0, 5, 2)),
        ("sampler2DMS s", "texelFetch(s, ivec2(3, 4), 2)", (0, 0, 4, 3)),
        ("samplerBuffer s", "texelFetch(s, 77)", (0, 0, 0, 77)),
        ("layout(rgba8) readonly image2D s", "imageLoad(s, ivec2(3, 4))", (0, 0, 4, 3)),
        ("layout(input_attachment_index = 1) subpassInput s", "subpassLoad(s)", (0, 0, 9, 6)),
    ],
)
def test_each_kind_of_image(run, declared, read, texel):
    job, outputs = run("frag", f"layout(binding = 1) uniform {declared}; {COLOUR} void main() {{ colour = {read}; }}")
    np.testing.assert_allclose(frame(outputs)[9, 6], job.images[0].texels()[texel], rtol=1e-6)


def test_arrays_of_descriptors_separate_samplers_and_depth(run):
    text = f"""
    layout(set = 2, binding = 0) uniform texture2D pictures[2];
    layout(binding = 1) uniform sampler clamped;
    layout(binding = 2) uniform sampler2DShadow shadow;
    layout(binding = 3) uniform U {{ float value; }} blocks[3];
    {COLOUR}
    void main() {{
        float lit = texture(shadow, vec3(gl_FragCoord.xy / 32, 0.6));
        colour = vec4(texture(sampler2D(pictures[1], clamped), vec2(3, -1)).xy, lit, blocks[2].value);
    }}
    """
    job, outputs = run("frag", text, {"samplers": [{"binding": 1, "address": "clamp"}]})
    shadow, _, picture = (image.texels()[0, 0] for image in job.images)
    assert (frame(outputs)[..., :2] == picture[0, 7, :2]).all()
    assert (frame(outputs)[..., 2] == (shadow[Y // 4, X // 4, 0] >= 0.6)).all()
    assert (frame(outputs)[..., 3] == floats(job.buffers[2].data)[0]).all()


def test_constants_workgroups_and_written_images(run):
    text = """
    layout(local_size_x_id = 0) in;
    layout(constant_id = 1) const bool FLIP = false;
    layout(push_constant) uniform P { uint base; };
    layout(binding = 0, r32ui) uniform uimage2D counts;
    layout(binding = 1, r32ui) uniform uimageBuffer listed;
    void main() {
        imageAtomicAdd(counts, ivec2(1, 0), FLIP ? base : 0);
        imageStore(listed, int(gl_GlobalInvocationID.x), uvec4(gl_WorkGroupID.x + 100));
    }
    """
    settings = {"constants": {"0": 3, "1": True}, "workgroups": [2, 1, 1], "push_constants": {"values": 10}}
    # The second run starts from the job again.
    for job, outputs in [run("comp", text, settings), run("comp", text, settings)]:
        assert (words(outputs["image set 0 binding 0"]) - words(job.images[0].data))[:3].tolist() == [0, 60, 0]
        assert words(outputs["image set 0 binding 1"])[:6].tolist() == [100] * 3 + [101] * 3


def test_buffer_addresses_lead_to_pointees_and_come_back_as_the_jobs(run):
    text = """
    #extension GL_EXT_buffer_reference : require
    layout(buffer_reference) buffer Leaf { float value; };
    layout(buffer_reference) buffer Node { Leaf leaf; float doubled; };
    layout(push_constant) uniform P { Node node; };
    void main() { node.doubled = 2 * node.leaf.value; }
    """
    job, outputs = run("comp", text, environment="vulkan1.2")
    assert floats(outputs["pointee 0"])[2] == 2 * floats(job.pointees[1].data)[0]
    assert outputs["pointee 0"][:8] == job.pointees[0].data[:8]


OTHER_STAGES = {
    "geom": """layout(lines) in; layout(points, max_vertices = 1) out;
        layout(location = 1) in ivec2 a[]; layout(location = 0) out vec2 b;
        void main() { b = a[1]; gl_Position = gl_in[0].gl_Position; gl_PointSize = 1; EmitVertex(); }""",
    "tesc": """layout(vertices = 3) out; layout(location = 0) in vec2 a[]; layout(location = 0) out vec2 b[];
        layout(location = 1) patch out float c; void main() { b[gl_InvocationID] = a[0]; c = 1; }""",
    "tese": """layout(quads) in; layout(location = 0) in vec2 a[]; layout(location = 1) patch in float c;
        layout(location = 0) out vec2 b; void main() { b = a[0] * c; }""",
    "mesh": """#extension GL_EXT_mesh_shader : require
        layout(triangles, max_vertices = 3, max_primitives = 1) out; layout(location = 0) out vec2 b[];
        void main() { SetMeshOutputsEXT(3, 1); b[0] = vec2(1); }""",
    "task": "#extension GL_EXT_mesh_shader : require\nvoid main() { EmitMeshTasksEXT(1, 1, 1); }",
    **dict.fromkeys(
        ["rgen", "rmiss", "rchit", "rahit", "rint", "rcall"], "#extension GL_EXT_ray_tracing : require\nvoid main() {}"
    ),
}


@pytest.mark.parametrize(
    ("driver", "stage"),
    [*(("lavapipe", stage) for stage in OTHER_STAGES), *(("radv", s) for s in ("geom", "tesc", "tese"))],
)
def test_other_stages_are_compiled(driver, stage):
    binary = glsl(stage, OTHER_STAGES[stage], "vulkan1.2")
    assert clean_run(checked(driver), binary, job_of(binary)) is None


def test_radv_compiles_without_a_gpu():
    for name in ("heap_sort.comp", "textured.frag"):
        assert clean_run(checked("radv"), *case(name)) is None
    with open_target("radv", {"RADV_DEBUG": "nocache,shaders"}) as printing:
        assert "s_endpgm" in printing.run(*case("heap_sort.comp")).tested.log


@pytest.mark.parametrize(
    ("text", "lacking"),
    [
        ("layout(binding = 0) buffer B { double v; }; void main() { v *= 2; }", "the capability Float64"),
        ("layout(local_size_x = 1024) in; void main() {}", "maxComputeWorkGroupSize of 1024"),
        ("shared vec4 big[40000]; void main() { big[1] = vec4(1); }", "maxComputeSharedMemorySize of 640000"),
        ("layout(set = 9, binding = 0) buffer B { uint v; }; void main() { v = 1; }", "maxBoundDescriptorSets of 10"),
    ],
)
def test_what_a_device_lacks_is_unsupported(text, lacking):
    binary = glsl("comp", text)
    outcome = target("swiftshader").run(binary, job_of(binary))
    assert outcome.status == "unsupported"
    assert lacking in outcome.message


def test_features_differ_by_device():
    assert Capability.Float64 in target("lavapipe").features.capabilities
    assert Capability.Float64 not in target("swiftshader").features.capabilities


def test_a_crash_and_a_hang_are_outcomes_and_the_driver_starts_again():
    driver = target("swiftshader")
    endless = glsl("comp", "layout(binding = 0) buffer B { uint v; }; void main() { while (v != 0) v |= 1; }")
    assert driver.run(endless, job_of(endless), Options(0.3)).status == "hang"
    # With no descriptor for its buffer, the driver follows a null pointer.
    crashed = driver.run(endless, job_of(glsl("comp", "void main() {}")))
    assert (crashed.status, crashed.message) == ("crash", "SIGSEGV")
    assert digest("heap_sort.comp", driver.run(*case("heap_sort.comp"))) == HASHES["heap_sort.comp"]


def test_a_driver_killed_between_runs_blames_no_shader():
    driver = target("swiftshader")
    driver.run(*case("heap_sort.comp"))
    child = driver.tested.server._process.popen
    os.kill(child.pid, signal.SIGKILL)
    child.wait()
    assert driver.run(*case("heap_sort.comp")).status == "ok"
