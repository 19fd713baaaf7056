"""One child process: its scratch folder, what it prints, its limits, and its end."""

from __future__ import annotations

import os
import select
import shutil
import subprocess
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from spvmorph.errors import OutOfServiceError
from spvmorph.files import blaming
from spvmorph.processes.groups import end_group, require_groups
from spvmorph.processes.usage import Usage, session_usage

_POLL_SECONDS = 0.25
# So much is kept of the start of what a run prints, and as much of its end.
_LOG_BYTES = 32 << 10
# A disk with less room than this may have cut a file short.
_SPARE_BYTES = 64 << 10


class StoppedError(Exception):
    """The child died with `status`, an exit status or minus a signal; or, with None, it went past a `limit`."""

    def __init__(self, status: int | None, log: str, limit: str = "") -> None:
        super().__init__(status, log, limit)
        self.status, self.log, self.limit = status, log, limit


class Process:
    """It leads a session of its own, so Ctrl-C does not reach it, and `end` also ends all that it started."""

    def __init__(self) -> None:
        require_groups("running a program")
        with blaming("the folder for temporary files"):
            self.scratch = Path(tempfile.mkdtemp(prefix="spvmorph-"))
        # Its own process group, and that of any program which it runs in another.
        self.groups: list[int] = []
        self.cpu_seconds = 0.0
        self._log = bytearray()
        self._cleanup = ExitStack()
        self._cleanup.callback(shutil.rmtree, self.scratch, ignore_errors=True)
        self._output, self._printed = os.pipe()
        os.set_blocking(self._output, False)
        for descriptor in (self._output, self._printed):
            self._cleanup.callback(os.close, descriptor)
        self.end = weakref.finalize(self, _end, self.groups, self._cleanup, os.getpid())

    def start(
        self, arguments: Sequence[str], environment: Mapping[str, str], keep: Sequence[int] = (), captures: bool = True
    ) -> None:
        """It inherits the descriptors in `keep`. Unless we capture its output, it prints where we do."""
        printed = self._printed if captures else None
        self.popen = subprocess.Popen(
            arguments, stdin=subprocess.DEVNULL, stdout=printed, stderr=printed, pass_fds=keep,
            start_new_session=True, env={**os.environ, **environment},
        )  # fmt: skip
        self.groups.append(self.popen.pid)
        self._cleanup.callback(self.popen.wait)

    def finish(self, timeout: float) -> int:
        """Its exit status. Raises StoppedError after so many seconds by the clock."""
        # Popen's own time-out polls, which would add up to 50 ms to every run.
        exited, told = os.pipe()
        self._cleanup.callback(os.close, exited)

        def tell() -> None:
            self.popen.wait()
            os.close(told)

        threading.Thread(target=tell, daemon=True).start()
        next(self.watch(exited, timeout))
        return self.popen.wait()

    def watch(self, descriptor: int, timeout: float, memory_mib: int | None = None) -> Iterator[None]:
        """Yields whenever the descriptor can be read. Raises StoppedError once the process is past a limit.

        With a cap on memory its usage is read, and time spent waiting for a core then does not count: a loaded
        machine makes no hangs.
        """
        idle, last, pause = 0.0, time.monotonic(), min(_POLL_SECONDS, timeout)
        poll = select.poll()
        for each in (descriptor, self._output):
            poll.register(each, select.POLLIN)
        while True:
            ready = dict(poll.poll(1000 * max(0, last + pause - time.monotonic())))
            if descriptor in ready:
                yield
            elif ready:
                self._read_output()
            if (now := time.monotonic()) < last + pause:
                continue
            usage = session_usage(self.popen.pid) if memory_mib else Usage()
            # A long gap means that we were suspended ourselves.
            idle, last = idle + (0 if usage.busy else min(now - last, 2 * _POLL_SECONDS)), now
            spent = max(0, usage.cpu_seconds - self.cpu_seconds)
            is_too_large = usage.memory_mib > (memory_mib or 0)
            if is_too_large or spent + idle >= timeout:
                self.cpu_seconds += spent
                limit = f"out of memory: used more than {memory_mib} MiB" if is_too_large else "did not finish in time"
                raise StoppedError(None, self.take_log(), limit)

    def take_log(self) -> str:
        """The start and the end of what it has printed since this was last asked."""
        self._read_output()
        text = self._log.decode(errors="replace")
        self._log.clear()
        return text

    def _read_output(self) -> None:
        """No more than a pipe holds, since the child may print for ever."""
        with suppress(BlockingIOError):
            self._log += os.read(self._output, 1 << 20)
        del self._log[_LOG_BYTES:-_LOG_BYTES]


def _end(groups: list[int], cleanup: ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        for leader in groups:
            end_group(leader)
        cleanup.close()


def demand_room() -> None:
    """A program may say anything of a full disk, or nothing, so we try the disk ourselves."""
    try:
        with tempfile.TemporaryFile() as file:
            file.write(bytes(_SPARE_BYTES))
    except OSError as error:
        raise OutOfServiceError(f"the folder for temporary files cannot be written: {error.strerror}") from None
