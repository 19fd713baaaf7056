"""Replay: take each step of a log that applies, and skip the rest."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spvmorph.ir.binary import MAX_ID_BOUND, serialise
from spvmorph.ir.collector import collector_paused
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step

APPLIED, HAZARDOUS, DEFECTIVE, INAPPLICABLE = "applied", "hazardous", "defective", "inapplicable"


class Verdict(NamedTuple):
    outcome: str
    taken: bool
    reason: str = ""

    @property
    def remark(self) -> str:
        """What to tell a user of the step; nothing if it simply applied."""
        if self.outcome == HAZARDOUS:
            return f"{'applied, though' if self.taken else 'skipped, as'} it is hazardous: {self.reason}"
        if self.outcome == DEFECTIVE:
            return f"skipped, as it would leave an invalid module: {self.reason}"
        return "skipped, as it does not apply here" if self.outcome == INAPPLICABLE else ""


_APPLIED, _INAPPLICABLE = Verdict(APPLIED, True), Verdict(INAPPLICABLE, False)


class Replay(NamedTuple):
    state: State
    # The steps that were taken.
    steps: list[Step]
    # One for each step of the log.
    verdicts: list[Verdict]

    @property
    def binary(self) -> bytes:
        return serialise(self.state.module)


def start_replay(reference: Reference, log: Iterable[Step]) -> State:
    """A state whose overflow ids lie above the module's bound and every fresh id of the log."""
    state = reference.start()
    usable = [fresh_id for step in log for fresh_id in step.fresh_ids() if fresh_id < MAX_ID_BOUND]
    state.next_overflow_id = max(state.module.bound, max(usable, default=0) + 1)
    return state


def attempt(state: State, step: Step, sound: bool = False) -> Verdict:
    """Take the step if it may be taken. With `sound`, a hazardous one may not."""
    if not state.admits(step):
        return _INAPPLICABLE
    if reason := step.defect(state):
        return Verdict(DEFECTIVE, False, reason)
    reason = step.hazard(state)
    verdict = Verdict(HAZARDOUS, not sound, reason) if reason else _APPLIED
    if verdict.taken:
        step.apply(state)
    return verdict


def replay(reference: Reference, log: Sequence[Step], sound: bool = False) -> Replay:
    """This trusts the kinds to keep the module valid; `replay_validated` makes sure."""
    return _replay(start_replay(reference, log), log, sound, {})


def replay_validated(reference: Reference, log: Sequence[Step], sound: bool = False) -> Replay:
    """Replay, and also skip any step that the validator shows to break the module."""
    barred: dict[int, Verdict] = {}

    def complaint(count: int) -> str | None:
        return _replay(start_replay(reference, log), log[:count], sound, barred).state.complaint()

    while (result := _replay(start_replay(reference, log), log, sound, barred)).state.complaint():
        culprit = bisect_left(range(1, len(log)), True, key=lambda count: complaint(count) is not None)
        barred[culprit] = Verdict(DEFECTIVE, False, complaint(culprit + 1) or "")
    return result


def noteworthy_steps(log: Sequence[Step], result: Replay) -> list[str]:
    """A line for each hazardous or defective step."""
    return [
        f"step {number}, {step.kind}: {verdict.remark}"
        for number, (step, verdict) in enumerate(zip(log, result.verdicts, strict=True), 1)
        if verdict.outcome in (HAZARDOUS, DEFECTIVE)
    ]


@collector_paused()
def _replay(state: State, log: Sequence[Step], sound: bool, barred: dict[int, Verdict]) -> Replay:
    verdicts = [barred.get(position) or attempt(state, step, sound) for position, step in enumerate(log)]
    return Replay(state, [step for step, verdict in zip(log, verdicts, strict=True) if verdict.taken], verdicts)
