"""A batch: make variants, run them, and count or report what fails."""

from __future__ import annotations

import os
import time
from collections import Counter
from dataclasses import replace
from functools import cache, partial

from spvmorph.corpus.feedback import ANY
from spvmorph.errors import OutOfServiceError, SpvmorphError
from spvmorph.generate.variant import Variant
from spvmorph.hunt.tasks import Batch, BatchResult, WorkerTarget
from spvmorph.hunt.workers.cache import WorkerCache, pack
from spvmorph.oracle import meter
from spvmorph.oracle.expectation import OwnFaultError
from spvmorph.oracle.noise import ANYTHING
from spvmorph.oracle.oracle import Oracle, TargetError
from spvmorph.oracle.prepared import Prepared, prepare
from spvmorph.oracle.source import Source
from spvmorph.oracle.symptoms import HANG, INVALID, SHARED, symptom_of
from spvmorph.oracle.verdict import Verdict
from spvmorph.targets.needs import CAPABILITY_NAMES, needs_of
from spvmorph.targets.records import Features, Options
from spvmorph.toolchain.validator import VULKAN_RULE
from spvmorph.transforms.builder import Freedom
from spvmorph.triage import faults
from spvmorph.triage.case import Case, reference_files, variant_files
from spvmorph.triage.placing import Placement, place

# A target that has tested none of so many variants in a row is asked whether it works at all.
_REFUSALS_TO_DOUBT = 4


def search(batch: Batch, kept: WorkerCache) -> BatchResult:
    deadline, result, packed = time.monotonic() + batch.seconds, BatchResult(), batch.reference
    if isinstance(packed, Source):
        try:
            packed = result.prepared = pack(prepare(packed))
        except SpvmorphError as error:
            return BatchResult(unfit=str(error))
    prepared = kept.unpack(packed)
    trials = [trial for each in batch.targets if (trial := _Trial(batch, prepared, each, kept, result)).begin()]
    if not trials:
        return result
    features = trials[0].oracle.target.features
    donors = [cache(partial(kept.donor, donor)) for donor in batch.donors]
    capabilities = frozenset(CAPABILITY_NAMES) if features.capabilities is None else features.capabilities
    avoided = batch.recipe.freedom.avoided_forms.union(*(each.oracle.target.skipped_kinds for each in trials))
    freedom = Freedom(donors, True, features.refused, capabilities, features.spirv_version, avoided)
    batch = batch._replace(recipe=batch.recipe._replace(freedom=freedom))
    for seed in batch.seeds:
        started = time.monotonic()
        result.seeds += 1
        variant = _generate(batch, prepared, seed, result)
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


def _generate(batch: Batch, prepared: Prepared, seed: int, result: BatchResult) -> Variant | None:
    with meter.doing(meter.GENERATING):
        before, variant = os.times(), None
        try:
            variant = batch.generator(prepared.reference, seed, batch.recipe)
            found = [
                faults.from_step(fault, prepared.source.name, seed) for fault in (variant.faults if variant else ())
            ]
        except Exception as error:
            found = [faults.from_exception(error, prepared.source.name, seed)]
        # A generator may be another program.
        after = os.times()
        meter.add(after.children_user + after.children_system - before.children_user - before.children_system)
    result.own_faults += [(finding, reference_files(prepared)) for finding in found]
    return variant


