"""Taking a finding further: the passes that it needs, the steps that it needs, the least module that shows it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

from spvmorph.errors import OutOfServiceError
from spvmorph.inputs.reflection import entry_name
from spvmorph.interpret.results import NoResultError
from spvmorph.interpret.run import DEFAULT_BUDGET
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.oracle.expectation import OwnFaultError
from spvmorph.oracle.health import Health
from spvmorph.oracle.noise import ANYTHING, common_pattern
from spvmorph.oracle.oracle import Oracle, TargetError
from spvmorph.oracle.symptoms import HANG
from spvmorph.shrink.lists import minimise
from spvmorph.shrink.log import shrink_log
from spvmorph.shrink.reduce import reduce_module
from spvmorph.shrink.runner import Runner
from spvmorph.targets.records import Options
from spvmorph.transforms.log import log_schema
from spvmorph.transforms.replay import replay
from spvmorph.transforms.step import Step
from spvmorph.triage import bisection, faults
from spvmorph.triage.case import Case, fails_alike, reopen
from spvmorph.triage.causes import Cause, marks_among, opcodes_of
from spvmorph.triage.evidence import gather
from spvmorph.triage.finding import FIRST_LOG, LOG, PATIENCE, REDUCED, VARIANT, Finding, Progress, Round, Triaged

# Every other kind relies on these, so they tell no bug from another.
_SUPPORTING_FAMILY = "declarations"
_SUPPORTING_KINDS = frozenset({"split_block"})
_TRIES = 3
_ONLY_SLOW = "very slow on a large module, and quick on its parts"


def take_further(task: Round, health: Health) -> Triaged:
    try:
        oracle, options = reopen(task.finding, task.files, health, task.seconds)
    except NoResultError:
        return Triaged()
    steps, work = log_schema().from_binary(task.files[LOG]), _shrink_and_reduce if task.finding.is_sure else _second_try
    try:
        # Work during which the target had its first outage is done again: from then on each failure is checked.
        while True:
            was_guarded, result = health.had_outage, work(task, oracle, options, steps)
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
    if isinstance(entry := bisection.explain(oracle, case, cause, task.known), int):
        return Triaged(explained_by=entry)
    case = fails_alike(oracle, case.with_options(compile_only=True)) or case
    if not (sure := fails_alike(oracle, case.with_options(timeout=PATIENCE * options.timeout))):
        return Triaged()
    evidence, files = gather(oracle, sure)
    return Triaged(
        Finding(cause, finding.origin, evidence, finding.confirmation._replace(runs=2, failures=2), finding.progress),
        files,
    )


def _shrink_and_reduce(task: Round, oracle: Oracle, options: Options, steps: Sequence[Step]) -> Triaged:
    """The searches use quick tests, with a short time-out. A thorough test then checks where they end."""
    finding, (is_shrunk, is_reduced, rounds, needs_care) = task.finding, task.finding.progress
    is_hang = finding.cause.outcome == HANG
    quick = options._replace(timeout=finding.origin.quick_timeout, find_frames=needs_care, use_driver=needs_care)
    thorough = options._replace(timeout=PATIENCE * options.timeout) if is_hang else options
    if not (
        stored := _stored_case(
            task, oracle, quick if is_hang else options._replace(use_driver=needs_care), steps, _TRIES
        )
    ):
        return Triaged()
    start, cause = stored[0]._replace(options=quick), stored[1]
    case, deadline = start, time.monotonic() + task.seconds
    if not is_shrunk:
        if isinstance(explained := bisection.explain(oracle, case, cause, task.known), int):
            return Triaged(explained_by=explained)
        case, is_shrunk = _shrink(oracle, _cut_passes(oracle, explained, deadline), deadline)
        case, paused = _cut_passes(oracle, case, deadline), time.monotonic()
        verdict = oracle.test_variant(case.binary, thorough._replace(passes=case.options.passes))
        if verdict.is_like(start.verdict):
            case = case._replace(verdict=verdict._replace(symptom=start.verdict.symptom))
            deadline += time.monotonic() - paused
        elif is_hang:
            cause, progress = Cause(cause.target, HANG, _ONLY_SLOW), Progress(True, True, rounds, needs_care)
            return Triaged(replace(finding, cause=cause, progress=progress), task.files)
        else:
            case, is_shrunk, needs_care = start, False, True
    reduced, is_put_off = None, is_shrunk and task.stops_at_log
    if is_shrunk and not (is_reduced or is_put_off):
        # What is left is small, so a shorter time-out still tells a hang from a slow run.
        small = case.with_options(timeout=min(quick.timeout, options.timeout / 4)) if is_hang else case
        reduced, is_reduced = _reduce(oracle, small.with_module(task.files.get(REDUCED, case.binary)), deadline)
        checked = reduced and oracle.test_module(
            reduced.binary, thorough._replace(passes=case.options.passes), DEFAULT_BUDGET
        )
        if reduced and checked and checked.is_like(start.verdict):
            reduced = reduced._replace(verdict=checked)
        elif reduced:
            reduced, is_reduced, needs_care = None, is_hang or needs_care, True
    if is_shrunk:
        cause = _cause_of(cause, oracle, case, reduced, is_reduced)
    if is_put_off and cause.symptom:
        # An unreduced module's marks are mostly chance, and would merge buckets that are not one.
        cause = replace(cause, marks=())
    evidence, files = gather(oracle, case, reduced)
    progress = Progress(is_shrunk, is_reduced, rounds + (not is_put_off), needs_care)
    files[FIRST_LOG] = task.files.get(FIRST_LOG, task.files[LOG])
    return Triaged(replace(finding, cause=cause, evidence=evidence, progress=progress), files)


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


def _cut_passes(oracle: Oracle, case: Case, deadline: float) -> Case:
    best = case

    def is_interesting(passes: list[str]) -> bool:
        nonlocal best
        best = (found := fails_alike(oracle, case.with_options(passes=tuple(passes)))) or best
        return found is not None

    if case.options.passes:
        minimise(oracle.target.tested.expand_passes(case.options.passes), is_interesting, deadline)
    return best


def _shrink(oracle: Oracle, case: Case, deadline: float) -> tuple[Case, bool]:
    """Also says whether the search came to its end, as `_reduce` does."""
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


def _reduce(oracle: Oracle, case: Case, deadline: float) -> tuple[Case | None, bool]:
    """A module that is well defined stays so, even if it only has to be compiled, and is judged by its own result."""
    prepared, runs = oracle.prepared, not case.options.compile_only
    expected = oracle.result_of(case.binary, DEFAULT_BUDGET) if prepared.expected else None
    if runs and not expected:
        return None, True
    budget = 2 * expected.work + 1000 if expected else 0
    failing: dict[bytes, Case] = {}

    def is_interesting(binary: bytes) -> bool:
        if binary not in failing and prepared.job.entry_point in map(
            entry_name, parse(binary).by_opcode[op.EntryPoint]
        ):
            verdict = oracle.test_module(binary, case.options, budget)
            if verdict and verdict.is_like(case.verdict) and (runs or not expected or oracle.result_of(binary, budget)):
                failing[binary] = Case(binary, (), case.options, verdict)
        return binary in failing

    if not is_interesting(case.binary):
        return None, True
    best = reduce_module(
        case.binary, prepared.source.validator, Runner(is_interesting, deadline=deadline, trusted=True)
    )
    return failing[best.binary if is_interesting(best.binary) else case.binary], best.finished


def _cause_of(cause: Cause, oracle: Oracle, case: Case, reduced: Case | None, is_reduced: bool) -> Cause:
    kinds = {step.kind for step in case.steps}
    telling = {step.kind for step in case.steps if step.family != _SUPPORTING_FAMILY}
    opcodes = opcodes_of(parse((reduced or case).binary))
    remains = opcodes if reduced and is_reduced else set()
    added = opcodes - opcodes_of(oracle.prepared.reference.shader.module) if case.steps else remains
    is_blamed = cause.culprit or cause.outcome == HANG
    blamed = "" if cause.outcome == HANG else cause.culprit
    return replace(
        cause,
        culprit=bisection.culprit_of(oracle.target.tested, case.options.passes, blamed) if is_blamed else "",
        kinds=tuple(sorted(telling - _SUPPORTING_KINDS or telling or kinds)),
        marks=marks_among(added),
        remains=tuple(sorted(remains)),
        is_reduced=bool(reduced and is_reduced),
    )
