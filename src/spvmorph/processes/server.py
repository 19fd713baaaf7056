"""A Python child that calls functions for us, and starts again after it dies."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, TypeVar

from spvmorph.errors import MissingToolError
from spvmorph.processes.supervisor import Process, StoppedError
from spvmorph.processes.usage import session_usage

Result = TypeVar("Result")

_START = (
    "import sys; _, descriptor, parent, scratch, *sys.path = sys.argv; "
    "from spvmorph.processes.child import serve; serve(int(descriptor), int(parent), scratch)"
)
START_SECONDS = 60
# A process that has leaked this much is replaced, before a module that is not to blame meets the cap.
_LEAK_MIB = 256
_CALLS_BETWEEN_LEAK_CHECKS = 16


class Server:
    def __init__(self, memory_mib: int, environment: Mapping[str, str] | None = None, captures: bool = True) -> None:
        self._memory_mib = memory_mib
        self._environment = {"OPENBLAS_NUM_THREADS": "1", **(environment or {})}
        self._captures = captures
        self._process: Process | None = None
        self._earlier_cpu_seconds, self._calls, self._settled_mib = 0.0, 0, 0
        # Called with the scratch folder of a child that is being stopped, before the folder is removed.
        self.salvage: Callable[[Path], None] | None = None

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.popen.poll() is None

    @property
    def cpu_seconds(self) -> float:
        """Of all its processes so far."""
        return self._earlier_cpu_seconds + (self._process.cpu_seconds if self._process else 0)

    @property
    def scratch(self) -> Path:
        """A folder that lasts as long as the present process."""
        return self._ready().scratch

    def call(self, timeout: float, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call a module-level function in the child. Raises StoppedError, or the SpvmorphError that it raised."""
        self._ready()
        self.send(function, *arguments)
        result: Result = self.receive(timeout)
        return result

    def send(self, function: Callable[..., object], *arguments: Any) -> None:
        """Begin a call. `connection` can be read once `receive` has something to say."""
        if not self._process:
            self.start()
        with suppress(ConnectionError):
            self.connection.send((function, arguments))

    def receive(self, timeout: float) -> Any:
        process = self._process
        assert process
        try:
            for _ in process.watch(self.connection.fileno(), timeout, self._memory_mib):
                if not isinstance(answer := self.connection.recv(), int):
                    break
                process.groups.append(answer)
        except (EOFError, ConnectionError):
            stopped = StoppedError(process.popen.wait(), process.take_log())
            self.stop()
            raise stopped from None
        except BaseException:
            self.stop()
            raise
        del process.groups[1:]
        self._calls += 1
        result, error, process.cpu_seconds = answer
        if error:
            raise error
        return result

    def take_log(self) -> str:
        return self._process.take_log() if self._process else ""

    def stop_if_leaky(self) -> None:
        if self._process and self._calls % _CALLS_BETWEEN_LEAK_CHECKS == 0:
            used = session_usage(self._process.popen.pid).memory_mib
            self._settled_mib = self._settled_mib or used
            if used > self._settled_mib + min(_LEAK_MIB, (self._memory_mib - self._settled_mib) // 2):
                self.stop()

    def start(self) -> None:
        process = Process()
        self.connection, theirs = Pipe()
        with theirs:
            given = [str(theirs.fileno()), str(os.getpid()), str(process.scratch), *sys.path]
            process.start(
                [sys.executable, "-P", "-c", _START, *given], self._environment, [theirs.fileno()], self._captures
            )
        self._process, self._calls, self._settled_mib = process, 0, 0

    def stop(self) -> None:
        if not (process := self._process):
            return
        try:
            if self.salvage:
                self.salvage(process.scratch)
        finally:
            process.end()
            self.connection.close()
            self._earlier_cpu_seconds, self._process = self.cpu_seconds, None

    def _ready(self) -> Process:
        if not self.is_running:
            self.stop()
            # Its start-up is no part of any call's time.
            self.send(os.getpid)
            try:
                self.receive(START_SECONDS)
            except StoppedError as stopped:
                cause = stopped.log.strip().rpartition("\n")[2] or stopped.limit or f"status {stopped.status}"
                raise MissingToolError(f"a child process does not start: {cause}") from None
        assert self._process
        return self._process
