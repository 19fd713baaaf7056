"""Finding made-up inputs on which a shader is well defined."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from spvmorph.errors import InputError, MalformedError
from spvmorph.inputs.job import Job
from spvmorph.inputs.make import LAST_RESORT, ONE_FRAGMENT
from spvmorph.interpret.races import DataRaceError
from spvmorph.interpret.results import Expected, NoResultError, OutOfBudgetError, UndefinedOutputError, UnsupportedError
from spvmorph.interpret.run import DEFAULT_BUDGET, interpret
from spvmorph.ir.module import Module

ATTEMPTS = ONE_FRAGMENT + 2
# Running out of budget is slow, so it is not tried for long with the same constants.
_OVERRUNS = 2
# The work, in instructions, after which a well-defined job will do however little of it is compared.
_PATIENCE = 30_000
_CORNER = 64


class Settled(NamedTuple):
    job: Job
    expected: Expected


def as_reference(module: Module, job: Job, budget: int = DEFAULT_BUDGET, subgroup_size: int | None = None) -> Settled:
    """The job that it gives lists the stage outputs in which this module leaves undefined values."""
    while True:
        try:
            return Settled(job, interpret(module, job, budget, subgroup_size))
        except UndefinedOutputError as error:
            job = replace(job, undefined_outputs=tuple(sorted({*job.undefined_outputs, *error.places})))


def settle(
    module: Module,
    job_for: Callable[[int], Job],
    budget: int = DEFAULT_BUDGET,
    wanted_share: float = 0.0,
    cuts_frame: bool = False,
) -> Settled:
    """The first of `job_for(0)`, `job_for(1)`, ... on which the module is well defined. Raises the first failure.

    A hunt asks for a `wanted_share` of the outputs to be compared, and gets the best job if none gives so much.
    Undefined values in stage outputs are let through only if no job is without them.

    Of a frame that is too costly, only the top left corner is kept. A hunt does that early, since it interprets most
    variants' translations. With `cuts_frame`, it is done where the whole frame is past the budget.
    """
    search = _Search(module, budget, wanted_share, _PATIENCE if wanted_share else budget if cuts_frame else None)
    search.attempt(map(job_for, range(LAST_RESORT)))
    # Larger inputs may be past a limit, or may not fit what a job file sets.
    with suppress(InputError, MalformedError):
        if search.is_worth_more():
            search.attempt(map(job_for, range(LAST_RESORT, ONE_FRAGMENT)))
        if search.is_worth_more() and any(isinstance(cause, DataRaceError) for cause in search.failures.values()):
            search.attempt(map(job_for, range(ONE_FRAGMENT, ATTEMPTS)))
    if not search.found:
        # Callers run the first job unchecked if it is unsupported, so that must never be said of an undefined one.
        raise next(iter(search.failures.values()))
    return max(search.found, key=lambda settled: settled.expected.compared_share)


class _Search:
    def __init__(self, module: Module, budget: int, wanted_share: float, most_work: int | None) -> None:
        """A frame is cut if it would take more than `most_work`."""
        self._most_work = most_work
        self._module, self._budget, self._wanted_share = module, budget, wanted_share
        self.found: list[Settled] = []
        self.failures: dict[Job, NoResultError] = {}
        self._tried: set[Job] = set()

    def is_worth_more(self) -> bool:
        return not self.found and not isinstance(next(iter(self.failures.values())), UnsupportedError)

    def attempt(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            overruns = [each for each, cause in self.failures.items() if isinstance(cause, OutOfBudgetError)]
            if job in self._tried or sum(each.specialisation == job.specialisation for each in overruns) == _OVERRUNS:
                continue
            self._tried.add(job)
            if self._is_last(job):
                break
        for job, cause in self.failures.items():
            if isinstance(cause, UndefinedOutputError) and not self.found:
                with suppress(NoResultError):
                    self.found.append(as_reference(self._module, job, self._budget))

    def _is_last(self, job: Job) -> bool:
        """Run it, and say whether other values are of no more use."""
        try:
            settled = self._run(job)
        except NoResultError as failure:
            self.failures[job] = failure
            return isinstance(failure, UnsupportedError)
        self.found.append(settled)
        spent = sum(each.expected.work for each in self.found)
        return settled.expected.compared_share >= self._wanted_share or not settled.expected.leeway or spent > _PATIENCE

    def _run(self, job: Job) -> Settled:
        corner = replace(job, frame=(min(job.frame[0], _CORNER), min(job.frame[1], _CORNER)))
        is_tied_to_frame = any(each.kind == "input" for each in job.images)
        if self._most_work is None or job.stage != "fragment" or corner.frame == job.frame or is_tied_to_frame:
            return Settled(job, interpret(self._module, job, self._budget))
        cut = Settled(corner, interpret(self._module, corner, self._budget))
        if cut.expected.work * math.prod(job.frame) <= self._most_work * math.prod(corner.frame):
            with suppress(OutOfBudgetError):
                return Settled(job, interpret(self._module, job, min(self._budget, 4 * self._most_work)))
        return cut
