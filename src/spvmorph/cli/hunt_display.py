"""What `spvmorph hunt` shows: a live table on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import sys
from collections import Counter
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from spvmorph.hunt.plan import Plan
from spvmorph.hunt.progress import Listener, Summary
from spvmorph.oracle.symptoms import OUTCOMES
from spvmorph.report.titles import title_of
from spvmorph.triage.store import OWN_FAULTS, REPORT, Entry, folder_of
from spvmorph.wording import counted, duration, printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_LEAST_LINE_SECONDS, _MOST_LINE_SECONDS = 10, 300


class Display(Listener):
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._stack = ExitStack()
        self._live: Live | None = None
        self._next_line = 0.0
        self._is_stopped = False

    def __enter__(self) -> Self:
        if sys.stdout.isatty():
            from rich.live import Live

            self._live = self._stack.enter_context(Live("starting the targets", auto_refresh=False, transient=True))
            self._live.refresh()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        self._live = None

    def stop(self, *_: object) -> None:
        """A signal's handler. The first lets the hunt save its state; a second does not wait."""
        if self._is_stopped:
            raise KeyboardInterrupt
        self._is_stopped = True

    def should_stop(self) -> bool:
        return self._is_stopped

    def on_notice(self, text: str) -> None:
        self._say(text)

    def on_bucket(self, bucket: Entry) -> None:
        self._say(f"new bucket {bucket.number}: {describe(bucket)}")

    def on_progress(self, summary: Summary) -> None:
        if not self._next_line:
            references, targets = counted(summary.totals.references, "reference"), ", ".join(summary.targets)
            workers = counted(summary.workers, "worker")
            hunting = f"hunting with {references} on {targets}; {workers}, seed {summary.totals.seed}"
            self._say(f"shrinking on {targets}; {workers}" if self._plan.finishes else hunting)
            self._next_line = _LEAST_LINE_SECONDS
        if self._live:
            self._live.update(self._panel(summary), refresh=True)
        elif summary.seconds > self._next_line:
            self._say(self._status(summary))
            self._next_line += min(max(_LEAST_LINE_SECONDS, summary.seconds / 8), _MOST_LINE_SECONDS)

    def conclude(self, summary: Summary) -> None:
        totals, out = summary.totals, self._plan.out
        earlier = f" ({totals.variants:,} in this folder so far)" if totals.variants > summary.variants else ""
        self._say(f"\nRan {counted(summary.variants, 'variant')} in {duration(summary.seconds)}{earlier}.")
        for name in summary.targets:
            runs = Counter(totals.runs.get(name, {})).most_common()
            counts = ", ".join(f"{count:,} {OUTCOMES.get(status, status)}" for status, count in runs) or "no variant"
            self._say(f"  {name} ({totals.versions[name]}): {counts}")
            if name in totals.untested:
                self._say(f"    It {totals.untested[name]}")
        nothing = "no bucket, but not every target was tested" if totals.untested else "nothing"
        new = [each for each in summary.buckets if each.bug.is_new]
        nothing = nothing.replace("nothing", "nothing new") if summary.buckets else nothing
        self._say(f"\nFound {counted(len(new), 'bucket') if new else nothing}.")
        for bucket in new:
            finding = bucket.finding
            size = f"{counted(finding.evidence.steps, 'step')}, {counted(finding.evidence.instructions, 'instruction')}"
            self._say(f"  {bucket.number}. {title_of(finding)}")
            self._say(f"     {describe(bucket)}")
            self._say(f"     {counted(bucket.count, 'hit')}; {size}; {out / folder_of(bucket)}")
        for bucket in summary.fixed:
            self._say(f"Fixed since the baseline: {describe(bucket)}")
        unfinished = sum(not (each.finding.progress.reduced or each.finding.flaky) for each in summary.buckets)
        unfit = {row["reference"] for row in totals.set_aside if not row["target"]}
        remarks = [
            (len(summary.buckets) - len(new), "bucket", "still there from a baseline"),
            (len(summary.hidden), "bucket", "hidden as known"),
            (unfinished + summary.waiting, "finding", "not yet fully shrunk: `spvmorph finish` goes on"),
            (summary.unsure, "time-out", "not yet tried for longer: `spvmorph finish` goes on"),
            (summary.not_seen_again, "failure", "not seen again when the same module was run again"),
            (len(unfit), "reference", "set aside: the report says why"),
            (len(summary.own_faults), "fault", f"of spvmorph's own, and no compiler's: see {out / OWN_FAULTS}"),
        ]
        for count, noun, rest in remarks:
            if count:
                self._say(f"{counted(count, noun)} {rest}.")
        self._say(f"Report: {out / REPORT}")

    def _status(self, summary: Summary) -> str:
        limit = f" of {duration(self._plan.seconds)}" if self._plan.seconds else ""
        doing = limit if summary.is_searching else ", shrinking what is left"
        rate = f"{counted(summary.variants, 'variant')} ({summary.variants / max(summary.seconds, 1):.1f} a second)"
        waiting = f", {summary.waiting} to be shrunk" if summary.waiting else ""
        return f"{duration(summary.seconds)}{doing}: {rate}, {counted(len(summary.buckets), 'bucket')}{waiting}"

    def _panel(self, summary: Summary) -> RenderableType:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        table = Table("target", box=None, header_style="dim", pad_edge=False)
        for heading in ("runs", "unsupported", "failures", "buckets"):
            table.add_column(heading, justify="right")
        for name in summary.targets:
            runs = Counter(summary.totals.runs.get(name, {}))
            buckets = sum(each.finding.cause.target == name for each in summary.buckets)
            counts = runs.total(), runs["unsupported"], sum(runs[outcome] for outcome in OUTCOMES), buckets
            table.add_row(Text(printable(name)), *(f"{count:,}" for count in counts), style="bold" if buckets else "")
        total, done = (
            (self._plan.seconds, summary.seconds) if self._plan.seconds else (self._plan.variants, summary.variants)
        )
        return Group(Text(), table, ProgressBar(total, done, width=60), Text(), Text(self._status(summary)))

    def _say(self, text: str) -> None:
        if self._live:
            self._live.console.print(printable(text), markup=False, highlight=False, emoji=False, soft_wrap=True)
        else:
            print(printable(text), flush=True)


def describe(bucket: Entry) -> str:
    finding = bucket.finding
    cautions = (", unconfirmed" if finding.confirmation.doubt else "") + (", flaky" if finding.flaky else "")
    outcome = OUTCOMES[finding.cause.outcome]
    rest = bucket.signature.removeprefix(outcome) if bucket.signature.startswith(outcome) else f": {bucket.signature}"
    return f"{finding.cause.target}{cautions}, {outcome}{rest}"
