"""Whether a device may be given a module and job. Past its limits a driver may do anything, and would be blamed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from spvmorph.inputs.job import Image, Job
from spvmorph.targets.demands import demands_of
from spvmorph.targets.executors.vulkan.api import VulkanError, get, vk
from spvmorph.targets.executors.vulkan.device import Device
from spvmorph.targets.executors.vulkan.layout import STAGE_BITS, vulkan_format
from spvmorph.targets.executors.vulkan.resources import image_info
from spvmorph.targets.needs import needs_of
from spvmorph.toolchain.validator import needs_scalar_layout


def lacks_for_module(device: Device, binary: bytes, job: Job) -> Iterator[str]:
    if job.stage not in STAGE_BITS or (job.stage != "compute" and not device.draws):
        yield f"{job.stage} shaders"
    yield from needs_of(binary).beyond(device.features)
    demands = demands_of(binary, job)
    yield from demands.past(device.limits)
    yield from (name for name in demands.features if name not in device.offered)
    if "scalarBlockLayout" not in device.offered and needs_scalar_layout(binary):
        yield "scalarBlockLayout"


def lacks_for_images(device: Device, job: Job) -> Iterator[str]:
    filters = any(sampler.filter == "linear" for sampler in job.samplers)
    for image in job.images:
        if not _takes_image(device, image, filters and image.kind == "sampled"):
            yield f"{image.format} {image.dim} images as at {image.place}"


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
