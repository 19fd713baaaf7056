"""What a session of processes has used, from Linux's /proc. Elsewhere it reads as nothing."""

from __future__ import annotations

import os
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import NamedTuple

# Fields of /proc/PID/stat, counted from the one after the program's name.
_STATE, _SESSION, _TIMES, _RESIDENT = 0, 3, slice(11, 15), 21


class Usage(NamedTuple):
    cpu_seconds: float
    memory_mib: int
    # Some thread is running, or is waiting for its turn or for a disk.
    busy: bool


def session_usage(session: int) -> Usage:
    members = {
        path: fields for path in glob("/proc/[0-9]*") if (fields := _stat(path)) and int(fields[_SESSION]) == session
    }
    threads = [_stat(thread) for path in members for thread in glob(f"{path}/task/*")]
    return Usage(
        sum(int(ticks) for fields in members.values() for ticks in fields[_TIMES]) / os.sysconf("SC_CLK_TCK"),
        sum(map(_memory_mib, members.values())),
        any(fields and fields[_STATE] in (b"R", b"D") for fields in threads),
    )


def memory_mib(process: int) -> int:
    return _memory_mib(_stat(f"/proc/{process}"))


def _memory_mib(fields: list[bytes]) -> int:
    return int(fields[_RESIDENT]) * os.sysconf("SC_PAGE_SIZE") >> 20 if fields else 0


def _stat(folder: str) -> list[bytes]:
    with suppress(OSError):
        return Path(folder, "stat").read_bytes().rpartition(b")")[2].split()
    return []
