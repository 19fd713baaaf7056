"""A reference made ready to hunt with: its inputs, its facts, and what it must give."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from spvmorph.errors import MalformedError
from spvmorph.generate.job_facts import with_job_facts
from spvmorph.hunt.finding import FACTS, JOB, REFERENCE, Files, Finding
from spvmorph.inputs.job import Job
from spvmorph.inputs.job_file import job_text, parse_settings
from spvmorph.inputs.make import job_with
from spvmorph.inputs.settings import Settings
from spvmorph.interpret.results import Expected, UnsupportedError
from spvmorph.interpret.run import interpret
from spvmorph.interpret.settle import settle
from spvmorph.ir.binary import parse
from spvmorph.toolchain.shader import Shader
from spvmorph.toolchain.validator import Validator
from spvmorph.transforms.facts.file import facts_schema
from spvmorph.transforms.reference import Reference

# Other inputs are tried until so much of the output can be compared.
_WANTED_SHARE = 0.9


class Source(NamedTuple):
    """A reference as the user gave it, with nothing left to read from their machine."""

    name: str
    binary: bytes
    validator: Validator
    facts: str
    job_file: str | None = None
    entry_point: str | None = None

    def open(self) -> Reference:
        shader = Shader(Path(self.name), self.binary, parse(self.binary), self.validator)
        return Reference(shader, facts_schema().from_json(self.facts))


class Subject:
    """`source.facts` are true of `job`. Without `expected`, `doubt` says why the interpreter cannot run it."""

    def __init__(self, source: Source, job: Job, expected: Expected | None, doubt: str = "") -> None:
        self.source = source
        self.job = job
        self.expected = expected
        self.doubt = doubt

    def __reduce__(self) -> tuple[type[Subject], tuple[object, ...]]:
        return Subject, (self.source, self.job, self.expected, self.doubt)

    @cached_property
    def reference(self) -> Reference:
        return self.source.open()

    def files(self) -> Files:
        return {REFERENCE: self.source.binary, FACTS: self.source.facts.encode(), JOB: job_text(self.job).encode()}


def prepare(source: Source) -> Subject:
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
    return Subject(source._replace(facts=facts_schema().to_json(facts), job_file=None), job, expected, doubt)


def subject_of(finding: Finding, files: Files) -> Subject:
    """Raises a `NoResultError` if the interpreter, which may have learnt since, finds the reference unfit."""
    validator = Validator(finding.target_env, finding.validator_options)
    source = Source(finding.reference, files[REFERENCE], validator, files[FACTS].decode("utf-8-sig"))
    settings, module = parse_settings(files[JOB].decode("utf-8-sig")), parse(source.binary)
    if settings.job is None:
        raise MalformedError(f"{JOB} does not hold a whole job")
    job = job_with(module, settings)
    try:
        return Subject(source, job, interpret(module, job))
    except UnsupportedError as error:
        return Subject(source, job, None, str(error))
