"""Exchanging two neighbouring instructions."""

from __future__ import annotations

from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration, MemoryAccess, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import ATOMICS, BARRIERS, named
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import effects
from spvmorph.transforms.vocabulary.placement import can_insert_before
from spvmorph.transforms.vocabulary.sites import Site


class _Effect(NamedTuple):
    """The pointer or image that an instruction reads, and the one that it writes; 0 for none."""

    reads: int = 0
    writes: int = 0
    is_barrier: bool = False


_PURE, _BARRIER = _Effect(), _Effect(is_barrier=True)
# spirv-fuzz does not classify these, nor anything newer than SPIR-V 1.4.
_UNCLASSIFIED = (op.ArrayLength, op.PtrEqual, op.PtrNotEqual)
_IMAGE_READS = frozenset(
    opcode
    for opcode in named("OpImageSample", "OpImageSparse", "OpImageFetch", "OpImageGather", "OpImageDref", "OpImageRead")
    if opcode <= op.ImageSparseRead and opcode != op.ImageSparseTexelsResident
)
_ATOMICS = frozenset(opcode for opcode in ATOMICS if opcode <= op.AtomicFlagClear)
_ONLY_READ = _IMAGE_READS | {op.Load, op.AtomicLoad}
_ONLY_WRITE = (op.Store, op.ImageWrite, op.AtomicStore, op.AtomicFlagClear)
_UNSHARED = (StorageClass.Function, StorageClass.Private, StorageClass.Input, StorageClass.PushConstant)
_PLAIN_ACCESS = MemoryAccess.Aligned | MemoryAccess.Nontemporal


def _effect(state: State, inst: Inst) -> _Effect | None:
    """None for an instruction that cannot be classified."""
    opcode, args = inst.op, inst.args
    if opcode == op.Nop or (opcode not in _UNCLASSIFIED and effects.is_pure(state.module, inst)):
        return _PURE
    if opcode in _ONLY_READ:
        return _Effect(reads=args[0])
    if opcode in _ONLY_WRITE:
        return _Effect(writes=args[0])
    if opcode in _ATOMICS:
        return _Effect(reads=args[0], writes=args[0])
    if opcode == op.CopyMemory:
        return _Effect(reads=args[1], writes=args[0])
    if number := effects.glsl_instruction(state.module, inst):
        return _Effect(writes=args[3]) if number in effects.GLSL_WRITERS else _Effect(reads=args[2])
    return _BARRIER if opcode in BARRIERS else None


def _clash(state: State, one: int, other: int) -> bool:
    """Any two pointers may alias, and that matters unless what one of them points to is irrelevant."""
    irrelevant = state.facts.irrelevant_pointees
    return bool(one and other) and one not in irrelevant and other not in irrelevant


def _commute(state: State, first: _Effect, second: _Effect) -> bool:
    """For two that are not pure. One that both reads and writes is judged by only half of that: see `hazard`."""
    if first.is_barrier or second.is_barrier:
        return False
    if first.writes and second.writes and not _clash(state, first.writes, second.writes):
        return True
    if _clash(state, first.reads, second.writes) or _clash(state, first.writes, second.reads):
        return False
    return bool(first.reads or second.reads)


class MoveInstructionDown(Step, number=64, attempts=24):
    """Exchanges an instruction with the one after it."""

    instruction: Site = ref(1)

    def applies(self, state: State) -> bool:
        inst = self.instruction.find(state.module)
        effect = _effect(state, inst) if inst else None
        if inst is None or effect is None:
            return False
        position = inst.home.insts.index(inst)
        following = inst.home.insts[position + 1 : position + 3]
        if len(following) < 2 or not can_insert_before(following[1]) or inst.id in following[0].used_ids:
            return False
        if effect is _PURE:
            return True
        other = _effect(state, following[0])
        return other is _PURE or (other is not None and _commute(state, effect, other))

    def hazard(self, state: State) -> str | None:
        inst = self.instruction.get(state.module)
        pair = inst, inst.home.insts[inst.home.insts.index(inst) + 1]
        first, second = (_effect(state, one) or _PURE for one in pair)
        if first is _PURE or second is _PURE:
            return None
        accesses = (first.reads, second.writes), (first.writes, second.reads), (first.writes, second.writes)
        if any(_clash(state, *places) for places in accesses):
            return "a write changes places with an access that may be to the same memory"
        if all(_may_be_shared(state, effect) for effect in (first, second)) and any(
            _is_ordered(state, one) for one in pair
        ):
            return "another invocation could tell that the two accesses have changed places"
        return None

    def apply(self, state: State) -> None:
        inst = self.instruction.get(state.module)
        state.module.move(inst, inst.home, inst.home.insts.index(inst) + 1)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        inst = gen.any_instruction()
        while gen.take(cls(Site.of(inst))) and gen.chance():
            pass


def _may_be_shared(state: State, effect: _Effect) -> bool:
    module = state.module
    places = filter(None, (effect.reads, effect.writes))
    return any(types.storage_class(module, types.type_of(module, place)) not in _UNSHARED for place in places)


def _is_ordered(state: State, inst: Inst) -> bool:
    """Whether the access is atomic, volatile or coherent: one by which invocations may signal to each other."""
    module = state.module
    if inst.op in _ATOMICS:
        return True
    if any(kind == "MemoryAccess" and inst.args[at] & ~_PLAIN_ACCESS for kind, at, _ in module.operands(inst)):
        return True
    # An image is loaded from its variable.
    operand = state.defs[inst.args[0]]
    root = effects.root_of(module, operand.args[0] if operand.op == op.Load else operand.id)
    held = types.pointee(module, root.type)
    subjects = [root.id, *(types.nested_types(module, held) if held else ())]
    return any(
        remark.args[1 + (remark.op == op.MemberDecorate)] in (Decoration.Volatile, Decoration.Coherent)
        for subject in subjects
        for remark in module.decorations.get(subject, ())
    )
