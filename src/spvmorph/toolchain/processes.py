"""What all our child processes share: how they end, and how they are ended."""

from __future__ import annotations

import os
import signal
from contextlib import suppress

# The exit statuses with which a shell or the dynamic loader says that it cannot start a program.
NOT_STARTED = (126, 127)


def end_group(leader: int) -> None:
    """Kill a process that leads a group, and all that it started."""
    # macOS refuses to signal a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
