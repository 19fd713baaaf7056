"""Basic float arithmetic. Each rule takes a value and an error for each operand, and gives those of the result.

Vulkan fixes no rounding mode, and lets compilers fuse and regroup. So an operation is exact only if it does not
round at all. If it does, it is charged two units in the last place: one for the mode, and one as a margin.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spvmorph.interpret.values import (
    Loose,
    Numbers,
    Operation,
    Scalar,
    anywhere,
    central,
    choose,
    error_of,
    everywhere,
    free_where,
    origin_of,
    terms_of,
    tracked,
)

Bounded = tuple[Numbers, Numbers]
# Compilers regroup only code that they have unrolled, so no more additions than this at once.
_MOST_ADDITIONS = 1024
# Arithmetic outside shaders, such as interpolation, is good to about 1 part in 100,000. This has a margin of two.
FIXED_FUNCTION_ERROR = 2e-5


class Precision(NamedTuple):
    # A unit in the last place, at most, relative to the number.
    ulp: np.float64
    # The least normal number. Anything smaller may be flushed to zero.
    tiny: np.float64
    # The least number whose unit in the last place is normal.
    coarse: float
    # The unit for operations that are not correctly rounded: doubles need be no better than floats.
    library_ulp: np.float64


def _precision(size: int) -> Precision:
    limits = np.finfo(f"f{size}")
    ulp, tiny = np.float64(limits.eps), np.float64(limits.smallest_normal)
    return Precision(ulp, tiny, float(tiny / ulp), max(ulp, np.float64(2**-23)))


# By size in bytes.
PRECISION = {size: _precision(size) for size in (2, 4, 8)}


def abnormality(x: Numbers) -> Numbers:
    """The error of merely using a float: a denormal may be flushed, and compilers may assume that all are finite."""
    size, tiny = abs(x), PRECISION[x.itemsize].tiny
    if everywhere(((size >= tiny) & (size < np.inf)) | (size == 0)):
        return 0.0
    return free_where(~(size < np.inf)) + ((size < tiny) & (size > 0)) * tiny


def admitted(scalar: Scalar) -> Scalar:
    """A float from outside arithmetic, such as a constant or a word of a buffer."""
    value = central(scalar)
    if not anywhere(error := abnormality(value)):
        return scalar
    bits = None if type(scalar) is Loose else value.view(f"u{value.itemsize}")
    return Loose(value, error + error_of(scalar), origin_of(scalar), bits)


def add(first: Scalar, second: Scalar) -> Scalar:
    """Added in any order, a sum is off by at most a unit of its terms' total size for each addition."""
    x, y, ex, ey = central(first), central(second), error_of(first), error_of(second)
    (count_x, size_x), (count_y, size_y) = terms_of(first), terms_of(second)
    result, error, size, count = x + y, ex + ey, size_x + size_y, count_x + count_y + 1
    if anywhere(count > _MOST_ADDITIONS):
        count = np.minimum(count, _MOST_ADDITIONS)
    ulp, tiny, coarse, _ = PRECISION[result.itemsize]
    rounds = error != 0
    if not everywhere(rounds):
        # Both must lie on a grid with bits to spare, so that the sum is exact however a compiler regroups it.
        big = size * 4 + coarse
        off_grid = (big + x - big != x) | (big + y - big != y)
        if anywhere(off_grid):
            rounds = rounds | (off_grid & (size_x != 0) & (size_y != 0))
    if anywhere(rounds):
        charge = size * (ulp * (count + 1)) + tiny
        for own_error, own_count, own_size in ((ex, count_x, size_x), (ey, count_y, size_y)):
            if anywhere(own_count):
                charge = charge - (own_error != 0) * (ulp * own_count) * own_size
        error = error + rounds * charge
    return Loose(result, error, origin_of(first, second), terms=(count, size))


def negate(x: Scalar) -> Scalar:
    return Loose(-x.value, x.error, x.origin, terms=x.terms) if type(x) is Loose else -x


def subtract(x: Scalar, y: Scalar) -> Scalar:
    return add(x, negate(y))


def multiply(x: Scalar, y: Scalar) -> Scalar:
    product = _product(x, y)
    for factor, other in ((x, central(y)), (y, central(x))):
        if type(factor) is Loose and factor.terms and type(other) is not np.ndarray:
            # A compiler drops a factor of one, and may multiply another constant into the last terms.
            value, error, (count, size) = central(product), error_of(product), factor.terms
            count, size = count if abs(other) == 1 else 1, size * abs(other)
            if anywhere(error):
                error = error + (error != 0) * PRECISION[value.itemsize].ulp * size
            return Loose(value, error, origin_of(product), terms=(count, size))
    return product


