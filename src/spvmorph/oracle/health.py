"""Telling a fault of the machine from a bug: a module that passed must still pass."""

from __future__ import annotations

import time
from functools import cache, cached_property

from spvmorph.errors import OutOfServiceError, SpvmorphError
from spvmorph.inputs.job import Job
from spvmorph.inputs.make import make_job
from spvmorph.ir.binary import parse
from spvmorph.oracle import meter
from spvmorph.oracle.symptoms import symptom_of
from spvmorph.processes.supervisor import demand_room
from spvmorph.targets.executors.vulkan.companions import idle_compute, plain_fragment
from spvmorph.targets.pipeline import Pipeline
from spvmorph.targets.records import Options, Trace

# An outage that is over within this time is waited out, so that the work in progress is kept.
_WAIT_SECONDS, _PAUSE_SECONDS = 1.5, 0.1
# On a target that has had an outage, a failure must come so many times more, each between two good runs.
_REPEATS_AFTER_AN_OUTAGE = 2
# A run that passed is given this long, so that a slow machine is not taken for a broken one.
_LEAST_TIMEOUT = 10.0

Run = tuple[bytes, Job, Options]


class Health:
    """One worker's knowledge of whether a target works. `patience` is how many seconds to wait if it does not."""

    def __init__(self, target: Pipeline) -> None:
        self.target = target
        self.had_outage = False
        # What it said in its last outage that was waited out, until the coordinator is told.
        self.unreported_outage = ""
        self._passed: Run | None = None

    def run(self, run: Run, is_reference: bool, patience: float) -> Trace:
        """Raises OutOfServiceError, or the SpvmorphError of a target that cannot take this module alone.

        Later checks repeat a reference if they can: a variant may have passed by luck, if a bug comes and goes.
        """
        due = 1 + _REPEATS_AFTER_AN_OUTAGE * self.had_outage
        while due:
            try:
                trace = metered_run(self.target, *run)
            except SpvmorphError:
                self.check(patience)
                trace = metered_run(self.target, *run)
            if _passes(trace):
                self._passed = run if is_reference or not self._passed else self._passed
                break
            # A run that an outage followed may have been a part of it.
            due -= not self.had_outage or self.check(patience)
        return trace

    def check(self, patience: float = 0) -> bool:
        """Whether it works at once. False if it came back after a wait; raises OutOfServiceError if it did not."""
        deadline, is_first = time.monotonic() + max(patience, _WAIT_SECONDS), True
        while complaint := self._complaint():
            self.had_outage, is_first = True, False
            if time.monotonic() > deadline:
                self.unreported_outage = ""
                raise OutOfServiceError(complaint)
            self.unreported_outage = complaint
            self.target.close()
            time.sleep(_PAUSE_SECONDS)
        return is_first

    def probe(self) -> str:
        """What a target that was out of service says now, or "" if it works."""
        self.had_outage = True
        self.target.close()
        return self._complaint()

    @cached_property
    def usual_reports(self) -> frozenset[str]:
        """The symptoms of the sanitisers' reports that even an empty shader brings on."""
        self.target.close()
        return frozenset(symptom_of(each) for run in _empty_shaders() for each in self.target.run(*run).tested.reports)

    def _complaint(self) -> str:
        complaints = []
        for binary, job, options in [self._passed] if self._passed else _empty_shaders():
            try:
                demand_room()
                trace = metered_run(
                    self.target, binary, job, options._replace(timeout=max(options.timeout, _LEAST_TIMEOUT))
                )
            except SpvmorphError as error:
                return str(error)
            # A target may refuse an empty shader by its description alone, which shows nothing.
            if _passes(trace) or (not self._passed and trace.status == "unsupported" and not trace.tested.log):
                return ""
            complaints.append(trace.message or trace.status)
        return complaints[0]


def metered_run(target: Pipeline, binary: bytes, job: Job, options: Options) -> Trace:
    with meter.doing(meter.COMPILING):
        trace = target.run(binary, job, options)
        meter.add(sum(stage.cpu_seconds for stage in trace.stages))
    return trace


def _passes(trace: Trace) -> bool:
    return (trace.tested.otherwise or trace.tested).status == "ok"


@cache
def _empty_shaders() -> list[Run]:
    options = Options(_LEAST_TIMEOUT, find_frames=False, use_driver=False)
    return [(binary, make_job(parse(binary)), options) for binary in (idle_compute(), plain_fragment())]
