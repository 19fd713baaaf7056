"""The words that a hunt's pages and its terminal output share."""

from __future__ import annotations

from spvmorph.hunt.causes import CRASH, HANG, INVALID, WRONG

OUTCOMES = {CRASH: "crash", HANG: "hang", INVALID: "invalid output", WRONG: "wrong result"}


def duration(seconds: float) -> str:
    if seconds < 200:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str, kept: str = "\n\t") -> str:
    """With no control character but those `kept`, so that a terminal only shows it."""
    return "".join(letter if letter.isprintable() or letter in kept else "?" for letter in text)
