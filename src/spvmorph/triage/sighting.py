"""Running a bucket's smallest case on another target or another build."""

from __future__ import annotations

from dataclasses import replace

from spvmorph.errors import OutOfServiceError, SpvmorphError
from spvmorph.oracle.expectation import OwnFaultError
from spvmorph.oracle.health import Health
from spvmorph.oracle.noise import fits
from spvmorph.oracle.symptoms import CRASH, HANG, OUTCOMES, WRONG, stable_symptom
from spvmorph.oracle.verdict import Verdict
from spvmorph.triage.case import reopen
from spvmorph.triage.finding import PATIENCE, VARIANT, Files, Finding, Sighting


def sight(finding: Finding, files: Files, health: Health) -> Sighting:
    """Raises OutOfServiceError."""
    target = health.target
    try:
        verdict, trouble = run_stored(finding, files, health, finding.evidence.has_reduction, is_patient=False)
    except OutOfServiceError:
        raise
    except (SpvmorphError, OwnFaultError):
        return Sighting(target.name, target.version, "unsupported", "", target.tested.program)
    # Another program has words of its own for a bug that it shares.
    is_foreign = target.tested.program != finding.evidence.component
    status = "unsupported" if trouble and not (is_foreign and verdict.failed) else verdict.status
    # Words that change from run to run were learnt when the bucket was opened.
    symptom = finding.cause.symptom if fits(verdict.symptom, finding.cause.symptom) else verdict.symptom
    return Sighting(target.name, target.version, status, symptom if status in OUTCOMES else "", target.tested.program)


def run_stored(
    finding: Finding, files: Files, health: Health, reduced: bool, is_patient: bool = True
) -> tuple[Verdict, str]:
    """Of the reduced module or the variant. Also says what kept it from either passing or showing this very bug."""
    oracle, options = reopen(finding, files, health, reduced)
    # A slow run is not taken for a hang, unless the module is known to hang.
    timeout = oracle.timeout * (PATIENCE if is_patient or finding.cause.outcome != HANG else 1)
    oracle, options = replace(oracle, timeout=timeout), options._replace(timeout=timeout)
    binary = oracle.prepared.source.binary if reduced else files[VARIANT]
    verdict = oracle.test_variant(binary, options)
    if not verdict.failed:
        trace, has_to_run = verdict.trace, finding.evidence.needs_run
        if verdict.status != "ok":
            return verdict, f"{verdict.status}: {verdict.message}"
        if has_to_run and options.compile_only:
            return verdict, "the module has to run, and this target only compiles"
        return verdict, "" if options.compile_only or trace.outputs or trace.translated else "nothing ran it"
    # A build that fails even an empty shader says nothing of this bug.
    if not (verdict.symptom and fits(verdict.symptom, finding.cause.symptom)):
        oracle.check_health()
    is_same = verdict.status == finding.cause.outcome and _is_as_recorded(finding, verdict, reduced)
    if not is_same and verdict.status == finding.cause.outcome == WRONG:
        # A value that is other garbage each time cannot be held to the recorded one.
        is_same = oracle.test_variant(binary, options).message != verdict.message
    return verdict, "" if is_same else f"it fails in another way, with a {OUTCOMES[verdict.status]}: {verdict.message}"


def _is_as_recorded(finding: Finding, verdict: Verdict, reduced: bool) -> bool:
    """Builds differ in addresses, line numbers, and what they inline."""
    evidence, cause = finding.evidence, finding.cause
    if verdict.status == WRONG:
        message = evidence.variant_message if evidence.has_reduction and not reduced else evidence.message
        # Another program may well go wrong by other values.
        return message == verdict.message or verdict.component != evidence.component
    old, new = stable_symptom(cause.symptom), stable_symptom(verdict.symptom)
    if (
        verdict.status == CRASH
        and (evidence.frames or verdict.trace.tested.frames)
        and verdict.message == evidence.message
    ):
        return not (old and new) or old.split(" < ")[0] in new.split(" < ") or new.split(" < ")[0] in old.split(" < ")
    return verdict.status == HANG or fits(new, old) or (not old and bool(cause.wordings or finding.flaky))
