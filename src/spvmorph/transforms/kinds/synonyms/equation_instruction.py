"""Instructions whose results are related to their operands by algebra."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.facts.equations import CONVERSIONS, is_well_typed
from spvmorph.transforms.kinds.synonyms.common import (
    MISPLACED,
    USES_SYNONYMS,
    used_value,
    values_defect,
    values_of_type,
)
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.decorations import decoration_at_stake
from spvmorph.transforms.vocabulary.definedness import is_defined, undefined_source
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.placement import all_available, can_insert_before, is_dead
from spvmorph.transforms.vocabulary.sites import Site
from spvmorph.transforms.vocabulary.synonymy import is_settled_float

_EDGE_VALUES = (1, -1, 2, 255, 1 << 15, (1 << 31) - 1, 1 << 31, 1 << 63)


class EquationInstruction(Step, number=39, attempts=8, opens=USES_SYNONYMS):
    """Adds an addition, subtraction, negation, conversion or bitcast, and notes what follows from it."""

    fresh_id: int = fresh(1)
    opcode: int = literal(2)
    operands: Sequence[int] = ref(3, "in_operand_id")
    before: Site = ref(4, "instruction_to_insert_before")

    def applies(self, state: State) -> bool:
        site = self.before.find(state.module)
        return (
            site is not None
            and all_available(state, self.operands, site)
            and not any(state.defs[value].op == op.Undef or state.facts.is_irrelevant(value) for value in self.operands)
            and is_well_typed(state.module, self._result_type(state), self.opcode, self.operands)
        )

    def _result_type(self, state: State) -> int:
        """The first operand's type; for a cast, the other sort of number of that size, signed if there is a choice."""
        module = state.module
        source = state.defs[self.operands[0]].type if self.operands else 0
        if self.opcode != op.Bitcast and self.opcode not in CONVERSIONS:
            return source
        width, count = types.width(module, source), types.lane_count(module, source)
        if types.lane_opcode(module, source) == op.TypeInt:
            lanes = [module.find(op.TypeFloat, 0, width)]
        else:
            lanes = [module.find(op.TypeInt, 0, width, signed) for signed in (1, 0)]
        return next(
            filter(None, [module.find(op.TypeVector, 0, lane, count) if count > 1 else lane for lane in lanes]), 0
        )

    def defect(self, state: State) -> str | None:
        if not can_insert_before(self.before.get(state.module)):
            return MISPLACED
        if not rules.is_plain(state, self._result_type(state)):
            return in_doubt(self, state)
        return values_defect(self, state, self.operands)

    def hazard(self, state: State) -> str | None:
        if is_dead(state, self.before.get(state.module)):
            return None
        if self.opcode == op.Bitcast and _may_lose_integer_bits(state, state.defs[self.operands[0]]):
            return f"%{self.operands[0]} holds an integer's bits, which a device may flush or quieten in a float"
        implications = state.facts.synonyms.implied_by(self.opcode, self.operands)
        for position in sorted({implied.cancelled for implied, _ in implications if implied.cancelled is not None}):
            if reason := _may_not_cancel(state, self.operands[position]):
                return reason
        return decoration_at_stake(state, [data[0] for _, equals in implications for data in equals])

    def apply(self, state: State) -> None:
        inst = Inst(self.opcode, self._result_type(state), self.fresh_id, [*self.operands])
        state.module.insert_before(self.before.get(state.module), inst)
        state.facts.synonyms.add_equation(self.fresh_id, self.opcode, self.operands)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        """Takes a run of steps that leads back to the value that it starts from."""
        module = gen.module
        value, site = used_value(
            gen,
            lambda value: (
                types.lane_opcode(module, value.type) in types.SCALARS and rules.is_plain(gen.state, value.type)
            ),
        )
        before, lane, x = Site.of(site), types.lane_opcode(module, value.type), value.id

        def emit(opcode: int, *operands: int) -> int:
            # spirv-fuzz does not always follow one implication on to another, and could then not replay the log.
            if (
                not gen.freedom.own_kinds
                and len({it.label for it, _ in gen.facts.synonyms.implied_by(opcode, operands)}) > 1
            ):
                raise NoSiteError
            step = cls(gen.fresh(), opcode, operands, before)
            gen.need(step)
            return step.fresh_id

        if lane == op.TypeBool:
            emit(op.LogicalNot, emit(op.LogicalNot, x))
        elif lane == op.TypeFloat:
            _declare_counterpart(gen, value.type)
            emit(op.Bitcast, emit(op.Bitcast, x))
        elif (draw := gen.below(10)) == 0:
            emit(op.SNegate, emit(op.SNegate, x))
        elif draw == 1:
            _declare_counterpart(gen, value.type)
            emit(gen.pick((*CONVERSIONS, op.Bitcast)), x)
        else:
            _cancel(gen, emit, x, _defined_integer(gen, site, value.type))


def _cancel(gen: Builder, emit: Callable[..., int], x: int, c: int) -> None:
    """Mix `c` into `x`, and take it out again."""
    match gen.below(8):
        case 0 | 1 | 2:
            emit(op.ISub, emit(op.IAdd, *gen.shuffled([x, c])), c)
        case 3 | 4:
            emit(op.IAdd, *gen.shuffled([emit(op.ISub, x, c), c]))
        case 5:
            emit(op.ISub, c, emit(op.ISub, c, x))
        case 6:
            emit(op.SNegate, emit(op.ISub, emit(op.ISub, c, x), c))
        case _:
            emit(op.SNegate, emit(op.ISub, c, emit(op.IAdd, c, x)))


def _may_not_cancel(state: State, value: int) -> str | None:
    if undefined_source(state, value):
        return f"%{value} may be undefined, and then does not cancel itself"
    if _shares_bits_with(state, state.defs[value], op.TypeFloat):
        return f"%{value} holds a float's bits, which its synonyms may have rounded otherwise"
    return decoration_at_stake(state, [value])


def _may_lose_integer_bits(state: State, value: Inst) -> bool:
    """Whether the value is a float that may have been cast from an integer. Small integers are denormals."""
    is_float = types.lane_opcode(state.module, value.type) == op.TypeFloat
    return is_float and not is_settled_float(state.module, value) and _shares_bits_with(state, value, op.TypeInt)


def _shares_bits_with(state: State, value: Inst, type_opcode: int) -> bool:
    """Whether any lane has a synonym of that sort of type."""
    synonyms, count = state.facts.synonyms, types.lane_count(state.module, value.type)
    lanes = [(value.id, lane) for lane in range(count)] if count > 1 else [(value.id,)]
    return any(type_opcode in synonyms.sorts_of(lane) for lane in lanes)


def _declare_counterpart(gen: Builder, type_id: int) -> None:
    width = types.width(gen.module, type_id)
    is_integer = types.lane_opcode(gen.module, type_id) == op.TypeInt
    if not rules.allows_number(gen.state, op.TypeFloat if is_integer else op.TypeInt, width):
        raise NoSiteError
    lane = gen.float_type(width) if is_integer else gen.int_type(width, signed=True)
    gen.vector_type(lane, types.lane_count(gen.module, type_id))


def _defined_integer(gen: Builder, site: Inst, type_id: int) -> int:
    if gen.chance():
        for value in values_of_type(gen, site, type_id, 3):
            if not gen.facts.is_irrelevant(value) and is_defined(gen.state, gen.defs[value]):
                return value
    return gen.splat(type_id, gen.pick(_EDGE_VALUES))
