"""A module part-way through a log, with its facts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Protocol, TypeVar

from spvmorph.ir.binary import MAX_ID_BOUND, serialise
from spvmorph.ir.module import Module
from spvmorph.toolchain.validator import Validator
from spvmorph.transforms.facts.store import Facts

Answer = TypeVar("Answer")


class Change(Protocol):
    """What a state needs of a step."""

    fresh_fields: ClassVar[tuple[tuple[str, bool], ...]]

    def fresh_ids(self) -> list[int]: ...

    def applies(self, state: State) -> bool: ...

    def apply(self, state: State) -> None: ...


class State:
    def __init__(self, module: Module, facts: Facts, validator: Validator) -> None:
        self.module = module
        self.defs = module.defs
        self.facts = facts
        self.validator = validator
        # The next overflow id. 0 while generating, when a step must bring every id that it needs.
        self.next_overflow_id = 0
        # The next id that the generator will hand out.
        self.next_fresh_id = module.bound
        self._answers: dict[tuple[Callable[[State, int], Any], int], Any] = {}

    def copy(self) -> State:
        module = self.module.copy()
        twin = State(module, self.facts.copy(module), self.validator)
        twin.next_overflow_id, twin.next_fresh_id = self.next_overflow_id, self.next_fresh_id
        twin._answers = self._answers.copy()
        return twin

    def finish(self) -> bytes:
        """The module's binary. The state is freed, and cannot be used again."""
        binary = serialise(self.module)
        self.facts.dismantle()
        self.module.dismantle()
        self.defs.clear()
        self._answers.clear()
        return binary

    @property
    def replaying(self) -> bool:
        """Whether steps come from a log. Only then are there overflow ids, or time to call the validator."""
        return self.next_overflow_id != 0

    def overflow_id(self) -> int:
        """A spare id, for a step that needs more on replay than it recorded."""
        assert self.replaying
        self.next_overflow_id += 1
        return self.next_overflow_id - 1

    def fresh_id(self) -> int:
        """A new id, for a step that is being made."""
        self.next_fresh_id += 1
        return self.next_fresh_id - 1

    def are_fresh(self, ids: Iterable[int]) -> bool:
        """Whether the ids are distinct, within the limit and not in use."""
        listed = list(ids)
        in_range = not listed or (min(listed) > 0 and max(listed) < MAX_ID_BOUND)
        return in_range and len(set(listed)) == len(listed) and self.defs.keys().isdisjoint(listed)

    def admits(self, step: Change) -> bool:
        """The step's whole precondition: its fresh ids, then its kind's own."""
        fields = step.fresh_fields
        if len(fields) == 1 and not fields[0][1]:
            only = getattr(step, fields[0][0])
            return 0 < only < MAX_ID_BOUND and only not in self.defs and step.applies(self)
        ids: list[int] = []
        for name, repeated in fields:
            ids += getattr(step, name) if repeated else (getattr(step, name),)
        return (not ids or self.are_fresh(ids)) and step.applies(self)

    def remembered(self, question: Callable[[State, int], Answer], subject: int) -> Answer:
        """`question(self, subject)`, asked once. For what no step changes, such as the traits of a data type."""
        key = question, subject
        if key not in self._answers:
            self._answers[key] = question(self, subject)
        answer: Answer = self._answers[key]
        return answer

    def forget_answers(self) -> None:
        """For the rare step that changes the module's version or capabilities."""
        self._answers.clear()

    def complaint(self) -> str | None:
        """What the validator says of the module as it stands."""
        return _first_line(self.validator.complaint(serialise(self.module)))

    def complaint_after(self, step: Change) -> str | None:
        """What the validator would say after the step. This costs as much as a hundred steps."""
        trial = self.copy()
        step.apply(trial)
        return _first_line(self.validator.complaint(trial.finish()))


def _first_line(complaint: str | None) -> str | None:
    return complaint and complaint.partition("\n")[0]
