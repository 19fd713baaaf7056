"""Whether a device may be given a module and job. Past its limits a driver may do anything, and would be blamed."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from spvmorph.inputs.job import POSITION, Image, Job
from spvmorph.ir.grammar.enums import Capability, ExecutionMode
from spvmorph.targets.needs import Needs
from spvmorph.targets.vulkan.api import VulkanError, get, vk
from spvmorph.targets.vulkan.device import Device
from spvmorph.targets.vulkan.layout import STAGE_BITS, vulkan_format
from spvmorph.targets.vulkan.requirements import FLOAT_CONTROLS
from spvmorph.targets.vulkan.resources import image_info

# The kinds of descriptor that count against each limit.
_PER_STAGE = {
    "Samplers": ("sampler", "combined_image_sampler"),
    "UniformBuffers": ("uniform_buffer",),
    "StorageBuffers": ("storage_buffer",),
    "SampledImages": ("sampled_image", "combined_image_sampler", "uniform_texel_buffer"),
    "StorageImages": ("storage_image", "storage_texel_buffer"),
    "InputAttachments": ("input_attachment",),
}
_SUBGROUP_CAPABILITIES = range(Capability.GroupNonUniform, Capability.GroupNonUniformQuad + 1)
_FLOAT_MODES = {getattr(ExecutionMode, name): name for name in FLOAT_CONTROLS}


def lacks_for_module(device: Device, needs: Needs, stage: str) -> Iterator[str]:
    yield from needs.beyond(device.features)
    if needs.capabilities.intersection(_SUBGROUP_CAPABILITIES) and not device.subgroup_stages & STAGE_BITS[stage]:
        yield f"subgroup operations in {stage} shaders"
    for mode, *operands in needs.modes:
        if mode in _FLOAT_MODES and (name := f"shader{_FLOAT_MODES[mode]}Float{operands[0]}") not in device.offered:
            yield name
        if mode == ExecutionMode.LocalSizeId and "maintenance4" not in device.offered:
            yield "maintenance4"


def lacks_for_job(device: Device, job: Job, will_run: bool) -> Iterator[str]:
    if job.stage not in STAGE_BITS or (job.stage != "compute" and not device.draws):
        yield f"{job.stage} shaders"
    for name, wanted in _demands(job):
        name, _, axis = name.partition(" ")
        limit = getattr(device.limits, name)
        if wanted > (limit[int(axis)] if axis else limit):
            yield f"a {name} of {wanted}"
    if job.pointees and "bufferDeviceAddress" not in device.offered:
        yield "bufferDeviceAddress"
    if job.acceleration_structures and "accelerationStructure" not in device.offered:
        yield "accelerationStructure"
    if job.stores_feature and job.stores_feature not in device.offered:
        yield job.stores_feature
    filters = any(sampler.filter == "linear" for sampler in job.samplers)
    for image in job.images if will_run else ():
        if not _takes_image(device, image, filters and image.kind == "sampled"):
            yield f"{image.format} {image.dim} images as at {image.place}"


def _demands(job: Job) -> Iterator[tuple[str, int]]:
    kinds = job.descriptor_kinds()
    counts = Counter(kinds.values())
    yield from ((f"maxPerStageDescriptor{name}", sum(counts[kind] for kind in of)) for name, of in _PER_STAGE.items())
    yield from (("maxBoundDescriptorSets", place.set + 1) for place in kinds)
    yield "maxPushConstantsSize", len(job.push_constants)
    yield from ((f"max{buffer.kind.title()}BufferRange", len(buffer.data)) for buffer in job.buffers)
    yield from (("maxColorAttachments", slot.location + 1) for slot in job.attachments)
    yield from (("maxTexelBufferElements", image.size[0]) for image in job.images if image.dim == "buffer")
    if job.stage == "compute":
        yield from ((f"maxComputeWorkGroupSize {axis}", size) for axis, size in enumerate(job.local_size))
        yield "maxComputeWorkGroupInvocations", math.prod(job.local_size)
        yield "maxComputeSharedMemorySize", job.shared_bytes
    if job.stage == "vertex":
        yield from (("maxVertexInputAttributes", each.slot.location + 1) for each in job.inputs)
        locations = [slot.location + 1 for slot in job.outputs if slot.location != POSITION]
        yield "maxVertexOutputComponents", 4 * max(locations, default=0)
    if job.stage == "fragment":
        yield from (("maxFragmentInputComponents", 4 * each.slot.location + 4) for each in job.inputs)


def _takes_image(device: Device, image: Image, filtered: bool) -> bool:
    features = get("vkGetPhysicalDeviceFormatProperties", device.physical, vulkan_format(image.format))
    if image.dim == "buffer":
        use = "STORAGE" if image.kind == "storage" else "UNIFORM"
        return bool(features.bufferFeatures & getattr(vk, f"VK_FORMAT_FEATURE_{use}_TEXEL_BUFFER_BIT"))
    if filtered and not features.optimalTilingFeatures & vk.VK_FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT:
        return False
    info: dict[str, Any] = image_info(image)
    try:
        asked = [info[key] for key in ("format", "imageType", "tiling", "usage", "flags")]
        most = get("vkGetPhysicalDeviceImageFormatProperties", device.physical, *asked)
    except VulkanError:
        return False
    extent = (most.maxExtent.width, most.maxExtent.height, most.maxExtent.depth)
    fits = all(side <= limit for side, limit in zip(image.size, extent, strict=True))
    return bool(fits and image.layers <= most.maxArrayLayers and image.samples & most.sampleCounts)
