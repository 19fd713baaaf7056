"""Module-wide rules, kept here so that no kind has to remember them: what the version, the capabilities and the
stages allow, which types may go where, and interface lists.
"""

from __future__ import annotations

from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.calls import callers_closure
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Capability, Decoration, ExecutionModel, StorageClass
from spvmorph.ir.grammar.tables import CAPABILITIES, INSTRUCTIONS
from spvmorph.ir.nodes import Function, Inst
from spvmorph.ir.operands import string_words
from spvmorph.transforms.state import State

SPIRV_1_3, SPIRV_1_4, SPIRV_1_5, SPIRV_1_6 = 0x10300, 0x10400, 0x10500, 0x10600

ARITHMETIC_CAPABILITIES = {
    (op.TypeInt, 8): Capability.Int8,
    (op.TypeInt, 16): Capability.Int16,
    (op.TypeInt, 64): Capability.Int64,
    (op.TypeFloat, 16): Capability.Float16,
    (op.TypeFloat, 64): Capability.Float64,
}
_WORKGROUP_STAGES = frozenset({
    ExecutionModel.GLCompute, ExecutionModel.TaskEXT, ExecutionModel.MeshEXT,
    ExecutionModel.TaskNV, ExecutionModel.MeshNV,
})  # fmt: skip
_LAYOUT = frozenset({Decoration.Offset, Decoration.ArrayStride, Decoration.MatrixStride})
_BLOCKS = frozenset({Decoration.Block, Decoration.BufferBlock})

# Capabilities, versions and stages


def _capabilities(state: State, _: int) -> frozenset[int]:
    found = [inst.args[0] for inst in state.module.by_opcode[op.Capability]]
    for capability in found:
        found += [implied for implied in CAPABILITIES.get(capability, (0, ()))[1] if implied not in found]
    return frozenset(found)


def has_capability(state: State, capability: int) -> bool:
    """Declared, or implied by one that is."""
    return capability in state.remembered(_capabilities, 0)


def has_extension(state: State, name: str) -> bool:
    words = string_words(name)
    return any(inst.args == words for inst in state.module.by_opcode[op.Extension])


def allows_opcode(state: State, opcode: int) -> bool:
    """Whether the opcode is core in the module's version, and one of its capabilities is there."""
    version, capabilities = INSTRUCTIONS[opcode][5:]
    return version <= state.module.version and (
        not capabilities or any(has_capability(state, capability) for capability in capabilities)
    )


def allows_number(state: State, type_opcode: int, width: int) -> bool:
    """Whether integers or floats of this width can be computed with, not only loaded and stored."""
    return width == 32 or has_capability(state, ARITHMETIC_CAPABILITIES.get((type_opcode, width), -1))


def allows_twin_targets(state: State) -> bool:
    """Whether a conditional branch may name one label twice."""
    return state.module.version < SPIRV_1_6 and not has_extension(state, "SPV_KHR_maximal_reconvergence")


def stages(state: State) -> set[int]:
    return {entry.args[0] for entry in state.module.by_opcode[op.EntryPoint]}


def allows_workgroup_variables(state: State) -> bool:
    """With an explicit layout, either all shared variables are blocks or none is."""
    return stages(state) <= _WORKGROUP_STAGES and not has_capability(state, Capability.WorkgroupMemoryExplicitLayoutKHR)


# Types


class Traits(NamedTuple):
    # Made of booleans and numbers alone, in arrays of fixed length, each of them fit for arithmetic.
    is_data: bool
    # It, or a type inside it, is an interface: a Block, a BufferBlock or a struct of built-ins.
    has_block: bool
    # It, or a type inside it, has offsets or strides.
    has_layout: bool
    # How many scalars it holds; 0 unless it is data.
    scalars: int
    # How deep its composites nest.
    depth: int


_OPAQUE = Traits(False, False, False, 0, 0)


def traits(state: State, type_id: int) -> Traits:
    """Takes any id."""
    inst = state.defs.get(type_id)
    if inst is None or (inst.op not in types.COMPOSITES and inst.op not in types.SCALARS):
        return _OPAQUE
    return state.remembered(_traits, type_id)


