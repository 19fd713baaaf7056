"""Atomics and barriers."""

from __future__ import annotations

import operator
from functools import partial

import numpy as np

from spvmorph.inputs.primitives import CONTROL
from spvmorph.interpret.instructions.lanewise import retyped
from spvmorph.interpret.instructions.relaxed import relaxed_value
from spvmorph.interpret.layouts import Number
from spvmorph.interpret.machine import Decoder, Machine, Step, unsupported
from spvmorph.interpret.memory import Memory, Storage
from spvmorph.interpret.numbers import floats
from spvmorph.interpret.numbers.formulas import select
from spvmorph.interpret.pointers import Pointer, sole_pointer
from spvmorph.interpret.provenance import is_relaxed
from spvmorph.interpret.races import ATOMIC_LOAD, ATOMIC_REPLACE, READ, WRITE
from spvmorph.interpret.values import Mask, Numbers, Operation, Scalar, blend, exactly, free_where, widened
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import MemorySemantics, Scope
from spvmorph.ir.nodes import Inst

_ORDERING = (
    MemorySemantics.Acquire | MemorySemantics.Release | MemorySemantics.AcquireRelease
) | MemorySemantics.SequentiallyConsistent
_FLUSHING = MemorySemantics.MakeAvailable | MemorySemantics.MakeVisible
# Within a family, any order gives one final value.
_SUM, _SIGNED_LEAST, _LEAST, _SIGNED_MOST, _MOST, _AND, _OR, _XOR = range(ATOMIC_REPLACE + 1, ATOMIC_REPLACE + 9)
# The operation on the old value and the operands, how it reads integers ("" if it follows errors itself), its family.
_UPDATES: dict[int, tuple[Operation, str, int]] = {
    op.AtomicIAdd: (operator.add, "==", _SUM),
    op.AtomicISub: (operator.sub, "==", _SUM),
    op.AtomicIIncrement: (lambda old: old + 1, "=", _SUM),
    op.AtomicIDecrement: (lambda old: old - 1, "=", _SUM),
    op.AtomicSMin: (np.minimum, "ss", _SIGNED_LEAST),
    op.AtomicUMin: (np.minimum, "uu", _LEAST),
    op.AtomicSMax: (np.maximum, "ss", _SIGNED_MOST),
    op.AtomicUMax: (np.maximum, "uu", _MOST),
    op.AtomicAnd: (operator.and_, "==", _AND),
    op.AtomicOr: (operator.or_, "==", _OR),
    op.AtomicXor: (operator.xor, "==", _XOR),
    op.AtomicFMinEXT: (floats.minimum, "", _LEAST),
    op.AtomicFMaxEXT: (floats.maximum, "", _MOST),
    op.AtomicFAddEXT: (floats.add, "", ATOMIC_REPLACE),
    op.AtomicExchange: (lambda _, new: new, "", ATOMIC_REPLACE),
    op.AtomicCompareExchange: (
        lambda old, new, key: select(exactly(operator.eq, old, key), new, old),
        "",
        ATOMIC_REPLACE,
    ),
}


def _begin(machine: Machine, inst: Inst) -> tuple[Pointer, bool]:
    """An atomic's pointer, and whether its scope holds every invocation that shares the memory."""
    pointer, scope = sole_pointer(machine.lanes, machine.values[inst.args[0]]), machine.constant(inst.args[1], inst)
    if pointer is None:
        raise unsupported(inst, "on a pointer whose target varies")
    invocations = machine.invocations
    reaches_other_groups = isinstance(pointer.place, Storage) and invocations.count > invocations.batch_size
    if scope == Scope.Subgroup or (scope == Scope.Workgroup and reaches_other_groups):
        machine.finer_ordering = inst
        return pointer, False
    if scope != Scope.Invocation and machine.is_used(inst.id):
        machine.sees_atomic_results = machine.communicates = True
        if machine.is_fenced or machine.constant(inst.args[2], inst) & _ORDERING:
            machine.finer_ordering = inst
    return pointer, scope != Scope.Invocation


def _as_seen(machine: Machine, inst: Inst, pointer: Pointer, old: Scalar) -> Scalar:
    """The value that an atomic reads is free wherever another invocation might have come first."""
    memory, address, _ = pointer.resolve(machine.lanes, inst)
    if memory.log and memory.log.contended:
        old = widened(old, free_where(np.isin(address, list(memory.log.contended))))
    return widened(old, free_where(pointer.doubt.lanes)) if pointer.doubt else old


def _load(machine: Machine, inst: Inst) -> Step:
    def step() -> None:
        pointer, is_atomic = _begin(machine, inst)
        value = pointer.load(machine.lanes, inst, ATOMIC_LOAD if is_atomic else READ)
        machine.values[inst.id] = _as_seen(machine, inst, pointer, value) if is_atomic else value

    return step


def _as_kept(machine: Machine, inst: Inst) -> Operation:
    """What memory keeps of a value that the atomic writes."""
    may_be_cut = machine.relaxed and (inst.id in machine.relaxed or is_relaxed(machine.module, inst.args[0]))
    return relaxed_value if may_be_cut else lambda value: value


def _store(machine: Machine, inst: Inst) -> Step:
    as_kept = _as_kept(machine, inst)

    def step() -> None:
        pointer, is_atomic = _begin(machine, inst)
        value = as_kept(machine.values[inst.args[3]])
        pointer.store(machine.lanes, inst, value, ATOMIC_REPLACE if is_atomic else WRITE)

    return step


