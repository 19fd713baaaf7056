"""Steps whose validity our rules do not settle."""

from __future__ import annotations

from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step


def in_doubt(step: Step, state: State) -> str | None:
    """The defect of such a step: replay asks the validator, and generation does without the step."""
    return state.complaint_after(step) if state.replaying else "it is not known to be valid"
