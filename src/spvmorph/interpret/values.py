"""Values, for all invocations (lanes) at once.

A scalar is a NumPy scalar if it is the same in all lanes, an array with an element for each lane, or a `Loose`.
A composite is a flat tuple of scalars. What a lane holds while it is not active means nothing.
A float outside a `Loose` is exact, and is zero or normal.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# NumPy's annotations cannot say "a scalar or an array", which every function here takes alike.
Numbers = Any
Scalar = Any
Value = Any
Mask = NDArray[np.bool_]
Operation = Callable[..., Scalar]
# How many additions made a sum, and the sum of its terms' sizes.
Terms = tuple[Numbers, Numbers]


class Loose:
    """A scalar with more to it than its value: inexact or undefined in some lanes, or of known descent."""

    __slots__ = ("bits", "error", "exact_in", "origin", "terms", "value")

    def __init__(
        self,
        value: Numbers,
        error: Numbers = 0.0,
        origin: Numbers = None,
        bits: Scalar = None,
        terms: Terms | None = None,
    ) -> None:
        self.value = value
        # How far a device's value may lie from ours. Infinity or NaN if it may be anything; integers know only that.
        self.error = error
        # The id that made the value undefined, and 0 in lanes where it is defined. None if it is so in all.
        self.origin = origin
        # The integer whose bits a float has, until arithmetic touches it: moves keep denormals and signs of zeros.
        self.bits = bits
        # For a float that is a sum. A compiler may regroup its terms with those that are added later.
        self.terms = terms
        # A mask under which it was found to be exact after all.
        self.exact_in: Mask | None = None


def loose(value: Numbers, error: Numbers, origin: Numbers = None) -> Scalar:
    return value if origin is None and not anywhere(error) else Loose(value, error, origin)


def anywhere(numbers: Numbers) -> bool:
    return bool(np.count_nonzero(numbers) if type(numbers) is np.ndarray else numbers)


def everywhere(numbers: Numbers) -> bool:
    return bool(np.count_nonzero(numbers) == numbers.size if type(numbers) is np.ndarray else numbers)


def choose(condition: Numbers, yes: Numbers, no: Numbers) -> Numbers:
    """Like `numpy.where`, but scalars stay scalars."""
    chosen: Numbers = np.where(condition, yes, no)
    return chosen[()]


def free_where(condition: Numbers) -> Numbers:
    """The error of a value that may be anything where `condition` is not zero."""
    return choose(condition, np.inf, 0.0) if anywhere(condition) else 0.0


def central(scalar: Scalar) -> Numbers:
    return scalar.value if type(scalar) is Loose else scalar


def error_of(scalar: Scalar) -> Numbers:
    return scalar.error if type(scalar) is Loose else 0.0


def terms_of(scalar: Scalar) -> Terms:
    return scalar.terms if type(scalar) is Loose and scalar.terms else (0, abs(central(scalar)))


def origin_of(*scalars: Scalar) -> Numbers:
    origin = None
    for scalar in scalars:
        if type(scalar) is Loose and scalar.origin is not None:
            origin = scalar.origin if origin is None else np.maximum(origin, scalar.origin)
    return origin


def widened(scalar: Scalar, error: Numbers) -> Scalar:
    return loose(central(scalar), error_of(scalar) + error, origin_of(scalar)) if anywhere(error) else scalar


def depending_on(scalar: Scalar, sources: Sequence[Scalar]) -> Scalar:
    """The scalar, but free wherever a source is not exact, and undefined wherever one is."""
    error = sum([source.error for source in sources if type(source) is Loose], 0.0)
    return loose(central(scalar), error_of(scalar) + free_where(error), origin_of(scalar, *sources))


def exactly(function: Operation, *operands: Scalar) -> Scalar:
    """Apply a function that has no rounding, and no use for an operand that is only near."""
    if Loose not in map(type, operands):
        return function(*operands)
    return depending_on(function(*map(central, operands)), operands)


def tracked(rule: Callable[..., tuple[Numbers, Numbers]]) -> Operation:
    """Make an operation of a rule, which takes the value and error of each operand and gives those of the result."""

    def operation(*operands: Scalar) -> Scalar:
        arguments: list[Numbers] = []
        undefined = False
        for operand in operands:
            if type(operand) is Loose:
                arguments += (operand.value, operand.error)
                undefined = undefined or operand.origin is not None
            else:
                arguments += (operand, 0.0)
        return loose(*rule(*arguments), origin_of(*operands) if undefined else None)

    return operation


def rearranged(scalar: Scalar, move: Callable[[Numbers], Numbers]) -> Scalar:
    """Move a scalar between lanes, with all that is known of it."""

    def moved(numbers: Numbers) -> Numbers:
        return move(numbers) if type(numbers) is np.ndarray else numbers

    if type(scalar) is Loose:
        return Loose(moved(scalar.value), moved(scalar.error), moved(scalar.origin))
    return moved(scalar)


def blend(mask: Mask, new: Value, old: Value) -> Value:
    """`new` in the lanes of the mask, and `old` in the others."""
    if new is old:
        return new
    kind = type(new)
    if kind is tuple:
        return tuple([blend(mask, *pair) for pair in zip(new, old, strict=True)])
    if kind is Loose or type(old) is Loose:
        return _blend_loose(mask, new, old)
    if kind is np.ndarray:
        return np.where(mask, new, old)
    if isinstance(new, np.generic):
        return new if type(old) is kind and new == old else np.where(mask, new, old)
    return new.blended(mask, old)


def _blend_loose(mask: Mask, new: Scalar, old: Scalar) -> Scalar:
    errors, origins = (error_of(new), error_of(old)), (origin_of(new), origin_of(old))
    error = 0.0 if errors[0] is errors[1] and type(errors[0]) is float and not errors[0] else np.where(mask, *errors)
    origin = None
    if origins[0] is not None or origins[1] is not None:
        origin = np.where(mask, *[0 if each is None else each for each in origins])
    value = np.where(mask, central(new), central(old))
    if (type(new) is Loose and new.terms) or (type(old) is Loose and old.terms):
        counts, sizes = zip(terms_of(new), terms_of(old), strict=True)
        return Loose(value, error, origin, terms=(np.where(mask, *counts), np.where(mask, *sizes)))
    if type(new) is type(old) and new.bits is not None and old.bits is not None:
        return Loose(value, error, origin, blend(mask, new.bits, old.bits))
    return loose(value, error, origin if anywhere(origin) else None)


def trimmed(value: Value, mask: Mask) -> Value:
    """Drop doubts that concern only inactive lanes, so that what follows takes the fast path."""
    if type(value) is not Loose:
        if type(value) is tuple and Loose in map(type, value):
            return tuple([trimmed(scalar, mask) for scalar in value])
        return value
    if value.exact_in is mask:
        return value.value
    error, origin = value.error, value.origin
    if value.bits is not None or (origin is not None and _within(origin, mask)):
        return value
    if value.terms or _within(error, mask):
        return value if origin is None else Loose(value.value, error, terms=value.terms)
    value.exact_in = mask
    return value.value


def _within(numbers: Numbers, mask: Mask) -> bool:
    return bool(np.count_nonzero(numbers[mask]) if type(numbers) is np.ndarray else numbers)


def scalars_of(value: Value) -> tuple[Scalar, ...]:
    return value if type(value) is tuple else (value,)
