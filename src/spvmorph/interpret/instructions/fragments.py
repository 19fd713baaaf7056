"""Derivatives and helper invocations. Lanes 4n to 4n + 3 are a quad: its top row, then its bottom row."""

from __future__ import annotations

from functools import partial

import numpy as np

from spvmorph.interpret.instructions.lanewise import lanewise
from spvmorph.interpret.machine import Decoder, Machine, Step, unsupported
from spvmorph.interpret.numbers import floats
from spvmorph.interpret.values import Scalar, central, error_of, free_where, loose, origin_of, rearranged, widened
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst

# The bit of a lane's number that tells its place along each axis.
_X, _Y = 1, 2


def _slope(machine: Machine, inst: Inst, axis: int, is_fine: bool, x: Scalar) -> Scalar:
    lanes = machine.lanes

    def of_lanes(scalar: Scalar, sources: object) -> Scalar:
        return rearranged(scalar, lambda numbers: numbers[sources])

    slope = floats.subtract(of_lanes(x, lanes.index | axis), of_lanes(x, lanes.index & ~axis))
    if not is_fine:
        # A device may use either row or column of the quad.
        other = of_lanes(slope, lanes.index ^ (_X + _Y - axis))
        apart = abs(np.float64(central(slope)) - central(other))
        slope = loose(central(slope), np.maximum(error_of(slope), error_of(other) + apart), origin_of(slope, other))
    # Vulkan defines a derivative only where control flow is uniform over the whole triangle.
    is_unsure = lanes.astray.reshape(-1, 4).any(axis=1).repeat(4) | (not machine.convergence.is_uniform)
    slope = widened(slope, free_where(is_unsure))
    return lanes.undefine(slope, ~lanes.mask.reshape(-1, 4).all(axis=1).repeat(4), inst)


def _derivative(axes: tuple[int, ...], is_fine: bool) -> Decoder:
    def decode(machine: Machine, inst: Inst) -> Step:
        if machine.job.stage != "fragment":
            raise unsupported(inst, "outside a fragment shader")
        slopes = [partial(_slope, machine, inst, axis, is_fine) for axis in axes]

        def width(x: Scalar) -> Scalar:
            return floats.add(*[floats.absolute(slope(x)) for slope in slopes])

        return lanewise(machine, inst, slopes[0] if len(slopes) == 1 else width, inst.args)

    return decode


def _demote(machine: Machine, inst: Inst) -> Step:
    lanes = machine.lanes

    def step() -> None:
        lanes.helpers = lanes.mask if lanes.helpers is None else lanes.helpers | lanes.mask
        lanes.discarded = lanes.discarded | lanes.mask

    return step


def _is_helper(machine: Machine, inst: Inst) -> Step:
    machine.sees_helpers = True

    def step() -> None:
        machine.values[inst.id] = np.False_ if machine.lanes.helpers is None else machine.lanes.helpers

    return step


def _interlock(machine: Machine, inst: Inst) -> Step:
    """It orders the fragments of one pixel, and a job has only one there."""
    lanes = machine.lanes

    def step() -> None:
        is_out_of_turn = lanes.interlocks != (inst.op == op.EndInvocationInterlockEXT)
        lanes.forbid(is_out_of_turn, inst, "an interlock is not begun once and then ended once")
        lanes.interlocks = lanes.interlocks + lanes.mask

    return step


DECODERS: dict[int, Decoder] = {
    op.DPdx: _derivative((_X,), is_fine=False),
    op.DPdy: _derivative((_Y,), is_fine=False),
    op.Fwidth: _derivative((_X, _Y), is_fine=False),
    op.DPdxCoarse: _derivative((_X,), is_fine=False),
    op.DPdyCoarse: _derivative((_Y,), is_fine=False),
    op.FwidthCoarse: _derivative((_X, _Y), is_fine=False),
    op.DPdxFine: _derivative((_X,), is_fine=True),
    op.DPdyFine: _derivative((_Y,), is_fine=True),
    op.FwidthFine: _derivative((_X, _Y), is_fine=True),
    op.DemoteToHelperInvocation: _demote,
    op.BeginInvocationInterlockEXT: _interlock,
    op.EndInvocationInterlockEXT: _interlock,
    op.IsHelperInvocationEXT: _is_helper,
}
