"""A batch: make variants, run them, and make sure of whatever is new."""

from __future__ import annotations

import os
import time
from collections import Counter
from functools import cache, partial

from spvmorph.errors import SpvmorphError
from spvmorph.generate.variant import Variant
from spvmorph.hunt import blame, faults
from spvmorph.hunt.bench import Bench, pack
from spvmorph.hunt.blame import Case
from spvmorph.hunt.causes import CRASH, HANG, INVALID, WRONG, Cause, same_cause, symptom_of
from spvmorph.hunt.evidence import gather
from spvmorph.hunt.finding import Finding
from spvmorph.hunt.meter import GENERATING, SHRINKING, Meter
from spvmorph.hunt.oracle import Oracle, OwnFaultError, TargetError
from spvmorph.hunt.subject import Source, Subject, prepare
from spvmorph.hunt.tasks import ANY, Batch, Searched, TargetFacts
from spvmorph.targets.needs import CAPABILITY_NAMES, needs_of
from spvmorph.targets.target import Features
from spvmorph.transforms.builder import Freedom

FLAKY = "fails only some of the time"
# For a failure that comes each time, one that has come again, and one that has not.
_RERUNS, _FLAKY_RERUNS, _MOST_RERUNS = 2, 5, 20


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
        if facts.name in batch.unchecked:
            try:
                result.checked[facts.name] = trial.check_reference()
            except TargetError as error:
                result.checked[facts.name] = result.errors[facts.name] = str(error)
        if not result.checked.get(facts.name):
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
            for trial in trials:
                trial.try_variant(variant, kinds, seed)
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
        self.oracle = Oracle(subject, bench.target(facts.spec), batch.timeout, meter)
        self._facts = facts
        self._batch = batch
        self._bench = bench
        self._result = result
        self._meter = meter

    def check_reference(self) -> str:
        """Why the target cannot be hunted with this reference, or ""."""
        subject = self.oracle.subject
        failure = self.oracle.on_variant(subject.source.binary, None)
        if failure and failure.outcome == HANG:
            # A cold start on a busy machine should not cost the reference.
            failure = self.oracle.but(timeout=2 * self.oracle.timeout).on_variant(subject.source.binary, None)
        elif not failure and self.oracle.last.status != "ok":
            return f"{self.oracle.last.status}: {self.oracle.last.message}"
        if not failure:
            return ""
        passes = None if self.oracle.target.choose_passes(0) is None else failure.run.passes
        finding = self._report(self.oracle, Case(subject.source.binary, (), passes, failure), None)
        doubt = " (unconfirmed, so the shader may be at fault)" * bool(finding and finding.doubt)
        return "" if finding and finding.flaky else f"{failure.outcome}: {failure.message}{doubt}"

    def try_variant(self, variant: Variant, kinds: set[str], seed: int) -> None:
        started, result, name = time.monotonic(), self._result, self._facts.name
        oracle = self.oracle.but(timeout=self._bench.timeout(self._facts.spec, self._batch.timeout))
        # Most wrong results are known ones, which are only counted.
        oracle.asks_driver = False
        if not _has_all(oracle.target.features, oracle.subject.source.binary, variant.binary):
            return
        passes = oracle.target.choose_passes(seed)
        try:
            failure = oracle.on_variant(variant.binary, passes)
            status = failure.outcome if failure else oracle.last.status
            result.runs[name, status] += 1
            repeats = result.repeats.total()
            if status == "ok":
                self._bench.note_duration(self._facts.spec, time.monotonic() - started)
            elif failure:
                self._report(oracle, Case(variant.binary, variant.steps, passes, failure), seed)
            result.offered.setdefault(name, Counter()).update([ANY, *kinds])
            if status == "unsupported" or result.repeats.total() > repeats:
                result.wasted.setdefault(name, Counter()).update([ANY, *kinds])
        except TargetError as error:
            result.runs[name, "error"] += 1
            result.errors[name] = str(error)
        except OwnFaultError as error:
            with self._meter.doing(SHRINKING):
                steps = blame.up_to_own_fault(oracle, variant.steps)
            result.own_faults.append(faults.from_variant(oracle.subject, steps, seed, str(error)))
        except Exception as error:
            files = oracle.subject.files() | faults.variant_files(variant.binary, variant.steps)
            result.own_faults.append((faults.from_exception(error), files))
        result.target_seconds[name] = result.target_seconds.get(name, 0) + time.monotonic() - started

    def _report(self, oracle: Oracle, case: Case, seed: int | None) -> Finding | None:
        first, oracle = case.failure, oracle.but(is_thorough=False)
        cause, reference = Cause(self._facts.name, first.outcome, first.symptom), oracle.subject.source.binary
        with self._meter.doing(SHRINKING):
            if self._count_if_known(case, cause, is_pass_known=False):
                return None
            # The reference has passed the default passes, but not these.
            has_passes = case.steps and case.passes is not None
            if has_passes and (failure := blame.fails_alike(oracle, reference, case.passes, first)):
                case = Case(reference, (), case.passes, failure)
            compiler = oracle.but(runs=False, is_thorough=False)
            if cause.outcome in (CRASH, INVALID) and blame.fails_alike(compiler, case.binary, case.passes, first):
                oracle = compiler
            case = blame.up_to_culprit(oracle, case)
            cause = Cause(*cause.key[:3], blame.culprit_of(oracle, case))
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
                    return None
                case = case._replace(failure=sure)
            return self._confirm(oracle, case, cause, seed)

    def _count_if_known(self, case: Case, cause: Cause, is_pass_known: bool = True) -> bool:
        if case.steps and cause.symptom:
            for known in self._batch.known:
                is_sure = is_pass_known or cause.outcome == CRASH or not known.cause.culprit
                if is_sure and same_cause(cause, known.cause) and len(case.steps) >= known.wants_under:
                    self._result.repeats[known.entry] += 1
                    return True
        return False

    def _confirm(self, oracle: Oracle, case: Case, cause: Cause, seed: int | None) -> Finding | None:
        source, failure = oracle.subject.source, case.failure
        finding = Finding(cause, source.name, *source.validator, timeout=self._batch.timeout, seed=seed)
        finding.quick_timeout, finding.steps_found = oracle.timeout, len(case.steps)
        oracle = oracle.but(timeout=finding.timeout, is_thorough=False)
        # An earlier module that was miscompiled may have written anywhere in the driver's process.
        if cause.outcome == WRONG and not failure.run.translated:
            oracle.target.close()
        # A hang's second try is long, so it is a task of its own.
        while cause.outcome != HANG and finding.runs <= _reruns_due(finding):
            finding.runs += 1
            finding.failures += bool(blame.fails_alike(oracle, case.binary, case.passes, failure))
        if finding.flaky and finding.failures == 1:
            return finding
        if finding.flaky and not cause.symptom:
            finding.cause = Cause(cause.target, cause.outcome, FLAKY)
        finding.doubt = failure.doubt
        if oracle.runs and not oracle.target.driver and not oracle.vouch(case.binary):
            finding.doubt = oracle.subject.doubt or "the interpreter cannot run the variant"
        # A reference that fails while it runs on made-up inputs, unchecked, may well be at fault itself.
        if case.steps or not finding.doubt:
            self._result.findings.append((finding, gather(finding, oracle, self._facts, case)))
        return finding


def _reruns_due(finding: Finding) -> int:
    if not finding.flaky:
        return _RERUNS
    return _FLAKY_RERUNS if finding.failures > 1 else _MOST_RERUNS


def _has_all(features: Features, reference: bytes, variant: bytes) -> bool:
    """Whether the target has what the variant needs beyond its reference."""
    return set(needs_of(variant).beyond(features)) <= set(needs_of(reference).beyond(features))
