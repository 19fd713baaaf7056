"""A lasting child process, under caps on time and memory, that starts again after it dies."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Mapping
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, TypeVar

from spvmorph.errors import MissingToolError
from spvmorph.files import blaming
from spvmorph.targets.crashes import crash
from spvmorph.targets.target import Outcome
from spvmorph.targets.usage import group_usage, memory_mib
from spvmorph.toolchain.processes import end_group, require_groups

Result = TypeVar("Result")

_START = (
    "import sys; _, descriptor, parent, scratch, *sys.path = sys.argv; "
    "from spvmorph.targets.child import serve; serve(int(descriptor), int(parent), scratch)"
)
START_SECONDS = 60
_POLL_SECONDS = 0.25
_LOG_BYTES = 64 << 10
_MAX_LOG_BYTES = 256 << 20
# A process that has leaked this much is replaced, before a module that is not to blame meets the cap.
_LEAK_MIB = 256
_CALLS_BETWEEN_LEAK_CHECKS = 16


class StoppedError(Exception):
    """The child crashed or hung."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome


class _Process:
    """One life of the child. It leads a process group, so that what it starts ends with it."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        require_groups("running a compiler")
        with blaming("the folder for temporary files"):
            self.scratch = Path(tempfile.mkdtemp(prefix="spvmorph-"))
            self.log = os.open(self.scratch / "log", os.O_CREAT | os.O_RDWR | os.O_APPEND, 0o600)
        self.connection, theirs = Pipe()
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno()), str(os.getpid()), self.scratch, *sys.path],
                stdin=subprocess.DEVNULL, stdout=self.log, stderr=self.log, pass_fds=[theirs.fileno()],
                start_new_session=True, env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **environment},
            )  # fmt: skip
        self.end = weakref.finalize(self, _end, self.child, self.scratch, self.log, os.getpid())
        self.cpu_seconds = 0.0
        self.calls = 0
        self.settled_mib = 0


def _end(child: subprocess.Popen[bytes], scratch: Path, log: int, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        end_group(child.pid)
        child.wait()
        os.close(log)
        shutil.rmtree(scratch, ignore_errors=True)


class Worker:
    def __init__(self, memory_mib: int, environment: Mapping[str, str] | None = None) -> None:
        self._memory_mib = memory_mib
        self._environment = environment or {}
        self._process: _Process | None = None
        # Shown the scratch folder of a child that is being stopped, before it is removed.
        self.salvage: Callable[[Path], None] | None = None
        # Of all its lives so far.
        self.cpu_seconds = 0.0

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.child.poll() is None

    @property
    def scratch(self) -> Path:
        """A folder that lasts as long as this life of the child."""
        return self._started().scratch

    def call(self, timeout: float, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call a module-level function in the child. Raises StoppedError, or the SpvmorphError that it raised."""
        process = self._started()
        try:
            process.connection.send((function, arguments))
            self._await(process, timeout)
            result: Result
            result, error, cpu_seconds = process.connection.recv()
        except (EOFError, ConnectionError):
            outcome = crash(process.child.wait(), self.take_log())
            self.stop()
            raise StoppedError(outcome) from None
        except BaseException:
            self.stop()
            raise
        self.cpu_seconds += cpu_seconds - process.cpu_seconds
        process.cpu_seconds = cpu_seconds
        process.calls += 1
        if error:
            raise error
        return result

    def take_log(self) -> str:
        """The end of what the child has printed since this was last asked."""
        if not self._process or not (size := os.fstat(self._process.log).st_size):
            return ""
        text = os.pread(self._process.log, _LOG_BYTES, max(0, size - _LOG_BYTES)).decode(errors="replace")
        os.ftruncate(self._process.log, 0)
        return text

    def stop_if_leaky(self) -> None:
        process = self._process
        if process and process.calls % _CALLS_BETWEEN_LEAK_CHECKS == 0:
            used = memory_mib(process.child.pid)
            process.settled_mib = process.settled_mib or used
            if used > process.settled_mib + min(_LEAK_MIB, (self._memory_mib - process.settled_mib) // 2):
                self.stop()

    def stop(self) -> None:
        if not (process := self._process):
            return
        try:
            if self.salvage:
                self.salvage(process.scratch)
        finally:
            process.end()
            process.connection.close()
            self._process = None

    def _started(self) -> _Process:
        if not (self._process and self.is_running):
            self.stop()
            self._process = _Process(self._environment)
            # Its start-up is no part of any call's time.
            try:
                self.call(START_SECONDS, os.getpid)
            except StoppedError as stopped:
                cause = stopped.outcome.log.strip().rpartition("\n")[2] or stopped.outcome.message
                raise MissingToolError(f"a child process does not start: {cause}") from None
        return self._process

    def _await(self, process: _Process, timeout: float) -> None:
        """Time spent waiting for a turn on a loaded machine is not counted, so load makes no hangs."""
        idle, last = 0.0, time.monotonic()
        while not process.connection.poll(min(_POLL_SECONDS, timeout)):
            usage, now = group_usage(process.child.pid), time.monotonic()
            # A long gap means that we were suspended ourselves.
            idle, last = idle + min(now - last, 2 * _POLL_SECONDS) * (not usage.busy), now
            spent = max(0, usage.cpu_seconds - process.cpu_seconds)
            if usage.memory_mib > self._memory_mib:
                message = f"out of memory: used more than {self._memory_mib} MiB"
            elif spent + idle >= timeout or os.fstat(process.log).st_size > _MAX_LOG_BYTES:
                message = "did not finish in time"
            else:
                continue
            self.cpu_seconds += spent
            raise StoppedError(Outcome("hang", message, log=self.take_log()))
