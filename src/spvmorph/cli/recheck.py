"""`spvmorph recheck`. Its exit statuses are those of `git bisect run`."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from spvmorph.cli.options import add_variables, positive
from spvmorph.errors import InputError, SpvmorphError
from spvmorph.oracle.symptoms import OUTCOMES
from spvmorph.triage.recheck import FAILS, PASSES, UNKNOWN, Stored, recheck, stored_buckets
from spvmorph.wording import printable

_GOOD, _BAD, _SKIP = 0, 1, 125


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a hunt's folder, or one bucket's")
    add("--target", metavar="NAME", help="the build to try; else each bucket's own target")
    add("--found-on", metavar="NAME", help="only the buckets of this target")
    add("--bucket", type=positive, action="append", metavar="N", help="only this bucket")
    add("--json", action="store_true", help="print a JSON object in the place of the lines")
    add_variables(parser)


def run(options: Namespace) -> int:
    try:
        buckets = _chosen(options)
    except SpvmorphError as error:
        # Status 1 would tell a bisection that the build is bad.
        print(printable(f"spvmorph: {error}"), file=sys.stderr)
        return _SKIP
    rows = []
    for bucket, status, reason in recheck(buckets, options.target, dict(options.env)):
        cause = bucket.finding.cause
        told = {"number": bucket.number, "id": bucket.bug_id, "target": cause.target, "outcome": cause.outcome}
        rows.append(told | {"signature": bucket.signature, "status": status, "reason": reason})
        line = f"{bucket.number}. {status}: {cause.target}, {OUTCOMES.get(cause.outcome)}: {bucket.signature}"
        if not options.json:
            print(printable(line + (f"\n   {reason}" if reason else "")), flush=True)
    counts = Counter(row["status"] for row in rows)
    summary = f"{counts[FAILS]} of {len(buckets)} still fail, {counts[PASSES]} pass, {counts[UNKNOWN]} cannot be told"
    print(json.dumps({"version": 1, "buckets": rows}, indent=1) if options.json else summary)
    return _BAD if counts[FAILS] else _SKIP if counts[UNKNOWN] else _GOOD


def _chosen(options: Namespace) -> list[Stored]:
    buckets = stored_buckets(options.folder)
    if absent := set(options.bucket or ()) - {each.number for each in buckets}:
        raise InputError(options.folder, f"has no bucket {min(absent)}")
    if options.found_on and all(each.finding.cause.target != options.found_on for each in buckets):
        raise InputError(options.folder, f"has no bucket of {options.found_on}")
    return [
        each
        for each in buckets
        if (not options.bucket or each.number in options.bucket)
        and options.found_on in (None, each.finding.cause.target)
    ]
