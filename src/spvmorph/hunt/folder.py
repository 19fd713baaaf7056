"""All that a hunt keeps from run to run: its buckets, its totals and its steering."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from spvmorph import plugins
from spvmorph.corpus.avoidance import add_blame, moved_blames
from spvmorph.corpus.steering import Steering
from spvmorph.errors import InputError
from spvmorph.hunt.tasks import BatchResult
from spvmorph.oracle import meter
from spvmorph.report.publish import Publisher, read_totals
from spvmorph.triage.baseline import Baseline, adopt
from spvmorph.triage.buckets import Buckets
from spvmorph.triage.finding import Files, Finding
from spvmorph.triage.queue import TriageQueue
from spvmorph.triage.store import Entry, Store

# Seeds are set aside in the store before they are used, so many at a time.
_RESERVED_SEEDS = 1 << 16


class HuntFolder:
    def __init__(self, store: Store, on_bucket: Callable[[Entry], None], baselines: Sequence[Baseline] = ()) -> None:
        self.store, self.buckets = store, Buckets(store)
        self.totals, self.steering = read_totals(store, self.buckets), store.note("steering", Steering)
        self.buckets.on_bucket = self._on_bucket
        self.buckets.on_repeat = lambda bucket, times: self.steering.penalise(bucket.finding, times)
        self.buckets.on_blame = lambda bucket, form: add_blame(bucket.bug.blames, form, self.totals.variants)
        for families, variants in baselines:
            for family in families:
                adopt(self.buckets, family, moved_blames(family[0][0].bug.blames, variants, self.totals.variants))
        used = store.note("plug-ins", lambda names: {*map(str, names or ())})
        if (missing := used - plugins.installed("kinds").keys()) and TriageQueue(self.buckets).unfinished():
            raise InputError(store.folder, f"its logs are yet to be shrunk, and need the plug-in {min(missing)}")
        store.set_note("plug-ins", [*plugins.installed("kinds")])
        self.next_number = self.totals.next_number
        self._tell, self._publisher = on_bucket, Publisher(self.buckets)
        self._origin, self._cpu_mark = time.monotonic() - self.totals.seconds, time.process_time()

    def take_seeds(self, count: int) -> range:
        first = (self.totals.seed << 40) + self.next_number
        self.next_number += count
        if self.next_number > self.totals.next_number:
            self.totals.next_number = self.next_number + _RESERVED_SEEDS
            self.save()
        return range(first, first + count)

    def add_batch(self, result: BatchResult) -> None:
        self.totals.variants += result.variants
        self.totals.add_runs(result.runs)
        self.totals.failures += result.failures
        self.buckets.not_seen_again += result.not_seen_again
        for entry_id, times in result.repeats.items():
            self.buckets.repeat(entry_id, times)
        for entry_id, blamed in result.blames:
            self.buckets.repeat(entry_id, 0, blamed)
        for finding, files in result.findings:
            self.buckets.file(finding, files, self._seconds())
        self.add_own_faults(result.own_faults)

    def add_own_faults(self, faults: Sequence[tuple[Finding, Files]]) -> None:
        self.totals.failures += len(faults)
        for finding, files in faults:
            self.buckets.file_own_fault(finding, files, self._seconds())

    def save(self) -> None:
        mark, self._cpu_mark = self._cpu_mark, time.process_time()
        self.totals.add_cpu({meter.OTHER: self._cpu_mark - mark})
        self.totals.seconds = self._seconds()
        self.buckets.flush()
        self.store.set_note("totals", self.totals.to_json())
        self.store.set_note("steering", self.steering.to_json())
        self.store.commit()

    def publish(self, junit: Path | None) -> None:
        opened, self.totals.seconds = self.buckets.opened(), self._seconds()
        self.totals.sample(sum(each.count for each in opened), sum(each.bug.is_new for each in opened))
        self.steering.count_kinds(each.finding.cause.kinds for each in opened)
        self.save()
        self._publisher.publish(self.totals, junit)

    def _on_bucket(self, bucket: Entry) -> None:
        if not self.buckets.is_hidden(bucket):
            self.steering.credit(bucket.finding)
            self._tell(bucket)

    def _seconds(self) -> float:
        return time.monotonic() - self._origin
