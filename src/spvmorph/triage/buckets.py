"""The buckets of a hunt: which finding goes into which."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace

from spvmorph.triage.causes import UNSHRUNK, Cause, same_cause
from spvmorph.triage.finding import REFERENCE, Files, Finding, Known, Triaged
from spvmorph.triage.known import is_known
from spvmorph.triage.store import BUCKET, MERGED, OURS, WAITING, Entry, Store

# Of the variants that fail alike and wait to be told apart, only the shortest are kept.
_MOST_WAITING = 50
# Each round of shrinking may take twice as long as the one before.
MOST_ROUNDS = 5
_MOST_OWN_FAULTS = 100


class Buckets:
    """Changes are in the store at once, and last when it commits."""

    def __init__(self, store: Store) -> None:
        self.entries = {entry.id: entry for entry in store.entries()}
        # Told of each bucket when it opens, and of each hit on one after that.
        self.on_bucket: Callable[[Entry], None] = lambda entry: None
        self.on_repeat: Callable[[Entry, int], None] = lambda entry, times: None
        # Failures that were only counted: enough of their like were waiting, or they did not come again.
        self.unsorted = store.note("unsorted", lambda count: int(count or 0))
        self.not_seen_again = store.note("not seen again", lambda count: int(count or 0))
        # The entries that a worker has, which are left as they are until it is done.
        self.in_progress: set[int] = set()
        self._store = store
        self._known_lines = store.note("known", lambda lines: [*map(str, lines or ())])
        self._hidden: dict[int, bool] = {}
        self._recounted: set[int] = set()
        self._known: list[Known] | None = None

    def having(self, state: str) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.state == state]

    def opened(self, hidden: bool = False) -> list[Entry]:
        return sorted(
            (each for each in self.having(BUCKET) if self.is_hidden(each) == hidden), key=lambda each: each.number
        )

    def waiting(self) -> list[Entry]:
        """The failures that are sure, but not yet told apart. A hang is not sure until its second try."""
        return [entry for entry in self.having(WAITING) if entry.finding.is_sure]

    def sorts(self) -> set[tuple[str, ...]]:
        """The `Cause.key` of each bucket."""
        return {each.finding.cause.key for each in self.having(BUCKET)}

    def own_faults(self) -> list[Entry]:
        return self.having(OURS)

    def is_hidden(self, entry: Entry) -> bool:
        if entry.id not in self._hidden:
            self._hidden[entry.id] = is_known(self._known_lines, entry.finding.cause, entry.signature)
        return self._hidden[entry.id]

    def known(self) -> list[Known]:
        """What workers need only count. A flaky bucket is left out, in the hope of a steady case."""
        if self._known is None:
            entries = [each for each in self.entries.values() if each.state in (BUCKET, MERGED)]
            self._known = [
                Known(each.id, each.finding.cause, self._wants_under(each))
                for each in entries
                if not each.finding.flaky
            ]
        return self._known

    def root_of(self, entry: Entry) -> Entry:
        while entry.parent:
            entry = self.entries[entry.parent]
        return entry

    def repeat(self, entry_id: int, times: int = 1) -> None:
        entry = self.root_of(self.entries[entry_id])
        entry.count += times
        self._recounted.add(entry.id)
        self.on_repeat(entry, times)

    def flush(self) -> None:
        while self._recounted:
            self._store.save(self.entries[self._recounted.pop()])
        self._store.set_note("unsorted", self.unsorted)
        self._store.set_note("not seen again", self.not_seen_again)

    def tally(self) -> dict[str, int]:
        """Where each failure that the hunt has met now is."""
        groups = {
            "in_buckets": self.opened(), "known": self.opened(hidden=True), "waiting": self.having(WAITING),
            "own_faults": self.own_faults(),
        }  # fmt: skip
        counts = {name: sum(entry.count for entry in entries) for name, entries in groups.items()}
        return counts | {"unsorted": self.unsorted, "not_seen_again": self.not_seen_again}

    def file(self, finding: Finding, files: Files, seconds: float) -> None:
        cause = finding.cause
        if not finding.evidence.steps and (twin := self._earlier_failure(finding, files)):
            self.repeat(twin.id)
            return
        if cause.symptom and (bucket := self._bucket_of(cause)):
            self.repeat(bucket.id)
            is_better = bucket.finding.flaky or (
                finding.evidence.steps < self._wants_under(bucket) and bucket.finding.cause.key == cause.key
            )
            if is_better and not finding.flaky and bucket.id not in self.in_progress:
                self._update(bucket, finding, files)
            return
        entry = self._add(finding, files, seconds)
        if cause.symptom:
            self._open(entry)
            return
        alike = [
            each for each in self.having(WAITING) if each.finding.cause.key == cause.key and each.finding.evidence.steps
        ]
        spare = [each for each in alike if each.id not in self.in_progress]
        if len(alike) > _MOST_WAITING and spare:
            longest = max(spare, key=lambda each: (not each.finding.is_sure, each.finding.evidence.steps))
            self.unsorted += longest.count
            self._remove(longest)

    def _earlier_failure(self, finding: Finding, files: Files, besides: Entry | None = None) -> Entry | None:
        """Where this reference's own failure went, if it has been met before."""
        if self._store.first_time(_reference_key(finding.cause, files)):
            return None
        alike = [each for each in self.entries.values() if each.finding.cause.key == finding.cause.key]
        alike = [each for each in alike if each is not besides]
        return max(alike, key=lambda each: each.finding.origin.reference == finding.origin.reference, default=None)

    def file_own_fault(self, finding: Finding, files: Files, seconds: float) -> None:
        ours = self.having(OURS)
        last = ours[-1] if len(ours) >= _MOST_OWN_FAULTS else None
        if same := next((each for each in ours if each.finding.cause == finding.cause), last):
            same.count += 1
            self._recounted.add(same.id)
        else:
            entry = self._add(finding, files, seconds)
            entry.state, entry.number, entry.signature = OURS, len(ours) + 1, finding.cause.symptom
            self._store.save(entry)

    def take_in(self, entry: Entry, result: Triaged) -> None:
        if result.finding is None:
            if entry.state != WAITING:
                self.give_up(entry, MOST_ROUNDS)
            elif result.explained_by:
                self._remove(entry)
                self.repeat(result.explained_by, entry.count)
            else:
                self.not_seen_again += entry.count - result.is_ours
                self._remove(entry)
            return
        finding, had_steps = result.finding, entry.finding.evidence.steps
        self._update(entry, finding, result.files)
        if entry.state == BUCKET:
            if entry.signature == UNSHRUNK and _has_cause(entry):
                entry.signature = finding.cause.signature
                self._update(entry, finding)
            self._merge_if_alike(entry)
        elif (
            had_steps
            and not finding.evidence.steps
            and (twin := self._earlier_failure(finding, self._store.files(entry), entry))
        ):
            self._remove(entry)
            self.repeat(twin.id, entry.count)
        elif not finding.is_sure:
            self.give_up(entry, 0)
        # A reference's own failure has no steps to be known by, so it waits for its reduction.
        elif (
            finding.progress.shrunk and (finding.evidence.steps or finding.progress.reduced)
        ) or finding.progress.rounds >= MOST_ROUNDS:
            self._place(entry)

    def give_up(self, entry: Entry, rounds: int = 2) -> None:
        """Count a task that came to nothing as so many rounds."""
        entry.finding = entry.finding.after_rounds(rounds)
        self._store.save(entry)
        if entry.state == WAITING and entry.finding.progress.rounds >= MOST_ROUNDS:
            self._open_if_unseen(entry)

    def open_unseen(self) -> None:
        """At the end of a hunt, no sure failure stays out of the report for want of time to shrink it."""
        for entry in sorted(
            self.waiting(), key=lambda each: (not each.finding.progress.shrunk, each.finding.evidence.steps)
        ):
            self._open_if_unseen(entry)

    def _open_if_unseen(self, entry: Entry) -> bool:
        is_due = entry.finding.is_sure and entry.finding.cause.key not in self.sorts()
        if is_due:
            self._open(entry)
        return is_due

    def _wants_under(self, entry: Entry) -> int:
        is_settled = entry.state != BUCKET or entry.finding.progress.shrunk or self.is_hidden(entry)
        return 0 if is_settled else entry.finding.evidence.steps // 2

    def _bucket_of(self, cause: Cause, among: Iterable[Entry] | None = None) -> Entry | None:
        for entry in self.entries.values() if among is None else among:
            if entry.state in (BUCKET, MERGED) and _has_cause(entry) and same_cause(cause, entry.finding.cause):
                return self.root_of(entry)
        return None

    def _place(self, entry: Entry) -> None:
        cause = entry.finding.cause
        if not (bucket := self._bucket_of(cause, self.having(BUCKET))):
            self._open(entry)
            return
        self._remove(entry)
        self.repeat(bucket.id, entry.count)
        # What two cases of one bug share is nearer to its trigger than either.
        if shared := tuple(mark for mark in bucket.finding.cause.marks if mark in cause.marks):
            self._update(bucket, replace(bucket.finding, cause=replace(bucket.finding.cause, marks=shared)))

    def _merge_if_alike(self, entry: Entry) -> None:
        others = [each for each in self.having(BUCKET) if each is not entry and each.id not in self.in_progress]
        if _has_cause(entry) and (other := self._bucket_of(entry.finding.cause, others)):
            kept, merged = sorted((entry, other), key=lambda each: each.number)
            kept.count += merged.count
            merged.state, merged.parent, merged.count = MERGED, kept.id, 0
            self._update(kept, kept.finding)
            self._update(merged, merged.finding)

    def _open(self, entry: Entry) -> None:
        numbered = [each for each in self.entries.values() if each.state in (BUCKET, MERGED)]
        entry.state, entry.number = BUCKET, len(numbered) + 1
        entry.signature = entry.finding.cause.signature if _has_cause(entry) else UNSHRUNK
        self._update(entry, entry.finding)
        self.on_bucket(entry)

    def _add(self, finding: Finding, files: Files, seconds: float) -> Entry:
        entry = self._store.add(finding, files, seconds)
        self.entries[entry.id] = entry
        return entry

    def _update(self, entry: Entry, finding: Finding, files: Files | None = None) -> None:
        entry.finding, entry.published, self._known = finding, False, None
        self._hidden.pop(entry.id, None)
        self._store.save(entry, files)

    def _remove(self, entry: Entry) -> None:
        self._recounted.discard(entry.id)
        self._store.remove(self.entries.pop(entry.id))


def _has_cause(entry: Entry) -> bool:
    """Whether its cause is known well enough to be compared."""
    return bool(entry.finding.cause.symptom) or entry.finding.progress.shrunk


def _reference_key(cause: Cause, files: Files) -> str:
    return repr((hashlib.sha256(files[REFERENCE]).hexdigest(), *cause.key))
