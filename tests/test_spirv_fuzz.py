"""The `spirv-fuzz` command does what scripts written for Khronos's tool expect."""

import shutil
import subprocess
import sys

import pytest

from spvmorph.cli.main import main as spvmorph
from spvmorph.cli.spirv_fuzz import main
from spvmorph.formats.loading import open_shader
from spvmorph.generate.donors import donor_paths
from spvmorph.ir.binary import serialise
from spvmorph.ir.grammar import op
from spvmorph.toolchain.assembly import assemble, disassemble
from spvmorph.toolchain.shader import BUNDLED, bundled_shaders
from spvmorph.transforms.log import read_log
from spvmorph.transforms.step import FIRST_OWN_NUMBER, all_passes


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """As gfauto lays it out."""
    shutil.copy(BUNDLED / "median_filter.frag.spv", tmp_path / "in.spv_orig")
    shutil.copy(BUNDLED / "median_filter.frag.facts", tmp_path / "in.facts")
    (tmp_path / "donors").write_text("\ufeff" + "\r\n\r\n".join(map(str, bundled_shaders()[:4])))
    (tmp_path / "none").touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def call(*options, output="out.spv"):
    return main(["in.spv_orig", "-o", output, *options])


@pytest.mark.parametrize(
    "options",
    [
        ["--donors=donors", "--fuzzer-pass-validation"],
        ["--donors=none", "--enable-all-passes", "--repeated-pass-strategy=simple", "--scalar-block-layout"],
        ["--donors=donors", "--repeated-pass-strategy=random", "--fuzzing-target=wgsl", "--relax-logical-pointer"],
    ],
)
def test_a_variant_holds_only_the_88_kinds_and_replays(options, folder):
    assert call(*options, "--seed=11") == 0
    log = read_log(folder / "out.transformations")
    assert len(log) > 100
    assert max(step.number for step in log) < FIRST_OWN_NUMBER
    assert call("--replay=out.transformations", "--replay-validation", output="again.spv") == 0
    assert (folder / "again.spv").read_bytes() == (folder / "out.spv").read_bytes()


@pytest.mark.parametrize(
    ("count", "kept"), [(5, slice(5)), (-1, slice(-1)), (0, slice(None)), (10**6, slice(None)), (-(10**6), slice(0))]
)
def test_replay_range(count, kept, folder):
    call("--donors=none", "--seed=1")
    assert call("--replay=out.transformations", f"--replay-range={count}", output="part.spv") == 0
    assert read_log(folder / "part.transformations") == read_log(folder / "out.transformations")[kept]


def test_shrink_gives_the_test_its_arguments_then_the_candidate(folder):
    call("--donors=none", "--seed=1")
    size = (folder / "in.spv_orig").stat().st_size
    test = [
        sys.executable,
        "-SEc",
        "import os, sys; sys.exit(os.path.getsize(sys.argv[2]) <= int(sys.argv[1]))",
        str(size),
    ]
    assert (
        call("--shrink=out.transformations", "--shrinker-temp-file-prefix=try_", "--", *test, output="small.spv") == 0
    )
    assert len(read_log(folder / "small.transformations")) == 1


@pytest.mark.parametrize("with_facts", [True, False])
def test_force_render_red(with_facts, folder):
    # The guard is false only for the uniforms that the facts give.
    shutil.copy(folder / "in.facts", folder / "out.facts")
    if not with_facts:
        (folder / "in.facts").unlink()
    assert call("--force-render-red") == 0
    red = open_shader(folder / "out.spv").module
    assert (op.FOrdGreaterThan in [inst.op for inst in red.functions[0].blocks[0].insts]) == with_facts
    assert spvmorph(["run", "out.spv", "--target", "lavapipe", "--dump", "frame"]) == 0
    assert (folder / "frame").read_bytes() == bytes.fromhex("0000803f" + "00" * 8 + "0000803f") * 1024


def test_only_a_fragment_shader_renders_red(folder, capsys):
    shutil.copy(BUNDLED / "heap_sort.comp.spv", folder / "in.spv_orig")
    assert call("--force-render-red") == 1
    assert "in.spv_orig: only a fragment shader" in capsys.readouterr().err


def test_a_module_that_is_valid_but_not_for_vulkan_is_taken(folder):
    text = disassemble(serialise(open_shader(folder / "in.spv_orig").module))
    (folder / "in.spv_orig").write_bytes(assemble(text.replace("OriginUpperLeft", "OriginLowerLeft")))
    assert call("--donors=none", "--seed=1") == 0
    assert open_shader(folder / "out.spv").binary != (folder / "in.spv_orig").read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--replay=a", "--shrink=b", "t"],
        ["--donors=none", "extra"],
        ["--shrink=a"],
        ["--donors=none", "--seed=x"],
        ["--wings"],
    ],
)
def test_wrong_usage(options, folder):
    assert call(*options) == 2
    assert not (folder / "out.spv").exists()


def test_a_missing_donor_is_named_with_its_line(folder, capsys):
    (folder / "donors").write_text("\nnowhere.spv\n")
    assert call("--donors=donors") == 1
    assert "donors: line 2: no such donor: nowhere.spv" in capsys.readouterr().err


def test_a_donors_path_may_be_in_quotes(tmp_path):
    (tmp_path / "a b.spv").touch()
    (tmp_path / "donors").write_text('"a b.spv"\r\n')
    assert [path.name for path in donor_paths(tmp_path / "donors")] == ["a b.spv"]


def test_the_families_that_it_starts_without_hold_none_of_its_passes():
    listing = "from spvmorph.transforms import step; print(*[one.name for one in step.spirv_fuzz_passes()])"
    names = subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True, check=True).stdout.split()
    assert names == [name for name, one in all_passes().items() if not one.own]
