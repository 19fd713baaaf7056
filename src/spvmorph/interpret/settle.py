"""Finding made-up inputs on which a shader is well defined."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from spvmorph.inputs.job import Job
from spvmorph.inputs.make import LAST_RESORT, ONE_FRAGMENT
from spvmorph.interpret.races import DataRaceError
from spvmorph.interpret.results import Expected, NoResultError, OutOfBudgetError, UndefinedOutputError, UnsupportedError
from spvmorph.interpret.run import DEFAULT_BUDGET, interpret
from spvmorph.ir.module import Module

ATTEMPTS = ONE_FRAGMENT + 2
# Running out of budget is slow, so it is not tried for long.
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


def _quick(module: Module, job: Job, budget: int) -> Settled:
    """A hunt interprets most variants' translations, so of a costly frame it keeps only the top left corner."""
    width, height = (min(side, _CORNER) for side in job.frame)
    if job.stage == "fragment" and (width, height) != job.frame and all(each.kind != "input" for each in job.images):
        expected = interpret(module, corner := replace(job, frame=(width, height)), budget)
        if expected.work * math.prod(job.frame) > _PATIENCE * width * height:
            return Settled(corner, expected)
    return Settled(job, interpret(module, job, budget))


def settle(
    module: Module, job_for: Callable[[int], Job], budget: int = DEFAULT_BUDGET, wanted_share: float = 0.0
) -> Settled:
    """The first of `job_for(0)`, `job_for(1)`, ... on which the module is well defined. Raises the first failure.

    A hunt asks for a `wanted_share` of the outputs to be compared, and gets the best job if none gives so much.
    Undefined values in stage outputs are let through only if no job is without them.
    """
    tried: list[Job] = []
    found: list[Settled] = []
    failures: list[tuple[Job, NoResultError]] = []
    # Only other constants may end a loop that other values did not.
    is_endless = False
    for attempts in (range(LAST_RESORT), range(LAST_RESORT, ONE_FRAGMENT), range(ONE_FRAGMENT, ATTEMPTS)):
        if attempts.start == ONE_FRAGMENT and not any(isinstance(cause, DataRaceError) for _, cause in failures):
            break
        overruns = 0
        for job in map(job_for, attempts):
            if job in tried or (attempts.start and job.specialisation == tried[0].specialisation and is_endless):
                continue
            tried.append(job)
            try:
                found.append(
                    _quick(module, job, budget) if wanted_share else Settled(job, interpret(module, job, budget))
                )
                expected = found[-1].expected
            except NoResultError as failure:
                failures.append((job, failure))
                overruns += isinstance(failure, OutOfBudgetError)
                if isinstance(failure, UnsupportedError) or overruns == _OVERRUNS:
                    break
            else:
                spent = sum(each.expected.work for each in found)
                if expected.compared_share >= wanted_share or not expected.leeway or spent > _PATIENCE:
                    break
        for job, cause in failures:
            with suppress(NoResultError):
                found += (
                    [as_reference(module, job, budget)] if isinstance(cause, UndefinedOutputError) and not found else []
                )
        is_endless = overruns > 0
        if found or isinstance(failures[0][1], UnsupportedError):
            break
    if not found:
        # Callers run the first job unchecked if it is unsupported, so that must never be said of an undefined one.
        raise failures[0][1]
    return max(found, key=lambda settled: settled.expected.compared_share)
