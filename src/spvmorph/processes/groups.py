"""What all our child processes share: how they end, and how they are ended."""

from __future__ import annotations

import os
import signal
from contextlib import suppress

from spvmorph.errors import MissingToolError

# The exit statuses with which a shell or the dynamic loader says that it cannot start a program.
NOT_STARTED = (126, 127)


def require_groups(purpose: str) -> None:
    """Without process groups, a compiler that hangs could not be ended with all that it started."""
    if not hasattr(os, "killpg"):
        raise MissingToolError(f"{purpose} needs Linux or macOS; on Windows, use WSL")


def end_group(leader: int) -> None:
    """Kill a process that leads a group, and all that it started."""
    # macOS refuses to signal a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
