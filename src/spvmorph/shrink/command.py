"""A user's command as a test."""

from __future__ import annotations

import os
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Self

from spvmorph.files import blaming
from spvmorph.processes.groups import NOT_STARTED, end_group, require_groups
from spvmorph.processes.supervisor import Process, StoppedError
from spvmorph.shrink.runner import UnusableTestError

# Without a time-out from the user: the first call's limit, and the later calls' as a multiple of its time.
FIRST_CALL_SECONDS, LEAST_SECONDS, SLACK = 600.0, 30.0, 10
_QUOTED_LETTERS = 400

# Further files for a candidate, each by the suffix that stands in place of its `.spv`.
Extras = Callable[[bytes], dict[str, bytes]]


class CommandTest:
    """Runs the command with a candidate's path as its last argument; exit status 0 accepts the candidate.

    Each call has a process group and a scratch folder of its own. The folder holds the candidate and is the
    call's TMPDIR. With `keep_prefix`, candidates are written to numbered files that stay.
    Leaving the `with` block ends every call that is still running.
    """

    def __init__(
        self,
        command: Sequence[str],
        timeout: float | None = None,
        keep_prefix: str | None = None,
    ) -> None:
        require_groups("running a test command")
        program = command[0]
        if shutil.which(program) is None:
            if not os.path.isfile(program):
                raise UnusableTestError(f"the test {program} was not found")
            fault = "is not on PATH; write ./" + program if os.access(program, os.X_OK) else "is not executable"
            raise UnusableTestError(f"the test {program} cannot be run: it {fault}")
        self._command = list(command)
        self._timeout = timeout
        self._keep_prefix = keep_prefix
        self._numbers = count()
        self._lock = threading.Lock()
        self._running: set[Process] = set()
        self._closed = False
        self._has_run = False
        self.extras: Extras = lambda _: {}
        self.timeouts = 0
        # How the first call ended, in words.
        self.first_ending = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            for process in self._running:
                end_group(process.popen.pid)

    def __call__(self, binary: bytes) -> bool:
        process = Process()
        try:
            is_first, self._has_run = not self._has_run, True
            limit, started = self._timeout or FIRST_CALL_SECONDS, time.monotonic()
            status = self._run(process, binary, limit)
            self.timeouts += status is None
            if is_first:
                self._timeout = self._timeout or max(LEAST_SECONDS, SLACK * (time.monotonic() - started))
                self.first_ending = _ending(status, limit, process.take_log())
                if status in NOT_STARTED:
                    raise UnusableTestError(f"the test {self._command[0]} cannot be run: {self.first_ending}")
            return status == 0
        finally:
            with self._lock:
                self._running.discard(process)
            process.end()

    def _write(self, binary: bytes, folder: str) -> str:
        while True:
            kept = self._keep_prefix is not None
            path = f"{self._keep_prefix}{next(self._numbers):04}.spv" if kept else os.path.join(folder, "candidate.spv")
            with blaming(path), suppress(FileExistsError), open(path, "xb") as file:
                file.write(binary)
                return path

    def _run(self, process: Process, binary: bytes, limit: float) -> int | None:
        """The exit status, or None after a time-out."""
        candidate = self._write(binary, str(process.scratch))
        for suffix, data in self.extras(binary).items():
            with blaming(process.scratch):
                Path(candidate).with_suffix(suffix).write_bytes(data)
        with self._lock:
            if self._closed:
                return 1
            # The shell reads none of the words; it is there to run scripts that have no #! line.
            arguments = ["/bin/sh", "-c", 'exec "$@"', "sh", *self._command, candidate]
            process.start(arguments, {"TMPDIR": str(process.scratch)})
            self._running.add(process)
        try:
            return process.finish(limit)
        except StoppedError:
            return None


def _ending(status: int | None, limit: float, log: str) -> str:
    if status is None:
        return f"it ran past the time-out of {limit:g} s"
    said = " ".join(log[-_QUOTED_LETTERS:].split())
    how = f"it exited with status {status}" if status >= 0 else f"it was ended by signal {-status}"
    return f"{how} and said: {said}" if said else how
