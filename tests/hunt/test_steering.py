"""Time goes where new buckets come from."""

from collections import Counter
from itertools import pairwise
from random import Random

from spvmorph.corpus.feedback import ANY, Feedback
from spvmorph.corpus.steering import SIZES, Steering
from spvmorph.report.totals import Totals
from spvmorph.transforms.step import all_passes
from spvmorph.triage.finding import Cause, Finding, Origin


def steering_after(*batches):
    steering = Steering()
    for reference, steps, kind, repeats in batches:
        batch = Feedback(
            variants=100, kinds=Counter({kind: 100}), kind_seconds={kind: 10}, repeats=Counter({1: repeats})
        )
        steering.record(reference, steps, batch, 10)
    return steering


def finding(reference="", steps=0, kinds=()):
    return Finding(Cause("t", "wrong", kinds=kinds), Origin(reference, steps_found=steps))


def test_with_nothing_found_nothing_is_preferred():
    steering = steering_after(("a", 60, "add_dead_block", 0), ("b", 600, "split_block", 0))
    assert steering.reference_weight("a") == steering.reference_weight("b") == steering.reference_weight("new") == 1
    assert all(abs(share - all_passes()[name].share) < 1e-9 for name, share in steering.shares("t").items())


def test_what_finds_new_buckets_gains_and_this_outlives_the_process():
    steering = steering_after(("a", SIZES[0], "add_dead_block", 0), ("b", SIZES[1], "split_block", 0))
    for _ in range(4):
        steering.credit(finding("a", SIZES[0] - 5))
    steering = Steering(steering.to_json())
    assert steering.reference_weight("a") > 1 > steering.reference_weight("b") > 0
    steering.count_kinds([["add_dead_block"]] * 4)
    shares = steering.shares("t")
    assert shares["add_dead_block"] > all_passes()["add_dead_block"].share
    assert 0 < shares["split_block"] < all_passes()["split_block"].share
    dice = Random(1)
    sizes = Counter(steering.size("t", dice) for _ in range(500))
    assert sizes[SIZES[0]] > 2 * sizes[SIZES[1]] > 0


def test_what_only_hits_a_known_bucket_loses():
    steering = steering_after(("a", 60, "add_dead_block", 50), ("b", 60, "split_block", 0))
    steering.penalise(finding(kinds=("add_dead_block",)), 50)
    assert steering.reference_weight("a") < steering.reference_weight("b") / 3
    assert 0 < steering.shares("t")["add_dead_block"] < all_passes()["add_dead_block"].share / 2


def test_each_target_gets_as_much_time_and_those_quicker_than_the_generator_run_all_variants():
    steering, dice, seconds = Steering(), Random(1), {"quick": 1, "slow": 5, "slowest": 50}
    runs = Counter({(name, "ok"): 10 for name in seconds})
    steering.record("a", 60, Feedback(variants=10, runs=runs, making_seconds=2, target_seconds=seconds), 58)
    batches = [steering.targets([*seconds, "new"], dice) for _ in range(1000)]
    assert all(200 < count < 300 for count in Counter(lead for lead, *_ in batches).values())
    assert all(set(others) == {"quick", "new"} - {lead} for lead, *others in batches)


def test_a_target_with_many_bugs_gains_though_it_repeats_them():
    steering, dice = Steering(), Random(1)
    runs = Counter({("t", "wrong"): 100, ("sound", "ok"): 100})
    steering.record("a", 60, Feedback(variants=100, runs=runs, target_seconds={"t": 5, "sound": 5}), 10)
    for _ in range(6):
        steering.credit(finding())
    steering.penalise(finding(), 94)
    assert Counter(steering.targets(["t", "sound"], dice)[0] for _ in range(1000))["t"] > 800


def test_a_target_is_offered_little_of_what_it_refuses():
    steering = Steering()
    for kind, status in [("add_dead_block", "unsupported"), ("split_block", "ok")]:
        kinds = {"picky": Counter({ANY: 30, kind: 30})}
        refused = kinds if status == "unsupported" else {}
        steering.record("a", 60, Feedback(runs=Counter({("picky", status): 30}), offered=kinds, wasted=refused), 1)
    picky, other = steering.shares("picky"), steering.shares("other")
    assert 0 < picky["add_dead_block"] < other["add_dead_block"] / 10 and picky["split_block"] == other["split_block"]


def test_the_timeline_does_not_grow_with_the_hunt():
    totals = Totals()
    for second in range(1, 20_001):
        totals.seconds, totals.variants = 3.0 * second, second
        totals.sample(0, 0)
    times = [row[0] for row in totals.timeline]
    assert len(times) <= 400 and times == sorted(times) and totals.timeline[-1][:2] == [60_000, 20_000]
    assert max(later - earlier for earlier, later in pairwise(times)) < 60_000 / 20
