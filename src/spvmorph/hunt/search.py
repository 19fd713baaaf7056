"""A batch: make variants, run them, and make sure of whatever is new."""

from __future__ import annotations

import os
import time
from collections import Counter
from dataclasses import replace
from functools import cache, partial

from spvmorph.errors import OutOfServiceError, SpvmorphError
from spvmorph.generate.variant import Variant
from spvmorph.hunt import blame, faults
from spvmorph.hunt.bench import Bench, pack
from spvmorph.hunt.blame import Case
from spvmorph.hunt.causes import CRASH, HANG, INVALID, WRONG, Cause, same_cause, symptom_of
from spvmorph.hunt.confirm import Confirmation, confirm
from spvmorph.hunt.evidence import gather
from spvmorph.hunt.finding import Finding
from spvmorph.hunt.meter import GENERATING, SHRINKING, Meter
from spvmorph.hunt.noise import ANYTHING
from spvmorph.hunt.oracle import Failure, Oracle, OwnFaultError, TargetError
from spvmorph.hunt.subject import Source, Subject, prepare
from spvmorph.hunt.tasks import ANY, Batch, Searched, TargetFacts
from spvmorph.targets.needs import CAPABILITY_NAMES, needs_of
from spvmorph.targets.target import Features
from spvmorph.transforms.builder import Freedom

FLAKY = "fails only some of the time"
# A target that has tested none of so many variants in a row is asked whether it works at all.
_REFUSALS_TO_DOUBT = 4


def search(batch: Batch, bench: Bench, meter: Meter) -> Searched:
    deadline = time.monotonic() + batch.seconds
    result = Searched()
    if isinstance(batch.subject, Source):
        try:
            result.subject = pack(prepare(batch.subject))
        except SpvmorphError as error:
            return Searched(unfit=str(error))
    packed = batch.subject if isinstance(batch.subject, bytes) else result.subject
    assert packed
    subject = bench.unpack(packed)
    trials = []
    for facts in batch.targets:
        trial = _Trial(batch, subject, facts, bench, result, meter)
        trial.begin()
        if not (result.checked.get(facts.name) or facts.name in result.outages):
            trials.append(trial)
    if not trials:
        return result
    batch = batch._replace(
        recipe=batch.recipe._replace(freedom=_freedom(batch, bench, trials[0].oracle.target.features))
    )
    for seed in batch.seeds:
        started = time.monotonic()
        result.seeds += 1
        variant = _generate(batch, subject, seed, result, meter)
        result.making_seconds += time.monotonic() - started
        if variant:
            kinds = {step.kind for step in variant.steps}
            trials = [trial for trial in trials if trial.try_variant(variant, kinds, seed)]
            if not trials:
                result.seeds -= 1
                break
            result.variants += 1
            result.kinds.update(kinds)
            for kind in kinds:
                result.kind_seconds[kind] = result.kind_seconds.get(kind, 0) + time.monotonic() - started
        if time.monotonic() > deadline:
            break
    return result


def _freedom(batch: Batch, bench: Bench, features: Features) -> Freedom:
    donors = [cache(partial(bench.donor, donor)) for donor in batch.donors]
    capabilities = frozenset(CAPABILITY_NAMES) if features.capabilities is None else features.capabilities
    return Freedom(donors, wgsl=features.wgsl, capabilities=capabilities, version=features.spirv_version)


def _generate(batch: Batch, subject: Subject, seed: int, result: Searched, meter: Meter) -> Variant | None:
    with meter.doing(GENERATING):
        before = os.times()
        try:
            variant = batch.generator(subject.reference, seed, batch.recipe)
        except Exception as error:
            finding = faults.from_exception(error)
            finding.reference, finding.seed = subject.source.name, seed
            result.own_faults.append((finding, subject.files()))
            return None
        finally:
            # A generator may be another program.
            after = os.times()
            meter.add(after.children_user + after.children_system - before.children_user - before.children_system)
    for fault in variant.faults if variant else ():
        finding = faults.own_fault("step", f"{fault.partition(':')[0]}: {symptom_of(fault.partition(':')[2])}", fault)
        finding.reference, finding.seed = subject.source.name, seed
        result.own_faults.append((finding, subject.files()))
    return variant


