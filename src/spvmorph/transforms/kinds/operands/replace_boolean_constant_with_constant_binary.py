"""True and false, spelt as comparisons."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.operands.choices import use_of_any
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.placement import before_use, is_dead
from spvmorph.transforms.vocabulary.replaceable import operand_defect
from spvmorph.transforms.vocabulary.sites import Use

_Relation = Callable[[float, float], bool]
_RELATIONS: tuple[_Relation, ...] = (operator.lt, operator.le, operator.gt, operator.ge)
_SIGNED = (op.SLessThan, op.SLessThanEqual, op.SGreaterThan, op.SGreaterThanEqual)
_UNSIGNED = (op.ULessThan, op.ULessThanEqual, op.UGreaterThan, op.UGreaterThanEqual)
_FLOAT = (
    op.FOrdLessThan, op.FOrdLessThanEqual, op.FOrdGreaterThan, op.FOrdGreaterThanEqual,
    op.FUnordLessThan, op.FUnordLessThanEqual, op.FUnordGreaterThan, op.FUnordGreaterThanEqual,
)  # fmt: skip
_MEANING = dict(zip(_SIGNED + _UNSIGNED + _FLOAT, _RELATIONS * 4, strict=True))
_LEAST_NORMAL = {32: 2.0**-126, 64: 2.0**-1022}
_TELLING_FLOATS = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 1.0 + 2.0**-23, 2.0**-126, -(2.0**127), 2.0**24)


def _comparisons(number_type: Inst) -> tuple[int, ...]:
    return _FLOAT if number_type.op == op.TypeFloat else _SIGNED if number_type.args[1] else _UNSIGNED


def _value(state: State, constant: int) -> float | None:
    """Of an OpConstant of 32 or 64 bits that is neither a NaN nor an infinity."""
    inst = state.defs.get(constant)
    if inst is None or inst.op != op.Constant or state.defs[inst.type].args[0] not in (32, 64):
        return None
    number_type, bits = state.defs[inst.type], types.constant_bits(state.module, constant) or 0
    width = number_type.args[0]
    if number_type.op == op.TypeInt:
        return types.signed(bits, width) if number_type.args[1] else bits
    value = types.float_value(bits, width)
    return value if math.isfinite(value) else None


class ReplaceBooleanConstantWithConstantBinary(
    Step, number=9, attempts=10, opens=("obfuscate_constants", "invert_comparison_operator"), needs=("add_dead_block",)
):
    """Turns a use of true or false into a comparison of two constants."""

    use: Use = ref(1, "id_use_descriptor")
    lhs_id: int = ref(2)
    rhs_id: int = ref(3)
    opcode: int = literal(4)
    fresh_id: int = fresh(5, "fresh_id_for_binary_operation")

    def applies(self, state: State) -> bool:
        user, boolean = self.use.find(state.module), types.opcode_of(state.module, self.use.value)
        if user is None or user.op == op.Variable or boolean not in (op.ConstantTrue, op.ConstantFalse):
            return False
        left, right = _value(state, self.lhs_id), _value(state, self.rhs_id)
        if left is None or right is None:
            return False
        number_type = state.defs[self.lhs_id].type
        return (
            state.defs[self.rhs_id].type == number_type
            and self.opcode in _comparisons(state.defs[number_type])
            and _MEANING[self.opcode](left, right) == (boolean == op.ConstantTrue)
        )

    def defect(self, state: State) -> str | None:
        return operand_defect(self, state, self.use.user.get(state.module), self.use.position)

    def hazard(self, state: State) -> str | None:
        module, facts = state.module, state.facts
        if facts.is_irrelevant(self.use.value) or is_dead(state, self.use.user.get(module)):
            return None
        for operand in (self.lhs_id, self.rhs_id):
            if facts.is_irrelevant(operand):
                return f"%{operand} is irrelevant, so a later step may change what the comparison gives"
            if Decoration.RelaxedPrecision in types.decorations_of(module, operand):
                return f"%{operand} may be compared at a lower precision"
        if self.opcode in _FLOAT:
            least = _LEAST_NORMAL[types.width(module, state.defs[self.lhs_id].type)]
            left, right = (_value(state, operand) or 0.0 for operand in (self.lhs_id, self.rhs_id))
            lefts, rights = ([value, 0.0] if abs(value) < least else [value] for value in (left, right))
            if len({_MEANING[self.opcode](one, other) for one in lefts for other in rights}) > 1:
                return "the comparison hangs on a denormal, which a device may flush to zero"
        return None

    def apply(self, state: State) -> None:
        user = self.use.user.get(state.module)
        comparison = Inst(self.opcode, state.defs[self.use.value].type, self.fresh_id, [self.lhs_id, self.rhs_id])
        state.module.insert_before(before_use(user, self.use.position), comparison)
        state.module.set_arg(user, self.use.position, self.fresh_id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        by_opcode = gen.module.by_opcode
        use = Use.of(*use_of_any(gen, by_opcode[op.ConstantTrue] + by_opcode[op.ConstantFalse]))
        compare_instead(gen, use, *any_two_numbers(gen))


def any_two_numbers(gen: Builder) -> tuple[int, int]:
    """Constants of one type, most of them where signed, unsigned and narrow comparisons part ways."""
    opcode = gen.pick((op.TypeInt, op.TypeInt, op.TypeFloat))
    width = 64 if gen.chance() and rules.allows_number(gen.state, opcode, 64) else 32
    if opcode == op.TypeFloat:
        number_type = gen.float_type(width)
        left, right = (types.float_bits(gen.pick(_TELLING_FLOATS), width) for _ in range(2))
    else:
        number_type = gen.int_type(width, gen.chance())
        edges = (0, 1, 2, -1, 1 << width - 1, (1 << width - 1) - 1, 1 << width // 2)
        left, right = gen.pick(edges), gen.pick(edges)
    return gen.number(number_type, left), gen.number(number_type, right)


def compare_instead(gen: Builder, use: Use, left: int, right: int) -> Inst:
    """Replace a use of true or false by any comparison of the two constants that has its value."""
    first, second, wanted = _value(gen.state, left), _value(gen.state, right), gen.defs[use.value].op == op.ConstantTrue
    if first is None or second is None:
        raise NoSiteError
    opcodes = [one for one in _comparisons(gen.defs[gen.defs[left].type]) if _MEANING[one](first, second) == wanted]
    result = gen.fresh()
    gen.need(ReplaceBooleanConstantWithConstantBinary(use, left, right, gen.pick(opcodes), result))
    return gen.defs[result]
