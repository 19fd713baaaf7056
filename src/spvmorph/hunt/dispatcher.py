"""The workers of a pool: which targets each has, and what each is doing."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from spvmorph import __version__, plugins
from spvmorph.errors import SpvmorphError
from spvmorph.hunt.plan import Plan
from spvmorph.hunt.tasks import Broken, ListTargets, Reply, Request, TargetList, TargetSpec, Task, WorkerTarget
from spvmorph.hunt.workers.pool import Lost, Pool
from spvmorph.targets.description import describe
from spvmorph.targets.projects import release_of
from spvmorph.triage.trust import remember

# Is given what became of a task.
Callback = Callable[[Reply | Lost], None]

_LISTING_SECONDS = 120


class _Assignment(NamedTuple):
    callback: Callback
    overdue: float
    lists_targets: bool


class Dispatcher:
    def __init__(self, pool: Pool, plan: Plan, hunt: str, notify: Callable[[str], None]) -> None:
        self._pool = pool
        self._hunt = hunt
        self._notify = notify
        self._kinds = frozenset(plugins.installed("kinds"))
        self._is_local = plan.scheduler is None
        self.against = describe(plan.against).spec if plan.against else ""
        settings = TargetSpec("", tuple(plan.environment.items()), plan.passes, self.against)
        # A target file is read here, since workers need not share our files.
        specs = dict.fromkeys(describe(spec).spec for spec in plan.targets)
        self._listing = ListTargets([settings._replace(spec=spec) for spec in specs], settings)
        self._targets: dict[str, list[WorkerTarget]] = {}
        self._assignments: dict[str, _Assignment] = {}
        # Why some worker lacks a target, by spec; or lacks them all, under "".
        self._missing: dict[str, str] = {}

    def wait_for_targets(self, should_stop: Callable[[], bool]) -> None:
        """Wait until each target has a worker. Raises if one has none, though all the workers have answered."""
        if not self._pool.workers():
            self._notify("waiting for the scheduler to have a worker")
        while not should_stop():
            self.idle()
            for callback, answer in self.collect(0.1):
                callback(answer)
            found = {each.spec.spec for each in self.targets()}
            lacking = [each.spec for each in self._listing.specs if each.spec not in found]
            if found and not lacking:
                if self._listing.settings.passes is not None and not any(each.has_passes for each in self.targets()):
                    raise SpvmorphError("--passes needs a target that has passes, such as spirv-opt")
                return
            if self._is_local and "" in self._missing:
                raise SpvmorphError(self._missing[""])
            if self._targets and self._targets.keys() >= set(self._pool.workers()):
                default = "no target is installed: `spvmorph targets` says how to get some"
                reason = self._missing.get(lacking[0] if lacking else "") or self._missing.get("", default)
                raise SpvmorphError(reason if self._is_local else f"no worker can run the hunt: {reason}")

    def size(self) -> int:
        return max(1, len(self._pool.workers()))

    def targets(self) -> list[WorkerTarget]:
        """Each build of each target that some worker has."""
        return list({each.build: each for targets in self._targets.values() for each in targets}.values())

    def is_busy(self) -> bool:
        return any(not assignment.lists_targets for assignment in self._assignments.values())

    def has_all_lists(self) -> bool:
        """Whether every worker has said what it has, and one has something."""
        return any(self._targets.values()) and not any(
            assignment.lists_targets for assignment in self._assignments.values()
        )

    def idle(self) -> list[tuple[str, list[WorkerTarget]]]:
        """The workers that can take a task, with their targets. Newcomers are first asked what they have."""
        workers = self._pool.workers()
        for gone in self._targets.keys() - workers:
            del self._targets[gone]
        free = [worker for worker in workers if worker not in self._assignments]
        for worker in free:
            if worker not in self._targets:
                self.start(worker, self._listing, _LISTING_SECONDS, partial(self._take_in_targets, worker))
        return [(worker, self._targets[worker]) for worker in free if self._targets.get(worker)]

    def start(self, worker: str, task: Task, patience: float, callback: Callback) -> None:
        self._assignments[worker] = _Assignment(callback, time.monotonic() + patience, isinstance(task, ListTargets))
        self._pool.submit(worker, pickle.dumps(Request(self._hunt, __version__, self._kinds, task)))

    def collect(self, timeout: float) -> Iterator[tuple[Callback, Reply | Lost]]:
        for worker, answer in self._pool.collect(timeout):
            if assignment := self._assignments.pop(worker, None):
                yield assignment.callback, answer if isinstance(answer, Lost) else pickle.loads(answer)
        now = time.monotonic()
        for worker in [worker for worker, assignment in self._assignments.items() if assignment.overdue < now]:
            self._pool.abandon(worker)
            yield self._assignments.pop(worker).callback, Lost(f"{worker} was stuck, and has been given up")

    def _take_in_targets(self, worker: str, answer: Reply | Lost) -> None:
        result = answer.result if isinstance(answer, Reply) else answer
        self._targets[worker] = []
        if isinstance(result, TargetList):
            names = [each.name for each in result.targets]
            if twice := next((name for name in names if names.count(name) > 1), None):
                raise SpvmorphError(f"two of the targets are called {twice}")
            self._targets[worker] = list(result.targets if self._listing.specs else _with_ages(result.targets))
            self._missing |= result.missing
            for each in result.targets:
                remember(each.recorded.spec, each.recorded.environment)
            if self.against:
                remember(self.against, ())
            return
        assert isinstance(result, Lost | Broken)
        reason = (
            result.reason
            if isinstance(result, Lost)
            else f"{result.finding.cause.symptom}: {result.finding.evidence.message}"
        )
        self._missing[""] = f"{worker} cannot start: {reason}"
        if not self._is_local:
            self._notify(self._missing[""])


def _with_ages(targets: Sequence[WorkerTarget]) -> Iterator[WorkerTarget]:
    """Of two releases of one compiler, the bugs of the newer are the ones worth finding."""
    for each in targets:
        releases = [release_of(other.version) for other in targets if other.component == each.component]
        yield each._replace(is_older=() < release_of(each.version) < max(releases))