class _Trial:
    """One target's part in a batch."""

    def __init__(
        self, batch: Batch, subject: Subject, facts: TargetFacts, bench: Bench, result: Searched, meter: Meter
    ) -> None:
        self.oracle = Oracle(subject, bench.service(facts.spec), batch.timeout, meter)
        self._refused = 0
        self._facts = facts
        self._batch = batch
        self._bench = bench
        self._result = result
        self._meter = meter

    def begin(self) -> None:
        name, result = self._facts.name, self._result
        try:
            if name in self._batch.unchecked:
                result.checked[name] = self._check_reference()
        except OutOfServiceError as error:
            result.outages[name] = str(error)
        except TargetError as error:
            result.checked[name] = result.errors[name] = str(error)
            result.refusals[name, str(error)] += 1

    def _check_reference(self) -> str:
        """Why the target cannot be hunted with this reference, or ""."""
        oracle, binary = self.oracle, self.oracle.subject.source.binary
        watchful = oracle.but()
        watchful.heeded_report = ANYTHING
        failure = watchful.on_variant(binary, None)
        if failure and failure.run.reports:
            # A report that every module brings on is one finding, and is passed over from then on.
            for symptom in oracle.service.usual_reports.intersection(map(symptom_of, failure.run.reports)):
                watchful.heeded_report = symptom
                if usual := watchful.on_variant(binary, None):
                    self._report_reference(watchful, usual)
            failure = oracle.on_variant(binary, None)
        else:
            oracle.last = watchful.last
        if (failure or oracle.last.status != "ok") and not oracle.check_service():
            failure = oracle.on_variant(binary, None)
        if failure and failure.outcome == HANG:
            # A cold start on a busy machine should not cost the reference.
            failure = oracle.but(timeout=2 * oracle.timeout).on_variant(binary, None)
        elif not failure and oracle.last.status != "ok":
            self._result.refusals[self._facts.name, oracle.last.message] += 1
            return f"{oracle.last.status}: {oracle.last.message}"
        return self._report_reference(oracle, failure) if failure else ""

    def _report_reference(self, oracle: Oracle, failure: Failure) -> str:
        passes = None if oracle.target.choose_passes(0) is None else failure.run.passes
        finding = self._report(oracle, Case(oracle.subject.source.binary, (), passes, failure), None)
        if finding and finding.doubt:
            reason = f"{failure.outcome}: {failure.message} (unconfirmed, so the shader may be at fault)"
            self._result.refusals[self._facts.name, reason] += 1
            return reason
        self._count_failure(failure.outcome)
        return "" if finding and finding.flaky else f"{failure.outcome}: {failure.message}"

    def _count_failure(self, outcome: str) -> None:
        self._result.runs[self._facts.name, outcome] += 1
        self._result.failures += 1

    def try_variant(self, variant: Variant, kinds: set[str], seed: int) -> bool:
        """False if the target is out of service."""
        started, result, name = time.monotonic(), self._result, self._facts.name
        oracle = self.oracle.but(timeout=self._bench.timeout(self._facts.spec, self._batch.timeout))
        # Most wrong results are known ones, which are only counted.
        oracle.asks_driver = False
        if not _has_all(oracle.target.features, oracle.subject.source.binary, variant.binary):
            return True
        passes = oracle.target.choose_passes(seed)
        try:
            failure, repeats = oracle.on_variant(variant.binary, passes), result.repeats.total()
            if failure:
                self._report(oracle, Case(variant.binary, variant.steps, passes, failure), seed)
                self._count_failure(failure.outcome)
            elif oracle.last.status == "ok":
                self._refused = 0
                result.runs[name, "ok"] += 1
                self._bench.note_duration(self._facts.spec, time.monotonic() - started)
            else:
                self._count_refusal(oracle)
            result.offered.setdefault(name, Counter()).update([ANY, *kinds])
            if (not failure and oracle.last.status == "unsupported") or result.repeats.total() > repeats:
                result.wasted.setdefault(name, Counter()).update([ANY, *kinds])
        except OutOfServiceError as error:
            result.outages[name] = str(error)
        except TargetError as error:
            result.runs[name, "error"] += 1
            result.refusals[name, str(error)] += 1
            result.errors[name] = str(error)
        except OwnFaultError as error:
            with self._meter.doing(SHRINKING):
                steps = blame.up_to_own_fault(oracle, variant.steps)
            result.own_faults.append(faults.from_variant(oracle.subject, steps, seed, str(error)))
        except Exception as error:
            files = oracle.subject.files() | faults.variant_files(variant.binary, variant.steps)
            result.own_faults.append((faults.from_exception(error), files))
        result.target_seconds[name] = result.target_seconds.get(name, 0) + time.monotonic() - started
        return name not in result.outages

    def _count_refusal(self, oracle: Oracle) -> None:
        """A time-out that the variant's size or work may explain is one too."""
        self._refused += 1
        if self._refused % _REFUSALS_TO_DOUBT == 0 or (oracle.target.is_foreign and oracle.last.log):
            oracle.check_service()
        reason = "it is too large or too slow to wait for" if oracle.last.status == HANG else oracle.last.message
        self._result.runs[self._facts.name, "unsupported"] += 1
        self._result.refusals[self._facts.name, reason] += 1

    def _report(self, oracle: Oracle, case: Case, seed: int | None) -> Finding | None:
        """Counts it as a repeat or as not seen again, or adds a finding; or raises before it does any of those."""
        first, oracle = case.failure, oracle.but(is_thorough=False)
        cause, reference = Cause(self._facts.name, first.outcome, first.symptom), oracle.subject.source.binary
        with self._meter.doing(SHRINKING):
            if self._count_if_known(case, cause, is_pass_known=False):
                return None
            patient, confirmation = oracle.but(timeout=self._batch.timeout, is_thorough=False), None
            if not oracle.check_service() or first.symptom:
                # What follows holds on to the symptom, so its noise must be known first.
                confirmation = confirm(patient, case)
                if not confirmation.came_again:
                    return self._not_seen_again(cause, confirmation)
                case, first = confirmation.case, confirmation.case.failure
                cause = cause_of(self._facts.name, confirmation)
            # The reference has passed the default passes, but not these.
            has_passes = case.steps and case.passes is not None
            if has_passes and (failure := blame.fails_alike(oracle, reference, case.passes, first)):
                case = Case(reference, (), case.passes, failure)
            compiler = oracle.but(runs=False, is_thorough=False)
            if cause.outcome in (CRASH, INVALID) and blame.fails_alike(compiler, case.binary, case.passes, first):
                oracle = compiler
            case = blame.up_to_culprit(oracle, case)
            cause = replace(cause, culprit=blame.culprit_of(oracle, case))
            if self._count_if_known(case, cause):
                return None
            if case.steps and not cause.symptom:
                explained = blame.explain(oracle, case, cause, self._batch.known)
                if isinstance(explained, int):
                    self._result.repeats[explained] += 1
                    return None
                case = explained
            if first.run.frames:
                case = case._replace(failure=first)
            elif first.run.translated and cause.outcome == WRONG:
                if not (sure := blame.fails_alike(oracle.but(), case.binary, case.passes, first)):
                    return self._not_seen_again(cause, Confirmation(case, 2, 1, ()))
                case = case._replace(failure=sure)
            # A hang's second try is long, so it is a task of its own.
            if not confirmation and cause.outcome != HANG:
                confirmation = confirm(oracle.but(timeout=self._batch.timeout, is_thorough=False), case)
                if not confirmation.came_again:
                    return self._not_seen_again(cause, confirmation)
                if confirmation.wordings:
                    cause = replace(cause, wordings=confirmation.wordings)
            oracle.check_service()
            return self._add_finding(oracle, case, cause, confirmation or Confirmation(case, 1, 1, ()), seed)

    def _count_if_known(self, case: Case, cause: Cause, is_pass_known: bool = True) -> bool:
        if case.steps and (cause.symptom or cause.wordings):
            for known in self._batch.known:
                is_sure = is_pass_known or cause.outcome == CRASH or not known.cause.culprit
                if is_sure and same_cause(cause, known.cause) and len(case.steps) >= known.wants_under:
                    self._result.repeats[known.entry] += 1
                    return True
        return False

    def _not_seen_again(self, cause: Cause, confirmation: Confirmation) -> Finding:
        self._result.not_seen_again += 1
        return Finding(cause, "", "", runs=confirmation.runs)

    def _add_finding(
        self, oracle: Oracle, case: Case, cause: Cause, confirmation: Confirmation, seed: int | None
    ) -> Finding:
        source = oracle.subject.source
        finding = Finding(cause, source.name, *source.validator, timeout=self._batch.timeout, seed=seed)
        finding.quick_timeout, finding.steps_found = oracle.timeout, len(case.steps)
        finding.runs, finding.failures, finding.doubt = confirmation.runs, confirmation.failures, case.failure.doubt
        if finding.flaky and not cause.symptom:
            finding.cause = Cause(cause.target, cause.outcome, FLAKY)
        if oracle.runs and not oracle.target.driver and not oracle.vouch(case.binary):
            finding.doubt = oracle.subject.doubt or "the interpreter cannot run the variant"
        # A reference that fails while it runs on made-up inputs, unchecked, may well be at fault itself.
        if case.steps or not finding.doubt:
            self._result.findings.append((finding, gather(finding, oracle, self._facts, case)))
        return finding


def cause_of(target: str, confirmation: Confirmation) -> Cause:
    failure = confirmation.case.failure
    symptom = "" if failure.symptom == ANYTHING else failure.symptom
    return Cause(target, failure.outcome, symptom, wordings=confirmation.wordings)


def _has_all(features: Features, reference: bytes, variant: bytes) -> bool:
    """Whether the target has what the variant needs beyond its reference."""
    return set(needs_of(variant).beyond(features)) <= set(needs_of(reference).beyond(features))
