"""A failure that is being worked on, and how a stored one is opened again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from spvmorph.errors import MalformedError
from spvmorph.inputs.job_file import job_text, parse_settings
from spvmorph.inputs.make import job_with
from spvmorph.ir.binary import parse
from spvmorph.oracle.expectation import OwnFaultError
from spvmorph.oracle.health import Health
from spvmorph.oracle.oracle import Oracle
from spvmorph.oracle.prepared import Prepared, with_job
from spvmorph.oracle.source import Source
from spvmorph.oracle.symptoms import WRONG
from spvmorph.oracle.verdict import Verdict
from spvmorph.targets.records import Options
from spvmorph.toolchain.validator import Validator
from spvmorph.transforms.facts.file import facts_schema
from spvmorph.transforms.log import log_schema
from spvmorph.transforms.step import Step
from spvmorph.triage.finding import FACTS, JOB, LOG, REDUCED, REDUCED_JOB, REFERENCE, VARIANT, Files, Finding


class Case(NamedTuple):
    """A module that fails when it is run with these options. With no steps it is the reference, or a reduction."""

    binary: bytes
    steps: Sequence[Step]
    options: Options
    verdict: Verdict

    def with_options(self, **changes: Any) -> Case:
        return self._replace(options=self.options._replace(**changes))

    def with_module(self, binary: bytes, steps: Sequence[Step] = ()) -> Case:
        return self._replace(binary=binary, steps=steps)


def run_again(oracle: Oracle, case: Case) -> Case | None:
    """The case with its new verdict; None if a change to it has spoilt the variant."""
    try:
        return case._replace(verdict=oracle.test_variant(case.binary, case.options))
    except OwnFaultError:
        return None


def fails_alike(oracle: Oracle, case: Case) -> Case | None:
    """Run a case that has been changed. If it fails as it did, the case with its new verdict and its old symptom."""
    again = run_again(oracle, case)
    if again and again.verdict.is_like(case.verdict):
        return again._replace(verdict=again.verdict._replace(symptom=case.verdict.symptom))
    return None


def reference_files(prepared: Prepared) -> Files:
    return {
        REFERENCE: prepared.source.binary,
        FACTS: prepared.source.facts.encode(),
        JOB: job_text(prepared.job).encode(),
    }


def variant_files(binary: bytes, steps: Sequence[Step]) -> Files:
    return {VARIANT: binary, LOG: log_schema().to_binary(steps)}


def reopen(finding: Finding, files: Files, health: Health, reduced: bool = False) -> tuple[Oracle, Options]:
    """With `reduced`, that module is its own reference.

    Raises a `NoResultError` if the interpreter, which may have learnt since, finds the reference unfit.
    """
    origin, evidence = finding.origin, finding.evidence
    job_file = REDUCED_JOB if reduced and REDUCED_JOB in files else JOB
    settings = parse_settings(files[job_file].decode("utf-8-sig"))
    if settings.job is None:
        raise MalformedError(f"{job_file} does not hold a whole job")
    validator = Validator(origin.target_env, origin.validator_options)
    source = Source(origin.reference, files[REFERENCE], validator, files[FACTS].decode("utf-8-sig"))
    if reduced:
        if complaint := validator.complaint(files[REDUCED]):
            raise MalformedError(f"{REDUCED}: {complaint}")
        source = Source(origin.reference, files[REDUCED], validator, facts_schema().to_json(()))
    job = job_with(parse(source.binary), settings)
    prepared = Prepared(source, job, None) if reduced and not evidence.needs_run else with_job(source, job)
    oracle = Oracle(prepared, health, origin.timeout, finding.cause.symptom)
    passes = evidence.reduced_passes if reduced and evidence.reduced_passes is not None else evidence.passes
    compile_only = oracle.options.compile_only or not finding.evidence.needs_run
    # A wrong output is a bug of its own, even if it also breaks one of Vulkan's rules.
    vulkan_rules = finding.cause.outcome != WRONG
    return oracle, Options(origin.timeout, passes, compile_only, vulkan_rules=vulkan_rules)
