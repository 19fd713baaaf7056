"""Numbers and foreign text, as pages and the terminal show them."""

from __future__ import annotations


def duration(seconds: float) -> str:
    if seconds < 200:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' if count != 1 else ''}"


def printable(text: str, kept: str = "\n\t") -> str:
    """With no control character but those `kept`, so that a terminal only shows it."""
    return "".join(letter if letter.isprintable() or letter in kept else "?" for letter in text)
