"""Workers, and those of this machine."""

from __future__ import annotations

import gc
import itertools
import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Collection
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple, Protocol

from spvmorph.files import blaming
from spvmorph.toolchain.processes import end_group, require_groups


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


class _Process(NamedTuple):
    process: BaseProcess
    pipe: Connection
    scratch: str


class LocalPool:
    def __init__(self, jobs: int | None) -> None:
        require_groups("hunting on this machine")
        self._numbers = itertools.count(1)
        self._processes: dict[str, _Process] = {}
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        for _ in range(jobs or cores or 1):
            self._start()

    def workers(self) -> Collection[str]:
        return self._processes.keys()

    def submit(self, worker: str, task: bytes) -> None:
        # If it has died, `collect` says so.
        with suppress(OSError):
            self._processes[worker].pipe.send_bytes(task)

    def collect(self, timeout: float) -> list[tuple[str, bytes | Lost]]:
        ready = wait([each.pipe for each in self._processes.values()], timeout)
        results: list[tuple[str, bytes | Lost]] = []
        for name, (process, pipe, _) in list(self._processes.items()):
            if pipe in ready:
                try:
                    results.append((name, pipe.recv_bytes()))
                except (EOFError, OSError):
                    self.abandon(name)
                    results.append((name, Lost(f"a worker ended with status {process.exitcode}")))
        return results

    def abandon(self, worker: str) -> None:
        _end(self._processes.pop(worker))
        self._start()

    def close(self) -> None:
        while self._processes:
            _end(self._processes.popitem()[1])

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        # Starting this helper would unblock Ctrl-C below.
        resource_tracker.ensure_running()
        ours, theirs = context.Pipe()
        with blaming("the folder for temporary files"):
            scratch = tempfile.mkdtemp(prefix="spvmorph-")
        process = context.Process(target=_serve, args=(theirs, scratch), daemon=True)
        # Until it has left our session, Ctrl-C would reach it too, and it would print a traceback.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()
        self._processes[f"worker {next(self._numbers)}"] = _Process(process, ours, scratch)


def _end(worker: _Process) -> None:
    assert worker.process.pid
    end_group(worker.process.pid)
    # One that has only just started leads no group yet.
    worker.process.kill()
    worker.process.join()
    worker.pipe.close()
    shutil.rmtree(worker.scratch, ignore_errors=True)


def _serve(pipe: Connection, scratch: str) -> None:
    # Out of the terminal's reach: Ctrl-C would end a compiler, and that would look like a crash.
    os.setsid()
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    tempfile.tempdir = scratch
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    def leave() -> None:
        shutil.rmtree(scratch, ignore_errors=True)
        end_group(os.getpid())

    def leave_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        leave()

    threading.Thread(target=leave_with_parent, daemon=True).start()
    from spvmorph.hunt.worker import work

    # Steps make many small objects that stay in use, and looking through them often is wasted time.
    gc.freeze()
    gc.set_threshold(100_000, 5, 5)

    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send_bytes(work(pipe.recv_bytes()))
    leave()
