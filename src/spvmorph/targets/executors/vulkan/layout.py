"""What a pipeline is compiled against: a job's descriptor layouts and render pass."""

from __future__ import annotations

from collections import Counter
from typing import Any

from spvmorph.inputs.formats import FORMATS, FULL_FORMATS
from spvmorph.inputs.job import Job, Place
from spvmorph.ir.stages import STAGES
from spvmorph.targets.executors.vulkan.api import Owner, vk

GENERAL = vk.VK_IMAGE_LAYOUT_GENERAL
STAGE_BITS = {name: getattr(vk, f"VK_SHADER_STAGE_{stage.flag}") for name, stage in STAGES.items()}


def vulkan_format(name: str) -> int:
    return int(getattr(vk, f"VK_FORMAT_{FORMATS[name].vulkan}"))


def descriptor_type(kind: str) -> int:
    return int(getattr(vk, f"VK_DESCRIPTOR_TYPE_{kind.upper()}" + ("_KHR" if kind == "acceleration_structure" else "")))


class Layout:
    def __init__(self, owner: Owner, job: Job) -> None:
        self.kinds = job.descriptor_kinds()
        stage = STAGE_BITS[job.stage]
        counts = Counter(Place(place.set, place.binding) for place in self.kinds)
        self.sets = [
            owner.create(
                "DescriptorSetLayout",
                pBindings=[
                    {
                        "binding": place.binding,
                        "descriptorType": descriptor_type(self.kinds[place]),
                        "descriptorCount": count,
                        "stageFlags": stage,
                    }
                    for place, count in counts.items()
                    if place.set == number
                ],
            )
            for number in range(max((place.set + 1 for place in counts), default=0))
        ]
        pushed = [{"stageFlags": stage, "size": len(job.push_constants)}] if job.push_constants else []
        self.pipeline = owner.create("PipelineLayout", pSetLayouts=self.sets, pPushConstantRanges=pushed)
        self.render_pass: Any = None
        self.colour_count = 0
        if stage & (vk.VK_SHADER_STAGE_ALL_GRAPHICS | STAGE_BITS["task"] | STAGE_BITS["mesh"]):
            self._add_render_pass(owner, job)

    def _add_render_pass(self, owner: Owner, job: Job) -> None:
        """Its attachments are the job's, and then its input attachments."""
        # The other stages are compiled with a fragment shader that writes one colour.
        colours = {0: "float"} if job.stage not in ("vertex", "fragment") else {}
        colours |= {slot.location: slot.kind for slot in job.attachments}
        inputs = [image for image in job.images if image.kind == "input"]
        described = [(FULL_FORMATS[kind].name, 1, vk.VK_ATTACHMENT_LOAD_OP_CLEAR) for kind in colours.values()]
        described += [(image.format, image.samples, vk.VK_ATTACHMENT_LOAD_OP_LOAD) for image in inputs]
        attachments = [
            {
                "format": vulkan_format(name),
                "samples": samples,
                "loadOp": load,
                "initialLayout": GENERAL,
                "finalLayout": GENERAL,
            }
            for name, samples, load in described
        ]
        subpass = {
            "pColorAttachments": _references([*colours], 0),
            "pInputAttachments": _references([image.attachment for image in inputs], len(colours)),
        }
        self.colour_count = len(subpass["pColorAttachments"])
        self.render_pass = owner.create("RenderPass", pAttachments=attachments, pSubpasses=[subpass])


def _references(indices: list[int], first: int) -> list[dict[str, int]]:
    unused = 0xFFFFFFFF
    return [
        {"attachment": first + indices.index(index) if index in indices else unused, "layout": GENERAL}
        for index in range(max(indices, default=-1) + 1)
    ]
