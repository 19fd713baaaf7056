"""Roots, powers and angles, with the bounds of Vulkan's "Precision of GLSL.std.450 Instructions".

Outside a function's domain the result is free. Bounds in units of the last place are doubled, as a margin.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from spvmorph.interpret.numbers.floats import PRECISION, Bounded, add, divide, multiply, negate, subtract
from spvmorph.interpret.values import (
    Numbers,
    Operation,
    Scalar,
    central,
    choose,
    error_of,
    free_where,
    loose,
    origin_of,
    tracked,
)

# Vulkan bounds sines only up to pi. Up to here we allow what reducing the angle in the type's precision loses.
_WIDEST_ANGLE = 1024


def _rounded(like: Numbers, true: Numbers, error: Numbers, ulps: Numbers) -> Bounded:
    """`true` is a double, and `error` what the operands' errors make of it."""
    result, precision = like.dtype.type(true), PRECISION[like.itemsize]
    return result, error + (abs(result) + error) * (2 * ulps * precision.library_ulp) + precision.tiny


def _root_rule(x: Numbers, ex: Numbers, never_negative: bool = False) -> Bounded:
    wide = np.float64(x)
    true, least = np.sqrt(wide), np.maximum(wide - ex, 0) if never_negative else wide - ex
    return _rounded(x, true, np.maximum(np.sqrt(wide + ex) - true, true - np.sqrt(least)), 4.5)


def _inverse_root_rule(x: Numbers, ex: Numbers) -> Bounded:
    wide = np.float64(x)
    true = 1 / np.sqrt(wide)
    return _rounded(x, true, 1 / np.sqrt(wide - ex) - true, 2)


def _exponential(function: Callable[[Numbers], Numbers]) -> Operation:
    def rule(x: Numbers, ex: Numbers) -> Bounded:
        wide = np.float64(x)
        true = function(wide)
        return _rounded(x, true, function(wide + ex) - true, np.minimum(3 + 2 * abs(wide), 1024))

    return tracked(rule)


def _logarithm(function: Callable[[Numbers], Numbers]) -> Operation:
    def rule(x: Numbers, ex: Numbers) -> Bounded:
        wide = np.float64(x)
        true = function(wide)
        return _rounded(x, true, true - function(wide - ex) + (2**-7 if x.itemsize == 2 else 2**-20), 3)

    return tracked(rule)


def _wave(function: Callable[[Numbers], Numbers]) -> Operation:
    def rule(x: Numbers, ex: Numbers) -> Bounded:
        angle = np.float64(abs(x)) + ex
        error = ex + (2**-7 if x.itemsize == 2 else 2**-11) + angle * (4 * PRECISION[x.itemsize].library_ulp)
        return _rounded(x, function(np.float64(x)), error + free_where(~(angle <= _WIDEST_ANGLE)), 1)

    return tracked(rule)


def _angle_rule(y: Numbers, ey: Numbers, x: Numbers, ex: Numbers) -> Bounded:
    wide_y, wide_x = np.float64(y), np.float64(x)
    turn = (ex + ey) / np.hypot(wide_x, wide_y)
    may_jump = (wide_x - ex <= 0) & (abs(wide_y) <= ey)
    # Devices divide one by the other, so the range of a divisor applies.
    too_large = np.maximum(abs(wide_x), abs(wide_y)) > 1 / PRECISION[y.itemsize].tiny
    error = turn * (math.pi / 2) + free_where(may_jump | too_large | ~(turn < 1))
    return _rounded(y, np.arctan2(wide_y, wide_x), error, 5 if y.itemsize == 2 else 4096)


def _inherited(function: Callable[..., Numbers], formula: Operation) -> Operation:
    """A function whose result may be as far from the truth as the formula's."""

    def operation(*operands: Scalar) -> Scalar:
        estimate = formula(*operands)
        true = central(estimate).dtype.type(function(*[np.float64(central(each)) for each in operands]))
        return loose(true, error_of(estimate) + abs(np.float64(true) - central(estimate)), origin_of(estimate))

    return operation


def power(x: Scalar, y: Scalar) -> Scalar:
    result = _power(x, y)
    vanishes = (central(x) == 0) & (error_of(x) == 0) & (central(y) > error_of(y))
    # A device may take the logarithm of zero for that of the least normal number.
    tiny = PRECISION[central(x).itemsize].tiny
    error = choose(vanishes, (2 * tiny) ** (central(y) - error_of(y)) + tiny, error_of(result))
    return loose(central(result), error, origin_of(result))


def _leg(x: Scalar) -> Scalar:
    return root(subtract(1.0, multiply(x, x)))


root = tracked(_root_rule)
root_of_squares = tracked(lambda x, ex: _root_rule(x, ex, never_negative=True))
inverse_root = tracked(_inverse_root_rule)
exp, exp2 = _exponential(np.exp), _exponential(np.exp2)
log, log2 = _logarithm(np.log), _logarithm(np.log2)
sin, cos = _wave(np.sin), _wave(np.cos)
atan2 = tracked(_angle_rule)
atan = tracked(lambda x, ex: _angle_rule(x, ex, 1.0, 0.0))
_power = _inherited(np.power, lambda x, y: exp2(multiply(y, log2(x))))
tan = _inherited(np.tan, lambda x: divide(sin(x), cos(x)))
asin = _inherited(np.arcsin, lambda x: atan2(x, _leg(x)))
acos = _inherited(np.arccos, lambda x: atan2(_leg(x), x))
sinh = _inherited(np.sinh, lambda x: multiply(subtract(exp(x), exp(negate(x))), 0.5))
cosh = _inherited(np.cosh, lambda x: multiply(add(exp(x), exp(negate(x))), 0.5))
tanh = _inherited(np.tanh, lambda x: divide(sinh(x), cosh(x)))
asinh = _inherited(np.arcsinh, lambda x: log(add(x, root(add(multiply(x, x), 1.0)))))
acosh = _inherited(np.arccosh, lambda x: log(add(x, root(subtract(multiply(x, x), 1.0)))))
atanh = _inherited(np.arctanh, lambda x: multiply(log(divide(add(1.0, x), subtract(1.0, x))), 0.5))
