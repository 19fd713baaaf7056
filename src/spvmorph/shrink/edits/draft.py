"""A module that is being cut, and the repairs that follow every cut."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import count
from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.binary import MAX_ID_BOUND, serialise
from spvmorph.ir.constructs import leaves_early
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import ExecutionMode
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Block, Function, Inst
from spvmorph.ir.opcodes import CONSTANTS, TEXT_AT
from spvmorph.ir.operands import PLAIN_TEXT
from spvmorph.shrink.edits.liveness import WRITES, Liveness, is_control, spread

_VALUE_TYPES = types.SCALARS | types.COMPOSITES
# Where the control masks stand.
HINT_AT = {op.Function: 0, op.SelectionMerge: 1, op.LoopMerge: 2}
# Instructions, each with a number that tells the alternatives at it apart.
Sites = Iterable[tuple[Inst, int]]


class Cut(NamedTuple):
    """One way to make a module smaller. A cut may leave the module invalid; the validator sorts those out."""

    # Where it could be made, best first.
    sites: Callable[[Draft], Sites]
    # Earlier cuts of the same batch may have changed the site, so this checks it again.
    make: Callable[[Draft, Inst, int], object]


class Edit(NamedTuple):
    """A cut at a site. It keeps its meaning in every later draft that still has the instruction."""

    cut: Cut
    serial: int
    detail: int


class Size(NamedTuple):
    """Lower is better. Every accepted draft is lower than the last, so reduction ends."""

    instructions: int
    in_functions: int
    # Control masks, texts, and blocks that leave their construct early.
    oddities: int
    words: int
    invocations: int


def local_sizes(module: Module) -> list[Inst]:
    return [mode for mode in module.by_opcode[op.ExecutionMode] if mode.args[1] == ExecutionMode.LocalSize]


class Draft:
    """What an edit leaves unused goes with it. What was unused before is pinned, since it may be the trigger."""

    def __init__(self, module: Module, serials: dict[Inst, int] | None = None, last_serial: int = 0) -> None:
        self.module = module
        self._serials = serials or {}
        self._last_serial = last_serial
        self.pinned: dict[Inst, None] = {}
        self._rewired: dict[Function, None] = {}

    # Of a finished draft

    @cached_property
    def binary(self) -> bytes:
        return serialise(self.module)

    @cached_property
    def size(self) -> Size:
        module = self.module
        total = sum(map(len, module.by_opcode.values()))
        invocations = sum(math.prod(mode.args[2:]) for mode in local_sizes(module))
        hints = sum(bool(inst.args[at]) for opcode, at in HINT_AT.items() for inst in module.by_opcode[opcode])
        texts = sum(
            inst.args[at:] not in ([], PLAIN_TEXT)
            for opcode, at in TEXT_AT.items()
            for inst in module.by_opcode[opcode]
        )
        exits = sum(map(leaves_early, module.blocks.values()))
        return Size(
            total, total - sum(map(len, module.sections)), exits + hints + texts, len(self.binary) // 4, invocations
        )

    @cached_property
    def unused(self) -> list[Inst]:
        """Unreachable blocks' labels and unneeded instructions, less those that others among them keep alive."""
        found = []
        for function in self.module.functions:
            reached: set[Block] = set()
            for block in function.blocks:
                if block not in reached:
                    found += [block.label] if reached else []
                    spread(reached, block)
        liveness = Liveness(self.module)
        while unmarked := liveness.unmarked():
            for inst in reversed(unmarked):
                if inst not in liveness.marked:
                    found.append(inst)
                    liveness.mark([inst])
        return found

    @cached_property
    def _by_serial(self) -> dict[int, Inst]:
        insts = self.module.instructions()
        serials = count(self._last_serial + 1)
        self._serials = {inst: self._serials.get(inst) or next(serials) for inst in insts}
        self._last_serial = next(serials)
        return {serial: inst for inst, serial in self._serials.items()}

    def edits(self, cut: Cut) -> list[Edit]:
        if not self._by_serial:
            return []
        return [Edit(cut, self._serials[inst], detail) for inst, detail in cut.sites(self)]

    def has_site(self, edit: Edit) -> bool:
        return edit.serial in self._by_serial

    def site_of(self, edit: Edit) -> Inst:
        return self._by_serial[edit.serial]

    def edited(self, edits: Iterable[Edit], keep_writes: bool = False) -> Draft:
        """A new draft; this one stays as it is. With `keep_writes`, a write outlives the last read of its variable."""
        sites = self._by_serial
        module = self.module.copy()
        twins = dict(zip(self._serials, module.instructions(), strict=True))
        draft = Draft(module, dict(zip(twins.values(), self._serials.values(), strict=True)), self._last_serial)
        draft.pinned = {twins[inst]: None for inst in self.unused}
        if keep_writes:
            draft.pinned |= {write: None for opcode in WRITES for write in module.by_opcode[opcode]}
        for cut, serial, detail in edits:
            if serial in sites and draft.contains(inst := twins[sites[serial]]):
                cut.make(draft, inst, detail)
        draft.settle()
        draft._drop_unneeded()
        return draft

    # For cuts

    def contains(self, inst: Inst) -> bool:
        if inst.id:
            return self.module.defs.get(inst.id) is inst
        return inst.block is not None or inst in self.module.by_opcode[inst.op]

    def fresh_id(self) -> int:
        module = self.module
        if module.bound < MAX_ID_BOUND:
            return module.bound
        return next(unused for unused in count(1) if unused not in module.defs and not module.users.get(unused))

    def declared(self, opcode: int, type_id: int, *args: int) -> int:
        """The id of such a type or constant, which is added if there is none."""
        found = self.module.find(opcode, type_id, *args)
        return found or self.module.declare(Inst(opcode, type_id, self.fresh_id(), [*args])).id

    def stand_in(self, type_id: int) -> int:
        """A constant of the type, or 0 if it can have none. One that is there already costs no instruction."""
        if types.opcode_of(self.module, type_id) not in _VALUE_TYPES:
            return 0
        for inst in self.module.by_type[type_id]:
            if inst.op in CONSTANTS:
                return inst.id
        is_bool = self.module.defs[type_id].op == op.TypeBool
        return self.declared(op.ConstantTrue if is_bool else op.ConstantNull, type_id)

    def replace(self, inst: Inst, value: int) -> None:
        self.module.replace_uses(inst.id, value)
        self.remove(inst)

    def release(self, doomed: Inst) -> None:
        """End all uses of a result: a constant stands in for it, or else its users go too."""
        module, found = self.module, [doomed]
        for inst in found:
            if not inst.id or not module.uses(inst.id):
                continue
            if value := self.stand_in(inst.type):
                module.replace_uses(inst.id, value)
            else:
                users = dict.fromkeys([user for user, _ in module.uses(inst.id) if user.block])
                found += [user for user in users if user not in found and not is_control(user)]
        for inst in found[:0:-1]:
            self.remove(inst)

    def erase(self, inst: Inst) -> None:
        self.release(inst)
        self.remove(inst)

    def remove(self, inst: Inst) -> None:
        module = self.module
        if inst.op == op.Function:
            module.remove_function(module.function_by_id[inst.id])
            return
        if inst.op == op.Variable:
            for entry in [user for user in module.users.get(inst.id, ()) if user.op == op.EntryPoint]:
                listed = {at for at in entry.refs if entry.args[at] == inst.id}
                module.rewrite(entry, entry.op, [word for at, word in enumerate(entry.args) if at not in listed])
        module.remove(inst)

    def end_with(self, block: Block, opcode: int, args: list[int], keep_merge: bool = False) -> None:
        """Give the block another terminator. Phis, and blocks that are cut off, are seen to afterwards."""
        if block.merge and not keep_merge:
            self.module.remove(block.merge)
        self.module.rewrite(block.terminator, opcode, args)
        self.rewire(block.function)

    def rewire(self, function: Function) -> None:
        self._rewired[function] = None

    # Repairs

    def settle(self) -> None:
        """Drop the blocks that were cut off, and mend the phis. A cut that reads predecessors calls this first."""
        module = self.module
        for function in [function for function in self._rewired if self.contains(function.inst)]:
            reached: set[Block] = set()
            for block in function.blocks:
                if not reached or block.label in self.pinned:
                    spread(reached, block)
            lost = [block for block in function.blocks if block not in reached]
            for block in function.blocks:
                if block in reached and block.insts[0].op == op.Phi:
                    self._mend_phis(block, [source.id for source in block.predecessors if source in reached])
            for inst in [inst for block in lost for inst in block.insts if inst.id]:
                if self.contains(inst) and any(user.block in reached for user in module.users.get(inst.id, ())):
                    self.release(inst)
            if lost:
                module.remove_blocks(function, lost)
        self._rewired.clear()

    def _mend_phis(self, block: Block, sources: list[int]) -> None:
        for phi in block.phis:
            values = dict(zip(phi.args[1::2], phi.args[::2], strict=True))
            if not self.contains(phi) or values.keys() == set(sources):
                continue
            pairs = [(values.get(source) or self.stand_in(phi.type), source) for source in sources]
            if pairs and all(value for value, _ in pairs):
                self.module.rewrite(phi, op.Phi, [word for pair in pairs for word in pair])
            else:
                self.erase(phi)

    def _drop_unneeded(self) -> None:
        liveness = Liveness(self.module)
        pinned = [inst for inst in self.pinned if inst.op != op.Label and self.contains(inst)]
        liveness.mark([inst for inst in pinned if inst.block is None])
        # A pin inside a function lasts only as long as the function does.
        liveness.mark([inst for inst in pinned if inst.block and inst.block.function.inst in liveness.marked])
        for inst in liveness.unmarked():
            if self.contains(inst):
                self.remove(inst)
