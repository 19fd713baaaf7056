"""The targets and variables that this user's own hunts have used.

A hunt's folder may come from a stranger, so what it records is run only if it is also recorded here.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def remember(spec: str, environment: Iterable[tuple[str, str]]) -> None:
    """With no home to write to, rechecking takes --target."""
    with suppress(OSError, RuntimeError):
        for words in [(spec,), *environment]:
            _mark(*words).parent.mkdir(0o700, parents=True, exist_ok=True)
            _mark(*words).touch()


def is_remembered(*words: str) -> bool:
    """For a target's spec, or for a variable's name and value."""
    with suppress(OSError, RuntimeError):
        return _mark(*words).exists()
    return False


def _mark(*words: str) -> Path:
    home = os.environ.get("XDG_STATE_HOME", "")
    folder = Path(home) if os.path.isabs(home) else Path.home() / ".local/state"
    return folder / "spvmorph/trusted" / hashlib.sha256(ascii(words).encode()).hexdigest()
