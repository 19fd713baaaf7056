"""The failures that users are told about in one line, with no traceback."""

from __future__ import annotations

from os import PathLike


class SpvmorphError(Exception):
    """A failure whose message says all that the user needs."""


class InputError(SpvmorphError):
    """A file that cannot be used."""

    def __init__(self, path: str | PathLike[str], cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class MalformedError(SpvmorphError):
    """Data that cannot be used, found where the name of its file is not known."""


class OutOfServiceError(SpvmorphError):
    """A target cannot work at present, through a fault of the machine's and of no module's."""


class MissingToolError(SpvmorphError):
    """A program or library that is not installed. The message says how to get it."""
