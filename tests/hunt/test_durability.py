"""Kills, full disks, second hunts, and folders from other releases."""

import json
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from spvmorph.cli.main import main
from spvmorph.errors import InputError
from spvmorph.triage.store import Store
from testbed.planted import (
    COPIES,
    SPVMORPH,
    compiler,
    descendants,
    findings,
    is_alive,
    reference,
    running,
    spvmorph,
    wait_until,
)
from tests.support import DATA


def totals(out):
    with Store(out) as store:
        return store.note("totals")


@pytest.fixture
def hunting(tmp_path):
    (tmp_path / "donors").mkdir()
    target = compiler(tmp_path, "assertion")
    options = ["--only", COPIES, "--jobs", 1, "--seed", 1, "--donors", tmp_path / "donors"]
    return ["hunt", reference(tmp_path), "--out", tmp_path / "out", "--target", target, *options]


def test_a_killed_hunt_leaves_no_process_and_goes_on_where_it_was(hunting, tmp_path):
    out = tmp_path / "out"
    with running(*SPVMORPH, *hunting, "--time", "forever") as process:
        wait_until(lambda: findings(out)["buckets"])
        with pytest.raises(InputError, match="a hunt is running in this folder"):
            Store(out, create=True)
        started = descendants(process.pid)
    assert len(started) >= 2
    wait_until(lambda: not any(map(is_alive, started)))
    before, reserved = findings(out), totals(out)["next_number"]
    assert reserved > before["variants"]
    shutil.rmtree(out / "buckets")
    (out / ".findings.json.1-0.part").touch()

    done = spvmorph(*hunting, "--variants", 2, "--fail-on-findings")
    assert (done.returncode, done.stderr) == (1, "")
    [bucket], [earlier] = findings(out)["buckets"], before["buckets"]
    assert bucket["signature"] == earlier["signature"] and bucket["count"] >= earlier["count"] + 2
    assert (out / bucket["variant"]).exists() and not [*out.glob(".*")]
    assert totals(out)["next_number"] >= reserved + 2


def test_ctrl_c_ends_a_hunt_with_its_summary(hunting, tmp_path):
    with running(*SPVMORPH, *hunting, "--time", "forever", stdout=subprocess.PIPE, text=True) as process:
        while "new bucket" not in (line := process.stdout.readline()):
            assert line
        process.send_signal(signal.SIGINT)
        assert "Found 1 bucket" in process.stdout.read() and process.wait() == 130
    assert len(findings(tmp_path / "out")["buckets"]) == 1


def test_a_full_disk_is_one_line_and_loses_nothing(hunting, tmp_path):
    def no_room_for_more():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    out = shutil.copytree(DATA / "hunt-1", tmp_path / "out")
    size, before = (out / "hunt.sqlite").stat().st_size, findings(out)
    done = spvmorph(*hunting, "--variants", 2, preexec_fn=no_room_for_more)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "make room" in done.stderr
    used = totals(out)["next_number"]
    assert spvmorph(*hunting, "--variants", 2).returncode == 0
    *kept, new = findings(out)["buckets"]
    assert [(each["signature"], each["count"]) for each in kept] == [
        (each["signature"], each["count"]) for each in before["buckets"]
    ]
    assert "is_copy(inst)" in new["signature"] and totals(out)["next_number"] > used > 0


def test_a_folder_that_is_not_a_hunts_is_not_overwritten(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"holds report\.html but no hunt\.sqlite"):
        Store(tmp_path, create=True)
    (tmp_path / "hunt.sqlite").write_text("not a database, but long enough to have a header")
    with pytest.raises(InputError, match=r"hunt\.sqlite: file is not a database"):
        Store(tmp_path, create=True)


@pytest.mark.parametrize(("script", "cause"), [("", "holds report.html"), ("CREATE TABLE t (x);", "another program")])
def test_a_store_that_no_hunt_wrote_is_left_as_it_is_and_so_is_its_folder(tmp_path, capsys, script, cause):
    (tmp_path / "report.html").write_text("mine")
    with closing(sqlite3.connect(tmp_path / "hunt.sqlite")) as database:
        database.executescript(script)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=cause):
        Store(tmp_path, create=True)
    assert main(["report", str(tmp_path)]) == 1 and capsys.readouterr().err.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE entries SET finding = substr(finding, 1, 50)",
        "UPDATE entries SET finding = '[]'",
        "UPDATE entries SET finding = json_set(finding, '$.cause.outcome', 'x/../../../away')",
        "UPDATE entries SET finding = json_set(finding, '$.target_env', '` <b>')",
        "UPDATE entries SET number = '../../away'",
        "UPDATE notes SET json = '{' WHERE name = 'totals'",
        "UPDATE notes SET json = '7' WHERE name = 'known'",
    ],
)
def test_a_damaged_store_is_one_line(tmp_path, capsys, damage):
    out = shutil.copytree(DATA / "hunt-1", tmp_path / "out")
    with closing(sqlite3.connect(out / "hunt.sqlite")) as database:
        database.executescript(damage)
    assert main(["report", str(out)]) == 1
    assert "hunt.sqlite: damaged" in capsys.readouterr().err and [*tmp_path.iterdir()] == [out]


def test_nothing_but_the_bug_makes_a_recheck_exit_1(tmp_path):
    out = shutil.copytree(DATA / "hunt-1", tmp_path / "out")
    assert main(["report", str(out)]) == 0
    bucket = out / findings(out)["buckets"][0]["folder"]
    record = json.loads((bucket / "finding.json").read_text())
    for damage in ({"timeout": None}, {"environment": 3}, {"target_env": "vulkan9"}):
        (bucket / "finding.json").write_text(json.dumps(record | {"finding": record["finding"] | damage}))
        assert main(["recheck", str(bucket), "--target", "reference"]) == 125
    # Another machine's Python, at the same path and without spvmorph, fails with 1.
    script = (bucket / "reproduce.sh").read_text().replace(sys.executable, shutil.which("false"))
    assert subprocess.run(["/bin/sh", "-c", script], env={"PATH": str(tmp_path)}, capture_output=True).returncode == 125


def test_a_later_releases_folder_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "hunt.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="later spvmorph"):
        Store(tmp_path)


def test_a_folder_of_schema_1_opens_whole(tmp_path):
    out = shutil.copytree(DATA / "hunt-1", tmp_path / "out")
    stored = findings(out)
    assert main(["report", str(out)]) == 0
    again = findings(out)
    assert (again["variants"], again["timeline"]) == (stored["variants"], stored["timeline"])
    assert {bucket["outcome"] for bucket in stored["buckets"]} == {"crash", "wrong"}
    for bucket, earlier in zip(again["buckets"], stored["buckets"], strict=True):
        assert earlier.items() <= bucket.items()
        assert all((out / bucket[key]).exists() for key in ("reference", "variant", "log", "job", "reduced", "script"))
    assert main(["recheck", str(out), "--target", "spirv-opt"]) == 0
