"""Our job files, and GraphicsFuzz's."""

import json
import re
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

from spvmorph.errors import InputError
from spvmorph.inputs.job import Sampler
from spvmorph.inputs.job_file import job_text, shader_job_beside
from tests.inputs.glsl import floats, glsl, job_of, words

SHADER = """
struct Light { vec3 colour; int kind; };
layout(constant_id = 3) const int COUNT = 2;
layout(binding = 0, std140) uniform U { float scale; Light lights[2]; };
layout(binding = 1) buffer S { uint total; float items[]; };
layout(set = 1, binding = 0) uniform sampler2D picture;
layout(binding = 2) buffer Sized { uint sized[COUNT + 1]; };
layout(push_constant) uniform P { vec2 shift; };
layout(location = 0) in vec2 place;
layout(location = 0) out vec4 colour;
void main() { colour = texture(picture, place + shift) * scale * items[lights[1].kind] * sized[0]; }
"""
SETTINGS = {
    "version": 1,
    "frame": [16, 8],
    "constants": {"3": 5},
    "buffers": [
        {"binding": 0, "values": {"scale": 2.5, "lights[1].colour": [1, 2, 3], "lights.1.kind": -4}},
        {"binding": 1, "values": [7, [0.5, 1.5, 2.5]]},
    ],
    "push_constants": {"values": [0.25, 0.75]},
    "images": [{"set": 1, "binding": 0, "size": [2, 1], "format": "rgba8", "values": [1, 0, 0, 1], "filter": "linear"}],
    "inputs": [{"location": 0, "values": [[0, 0], [0.0625, 0], [0, 0.125]]}],
}


@pytest.fixture
def read(tmp_path):
    return lambda settings: job_of(glsl("frag", SHADER), tmp_path, settings)


def test_a_job_file_sets_each_kind_of_input(read):
    job = read(SETTINGS)
    uniforms, storage, sized = (buffer.data for buffer in job.buffers)
    assert floats(uniforms)[[0, 8, 9, 10]].tolist() == [2.5, 1, 2, 3]
    assert words(uniforms)[11] == 2**32 - 4
    assert uniforms[16:32] == read({}).buffers[0].data[16:32]
    assert (words(storage)[0], floats(storage)[1:].tolist()) == (7, [0.5, 1.5, 2.5])
    assert (len(sized), job.specialisation) == (24, ((3, b"\5\0\0\0"),))
    assert floats(job.push_constants).tolist() == [0.25, 0.75]
    assert job.images[0].data == b"\xff\0\0\xff" * 2
    assert job.samplers == (Sampler((1, 0, 0), "linear"),)
    assert job.inputs[0].rows().tolist() == SETTINGS["inputs"][0]["values"]
    assert job.blocks()[-1].size == 16 * 8 * 16


def test_a_stored_job_comes_back_whole_whatever_the_attempt(read, tmp_path):
    job = read(SETTINGS)
    assert job_of(glsl("frag", SHADER), tmp_path, json.loads(job_text(job)), attempt=5) == job


def test_a_stored_job_runs_a_reduced_shader_but_not_one_that_needs_more(read, tmp_path):
    job = read(SETTINGS)
    stored = json.loads(job_text(job))
    assert job_of(glsl("frag", "void main() {}"), tmp_path, stored) == job
    with pytest.raises(InputError, match=r"lacks the shader's storage buffer of 4 bytes at set 0 binding 9"):
        job_of(glsl("frag", "layout(binding = 9) buffer B { uint v; }; void main() { v = 1; }"), tmp_path, stored)


def test_a_job_stored_by_version_1_opens():
    job = job_of(glsl("frag", SHADER), job_file=Path(__file__).with_name("stored_job_1.json"))
    assert (job.frame, job.images[0].data, job.samplers[0].filter) == ((16, 8), b"\xff\0\0\xff" * 2, "linear")


def test_a_whole_number_may_have_a_point(read):
    assert read({"version": 1.0, "frame": [16.0, 8.0]}) == read({"frame": [16, 8]})


