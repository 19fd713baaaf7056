"""Equations between classes of equal data, and what a new one implies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.transforms.facts.partition import Partition

CONVERSIONS = (op.ConvertSToF, op.ConvertUToF)
# The opcodes that an equation may have, each with the lanes of its operands, then those of its result.
_SIGNATURES: dict[int, list[tuple[int, ...]]] = {
    op.IAdd: [(op.TypeInt, op.TypeInt, op.TypeInt)],
    op.ISub: [(op.TypeInt, op.TypeInt, op.TypeInt)],
    op.SNegate: [(op.TypeInt, op.TypeInt)],
    op.LogicalNot: [(op.TypeBool, op.TypeBool)],
    op.ConvertSToF: [(op.TypeInt, op.TypeFloat)],
    op.ConvertUToF: [(op.TypeInt, op.TypeFloat)],
    op.Bitcast: [(op.TypeInt, op.TypeFloat), (op.TypeFloat, op.TypeInt), (op.TypeInt, op.TypeInt)],
}
# By the opcode of the new equation and the position of an operand that has an equation of its own:
# that one's opcode, which of its operands cancels the new equation's other operand, and whether the rest is negated.
_CANCELLATIONS = {
    op.IAdd: [
        (0, op.ISub, 1, False),  # (x - c) + c
        (1, op.ISub, 1, False),  # c + (x - c)
    ],
    op.ISub: [
        (0, op.IAdd, 0, False),  # (c + x) - c
        (0, op.IAdd, 1, False),  # (x + c) - c
        (0, op.ISub, 0, True),  # (c - x) - c
        (1, op.IAdd, 0, True),  # c - (c + x)
        (1, op.IAdd, 1, True),  # c - (x + c)
        (1, op.ISub, 0, False),  # c - (c - x)
    ],
}


class Implication(NamedTuple):
    """A new equation's result is the class `label`, or its negation."""

    label: int
    negated: bool = False
    # The position of the operand whose value drops out, if one does.
    cancelled: int | None = None


def is_well_typed(module: Module, result_type: int, opcode: int, operands: Sequence[int]) -> bool:
    """Whether the opcode is one of an equation, and all its values have the lanes that it needs, of one size."""
    all_types = [*[types.type_of(module, operand) for operand in operands], result_type]
    lanes = tuple([types.lane_opcode(module, type_id) for type_id in all_types])
    return lanes in _SIGNATURES.get(opcode, ()) and all(
        types.lane_count(module, type_id) == types.lane_count(module, result_type)
        and types.width(module, type_id) == types.width(module, result_type)
        for type_id in all_types
        if type_id != result_type
    )


class Equations:
    """Both tables are keyed by current labels. The labels inside them may be old."""

    def __init__(self, classes: Partition) -> None:
        self._classes = classes
        # By result: each opcode with its operands.
        self._definitions: dict[int, tuple[tuple[int, Sequence[int]], ...]] = {}
        # By operand: each conversion's opcode with its result.
        self._conversions: dict[int, tuple[tuple[int, int], ...]] = {}

    def copy(self, classes: Partition) -> Equations:
        twin = Equations(classes)
        twin._definitions = self._definitions.copy()
        twin._conversions = self._conversions.copy()
        return twin

    def note(self, result: int, opcode: int, operands: Sequence[int]) -> None:
        if opcode in CONVERSIONS:
            self._conversions[operands[0]] = (*self._conversions.get(operands[0], ()), (opcode, result))
        elif opcode != op.Bitcast:
            self._definitions[result] = (*self._definitions.get(result, ()), (opcode, operands))

    def note_merge(self, kept: int, lost: int) -> None:
        if lost in self._definitions:
            self._definitions[kept] = self._definitions.get(kept, ()) + self._definitions.pop(lost)
        if lost in self._conversions:
            self._conversions[kept] = self._conversions.get(kept, ()) + self._conversions.pop(lost)

    def implications(self, opcode: int, operands: Sequence[int]) -> list[Implication]:
        """What would follow from one more equation on these classes."""
        if opcode == op.Bitcast:
            return [Implication(operands[0])]
        if opcode in (op.SNegate, op.LogicalNot):
            return [Implication(inner[0]) for inner in self._operands_of(operands[0], opcode)]
        found, current = [], self._classes.current
        for position, inner_opcode, cancels, negated in _CANCELLATIONS.get(opcode, ()):
            other = operands[1 - position]
            # A constant that was hidden many times has as many equations, so this loop is kept lean.
            for known_opcode, inner in self._definitions.get(operands[position], ()):
                if known_opcode == inner_opcode and current(inner[cancels]) == other:
                    rest = current(inner[1 - cancels])
                    found.append(Implication(rest, negated, 1 - position))
                    if negated:
                        twice = self._operands_of(rest, op.SNegate)
                        found += [Implication(original, False, 1 - position) for (original,) in twice]
        return list(dict.fromkeys(found))

    def take_equal_conversions(self, operand: int) -> list[tuple[int, int]]:
        """Pairs of classes that are the same conversion of this one. The caller must merge them."""
        conversions = self._conversions.get(operand, ())
        if len(conversions) < 2:
            return []
        chosen = dict(conversions)
        self._conversions[operand] = tuple(chosen.items())
        return [(chosen[opcode], result) for opcode, result in conversions if result != chosen[opcode]]

    def _operands_of(self, result: int, opcode: int) -> Iterator[list[int]]:
        for known_opcode, operands in self._definitions.get(result, ()):
            if known_opcode == opcode:
                yield [*map(self._classes.current, operands)]
