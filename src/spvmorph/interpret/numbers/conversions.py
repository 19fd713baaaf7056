"""Conversions between numbers, and between numbers and their bits."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from spvmorph.interpret.lanes import Lanes
from spvmorph.interpret.layouts import IS_FLOAT, UNSIGNED, WIDTH, Number
from spvmorph.interpret.numbers import floats
from spvmorph.interpret.numbers.floats import PRECISION, Bounded, abnormality
from spvmorph.interpret.values import (
    Loose,
    Numbers,
    Operation,
    Scalar,
    anywhere,
    central,
    depending_on,
    error_of,
    exactly,
    free_where,
    origin_of,
    tracked,
    widened,
)
from spvmorph.ir.nodes import Inst


@cache
def integer_to_float(number: Number) -> Operation:
    ulp = PRECISION[WIDTH[number] // 8].ulp

    def rule(x: Numbers, ex: Numbers) -> Bounded:
        result = number(x)
        size = abs(result)
        if not anywhere(size >= 2 / ulp):
            return result, ex
        fits = (size < np.float64(np.iinfo(x.dtype).max)) & (x.dtype.type(result) == x)
        return result, ex + ~fits * (size * ulp)

    return tracked(rule)


@cache
def float_to_float(number: Number) -> Operation:
    ulp, tiny, _, _ = PRECISION[WIDTH[number] // 8]

    def rule(x: Numbers, ex: Numbers) -> Bounded:
        result = number(x)
        rounds = (result != x) | (ex != 0)
        return result, ex + abnormality(result) + rounds * ((abs(result) + np.float64(ex)) * ulp + tiny)

    return tracked(rule)


def through_half(x: Scalar) -> Scalar:
    return float_to_float(central(x).dtype.type)(float_to_float(np.float16)(x))


def float_to_integer(lanes: Lanes, inst: Inst, number: Number, x: Scalar) -> Scalar:
    whole, limits = floats.truncate(x), np.iinfo(number)
    wide = np.float64(central(whole))
    fits = (wide >= limits.min) & (wide < limits.max + 1.0)
    origin = origin_of(x)
    lanes.forbid(~fits if origin is None else ~fits & (origin == 0), inst, "a float does not fit its integer")
    return exactly(lambda value: number(np.where(fits, value, 0)[()]), whole)


def bits_of(x: Scalar, zero_is_known: bool = False) -> Scalar:
    """As an unsigned integer. Compilers may ignore the sign of a computed zero, so its bits are free."""
    if type(x) is Loose and x.bits is not None:
        return x.bits
    value = central(x)
    bits = exactly(lambda value: value.view(UNSIGNED[8 * value.itemsize]), x)
    return bits if zero_is_known or value.dtype.kind != "f" else widened(bits, free_where(value == 0))


def from_bits(number: Number, bits: Scalar) -> Scalar:
    result = exactly(lambda value: value.view(number), bits)
    if number not in IS_FLOAT:
        return result
    return Loose(central(result), error_of(result) + abnormality(central(result)), origin_of(result), bits)


def regrouped(words: Sequence[Scalar], width: int) -> list[Scalar]:
    """The same bits, lowest first, as unsigned integers of another width."""
    number, old = UNSIGNED[width], 8 * central(words[0]).itemsize

    def joined(*parts: Numbers) -> Numbers:
        return sum([number(part) << at * old for at, part in enumerate(parts)], number(0))

    def piece(shift: int, word: Numbers) -> Numbers:
        return number(word >> shift)

    if old < width:
        return [exactly(joined, *words[at : at + width // old]) for at in range(0, len(words), width // old)]
    return [exactly(partial(piece, shift), word) for word in words for shift in range(0, old, width)]


def to_normalised(number: Number, x: Scalar) -> Scalar:
    """The float that packing would round to an integer of this type."""
    limits = np.iinfo(number)
    return floats.multiply(floats.minimum(floats.maximum(x, -1.0 if limits.min else 0.0), 1.0), float(limits.max))


def from_normalised(x: Scalar) -> Scalar:
    top = float(np.iinfo(central(x).dtype).max)
    return floats.maximum(floats.divide(integer_to_float(np.float32)(x), top), -1.0)


def pack_normalised(number: Number, vector: Sequence[Scalar]) -> list[Scalar]:
    codes = [exactly(number, floats.round_any(to_normalised(number, x))) for x in vector]
    return regrouped([*map(bits_of, codes)], 32)


def unpack_normalised(number: Number, word: Sequence[Scalar]) -> list[Scalar]:
    return [from_normalised(from_bits(number, bits)) for bits in regrouped([bits_of(word[0])], WIDTH[number])]


def pack_halves(vector: Sequence[Scalar]) -> list[Scalar]:
    return regrouped([bits_of(float_to_float(np.float16)(x)) for x in vector], 32)


def unpack_halves(word: Sequence[Scalar]) -> list[Scalar]:
    return [float_to_float(np.float32)(from_bits(np.float16, bits)) for bits in regrouped([bits_of(word[0])], 16)]


def pack_double(words: Sequence[Scalar]) -> Scalar:
    return from_bits(np.float64, regrouped([*map(bits_of, words)], 64)[0])


def significand(x: Scalar) -> Scalar:
    return exactly(lambda value: np.frexp(value)[0], x)


def exponent(number: Number, x: Scalar) -> Scalar:
    return exactly(lambda value: number(np.frexp(value)[1]), x)


def load_exponent(x: Scalar, power: Scalar) -> Scalar:
    """Devices may build the power of two first, so it too must be a normal number."""
    value, steps = central(x), central(power)
    steps = np.int32(np.clip(np.int64(steps.view(f"i{steps.itemsize}")), -4096, 4096))
    factor = np.ldexp(value.dtype.type(1), steps)
    result = floats.multiply(x, Loose(factor, free_where((abnormality(factor) != 0) | (factor == 0))))
    return depending_on(Loose(np.ldexp(value, steps), error_of(result), origin_of(result)), [power])
