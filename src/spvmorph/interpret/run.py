"""Running a module on a job."""

from __future__ import annotations

from spvmorph.inputs.job import Job
from spvmorph.interpret.results import Expected, UnsupportedError
from spvmorph.ir.module import Module

# A few seconds of work.
DEFAULT_BUDGET = 2_000_000


def interpret(module: Module, job: Job, budget: int = DEFAULT_BUDGET) -> Expected:
    """What a valid module gives on a job. Raises a `NoResultError`: undefined, unsupported or out of budget."""
    raise UnsupportedError(job.unrunnable or "OpFunction is not supported")
