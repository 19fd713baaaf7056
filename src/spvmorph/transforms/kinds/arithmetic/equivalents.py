"""One operation, written as another that gives the same value."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.record import fresh, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.decorations import decoration_at_stake
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.placement import available_before, is_dead

# The opposite of an ordered comparison is unordered, so that a NaN gives the opposite too.
_OPPOSITES = {
    op.IEqual: op.INotEqual,
    op.SLessThan: op.SGreaterThanEqual,
    op.SGreaterThan: op.SLessThanEqual,
    op.ULessThan: op.UGreaterThanEqual,
    op.UGreaterThan: op.ULessThanEqual,
    op.FOrdEqual: op.FUnordNotEqual,
    op.FOrdNotEqual: op.FUnordEqual,
    op.FOrdLessThan: op.FUnordGreaterThanEqual,
    op.FOrdLessThanEqual: op.FUnordGreaterThan,
    op.FOrdGreaterThan: op.FUnordLessThanEqual,
    op.FOrdGreaterThanEqual: op.FUnordLessThan,
}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
# By the plain opcode and the signedness of its type.
_EXTENDED = {
    (op.IAdd, 0): op.IAddCarry,
    (op.ISub, 0): op.ISubBorrow,
    (op.IMul, 0): op.UMulExtended,
    (op.IMul, 1): op.SMulExtended,
}


class InvertComparisonOperator(Step, number=53, attempts=8):
    """Uses the opposite comparison, then negates it."""

    operator_id: int = ref(1)
    fresh_id: int = fresh(2)

    def applies(self, state: State) -> bool:
        return types.opcode_of(state.module, self.operator_id) in _OPPOSITES

    def hazard(self, state: State) -> str | None:
        return decoration_at_stake(state, [self.operator_id])

    def apply(self, state: State) -> None:
        inst = state.defs[self.operator_id]
        state.module.insert_before(inst, Inst(_OPPOSITES[inst.op], inst.type, self.fresh_id, inst.args[:]))
        state.module.rewrite(inst, op.LogicalNot, [self.fresh_id])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls(gen.instruction(_OPPOSITES).id, gen.fresh()))


def _extended_form(state: State, inst: Inst) -> int:
    lane = state.defs.get(types.lane_type(state.module, inst.type))
    if lane is None or lane.op != op.TypeInt or (inst.op, lane.args[1]) not in _EXTENDED:
        return 0
    return _EXTENDED[inst.op, lane.args[1]] if all(state.defs[arg].type == inst.type for arg in inst.args) else 0


class ReplaceAddSubMulWithCarryingExtended(Step, number=66, attempts=8, opens=("composite_extract",)):
    """Uses the form with a carry, a borrow or a high half, and takes the low half."""

    struct_fresh_id: int = fresh(1)
    result_id: int = ref(2)

    def _pair_type(self, state: State) -> int:
        half = state.defs[self.result_id].type
        return state.module.find(op.TypeStruct, 0, half, half)

    def applies(self, state: State) -> bool:
        inst = state.defs.get(self.result_id)
        return inst is not None and _extended_form(state, inst) != 0 and self._pair_type(state) != 0

    def defect(self, state: State) -> str | None:
        return None if rules.is_plain(state, self._pair_type(state)) else in_doubt(self, state)

    def hazard(self, state: State) -> str | None:
        return decoration_at_stake(state, [self.result_id])

    def apply(self, state: State) -> None:
        inst = state.defs[self.result_id]
        extended = Inst(_extended_form(state, inst), self._pair_type(state), self.struct_fresh_id, inst.args[:])
        state.module.insert_before(inst, extended)
        state.module.rewrite(inst, op.CompositeExtract, [self.struct_fresh_id, 0])
        state.module.strip_remarks(inst.id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state, by_opcode = gen.state, gen.module.by_opcode
        pool = by_opcode[gen.instruction((op.IAdd, op.ISub, op.IMul)).op]
        # Shading languages have these forms for 32 bits only.
        inst = gen.pick_where(
            pool, lambda inst: _extended_form(state, inst) and types.width(gen.module, inst.type) == 32
        )
        if not gen.avoids(Construct.EXTENDED_ARITHMETIC):
            gen.struct_type([inst.type, inst.type])
            gen.take(cls(gen.fresh(), inst.id))


def _indexes_vector(state: State, inst: Inst) -> bool:
    if inst.op not in (op.CompositeExtract, op.CompositeInsert):
        return False
    composite = state.defs[inst.args[inst.op == op.CompositeInsert]]
    return state.defs[composite.type].op == op.TypeVector


class MakeVectorOperationDynamic(
    Step, number=65, attempts=8, opens=("obfuscate_constants",), needs=("composite_extract", "composite_insert")
):
    """Gives the lane of a vector extract or insert as an id, not a literal."""

    result_id: int = ref(1, "instruction_result_id")
    index_id: int = ref(2, "constant_index_id")

    def applies(self, state: State) -> bool:
        inst, index_type = state.defs.get(self.result_id), types.type_of(state.module, self.index_id)
        return (
            inst is not None
            and _indexes_vector(state, inst)
            and types.opcode_of(state.module, index_type) == op.TypeInt
        )

    def defect(self, state: State) -> str | None:
        inst, index = state.defs[self.result_id], state.defs[self.index_id]
        if index.op == op.Function or not available_before(index, inst):
            return f"the index %{index.id} is not available there"
        return None if rules.is_plain(state, inst.type) and rules.is_plain(state, index.type) else in_doubt(self, state)

    def hazard(self, state: State) -> str | None:
        inst = state.defs[self.result_id]
        if is_dead(state, inst):
            return None
        if types.constant_bits(state.module, self.index_id) != inst.args[-1]:
            return f"%{self.index_id} is not the constant {inst.args[-1]}"
        if state.facts.is_irrelevant(self.index_id):
            return f"%{self.index_id} is irrelevant, so a later step may pick another lane"
        return None

    def apply(self, state: State) -> None:
        inst = state.defs[self.result_id]
        opcode = op.VectorExtractDynamic if inst.op == op.CompositeExtract else op.VectorInsertDynamic
        state.module.rewrite(inst, opcode, [*reversed(inst.args[:-1]), self.index_id])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        pool = gen.module.by_opcode[gen.instruction((op.CompositeExtract, op.CompositeInsert)).op]
        inst = gen.pick_where(pool, lambda inst: _indexes_vector(gen.state, inst))
        gen.take(cls(inst.id, gen.int32(inst.args[-1], gen.chance())))
