"""Keeping variants off the forms of step, and the passes, that bring a known bug on.

Each blame halves the share of variants that may use a form, and that share slowly grows back. So a form is avoided as
much as it takes to make its repeats rare, and none is given up. A blame's number is the count of halvings, plus the
recovery that the hunt had seen when it was noted.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from random import Random

_HALVINGS_A_BLAME = 2
# In so many variants, a share doubles.
_RECOVERY = 4000
# A form of a kind may become rare. A whole kind, or a pass, may hide other bugs and is kept commoner.
_MOST_HALVINGS, _MOST_FOR_A_WHOLE = 6, 3


def add_blame(blames: dict[str, float], form: str, variants: int) -> None:
    now = variants / _RECOVERY
    blames[form] = min(max(blames.get(form, now), now) + _HALVINGS_A_BLAME, now + _MOST_HALVINGS + 1)


def moved_blames(blames: Mapping[str, float], variants_there: int, variants_here: int) -> dict[str, float]:
    """For another hunt's count of variants."""
    return {form: number + (variants_here - variants_there) / _RECOVERY for form, number in blames.items()}


def avoided_forms(bugs: Iterable[Mapping[str, float]], variants: int, random: Random) -> frozenset[str]:
    """A draw for one batch, given the blames of each bug that its targets show."""
    numbers = dict(sorted(each for blames in bugs for each in blames.items()))
    return frozenset(
        form
        for form, number in numbers.items()
        if random.random()
        > 0.5 ** min(number - variants / _RECOVERY, _MOST_HALVINGS if ":" in form else _MOST_FOR_A_WHOLE)
    )
