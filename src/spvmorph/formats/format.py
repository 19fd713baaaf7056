"""What every format is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

MAX_SHADER_BYTES = 32 << 20


class TestCase(NamedTuple):
    """A module that a file holds, not yet validated."""

    binary: bytes
    # Tells it from the file's other modules.
    name: str = ""
    # The text of a job file for it.
    job_file: str | None = None
    entry_point: str | None = None


class Format(ABC):
    # How the names of its files end, in lower case.
    suffixes: tuple[str, ...] = ()

    @abstractmethod
    def load(self, path: Path, environment: str | None) -> list[TestCase]:
        """`environment` is the user's `--target-env`. Raises MalformedError, to which the file's name is added."""
