"""Workers, and those of this machine."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Collection
from multiprocessing.connection import wait
from typing import NamedTuple, Protocol

from spvmorph.errors import SpvmorphError
from spvmorph.processes.child import call_by_name
from spvmorph.processes.groups import require_groups
from spvmorph.processes.server import Server
from spvmorph.processes.supervisor import StoppedError

# Called by name, so that the coordinator imports none of its code.
WORKER = "spvmorph.hunt.workers.worker"


class Lost(NamedTuple):
    """What comes back from a worker that ended before its task did."""

    reason: str


class Pool(Protocol):
    """Each worker does one task at a time. Tasks and results are pickles, which `worker.work` takes and gives."""

    def workers(self) -> Collection[str]:
        """The names of the workers there are now."""

    def submit(self, worker: str, task: bytes) -> None: ...

    def collect(self, timeout: float) -> list[tuple[str, bytes | Lost]]:
        """Wait for any result, and give all that there are."""

    def abandon(self, worker: str) -> None:
        """Give up on a worker that is stuck. Nothing more comes from it."""

    def close(self) -> None: ...


class LocalPool:
    def __init__(self, jobs: int | None) -> None:
        require_groups("hunting on this machine")
        self._numbers = itertools.count(1)
        self._servers: dict[str, Server] = {}
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        for _ in range(jobs or cores or 1):
            self._start()

    def workers(self) -> Collection[str]:
        return self._servers.keys()

    def submit(self, worker: str, task: bytes) -> None:
        self._servers[worker].send(call_by_name, f"{WORKER}:work_alone", task)

    def collect(self, timeout: float) -> list[tuple[str, bytes | Lost]]:
        ready = wait([each.connection for each in self._servers.values()], timeout)
        return [(name, self._answer(name)) for name, each in list(self._servers.items()) if each.connection in ready]

    def abandon(self, worker: str) -> None:
        self._servers.pop(worker).stop()
        self._start()

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].stop()

    def _start(self) -> None:
        # Each of its targets has a cap on memory of its own.
        self._servers[f"worker {next(self._numbers)}"] = server = Server(0, captures=False)
        server.start()

    def _answer(self, worker: str) -> bytes | Lost:
        try:
            return bytes(self._servers[worker].receive(math.inf))
        except StoppedError as stopped:
            self.abandon(worker)
            return Lost(f"a worker ended with status {stopped.status}")
        except (SpvmorphError, RuntimeError) as error:
            return Lost(str(error))
