"""Turning failures into one line and an exit status."""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from spvmorph.errors import SpvmorphError

INTERRUPTED = 130


def guarded(program: str, run: Callable[[], int], failure: int = 1) -> int:
    """`failure` is the exit status after an error."""
    # Users' names get printed, whatever the locale can encode. Windows would write files in a legacy code page.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if sys.platform == "win32" else None, errors="backslashreplace")
    interrupts = []

    def interrupt(number: int, _: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    takes_over = signal.getsignal(signal.SIGINT) is signal.default_int_handler and _set_handler(interrupt)
    try:
        try:
            return run()
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except (SpvmorphError, OSError) as error:
        _discard_unwritten_output()
        # The reader of a broken pipe has left, as `head` does.
        if not isinstance(error, BrokenPipeError):
            with suppress(OSError):
                print(f"{program}: {' '.join(_cause_of(error).splitlines())}", file=sys.stderr, flush=True)
        return failure
    except Exception:
        # A library that is interrupted while it is imported may raise anything.
        if interrupts:
            return INTERRUPTED
        raise
    finally:
        if takes_over:
            _set_handler(signal.default_int_handler)


def _set_handler(handler: Callable[[int, Any], object]) -> bool:
    """False outside the main thread, which alone may."""
    with suppress(ValueError):
        signal.signal(signal.SIGINT, handler)
        return True
    return False


def _cause_of(error: Exception) -> str:
    """Errors in our own files name those, so a bare one comes from printing."""
    if isinstance(error, OSError):
        return f"{error.filename or 'cannot write the output'}: {error.strerror or error}"
    return str(error)


def _discard_unwritten_output() -> None:
    """Python would try it again as it exits, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
