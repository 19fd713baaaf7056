"""The facts about one module. A fact goes when an id that it speaks of leaves the module."""

from __future__ import annotations

from spvmorph.ir.calls import is_entry_point
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.transforms.facts.synonyms import Synonyms
from spvmorph.transforms.facts.uniforms import KnownUniform

# A set that keeps its order when copied, so that a seed always draws the same member.
IdSet = dict[int, None]


class Facts:
    def __init__(self, module: Module) -> None:
        self.module = module
        module.on_removal = self._forget
        self.dead_blocks: IdSet = {}
        self.livesafe_functions: IdSet = {}
        # Outlined from live-safe code, and so safe only with the arguments that their first caller gives.
        self.fragments: IdSet = {}
        # Less the values of dead blocks: ask `is_irrelevant`.
        self.irrelevant_ids: IdSet = {}
        self.irrelevant_pointees: IdSet = {}
        self.uniforms: list[KnownUniform] = []
        self.synonyms = Synonyms(module, self.is_irrelevant)

    def copy(self, module: Module) -> Facts:
        """The same facts, about a copy of the module."""
        twin = Facts(module)
        twin.dead_blocks = self.dead_blocks.copy()
        twin.livesafe_functions = self.livesafe_functions.copy()
        twin.fragments = self.fragments.copy()
        twin.irrelevant_ids = self.irrelevant_ids.copy()
        twin.irrelevant_pointees = self.irrelevant_pointees.copy()
        twin.uniforms = self.uniforms.copy()
        twin.synonyms = self.synonyms.copy(module, twin.is_irrelevant)
        return twin

    def dismantle(self) -> None:
        """Break the cycles through the facts, so that they are freed with their module."""
        vars(self).clear()

    def is_irrelevant(self, value: int) -> bool:
        """Whether any other value would do as well. That holds of all that a dead block computes, pointers aside."""
        if value in self.irrelevant_ids:
            return True
        inst = self.module.defs.get(value)
        if inst is None or inst.block is None or inst.block.id not in self.dead_blocks:
            return False
        return inst.type != 0 and self.module.defs[inst.type].op != op.TypePointer

    def mark_dead(self, label: int) -> bool:
        return _note(self.dead_blocks, label, label in self.module.blocks)

    def mark_livesafe(self, function: int) -> bool:
        found = self.module.function_by_id.get(function)
        return _note(self.livesafe_functions, function, found is not None and not is_entry_point(found))

    def mark_irrelevant(self, value: int) -> bool:
        return _note(self.irrelevant_ids, value, self._may_be_irrelevant(value, pointer=False))

    def mark_irrelevant_pointee(self, pointer: int) -> bool:
        return _note(self.irrelevant_pointees, pointer, self._may_be_irrelevant(pointer, pointer=True))

    def _may_be_irrelevant(self, value: int, pointer: bool) -> bool:
        inst = self.module.defs.get(value)
        if inst is None or not inst.type or self.synonyms.knows(value):
            return False
        return (self.module.defs[inst.type].op == op.TypePointer) == pointer

    def _forget(self, gone: int) -> None:
        for ids in (
            self.dead_blocks,
            self.livesafe_functions,
            self.fragments,
            self.irrelevant_ids,
            self.irrelevant_pointees,
        ):
            ids.pop(gone, None)
        self.synonyms.forget(gone)


def _note(ids: IdSet, subject: int, fits: bool) -> bool:
    if fits:
        ids[subject] = None
    return fits
