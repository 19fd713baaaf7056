"""References whose facts hold for one job's inputs alone."""

from __future__ import annotations

from pathlib import Path

from spvmorph.errors import InputError
from spvmorph.files import blaming
from spvmorph.inputs.job import Job
from spvmorph.inputs.job_file import parse_settings, read_settings, shader_job_beside
from spvmorph.inputs.make import holds_uniform, job_with
from spvmorph.inputs.settings import Settings
from spvmorph.interpret.facts import automatic_facts
from spvmorph.interpret.results import Expected, NoResultError, UndefinedBehaviourError
from spvmorph.interpret.settle import settle
from spvmorph.transforms.facts.file import Fact, FactBlockIsDead, FactConstantUniform
from spvmorph.transforms.reference import Reference


def with_job_facts(reference: Reference, job: Job, expected: Expected | None) -> Reference:
    """Adds what the job and its result tell, and drops each given fact that they show to be false."""
    module = reference.shader.module

    def holds(fact: Fact) -> bool:
        if isinstance(fact, FactBlockIsDead):
            return expected is None or fact.block_id not in expected.reached
        return not isinstance(fact, FactConstantUniform) or holds_uniform(module, job, fact.value)

    kept = filter(holds, reference.facts)
    return Reference(reference.shader, list(dict.fromkeys([*kept, *automatic_facts(module, job, expected)])))


def settled_job(
    reference: Reference,
    job_file: Path | None = None,
    entry_point: str | None = None,
    job_text: str | None = None,
    cuts_frame: bool = False,
) -> tuple[Job, Expected | NoResultError]:
    """The reference's inputs, with its result on them or the reason that there is none.

    The interpreter chooses among made-up inputs whatever the target, so that all targets get the same ones.
    `job_text` is that of a job file which is read already, or which the shader's own file holds.
    """
    shader = reference.shader
    if job_text is None:
        job_file = job_file or shader_job_beside(shader.path)
    with blaming(job_file or shader.path):
        settings = (
            parse_settings(job_text) if job_text is not None else read_settings(job_file) if job_file else Settings()
        )

    def job_for(attempt: int) -> Job:
        with blaming(shader.path):
            return job_with(shader.module, settings, reference.uniform_values, entry_point, attempt, job_file)

    try:
        return settle(shader.module, job_for, cuts_frame=cuts_frame)
    except NoResultError as error:
        return job_for(0), error


def with_facts_of_job_file(reference: Reference, job_file: Path, entry_point: str | None = None) -> Reference:
    job, result = settled_job(reference, job_file, entry_point)
    if isinstance(result, UndefinedBehaviourError):
        raise InputError(reference.shader.path, f"with the inputs of {job_file}: {result}")
    return with_job_facts(reference, job, None if isinstance(result, NoResultError) else result)
