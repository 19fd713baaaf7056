"""Running a failure again: to see that it comes again, that the machine is not at fault, and what its message keeps."""

from __future__ import annotations

import time
from functools import reduce
from typing import NamedTuple

from spvmorph.oracle.expectation import OwnFaultError
from spvmorph.oracle.noise import ANYTHING, common_pattern
from spvmorph.oracle.oracle import Oracle
from spvmorph.oracle.symptoms import WRONG
from spvmorph.oracle.verdict import Verdict
from spvmorph.triage.case import Case

# Runs after the first: of a failure that comes each time, of one that has come again, and of one that has not.
_STEADY_RUNS, _FLAKY_RUNS, _MOST_RUNS = 2, 5, 20
# Of a user's command, and of any failure since its message last changed.
_CAREFUL_RUNS = 6
# A user's command is also run once after this time, in which a clock that it prints has moved.
_TICK_SECONDS = 1.05


class Reruns(NamedTuple):
    # Its symptom is the pattern that all the runs fit.
    case: Case
    runs: int
    failures: int
    wordings: tuple[str, ...]

    @property
    def came_again(self) -> bool:
        return self.failures > 1


def confirm(oracle: Oracle, case: Case) -> Reruns:
    """Raises OutOfServiceError."""
    first, health, tick = case.verdict, oracle.health, time.monotonic() + _TICK_SECONDS
    # An earlier module that was miscompiled may have written anywhere in the driver's process.
    if first.status == WRONG and not first.trace.translated:
        oracle.target.close()
    pattern, seen, runs = first.symptom, [first], 1
    due = _CAREFUL_RUNS if oracle.target.tested.is_foreign else _STEADY_RUNS
    while runs <= (due if len(seen) == runs else max(due, _FLAKY_RUNS) if seen[1:] else _MOST_RUNS):
        if runs == due and oracle.target.tested.is_foreign and pattern not in ("", ANYTHING):
            time.sleep(max(0, tick - time.monotonic()))
        was_guarded, again = health.had_outage, _rerun(oracle, case)
        if again and not oracle.check_health() and not was_guarded:
            # The runs so far were not guarded against outages.
            return _afresh(oracle, case)
        runs += 1
        if again:
            # A rerun may not look for the frames that the first symptom was made of.
            seen.append(first if not again.symptom and again.message == first.message else again)
            if (wider := common_pattern(pattern, seen[-1].symptom)) != pattern:
                pattern, due = wider, min(runs + _CAREFUL_RUNS, _MOST_RUNS)
    failures = len(seen)
    if 1 < failures < runs and not (all(oracle.check_health() for _ in range(_MOST_RUNS)) and not health.had_outage):
        # The machine comes and goes, so a failure that does too shows nothing.
        failures = 1
    if pattern == ANYTHING and failures > _CAREFUL_RUNS:
        # One run that is unlike all the others met an outage too short to be caught.
        rests = (seen[:at] + seen[at + 1 :] for at in range(failures))
        seen = next((rest for rest in rests if _pattern_of(rest) != ANYTHING), seen)
    wordings = tuple(dict.fromkeys(each.symptom for each in seen))
    case = case._replace(verdict=seen[0]._replace(symptom=_pattern_of(seen)))
    return Reruns(case, runs, failures, wordings if wordings[1:] else ())


def _pattern_of(failures: list[Verdict]) -> str:
    return reduce(common_pattern, [each.symptom for each in failures])


def _afresh(oracle: Oracle, case: Case) -> Reruns:
    again = _rerun(oracle, case)
    return confirm(oracle, case._replace(verdict=again)) if again else Reruns(case, 2, 1, ())


def _rerun(oracle: Oracle, case: Case) -> Verdict | None:
    """The module's failure, if it is of the same sort, whatever its words."""
    try:
        again = oracle.test_variant(case.binary, case.options)
    except OwnFaultError:
        return None
    return again if (again.status, again.doubt) == (case.verdict.status, case.verdict.doubt) else None
