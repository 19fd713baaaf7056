"""Classes of equal data."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from spvmorph.ir.module import Module

# An id, then the literal indices of a part of it.
Data = tuple[int, ...]


class Synonyms:
    def __init__(self, module: Module, is_irrelevant: Callable[[int], bool]) -> None:
        self._module = module
        self._is_irrelevant = is_irrelevant
        self._classes: dict[Data, tuple[Data, ...]] = {}

    def copy(self, module: Module, is_irrelevant: Callable[[int], bool]) -> Synonyms:
        twin = Synonyms(module, is_irrelevant)
        twin._classes = self._classes.copy()
        return twin

    def add(self, first: Data, second: Data) -> bool:
        """Note that two data are equal. Returns False, and notes nothing, if either is irrelevant or absent."""
        if any(data[0] not in self._module.defs or self._is_irrelevant(data[0]) for data in (first, second)):
            return False
        if not self.are_equal(first, second):
            joined = self._classes.get(first, (first,)) + self._classes.get(second, (second,))
            self._classes.update(dict.fromkeys(joined, joined))
        return True

    def add_equation(self, result: int, opcode: int, operands: Sequence[int]) -> bool:
        return False

    def are_equal(self, first: Data, second: Data) -> bool:
        return second in self._classes.get(first, ())

    def of(self, data: Data) -> Sequence[Data]:
        """The class of the data, itself included; empty if nothing is known of it."""
        return self._classes.get(data, ())

    def knows(self, value: int) -> bool:
        """Whether the id, as a whole, is in a class."""
        return (value,) in self._classes

    def known_ids(self) -> Sequence[int]:
        """The ids that `knows` holds of, in a repeatable order."""
        return [data[0] for data in self._classes if len(data) == 1]

    def forget(self, gone: int) -> None:
        for data in [data for data in self._classes if data[0] == gone]:
            rest = tuple(other for other in self._classes.pop(data) if other != data)
            self._classes.update(dict.fromkeys(rest, rest))
