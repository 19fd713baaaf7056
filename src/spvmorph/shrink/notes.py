"""Keeping something about each step, for as long as the step lives."""

from __future__ import annotations

import weakref
from typing import Generic, TypeVar

from spvmorph.transforms.step import Step

Note = TypeVar("Note")


class Notes(Generic[Note]):
    """By identity: a log can hold two equal steps, and hashing one walks all its fields."""

    def __init__(self) -> None:
        self._notes: dict[int, tuple[Note, weakref.ref[Step]]] = {}

    def get(self, step: Step) -> Note | None:
        entry = self._notes.get(id(step))
        return entry[0] if entry else None

    def put(self, step: Step, note: Note) -> Note:
        notes, key = self._notes, id(step)
        notes[key] = note, weakref.ref(step, lambda _: notes.pop(key, None))
        return note
