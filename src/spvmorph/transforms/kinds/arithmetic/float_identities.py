"""Expressions in two small whole floats, x and a constant k, that come within a half of x on any device.

x is from 1 to 8, and k from 1 to 4. Nothing is near an infinity, a denormal, or a step of a function that jumps,
unless it is exact there. Logs name a row by its place in the table: add rows at the end only.
"""

from __future__ import annotations

from collections.abc import Callable

from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.transforms.kinds.arithmetic.reals import Real
from spvmorph.transforms.kinds.memory import scratch

MOST_X, MOST_K = 8, 4
Identity = Callable[[Real, float], Real]


def _ordered(comparison: int, is_less: bool, x_first: bool = True) -> Identity:
    """x is the minimum where it is the lesser, and else the maximum."""

    def identity(x: Real, k: float) -> Real:
        holds = x.test(comparison, k) if x_first else x.of(k).test(comparison, x)
        least, most = x.glsl(glsl.FMin, k), x.glsl(glsl.FMax, k)
        return holds.choose(least, most) if is_less else holds.choose(most, least)

    return identity


def _clamped(comparison: int, edge: float, holds: bool) -> Identity:
    """The clamp's limits alone settle the comparison."""

    def identity(x: Real, k: float) -> Real:
        truth = x.glsl(glsl.FClamp, 1, MOST_X).test(comparison, edge)
        return truth.choose(x, x.of(-k)) if holds else truth.choose(x.of(-k), x)

    return identity


def _two_parts(number: int, x: Real, second_type: int) -> tuple[Real, Real]:
    if number in (glsl.Modf, glsl.Frexp):
        variable = scratch.new_variable(x.code, StorageClass.Function, second_type)
        first = x.glsl(number, Real(x.code, variable))
        return first, Real(x.code, x.code.emit(op.Load, second_type, variable))
    both = x.glsl(number, giving=x.code.type(op.TypeStruct, x.type, second_type))
    return both.part(0), both.part(1)


def _whole_and_fraction(number: int) -> Identity:
    def identity(x: Real, _: float) -> Real:
        fraction, whole = _two_parts(number, -x - 0.25, x.type)
        return fraction * whole * 4

    return identity


def _exponent(number: int) -> Identity:
    def identity(x: Real, _: float) -> Real:
        significand, exponent = _two_parts(number, x, x.code.type(op.TypeInt, 32, 1))
        return significand.glsl(glsl.Ldexp, exponent)

    return identity


def _packed(pack: int, unpack: int, lanes: int, sign: int) -> Identity:
    # No multiple of this lies half-way between two packed values.
    scale = sign * 3 / 64

    def identity(x: Real, k: float) -> Real:
        vector = x.vector(*[-2, 2, k * scale][: lanes - 1], x * scale)
        word = vector.glsl(pack, giving=x.code.type(op.TypeInt, 32, 0))
        return word.glsl(unpack, giving=vector.type).part(lanes - 1) / scale

    return identity


def _doubled_by_its_bits(x: Real, _: float) -> Real:
    word = x.apply(op.Bitcast, giving=x.code.type(op.TypeInt, 32, 0))
    return word.apply(op.IAdd, Real(x.code, x.code.int32(1 << 23))).apply(op.Bitcast, giving=x.type) * 0.5


def _tall(x: Real, k: float) -> Real:
    """Two columns of three, the second of which is null."""
    return x.matrix(x.vector(k, 1, x), (0, 0, 0))


