"""A batch: make variants, run them, and make sure of whatever is new."""

from __future__ import annotations

import os
import re
import time
from functools import cache, partial
from random import Random

from spvmorph.errors import SpvmorphError
from spvmorph.generate.variant import Variant
from spvmorph.hunt import blame, faults
from spvmorph.hunt.bench import Bench, pack
from spvmorph.hunt.blame import Case
from spvmorph.hunt.causes import CRASH, HANG, WRONG, Cause, same_cause, symptom_of
from spvmorph.hunt.evidence import gather
from spvmorph.hunt.finding import Finding
from spvmorph.hunt.meter import GENERATING, SHRINKING, Meter
from spvmorph.hunt.oracle import Oracle, OwnFaultError, TargetError
from spvmorph.hunt.subject import Source, Subject, prepare
from spvmorph.hunt.tasks import Batch, Searched, TargetFacts
from spvmorph.targets.needs import CAPABILITY_NAMES, needs_of
from spvmorph.targets.target import Features

FLAKY = "fails only some of the time"
_RERUNS, _FLAKY_RERUNS = 2, 5
_ENDED_FROM_OUTSIDE = re.compile(r"\bSIG(KILL|TERM|INT|HUP)\b")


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
        trial = _Trial(batch, Oracle(subject, bench.target(facts.spec), batch.timeout, meter), facts, result, meter)
        if facts.name in batch.unchecked:
            try:
                result.checked[facts.name] = trial.check_reference()
            except TargetError as error:
                result.checked[facts.name] = result.errors[facts.name] = str(error)
        if not result.checked.get(facts.name):
            trials.append(trial)
    donors = [cache(partial(bench.donor, donor)) for donor in batch.donors]
    for seed in batch.seeds if trials else ():
        # One target sets what the variant may use, and all that have as much run it.
        features = Random(seed).choice(trials).oracle.target.features
        capabilities = frozenset(CAPABILITY_NAMES) if features.capabilities is None else features.capabilities
        freedom = batch.recipe.freedom._replace(
            donors=donors, capabilities=capabilities, version=features.spirv_version
        )
        result.seeds += 1
        if variant := _generate(
            batch._replace(recipe=batch.recipe._replace(freedom=freedom)), subject, seed, result, meter
        ):
            result.variants += 1
            result.kinds.update({step.kind for step in variant.steps})
            for trial in trials:
                if _has_all(trial.oracle.target.features, subject.source.binary, variant.binary):
                    trial.try_variant(variant, seed)
        if time.monotonic() > deadline:
            break
    return result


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
    for fault in variant.faults:
        finding = faults.own_fault("step", f"{fault.partition(':')[0]}: {symptom_of(fault.partition(':')[2])}", fault)
        finding.reference, finding.seed = subject.source.name, seed
        result.own_faults.append((finding, subject.files()))
    return variant


class _Trial:
    """One target's part in a batch."""

    def __init__(self, batch: Batch, oracle: Oracle, facts: TargetFacts, result: Searched, meter: Meter) -> None:
        self.oracle = oracle
        self._facts = facts
        self._known = batch.known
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
        finding = self._report(Case(subject.source.binary, (), passes, failure), None)
        return "" if finding and finding.flaky else f"{failure.outcome}: {failure.message}"

    def try_variant(self, variant: Variant, seed: int) -> None:
        started, oracle, name = time.monotonic(), self.oracle, self._facts.name
        passes = oracle.target.choose_passes(seed)
        try:
            failure = oracle.on_variant(variant.binary, passes)
            self._result.runs[name, failure.outcome if failure else oracle.last.status] += 1
            if failure:
                self._report(Case(variant.binary, variant.steps, passes, failure), seed)
        except TargetError as error:
            self._result.runs[name, "error"] += 1
            self._result.errors[name] = str(error)
        except OwnFaultError as error:
            with self._meter.doing(SHRINKING):
                steps = blame.up_to_own_fault(oracle, variant.steps)
            self._result.own_faults.append(faults.from_variant(oracle.subject, steps, seed, str(error)))
        seconds = self._result.target_seconds
        seconds[name] = seconds.get(name, 0) + time.monotonic() - started

    def _report(self, case: Case, seed: int | None) -> Finding | None:
        oracle, reference = self.oracle, self.oracle.subject.source.binary
        cause = Cause(self._facts.name, case.failure.outcome, case.failure.symptom)
        with self._meter.doing(SHRINKING):
            # The reference has passed the default passes, but not these.
            has_passes = case.steps and case.passes is not None
            if has_passes and (failure := blame.fails_alike(oracle, reference, case.passes, case.failure)):
                case = Case(reference, (), case.passes, failure)
            if cause.outcome == CRASH and self._count_if_known(case, cause):
                return None
            if cause.outcome not in (HANG, WRONG) and blame.fails_alike(
                oracle.but(runs=False), case.binary, case.passes, case.failure
            ):
                oracle = oracle.but(runs=False)
            case = blame.up_to_culprit(oracle, case)
            cause = Cause(*cause.key[:3], blame.culprit_of(oracle, case))
            if self._count_if_known(case, cause):
                return None
            if case.steps and not cause.symptom:
                explained = blame.explain(oracle, case, cause, self._known)
                if isinstance(explained, int):
                    self._result.repeats[explained] += 1
                    return None
                case = explained
        return self._confirm(oracle, case, cause, seed)

    def _count_if_known(self, case: Case, cause: Cause) -> bool:
        if case.steps and cause.symptom:
            for known in self._known:
                if same_cause(cause, known.cause):
                    self._result.repeats[known.entry] += 1
                    return True
        return False

    def _confirm(self, oracle: Oracle, case: Case, cause: Cause, seed: int | None) -> Finding | None:
        source, failure = oracle.subject.source, case.failure
        finding = Finding(cause, source.name, *source.validator, timeout=oracle.timeout, seed=seed)
        finding.steps_found = len(case.steps)
        # A hang's second try is long, so it is a task of its own.
        while cause.outcome != HANG and finding.runs <= (_FLAKY_RERUNS if finding.flaky else _RERUNS):
            finding.runs += 1
            finding.failures += bool(blame.fails_alike(oracle, case.binary, case.passes, failure))
        if finding.flaky and _ENDED_FROM_OUTSIDE.search(failure.message):
            return None
        if finding.flaky and not cause.symptom:
            finding.cause = Cause(cause.target, cause.outcome, FLAKY)
        finding.doubt = failure.doubt
        if oracle.runs and not oracle.target.driver and not oracle.vouch(case.binary):
            finding.doubt = oracle.subject.doubt or "the interpreter cannot run the variant"
        # A reference that fails while it runs on made-up inputs, unchecked, may well be at fault itself.
        if case.steps or not finding.doubt:
            self._result.findings.append((finding, gather(finding, oracle, self._facts, case)))
        return finding


def _has_all(features: Features, reference: bytes, variant: bytes) -> bool:
    """Whether the target has what the variant needs beyond its reference."""
    return set(needs_of(variant).beyond(features)) <= set(needs_of(reference).beyond(features))
