"""The pages that people read. Whatever a compiler or a user wrote stays text in them."""

from __future__ import annotations

import base64
import json
import re
import shlex
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2

from spvmorph import __version__
from spvmorph.oracle.symptoms import OUTCOMES
from spvmorph.triage import finding as names
from spvmorph.triage.finding import PATIENCE, README, RECORD, RECORD_VERSION, SCRIPT, Files
from spvmorph.triage.known import known_line
from spvmorph.triage.store import OURS, Entry, Store
from spvmorph.wording import counted, duration, printable

_MOST_LINES = 300
_CHART_WIDTH, _CHART_HEIGHT = 300, 70


def bucket_pages(entry: Entry, files: Files) -> Files:
    record = {"version": RECORD_VERSION, "number": entry.number, "signature": entry.signature}
    pages = {RECORD: json.dumps(record | {"finding": entry.finding.to_json()}, indent=1) + "\n"}
    if entry.state == OURS:
        pages[README] = _render("own-fault.md", entry=entry, finding=entry.finding, files=files)
    else:
        pages[README] = _render("bucket.md", **_particulars(entry, files))
        pages[SCRIPT] = _render(SCRIPT, python=sys.executable)
    return {name: text.encode(errors="replace") for name, text in pages.items()}


def report_page(findings: dict[str, Any], entries: Sequence[Entry], store: Store) -> bytes:
    """`findings` is what `findings.json` holds, and `entries` are its buckets."""
    buckets = [
        (bucket, _particulars(entry, store.files(entry)))
        for bucket, entry in zip(findings["buckets"], entries, strict=True)
    ]
    charts = {
        title: _chart(findings["timeline"], at) for at, title in enumerate(["variants", "failures", "buckets"], 1)
    }
    return _render("report.html", hunt=findings, buckets=buckets, charts=charts).encode(errors="replace")


def _particulars(entry: Entry, files: Files) -> dict[str, Any]:
    def text(name: str) -> str:
        lines = files.get(name, b"").decode(errors="replace").splitlines()
        rest = [f"... and {len(lines) - _MOST_LINES:,} more lines in {name}"] if len(lines) > _MOST_LINES else []
        return "\n".join(lines[:_MOST_LINES] + rest)

    return {
        "entry": entry,
        "finding": entry.finding,
        "cause": entry.finding.cause,
        "files": sorted(files),
        "assembly": text(names.ASSEMBLY),
        "marks": [mark.removeprefix("GLSL.") for mark in entry.finding.cause.marks],
        "diff": text(names.DIFF),
        "translated": text(names.TRANSLATED),
        "tables": json.loads(files.get(names.DIFFERENCE, b"{}")),
        "images": {name[:-4]: base64.b64encode(files[name]).decode() for name in names.IMAGES if name in files},
        "known_line": known_line(entry.finding.cause, entry.signature),
        "patience": PATIENCE * entry.finding.origin.timeout,
    }


def _chart(timeline: Sequence[Sequence[float]], column: int) -> dict[str, Any]:
    end, top = max([1, *(row[0] for row in timeline)]), max([0, *(row[column] for row in timeline)])
    points = [
        f"{_CHART_WIDTH * row[0] / end:.1f},{_CHART_HEIGHT * (1 - row[column] / (top or 1)):.1f}" for row in timeline
    ]
    return {"points": " ".join([f"0,{_CHART_HEIGHT}", *points]), "top": int(top), "end": end}


def _code(text: object) -> str:
    """A Markdown code span. Nothing in one is markup, a link or a mention."""
    line = " ".join(printable(str(text)).split()) or " "
    ticks = _more_ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def _fenced(text: str, language: str = "") -> str:
    ticks = _more_ticks(text, 3)
    return f"{ticks}{language}\n{printable(text).rstrip()}\n{ticks}"


def _more_ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("spvmorph.report"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    templates.filters.update(code=_code, fenced=_fenced, quoted=shlex.quote, duration=duration, counted=counted)
    templates.globals.update(outcomes=OUTCOMES, release=__version__, width=_CHART_WIDTH, height=_CHART_HEIGHT)
    return templates
