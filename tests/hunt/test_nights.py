"""One bug, one bucket: from night to night, from build to build, and from target to target."""

import json
import sqlite3
from functools import partial
from xml.etree import ElementTree

import pytest

from spvmorph.cli.main import main
from spvmorph.errors import InputError
from spvmorph.generate.variant import generate
from spvmorph.hunt import loop
from spvmorph.hunt.plan import Plan
from spvmorph.inputs.job_file import read_settings
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.targets.records import StageResult
from spvmorph.triage.features import name_of
from testbed.planted import COPIES, compiler, findings, reference, spvmorph
from tests.hunt.stand_ins import StandIn, StandInTranslator, hunt_here, spoilt

BOTH = {"only": [COPIES, "add_synonym"], "steps": 3, "variants": 16}


@pytest.fixture
def hunt(monkeypatch, tmp_path):
    return partial(hunt_here, monkeypatch, tmp_path)


class Build(StandIn):
    """A build of one program, which gives the named results for modules that hold these instructions."""

    program = "acme"

    def __init__(self, name="acme", version="1.0", **bugs):
        super().__init__(self.fail)
        self.name, self.version, self.bugs = name, version, bugs

    def fail(self, module, outcome, _):
        held = {name_of(module, inst) for inst in module.instructions()}
        bug = next((bug for name, bug in self.bugs.items() if name in held), None)
        return bug and (spoilt(outcome) if bug == "wrong" else StageResult("crash", bug))


def by_signature(found, key):
    return {bucket["signature"]: bucket[key] for bucket in found["buckets"]}


def test_a_bug_has_one_id_on_any_seed_build_and_path(hunt):
    first = Build("acme:/one/acme", OpCopyMemory="/one/src/copy.cpp:40: no copies", OpCopyObject="wrong")
    second = Build("acme:/two/acme", "2.0", OpCopyMemory="/two/copy.cpp:52: no copies", OpCopyObject="wrong")
    ids = by_signature(hunt(first, **BOTH), "id")
    assert ids == by_signature(hunt(second, out="other", seed=2, **BOTH), "id")
    assert ids.keys() == {"copy.cpp: no copies", "wrong result with OpCopyObject"} and len({*ids.values()}) == 2


def test_a_second_night_tells_old_bugs_from_new_and_fixed_ones(hunt, tmp_path):
    before = hunt(Build("acme:/one", OpCopyMemory="copy.cpp:40: no copies", OpCopyObject="wrong"), out="1", **BOTH)
    stored = (tmp_path / "1/hunt.sqlite").read_bytes()
    rebuilt = Build("acme:/two", OpCopyMemory="copy.cpp:52: no copies", OpCopyObject="copy.cpp:70: no objects")
    found = hunt(rebuilt, out="2", baselines=[tmp_path / "1"], junit=tmp_path / "junit.xml", seed=2, **BOTH)
    assert by_signature(found, "new") == {
        "copy.cpp: no copies": False,
        "wrong result with OpCopyObject": False,
        "copy.cpp: no objects": True,
    }
    old = next(each for each in found["buckets"] if each["signature"] == "copy.cpp: no copies")
    assert old["count"] and old["seen_on"] == ["acme:/two"] and old["id"] in by_signature(before, "id").values()
    assert (tmp_path / "1/hunt.sqlite").read_bytes() == stored
    counts = ElementTree.parse(tmp_path / "junit.xml").getroot().attrib
    assert (counts["failures"], counts["skipped"], counts["errors"]) == ("1", "2", "0")

    # The third night knows the first one's bugs through the second.
    found = hunt(Build(OpCopyMemory="copy.cpp:61: no copies"), out="3", baselines=[tmp_path / "2"], **BOTH)
    assert by_signature(found, "new") == {"copy.cpp: no copies": False} and len(found["fixed"]) == 2
    assert len([*(tmp_path / "3/buckets").iterdir()]) == 1
    found = hunt(Build(OpCopyObject="wrong"), out="4", baselines=[tmp_path / "3"], **BOTH)
    assert by_signature(found, "new") == {"wrong result with OpCopyObject": True}


def test_a_known_bug_is_counted_in_a_few_runs_and_not_shrunk_again(hunt, tmp_path):
    hunt(Build(OpCopyObject="wrong"), out="1", **BOTH)
    found = hunt(target := Build(OpCopyObject="wrong"), out="2", baselines=[tmp_path / "1"], seed=2, **BOTH)
    [bucket] = found["buckets"]
    assert bucket["count"] > 2 and not bucket["new"] and len(target.seen) <= 2 + 16 + 3 * bucket["count"]


