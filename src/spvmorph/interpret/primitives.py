"""The inputs and outputs of geometry, tessellation, task and mesh shaders. A batch is one of their groups."""

from __future__ import annotations

import numpy as np

from spvmorph.inputs.job import POSITION
from spvmorph.inputs.layout import Layouts
from spvmorph.inputs.primitives import is_arrayed
from spvmorph.inputs.reflection import Leaf, leaves_of
from spvmorph.interpret.machine import Machine
from spvmorph.interpret.results import UnsupportedError
from spvmorph.interpret.values import Loose, Scalar
from spvmorph.ir.nodes import Inst


def all_leaves(machine: Machine, variable: Inst) -> list[Leaf]:
    layouts, arrayed = (
        Layouts(machine.module, dict(machine.job.specialisation)),
        is_arrayed(machine.module, variable, machine.job.stage),
    )
    return leaves_of(machine.module, variable, layouts, arrayed, all_built_ins=True, narrow=True)


def input_cells(machine: Machine, variable: Inst) -> list[Scalar]:
    """An input grows with the number of its vertex and of its group, as a fragment's does with x and y."""
    job, layout, leaves = machine.job, machine.pointee(variable.type), all_leaves(machine, variable)
    group, cells = np.array(machine.lanes.first // machine.lanes.total), list[Scalar]()
    for vertex in range(layout.count if is_arrayed(machine.module, variable, job.stage) else 1):
        for slot in (leaf.slot for leaf in leaves):
            given = next((each for each in job.inputs if each.slot[:3] == slot[:3]), None)
            if slot.location >= POSITION:
                cells += [
                    np.float32((8 + (slot.location + 3 * lane) % 8 + 2 * vertex + group) / 32)
                    for lane in range(slot.lanes)
                ]
            elif given and given.slot.lanes >= slot.lanes:
                cells += [*given.interpolated(np.array(vertex), group)[: slot.lanes]]
            else:
                raise UnsupportedError(f"the job has no input for {slot}")
    return cells


def shared_outputs(machine: Machine, variable: Inst) -> tuple[int, dict[tuple[int, int], Scalar]]:
    """How many rows the variable fills, and by location and component what it holds for them."""
    layout, memory = machine.pointee(variable.type), machine.values[variable.id].place
    count, element = (
        (layout.count, layout.parts[0]) if is_arrayed(machine.module, variable, machine.job.stage) else (1, layout)
    )
    found = {}
    for leaf in all_leaves(machine, variable):
        start, part = element.locate(leaf.indices)
        for lane in range(leaf.slot.lanes):
            cells = np.arange(count) * element.size + start + lane
            errors, origins = (0 if each is None else each[cells] for each in (memory.errors, memory.origins))
            found[leaf.slot.location, leaf.slot.component + lane] = Loose(
                memory.view(part.number)[cells].astype(np.uint32 if part.number is np.bool_ else part.number),
                errors,
                origins,
            )
    return count, found
