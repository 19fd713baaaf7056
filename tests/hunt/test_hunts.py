"""Whole hunts, on a real spirv-opt with bugs planted around it."""

import json
import shutil
import subprocess

import pytest

from spvmorph.cli.main import main
from spvmorph.hunt.loop import hunt
from spvmorph.hunt.plan import Plan
from spvmorph.toolchain.assembly import disassemble
from spvmorph.transforms.log import read_log
from spvmorph.transforms.reference import open_reference
from spvmorph.transforms.replay import replay
from testbed.planted import COPIES, compiler, findings, reference, spvmorph, wrapper

# Long enough for any machine; a hunt ends as soon as it has shrunk all that it found.
GRACE = 600


def small_hunt(folder, target, **settings):
    settings = {"references": [reference(folder)], "variants": 8, "steps": 12, "only": [COPIES]} | settings
    plan = Plan(folder / "out", donors=[], targets=[target], seconds=None, grace=GRACE, seed=1, jobs=1, **settings)
    hunt(plan)
    return findings(plan.out)


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's $(a) crash")
    target = compiler(tmp_path_factory.mktemp("compiler"), "two_passes")
    # The reference is tried with -O, on which the bug needs a copy.
    return folder / "out", small_hunt(
        folder, target, only=[COPIES, "split_block", "add_dead_block"], steps=30, steer=False
    )


def test_a_planted_crash_is_shrunk_to_the_step_and_the_passes_that_matter(crashed):
    out, found = crashed
    [bucket] = found["buckets"]
    assert (found["version"], found["variants"], found["own_faults"]) == (1, 8, [])
    assert (bucket["target"], bucket["outcome"], bucket["flaky"]) == ("buggy", "crash", False)
    assert bucket["signature"].startswith("LLVM ERROR: stale analysis")
    assert bucket["count"] == found["targets"][0]["runs"]["crash"] > 1
    assert sorted(bucket["passes"]) == ["--ccp", "--vector-dce"]
    log = read_log(out / bucket["log"])
    assert [step.kind for step in log] == [COPIES] and bucket["steps_found"] > 1
    assert replay(open_reference(out / bucket["reference"]), log).binary == (out / bucket["variant"]).read_bytes()
    assert "OpCopyMemory" in disassemble((out / bucket["reduced"]).read_bytes()) and bucket["instructions"] < 30


def test_a_buckets_script_reproduces_from_a_copy_of_its_folder(crashed, tmp_path):
    out, found = crashed
    copy = shutil.copytree(out / found["buckets"][0]["folder"], tmp_path / "-a 'copy' $HOME")
    done = subprocess.run([copy / "reproduce.sh"], capture_output=True, text=True, cwd="/")
    assert (done.returncode, done.stderr) == (1, "") and "stale analysis" in done.stdout


def test_recheck_speaks_the_language_of_git_bisect(crashed, tmp_path, capsys):
    out = str(crashed[0])
    assert main(["recheck", out, "--env", "PLANTED="]) == 0
    assert "0 of 1 still fail, 1 pass" in capsys.readouterr().out
    assert main(["recheck", out, "--target", f"spirv-opt:{tmp_path}/unbuilt"]) == 125
    assert main(["recheck", out, "--bucket", "2"]) == main(["recheck", str(tmp_path)]) == 125


def test_known_signatures_are_counted_and_hidden(crashed, tmp_path):
    known = tmp_path / "known.txt"
    known.write_text("LLVM ERROR: stale *\n")
    target = compiler(tmp_path, "two_passes")
    hunting = [reference(tmp_path), "--out", tmp_path / "out", "--target", target, "--only", COPIES, "--jobs", 1]
    done = spvmorph("hunt", *hunting, "--variants", 6, "--seed", 1, "--known", known, "--fail-on-findings")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Ran 6 variants" in done.stdout and "1 bucket hidden as known" in done.stdout
    found = findings(tmp_path / "out")
    assert not found["buckets"] and found["known"][0]["count"] > 1 and not (tmp_path / "out/buckets").exists()
    known.write_text("")
    assert main(["report", str(tmp_path / "out"), "--known", str(known)]) == 0
    assert len(findings(tmp_path / "out")["buckets"]) == 1


def test_a_wrong_reference_is_one_finding_and_gets_no_variants(tmp_path):
    shaders = [reference(tmp_path, "+", "sum.comp"), reference(tmp_path, "+ 1 +", "sums.comp"), reference(tmp_path)]
    found = small_hunt(tmp_path, wrapper(tmp_path, "addition"), references=shaders)
    [bucket] = found["buckets"]
    assert (bucket["outcome"], bucket["signature"]) == ("wrong", "wrong result with OpIAdd")
    assert (bucket["count"], bucket["steps"], bucket["confirmed"]) == (2, 0, True)
    assert {row["reference"] for row in found["set_aside"]} == {"sum.comp", "sums.comp"}
    assert found["targets"][0]["runs"] == {"ok": 8, "wrong": 2}
    tables = json.loads((tmp_path / "out" / bucket["folder"] / "difference.json").read_text())
    first = tables["variant.spv"]["first"][0]
    assert int(first["expected"].split()[0]) > int(first["actual"].split()[0]) > 12300
    assert tables["reduced.spv"]["wrong_words"]


def test_a_failure_that_comes_and_goes_is_marked_flaky(tmp_path):
    [bucket] = small_hunt(tmp_path, compiler(tmp_path, "flaky"), variants=3)["buckets"]
    assert bucket["flaky"] and "**Flaky**" in (tmp_path / "out" / bucket["folder"] / "README.md").read_text()


def test_bad_input_is_one_line_and_leaves_no_folder(tmp_path, capsys):
    out, shader = tmp_path / "out", reference(tmp_path)
    (tmp_path / "cut.spv").write_bytes(b"\x03\x02\x23\x07\0\0")
    (tmp_path / "empty").mkdir()
    for arguments, complaint in [
        ([tmp_path / "cut.spv"], "cut.spv: the module is cut short"),
        ([tmp_path / "empty"], "empty: holds no shader"),
        ([shader, "--known", tmp_path / "absent.txt"], "absent.txt: No such file"),
        ([shader, "--job", shader], "tiny.comp: not JSON"),
        (["--job", shader], "tiny.comp: not JSON"),
        ([shader, "--target", "lavapip"], "there is no target 'lavapip'"),
    ]:
        assert main(["hunt", "--out", str(out), "--jobs", "1", *map(str, arguments)]) == 1
        error = capsys.readouterr().err
        assert complaint in error and error.count("\n") == 1 and not out.exists()
