"""Decorations that a step takes away."""

from __future__ import annotations

from spvmorph.transforms.state import State


def strip_decorations(state: State, value: int) -> None:
    """Drop the names and decorations of an id that stays, and keep its facts."""
    module = state.module
    on_removal, module.on_removal = module.on_removal, None
    module.forget(value)
    module.on_removal = on_removal
