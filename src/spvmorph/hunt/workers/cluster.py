"""Workers of a Dask cluster. They may come and go, and share no files with us."""

from __future__ import annotations

import logging
import queue
import time
import uuid
from asyncio import CancelledError
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from spvmorph.errors import MissingToolError, SpvmorphError
from spvmorph.hunt.workers.pool import WORKER, Lost
from spvmorph.processes.child import call_by_name

_CONNECT_SECONDS = 15
_LIST_SECONDS = 2.0


class DaskPool:
    """Each thread of a Dask worker is one of our workers. Tasks are pinned, because machines differ in targets."""

    def __init__(self, address: str, hunt: str) -> None:
        try:
            import distributed
        except ImportError:
            raise MissingToolError("--scheduler needs Dask: run `pip install 'spvmorph[cluster]'`") from None
        self._address = address
        self._hunt = hunt
        # Its tracebacks would tear the progress display; what matters is told through `Lost`.
        for name in ("distributed", "distributed.client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._dask: Any = distributed
        # A client that failed to connect would try to close itself later, for 30 s and with a traceback.
        client = type("Client", (distributed.Client,), {"__del__": lambda _: None})
        try:
            self._client = client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise SpvmorphError(f"{address}: cannot reach a Dask scheduler there: {error}") from None
        self._addresses: dict[str, str] = {}
        self._abandoned: set[str] = set()
        self._futures: dict[str, Any] = {}
        self._done: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._listed = 0.0
        self._list_workers()

    def workers(self) -> Collection[str]:
        return self._addresses.keys()

    def submit(self, worker: str, task: bytes) -> None:
        key = f"spvmorph-{uuid.uuid4().hex}"
        with self._expecting_scheduler():
            future = self._client.submit(
                call_by_name, f"{WORKER}:work", task, key=key, workers=[self._addresses[worker]]
            )
        self._futures[worker] = future
        future.add_done_callback(lambda done: self._done.put((worker, done)))

    def collect(self, timeout: float) -> list[tuple[str, bytes | Lost]]:
        done = []
        with suppress(queue.Empty):
            done.append(self._done.get(timeout=timeout))
            while True:
                done.append(self._done.get_nowait())
        if time.monotonic() > self._listed + _LIST_SECONDS:
            self._list_workers()
        results: list[tuple[str, bytes | Lost]] = []
        for worker, future in done:
            if self._futures.get(worker) is future:
                results.append((worker, _result_of(self._futures.pop(worker))))
        for worker in self._futures.keys() - self._addresses.keys():
            with self._expecting_scheduler():
                self._futures.pop(worker).cancel()
            results.append((worker, Lost(f"{worker} has left")))
        return results

    def abandon(self, worker: str) -> None:
        self._abandoned.add(worker)
        self._addresses.pop(worker, None)
        if future := self._futures.pop(worker, None):
            with self._expecting_scheduler():
                future.cancel()

    def close(self) -> None:
        self._futures.clear()
        # The cluster outlives the hunt, but the drivers that its workers started for us should not.
        with suppress(SpvmorphError), self._expecting_scheduler():
            for address in set(self._addresses.values()):
                self._dask.fire_and_forget(
                    self._client.submit(call_by_name, f"{WORKER}:release", self._hunt, workers=[address], pure=False)
                )
        with suppress(Exception):
            self._client.close(timeout=_CONNECT_SECONDS)

    @contextmanager
    def _expecting_scheduler(self) -> Iterator[None]:
        """Dask has no one exception for a lost scheduler: that hangs on what its client was doing."""
        try:
            if self._client.status != "running":
                raise ConnectionError
            yield
        except (Exception, CancelledError):
            raise SpvmorphError(
                f"{self._address}: the scheduler has gone; the same command goes on when it is back"
            ) from None

    def _list_workers(self) -> None:
        with self._expecting_scheduler():
            threads = self._client.nthreads()
        named = {f"{address} #{number}": address for address, count in threads.items() for number in range(count)}
        self._addresses = {name: address for name, address in named.items() if name not in self._abandoned}
        self._listed = time.monotonic()


def _result_of(future: Any) -> bytes | Lost:
    try:
        # If the worker has died with the result, a pinned task never runs again.
        return bytes(future.result(timeout=_CONNECT_SECONDS))
    except (Exception, CancelledError) as error:
        return Lost(f"{type(error).__name__}: {error}")
