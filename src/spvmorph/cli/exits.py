"""Turning failures into one line and an exit status."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable

from spvmorph.errors import SpvmorphError


def guarded(program: str, run: Callable[[], int]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Users' names get printed, whatever the locale can encode.
        sys.stdout.reconfigure(errors="backslashreplace")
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
