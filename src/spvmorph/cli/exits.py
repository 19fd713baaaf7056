"""Turning failures into one line and an exit status."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable

from spvmorph.errors import SpvmorphError


def guarded(program: str, run: Callable[[], int]) -> int:
    # Users' names get printed, whatever the locale can encode. Windows would write files in a legacy code page.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if sys.platform == "win32" else None, errors="backslashreplace")
    try:
        status = run()
        sys.stdout.flush()
    except SpvmorphError as error:
        print(f"{program}: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has left, as `head` does; Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status
