"""Reading AmberScript, and checking its EXPECT lines."""

from functools import cache
from random import Random

import pytest

from spvmorph.cli.main import main
from spvmorph.formats import text
from spvmorph.formats.amber.datatypes import Member, Struct, data_type, struct_type
from spvmorph.formats.entries import entries_of
from spvmorph.formats.format import Reading
from spvmorph.formats.loading import read_cases
from spvmorph.generate.job_facts import settled_job
from spvmorph.transforms.reference import Reference
from tests.formats.samples import AMBER
from tests.support import DATA

DRAWING = """#!amber
SHADER vertex through PASSTHROUGH
SHADER vertex sloped GLSL
#version 450
layout(location = 0) in vec4 position;
layout(location = 0) out float across;
void main() { gl_Position = position; across = position.x; }
END
SHADER fragment paint GLSL
#version 450
layout(location = 0) in float across;
layout(location = 0) out vec4 colour;
void main() { if (gl_FragCoord.y > 6) discard; colour = vec4(across > 0, gl_FragCoord.z, 0.2, 1); }
END
SHADER fragment look GLSL
#version 450
layout(binding = 0) uniform sampler2D picture;
layout(push_constant) uniform P { float green; };
layout(location = 0) out vec4 colour;
void main() { colour = texture(picture, vec2(0.7, 0.3)) + vec4(0, green, 0, 0); }
END
BUFFER drawn FORMAT B8G8R8A8_UNORM
BUFFER seen FORMAT R32G32B32A32_SFLOAT
BUFFER pushed DATA_TYPE float DATA 1.0 END
SAMPLER plain
PIPELINE graphics first
  ATTACH sloped
  ATTACH paint
  FRAMEBUFFER_SIZE 8 8
  BIND BUFFER drawn AS color LOCATION 0
END
PIPELINE graphics second
  ATTACH through
  ATTACH look
  FRAMEBUFFER_SIZE 2 2
  BIND BUFFER seen AS color LOCATION 0
  BIND BUFFER drawn AS combined_image_sampler SAMPLER plain DESCRIPTOR_SET 0 BINDING 0
  BIND BUFFER pushed AS push_constant
END
CLEAR_COLOR first 0 255 0 255
CLEAR first
RUN first DRAW_RECT POS 2 0 SIZE 6 8
RUN second DRAW_RECT POS 0 0 SIZE 2 2
EXPECT drawn IDX 0 0 SIZE 2 8 EQ_RGBA 0 255 0 255
EXPECT drawn IDX 2 0 SIZE 2 6 EQ_RGBA 0 0 51 255
EXPECT drawn IDX 4 0 SIZE 4 6 EQ_RGB 255 0 51
EXPECT drawn IDX 0 6 SIZE 8 2 EQ_RGBA 0 255 0 255
EXPECT seen IDX 0 0 SIZE 2 2 EQ_RGBA 255 255 51 255
"""


@pytest.fixture(autouse=True)
def _each_source_is_compiled_once(monkeypatch, compilers={}):  # noqa: B006
    from spvmorph.toolchain import glsl

    def once(source, stage, environment, *_, compile_glsl=glsl.compile_glsl):
        return compilers.get(source) or compilers.setdefault(source, compile_glsl(source, stage, environment))

    monkeypatch.setattr(glsl, "compile_glsl", once)
    monkeypatch.setattr(text, "assemble_for", compilers.setdefault("assembler", cache(text.assemble_for)))


@pytest.fixture
def run(tmp_path, capsys):
    def run(script, *options):
        (tmp_path / "a.amber").write_bytes(script if isinstance(script, bytes) else script.encode())
        status = main(["run", str(tmp_path / "a.amber"), *map(str, options)])
        said = capsys.readouterr()
        return status, said.err + said.out

    return run


@pytest.mark.parametrize("target", ["reference", "lavapipe"])
def test_each_expectation_is_met_on_any_target(run, target):
    assert run(DRAWING, "--target", target) == (0, f"5 expectations on {target}: 5 met\n")
    assert run(AMBER, "--target", target)[0] == 0


def test_the_last_run_is_dumped(run, tmp_path):
    assert run((DATA / "faults/one_store.amber").read_bytes(), "--dump", tmp_path / "out")[0] == 0
    assert (tmp_path / "out").read_bytes() == bytes([7, 0, 0, 0])


@pytest.mark.parametrize(
    ("script", "line", "said"),
    [
        (AMBER, "EXPECT c IDX 4 EQ 9 4", "c: at byte 8, expected 4, got 3"),
        (AMBER, "EXPECT c IDX 0 GT -5", "expected GT -5, got -5"),
        (AMBER, "EXPECT c IDX 12 NE 7", "expected NE 7, got 7"),
        (AMBER, "EXPECT pairs IDX 0 TOLERANCE 0.1 EQ 1 2.7", "at byte 4, expected 2.7, got 2.5"),
        (AMBER, "RUN first 1 1 1\nEXPECT b EQ_BUFFER c", "1 bytes differ from c, from byte 0"),
        (AMBER, "RUN first 1 1 1\nEXPECT b RMSE_BUFFER c TOLERANCE 2.4", "distance from c is 2.5"),
        (DRAWING, "EXPECT drawn IDX 3 5 SIZE 2 1 EQ_RGB 0 0 51", "at pixel 4 5, expected 0 0 51, got 255 0 51"),
        (DRAWING, "EXPECT drawn IDX 3 7 SIZE 1 1 EQ_RGB 255 0 0", "at pixel 3 7"),
    ],
)
def test_a_wrong_expectation_fails_with_its_line(run, script, line, said):
    status, message = run(script + line)
    assert status == 1 and f"line {(script + line).count(chr(10)) + 1}: EXPECT fails" in message and said in message


