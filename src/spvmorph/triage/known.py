"""The file of signatures that are already filed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from spvmorph.errors import InputError
from spvmorph.files import read_text
from spvmorph.oracle.noise import fits
from spvmorph.triage.causes import UNSHRUNK, Cause, same_cause

_MAX_BYTES = 4 << 20


def read_known(path: Path) -> list[str]:
    text = read_text(path, _MAX_BYTES)
    if "\0" in text:
        raise InputError(path, "not UTF-8 text; save it as UTF-8")
    lines = (" ".join(line.split()) for line in text.splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def known_line(cause: Cause, signature: str) -> str:
    """Empty for a bucket that is not yet shrunk: that signature could be any bug's."""
    return "" if signature == UNSHRUNK else f"@{cause.target}: {signature}"


def is_known(lines: Sequence[str], cause: Cause, signature: str) -> bool:
    """Each line is a signature, after `@TARGET: ` if it is for one target alone. `*` stands for any text."""
    for line in lines:
        target, pattern = line[1:].partition(": ")[::2] if line.startswith("@") else ("*", line)
        if pattern != UNSHRUNK and _matches(cause.target, target):
            # Two hunts seldom shrink a wrong result to quite the same steps.
            signed = None if cause.symptom or signature == UNSHRUNK else cause.as_signed(pattern)
            if _matches(signature, pattern) or fits(pattern, signature) or (signed and same_cause(cause, signed)):
                return True
    return False


def _matches(text: str, pattern: str) -> bool:
    return fnmatchcase(text, re.sub(r"[?[]", r"[\g<0>]", pattern))
