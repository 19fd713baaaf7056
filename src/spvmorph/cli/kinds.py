"""`spvmorph kinds`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from itertools import groupby
from sys import modules

from spvmorph.transforms.step import FIRST_OWN_NUMBER, Step, all_kinds


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="print the page docs/kinds.md")


def run(options: Namespace) -> int:
    kinds = sorted(all_kinds().values(), key=lambda kind: (kind.family, kind.kind))
    print(_markdown(kinds) if options.markdown else _table(kinds))
    return 0


def _table(kinds: list[type[Step]]) -> str:
    width = max(len(kind.kind) for kind in kinds)
    return "\n".join(f"{kind.kind:{width}}  {kind.family:10} {kind.number:4}  {kind.summary()}" for kind in kinds)


def _markdown(kinds: list[type[Step]]) -> str:
    lines = [
        "# The kinds",
        "",
        f"`spvmorph kinds --markdown` writes this page. Wire numbers below {FIRST_OWN_NUMBER} are spirv-fuzz's, and",
        "mean what they mean there. A hazard is a case where the step applies, but may change the result.",
    ]
    for family, members in groupby(kinds, lambda kind: kind.family):
        about = modules[f"spvmorph.transforms.kinds.{family}"].__doc__
        lines += ["", f"## {family}", "", f"{about}", "", "| kind | number | hazards | what it does |", "|-|-|-|-|"]
        for kind in members:
            hazards = "" if kind.hazard is Step.hazard else "yes"
            lines.append(f"| `{kind.kind}` | {kind.number} | {hazards} | {kind.summary()} |")
    return "\n".join(lines)