def test_a_file_as_windows_saves_it_gives_the_same_job(read, tmp_path):
    path = tmp_path / "mes données.json"
    path.write_bytes(("\n" + json.dumps(SETTINGS, indent=2) + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"))
    assert job_of(glsl("frag", SHADER), job_file=path) == read(SETTINGS)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ([], "must be a table"),
        ({"version": 2, "novelty": 1}, "version 1, not 2"),
        ({"bufers": []}, "unknown key 'bufers'"),
        ({"frame": [0, 4]}, "frame must have sides from 1"),
        ({"frame": "32x32"}, "frame must be a list"),
        ({"buffers": [{}]}, "'binding' is missing in buffers[0]"),
        ({"buffers": [{"binding": 7}]}, "no buffer at set 0 binding 7"),
        ({"buffers": [{"binding": 0}, {"binding": 0}]}, "set twice"),
        ({"buffers": [{"binding": 0, "values": [1]}]}, "has 9 numbers there, not 1"),
        ({"buffers": [{"binding": 0, "values": {"scael": 1}}]}, "the members are scale, lights"),
        ({"buffers": [{"binding": 0, "values": {"lights[2]": 1}}]}, "no '2' there"),
        ({"buffers": [{"binding": 0, "values": {"scale": "1,5"}}]}, "expected numbers, not '1,5'"),
        ({"buffers": [{"binding": 0, "values": {"scale": 1e300}}]}, "does not fit a 32-bit float"),
        ({"buffers": [{"binding": 1, "values": {"total": -1}}]}, "-1 does not fit a 32-bit uint"),
        ({"buffers": [{"binding": 1, "values": {"total": 1.5}}]}, "1.5 does not fit"),
        ({"buffers": [{"binding": 0, "data": "00"}]}, "needs 48 bytes, not 1"),
        ({"buffers": [{"binding": 1, "length": 4000000000}]}, "larger than the limit"),
        ({"constants": {"4": 1}}, "no constant with the id 4; it has 3"),
        ({"images": [{"set": 1, "binding": 0, "format": "r32ui"}]}, "must be like rgba32f"),
        ({"images": [{"set": 1, "binding": 0, "size": [60000, 60000]}]}, "larger than the limit"),
        ({"images": [{"set": 1, "binding": 0, "layers": 2}]}, "cannot have 2 layers"),
        ({"samplers": [{"set": 1, "binding": 0, "filter": "cubic"}]}, "nearest, linear, not 'cubic'"),
        ({"inputs": [{"location": 0, "values": [1]}]}, "1 or 3 rows of 2 numbers"),
        ({"entry_point": "other"}, "the module has main"),
        ({"entry_point": ""}, "the module has main"),
    ],
)
def test_a_bad_setting_is_named(read, settings, cause):
    with pytest.raises(InputError, match=rf"job\.json: .*{re.escape(cause)}"):
        read(settings)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not JSON"),
        (b'{"frame": [4, 4],}', "not JSON"),
        (b"[" * 1_000_000, "nested too deeply"),
        (b'{"frame": [4, 4], "frame": [8, 8]}', "'frame' stands twice"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
    ids=range(5),
)
def test_a_file_that_is_not_json_is_named(tmp_path, data, cause):
    (tmp_path / "job.json").write_bytes(data)
    with pytest.raises(InputError, match=rf"job\.json: .*{cause}"):
        job_of(glsl("frag", SHADER), job_file=tmp_path / "job.json")


@pytest.mark.parametrize("stored", [False, True])
def test_no_change_to_a_file_gives_a_traceback(read, stored):
    text, chance = job_text(read(SETTINGS)) if stored else json.dumps(SETTINGS), Random(1)
    junk = [None, True, -1, 0, 1, 3, 7, 2**31, 10**400, 0.5, float("nan"), "", "00", "cube", [], [[]], {}, {"0": 1}]
    refused = 0
    for _ in range(400):
        holder = settings = json.loads(text)
        while True:
            key = chance.choice([*holder] if isinstance(holder, dict) else range(len(holder)))
            if not (isinstance(holder[key], dict | list) and holder[key]) or chance.random() < 0.1:
                break
            holder = holder[key]
        holder[key] = chance.choice(junk)
        refused += 1
        with suppress(InputError):
            read(settings)
            refused -= 1
    assert 200 < refused < 400


def test_a_graphicsfuzz_job_sets_uniforms_the_buffer_and_the_groups(tmp_path):
    text = """
    layout(binding = 0) uniform U { vec2 injectionSwitch; };
    layout(push_constant) uniform P { int zero; };
    layout(binding = 1) buffer B { int head; ivec3 triples[]; };
    void main() { head = int(injectionSwitch.y) + zero; }
    """
    fields = [{"type": "int", "data": [5]}, {"type": "ivec3", "data": [1, 2, 3, 4, 5, 6]}]
    settings = {
        "injectionSwitch": {"func": "glUniform2f", "args": [0.0, 1.0], "binding": 0},
        "zero": {"func": "glUniform1i", "args": [9], "push_constant": True},
        "$compute": {"num_groups": [2, 3, 1], "buffer": {"binding": 1, "fields": fields}},
    }
    job = job_of(glsl("comp", text), tmp_path, settings)
    assert floats(job.buffers[0].data)[:2].tolist() == [0, 1]
    assert words(job.buffers[1].data).reshape(3, 4)[1:, :3].tolist() == [[1, 2, 3], [4, 5, 6]]
    assert (words(job.push_constants).tolist(), job.workgroups) == ([9], (2, 3, 1))


def test_a_graphicsfuzz_job_may_name_uniforms_that_the_shader_has_lost(tmp_path):
    settings = {
        "time": {"func": "glUniform1f", "args": [0.0], "binding": 4},
        "zero": {"func": "glUniform1i", "args": [0], "push_constant": True},
        "$framebuffer": {"width": 64, "height": 16},
    }
    assert job_of(glsl("frag", "void main() {}"), tmp_path, settings).frame == (64, 16)


def test_only_a_graphicsfuzz_job_is_taken_from_beside_the_shader(tmp_path):
    (tmp_path / "a.json").write_text('{"$framebuffer": {"width": 4, "height": 4}}')
    (tmp_path / "b.json").write_text('{"name": "something else"}')
    assert shader_job_beside(tmp_path / "a.frag.spv") == shader_job_beside(tmp_path / "a.frag") == tmp_path / "a.json"
    assert shader_job_beside(tmp_path / "a.FRAG") == tmp_path / "a.json"
    assert shader_job_beside(tmp_path / "b.frag.spv") is None
