"""The look-up tables of a module. `Module`'s edits keep them current."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import filterfalse

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import KNOWN_SHAPES, UNRESOLVED, Block, Function, Inst
from spvmorph.ir.opcodes import CONSTANTS, DECORATIONS, EXTENDED, GROUP_DECORATIONS, REMARKS, TYPES
from spvmorph.ir.operands import Operand, id_positions, shape_is_fixed, split_operands, words_string

_INTERNED = TYPES | CONSTANTS | {op.Undef}
_SPECIALLY_INDEXED = _INTERNED | DECORATIONS


class Index:
    """The lists in these tables are live: copy one before you edit the module while walking it."""

    def __init__(self) -> None:
        self.bound = 1
        self.defs: dict[int, Inst] = {}
        self.blocks: dict[int, Block] = {}
        self.function_by_id: dict[int, Function] = {}
        # One entry for each operand that holds the id, names and decorations too. Result types are in `by_type`.
        self.users: defaultdict[int, list[Inst]] = defaultdict(list)
        self.by_opcode: defaultdict[int, list[Inst]] = defaultdict(list)
        self.by_type: defaultdict[int, list[Inst]] = defaultdict(list)
        # The decorating instructions aimed at each id or its members.
        self.decorations: dict[int, list[Inst]] = {}
        # Module-level types, constants and undefs, by (opcode, type, *args), oldest first.
        self.declared: dict[tuple[int, ...], list[Inst]] = {}

    def find(self, opcode: int, type_id: int, *args: int) -> int:
        """The id of the first such type, constant or module-level undef, or 0."""
        found = self.declared.get((opcode, type_id, *args))
        return found[0].id if found else 0

    def find_text(self, opcode: int, words: list[int]) -> int:
        """The id of the first OpExtInstImport or OpString with these words, or 0."""
        return next((inst.id for inst in self.by_opcode[opcode] if inst.args == words), 0)

    def uses(self, target: int) -> list[tuple[Inst, int]]:
        """Each instruction and position that uses the id, less names and decorations."""
        return [
            (user, at)
            for user in dict.fromkeys(self.users.get(target, ()))
            if user.op not in REMARKS
            for at in user.refs
            if user.args[at] == target
        ]

    def extended_set(self, inst: Inst) -> str:
        """The name of the set that an OpExtInst belongs to, or "" for any other instruction."""
        imported = self.defs.get(inst.args[0]) if inst.op in EXTENDED and inst.args else None
        return words_string(imported.args) if imported else ""

    def operands(self, inst: Inst) -> list[Operand]:
        case_words = 1
        if inst.op == op.Switch and inst.args and (selector := self.defs.get(inst.args[0])):
            selector_type = self.defs.get(selector.type)
            case_words += bool(selector_type and selector_type.args[:1] == [64])
        return split_operands(inst.op, inst.args, case_words, self.extended_set(inst))

    def _resolve(self, inst: Inst) -> None:
        shape = len(inst.args) << 16 | inst.op
        if shape in KNOWN_SHAPES:
            inst.refs = KNOWN_SHAPES[shape]
            return
        operands = self.operands(inst)
        inst.refs = id_positions(operands)
        if shape_is_fixed(operands):
            KNOWN_SHAPES[shape] = inst.refs

    def _enter(self, inst: Inst) -> None:
        if inst.refs is UNRESOLVED:
            self._resolve(inst)
        result = inst.id
        if result:
            self.defs[result] = inst
            if result >= self.bound:
                self.bound = result + 1
            if inst.type:
                self.by_type[inst.type].append(inst)
        self.by_opcode[inst.op].append(inst)
        args, users = inst.args, self.users
        for at in inst.refs:
            users[args[at]].append(inst)
        if inst.op in _SPECIALLY_INDEXED:
            self._enter_special(inst)
        for marker in inst.prefix:
            self._enter(marker)

    def _leave(self, inst: Inst, drop: Callable[[list[Inst], Inst], None] = list.remove) -> None:
        if inst.id:
            del self.defs[inst.id]
            if inst.type:
                drop(self.by_type[inst.type], inst)
        drop(self.by_opcode[inst.op], inst)
        for at in inst.refs:
            drop(self.users[inst.args[at]], inst)
        if inst.op in _SPECIALLY_INDEXED:
            self._leave_special(inst)
        for marker in inst.prefix:
            self._leave(marker, drop)

    def _leave_together(self, insts: Iterable[Inst]) -> None:
        """Each list is gone through once, and not once for each instruction."""
        gone: set[Inst] = set()
        tables: dict[int, list[Inst]] = {}

        def drop_later(table: list[Inst], inst: Inst) -> None:
            gone.add(inst)
            tables[id(table)] = table

        for inst in insts:
            self._leave(inst, drop_later)
        for table in tables.values():
            table[:] = filterfalse(gone.__contains__, table)

    def _enter_special(self, inst: Inst) -> None:
        if inst.op in DECORATIONS:
            for target in _decorated(inst):
                self.decorations.setdefault(target, []).append(inst)
        elif inst.block is None:
            self.declared.setdefault((inst.op, inst.type, *inst.args), []).append(inst)

    def _leave_special(self, inst: Inst) -> None:
        if inst.op in DECORATIONS:
            for target in _decorated(inst):
                self.decorations[target].remove(inst)
                if not self.decorations[target]:
                    del self.decorations[target]
        elif inst.block is None:
            key = (inst.op, inst.type, *inst.args)
            self.declared[key].remove(inst)
            if not self.declared[key]:
                del self.declared[key]

    def _set_word(self, inst: Inst, position: int, word: int) -> None:
        special = inst.op in _SPECIALLY_INDEXED
        if special:
            self._leave_special(inst)
        if position in inst.refs:
            self.users[inst.args[position]].remove(inst)
            self.users[word].append(inst)
        inst.args[position] = word
        if special:
            self._enter_special(inst)

    def _copy_tables(self, source: Index, twins: dict[Inst, Inst]) -> None:
        twin = twins.__getitem__
        self.bound = source.bound
        self.defs = dict(zip(source.defs, map(twin, source.defs.values()), strict=True))
        self.users.update({key: [*map(twin, insts)] for key, insts in source.users.items()})
        self.by_opcode.update({key: [*map(twin, insts)] for key, insts in source.by_opcode.items()})
        self.by_type.update({key: [*map(twin, insts)] for key, insts in source.by_type.items()})
        self.decorations = {key: [*map(twin, insts)] for key, insts in source.decorations.items()}
        self.declared = {key: [*map(twin, insts)] for key, insts in source.declared.items()}


def _decorated(inst: Inst) -> Sequence[int]:
    return inst.used_ids[1:] if inst.op in GROUP_DECORATIONS else inst.args[:1]
