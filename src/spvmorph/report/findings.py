"""What `findings.json` holds."""

from __future__ import annotations

from typing import Any

from spvmorph import __version__
from spvmorph.report.titles import title_of
from spvmorph.report.totals import Totals
from spvmorph.targets.projects import project_of
from spvmorph.triage import finding as names
from spvmorph.triage.buckets import Buckets
from spvmorph.triage.finding import SCRIPT
from spvmorph.triage.store import Entry, folder_of

VERSION = 1


def findings_of(buckets: Buckets, totals: Totals) -> dict[str, Any]:
    return {
        "version": VERSION,
        "spvmorph": __version__,
        "seed": totals.seed,
        "running": totals.is_running,
        "updated": totals.updated,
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
        "buckets": [_bucket(buckets, entry) for entry in buckets.opened()],
        "known": [_bug(buckets, entry) for entry in buckets.opened(hidden=True)],
        "fixed": [_bug(buckets, entry) for entry in buckets.fixed()],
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


def _bug(buckets: Buckets, entry: Entry) -> dict[str, Any]:
    finding, sightings = entry.finding, buckets.sightings(entry)
    own, project = finding.evidence.component, finding.fingerprint.project
    # A bug that several programs show is in the code that they share.
    programs = {own, *(each.component for each in sightings if each.fails)}
    is_shared = len(programs) > 1 or project != project_of(own, finding.evidence.version)
    older = [each for each in sightings if each.is_older and each.component == own and each.status != "unsupported"]
    return _heading(entry) | {
        "id": entry.bug.id,
        "title": title_of(finding),
        "component": project if is_shared else own,
        "seen_on": [each.target for each in sightings if each.fails] or ([] if sightings else [finding.cause.target]),
        "new": entry.bug.is_new,
        "regression": not any(each.fails for each in older) if older else None,
    }


def _bucket(buckets: Buckets, entry: Entry) -> dict[str, Any]:
    finding, folder, merged = entry.finding, folder_of(entry), buckets.merged_into(entry)
    return _bug(buckets, entry) | {
        "merged": [each.signature for each in merged],
        "merged_numbers": [each.number for each in merged if each.number],
        "message": finding.evidence.message,
        "confirmed": not finding.confirmation.doubt,
        "flaky": finding.flaky,
        "folder": folder,
        "reference": f"{folder}/{names.REFERENCE}",
        "variant": f"{folder}/{names.VARIANT}",
        "log": f"{folder}/{names.LOG}",
        "job": f"{folder}/{names.JOB}",
        "reduced": f"{folder}/{names.REDUCED}" if finding.evidence.has_reduction else None,
        "reduced_job": f"{folder}/{names.REDUCED_JOB if finding.evidence.has_own_job else names.JOB}"
        if finding.evidence.has_reduction
        else None,
        "reduced_passes": finding.evidence.passes
        if finding.evidence.reduced_passes is None
        else finding.evidence.reduced_passes,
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
