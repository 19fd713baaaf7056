"""The first look at a failure, in the batch that met it: is it real, and is it new?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from spvmorph.oracle.expectation import variant_result
from spvmorph.oracle.noise import ANYTHING
from spvmorph.oracle.oracle import Oracle
from spvmorph.oracle.symptoms import CRASH, HANG, INVALID, WRONG
from spvmorph.targets.projects import project_of
from spvmorph.triage import antidote, bisection
from spvmorph.triage.case import Case, fails_alike, run_again
from spvmorph.triage.confirm import Reruns, confirm
from spvmorph.triage.evidence import gather, record
from spvmorph.triage.finding import FLAKY, Cause, Confirmation, Files, Finding, Known, Origin, Repeat
from spvmorph.triage.fingerprint import Fingerprint, fingerprint_of


class Placement(NamedTuple):
    """With neither a finding nor a repeat, the failure did not come again."""

    finding: Finding | None = None
    files: Files | None = None
    repeat: Repeat | None = None


def place(oracle: Oracle, case: Case, known: Sequence[Known], seed: int | None) -> Placement:
    """`known` are the bugs that the target shows."""
    if case.verdict.status == CRASH and not (case.verdict.symptom or case.options.find_frames):
        again = run_again(oracle, case.with_options(find_frames=True))
        case = again if again and again.verdict.status == CRASH else case
    first, reference = case.verdict, oracle.prepared.source.binary
    cause, reruns = Cause(oracle.target.name, first.status, first.symptom), None
    case = case.with_options(find_frames=False, use_driver=False)
    if repeat := _worded_alike(oracle, case, cause, known):
        return Placement(repeat=repeat)
    is_familiar = any(cause.is_worded_like(each.cause) for each in known)
    if not is_familiar and (not oracle.check_health() or first.symptom):
        # What follows holds on to the symptom, so its noise must be known first.
        if not (reruns := confirm(oracle, case.with_options(timeout=oracle.timeout))).came_again:
            return Placement()
        case = case._replace(verdict=(first := reruns.case.verdict))
        cause = replace(cause, symptom="" if first.symptom == ANYTHING else first.symptom, wordings=reruns.wordings)
    # The reference has passed the default passes, but not these.
    if case.steps and case.options.passes is not None:
        case = fails_alike(oracle, case.with_module(reference)) or case
    if cause.outcome in (CRASH, INVALID) and fails_alike(oracle, compiled := case.with_options(compile_only=True)):
        case = compiled
    case = bisection.up_to_culprit(oracle, case)
    if not case.verdict.is_like(first):
        # It began in an earlier pass, as another failure.
        return place(oracle, case, known, seed)
    cause = replace(cause, culprit=bisection.culprit_of(oracle.target.tested, case.options.passes))
    seen = fingerprint_seen(oracle, cause)
    if repeat := _worded_alike(oracle, case, cause, known) or antidote.recognise(oracle, case, seen, known):
        return Placement(repeat=repeat)
    if first.trace.tested.frames:
        case = case._replace(verdict=first)
    elif first.trace.translated and cause.outcome == WRONG:
        if not (sure := fails_alike(oracle, case.with_options(use_driver=True))):
            return Placement()
        case = case._replace(verdict=sure.verdict)
    # A hang's second try is long, so it is a task of its own.
    if not reruns and cause.outcome != HANG:
        if not (reruns := confirm(oracle, case.with_options(timeout=oracle.timeout))).came_again:
            return Placement()
        cause = replace(cause, wordings=reruns.wordings)
    oracle.check_health()
    return _new_finding(oracle, case, cause, reruns or Reruns(case, 1, 1, ()), seed, known)


def fingerprint_seen(oracle: Oracle, cause: Cause, features: frozenset[str] | None = None) -> Fingerprint:
    project = project_of(oracle.target.tested.program, oracle.target.version)
    return fingerprint_of(project, cause.outcome, cause.symptom, cause.culprit, features)


def _worded_alike(oracle: Oracle, case: Case, cause: Cause, known: Sequence[Known]) -> Repeat | None:
    for bug in known if case.steps and cause.is_exact else ():
        if cause.is_worded_like(bug.cause) and len(case.steps) >= bug.wants_under:
            cure = antidote.find_cure(oracle, case, bug.cause.kinds) if bug.wants_blame else None
            return Repeat(bug.entry, cure.form if cure else _blamed_otherwise(oracle, case, bug))
    return None


def _blamed_otherwise(oracle: Oracle, case: Case, bug: Known) -> str:
    """The pass, if it fails on the reference too; or else a step of a kind that was not known to bring the bug on."""
    if not bug.wants_blame:
        return ""
    if bug.cause.culprit in (case.options.passes or ()) and fails_alike(
        oracle, case.with_module(oracle.prepared.source.binary)
    ):
        return bug.cause.culprit
    cure = antidote.find_cure(oracle, case, {step.kind for step in case.steps})
    return cure.form if cure else ""


def _new_finding(
    oracle: Oracle, case: Case, cause: Cause, reruns: Reruns, seed: int | None, known: Sequence[Known]
) -> Placement:
    prepared, doubt = oracle.prepared, case.verdict.doubt
    if reruns.failures < reruns.runs and not cause.symptom:
        cause = Cause(cause.target, cause.outcome, FLAKY)
    has_run = not (case.options.compile_only or case.verdict.trace.is_translation)
    if has_run and not variant_result(prepared, case.binary):
        doubt = prepared.doubt or "the interpreter cannot run the variant"
    fingerprint = fingerprint_seen(oracle, cause)
    alike = [each for each in known if each.cause.key == cause.key]
    origin = Origin(
        prepared.source.name,
        *prepared.source.validator,
        seed,
        len(case.steps),
        oracle.timeout,
        case.options.timeout,
        bool(antidote.suspects(case, fingerprint, alike)),
    )
    # One of a sort that has a bucket is not shown before it is reduced, and most prove to be repeats.
    is_shown = cause.is_exact or reruns.failures < reruns.runs or not alike
    evidence, files = (gather if is_shown else record)(oracle, case)
    confirmation = Confirmation(reruns.runs, reruns.failures, doubt)
    return Placement(Finding(cause, origin, evidence, confirmation, fingerprint=fingerprint), files)
