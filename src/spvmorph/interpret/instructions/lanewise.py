"""Steps that apply one operation to each component of their operands."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import repeat

from spvmorph.interpret.layouts import SIGNED, UNSIGNED, WIDTH, Number
from spvmorph.interpret.machine import Decoder, Machine, Step
from spvmorph.interpret.values import Loose, Numbers, Operation, Scalar, Value, exactly, scalars_of
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst


def operands_of(inst: Inst) -> list[int]:
    return inst.args[2:] if inst.op == op.ExtInst else inst.args


def assigning(machine: Machine, inst: Inst, function: Callable[..., Value], operands: Sequence[int]) -> Step:
    """A step that passes whole values to the function."""
    values, result = machine.values, inst.id
    if len(operands) == 1:
        (a,) = operands

        def step() -> None:
            values[result] = function(values[a])

    elif len(operands) == 2:
        a, b = operands

        def step() -> None:
            values[result] = function(values[a], values[b])

    else:

        def step() -> None:
            values[result] = function(*[values[each] for each in operands])

    return step


def over_components(operation: Operation, *operands: Value) -> Value:
    """A scalar among vectors serves every component."""
    if tuple not in map(type, operands):
        return operation(*operands)
    return tuple(map(operation, *[each if type(each) is tuple else repeat(each) for each in operands]))


def lanewise(machine: Machine, inst: Inst, operation: Operation, operands: Sequence[int]) -> Step:
    is_composite = machine.layouts[inst.type].is_composite
    return assigning(machine, inst, partial(over_components, operation) if is_composite else operation, operands)


def componentwise(operation: Operation) -> Decoder:
    return lambda machine, inst: lanewise(machine, inst, operation, operands_of(inst))


def on_vectors(function: Callable[..., Value]) -> Decoder:
    """The function takes sequences, of one number for a scalar, and gives a scalar or a sequence."""

    def decode(machine: Machine, inst: Inst) -> Step:
        def apply(*operands: Value) -> Value:
            return as_value(function(*map(scalars_of, operands)))

        return assigning(machine, inst, apply, operands_of(inst))

    return decode


def as_value(result: Value) -> Value:
    if isinstance(result, list | tuple):
        return tuple(result) if len(result) > 1 else result[0]
    return result


def columns_of(matrix: Sequence[Scalar], rows: int) -> list[Sequence[Scalar]]:
    return [matrix[start : start + rows] for start in range(0, len(matrix), rows)]


def integer(function: Operation, signs: str, checked: bool = False) -> Decoder:
    """An exact operation. A letter for each operand says how to read it: signed, unsigned, or (=) as the first is.

    A `checked` function also takes the lanes and the instruction, to report what is undefined.
    """

    def decode(machine: Machine, inst: Inst) -> Step:
        operands, layout = operands_of(inst), machine.layouts[inst.type]
        given = tuple([machine.layout_of(each).number for each in operands])
        exact = partial(function, machine.lanes, inst) if checked else function
        exact = retyped(exact, signs, given, layout.number)
        if layout.is_composite or len(operands) != 2:
            return lanewise(machine, inst, partial(exactly, exact), operands)
        values, result, (a, b) = machine.values, inst.id, operands

        def step() -> None:
            x, y = values[a], values[b]
            values[result] = exactly(exact, x, y) if type(x) is Loose or type(y) is Loose else exact(x, y)

        return step

    return decode


def retyped(function: Operation, signs: str, given: tuple[Number, ...], result: Number) -> Operation:
    """The function, on operands of the classes given. It must give what it takes first, or a boolean."""
    casts, cast_back = _casts(signs, given, result)
    if not casts and not cast_back:
        return function

    def converting(*operands: Numbers) -> Scalar:
        answer = function(*(map(operator.call, casts, operands) if casts else operands))
        return exactly(result, answer) if cast_back else answer

    return converting


@cache
def _casts(signs: str, given: tuple[Number, ...], result: Number) -> tuple[tuple[Number, ...], bool]:
    tables = {"s": SIGNED, "u": UNSIGNED}
    wanted: list[Number] = []
    for sign, number in zip(signs, given, strict=True):
        wanted.append(tables[sign][WIDTH[number]] if sign in tables else wanted[0] if wanted else number)
    return tuple(wanted) if tuple(wanted) != given else (), result in WIDTH and result is not wanted[0]
