"""Finding plug-ins: packages that add kinds, targets, formats or exporters through entry points."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from spvmorph.errors import SpvmorphError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


class PluginError(SpvmorphError):
    """A plug-in that does not load, or that takes a name or a number which is in use."""


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    """By name. `group` is kinds, targets, formats or exporters."""
    found: dict[str, EntryPoint] = {}
    if _is_any_declared():
        from importlib.metadata import entry_points

        for entry in sorted(entry_points(group=f"spvmorph.{group}"), key=lambda each: each.name):
            if (other := found.setdefault(entry.name, entry)).value != entry.value:
                raise PluginError(f"the plug-ins {other.value} and {entry.value} are both called {entry.name}")
    return found


def beside(built_in: Collection[str], group: str) -> dict[str, EntryPoint]:
    """As `installed`, where no plug-in may take a built-in name."""
    for name, entry in installed(group).items():
        if name in built_in:
            raise PluginError(f"the plug-in {entry.value} is called {name}, as one of spvmorph's own {group} is")
    return installed(group)


def load(entry: EntryPoint) -> Any:
    try:
        return entry.load()
    except SpvmorphError:
        raise
    except Exception as error:
        raise PluginError(f"the plug-in {entry.value} does not load: {type(error).__name__}: {error}") from None


@cache
def _is_any_declared() -> bool:
    """Importing importlib.metadata would add a quarter to the time of a short command."""
    for folder in sys.path:
        with suppress(OSError):
            for name in filter(lambda name: name.endswith("-info"), os.listdir(folder or ".")):
                with suppress(OSError), open(os.path.join(folder, name, "entry_points.txt"), "rb") as file:
                    if b"[spvmorph." in file.read():
                        return True
    return False
