"""`report.html`: one file that works offline."""

from __future__ import annotations

import base64
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from importlib import resources
from itertools import pairwise
from typing import Any

from markupsafe import Markup

from spvmorph.report.privacy import for_tracker
from spvmorph.report.rendering import render
from spvmorph.report.text import excerpt, text_of
from spvmorph.triage import finding as names
from spvmorph.triage.finding import Files
from spvmorph.triage.store import Entry, folder_of

_CHART_WIDTH, _CHART_HEIGHT = 300, 70
# So many lines of a long listing are shown, around the first that matters.
_MOST_LINES = 160
_MOST_ROWS = 500


def report_page(findings: dict[str, Any], bodies: Sequence[Markup], waiting: Sequence[Entry]) -> bytes:
    """`findings` is what `findings.json` holds, and there is a body for each of its buckets."""
    components: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for bucket in findings["buckets"]:
        components[bucket["component"]].update(["bugs", bucket["outcome"], *(["new"] if bucket["new"] else [])])
    for bucket in findings["fixed"]:
        components[bucket["component"]]["fixed"] += 1
    script = _source("report.js")
    reasons = Counter((each.finding.cause.target, each.finding.cause.outcome, _why_waiting(each)) for each in waiting)
    return render(
        "report.html", hunt=findings, buckets=[*zip(findings["buckets"], bodies, strict=True)],
        components=sorted(components.items(), key=lambda each: (-each[1]["new"], -each[1]["bugs"], each[0])),
        waiting=reasons,
        charts={title: _chart(findings, at) for at, title in ((3, "new bugs"), (1, "variants"))},
        updated=f"{findings['updated'][:16].replace('T', ' ')} UTC" if findings["updated"] else "",
        script=Markup(script), style=Markup(_source("report.css")), width=_CHART_WIDTH, height=_CHART_HEIGHT,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(), most_rows=_MOST_ROWS,
    ).encode(errors="replace")  # fmt: skip


def bucket_body(entry: Entry, files: Files) -> Markup:
    """All of a bucket that changes only with its folder. `files` are that folder's."""
    finding = entry.finding
    name = names.ASSEMBLY if names.ASSEMBLY in files else names.VARIANT_ASSEMBLY
    lines, marks = text_of(files, name).splitlines(), {*finding.evidence.marked_lines}
    first = max(0, min(min(marks, default=len(lines)) - _MOST_LINES // 4, len(lines) - _MOST_LINES))
    written = {
        each: excerpt(text_of(files, each), each)
        for each in (*names.WRITTEN, names.TRANSLATED, names.DIFF)
        if each in files
    }
    return Markup(render(
        "bucket.html", entry=entry, finding=finding, evidence=finding.evidence, folder=folder_of(entry),
        written=written,
        files=sorted(files), listing_name=name, is_cut=len(lines) > _MOST_LINES, text=text_of(files, names.README),
        listing=[(line, at in marks) for at, line in enumerate(lines)][first : first + _MOST_LINES],
        tables=json.loads(files.get(names.DIFFERENCE, b"{}")), printed=for_tracker(finding.evidence.output, finding),
        images={each[:-4]: base64.b64encode(files[each]).decode() for each in names.IMAGES if each in files},
    ))  # fmt: skip


def _why_waiting(entry: Entry) -> str:
    if not entry.finding.is_sure:
        return "a time-out that is yet to be tried for longer"
    return "may be a bug above: not yet reduced" if entry.finding.origin.may_be_known else "not yet reduced"


def _chart(findings: dict[str, Any], column: int) -> dict[str, Any]:
    timeline = findings["timeline"]
    end, top = max([1, *(row[0] for row in timeline)]), max([0, *(row[column] for row in timeline)])
    points = [
        f"{_CHART_WIDTH * row[0] / end:.1f},{_CHART_HEIGHT * (1 - row[column] / (top or 1)):.1f}" for row in timeline
    ]
    # No variant was run between two such rows.
    pauses: list[list[float]] = []
    for before, after in pairwise(timeline):
        start, stop = _CHART_WIDTH * before[0] / end, _CHART_WIDTH * after[0] / end
        if before[1] == after[1] and pauses and pauses[-1][1] == start:
            pauses[-1][1] = stop
        elif before[1] == after[1]:
            pauses.append([start, stop])
    return {"points": " ".join([f"0,{_CHART_HEIGHT}", *points]), "top": int(top), "end": end, "pauses": pauses}


@cache
def _source(name: str) -> str:
    return resources.files(__package__).joinpath("templates", name).read_text("utf-8")
