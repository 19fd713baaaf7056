"""spirv-opt, SPIRV-Cross and naga."""

import os
import shutil
import subprocess

import pytest

from spvmorph.errors import SpvmorphError
from spvmorph.interpret.compare import compare
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse
from spvmorph.processes.server import Server
from spvmorph.targets.catalogue import open_target
from spvmorph.targets.records import Options
from spvmorph.targets.translators import glslang_library, naga_child, spirv_cross
from spvmorph.toolchain.assembly import assemble, disassemble
from spvmorph.toolchain.programs import find_program
from tests.inputs.glsl import glsl, job_of, words
from tests.support import module
from tests.targets.opened import HASHES, case, digest, script, target

TOOLS = ["spirv-opt", "spirv-opt-system", "spirv-cross", "naga"]
SHADER = "heap_sort.comp"


def options_for(tool):
    """Naga breaks one of Vulkan's rules on any local array."""
    return Options(vulkan_rules=tool != "naga")


def test_nagas_known_bug_is_not_hidden():
    assert "VUID-StandaloneSpirv-None-10684" in target("naga").run(*case(SHADER)).message


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("name", [SHADER, "ordered_dither.frag"])
def test_a_tools_output_is_another_module_that_gives_the_same_result(tool, name):
    binary, job = case(name)
    outcome = target(tool).run(binary, job, options_for(tool))
    assert outcome.translated != binary
    assert digest(name, outcome) == HASHES[name]


@pytest.mark.parametrize("tool", ["spirv-cross", "naga"])
@pytest.mark.parametrize(
    ("stage", "text"),
    [
        (
            "frag",
            """layout(binding = 3) uniform texture2D picture; layout(binding = 7) uniform sampler how;
            layout(set = 1, binding = 5) uniform U { vec4 tint; };
            layout(location = 1) in vec2 place; layout(location = 0) out vec4 colour;
            void main() { colour = tint * texture(sampler2D(picture, how), place); }""",
        ),
        (
            "vert",
            """layout(binding = 4) uniform U { mat4 turn; }; layout(location = 2) in vec3 place;
            layout(location = 1) out vec2 part;
            void main() { gl_Position = turn * vec4(place, 1); part = place.yx; }""",
        ),
    ],
    ids=["frag", "vert"],
)
def test_a_translation_keeps_the_jobs_bindings(tool, stage, text):
    binary = glsl(stage, text)
    job = job_of(binary)
    assert compare(interpret(parse(binary), job), target(tool).run(binary, job, options_for(tool)).outputs) == []


def test_a_translation_keeps_the_entry_points_name():
    binary = assemble(disassemble(case(SHADER)[0]).replace('"main"', '"sort"'))
    outcome = target("spirv-cross").run(binary, job_of(binary))
    assert outcome.outputs == target("lavapipe").run(binary, job_of(binary)).outputs is not None


def test_glsl_that_does_not_compile_ends_its_log_with_the_error_and_its_line(tmp_path, monkeypatch):
    lines = ["#version 460", "void main() {", "  int sum = missing;", *["  sum++;"] * 2000, "}"]
    (tmp_path / "text").write_text("\n".join(lines))
    script(tmp_path / "spirv-cross", f'for last; do :; done; cp {tmp_path}/text "$last"')
    monkeypatch.setattr(spirv_cross, "find_program", lambda name, _: str(tmp_path / name))
    with open_target("spirv-cross") as opened:
        outcome = opened.run(*case(SHADER))
    assert outcome.status == "invalid"
    assert "undeclared identifier" in outcome.tested.log[-1000:] and outcome.tested.log.endswith("int sum = missing;")


