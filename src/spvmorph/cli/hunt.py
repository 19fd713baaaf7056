"""`spvmorph hunt`."""

from __future__ import annotations

import signal
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from spvmorph.cli.hunt_display import Display
from spvmorph.cli.options import (
    add_environment,
    add_job,
    add_only,
    add_variables,
    kinds,
    natural,
    positive,
    seconds,
    timeout,
)
from spvmorph.errors import SpvmorphError
from spvmorph.hunt.loop import hunt
from spvmorph.hunt.plan import DEFAULT_SECONDS, Plan
from spvmorph.targets.description import check_passes
from spvmorph.wording import printable

_FOUND, _INTERRUPTED = 1, 130


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "references",
        type=Path,
        nargs="*",
        metavar="IN",
        help="shaders, or folders of them; else the bundled ones",
    )
    add("--out", "-o", type=Path, required=True, metavar="DIR", help="the hunt's folder; a hunt that is there goes on")
    add(
        "--target",
        action="append",
        default=[],
        metavar="NAME",
        help="else every compiler here but GPUs",
    )
    add("--time", type=_search_time, metavar="90s", help="how long to search, in s, m, h or d, or `forever`")
    add("--variants", type=natural, metavar="N", help="stop searching after so many variants")
    add("--seed", type=natural, metavar="N", help="else the folder's own, which a new folder draws at random")
    add("--jobs", type=positive, metavar="N", help="worker processes; else one for each core")
    add("--scheduler", metavar="ADDRESS", help="work on the workers of this Dask scheduler")
    add("--donors", type=Path, action="append", metavar="FILE|DIR", help="else the bundled shaders")
    add_only(parser)
    add("--skip", type=kinds, default=(), metavar="KIND,...", help="take no step of these kinds")
    add("--passes", type=_passes, metavar="FLAGS", help="an optimiser's only list of passes, as in --passes='-O'")
    add("--steps", type=positive, metavar="N", help="the most steps of a variant")
    add("--no-steer", action="store_true", help="do not weigh kinds, references, sizes and targets by what they find")
    add("--timeout", type=timeout, default=Plan.timeout, metavar="2s", help="for one run; a hang lasts ten times this")
    add("--known", type=Path, metavar="FILE", help="signatures to hide, one a line")
    add(
        "--baseline",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="an earlier hunt, whose bugs are not new",
    )
    add("--against", metavar="TARGET", help="report only what this other build gets right")
    add("--fail-on-findings", action="store_true", help="exit 1 if the folder holds a new bucket")
    add("--junit", type=Path, metavar="FILE", help="also write the buckets as a JUnit file")
    add_variables(parser)
    add_job(parser)
    add_environment(parser)


def run(options: Namespace) -> int:
    if options.jobs and options.scheduler:
        options.usage_error("--jobs counts local workers; a scheduler brings its own")
    if both := {*options.only} & {*options.skip}:
        options.usage_error(f"{min(both)} is in both --only and --skip")
    default = DEFAULT_SECONDS if options.variants is None else float("inf")
    limit = default if options.time is None else options.time
    plan = Plan(
        options.out, options.references, options.donors, options.target, dict(options.env),
        seconds=None if limit == float("inf") else limit, variants=options.variants, timeout=options.timeout,
        seed=options.seed, jobs=options.jobs, scheduler=options.scheduler, known=options.known, job=options.job,
        entry_point=options.entry_point, target_env=options.target_env, only=options.only, steps=options.steps,
        steer=not options.no_steer, skip=options.skip, passes=options.passes, baselines=options.baseline,
        against=options.against, junit=options.junit, includes=options.includes, defines=options.defines,
    )  # fmt: skip
    return run_plan(plan, options.fail_on_findings)


def run_plan(plan: Plan, fails_on_findings: bool = False) -> int:
    with Display(plan) as display:
        handlers = {each: signal.signal(each, display.stop) for each in (signal.SIGINT, signal.SIGTERM)}
        try:
            summary = hunt(plan, display)
        finally:
            for each, handler in handlers.items():
                signal.signal(each, handler)
    display.conclude(summary)
    if summary.errors and not display.should_stop():
        raise SpvmorphError(printable("; ".join(summary.errors)))
    if fails_on_findings and any(each.bug.is_new for each in summary.buckets):
        return _FOUND
    return _INTERRUPTED if display.should_stop() else 0


def _passes(text: str) -> tuple[str, ...]:
    try:
        check_passes(text.split())
    except SpvmorphError as error:
        raise ArgumentTypeError(str(error)) from None
    return tuple(text.split())


def _search_time(text: str) -> float:
    return float("inf") if text == "forever" else seconds(text)
