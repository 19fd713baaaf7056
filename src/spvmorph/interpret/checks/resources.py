"""Invocations must agree on an element of an array of descriptors, unless the module declares that they may not."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from spvmorph.inputs.job import Place
from spvmorph.interpret.machine import Machine, Step
from spvmorph.interpret.memory import Storage
from spvmorph.interpret.pointers import Pointer
from spvmorph.interpret.provenance import accesses_of, root_of
from spvmorph.interpret.values import Numbers, anywhere, central, error_of, scalars_of
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Capability, Decoration, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import of_class
from spvmorph.ir.types import ARRAYS, decorations_of, opcode_of, pointee, storage_class

_ON_IMAGES = of_class("Image") - {op.SampledImage, op.Image}
_DESCRIPTORS = (StorageClass.Uniform, StorageClass.StorageBuffer, StorageClass.Image)
# By kind of descriptor. A sampler goes with sampled images.
_CAPABILITIES = {
    "uniform_buffer": "UniformBuffer", "storage_buffer": "StorageBuffer", "storage_image": "StorageImage",
    "input_attachment": "InputAttachment", "uniform_texel_buffer": "UniformTexelBuffer",
    "storage_texel_buffer": "StorageTexelBuffer",
}  # fmt: skip


def check(machine: Machine, inst: Inst) -> Step | None:
    module, kinds = machine.module, machine.job.descriptor_kinds()
    operands = inst.args[:1]
    if inst.op not in _ON_IMAGES:
        pointers = operands if inst.op == op.ArrayLength else [pointer for pointer, _ in accesses_of(module, inst)]
        operands = [each for each in pointers if _may_choose_descriptor(machine, each)]
    declared = {each.args[0] for each in module.by_opcode[op.Capability]}

    def step() -> None:
        for operand in operands:
            for place, choice in _choices(machine, operand):
                name = _CAPABILITIES.get(kinds[place], "SampledImage") + "ArrayNonUniformIndexing"
                if getattr(Capability, name) not in declared:
                    machine.demand_uniform(choice, inst, f"the descriptor at {place}, with no capability {name},")
                elif Decoration.NonUniform not in decorations_of(module, operand):
                    machine.demand_uniform(choice, inst, f"%{operand}, which is not marked NonUniform,")

    return step if operands else None


def check_offset(machine: Machine, inst: Inst) -> Step | None:
    """An address is free as an integer, which would hide that an offset added to it is not exact."""
    if (offset := machine.address_offsets.get(inst)) is None:
        return None
    return lambda: machine.lanes.go_astray(sum(map(error_of, scalars_of(machine.values[offset]))))


def _may_choose_descriptor(machine: Machine, pointer: int) -> bool:
    module, root = machine.module, root_of(machine.module, pointer)
    if storage_class(module, module.defs[pointer].type) not in _DESCRIPTORS:
        return False
    return root.op != op.Variable or opcode_of(module, pointee(module, root.type)) in ARRAYS


def _choices(machine: Machine, operand: int) -> Iterator[tuple[Place, Numbers]]:
    """A binding, and which of its elements each lane takes. Lanes whose choice is not exact have gone astray."""
    module, job, lanes, value = machine.module, machine.job, machine.lanes, machine.values[operand]
    inst = module.defs[operand]
    if storage_class(module, inst.type) == StorageClass.Image:
        while inst.op == op.CopyObject:
            inst = module.defs[inst.args[0]]
        value = machine.values[inst.args[0]].load(lanes, inst) if inst.op == op.ImageTexelPointer else ()
    if isinstance(value, Pointer):
        if isinstance(value.place, Storage) and len(value.place.lengths) > 1 and not value.doubt:
            binding = next(binding for binding, storage in machine.buffers.items() if storage is value.place)
            yield Place(*binding), value.offset // value.place.segment
        return
    for handle, described in zip(scalars_of(value), (job.images, job.samplers), strict=False):
        if isinstance(central(handle), np.ndarray | np.generic) and described and not anywhere(error_of(handle)):
            first = described[np.broadcast_to(central(handle), lanes.total)[lanes.first_lane(True)]].place
            yield first._replace(element=0), central(handle)
