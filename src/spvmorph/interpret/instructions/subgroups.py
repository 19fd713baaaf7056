"""Subgroup operations.

A result that hangs on who is in a subgroup is exact only for one layout of subgroups, and only while control flow is
uniform: after divergence, Vulkan does not promise that they meet again.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from spvmorph.interpret.instructions.arithmetic import both, either
from spvmorph.interpret.instructions.lanewise import assigning, over_components, retyped
from spvmorph.interpret.invocations import BALLOT_BITS, ballot_words
from spvmorph.interpret.machine import Decoder, Machine, Step, unsupported
from spvmorph.interpret.numbers import floats
from spvmorph.interpret.values import (
    Loose,
    Mask,
    Numbers,
    Operation,
    Scalar,
    Value,
    anywhere,
    blend,
    central,
    depending_on,
    error_of,
    exactly,
    free_where,
    rearranged,
    scalars_of,
    widened,
)
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import GroupOperation
from spvmorph.ir.nodes import Inst

_LEAST_WITH_CLUSTERS = 4
_RELATIVE = (op.GroupNonUniformShuffleXor, op.GroupNonUniformShuffleUp, op.GroupNonUniformShuffleDown)


class _Subgroups:
    """The subgroups of the active lanes, for one run of one instruction."""

    def __init__(self, machine: Machine, inst: Inst) -> None:
        self.machine, self.inst, self.lanes = machine, inst, machine.lanes
        self.size = machine.invocations.subgroups.size
        # Slots number the places of all the subgroups in a row. Some may be empty.
        self.slot = machine.invocations.slots[: self.lanes.total]
        self.place = self.slot % self.size
        self.base = self.slot - self.place
        self.lane_in = np.zeros(self.base.max() + self.size, np.intp)
        self.lane_in[self.slot] = self.lanes.index
        self.active = np.zeros(len(self.lane_in), np.bool_)
        self.active[self.slot] = self.lanes.mask
        self.is_known = machine.invocations.has_known_subgroups and machine.convergence.is_uniform
        machine.communicates = True

    def by_membership(self, scalar: Scalar) -> Scalar:
        """A result that hangs on who is in the subgroup."""
        self.machine.sees_subgroups |= self.machine.convergence.is_uniform
        return scalar if self.is_known else widened(scalar, np.inf)

    def missing_where(self, condition: Numbers, scalar: Scalar) -> Scalar:
        """It names an invocation that is not there. Only in a full subgroup is that the shader's own fault."""
        if self.is_known and not self.machine.invocations.subgroups.has_gaps:
            return self.lanes.undefine(scalar, condition, self.inst)
        return widened(scalar, free_where(condition))

    def demand_uniform(self, scalar: Scalar, what: str) -> None:
        number = self.lanes.defined(scalar, self.inst, what)
        if not anywhere(self.lanes.among_active(error_of(scalar))):
            self.machine.demand_uniform(number, self.inst, what)

    def is_uniform(self, scalar: Scalar) -> bool:
        return type(scalar) is not Loose and bool(np.all(self.lanes.among_active(scalar == self.first_active(scalar))))

    def first_active(self, numbers: Numbers) -> Numbers:
        return np.broadcast_to(numbers, self.lanes.total)[self.lanes.first_lane(True)]

    def taken(self, scalar: Scalar, slot: Numbers) -> Scalar:
        return _gathered(scalar, self.lane_in[np.clip(slot, 0, len(self.lane_in) - 1)])

    def is_active(self, place: Numbers) -> Mask:
        return np.asarray((place >= 0) & (place < self.size) & self.active[self.base + place % self.size])

    def rows(self, flags: Numbers) -> Numbers:
        """For each lane, the flag of each place in its subgroup; False for inactive ones."""
        padded = np.zeros((len(self.active) // self.size, BALLOT_BITS), np.bool_)
        padded[self.slot // self.size, self.place] = flags & self.lanes.mask
        return padded[self.slot // self.size]

    def leader(self) -> Numbers:
        return self.rows(True).argmax(axis=1)

    def scan(self, combine: Operation, x: Scalar, identity: Scalar, span: int, at: Numbers) -> Scalar:
        """The inclusive scan over runs of `span` slots, as it stands in the slots `at`."""
        slots, total = np.arange(len(self.active)), blend(self.active, _gathered(x, self.lane_in), identity)
        distance = 1
        while distance < span:
            total = blend(slots % span >= distance, combine(_gathered(total, slots - distance), total), total)
            distance *= 2
        return _gathered(total, at)

    def reduced(self, combine: Operation, x: Scalar, identity: Scalar, span: int) -> Scalar:
        return self.scan(combine, x, identity, span, self.slot | span - 1)

    def shuffled(self, x: Scalar, place: Numbers, chooser: Scalar) -> Scalar:
        result = depending_on(self.taken(x, self.base + place), [chooser])
        may_name_itself = self.inst.op in _RELATIVE or self.machine.invocations.has_known_subgroups
        if may_name_itself and not self.lanes.among_active(place != self.place).any():
            return result
        return self.by_membership(self.missing_where(~self.is_active(place), result))


def _gathered(scalar: Scalar, indices: Numbers) -> Scalar:
    return rearranged(scalar, lambda numbers: numbers[indices])


def _operation(function: Callable[..., Value], first_operand: int = 1) -> Decoder:
    def decode(machine: Machine, inst: Inst) -> Step:
        return assigning(
            machine, inst, lambda *all: function(_Subgroups(machine, inst), *all), inst.args[first_operand:]
        )

    return decode


def _elect(group: _Subgroups) -> Scalar:
    return group.by_membership(group.place == group.leader())


def _vote(connective: Operation, identity: bool, group: _Subgroups, x: Scalar) -> Scalar:
    if group.is_uniform(x):
        return x
    return group.by_membership(group.reduced(connective, x, np.bool_(identity), group.size))


def _broadcast_first(group: _Subgroups, value: Value) -> Value:
    def first(x: Scalar) -> Scalar:
        return x if group.is_uniform(x) else group.by_membership(group.taken(x, group.base + group.leader()))

    return over_components(first, value)


def _all_equal(group: _Subgroups, value: Value) -> Scalar:
    pairs = zip(scalars_of(value), scalars_of(_broadcast_first(group, value)), strict=True)
    return _vote(both, True, group, reduce(both, [exactly(operator.eq, *pair) for pair in pairs]))


def _shuffle(source: Operation, group: _Subgroups, value: Value, operand: Scalar) -> Value:
    if group.inst.op == op.GroupNonUniformBroadcast:
        group.demand_uniform(operand, "the id of a broadcast")
    amount = np.int64(np.minimum(np.uint64(central(operand)), 1 << 32))
    place = source(group.place, amount)
    return over_components(lambda x: group.shuffled(x, place, operand), value)


def _rotate(group: _Subgroups, value: Value, delta: Scalar, cluster: Scalar = None) -> Value:
    group.demand_uniform(delta, "the delta of a rotation")
    last = (group.size if cluster is None else _cluster_size(group, cluster)) - 1
    place = group.place & ~last | (group.place + np.int64(np.uint64(central(delta)) % BALLOT_BITS)) & last
    return over_components(lambda x: group.by_membership(group.shuffled(x, place, delta)), value)


def _within_quad(source: Operation, group: _Subgroups, value: Value, operand: Scalar) -> Value:
    lanes, amount = group.lanes, np.int64(central(operand))
    place = group.place & ~3 | source(group.place & 3, amount & 3)
    group.demand_uniform(operand, "the index of a quad's broadcast")
    is_whole = np.all([group.is_active(group.place & ~3 | step) for step in range(4)], axis=0)
    has_fixed_quads = group.machine.job.stage == "fragment" and group.machine.convergence.is_uniform

    def move(x: Scalar) -> Scalar:
        moved = widened(depending_on(group.taken(x, group.base + place), [operand]), free_where(~is_whole))
        moved = moved if has_fixed_quads else group.by_membership(moved)
        return lanes.undefine(moved, (amount < 0) | (amount > 3), group.inst)

    return over_components(move, value)


def _cluster_size(group: _Subgroups, cluster: Scalar) -> int:
    size, most = int(cluster), group.size if group.machine.invocations.subgroups.is_known else _LEAST_WITH_CLUSTERS
    group.lanes.forbid(size.bit_count() != 1, group.inst, "the size of a cluster is no power of two")
    group.lanes.forbid(size > most, group.inst, f"a cluster is larger than a subgroup of {most}")
    return size


def _ballot(group: _Subgroups, x: Scalar) -> Value:
    doubts = group.reduced(partial(exactly, operator.or_), x, np.False_, group.size)
    return tuple([group.by_membership(depending_on(word, [doubts])) for word in ballot_words(group.rows(central(x)))])


def _on_ballot(function: Callable[..., Scalar]) -> Callable[..., Scalar]:
    """The function takes each lane's row of the bits that stand for its subgroup."""

    def operation(group: _Subgroups, words: Value, *others: Scalar) -> Scalar:
        rows = np.stack([np.broadcast_to(central(word), group.lanes.total) for word in words], axis=1)
        bits = np.unpackbits(rows.astype("<u4").view(np.uint8), axis=1, bitorder="little")[:, : group.size]
        result = exactly(group.machine.layouts[group.inst.type].number, function(group, bits, *map(central, others)))
        for word in words if group.inst.op == op.GroupNonUniformInverseBallot else ():
            group.demand_uniform(word, "the operand of an inverse ballot")
        return group.by_membership(depending_on(result, [*words, *others]))

    return operation


def _bit_at(group: _Subgroups, bits: Numbers, place: Numbers) -> Scalar:
    outside = (place < 0) | (place >= group.size)
    return group.missing_where(outside, bits[group.lanes.index, np.where(outside, 0, place)])


def _own_bit(group: _Subgroups, bits: Numbers) -> Scalar:
    return _bit_at(group, bits, group.place)


def _bit_count(group: _Subgroups, bits: Numbers) -> Scalar:
    how = group.inst.args[1]
    if how == GroupOperation.Reduce:
        return bits.sum(axis=1)
    limit = group.place[:, None] + (how == GroupOperation.InclusiveScan)
    return (bits * (np.arange(group.size) < limit)).sum(axis=1)


def _end_bit(is_highest: bool, group: _Subgroups, bits: Numbers) -> Scalar:
    place = group.size - 1 - bits[:, ::-1].argmax(axis=1) if is_highest else bits.argmax(axis=1)
    return group.missing_where(~bits.any(axis=1), place)


def _arithmetic(function: Operation, signs: str, identity: str, is_idempotent: bool) -> Decoder:
    def decode(machine: Machine, inst: Inst) -> Step | None:
        number, how = machine.layouts[inst.type].number, inst.args[1]
        if how > GroupOperation.ClusteredReduce:
            raise unsupported(inst, "over partitions")
        combine = partial(exactly, retyped(function, signs, (number, number), number)) if signs else function
        neutral = _identity(identity, signs, number)

        def over_lanes(group: _Subgroups, span: int, x: Scalar) -> Scalar:
            is_alone = how == GroupOperation.ClusteredReduce and span == 1
            if is_alone or (is_idempotent and how != GroupOperation.ExclusiveScan and group.is_uniform(x)):
                return x
            if how in (GroupOperation.Reduce, GroupOperation.ClusteredReduce):
                return group.by_membership(group.reduced(combine, x, neutral, span))
            total = group.scan(combine, x, neutral, span, group.slot - (how == GroupOperation.ExclusiveScan))
            if how == GroupOperation.ExclusiveScan:
                first = floats.admitted(neutral) if neutral.dtype.kind == "f" else neutral
                total = blend(group.place > 0, total, first)
            return group.by_membership(total)

        def operation(group: _Subgroups, value: Value, cluster: Scalar = None) -> Value:
            span = group.size if cluster is None else _cluster_size(group, cluster)
            return over_components(partial(over_lanes, group, span), value)

        return _operation(operation, 2)(machine, inst)

    return decode


def _identity(name: str, signs: str, number: Numbers) -> Scalar:
    if name in ("zero", "one"):
        return number(name == "one")
    if not signs:
        return number(np.inf if name == "most" else -np.inf)
    kind = np.dtype(("i" if signs == "ss" else "u") + str(number(0).itemsize))
    return number(kind.type(np.iinfo(kind).max if name == "most" else np.iinfo(kind).min))


DECODERS: dict[int, Decoder] = {
    op.GroupNonUniformElect: _operation(_elect),
    op.GroupNonUniformAll: _operation(partial(_vote, both, True)),
    op.GroupNonUniformAny: _operation(partial(_vote, either, False)),
    op.GroupNonUniformAllEqual: _operation(_all_equal),
    op.GroupNonUniformBroadcastFirst: _operation(_broadcast_first),
    op.GroupNonUniformBroadcast: _operation(partial(_shuffle, lambda place, id: place * 0 + id)),
    op.GroupNonUniformShuffle: _operation(partial(_shuffle, lambda place, id: place * 0 + id)),
    op.GroupNonUniformShuffleXor: _operation(partial(_shuffle, operator.xor)),
    op.GroupNonUniformShuffleUp: _operation(partial(_shuffle, operator.sub)),
    op.GroupNonUniformShuffleDown: _operation(partial(_shuffle, operator.add)),
    op.GroupNonUniformRotateKHR: _operation(_rotate),
    op.GroupNonUniformQuadBroadcast: _operation(partial(_within_quad, lambda _, index: index)),
    op.GroupNonUniformQuadSwap: _operation(partial(_within_quad, lambda place, direction: place ^ direction + 1)),
    op.GroupNonUniformBallot: _operation(_ballot),
    op.GroupNonUniformInverseBallot: _operation(_on_ballot(_own_bit)),
    op.GroupNonUniformBallotBitExtract: _operation(_on_ballot(_bit_at)),
    op.GroupNonUniformBallotBitCount: _operation(_on_ballot(_bit_count), 2),
    op.GroupNonUniformBallotFindLSB: _operation(_on_ballot(partial(_end_bit, False))),
    op.GroupNonUniformBallotFindMSB: _operation(_on_ballot(partial(_end_bit, True))),
    op.GroupNonUniformIAdd: _arithmetic(operator.add, "==", "zero", False),
    op.GroupNonUniformFAdd: _arithmetic(floats.add, "", "zero", False),
    op.GroupNonUniformIMul: _arithmetic(operator.mul, "==", "one", False),
    op.GroupNonUniformFMul: _arithmetic(floats.multiply, "", "one", False),
    op.GroupNonUniformSMin: _arithmetic(np.minimum, "ss", "most", True),
    op.GroupNonUniformUMin: _arithmetic(np.minimum, "uu", "most", True),
    op.GroupNonUniformFMin: _arithmetic(floats.minimum, "", "most", True),
    op.GroupNonUniformSMax: _arithmetic(np.maximum, "ss", "least", True),
    op.GroupNonUniformUMax: _arithmetic(np.maximum, "uu", "least", True),
    op.GroupNonUniformFMax: _arithmetic(floats.maximum, "", "least", True),
    op.GroupNonUniformBitwiseAnd: _arithmetic(operator.and_, "uu", "most", True),
    op.GroupNonUniformBitwiseOr: _arithmetic(operator.or_, "==", "zero", True),
    op.GroupNonUniformBitwiseXor: _arithmetic(operator.xor, "==", "zero", False),
    op.GroupNonUniformLogicalAnd: _arithmetic(both, "", "one", True),
    op.GroupNonUniformLogicalOr: _arithmetic(either, "", "zero", True),
    op.GroupNonUniformLogicalXor: _arithmetic(operator.xor, "==", "zero", False),
}
