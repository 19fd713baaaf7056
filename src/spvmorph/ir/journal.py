"""A module that remembers how it was edited."""

from __future__ import annotations

from collections.abc import Callable

from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Block, Function, Inst
from spvmorph.ir.text import assembly_line


class JournalledModule(Module):
    def __init__(self, version: int = 0x10000, generator: int = 0, schema: int = 0) -> None:
        super().__init__(version, generator, schema)
        # Each instruction touched, with its line before that; None for a new one.
        self._before: dict[Inst, str | None] = {}
        self._gone: set[Inst] = set()
        self._moved: set[Inst] = set()

    def take_changes(self) -> list[str]:
        """The lines removed (-), added (+) and moved (~) since the last call."""
        changes = []
        for inst, before in self._before.items():
            now = None if inst in self._gone else assembly_line(self, inst)
            if now != before:
                changes += [f"{sign} {line}" for sign, line in (("-", before), ("+", now)) if line]
            elif now and inst in self._moved:
                changes.append(f"~ {now}")
        self._before, self._gone, self._moved = {}, set(), set()
        return changes

    def _touch(self, inst: Inst, moved: bool = False) -> None:
        if inst not in self._before:
            self._before[inst] = assembly_line(self, inst)
        if moved:
            self._moved.add(inst)

    def _enter(self, inst: Inst) -> None:
        self._before.setdefault(inst, None)
        self._gone.discard(inst)
        super()._enter(inst)

    def _leave(self, inst: Inst, drop: Callable[[list[Inst], Inst], None] = list.remove) -> None:
        self._touch(inst)
        self._gone.add(inst)
        super()._leave(inst, drop)

    def _set_word(self, inst: Inst, position: int, word: int) -> None:
        self._touch(inst)
        super()._set_word(inst, position, word)

    def renumber(self, inst: Inst, result: int) -> None:
        self._touch(inst)
        super().renumber(inst, result)

    def move(self, inst: Inst, block: Block, position: int) -> None:
        self._touch(inst, moved=True)
        super().move(inst, block, position)

    def move_global(self, inst: Inst, position: int) -> None:
        self._touch(inst, moved=True)
        super().move_global(inst, position)

    def move_block(self, block: Block, function: Function, position: int) -> None:
        self._touch(block.label, moved=True)
        super().move_block(block, function, position)

    def move_function(self, function: Function, position: int) -> None:
        self._touch(function.inst, moved=True)
        super().move_function(function, position)