@pytest.mark.skipif(not glslang_library.has_library(), reason="glslang's library is not installed")
@pytest.mark.parametrize(
    ("stage", "text", "status"),
    [
        ("frag", "layout(location = 0) out vec4 c; void main() { c = gl_FragCoord; }", "ok"),
        ("vert", "void main() { gl_Position = vec4(gl_VertexIndex); }", "ok"),
        ("comp", "void main() { int input = 1; }", "invalid"),
        ("comp", "void missing(); void main() { missing(); }", "invalid"),
    ],
)
def test_glslangs_library_does_as_its_program_does(stage, text, status, tmp_path, monkeypatch):
    (tmp_path / "text").write_text(f"#version 460\n{text}\n")
    script(tmp_path / "spirv-cross", f'for last; do :; done; cp {tmp_path}/text "$last"')
    monkeypatch.setattr(spirv_cross, "find_program", lambda name, _: str(tmp_path / name))
    binary = assemble(disassemble(glsl(stage, "void main() {}")).replace('"main"', '"entry"'))
    with open_target("spirv-cross") as opened:
        by_library = opened.run(binary, job_of(binary), Options(use_driver=False))
        monkeypatch.setattr(glslang_library, "has_library", lambda: False)
        by_program = opened.run(binary, job_of(binary), Options(use_driver=False))
    assert by_library.status == by_program.status == status
    assert (by_library.message, by_library.translated) == (by_program.message, by_program.translated)


def test_what_a_translator_refuses_is_unsupported():
    assert target("naga").run(*case("checksum_trio.comp")).message == "unsupported instruction IAddCarry at Function"
    text = "layout(binding = 0, std430) buffer B { float v[2]; }; void main() { v[1] = 1; }"
    binary = assemble(disassemble(glsl("comp", text)).replace("ArrayStride 4", "ArrayStride 12"))
    outcome = target("spirv-cross").run(binary, job_of(binary))
    assert (outcome.status, outcome.message[:32]) == ("unsupported", "Buffer block cannot be expressed")


def test_a_fragment_shaders_unused_workgroup_variable_is_beyond_glsl():
    declarations = "%20 = OpTypePointer Workgroup %6 | %21 = OpVariable %20 Workgroup"
    binary = module(fragment=True, declarations=declarations).shader.binary
    outcome = target("spirv-cross").run(binary, job_of(binary))
    assert (outcome.status, outcome.message) == ("unsupported", "'shared' : not supported in this stage")


@pytest.mark.parametrize("tool", TOOLS[:2])
def test_passes_come_from_the_seed_and_can_be_replayed(tool):
    optimiser = target(tool)
    drawn = [optimiser.tested.choose_passes(seed) for seed in range(300)]
    assert drawn[7] == optimiser.tested.choose_passes(7)
    assert {("-O",), ("-Os",)} < set(drawn)
    # That of SPIRV-Tools 2023.1 moves a load out of this shader's loop, wrongly.
    left_out = {"-O", "-Os", "--loop-invariant-code-motion"}
    every_pass = sorted({name for passes in drawn for name in passes} - left_out)
    outcome = optimiser.run(*case(SHADER), Options(passes=tuple(every_pass)))
    assert (digest(SHADER, outcome), outcome.options.passes) == (HASHES[SHADER], tuple(every_pass))


@pytest.mark.parametrize("tool", TOOLS[:2])
@pytest.mark.parametrize("recipe", ["-O", "-Os"])
def test_a_recipe_expands_to_passes_that_do_the_same(tool, recipe):
    optimiser = target(tool)
    single = optimiser.tested.expand_passes([recipe])
    assert len(single) > 20
    assert (
        optimiser.run(*case(SHADER), Options(passes=tuple(single))).translated
        == optimiser.run(*case(SHADER), Options(passes=(recipe,))).translated
    )


def test_a_passs_stated_limit_is_unsupported_and_an_unknown_pass_is_an_error():
    body = "OpSelectionMerge %22 None | OpBranchConditional %13 %20 %22 | %20 = OpLabel | OpReturn"
    body += " | %22 = OpLabel | OpReturn"
    binary = module(f"{body} | %23 = OpLabel | OpBranch %24 | %24 = OpLabel | OpReturn").shader.binary
    assert target("spirv-opt").run(binary, job_of(binary), Options(passes=("--merge-return",))).status == "unsupported"
    with pytest.raises(SpvmorphError, match="no-such-pass"):
        target("spirv-opt").run(*case(SHADER), Options(passes=("--no-such-pass",)))


def test_a_module_too_new_for_an_old_optimiser_is_unsupported():
    binary = assemble(disassemble(glsl("comp", "void main() {}")).replace("OpSource GLSL", "OpSource Slang"))
    if "v2023" not in target("spirv-opt-system").version:
        pytest.skip("the system's spirv-opt is not that of Debian 12")
    assert target("spirv-opt-system").run(binary, job_of(binary)).status == "unsupported"


