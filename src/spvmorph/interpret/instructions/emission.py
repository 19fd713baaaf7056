"""What geometry, mesh and task shaders put out as they run."""

from __future__ import annotations

import numpy as np

from spvmorph.interpret.machine import Decoder, Machine, Step
from spvmorph.interpret.values import central, error_of
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst


def _emit_vertex(machine: Machine, inst: Inst) -> Step:
    stream = machine.constant(inst.args[0], inst) if inst.args else 0
    return lambda: machine.emit_vertex(inst, stream)


def _end_primitive(machine: Machine, inst: Inst) -> Step:
    def step() -> None:
        machine.primitives_ended = machine.primitives_ended + machine.lanes.mask

    return step


def set_counts(machine: Machine, inst: Inst) -> Step:
    """Of a mesh's vertices and primitives, or of the workgroups that a task starts."""

    def step() -> None:
        lanes, counts = machine.lanes, [machine.values[each] for each in inst.args[:3]]
        for count in counts:
            lanes.go_astray(error_of(count))
            lanes.forbid(
                lanes.varies(lanes.defined(count, inst, "a count")), inst, "a count differs between invocations"
            )
        lanes.forbid(bool(machine.counts), inst, "the counts are set twice")
        machine.counts = [
            np.uint32(np.broadcast_to(central(each), lanes.total)[lanes.first_lane(True)]) for each in counts
        ]

    return step


DECODERS: dict[int, Decoder] = {
    op.EmitVertex: _emit_vertex,
    op.EmitStreamVertex: _emit_vertex,
    op.EndPrimitive: _end_primitive,
    op.EndStreamPrimitive: _end_primitive,
    op.SetMeshOutputsEXT: set_counts,
}
