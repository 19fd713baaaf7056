"""Telling in a few runs whether a failure is a known bug, and which step brings it on.

A bug's antidote leaves out the steps of the kinds that are known to bring it on. A cure alone proves little, since
other steps go with them. So the cure is narrowed to one step, and that must be what adds the bug's trigger.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

from spvmorph.oracle.oracle import Oracle
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.replay import replay
from spvmorph.transforms.step import Step
from spvmorph.triage.case import Case, fails_alike
from spvmorph.triage.features import COMMON_SHAPES, count_features, gained_features, top_rank, trigger_of
from spvmorph.triage.finding import Known, Repeat
from spvmorph.triage.fingerprint import Fingerprint, same_bug

# A longer log is not searched for the step to blame.
_MOST_STEPS = 40


class Cure(NamedTuple):
    """The form of a step without which the failure is gone, and the features that go with it."""

    form: str
    features: frozenset[str]


def suspects(case: Case, seen: Fingerprint, known: Sequence[Known]) -> list[Known]:
    """The known bugs that fail as this case was `seen` to, and whose triggers it holds."""
    alike = [bug for bug in known if same_bug(seen._replace(features=bug.fingerprint.features), bug.fingerprint)]
    return [bug for bug in alike if {*bug.fingerprint.trigger} & count_features(case.binary).keys()]


def recognise(oracle: Oracle, case: Case, seen: Fingerprint, known: Sequence[Known]) -> Repeat | None:
    for bug in suspects(case, seen, known):
        if (cure := find_cure(oracle, case, bug.cause.kinds)) and brings_on(cure, bug):
            return Repeat(bug.entry, cure.form)
    return None


def recognise_shrunk(reference: Reference, case: Case, seen: Fingerprint, known: Sequence[Known]) -> Repeat | None:
    """Each step of a shrunk log is needed, so this takes no run."""
    added = gained_features(case.binary, reference.shader.binary)
    for bug in suspects(case, seen, known):
        if brings_on(Cure("", added), bug):
            return Repeat(bug.entry, blamed_form(reference, case.steps, bug.fingerprint.trigger))
    return None


def brings_on(cure: Cure, bug: Known) -> bool:
    """It must add the bug's trigger, and nothing else as telling unless its form is known to bring this bug on."""
    is_known_form = ":" in cure.form and cure.form in bug.forms
    is_plain = {*trigger_of(cure.features)} <= {*(bug.fingerprint.features or ())}
    # Many bugs need a loop of some common shape. With no other sign, only a reduced case tells them apart.
    is_told = bug.fingerprint.is_narrowed or not COMMON_SHAPES.intersection(bug.fingerprint.trigger)
    return is_told and bool(cure.features.intersection(bug.fingerprint.trigger)) and (is_known_form or is_plain)


def find_cure(oracle: Oracle, case: Case, kinds: Collection[str]) -> Cure | None:
    places = [at for at, step in enumerate(case.steps) if step.kind in kinds]

    @cache
    def thinned(count: int) -> Case | None:
        """With only so many of those steps; None if that leaves an invalid module."""
        if count == len(places):
            return case
        dropped = {*places[count:]}
        made = replay(
            oracle.prepared.reference, [step for at, step in enumerate(case.steps) if at not in dropped], True
        )
        return None if made.state.complaint() else case.with_module(made.binary, made.steps)

    def fails(count: int) -> bool:
        return not (each := thinned(count)) or bool(fails_alike(oracle, each))

    if not places or fails(0):
        return None
    count = 1 + bisect_left(range(1, len(places)), True, key=fails)
    failing, passing = thinned(count), thinned(count - 1)
    return (
        Cure(case.steps[places[count - 1]].form_name(), gained_features(failing.binary, passing.binary))
        if failing and passing
        else None
    )


def blamed_form(reference: Reference, steps: Sequence[Step], features: Collection[str]) -> str:
    """Of the step of a shrunk log that adds the most telling of these features; the last, if several do."""
    if not 0 < len(steps) <= _MOST_STEPS:
        return ""
    modules = [replay(reference, steps[:count]).binary for count in range(len(steps) + 1)]
    ranks = [
        (step.family != "declarations", top_rank(gained_features(after, before).intersection(features)), at)
        for at, (step, before, after) in enumerate(zip(steps, modules, modules[1:], strict=False))
    ]
    return steps[max(ranks)[-1]].form_name()
