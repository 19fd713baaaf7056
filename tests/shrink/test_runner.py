import itertools
import time
from typing import NamedTuple

import pytest

from spvmorph.shrink.runner import FlakyTestError, Runner, SearchOverError
from tests.support import module

BINARY = module().shader.binary


class Candidate(NamedTuple):
    binary: bytes


def test_a_module_is_tested_once():
    runner = Runner(lambda binary: binary == b"b")
    assert runner.first([Candidate(b"a"), None, Candidate(b"a"), Candidate(b"b")]) == (3, Candidate(b"b"))
    assert runner.accepts(b"b") and not runner.accepts(b"a")
    assert runner.calls == 2


def test_with_jobs_the_first_in_order_wins_not_the_first_to_finish():
    def test(binary):
        time.sleep(0.1 * (binary == b"slow"))
        return binary != b"no"

    with Runner(test, jobs=3) as runner:
        assert runner.first(map(Candidate, [b"no", b"slow", b"quick"])) == (1, Candidate(b"slow"))


@pytest.mark.parametrize("jobs", [1, 3])
def test_the_limit_counts_the_answers_used(jobs):
    with Runner(lambda binary: binary == b"c", jobs, max_tests=2) as runner, pytest.raises(SearchOverError):
        runner.first(map(Candidate, [b"a", b"b", b"c"]))


def test_nothing_is_tested_past_the_deadline():
    runner = Runner(lambda _: True, deadline=time.monotonic() - 1)
    with pytest.raises(SearchOverError):
        runner.accepts(b"a")
    assert runner.calls == 0


@pytest.mark.parametrize("answers", [[True, False, False, False], [True, False, True]])
def test_two_answers_for_one_module_are_reported(answers):
    runner = Runner(lambda _: answers.pop(0))
    assert runner.accepts(BINARY)
    with pytest.raises(FlakyTestError):
        runner.confirm(BINARY)


def test_a_test_that_turns_on_the_exact_bytes_is_not_called_flaky():
    runner = Runner(lambda binary: binary == BINARY)
    assert runner.accepts(BINARY)
    runner.confirm(BINARY)
    assert runner.calls == 4


def test_a_test_that_stops_accepting_is_noticed_long_before_the_end():
    answers = itertools.chain([True], itertools.repeat(False))
    runner = Runner(lambda _: next(answers))
    runner.accepts(BINARY)
    with pytest.raises(FlakyTestError):
        runner.first(Candidate(b"%d" % number) for number in range(10_000))
    assert runner.calls < 60


def test_a_trusted_test_is_not_checked():
    runner = Runner(lambda _: False, trusted=True)
    assert runner.accepts_start(BINARY)
    runner.confirm(BINARY)
    assert runner.calls == 0
