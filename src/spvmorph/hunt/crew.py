"""The workers of a pool: which targets each has, and what each is doing."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from spvmorph import __version__
from spvmorph.errors import SpvmorphError
from spvmorph.hunt.plan import Plan
from spvmorph.hunt.pool import Lost, Pool
from spvmorph.hunt.tasks import Broken, Order, Receipt, Survey, Surveyed, TargetFacts, TargetSpec, Task
from spvmorph.hunt.trust import remember
from spvmorph.targets.description import describe

# Is given what became of a task.
Settle = Callable[[Receipt | Lost], None]

_SURVEY_SECONDS = 120


class _Duty(NamedTuple):
    settle: Settle
    overdue: float
    is_survey: bool


class Crew:
    def __init__(self, pool: Pool, plan: Plan, hunt: str, notify: Callable[[str], None]) -> None:
        self._pool = pool
        self._hunt = hunt
        self._notify = notify
        self._is_local = plan.scheduler is None
        environment = tuple(plan.environment.items())
        # A target file is read here, since workers need not share our files.
        specs = dict.fromkeys(describe(spec).spec for spec in plan.targets)
        self._survey = Survey([TargetSpec(spec, environment) for spec in specs], environment)
        self._targets: dict[str, list[TargetFacts]] = {}
        self._duties: dict[str, _Duty] = {}
        # Why some worker lacks a target, by spec; or lacks them all, under "".
        self._missing: dict[str, str] = {}

    def muster(self, should_stop: Callable[[], bool]) -> None:
        """Wait until each target has a worker. Raises if one has none, though all the workers have answered."""
        if not self._pool.workers():
            self._notify("waiting for the scheduler to have a worker")
        while not should_stop():
            self.idle()
            for settle, answer in self.collect(0.1):
                settle(answer)
            found = {each.spec.spec for each in self.targets()}
            lacking = [each.spec for each in self._survey.specs if each.spec not in found]
            if found and not lacking:
                return
            if self._is_local and "" in self._missing:
                raise SpvmorphError(self._missing[""])
            if self._targets and self._targets.keys() >= set(self._pool.workers()):
                default = "no target is installed: `spvmorph targets` says how to get some"
                reason = self._missing.get(lacking[0] if lacking else "") or self._missing.get("", default)
                raise SpvmorphError(reason if self._is_local else f"no worker can run the hunt: {reason}")

    def size(self) -> int:
        return max(1, len(self._pool.workers()))

    def targets(self) -> list[TargetFacts]:
        """Each build of each target that some worker has."""
        return list({each[:2]: each for targets in self._targets.values() for each in targets}.values())

    def is_busy(self) -> bool:
        return any(not duty.is_survey for duty in self._duties.values())

    def is_settled(self) -> bool:
        """Whether every worker has said what it has, and one has something."""
        return any(self._targets.values()) and not any(duty.is_survey for duty in self._duties.values())

    def idle(self) -> list[tuple[str, list[TargetFacts]]]:
        """The workers that can take a task, with their targets. Newcomers are first asked what they have."""
        workers = self._pool.workers()
        for gone in self._targets.keys() - workers:
            del self._targets[gone]
        free = [worker for worker in workers if worker not in self._duties]
        for worker in free:
            if worker not in self._targets:
                self.start(worker, self._survey, _SURVEY_SECONDS, partial(self._take_in_survey, worker))
        return [(worker, self._targets[worker]) for worker in free if self._targets.get(worker)]

    def start(self, worker: str, task: Task, patience: float, settle: Settle) -> None:
        self._duties[worker] = _Duty(settle, time.monotonic() + patience, isinstance(task, Survey))
        self._pool.submit(worker, pickle.dumps(Order(self._hunt, __version__, task)))

    def collect(self, timeout: float) -> Iterator[tuple[Settle, Receipt | Lost]]:
        for worker, answer in self._pool.collect(timeout):
            if duty := self._duties.pop(worker, None):
                yield duty.settle, answer if isinstance(answer, Lost) else pickle.loads(answer)
        now = time.monotonic()
        for worker in [worker for worker, duty in self._duties.items() if duty.overdue < now]:
            self._pool.abandon(worker)
            yield self._duties.pop(worker).settle, Lost(f"{worker} was stuck, and has been given up")

    def _take_in_survey(self, worker: str, answer: Receipt | Lost) -> None:
        result = answer.result if isinstance(answer, Receipt) else answer
        self._targets[worker] = []
        if isinstance(result, Surveyed):
            names = [each.name for each in result.targets]
            if twice := next((name for name in names if names.count(name) > 1), None):
                raise SpvmorphError(f"two of the targets are called {twice}")
            self._targets[worker] = list(result.targets)
            self._missing |= result.missing
            for each in result.targets:
                remember(*each.recorded)
            return
        assert isinstance(result, Lost | Broken)
        reason = (
            result.reason if isinstance(result, Lost) else f"{result.finding.cause.symptom}: {result.finding.message}"
        )
        self._missing[""] = f"{worker} cannot start: {reason}"
        if not self._is_local:
            self._notify(self._missing[""])
