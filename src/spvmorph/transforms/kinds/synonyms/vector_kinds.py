"""Moving values between the lanes of vectors, and computing in a lane."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.operands import UNDEFINED_LANE
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.kinds.synonyms.common import USES_SYNONYMS, value_of_shape, values_defect, values_of_type
from spvmorph.transforms.kinds.synonyms.composite_kinds import CompositeConstruct
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.placement import (
    all_available,
    available_before,
    insertion_point,
    is_dead,
    is_reachable,
)
from spvmorph.transforms.vocabulary.sites import Site
from spvmorph.transforms.vocabulary.synonymy import may_have_synonym

_LANEWISE = (op.IAdd, op.ISub, op.IMul, op.FAdd, op.FSub, op.FMul)


class VectorShuffle(
    Step, number=21, attempts=8, opens=(*USES_SYNONYMS, "composite_extract"), needs=("composite_construct",)
):
    """Picks lanes from two vectors."""

    before: Site = ref(1, "instruction_to_insert_before")
    fresh_id: int = fresh(2)
    vector1: int = ref(3)
    vector2: int = ref(4)
    lanes: Sequence[int] = literal(5, "component")

    def applies(self, state: State) -> bool:
        module = state.module
        site = insertion_point(module, self.before)
        first, second = types.type_of(module, self.vector1), types.type_of(module, self.vector2)
        counts = types.lane_count(module, first), types.lane_count(module, second)
        return (
            site is not None
            and min(counts) > 1
            and types.lane_type(module, first) == types.lane_type(module, second)
            and all(lane < sum(counts) or lane == UNDEFINED_LANE for lane in self.lanes)
            and self._result_type(state) != 0
            and all(_precedes(state.defs[vector], site) for vector in (self.vector1, self.vector2))
        )

    def _result_type(self, state: State) -> int:
        lane = types.lane_type(state.module, state.defs[self.vector1].type)
        return state.module.find(op.TypeVector, 0, lane, len(self.lanes))

    def defect(self, state: State) -> str | None:
        if self.before.get(state.module).id in (self.vector1, self.vector2):
            return "a vector would be used before it is defined"
        return values_defect(self, state, [self.vector1, self.vector2])

    def apply(self, state: State) -> None:
        module, first, second = state.module, state.defs[self.vector1], state.defs[self.vector2]
        inst = Inst(op.VectorShuffle, self._result_type(state), self.fresh_id, [first.id, second.id, *self.lanes])
        module.insert_before(self.before.get(module), inst)
        first_count = types.lane_count(module, first.type)
        for index, lane in enumerate(self.lanes):
            source, source_lane = (first, lane) if lane < first_count else (second, lane - first_count)
            if lane != UNDEFINED_LANE and may_have_synonym(state, source):
                state.facts.synonyms.add((source.id, source_lane), (self.fresh_id, index))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        module = gen.module
        first, site = value_of_shape(gen, [op.TypeVector])
        lane = types.lane_type(module, first.type)
        alike = [vector.id for vector in module.by_opcode[op.TypeVector] if vector.args[0] == lane]
        second = gen.pick([first, *[inst for inst in gen.nearby(site) if inst.type in alike and inst.op != op.Undef]])
        total = types.lane_count(module, first.type) + types.lane_count(module, second.type)
        # In live code, a later step might hand the undefined lane to a function that branches on it.
        may_be_undefined = is_dead(gen.state, site) and not gen.avoids(Construct.UNDEFINED_LANES)
        lanes = [
            UNDEFINED_LANE if may_be_undefined and gen.chance(0.25) else gen.below(total)
            for _ in range(2 + gen.below(3))
        ]
        gen.vector_type(lane, len(lanes))
        gen.take(cls(Site.of(site), gen.fresh(), first.id, second.id, lanes))


class WrapVectorSynonym(Step, number=88, attempts=6, opens=USES_SYNONYMS):
    """Repeats a scalar operation in one lane of a vector."""

    operation: int = ref(1, "instruction_id")
    vector1: int = ref(2, "vector_operand1")
    vector2: int = ref(3, "vector_operand2")
    fresh_id: int = fresh(4)
    lane: int = literal(5, "scalar_position")

    def applies(self, state: State) -> bool:
        module, synonyms, inst = state.module, state.facts.synonyms, state.defs.get(self.operation)
        first, second = types.type_of(module, self.vector1), types.type_of(module, self.vector2)
        return (
            inst is not None
            and _may_wrap(state, inst)
            and types.are_equal_up_to_sign(module, first, second)
            and types.opcode_of(module, first) == op.TypeVector
            and self._result_type(state) != 0
            and synonyms.are_equal((self.vector1, self.lane), (inst.args[0],))
            and synonyms.are_equal((self.vector2, self.lane), (inst.args[1],))
        )

    def _result_type(self, state: State) -> int:
        count = types.lane_count(state.module, state.defs[self.vector1].type)
        return state.module.find(op.TypeVector, 0, state.defs[self.operation].type, count)

    def defect(self, state: State) -> str | None:
        if not all_available(state, [self.vector1, self.vector2], state.defs[self.operation]):
            return "the vectors are not available before the operation"
        if not types.are_equal_up_to_sign(state.module, state.defs[self.vector1].type, self._result_type(state)):
            return "the vectors hold the operands' bits as another type"
        return None

    def apply(self, state: State) -> None:
        inst = state.defs[self.operation]
        wide = Inst(inst.op, self._result_type(state), self.fresh_id, [self.vector1, self.vector2])
        state.module.insert_before(inst, wide)
        state.facts.synonyms.add((inst.id,), (self.fresh_id, self.lane))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state = gen.state
        inst = gen.pick_where(
            [gen.instruction(_LANEWISE) for _ in range(2)],
            lambda inst: (
                _may_wrap(state, inst)
                and is_reachable(inst.home)
                and all(may_have_synonym(state, gen.defs[operand]) for operand in inst.args)
            ),
        )
        count, before = 2 + gen.below(3), Site.of(inst)
        lane, vectors = gen.below(count), gen.fresh_ids(2)
        gen.vector_type(inst.type, count)
        for operand, vector in zip(map(gen.defs.__getitem__, inst.args), vectors, strict=True):
            parts = values_of_type(gen, inst, operand.type, count)
            parts[lane] = operand.id
            gen.need(CompositeConstruct(gen.vector_type(operand.type, count), parts, before, vector))
        gen.take(cls(inst.id, vectors[0], vectors[1], gen.fresh(), lane))


def _may_wrap(state: State, inst: Inst) -> bool:
    return inst.op in _LANEWISE and state.defs[inst.type].op in types.SCALARS and may_have_synonym(state, inst)


def _precedes(value: Inst, site: Inst) -> bool:
    """What spirv-fuzz asks of a shuffle alone: it lets through unreachable blocks, and the site itself."""
    if value.block is site.block:
        return site.home.insts.index(value) <= site.home.insts.index(site)
    return available_before(value, site)
