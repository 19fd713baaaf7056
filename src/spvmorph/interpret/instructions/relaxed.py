"""RelaxedPrecision: a device may compute with 16 bits, or with 32."""

from __future__ import annotations

import numpy as np

from spvmorph.interpret.machine import Machine, Step
from spvmorph.interpret.numbers.conversions import float_to_float
from spvmorph.interpret.values import Scalar, Value, central, error_of, free_where, loose, origin_of, widened
from spvmorph.ir.nodes import Inst


def relaxed_value(value: Value) -> Value:
    """A value that may have been cut to 16 bits."""
    return _spanning(value, _narrowed(value))


def relaxed_step(machine: Machine, inst: Inst, step: Step | None, computes: bool) -> Step:
    """An instruction that `computes` runs on halves too, and its result's error spans both answers."""
    values, result = machine.values, inst.id
    operands = [each for each in dict.fromkeys(inst.used_ids) if machine.module.defs[each].type] if computes else []

    def relaxed() -> None:
        if step:
            step()
        full = values[result]
        if step and operands:
            saved = [values[each] for each in operands]
            for each in operands:
                values[each] = _narrowed(values[each])
            step()
            for each, value in zip(operands, saved, strict=True):
                values[each] = value
        values[result] = _spanning(full, _narrowed(values[result]))

    return relaxed


def _narrowed(value: Value) -> Value:
    if type(value) is tuple:
        return tuple(map(_narrowed, value))
    number = central(value)
    if not isinstance(number, np.ndarray | np.generic) or number.itemsize != 4:
        return value
    if number.dtype.kind == "f":
        return float_to_float(np.float16)(value)
    return widened(value, free_where(number.astype(number.dtype.kind + "2") != number))


def _spanning(full: Value, narrow: Value) -> Value:
    if type(full) is tuple:
        return tuple(map(_spanning, full, narrow))
    return full if full is narrow else _spanning_scalar(full, narrow)


def _spanning_scalar(full: Scalar, narrow: Scalar) -> Scalar:
    value = central(full)
    apart = (
        abs(np.float64(value) - central(narrow)) if value.dtype.kind == "f" else free_where(value != central(narrow))
    )
    return loose(value, np.maximum(error_of(full), error_of(narrow) + apart), origin_of(full))
