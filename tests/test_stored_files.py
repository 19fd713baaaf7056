"""Promise 2: what release 0.2.0 wrote opens whole. Its hunt's pages are left out, since they name its Python."""

import json
import shutil

import pytest

from spvmorph import api
from spvmorph.cli.main import main
from testbed.planted import COPIES, findings
from tests.support import DATA

TARGETS = ["--target", "crashing.toml", "--target", "miscompiling.toml"]
# The writer's release, and what a fingerprint now works out from the modules.
SUPERSEDED = {"spvmorph", "marks", "remains", "is_reduced"}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DATA / "release-0.2.0", tmp_path / "stored"))
    return tmp_path / "stored"


def is_within(old, new):
    if isinstance(old, dict):
        return all(is_within(value, new[key]) for key, value in old.items() if key not in SUPERSEDED)
    return len(old) == len(new) and all(map(is_within, old, new)) if isinstance(old, list) else old == new


def test_its_hunt_is_written_again_with_nothing_lost(stored):
    before = {path: path.read_bytes() for path in stored.glob("hunt/**/*.*") if path.suffix != ".sqlite"}
    assert main(["report", "hunt"]) == 0
    assert {each["outcome"] for each in findings("hunt")["buckets"]} == {"crash", "wrong"}
    for path, data in before.items():
        if path.name.startswith("finding"):
            assert is_within(json.loads(data), json.loads(path.read_bytes()))
        elif path.name not in ("README.md", "report.html", "reproduce.sh"):
            assert path.read_bytes() == data


@pytest.mark.parametrize("name", ["crashing", "miscompiling"])
def test_its_buckets_recheck_on_its_target_files(stored, name):
    assert main(["recheck", "hunt", "--found-on", name, "--target", f"{name}.toml"]) == 1
    assert main(["recheck", "hunt", "--found-on", name, "--target", "lavapipe"]) == 0


def test_its_hunt_goes_on_into_the_same_buckets(stored):
    before = findings("hunt")
    options = ["--only", COPIES, "--steps", "3", "--variants", "2", "--no-steer", "--jobs", "1"]
    assert main(["hunt", "tiny.comp", "--out", "hunt", *TARGETS, *options]) == 0
    after = findings("hunt")
    assert after["variants"] == before["variants"] + 2
    assert [(each["signature"], each["count"]) for each in after["buckets"]] == [
        (each["signature"], each["count"] + 2) for each in before["buckets"]
    ]


@pytest.mark.parametrize("log", ["variant.transformations", "variant.transformations_json"])
def test_its_logs_replay(stored, log):
    assert api.replay(api.load("tiny.spv"), api.read_log(log)).binary == (stored / "variant.spv").read_bytes()


def test_its_job_file_is_read_and_written_back_the_same(stored):
    assert main(["run", "tiny.comp", "--job", "job.json", "--save-job", "again.json"]) == 0
    assert (stored / "again.json").read_text() == (stored / "job.json").read_text()
