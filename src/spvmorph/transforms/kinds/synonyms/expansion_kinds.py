"""Computing a result again, one bit or one lane at a time."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.synonyms.add_synonym import BITWISE_OR, BITWISE_XOR, add_synonym
from spvmorph.transforms.kinds.synonyms.common import USES_SYNONYMS, used_value
from spvmorph.transforms.record import fresh, ref
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.constants import find_int32
from spvmorph.transforms.vocabulary.decorations import decoration_at_stake
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.synonymy import may_have_synonym

_BITWISE = (op.BitwiseOr, op.BitwiseXor, op.BitwiseAnd, op.Not)
_REDUCTIONS = {op.Any: op.LogicalOr, op.All: op.LogicalAnd}
# An expansion adds 127 instructions, 32 of them new sites for itself. This allows a module about three.
_MAX_BIT_INSERTS = 80


class AddBitInstructionSynonym(Step, number=77, attempts=1, opens=USES_SYNONYMS, share=0.15):
    """Recomputes an and, or, xor or not, one bit at a time."""

    operation: int = ref(1, "instruction_result_id")
    new_ids: Sequence[int] = fresh(2, "fresh_ids")

    def applies(self, state: State) -> bool:
        inst = state.defs.get(self.operation)
        return (
            inst is not None
            and _is_scalar_bitwise(state, inst)
            and len(self.new_ids) == _ids_for_bits(state, inst)
            and all(find_int32(state, offset) for offset in range(types.width(state.module, inst.type)))
        )

    def defect(self, state: State) -> str | None:
        # Vulkan has bit fields of 32-bit integers only.
        is_word = types.width(state.module, state.defs[self.operation].type) == 32
        return None if is_word else in_doubt(self, state)

    def hazard(self, state: State) -> str | None:
        inst = state.defs[self.operation]
        if state.facts.is_irrelevant(inst.id):
            return None
        return _irrelevant_operand(state, inst) or decoration_at_stake(state, [inst.id])

    def apply(self, state: State) -> None:
        inst = state.defs[self.operation]
        offsets = [find_int32(state, offset) for offset in range(types.width(state.module, inst.type))]
        code, one = _Expansion(inst, self.new_ids), offsets[1]
        result, *higher_bits = [
            code.add(inst.op, *[code.add(op.BitFieldUExtract, operand, offset, one) for operand in inst.args])
            for offset in offsets
        ]
        for bit, offset in zip(higher_bits, offsets[1:], strict=True):
            result = code.add(op.BitFieldInsert, result, bit, offset, one)
        state.module.insert_before(inst, *code.insts)
        state.facts.synonyms.add((inst.id,), (result,))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state, module = gen.state, gen.module
        if len(module.by_opcode[op.BitFieldInsert]) > _MAX_BIT_INSERTS:
            return
        words = module.find(op.TypeInt, 0, 32, 0), module.find(op.TypeInt, 0, 32, 1)
        try:
            inst = gen.pick_where(
                [gen.instruction(_BITWISE) for _ in range(4)],
                lambda inst: (
                    inst.type in words
                    and _is_scalar_bitwise(state, inst)
                    and _is_worth_expanding(state, inst)
                    and gen.defs[inst.args[0]].op != op.BitFieldUExtract
                ),
            )
        except NoSiteError:
            value, site = used_value(gen, lambda value: value.type in words)
            inst = gen.defs[add_synonym(gen, value, site, gen.pick((BITWISE_OR, BITWISE_XOR)))]
        for offset in range(32):
            gen.int32(offset)
        gen.take(cls(inst.id, gen.fresh_ids(_ids_for_bits(state, inst))))


class ExpandVectorReduction(Step, number=85, attempts=2, opens=USES_SYNONYMS):
    """Recomputes an OpAny or OpAll, one lane at a time."""

    operation: int = ref(1, "instruction_result_id")
    new_ids: Sequence[int] = fresh(2, "fresh_ids")

    def applies(self, state: State) -> bool:
        inst = state.defs.get(self.operation)
        return inst is not None and inst.op in _REDUCTIONS and len(self.new_ids) == 2 * _lanes_read(state, inst) - 1

    def hazard(self, state: State) -> str | None:
        inst = state.defs[self.operation]
        return _irrelevant_operand(state, inst) if may_have_synonym(state, inst) else None

    def apply(self, state: State) -> None:
        inst = state.defs[self.operation]
        code, opcode = _Expansion(inst, self.new_ids), _REDUCTIONS[inst.op]
        lanes = [code.add(op.CompositeExtract, inst.args[0], lane) for lane in range(_lanes_read(state, inst))]
        result = code.add(opcode, lanes[0], lanes[1])
        for lane in lanes[2:]:
            result = code.add(opcode, lane, result)
        state.module.insert_before(inst, *code.insts)
        if may_have_synonym(state, inst):
            state.facts.synonyms.add((inst.id,), (result,))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        inst = gen.instruction(_REDUCTIONS)
        if _is_worth_expanding(gen.state, inst) and len(gen.facts.synonyms.of((inst.id,))) < 4:
            gen.take(cls(inst.id, gen.fresh_ids(2 * _lanes_read(gen.state, inst) - 1)))


class _Expansion:
    """New instructions, all of the type of the one that they spell out."""

    def __init__(self, original: Inst, new_ids: Sequence[int]) -> None:
        self._type = original.type
        self._new_ids = new_ids
        self.insts: list[Inst] = []

    def add(self, opcode: int, *args: int) -> int:
        self.insts.append(Inst(opcode, self._type, self._new_ids[len(self.insts)], [*args]))
        return self.insts[-1].id


def _is_scalar_bitwise(state: State, inst: Inst) -> bool:
    return (
        inst.op in _BITWISE
        and state.defs[inst.type].op == op.TypeInt
        and all(state.defs[operand].type == inst.type for operand in inst.args)
    )


def _ids_for_bits(state: State, inst: Inst) -> int:
    return (len(inst.args) + 2) * types.width(state.module, inst.type) - 1


def _lanes_read(state: State, inst: Inst) -> int:
    return types.lane_count(state.module, state.defs[inst.args[0]].type)


def _irrelevant_operand(state: State, inst: Inst) -> str | None:
    for operand in filter(state.facts.is_irrelevant, inst.args):
        return f"%{operand} is irrelevant, so a later step may change it in one computation and not in the other"
    return None


def _is_worth_expanding(state: State, inst: Inst) -> bool:
    return may_have_synonym(state, inst) and not _irrelevant_operand(state, inst)
