"""Sources, GraphicsFuzz's jobs, and inputs that are a little out of the ordinary."""

import importlib.util
import json

import numpy as np
import pytest

from spvmorph import api
from spvmorph.cli.main import main
from spvmorph.ir.binary import version_of
from spvmorph.toolchain import slang
from spvmorph.toolchain.assembly import disassemble
from spvmorph.toolchain.shader import BUNDLED
from tests.support import DATA

FAULTS = DATA / "faults"
HLSL = """
RWStructuredBuffer<uint> result : register(u0);
StructuredBuffer<uint> given : register(t0);
uint twice(uint x) { return 2 * x; }  // void main() {}
[numthreads(1, 1, 1)] void Sum() { result[0] = SEVEN + twice(given[0]) * 0; }
float4 PSMain() : SV_Target { return 0.5; }
"""
WGSL = """
@group(0) @binding(5) var<storage, read_write> result: array<u32>;
struct In { @location(1) @interpolate(flat) n: u32, @builtin(position) at: vec4f }
@compute @workgroup_size(1) fn store() { result[0] = 7u; }
@fragment fn paint(given: In) -> @location(0) vec4f { return vec4f(f32(given.n)); }
@vertex fn place(@location(2) n: vec2<i32>) -> @builtin(position) vec4f { return vec4f(f32(n.x)); }
"""


@pytest.fixture
def dumped(tmp_path):
    def dumped(path, *options, kind="<u4"):
        assert main(["run", str(path), "--dump", str(tmp_path / "out"), *map(str, options)]) == 0
        return np.fromfile(tmp_path / "out", kind)

    return dumped


def written(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def test_glsl_has_includes_and_defines(tmp_path, dumped):
    written(tmp_path / "lib/seven.glsl", "const uint seven = THREE + 4;")
    source = '#version 450\n#include "seven.glsl"\nbuffer B { uint r; }; void main() { r = seven; }'
    assert dumped(written(tmp_path / "a.comp", source), "-I", tmp_path / "lib", "-DTHREE=3")[0] == 7


def test_hlsl_has_its_entry_points_found_and_its_registers_kept_apart(tmp_path, dumped, capsys):
    path = written(tmp_path / "a.hlsl", HLSL)
    assert main(["run", str(path), "-DSEVEN=7"]) == 0
    assert [line for line in capsys.readouterr().out.splitlines() if line.endswith(":")] == ["Sum:", "PSMain:"]
    assert dumped(path, "-DSEVEN=7", "--entry-point", "Sum")[0] == 7


@pytest.mark.skipif(not slang.has_slang(), reason="Slang is not installed")
def test_slang_is_compiled(tmp_path, dumped):
    assert dumped(written(tmp_path / "a.slang", HLSL), "-DSEVEN=7", "--entry-point", "Sum")[0] == 7


@pytest.mark.skipif(not importlib.util.find_spec("wgpu"), reason="wgpu is not installed")
def test_wgsl_keeps_its_bindings(tmp_path, capsys):
    assert main(["run", str(written(tmp_path / "a.wgsl", WGSL))]) == 0
    names = [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()]
    assert names[:5] == ["store", "buffer set 0 binding 5", "paint", "attachment 0", "place"]


@pytest.mark.parametrize(("name", "advice"), [("a.slang", "pip install slangpy"), ("a.wgsl", "pip install wgpu")])
def test_a_missing_compiler_says_how_to_get_it(name, advice, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    monkeypatch.setattr(slang, "program_path", lambda name: None)
    assert main(["fuzz", str(written(tmp_path / name, "// nothing")), "-o", str(tmp_path / "out.spv")]) == 1
    assert advice in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "source"), [("a.frag", "#version 450\n\nvoid main() { x; }"), ("a.frag.hlsl", "\n\nvoid main() { x; }")]
)
def test_a_broken_source_is_told_with_its_line(name, source, tmp_path):
    with pytest.raises(api.InputError, match=f"{name}: line 3: 'x'"):
        api.load(written(tmp_path / name, source))


