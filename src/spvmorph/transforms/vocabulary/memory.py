"""What a pointer leads to, and what a new access through it puts at risk."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from spvmorph.ir import types
from spvmorph.ir.calls import call_sites, owner_of_parameter
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration, ExecutionModel, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import ACCESS_CHAINS, PLAIN_CHAINS
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.effects import root_of
from spvmorph.transforms.vocabulary.placement import is_dead

# These give a pointer to all or part of what their first operand points to.
DERIVING = (*PLAIN_CHAINS, op.CopyObject)
OWN_MEMORY = frozenset({StorageClass.Function, StorageClass.Private})
DESCRIPTORS = frozenset({StorageClass.UniformConstant, StorageClass.Uniform, StorageClass.StorageBuffer})
STAGE_INTERFACE = frozenset({StorageClass.Input, StorageClass.Output})
READ_ONLY = frozenset(
    {StorageClass.UniformConstant, StorageClass.Uniform, StorageClass.Input, StorageClass.PushConstant}
)
_ORDINARY = OWN_MEMORY | DESCRIPTORS | STAGE_INTERFACE | READ_ONLY | {StorageClass.Workgroup}
_SHARED = frozenset({
    StorageClass.Workgroup, StorageClass.StorageBuffer, StorageClass.PhysicalStorageBuffer, StorageClass.Image,
    StorageClass.TaskPayloadWorkgroupEXT, StorageClass.CrossWorkgroup, StorageClass.Generic, StorageClass.AtomicCounter,
})  # fmt: skip
# Their inputs or outputs are arrays, with an element for each vertex or primitive.
_ARRAYED_STAGES = frozenset({
    ExecutionModel.TessellationControl, ExecutionModel.TessellationEvaluation, ExecutionModel.Geometry,
    ExecutionModel.MeshEXT, ExecutionModel.MeshNV, ExecutionModel.TaskNV,
})  # fmt: skip


def find_pointer(state: State, pointer_id: int) -> Inst | None:
    """The instruction, if its result is a typed pointer that leads somewhere."""
    inst = state.defs.get(pointer_id)
    if inst is None or not inst.type or inst.op in (op.ConstantNull, op.Undef, op.Function):
        return None
    return inst if state.defs[inst.type].op == op.TypePointer else None


def class_of(state: State, pointer: Inst) -> int:
    return state.defs[pointer.type].args[0]


def pointee_of(state: State, pointer: Inst) -> int:
    return types.pointee(state.module, pointer.type)


def indexed_types(state: State, chain: Inst) -> Iterator[tuple[Inst, int]]:
    """Each index of an access chain, after the type that it selects from. An element operand is not one."""
    defs = state.defs
    outer = defs[pointee_of(state, defs[chain.args[0]])]
    for index in chain.args[1 if chain.op in PLAIN_CHAINS else 2 :]:
        yield outer, index
        member = types.constant_bits(state.module, index) or 0 if outer.op == op.TypeStruct else 0
        outer = defs[outer.args[member]]


def qualifiers(state: State, pointer: Inst) -> set[int]:
    """The decorations that hold for all of the pointee: its variable's, and those of the members on the way."""
    module, found = state.module, set[int]()
    while True:
        found.update(types.decorations_of(module, pointer.id))
        if pointer.op in ACCESS_CHAINS:
            for outer, index in indexed_types(state, pointer):
                if outer.op == op.TypeStruct:
                    found.update(types.decorations_of(module, outer.id, types.constant_bits(module, index)))
        elif pointer.op != op.CopyObject:
            return found
        pointer = state.defs[pointer.args[0]]


def _member_decorations(state: State, type_id: int) -> frozenset[int]:
    module = state.module
    structs = [inner for inner in types.nested_types(module, type_id) if state.defs[inner].op == op.TypeStruct]
    members = [(struct, member) for struct in structs for member in range(len(state.defs[struct].args))]
    return frozenset([decoration for member in members for decoration in types.decorations_of(module, *member)])


