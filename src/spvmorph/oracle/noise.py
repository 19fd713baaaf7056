"""Noise in a failure's message: whatever differs between runs of one module, such as a time or a temporary name."""

from __future__ import annotations

import re
from difflib import SequenceMatcher
from functools import lru_cache

# A word that stands for any text.
ANYTHING = "*"
# A pattern with fewer words than this left could be any bug's.
_LEAST_WORDS = 3


def fits(symptom: str, pattern: str) -> bool:
    return symptom == pattern or (ANYTHING in pattern and _matcher(pattern).fullmatch(f" {symptom}") is not None)


def common_pattern(pattern: str, symptom: str) -> str:
    """The words of the pattern that the symptom has too, in order, and ANYTHING wherever the two differ."""
    if fits(symptom, pattern):
        return pattern
    words, kept = pattern.split(), [""]
    for change, start, end, _, _ in SequenceMatcher(None, words, symptom.split(), autojunk=False).get_opcodes():
        for word in words[start:end] if change == "equal" else [ANYTHING]:
            kept += [] if word == kept[-1] == ANYTHING else [word]
    is_telling = sum(word != ANYTHING for word in kept[1:]) >= _LEAST_WORDS
    return " ".join(kept[1:]) if is_telling else ANYTHING


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> re.Pattern[str]:
    # Each run of words but the last is taken where it first stands, so that matching never backtracks far.
    runs = [re.escape(run) + "(?= |$)" for run in re.split(r" \*(?= |$)", f" {pattern}")]
    return re.compile(
        runs[0] + "".join(f"(?>.*?{run})" for run in runs[1:-1]) + (f".*{runs[-1]}" if len(runs) > 1 else "")
    )
