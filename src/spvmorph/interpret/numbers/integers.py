"""Integer operations that NumPy lacks or defines otherwise. They take plain numbers, never a `Loose`."""

from __future__ import annotations

import numpy as np

from spvmorph.interpret.lanes import Lanes
from spvmorph.interpret.layouts import SIGNED
from spvmorph.interpret.values import Numbers, Scalar, choose
from spvmorph.ir.nodes import Inst


def width_of(x: Numbers) -> int:
    return int(8 * x.itemsize)


def quotient(lanes: Lanes, inst: Inst, x: Numbers, y: Numbers) -> Scalar:
    _check_division(lanes, inst, x, y)
    return x // y if x.dtype.kind == "u" else (x - np.fmod(x, y)) // y


def remainder(lanes: Lanes, inst: Inst, x: Numbers, y: Numbers) -> Scalar:
    """Vulkan leaves it undefined for negative operands, which makes OpSRem and OpSMod alike."""
    _check_division(lanes, inst, x, y)
    return x % y if x.dtype.kind == "u" else lanes.undefine(x % y, (x | y) < 0, inst)


def _check_division(lanes: Lanes, inst: Inst, x: Numbers, y: Numbers) -> None:
    lanes.forbid(y == 0, inst, "a division by zero")
    if x.dtype.kind == "i":
        lanes.forbid((y == -1) & (x == -1 << width_of(x) - 1), inst, "a signed division overflows")


def shift_left(lanes: Lanes, inst: Inst, x: Numbers, by: Numbers) -> Scalar:
    return lanes.undefine(x << x.dtype.type(by), by >= 8 * x.itemsize, inst)


def shift_right(lanes: Lanes, inst: Inst, x: Numbers, by: Numbers) -> Scalar:
    return lanes.undefine(x >> x.dtype.type(by), by >= 8 * x.itemsize, inst)


def extract_field(lanes: Lanes, inst: Inst, x: Numbers, offset: Numbers, count: Numbers) -> Scalar:
    number, width = x.dtype.type, width_of(x)
    at_top = x << (width - number(offset) - number(count))
    field = choose(count == 0, number(0), at_top >> (width - number(count)))
    return lanes.undefine(field, _overhangs(width, offset, count), inst)


def insert_field(lanes: Lanes, inst: Inst, x: Numbers, field: Numbers, offset: Numbers, count: Numbers) -> Scalar:
    number = x.dtype.type
    # NumPy shifts by the whole width to zero, which is what a full or empty field needs.
    mask = np.left_shift(np.left_shift(number(1), number(count)) - number(1), number(offset))
    return lanes.undefine(x & ~mask | field << number(offset) & mask, _overhangs(width_of(x), offset, count), inst)


def _overhangs(width: int, offset: Numbers, count: Numbers) -> Numbers:
    return (offset > width) | (count > width) | (offset + count > width)


def clamp(lanes: Lanes, inst: Inst, x: Numbers, low: Numbers, high: Numbers) -> Scalar:
    return lanes.undefine(np.minimum(np.maximum(x, low), high), low > high, inst)


def reverse_bits(x: Numbers) -> Numbers:
    width = width_of(x)
    for step in (1, 2, 4, 8, 16, 32):
        if step < width:
            alternate = ((1 << width) - 1) // ((1 << step) + 1)
            x = (x & alternate) << step | x >> step & alternate
    return x


def highest_bit(x: Numbers) -> Numbers:
    """For a negative number, the highest bit that is clear. -1 if there is none."""
    width = width_of(x)
    if x.dtype.kind == "i":
        x = x ^ x >> width - 1
    for step in (1, 2, 4, 8, 16, 32):
        if step < width:
            x = x | x >> step
    return SIGNED[width](np.bitwise_count(x)) - 1


def lowest_bit(x: Numbers) -> Numbers:
    return highest_bit(x & ~x + 1)


def carry(x: Numbers, y: Numbers) -> Numbers:
    return x.dtype.type(x + y < x)


def borrow(x: Numbers, y: Numbers) -> Numbers:
    return x.dtype.type(x < y)


def high_product(x: Numbers, y: Numbers) -> Numbers:
    number, width = x.dtype.type, width_of(x)
    if width < 64:
        wide = np.int64 if x.dtype.kind == "i" else np.uint64
        return number(wide(x) * wide(y) >> width)
    return wrapped(unbounded(x) * unbounded(y) >> width, number)


def unbounded(x: Numbers) -> Numbers:
    """As Python's integers, which do not overflow."""
    return x.astype(object) if type(x) is np.ndarray else int(x)


def wrapped(x: Numbers, number: Numbers) -> Numbers:
    return number(np.array(x % (1 << 64), np.uint64)[()])
