"""Expressions in a value x and a constant k that equal x, bit for bit, whatever the two are.

No row has undefined behaviour: divisors and field bounds come from k alone, and they and all shifts are kept in range.
Vulkan leaves OpSRem and OpSMod undefined for negative operands, so those get none. Logs name a row by its place in
its table: add rows at the end only.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from spvmorph.ir.grammar import glsl, op
from spvmorph.transforms.kinds.arithmetic.terms import Term

# The value, and the bits of each lane of k. The result may differ from x in signedness.
Identity = Callable[[Term, Sequence[int]], Term]


def _with_k(formula: Callable[[Term, Term], Term]) -> Identity:
    return lambda x, bits: formula(x, x.constant(*bits))


def _divisor(x: Term, bits: Sequence[int], limit: int) -> Term:
    return x.constant(*[lane % limit or 1 for lane in bits])


def _with_shift(formula: Callable[[Term, Term, list[int]], Term]) -> Identity:
    """The formula gets a shift that is in range, as a constant and as numbers."""

    def identity(x: Term, bits: Sequence[int]) -> Term:
        amounts = [lane % x.width for lane in bits]
        return formula(x, x.constant(*amounts), amounts)

    return identity


def _times_inverse(x: Term, bits: Sequence[int]) -> Term:
    odd = [lane | 1 for lane in bits]
    return x * x.constant(*odd) * x.constant(*[pow(lane, -1, 1 << x.width) for lane in odd])


def _unsigned_division(x: Term, bits: Sequence[int]) -> Term:
    x = x.unsigned
    divisor = _divisor(x, bits, 1 << x.width)
    return x.apply(op.UDiv, divisor) * divisor + x.apply(op.UMod, divisor)


def _signed_division(remainder: int, negated: bool) -> Identity:
    def identity(x: Term, bits: Sequence[int]) -> Term:
        positive, divisor = x & x.lowest - 1, _divisor(x, bits, x.lowest)
        quotient = -(-positive).apply(op.SDiv, divisor) if negated else positive.apply(op.SDiv, divisor)
        return quotient * divisor + positive.apply(remainder, divisor) | x & x.lowest

    return identity


def _negative_divisor(x: Term, bits: Sequence[int]) -> Term:
    positive, divisor = x & x.lowest - 1, _divisor(x, bits, x.lowest)
    negative = x.constant(*[-(lane % x.lowest or 1) for lane in bits])
    return positive.apply(op.SDiv, negative) * negative + positive.apply(op.SRem, divisor) | x & x.lowest


def _rotated(x: Term, amounts: Sequence[int]) -> Term:
    return x << x.constant(*[n % x.width for n in amounts]) | x.shifted_right(
        x.constant(*[-n % x.width for n in amounts])
    )


def _ordered(comparison: int, lesser: int, greater: int, x_first: bool) -> Identity:
    """x is the minimum where it compares as less, and else the maximum."""

    def formula(x: Term, k: Term) -> Term:
        is_less = x.compare(comparison, k) if x_first else k.compare(comparison, x)
        return is_less.select(x.glsl(lesser, k), x.glsl(greater, k))

    return _with_k(formula)


def _carry(x: Term, bits: Sequence[int]) -> Term:
    x = x.unsigned
    k = x.constant(*bits)
    total, carry = x.halves(op.IAddCarry, k)
    difference, borrow = total.halves(op.ISubBorrow, k)
    return difference + carry - borrow


def _high_half(x: Term, _: Term, amounts: list[int]) -> Term:
    """Multiplying by a power of two moves the top bits into the high half."""
    x = x.unsigned
    low, high = x.halves(op.UMulExtended, x.constant(*[1 << n for n in amounts]))
    return low.shifted_right(x.constant(*amounts)) | high << x.constant(*[-n % x.width for n in amounts])


def _signed_high_half(x: Term, _: Sequence[int]) -> Term:
    x = x.unsigned
    low, high = x.halves(op.SMulExtended, 1)
    return low & x.lowest - 1 | high & x.lowest


def _bit_field(extract: int) -> Identity:
    def identity(x: Term, bits: Sequence[int]) -> Term:
        first = bits[0] % (x.width + 1)
        count = (bits[0] >> 3 ^ bits[-1]) % (x.width - first + 1)
        offset, length = (Term(x.code, x.code.int32(number)) for number in (first, count))
        rest = x ^ ((1 << count) - 1 << first)
        return rest.apply(op.BitFieldInsert, x.apply(extract, offset, length), offset, length)

    return identity


def _lowest_bit(x: Term, _: Sequence[int]) -> Term:
    lowest = x.constant(1) << (x | x.lowest).glsl(glsl.FindILsb)
    return x & x - 1 | x & lowest


def _highest_bit(x: Term, _: Sequence[int]) -> Term:
    return x & (x.constant(2) << (x | 1).glsl(glsl.FindUMsb)) - 1


def _sign_run(x: Term, _: Sequence[int]) -> Term:
    """FindSMsb of x is FindUMsb of x, or of its complement if it is negative."""
    return x + x.glsl(glsl.FindSMsb) - (x ^ x.shifted_right(x.width - 1, signed=True)).glsl(glsl.FindUMsb)


def _through_float(signed: bool) -> Identity:
    """A small integer is exact as a float."""

    def identity(x: Term, _: Sequence[int]) -> Term:
        x = x.unsigned
        part = (x & 0x7F) - 64 * signed
        as_float = x.code.vector_type(x.code.type(op.TypeFloat, 32), x.lanes)
        there, back = (op.ConvertSToF, op.ConvertFToS) if signed else (op.ConvertUToF, op.ConvertFToU)
        return part.apply(there, giving=as_float).apply(back, giving=x.type) + (x - part)

    return identity


# These use only operations that OpSpecConstantOp has.
PLAIN: dict[str, Identity] = {
    "ADD_SUBTRACT": _with_k(lambda x, k: x + k - k),
    "SUBTRACT_ADD": _with_k(lambda x, k: k + (x - k)),
    "SUBTRACT_FROM": _with_k(lambda x, k: k - (k - x)),
    "NEGATE_SUM": _with_k(lambda x, k: -(-(x + k) + k)),
    "NEGATE_PRODUCT": _with_k(lambda x, k: -(x * k) + x * (k + 1)),
    "COMPLEMENT_SUM": _with_k(lambda x, k: ~(~(x + k) + k)),
    "NEGATE_COMPLEMENT": lambda x, _: -~x - 1,
    "XOR_TWICE": _with_k(lambda x, k: x ^ k ^ k),
    "AND_BOTH_WAYS": _with_k(lambda x, k: x & k | x & ~k),
    "OR_BOTH_WAYS": _with_k(lambda x, k: (x | k) & (~k | x)),
    "AND_PLUS_OR": _with_k(lambda x, k: (x & k) + (x | k) - k),
    "ABSORB": _with_k(lambda x, k: x & (k | x) | k & x),
    "TIMES_INVERSE": _times_inverse,
    "UNSIGNED_DIVISION": _unsigned_division,
    "SIGNED_REMAINDER": _signed_division(op.SRem, negated=False),
    "SIGNED_MODULO": _signed_division(op.SMod, negated=True),
    "NEGATIVE_DIVISOR": _negative_divisor,
    "ROTATE": _with_shift(lambda x, _, n: _rotated(_rotated(x, n), [-amount for amount in n])),
    "SHIFT_DOWN_UP": _with_shift(lambda x, s, n: x.shifted_right(s) << s | x & x.constant(*[(1 << m) - 1 for m in n])),
    "SIGNED_SHIFT": _with_shift(
        lambda x, s, n: (
            x.shifted_right(s, signed=True) * x.constant(*[1 << m for m in n]) + (x & ~(x.constant(-1) << s))
        )
    ),
    "SIGN_BY_SHIFT": lambda x, _: x & x.lowest - 1 | x.shifted_right(x.width - 1, signed=True) & x.lowest,
    "SELECT_EQUAL": _with_k(lambda x, k: x.compare(op.IEqual, k).select(k, x)),
    "SELECT_SIGN": lambda x, _: x.compare(op.SLessThan, 0).select(x | x.lowest, x & x.lowest - 1),
    "SELECT_WRAPPED": _with_k(
        lambda x, k: ((x + k).compare(op.ULessThan, k) ^ x.compare(op.UGreaterThan, ~k)).select(~x, x)
    ),
}
ANY_WIDTH: dict[str, Identity] = {
    "SIGNED_MIN_MAX": _with_k(lambda x, k: x.glsl(glsl.SMin, k) + x.glsl(glsl.SMax, k) - k),
    "UNSIGNED_MIN_MAX": _with_k(lambda x, k: k.glsl(glsl.UMin, x) ^ x.glsl(glsl.UMax, k) ^ k),
    "SIGNED_CLAMP": _with_k(
        lambda x, k: k.glsl(glsl.SClamp, x.lowest, x.lowest - 1) - k + x.glsl(glsl.SClamp, x.lowest, x.lowest - 1)
    ),
    "UNSIGNED_CLAMP": _with_k(lambda x, k: x.glsl(glsl.UClamp, 0, k) + x.glsl(glsl.UClamp, k, -1) - k),
    "ABS_TIMES_SIGN": lambda x, _: (x | 1).glsl(glsl.SAbs) * (x | 1).glsl(glsl.SSign) - (~x & 1),
    "SIGNED_LESS": _ordered(op.SLessThan, glsl.SMin, glsl.SMax, x_first=True),
    "SIGNED_AT_LEAST": _ordered(op.SGreaterThanEqual, glsl.SMin, glsl.SMax, x_first=False),
    "UNSIGNED_AT_MOST": _ordered(op.ULessThanEqual, glsl.UMin, glsl.UMax, x_first=True),
    "UNSIGNED_GREATER": _ordered(op.UGreaterThan, glsl.UMin, glsl.UMax, x_first=False),
    "CARRY_BORROW": _carry,
    "HIGH_HALF": _with_shift(_high_half),
    "SIGNED_HIGH_HALF": _signed_high_half,
    "THROUGH_FLOAT": _through_float(signed=False),
    "THROUGH_SIGNED_FLOAT": _through_float(signed=True),
}
# Vulkan has these operations for 32 bits alone.
ONLY_32_BITS: dict[str, Identity] = {
    "REVERSE_TWICE": _with_k(lambda x, k: ((x ^ k).apply(op.BitReverse) ^ k.apply(op.BitReverse)).apply(op.BitReverse)),
    "COUNT_BOTH_WAYS": lambda x, _: x + x.apply(op.BitCount) + (~x).apply(op.BitCount) - x.width,
    "UNSIGNED_FIELD": _bit_field(op.BitFieldUExtract),
    "SIGNED_FIELD": _bit_field(op.BitFieldSExtract),
    "LOWEST_BIT": _lowest_bit,
    "HIGHEST_BIT": _highest_bit,
    "SIGN_RUN": _sign_run,
}
BOOLEAN: dict[str, Identity] = {
    "NOT_NOT": lambda x, _: ~~x,
    "DIFFER_TWICE": _with_k(lambda x, k: x ^ k ^ k),
    "EQUAL_TWICE": _with_k(lambda x, k: k.apply(op.LogicalEqual, x.apply(op.LogicalEqual, k))),
    "BOTH_CASES": _with_k(lambda x, k: x & k | ~(~x | k)),
    "SELECT_TRUTH": _with_k(lambda x, k: x.select(k, ~k).apply(op.LogicalEqual, k)),
    "THROUGH_INTEGER": lambda x, bits: x.select(
        Term(x.code, x.code.numbers(x.integer_type(32, True), [lane | 1 for lane in bits])), 0
    ).compare(op.INotEqual, 0),
}
INTEGER = PLAIN | ANY_WIDTH | ONLY_32_BITS
