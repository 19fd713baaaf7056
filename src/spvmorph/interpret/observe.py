"""The values that a run computes."""

from __future__ import annotations

import numpy as np

from spvmorph.inputs.job import Job
from spvmorph.interpret.invocations import SubgroupLayout
from spvmorph.interpret.machine import Machine, Step
from spvmorph.interpret.run import DEFAULT_BUDGET, run_machine
from spvmorph.interpret.values import central, origin_of, scalars_of
from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst

# The scalars of one value, in order.
Observed = tuple[np.generic, ...]
_MOST_SCALARS = 16


def observed_values(module: Module, job: Job, budget: int = DEFAULT_BUDGET) -> dict[int, Observed]:
    """By id, in the order in which they are first computed: each small, defined value, as its first invocation has it.

    Raises a `NoResultError`.
    """
    machine, found = Machine(module, job, SubgroupLayout(8, is_known=False), {}), dict[int, Observed]()
    plain = types.SCALARS | types.COMPOSITES

    def note(inst: Inst) -> None:
        if inst.id in found or machine.values[inst.id] is None:
            return
        scalars, lanes = scalars_of(machine.values[inst.id]), machine.lanes
        if len(scalars) <= _MOST_SCALARS and origin_of(*scalars) is None:
            found[inst.id] = tuple(
                np.broadcast_to(central(each), lanes.total)[lanes.first_lane(True)] for each in scalars
            )

    def is_plain(inst: Inst) -> bool:
        return bool(inst.type) and all(module.defs[each].op in plain for each in types.nested_types(module, inst.type))

    def watch(_: Machine, inst: Inst) -> Step | None:
        if not found:
            for constant in filter(is_plain, [each for each in module.globals if each.op != op.Variable]):
                note(constant)
        return (lambda: note(inst)) if is_plain(inst) else None

    machine.watchers.append(watch)
    with np.errstate(all="ignore"):
        run_machine(machine, budget)
    return found


def bits_of(scalar: np.generic) -> int:
    return int.from_bytes(scalar.tobytes(), "little")
