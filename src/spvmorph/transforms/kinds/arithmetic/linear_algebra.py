"""Vector and matrix operations, spelt out in scalars."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import fresh, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.decorations import decoration_at_stake
from spvmorph.transforms.vocabulary.sites import Site


class _Spelling:
    """Loose instructions, in the order written. The last gives the result."""

    def __init__(self, state: State, ids: Iterator[int]) -> None:
        self._state, self._ids = state, ids
        self.insts: list[Inst] = []

    def emit(self, opcode: int, type_id: int, args: list[int]) -> Inst:
        inst = Inst(opcode, type_id, next(self._ids, 0), args)
        self.insts.append(inst)
        return inst

    def indices(self, type_id: int) -> range:
        return range(self._state.defs[type_id].args[1])

    def part_type(self, type_id: int) -> int:
        return self._state.defs[type_id].args[0]

    def part(self, composite: Inst, index: int) -> Inst:
        return self.emit(op.CompositeExtract, self.part_type(composite.type), [composite.id, index])

    def parts(self, composite: Inst) -> list[Inst]:
        return [self.part(composite, index) for index in self.indices(composite.type)]

    def times(self, left: Inst, right: Inst) -> Inst:
        return self.emit(op.FMul, left.type, [left.id, right.id])

    def total(self, terms: list[Inst]) -> Inst:
        result = self.emit(op.FAdd, terms[0].type, [terms[0].id, terms[1].id])
        for term in terms[2:]:
            result = self.emit(op.FAdd, term.type, [term.id, result.id])
        return result

    def build(self, type_id: int, part_at: Callable[[int], Inst]) -> Inst:
        return self.emit(op.CompositeConstruct, type_id, [part_at(index).id for index in self.indices(type_id)])


# Each takes the result's type, then the operands. Stored logs rest on the order in which they use ids.


def _transpose(out: _Spelling, result: int, matrix: Inst) -> Inst:
    column = out.part_type(result)
    return out.build(result, lambda row: out.build(column, lambda at: out.part(out.part(matrix, at), row)))


def _vector_times_scalar(out: _Spelling, result: int, vector: Inst, scalar: Inst) -> Inst:
    return out.build(result, lambda lane: out.times(out.part(vector, lane), scalar))


def _matrix_times_scalar(out: _Spelling, result: int, matrix: Inst, scalar: Inst) -> Inst:
    return out.build(result, lambda at: _vector_times_scalar(out, out.part_type(result), out.part(matrix, at), scalar))


def _vector_times_matrix(out: _Spelling, result: int, vector: Inst, matrix: Inst) -> Inst:
    lanes = out.parts(vector)

    def times_column(column: Inst) -> Inst:
        return out.total([out.times(lane, out.part(column, row)) for row, lane in enumerate(lanes)])

    return out.build(result, lambda at: times_column(out.part(matrix, at)))


def _matrix_times_vector(out: _Spelling, result: int, matrix: Inst, vector: Inst) -> Inst:
    pairs = list(zip(out.parts(matrix), out.parts(vector), strict=True))
    return out.build(result, lambda row: out.total([out.times(out.part(column, row), lane) for column, lane in pairs]))


def _matrix_times_matrix(out: _Spelling, result: int, left: Inst, right: Inst) -> Inst:
    def entry(row: int, column: Inst) -> Inst:
        inner = out.indices(left.type)
        return out.total([out.times(out.part(out.part(left, at), row), out.part(column, at)) for at in inner])

    def times_column(column: Inst) -> Inst:
        return out.build(out.part_type(result), lambda row: entry(row, column))

    return out.build(result, lambda at: times_column(out.part(right, at)))


def _outer_product(out: _Spelling, result: int, left: Inst, right: Inst) -> Inst:
    def scaled(factor: Inst) -> Inst:
        return out.build(left.type, lambda row: out.times(factor, out.part(left, row)))

    return out.build(result, lambda at: scaled(out.part(right, at)))


def _dot(out: _Spelling, _: int, left: Inst, right: Inst) -> Inst:
    return out.total([out.times(out.part(left, lane), out.part(right, lane)) for lane in out.indices(left.type)])


_SPELLINGS: dict[int, Callable[..., Inst]] = {
    op.Transpose: _transpose,
    op.VectorTimesScalar: _vector_times_scalar,
    op.MatrixTimesScalar: _matrix_times_scalar,
    op.VectorTimesMatrix: _vector_times_matrix,
    op.MatrixTimesVector: _matrix_times_vector,
    op.MatrixTimesMatrix: _matrix_times_matrix,
    op.OuterProduct: _outer_product,
    op.Dot: _dot,
}


def _spell(state: State, inst: Inst, ids: Iterator[int]) -> list[Inst]:
    out = _Spelling(state, ids)
    _SPELLINGS[inst.op](out, inst.type, *map(state.defs.__getitem__, inst.args))
    return out.insts


def _ids_needed(state: State, result: int) -> int:
    return len(_spell(state, state.defs[result], itertools.repeat(0))) - 1


def _can_spell(state: State, inst: Inst) -> bool:
    """Cooperative matrices, and vectors whose length is an id, cannot be."""
    return inst.op in _SPELLINGS and all(
        rules.is_plain(state, types.type_of(state.module, value)) for value in (inst.id, *inst.args)
    )


class ReplaceLinearAlgebraInstruction(
    Step, number=48, attempts=4, opens=("make_vector_operation_dynamic", "swap_commutable_operands")
):
    """Spells out a vector or matrix operation in scalars."""

    new_ids: Sequence[int] = fresh(1, "fresh_ids")
    instruction: Site = ref(2, "instruction_descriptor")

    def applies(self, state: State) -> bool:
        inst = self.instruction.find(state.module)
        return (
            inst is not None and _can_spell(state, inst) and len(self.new_ids) == state.remembered(_ids_needed, inst.id)
        )

    def hazard(self, state: State) -> str | None:
        return decoration_at_stake(state, [self.instruction.get(state.module).id])

    def apply(self, state: State) -> None:
        inst = self.instruction.get(state.module)
        *steps, last = _spell(state, inst, iter(self.new_ids))
        state.module.insert_before(inst, *steps)
        state.module.rewrite(inst, last.op, last.args)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        inst = gen.instruction(_SPELLINGS)
        if _can_spell(gen.state, inst):
            gen.take(cls(gen.fresh_ids(gen.state.remembered(_ids_needed, inst.id)), Site.of(inst)))
