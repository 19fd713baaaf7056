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
from spvmorph.hunt.finding import DAMAGE, FACTS, JOB, RECORD, RECORD_VERSION, REDUCED, REFERENCE, VARIANT, Finding
from spvmorph.hunt.noise import fits
from spvmorph.hunt.oracle import Failure, Oracle, OwnFaultError
from spvmorph.hunt.plan import PATIENCE
from spvmorph.hunt.service import Service
from spvmorph.hunt.store import FINDINGS
from spvmorph.hunt.subject import subject_of
from spvmorph.hunt.trust import is_remembered
from spvmorph.hunt.wording import OUTCOMES
from spvmorph.interpret.run import DEFAULT_BUDGET
from spvmorph.targets.catalogue import is_built_in, open_target

FAILS, PASSES, UNKNOWN = "still fails", "passes", "cannot tell"
_FLAKY_TRIES = 20


class Stored(NamedTuple):
    folder: Path
    number: int
    signature: str
    finding: Finding


class Verdict(NamedTuple):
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
) -> Iterator[Verdict]:
    """With no `spec`, each on its own target. That, and its variables, are used only if the user's hunts have."""
    with ExitStack() as stack:
        services: dict[str, Service] = {}
        for bucket in buckets:
            finding, given, remark = bucket.finding, dict(environment or {}), ""
            try:
                own = {name: value for name, value in finding.environment.items() if is_remembered(name, value)}
                foreign = [f"{name}={value}" for name, value in finding.environment.items() if name not in own | given]
                variables = [word for each in foreign for word in ("--env", each)]
                if not spec and (foreign or not (is_built_in(finding.spec) or is_remembered(finding.spec))):
                    recorded = shlex.join(["--target", finding.spec, *variables])
                    raise SpvmorphError(f"only the folder records its target, so name one; it has {recorded}")
                remark = f" (left out, since only the folder records it: {shlex.join(variables)})" if foreign else ""
                wanted = spec or finding.spec, own | given
                if repr(wanted) not in services:
                    services[repr(wanted)] = Service(stack.enter_context(open_target(*wanted)))
                status, reason = _check(bucket, services[repr(wanted)])
            except (SpvmorphError, OwnFaultError) as error:
                status, reason = UNKNOWN, str(error)
            except Exception as error:
                # Python would exit with 1, which tells a bisection that the bug is there.
                status, reason = UNKNOWN, f"{bucket.folder} is damaged, or spvmorph is at fault: {error!r}"
            yield Verdict(bucket, status, (reason + remark).strip())


def _check(bucket: Stored, service: Service) -> tuple[str, str]:
    finding = bucket.finding
    files = {name: read_bytes(bucket.folder / name) for name in (REFERENCE, FACTS, JOB, VARIANT)}
    with blaming(bucket.folder):
        subject = subject_of(finding, files)
    # Whatever the bucket, a slow run is not taken for a hang.
    oracle = Oracle(subject, service, PATIENCE * finding.timeout).but(runs=finding.needs_run)
    oracle.heeded_report = finding.cause.symptom
    if finding.needs_run and not oracle.runs:
        return UNKNOWN, "the module has to run, and this target only compiles"
    other = ""
    for name in [VARIANT, *[REDUCED] * finding.has_reduction] * (_FLAKY_TRIES if finding.flaky else 1):
        binary = read_bytes(bucket.folder / name)
        if name == VARIANT:
            failure = oracle.on_variant(binary, finding.passes)
        elif complaint := subject.source.validator.complaint(binary):
            raise InputError(bucket.folder / name, complaint)
        else:
            failure = oracle.on_module(binary, finding.passes, DEFAULT_BUDGET)
        # Builds differ in addresses, line numbers and wording, so only the sort of failure has to match.
        if failure and failure.outcome == finding.cause.outcome:
            # A build that fails even an empty shader says nothing of this bug.
            if not fits(failure.symptom, finding.cause.symptom) or not failure.symptom:
                oracle.check_service()
            return FAILS, failure.message
        other = other or _trouble(oracle, failure)
    return (UNKNOWN, other) if other else (PASSES, "")


def _trouble(oracle: Oracle, failure: Failure | None) -> str:
    """What kept the last run from passing, if anything did."""
    if failure:
        return f"it fails in another way, with a {OUTCOMES[failure.outcome]}: {failure.message}"
    last = oracle.last
    if last.status == "ok" and oracle.runs and not (last.outputs or last.translated):
        return "nothing ran it"
    return "" if last.status == "ok" else f"{last.status}: {last.message}"
