"""Operations whose precision Vulkan gives by a formula. Vectors are tuples, and matrices tuples of columns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations, permutations

import numpy as np

from spvmorph.interpret.numbers.elementary import inverse_root, root, root_of_squares
from spvmorph.interpret.numbers.floats import (
    PRECISION,
    add,
    divide,
    floor,
    less,
    maximum,
    minimum,
    multiply,
    negate,
    subtract,
    truncate,
)
from spvmorph.interpret.values import (
    Loose,
    Operation,
    Scalar,
    blend,
    central,
    depending_on,
    error_of,
    free_where,
    loose,
    origin_of,
    widened,
)

Vector = Sequence[Scalar]
Matrix = Sequence[Vector]


def select(condition: Scalar, yes: Scalar, no: Scalar) -> Scalar:
    test = central(condition)
    chosen = blend(test, yes, no) if type(test) is np.ndarray else yes if test else no
    return depending_on(chosen, [condition]) if type(condition) is Loose and yes is not no else chosen


def fused(x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    return add(multiply(x, y), z)


def fraction(x: Scalar) -> Scalar:
    return subtract(x, floor(x))


def signed_fraction(x: Scalar) -> Scalar:
    return subtract(x, truncate(x))


def modulo(x: Scalar, y: Scalar) -> Scalar:
    return subtract(x, multiply(y, floor(divide(x, y))))


def remainder(x: Scalar, y: Scalar) -> Scalar:
    return subtract(x, multiply(y, truncate(divide(x, y))))


def scaling(factor: float) -> Operation:
    """Multiplying by a constant that has itself been rounded."""

    def scale(x: Scalar) -> Scalar:
        value = central(x)
        return multiply(x, Loose(value.dtype.type(factor), factor * PRECISION[value.itemsize].ulp))

    return scale


radians = scaling(math.pi / 180)
degrees = scaling(180 / math.pi)


def clamp(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    crossed = less(high, low)
    return widened(minimum(maximum(x, low), high), free_where(central(crossed)) + error_of(crossed))


def mix(x: Scalar, y: Scalar, share: Scalar) -> Scalar:
    """Compilers use either form, so the result must hold both."""
    first = fused(x, subtract(1.0, share), multiply(y, share))
    second = fused(subtract(y, x), share, x)
    apart = abs(np.float64(central(first)) - central(second))
    return loose(central(first), np.maximum(error_of(first), error_of(second) + apart), origin_of(first))


def step(edge: Scalar, x: Scalar) -> Scalar:
    below, number = less(x, edge), central(x).dtype.type
    error = (error_of(below) != 0) + (error_of(edge) + error_of(x)) * 0.0
    return loose(number(~central(below)), error, origin_of(below))


def smooth_step(low: Scalar, high: Scalar, x: Scalar) -> Scalar:
    t = minimum(maximum(divide(subtract(x, low), subtract(high, low)), 0.0), 1.0)
    result = multiply(multiply(t, t), subtract(3.0, multiply(t, 2.0)))
    return widened(result, free_where(central(low) >= central(high)))


def dot(x: Vector, y: Vector) -> Scalar:
    return reduce(add, map(multiply, x, y))


def scaled(x: Vector, factor: Scalar) -> Vector:
    return tuple([multiply(each, factor) for each in x])


def length(x: Vector) -> Scalar:
    return root_of_squares(dot(x, x))


def distance(x: Vector, y: Vector) -> Scalar:
    return length([*map(subtract, x, y)])


def normalise(x: Vector) -> Vector:
    # Dividing by the length is as common as the formula, and rounds more.
    factor = inverse_root(dot(x, x))
    value = central(factor)
    return scaled(x, widened(factor, abs(value) * (6 * PRECISION[value.itemsize].library_ulp)))


def cross(x: Vector, y: Vector) -> Vector:
    return [subtract(multiply(x[i], y[j]), multiply(y[i], x[j])) for i, j in ((1, 2), (2, 0), (0, 1))]


def face_forward(normal: Vector, incident: Vector, reference: Vector) -> Vector:
    facing = less(dot(reference, incident), 0.0)
    return [select(facing, each, negate(each)) for each in normal]


def reflect(incident: Vector, normal: Vector) -> Vector:
    return [*map(subtract, incident, scaled(normal, multiply(dot(normal, incident), 2.0)))]


def refract(incident: Vector, normal: Vector, eta: Scalar) -> Vector:
    cosine = dot(normal, incident)
    k = subtract(1.0, multiply(multiply(eta, eta), subtract(1.0, multiply(cosine, cosine))))
    bent = map(subtract, scaled(incident, eta), scaled(normal, fused(eta, cosine, root(k))))
    reflected, zero = less(k, 0.0), central(k).dtype.type(0)
    return [select(reflected, zero, each) for each in bent]


def transform(matrix: Matrix, vector: Vector) -> Vector:
    return [dot(row, vector) for row in zip(*matrix, strict=True)]


def determinant(matrix: Matrix) -> Scalar:
    """Every product of the full expansion is formed, since devices group them in different ways."""
    products = []
    for rows in permutations(range(len(matrix))):
        product = reduce(multiply, [column[row] for column, row in zip(matrix, rows, strict=True)])
        inversions = sum(first > second for first, second in combinations(rows, 2))
        products.append(negate(product) if inversions % 2 else product)
    return reduce(add, products)


def inverse(matrix: Matrix) -> Matrix:
    order, whole = range(len(matrix)), determinant(matrix)
    return [[divide(_cofactor(matrix, row, column), whole) for row in order] for column in order]


def _cofactor(matrix: Matrix, column: int, row: int) -> Scalar:
    minor = determinant([[*each[:row], *each[row + 1 :]] for at, each in enumerate(matrix) if at != column])
    return negate(minor) if (column + row) % 2 else minor
