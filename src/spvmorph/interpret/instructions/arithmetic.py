"""The core instructions on numbers, booleans, vectors and matrices."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from spvmorph.interpret.instructions.chains import cast_pointer
from spvmorph.interpret.instructions.lanewise import (
    as_value,
    assigning,
    columns_of,
    componentwise,
    integer,
    lanewise,
    on_vectors,
    over_components,
    retyped,
)
from spvmorph.interpret.layouts import SIGNED, UNSIGNED, WIDTH, Number
from spvmorph.interpret.machine import Decoder, Machine, Step
from spvmorph.interpret.numbers import conversions, floats, formulas, integers
from spvmorph.interpret.values import Loose, Operation, Scalar, Value, central, error_of, exactly, scalars_of
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst


def _division(function: Operation, signs: str) -> Decoder:
    def decode(machine: Machine, inst: Inst) -> Step:
        divide, values, divisor = integer(function, signs, checked=True)(machine, inst), machine.values, inst.args[1]
        assert divide

        def step() -> None:
            for scalar in scalars_of(values[divisor]):
                if type(scalar) is Loose:
                    machine.lanes.defined(scalar, inst, "a divisor")
            divide()

        return step

    return decode


def _low_and_high(low: Operation, high: Operation, signs: str) -> Decoder:
    def decode(machine: Machine, inst: Inst) -> Step:
        number = machine.layout_of(inst.args[0]).number
        halves = [partial(exactly, retyped(half, signs, (number, number), number)) for half in (low, high)]

        def both(x: Value, y: Value) -> Value:
            return tuple([scalar for half in halves for scalar in scalars_of(over_components(half, x, y))])

        return assigning(machine, inst, both, inst.args)

    return decode


def _connective(function: Operation, deciding: bool) -> Operation:
    """`and` or `or`: one operand that surely has the deciding value settles it, whatever the other is."""

    def operation(x: Scalar, y: Scalar) -> Scalar:
        if type(x) is not Loose and type(y) is not Loose:
            return function(x, y)
        settled = np.False_
        for each in (x, y):
            sure = type(each) is not Loose or ((each.error == 0) & (each.origin is None or each.origin == 0))
            settled = settled | ((central(each) == deciding) & sure)
        return formulas.select(settled, np.bool_(deciding), exactly(function, x, y))

    return operation


both, either = _connective(operator.and_, False), _connective(operator.or_, True)


def _converting(make: Callable[[Number], Operation]) -> Decoder:
    return lambda machine, inst: lanewise(machine, inst, make(machine.layouts[inst.type].number), inst.args)


def _from_integer(table: dict[int, Number]) -> Decoder:
    def decode(machine: Machine, inst: Inst) -> Step:
        read = table[WIDTH[machine.layout_of(inst.args[0]).number]]
        convert = conversions.integer_to_float(machine.layouts[inst.type].number)
        return lanewise(machine, inst, lambda x: convert(exactly(read, x)), inst.args)

    return decode


def _to_integer(table: dict[int, Number]) -> Decoder:
    def decode(machine: Machine, inst: Inst) -> Step:
        number = machine.layouts[inst.type].number
        convert = partial(conversions.float_to_integer, machine.lanes, inst, table[WIDTH[number]])
        return lanewise(machine, inst, lambda x: exactly(number, convert(x)), inst.args)

    return decode


def _bitcast(machine: Machine, inst: Inst) -> Step:
    source, number = machine.layout_of(inst.args[0]).number, machine.layouts[inst.type].number
    if source is None or number is None:
        return cast_pointer(machine, inst)
    is_constant = machine.module.defs[inst.args[0]].op in (op.Constant, op.ConstantComposite, op.ConstantNull)

    def cast(value: Value) -> Value:
        words = [conversions.bits_of(scalar, is_constant) for scalar in scalars_of(value)]
        if WIDTH[source] != WIDTH[number]:
            words = conversions.regrouped(words, WIDTH[number])
        return as_value([conversions.from_bits(number, word) for word in words])

    return assigning(machine, inst, cast, inst.args)


def _select(machine: Machine, inst: Inst) -> Step:
    if all(leaf.number for _, leaf in machine.layouts[inst.type].leaves):
        return lanewise(machine, inst, formulas.select, inst.args)

    def select_pointers(condition: Scalar, yes: Value, no: Value) -> Value:
        machine.lanes.go_astray(error_of(condition))
        return formulas.select(machine.lanes.defined(condition, inst, "an address"), yes, no)

    return assigning(machine, inst, select_pointers, inst.args)


def _matrix_product(machine: Machine, inst: Inst) -> Step:
    left = machine.layout_of(inst.args[0])
    # On the left, a vector is one row. An outer product's is one column.
    rows = {op.VectorTimesMatrix: 1, op.OuterProduct: left.count}.get(inst.op, left.stride)

    def multiply(x: Value, y: Value) -> Value:
        matrix = columns_of(x, rows)
        return tuple([each for column in columns_of(y, len(matrix)) for each in formulas.transform(matrix, column)])

    return assigning(machine, inst, multiply, inst.args)


def _integer_dot(first: dict[int, Number], second: dict[int, Number], saturating: bool = False) -> Decoder:
    def decode(machine: Machine, inst: Inst) -> Step:
        number = machine.layouts[inst.type].number
        limits = np.iinfo(first[WIDTH[number]])

        def components(value: Value, table: dict[int, Number]) -> list[Scalar]:
            parts = value if type(value) is tuple else conversions.regrouped([conversions.bits_of(value)], 8)
            return [exactly(table[8 * central(part).itemsize], part) for part in parts]

        def total(count: int, *numbers: Scalar) -> Scalar:
            whole = [*map(integers.unbounded, numbers)]
            products = [*map(operator.mul, whole[:count], whole[count : 2 * count])]
            if not saturating:
                return integers.wrapped(sum(products), number)
            # Only the last addition saturates. Whether others overflow hangs on their order.
            overflows = sum([each * (each > 0) for each in products]) > limits.max
            overflows |= sum([each * (each < 0) for each in products]) < limits.min
            exact = np.array(sum(products) + whole[-1], object)
            return machine.lanes.undefine(integers.wrapped(exact.clip(limits.min, limits.max), number), overflows, inst)

        def dot(x: Value, y: Value, *start: Scalar) -> Scalar:
            left, right = components(x, first), components(y, second)
            return exactly(partial(total, len(left)), *left, *right, *components(start, first))

        return assigning(machine, inst, dot, inst.args[: 2 + saturating])

    return decode


def _mixed_dot(x: Value, y: Value, start: Value) -> Scalar:
    """Halves are multiplied and added up as floats of 32 bits."""
    widen = conversions.float_to_float(np.float32)
    return floats.add(formulas.dot([*map(widen, x)], [*map(widen, y)]), start[0])


_FLOAT_TESTS: dict[tuple[int, int], Operation] = {
    (op.FOrdEqual, op.FUnordNotEqual): operator.eq,
    (op.FOrdNotEqual, op.FUnordEqual): lambda x, y: (x < y) | (x > y),
    (op.FOrdLessThan, op.FUnordGreaterThanEqual): operator.lt,
    (op.FOrdGreaterThan, op.FUnordLessThanEqual): operator.gt,
    (op.FOrdLessThanEqual, op.FUnordGreaterThan): operator.le,
    (op.FOrdGreaterThanEqual, op.FUnordLessThan): operator.ge,
}


def _negated(test: Operation) -> Operation:
    return lambda x, y: ~test(x, y)


# These can make the whole run undefined, so they run even if their result has no use.
PARTIAL: dict[int, Decoder] = {
    op.UDiv: _division(integers.quotient, "uu"),
    op.SDiv: _division(integers.quotient, "ss"),
    op.UMod: _division(integers.remainder, "uu"),
    op.SRem: _division(integers.remainder, "ss"),
    op.SMod: _division(integers.remainder, "ss"),
    op.ConvertFToU: _to_integer(UNSIGNED),
    op.ConvertFToS: _to_integer(SIGNED),
}

DECODERS: dict[int, Decoder] = {
    op.IAdd: integer(operator.add, "=="),
    op.ISub: integer(operator.sub, "=="),
    op.IMul: integer(operator.mul, "=="),
    op.SNegate: integer(operator.neg, "s"),
    op.IAddCarry: _low_and_high(operator.add, integers.carry, "uu"),
    op.ISubBorrow: _low_and_high(operator.sub, integers.borrow, "uu"),
    op.UMulExtended: _low_and_high(operator.mul, integers.high_product, "uu"),
    op.SMulExtended: _low_and_high(operator.mul, integers.high_product, "ss"),
    op.UDot: _integer_dot(UNSIGNED, UNSIGNED),
    op.SDot: _integer_dot(SIGNED, SIGNED),
    op.SUDot: _integer_dot(SIGNED, UNSIGNED),
    op.UDotAccSat: _integer_dot(UNSIGNED, UNSIGNED, saturating=True),
    op.SDotAccSat: _integer_dot(SIGNED, SIGNED, saturating=True),
    op.SUDotAccSat: _integer_dot(SIGNED, UNSIGNED, saturating=True),
    op.BitwiseAnd: integer(operator.and_, "=="),
    op.BitwiseOr: integer(operator.or_, "=="),
    op.BitwiseXor: integer(operator.xor, "=="),
    op.Not: integer(operator.invert, "="),
    op.ShiftLeftLogical: integer(integers.shift_left, "=u", checked=True),
    op.ShiftRightLogical: integer(integers.shift_right, "uu", checked=True),
    op.ShiftRightArithmetic: integer(integers.shift_right, "su", checked=True),
    op.BitFieldUExtract: integer(integers.extract_field, "uuu", checked=True),
    op.BitFieldSExtract: integer(integers.extract_field, "suu", checked=True),
    op.BitFieldInsert: integer(integers.insert_field, "uuuu", checked=True),
    op.BitReverse: integer(integers.reverse_bits, "u"),
    op.BitCount: integer(lambda x: x.dtype.type(np.bitwise_count(x)), "u"),
    op.IEqual: integer(operator.eq, "=="),
    op.INotEqual: integer(operator.ne, "=="),
    op.ULessThan: integer(operator.lt, "uu"),
    op.SLessThan: integer(operator.lt, "ss"),
    op.UGreaterThan: integer(operator.gt, "uu"),
    op.SGreaterThan: integer(operator.gt, "ss"),
    op.ULessThanEqual: integer(operator.le, "uu"),
    op.SLessThanEqual: integer(operator.le, "ss"),
    op.UGreaterThanEqual: integer(operator.ge, "uu"),
    op.SGreaterThanEqual: integer(operator.ge, "ss"),
    op.LogicalEqual: integer(operator.eq, "=="),
    op.LogicalNotEqual: integer(operator.ne, "=="),
    op.LogicalNot: integer(operator.invert, "="),
    op.LogicalAnd: componentwise(both),
    op.LogicalOr: componentwise(either),
    op.All: on_vectors(partial(reduce, both)),
    op.Any: on_vectors(partial(reduce, either)),
    op.Select: _select,
    op.FAdd: componentwise(floats.add),
    op.FSub: componentwise(floats.subtract),
    op.FMul: componentwise(floats.multiply),
    op.FDiv: componentwise(floats.divide),
    op.FNegate: componentwise(floats.negate),
    op.FMod: componentwise(formulas.modulo),
    op.FRem: componentwise(formulas.remainder),
    op.IsNan: componentwise(floats.classification(np.isnan)),
    op.IsInf: componentwise(floats.classification(np.isinf)),
    **{ordered: componentwise(floats.comparison(test)) for (ordered, _), test in _FLOAT_TESTS.items()},
    **{opposite: componentwise(floats.comparison(_negated(test))) for (_, opposite), test in _FLOAT_TESTS.items()},
    op.VectorTimesScalar: componentwise(floats.multiply),
    op.MatrixTimesScalar: componentwise(floats.multiply),
    op.Dot: on_vectors(formulas.dot),
    op.FDot2MixAcc32VALVE: on_vectors(_mixed_dot),
    op.VectorTimesMatrix: _matrix_product,
    op.MatrixTimesVector: _matrix_product,
    op.MatrixTimesMatrix: _matrix_product,
    op.OuterProduct: _matrix_product,
    op.UConvert: integer(operator.pos, "u"),
    op.SConvert: integer(operator.pos, "s"),
    op.FConvert: _converting(conversions.float_to_float),
    op.QuantizeToF16: componentwise(conversions.through_half),
    op.ConvertUToF: _from_integer(UNSIGNED),
    op.ConvertSToF: _from_integer(SIGNED),
    op.Bitcast: _bitcast,
}