def _traits(state: State, type_id: int) -> Traits:
    module, inst = state.module, state.defs[type_id]
    if inst.op in types.SCALARS:
        plain = inst.op == op.TypeBool or (
            allows_number(state, inst.op, inst.args[0]) and (inst.op == op.TypeInt or len(inst.args) == 1)
        )
        return Traits(plain, False, False, int(plain), 0)
    is_struct, count = inst.op == op.TypeStruct, types.part_count(module, type_id)
    parts = [traits(state, part) for part in (inst.args if is_struct else inst.args[:1])]
    own = set(types.decorations_of(module, type_id))
    for member in range(count if is_struct and type_id in module.decorations else 0):
        own.update(types.decorations_of(module, type_id, member))
    is_data = count > 0 and all(part.is_data for part in parts)
    return Traits(
        is_data,
        not _BLOCKS.isdisjoint(own) or Decoration.BuiltIn in own or any(part.has_block for part in parts),
        not _LAYOUT.isdisjoint(own) or any(part.has_layout for part in parts),
        is_data * sum(part.scalars for part in parts) * (1 if is_struct else count),
        1 + max((part.depth for part in parts), default=0),
    )


def is_block(state: State, type_id: int) -> bool:
    """Whether the type itself is decorated Block or BufferBlock."""
    return type_id in state.module.decorations and not _BLOCKS.isdisjoint(types.decorations_of(state.module, type_id))


def is_plain(state: State, type_id: int) -> bool:
    """Whether a value of the type can be made, copied, joined by a phi, passed and returned anywhere."""
    found = traits(state, type_id)
    return found.is_data and not found.has_block


def is_small(state: State, type_id: int, max_scalars: int) -> bool:
    """Whether the type is plain, and holds no more scalars than that."""
    found = traits(state, type_id)
    return 0 < found.scalars <= max_scalars and not found.has_block


def can_hold(state: State, storage_class: int, type_id: int) -> bool:
    """Whether a new Function, Private or Workgroup variable may have this pointee type."""
    if not is_plain(state, type_id):
        return False
    has_layout = traits(state, type_id).has_layout
    if storage_class == StorageClass.Workgroup:
        return not has_layout and allows_workgroup_variables(state)
    is_local = storage_class in (StorageClass.Function, StorageClass.Private)
    return is_local and not (has_layout and state.module.version > SPIRV_1_4)


# Variables and interface lists


def add_global_variable(state: State, result: int, pointer_type: int, initialiser: int = 0) -> None:
    """Declare a Private or Workgroup variable that every entry point may use."""
    module = state.module
    storage_class = state.defs[pointer_type].args[0]
    module.declare(Inst(op.Variable, pointer_type, result, [storage_class, initialiser][: 1 + bool(initialiser)]))
    if module.version >= SPIRV_1_4:
        for entry in list(module.by_opcode[op.EntryPoint]):
            module.rewrite(entry, op.EntryPoint, [*entry.args, result])


def add_local_variable(state: State, function: Function, result: int, pointer_type: int, initialiser: int = 0) -> None:
    args = [StorageClass.Function, initialiser][: 1 + bool(initialiser)]
    state.module.insert(function.blocks[0], 0, Inst(op.Variable, pointer_type, result, args))


def add_variable(state: State, site: Inst, result: int, pointer_type: int, initialiser: int = 0) -> None:
    """Declare a Function, Private or Workgroup variable for use at `site`."""
    if state.defs[pointer_type].args[0] == StorageClass.Function:
        add_local_variable(state, site.home.function, result, pointer_type, initialiser)
    else:
        add_global_variable(state, result, pointer_type, initialiser)


def may_use_global(state: State, variable: Inst, function: Function) -> bool:
    """Whether the function may name a module-level variable without widening any entry point's interface.

    A resource that an entry point did not use may not be bound when it runs.
    """
    module, storage_class = state.module, variable.args[0]
    users = module.users.get(variable.id, ())
    entries = module.by_opcode[op.EntryPoint]
    must_be_listed = module.version >= SPIRV_1_4 or storage_class in (StorageClass.Input, StorageClass.Output)
    if must_be_listed and not all(entry in users for entry in entries):
        return False
    if storage_class == StorageClass.Private:
        return True
    if storage_class == StorageClass.Workgroup:
        return stages(state) <= _WORKGROUP_STAGES
    using = dict.fromkeys([user.block.function for user in users if user.block])
    if function in using:
        return True
    # Any function may come to be called from any entry point, so all must use the variable already.
    reaching = {caller.id for user in using for caller in callers_closure(user)}
    return all(entry.args[1] in reaching for entry in entries)


def may_name(state: State, value: Inst, function: Function) -> bool:
    """As `may_use_global`, of any value: only a module-level variable can widen an interface."""
    return value.op != op.Variable or value.block is not None or may_use_global(state, value, function)
