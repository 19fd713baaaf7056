"""The child's side of a `Server`: it calls the functions that its parent sends, until its parent is gone."""

from __future__ import annotations

import faulthandler
import os
import pkgutil
import shutil
import subprocess
import tempfile
import threading
import time
import traceback
from multiprocessing.connection import Connection

from spvmorph.errors import MissingToolError, SpvmorphError
from spvmorph.processes.groups import end_group

_WATCH_SECONDS = 0.2
_connections: list[Connection] = []
# The group of the program that is running, if one is.
_programs: list[int] = []


def serve(descriptor: int, parent: int, scratch: str) -> None:
    # A thread, because it runs on while a driver hangs, and Linux's own parent-death signal comes
    # when the thread that started us ends.
    threading.Thread(target=_follow, args=(parent, scratch), daemon=True).start()
    import resource  # POSIX alone has it

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(all_threads=False)
    os.set_inheritable(descriptor, False)
    tempfile.tempdir = scratch
    _connections.append(connection := Connection(descriptor))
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


def run_program(arguments: list[str], environment: dict[str, str], folder: str) -> int:
    """It leads a group, so that what it leaves running ends with it. The parent is told, to end it if it hangs."""
    try:
        program = subprocess.Popen(arguments, env=os.environ | environment, cwd=folder, process_group=0)
    except OSError as error:
        raise MissingToolError(f"cannot run {arguments[0]}: {error.strerror}") from None
    _programs.append(program.pid)
    _connections[0].send(program.pid)
    status = program.wait()
    end_group(_programs.pop())
    return status


def call_by_name(name: str, *arguments: object) -> object:
    """For `module:function`, which the caller then need not import."""
    return pkgutil.resolve_name(name)(*arguments)


def _cpu_seconds() -> float:
    import resource

    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _follow(parent: int, scratch: str) -> None:
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    _leave(scratch)


def _leave(scratch: str) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    for leader in [*_programs, os.getpid()]:
        end_group(leader)
