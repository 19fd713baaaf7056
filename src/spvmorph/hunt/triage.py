"""Taking a finding further: the passes that it needs, the steps that it needs, the least module that shows it."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import TypeGuard

from spvmorph.errors import OutOfServiceError
from spvmorph.hunt import blame, faults
from spvmorph.hunt.bench import Bench
from spvmorph.hunt.blame import Case
from spvmorph.hunt.causes import HANG, Cause, marks_among, opcodes_of
from spvmorph.hunt.evidence import gather
from spvmorph.hunt.finding import FIRST_LOG, LOG, REDUCED, VARIANT, Files, Finding
from spvmorph.hunt.meter import SHRINKING, Meter
from spvmorph.hunt.noise import ANYTHING, common_pattern
from spvmorph.hunt.oracle import Failure, Oracle, OwnFaultError, TargetError
from spvmorph.hunt.plan import PATIENCE
from spvmorph.hunt.subject import subject_of
from spvmorph.hunt.tasks import Triage, Triaged
from spvmorph.inputs.reflection import entry_name
from spvmorph.interpret.results import NoResultError
from spvmorph.interpret.run import DEFAULT_BUDGET
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.shrink.lists import minimise
from spvmorph.shrink.log import shrink_log
from spvmorph.shrink.reduce import reduce_module
from spvmorph.shrink.runner import Runner
from spvmorph.transforms.log import log_schema
from spvmorph.transforms.replay import replay

# Every other kind leans on these, so they tell no bug from another.
_SUPPORTING_FAMILY = "declare"
_SUPPORTING_KINDS = frozenset({"split_block"})
_TRIES = 3
_ONLY_SLOW = "very slow on a large module, and quick on its parts"


def triage(task: Triage, bench: Bench, meter: Meter) -> Triaged:
    finding = replace(task.finding)
    with meter.doing(SHRINKING):
        try:
            subject = subject_of(finding, task.files)
        except NoResultError:
            return Triaged()
        oracle = Oracle(subject, bench.service(task.target.spec), finding.timeout, meter).but(runs=finding.needs_run)
        oracle.heeded_report, oracle.patience = finding.cause.symptom, task.seconds
        try:
            result = _believed(task, oracle)
        except OwnFaultError as error:
            steps = blame.up_to_own_fault(oracle, log_schema().from_binary(task.files[LOG]))
            return Triaged(own_faults=[faults.from_variant(subject, steps, finding.seed, str(error))], is_ours=True)
        except OutOfServiceError as error:
            return Triaged(outage=str(error))
        except TargetError:
            result = Triaged(replace(finding, rounds=finding.rounds + 1))
        return result._replace(own_faults=[faults.from_module(subject, *each) for each in oracle.errors[:1]])


def _believed(task: Triage, oracle: Oracle) -> Triaged:
    """Work during which the target first lapsed is done again, since from then on each failure is checked."""
    while True:
        had_lapsed, finding = oracle.service.has_lapsed, replace(task.finding)
        result = _take_further(finding, task, oracle) if finding.is_sure else _second_try(finding, task, oracle)
        oracle.check_service()
        if had_lapsed or not oracle.service.has_lapsed:
            return result


def _second_try(finding: Finding, task: Triage, oracle: Oracle) -> Triaged:
    quick = oracle.but(timeout=finding.quick_timeout)
    if not (case := _stored_case(finding, task.files, quick, 1)):
        return Triaged()
    if isinstance(entry := blame.explain(quick, case, finding.cause, task.known), int):
        return Triaged(explained_by=entry)
    if blame.fails_alike(quick.but(runs=False), case.binary, case.passes, case.failure):
        oracle = oracle.but(runs=False)
    if not (failure := blame.fails_alike(_patient(oracle), case.binary, case.passes, case.failure)):
        return Triaged()
    finding.runs = finding.failures = 2
    return Triaged(finding, gather(finding, oracle, task.target, case._replace(failure=failure)))


def _take_further(finding: Finding, task: Triage, oracle: Oracle) -> Triaged:
    """The searches ask a hasty oracle, with a short time-out, and a sure one then checks where they end."""
    is_hang = finding.cause.outcome == HANG
    hasty = oracle.but(timeout=finding.quick_timeout, is_thorough=finding.needs_care)
    sure = _patient(oracle) if is_hang else oracle
    again = hasty if is_hang else oracle.but()
    again.asks_driver = finding.needs_care
    if not (start := _stored_case(finding, task.files, again, _TRIES)):
        return Triaged()
    case, deadline = start, time.monotonic() + task.seconds

    def is_same(failure: Failure | None) -> TypeGuard[Failure]:
        return failure is not None and failure.is_like(start.failure)

    if not finding.shrunk:
        explained = blame.explain(hasty, case, finding.cause, task.known)
        if isinstance(explained, int):
            return Triaged(explained_by=explained)
        case, finding.shrunk = _shrink(hasty, _cut_passes(hasty, explained, deadline), deadline)
        case = _cut_passes(hasty, case, deadline)
        paused = time.monotonic()
        if is_same(failure := sure.on_variant(case.binary, case.passes)):
            failure = failure._replace(symptom=start.failure.symptom)
            case, deadline = case._replace(failure=failure), deadline + time.monotonic() - paused
        elif is_hang:
            cause = Cause(finding.cause.target, HANG, _ONLY_SLOW)
            return Triaged(replace(finding, cause=cause, shrunk=True, reduced=True), task.files)
        else:
            case, finding.shrunk, finding.needs_care = start, False, True
    reduced = None
    is_put_off = finding.shrunk and task.stops_at_log
    if finding.shrunk and not (finding.reduced or is_put_off):
        # What is left is small, so a shorter time-out still tells a hang from a slow run.
        hasty.timeout = min(hasty.timeout, finding.timeout / 4) if is_hang else hasty.timeout
        reduced, finding.reduced = _reduce(hasty, case, task.files.get(REDUCED, case.binary), deadline)
        if reduced and is_same(failure := sure.on_module(reduced.binary, case.passes, DEFAULT_BUDGET)):
            reduced = reduced._replace(failure=failure)
        elif reduced:
            reduced, finding.reduced, finding.needs_care = None, is_hang or finding.needs_care, True
    finding.rounds += not is_put_off
    finding.cause = _cause_of(finding, oracle, case, reduced)
    if is_put_off and finding.cause.symptom:
        # An unreduced module's marks are mostly chance, and would merge buckets that are not one.
        finding.cause = replace(finding.cause, marks=())
    files = gather(finding, oracle, task.target, case, reduced)
    return Triaged(finding, files | {FIRST_LOG: task.files.get(FIRST_LOG, task.files[LOG])})


def _patient(oracle: Oracle) -> Oracle:
    return oracle.but(timeout=PATIENCE * oracle.timeout)


def _stored_case(finding: Finding, files: Files, oracle: Oracle, tries: int) -> Case | None:
    for _ in range(tries):
        failure, cause = oracle.on_variant(files[VARIANT], finding.passes), finding.cause
        if failure and failure.outcome == cause.outcome and oracle.check_service():
            # The module is the same, so any other words are noise.
            pattern = common_pattern(cause.symptom or (ANYTHING if cause.wordings else ""), failure.symptom)
            if pattern != cause.symptom:
                wordings = tuple(dict.fromkeys([*(cause.wordings or [cause.symptom]), failure.symptom]))
                finding.cause = replace(cause, symptom="" if pattern == ANYTHING else pattern, wordings=wordings[:32])
            steps = log_schema().from_binary(files[LOG])
            return Case(files[VARIANT], steps, finding.passes, failure._replace(symptom=pattern))
    return None


def _cut_passes(oracle: Oracle, case: Case, deadline: float) -> Case:
    if not case.passes:
        return case
    best = case

    def holds(passes: list[str]) -> bool:
        nonlocal best
        if failure := blame.fails_alike(oracle, case.binary, passes, case.failure):
            best = case._replace(passes=tuple(passes), failure=failure)
        return failure is not None

    minimise(oracle.target.expand_passes(case.passes), holds, deadline)
    return best


def _shrink(oracle: Oracle, case: Case, deadline: float) -> tuple[Case, bool]:
    reference = oracle.subject.reference
    if not case.steps:
        return case, True
    if failure := blame.fails_alike(oracle, reference.shader.binary, case.passes, case.failure):
        return Case(reference.shader.binary, (), case.passes, failure), True
    failures = {case.binary: case.failure}

    def holds(binary: bytes) -> bool:
        if binary not in failures and (failure := blame.fails_alike(oracle, binary, case.passes, case.failure)):
            failures[binary] = failure
        return binary in failures

    # Another generator's log need not replay to quite the module that it wrote.
    if not holds(replay(reference, case.steps).binary):
        return case, True
    shrunk = shrink_log(reference, case.steps, Runner(holds, deadline=deadline, trusted=True))
    if not holds(shrunk.binary):
        return case, shrunk.finished
    return Case(shrunk.binary, shrunk.steps, case.passes, failures[shrunk.binary]), shrunk.finished


def _reduce(oracle: Oracle, case: Case, start: bytes, deadline: float) -> tuple[Case | None, bool]:
    """A module that is well defined stays so, even if it only has to be compiled, and is judged by its own result."""
    expected = oracle.result_of(start, DEFAULT_BUDGET) if oracle.subject.expected else None
    if oracle.runs and not expected:
        return None, True
    budget = 2 * expected.work + 1000 if expected else 0
    failures: dict[bytes, Failure] = {}

    def holds(binary: bytes) -> bool:
        if binary not in failures and _has_entry_point(binary, oracle.subject.job.entry_point):
            failure = oracle.on_module(binary, case.passes, budget)
            is_same = failure and failure.is_like(case.failure)
            if failure and is_same and (oracle.runs or not expected or oracle.result_of(binary, budget)):
                failures[binary] = failure
        return binary in failures

    if not holds(start):
        return None, True
    best = reduce_module(start, oracle.subject.source.validator, Runner(holds, deadline=deadline, trusted=True))
    binary = best.binary if holds(best.binary) else start
    return Case(binary, (), case.passes, failures[binary]), best.finished


def _has_entry_point(binary: bytes, name: str) -> bool:
    return name in map(entry_name, parse(binary).by_opcode[op.EntryPoint])


def _cause_of(finding: Finding, oracle: Oracle, case: Case, reduced: Case | None) -> Cause:
    if not finding.shrunk:
        return finding.cause
    kinds = {step.kind for step in case.steps}
    telling = {step.kind for step in case.steps if step.family != _SUPPORTING_FAMILY}
    opcodes = opcodes_of(parse((reduced or case).binary))
    remains = opcodes if reduced and finding.reduced else set()
    added = opcodes - opcodes_of(oracle.subject.reference.shader.module) if case.steps else remains
    is_hang = finding.cause.outcome == HANG
    return replace(
        finding.cause,
        culprit=blame.culprit_of(oracle, case) if is_hang else blame.culprit_once_cut(oracle, case, finding.cause),
        kinds=tuple(sorted(telling - _SUPPORTING_KINDS or telling or kinds)),
        marks=marks_among(added),
        remains=tuple(sorted(remains)),
        is_reduced=bool(reduced and finding.reduced),
    )
