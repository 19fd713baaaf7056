"""The coordinator's loop: it gives each idle worker a task, and takes in the results."""

from __future__ import annotations

import time
import uuid
from contextlib import closing
from functools import partial
from random import Random

from spvmorph import plugins
from spvmorph.corpus.avoidance import avoided_forms
from spvmorph.corpus.references import Corpus, Member, Reading
from spvmorph.errors import InputError, SpvmorphError
from spvmorph.generate.variant import Recipe
from spvmorph.hunt.budget import Budget
from spvmorph.hunt.dispatcher import Dispatcher
from spvmorph.hunt.folder import HuntFolder
from spvmorph.hunt.outages import Outages
from spvmorph.hunt.plan import Plan
from spvmorph.hunt.progress import Listener, Summary
from spvmorph.hunt.surveys import Surveys
from spvmorph.hunt.tasks import (
    Batch,
    BatchResult,
    Broken,
    Probe,
    ProbeResult,
    Reply,
    SurveyResult,
    Triage,
    WorkerTarget,
)
from spvmorph.hunt.workers.pool import LocalPool, Lost, Pool
from spvmorph.report.exporters import exporters
from spvmorph.report.publish import clear_drafts
from spvmorph.transforms.builder import Freedom
from spvmorph.transforms.step import all_kinds
from spvmorph.triage.baseline import read_baseline
from spvmorph.triage.buckets import MOST_ROUNDS
from spvmorph.triage.finding import PATIENCE, Known, Round, Triaged
from spvmorph.triage.known import read_known
from spvmorph.triage.queue import TriageQueue
from spvmorph.triage.store import WAITING, Entry, Store

_BATCH_DONORS = 8
_PUBLISH_SECONDS = 3.0
# Beyond all the time-outs that a task may sit through, it is stuck in our own code.
_STUCK_SECONDS = 300
# A hunt with no time limit, only a count of variants, waits so long for a target that is out of service.
_OUTAGE_SECONDS = 60


def hunt(plan: Plan, listener: Listener | None = None) -> Summary:
    """Run a hunt in `plan.out`, or go on with the one that is there. Raises SpvmorphError."""
    listener = listener or Listener()
    known = read_known(plan.known) if plan.known else []
    # A plug-in that is at fault is named now, and not by each worker.
    if plugins.installed("kinds"):
        all_kinds()
    exporters()
    if mine := next((each for each in plan.baselines if each.resolve() == plan.out.resolve()), None):
        raise InputError(mine, "a hunt cannot be its own baseline")
    baselines = [read_baseline(each) for each in plan.baselines]
    reading = Reading(plan.job, plan.entry_point, plan.target_env, tuple(plan.includes), tuple(plan.defines))
    corpus = Corpus(plan.references, plan.donors, plan.out, reading, listener.on_notice)
    with closing(_open_pool(plan, name := uuid.uuid4().hex)) as pool:
        workers = Dispatcher(pool, plan, name, listener.on_notice)
        workers.wait_for_targets(listener.should_stop)
        with Store(plan.out, create=not plan.finishes) as store:
            clear_drafts(plan.out)
            if not plan.finishes:
                store.set_note("known", known)
                store.set_note("against", workers.against)
            return _Loop(plan, corpus, workers, HuntFolder(store, listener.on_bucket, baselines), listener).run()


def _open_pool(plan: Plan, name: str) -> Pool:
    if plan.scheduler is None:
        return LocalPool(plan.jobs)
    from spvmorph.hunt.workers.cluster import DaskPool

    return DaskPool(plan.scheduler, name)


