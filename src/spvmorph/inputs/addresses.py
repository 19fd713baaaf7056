"""Finding the integers in blocks that a shader makes addresses of."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.calls import possible_sources
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import PLAIN_CHAINS

_MOST_DEPTH = 100
_BLOCKS = (
    StorageClass.Uniform,
    StorageClass.StorageBuffer,
    StorageClass.PushConstant,
    StorageClass.PhysicalStorageBuffer,
)


def casts_to_pointers(module: Module) -> list[Inst]:
    """Those from integers."""
    casts = module.by_opcode[op.ConvertUToPtr] + module.by_opcode[op.Bitcast]
    return [
        cast
        for cast in casts
        if types.pointee(module, cast.type) and not types.pointee(module, types.type_of(module, cast.args[0]))
    ]


class Addresses:
    """Each cast's operand is followed back to a block, through copies, variables, calls and additions."""

    def __init__(self, module: Module) -> None:
        self._module = module
        # By struct and member: the type of the pointer that it becomes.
        self.members: dict[tuple[int, int], int] = {}
        # The pointer types whose addresses have offsets added, and by each such addition the offset's id.
        self.stepped: set[int] = set()
        self.offsets: dict[Inst, int] = {}
        self._known: dict[int, bool] = {}
        self._steps = 0
        self.are_all_found = True
        for cast in casts_to_pointers(module):
            self._known, before = {}, self._steps
            self.are_all_found &= self._is_address(cast.args[0], cast.type, 0)
            self.stepped.update([cast.type] if self._steps > before else [])

    def _is_address(self, value: int, pointer_type: int, depth: int) -> bool:
        if value not in self._known:
            self._known[value] = True  # a loop may lead back to it
            self._known[value] = depth < _MOST_DEPTH and self._follow(self._module.defs[value], pointer_type, depth + 1)
        return self._known[value]

    def _follow(self, inst: Inst, pointer_type: int, depth: int) -> bool:
        module, args = self._module, inst.args
        if inst.op in (op.ConvertPtrToU, op.Bitcast) and types.pointee(module, types.type_of(module, args[0])):
            return True
        if inst.op in (op.IAdd, op.ISub):
            for address, offset in [args, args[::-1]][: 1 + (inst.op == op.IAdd)]:
                if self._is_address(address, pointer_type, depth):
                    self.offsets[inst], self._steps = offset, self._steps + 1
                    return True
            return False
        if member := self._member_read_by(inst):
            self.members.setdefault(member, pointer_type)
            return True
        sources = self._sources(inst)
        return bool(sources) and all(self._is_address(each, pointer_type, depth) for each in sources)

    def _member_read_by(self, inst: Inst) -> tuple[int, int] | None:
        """The innermost member on the way to a value of 64 bits, if that is in a block or in a copy of one."""
        module, indices = self._module, list[int]()
        if types.width(module, inst.type) * types.lane_count(module, inst.type) != 64:
            return None
        if inst.op == op.CompositeExtract:
            outer, indices = types.type_of(module, inst.args[0]), inst.args[1:]
        elif inst.op == op.Load and types.storage_class(module, types.type_of(module, inst.args[0])) in _BLOCKS:
            pointer = module.defs[inst.args[0]]
            while pointer.op in PLAIN_CHAINS:
                indices[:0] = [types.constant_bits(module, each) or 0 for each in pointer.args[1:]]
                pointer = module.defs[pointer.args[0]]
            outer = types.pointee(module, pointer.type)
        else:
            return None
        found = None
        for index in indices:
            is_struct = types.opcode_of(module, outer) == op.TypeStruct
            found = (outer, index) if is_struct else found
            outer = module.defs[outer].args[index] if is_struct else types.element_type(module, outer)
        return found

    def _sources(self, inst: Inst) -> list[int]:
        module = self._module
        if inst.op in (op.CopyObject, op.Bitcast):
            return inst.args
        if inst.op == op.Load:
            return inst.args[:1]
        if inst.op == op.Variable and inst.args[0] in (StorageClass.Function, StorageClass.Private):
            return [each.args[1] for each in module.users[inst.id] if each.op == op.Store and each.args[0] == inst.id]
        return possible_sources(module, inst)
