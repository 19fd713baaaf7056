"""Kinds whose checks and effect all rest on one costly look at the module."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.doubt import in_doubt

Plan = TypeVar("Plan")

# Kept here, not on the step, since logs outlive states and are sent between processes.
_latest: list[tuple[Step | None, State | None, Any]] = [(None, None, None)]


class PlannedStep(Generic[Plan], Step):
    """The precondition yields a plan, which the other checks and the effect get from `planned`."""

    def plan(self, state: State) -> Plan | None:
        """What the step would work on, or None if it does not apply."""
        raise NotImplementedError

    def is_unusual(self, state: State, plan: Plan) -> bool:
        """Whether only the validator can tell if the step is defective. Generation does not take such a step."""
        return False

    def applies(self, state: State) -> bool:
        plan = self.plan(state)
        _latest[0] = self, state, plan
        return plan is not None

    def defect(self, state: State) -> str | None:
        return in_doubt(self, state) if self.is_unusual(state, self.planned(state)) else None

    def planned(self, state: State) -> Plan:
        """Only after `applies` has said yes, and before the module is edited."""
        step, planned_for, latest = _latest[0]
        plan: Plan | None = latest if step is self and planned_for is state else self.plan(state)
        assert plan is not None, self
        return plan