class _Loop:
    def __init__(self, plan: Plan, corpus: Corpus, workers: Dispatcher, folder: HuntFolder, listener: Listener) -> None:
        self._plan, self._corpus, self._workers, self._folder, self._listener = plan, corpus, workers, folder, listener
        self._buckets, self._totals, self._steering = folder.buckets, folder.totals, folder.steering
        self._queue, self._outages = TriageQueue(folder.buckets, plan.only_bucket), Outages(listener.on_notice)
        self._surveys = Surveys(folder.buckets)
        for entry in self._queue.unfinished() if plan.finishes else ():
            entry.finding = entry.finding.after_rounds(min(0, MOST_ROUNDS - 2 - entry.finding.progress.rounds))
        self._budget = Budget(plan, corpus.size)
        if plan.seed is not None:
            self._totals.seed = plan.seed
        if not plan.finishes:
            self._totals.references = corpus.size
        self._totals.is_running = True
        self._random = Random(f"{self._totals.seed} {folder.next_number}")
        self._started, self._variants_before, self._cpu_before = (
            time.monotonic(),
            self._totals.variants,
            self._totals.cpu_seconds,
        )
        # By target, as of the last publishing.
        self._shares: dict[str, dict[str, float]] = {}
        self._has_news = False
        self._complained_of: set[str] = set()

    def run(self) -> Summary:
        published = told = 0.0
        while not self._listener.should_stop():
            self._assign()
            now = time.monotonic()
            is_done = not (self._workers.is_busy() or 0 < self._outages.seconds_of_longest() < _OUTAGE_SECONDS)
            if not self._is_searching() and (is_done or self._budget.is_over(bool(self._queue.backlog()))):
                self._buckets.open_unseen()
                break
            for callback, result in self._workers.collect(0.25):
                callback(result)
            if self._has_news:
                self._folder.save()
                self._has_news = False
            # Writing never takes more than a twentieth of the coordinator's time.
            if now > published:
                self._publish()
                published = now + max(_PUBLISH_SECONDS, 20 * (time.monotonic() - now))
            if now > told:
                self._listener.on_progress(self._summary())
                told = now + 0.5
        self._totals.next_number, self._totals.is_running = self._folder.next_number, False
        self._publish()
        summary = self._summary()
        is_usable = any(member.suits(each.build) for each in self._workers.targets() for member in self._corpus.members)
        if self._totals.set_aside and not (
            self._plan.finishes or is_usable or summary.variants or summary.buckets or summary.hidden
        ):
            first = self._totals.set_aside[0]
            raise SpvmorphError(f"no reference can be hunted with: {first['reference']}: {first['reason']}")
        return summary

    def _is_searching(self) -> bool:
        plan = self._plan
        is_spent = plan.cpu_seconds is not None and self._totals.cpu_seconds - self._cpu_before >= plan.cpu_seconds
        has_given_up = plan.variants and not plan.seconds and self._outages.seconds_of_longest() > _OUTAGE_SECONDS
        if is_spent or has_given_up or self._budget.has_no_variants():
            self._budget.end_search()
        return self._budget.is_searching()

    def _assign(self) -> None:
        idle, is_searching = self._workers.idle(), self._is_searching()
        backlog = self._queue.backlog() if idle else []
        is_behind = self._budget.is_behind([each.finding for each in backlog], self._workers.size())
        urgent = {each.id for each in backlog} if is_behind or not is_searching else set()
        may_shrink = urgent or self._budget.shrink_seconds > 0 or not is_searching
        wanting = sorted(
            self._queue.to_shrink() if idle and may_shrink else [], key=lambda each: each[0].id not in urgent
        )
        for worker, present in idle:
            targets = [each for each in present if not self._outages.is_paused(worker, each.name)]
            searched = [each for each in targets if not (each.is_older or self._surveys.holds_up(each))]
            started = (
                each
                for each, is_stale in wanting
                if self._start_triage(worker, each, targets, each.id in urgent, is_stale)
            )
            if doubted := [each for each in targets if each.name in self._outages.doubted(worker)]:
                self._workers.start(worker, Probe(doubted), self._patience(0), partial(self._end_probe, worker))
            elif survey := self._surveys.take(worker, targets):
                self._workers.start(worker, survey, self._patience(0), partial(self._end_survey, worker, survey.target))
            elif entry := next(started, None):
                wanting = [each for each in wanting if each[0].finding.cause.key != entry.finding.cause.key]
            elif is_searching and self._budget.variants > 0 and searched:
                self._start_batch(worker, searched)
        is_waiting = self._workers.is_busy() or self._outages.seconds_of_longest()
        if is_searching and idle and self._workers.has_all_lists() and not is_waiting:
            # No reference is left for any worker.
            self._budget.end_search()
            self._assign()

    def _end_probe(self, worker: str, answer: Reply | Lost) -> None:
        result = self._result_of(answer)
        for name, message in result.outages.items() if isinstance(result, ProbeResult) else ():
            self._outages.note(worker, name, message)

    def _end_survey(self, worker: str, target: WorkerTarget, answer: Reply | Lost) -> None:
        result = self._result_of(answer)
        sightings, outage = result if isinstance(result, SurveyResult) else ({}, "")
        if outage:
            self._outages.note(worker, target.name, outage)
        self._surveys.take_in(worker, sightings, [each.name for each in self._workers.targets()], again=bool(outage))
        self._has_news = True

    def _known_on(self, names: set[str]) -> list[Known]:
        return [each for each in self._buckets.known() if each.cause.target in names]

    def _start_batch(self, worker: str, targets: list[WorkerTarget]) -> None:
        plan, random, steering = self._plan, self._random, self._steering
        weigh = steering.reference_weight if plan.steer else (lambda name: 1.0)
        if not (member := self._corpus.choose([each.build for each in targets], weigh, random)):
            return
        if not (targets := [each for each in targets if member.suits(each.build)]):
            return
        targets, recipe = random.sample(targets, len(targets)), Recipe(only=tuple(plan.only), steps=plan.steps)
        if plan.steer:
            named = {each.name: each for each in targets}
            targets = [named[name] for name in steering.targets(list(named), random)]
            if (lead := targets[0].name) not in self._shares:
                self._shares[lead] = steering.shares(lead)
            recipe = recipe._replace(steps=plan.steps or steering.size(lead, random), shares=self._shares[lead])
        known = self._known_on({each.name for each in targets})
        avoided = frozenset(plan.skip)
        # With few kinds to choose from, avoiding one could leave no step at all.
        if plan.steer and not plan.only:
            blames = [self._buckets.root_of(self._buckets.entries[each.entry]).bug.blames for each in known]
            avoided |= avoided_forms(blames, self._totals.variants, random)
        recipe = recipe._replace(freedom=Freedom(avoided_forms=avoided))
        unchecked = frozenset(each.name for each in targets if each.build not in member.checked)
        donors = random.sample(self._corpus.donors, min(_BATCH_DONORS, len(self._corpus.donors)))
        count, seconds = self._budget.take_batch(self._workers.size())
        batch = Batch(
            member.prepared or member.source, targets, unchecked, self._folder.take_seeds(count), seconds,
            plan.generator, recipe, donors, known, plan.timeout,
        )  # fmt: skip
        self._workers.start(worker, batch, self._patience(seconds), partial(self._end_batch, worker, member, batch))

    def _end_batch(self, worker: str, member: Member, batch: Batch, answer: Reply | Lost) -> None:
        result = self._result_of(answer)
        if isinstance(result, Broken) and member.prepared is None:
            member.unfit = f"spvmorph failed on it: {result.finding.cause.symptom}"
        if isinstance(answer, Lost) or not isinstance(result, BatchResult):
            # A lost batch is made up for; one that breaks must not keep a counted hunt going for ever.
            self._budget.end_batch(len(batch.seeds) - 1, None)
            return
        self._budget.end_batch(len(batch.seeds) - result.seeds, answer)
        member.prepared, member.unfit = member.prepared or result.prepared, result.unfit
        member.checked |= {
            each.build: result.checked[each.name] for each in batch.targets if each.name in result.checked
        }
        self._outages.count(result.runs, result.refusals)
        for name, message in result.outages.items():
            self._outages.note(worker, name, message)
        self._steering.record(member.source.name, batch.recipe.steps, result, answer.seconds)
        self._folder.add_batch(result)
        self._has_news |= bool(result.findings)
        for target in result.errors.keys() - self._complained_of:
            self._complained_of.add(target)
            self._listener.on_notice(result.errors[target])

    def _start_triage(
        self, worker: str, entry: Entry, targets: list[WorkerTarget], is_urgent: bool, is_stale: bool
    ) -> bool:
        finding = entry.finding
        # The build that showed the finding, or any other if no worker has that one.
        build = finding.cause.target, finding.evidence.version
        target = next(
            (each for each in targets if each.name == build[0] or each.recorded.spec == finding.evidence.spec), None
        )
        if not target or (target.build != build and any(each.build == build for each in self._workers.targets())):
            return False
        if self._surveys.holds_up(target) or not (seconds := self._budget.take_round(finding, is_urgent, is_stale)):
            return False
        known = [each for each in self._known_on({finding.cause.target}) if each.entry != entry.id]
        work = Round(finding, self._folder.store.files(entry), known, seconds, entry.state == WAITING)
        self._buckets.in_progress.add(entry.id)
        callback = partial(self._end_triage, worker, entry, work, is_stale)
        self._workers.start(worker, Triage(work, target), self._patience(seconds), callback)
        return True

    def _end_triage(self, worker: str, entry: Entry, work: Round, is_stale: bool, answer: Reply | Lost) -> None:
        self._buckets.in_progress.discard(entry.id)
        spent, is_new = answer.seconds if isinstance(answer, Reply) else work.seconds, False
        self._steering.charge(entry.finding, spent)
        if not isinstance(result := self._result_of(answer), Triaged):
            self._buckets.give_up(entry)
        elif result.outage:
            self._outages.note(worker, entry.finding.cause.target, result.outage)
        else:
            # A finding that proves to be our fault has been counted already.
            self._totals.failures -= result.is_ours and entry.state == WAITING
            self._folder.add_own_faults(result.own_faults)
            is_new = self._queue.take_in(entry, result)
        self._budget.end_round(work.seconds, spent, entry.finding, is_stale, is_new)
        self._has_news = True

    def _patience(self, seconds: float) -> float:
        return seconds + 10 * PATIENCE * self._plan.timeout + _STUCK_SECONDS

    def _result_of(self, answer: Reply | Lost) -> object:
        if isinstance(answer, Lost):
            self._listener.on_notice(answer.reason)
            return None
        self._totals.add_cpu(answer.cpu_seconds)
        for target, message in answer.past_outages.items():
            self._outages.note_past(target, message)
        if isinstance(answer.result, Broken):
            self._folder.add_own_faults([answer.result])
        return answer.result

    def _publish(self) -> None:
        passed = {name for member in self._corpus.members for (name, _), reason in member.checked.items() if not reason}
        self._totals.untested = self._outages.troubles(passed)
        if not self._plan.finishes:
            self._totals.set_aside, self._totals.references = self._corpus.set_aside(), self._corpus.size
        self._totals.versions |= dict(each.build for each in self._workers.targets())
        self._shares.clear()
        self._folder.publish(self._plan.junit)

    def _summary(self) -> Summary:
        buckets, seconds = self._buckets, time.monotonic() - self._started
        names = list(dict.fromkeys(each.name for each in self._workers.targets() if not each.is_older))
        troubles = self._totals.untested
        # Of targets that nobody named, some may well not suit the references.
        is_fatal = self._plan.targets or troubles.keys() >= set(names)
        errors = [f"{name} {text}" for name, text in troubles.items() if is_fatal or text.startswith("is out")]
        return Summary(
            self._totals, buckets.opened(), buckets.opened(hidden=True), len(buckets.waiting()),
            len(buckets.having(WAITING)) - len(buckets.waiting()), buckets.own_faults(),
            names, self._workers.size(), seconds, self._totals.variants - self._variants_before, self._is_searching(),
            errors, buckets.not_seen_again, buckets.fixed(),
        )  # fmt: skip
