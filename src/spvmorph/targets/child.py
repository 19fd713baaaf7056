"""The life of a worker process: it calls the functions that its parent sends, until its parent is gone."""

from __future__ import annotations

import faulthandler
import os
import resource
import shutil
import threading
import time
import traceback
from multiprocessing.connection import Connection

from spvmorph.errors import SpvmorphError
from spvmorph.toolchain.processes import end_group

_WATCH_SECONDS = 0.2


def serve(descriptor: int, parent: int, scratch: str) -> None:
    # A thread, because it runs on while a driver hangs, and Linux's own parent-death signal comes
    # when the thread that started us ends.
    threading.Thread(target=_follow, args=(parent, scratch), daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(all_threads=False)
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    try:
        while True:
            function, arguments = connection.recv()
            error: Exception | None
            try:
                result, error = function(*arguments), None
            except SpvmorphError as failure:
                result, error = None, failure
            except Exception:
                result, error = None, RuntimeError(traceback.format_exc())
            connection.send((result, error, _cpu_seconds()))
    except (EOFError, ConnectionError):
        _leave(scratch)


def _cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _follow(parent: int, scratch: str) -> None:
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    _leave(scratch)


def _leave(scratch: str) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    end_group(os.getpid())
