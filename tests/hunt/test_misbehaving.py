"""Hunts on compilers that word their failures anew, print without end, leave processes, or go out of service."""

import json
import subprocess
import time
from random import Random

import pytest

from spvmorph.cli.main import main
from spvmorph.hunt import loop, outages
from spvmorph.ir.grammar import op
from spvmorph.oracle import health
from spvmorph.oracle.noise import common_pattern, fits
from spvmorph.targets.catalogue import open_target
from spvmorph.targets.records import StageResult
from spvmorph.triage import confirm
from testbed.planted import SPVMORPH, findings, is_alive, reference, running, spvmorph, wait_until
from tests.hunt.stand_ins import StandIn, assert_accounted, hunt_here
from tests.support import DATA
from tests.targets.opened import case, script


def compiler(folder, mode="plain", program=DATA / "faults/compiler.sh", rest=""):
    path = folder / "compiler.toml"
    path.write_text(f"command = {json.dumps([str(program), mode, '{input}'])}\n{rest}")
    return path


def hunting(folder, target, *options):
    shader, out = reference(folder), folder / "out"
    return [
        "hunt",
        shader,
        "-o",
        out,
        "--target",
        target,
        "--only",
        "add_synonym",
        "--steps",
        12,
        "--jobs",
        1,
        *options,
    ]


def hunted(folder, target, *options):
    done = spvmorph(*hunting(folder, target, "--variants", 10, "--seed", 1, *options))
    assert_accounted(findings(folder / "out"))
    return done, findings(folder / "out")


@pytest.mark.parametrize(
    ("mode", "signature"),
    [
        ("stamp", "* error: cannot lower copy"),
        ("temp", "cannot lower copy in *"),
        ("timed", "compile failed after * cannot lower copy"),
        ("file", "crash with OpCopyObject"),
        ("ubsan", "lower.cc: runtime error: signed integer overflow: N + N cannot be represented in type 'int'"),
    ],
)
def test_one_bug_is_one_bucket_whatever_its_words(mode, signature, tmp_path):
    done, found = hunted(tmp_path, compiler(tmp_path, mode), "--fail-on-findings")
    [bucket] = found["buckets"]
    assert (done.returncode, bucket["flaky"], bucket["steps"]) == (1, False, 1)
    assert bucket["signature"] == signature
    assert bucket["count"] == found["targets"][0]["runs"]["crash"] > 1
    assert main(["recheck", str(tmp_path / "out")]) == 1


def test_a_compiler_may_print_as_much_as_it_likes(tmp_path):
    with open_target(
        str(compiler(tmp_path, program=script(tmp_path / "cc", "head -c 300000000 /dev/zero; echo end")))
    ) as cc:
        outcome = cc.run(*case("heap_sort.comp"))
    assert outcome.status == "ok" and outcome.tested.log.endswith("end\n") and len(outcome.tested.log) < 100_000


def test_what_a_compiler_leaves_running_ends_with_its_run(tmp_path):
    with open_target(str(compiler(tmp_path, program=script(tmp_path / "cc", "sleep 60 & echo $!")))) as cc:
        left = int(cc.run(*case("heap_sort.comp")).tested.log)
        wait_until(lambda: not is_alive(left), 10)


def test_a_report_that_every_module_brings_on_is_one_finding_and_hides_no_other(tmp_path):
    usual = "echo 'start.cc:3:1: runtime error: load of misaligned address' >&2"
    program = script(tmp_path / "cc", f'{usual}\nexec {DATA}/faults/compiler.sh "$@"')
    done, found = hunted(tmp_path, compiler(tmp_path, "ubsan", program))
    assert [(each["signature"][:8], each["steps"]) for each in found["buckets"]] == [("start.cc", 0), ("lower.cc", 1)]
    assert (done.returncode, found["variants"], found["buckets"][0]["count"]) == (0, 10, 1)


