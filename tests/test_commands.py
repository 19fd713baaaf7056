"""`spvmorph fuzz`, `replay`, `explain` and `kinds`, as users call them."""

import shutil
from array import array

import pytest

from spvmorph.cli.main import main
from spvmorph.formats.loading import open_shader
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Capability
from spvmorph.toolchain.assembly import assemble, disassemble
from spvmorph.toolchain.programs import run_program
from spvmorph.toolchain.shader import BUNDLED
from spvmorph.transforms.log import read_log
from spvmorph.transforms.step import all_kinds
from tests.support import DATA

SHADER = BUNDLED / "heap_sort.comp.spv"
HAZARDS = sorted((DATA / "hazards").iterdir())


def call(*arguments):
    return main([str(argument) for argument in arguments])


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_fuzz_then_replay_either_log(tmp_path):
    assert call("fuzz", SHADER, "-o", tmp_path / "a.spv", "--seed", 3, "--steps", 120) == 0
    assert names(tmp_path) == ["a.spv", "a.transformations", "a.transformations_json"]
    assert len(read_log(tmp_path / "a.transformations")) in range(100, 121)
    for log in ("a.transformations", "a.transformations_json"):
        assert call("replay", SHADER, tmp_path / log, "-o", tmp_path / "b.spv") == 0
        assert (tmp_path / "b.spv").read_bytes() == (tmp_path / "a.spv").read_bytes() != SHADER.read_bytes()


def test_count_names_variants_by_input_and_seed_and_each_is_that_seeds_variant(tmp_path):
    assert call("fuzz", SHADER, BUNDLED / "textured.frag", "-o", tmp_path / "out", "--count", 2, "--seed", 7) == 0
    stems = ["heap_sort.comp-7", "heap_sort.comp-8", "textured.frag-7", "textured.frag-8"]
    assert names(tmp_path / "out") == [stem + suffix for stem in stems for suffix in (".spv", ".transformations")]
    call("fuzz", SHADER, "-o", tmp_path / "one.spv", "--seed", 8)
    assert (tmp_path / "one.spv").read_bytes() == (tmp_path / "out/heap_sort.comp-8.spv").read_bytes()


@pytest.mark.parametrize("form", ["a.spvasm", "a é.comp", "a.comp.glsl", "a.spv_orig", "big-endian.spv"])
def test_every_form_of_shader_is_taken_with_its_facts(tmp_path, form):
    swapped = array("I", SHADER.read_bytes())
    swapped.byteswap()
    text = (BUNDLED / "heap_sort.comp").read_text() if "comp" in form else disassemble(SHADER.read_bytes())
    data = {"a.spv_orig": SHADER.read_bytes(), "big-endian.spv": swapped.tobytes()}
    (tmp_path / form).write_bytes(data.get(form, ("\ufeff" + text.replace("\n", "\r\n")).encode()))
    stem = form if form.endswith(".comp") else form.rpartition(".")[0]
    shutil.copy(BUNDLED / "heap_sort.comp.facts", tmp_path / f"{stem}.facts")
    only = "replace_constant_with_uniform"
    assert call("fuzz", tmp_path / form, "-o", tmp_path / "out.spv", "--seed", 1, "--only", only, "--steps", 20) == 0
    assert only in {step.kind for step in read_log(tmp_path / "out.transformations")}
    assert open_shader(tmp_path / "out.spv").module.big_endian == (form == "big-endian.spv")


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_assembly_gives_one_module_whatever_ends_its_lines(tmp_path, line_end):
    text = disassemble(SHADER.read_bytes()).replace("OpSource ", 'OpSourceExtension "two\nlines"\nOpSource ')
    (tmp_path / "a.spvasm").write_bytes(text.replace("\n", line_end).encode())
    assert b"two\nlines" in open_shader(tmp_path / "a.spvasm").binary == assemble(text)


