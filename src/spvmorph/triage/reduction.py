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
from spvmorph.oracle.symptoms import HANG, WRONG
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
_QUICK_WORK_FACTOR = 3
_ONLY_SLOW = "very slow on a large module, and quick on its parts"


class Targets(NamedTuple):
    """The one that fails; the build that must not, if there is one; and a tool that runs inside the first."""

    tested: Health
    against: Health | None = None
    contained: Health | None = None


class _Reached(NamedTuple):
    """Where a round's searches have ended."""

    case: Case
    reduced: Case | None
    cause: Cause
    progress: Progress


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
    finding, (is_shrunk, _, rounds, needs_care) = task.finding, task.finding.progress
    quick = options._replace(timeout=finding.origin.quick_timeout, find_frames=needs_care, use_driver=needs_care)
    quick = quick if needs_care else quick._replace(work_factor=_QUICK_WORK_FACTOR)
    is_hang, deadline = finding.cause.outcome == HANG, time.monotonic() + task.seconds
    if not (stored := _stored_case(task, oracle, quick if is_hang else quick._replace(timeout=options.timeout), steps)):
        return Triaged()
    case, cause = stored
    # Only a driver can confirm an output that gives no wrong value on the interpreter.
    case = case._replace(
        options=quick._replace(use_driver=needs_care or (cause.outcome == WRONG and not case.verdict.actual))
    )
    # A quick test may lead from one crash to another with the same signal, so those are told apart only at the end.
    known = task.known if task.is_waiting and not (cause.is_exact and cause.symptom) else ()
    if not is_shrunk:
        if repeat := antidote.recognise(oracle, case, finding.fingerprint, known):
            return Triaged(repeat=repeat)
        case, is_shrunk = _shrink(oracle, bisection.cut_passes(oracle, case, deadline), deadline)
        if is_shrunk and (
            repeat := antidote.recognise_shrunk(oracle.prepared.reference, case, finding.fingerprint, known)
        ):
            return Triaged(repeat=repeat)
        case = bisection.cut_passes(oracle, case, deadline)
    # What is left is small, so a shorter time-out still tells a hang from a slow run.
    small = case.with_options(timeout=min(quick.timeout, options.timeout / 4)) if is_hang else case
    if REDUCED in task.files:
        small = small.with_module(task.files[REDUCED]).with_options(passes=finding.evidence.reduced_passes)
    reduced, is_reduced = Reducer(oracle, small).reduce(deadline) if is_shrunk else (None, False)
    reached = _Reached(
        case,
        reduced,
        _with_what_is_left(cause, oracle, case, reduced),
        Progress(is_shrunk, is_reduced, rounds + 1, needs_care),
    )
    fingerprint, blamed = _identify(oracle, reached, contained, deadline)
    if twin := next((each for each in known if same_bug(fingerprint, each.fingerprint)), None):
        return Triaged(repeat=Repeat(twin.entry, blamed))
    thorough = options._replace(timeout=PATIENCE * options.timeout) if is_hang else options
    if not (checked := _checked(oracle, reached, thorough)):
        if not is_hang:
            return Triaged(replace(finding, progress=Progress(False, False, rounds + 1, True)), task.files)
        cause, progress = replace(cause, symptom=_ONLY_SLOW), Progress(True, True, rounds + 1, needs_care)
        fingerprint = fingerprint_seen(oracle, cause, frozenset())
        return Triaged(replace(finding, cause=cause, progress=progress, fingerprint=fingerprint), task.files)
    if reduced and not checked.reduced:
        fingerprint, blamed = _identify(oracle, checked, contained, deadline)
    case, reduced, cause, progress = checked
    least = reduced and (
        Reducer(oracle, small).conclude(reduced) if progress.reduced else Reduction(reduced, oracle.prepared.job)
    )
    evidence, files = gather(oracle, case, least)
    files[FIRST_LOG] = task.files.get(FIRST_LOG, task.files[LOG])
    return Triaged(
        Finding(cause, finding.origin, evidence, finding.confirmation, progress, fingerprint), files, blamed=blamed
    )


def _identify(oracle: Oracle, reached: _Reached, contained: Health | None, deadline: float) -> tuple[Fingerprint, str]:
    """Also gives the form of step, or the pass, to blame."""
    (case, reduced, cause, progress), prepared = reached, oracle.prepared
    if not progress.reduced:
        return fingerprint_seen(oracle, cause), ""
    features = (
        frozenset(count_features(reduced.binary)) if reduced else gained_features(case.binary, prepared.source.binary)
    )
    inner = contained and reduced and _within(replace(oracle, health=contained, against=None), reduced, deadline)
    blamed = antidote.blamed_form(prepared.reference, case.steps, features) if case.steps else cause.culprit
    return inner or fingerprint_seen(oracle, cause, features), blamed


def _checked(oracle: Oracle, reached: _Reached, thorough: Options) -> _Reached | None:
    """With the verdicts of thorough tests, and less a reduction that fails its own. None if the variant does."""
    case, reduced, cause, progress = reached
    if reduced:
        verdict = oracle.test_module(reduced.binary, thorough._replace(passes=reduced.options.passes), DEFAULT_BUDGET)
        if verdict and verdict.is_like(case.verdict):
            reduced = reduced._replace(verdict=verdict)
        else:
            reduced, progress = (
                None,
                progress._replace(reduced=cause.outcome == HANG or progress.needs_care, needs_care=True),
            )
    # The reduced module came from the variant, so one slow test is enough for both. A wrong result has its own values.
    if not reduced or cause.outcome == WRONG:
        if not (sure := fails_alike(oracle, case._replace(options=thorough._replace(passes=case.options.passes)))):
            return None
        case = case._replace(verdict=sure.verdict)
    return _Reached(case, reduced, cause, progress)


def _stored_case(
    task: Round, oracle: Oracle, options: Options, steps: Sequence[Step], tries: int = _TRIES
) -> tuple[Case, Cause] | None:
    cause = task.finding.cause
    for _ in range(tries):
        verdict = oracle.test_variant(task.files[VARIANT], options)
        if verdict.status == cause.outcome and oracle.check_health():
            # The module is the same, so any other words are noise.
            is_alike = not verdict.symptom and verdict.message == task.finding.evidence.message
            pattern = cause.symptom or (ANYTHING if cause.wordings else "")
            pattern = pattern if is_alike else common_pattern(pattern, verdict.symptom)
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
    culprit = bisection.culprit_of(oracle.target.tested, (reduced or case).options.passes, cause.culprit)
    return replace(
        cause,
        culprit=culprit if cause.culprit else "",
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
