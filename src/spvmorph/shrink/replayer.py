"""Replaying many logs that are cut from one."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from spvmorph.ir.binary import MAX_ID_BOUND, serialise
from spvmorph.shrink.notes import Notes
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.replay import HAZARDOUS, attempt, replay, replay_validated
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step

_SNAPSHOTS = 2
# Copying a state costs about as much as replaying so many steps on a small module.
_LEAST_SAVING = 40


class Replayed:
    """A state, and the steps that replay to it by themselves."""

    def __init__(self, steps: list[Step], state: State) -> None:
        self.steps = steps
        self.state = state

    def contains(self, step: Step) -> bool:
        return any(other is step for other in self.steps)

    @cached_property
    def binary(self) -> bytes:
        return serialise(self.state.module)


class _Snapshot(NamedTuple):
    prefix: Sequence[Step]
    taken: list[Step]
    state: State
    first_overflow_id: int


class Replayer:
    """Steps are told apart by identity. A step is skipped if it is hazardous and was not so in the first log."""

    def __init__(self, reference: Reference, log: Sequence[Step]) -> None:
        self.reference = reference
        first = replay(reference, log)
        if first.state.complaint():
            first = replay_validated(reference, log)
        self._excused: Notes[bool] = Notes()
        for step, verdict in zip(log, first.verdicts, strict=True):
            if verdict.outcome == HAZARDOUS:
                self.excuse(step)
        self._snapshots: deque[_Snapshot] = deque(maxlen=_SNAPSHOTS)
        self._next_ids: Notes[int] = Notes()
        self.start = self.settled(first.steps, first.state, self._first_overflow_id(log))

    def replay(self, log: Sequence[Step], shared: int = 0) -> Replayed:
        """`shared` says how many leading steps the next logs are likely to have in common with this one."""
        first_overflow_id = self._first_overflow_id(log)
        position, taken, state = self._resume(log, first_overflow_id)
        if shared >= position + _LEAST_SAVING:
            taken += [step for step in log[position:shared] if self.take(state, step)]
            self._snapshots.append(_Snapshot(log[:shared], taken[:], state.copy(), first_overflow_id))
            position = shared
        taken += [step for step in log[position:] if self.take(state, step)]
        return self.settled(taken, state, first_overflow_id)

    def take(self, state: State, step: Step) -> bool:
        return attempt(state, step, sound=not self.is_excused(step)).taken

    def is_excused(self, step: Step) -> bool:
        return self._excused.get(step) is not None

    def excuse(self, step: Step) -> None:
        self._excused.put(step, True)

    def settled(self, taken: list[Step], state: State, first_overflow_id: int) -> Replayed:
        """Overflow ids hang on the whole log, skipped steps too, so the steps taken may need a replay of their own."""
        if state.next_overflow_id != first_overflow_id and self._first_overflow_id(taken) != first_overflow_id:
            return self.replay(taken)
        return Replayed(taken, state)

    def _resume(self, log: Sequence[Step], first_overflow_id: int) -> tuple[int, list[Step], State]:
        for snapshot in sorted(self._snapshots, key=lambda snapshot: -len(snapshot.prefix)):
            overflowed = snapshot.state.next_overflow_id != snapshot.first_overflow_id
            if overflowed and snapshot.first_overflow_id != first_overflow_id:
                continue
            if len(snapshot.prefix) <= len(log) and all(map(operator.is_, snapshot.prefix, log)):
                state = snapshot.state.copy()
                state.next_overflow_id += first_overflow_id - snapshot.first_overflow_id
                return len(snapshot.prefix), snapshot.taken[:], state
        state = self.reference.start()
        state.next_overflow_id = first_overflow_id
        return 0, [], state

    def _first_overflow_id(self, log: Sequence[Step]) -> int:
        """What `start_replay` would choose, without walking every step's fields again."""
        known = self._next_ids
        return max(
            [self.reference.shader.module.bound, *(known.get(step) or known.put(step, _next_id(step)) for step in log)]
        )


def _next_id(step: Step) -> int:
    return 1 + max((fresh for fresh in step.fresh_ids() if fresh < MAX_ID_BOUND), default=0)
