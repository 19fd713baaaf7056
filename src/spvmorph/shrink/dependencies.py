"""What the ids in steps say of how the steps hang together. These are guesses; replay has the last word."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from spvmorph.ir.module import Module
from spvmorph.shrink.notes import Notes
from spvmorph.transforms.record import REF, Record
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.embedded import EmbeddedOperand

# How much likelier it is that a bug needs some step of a kind, by family. Declarations come with what uses them.
_FAMILY_WEIGHTS = {"declarations": 0.1}
# How far suspicion spreads from the steps known to be needed, and the share that goes on at each hop.
_HOPS, _ONWARD = 3, 0.5
_EMBEDDING = ("add_function", "add_spec_constant_op")


def is_id(operand: EmbeddedOperand) -> bool:
    """Of the numbers that SPIRV-Tools gives kinds of operand, this one has never moved."""
    return operand.operand_type == 1


def _embedded_ids(record: Record) -> Iterator[int]:
    for field in record.fields:
        if field.repeated and field.element not in (int, bool, tuple):
            for inner in getattr(record, field.name):
                if not isinstance(inner, EmbeddedOperand):
                    yield from _embedded_ids(inner)
                elif is_id(inner):
                    yield from inner.words


class Ids(NamedTuple):
    kind: type[Step]
    used: list[int]
    made: list[int]


class Mentions:
    """The ids of each step, worked out once."""

    def __init__(self) -> None:
        self._known: Notes[Ids] = Notes()

    def of(self, step: Step) -> Ids:
        if known := self._known.get(step):
            return known
        used, made = [*dict.fromkeys(step.ids(REF))], step.fresh_ids()
        if step.kind in _EMBEDDING:
            used = sorted({*used, *_embedded_ids(step)}.difference(made))
        return self._known.put(step, Ids(type(step), used, made))


class Graph:
    """Steps are named by their positions in the log."""

    def __init__(self, steps: Sequence[Step], mentions: Mentions) -> None:
        self.steps = steps
        self._ids = [mentions.of(step) for step in steps]
        makers: dict[int, int] = {}
        self._parents: list[list[int]] = []
        for position, ids in enumerate(self._ids):
            self._parents.append([makers[used] for used in ids.used if used in makers])
            makers.update(dict.fromkeys(ids.made, position))

    def positions(self, steps: Iterable[Step]) -> list[int]:
        """Of those steps that are in the log."""
        sought = set(map(id, steps))
        return [position for position, step in enumerate(self.steps) if id(step) in sought]

    def with_ancestors(self, positions: Iterable[int]) -> set[int]:
        """These steps, those that make the ids that they name, and so on."""
        pending = list(positions)
        found = set(pending)
        while pending:
            for parent in self._parents[pending.pop()]:
                if parent not in found:
                    found.add(parent)
                    pending.append(parent)
        return found

    def named_by_others(self) -> list[int]:
        return sorted({parent for parents in self._parents for parent in parents})

    def neighbours(self, positions: Iterable[int]) -> list[int]:
        """The steps that name an id that one of these names or makes, and the steps that only declare."""
        ids = {each for at in positions for each in self._ids[at].used + self._ids[at].made}
        return [
            at
            for at, other in enumerate(self._ids)
            if other.kind.family == "declarations" or not ids.isdisjoint(other.used)
        ]

    def rarity(self) -> list[float]:
        """How likely each step is to be the first that completes a bug: rare kinds, and a kind's first steps."""
        seen: Counter[str] = Counter()
        weights = []
        for step in self.steps:
            seen[step.kind] += 1
            weights.append(_FAMILY_WEIGHTS.get(step.family, 1.0) / (seen[step.kind] + 4))
        return weights

    def closeness(self, needed: Iterable[int], modules: Sequence[Module]) -> list[float]:
        """Where a random walk from these steps gets to, over the ids, blocks and functions that steps share."""
        places = [_places(ids, modules) for ids in self._ids]
        visitors: defaultdict[Hashable, list[int]] = defaultdict(list)
        for position, own in enumerate(places):
            for place in own:
                visitors[place].append(position)
        scores = [0.0] * len(places)
        walkers = dict.fromkeys(needed, 1.0)
        for _ in range(_HOPS):
            crowds: defaultdict[Hashable, float] = defaultdict(float)
            for position, share in walkers.items():
                for place in places[position]:
                    crowds[place] += share / len(places[position])
            walkers = defaultdict(float)
            for place, share in crowds.items():
                each = _ONWARD * share / len(visitors[place])
                for position in visitors[place]:
                    walkers[position] += each
                    scores[position] += each
        return scores


def _places(ids: Ids, modules: Sequence[Module]) -> list[Hashable]:
    places: list[Hashable] = [ids.kind, *ids.used, *ids.made]
    for module in modules:
        for used in ids.used:
            if (inst := module.defs.get(used)) and inst.block:
                places += (inst.block.id, inst.block.function.id)
    return [*dict.fromkeys(places)]
