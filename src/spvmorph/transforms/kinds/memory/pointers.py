"""Kinds that compute the pointer of an access again, as a variable pointer or from its address."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Capability, Decoration, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import ACCESS_CHAINS, ATOMICS, PLAIN_CHAINS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.kinds.declarations.requirement_kinds import require_capability
from spvmorph.transforms.kinds.memory import scratch
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import memory, rules
from spvmorph.transforms.vocabulary.decorations import MEANINGFUL_DECORATIONS, decorate
from spvmorph.transforms.vocabulary.editor import Editor
from spvmorph.transforms.vocabulary.effects import root_of
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.memory import class_of, find_pointer, pointee_of
from spvmorph.transforms.vocabulary.placement import available_before, can_cut_before, is_dead, is_reachable
from spvmorph.transforms.vocabulary.sites import Use

_ACCESSES = (op.Load, op.Store, *sorted(ATOMICS))
_CAPABILITIES: dict[int, int] = {
    StorageClass.StorageBuffer: Capability.VariablePointersStorageBuffer,
    StorageClass.Workgroup: Capability.VariablePointers,
}
_FORMS = ("SELECTED", "SELECTED_SECOND", "COMPARED", "JOINED", "STEPPED", "RETURNED", "STORED")
SELECTED, SELECTED_SECOND, COMPARED, JOINED, STEPPED, RETURNED, STORED = range(7)


class _PointerDetour(EmittingStep):
    """The pointer leads to a scalar or vector, and no layout or qualifier hangs on how it was reached."""

    use: Use = ref(3)

    def fits(self, state: State, pointer: Inst, access: Inst) -> bool:
        raise NotImplementedError

    def detour(self, code: Editor, pointer: Inst) -> int:
        raise NotImplementedError

    def applies(self, state: State) -> bool:
        access, pointer = self.use.find(state.module), find_pointer(state, self.use.value)
        return (
            access is not None
            and pointer is not None
            and access.op in _ACCESSES
            and self.use.position == 0
            and _may_vary(state, pointer)
            and is_reachable(access.home)
            and not is_dead(state, access)
            and self.fits(state, pointer, access)
        )

    def apply(self, state: State) -> None:
        access = self.use.user.get(state.module)
        state.module.set_arg(access, 0, self.detour(Editor(state, self, access), state.defs[self.use.value]))


def _may_vary(state: State, pointer: Inst) -> bool:
    lane = types.lane_type(state.module, pointee_of(state, pointer))
    if state.defs[lane].op not in types.SCALARS or not rules.is_plain(state, lane):
        return False
    if not MEANINGFUL_DECORATIONS.isdisjoint(memory.qualifiers(state, pointer)):
        return False
    while pointer.op in ACCESS_CHAINS or pointer.op == op.CopyObject:
        if pointer.op != op.CopyObject and any(
            outer.op == op.TypeMatrix for outer, _ in memory.indexed_types(state, pointer)
        ):
            return False
        pointer = state.defs[pointer.args[0]]
    return pointer.op != op.FunctionParameter and not memory.is_descriptor_array(state, pointer)


def _random_access(gen: Builder, classes: tuple[int, ...]) -> Inst:
    """Found from the pointer types, as few accesses are to these classes."""
    module = gen.module
    for _ in range(3):
        pointer_type = gen.pick_where(module.by_opcode[op.TypePointer], lambda inst: inst.args[0] in classes)
        if pointers := module.by_type.get(pointer_type.id):
            pointer = gen.pick(pointers)
            users = module.users.get(pointer.id, ())
            if accesses := [user for user in users[:8] if user.op in _ACCESSES and user.args[0] == pointer.id]:
                break
    else:
        accesses = []
    return gen.pick(accesses)


class VariablePointer(
    _PointerDetour,
    number=1072,
    attempts=8,
    opens=("obfuscate_constants", "replace_boolean_constant_with_constant_binary", "inline_function"),
    needs=("shared_round_trip",),
    share=0.3,
):
    """Sends a pointer to a buffer or to shared memory through a select, a phi, an offset, a call or a variable.

    `decoy` is the pointer that a select or phi does not pick; if it is unset, the null pointer is.
    """

    form: int = literal(4, choices=_FORMS)
    decoy: int = ref(5)

    def fits(self, state: State, pointer: Inst, access: Inst) -> bool:
        return (
            rules.has_capability(state, _CAPABILITIES.get(class_of(state, pointer), -1))
            and self.form in _forms(state, pointer, access)
            and (not self.decoy or _is_decoy(state, self.decoy, pointer, access))
        )

    def detour(self, code: Editor, pointer: Inst) -> int:
        if self.form == STEPPED:
            return _stepped(code, pointer)
        if self.form == RETURNED:
            return code.emit(op.FunctionCall, pointer.type, scratch.identity_function(code, pointer.type), pointer.id)
        if self.form == STORED:
            variable = scratch.new_variable(code, StorageClass.Function, pointer.type)
            code.emit(op.Store, 0, variable, pointer.id)
            return code.emit(op.Load, pointer.type, variable)
        decoy = self.decoy or code.null(pointer.type)
        if self.form == JOINED:
            return _joined(code, pointer, decoy)
        if self.form == SELECTED_SECOND:
            return code.emit(op.Select, pointer.type, code.boolean(False), decoy, pointer.id)
        is_compared = self.form == COMPARED
        same = code.emit(op.PtrEqual, code.type(op.TypeBool), pointer.id, pointer.id) if is_compared else 0
        return code.emit(op.Select, pointer.type, same or code.boolean(True), pointer.id, decoy)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state = gen.state
        allowed = tuple(
            storage_class
            for storage_class, capability in _CAPABILITIES.items()
            if capability in gen.freedom.capabilities or rules.has_capability(state, capability)
        )
        if not allowed or gen.avoids(Construct.VARIABLE_POINTERS):
            return
        access = _random_access(gen, allowed)
        pointer = gen.defs[access.args[0]]
        if _may_vary(state, pointer):
            require_capability(gen, _CAPABILITIES[class_of(state, pointer)])
            forms = [form for form in _forms(state, pointer, access) if form != STORED or _may_store(state, pointer)]
            form, decoy = gen.pick(forms), 0
            if form <= JOINED and gen.chance(0.7):
                others = [inst.id for inst in gen.nearby(access) if inst.type == pointer.type and inst is not pointer]
                decoy = next((other for other in gen.shuffled(others) if _is_decoy(state, other, pointer, access)), 0)
            gen.take(cls([], [], Use.of(access, 0), form, decoy))


def _forms(state: State, pointer: Inst, access: Inst) -> list[int]:
    conditional = {
        COMPARED: state.module.version >= rules.SPIRV_1_4,
        JOINED: can_cut_before(access),
        STEPPED: _may_step(state, pointer),
    }
    return [form for form in range(len(_FORMS)) if conditional.get(form, True)]


def _may_store(state: State, pointer: Inst) -> bool:
    """spirv-val traces a stored pointer on through all that is computed from its pointee. It then refuses the module
    if it meets a matrix, for floats, or another buffer, without VariablePointers.
    """
    is_float = types.lane_opcode(state.module, pointee_of(state, pointer)) == op.TypeFloat
    return not is_float and rules.has_capability(state, Capability.VariablePointers)


def _may_step(state: State, pointer: Inst) -> bool:
    """To an array's element. A device may or may not honour the stride of an array in shared memory."""
    if pointer.op not in PLAIN_CHAINS or len(pointer.args) < 2:
        return False
    array = _indexed_last(state, pointer)
    is_in_buffer = class_of(state, pointer) == StorageClass.StorageBuffer
    has_stride = Decoration.ArrayStride in types.decorations_of(state.module, array.id)
    return array.op in types.ARRAYS and has_stride == is_in_buffer and pointer.type not in state.module.decorations


