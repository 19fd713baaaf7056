"""Which finding is to be shrunk next."""

from __future__ import annotations

import time
from collections import Counter

from spvmorph.oracle.symptoms import HANG
from spvmorph.triage.buckets import MOST_ROUNDS, Buckets
from spvmorph.triage.finding import Triaged
from spvmorph.triage.store import BUCKET, WAITING, Entry

# Reducing a bare reference is about as much work as shrinking so many steps.
_REFERENCE_STEPS = 100


class TriageQueue:
    """Findings are of one sort if they have one `Cause.key`."""

    def __init__(self, buckets: Buckets) -> None:
        self._buckets = buckets
        # By sort: how often shrinking has led to an old bucket or to nothing, and until when it is then left alone.
        self._fruitless: Counter[tuple[str, ...]] = Counter()
        self._paused: dict[tuple[str, ...], float] = {}

    def long_logs(self) -> list[Entry]:
        """What the report would show with an unshrunk log if the hunt ended now."""
        opened = self._buckets.sorts()
        unseen = [each for each in self._buckets.waiting() if each.finding.cause.key not in opened]
        shortest = {
            each.finding.cause.key: each for each in sorted(unseen, key=lambda each: -each.finding.evidence.steps)
        }
        return [each for each in [*self._buckets.opened(), *shortest.values()] if _has_long_log(each)]

    def to_shrink(self, is_closing: bool) -> list[Entry]:
        """Most urgent first. Only one of a sort at a time, since its bucket may explain the rest."""
        taken = {self._buckets.entries[each].finding.cause.key for each in self._buckets.in_progress}
        opened = self._buckets.sorts()

        def urgency(entry: Entry) -> tuple[float, int]:
            finding = entry.finding
            is_unseen = finding.cause.key not in opened
            # A bucket's log is quick to shrink, and its module slow to reduce.
            bucket_delay = -1.5 if _has_long_log(entry) else 0.5
            delay = self._fruitless[finding.cause.key] / 2 if entry.state == WAITING else bucket_delay
            delay += (finding.cause.outcome == HANG) / 2
            return finding.progress.rounds + delay - is_unseen, finding.evidence.steps or _REFERENCE_STEPS

        wanting = [
            entry
            for entry in self._buckets.entries.values()
            if entry.state == WAITING or (entry.state == BUCKET and not self._buckets.is_hidden(entry))
            if not (entry.finding.progress.reduced or entry.finding.flaky)
            and entry.finding.progress.rounds < MOST_ROUNDS
            if entry.finding.cause.key not in taken
            if is_closing or entry.state == BUCKET or self._paused.get(entry.finding.cause.key, 0) <= time.monotonic()
        ]
        return sorted(wanting, key=urgency)

    def take_in(self, entry: Entry, result: Triaged, seconds: float) -> None:
        key, buckets = entry.finding.cause.key, len(self._buckets.having(BUCKET))
        self._buckets.take_in(entry, result)
        if len(self._buckets.having(BUCKET)) > buckets:
            self._fruitless[key] = 0
        elif entry.id not in self._buckets.entries and not result.explained_by:
            self._fruitless[key] += 1
            self._paused[key] = time.monotonic() + seconds * 2 ** min(self._fruitless[key], 5)


def _has_long_log(entry: Entry) -> bool:
    finding = entry.finding
    return (
        bool(finding.evidence.steps)
        and not (finding.progress.shrunk or finding.flaky)
        and finding.progress.rounds < MOST_ROUNDS
    )
