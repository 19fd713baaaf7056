"""`spvmorph report`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from spvmorph.cli.hunt_display import describe
from spvmorph.report.publish import republish
from spvmorph.triage.known import read_known
from spvmorph.triage.store import REPORT
from spvmorph.wording import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a hunt's folder")
    parser.add_argument("--known", type=Path, metavar="FILE", help="signatures to hide; else those of the last hunt")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write the buckets as a JUnit file")


def run(options: Namespace) -> int:
    buckets = republish(options.folder, read_known(options.known) if options.known else None, options.junit)
    for bucket in buckets.opened():
        print(printable(f"{bucket.number}. {describe(bucket)}"))
    print(printable(f"Report: {options.folder / REPORT}"))
    return 0
