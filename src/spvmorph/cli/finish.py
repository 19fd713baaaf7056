"""`spvmorph finish`."""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from spvmorph.cli.hunt import run_plan
from spvmorph.cli.options import add_variables, positive
from spvmorph.errors import InputError
from spvmorph.files import blaming
from spvmorph.hunt.plan import Plan
from spvmorph.triage.buckets import Buckets
from spvmorph.triage.queue import TriageQueue
from spvmorph.triage.recheck import trusted_target
from spvmorph.triage.store import Store


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a hunt's folder")
    add("--bucket", type=positive, metavar="N", help="only this bucket")
    add("--target", action="append", default=[], metavar="NAME", help="else the targets that the findings name")
    add("--jobs", type=positive, metavar="N", help="worker processes; else one for each core")
    add_variables(parser)


def run(options: Namespace) -> int:
    with Store(options.folder) as store:
        buckets = Buckets(store)
        if options.bucket and all(each.number != options.bucket for each in buckets.opened()):
            raise InputError(options.folder, f"has no bucket {options.bucket}")
        findings = [each.finding for each in TriageQueue(buckets, options.bucket).unfinished()]
        against = store.note("against", lambda spec: str(spec or ""))
    if not findings:
        print("Nothing is left to shrink.")
        return 0
    # The last finding of a target names its latest build.
    latest = {each.cause.target: each.evidence for each in sorted(findings, key=lambda each: each.origin.seed or 0)}
    with blaming(options.folder):
        specs = options.target or [trusted_target(each, None, dict(options.env))[0][0] for each in latest.values()]
        if against and not options.target:
            trusted_target(findings[0].evidence._replace(spec=against, environment={}), None, {})
    plan = Plan(
        options.folder, donors=[], targets=specs, environment=dict(options.env), seconds=None, variants=0,
        grace=math.inf, jobs=options.jobs, against=None if options.target else against or None, finishes=True,
        only_bucket=options.bucket,
    )  # fmt: skip
    return run_plan(plan)
