"""The coordinator: it hands out tasks, takes in results, and keeps the folder up to date."""

from __future__ import annotations

import math
import time
import uuid
from contextlib import closing
from functools import partial
from random import Random
from typing import NamedTuple

from spvmorph.errors import SpvmorphError
from spvmorph.generate.variant import Recipe
from spvmorph.hunt.crew import Crew
from spvmorph.hunt.known import read_known
from spvmorph.hunt.ledger import Ledger
from spvmorph.hunt.meter import OTHER
from spvmorph.hunt.outages import Outages
from spvmorph.hunt.pace import Pace
from spvmorph.hunt.plan import PATIENCE, Plan
from spvmorph.hunt.pool import LocalPool, Lost, Pool
from spvmorph.hunt.publish import clear_drafts, publish, read_totals
from spvmorph.hunt.roster import Member, Roster
from spvmorph.hunt.steering import Steering
from spvmorph.hunt.store import WAITING, Entry, Store
from spvmorph.hunt.tasks import Batch, Broken, Probe, Probed, Receipt, Searched, TargetFacts, Triage, Triaged
from spvmorph.hunt.totals import Totals

_BATCH_SEEDS = 256
_BATCH_DONORS = 8
# Seeds are set aside in the store before they are used, so many at a time.
_RESERVED_SEEDS = 1 << 16
_PUBLISH_SECONDS = 3.0
# Beyond all the time-outs that a task may sit through, it is stuck in our own code.
_STUCK_SECONDS = 300
# A hunt with no time limit, only a count of variants, waits so long for a target that is out of service.
_OUTAGE_SECONDS = 60


class Summary(NamedTuple):
    """How a hunt stands."""

    totals: Totals
    buckets: list[Entry]
    # Buckets that the file of known signatures hides.
    hidden: list[Entry]
    # Confirmed failures that wait to be shrunk, and so to be told apart.
    waiting: int
    # Time-outs that wait for their second try.
    unsure: int
    own_faults: list[Entry]
    targets: list[str]
    workers: int
    # Of this run.
    seconds: float
    variants: int
    # False once only shrinking is left.
    is_searching: bool
    # Why the hunt cannot count as a clean one, a line for each target at fault.
    errors: list[str]
    not_seen_again: int


class Listener:
    """Override what you want to hear of."""

    def on_progress(self, summary: Summary) -> None:
        """Called about twice a second."""

    def on_bucket(self, bucket: Entry) -> None: ...

    def on_notice(self, text: str) -> None: ...

    def should_stop(self) -> bool:
        return False


def hunt(plan: Plan, listener: Listener | None = None) -> Summary:
    """Run a hunt in `plan.out`, or go on with the one that is there. Raises SpvmorphError.

    Workers are fresh Python processes, so a script must call this under `if __name__ == "__main__"`.
    """
    listener = listener or Listener()
    known = read_known(plan.known) if plan.known else []
    roster, name = Roster(plan), uuid.uuid4().hex
    with closing(_open_pool(plan, name)) as pool:
        crew = Crew(pool, plan, name, listener.on_notice)
        crew.muster(listener.should_stop)
        with Store(plan.out, create=True) as store:
            clear_drafts(plan.out)
            store.set_note("known", known)
            return _Campaign(plan, roster, crew, store, listener).run()


def _open_pool(plan: Plan, name: str) -> Pool:
    if plan.scheduler is None:
        return LocalPool(plan.jobs)
    from spvmorph.hunt.cluster import DaskPool

    return DaskPool(plan.scheduler, name)