def _is_decoy(state: State, decoy_id: int, pointer: Inst, access: Inst) -> bool:
    decoy = find_pointer(state, decoy_id)
    if decoy is None or decoy.type != pointer.type or decoy.block is None or not _may_vary(state, decoy):
        return False
    root = root_of(state.module, pointer.id)
    shares_buffer = root.op == op.Variable and root is root_of(state.module, decoy.id)
    return available_before(decoy, access) and (
        shares_buffer or rules.has_capability(state, Capability.VariablePointers)
    )


def _indexed_last(state: State, chain: Inst) -> Inst:
    return list(memory.indexed_types(state, chain))[-1][0]


def _stepped(code: Emitter, element: Inst) -> int:
    """From the array's first element, by the index. Where the array has a stride, that pointer's type must too."""
    state, first_type = code.state, element.type
    if stride := types.decorations_of(code.module, _indexed_last(state, element).id).get(Decoration.ArrayStride):
        first_type = code.declare(op.TypePointer, 0, *state.defs[element.type].args)
        decorate(state, first_type, Decoration.ArrayStride, *stride)
    first = code.emit(op.AccessChain, first_type, *element.args[:-1], code.int32(0))
    return code.emit(op.PtrAccessChain, element.type, first, element.args[-1])


def _joined(code: Editor, pointer: Inst, decoy: int) -> int:
    head = code.site.home
    tail, arm = code.module.split(code.site, code.fresh()), code.block_after(head)
    code.jump(arm, tail)
    code.fork(head, code.boolean(True), arm, tail)
    code.head_selection(head, tail)
    return code.phi(tail, pointer.type, {arm: pointer.id, head: decoy}).id


class AddressRoundTrip(_PointerDetour, number=1073, attempts=4, opens=("integer_identity",), share=0.3):
    """Turns a pointer into its buffer address, as a 64-bit integer or as two words, and back."""

    as_words: bool = literal(4)

    def fits(self, state: State, pointer: Inst, access: Inst) -> bool:
        allows_words = state.module.version >= rules.SPIRV_1_5 or rules.has_extension(
            state, "SPV_KHR_physical_storage_buffer"
        )
        return (
            class_of(state, pointer) == StorageClass.PhysicalStorageBuffer
            and (allows_words if self.as_words else rules.allows_number(state, op.TypeInt, 64))
            and not state.remembered(_promises_no_aliases, 0)
        )

    def detour(self, code: Editor, pointer: Inst) -> int:
        if self.as_words:
            words = code.vector_type(code.type(op.TypeInt, 32, 0), 2)
            return code.emit(op.Bitcast, pointer.type, code.emit(op.Bitcast, words, pointer.id))
        address = code.emit(op.ConvertPtrToU, code.type(op.TypeInt, 64, 0), pointer.id)
        return code.emit(op.ConvertUToPtr, pointer.type, address)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        if rules.has_capability(gen.state, Capability.PhysicalStorageBufferAddresses):
            access = _random_access(gen, (StorageClass.PhysicalStorageBuffer,))
            gen.take(cls([], [], Use.of(access, 0), gen.chance()))


def _promises_no_aliases(state: State, _: int) -> bool:
    """A pointer made from an integer is not seen to come from a restricted one, and so would break its promise."""
    promises = (Decoration.Restrict, Decoration.RestrictPointer)
    return any(inst.args[1] in promises for inst in state.module.by_opcode[op.Decorate])
