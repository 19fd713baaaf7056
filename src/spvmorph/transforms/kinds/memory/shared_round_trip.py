"""A value passes through workgroup memory. Each invocation has a slot to itself, so there is no race."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import BuiltIn, Decoration, ExecutionMode, ExecutionModel, Scope, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.kinds.memory import scratch
from spvmorph.transforms.record import literal
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import memory, rules
from spvmorph.transforms.vocabulary.detour import Detour, is_word, random_use
from spvmorph.transforms.vocabulary.emitter import Emitter

# The least maxComputeSharedMemorySize that Vulkan allows.
GUARANTEED_BYTES = 16384
_WIDEST_ALIGNMENT = 32
_ALL_ONES, _LEAST_SIGNED, _GREATEST_SIGNED = 0xFFFFFFFF, 0x80000000, 0x7FFFFFFF

# Each row: an atomic operation, and what the slot must hold for it to leave its operand there.
_WRITES = {
    "STORE": (op.Store, 0),
    "ATOMIC_STORE": (op.AtomicStore, 0),
    "EXCHANGE": (op.AtomicExchange, 1),
    "COMPARE_EXCHANGE": (op.AtomicCompareExchange, _ALL_ONES),
    "ADD": (op.AtomicIAdd, 0),
    "AND": (op.AtomicAnd, _ALL_ONES),
    "OR": (op.AtomicOr, 0),
    "XOR": (op.AtomicXor, 0),
    "UNSIGNED_MIN": (op.AtomicUMin, _ALL_ONES),
    "UNSIGNED_MAX": (op.AtomicUMax, 0),
    "SIGNED_MIN": (op.AtomicSMin, _GREATEST_SIGNED),
    "SIGNED_MAX": (op.AtomicSMax, _LEAST_SIGNED),
}
# Each gives what the slot held, whatever it leaves there.
_READS = {
    "LOAD": op.Load,
    "ATOMIC_LOAD": op.AtomicLoad,
    "FETCH_EXCHANGE": op.AtomicExchange,
    "FETCH_INCREMENT": op.AtomicIIncrement,
    "FETCH_DECREMENT": op.AtomicIDecrement,
    "FETCH_SUBTRACT": op.AtomicISub,
    "FETCH_OR": op.AtomicOr,
    "FETCH_COMPARE_EXCHANGE": op.AtomicCompareExchange,
}
_WITHOUT_OPERAND = (op.AtomicLoad, op.AtomicIIncrement, op.AtomicIDecrement)
_SLOTS = ("IN_ORDER", "REVERSED", "ROTATED")
_IN_ORDER, _REVERSED, _ROTATED = range(3)


class SharedRoundTrip(
    Detour,
    number=1071,
    attempts=3,
    opens=("variable_pointer", "obfuscate_constants", "integer_identity", "split_block"),
):
    """Sends an operand through the invocation's own slot of a new shared array; a 32-bit integer, by atomics."""

    slot: int = literal(4, choices=_SLOTS)
    write: int = literal(5, choices=list(_WRITES))
    read: int = literal(6, choices=list(_READS))

    def fits(self, state: State, value: Inst) -> bool:
        site = self.site(state)
        invocations = state.remembered(_invocations, 0)
        return (
            invocations > 0
            and 0 <= self.slot < len(_SLOTS)
            and 0 <= self.write < len(_WRITES)
            and 0 <= self.read < len(_READS)
            and (is_word(state, value) or not (self.write or self.read))
            and scratch.is_storable(state, value.type)
            and rules.can_hold(state, StorageClass.Workgroup, value.type)
            and memory.may_borrow(state, StorageClass.Workgroup, site)
            and invocations * _size(state, value.type) + _WIDEST_ALIGNMENT <= _room(state)
        )

    def detour(self, code: Emitter, value: Inst) -> int:
        invocations = code.state.remembered(_invocations, 0)
        array = code.type(op.TypeArray, value.type, code.int32(invocations))
        shared = scratch.new_variable(code, StorageClass.Workgroup, array)
        slot = scratch.chain(code, shared, value.type, self._index(code, invocations))

        writing, start = list(_WRITES.values())[self.write]
        if writing == op.Store:
            code.emit(op.Store, 0, slot, value.id)
        elif writing == op.AtomicStore:
            _atomic(code, writing, 0, slot, value.id)
        else:
            held = code.numbers(value.type, [start])
            code.emit(op.Store, 0, slot, held)
            _atomic(code, writing, value.type, slot, value.id, held)
        reading = list(_READS.values())[self.read]
        if reading == op.Load:
            return code.emit(op.Load, value.type, slot)
        operand = 0 if reading in _WITHOUT_OPERAND else code.numbers(value.type, [1])
        return _atomic(code, reading, value.type, slot, operand, operand)

    def _index(self, code: Emitter, invocations: int) -> int:
        variable = _index_variable(code)
        index_type = memory.pointee_of(code.state, variable)
        index = code.emit(op.Load, index_type, variable.id)
        if self.slot == _REVERSED:
            return code.emit(op.ISub, index_type, code.numbers(index_type, [invocations - 1]), index)
        if self.slot == _ROTATED:
            unsigned = code.type(op.TypeInt, 32, 0)
            following = code.emit(op.IAdd, unsigned, index, code.int32(1))
            return code.emit(op.UMod, unsigned, following, code.int32(invocations))
        return index

    @classmethod
    def propose(cls, gen: Builder) -> None:
        if gen.avoids(Construct.VALUES_THROUGH_WORKGROUP_MEMORY) or not gen.state.remembered(_invocations, 0):
            return
        accept: Callable[[State, Inst], bool] = is_word if gen.chance(0.6) else scratch.is_bare
        use, _ = random_use(gen, accept)
        ways = (gen.below(len(_WRITES)), gen.below(len(_READS))) if accept is is_word else (0, 0)
        gen.take(cls([], [], use, gen.below(len(_SLOTS)), *ways))