def test_histograms_are_compared(run):
    images = "".join(
        f"IMAGE {name} FORMAT R8G8B8A8_UNORM DIM_1D WIDTH 2 DATA {data} END\n"
        for name, data in [("a", "0 0 0 0 64 0 0 0"), ("b", "64 0 0 0 0 0 0 0"), ("c", "0 0 0 0 0 0 0 0")]
    )
    assert run(f"{images}EXPECT a EQ_HISTOGRAM_EMD_BUFFER b TOLERANCE 0")[0] == 0
    assert "distance from c is 0.125" in run(f"{images}EXPECT a EQ_HISTOGRAM_EMD_BUFFER c TOLERANCE 0.1")[1]


def test_a_number_that_devices_may_round_otherwise_fails_only_beyond_its_bound(run):
    script = (DATA / "faults/one_store.amber").read_text().replace("uint r", "float r").replace("7u", "sin(r)")
    script = script.replace("uint32 DATA 0", "float DATA 1")
    assert run(script.replace("EQ 7", "EQ 0.8415"))[0] == 125
    assert run(script.replace("EQ 7", "EQ 0.85"))[0] == 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("DRAW_RECT POS 2 0 SIZE 6 8", "DRAW_ARRAY AS LINE_LIST", "it draws its own geometry"),
        ("  FRAMEBUFFER_SIZE 8 8", "FRAMEBUFFER_SIZE 8 8\nDEPTH\nTEST on\nEND", "it has DEPTH state"),
    ],
)
def test_what_no_job_can_draw_is_not_checked_and_still_gives_references(run, tmp_path, old, new, cause):
    status, message = run(DRAWING.replace(old, new))
    assert status == 125 and cause in message and "5 cannot be checked" in message
    assert [case.name for case in read_cases(tmp_path / "a.amber")] == ["sloped", "paint", "look"]


def test_a_reference_has_the_inputs_of_its_pipeline(tmp_path):
    (path := tmp_path / "a.amber").write_text(AMBER)
    found = {}
    for case in read_cases(path):
        (entry,) = entries_of(path, case, Reading())
        _, expected = settled_job(Reference(entry.shader), None, entry.entry_point, entry.job_text)
        found[entry.name] = [*expected.outputs.raw()[::4]]
    assert found == {"copy@first": [5, 9, 8, 7], "copy@second": [3, 7]}


@pytest.mark.parametrize(
    ("name", "std140", "offsets", "size"),
    [
        ("vec3<float>", False, [0, 4, 8], 16),
        ("float[]", True, [0], 16),
        ("float", True, [0], 4),
        ("mat2x2<float>", True, [0, 4, 16, 20], 32),
        ("mat2x2<float>", False, [0, 4, 8, 12], 16),
        ("R16G16B16_SNORM", False, [0, 2, 4], 8),
        ("A2B10G10R10_UINT_PACK32", False, [0], 4),
    ],
)
def test_a_type_is_laid_out_as_amber_does(name, std140, offsets, size):
    kind = data_type(name, std140=std140)
    assert ([at for at, _ in kind.fields], kind.size) == (offsets, size)


def test_only_a_scalar_fills_the_room_after_a_member():
    members = [Member(name, None) for name in ("vec3<float>", "int32", "float", "vec2<float>")]
    kind = struct_type("s", Struct(members, None), {}, False)
    assert ([at for at, _ in kind.fields], kind.size) == ([0, 4, 8, 12, 16, 32, 36], 48)


@pytest.mark.parametrize(
    "saved", [b"\xef\xbb\xbf" + AMBER.encode(), AMBER.replace("\n", "\r\n"), AMBER.replace(" ", "\t").rstrip()]
)
def test_a_file_is_read_as_people_save_it(run, saved):
    assert run(saved) == (0, "4 expectations on reference: 4 met\n")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("FILL 0", "FILL x", "line 39: expected a number, not 'x'"),
        ("OpIAdd", "OpPlus", "line 26: the shader copy: Invalid Opcode name 'OpPlus'"),
        ("OpIAdd", "OpFAdd", "line 51: the shader copy: not valid for"),
        ("RUN second", "RUN third", "line 53: there is no pipeline named 'third'"),
        ("SIZE 4 FILL", "SIZE 4000000000 FILL", "line 39: the buffer is larger than the limit of 64 MiB"),
        ("REPEAT 3", "REPEAT 4000000000", "more than the limit of 100,000 commands"),
        ("IDX 0 EQ -5", "IDX 4 EQ -5", "line 55: the values from byte 4 do not fit c"),
        (AMBER, "# a licence\n[compute shader]\n", "it is VkScript"),
    ],
)
def test_a_broken_file_gets_one_line(run, old, new, said):
    status, message = run(AMBER.replace(old, new))
    assert status == 1 and "a.amber: " in message and said in message and message.count("\n") == 1


def test_no_change_of_a_word_gives_a_traceback(run):
    random, (head, _, tail) = Random(0), AMBER.partition("END\n")
    words = tail.replace("\n", " \n ").split(" ")
    for _ in range(150):
        changed = [*words]
        changed[random.randrange(len(words))] = random.choice([*words, "", "0", "-1", "1e99", "nan", "99999999999"])
        assert run(f"{head}END\n{' '.join(changed)}")[0] in (0, 1, 3, 125)
