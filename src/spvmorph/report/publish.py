"""Writing a hunt's folder from its store: a folder for each bucket, `findings.json` and the report."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from markupsafe import Markup

from spvmorph.files import blaming, write_whole
from spvmorph.report.exporters import OUR_FILES, exported
from spvmorph.report.findings import findings_of
from spvmorph.report.junit import junit_file
from spvmorph.report.page import bucket_body, report_page
from spvmorph.report.text import bucket_pages
from spvmorph.report.totals import Totals
from spvmorph.triage.buckets import Buckets
from spvmorph.triage.finding import RECORD, SCRIPT
from spvmorph.triage.store import (
    BUCKET,
    BUCKETS,
    FINDINGS,
    MERGED,
    OURS,
    OWN_FAULTS,
    REPORT,
    WAITING,
    Entry,
    Store,
    folder_of,
)


class Publisher:
    """It keeps each bucket's part of the page, since most do not change from one time to the next."""

    def __init__(self, buckets: Buckets) -> None:
        self._buckets, self._store = buckets, buckets.store
        self._bodies: dict[int, Markup] = {}

    def publish(self, totals: Totals, junit: Path | None = None) -> None:
        """Whenever this is cut short, `findings.json` names only folders that are whole."""
        buckets, store = self._buckets, self._store
        for entry in [*buckets.opened(), *buckets.own_faults()]:
            is_shown = entry.state == OURS or entry.id in self._bodies
            if not (entry.published and is_shown and (store.folder / folder_of(entry) / RECORD).exists()):
                self._write_folder(entry)
        findings = findings_of(buckets, totals)
        page = report_page(findings, [self._bodies[each.id] for each in buckets.opened()], buckets.having(WAITING))
        summaries = {
            store.folder / FINDINGS: json.dumps(findings, indent=1).encode() + b"\n",
            store.folder / REPORT: page,
        }
        write_whole(summaries | ({junit: junit_file(findings)} if junit else {}))
        for entry in [*buckets.having(MERGED), *buckets.fixed()]:
            if entry.number and not entry.published:
                _clear(store.folder / folder_of(entry), {*OUR_FILES, *exported(entry.finding, store.files(entry))})
                entry.published = True
                store.save(entry)
        store.commit()

    def _write_folder(self, entry: Entry) -> None:
        folder, files = self._store.folder / folder_of(entry), self._store.files(entry)
        added = exported(entry.finding, files) if entry.state == BUCKET else {}
        pages = bucket_pages(entry, files, self._buckets.sightings(entry))
        files = {name: data for name, data in files.items() if name in OUR_FILES} | pages | added
        if entry.state == BUCKET:
            self._bodies[entry.id] = bucket_body(entry, files)
        if entry.published and (folder / RECORD).exists():
            return
        with blaming(folder):
            folder.mkdir(parents=True, exist_ok=True)
            write_whole({folder / name: data for name, data in files.items()})
            if SCRIPT in files:
                (folder / SCRIPT).chmod((folder / SCRIPT).stat().st_mode | 0o111)
        _clear(folder, OUR_FILES - files.keys())
        entry.published = True
        self._store.save(entry)


def republish(folder: Path, known: list[str] | None = None, junit: Path | None = None) -> Buckets:
    """Write all of it afresh. `known`, if given, takes the place of the signatures that the last hunt hid."""
    with Store(folder) as store:
        if known is not None:
            store.set_note("known", known)
        buckets = Buckets(store)
        for entry in buckets.entries.values():
            entry.published &= entry.state not in (BUCKET, OURS)
        # No hunt can hold the folder now.
        Publisher(buckets).publish(replace(read_totals(store, buckets), is_running=False), junit)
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


def _clear(folder: Path, stale: Iterable[str]) -> None:
    """What the user has put there stays."""
    with blaming(folder):
        for name in stale:
            (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()
