import math
import time
from random import Random

import pytest

from spvmorph.shrink.lists import minimise, most_that_fit


@pytest.mark.parametrize("needed_count", [0, 1, 3, 12])
def test_finds_the_needed_items_in_logarithmic_trials_and_never_repeats_one(needed_count):
    needed, trials = set(Random(needed_count).sample(range(1000), needed_count)), []

    def holds(items):
        trials.append(tuple(items))
        return needed <= set(items)

    assert minimise(range(1000), holds) == sorted(needed)
    assert len(set(trials)) == len(trials) <= 2 + needed_count * (math.log2(1000) + 2)


@pytest.mark.parametrize("seed", range(20))
def test_no_one_item_can_go_even_when_the_predicate_is_erratic(seed):
    def holds(items):
        return len(items) == 30 or Random(f"{seed}{items}").random() < 0.3

    kept = minimise(range(30), holds)
    assert holds(kept)
    assert not any(holds(kept[:at] + kept[at + 1 :]) for at in range(len(kept)))


def test_equal_items_are_told_apart():
    assert minimise(["a", "b", "a", "a"], lambda items: items.count("a") >= 2) == ["a", "a"]


def test_a_past_deadline_gives_the_list_back():
    assert minimise([1, 2, 3], lambda _: True, time.monotonic() - 1) == [1, 2, 3]


def test_unfit_items_do_not_spoil_a_batch():
    assert most_that_fit(range(9), lambda items: None if {2, 7} & set(items) else items) == [0, 1, 3, 4, 5, 6, 8]
    assert most_that_fit(range(3), lambda _: None) is None
