"""What a hunt does first, and what becomes of findings that it cannot take further."""

import shutil
from functools import partial

import pytest

from spvmorph.corpus.references import Corpus, Reading
from spvmorph.errors import SpvmorphError
from spvmorph.hunt import budget
from spvmorph.hunt.budget import Budget
from spvmorph.hunt.plan import Plan
from spvmorph.hunt.tasks import BatchResult, Reply
from spvmorph.hunt.workers import worker
from spvmorph.ir.grammar import op
from spvmorph.targets.records import StageResult
from spvmorph.toolchain.shader import BUNDLED
from spvmorph.triage import reduction
from spvmorph.triage.finding import UNSHRUNK
from testbed.planted import COPIES
from tests.hunt.stand_ins import StandIn, hunt_here, wrong_with


@pytest.fixture
def hunt(monkeypatch, tmp_path):
    return partial(hunt_here, monkeypatch, tmp_path)


@pytest.fixture
def tasks(monkeypatch):
    """The shrinking tasks, as they are begun."""
    begun = []
    monkeypatch.setattr(
        worker, "take_further", lambda task, *rest: begun.append(task) or reduction.take_further(task, *rest)
    )
    return begun


def two_crashes(module, *_):
    """Only the variants of a later hunt have a copied object."""
    for opcode, message in [(op.CopyObject, "no objects"), (op.CopyMemory, "no memory")]:
        if module.by_opcode[opcode]:
            return StageResult("crash", message)
    return None


def leave_two_long_logs(hunt):
    for kind in (COPIES, "add_synonym"):
        found = hunt(StandIn(two_crashes), only=[kind], variants=1, grace=0, shrink_share=0)
    assert [each["steps"] > 1 for each in found["buckets"]] == [True, True]


@pytest.mark.parametrize(("log_seconds", "first_task"), [(1e6, "take_further"), (1, "search")])
def test_reducing_comes_before_searching_once_it_needs_all_the_time_left(hunt, monkeypatch, log_seconds, first_task):
    leave_two_long_logs(hunt)
    monkeypatch.setattr(budget, "_USUAL_SECONDS", log_seconds)
    calls = []
    for name in ("search", "take_further"):
        real = getattr(worker, name)
        monkeypatch.setattr(worker, name, lambda *given, name=name, real=real: calls.append(name) or real(*given))
    hunt(StandIn(two_crashes), seconds=1000, variants=1)
    assert calls[0] == first_task


def test_a_wrong_result_that_is_not_yet_shrunk_says_so_until_it_is(hunt, tmp_path):
    target = StandIn(wrong_with(op.CopyMemory))
    [bucket] = hunt(target, variants=1, grace=0, shrink_share=0)["buckets"]
    readme = tmp_path / "out" / bucket["folder"] / "README.md"
    assert bucket["signature"] == UNSHRUNK and bucket["steps"] and "--known" not in readme.read_text()
    [bucket] = hunt(target, variants=0)["buckets"]
    assert bucket["signature"] == "wrong result with OpCopyMemory" and "--known" in readme.read_text()


def test_a_finding_that_breaks_our_shrinker_is_still_reported(hunt, monkeypatch, tmp_path):
    monkeypatch.setattr(reduction, "shrink_log", None)
    found = hunt(StandIn(wrong_with(op.CopyMemory)), variants=2)
    assert [each["signature"] for each in found["buckets"]] == [UNSHRUNK]
    assert (len(found["own_faults"]), found["waiting"]) == (1, 1)
    assert (tmp_path / "out" / found["own_faults"][0]["folder"] / "variant.spv").exists()


def test_a_time_out_is_no_hang_if_the_target_is_gone_for_its_second_try(hunt, tasks):
    def unplugged(module, *_):
        if tasks:
            raise SpvmorphError("no device")
        return bool(module.by_opcode[op.CopyMemory]) and StageResult("hang", "too long")

    found = hunt(StandIn(unplugged), variants=1, grace=3)
    assert tasks and not found["buckets"] and found["failures"]["waiting"] == 1


def test_a_hunts_own_findings_are_not_its_references(tmp_path):
    bucket = tmp_path / "out/buckets/001"
    bucket.mkdir(parents=True)
    for path in (tmp_path / "mine.spv", bucket / "variant.spv"):
        shutil.copy(BUNDLED / "heap_sort.comp.spv", path)
    for place, name in [(tmp_path, "mine.spv"), (bucket, "variant.spv")]:
        assert [each.source.name for each in Corpus([place], [], tmp_path / "out", Reading()).members] == [name]


def test_batches_grow_to_pay_for_preparing_their_references(tmp_path):
    many = Budget(Plan(tmp_path, seconds=60), references=1000)
    assert many.take_batch(workers=1)[1] == 0.1
    many.end_batch(0, Reply(BatchResult(), {"other": 0.03, "compiling": 0.07}, 0.1))
    assert 0.03 / many.take_batch(workers=1)[1] < 0.1