class _Trial:
    """One target's part in a batch."""

    def __init__(
        self, batch: Batch, prepared: Prepared, target: WorkerTarget, kept: WorkerCache, result: BatchResult
    ) -> None:
        self.oracle = Oracle(prepared, kept.health(target.spec), batch.timeout, against=kept.against(target.spec))
        self._known = [each for each in batch.known if each.cause.target == target.name]
        self._name, self._spec = target.name, target.spec
        self._batch, self._kept, self._result = batch, kept, result
        self._refused = 0

    def begin(self) -> bool:
        """Whether the target can be hunted with this reference."""
        name, result = self._name, self._result
        try:
            if name in self._batch.unchecked:
                result.checked[name] = self._check_reference()
        except OutOfServiceError as error:
            result.outages[name] = str(error)
        except TargetError as error:
            result.checked[name] = result.errors[name] = str(error)
            result.refusals[name, str(error)] += 1
        return not (result.checked.get(name) or name in result.outages)

    def _check_reference(self) -> str:
        """Why it cannot, or ""."""
        oracle, binary, options = self.oracle, self.oracle.prepared.source.binary, self.oracle.options
        verdict = replace(oracle, sought_report=ANYTHING).test_variant(binary, options)
        if reports := verdict.trace.tested.reports:
            # A report that every module brings on is one finding, and is ignored from then on.
            for symptom in oracle.health.usual_reports.intersection(map(symptom_of, reports)):
                seeking = replace(oracle, sought_report=symptom)
                if (usual := seeking.test_variant(binary, options)).failed:
                    self._report_reference(seeking, options, usual)
            verdict = oracle.test_variant(binary, options)
        if verdict.status != "ok" and not oracle.check_health():
            verdict = oracle.test_variant(binary, options)
        if verdict.status == HANG:
            # A cold start on a busy machine should not cost the reference.
            verdict = oracle.test_variant(binary, options._replace(timeout=2 * options.timeout))
        if behind := self._behind_vulkan_rule(Case(binary, (), options, verdict)):
            self._report_reference(oracle, options, verdict)
            _, _, options, verdict = behind
        if verdict.failed:
            return self._report_reference(oracle, options, verdict)
        if verdict.status != "ok":
            self._result.refusals[self._name, verdict.message] += 1
        return "" if verdict.status == "ok" else f"{verdict.status}: {verdict.message}"

    def _report_reference(self, oracle: Oracle, options: Options, verdict: Verdict) -> str:
        case = Case(oracle.prepared.source.binary, (), options._replace(passes=verdict.trace.options.passes), verdict)
        placement, reason = self._place(oracle, case, None), f"{verdict.status}: {verdict.message}"
        if placement.finding and placement.finding.confirmation.doubt:
            # It ran on made-up inputs, unchecked.
            reason += " (unconfirmed, so the shader may be at fault)"
            self._result.refusals[self._name, reason] += 1
            return reason
        self._count_failure(verdict, placement)
        is_steady = placement.repeat or (placement.finding and not placement.finding.flaky)
        return reason if is_steady else ""

    def try_variant(self, variant: Variant, kinds: set[str], seed: int) -> bool:
        """False if the target is out of service."""
        started, result, name, oracle = time.monotonic(), self._result, self._name, self.oracle
        if not _has_all(oracle.target.features, oracle.prepared.source.binary, variant.binary):
            return True
        # Most wrong results are known ones, which are only counted, so no driver is asked yet.
        options = oracle.options._replace(
            timeout=self._kept.timeout(self._spec, oracle.timeout), passes=self._passes(seed),
            find_frames=False, use_driver=False,
        )  # fmt: skip
        try:
            case = Case(variant.binary, variant.steps, options, oracle.test_variant(variant.binary, options))
            if behind := self._behind_vulkan_rule(case):
                self._count_failure(case.verdict, self._place(oracle, case, seed))
                case = behind
            is_wasted = self._count(case, seed, started) if case.verdict.failed or not behind else False
            for counts in [result.offered, result.wasted] if is_wasted else [result.offered]:
                counts.setdefault(name, Counter()).update([ANY, *kinds])
        except OutOfServiceError as error:
            result.outages[name] = str(error)
        except TargetError as error:
            result.runs[name, "error"] += 1
            result.refusals[name, str(error)] += 1
            result.errors[name] = str(error)
        except Exception as error:
            if type(error) is OwnFaultError:
                with meter.doing(meter.SHRINKING):
                    result.own_faults.append(faults.from_variant(oracle.prepared, variant.steps, seed, str(error)))
            else:
                files = reference_files(oracle.prepared) | variant_files(variant.binary, variant.steps)
                result.own_faults.append((faults.from_exception(error), files))
        result.target_seconds[name] = result.target_seconds.get(name, 0) + time.monotonic() - started
        return name not in result.outages

    def _passes(self, seed: int) -> tuple[str, ...] | None:
        tested, avoided = self.oracle.target.tested, self._batch.recipe.freedom.avoided_forms
        if tested.only_passes is not None or (chosen := tested.choose_passes(seed)) is None:
            return tested.only_passes
        return tuple(each for each in chosen if each not in avoided) or chosen

    def _behind_vulkan_rule(self, case: Case) -> Case | None:
        """An output that breaks only one of Vulkan's rules is judged on its result too, or one bug would hide all."""
        trace = case.verdict.trace
        if case.verdict.status != INVALID or VULKAN_RULE not in trace.message or not trace.translated:
            return None
        case, trace = case.with_options(vulkan_rules=False), trace.with_tested(replace(trace.tested, status="ok"))
        return case._replace(verdict=self.oracle.test_variant(case.binary, case.options, trace))

    def _count(self, case: Case, seed: int, started: float) -> bool:
        """Whether the run was wasted: the target refused the variant, or failed in a known way."""
        verdict = case.verdict
        if verdict.failed:
            self._count_failure(verdict, placement := self._place(self.oracle, case, seed))
            return placement.repeat is not None
        if verdict.status == SHARED:
            self._result.runs[self._name, SHARED] += 1
            return True
        if verdict.status == "ok":
            self._refused = 0
            self._result.runs[self._name, "ok"] += 1
            self._kept.note_duration(self._spec, time.monotonic() - started)
            return False
        self._refused += 1
        if self._refused % _REFUSALS_TO_DOUBT == 0 or (
            self.oracle.target.tested.is_foreign and verdict.trace.tested.log
        ):
            self.oracle.check_health()
        self._result.runs[self._name, "unsupported"] += 1
        self._result.refusals[self._name, verdict.message] += 1
        return verdict.trace.status != HANG

    def _place(self, oracle: Oracle, case: Case, seed: int | None) -> Placement:
        with meter.doing(meter.SHRINKING):
            return place(oracle, case, self._known, seed)

    def _count_failure(self, verdict: Verdict, placement: Placement) -> None:
        self._result.runs[self._name, verdict.status] += 1
        self._result.failures += 1
        if placement.finding:
            self._result.findings.append((placement.finding, placement.files or {}))
        elif placement.repeat:
            self._result.repeats[placement.repeat.entry] += 1
            self._result.blames.append(placement.repeat)
        else:
            self._result.not_seen_again += 1


def _has_all(features: Features, reference: bytes, variant: bytes) -> bool:
    """Whether the target has what the variant needs beyond its reference."""
    return set(needs_of(variant).beyond(features)) <= set(needs_of(reference).beyond(features))
