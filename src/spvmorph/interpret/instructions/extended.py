"""The instructions of GLSL.std.450."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from spvmorph.interpret.instructions.lanewise import (
    as_value,
    assigning,
    columns_of,
    componentwise,
    integer,
    on_vectors,
    over_components,
)
from spvmorph.interpret.layouts import Number
from spvmorph.interpret.machine import Decoder, Machine, Step
from spvmorph.interpret.numbers import conversions, elementary, floats, formulas, integers
from spvmorph.interpret.results import UnsupportedError
from spvmorph.interpret.values import (
    Operation,
    Scalar,
    Value,
    central,
    depending_on,
    exactly,
    free_where,
    scalars_of,
    widened,
)
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.text import enumerant_name


def _in_two_parts(first: Operation, second: Callable[[Number, Scalar], Scalar]) -> Decoder:
    """The second part is stored through a pointer if there is one, and is otherwise the result's second member."""

    def decode(machine: Machine, inst: Inst) -> Step:
        operands = inst.args[2:]
        if len(operands) == 2:
            other = partial(second, machine.pointee(machine.module.defs[operands[1]].type).number)
        else:
            other = partial(second, machine.layouts[inst.type].parts[1].number)

        def split(x: Value, pointer: Value = None) -> Value:
            if pointer is None:
                return scalars_of(over_components(first, x)) + scalars_of(over_components(other, x))
            pointer.store(machine.lanes, inst, over_components(other, x))
            return over_components(first, x)

        return assigning(machine, inst, split, operands)

    return decode


def _packing(function: Callable[..., list[Scalar]]) -> Decoder:
    """The function gives unsigned words."""

    def decode(machine: Machine, inst: Inst) -> Step:
        cast = partial(exactly, machine.layouts[inst.type].number)
        return assigning(machine, inst, lambda x: as_value([*map(cast, function(scalars_of(x)))]), inst.args[2:])

    return decode


def _on_square_matrix(function: Callable[[formulas.Matrix], Value]) -> Decoder:
    return on_vectors(lambda matrix: function(columns_of(matrix, round(len(matrix) ** 0.5))))


def _load_input(machine: Machine, inst: Inst) -> Step:
    """One sample covers the pixel, so it and the centroid lie at the centre. Any other place is free."""

    def load(pointer: Value, sample: Value = 0) -> Value:
        parts = scalars_of(sample)
        elsewhere = sum(free_where(central(part) != 0) for part in parts)
        return over_components(lambda x: depending_on(widened(x, elsewhere), parts), pointer.load(machine.lanes, inst))

    return assigning(machine, inst, load, inst.args[2:])


def _bit_index(find: Operation) -> Operation:
    return lambda x: x.dtype.type(find(x))


