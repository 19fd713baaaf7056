"""Taking a finding further: the passes that it needs, the steps that it needs, the least module that shows it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from spvmorph.errors import OutOfServiceError
from spvmorph.interpret.results import NoResultError
from spvmorph.interpret.run import DEFAULT_BUDGET
from spvmorph.oracle.expectation import OwnFaultError
from spvmorph.oracle.health import Health
from spvmorph.oracle.noise import ANYTHING, common_pattern
from spvmorph.oracle.oracle import Oracle, TargetError
from spvmorph.oracle.prepared import with_job
from spvmorph.oracle.symptoms import HANG
from spvmorph.shrink.log import shrink_log
from spvmorph.shrink.runner import Runner
from spvmorph.targets.records import Options
from spvmorph.transforms.log import log_schema
from spvmorph.transforms.replay import replay
from spvmorph.transforms.step import Step
from spvmorph.triage import antidote, bisection, faults
from spvmorph.triage.case import Case, fails_alike, reopen
from spvmorph.triage.evidence import gather
from spvmorph.triage.features import count_features, gained_features
from spvmorph.triage.finding import (
    FIRST_LOG,
    LOG,
    PATIENCE,
    REDUCED,
    VARIANT,
    Cause,
    Finding,
    Progress,
    Repeat,
    Round,
    Triaged,
)
from spvmorph.triage.fingerprint import Fingerprint, same_bug
from spvmorph.triage.placing import fingerprint_seen
from spvmorph.triage.reducing import Reducer, Reduction

# Every other kind relies on these, so they tell no bug from another.
_SUPPORTING_FAMILY = "declarations"
_SUPPORTING_KINDS = frozenset({"split_block"})
_TRIES = 3
_ONLY_SLOW = "very slow on a large module, and quick on its parts"


class Targets(NamedTuple):
    """The one that fails; the build that must not, if there is one; and a tool that runs inside the first."""

    tested: Health
    against: Health | None = None
    contained: Health | None = None


def take_further(task: Round, targets: Targets) -> Triaged:
    try:
        oracle, options = reopen(task.finding, task.files, health := targets.tested)
    except NoResultError:
        return Triaged()
    oracle = replace(oracle, patience=task.seconds, against=targets.against)
    steps = log_schema().from_binary(task.files[LOG])
    try:
        # Work during which the target had its first outage is done again: from then on each failure is checked.
        while True:
            was_guarded = health.had_outage
            if task.finding.is_sure:
                result = _shrink_and_reduce(task, oracle, options, steps, targets.contained)
            else:
                result = _second_try(task, oracle, options, steps)
            oracle.check_health()
            if was_guarded or not health.had_outage:
                break
    except OwnFaultError as error:
        return Triaged(
            own_faults=[faults.from_variant(oracle.prepared, steps, task.finding.origin.seed, str(error))], is_ours=True
        )
    except OutOfServiceError as error:
        return Triaged(outage=str(error))
    except TargetError:
        result = Triaged(task.finding.after_rounds(1))
    return result._replace(own_faults=[faults.from_module(oracle.prepared, *each) for each in oracle.errors[:1]])


def _second_try(task: Round, oracle: Oracle, options: Options, steps: Sequence[Step]) -> Triaged:
    finding = task.finding
    if not (stored := _stored_case(task, oracle, options._replace(timeout=finding.origin.quick_timeout), steps, 1)):
        return Triaged()
    case, cause = stored
    if repeat := antidote.recognise(oracle, case, finding.fingerprint, task.known):
        return Triaged(repeat=repeat)
    case = fails_alike(oracle, case.with_options(compile_only=True)) or case
    if not (sure := fails_alike(oracle, case.with_options(timeout=PATIENCE * options.timeout))):
        return Triaged()
    evidence, files = gather(oracle, sure)
    confirmation = finding.confirmation._replace(runs=2, failures=2)
    return Triaged(replace(finding, cause=cause, evidence=evidence, confirmation=confirmation), files)


def _shrink_and_reduce(
    task: Round, oracle: Oracle, options: Options, steps: Sequence[Step], contained: Health | None
) -> Triaged:
    """The searches use quick tests, with a short time-out. A thorough test then checks where they end."""
    finding, (is_shrunk, is_reduced, rounds, needs_care) = task.finding, task.finding.progress
    is_hang = finding.cause.outcome == HANG
    quick = options._replace(timeout=finding.origin.quick_timeout, find_frames=needs_care, use_driver=needs_care)
    thorough = options._replace(timeout=PATIENCE * options.timeout) if is_hang else options
    first = quick if is_hang else options._replace(use_driver=needs_care)
    if not (stored := _stored_case(task, oracle, first, steps, _TRIES)):
        return Triaged()
    start, cause = stored[0]._replace(options=quick), stored[1]
    case, deadline = start, time.monotonic() + task.seconds
    if not is_shrunk:
        if task.is_waiting and (repeat := antidote.recognise(oracle, case, finding.fingerprint, task.known)):
            return Triaged(repeat=repeat)
        case, is_shrunk = _shrink(oracle, bisection.cut_passes(oracle, case, deadline), deadline)
        case = bisection.cut_passes(oracle, case, deadline)
    reduced = None
    if is_shrunk:
        # What is left is small, so a shorter time-out still tells a hang from a slow run.
        small = case.with_options(timeout=min(quick.timeout, options.timeout / 4)) if is_hang else case
        if REDUCED in task.files:
            small = small.with_module(task.files[REDUCED]).with_options(passes=finding.evidence.reduced_passes)
        reduced, is_reduced = (reducer := Reducer(oracle, small)).reduce(deadline)
    cause = _with_what_is_left(cause, oracle, case, reduced)
    features = None
    if is_reduced:
        reference = oracle.prepared.source.binary
        features = frozenset(count_features(reduced.binary)) if reduced else gained_features(case.binary, reference)
    fingerprint = fingerprint_seen(oracle, cause, features)
    if contained and reduced and is_reduced:
        fingerprint = _within(replace(oracle, health=contained, against=None), reduced, deadline) or fingerprint
    blamed = antidote.blamed_form(oracle.prepared.reference, case.steps, features) if features is not None else ""
    blamed = blamed or ("" if case.steps else cause.culprit)
    # A crash's quick tests may have led to another with the same signal, so it is checked first.
    twin = next((each for each in task.known if task.is_waiting and same_bug(fingerprint, each.fingerprint)), None)
    if twin and not (cause.is_exact and cause.symptom):
        return Triaged(repeat=Repeat(twin.entry, blamed))
    sure = reduced and oracle.test_module(
        reduced.binary, thorough._replace(passes=reduced.options.passes), DEFAULT_BUDGET
    )
    if reduced and sure and sure.is_like(start.verdict):
        reduced = reduced._replace(verdict=sure)
    elif reduced:
        reduced, is_reduced, needs_care = None, is_hang or needs_care, True
        fingerprint = fingerprint_seen(
            oracle, cause, gained_features(case.binary, reference) if is_reduced and features is not None else None
        )
    # One long run is enough for a hang.
    verdict = (
        case.verdict
        if is_hang and reduced
        else oracle.test_variant(case.binary, thorough._replace(passes=case.options.passes))
    )
    if verdict.is_like(start.verdict):
        case = case._replace(verdict=verdict._replace(symptom=start.verdict.symptom))
    elif is_hang:
        cause, progress = Cause(cause.target, HANG, _ONLY_SLOW), Progress(True, True, rounds, needs_care)
        fingerprint = fingerprint_seen(oracle, cause, frozenset())
        return Triaged(replace(finding, cause=cause, progress=progress, fingerprint=fingerprint), task.files)
    else:
        progress = Progress(False, False, rounds + 1, True)
        return Triaged(replace(finding, progress=progress), task.files)
    least = reducer.conclude(reduced) if reduced and is_reduced else reduced and Reduction(reduced, oracle.prepared.job)
    evidence, files = gather(oracle, case, least)
    files[FIRST_LOG] = task.files.get(FIRST_LOG, task.files[LOG])
    progress = Progress(is_shrunk, is_reduced, rounds + 1, needs_care)
    return Triaged(
        Finding(cause, finding.origin, evidence, finding.confirmation, progress, fingerprint), files, blamed=blamed
    )


def _stored_case(
    task: Round, oracle: Oracle, options: Options, steps: Sequence[Step], tries: int
) -> tuple[Case, Cause] | None:
    cause = task.finding.cause
    for _ in range(tries):
        verdict = oracle.test_variant(task.files[VARIANT], options)
        if verdict.status == cause.outcome and oracle.check_health():
            # The module is the same, so any other words are noise.
            pattern = common_pattern(cause.symptom or (ANYTHING if cause.wordings else ""), verdict.symptom)
            if pattern != cause.symptom:
                wordings = tuple(dict.fromkeys([*(cause.wordings or [cause.symptom]), verdict.symptom]))
                cause = replace(cause, symptom="" if pattern == ANYTHING else pattern, wordings=wordings[:32])
            return Case(task.files[VARIANT], steps, options, verdict._replace(symptom=pattern)), cause
    return None


def _shrink(oracle: Oracle, case: Case, deadline: float) -> tuple[Case, bool]:
    """Also says whether the search came to its end."""
    reference = oracle.prepared.reference
    if bare := fails_alike(oracle, case.with_module(reference.shader.binary)) if case.steps else case:
        return bare, True
    failing = {case.binary: case}

    def is_interesting(binary: bytes) -> bool:
        if binary not in failing and (found := fails_alike(oracle, case.with_module(binary))):
            failing[binary] = found
        return binary in failing

    # Another generator's log need not replay to quite the module that it wrote.
    if not is_interesting(replay(reference, case.steps).binary):
        return case, True
    shrunk = shrink_log(reference, case.steps, Runner(is_interesting, deadline=deadline, trusted=True))
    best = failing[shrunk.binary]._replace(steps=shrunk.steps) if is_interesting(shrunk.binary) else case
    return best, shrunk.finished


def _with_what_is_left(cause: Cause, oracle: Oracle, case: Case, reduced: Case | None) -> Cause:
    kinds = {step.kind for step in case.steps}
    telling = {step.kind for step in case.steps if step.family != _SUPPORTING_FAMILY}
    blamed = "" if cause.outcome == HANG else cause.culprit
    culprit = bisection.culprit_of(oracle.target.tested, (reduced or case).options.passes, blamed)
    return replace(
        cause,
        culprit=culprit if cause.culprit or cause.outcome == HANG else "",
        kinds=tuple(sorted(telling - _SUPPORTING_KINDS or telling or kinds)),
    )


def _within(tool: Oracle, reduced: Case, deadline: float) -> Fingerprint | None:
    """The fingerprint of the bug in a tool that the target runs, if that fails on the target's reduced case too."""
    options = tool.options._replace(use_driver=False)
    if not ((verdict := tool.test_module(reduced.binary, options, DEFAULT_BUDGET)) and verdict.failed):
        return None
    # The module is now its own reference.
    tool = replace(tool, prepared=with_job(tool.prepared.source._replace(binary=reduced.binary), tool.prepared.job))
    case = Case(reduced.binary, (), verdict.trace.options._replace(find_frames=False), verdict)
    case = bisection.cut_passes(tool, bisection.up_to_culprit(tool, case), deadline)
    least = Reducer(tool, case).reduce(deadline)[0] or case
    cause = Cause(
        "", case.verdict.status, case.verdict.symptom, bisection.culprit_of(tool.target.tested, least.options.passes)
    )
    return fingerprint_seen(tool, cause, frozenset(count_features(least.binary)))
