"""Running a target's programs, under the worker's caps."""

from __future__ import annotations

import shutil
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from spvmorph.errors import MissingToolError
from spvmorph.files import blaming
from spvmorph.targets.child import run_program
from spvmorph.targets.crashes import crash, frames_in, has_only_leaked, one_line
from spvmorph.targets.target import Outcome
from spvmorph.targets.worker import START_SECONDS, StoppedError, Worker
from spvmorph.toolchain.processes import NOT_STARTED

# A shell reports that its program died of signal N with this status plus N.
_SHELL_SIGNALS = 128
# By name, since SIGBUS has another number on macOS.
_FATAL_SIGNALS = {each for each in signal.Signals if each.name[3:] in ("ILL", "TRAP", "ABRT", "BUS", "FPE", "SEGV")}
# For gdb's Python. Offsets within files, unlike addresses, are the same in every run.
_PRINT_FRAMES = """
rows = [line.split(None, 5) for line in open(f"/proc/{gdb.selected_inferior().pid}/maps")]
code = [
    (*(int(end, 16) for end in row[0].split("-")), int(row[2], 16), row[5].strip())
    for row in rows
    if "x" in row[1] and row[5:] and row[5].startswith("/")
]
frame = gdb.newest_frame()
for depth in range(24):
    found = [(file, frame.pc() - start + offset) for start, end, offset, file in code if start <= frame.pc() < end]
    if found:
        print("frame {}+{:#x}".format(*found[0]), frame.name() or "")
    frame = frame.older()
    if frame is None or (depth and not found):
        break
"""


class Ended(NamedTuple):
    """A program that ended by itself. `log` is the end of all that it printed."""

    status: int
    log: str


class Launcher:
    def __init__(self, memory_mib: int, environment: Mapping[str, str], folder: Path | None = None) -> None:
        self.worker = Worker(memory_mib)
        self._environment = dict(environment)
        self._folder = folder

    def file(self, name: str, data: bytes | None = None) -> Path:
        """A scratch file with this data, or with none, a path at which there is no file."""
        path = self.worker.scratch / name
        with blaming(path):
            path.parent.mkdir(0o700, exist_ok=True)  # a cleaner of temporary files may have been by
            path.unlink(missing_ok=True)
            if data is not None:
                path.write_bytes(data)
        return path

    def run(self, arguments: Sequence[str | Path], timeout: float, with_frames: bool = False) -> Ended:
        """Raises StoppedError if it hangs or dies of a signal, and MissingToolError if it cannot start."""
        ended = self._execute(arguments, timeout)
        if ended.status in NOT_STARTED:
            raise MissingToolError(f"{arguments[0]} cannot start: {one_line(ended.log)}")
        if ended.status - _SHELL_SIGNALS in _FATAL_SIGNALS:
            raise StoppedError(crash(_SHELL_SIGNALS - ended.status, ended.log))
        if ended.status < 0:
            raise StoppedError(self._with_frames(crash(*ended), arguments, timeout) if with_frames else crash(*ended))
        return ended._replace(status=0) if has_only_leaked(ended.log) else ended

    def ask(self, arguments: Sequence[str | Path]) -> str:
        """What a program prints of itself, such as its version."""
        try:
            return self.run(arguments, START_SECONDS).log
        except StoppedError as stopped:
            raise MissingToolError(f"{arguments[0]} does not start: {stopped.outcome.message}") from None

    def _execute(self, arguments: Sequence[str | Path], timeout: float) -> Ended:
        folder = self._folder if self._folder and self._folder.is_dir() else self.worker.scratch
        status = self.worker.call(timeout, run_program, [*map(str, arguments)], self._environment, str(folder))
        return Ended(status, self.worker.take_log())

    def _is_script(self, program: str | Path) -> bool:
        path = Path(self._folder or "", shutil.which(program) or program)
        with suppress(OSError), path.open("rb") as file:
            return file.read(2) == b"#!"
        return False

    def _with_frames(self, outcome: Outcome, arguments: Sequence[str | Path], timeout: float) -> Outcome:
        """A crash that says nothing of itself is run again under gdb, if that is installed."""
        debugger = shutil.which("gdb")
        if debugger and not outcome.frames and outcome.message.startswith("SIG") and not self._is_script(arguments[0]):
            script = self.file("frames.py", _PRINT_FRAMES.encode())
            quiet = ["-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set auto-load off"]
            with suppress(StoppedError):
                log = self._execute(
                    [debugger, *quiet, "-ex", "run", "-x", script, "--args", *arguments], timeout + 30
                ).log
                return replace(outcome, frames=frames_in(log))
        return outcome
