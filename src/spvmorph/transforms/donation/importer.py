"""A donor's types, constants and variables, as the host can hold them. Each answer is a host id, or 0 for none.

Decorations are left behind, long arrays are cut short, and every variable outside a function becomes Private.
"""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import COMPOSITE_CONSTANTS
from spvmorph.ir.operands import words_number
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.declarations.variable_kinds import AddGlobalVariable
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.constants import part_types

_MAX_LENGTH, _MAX_MEMBERS, _MAX_SCALARS, _MAX_DEPTH = 8, 64, 512, 6


class Importer:
    def __init__(self, gen: Builder, donor: Module) -> None:
        self._gen, self._defs, self._donor = gen, donor.defs, donor
        self._known: dict[int, int] = {}

    def type(self, donor_type: int) -> int:
        """A type of data, or a pointer to one."""
        if donor_type not in self._known:
            inst = self._defs[donor_type]
            self._known[donor_type] = self._pointer(inst) if inst.op == op.TypePointer else self._data(donor_type, 0)
        return self._known[donor_type]

    def _pointer(self, inst: Inst) -> int:
        storage_class = inst.args[0] if inst.args[0] == StorageClass.Function else StorageClass.Private
        pointee = inst.args[0] != StorageClass.PhysicalStorageBuffer and self._data(inst.args[1], 0)
        return self._gen.pointer_type(storage_class, pointee) if pointee else 0

    def _data(self, donor_type: int, depth: int) -> int:
        inst = self._defs[donor_type]
        if inst.op == op.TypePointer or depth > _MAX_DEPTH:
            return 0
        if donor_type not in self._known:
            self._known[donor_type] = self._declare(inst, depth)
        return self._known[donor_type]

    def _declare(self, inst: Inst, depth: int) -> int:
        gen, opcode, args = self._gen, inst.op, inst.args
        if opcode == op.TypeBool:
            return gen.bool_type()
        if opcode == op.TypeInt and rules.allows_number(gen.state, opcode, args[0]):
            return gen.int_type(args[0], bool(args[1]))
        if opcode == op.TypeFloat and len(args) == 1 and rules.allows_number(gen.state, opcode, args[0]):
            return gen.float_type(args[0])
        if opcode == op.TypeStruct and 0 < len(args) <= _MAX_MEMBERS:
            # A member that cannot come keeps its place, so that the others keep their numbers.
            members = [self._data(member, depth + 1) or gen.int_type() for member in args]
            return gen.struct_type(members) if self._are_modest(members) else 0
        element = types.element_type(self._donor, inst.id) and self._data(args[0], depth + 1)
        if not element:
            return 0
        if opcode in (op.TypeVector, op.TypeMatrix):
            make = gen.vector_type if opcode == op.TypeVector else gen.matrix_type
            return make(element, args[1]) if args[1] <= 4 else 0
        length = min(types.part_count(self._donor, inst.id) or _MAX_LENGTH, _MAX_LENGTH)
        return gen.array_type(element, length) if self._are_modest([element] * length) else 0

    def _are_modest(self, parts: list[int]) -> bool:
        found = [rules.traits(self._gen.state, part) for part in parts]
        return sum(part.scalars for part in found) <= _MAX_SCALARS and all(part.depth < _MAX_DEPTH for part in found)

    def value(self, donor_id: int) -> int:
        """A module-level constant, undefined value or variable."""
        if donor_id not in self._known:
            inst = self._defs[donor_id]
            type_id = inst.type and self.type(inst.type)
            if type_id and inst.op == op.Variable:
                self._known[donor_id] = self._variable(inst, type_id)
            else:
                self._known[donor_id] = self._constant(inst, type_id) if rules.is_plain(self._gen.state, type_id) else 0
        return self._known[donor_id]

    def _constant(self, inst: Inst, type_id: int) -> int:
        """A specialisation constant takes its default value; an expression or an undefined value becomes zero."""
        gen = self._gen
        if inst.op in (op.ConstantTrue, op.SpecConstantTrue):
            return gen.boolean(True)
        if inst.op in (op.Constant, op.SpecConstant):
            return gen.number(type_id, words_number(inst.args))
        if inst.op in COMPOSITE_CONSTANTS:
            wanted = part_types(gen.state, type_id)
            parts = [self.value(part) for part in inst.args[: len(wanted)]]
            if [types.type_of(gen.module, part) for part in parts] == wanted:
                return gen.composite(type_id, parts)
        return gen.filler(type_id)

    def _variable(self, inst: Inst, pointer_type: int) -> int:
        variable = self._gen.fresh()
        initialiser = self.initialiser(inst, pointer_type)
        self._gen.need(AddGlobalVariable(variable, pointer_type, StorageClass.Private, initialiser, True))
        return variable

    def initialiser(self, variable: Inst, pointer_type: int) -> int:
        """The variable's own, or else zero."""
        own = self.value(variable.args[1]) if len(variable.args) > 1 else 0
        return own or self._gen.filler(types.pointee(self._gen.module, pointer_type))
