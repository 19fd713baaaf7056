"""Writing a hunt's folder from its store: a folder for each bucket, `findings.json` and the report."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from spvmorph import __version__
from spvmorph.files import blaming, write_whole
from spvmorph.report.exporters import OUR_FILES, exported
from spvmorph.report.pages import bucket_pages, report_page
from spvmorph.report.totals import Totals
from spvmorph.triage import finding as names
from spvmorph.triage.buckets import Buckets
from spvmorph.triage.finding import RECORD, SCRIPT
from spvmorph.triage.store import BUCKET, BUCKETS, FINDINGS, MERGED, OURS, OWN_FAULTS, REPORT, Entry, Store

VERSION = 1
_FOLDERS = {OURS: OWN_FAULTS}


def folder_of(entry: Entry) -> str:
    """Inside the hunt's folder. It never changes."""
    cause = entry.finding.cause
    target = re.sub(r"[^A-Za-z0-9]+", "-", cause.target.partition(":")[0]).strip("-")[:40]
    return f"{_FOLDERS.get(entry.state, BUCKETS)}/{entry.number:03}-{target}-{cause.outcome}"


def publish(store: Store, buckets: Buckets, totals: Totals) -> None:
    """Whenever this is cut short, `findings.json` names only folders that are whole."""
    for entry in [*buckets.opened(), *buckets.own_faults()]:
        if not (entry.published and (store.folder / folder_of(entry) / RECORD).exists()):
            _write_folder(store, entry)
    findings = _findings(buckets, totals)
    page = report_page(findings, buckets.opened(), store)
    write_whole({store.folder / FINDINGS: json.dumps(findings, indent=1).encode() + b"\n", store.folder / REPORT: page})
    for entry in buckets.having(MERGED):
        if not entry.published:
            _clear(store.folder / folder_of(entry), {*OUR_FILES, *exported(entry.finding, store.files(entry))})
            entry.published = True
            store.save(entry)
    store.commit()


def republish(folder: Path, known: list[str] | None = None) -> Buckets:
    """Write all of it afresh. `known`, if given, takes the place of the signatures that the last hunt hid."""
    with Store(folder) as store:
        if known is not None:
            store.set_note("known", known)
        buckets = Buckets(store)
        for entry in buckets.entries.values():
            entry.published &= entry.state not in (BUCKET, OURS)
        publish(store, buckets, read_totals(store, buckets))
        return buckets


def read_totals(store: Store, buckets: Buckets) -> Totals:
    """Release 0.2.0 kept no count of the failures that it met, only those that it placed."""
    totals = store.note("totals", Totals.from_json)
    totals.failures = totals.failures or sum(buckets.tally().values())
    return totals


def clear_drafts(folder: Path) -> None:
    """A hunt that was killed while it wrote leaves these."""
    for pattern in (f".{FINDINGS}.*.part", f".{REPORT}.*.part", f"{BUCKETS}/*/.*.part", f"{OWN_FAULTS}/*/.*.part"):
        for draft in folder.glob(pattern):
            with blaming(draft):
                draft.unlink()


def _write_folder(store: Store, entry: Entry) -> None:
    folder, files = store.folder / folder_of(entry), store.files(entry)
    added = exported(entry.finding, files) if entry.state == BUCKET else {}
    files = {name: data for name, data in files.items() if name in OUR_FILES} | bucket_pages(entry, files) | added
    with blaming(folder):
        folder.mkdir(parents=True, exist_ok=True)
        write_whole({folder / name: data for name, data in files.items()})
        if SCRIPT in files:
            (folder / SCRIPT).chmod((folder / SCRIPT).stat().st_mode | 0o111)
    _clear(folder, OUR_FILES - files.keys())
    entry.published = True
    store.save(entry)


def _clear(folder: Path, stale: Iterable[str]) -> None:
    """What the user has put there stays."""
    with blaming(folder):
        for name in stale:
            (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _findings(buckets: Buckets, totals: Totals) -> dict[str, Any]:
    merged: dict[int, list[str]] = {}
    for entry in buckets.having(MERGED):
        merged.setdefault(buckets.root_of(entry).id, []).append(entry.signature)
    return {
        "version": VERSION,
        "spvmorph": __version__,
        "seed": totals.seed,
        "variants": totals.variants,
        "seconds": round(totals.seconds, 1),
        "cpu_seconds": round(totals.cpu_seconds, 2),
        "cpu_seconds_by_activity": {activity: round(spent, 2) for activity, spent in totals.cpu.items()},
        "references": totals.references,
        "targets": [
            {
                "name": name,
                "version": version,
                "runs": totals.runs.get(name, {}),
                "trouble": totals.untested.get(name, ""),
            }
            for name, version in totals.versions.items()
        ],
        "buckets": [_bucket(entry) | {"merged": merged.get(entry.id, [])} for entry in buckets.opened()],
        "known": [_heading(entry) for entry in buckets.opened(hidden=True)],
        "waiting": len(buckets.waiting()),
        "unsorted": buckets.unsorted,
        "not_seen_again": buckets.not_seen_again,
        "failures": {"met": totals.failures} | buckets.tally(),
        "own_faults": [
            _heading(entry) | {"message": entry.finding.evidence.message, "folder": folder_of(entry)}
            for entry in buckets.own_faults()
        ],
        "set_aside": totals.set_aside,
        "timeline": totals.timeline,
    }


def _heading(entry: Entry) -> dict[str, Any]:
    cause = entry.finding.cause
    return {
        "number": entry.number,
        "target": cause.target,
        "outcome": cause.outcome,
        "signature": entry.signature,
        "count": entry.count,
    }


def _bucket(entry: Entry) -> dict[str, Any]:
    finding, folder = entry.finding, folder_of(entry)
    return _heading(entry) | {
        "message": finding.evidence.message,
        "component": finding.evidence.component or finding.cause.target,
        "confirmed": not finding.confirmation.doubt,
        "flaky": finding.flaky,
        "folder": folder,
        "reference": f"{folder}/{names.REFERENCE}",
        "variant": f"{folder}/{names.VARIANT}",
        "log": f"{folder}/{names.LOG}",
        "job": f"{folder}/{names.JOB}",
        "reduced": f"{folder}/{names.REDUCED}" if finding.evidence.has_reduction else None,
        "script": f"{folder}/{SCRIPT}",
        "reference_name": finding.origin.reference,
        "target_version": finding.evidence.version,
        "environment": finding.evidence.environment,
        "passes": finding.evidence.passes,
        "kinds": finding.cause.kinds,
        "steps_found": finding.origin.steps_found,
        "steps": finding.evidence.steps,
        "instructions": finding.evidence.instructions,
        "finished": finding.progress.shrunk and finding.progress.reduced,
        "first_seen_seconds": round(entry.seconds, 1),
    }
