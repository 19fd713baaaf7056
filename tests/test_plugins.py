"""The package of docs/plugins.md, installed outside the tree."""

import os
import subprocess
import sys
import tomllib
import zipfile

import pytest

from testbed.planted import dask_scheduler, dask_worker, findings, spvmorph
from tests.interpret.shaders import glsl
from tests.targets.opened import script
from tests.test_docs import ROOT, blocks

PAGE = ROOT / "docs/plugins.md"
KINDS, TOOLS = blocks(PAGE, "python")
ENTRY_POINTS = tomllib.loads(blocks(PAGE, "toml")[0])["project"]["entry-points"]
HUNT = ["hunt", "shaders", "--out", "out", "--target", "acme", "--only", "negate_by_complement", "--variants", 4]
COMPILER = """[ "$1" = --version ] && echo 1.0 && exit
! spirv-dis "$1" | grep -q OpNot || { echo 'lower.c:7: f: Assertion `is_negation` failed'; exit 1; }"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Leaves what pip would, and gives the variables under which Python finds it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shaders").mkdir()
    with zipfile.ZipFile(tmp_path / "shaders/game.acme", "w") as archive:
        for name, value in [("first", "-x"), ("second", "-(x + 1)")]:
            binary = glsl(f"layout(binding = 0) buffer B {{ int x; }}; void main() {{ x = {value}; }}", "comp").binary
            archive.writestr(name, binary)
    (tmp_path / "one.spv").write_bytes(binary)

    def installing(kinds=KINDS, tools=TOOLS, **groups):
        site = tmp_path / "site"
        (record := site / "acme_spvmorph-1.0.dist-info").mkdir(parents=True)
        (record / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-spvmorph\nVersion: 1.0\n")
        entries = ENTRY_POINTS | {f"spvmorph.{group}": names for group, names in groups.items()}
        lines = [f"[{group}]\n{name} = {value}\n" for group, names in entries.items() for name, value in names.items()]
        (record / "entry_points.txt").write_text("".join(lines))
        (site / "acme_kinds.py").write_text(kinds)
        (site / "acme_tools.py").write_text(tools)
        script(site / "acme-cc", COMPILER)
        return {"PYTHONPATH": str(site), "PATH": f"{site}:{os.environ['PATH']}"}

    return installing


def assert_found(done, tmp_path):
    assert done.returncode == 0, done.stderr
    found = findings("out")
    [bucket] = found["buckets"]
    assert (bucket["kinds"], bucket["component"], bucket["finished"]) == (["negate_by_complement"], "acme", True)
    assert found["references"] == 2 and bucket["reference_name"].startswith("game.acme:")
    assert "acme: lower.c:7" in (tmp_path / "out" / bucket["folder"] / "ticket.txt").read_text()


def assert_one_line(done, said):
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and said in done.stderr, done.stderr


def test_a_hunt_finds_a_planted_bug_with_its_kind_on_its_target(install, tmp_path):
    variables = os.environ | install()
    assert_found(spvmorph(*HUNT, env=variables), tmp_path)
    assert spvmorph("recheck", "out", env=variables).returncode == 1


def test_it_works_on_dask_and_a_worker_without_it_is_named(install, tmp_path):
    pytest.importorskip("distributed")
    variables = install()
    with dask_scheduler(tmp_path) as address, dask_worker(address, tmp_path / "with", **variables):
        assert_found(spvmorph(*HUNT, "--scheduler", address, env=os.environ | variables), tmp_path)
        done = spvmorph("hunt", "one.spv", "-o", "other", "--target", "spirv-opt", "--scheduler", address)
    assert_one_line(done, "the plug-in acme adds kinds")


@pytest.mark.parametrize("log", ["v.transformations", "v.transformations_json"])
def test_a_log_whose_plug_in_is_missing_says_so(install, log):
    variables = os.environ | install()
    assert not spvmorph("fuzz", "one.spv", "-o", "v.spv", "--only", "negate_by_complement", env=variables).returncode
    assert not spvmorph("replay", "one.spv", log, "-o", "w.spv", env=variables).returncode
    assert_one_line(spvmorph("replay", "one.spv", log, "-o", "w.spv"), "its plug-in is not installed")


def test_a_hunt_with_logs_to_shrink_does_not_go_on_without_their_plug_in(install):
    unshrunk = "Path('out'), [Path('one.spv')], targets=['acme'], only=['negate_by_complement'], variants=1, grace=0"
    code = f"from pathlib import Path; from spvmorph.hunt.loop import Plan, hunt; hunt(Plan({unshrunk}))"
    subprocess.run([sys.executable, "-c", code], env=os.environ | install(), check=True)
    assert_one_line(spvmorph("hunt", "one.spv", "-o", "out", "--target", "spirv-opt"), "need the plug-in acme")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"kinds": KINDS.replace("NegateByComplement", "SplitBlock")}, "both have the name split_block"),
        ({"kinds": KINDS.replace("100_001", "1041")}, "both have the number 1041"),
        ({"kinds": "import absent"}, "acme_kinds does not load: ModuleNotFoundError"),
        ({"targets": {"lavapipe": "acme_tools:open_compiler"}}, "is called lavapipe"),
        ({"tools": TOOLS.replace('".acme"', '".acme", ".frag"')}, "the suffix .frag"),
        ({"tools": TOOLS.replace("ticket.txt", "README.md")}, "cannot write README.md"),
        ({"tools": TOOLS.replace("ticket.txt", "../ticket.txt")}, "cannot write ../ticket.txt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_clash_is_one_line(install, change, said):
    assert_one_line(spvmorph(*HUNT, env=os.environ | install(**change)), said)


def test_one_of_a_files_several_shaders_must_be_chosen_for_fuzzing(install):
    assert_one_line(
        spvmorph("fuzz", "shaders/game.acme", "-o", "out.spv", env=os.environ | install()), "holds 2 shaders"
    )
