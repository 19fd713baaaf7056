"""A user's command as a test."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Self

from spvmorph.files import blaming
from spvmorph.shrink.runner import UnusableTestError
from spvmorph.toolchain.processes import NOT_STARTED, end_group, require_groups

# Without a time-out from the user: the first call's limit, and the later calls' as a multiple of its time.
FIRST_CALL_SECONDS, LEAST_SECONDS, SLACK = 600.0, 30.0, 10
_QUOTED_BYTES = 400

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
        self._groups: set[int] = set()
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
            for group in self._groups:
                end_group(group)

    def __call__(self, binary: bytes) -> bool:
        with tempfile.TemporaryDirectory(prefix="spvmorph-test-", ignore_cleanup_errors=True) as folder:
            is_first, self._has_run = not self._has_run, True
            limit, started = self._timeout or FIRST_CALL_SECONDS, time.monotonic()
            # Only the first call's output is ever shown.
            output = Path(folder, "test-output") if is_first else Path(os.devnull)
            candidate = self._write(binary, folder)
            for suffix, data in self.extras(binary).items():
                with blaming(folder):
                    Path(candidate).with_suffix(suffix).write_bytes(data)
            status = self._run(candidate, folder, output, limit)
            self.timeouts += status is None
            if is_first:
                self._timeout = self._timeout or max(LEAST_SECONDS, SLACK * (time.monotonic() - started))
                self.first_ending = _ending(status, limit, output)
                if status in NOT_STARTED:
                    raise UnusableTestError(f"the test {self._command[0]} cannot be run: {self.first_ending}")
            return status == 0

    def _write(self, binary: bytes, folder: str) -> str:
        while True:
            kept = self._keep_prefix is not None
            path = f"{self._keep_prefix}{next(self._numbers):04}.spv" if kept else os.path.join(folder, "candidate.spv")
            with blaming(path), suppress(FileExistsError), open(path, "xb") as file:
                file.write(binary)
                return path

    def _run(self, candidate: str, folder: str, output: Path, limit: float) -> int | None:
        """The exit status, or None after a time-out."""
        with self._lock, output.open("wb") as sink:
            if self._closed:
                return 1
            # The shell reads none of the words; it is there to run scripts that have no #! line.
            process = subprocess.Popen(
                ["/bin/sh", "-c", 'exec "$@"', "sh", *self._command, candidate],
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                env=os.environ | {"TMPDIR": folder},
                start_new_session=True,
            )
            self._groups.add(process.pid)
        # `wait` with a time-out polls, which would add up to 50 ms to every call.
        timer = threading.Timer(limit, end_group, [process.pid])
        started = time.monotonic()
        try:
            timer.start()
            status = process.wait()
        finally:
            timer.cancel()
            with self._lock:
                end_group(process.pid)
                self._groups.remove(process.pid)
            process.wait()
        return None if status == -signal.SIGKILL and time.monotonic() - started >= limit else status


def _ending(status: int | None, limit: float, output: Path) -> str:
    if status is None:
        return f"it ran past the time-out of {limit:g} s"
    said = ""
    with suppress(FileNotFoundError), output.open("rb") as file:
        file.seek(max(0, output.stat().st_size - _QUOTED_BYTES))
        said = " ".join(file.read().decode(errors="replace").split())
    how = f"it exited with status {status}" if status >= 0 else f"it was ended by signal {-status}"
    return f"{how} and said: {said}" if said else how
