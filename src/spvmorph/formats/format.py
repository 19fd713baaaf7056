"""What a format gives, and what a plug-in's format is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

MAX_SHADER_BYTES = 32 << 20


class Reading(NamedTuple):
    """The user's options that bear on reading a file."""

    job: Path | None = None
    entry_point: str | None = None
    target_env: str | None = None
    # For a source's preprocessor. A define is NAME or NAME=VALUE.
    includes: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()
    # The validator's.
    options: tuple[str, ...] = ()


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