def test_two_assertions_that_differ_only_in_their_line_are_two_bugs(hunt):
    found = hunt(Build(OpCopyMemory="ir.cpp:40: not reached", OpCopyObject="ir.cpp:77: not reached"), **BOTH)
    assert len({each["id"] for each in found["buckets"]}) == 2


def test_a_new_bug_that_comes_with_the_same_kind_of_step_is_not_hidden(hunt, tmp_path):
    settings = {"only": ["integer_identity"], "steps": 10, "variants": 30}
    hunt(Build(**{"GLSL.SAbs": "wrong"}), out="1", **settings)
    found = hunt(Build(OpBitCount="wrong", **{"GLSL.SAbs": "wrong"}), out="2", baselines=[tmp_path / "1"], **settings)
    assert by_signature(found, "new") == {"wrong result with GLSL.SAbs": False, "wrong result with OpBitCount": True}


def test_the_generator_keeps_off_a_known_trigger_and_still_uses_its_kind(hunt):
    settings = {"only": [], "skip": ["add_function"], "steps": 60, "variants": 60}
    target = Build(OpCopyObject="no objects")
    target.compile_only = True
    hunt(target, **settings)
    shares = []
    for steer in (False, True):
        target.seen.clear()
        hunt(target, steer=steer, **settings)
        shares.append(sum(bool(each.by_opcode[op.CopyObject]) for each in target.seen) / len(target.seen))
    assert shares[1] < shares[0] / 2


def test_against_reports_only_what_the_other_build_gets_right(hunt):
    old, new = Build("old", OpCopyObject="wrong"), Build("new", OpCopyObject="wrong", OpCopyMemory="no copies")
    found = hunt(new, others=[old], against="old", **BOTH)
    assert [each["signature"] for each in found["buckets"]] == ["no copies"] and found["targets"][0]["runs"]["shared"]


def test_of_two_releases_the_newer_is_searched_and_the_older_tells_a_regression(hunt):
    old = Build("acme-system", "SPIRV-Tools v2023.1", OpCopyObject="wrong")
    new = Build("acme", "SPIRV-Tools v2026.4", OpCopyObject="wrong", OpCopyMemory="no copies")
    found = hunt(new, others=[old], targets=[], **BOTH)
    assert by_signature(found, "regression") == {"wrong result with OpCopyObject": False, "no copies": True}
    assert by_signature(found, "seen_on")["wrong result with OpCopyObject"] == ["acme", "acme-system"]
    assert len(old.seen) <= 4


@pytest.mark.parametrize("is_shared", [True, False])
def test_a_bug_in_shared_code_is_one_bucket(hunt, is_shared):
    def is_faulty(module, program):
        """Unless the bug is shared, each needs something more that no feature tells."""
        more = module.by_opcode[op.CopyMemory][1:] if program == "radv" else module.by_opcode[op.Variable][3:]
        return module.by_opcode[op.CopyMemory] and (is_shared or more)

    drivers = []
    for program in ("lavapipe", "radv"):
        drivers.append(StandIn(lambda module, outcome, _, at=program: is_faulty(module, at) and spoilt(outcome)))
        drivers[-1].name, drivers[-1].version = program, f"{program}, Mesa 26.2"
    settings = {"only": [COPIES], "steps": 4, "steer": False, "targets": ["lavapipe", "radv"]}
    hunt(drivers[0], others=drivers[1:], **settings | {"targets": ["lavapipe"]})
    found = hunt(drivers[0], others=drivers[1:], **settings)
    told = sorted((each["component"], each["seen_on"]) for each in found["buckets"])
    assert told == ([("mesa", ["lavapipe", "radv"])] if is_shared else [("lavapipe", ["lavapipe"]), ("radv", ["radv"])])


