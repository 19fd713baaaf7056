"""What tells one bug from another, in any hunt, build and target."""

from __future__ import annotations

import hashlib
import re
from typing import NamedTuple

from spvmorph.oracle.symptoms import CRASH, INVALID, OUTCOMES, stable_symptom
from spvmorph.triage.features import EVERYDAY, RARE, top_rank, trigger_of

# These passes share one table of rules.
_FOLDING_PASSES = ("--ccp", "--simplify-instructions", "--fold-spec-const-op-composite")
FOLDING = "constant folding"
_SIGNATURE = re.compile(
    rf"(?P<outcome>{'|'.join(OUTCOMES.values())})(?: with (?P<trigger>[\w .:-]+?))?"
    rf"(?: in (?P<phase>--[\w-]+|{FOLDING}))?(?:: (?P<symptom>.+))?"
)


class Fingerprint(NamedTuple):
    # The code base that holds the component at fault. All Mesa's drivers are one.
    project: str = ""
    outcome: str = ""
    # As `stable_symptom` leaves it.
    symptom: str = ""
    # The optimiser's pass after which the failure first shows.
    phase: str = ""
    # Those of the reduced module; None until there is one.
    features: tuple[str, ...] | None = None

    @property
    def trigger(self) -> tuple[str, ...]:
        return trigger_of(self.features or ())

    @property
    def names_itself(self) -> bool:
        """An assertion, a stack or a numbered rule says which bug it is."""
        return bool(self.symptom) and (self.outcome == CRASH or self.symptom.startswith("VUID-"))

    @property
    def is_stack(self) -> bool:
        return " < " in self.symptom

    @property
    def is_narrowed(self) -> bool:
        """A message or a single pass leaves few bugs to choose from."""
        return bool(self.symptom) or self.phase not in ("", FOLDING)

    @property
    def signature(self) -> str:
        if self.names_itself:
            return self.symptom
        parts = {" with ": " ".join(self.trigger), " in ": self.phase, ": ": self.symptom}
        return OUTCOMES.get(self.outcome, self.outcome) + "".join(joint + part for joint, part in parts.items() if part)

    def ids(self) -> list[str]:
        """Its id; and then one that tells it from another bug that has the first."""
        if self.names_itself:
            key = innermost(self.symptom, 2)
        elif top_rank(self.trigger) >= RARE:
            key = repr((self.phase, self.trigger))
        else:
            key = self.signature
        return [_digest(self.project, key), _digest(self.project, self.signature, self.trigger)]


def same_bug(one: Fingerprint, other: Fingerprint) -> bool:
    """For two reduced cases. They must fail in one place, and share the most telling feature of either."""
    if one.features is None or other.features is None or one.project != other.project:
        return False
    is_alike = (one.outcome, innermost(one.symptom, 1)) == (other.outcome, innermost(other.symptom, 1))
    if one.phase != other.phase and not one.names_itself:
        return False
    if not is_alike and one.is_stack and other.is_stack:
        # A pass that has spoilt its own data may die anywhere.
        return one.phase == other.phase and one.phase not in ("", FOLDING) and one.trigger == other.trigger
    if not is_alike:
        # One bug can break many rules, or none. Only a rare trigger then shows that it is one.
        is_named = one.names_itself or other.names_itself
        is_unlike = top_rank({*one.features} ^ {*other.features}) > EVERYDAY
        return not (is_named or is_unlike) and top_rank(one.trigger) >= RARE
    shared = top_rank({*one.features} & {*other.features})
    # One pass seldom breaks one rule for two reasons.
    if one.outcome == INVALID and one.phase and shared >= EVERYDAY:
        return True
    # Among few bugs, what one case has beyond the other is likely to be chance.
    needed = (min if one.is_narrowed else max)(top_rank(one.features), top_rank(other.features))
    return shared >= needed


def fingerprint_of(
    project: str, outcome: str, symptom: str, culprit: str, features: frozenset[str] | None = None
) -> Fingerprint:
    return Fingerprint(
        project,
        outcome,
        stable_symptom(symptom),
        phase_of(culprit),
        None if features is None else tuple(sorted(features)),
    )


def from_signature(project: str, signature: str) -> Fingerprint | None:
    """As much of a fingerprint as its signature tells."""
    if not (parts := _SIGNATURE.fullmatch(signature)):
        return None
    outcome = next(outcome for outcome, words in OUTCOMES.items() if words == parts["outcome"])
    return Fingerprint(
        project, outcome, parts["symptom"] or "", parts["phase"] or "", tuple((parts["trigger"] or "").split())
    )


def phase_of(culprit: str) -> str:
    return FOLDING if culprit in _FOLDING_PASSES else culprit


def innermost(symptom: str, count: int) -> str:
    """The first frames of a stack, or all of a message."""
    return " < ".join(symptom.split(" < ")[:count])


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
