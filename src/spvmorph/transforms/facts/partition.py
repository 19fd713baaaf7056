"""Data sorted into classes that only ever merge or lose members."""

from __future__ import annotations

# An id, then the literal indices of a part of it.
Data = tuple[int, ...]


class Partition:
    """Each class has a label, which outlives its members. After a merge, `current` leads from an old label."""

    def __init__(self) -> None:
        self.labels: dict[Data, int] = {}
        self.members: dict[int, list[Data]] = {}
        # The ids that are members as a whole.
        self.whole_ids: list[int] = []
        # The composites with a part that has changed class. Whoever deals with one takes it out.
        self.stirred: dict[Data, None] = {}
        # The members that each id has, as a whole or in parts.
        self.data_of: dict[int, list[Data]] = {}
        self._merged_into: dict[int, int] = {}

    def copy(self) -> Partition:
        twin = Partition()
        twin.labels = self.labels.copy()
        twin.members = {label: members[:] for label, members in self.members.items()}
        twin.whole_ids = self.whole_ids[:]
        twin.stirred = self.stirred.copy()
        twin.data_of = {value: data[:] for value, data in self.data_of.items()}
        twin._merged_into = self._merged_into.copy()
        return twin

    def label(self, data: Data) -> int:
        """The label of the data's class, which is a new one if the data is new."""
        label = self.labels.get(data)
        if label is None:
            label = len(self.members) + len(self._merged_into)
            self.members[label] = []
            self.enter(data, label)
        return label

    def enter(self, data: Data, label: int) -> None:
        """Put new data in a class."""
        self.labels[data] = label
        self.members[label].append(data)
        self.data_of.setdefault(data[0], []).append(data)
        if len(data) == 1:
            self.whole_ids.append(data[0])
        else:
            self.stirred[data[:-1]] = None

    def current(self, label: int) -> int:
        while label in self._merged_into:
            label = self._merged_into[label]
        return label

    def merge(self, kept: int, lost: int) -> tuple[int, int]:
        """Move the smaller of two classes into the larger. Returns the label that stays, and the one that goes."""
        if len(self.members[kept]) < len(self.members[lost]):
            kept, lost = lost, kept
        moved = self.members.pop(lost)
        self.members[kept] += moved
        self._merged_into[lost] = kept
        for data in moved:
            self.labels[data] = kept
            if len(data) > 1:
                self.stirred[data[:-1]] = None
        return kept, lost

    def forget(self, gone: int) -> None:
        """Take out an id and its parts. What was equal through them stays equal."""
        for data in self.data_of.pop(gone, ()):
            self.members[self.labels.pop(data)].remove(data)
            if len(data) == 1:
                self.whole_ids.remove(gone)
            else:
                self.stirred.pop(data[:-1], None)