@pytest.mark.parametrize(("mode", "said"), [("plain", "licence checkout failed"), ("silent", "exit status 1")])
def test_a_hunt_waits_for_a_target_that_is_out_of_service(mode, said, tmp_path):
    printed, command = tmp_path / "printed", hunting(tmp_path, compiler(tmp_path, mode), "--variants", 40, "--seed", 1)
    with printed.open("w") as file, running(*SPVMORPH, *command, stdout=file) as process:
        wait_until(lambda: "new bucket" in printed.read_text())
        (tmp_path / "GONE").touch()
        time.sleep(2.5)
        (tmp_path / "GONE").unlink()
        assert process.wait(120) == 0
    found = findings(tmp_path / "out")
    assert_accounted(found)
    [bucket] = found["buckets"]
    assert said in printed.read_text() and "back in service" in printed.read_text()
    assert (found["variants"], bucket["steps"], bucket["finished"]) == (40, 1, True)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(health, "_WAIT_SECONDS", 0.003)
    monkeypatch.setattr(health, "_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(confirm, "_TICK_SECONDS", 0)
    monkeypatch.setattr(outages, "_FIRST_PAUSE_SECONDS", 0)


def test_an_unplugged_phone_is_named_and_fails_the_hunt(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(loop, "_OUTAGE_SECONDS", 0.5)
    adb = script(tmp_path / "adb", "echo 'adb: no devices/emulators found' >&2; exit 1")
    (tmp_path / "phone.toml").write_text(f'kind = "amber"\ncommand = ["{adb}", "{{input}}", "{{output}}", "{{dump}}"]')
    assert main([*map(str, hunting(tmp_path, tmp_path / "phone.toml", "--variants", 5))]) == 1
    printed = capsys.readouterr()
    assert printed.err == "spvmorph: phone is out of service: adb: no devices/emulators found\n"
    assert "Found nothing" not in printed.out and "no devices" in findings(tmp_path / "out")["targets"][0]["trouble"]


def test_a_target_that_refuses_next_to_everything_fails_the_hunt(tmp_path):
    program = script(tmp_path / "cc", 'spirv-dis "$2" | grep -q OpCopyObject || exit 0; echo "copies are TODO"; exit 1')
    target = compiler(tmp_path, program=program, rest='unsupported = ["TODO"]')
    done, _ = hunted(tmp_path, target, "--steps", 80, "--variants", 20)
    assert (done.returncode, done.stderr) == (1, "spvmorph: compiler tested next to nothing: copies are TODO\n")


def test_a_file_that_a_full_disk_cut_short_is_no_invalid_output(tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    fill = f'mount -t tmpfs -o size=64k none "{small}" && TMPDIR="{small}" exec "$@"'
    if subprocess.run(["unshare", "-rm", "sh", "-c", fill, "-", "true"], capture_output=True).returncode:
        pytest.skip("no small file system can be mounted here")
    command = [*SPVMORPH, "run", DATA / "large/medley.frag.spv", "--target", "spirv-opt", "--passes=--merge-blocks"]
    done = subprocess.run(["unshare", "-rm", "sh", "-c", fill, "-", *command], capture_output=True, text=True)
    assert done.returncode == 1 and "temporary files cannot be written: No space left" in done.stderr


class Unreliable(StandIn):
    """It crashes on a copy, in new words each time, and is now and then out of service for a few runs."""

    is_foreign = compile_only = True

    def __init__(self, seed):
        super().__init__(self.fail)
        self.dice, self.gone = Random(seed), 0
        self.words = [self.noisy, self.rephrased, self.babbling][seed % 3]
        self.lapse = ["error: licence checkout failed", "exit status 1"][seed // 3 % 2]

    def noisy(self):
        return f"[{self.dice.random()}s] worker-{self.babbling()} error: cannot lower copy in /tmp/x.{self.babbling()}"

    def rephrased(self):
        return self.dice.choice(["cannot lower copy", "a copy was not lowered", "lowering gave up", "bad copy here"])

    def babbling(self):
        return "".join(self.dice.choices("abcdefgh ", k=12)).strip() or "a"

    def fail(self, module, *_):
        self.gone = self.gone - 1 if self.gone else (self.dice.random() < 0.03) * self.dice.randint(1, 12)
        if self.gone or module.by_opcode[op.CopyMemory]:
            return StageResult("crash", self.lapse if self.gone else self.words(), ending="exit status 1")
        return None


@pytest.mark.parametrize("seed", range(20))
def test_a_bug_in_new_words_on_a_target_that_comes_and_goes_is_one_bucket(seed, impatient, monkeypatch, tmp_path):
    # Its outages last a few runs, which a loaded machine may take long over.
    monkeypatch.setattr(health, "_WAIT_SECONDS", 5)
    only = ["replace_load_store_with_copy_memory", "split_block"]
    found = hunt_here(monkeypatch, tmp_path, Unreliable(seed), only=only, steps=3, variants=30, seed=seed)
    [bucket] = found["buckets"]
    assert (bucket["kinds"], bucket["flaky"], found["variants"]) == ([only[0]], False, 30)
    assert "licence" not in bucket["message"] and bucket["message"] != "exit status 1"


@pytest.mark.parametrize(
    ("wordings", "pattern", "other"),
    [
        (["at 1a: bad copy here", "at 2b: bad copy here"], "at * bad copy here", "at 2b: bad load here"),
        (["cannot lower it x", "cannot lower it y z", "cannot lower it"], "cannot lower it *", "cannot lower its x"),
        (["error: one", "error: two"], "*", None),
    ],
)
def test_a_pattern_keeps_what_all_runs_share(wordings, pattern, other):
    found = wordings[0]
    for wording in wordings:
        found = common_pattern(found, wording)
    assert found == pattern and all(fits(each, pattern) for each in wordings)
    assert not (other and fits(other, pattern))


@pytest.fixture
def strangers(tmp_path, monkeypatch):
    """A bucket from another user's hunt, whose target and variable each leave a mark if they are used."""
    program = script(tmp_path / "theirs", f'touch {tmp_path}/ran; exec {DATA}/faults/compiler.sh "$@"')
    hunted(tmp_path, compiler(tmp_path, program=program), "--env", f"MARK={tmp_path}/set")
    assert main(["recheck", str(tmp_path / "out")]) == 1
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another home"))
    (tmp_path / "ran").unlink()
    return tmp_path / "out"


def test_a_strangers_folder_runs_nothing_of_its_own(strangers, tmp_path, capsys):
    capsys.readouterr()
    assert (main(["recheck", str(strangers)]), main(["report", str(strangers)])) == (125, 0)
    assert not (tmp_path / "ran").exists()
    shown = capsys.readouterr().out
    assert "--target" in shown and f"{tmp_path}/theirs" in shown and "--env MARK=" in shown
    mine = script(tmp_path / "mine", f'[ -z "$MARK" ] || touch "$MARK"; exec {DATA}/faults/compiler.sh "$@"')
    assert main(["recheck", str(strangers), "--target", str(compiler(tmp_path, program=mine))]) == 1
    assert not (tmp_path / "set").exists() and "MARK=" in capsys.readouterr().out
    [record] = strangers.glob("buckets/*/finding.json")
    stored = json.loads(record.read_text())
    stored["finding"] |= {"spec": "spirv-opt", "environment": {}, "passes": ["-o", str(tmp_path / "written")]}
    record.write_text(json.dumps(stored))
    assert main(["recheck", str(strangers)]) == 125
