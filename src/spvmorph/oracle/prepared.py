"""A reference made ready to hunt with: its inputs, its facts, and what it must give."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from spvmorph.generate.job_facts import with_job_facts
from spvmorph.inputs.job import Job
from spvmorph.inputs.job_file import parse_settings
from spvmorph.inputs.make import job_with
from spvmorph.inputs.settings import Settings
from spvmorph.interpret.results import Expected, UnsupportedError
from spvmorph.interpret.run import interpret
from spvmorph.interpret.settle import settle
from spvmorph.ir.binary import parse
from spvmorph.oracle.source import Source
from spvmorph.transforms.facts.file import facts_schema
from spvmorph.transforms.reference import Reference

# Other inputs are tried until so much of the output can be compared.
_WANTED_SHARE = 0.9


@dataclass(frozen=True)
class Prepared:
    """`source.facts` are true of `job`. Without `expected`, `doubt` says why the interpreter cannot run it."""

    source: Source
    job: Job
    expected: Expected | None
    doubt: str = ""

    @cached_property
    def reference(self) -> Reference:
        return self.source.open()


def prepare(source: Source) -> Prepared:
    """Raises a SpvmorphError that says why, if the reference is not fit to hunt with."""
    given = source.open()
    module = given.shader.module
    settings = Settings() if source.job_file is None else parse_settings(source.job_file)

    def job_for(attempt: int) -> Job:
        return job_with(module, settings, given.uniform_values, source.entry_point, attempt)

    expected: Expected | None
    try:
        (job, expected), doubt = settle(module, job_for, wanted_share=_WANTED_SHARE), ""
    except UnsupportedError as error:
        job, expected, doubt = job_for(0), None, str(error)
    facts = with_job_facts(given, job, expected).facts
    return Prepared(source._replace(facts=facts_schema().to_json(facts), job_file=None), job, expected, doubt)


def with_job(source: Source, job: Job) -> Prepared:
    """Raises a `NoResultError` if the interpreter finds the reference unfit."""
    try:
        return Prepared(source, job, interpret(parse(source.binary), job))
    except UnsupportedError as error:
        return Prepared(source, job, None, str(error))
