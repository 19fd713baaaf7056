"""Running a target's programs, under caps on time and memory."""

from __future__ import annotations

import shutil
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from spvmorph.errors import MissingToolError
from spvmorph.files import blaming
from spvmorph.processes.child import run_program
from spvmorph.processes.groups import NOT_STARTED
from spvmorph.processes.server import START_SECONDS, Server
from spvmorph.processes.supervisor import StoppedError
from spvmorph.targets.crashes import cause_in, crash, frames_in, has_only_leaked, one_line, result_of_stop
from spvmorph.targets.description import Description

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
        print("frame {}+{:#x}".format(found[0][0].rpartition("/")[2], found[0][1]), frame.name() or "")
    frame = frame.older()
    if frame is None or (depth and not found):
        break
"""


class Ended(NamedTuple):
    """A program that ended by itself. `log` is the end of all that it printed."""

    status: int
    log: str


class Launcher:
    def __init__(self, described: Description) -> None:
        self.server = Server(described.memory_mib)
        self._environment = described.env
        self._folder = Path(described.folder) if described.folder else None

    def file(self, name: str, data: bytes | None = None) -> Path:
        """A scratch file with this data, or with none, a path at which there is no file."""
        path = self.server.scratch / name
        with blaming(path):
            path.parent.mkdir(0o700, exist_ok=True)  # a cleaner of temporary files may have been by
            path.unlink(missing_ok=True)
            if data is not None:
                path.write_bytes(data)
        return path

    def run(self, arguments: Sequence[str | Path], timeout: float, find_frames: bool = False) -> Ended:
        """Raises StoppedError if it hangs or dies of a signal, and MissingToolError if it cannot start."""
        status, log = self._execute(arguments, timeout)
        if status in NOT_STARTED:
            raise MissingToolError(f"{arguments[0]} cannot start: {one_line(log)}")
        if status - _SHELL_SIGNALS in _FATAL_SIGNALS:
            raise StoppedError(_SHELL_SIGNALS - status, log)
        if status < 0:
            is_silent = crash(status, log).status == "crash" and not (cause_in(log) or frames_in(log))
            raise StoppedError(status, log + self._backtrace(arguments, timeout) if find_frames and is_silent else log)
        return Ended(0 if has_only_leaked(log) else status, log)

    def ask(self, arguments: Sequence[str | Path]) -> str:
        """What a program prints of itself, such as its version."""
        try:
            return self.run(arguments, START_SECONDS).log
        except StoppedError as stopped:
            raise MissingToolError(f"{arguments[0]} does not start: {result_of_stop(stopped).message}") from None

    def _execute(self, arguments: Sequence[str | Path], timeout: float) -> Ended:
        folder = self._folder if self._folder and self._folder.is_dir() else self.server.scratch
        status = self.server.call(timeout, run_program, [*map(str, arguments)], self._environment, str(folder))
        return Ended(status, self.server.take_log())

    def _is_script(self, program: str | Path) -> bool:
        path = Path(self._folder or "", shutil.which(program) or program)
        with suppress(OSError), path.open("rb") as file:
            return file.read(2) == b"#!"
        return False

    def _backtrace(self, arguments: Sequence[str | Path], timeout: float) -> str:
        """A crash that says nothing of itself is run again under gdb, if that is installed."""
        if (debugger := shutil.which("gdb")) and not self._is_script(arguments[0]):
            script = self.file("frames.py", _PRINT_FRAMES.encode())
            quiet = ["-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set auto-load off"]
            with suppress(StoppedError):
                _, log = self._execute(
                    [debugger, *quiet, "-ex", "run", "-x", script, "--args", *arguments], timeout + 30
                )
                return "".join(f"\n{line}" for line in log.splitlines() if line.startswith("frame "))
        return ""
