"""Logs that spirv-fuzz wrote replay to the modules that it replays them to."""

import csv

import pytest

from spvmorph.transforms.log import log_schema, read_log
from spvmorph.transforms.replay import replay
from testbed.same_module import canonical
from tests.support import DATA, bundled

GOLDEN = DATA / "golden"
CASES = list(csv.DictReader((GOLDEN / "index.tsv").read_text().splitlines(), delimiter="\t"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_replays_to_the_peers_module(case, tmp_path):
    log = read_log(GOLDEN / f"{case['case']}.transformations")
    result = replay(bundled(case["reference"]), log)
    assert (len(log), len(result.steps)) == (int(case["steps"]), int(case["applied"]))
    (tmp_path / "ours.spv").write_bytes(result.binary)
    assert canonical(tmp_path / "ours.spv") == canonical(GOLDEN / f"{case['case']}.spv")


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("kinds/*_json")), ids=lambda path: path.stem)
def test_both_forms_of_a_log_agree(path):
    binary = path.with_suffix(".transformations")
    log = read_log(binary)
    assert read_log(path) == log == log_schema().from_json(log_schema().to_json(log))
    assert log_schema().to_binary(log) == binary.read_bytes()