def faulty(tmp_path, edit):
    """The optimiser, with a sed script run over its output."""
    tools = {name: find_program(f"spirv-{name}") for name in ("opt", "dis", "as")}
    text = """for out; do :; done; "{opt}" "$@" &&
        "{dis}" "$out" | sed '{edit}' | "{as}" --target-env spv1.3 - -o "$out" """
    return open_target(f"spirv-opt:{script(tmp_path / 'my opt', text.format(edit=edit, **tools))}")


def test_a_wrong_output_is_run_and_handed_back(tmp_path):
    binary = glsl("comp", "layout(binding = 0) buffer B { uint v; }; void main() { v += 5; }")
    with faulty(tmp_path, "s/OpIAdd/OpISub/") as optimiser:
        outcome = optimiser.run(binary, job_of(binary))
    assert words(outcome.outputs.raw()).tolist() == [12345 - 5]
    assert interpret(parse(outcome.translated), job_of(binary)).outputs == outcome.outputs


def test_an_invalid_output_is_not_run(tmp_path):
    with faulty(tmp_path, "/OpLoopMerge/d") as optimiser:
        outcome = optimiser.run(*case(SHADER))
    assert (outcome.status, outcome.outputs) == ("invalid", None)
    assert "Back-edges" in outcome.message


def test_the_drivers_failure_is_not_the_tools():
    binary = glsl("comp", "layout(binding = 0) buffer B { double v; }; void main() { v *= 2; }")
    target("swiftshader")
    with open_target('inline:{"target": "spirv-opt", "driver": "swiftshader"}') as optimiser:
        outcome = optimiser.run(binary, job_of(binary))
    assert (outcome.status, outcome.outputs, outcome.downstream.status) == ("ok", None, "unsupported")


@pytest.mark.skipif(not (shutil.which("gdb") and shutil.which("cc")), reason="gdb or cc is not installed")
def test_a_silent_crash_gets_its_frames_from_gdb(tmp_path):
    source = b"void inner(int *at) { *at = 1; } void outer() { inner(0); } int main() { outer(); }"
    subprocess.run(["cc", "-x", "c", "-", "-o", tmp_path / "opt"], input=source, check=True)
    with open_target(f"spirv-opt:{tmp_path / 'opt'}") as optimiser:
        assert optimiser.run(*case(SHADER)).tested.frames == ("inner", "outer", "main")
        outcome = optimiser.run(*case(SHADER), Options(find_frames=False))
    assert (outcome.status, outcome.message, outcome.tested.frames) == ("crash", "SIGSEGV", ())


@pytest.mark.parametrize("tool", ["spirv-opt", "spirv-cross"])
def test_the_plain_commands_make_the_same_module(tool, tmp_path):
    binary, job = case(SHADER)
    outcome = target(tool).run(binary, job)
    (tmp_path / "variant.spv").write_bytes(binary)
    for program, *arguments in target(tool).commands(binary, job, outcome.options.passes or (), "variant.spv"):
        subprocess.run([find_program(program), *arguments], cwd=tmp_path, check=True, capture_output=True)
    assert outcome.translated in [path.read_bytes() for path in tmp_path.glob("output.spv")]


def test_a_failure_of_lavapipe_under_wgpu_is_not_nagas(monkeypatch):
    naga, call = target("naga"), Server.call

    def dying_after_the_translation(worker, timeout, function, *arguments):
        result = call(worker, timeout, function, *arguments)
        return call(worker, timeout, os.abort) if function is naga_child.translate else result

    monkeypatch.setattr(Server, "call", dying_after_the_translation)
    assert digest(SHADER, naga.run(*case(SHADER), options_for("naga"))) == HASHES[SHADER]


def test_a_build_that_cannot_load_its_libraries_has_not_crashed(tmp_path):
    broken = script(tmp_path / "opt", "echo 'error while loading shared libraries: libSPIRV-Tools.so'; exit 127")
    with open_target(f"spirv-opt:{broken}") as optimiser:
        for use in (lambda: optimiser.version, lambda: optimiser.run(*case(SHADER))):
            with pytest.raises(SpvmorphError, match="cannot start: error while loading"):
                use()
