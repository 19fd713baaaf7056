"""Telling a fault of the machine from a bug: a module that passed must still pass."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from spvmorph.errors import OutOfServiceError, SpvmorphError
from spvmorph.hunt.causes import symptom_of
from spvmorph.inputs.job import Job
from spvmorph.inputs.make import make_job
from spvmorph.ir.binary import parse
from spvmorph.targets.target import Outcome, Target
from spvmorph.targets.vulkan.companions import idle_compute, plain_fragment
from spvmorph.targets.worker import demand_room

# A lapse that is over within this time is sat out, so that the work in hand is kept.
_WAIT_SECONDS, _PAUSE_SECONDS = 1.5, 0.1
# On a target that has lapsed before, a failure must come so many times more, each between two good runs.
_REPEATS_AFTER_A_LAPSE = 2
# A run that passed is given this long, so that a slow machine is not taken for a broken one.
_LEAST_TIMEOUT = 10.0


class Run(NamedTuple):
    binary: bytes
    job: Job
    timeout: float
    passes: Sequence[str] | None


class Service:
    """One worker's knowledge of whether a target works."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.has_lapsed = False
        # What it said in its last lapse that was sat out, until someone is told.
        self.untold_lapse = ""
        self._passed: Run | None = None

    def run(self, run: Run, launch: Callable[[Run], Outcome], is_witness: bool, patience: float) -> Outcome:
        """Raises OutOfServiceError, or the SpvmorphError of a target that cannot take this module alone.

        A run that passes and `is_witness` is the one that later checks repeat. A reference suits that: a variant may
        have passed by luck, if the target has a bug that comes and goes.
        """
        for _ in range(1 + _REPEATS_AFTER_A_LAPSE * self.has_lapsed):
            try:
                outcome = launch(run)
            except SpvmorphError:
                self.check(launch, patience)
                outcome = launch(run)
            if _passes(outcome):
                self._passed = run if is_witness or not self._passed else self._passed
                break
            if self.has_lapsed:
                self.check(launch, patience)
        return outcome

    def check(self, launch: Callable[[Run], Outcome], patience: float = 0) -> bool:
        """Whether it works at once. False if it came back after a wait; raises OutOfServiceError if it did not."""
        deadline, is_first = time.monotonic() + max(patience, _WAIT_SECONDS), True
        while complaint := self._complaint(launch):
            self.has_lapsed, is_first = True, False
            if time.monotonic() > deadline:
                self.untold_lapse = ""
                raise OutOfServiceError(complaint)
            self.untold_lapse = complaint
            self.target.close()
            time.sleep(_PAUSE_SECONDS)
        return is_first

    def probe(self) -> str:
        """What a target that has lapsed says now, or "" if it works."""
        self.has_lapsed = True
        self.target.close()
        return self._complaint(lambda run: self.target.run(*run))

    @cached_property
    def usual_reports(self) -> frozenset[str]:
        """The symptoms of the sanitisers' reports that even an empty shader brings on."""
        self.target.close()
        return frozenset(symptom_of(report) for run in _empty_shaders() for report in self.target.run(*run).reports)

    def _complaint(self, launch: Callable[[Run], Outcome]) -> str:
        complaints = []
        for run in [self._passed] if self._passed else _empty_shaders():
            try:
                demand_room()
                outcome = launch(run._replace(timeout=max(run.timeout, _LEAST_TIMEOUT)))
            except SpvmorphError as error:
                return str(error)
            # A target may refuse an empty shader by its description alone, which shows nothing.
            if _passes(outcome) or (not self._passed and outcome.status == "unsupported" and not outcome.log):
                return ""
            complaints.append(outcome.message or outcome.status)
        return complaints[0]


def _passes(outcome: Outcome) -> bool:
    return (outcome.otherwise or outcome).status == "ok"


@cache
def _empty_shaders() -> list[Run]:
    return [Run(binary, make_job(parse(binary)), _LEAST_TIMEOUT, None) for binary in (idle_compute(), plain_fragment())]
