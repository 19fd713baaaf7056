"""The rules on specialisation constants and the arrays whose lengths they give, which the validator cannot check.

Vulkan holds a module to them once it is specialised (VUID-VkPipelineShaderStageCreateInfo-pSpecializationInfo-06849).
"""

from __future__ import annotations

import numpy as np

from spvmorph.inputs.job import Job
from spvmorph.interpret.declarations import declare, index_complaint
from spvmorph.interpret.invocations import SubgroupLayout
from spvmorph.interpret.machine import Machine
from spvmorph.interpret.results import UndefinedBehaviourError
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.opcodes import COMPOSITE_BUILDERS
from spvmorph.ir.operands import opcode_name


def specialised_complaint(module: Module, job: Job) -> str | None:
    """Why a valid module is invalid under the job's constants, even in code that never runs; or None."""
    defs = module.defs
    has_fixed_lengths = all(defs[array.args[1]].op == op.Constant for array in module.by_opcode[op.TypeArray])
    if has_fixed_lengths and not module.by_opcode[op.SpecConstantOp]:
        return None
    machine = Machine(module, job, SubgroupLayout(job.subgroup_size or 1), {})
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
    indexing = module.by_opcode[op.CompositeExtract] + module.by_opcode[op.CompositeInsert]
    return next(filter(None, (index_complaint(machine, inst) for inst in indexing if not has_fixed_lengths)), None)
