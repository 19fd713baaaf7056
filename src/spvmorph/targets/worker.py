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
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, TypeVar

from spvmorph.errors import MissingToolError, OutOfServiceError
from spvmorph.files import blaming
from spvmorph.targets.crashes import crash
from spvmorph.targets.target import Outcome
from spvmorph.targets.usage import memory_mib, session_usage
from spvmorph.toolchain.processes import end_group, require_groups

Result = TypeVar("Result")

_START = (
    "import sys; _, descriptor, parent, scratch, *sys.path = sys.argv; "
    "from spvmorph.targets.child import serve; serve(int(descriptor), int(parent), scratch)"
)
START_SECONDS = 60
_POLL_SECONDS = 0.25
# So much is kept of the start of what a run prints, and as much of its end.
_LOG_BYTES = 32 << 10
# A disk with less room than this may have cut a file short.
_SPARE_BYTES = 64 << 10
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
        self.output, printed = os.pipe()
        os.set_blocking(self.output, False)
        self.log = bytearray()
        # The group of a program that the child is running.
        self.programs: list[int] = []
        self.connection, theirs = Pipe()
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno()), str(os.getpid()), self.scratch, *sys.path],
                stdin=subprocess.DEVNULL, stdout=printed, stderr=printed, pass_fds=[theirs.fileno()],
                start_new_session=True, env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **environment},
            )  # fmt: skip
        os.close(printed)
        self.end = weakref.finalize(self, _end, self.child, self.programs, self.scratch, self.output, os.getpid())
        self.cpu_seconds = 0.0
        self.calls = 0
        self.settled_mib = 0

    def read_output(self) -> None:
        """Take in what has been printed, but no more than a pipe holds: the child may print for ever."""
        with suppress(BlockingIOError):
            self.log += os.read(self.output, 1 << 20)
        del self.log[_LOG_BYTES:-_LOG_BYTES]


def _end(child: subprocess.Popen[bytes], programs: list[int], scratch: Path, output: int, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        for leader in [child.pid, *programs]:
            end_group(leader)
        child.wait()
        os.close(output)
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
            result: Result
            result, error, cpu_seconds = self._await(process, timeout)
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
        """The start and the end of what the child has printed since this was last asked."""
        if not (process := self._process):
            return ""
        process.read_output()
        text = process.log.decode(errors="replace")
        process.log.clear()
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

    def _await(self, process: _Process, timeout: float) -> Any:
        """The child's answer. Time spent waiting for a core is not counted, so a loaded machine makes no hangs."""
        idle, last, pause = 0.0, time.monotonic(), min(_POLL_SECONDS, timeout)
        while True:
            ready = wait([process.connection, process.output], max(0, last + pause - time.monotonic()))
            if process.connection in ready:
                if not isinstance(answer := process.connection.recv(), int):
                    process.programs.clear()
                    return answer
                process.programs.append(answer)
            elif ready:
                process.read_output()
            if (now := time.monotonic()) < last + pause:
                continue
            usage = session_usage(process.child.pid)
            # A long gap means that we were suspended ourselves.
            idle, last = idle + min(now - last, 2 * _POLL_SECONDS) * (not usage.busy), now
            spent = max(0, usage.cpu_seconds - process.cpu_seconds)
            if usage.memory_mib > self._memory_mib:
                message = f"out of memory: used more than {self._memory_mib} MiB"
            elif spent + idle >= timeout:
                message = "did not finish in time"
            else:
                continue
            self.cpu_seconds += spent
            raise StoppedError(Outcome("hang", message, log=self.take_log()))


def demand_room() -> None:
    """A program may say anything of a full disk, or nothing, so we try the disk ourselves."""
    try:
        with tempfile.TemporaryFile() as file:
            file.write(bytes(_SPARE_BYTES))
    except OSError as error:
        raise OutOfServiceError(f"the folder for temporary files cannot be written: {error.strerror}") from None
