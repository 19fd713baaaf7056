"""The pages in a bucket's folder: the text for a tracker, the record, and the script."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from difflib import unified_diff
from functools import partial

from spvmorph.report.privacy import for_tracker
from spvmorph.report.regression import tools_test
from spvmorph.report.rendering import render
from spvmorph.report.reproducer import reproducer
from spvmorph.report.titles import title_of
from spvmorph.triage import finding as names
from spvmorph.triage.finding import PATIENCE, README, RECORD, RECORD_VERSION, SCRIPT, Files, Sighting
from spvmorph.triage.known import known_line
from spvmorph.triage.store import OURS, Entry

# Of each listing in the text. The rest is left to its file.
_MOST_CHARACTERS = 3500


def bucket_pages(entry: Entry, files: Files, sightings: Sequence[Sighting]) -> Files:
    record = {"version": RECORD_VERSION, "number": entry.number, "signature": entry.signature, "id": entry.bug.id}
    pages = {RECORD: json.dumps(record | {"finding": entry.finding.to_json()}, indent=1) + "\n"}
    if entry.state == OURS:
        pages[README] = render("own-fault.md", entry=entry, finding=entry.finding, files=files)
    else:
        pages[README] = tracker_text(entry, files, sightings)
        pages[SCRIPT] = render(SCRIPT, python=sys.executable)
    return {name: text.encode(errors="replace") for name, text in pages.items()} | tools_test(entry, files)


def tracker_text(entry: Entry, files: Files, sightings: Sequence[Sighting]) -> str:
    """Once the module is reduced, this holds nothing else of the user's."""
    finding, evidence = entry.finding, entry.finding.evidence
    table = json.loads(files.get(names.DIFFERENCE, b"{}")).get(
        names.REDUCED if evidence.has_reduction else names.VARIANT
    )
    written = {name: excerpt(text_of(files, name), name) for name in names.WRITTEN if name in files}
    before, after = (
        [each.strip() for each in text_of(files, name).splitlines() if not each.startswith(";")]
        for name in (names.ASSEMBLY, names.TRANSLATED)
    )
    # Only an optimiser keeps the module's ids.
    changes = (
        [*unified_diff(before, after, lineterm="", n=2)][2:] if before and after and evidence.passes is not None else []
    )
    return render(
        "bucket.md", title=title_of(finding), finding=finding, evidence=evidence, cause=finding.cause, table=table,
        is_reduced=evidence.has_reduction and finding.progress.reduced, clean=partial(_clean, entry),
        others=[each for each in sightings if each.target != finding.cause.target and each.status != "unsupported"],
        reproducer=reproducer(finding, files), written=written, changes=excerpt("\n".join(changes), names.TRANSLATED),
        translated="" if changes or written else excerpt(text_of(files, names.TRANSLATED), names.TRANSLATED),
        assembly=excerpt(text_of(files, names.ASSEMBLY), names.ASSEMBLY),
        glsl=excerpt(text_of(files, names.AS_GLSL), names.AS_GLSL),
        known_line=known_line(entry), patience=PATIENCE * finding.origin.timeout, bug=entry.bug.id,
    )  # fmt: skip


def text_of(files: Files, name: str) -> str:
    return files.get(name, b"").decode(errors="replace")


def excerpt(text: str, name: str) -> str:
    if len(text) <= _MOST_CHARACTERS:
        return text
    return text[:_MOST_CHARACTERS].rpartition("\n")[0] + f"\n... the rest is in {name}"


def _clean(entry: Entry, text: str, most: int = 300) -> str:
    text = for_tracker(text, entry.finding)
    return text if len(text) <= most else f"{text[: most // 2]} ... {text[-most // 2 :]}"
