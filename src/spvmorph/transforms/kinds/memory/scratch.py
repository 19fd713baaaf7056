"""New variables and functions, and the types and pointers that go with them."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Block, Function, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import memory, rules
from spvmorph.transforms.vocabulary.definedness import undefined_source
from spvmorph.transforms.vocabulary.detour import is_unmarked
from spvmorph.transforms.vocabulary.emitter import Emitter

SHAPES = ("STRUCT", "ARRAY", "VECTOR_OR_MATRIX")
STRUCT, ARRAY, VECTOR_OR_MATRIX = range(3)
MAX_SCALARS, MAX_DEPTH = 256, 6


def is_storable(state: State, type_id: int) -> bool:
    """Whether it is small, and a variable of any class may hold it, alone or inside another type."""
    found = rules.traits(state, type_id)
    return 0 < found.scalars <= MAX_SCALARS and found.depth <= MAX_DEPTH and not (found.has_block or found.has_layout)


def is_bare(state: State, value: Inst) -> bool:
    """Whether it may pass through a variable with nothing lost."""
    return is_storable(state, value.type) and is_unmarked(state, value)


def may_keep(state: State, storage_class: int, site: Inst) -> bool:
    return storage_class in memory.OWN_MEMORY and memory.may_borrow(state, storage_class, site)


def random_class(gen: Builder, site: Inst) -> int:
    is_private = gen.chance(0.25) and may_keep(gen.state, StorageClass.Private, site)
    return StorageClass.Private if is_private else StorageClass.Function


def steering_hazard(state: State, value: int) -> str | None:
    """The hazard of computing an address from the value."""
    source = undefined_source(state, value)
    return f"%{source.id} may be undefined, and would steer an address" if source else None


def uses_in_code(state: State, value: int) -> list[tuple[Inst, int]]:
    """In an order that the module alone settles, so that a stored step hands out its ids alike in any release."""
    uses = [(user, at) for user, at in state.module.uses(value) if user.block and user in user.block.insts]
    return sorted(uses, key=lambda use: (use[0].home.id, use[0].home.insts.index(use[0])))


def row_opcode(state: State, type_id: int) -> int:
    """OpTypeVector or OpTypeMatrix, if a few values of the type make one; else 0."""
    if state.defs[type_id].op in types.SCALARS:
        return op.TypeVector
    return op.TypeMatrix if types.lane_opcode(state.module, type_id) == op.TypeFloat else 0


def composite_type(code: Emitter, shape: int, parts: Sequence[int]) -> int:
    if shape == STRUCT:
        return code.type(op.TypeStruct, *parts)
    if shape == ARRAY:
        return code.type(op.TypeArray, parts[0], code.int32(len(parts)))
    return code.type(row_opcode(code.state, parts[0]), parts[0], len(parts))


def new_variable(code: Emitter, storage_class: int, pointee: int, initialiser: int = 0) -> int:
    pointer_type, variable = code.type(op.TypePointer, storage_class, pointee), code.fresh()
    rules.add_variable(code.state, code.site, variable, pointer_type, initialiser)
    return variable


def chain(code: Emitter, base: int, pointee: int, *indices: int) -> int:
    storage_class = memory.class_of(code.state, code.state.defs[base])
    return code.emit(op.AccessChain, code.type(op.TypePointer, storage_class, pointee), base, *indices)


def identity_function(code: Emitter, type_id: int) -> int:
    opening = Inst(op.Function, type_id, code.fresh(), [0, code.type(op.TypeFunction, type_id, type_id)])
    parameter = Inst(op.FunctionParameter, type_id, code.fresh(), [])
    body = Block(code.fresh(), [Inst(op.ReturnValue, 0, 0, [parameter.id])])
    return code.module.add_function(Function(opening, [parameter], [body])).id
