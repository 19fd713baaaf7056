"""Running a failure again: to see that it comes again, that the machine is not at fault, and what its message keeps."""

from __future__ import annotations

import time
from functools import reduce
from typing import NamedTuple

from spvmorph.hunt.blame import Case
from spvmorph.hunt.causes import WRONG
from spvmorph.hunt.noise import ANYTHING, common_pattern
from spvmorph.hunt.oracle import Failure, Oracle, OwnFaultError

# Runs after the first: of a failure that comes each time, of one that has come again, and of one that has not.
_STEADY_RUNS, _FLAKY_RUNS, _MOST_RUNS = 2, 5, 20
# Of a user's command, and of any failure since its message last changed.
_CAREFUL_RUNS = 6
# A user's command is also run once after this time, in which a clock that it prints has moved.
_TICK_SECONDS = 1.05


class Confirmation(NamedTuple):
    # Its symptom is the pattern that all the runs fit.
    case: Case
    runs: int
    failures: int
    wordings: tuple[str, ...]

    @property
    def came_again(self) -> bool:
        return self.failures > 1


def confirm(oracle: Oracle, case: Case) -> Confirmation:
    """Raises OutOfServiceError."""
    first, service, tick = case.failure, oracle.service, time.monotonic() + _TICK_SECONDS
    # An earlier module that was miscompiled may have written anywhere in the driver's process.
    if first.outcome == WRONG and not first.run.translated:
        oracle.target.close()
    pattern, seen, runs = first.symptom, [first], 1
    due = _CAREFUL_RUNS if oracle.target.is_foreign else _STEADY_RUNS
    while runs <= (due if len(seen) == runs else max(due, _FLAKY_RUNS) if seen[1:] else _MOST_RUNS):
        if runs == due and oracle.target.is_foreign and pattern not in ("", ANYTHING):
            time.sleep(max(0, tick - time.monotonic()))
        had_lapsed, again = service.has_lapsed, _rerun(oracle, case)
        if again and not oracle.check_service() and not had_lapsed:
            # The runs so far were not guarded against lapses.
            return _afresh(oracle, case)
        runs += 1
        if again:
            # A rerun may not look for the frames that the first symptom was made of.
            seen.append(first if not again.symptom and again.message == first.message else again)
            if (wider := common_pattern(pattern, seen[-1].symptom)) != pattern:
                pattern, due = wider, min(runs + _CAREFUL_RUNS, _MOST_RUNS)
    failures = len(seen)
    if 1 < failures < runs and not (all(oracle.check_service() for _ in range(_MOST_RUNS)) and not service.has_lapsed):
        # The machine comes and goes, so a failure that does too shows nothing.
        failures = 1
    if pattern == ANYTHING and failures > _CAREFUL_RUNS:
        # One run that is unlike all the others met a lapse too short to be caught.
        rests = (seen[:at] + seen[at + 1 :] for at in range(failures))
        seen = next((rest for rest in rests if _pattern_of(rest) != ANYTHING), seen)
    wordings = tuple(dict.fromkeys(each.symptom for each in seen))
    case = case._replace(failure=seen[0]._replace(symptom=_pattern_of(seen)))
    return Confirmation(case, runs, failures, wordings if wordings[1:] else ())


def _pattern_of(failures: list[Failure]) -> str:
    return reduce(common_pattern, [each.symptom for each in failures])


def _afresh(oracle: Oracle, case: Case) -> Confirmation:
    again = _rerun(oracle, case)
    return confirm(oracle, case._replace(failure=again)) if again else Confirmation(case, 2, 1, ())


def _rerun(oracle: Oracle, case: Case) -> Failure | None:
    """The module's failure, if it is of the same sort, whatever its words."""
    try:
        again = oracle.on_variant(case.binary, case.passes)
    except OwnFaultError:
        return None
    return again if again and (again.outcome, again.doubt) == (case.failure.outcome, case.failure.doubt) else None