def _update(machine: Machine, inst: Inst) -> Step:
    lanes, number = machine.lanes, machine.layouts[inst.type].number
    operation, signs, family = _UPDATES[inst.op]
    if signs:
        operation = partial(exactly, retyped(operation, signs, (number,) * len(signs), number))
    operands = inst.args[4:] if inst.op == op.AtomicCompareExchange else inst.args[3:]
    as_kept = _as_kept(machine, inst)

    def step() -> None:
        pointer, is_atomic = _begin(machine, inst)
        memory, address, _ = pointer.resolve(lanes, inst)
        arguments = [machine.values[each] for each in operands]
        old = _in_turns(
            machine, inst, memory, address, number, lambda old: as_kept(operation(as_kept(old), *arguments))
        )
        if memory.log:
            memory.log.note(address, family if is_atomic else WRITE, inst)
        pointer.spread_doubt(lanes, memory)
        if memory.log and memory.log.repeats:
            if family in (_SUM, _XOR, ATOMIC_REPLACE) and inst.op != op.AtomicExchange:
                memory.doubts()[np.broadcast_to(address, lanes.total)[lanes.effective]] = np.inf
            old = widened(old, np.inf)
        old = _as_seen(machine, inst, pointer, old)
        machine.values[inst.id] = old if lanes.helpers is None else lanes.undefine(old, lanes.helpers, inst)

    return step


def _in_turns(
    machine: Machine, inst: Inst, memory: Memory, address: Numbers, number: Number, update: Operation
) -> Scalar:
    """Update each lane's word, the lanes that share one in the order of their numbers. Gives what each read."""
    lanes = machine.lanes
    address = np.broadcast_to(address, lanes.total)
    seen = number(0)
    for turn in _turns(address, lanes.effective):
        old = memory.read(address, number)
        memory.write(address, update(old), turn, inst)
        seen = blend(turn, old, seen)
    return seen


def _turns(address: Numbers, mask: Mask) -> list[Mask]:
    """Masks in which no two lanes have one address."""
    places = np.full(len(mask), -1)
    counts: dict[int, int] = {}
    for lane, at in zip(np.flatnonzero(mask).tolist(), address[mask].tolist(), strict=True):
        places[lane] = counts[at] = counts.get(at, -1) + 1
    return [places == place for place in range(places.max() + 1)]


def _ordered_by(scope: int, semantics: int) -> int:
    """The bits of the memory that a barrier orders for a whole workgroup."""
    is_both_ways = semantics & (MemorySemantics.AcquireRelease | MemorySemantics.SequentiallyConsistent)
    return semantics if is_both_ways and scope not in (Scope.Subgroup, Scope.Invocation) else 0


def _control_barrier(machine: Machine, inst: Inst) -> Step:
    lanes = machine.lanes
    execution, memory_scope, semantics = (machine.constant(each, inst) for each in inst.args)
    ordered = _ordered_by(memory_scope, semantics)
    implied = MemorySemantics.OutputMemory if machine.job.stage == CONTROL else 0

    is_both_ways = semantics & (MemorySemantics.AcquireRelease | MemorySemantics.SequentiallyConsistent)
    orders_subgroups = (
        execution == Scope.Subgroup and machine.job.subgroup_size and is_both_ways and memory_scope != Scope.Invocation
    )

    def step() -> None:
        if orders_subgroups and lanes.are_whole_runs(machine.job.subgroup_size):
            for memory in (each for storage_bit, each in machine.shared if storage_bit & semantics):
                memory.synchronise(semantics & _FLUSHING == _FLUSHING, machine.job.subgroup_size)
            return
        if execution != Scope.Workgroup or (semantics & _ORDERING and not ordered):
            machine.finer_ordering = inst
        if execution != Scope.Workgroup:
            return
        if lanes.count != lanes.total:
            absent = lanes.name_invocation(lanes.first + int(lanes.mask.argmin()))
            lanes.fail(f"a barrier is not reached by {absent}", inst, lanes.first_lane(True))
        if not machine.barrier_convergence.is_uniform:
            lanes.fail("invocations that parted need not have met again before a barrier", inst, 0)
        machine.is_fenced, machine.communicates = False, True
        for storage_bit, memory in machine.shared:
            if memory.log and (storage_bit & (ordered | implied) or memory.log.is_fenced):
                memory.log.is_fenced = False
                memory.synchronise(flushes=semantics & _FLUSHING == _FLUSHING)

    return step


def _memory_barrier(machine: Machine, inst: Inst) -> Step:
    ordered = _ordered_by(*(machine.constant(each, inst) for each in inst.args))

    def step() -> None:
        machine.is_fenced = True
        # Under the Vulkan memory model it takes a second one, after the control barrier.
        if machine.has_vulkan_memory_model or not ordered:
            machine.finer_ordering = inst
            return
        for storage_bit, memory in machine.shared:
            if memory.log and storage_bit & ordered:
                memory.log.is_fenced = True

    return step


DECODERS: dict[int, Decoder] = {
    op.AtomicLoad: _load,
    op.AtomicStore: _store,
    **dict.fromkeys(_UPDATES, _update),
    op.ControlBarrier: _control_barrier,
    op.MemoryBarrier: _memory_barrier,
}