def _multiply_rule(x: Numbers, ex: Numbers, y: Numbers, ey: Numbers) -> Bounded:
    result = x * y
    ulp, tiny, _, _ = PRECISION[result.itemsize]
    size, error = abs(result), 0.0
    if type(ex) is not float or type(ey) is not float or ex or ey:
        error = np.float64(ex) * (abs(y) + np.float64(ey)) + np.float64(ey) * abs(x)
        if everywhere(error):
            return result, error + (size * (2 * ulp) + tiny)
    inexact = np.float64(x) * y != result if result.itemsize < 8 else ~_product_fits(x, y) | (size == np.inf)
    rounds = inexact | ((size <= tiny) & (x != 0) & (y != 0)) | (error != 0)
    return result, error + rounds * (size * (2 * ulp) + tiny) if anywhere(rounds) else 0.0


def _product_fits(x: Numbers, y: Numbers) -> Numbers:
    """Whether the product of two doubles is surely exact: one is a power of two, or both are as short as floats."""
    first, second = abs(np.frexp(x)[0]), abs(np.frexp(y)[0])
    return (first <= 0.5) | (second <= 0.5) | ((np.float32(first) == first) & (np.float32(second) == second))


def _divide_rule(x: Numbers, ex: Numbers, y: Numbers, ey: Numbers) -> Bounded:
    result = np.divide(x, y)
    _, tiny, _, ulp = PRECISION[result.itemsize]
    size, least = np.float64(abs(result)), np.float64(abs(y)) - ey
    error = (ex + size * ey) / least
    out_of_range = ~((least >= tiny) & (abs(y) + ey <= 1 / tiny))
    return result, error + (size + error) * (4 * ulp) + tiny + free_where(out_of_range)


def _maximum_rule(x: Numbers, ex: Numbers, y: Numbers, ey: Numbers) -> Bounded:
    result, slack = np.fmax(x, y), ex + ey
    if not anywhere(slack):
        return result, 0.0
    gap = np.float64(x) - y
    return result, choose(gap > slack, ex, choose(-gap > slack, ey, np.maximum(ex, ey)))


def _minimum_rule(x: Numbers, ex: Numbers, y: Numbers, ey: Numbers) -> Bounded:
    result, error = _maximum_rule(-x, ex, -y, ey)
    return -result, error


def staircase(function: Callable[[Numbers], Numbers]) -> Operation:
    """An exact function that never falls, such as floor."""

    def rule(x: Numbers, ex: Numbers) -> Bounded:
        result = function(x)
        if not anywhere(ex):
            return result, 0.0
        wide = np.float64(x)
        return result, np.maximum(function(wide + ex) - result, result - function(wide - ex)) + ex * 0

    return tracked(rule)


def comparison(test: Callable[[Numbers, Numbers], Numbers]) -> Operation:
    def rule(x: Numbers, ex: Numbers, y: Numbers, ey: Numbers) -> Bounded:
        slack = ex + ey
        if not anywhere(slack):
            return test(x, y), 0.0
        return test(x, y), free_where(~(abs(np.float64(x) - y) > slack) & (slack != 0))

    return tracked(rule)


def classification(test: Callable[[Numbers], Numbers]) -> Operation:
    """A test for NaNs or infinities, which compilers may take to be false."""
    return tracked(lambda x, ex: (test(x), free_where(~np.isfinite(abs(x) + np.float64(ex)))))


def _round_rule(x: Numbers, ex: Numbers) -> Bounded:
    """A half may go either way."""
    result, wide = np.rint(x), np.float64(x)
    return result, np.maximum(np.floor(wide + ex + 0.5) - result, result - np.ceil(wide - ex - 0.5))


_product = tracked(_multiply_rule)
divide = tracked(_divide_rule)
absolute = tracked(lambda x, ex: (abs(x), ex))
maximum = tracked(_maximum_rule)
minimum = tracked(_minimum_rule)
floor = staircase(np.floor)
ceiling = staircase(np.ceil)
truncate = staircase(np.trunc)
round_even = staircase(np.rint)
round_any = tracked(_round_rule)
sign = staircase(np.sign)
less = comparison(lambda x, y: x < y)