def test_a_variant_needs_no_more_than_its_reference_unless_allowed(tmp_path):
    def needs(*options):
        call("fuzz", SHADER, "-o", tmp_path / "a.spv", "--seed", 1, "--only", "add_capability,raise_version", *options)
        read = parse((tmp_path / "a.spv").read_bytes())
        return read.version, {inst.args[0] for inst in read.by_opcode[op.Capability]}

    assert needs() == (0x10300, {Capability.Shader})
    assert needs("--allow", "Int16", "--allow", "spv1.4") == (0x10400, {Capability.Shader, Capability.Int16})


@pytest.mark.parametrize("case", HAZARDS, ids=lambda case: case.name)
def test_replay_names_a_hazard_and_sound_skips_it(case, tmp_path, capsys):
    log = read_log(case / "steps.transformations_json")
    for options, kept in (((), log), (("--sound",), log[:-1])):
        assert (
            call(
                "replay", case / "input.spvasm", case / "steps.transformations_json", "-o", tmp_path / "a.spv", *options
            )
            == 0
        )
        assert read_log(tmp_path / "a.transformations") == kept
        (warning,) = capsys.readouterr().err.splitlines()
        assert f"step {len(log)}, {log[-1].kind}:" in warning
        assert "hazardous" in warning


BINARY = SHADER.read_bytes()
BAD_FILES = {
    "missing": ("in.spv", None, "No such file"),
    "empty": ("in.spv", b"", "empty"),
    "header only": ("in.spv", BINARY[:20], "empty"),
    "cut": ("in.spv", BINARY[:2000], "cut short"),
    "invalid": ("in.spv", BINARY[:20] + BINARY[28:], "not valid for vulkan1.1"),
    "future version": ("in.spv", BINARY[:4] + b"\0\x09\x01\0" + BINARY[8:], "1.9"),
    "text": ("in.spv", b"OpCapability Shader", "magic"),
    "missing log": ("log", None, "No such file"),
    "cut log": ("log", b"\x0a\x09\x12", "cut short"),
    "broken facts": ("in.facts", b'{"fact": [', "line 1"),
    "unknown fact": ("in.facts", b'{"fact": [{"skyIsBlue": {}}]}', "skyIsBlue"),
    "facts not an object": ("in.facts", b"[]", "JSON object"),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_bad_input_gets_one_line_and_no_output(fault, tmp_path, capsys):
    name, data, cause = BAD_FILES[fault]
    for file, content in ({"in.spv": BINARY, "log": b""} | {name: data}).items():
        if content is not None:
            (tmp_path / file).write_bytes(content)
    before = names(tmp_path)
    commands = [("replay", tmp_path / "in.spv", tmp_path / "log")]
    commands += [("fuzz", tmp_path / "in.spv"), ("fuzz", SHADER, tmp_path / "in.spv", "--count", 1)] * (name != "log")
    for command in commands:
        assert call(*command, "-o", tmp_path / "out.spv") == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert f"{tmp_path / name}: " in line
        assert cause in line
        assert names(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.spvasm", "OpNonsense", "OpNonsense"),
        ("a.comp", "#version 450\nvoid main() { x; }", "undeclared"),
        ("a.glsl", "#version 450", "stage"),
    ],
)
def test_bad_source_is_named(name, text, cause, tmp_path, capsys):
    (tmp_path / name).write_text(text)
    assert call("fuzz", tmp_path / name, "-o", tmp_path / "out.spv") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert name in line
    assert cause in line


def test_a_byte_order_mark_in_an_included_file_is_named(tmp_path, capsys):
    (tmp_path / "b.h").write_bytes("void main() {}".encode("utf-8-sig"))
    (tmp_path / "a.comp").write_text('#version 450\n#extension GL_GOOGLE_include_directive : require\n#include "b.h"\n')
    assert call("fuzz", tmp_path / "a.comp", "-o", tmp_path / "out.spv") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "b.h" in line and "byte-order mark" in line


