"""The rules on arrays whose lengths are specialisation constants, which the validator cannot check.

Vulkan holds a module to them once it is specialised (VUID-VkPipelineShaderStageCreateInfo-pSpecializationInfo-06849).
"""

from __future__ import annotations

import numpy as np

from spvmorph.inputs.job import Job
from spvmorph.interpret.declarations import declare
from spvmorph.interpret.layouts import Layout
from spvmorph.interpret.machine import Machine
from spvmorph.interpret.results import UndefinedBehaviourError
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.opcodes import COMPOSITE_BUILDERS
from spvmorph.ir.operands import opcode_name

# Which operand is the composite. Its indices follow.
_INDEXING = {op.CompositeExtract: 0, op.CompositeInsert: 1}


def specialised_complaint(module: Module, job: Job) -> str | None:
    """Why a valid module is invalid under the job's constants, even in code that never runs; or None."""
    defs = module.defs
    if all(defs[array.args[1]].op == op.Constant for array in module.by_opcode[op.TypeArray]):
        return None
    machine = Machine(module, job, 1, {})
    try:
        with np.errstate(all="ignore"):
            declare(machine)
    except UndefinedBehaviourError as error:
        return str(error)
    layouts = machine.layouts
    for inst in (inst for opcode in COMPOSITE_BUILDERS for inst in module.by_opcode[opcode]):
        if defs[inst.type].op == op.TypeArray and inst.type in layouts and len(inst.args) != layouts[inst.type].count:
            sizes = f"{len(inst.args)} elements to an array of {layouts[inst.type].count}"
            return f"once specialised, the {opcode_name(inst.op)} %{inst.id} gives {sizes}"
    for opcode, at in _INDEXING.items():
        for inst in module.by_opcode[opcode]:
            if (whole := layouts.get(defs[inst.args[at]].type)) and not _is_within(whole, inst.args[at + 1 :]):
                return f"once specialised, the {opcode_name(opcode)} %{inst.id} has an index out of range"
    return None


def _is_within(whole: Layout, indices: list[int]) -> bool:
    for index in indices:
        if index >= whole.count:
            return False
        whole = whole.part(index)[1]
    return True