def any_qualifiers(state: State, pointer: Inst) -> set[int]:
    """The decorations that hold for any part of the pointee."""
    pointee = pointee_of(state, pointer)
    return qualifiers(state, pointer).union(state.remembered(_member_decorations, pointee) if pointee else ())


def block_kind(state: State, pointer: Inst) -> int:
    """Block or BufferBlock, if the pointee is one or an array of them; else 0."""
    inst = state.defs.get(pointee_of(state, pointer))
    while inst and inst.op in types.ARRAYS:
        inst = state.defs[inst.args[0]]
    found = types.decorations_of(state.module, inst.id) if inst else {}
    return next((kind for kind in (Decoration.Block, Decoration.BufferBlock) if kind in found), 0)


def is_descriptor_array(state: State, pointer: Inst) -> bool:
    storage_class = class_of(state, pointer)
    return (
        storage_class in DESCRIPTORS
        and types.opcode_of(state.module, pointee_of(state, pointer)) in types.ARRAYS
        and (storage_class == StorageClass.UniformConstant or block_kind(state, pointer) != 0)
    )


def is_arrayed_interface(state: State, pointer: Inst) -> bool:
    """Whether it is an input or output of a stage in which those may belong to other invocations, or be absent."""
    return class_of(state, pointer) in STAGE_INTERFACE and not _ARRAYED_STAGES.isdisjoint(rules.stages(state))


def is_shared(state: State, pointer: Inst) -> bool:
    """Whether another invocation may write the pointee."""
    storage_class = class_of(state, pointer)
    if storage_class == StorageClass.Uniform:
        if block_kind(state, root_of(state.module, pointer.id)) == Decoration.Block:
            return False
    elif storage_class not in _SHARED:
        return storage_class == StorageClass.Output and is_arrayed_interface(state, pointer)
    found = qualifiers(state, pointer)
    return Decoration.NonWritable not in found or Decoration.Aliased in found


def has_memory_operands(access: Inst) -> bool:
    """Of an OpLoad, OpStore or OpCopyMemory."""
    return any(access.args[1 if access.op == op.Load else 2 :])


def may_access(state: State, pointer: Inst, site: Inst) -> bool:
    """Whether the storage class, the stages and the interface lists surely allow a plain access before `site`."""
    storage_class = class_of(state, pointer)
    if storage_class == StorageClass.Function:
        return True
    if storage_class not in _ORDINARY or (storage_class == StorageClass.Output and is_shared(state, pointer)):
        return False
    needs_no_listing = storage_class in DESCRIPTORS and state.module.version < rules.SPIRV_1_4
    return needs_no_listing or rules.may_name(state, pointer, site.home.function)


def naming_hazard(state: State, pointer: Inst, site: Inst) -> str | None:
    """What naming the pointer may change, even in code that never runs."""
    storage_class = class_of(state, pointer)
    if storage_class in OWN_MEMORY:
        return None
    is_new = not rules.may_name(state, pointer, site.home.function)
    if is_new and all(known.variable != pointer.id for known in state.facts.uniforms):
        return f"%{pointer.id} is not in use, so nothing need be bound to it"
    if storage_class in STAGE_INTERFACE and Decoration.BuiltIn in state.remembered(
        _member_decorations, pointee_of(state, pointer)
    ):
        return f"%{pointer.id} holds built-ins, and to name one is to turn it on"
    return None


def aliasing_hazard(state: State, pointer: Inst, site: Inst) -> str | None:
    """Two variables or parameters must not reach one word while one of them writes it."""
    root = root_of(state.module, pointer.id)
    if root.block or not _has_another_name(state, root) or is_dead(state, site):
        return None
    return f"%{root.id} may alias a variable or a parameter"