def test_a_wrong_result_is_reduced_to_its_first_wrong_value_and_the_least_inputs(hunt, tmp_path):
    def edit(module):
        for inst in module.by_opcode[op.BitwiseXor]:
            inst.op = op.IMul

    references = [reference(tmp_path, "^ 5 +", "wrong.comp"), reference(tmp_path, "+")]
    [bucket] = hunt(StandInTranslator(edit, StandIn()), references=references)["buckets"]
    job = read_settings(tmp_path / "out" / bucket["reduced_job"]).job
    module = parse((tmp_path / "out" / bucket["reduced"]).read_bytes())
    assert bucket["instructions"] <= 25 and not module.by_opcode[op.Load]
    assert [len(each.data) for each in job.buffers] == [4] and job.local_size == (1, 1, 1)
    assert bucket["title"] == "stand-in miscompiles OpBitwiseXor of signed constants"


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda path: path.unlink(), "not a hunt's folder"),
        (lambda path: path.write_bytes(b"notes" * 300), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "malformed"),
        (
            lambda path: sqlite3.connect(path).executescript("PRAGMA user_version = 0").connection.close(),
            "another program",
        ),
        (lambda path: sqlite3.connect(path).executescript("DELETE FROM files").connection.close(), "files are missing"),
    ],
)
def test_a_damaged_or_foreign_baseline_is_refused_by_name(hunt, tmp_path, spoil, said):
    hunt(Build(OpCopyMemory="no copies"), out="night", variants=1)
    spoil(tmp_path / "night/hunt.sqlite")
    with pytest.raises(InputError, match=f"night.*{said}"):
        hunt(Build(), baselines=[tmp_path / "night"])
    assert not (tmp_path / "out").exists()


def hunting(folder, target, *options):
    usual = ["--only", COPIES, "--steps", 4, "--variants", 3, "--jobs", 1, "--seed", 1]
    return spvmorph("hunt", reference(folder), "--target", target, *usual, *options)


def test_the_gate_fails_on_new_bugs_alone_and_recheck_on_the_same_bug_alone(tmp_path, capsys):
    first, second = tmp_path / "1", tmp_path / "2"
    assert hunting(tmp_path, compiler(tmp_path, "assertion"), "-o", first, "--fail-on-findings").returncode == 1
    done = hunting(tmp_path, compiler(tmp_path, "assertion"), "-o", second, "--baseline", first, "--fail-on-findings")
    assert (done.returncode, done.stderr) == (0, "") and "1 bucket still there from a baseline" in done.stdout
    assert main(["recheck", str(second), "--json"]) == 1
    [told] = json.loads(capsys.readouterr().out)["buckets"]
    assert (told["id"], told["status"]) == (findings(first)["buckets"][0]["id"], "still fails")
    # Another crash on the very same module.
    assert main(["recheck", str(second), "--target", compiler(tmp_path, "flaky")]) == 125


def test_passes_and_skip_narrow_a_hunt_also_from_a_target_file(tmp_path):
    target = tmp_path / "buggy.toml"
    for name, keys, options, bugs in [
        ("a", "", ["--passes=--ccp --vector-dce"], 1),
        ("b", "", ["--passes=--ccp"], 0),
        ("c", 'passes = ["--ccp"]', [], 0),
        ("d", f'skip = ["{COPIES}"]', ["--passes=-O"], 0),
    ]:
        compiler(tmp_path, "two_passes")
        target.write_text(target.read_text() + keys)
        assert hunting(tmp_path, target, "-o", tmp_path / name, *options).returncode == 0
        assert [each["count"] for each in findings(tmp_path / name)["buckets"]] == [3] * bugs


def recording(*given):
    made = generate(*given)
    recording.kinds.update(step.kind for step in made.steps)
    return made


def test_skipped_kinds_take_no_step(hunt):
    recording.kinds, skipped = set(), ["add_synonym", COPIES, "split_block"]
    hunt(StandIn(), only=[], skip=skipped, steps=100, variants=10, generator=recording)
    assert len(recording.kinds) > 20 and recording.kinds.isdisjoint(skipped)


def test_finish_ends_what_a_hunt_has_left(tmp_path):
    target, out = compiler(tmp_path, "assertion", "silent_extract"), tmp_path / "out"
    for kind in (COPIES, "lane_round_trip"):
        settings = {"seconds": None, "variants": 6, "steps": 30, "grace": 0, "shrink_share": 0, "jobs": 1, "seed": 1}
        loop.hunt(Plan(out, [reference(tmp_path)], [], [target], only=[kind], **settings))
    assert [each["finished"] for each in findings(out)["buckets"]] == [False, False]
    assert spvmorph("finish", out, "--bucket", 1, "--jobs", 1).returncode == 0
    assert [each["finished"] for each in findings(out)["buckets"]] == [True, False]
    assert spvmorph("finish", out, "--jobs", 1).returncode == 0
    found = findings(out)
    assert [each["finished"] for each in found["buckets"]] == [True, True]
    assert (found["variants"], found["waiting"], found["references"]) == (12, 0, 1)
    assert (
        "Nothing is left" in spvmorph("finish", out).stdout and spvmorph("finish", out, "--bucket", 9).returncode == 1
    )
