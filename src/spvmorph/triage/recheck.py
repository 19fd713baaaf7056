"""Running stored buckets again, on the target that showed them or on another."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from spvmorph.errors import InputError, SpvmorphError
from spvmorph.files import blaming, read_bytes, read_text
from spvmorph.interpret.run import DEFAULT_BUDGET
from spvmorph.oracle.expectation import OwnFaultError
from spvmorph.oracle.health import Health
from spvmorph.oracle.noise import fits
from spvmorph.oracle.symptoms import OUTCOMES
from spvmorph.oracle.verdict import Verdict
from spvmorph.targets.catalogue import is_built_in, open_target
from spvmorph.triage.case import reopen
from spvmorph.triage.finding import (
    DAMAGE,
    FACTS,
    JOB,
    PATIENCE,
    RECORD,
    RECORD_VERSION,
    REDUCED,
    REFERENCE,
    VARIANT,
    Finding,
)
from spvmorph.triage.store import FINDINGS
from spvmorph.triage.trust import is_remembered

FAILS, PASSES, UNKNOWN = "still fails", "passes", "cannot tell"
_FLAKY_TRIES = 20


class Stored(NamedTuple):
    folder: Path
    number: int
    signature: str
    finding: Finding


class Rechecked(NamedTuple):
    bucket: Stored
    status: str
    reason: str = ""


def stored_buckets(folder: Path) -> list[Stored]:
    """Of a hunt's folder, or of one bucket's. The store is not opened, so the hunt may be running."""
    if (folder / RECORD).exists():
        return [_read_bucket(folder)]
    if not (folder / FINDINGS).exists():
        raise InputError(folder, f"not a hunt's folder, nor a bucket's: it has no {FINDINGS} and no {RECORD}")
    try:
        places = [folder / bucket["folder"] for bucket in json.loads(read_text(folder / FINDINGS))["buckets"]]
    except DAMAGE:
        raise InputError(folder / FINDINGS, "damaged; `spvmorph report` writes it again") from None
    return [_read_bucket(place) for place in places]


def _read_bucket(folder: Path) -> Stored:
    try:
        record = json.loads(read_text(folder / RECORD))
        if record["version"] > RECORD_VERSION:
            raise InputError(folder / RECORD, "written by a later spvmorph; upgrade to open it")
        return Stored(folder, int(record["number"]), record["signature"], Finding.from_json(record["finding"]))
    except DAMAGE:
        raise InputError(folder / RECORD, "damaged; `spvmorph report` writes it again") from None


def recheck(
    buckets: list[Stored], spec: str | None = None, environment: Mapping[str, str] | None = None
) -> Iterator[Rechecked]:
    """With no `spec`, each on its own target. That, and its variables, are used only if the user's hunts have."""
    with ExitStack() as stack:
        targets: dict[str, Health] = {}
        for bucket in buckets:
            evidence, given, remark = bucket.finding.evidence, dict(environment or {}), ""
            try:
                own = {name: value for name, value in evidence.environment.items() if is_remembered(name, value)}
                foreign = [f"{name}={value}" for name, value in evidence.environment.items() if name not in own | given]
                variables = [word for each in foreign for word in ("--env", each)]
                if not spec and (foreign or not (is_built_in(evidence.spec) or is_remembered(evidence.spec))):
                    recorded = shlex.join(["--target", evidence.spec, *variables])
                    raise SpvmorphError(f"only the folder records its target, so name one; it has {recorded}")
                remark = f" (left out, since only the folder records it: {shlex.join(variables)})" if foreign else ""
                wanted = spec or evidence.spec, own | given
                if repr(wanted) not in targets:
                    targets[repr(wanted)] = Health(stack.enter_context(open_target(*wanted)))
                status, reason = _check(bucket, targets[repr(wanted)])
            except (SpvmorphError, OwnFaultError) as error:
                status, reason = UNKNOWN, str(error)
            except Exception as error:
                # Python would exit with 1, which tells a bisection that the bug is there.
                status, reason = UNKNOWN, f"{bucket.folder} is damaged, or spvmorph is at fault: {error!r}"
            yield Rechecked(bucket, status, (reason + remark).strip())


def _check(bucket: Stored, health: Health) -> tuple[str, str]:
    finding = bucket.finding
    files = {name: read_bytes(bucket.folder / name) for name in (REFERENCE, FACTS, JOB, VARIANT)}
    with blaming(bucket.folder):
        oracle, options = reopen(finding, files, health)
    # Whatever the bucket, a slow run is not taken for a hang.
    oracle, options = (
        replace(oracle, timeout=PATIENCE * oracle.timeout),
        options._replace(timeout=PATIENCE * oracle.timeout),
    )
    if finding.evidence.needs_run and options.compile_only:
        return UNKNOWN, "the module has to run, and this target only compiles"
    other, names = "", [VARIANT, REDUCED] if finding.evidence.has_reduction else [VARIANT]
    for name in names * (_FLAKY_TRIES if finding.flaky else 1):
        binary = read_bytes(bucket.folder / name)
        if name == REDUCED and (complaint := oracle.prepared.source.validator.complaint(binary)):
            raise InputError(bucket.folder / name, complaint)
        verdict = (
            oracle.test_variant(binary, options)
            if name == VARIANT
            else oracle.test_module(binary, options, DEFAULT_BUDGET)
        )
        # Builds differ in addresses, line numbers and wording, so only the sort of failure has to match.
        if verdict and verdict.status == finding.cause.outcome:
            # A build that fails even an empty shader says nothing of this bug.
            if not fits(verdict.symptom, finding.cause.symptom) or not verdict.symptom:
                oracle.check_health()
            return FAILS, verdict.message
        other = other or (_trouble(verdict) if verdict else "")
    return (UNKNOWN, other) if other else (PASSES, "")


def _trouble(verdict: Verdict) -> str:
    """What kept a run from passing, if anything did."""
    trace = verdict.trace
    if verdict.failed:
        return f"it fails in another way, with a {OUTCOMES[verdict.status]}: {verdict.message}"
    if verdict.status != "ok":
        return f"{verdict.status}: {verdict.message}"
    return "" if trace.options.compile_only or trace.outputs or trace.translated else "nothing ran it"
