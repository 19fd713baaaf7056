"""Operations that are undefined for some operands, and the bounds within which they are not.

Donation puts a guard on each operand that may be out of bounds. The hazard of add_function looks for the same guards.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import DYNAMIC_LANES, SHIFTS
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import effects

Bounds = tuple[float, float]


class Demand(NamedTuple):
    """The operand at `position` must lie within these bounds, in every lane. Integers count as unsigned."""

    position: int
    low: float
    high: float


_FINITE, _POSITIVE, _NOT_NEGATIVE, _NOT_POSITIVE = (-1e30, 1e30), (1e-30, 1e30), (0, 1e30), (-1e30, 0)
# The bounds of each argument in turn.
_GLSL_DOMAINS: dict[int, list[Bounds]] = {
    glsl.Sqrt: [_NOT_NEGATIVE], glsl.InverseSqrt: [_POSITIVE], glsl.Log: [_POSITIVE], glsl.Log2: [_POSITIVE],
    glsl.Pow: [_POSITIVE], glsl.Normalize: [_POSITIVE], glsl.Asin: [(-1, 1)], glsl.Acos: [(-1, 1)],
    glsl.Acosh: [(1, 1e30)], glsl.Atanh: [(-0.875, 0.875)], glsl.Atan2: [_POSITIVE], glsl.FrexpStruct: [_FINITE],
    glsl.Ldexp: [(-256, 256), (0, 7)],
}  # fmt: skip
# Two arguments that must be in order: the position of the first, and bounds that would make sure of it.
_GLSL_ORDERS: dict[int, tuple[int, Bounds, Bounds]] = {
    glsl.FClamp: (3, _NOT_POSITIVE, _NOT_NEGATIVE), glsl.NClamp: (3, _NOT_POSITIVE, _NOT_NEGATIVE),
    glsl.UClamp: (3, (0, 1), (1, 127)), glsl.SClamp: (3, (0, 1), (1, 127)),
    glsl.SmoothStep: (2, _NOT_POSITIVE, _POSITIVE),
}  # fmt: skip
_FLOAT_DIVISIONS = (op.FDiv, op.FRem, op.FMod)
_BIT_FIELDS = (op.BitFieldInsert, op.BitFieldSExtract, op.BitFieldUExtract)
PARTIAL = effects.INTEGER_DIVISIONS.union(
    SHIFTS, _FLOAT_DIVISIONS, _BIT_FIELDS, DYNAMIC_LANES, (op.ConvertFToS, op.ConvertFToU, op.ExtInst)
)


class Domains:
    """`local` defines the ids of a function that is not in the module yet."""

    def __init__(self, state: State, local: Mapping[int, Inst]) -> None:
        self._state, self._module, self._local = state, state.module, local

    def definition(self, value: int) -> Inst:
        return self._local.get(value) or self._module.defs[value]

    def unmet(self, inst: Inst) -> list[Demand]:
        """The demands of an instruction in `PARTIAL` that its operands are not seen to meet."""
        return [demand for demand in self._demands(inst) if not self._meets(inst.args[demand.position], demand)]

    def _demands(self, inst: Inst) -> list[Demand]:
        opcode, args = inst.op, inst.args
        width, last = types.width(self._module, inst.type), len(args) - 1
        most = (1 << width) - 1
        if opcode in (op.UDiv, op.UMod):
            return [Demand(1, 1, most)]
        if opcode in effects.INTEGER_DIVISIONS:
            # Vulkan leaves the remainder of a negative number undefined.
            return [Demand(1, 1, most // 2)] + [Demand(0, 0, most // 2)] * (opcode != op.SDiv)
        if opcode in SHIFTS:
            return [Demand(1, 0, width - 1)]
        if opcode in _FLOAT_DIVISIONS:
            return [] if self._bounds(args[1])[1] < 0 else [Demand(1, *_POSITIVE)]
        if opcode in _BIT_FIELDS:
            fits = self._bounds(args[-2])[1] + self._bounds(args[-1])[1] <= width
            return [] if fits else [Demand(last - 1, 0, width // 2), Demand(last, 0, width // 2)]
        if opcode in DYNAMIC_LANES:
            return [Demand(last, 0, types.lane_count(self._module, self.definition(args[0]).type) - 1)]
        if opcode in (op.ConvertFToS, op.ConvertFToU):
            return [Demand(0, -(most // 2), most // 2) if opcode == op.ConvertFToS else Demand(0, 0, most)]
        number = effects.glsl_instruction(self._module, inst)
        if number not in _GLSL_ORDERS:
            return [Demand(at, *bounds) for at, bounds in enumerate(_GLSL_DOMAINS.get(number, ()), 2)]
        at, lower, upper = _GLSL_ORDERS[number]
        low, high = self._bounds(args[at + 1])
        is_ordered = self._bounds(args[at])[1] < low and (number != glsl.SClamp or high <= most // 2)
        return [] if is_ordered else [Demand(at, *lower), Demand(at + 1, *upper)]

    def _meets(self, value: int, demand: Demand) -> bool:
        low, high = self._bounds(value)
        return demand.low <= low and high <= demand.high

    def _bounds(self, value: int) -> Bounds:
        """Of a firm constant, of `NClamp(x, low, high)`, or of `x & mask` and `... | 1` with firm constants."""
        module, inst = self._module, self.definition(value)
        if constant := self._constant_bounds(inst):
            return constant
        if effects.glsl_instruction(module, inst) == glsl.NClamp:
            low, high = (self._constant_bounds(self.definition(bound)) for bound in inst.args[3:])
            return (low[0], high[1]) if low and high else (-inf, inf)
        if types.lane_opcode(module, inst.type) != op.TypeInt:
            return -inf, inf
        least, most = 0, (1 << types.width(module, inst.type)) - 1
        if inst.op == op.BitwiseOr and self._constant_bounds(self.definition(inst.args[1])) == (1, 1):
            least, inst = 1, self.definition(inst.args[0])
        if inst.op == op.BitwiseAnd and (mask := self._constant_bounds(self.definition(inst.args[1]))):
            most = int(mask[1])
        return least, most | least

    def _constant_bounds(self, inst: Inst) -> Bounds | None:
        module = self._module
        lanes = types.constant_lanes(inst)
        numbers: list[float] = []
        for lane in lanes:
            bits = types.constant_bits(module, lane)
            if bits is None or self._state.facts.is_irrelevant(lane) or self._state.facts.is_irrelevant(inst.id):
                return None
            number_type = module.defs[module.defs[lane].type]
            width = number_type.args[0]
            if number_type.op == op.TypeInt:
                numbers.append(bits)
            elif width in types.FLOAT_FORMATS:
                numbers.append(types.float_value(bits, width))
        return (min(numbers), max(numbers)) if numbers and all(-inf < number < inf for number in numbers) else None
