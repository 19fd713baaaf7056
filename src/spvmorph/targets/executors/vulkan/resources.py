"""A job's buffers, images and descriptors on a device. They serve any number of runs."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvmorph.inputs.formats import FULL_FORMATS
from spvmorph.inputs.job import Buffer, Image, Job, Place, Sampler, Slot, address_of
from spvmorph.targets.executors.vulkan.api import Owner, call, ffi, get, vk
from spvmorph.targets.executors.vulkan.device import Device
from spvmorph.targets.executors.vulkan.layout import GENERAL, STAGE_BITS, Layout, descriptor_type, vulkan_format

_COPIED = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
_IMAGE_USAGES = {
    "sampled": vk.VK_IMAGE_USAGE_SAMPLED_BIT,
    "storage": vk.VK_IMAGE_USAGE_STORAGE_BIT,
    "input": vk.VK_IMAGE_USAGE_INPUT_ATTACHMENT_BIT,
    "colour": vk.VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT,
}
_ADDRESS_MODES = {
    "repeat": vk.VK_SAMPLER_ADDRESS_MODE_REPEAT,
    "mirror": vk.VK_SAMPLER_ADDRESS_MODE_MIRRORED_REPEAT,
    "clamp": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
}


class _Mapped(NamedTuple):
    handle: Any
    memory: Any


def image_info(image: Image) -> dict[str, Any]:
    return {
        "flags": vk.VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT * (image.dim == "cube"),
        "imageType": getattr(vk, f"VK_IMAGE_TYPE_{image.dim.upper().replace('CUBE', '2D')}"),
        "format": vulkan_format(image.format),
        "extent": image.size,
        "mipLevels": 1,
        "arrayLayers": image.layers,
        "samples": image.samples,
        "tiling": vk.VK_IMAGE_TILING_OPTIMAL,
        "usage": _IMAGE_USAGES[image.kind] | vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT,
    }


class Resources:
    def __init__(self, owner: Owner, device: Device, job: Job, layout: Layout) -> None:
        self._owner, self._device, self._job, self._layout = owner, device, job, layout
        self._queue = get("vkGetDeviceQueue", device.handle, device.family, 0)
        # What is written before each run, and where each of the job's blocks is read after it.
        self._fills: list[tuple[_Mapped, bytes]] = []
        self._results: dict[object, _Mapped] = {}
        self._images: list[tuple[Image, Any, _Mapped]] = []
        self._addresses: dict[int, int] = {}
        self._add_pointees()
        self._pushed = self._relocated(job.push_constants, job.push_pointers)
        written = {buffer.place: self._add_buffer(buffer) for buffer in job.buffers}
        views = {image.place: self._add_image(image, image) for image in job.images}
        for image in job.images:
            view = views[image.place]
            is_buffer = image.dim == "buffer"
            written[image.place] = {"pTexelBufferView": [view]} if is_buffer else _described(imageView=view)
        for sampler in job.samplers:
            written[sampler.place] = _described(imageView=views.get(sampler.place), sampler=self._sampler(sampler))
        self._sets = self._descriptor_sets(written)
        if layout.render_pass is not None:
            attachments = [self._add_attachment(slot) for slot in job.attachments]
            attachments += [views[image.place] for image in job.images if image.kind == "input"]
            width, height = job.frame
            self._framebuffer = owner.create(
                "Framebuffer",
                renderPass=layout.render_pass,
                pAttachments=attachments,
                width=width,
                height=height,
                layers=1,
            )
        if job.stage == "vertex" and job.inputs:
            self._vertices = self._filled(job.vertex_table().tobytes(), vk.VK_BUFFER_USAGE_VERTEX_BUFFER_BIT)
        self._record_transfers()

    def run(self, pipeline: Any) -> list[bytes]:
        """The contents of each of the job's blocks, but a vertex shader's outputs."""
        for mapped, data in self._fills:
            mapped.memory[:] = data
        with _recording(self._work) as commands:
            self._record_work(commands, pipeline)
        call("vkQueueSubmit", self._queue, 1, [{"pCommandBuffers": [self._upload, self._work, self._download]}], None)
        call("vkQueueWaitIdle", self._queue)
        return [self._read(block.source) for block in self._job.blocks() if block.source in self._results]

    def _read(self, source: Buffer | Image | int | Slot) -> bytes:
        data: bytes = self._results[source].memory[:]
        if isinstance(source, Slot):
            declared: NDArray[np.uint32] = np.zeros(4, "<u4")
            for slot in self._job.outputs:
                declared[slot.component : slot.component + slot.lanes] |= slot.location == source.location
            return bytes(np.frombuffer(data, "<u4").reshape(-1, 4) * declared)
        holder = self._job.pointees[source] if isinstance(source, int) else source
        return bytes(data) if isinstance(holder, Image) else self._relocated(data, holder.pointers, back=True)

    def _relocated(self, data: bytes, pointers: Sequence[int], back: bool = False) -> bytes:
        """With the job's addresses changed to the device's, or back."""
        moved = bytearray(data)
        for offset in pointers:
            (address,) = struct.unpack_from("<Q", data, offset)
            for number, real in self._addresses.items():
                start, other = (real, address_of(number)) if back else (address_of(number), real)
                if 0 <= address - start < len(self._job.pointees[number].data):
                    struct.pack_into("<Q", moved, offset, address - start + other)
        return bytes(moved)

    def _mapped(self, size: int, usage: int) -> _Mapped:
        device = self._device
        handle = self._owner.create("Buffer", size=size, usage=usage)
        visible = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        addressed = bool(usage & vk.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT)
        memory = device.allocate(
            self._owner, get("vkGetBufferMemoryRequirements", device.handle, handle), visible, addressed
        )
        call("vkBindBufferMemory", device.handle, handle, memory, 0)
        return _Mapped(handle, ffi.buffer(get("vkMapMemory", device.handle, memory, 0, size, 0), size))

    def _filled(self, data: bytes, usage: int) -> _Mapped:
        self._fills.append((self._mapped(len(data), usage), data))
        return self._fills[-1][0]

    def _add_pointees(self) -> None:
        usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
        for number, pointee in enumerate(self._job.pointees):
            mapped = self._results[number] = self._mapped(len(pointee.data), usage)
            self._addresses[number] = call("vkGetBufferDeviceAddress", self._device.handle, {"buffer": mapped.handle})
        for number, pointee in enumerate(self._job.pointees):
            self._fills.append((self._results[number], self._relocated(pointee.data, pointee.pointers)))

    def _add_buffer(self, buffer: Buffer) -> dict[str, Any]:
        usage = getattr(vk, f"VK_BUFFER_USAGE_{buffer.kind.upper()}_BUFFER_BIT")
        mapped = self._results[buffer] = self._filled(self._relocated(buffer.data, buffer.pointers), usage)
        return {"pBufferInfo": [{"buffer": mapped.handle, "range": len(buffer.data)}]}

    def _add_attachment(self, slot: Slot) -> Any:
        width, height = self._job.frame
        format_name, blank = FULL_FORMATS[slot.kind].name, bytes(16 * width * height)
        return self._add_image(
            Image(Place(0, 0), "colour", True, "2d", False, format_name, (width, height, 1), 1, 1, blank), slot
        )

    def _add_image(self, image: Image, source: object) -> Any:
        """Its view."""
        owner, device, format_number = self._owner, self._device, vulkan_format(image.format)
        if image.dim == "buffer":
            usage = getattr(vk, f"VK_BUFFER_USAGE_{self._layout.kinds[image.place].upper()}_BIT")
            mapped = self._results[source] = self._filled(image.data, usage)
            return owner.create("BufferView", buffer=mapped.handle, format=format_number, range=len(image.data))
        handle = owner.create("Image", **image_info(image))
        memory = device.allocate(owner, get("vkGetImageMemoryRequirements", device.handle, handle), 0)
        call("vkBindImageMemory", device.handle, handle, memory, 0)
        staging = self._results[source] = self._filled(image.data, _COPIED)
        self._images.append((image, handle, staging))
        view_type = getattr(vk, f"VK_IMAGE_VIEW_TYPE_{image.dim.upper()}" + ("_ARRAY" if image.arrayed else ""))
        return owner.create(
            "ImageView", image=handle, viewType=view_type, format=format_number, subresourceRange=_whole(image)
        )

    def _sampler(self, sampler: Sampler) -> Any:
        chosen = getattr(vk, f"VK_FILTER_{sampler.filter.upper()}")
        modes = {f"addressMode{axis}": _ADDRESS_MODES[sampler.address] for axis in "UVW"}
        return self._owner.create(
            "Sampler", magFilter=chosen, minFilter=chosen, **modes,
            compareEnable=sampler.compare, compareOp=vk.VK_COMPARE_OP_LESS_OR_EQUAL,
        )  # fmt: skip

    def _descriptor_sets(self, written: dict[Place, dict[str, Any]]) -> list[Any]:
        if not written:
            return []
        layout, device = self._layout, self._device.handle
        counts = Counter(layout.kinds.values())
        sizes = [{"type": descriptor_type(kind), "descriptorCount": count} for kind, count in counts.items()]
        pool = self._owner.create("DescriptorPool", maxSets=len(layout.sets), pPoolSizes=sizes)
        sets = [
            get("vkAllocateDescriptorSets", device, {"descriptorPool": pool, "pSetLayouts": [each]})
            for each in layout.sets
        ]
        writes = [
            {
                "dstSet": sets[place.set],
                "dstBinding": place.binding,
                "dstArrayElement": place.element,
                "descriptorType": descriptor_type(layout.kinds[place]),
                **contents,
            }
            for place, contents in written.items()
        ]
        call("vkUpdateDescriptorSets", device, len(writes), writes, 0, None)
        return sets

    def _record_transfers(self) -> None:
        flags = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        pool = self._owner.create("CommandPool", flags=flags, queueFamilyIndex=self._device.family)
        info = {"commandPool": pool, "commandBufferCount": 1}
        self._upload, self._work, self._download = (
            get("vkAllocateCommandBuffers", self._device.handle, info) for _ in range(3)
        )
        with _recording(self._upload) as commands:
            _barrier(commands, [(image, handle) for image, handle, _ in self._images])
            for image, handle, staging in self._images:
                if image.samples > 1:
                    colour = {"uint32": np.frombuffer(image.texels()[0, 0, 0, 0].tobytes(), "<u4").tolist()}
                    call("vkCmdClearColorImage", commands, handle, GENERAL, colour, 1, [_whole(image)])
                else:
                    call("vkCmdCopyBufferToImage", commands, staging.handle, handle, GENERAL, 1, [_region(image)])
            _barrier(commands)
        with _recording(self._download) as commands:
            _barrier(commands)
            for image, handle, staging in self._images:
                if image.writable:
                    call("vkCmdCopyImageToBuffer", commands, handle, GENERAL, staging.handle, 1, [_region(image)])
            _barrier(commands)

    def _record_work(self, commands: Any, pipeline: Any) -> None:
        job, layout = self._job, self._layout
        point = vk.VK_PIPELINE_BIND_POINT_COMPUTE if job.stage == "compute" else vk.VK_PIPELINE_BIND_POINT_GRAPHICS
        call("vkCmdBindPipeline", commands, point, pipeline)
        if self._sets:
            call("vkCmdBindDescriptorSets", commands, point, layout.pipeline, 0, len(self._sets), self._sets, 0, None)
        if self._pushed:
            call(
                "vkCmdPushConstants",
                commands,
                layout.pipeline,
                STAGE_BITS[job.stage],
                0,
                len(self._pushed),
                self._pushed,
            )
        if job.stage == "compute":
            call("vkCmdDispatch", commands, *job.workgroups)
            return
        begin = {
            "renderPass": layout.render_pass,
            "framebuffer": self._framebuffer,
            "renderArea": {"extent": job.frame},
            "pClearValues": [{}] * len(job.attachments),
        }
        call("vkCmdBeginRenderPass", commands, begin, vk.VK_SUBPASS_CONTENTS_INLINE)
        if job.stage == "vertex" and job.inputs:
            call("vkCmdBindVertexBuffers", commands, 0, 1, [self._vertices.handle], [0])
        call("vkCmdDraw", commands, job.vertices if job.stage == "vertex" else 3, 1, 0, 0)
        call("vkCmdEndRenderPass", commands)


@contextmanager
def _recording(commands: Any) -> Iterator[Any]:
    call("vkBeginCommandBuffer", commands, {})
    yield commands
    call("vkEndCommandBuffer", commands)


def _barrier(commands: Any, fresh_images: Sequence[tuple[Image, Any]] = ()) -> None:
    """All that came before is done and visible, to the host too."""
    access = {
        "srcAccessMask": vk.VK_ACCESS_MEMORY_WRITE_BIT,
        "dstAccessMask": vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
    }
    images = [
        {**access, "newLayout": GENERAL, "image": handle, "subresourceRange": _whole(image)}
        for image, handle in fresh_images
    ]
    everything = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
    after = everything | vk.VK_PIPELINE_STAGE_HOST_BIT
    call("vkCmdPipelineBarrier", commands, everything, after, 0, 1, [access], 0, None, len(images), images)


def _described(**fields: Any) -> dict[str, Any]:
    return {"pImageInfo": [{"imageLayout": GENERAL, **fields}]}


def _aspect(image: Image) -> int:
    return int(vk.VK_IMAGE_ASPECT_DEPTH_BIT if image.format == "depth32f" else vk.VK_IMAGE_ASPECT_COLOR_BIT)


def _whole(image: Image) -> dict[str, int]:
    return {"aspectMask": _aspect(image), "levelCount": 1, "layerCount": image.layers}


def _region(image: Image) -> dict[str, Any]:
    return {"imageSubresource": {"aspectMask": _aspect(image), "layerCount": image.layers}, "imageExtent": image.size}