class _Campaign:
    def __init__(self, plan: Plan, roster: Roster, crew: Crew, store: Store, listener: Listener) -> None:
        self._plan = plan
        self._roster = roster
        self._crew = crew
        self._store = store
        self._listener = listener
        self._ledger = Ledger(store)
        self._ledger.on_bucket, self._ledger.on_repeat = self._on_bucket, self._on_repeat
        self._steering = store.note("steering", Steering)
        self._totals = read_totals(store, self._ledger)
        self._outages = Outages(listener.on_notice)
        if plan.seed is not None:
            self._totals.seed = plan.seed
        self._totals.references = len(roster.members)
        self._pace = Pace(plan, len(roster.members))
        self._next_number = self._totals.next_number
        self._dice = Random(f"{self._totals.seed} {self._next_number}")
        self._started, self._cpu_mark = time.monotonic(), time.process_time()
        self._seconds_before, self._variants_before = self._totals.seconds, self._totals.variants
        self._cpu_before = self._totals.cpu_seconds
        self._search_ends = self._started + (math.inf if plan.seconds is None else plan.seconds)
        # What is left of `plan.variants`, less what batches under way may use.
        self._quota = math.inf if plan.variants is None else plan.variants
        self._batches = 0
        self._second_tries_end = 0.0
        # The workers' time that shrinking may still take.
        self._shrink_credit = 0.0
        # By target, as of the last publishing.
        self._shares: dict[str, dict[str, float]] = {}
        self._has_news = False
        self._complained_of: set[str] = set()

    def run(self) -> Summary:
        published = told = 0.0
        while not self._listener.should_stop():
            self._assign()
            now = time.monotonic()
            is_done = not (self._crew.is_busy() or 0 < self._outages.seconds_of_longest() < _OUTAGE_SECONDS)
            if not self._is_searching() and (is_done or now > self._ends()):
                self._ledger.open_unseen()
                break
            for settle, result in self._crew.collect(0.25):
                settle(result)
            if self._has_news:
                self._save()
            # Writing never takes more than a twentieth of the coordinator's time.
            if now > published:
                self._publish()
                published = now + max(_PUBLISH_SECONDS, 20 * (time.monotonic() - now))
            if now > told:
                self._listener.on_progress(self._summary())
                told = now + 0.5
        self._totals.next_number = self._next_number
        self._publish()
        summary = self._summary()
        is_usable = any(member.usable(self._crew.targets()) for member in self._roster.members)
        has_worked = is_usable or summary.variants or summary.buckets or summary.hidden
        if self._totals.set_aside and not has_worked:
            first = self._totals.set_aside[0]
            raise SpvmorphError(f"no reference can be hunted with: {first['reference']}: {first['reason']}")
        return summary

    def _ends(self) -> float:
        """A hang's second try is worth nothing until it is over, so one that is under way is waited for."""
        return max(self._search_ends + self._plan.grace, self._second_tries_end if self._plan.grace else 0)

    def _is_searching(self) -> bool:
        now, plan = time.monotonic(), self._plan
        is_spent = plan.cpu_seconds is not None and self._totals.cpu_seconds - self._cpu_before >= plan.cpu_seconds
        has_given_up = plan.variants and not plan.seconds and self._outages.seconds_of_longest() > _OUTAGE_SECONDS
        if is_spent or has_given_up or (self._quota <= 0 and not self._batches):
            self._search_ends = min(self._search_ends, now)
        return now < self._search_ends

    def _assign(self) -> None:
        idle, is_searching = self._crew.idle(), self._is_searching()
        logs = {each.id for each in self._ledger.long_logs()} if idle else set()
        # The logs that are due get every worker once they need all the time that is left.
        is_behind = bool(logs and self._plan.shrink_share) and (
            self._pace.backlog_seconds(len(logs), self._crew.size()) > self._shrinking_left()
        )
        may_shrink = is_behind or self._shrink_credit > 0 or not is_searching
        wanting = self._ledger.to_shrink(not is_searching) if idle and may_shrink else []
        if is_behind:
            wanting.sort(key=lambda each: each.id not in logs)
        for worker, present in idle:
            targets = [each for each in present if not self._outages.is_paused(worker, each.name)]
            doubted = [each for each in targets if each.name in self._outages.doubted(worker)]
            if doubted:
                self._start_probe(worker, doubted)
                continue
            started = (each for each in wanting if self._start_triage(worker, each, targets, logs, is_behind))
            if entry := next(started, None):
                wanting = [each for each in wanting if each.finding.cause.key != entry.finding.cause.key]
            elif is_searching and self._quota > 0 and targets:
                self._start_batch(worker, targets)
        is_waiting = self._crew.is_busy() or self._outages.seconds_of_longest()
        if is_searching and idle and self._crew.is_settled() and not is_waiting:
            # No reference is left for any worker.
            self._search_ends = time.monotonic()
            self._assign()

    def _start_probe(self, worker: str, targets: list[TargetFacts]) -> None:
        def settle(answer: Receipt | Lost) -> None:
            result = self._result_of(answer)
            for name, message in result.outages.items() if isinstance(result, Probed) else ():
                self._outages.note(worker, name, message)

        self._crew.start(worker, Probe(targets), self._patience(0), settle)

    def _start_batch(self, worker: str, targets: list[TargetFacts]) -> None:
        plan, dice, steer = self._plan, self._dice, self._steering
        weigh = steer.reference_weight if plan.steer else (lambda name: 1.0)
        if not (member := self._roster.choose(targets, weigh, dice)):
            return
        targets = member.usable(targets)
        targets = dice.sample(targets, len(targets))
        if plan.steer:
            named = {each.name: each for each in targets}
            targets = [named[name] for name in steer.targets(list(named), dice)]
        unchecked = frozenset(each.name for each in targets if (each.name, each.version) not in member.checked)
        recipe, lead = Recipe(only=tuple(plan.only), steps=plan.steps), targets[0].name
        if plan.steer:
            if lead not in self._shares:
                self._shares[lead] = steer.shares(lead)
            recipe = recipe._replace(steps=plan.steps or steer.size(lead, dice), shares=self._shares[lead])
        donors = dice.sample(self._roster.donors, min(_BATCH_DONORS, len(self._roster.donors)))
        seeds = self._take_seeds()
        seconds = min(self._pace.batch_seconds(self._crew.size()), self._search_ends - time.monotonic())
        batch = Batch(
            member.subject or member.source, targets, unchecked, seeds, seconds, plan.generator, recipe, donors,
            self._ledger.known(), plan.timeout,
        )  # fmt: skip
        self._batches += 1
        self._crew.start(worker, batch, self._patience(seconds), partial(self._end_batch, worker, member, batch))

    def _take_seeds(self) -> range:
        count = int(min(_BATCH_SEEDS, self._quota / self._crew.size() / 2 + 1, self._quota))
        first = (self._totals.seed << 40) + self._next_number
        self._quota -= count
        self._next_number += count
        if self._next_number > self._totals.next_number:
            self._totals.next_number = self._next_number + _RESERVED_SEEDS
            self._save()
        return range(first, first + count)

    def _end_batch(self, worker: str, member: Member, batch: Batch, answer: Receipt | Lost) -> None:
        self._batches -= 1
        result = self._result_of(answer)
        if isinstance(result, Broken) and member.subject is None:
            member.unfit = f"spvmorph failed on it: {result.finding.cause.symptom}"
        if not isinstance(result, Searched):
            # A lost batch is made up for; one that breaks must not keep a counted hunt going for ever.
            self._quota += len(batch.seeds) - 1
            return
        assert isinstance(answer, Receipt)
        self._quota += len(batch.seeds) - result.seeds
        self._pace.note_batch(answer)
        self._shrink_credit += answer.seconds * self._plan.shrink_share / (1 - self._plan.shrink_share)
        member.subject, member.unfit = member.subject or result.subject, result.unfit
        member.checked |= {each[:2]: result.checked[each.name] for each in batch.targets if each.name in result.checked}
        self._totals.variants += result.variants
        self._totals.add_runs(result.runs)
        self._totals.failures += result.failures + len(result.own_faults)
        self._ledger.not_seen_again += result.not_seen_again
        self._outages.count(result.runs, result.refusals)
        for name, message in result.outages.items():
            self._outages.note(worker, name, message)
        self._steering.record(member.source.name, batch.recipe.steps, result, answer.seconds)
        for entry_id, times in result.repeats.items():
            self._ledger.repeat(entry_id, times)
        for finding, files in result.findings:
            self._ledger.file(finding, files, self._seconds())
        for finding, files in result.own_faults:
            self._ledger.file_own_fault(finding, files, self._seconds())
        self._has_news |= bool(result.findings)
        for target in result.errors.keys() - self._complained_of:
            self._complained_of.add(target)
            self._listener.on_notice(result.errors[target])

    def _target_for(self, entry: Entry, targets: list[TargetFacts]) -> TargetFacts | None:
        """The build that showed the finding, or any other if no worker has that one."""
        wanted = entry.finding.cause.target, entry.finding.version
        target = next((each for each in targets if each.name == wanted[0]), None)
        if target and target[:2] != wanted and any(each[:2] == wanted for each in self._crew.targets()):
            return None
        return target

    def _shrinking_left(self) -> float:
        """Less some time to write down what was reached."""
        return self._search_ends + 0.85 * self._plan.grace - time.monotonic()

    def _start_triage(
        self, worker: str, entry: Entry, targets: list[TargetFacts], logs: set[int], is_behind: bool
    ) -> bool:
        """`logs` are the ids of `Ledger.long_logs`."""
        target = self._target_for(entry, targets)
        seconds = min(self._pace.round_seconds(entry.finding.rounds), self._shrinking_left())
        if target is None or seconds < min(1, self._plan.grace / 2) or not seconds:
            return False
        # A first round may run into debt; later ones are longer, and wait until they are paid for.
        is_paid = self._shrink_credit >= seconds if entry.finding.rounds else self._shrink_credit > 0
        if not (is_paid or (is_behind and entry.id in logs)) and self._is_searching():
            return False
        if not entry.finding.is_sure:
            if time.monotonic() > self._search_ends + self._plan.grace / 4:
                return False
            self._second_tries_end = time.monotonic() + (PATIENCE + 3) * entry.finding.timeout
        known = self._ledger.known() if entry.state == WAITING else []
        # Without a symptom, the reduced module is what tells a finding from others.
        stops_at_log = entry.id in logs and len(logs) > 1 and bool(entry.finding.cause.symptom or is_behind)
        self._shrink_credit -= seconds
        self._ledger.in_hand.add(entry.id)

        def settle(answer: Receipt | Lost) -> None:
            self._ledger.in_hand.discard(entry.id)
            spent = answer.seconds if isinstance(answer, Receipt) else seconds
            self._shrink_credit += seconds - spent
            self._steering.charge(entry.finding, spent)
            if not isinstance(result := self._result_of(answer), Triaged):
                self._ledger.give_up(entry)
            elif result.outage:
                self._outages.note(worker, entry.finding.cause.target, result.outage)
            else:
                self._totals.failures += len(result.own_faults) - (result.is_ours and entry.state == WAITING)
                for finding, files in result.own_faults:
                    self._ledger.file_own_fault(finding, files, self._seconds())
                self._ledger.take_in(entry, result, spent)
            if stops_at_log:
                self._pace.note_log(spent, entry.finding.shrunk)
            self._has_news = True

        task = Triage(entry.finding, self._store.files(entry), target, known, seconds, stops_at_log)
        self._crew.start(worker, task, self._patience(seconds), settle)
        return True

    def _patience(self, seconds: float) -> float:
        return seconds + 10 * PATIENCE * self._plan.timeout + _STUCK_SECONDS

    def _result_of(self, answer: Receipt | Lost) -> object:
        if isinstance(answer, Lost):
            self._listener.on_notice(answer.reason)
            return None
        self._totals.add_cpu(answer.cpu_seconds)
        for target, message in answer.lapses.items():
            self._outages.note_lapse(target, message)
        if isinstance(answer.result, Broken):
            self._totals.failures += 1
            self._ledger.file_own_fault(*answer.result, self._seconds())
        return answer.result

    def _on_bucket(self, bucket: Entry) -> None:
        if not self._ledger.is_hidden(bucket):
            self._steering.credit(bucket.finding)
            self._listener.on_bucket(bucket)

    def _on_repeat(self, bucket: Entry, times: int) -> None:
        self._steering.blame(bucket.finding, times)

    def _seconds(self) -> float:
        return self._seconds_before + time.monotonic() - self._started

    def _save(self) -> None:
        mark, self._cpu_mark = self._cpu_mark, time.process_time()
        self._totals.add_cpu({OTHER: self._cpu_mark - mark})
        self._totals.seconds = self._seconds()
        self._ledger.flush()
        self._store.set_note("totals", self._totals.to_json())
        self._store.set_note("steering", self._steering.to_json())
        self._store.commit()
        self._has_news = False

    def _publish(self) -> None:
        totals, buckets = self._totals, self._ledger.buckets()
        totals.seconds, totals.set_aside = self._seconds(), self._roster.set_aside()
        passed = {name for member in self._roster.members for (name, _), reason in member.checked.items() if not reason}
        totals.untested = self._outages.troubles(passed)
        totals.versions |= {each.name: each.version for each in self._crew.targets()}
        totals.sample(sum(each.count for each in buckets), len(buckets))
        self._steering.count_kinds(each.finding.cause.kinds for each in buckets)
        self._shares.clear()
        self._save()
        publish(self._store, self._ledger, totals)

    def _summary(self) -> Summary:
        ledger, seconds = self._ledger, time.monotonic() - self._started
        names = list(dict.fromkeys(each.name for each in self._crew.targets()))
        troubles = self._totals.untested
        # Of targets that nobody named, some may well not suit the references.
        is_fatal = self._plan.targets or troubles.keys() >= set(names)
        errors = [f"{name} {text}" for name, text in troubles.items() if is_fatal or text.startswith("is out")]
        return Summary(
            self._totals, ledger.buckets(), ledger.buckets(hidden=True), len(ledger.waiting()),
            len(ledger.having(WAITING)) - len(ledger.waiting()), ledger.own_faults(),
            names, self._crew.size(), seconds, self._totals.variants - self._variants_before, self._is_searching(),
            errors, ledger.not_seen_again,
        )  # fmt: skip