def test_the_version_is_worked_out(tmp_path):
    assert version_of(api.load(FAULTS / "needs_spv14_no_header.spvasm").shader.binary) == 0x10400
    source = "#version 460\n#extension GL_EXT_ray_query : require\nvoid main() { rayQueryEXT q; }"
    assert api.load(written(tmp_path / "a.comp", source)).shader.validator.environment.startswith("vulkan")


def test_a_file_of_several_listings_gives_each(tmp_path):
    listing = disassemble((BUNDLED / "heap_sort.comp.spv").read_bytes())
    path = written(tmp_path / "a.spvasm", listing + listing.replace('"main"', '"other"'))
    assert b"other" in api.load(path, entry_point="other").shader.binary
    with pytest.raises(api.InputError, match=r"2 shaders \(main, other\): choose one with --entry-point"):
        api.load(path)


def test_graphicsfuzz_has_loose_uniforms_and_its_default_texture(tmp_path, dumped):
    source = "#version 100\nprecision highp float; uniform vec2 size; uniform sampler2D tex; uniform float blue;"
    source += "void main() { gl_FragColor = texture2D(tex, gl_FragCoord.xy / size) * vec4(255, 255, blue, 1); }"
    job = {"size": {"func": "glUniform2f", "args": [256, 256]}, "blue": {"func": "glUniform1f", "args": [510]}}
    written(tmp_path / "a.json", json.dumps(job | {"tex": {"func": "sampler2D", "texture": "DEFAULT"}}))
    frame = dumped(written(tmp_path / "a.frag", source), kind="<f4").reshape(256, 256, 4)
    assert frame[5, 200].round().tolist() == [200, 200 ^ 5, 10, 1]


def test_a_buffer_may_lack_its_last_padding(dumped):
    assert dumped(FAULTS / "tail_padding.comp", "--job", FAULTS / "tail_padding.json")[0] == 3


@pytest.mark.parametrize("name", ["latin1.comp", "shared_binding_bindless.frag", "unused_undefined_output.frag"])
def test_an_ordinary_shader_is_checked_on_a_driver(name):
    assert main(["run", str(FAULTS / name), "--target", "lavapipe", "--check"]) == 0


def test_a_module_from_before_legalisation_is_fuzzed_and_reduced(tmp_path, capsys):
    path, out = str(FAULTS / "before_legalisation_argument.spvasm"), str(tmp_path / "out.spv")
    options = ["-o", out, "--target-env", "spv1.4", "--before-hlsl-legalization"]
    assert main(["fuzz", path, *options[:-1]]) == 1
    assert main(["fuzz", path, *options, "--steps", "30", "--seed", "1"]) == 0
    assert main(["replay", path, str(tmp_path / "out.transformations"), *options]) == 0
    assert main(["reduce", path, *options, "--max-tests", "8", "--", "bash", str(FAULTS / "has.sh"), "OpIMul"]) == 0
    assert "OpIMul" in disassemble((tmp_path / "out.spv").read_bytes()) and "bug in" not in capsys.readouterr().err


def test_a_module_that_is_not_for_vulkan_reaches_tools_and_no_driver(tmp_path, capsys):
    listing = disassemble((BUNDLED / "textured.frag.spv").read_bytes()).replace("OriginUpperLeft", "OriginLowerLeft")
    path = str(written(tmp_path / "a.spvasm", listing))
    assert main(["run", path, "--target", "spirv-opt"]) == 0
    assert main(["fuzz", path, "-o", str(tmp_path / "out.spv"), "--steps", "5"]) == 0
    assert "not to drivers" in capsys.readouterr().err
    assert main(["run", path, "--target", "lavapipe"]) == 1
    assert "unsupported on lavapipe: it is not valid for Vulkan" in capsys.readouterr().err
