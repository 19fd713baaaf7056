"""Running stored buckets again, on the target that showed them or on another."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from spvmorph.errors import InputError, SpvmorphError
from spvmorph.files import blaming, read_bytes, read_text
from spvmorph.oracle.expectation import OwnFaultError
from spvmorph.oracle.health import Health
from spvmorph.targets.catalogue import is_built_in, open_target
from spvmorph.triage.finding import (
    DAMAGE,
    FACTS,
    JOB,
    RECORD,
    RECORD_VERSION,
    REDUCED,
    REDUCED_JOB,
    REFERENCE,
    VARIANT,
    Evidence,
    Finding,
)
from spvmorph.triage.sighting import run_stored
from spvmorph.triage.store import FINDINGS
from spvmorph.triage.trust import is_remembered

FAILS, PASSES, UNKNOWN = "still fails", "passes", "cannot tell"
_FLAKY_TRIES = 20


class Stored(NamedTuple):
    folder: Path
    number: int
    signature: str
    finding: Finding
    # Empty in a folder that release 0.2.0 wrote.
    bug_id: str = ""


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
        finding = Finding.from_json(record["finding"])
        return Stored(folder, int(record["number"]), record["signature"], finding, str(record.get("id", "")))
    except DAMAGE:
        raise InputError(folder / RECORD, "damaged; `spvmorph report` writes it again") from None


def recheck(
    buckets: list[Stored], spec: str | None = None, environment: Mapping[str, str] | None = None
) -> Iterator[Rechecked]:
    """With no `spec`, each on its own target. That, and its variables, are used only if the user's hunts have."""
    with ExitStack() as stack:
        targets: dict[str, Health] = {}
        for bucket in buckets:
            evidence, remark = bucket.finding.evidence, ""
            try:
                wanted, remark = trusted_target(evidence, spec, dict(environment or {}))
                if repr(wanted) not in targets:
                    targets[repr(wanted)] = Health(stack.enter_context(open_target(*wanted)))
                status, reason = _check(bucket, targets[repr(wanted)])
            except (SpvmorphError, OwnFaultError) as error:
                status, reason = UNKNOWN, str(error)
            except Exception as error:
                # Python would exit with 1, which tells a bisection that the bug is there.
                status, reason = UNKNOWN, f"{bucket.folder} is damaged, or spvmorph is at fault: {error!r}"
            yield Rechecked(bucket, status, (reason + remark).strip())


def trusted_target(
    evidence: Evidence, spec: str | None, given: dict[str, str]
) -> tuple[tuple[str, dict[str, str]], str]:
    """What `open_target` may be given for a stored finding, and a remark on what was left out. Raises SpvmorphError."""
    own = {name: value for name, value in evidence.environment.items() if is_remembered(name, value)}
    foreign = [f"{name}={value}" for name, value in evidence.environment.items() if name not in own | given]
    variables = [word for each in foreign for word in ("--env", each)]
    if not spec and (foreign or not (is_built_in(evidence.spec) or is_remembered(evidence.spec))):
        recorded = shlex.join(["--target", evidence.spec, *variables])
        raise SpvmorphError(f"only the folder records its target, so name one; it has {recorded}")
    remark = f" (left out, since only the folder records it: {shlex.join(variables)})" if foreign else ""
    return (spec or evidence.spec, own | given), remark


def _check(bucket: Stored, health: Health) -> tuple[str, str]:
    """The variant may hold other bugs too, so a failure counts only if it is the recorded one."""
    finding, folder, has_reduction = bucket.finding, bucket.folder, bucket.finding.evidence.has_reduction
    names = [REFERENCE, FACTS, JOB, VARIANT, *([REDUCED] if has_reduction else [])]
    names += [REDUCED_JOB] if (folder / REDUCED_JOB).exists() else []
    files, other = {name: read_bytes(folder / name) for name in names}, ""
    for reduced in ([True, False] if has_reduction else [False]) * (_FLAKY_TRIES if finding.flaky else 1):
        with blaming(folder):
            verdict, trouble = run_stored(finding, files, health, reduced)
        if verdict.failed and not trouble:
            return FAILS, verdict.message
        other = other or trouble
    return (UNKNOWN, other) if other else (PASSES, "")