ANY_WIDTH: dict[str, Identity] = {
    "ADD_SUBTRACT": lambda x, k: x + k - k,
    "SUBTRACT_FROM": lambda x, k: x.of(k) - (x.of(k) - x),
    "NEGATE_DIFFERENCE": lambda x, k: -(x.of(k) - x) + k,
    "ADD_TO_NEGATION": lambda x, k: x.of(k) - (-x + k),
    "MULTIPLY_DIVIDE": lambda x, k: x * k / k,
    "DIVIDE_MULTIPLY": lambda x, k: x.of(-k) * (-x / k),
    "DIVIDE_INTO": lambda x, k: x.of(k) / (x.of(k) / x),
    "DIVIDE_BY_ITSELF": lambda x, k: (x * k) * x / x / k,
    "NEGATE_PRODUCT": lambda x, k: -(x * -k) + x * (1 - k),
    "NEUTRAL": lambda x, _: x.of(0) - (x.of(0) / x - (x * 1 + x * 0) / 1),
    "FUSED": lambda x, k: x.glsl(glsl.Fma, k, -(x * (k - 1))),
    "MODULO": lambda x, _: (x - 16).apply(op.FMod, 16),
    "NEGATIVE_MODULO": lambda x, _: (x + 16).apply(op.FMod, -16) + 16,
    "REMAINDER": lambda x, _: -(-x - 16).apply(op.FRem, 16),
    "FLOOR_CEILING": lambda x, _: (-(-x + 0.75).glsl(glsl.Floor) - 0.75).glsl(glsl.Ceil),
    "TRUNCATE": lambda x, _: -(-x - 0.75).glsl(glsl.Trunc),
    "ROUND": lambda x, _: ((x * 2 + 0.5).glsl(glsl.RoundEven) * 0.5 - 0.25).glsl(glsl.Round),
    "FRACTION": lambda x, _: (-x + 0.25).glsl(glsl.Fract) * x * 4,
    "ABS_TIMES_SIGN": lambda x, k: (x - k).glsl(glsl.FAbs) * (x - k).glsl(glsl.FSign) + k,
    "MIN_MAX": lambda x, k: x.glsl(glsl.NMin, k) + x.of(k).glsl(glsl.NMax, x) - k,
    "CLAMP": lambda x, k: x.glsl(glsl.FClamp, 0, k) + x.glsl(glsl.NClamp, k, MOST_X) - k,
    "STEP": lambda x, k: x.of(k).glsl(glsl.Step, x) * x + x.glsl(glsl.Step, k - 0.5) * x,
    "MIX": lambda x, k: x.of(k).glsl(glsl.FMix, x.glsl(glsl.FMix, -k, 0), 1),
    "MIX_LANES": lambda x, k: x.vector(k, -k).glsl(glsl.FMix, x.vector(2, x), (0, 1)).part(1),
    "LESS": _ordered(op.FOrdLessThan, is_less=True),
    "AT_MOST": _ordered(op.FUnordLessThanEqual, is_less=True),
    "GREATER": _ordered(op.FUnordGreaterThan, is_less=True, x_first=False),
    "AT_LEAST": _ordered(op.FOrdGreaterThanEqual, is_less=False),
    "EQUAL": lambda x, k: x.test(op.FUnordEqual, k).choose(x.of(k), x),
    "NOT_EQUAL": lambda x, k: x.test(op.FOrdNotEqual, k).choose(x, x.of(k)),
    "CLAMPED_BELOW": _clamped(op.FOrdLessThan, 1, holds=False),
    "CLAMPED_AT_MOST": _clamped(op.FUnordLessThanEqual, MOST_X, holds=True),
    "CLAMPED_AT_LEAST": _clamped(op.FOrdGreaterThanEqual, 1, holds=True),
    "FINITE": lambda x, k: x.test(op.IsNan).choose(x.of(-k), x.test(op.IsInf).choose(x.of(0), x)),
    "WHOLE_PART": _whole_and_fraction(glsl.ModfStruct),
    "WHOLE_PART_STORED": _whole_and_fraction(glsl.Modf),
    "EXPONENT": _exponent(glsl.FrexpStruct),
    "EXPONENT_STORED": _exponent(glsl.Frexp),
    "ROOT": lambda x, _: (x * x).glsl(glsl.Sqrt),
    "INVERSE_ROOT": lambda x, _: (x * x).glsl(glsl.InverseSqrt) * x * x,
    "DOT": lambda x, k: x.vector(k, x, -k).apply(op.Dot, (0, 1, 0), giving=x.type),
    "DOT_WITH_NULL": lambda x, k: x.vector(x, k).apply(op.Dot, (0, 0), giving=x.type) + x,
    "SCALED": lambda x, k: x.constant(0, k, 1).apply(op.VectorTimesScalar, x).part(2),
    "DISTANCE": lambda x, k: x.vector(k, x).glsl(glsl.Distance, (k, 0), giving=x.type),
    "LENGTH": lambda x, k: (-x).glsl(glsl.Length) * x.of(k).glsl(glsl.Normalize),
    "CROSS": lambda x, k: x.vector(x, 0, k).glsl(glsl.Cross, (0, 1, 0)).part(2),
    "REFLECT": lambda x, k: x.vector(k, -x).glsl(glsl.Reflect, (0, 1)).part(1),
    "FACE_FORWARD": lambda x, k: (-x).glsl(glsl.FaceForward, k, 1),
    "TRANSPOSE": lambda x, k: _tall(x, k).apply(op.Transpose, giving=x.type_of(2, 3)).part(2, 0),
    "MATRIX_VECTOR": lambda x, k: _tall(x, k).apply(op.MatrixTimesVector, (1, k), giving=x.type_of(3)).part(2),
    "VECTOR_MATRIX": lambda x, k: (
        x.constant(-1, k, 1).apply(op.VectorTimesMatrix, _tall(x, k), giving=x.type_of(2)).part(0)
    ),
    "CONSTANT_MATRIX": lambda x, k: (
        x.matrix((0, 0), (k, 1), (0, 0)).apply(op.MatrixTimesVector, x.vector(k, x, 1), giving=x.type_of(2)).part(1)
    ),
    "MATRIX_MATRIX": lambda x, k: _tall(x, k).apply(op.MatrixTimesMatrix, x.matrix((0, 0), (1, k))).part(1, 2),
    "MATRIX_SCALAR": lambda x, k: x.matrix((k, 1), (0, 0)).apply(op.MatrixTimesScalar, x).part(0, 1),
    "OUTER_PRODUCT": lambda x, k: x.vector(k, x).apply(op.OuterProduct, (0, k, 1), giving=x.type_of(2, 3)).part(2, 1),
    "DETERMINANT": lambda x, k: x.matrix(x.vector(x, 0), (k, 1)).glsl(glsl.Determinant, giving=x.type),
    "INVERSE": lambda x, _: x.matrix((1, 0), x.vector(-x, 1)).glsl(glsl.MatrixInverse).part(1, 0),
}
# Halves are too coarse for these, and doubles have none of them.
ONLY_32_BITS: dict[str, Identity] = {
    "BINARY_LOGARITHM": lambda x, _: x.glsl(glsl.Log2).glsl(glsl.Exp2),
    "LOGARITHM": lambda x, _: x.glsl(glsl.Exp).glsl(glsl.Log),
    "POWER": lambda x, k: x.glsl(glsl.Pow, k).glsl(glsl.Pow, 1 / k),
    "ANGLE": lambda x, _: x.glsl(glsl.Radians).glsl(glsl.Degrees),
    "SINE": lambda x, _: (x / 16).glsl(glsl.Sin).glsl(glsl.Asin) * 16,
    "COSINE": lambda x, _: ((x / 8 + 1).glsl(glsl.Cos).glsl(glsl.Acos) - 1) * 8,
    "TANGENT": lambda x, k: (-x).glsl(glsl.Atan2, k).glsl(glsl.Tan) * -k,
    "HYPERBOLIC": lambda x, _: (x / 8).glsl(glsl.Sinh).glsl(glsl.Asinh).glsl(glsl.Tanh).glsl(glsl.Atanh) * 8,
    "SMOOTH_STEP": lambda x, _: x.of(0).glsl(glsl.SmoothStep, x * 2, x) * x * 2,
    "QUANTISE": lambda x, _: (x + 0.125).apply(op.QuantizeToF16),
    "BITS": _doubled_by_its_bits,
    "UNSIGNED_BYTES": _packed(glsl.PackUnorm4x8, glsl.UnpackUnorm4x8, 4, 1),
    "SIGNED_BYTES": _packed(glsl.PackSnorm4x8, glsl.UnpackSnorm4x8, 4, -1),
    "UNSIGNED_SHORTS": _packed(glsl.PackUnorm2x16, glsl.UnpackUnorm2x16, 2, 1),
    "SIGNED_SHORTS": _packed(glsl.PackSnorm2x16, glsl.UnpackSnorm2x16, 2, -1),
}
FLOAT = ANY_WIDTH | ONLY_32_BITS
