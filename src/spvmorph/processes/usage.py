"""What processes have used. psutil is loaded only once a run lasts long enough to be looked at."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple


class Usage(NamedTuple):
    cpu_seconds: float = 0
    memory_mib: int = 0
    # Some thread is running, or is waiting for a core or a disk.
    busy: bool = False


def session_usage(session: int) -> Usage:
    import psutil

    cpu_seconds, memory, states = 0.0, 0, set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if os.getsid(pid) == session:
                process = psutil.Process(pid)
                cpu_seconds += sum(process.cpu_times()[:4])
                memory += process.memory_info().rss
                # On Linux a process's status is only that of its first thread.
                threads = [thread.id for thread in process.threads()] if psutil.LINUX else [pid]
                states |= {psutil.Process(thread).status() for thread in threads}
    return Usage(cpu_seconds, memory >> 20, not states.isdisjoint([psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP]))