def _atomic(code: Emitter, opcode: int, type_id: int, slot: int, operand: int, comparator: int = 0) -> int:
    relaxed = code.int32(0)
    operands = [relaxed, operand, comparator] if opcode == op.AtomicCompareExchange else ([operand] if operand else [])
    return code.emit(opcode, type_id, slot, code.int32(Scope.Workgroup), relaxed, *operands)


def _is_built_in(state: State, target: int, built_in: int) -> bool:
    return types.decorations_of(state.module, target).get(Decoration.BuiltIn) == [built_in]


def _invocations(state: State, _: int) -> int:
    """The size of a workgroup; 0 unless the module is one compute shader, whose size no pipeline can change."""
    module = state.module
    entries = module.by_opcode[op.EntryPoint]
    if len(entries) != 1 or entries[0].args[0] != ExecutionModel.GLCompute:
        return 0
    interface = [state.defs[variable] for variable in entries[0].used_ids[1:]]
    inputs = [memory.pointee_of(state, variable) for variable in interface if variable.args[0] == StorageClass.Input]
    if any(rules.traits(state, pointee).has_block for pointee in inputs):
        return 0
    for target in module.decorations:
        if _is_built_in(state, target, BuiltIn.WorkgroupSize) and state.defs[target].op != op.Variable:
            sizes = state.defs[target]
            return _product(state, sizes.args) if sizes.op == op.ConstantComposite else 0
    for mode in module.by_opcode[op.ExecutionMode] + module.by_opcode[op.ExecutionModeId]:
        if mode.args[1] in (ExecutionMode.LocalSize, ExecutionMode.LocalSizeId):
            return prod(mode.args[2:]) if mode.op == op.ExecutionMode else _product(state, mode.args[2:])
    return 0


def _product(state: State, constants: list[int]) -> int:
    return prod(types.constant_bits(state.module, constant) or 0 for constant in constants)


def _index_variable(code: Emitter) -> Inst:
    state, entry = code.state, code.module.by_opcode[op.EntryPoint][0]
    for variable in entry.used_ids[1:]:
        if _is_built_in(state, variable, BuiltIn.LocalInvocationIndex):
            return state.defs[variable]
    return state.defs[code.built_in(BuiltIn.LocalInvocationIndex, code.type(op.TypeInt, 32, 0))]


def _size(state: State, type_id: int) -> int:
    """At least the bytes that the standard layout gives it in an array."""
    module, inst = state.module, state.defs[type_id]
    if inst.op == op.TypeStruct:
        return sum(-(-_size(state, member) // _WIDEST_ALIGNMENT) * _WIDEST_ALIGNMENT for member in inst.args)
    if inst.op in types.SCALARS:
        return max(4, types.width(module, type_id) // 8)
    count = types.part_count(module, type_id)
    return _size(state, inst.args[0]) * (4 if inst.op == op.TypeVector and count == 3 else count)


def _room(state: State) -> int:
    """The bytes that are surely left. None are, beside a variable whose size a pipeline may change."""
    room, module = GUARANTEED_BYTES, state.module
    for pointer_type in module.by_opcode[op.TypePointer]:
        if pointer_type.args[0] == StorageClass.Workgroup:
            count = sum(inst.op == op.Variable for inst in module.by_type.get(pointer_type.id, ()))
            if count and not rules.traits(state, pointer_type.args[1]).is_data:
                return 0
            room -= count and count * (_size(state, pointer_type.args[1]) + _WIDEST_ALIGNMENT)
    return room
