"""Which finding is to be shrunk next."""

from __future__ import annotations

from collections import Counter

from spvmorph.oracle.symptoms import HANG
from spvmorph.triage.buckets import MOST_ROUNDS, Buckets
from spvmorph.triage.finding import Triaged
from spvmorph.triage.store import BUCKET, WAITING, Entry

# After so many in a row have proved to be repeats, a sort's findings are taken to be.
_MOST_FRUITLESS = 2
# Reducing a bare reference is about as much work as shrinking so many steps.
_REFERENCE_STEPS = 100


class TriageQueue:
    """Findings are of one sort if they have one `Cause.key`."""

    def __init__(self, buckets: Buckets, only: int | None = None) -> None:
        """`only` is the number of the one bucket to work on."""
        self._buckets, self._only = buckets, only
        # By sort: how often shrinking has led to an old bucket or to nothing, since it last led to a new one.
        self._fruitless: Counter[tuple[str, ...]] = Counter()

    def unfinished(self) -> list[Entry]:
        buckets = self._buckets
        return [
            entry
            for entry in [*buckets.opened(), *buckets.having(WAITING)]
            if not (entry.finding.progress.reduced or entry.finding.flaky) and self._only in (None, entry.number)
        ]

    def backlog(self) -> list[Entry]:
        """What the report would show unreduced if the hunt ended now."""
        opened, wanting = self._buckets.sorts(), self._wanting()
        unseen = {each.finding.cause.key: each for each in wanting if each.state == WAITING and each.finding.is_sure}
        return [each for each in wanting if each.state == BUCKET] + [
            each for key, each in unseen.items() if key not in opened
        ]

    def to_shrink(self) -> list[tuple[Entry, bool]]:
        """Most urgent first, each with whether it is likely to be a repeat.

        Only one of a sort at a time, since its bucket may explain the rest.
        """
        taken = {self._buckets.entries[each].finding.cause.key for each in self._buckets.in_progress}
        opened = self._buckets.sorts()

        def is_stale(entry: Entry) -> bool:
            key = entry.finding.cause.key
            has_twins = key in opened or not entry.finding.is_sure
            is_doubted = entry.finding.origin.may_be_known or self._fruitless[key] >= _MOST_FRUITLESS
            return entry.state == WAITING and has_twins and is_doubted

        def urgency(entry: Entry) -> tuple[bool, float, int]:
            finding = entry.finding
            delay = self._fruitless[finding.cause.key] / 2 if entry.state == WAITING else 0
            delay += finding.progress.rounds + (finding.cause.outcome == HANG) / 2 - (finding.cause.key not in opened)
            # The generator keeps off what is known, so a late failure is likelier to be new than an early one.
            return is_stale(entry), delay, -entry.id if is_stale(entry) else finding.evidence.steps or _REFERENCE_STEPS

        free = [entry for entry in self._wanting() if entry.finding.cause.key not in taken]
        return [(entry, is_stale(entry)) for entry in sorted(free, key=urgency)]

    def take_in(self, entry: Entry, result: Triaged) -> bool:
        """Whether it opened a bucket."""
        key, before = entry.finding.cause.key, len(self._buckets.having(BUCKET))
        self._buckets.take_in(entry, result)
        if is_new := len(self._buckets.having(BUCKET)) > before:
            self._fruitless[key] = 0
        elif entry.state not in (BUCKET, WAITING) or entry.id not in self._buckets.entries:
            self._fruitless[key] += 1
        return is_new

    def _wanting(self) -> list[Entry]:
        return [entry for entry in self.unfinished() if entry.finding.progress.rounds < MOST_ROUNDS]
