"""Which values, and which parts of values, hold the same bits wherever both are available."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.transforms.facts.equations import CONVERSIONS, Equations, Implication, is_well_typed
from spvmorph.transforms.facts.partition import Data as Data
from spvmorph.transforms.facts.partition import Partition

# Of equal composites, so many leading parts and the last are noted as equal. spirv-fuzz's logs rest on just these.
_LEADING_PARTS = 10
# The most parts that one fact speaks of, outer ones first. Nested arrays would else take exponential time.
MAX_PARTS = 2048


class Synonyms:
    """Synonyms may differ in type: they may be signed, unsigned and float views of the same bits."""

    def __init__(self, module: Module, is_irrelevant: Callable[[int], bool]) -> None:
        self._module = module
        self._is_irrelevant = is_irrelevant
        self._classes = Partition()
        self._equations = Equations(self._classes)
        # Pairs of labels that are waiting for `_settle`.
        self._implied: list[tuple[int, int]] = []
        # By the first member of a class: how many members were read, the last of them, and what was found.
        self._sorts_read: dict[Data, tuple[int, Data, set[int]]] = {}

    def copy(self, module: Module, is_irrelevant: Callable[[int], bool]) -> Synonyms:
        twin = Synonyms(module, is_irrelevant)
        twin._classes = self._classes.copy()
        twin._equations = self._equations.copy(twin._classes)
        return twin

    def are_equal(self, first: Data, second: Data) -> bool:
        labels = self._classes.labels
        return first in labels and labels[first] == labels.get(second)

    def of(self, data: Data) -> Sequence[Data]:
        """The class of the data, itself included; empty if nothing is known of it. The list is live."""
        label = self._classes.labels.get(data)
        return () if label is None else self._classes.members[label]

    def sorts_of(self, data: Data) -> set[int]:
        """The opcodes of the types in the data's class. A constant's class grows long, so only new members are read."""
        members = self.of(data)
        if not members:
            return set()
        count, last, sorts = self._sorts_read.get(members[0], (0, members[0], set()))
        if count and (count > len(members) or members[count - 1] != last):
            count, sorts = 0, set()
        sorts.update([self._module.defs[self.type_of(member)].op for member in members[count:]])
        self._sorts_read[members[0]] = len(members), members[-1], sorts
        return sorts

    def knows(self, value: int) -> bool:
        """Whether the id, as a whole, is in a class or an equation."""
        return (value,) in self._classes.labels

    def mentions(self, value: int) -> bool:
        """Whether the id, or any part of it, is in a class or an equation."""
        return value in self._classes.data_of

    def known_parts(self, value: int) -> Sequence[Data]:
        """The id as a whole, and its parts, as far as they are in classes. The list is live."""
        return self._classes.data_of.get(value, ())

    def known_ids(self) -> Sequence[int]:
        """The ids that `knows` holds of, in a repeatable order. The list is live."""
        return self._classes.whole_ids

    def type_of(self, data: Data) -> int:
        """The type of a value or of its part, or 0 if there is no such thing."""
        inst = self._module.defs.get(data[0])
        if inst is None or inst.op == op.Function:
            return 0
        return inst.type if len(data) == 1 else types.part_type(self._module, inst.type, data[1:])

    def forget(self, gone: int) -> None:
        self._classes.forget(gone)

    def add(self, first: Data, second: Data) -> bool:
        """Note that two data are equal. Returns False, and notes nothing, if either is irrelevant or they cannot be."""
        type_id = self.type_of(first)
        if not self._are_comparable(type_id, self.type_of(second)):
            return False
        if self._is_irrelevant(first[0]) or self._is_irrelevant(second[0]):
            return False
        self._join_with_parts(first, second, type_id)
        self._settle()
        return True

    def add_equation(self, result: int, opcode: int, operands: Sequence[int]) -> bool:
        """Note that `result` is `opcode` of `operands`, and all that follows. Returns False as `add` does."""
        if not is_well_typed(self._module, self.type_of((result,)), opcode, operands):
            return False
        if any(self._is_irrelevant(value) or not self.type_of((value,)) for value in (result, *operands)):
            return False
        classes, equations = self._classes, self._equations
        label = classes.label((result,))
        labels = [classes.label((operand,)) for operand in operands]
        implications = equations.implications(opcode, labels)
        equations.note(label, opcode, labels)
        if opcode in CONVERSIONS:
            self._implied += equations.take_equal_conversions(labels[0])
        for implied in implications:
            if implied.negated:
                equations.note(label, op.SNegate, [implied.label])
            else:
                self._implied.append((label, implied.label))
        self._settle()
        return True

    def implied_by(self, opcode: int, operands: Sequence[int]) -> list[tuple[Implication, Sequence[Data]]]:
        """What an equation on these ids would imply, each with the members of the class that it names."""
        classes = self._classes
        # An id that is in no class yet stands for itself, under a label that no class has.
        labels = [classes.labels.get((operand,), -operand) for operand in operands]
        return [
            (implied, classes.members.get(implied.label, [(-implied.label,)]))
            for implied in self._equations.implications(opcode, labels)
        ]

    def close(self, largest_class: int) -> None:
        """Note that composites of one type are equal if all their parts are. Larger classes are left for later."""
        classes = self._classes
        postponed: dict[Data, None] = {}
        while classes.stirred:
            composite, _ = classes.stirred.popitem()
            labels = self._labels_of_parts(composite)
            if any(len(classes.members[label]) > largest_class for label in labels):
                postponed[composite] = None
            elif labels:
                for twin in list(self._composites_with_parts(composite, labels)):
                    self._join(twin, composite)
        classes.stirred = postponed

    def _labels_of_parts(self, composite: Data) -> list[int]:
        """Empty unless every part is in a class."""
        labels = []
        for index in range(types.part_count(self._module, self.type_of(composite))):
            label = self._classes.labels.get((*composite, index))
            if label is None:
                return []
            labels.append(label)
        return labels

    def _composites_with_parts(self, composite: Data, labels: Sequence[int]) -> Iterator[Data]:
        members, known = self._classes.members, self._classes.labels
        rarest = min(range(len(labels)), key=lambda index: len(members[labels[index]]))
        for part in members[labels[rarest]]:
            other = part[:-1]
            if (
                other
                and part[-1] == rarest
                and other != composite
                and not self.are_equal(other, composite)
                and all(known.get((*other, index)) == label for index, label in enumerate(labels))
                and self.type_of(other) == self.type_of(composite)
            ):
                yield other

    def _are_comparable(self, first_type: int, second_type: int) -> bool:
        module = self._module
        if first_type == second_type:
            return first_type != 0 and module.defs[first_type].op != op.TypeVoid
        same_lanes = types.lane_count(module, first_type) == types.lane_count(module, second_type)
        return same_lanes and types.width(module, first_type) == types.width(module, second_type) != 0

    def _join_with_parts(self, first: Data, second: Data, type_id: int) -> None:
        pairs = [(first, second, type_id)]
        for first, second, type_id in pairs:
            were_equal = self.are_equal(first, second)
            self._implied += self._equations.take_equal_conversions(self._join(first, second))
            inst = self._module.defs[type_id]
            if inst.op in types.COMPOSITES and not were_equal and len(pairs) < MAX_PARTS:
                count = types.part_count(self._module, type_id)
                for index in range(count) if count <= _LEADING_PARTS else [*range(_LEADING_PARTS), count - 1]:
                    pairs.append(((*first, index), (*second, index), inst.args[index * (inst.op == op.TypeStruct)]))

    def _join(self, first: Data, second: Data) -> int:
        classes = self._classes
        if first not in classes.labels:
            first, second = second, first
        label, other = classes.label(first), classes.labels.get(second)
        if other is None:
            classes.enter(second, label)
        elif other != label:
            label, lost = classes.merge(label, other)
            self._equations.note_merge(label, lost)
        return label

    def _join_classes(self, first: int, second: int) -> None:
        classes = self._classes
        first, second = classes.current(first), classes.current(second)
        if first == second:
            return
        if classes.members[first] and classes.members[second]:
            data = classes.members[first][0]
            self._join_with_parts(data, classes.members[second][0], self.type_of(data))
        else:
            self._equations.note_merge(*classes.merge(first, second))

    def _settle(self) -> None:
        """Merge the classes that were found to be equal, and those that this in turn shows to be."""
        while self._implied:
            self._join_classes(*self._implied.pop())
