"""References whose facts hold for one job's inputs alone."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from spvmorph.errors import InputError
from spvmorph.files import blaming
from spvmorph.inputs.job import Job
from spvmorph.inputs.make import holds_uniform, make_job
from spvmorph.interpret.facts import automatic_facts
from spvmorph.interpret.results import Expected, NoResultError, UndefinedBehaviourError
from spvmorph.interpret.settle import settle
from spvmorph.transforms.facts.file import FactConstantUniform
from spvmorph.transforms.reference import Reference


def with_job_facts(reference: Reference, job: Job, expected: Expected | None) -> Reference:
    """Adds what the job and its result tell, and drops each given fact about a uniform that the job makes false."""
    module = reference.shader.module
    kept = [
        fact
        for fact in reference.facts
        if not isinstance(fact, FactConstantUniform) or holds_uniform(module, job, fact.value)
    ]
    return Reference(reference.shader, list(dict.fromkeys([*kept, *automatic_facts(module, job, expected)])))


def with_facts_of_job_file(reference: Reference, job_file: Path, entry_point: str | None = None) -> Reference:
    module = reference.shader.module
    with blaming(reference.shader.path):
        job_for = partial(make_job, module, reference.uniform_values, job_file, entry_point)
        try:
            job, expected = settle(module, job_for)
        except UndefinedBehaviourError as error:
            raise InputError(reference.shader.path, f"with the inputs of {job_file}: {error}") from None
        except NoResultError:
            return with_job_facts(reference, job_for(0), None)
    return with_job_facts(reference, job, expected)
