"""The buckets of a hunt: which finding goes into which."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace

from spvmorph.oracle.symptoms import stable_symptom
from spvmorph.targets.projects import project_of
from spvmorph.triage.finding import REFERENCE, UNSHRUNK, Cause, Files, Finding, Known, Sighting, Triaged
from spvmorph.triage.fingerprint import same_bug
from spvmorph.triage.known import is_known
from spvmorph.triage.store import BUCKET, MERGED, OURS, WAITING, Entry, Store, folder_of
from spvmorph.triage.upgrade import with_fingerprint

# Each round of shrinking may take twice as long as the one before.
MOST_ROUNDS = 5
_MOST_OWN_FAULTS = 100
# Past so many hits, only some repeats of a crash are searched for the step to blame.
_HITS_TO_BLAME, _BLAMED_AFTER_THAT = 40, 8


class Buckets:
    """Changes are in the store at once, and last when it commits."""

    def __init__(self, store: Store) -> None:
        self.entries = {entry.id: entry for entry in store.entries()}
        # Told of each bucket when it opens; and of each hit on one, with the form or the pass to blame, or "".
        self.on_bucket: Callable[[Entry], None] = lambda entry: None
        self.on_repeat: Callable[[Entry, int], None] = lambda entry, times: None
        self.on_blame: Callable[[Entry, str], None] = lambda entry, blamed: None
        # Failures that were only counted: release 0.2.0 let them go, or they did not come again.
        self.unsorted = store.note("unsorted", lambda count: int(count or 0))
        self.not_seen_again = store.note("not seen again", lambda count: int(count or 0))
        # The entries that a worker has, which are left as they are until it is done.
        self.in_progress: set[int] = set()
        self.store = store
        self._known_lines = store.note("known", lambda lines: [*map(str, lines or ())])
        self._hidden: dict[int, bool] = {}
        self._recounted: set[int] = set()
        self._known: list[Known] | None = None
        self._merged: dict[int, list[Entry]] | None = None
        for entry in self.entries.values():
            if entry.state != OURS and not entry.finding.fingerprint.project:
                entry.finding = with_fingerprint(entry.finding, store.files(entry))
                if entry.state != WAITING:
                    self._name(entry)
                self.update(entry, entry.finding)

    def having(self, *states: str) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.state in states]

    def opened(self, hidden: bool = False) -> list[Entry]:
        """Less those that are fixed."""
        chosen = [each for each in self.having(BUCKET) if self.is_hidden(each) == hidden and not self.is_fixed(each)]
        return sorted(chosen, key=lambda each: each.number)

    def fixed(self) -> list[Entry]:
        return [each for each in self.having(BUCKET) if self.is_fixed(each)]

    def is_fixed(self, entry: Entry) -> bool:
        """Whether it is a baseline's, and the program that showed it now gets it right."""
        if entry.bug.is_new or entry.count:
            return False
        current = [each for each in self.sightings(entry) if not each.is_older]
        has_passed = any(each.status == "ok" and each.component == entry.finding.evidence.component for each in current)
        return has_passed and not any(each.fails for each in current)

    def sightings(self, entry: Entry) -> list[Sighting]:
        """One for each target, with those of the buckets that were merged into it. A failure comes first."""
        every = [sighting for each in (*self.merged_into(entry), entry) for sighting in each.bug.sightings]
        return sorted({each.target: each for each in sorted(every, key=lambda each: each.fails)}.values())

    def merged_into(self, entry: Entry) -> list[Entry]:
        if self._merged is None:
            self._merged = {}
            for each in self.having(MERGED):
                self._merged.setdefault(self.root_of(each).id, []).append(each)
        return self._merged.get(entry.id, [])

    def waiting(self) -> list[Entry]:
        """The failures that are sure, but not yet told apart. A hang is not sure until its second try."""
        return [entry for entry in self.having(WAITING) if entry.finding.is_sure]

    def sorts(self) -> set[tuple[str, ...]]:
        """Each `Cause.key` that a bucket is known to show as."""
        return {each.cause.key for each in self._all_known()}

    def own_faults(self) -> list[Entry]:
        return self.having(OURS)

    def is_hidden(self, entry: Entry) -> bool:
        if entry.id not in self._hidden:
            self._hidden[entry.id] = is_known(self._known_lines, entry)
        return self._hidden[entry.id]

    def known(self) -> list[Known]:
        """What workers need only count. A flaky bucket is left out, in the hope of a steady case."""
        known = []
        for each in self._all_known():
            hits = self.root_of(entry := self.entries[each.entry]).count
            if not entry.finding.flaky:
                known.append(each._replace(wants_blame=hits < _HITS_TO_BLAME or not hits % _BLAMED_AFTER_THAT))
        return known

    def _all_known(self) -> list[Known]:
        if self._known is None:
            self._known = [
                self._as_known(entry, sighting)
                for entry in self.having(BUCKET, MERGED)
                for sighting in entry.bug.sightings
                if sighting.fails
            ]
        return self._known

    def _as_known(self, entry: Entry, sighting: Sighting) -> Known:
        cause, fingerprint = entry.finding.cause, entry.finding.fingerprint
        forms = frozenset(self.root_of(entry).bug.blames)
        blamed = {form.partition(":")[0] for form in forms if not form.startswith("-")}
        if (project := project_of(sighting.component, sighting.version)) != fingerprint.project:
            cause, fingerprint = replace(cause, culprit=""), fingerprint._replace(project=project, phase="")
        cause = Cause(
            sighting.target, sighting.status, sighting.symptom, cause.culprit, tuple(sorted(blamed)) or cause.kinds,
            cause.wordings if sighting.symptom == cause.symptom else (),
        )  # fmt: skip
        fingerprint = fingerprint._replace(outcome=sighting.status, symptom=stable_symptom(sighting.symptom))
        return Known(entry.id, cause, fingerprint, forms, self._wants_under(entry))

    def root_of(self, entry: Entry) -> Entry:
        while entry.parent:
            entry = self.entries[entry.parent]
        return entry

    def repeat(self, entry_id: int, times: int = 1, blamed: str = "") -> None:
        entry = self.root_of(self.entries[entry_id])
        entry.count += times
        self._recounted.add(entry.id)
        self.on_repeat(entry, times)
        self._blame(entry, blamed)

    def _blame(self, entry: Entry, blamed: str) -> None:
        if blamed:
            self.on_blame(entry, blamed)
            self._recounted.add(entry.id)
            self._known = None

    def sight(self, entry: Entry, sighting: Sighting) -> None:
        entry.bug.sightings = [each for each in entry.bug.sightings if each.target != sighting.target] + [sighting]
        self.update(entry, entry.finding)
        if (root := self.root_of(entry)) is not entry:
            self.update(root, root.finding)

    def flush(self) -> None:
        while self._recounted:
            self.store.save(self.entries[self._recounted.pop()])
        self.store.set_note("unsorted", self.unsorted)
        self.store.set_note("not seen again", self.not_seen_again)

    def tally(self) -> dict[str, int]:
        """Where each failure that the hunt has met now is."""
        groups = {
            "in_buckets": self.opened(), "known": self.opened(hidden=True), "waiting": self.having(WAITING),
            "own_faults": self.own_faults(),
        }  # fmt: skip
        counts = {name: sum(entry.count for entry in entries) for name, entries in groups.items()}
        return counts | {"unsorted": self.unsorted, "not_seen_again": self.not_seen_again}

    def file(self, finding: Finding, files: Files, seconds: float) -> None:
        if not finding.evidence.steps and (twin := self._earlier_failure(finding, files)):
            self.repeat(twin.id, blamed=finding.cause.culprit if twin.state != WAITING else "")
        elif twin := self._worded_alike(finding):
            self.repeat(twin.id)
            is_better = twin.finding.flaky or (
                finding.evidence.steps < self._wants_under(twin) and twin.finding.cause.key == finding.cause.key
            )
            if is_better and not finding.flaky and twin.id not in self.in_progress:
                self.update(twin, finding, files)
        else:
            entry = self.add(finding, files, seconds)
            # A failure that names itself is told at once, unless a bucket may be the same bug by another way.
            is_named = finding.fingerprint.names_itself and finding.fingerprint.ids()[0] not in self._ids()
            if finding.flaky or is_named:
                self._open(entry)

    def _worded_alike(self, finding: Finding) -> Entry | None:
        cause = finding.cause
        causes = [(each.entry, each.cause) for each in self._all_known()]
        causes += [(each.id, each.finding.cause) for each in self.having(WAITING)]
        for number, other in causes:
            entry = self.entries[number]
            if (cause.is_exact or finding.flaky or entry.finding.flaky) and cause.is_worded_like(other):
                return self.root_of(entry)
        return None

    def _earlier_failure(self, finding: Finding, files: Files, besides: Entry | None = None) -> Entry | None:
        """Where this reference's own failure went, if it has been met before."""
        key = repr((hashlib.sha256(files[REFERENCE]).hexdigest(), *finding.cause.key))
        if self.store.first_time(key):
            return None
        alike = [self.entries[each.entry] for each in self._all_known() if each.cause.key == finding.cause.key]
        alike += [
            each for each in self.having(WAITING) if each.finding.cause.key == finding.cause.key and each is not besides
        ]
        return max(alike, key=lambda each: each.finding.origin.reference == finding.origin.reference, default=None)

    def file_own_fault(self, finding: Finding, files: Files, seconds: float) -> None:
        ours = self.having(OURS)
        last = ours[-1] if len(ours) >= _MOST_OWN_FAULTS else None
        if same := next((each for each in ours if each.finding.cause == finding.cause), last):
            same.count += 1
            self._recounted.add(same.id)
        else:
            entry = self.add(finding, files, seconds)
            entry.state, entry.number, entry.signature = OURS, len(ours) + 1, finding.cause.symptom
            self.store.save(entry)

    def take_in(self, entry: Entry, result: Triaged) -> None:
        if result.finding is None:
            if entry.state != WAITING:
                self.give_up(entry, MOST_ROUNDS)
            elif result.repeat:
                self._remove(entry)
                self.repeat(result.repeat.entry, entry.count, result.repeat.blamed)
            else:
                self.not_seen_again += entry.count - result.is_ours
                self._remove(entry)
            return
        finding = result.finding
        self.update(entry, finding, result.files)
        if entry.state == WAITING and not finding.progress.reduced:
            self.give_up(entry, 0)
        elif entry.state == WAITING and (bucket := self.bucket_of(finding, self.having(BUCKET, MERGED))):
            if (finding.cause.is_exact and finding.cause.symptom) or finding.cause.key not in self.sorts():
                # Its words are kept, so that the next such failure is known by them.
                self._name(entry)
                self._merge(bucket, entry)
            else:
                self._remove(entry)
                self.repeat(bucket.id, entry.count)
            self._blame(bucket, result.blamed)
        else:
            if entry.state == WAITING:
                self._open(entry)
            elif entry.signature == UNSHRUNK and finding.progress.reduced:
                self._name(entry)
            self.sight(entry, _own_sighting(finding))
            others = [each for each in self.having(BUCKET, MERGED) if self.root_of(each) is not entry]
            if other := self.bucket_of(
                finding, [each for each in others if self.root_of(each).id not in self.in_progress]
            ):
                self._merge(*sorted((entry, other), key=lambda each: (each.bug.is_new, each.number)))
            self._blame(self.root_of(entry), result.blamed)

    def bucket_of(self, finding: Finding, among: Iterable[Entry]) -> Entry | None:
        """A bucket whose own case the finding's program does not fail on is another bug, however alike."""
        for entry in among:
            passing = {each.target for each in entry.bug.sightings if not each.fails}
            is_refuted = finding.cause.target in passing and finding.fingerprint.project == project_of(
                finding.evidence.component, finding.evidence.version
            )
            if not is_refuted and same_bug(finding.fingerprint, entry.finding.fingerprint):
                return self.root_of(entry)
        return None

    def give_up(self, entry: Entry, rounds: int = 2) -> None:
        """Count a task that came to nothing as so many rounds."""
        entry.finding = entry.finding.after_rounds(rounds)
        self.store.save(entry)
        if entry.state == WAITING and entry.finding.progress.rounds >= MOST_ROUNDS:
            self._open_if_unseen(entry)

    def open_unseen(self) -> None:
        """At the end of a hunt, no sort of failure stays out of the report for want of time to shrink it."""
        for entry in sorted(
            self.waiting(), key=lambda each: (not each.finding.progress.shrunk, each.finding.evidence.steps)
        ):
            self._open_if_unseen(entry)

    def _open_if_unseen(self, entry: Entry) -> None:
        if entry.finding.is_sure and entry.finding.cause.key not in self.sorts():
            self._open(entry)

    def _wants_under(self, entry: Entry) -> int:
        is_settled = entry.state != BUCKET or entry.finding.progress.shrunk or self.is_hidden(entry)
        return 0 if is_settled else entry.finding.evidence.steps // 2

    def _merge(self, kept: Entry, merged: Entry) -> None:
        kept.count += merged.count
        kept.bug.blames = merged.bug.blames | kept.bug.blames
        merged.state, merged.parent, merged.count = MERGED, kept.id, 0
        self.update(kept, kept.finding)
        self.update(merged, merged.finding)

    def _open(self, entry: Entry) -> None:
        entry.state, entry.number = BUCKET, self.next_number()
        self._name(entry)
        self.update(entry, entry.finding)
        self.on_bucket(entry)

    def next_number(self) -> int:
        return 1 + max((each.number for each in self.having(BUCKET, MERGED)), default=0)

    def _name(self, entry: Entry) -> None:
        finding, bug, taken = entry.finding, entry.bug, self._ids(besides=entry)
        if entry.signature in ("", UNSHRUNK):
            fingerprint = finding.fingerprint
            is_told = fingerprint.names_itself or fingerprint.features is not None or finding.flaky
            entry.signature = fingerprint.signature if is_told else UNSHRUNK
        spare = hashlib.sha256(repr((finding.fingerprint, entry.id)).encode()).hexdigest()[:12]
        bug.id = next((each for each in finding.fingerprint.ids() if each not in taken), spare)
        bug.folder = folder_of(entry) if entry.number else ""
        bug.sightings = bug.sightings or [_own_sighting(finding)]

    def _ids(self, besides: Entry | None = None) -> set[str]:
        return {each.bug.id for each in self.having(BUCKET) if each is not besides}

    def add(self, finding: Finding, files: Files, seconds: float) -> Entry:
        entry = self.store.add(finding, files, seconds)
        self.entries[entry.id] = entry
        return entry

    def update(self, entry: Entry, finding: Finding, files: Files | None = None) -> None:
        entry.finding, entry.published, self._known, self._merged = finding, False, None, None
        self._hidden.pop(entry.id, None)
        self.store.save(entry, files)

    def _remove(self, entry: Entry) -> None:
        self._recounted.discard(entry.id)
        self.store.remove(self.entries.pop(entry.id))


def _own_sighting(finding: Finding) -> Sighting:
    cause, evidence = finding.cause, finding.evidence
    return Sighting(cause.target, evidence.version, cause.outcome, cause.symptom, evidence.component)
