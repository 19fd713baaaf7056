"""The first look at a failure, in the batch that met it: is it real, and is it new?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from spvmorph.oracle.expectation import variant_result
from spvmorph.oracle.noise import ANYTHING
from spvmorph.oracle.oracle import Oracle
from spvmorph.oracle.symptoms import CRASH, HANG, INVALID, WRONG
from spvmorph.triage import bisection
from spvmorph.triage.case import Case, fails_alike
from spvmorph.triage.causes import Cause, same_cause
from spvmorph.triage.confirm import Reruns, confirm
from spvmorph.triage.evidence import gather
from spvmorph.triage.finding import Confirmation, Files, Finding, Known, Origin

FLAKY = "fails only some of the time"


class Placement(NamedTuple):
    """With neither a finding nor an entry, the failure did not come again."""

    finding: Finding | None = None
    files: Files | None = None
    # The bucket that it repeats.
    entry: int | None = None


def place(oracle: Oracle, case: Case, known: Sequence[Known], seed: int | None) -> Placement:
    first, reference = case.verdict, oracle.prepared.source.binary
    cause, reruns = Cause(oracle.target.name, first.status, first.symptom), None
    case = case.with_options(find_frames=False, use_driver=False)
    if entry := _known_entry(case, cause, known, is_pass_known=False):
        return Placement(entry=entry)
    if not oracle.check_health() or first.symptom:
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
    cause = replace(cause, culprit=bisection.culprit_of(oracle.target.tested, case.options.passes))
    if entry := _known_entry(case, cause, known):
        return Placement(entry=entry)
    if case.steps and not cause.symptom:
        if isinstance(explained := bisection.explain(oracle, case, cause, known), int):
            return Placement(entry=explained)
        case = explained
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
    return _new_finding(oracle, case, cause, reruns or Reruns(case, 1, 1, ()), seed)


def _known_entry(case: Case, cause: Cause, known: Sequence[Known], is_pass_known: bool = True) -> int | None:
    for each in known if case.steps and (cause.symptom or cause.wordings) else ():
        is_sure = is_pass_known or cause.outcome == CRASH or not each.cause.culprit
        if is_sure and same_cause(cause, each.cause) and len(case.steps) >= each.wants_under:
            return each.entry
    return None


def _new_finding(oracle: Oracle, case: Case, cause: Cause, reruns: Reruns, seed: int | None) -> Placement:
    prepared, doubt = oracle.prepared, case.verdict.doubt
    if reruns.failures < reruns.runs and not cause.symptom:
        cause = Cause(cause.target, cause.outcome, FLAKY)
    has_run = not (case.options.compile_only or case.verdict.trace.is_translation)
    if has_run and not variant_result(prepared, case.binary):
        doubt = prepared.doubt or "the interpreter cannot run the variant"
    origin = Origin(
        prepared.source.name, *prepared.source.validator, seed, len(case.steps), oracle.timeout, case.options.timeout
    )
    evidence, files = gather(oracle, case)
    return Placement(Finding(cause, origin, evidence, Confirmation(reruns.runs, reruns.failures, doubt)), files)