def test_an_invalid_module_with_debug_information_is_named(tmp_path, capsys):
    """The validator's library aborts on such a module."""
    path = tmp_path / "a.spv"
    run_program("glslangValidator", ["-V", "-gV", str(BUNDLED / "heap_sort.comp"), "-o", str(path)])
    path.write_bytes(assemble(disassemble(path.read_bytes()).replace("OpIAdd", "OpFAdd")))
    assert call("fuzz", path, "-o", tmp_path / "out.spv") == 1
    assert "FAdd" in capsys.readouterr().err


def test_a_bad_donor_is_refused_whatever_the_seed(tmp_path, capsys):
    (tmp_path / "donor.spv").write_bytes(BINARY[:2000])
    assert call("fuzz", SHADER, "-o", tmp_path / "out.spv", "--donors", tmp_path, "--steps", 0) == 1
    assert "donor.spv" in capsys.readouterr().err


def test_outputs_are_written_whole_or_not_at_all(tmp_path, capsys):
    (tmp_path / "a.transformations_json").mkdir()
    assert call("fuzz", SHADER, "-o", tmp_path / "a.spv", "--steps", 5) == 1
    assert "a.transformations_json" in capsys.readouterr().err
    assert names(tmp_path) == ["a.transformations_json"]


@pytest.mark.parametrize("output", [".", "/", "a.transformations"])
def test_an_output_that_cannot_be_a_module_is_refused(output, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert call("fuzz", SHADER, "-o", output, "--steps", 5) == 1
    assert names(tmp_path) == []


def test_a_log_is_not_overwritten_by_a_shorter_one(tmp_path, capsys):
    call("fuzz", SHADER, "-o", tmp_path / "a.spv", "--seed", 1, "--steps", 50)
    log = (tmp_path / "a.transformations").read_bytes()
    assert call("replay", BUNDLED / "textured.frag.spv", tmp_path / "a.transformations", "-o", tmp_path / "a.spv") == 1
    assert "would be overwritten" in capsys.readouterr().err
    assert (tmp_path / "a.transformations").read_bytes() == log


def test_inputs_whose_outputs_would_collide_are_refused(tmp_path):
    assert call("fuzz", SHADER, BUNDLED / "heap_sort.comp", "-o", tmp_path / "out", "--count", 1) == 1
    assert names(tmp_path) == []


@pytest.mark.parametrize(
    "options", [("--only", "nonsense"), ("--count", 0), ("--seed", "x"), (SHADER,), ("--allow", "Wings")]
)
def test_wrong_usage_exits_2(options, tmp_path):
    with pytest.raises(SystemExit) as exit_:
        call("fuzz", SHADER, *options, "-o", tmp_path / "a.spv")
    assert exit_.value.code == 2


def test_explain_shows_the_lines_that_each_step_changed(capsys):
    case = DATA / "hazards/copy_memory_across_call"
    assert call("explain", case / "input.spvasm", case / "steps.transformations_json") == 0
    told = capsys.readouterr().out
    assert "1. replace_load_store_with_copy_memory: " in told
    assert "hazardous" in told
    assert [line.split()[:2] for line in told.splitlines()[-2:]] == [["-", "OpStore"], ["+", "OpCopyMemory"]]


def test_explain_accounts_for_every_line_of_the_variant(tmp_path, capsys):
    call("fuzz", SHADER, "-o", tmp_path / "a.spv", "--seed", 2, "--steps", 600)
    call("explain", SHADER, tmp_path / "a.transformations")
    signs = [line[3:5] for line in capsys.readouterr().out.splitlines()]
    sizes = [len(parse(path.read_bytes()).instructions()) for path in (SHADER, tmp_path / "a.spv")]
    assert signs.count("+ ") - signs.count("- ") == sizes[1] - sizes[0] > 0


def test_kinds_lists_all_of_spirv_fuzz(capsys):
    assert call("kinds") == 0
    assert {line.split()[0] for line in capsys.readouterr().out.splitlines()} == set(all_kinds())
    assert [kind.number for kind in all_kinds().values()][:88] == list(range(1, 89))