def passing_hazard(state: State, arguments: Sequence[int], beside: Sequence[int] = ()) -> str | None:
    """The hazard of new arguments of a call that runs, which the callee may also reach by another name."""
    module = state.module
    roots = [root_of(module, each) for each in (*arguments, *beside) if types.pointee(module, state.defs[each].type)]
    for root in roots:
        is_named = (
            root.op == op.Variable and not root.block and any(each.block for each in module.users.get(root.id, ()))
        )
        if is_named or roots.count(root) > 1 or (root.op == op.FunctionParameter and _has_another_name(state, root)):
            return f"the callee may reach %{root.id} by two names, which must not alias"
    return None


def _has_another_name(state: State, root: Inst) -> bool:
    module = state.module
    if root.op == op.Variable:
        pointers = [root]
        for pointer in pointers:
            users = module.users.get(pointer.id, ())
            if any(user.op == op.FunctionCall for user in users):
                return True
            pointers += [user for user in users if user.op in DERIVING]
        return False
    if root.op != op.FunctionParameter:
        return False
    function = owner_of_parameter(module, root)
    for call in call_sites(function):
        roots = [root_of(module, argument) for argument in call.args[1:]]
        given = roots[function.params.index(root)]
        if roots.count(given) > 1:
            return True
        if given.op == op.FunctionParameter and _has_another_name(state, given):
            return True
        users = module.users[given.id] if given.op == op.Variable and not given.block else ()
        if any(user.block and user is not call for user in users):
            return True
    return False


def reading_hazard(state: State, pointer: Inst, site: Inst) -> str | None:
    if hazard := aliasing_hazard(state, pointer, site):
        return hazard
    if class_of(state, pointer) in OWN_MEMORY:
        return None
    if is_shared(state, pointer) and not is_dead(state, site):
        return f"the read of %{pointer.id} may race with another invocation's write"
    is_buffer = class_of(state, pointer) in (StorageClass.Uniform, StorageClass.StorageBuffer)
    if is_buffer and Decoration.NonReadable in any_qualifiers(state, pointer):
        return f"%{pointer.id} is NonReadable"
    return naming_hazard(state, pointer, site)


def writing_hazard(state: State, pointer: Inst, site: Inst) -> str | None:
    if hazard := aliasing_hazard(state, pointer, site):
        return hazard
    if class_of(state, pointer) == StorageClass.Function and not state.module.decorations.get(pointer.id):
        return None
    if is_shared(state, pointer) and not is_dead(state, site):
        return f"the write to %{pointer.id} may race with another invocation's access"
    found = any_qualifiers(state, pointer)
    if Decoration.NonWritable in found:
        return f"%{pointer.id} is NonWritable"
    if Decoration.BuiltIn in found:
        return f"a shader that holds a write to the built-in %{pointer.id} must write it on every path"
    return naming_hazard(state, pointer, site)


def may_borrow(state: State, storage_class: int, site: Inst) -> bool:
    """Whether a value stored at `site` is sure to be there for a load that follows it.

    Any part of a live-safe function may be outlined, and called from anywhere, so it must not rely on Private memory.
    """
    return storage_class == StorageClass.Function or site.home.function.id not in state.facts.livesafe_functions


def add_own_variable(state: State, site: Inst, result: int, storage_class: int, initialiser: int) -> None:
    """Declare a Function or Private variable for use at `site`. Its pointer type must be there."""
    pointer_type = state.module.find(op.TypePointer, 0, storage_class, state.defs[initialiser].type)
    rules.add_variable(state, site, result, pointer_type, initialiser)


def is_copyable(state: State, target: Inst, source: Inst) -> bool:
    """Whether a load and a store with no memory operands, and an OpCopyMemory with none, are surely both valid."""
    pointee = pointee_of(state, source)
    return (
        pointee == pointee_of(state, target)
        and rules.traits(state, pointee).is_data
        and StorageClass.PhysicalStorageBuffer not in (class_of(state, target), class_of(state, source))
    )
