"""How much time and how many variants a hunt has left, and how long its tasks should be."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from spvmorph.hunt.plan import Plan
from spvmorph.hunt.tasks import Reply
from spvmorph.oracle import meter
from spvmorph.oracle.symptoms import HANG
from spvmorph.triage.finding import PATIENCE, Finding

# A batch lasts so many times as long as it takes to set one up, which is mostly preparing a new reference.
_BATCH_TO_OVERHEAD = 15
_BATCH_SEEDS = 256
# A guess, which counts as one finding; and how many findings' time a hang takes.
_USUAL_SECONDS, _HANG_COST = 3.0, 8
# Findings differ much, and more are found while the first are shrunk.
_BACKLOG_MARGIN = 2
# What would else be shown unreduced may take so many times the usual grace.
_BACKLOG_GRACE = 3
# Findings that are likely to be repeats get this share of the search's time, and more whenever one proves new.
_STALE_SHARE, _STALE_BONUS_SECONDS = 0.03, 10.0


class Budget:
    def __init__(self, plan: Plan, references: int) -> None:
        self._plan, self._references = plan, references
        self._search_ends = time.monotonic() + (math.inf if plan.seconds is None else plan.seconds)
        self._second_tries_end = 0.0
        # What is left of `plan.variants`, less what the batches under way may use.
        self.variants = math.inf if plan.variants is None else plan.variants
        self._batches_under_way = 0
        # The workers' time that shrinking may still take. Each batch adds to it.
        self.shrink_seconds = 0.0
        # What is left of the time for likely repeats.
        self._stale_seconds = plan.grace / 8
        self._batches, self._overhead_seconds = 0, 0.0
        self._reduced, self._reducing_seconds = 1, _USUAL_SECONDS

    def is_searching(self) -> bool:
        return time.monotonic() < self._search_ends

    def end_search(self) -> None:
        self._search_ends = min(self._search_ends, time.monotonic())

    def is_over(self, has_backlog: bool) -> bool:
        """A hang's second try is worth nothing until it is over, so one that is under way is waited for."""
        grace = self._plan.grace * (_BACKLOG_GRACE if has_backlog else 1)
        return time.monotonic() > max(self._search_ends + grace, self._second_tries_end if grace else 0)

    def take_batch(self, workers: int) -> tuple[int, float]:
        """Its variants and seconds: short enough to reach every reference, and long enough to be worth its set-up."""
        count = int(min(_BATCH_SEEDS, self.variants / workers / 2 + 1, self.variants))
        self.variants -= count
        self._batches_under_way += 1
        fair = (self._plan.seconds or math.inf) * workers / self._references / 4
        worthwhile = _BATCH_TO_OVERHEAD * self._overhead_seconds / max(self._batches, 1)
        return count, min(max(0.1, fair, worthwhile), 0.75 + workers / 100, self._search_ends - time.monotonic())

    def end_batch(self, unused: int, reply: Reply | None) -> None:
        self._batches_under_way -= 1
        self.variants += unused
        if reply:
            cpu, share = reply.cpu_seconds, self._plan.shrink_share
            self._batches += 1
            self._overhead_seconds += reply.seconds * cpu[meter.OTHER] / (sum(cpu.values()) or 1)
            self.shrink_seconds += reply.seconds * share / (1 - share)
            self._stale_seconds += reply.seconds * _STALE_SHARE

    def has_no_variants(self) -> bool:
        return self.variants <= 0 and not self._batches_under_way

    def is_behind(self, backlog: Sequence[Finding], workers: int) -> bool:
        """Whether reducing these needs all the time that is left."""
        costs = [_HANG_COST if each.cause.outcome == HANG else 1 for each in backlog]
        needed = _BACKLOG_MARGIN * max([sum(costs) / workers, *costs]) * self._reducing_seconds / self._reduced
        return bool(backlog and self._plan.shrink_share) and needed > self._shrinking_left()

    def take_round(self, finding: Finding, is_urgent: bool, is_stale: bool) -> float:
        """The seconds for the finding's next round, each twice the last; or 0 if it must wait."""
        if is_stale and self._stale_seconds <= 0:
            return 0
        plan, rounds = self._plan, finding.progress.rounds
        seconds = min(min(max(15.0, (plan.seconds or 600) / 12), 30.0) * (1 << rounds), self._shrinking_left(is_urgent))
        # The first round may exceed the time budget; later rounds wait until there is time for them.
        has_time = self.shrink_seconds >= seconds if rounds else self.shrink_seconds > 0
        if seconds < min(1, plan.grace / 2) or (self.is_searching() and not (has_time or is_urgent)):
            return 0
        if not finding.is_sure:
            if time.monotonic() > self._search_ends + plan.grace / 4:
                return 0
            self._second_tries_end = time.monotonic() + (PATIENCE + 3) * finding.origin.timeout
        self.shrink_seconds -= seconds
        return seconds

    def end_round(self, given: float, spent: float, finding: Finding, is_stale: bool, is_new: bool) -> None:
        self.shrink_seconds += given - spent
        if is_stale:
            self._stale_seconds += _STALE_BONUS_SECONDS if is_new else -spent
        if finding.cause.outcome != HANG:
            self._reduced += finding.progress.reduced
            self._reducing_seconds += spent if finding.progress.rounds else 0

    def _shrinking_left(self, is_urgent: bool = False) -> float:
        """Less some time to write down what was reached."""
        return self._search_ends + 0.85 * self._plan.grace * (_BACKLOG_GRACE if is_urgent else 1) - time.monotonic()
