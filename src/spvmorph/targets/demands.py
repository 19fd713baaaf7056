"""What a module and its job ask of a device beyond capabilities: features that none names, and limits.

A driver may do anything with a module that is past them, and would be blamed. docs/rules.md names each rule.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from spvmorph.inputs.interface import Interface
from spvmorph.inputs.job import POSITION, Job
from spvmorph.inputs.layout import UnrunnableError
from spvmorph.inputs.reflection import entry_point_of, interface_variables, leaves_of, local_size
from spvmorph.ir import types
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration, ExecutionMode, ImageOperands, StorageClass
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import ATOMICS, of_class
from spvmorph.ir.operands import opcode_name
from spvmorph.ir.stages import STAGES

# A limit's value, or its value along each axis.
Limits = Mapping[str, int | Sequence[int]]

# What every device with Vulkan 1.1 has, of the limits that compute, fragment and vertex shaders meet.
LEAST_LIMITS: Limits = {
    "maxPerStageDescriptorSamplers": 16, "maxPerStageDescriptorUniformBuffers": 12,
    "maxPerStageDescriptorStorageBuffers": 4, "maxPerStageDescriptorSampledImages": 16,
    "maxPerStageDescriptorStorageImages": 4, "maxPerStageDescriptorInputAttachments": 4, "maxBoundDescriptorSets": 4,
    "maxPushConstantsSize": 128, "maxUniformBufferRange": 16384, "maxStorageBufferRange": 1 << 27,
    "maxColorAttachments": 4, "maxFragmentCombinedOutputResources": 4, "maxTexelBufferElements": 65536,
    "maxComputeWorkGroupSize": (128, 128, 64), "maxComputeWorkGroupInvocations": 128,
    "maxComputeSharedMemorySize": 16384, "maxVertexInputAttributes": 16, "maxVertexOutputComponents": 64,
    "maxFragmentInputComponents": 64, "minTexelOffset": -8, "maxTexelOffset": 7, "minTexelGatherOffset": -8,
    "maxTexelGatherOffset": 7, "maxImageDimension1D": 4096, "maxImageDimension2D": 4096, "maxImageDimension3D": 256,
}  # fmt: skip
# The kinds of descriptor that count against each limit.
_PER_STAGE = {
    "Samplers": ("sampler", "combined_image_sampler"),
    "UniformBuffers": ("uniform_buffer",),
    "StorageBuffers": ("storage_buffer",),
    "SampledImages": ("sampled_image", "combined_image_sampler", "uniform_texel_buffer"),
    "StorageImages": ("storage_image", "storage_texel_buffer"),
    "InputAttachments": ("input_attachment",),
}
_COUNTS = {
    ("geometry", ExecutionMode.OutputVertices): "maxGeometryOutputVertices",
    ("geometry", ExecutionMode.Invocations): "maxGeometryShaderInvocations",
    ("tessellation control", ExecutionMode.OutputVertices): "maxTessellationPatchSize",
    ("mesh", ExecutionMode.OutputVertices): "maxMeshOutputVertices",
    ("mesh", ExecutionMode.OutputPrimitivesEXT): "maxMeshOutputPrimitives",
}
FLOAT_CONTROLS = (
    "DenormPreserve",
    "DenormFlushToZero",
    "SignedZeroInfNanPreserve",
    "RoundingModeRTE",
    "RoundingModeRTZ",
)
_FLOAT_MODES = {getattr(ExecutionMode, name): name for name in FLOAT_CONTROLS}
_ATOMIC_FEATURES = {op.AtomicFAddEXT: "AtomicAdd", op.AtomicFMinEXT: "AtomicMinMax", op.AtomicFMaxEXT: "AtomicMinMax"}
_ATOMIC_MEMORY = {StorageClass.Workgroup: "Shared", StorageClass.Image: "Image"}
_SUBGROUP, _IMAGE = of_class("Non-Uniform"), of_class("Image")
_BROADCASTS = (op.GroupNonUniformBroadcast, op.GroupNonUniformQuadBroadcast)
_OF_32_BITS = {op.BitCount, op.BitReverse, op.BitFieldInsert, op.BitFieldSExtract, op.BitFieldUExtract}
_NEEDING_FEATURES = _SUBGROUP | _IMAGE | ATOMICS | _OF_32_BITS


class Demands(NamedTuple):
    features: list[str]
    # A limit's name, the value that is wanted, and the axis if the limit has several.
    limits: list[tuple[str, int, int]]

    def past(self, limits: Limits) -> Iterator[str]:
        """Each demand that is beyond those of the limits that are given."""
        for name, wanted, axis in self.limits:
            limit = limits.get(name, wanted)
            limit = limit if isinstance(limit, int) else limit[axis]
            if wanted < limit if name.startswith("min") else wanted > limit:
                yield f"a {name} of {wanted}"


def demands_of(binary: bytes, job: Job) -> Demands:
    """Raises UnrunnableError if the job does not describe all that the module uses."""
    module = parse(binary)
    entry = entry_point_of(module, job.entry_point, job.stage)
    interface = Interface(module, entry, dict(job.specialisation))
    if interface.incomplete:
        raise UnrunnableError(interface.incomplete)
    limits = [*_job_limits(job), *_stage_limits(module, entry, interface), *_offset_limits(module, interface)]
    features = [*dict.fromkeys(filter(None, _features(module, entry, job)))]
    module.dismantle()
    return Demands(features, [(name, wanted, sum(axis)) for name, wanted, *axis in limits])


def _features(module: Module, entry: Inst, job: Job) -> Iterator[str]:
    yield job.stores_feature
    yield "bufferDeviceAddress" if job.pointees else ""
    yield "accelerationStructure" if job.acceleration_structures else ""
    modes = _modes(module, entry)
    controls = {(_FLOAT_MODES[mode], operands[0]) for mode, *operands in modes if mode in _FLOAT_MODES}
    yield from (f"shader{name}Float{width}" for name, width in sorted(controls))
    for prefix, name in (("Denorm", "denormBehaviorIndependence"), ("Rounding", "roundingModeIndependence")):
        if len({mode for mode, _ in controls if mode.startswith(prefix)}) > 1:
            yield name
    yield "maintenance4" if any(mode == ExecutionMode.LocalSizeId for mode, *_ in modes) else ""
    for variable in module.by_opcode[op.Variable]:
        if variable.args[0] == StorageClass.Workgroup and variable.args[1:]:
            yield "shaderZeroInitializeWorkgroupMemory"
    for opcode in sorted(_NEEDING_FEATURES.intersection(module.by_opcode)):
        for inst in module.by_opcode[opcode]:
            yield from _instruction_features(module, inst, job.stage)


def _instruction_features(module: Module, inst: Inst, stage: str) -> Iterator[str]:
    if inst.op in ATOMICS:
        pointer = types.type_of(module, inst.args[0])
        number, memory = types.pointee(module, pointer), types.storage_class(module, pointer) or 0
        where, width = _ATOMIC_MEMORY.get(memory, "Buffer"), types.width(module, number)
        if types.lane_opcode(module, number) == op.TypeFloat:
            yield f"shader{where}Float{width}{_ATOMIC_FEATURES.get(inst.op, 'Atomics')}"
        elif width == 64:
            yield f"shader{where}Int64Atomics"
    elif inst.op in _SUBGROUP:
        yield f"subgroup operations in {stage} shaders"
        values = [inst.type, *(types.type_of(module, each) for each in inst.used_ids[1:2])]
        for width, kind in ((types.width(module, each), types.lane_opcode(module, each)) for each in values):
            if width in (8, 16) or (width, kind) == (64, op.TypeInt):
                yield "shaderSubgroupExtendedTypes"
        if inst.op in _BROADCASTS and module.defs[inst.args[2]].block:
            yield "subgroupBroadcastDynamicId"
        if "Quad" in opcode_name(inst.op) and stage not in ("compute", "fragment"):
            yield "quadOperationsInAllStages"
    elif inst.op in _OF_32_BITS:
        yield "maintenance9" if types.width(module, types.type_of(module, inst.args[0])) != 32 else ""
    elif _image_mask(module, inst)[0] & ImageOperands.Offset and "Gather" not in opcode_name(inst.op):
        yield "maintenance8"


def _image_mask(module: Module, inst: Inst) -> list[int]:
    """The mask of image operands, and the ids that follow it."""
    return next((inst.args[start:] for kind, start, _ in module.operands(inst) if kind == "ImageOperands"), [0])


def _offset_limits(module: Module, interface: Interface) -> Iterator[tuple[str, int]]:
    for inst in (inst for opcode in sorted(_IMAGE.intersection(module.by_opcode)) for inst in module.by_opcode[opcode]):
        mask, *ids = _image_mask(module, inst)
        if mask & (ImageOperands.ConstOffset | ImageOperands.Offset | ImageOperands.ConstOffsets):
            # Bias and Lod come before it, and the two ids of Grad.
            offset = ids[(mask & 7).bit_count() + bool(mask & ImageOperands.Grad)]
            name = "TexelGatherOffset" if "Gather" in opcode_name(inst.op) else "TexelOffset"
            pending = [interface.layouts.constants.get(offset)]
            for value in pending:
                if isinstance(value, int):
                    yield from ((end + name, types.signed(value, 32)) for end in ("min", "max"))
                pending += value if isinstance(value, list) else []


def _job_limits(job: Job) -> Iterator[tuple[str, int]]:
    kinds = job.descriptor_kinds()
    counts = Counter(kinds.values())
    used = {name: sum(counts[kind] for kind in of) for name, of in _PER_STAGE.items()}
    yield from ((f"maxPerStageDescriptor{name}", count) for name, count in used.items())
    yield from (("maxBoundDescriptorSets", place.set + 1) for place in kinds)
    yield "maxPushConstantsSize", len(job.push_constants)
    yield from ((f"max{buffer.kind.title()}BufferRange", len(buffer.data)) for buffer in job.buffers)
    yield from (("maxColorAttachments", slot.location + 1) for slot in job.attachments)
    for image in job.images:
        name = "maxTexelBufferElements" if image.dim == "buffer" else f"maxImageDimension{image.dim.title()}"
        yield name, max(image.size)
    if job.stage == "fragment":
        yield (
            "maxFragmentCombinedOutputResources",
            used["StorageBuffers"] + used["StorageImages"] + len(job.attachments),
        )
    if job.stage == "vertex":
        yield from (("maxVertexInputAttributes", each.slot.location + 1) for each in job.inputs)


def _stage_limits(
    module: Module, entry: Inst, interface: Interface
) -> Iterator[tuple[str, int] | tuple[str, int, int]]:
    stage, layouts = interface.stage, interface.layouts

    def bytes_in(storage_class: int) -> int:
        variables = interface_variables(module, entry, storage_class)
        return sum(layouts.padded_size(types.pointee(module, each.type)) for each in variables)

    if stage in ("compute", "task", "mesh"):
        sizes, name = local_size(module, entry, layouts.count), stage.title()
        yield from ((f"max{name}WorkGroupSize", size, axis) for axis, size in enumerate(sizes))
        yield f"max{name}WorkGroupInvocations", math.prod(sizes)
        yield f"max{name}SharedMemorySize", interface.shared_bytes
    if stage in ("task", "mesh"):
        payload, outputs = bytes_in(StorageClass.TaskPayloadWorkgroupEXT), bytes_in(StorageClass.Output)
        yield from [("maxTaskPayloadSize", payload), ("maxMeshOutputMemorySize", outputs)]
        yield f"max{stage.title()}PayloadAndSharedMemorySize", payload + interface.shared_bytes
        yield "maxMeshPayloadAndOutputMemorySize", payload + outputs
    for mode, *operands in _modes(module, entry):
        yield from [(_COUNTS[stage, mode], operands[0])] if (stage, mode) in _COUNTS else []
    own = STAGES.get(stage)
    for name, storage_class in [(own.inputs, StorageClass.Input), (own.outputs, StorageClass.Output)] if own else []:
        is_arrayed = "PerVertex" in name or name in ("GeometryInput", "TessellationEvaluationInput", "MeshOutput")
        for variable in interface_variables(module, entry, storage_class) if name else ():
            locations = [leaf.slot.location for leaf in leaves_of(module, variable, layouts, is_arrayed)]
            yield from ((f"max{name}Components", 4 * each + 4) for each in locations if each != POSITION)
    for decoration in module.by_opcode[op.Decorate]:
        if decoration.args[1] == Decoration.Stream:
            yield "maxTransformFeedbackStreams", decoration.args[2] + 1
        elif decoration.args[1] == Decoration.XfbStride:
            names = ("BufferDataStride", "BufferDataSize", "StreamDataSize")
            yield from ((f"maxTransformFeedback{name}", decoration.args[2]) for name in names)


def _modes(module: Module, entry: Inst) -> list[list[int]]:
    modes = module.by_opcode[op.ExecutionMode] + module.by_opcode[op.ExecutionModeId]
    return [mode.args[1:] for mode in modes if mode.args[0] == entry.args[1]]