_modf = _in_two_parts(formulas.signed_fraction, lambda _, x: floats.truncate(x))
_frexp = _in_two_parts(conversions.significand, conversions.exponent)
_COMPONENTWISE: dict[int, Operation] = {
    glsl.Round: floats.round_any, glsl.RoundEven: floats.round_even, glsl.Trunc: floats.truncate,
    glsl.FAbs: floats.absolute, glsl.FSign: floats.sign, glsl.Floor: floats.floor, glsl.Ceil: floats.ceiling,
    glsl.Fract: formulas.fraction, glsl.Radians: formulas.radians, glsl.Degrees: formulas.degrees,
    glsl.Sin: elementary.sin, glsl.Cos: elementary.cos, glsl.Tan: elementary.tan,
    glsl.Asin: elementary.asin, glsl.Acos: elementary.acos, glsl.Atan: elementary.atan, glsl.Atan2: elementary.atan2,
    glsl.Sinh: elementary.sinh, glsl.Cosh: elementary.cosh, glsl.Tanh: elementary.tanh,
    glsl.Asinh: elementary.asinh, glsl.Acosh: elementary.acosh, glsl.Atanh: elementary.atanh,
    glsl.Pow: elementary.power, glsl.Exp: elementary.exp, glsl.Exp2: elementary.exp2,
    glsl.Log: elementary.log, glsl.Log2: elementary.log2,
    glsl.Sqrt: elementary.root, glsl.InverseSqrt: elementary.inverse_root,
    glsl.FMin: floats.minimum, glsl.FMax: floats.maximum, glsl.FClamp: formulas.clamp,
    glsl.NMin: floats.minimum, glsl.NMax: floats.maximum, glsl.NClamp: formulas.clamp,
    glsl.FMix: formulas.mix, glsl.Step: formulas.step, glsl.SmoothStep: formulas.smooth_step,
    glsl.Fma: formulas.fused, glsl.Ldexp: conversions.load_exponent,
}  # fmt: skip
_NORMALISED = [
    (glsl.PackSnorm4x8, glsl.UnpackSnorm4x8, np.int8),
    (glsl.PackUnorm4x8, glsl.UnpackUnorm4x8, np.uint8),
    (glsl.PackSnorm2x16, glsl.UnpackSnorm2x16, np.int16),
    (glsl.PackUnorm2x16, glsl.UnpackUnorm2x16, np.uint16),
]
GLSL_DECODERS: dict[int, Decoder] = {
    **{number: componentwise(operation) for number, operation in _COMPONENTWISE.items()},
    glsl.SAbs: integer(abs, "s"),
    glsl.SSign: integer(np.sign, "s"),
    glsl.UMin: integer(np.minimum, "uu"),
    glsl.SMin: integer(np.minimum, "ss"),
    glsl.UMax: integer(np.maximum, "uu"),
    glsl.SMax: integer(np.maximum, "ss"),
    glsl.UClamp: integer(integers.clamp, "uuu", checked=True),
    glsl.SClamp: integer(integers.clamp, "sss", checked=True),
    glsl.FindILsb: integer(_bit_index(integers.lowest_bit), "u"),
    glsl.FindUMsb: integer(_bit_index(integers.highest_bit), "u"),
    glsl.FindSMsb: integer(integers.highest_bit, "s"),
    glsl.Modf: _modf,
    glsl.ModfStruct: _modf,
    glsl.Frexp: _frexp,
    glsl.FrexpStruct: _frexp,
    **{pack: _packing(partial(conversions.pack_normalised, number)) for pack, _, number in _NORMALISED},
    **{unpack: on_vectors(partial(conversions.unpack_normalised, number)) for _, unpack, number in _NORMALISED},
    glsl.PackHalf2x16: _packing(conversions.pack_halves),
    glsl.UnpackHalf2x16: on_vectors(conversions.unpack_halves),
    glsl.PackDouble2x32: on_vectors(conversions.pack_double),
    glsl.UnpackDouble2x32: _packing(lambda x: conversions.regrouped([conversions.bits_of(x[0])], 32)),
    glsl.Length: on_vectors(formulas.length),
    glsl.Distance: on_vectors(formulas.distance),
    glsl.Cross: on_vectors(formulas.cross),
    glsl.Normalize: on_vectors(formulas.normalise),
    glsl.FaceForward: on_vectors(formulas.face_forward),
    glsl.Reflect: on_vectors(formulas.reflect),
    glsl.Refract: on_vectors(lambda incident, normal, eta: formulas.refract(incident, normal, eta[0])),
    glsl.Determinant: _on_square_matrix(formulas.determinant),
    glsl.MatrixInverse: _on_square_matrix(lambda matrix: [x for column in formulas.inverse(matrix) for x in column]),
    glsl.InterpolateAtCentroid: _load_input,
    glsl.InterpolateAtSample: _load_input,
    glsl.InterpolateAtOffset: _load_input,
}


def _extended(machine: Machine, inst: Inst) -> Step | None:
    name, number = machine.module.extended_set(inst), inst.args[1]
    if name != "GLSL.std.450":
        raise UnsupportedError(f"instruction {number} of {name} is not supported")
    if number not in GLSL_DECODERS:
        raise UnsupportedError(f"{name}'s {enumerant_name(glsl, number)} is not supported")
    return GLSL_DECODERS[number](machine, inst)


DECODERS: dict[int, Decoder] = {op.ExtInst: _extended}
