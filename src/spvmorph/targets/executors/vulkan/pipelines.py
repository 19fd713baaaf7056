"""Compiling a module into a pipeline."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

from spvmorph.inputs.formats import FULL_FORMATS
from spvmorph.inputs.job import Job
from spvmorph.targets.executors.vulkan.api import Owner, get, vk
from spvmorph.targets.executors.vulkan.companions import Companions, companions_of
from spvmorph.targets.executors.vulkan.layout import STAGE_BITS, Layout, vulkan_format

_NO_SHADER = 0xFFFFFFFF
_HIT_SHADERS = {"closest hit": "closestHitShader", "any hit": "anyHitShader", "intersection": "intersectionShader"}


def compile_pipeline(owner: Owner, binary: bytes, job: Job, layout: Layout) -> Any:
    companions = companions_of(binary, job)
    stages = [_stage(owner, binary, job.stage, job.entry_point)]
    stages += [_stage(owner, module, stage, "main") for stage, module in companions.modules.items()]
    if job.specialisation:
        stages[0]["pSpecializationInfo"] = _specialisation(job)
    device, info = owner.device, {"layout": layout.pipeline}
    if job.stage == "compute":
        pipeline = get("vkCreateComputePipelines", device, None, 1, [info | {"stage": stages[0]}], None)
    elif layout.render_pass is None:
        info |= {"pStages": stages, "pGroups": _ray_groups(job.stage), "maxPipelineRayRecursionDepth": 1}
        pipeline = get("vkCreateRayTracingPipelinesKHR", device, None, None, 1, [info], None, device=device)
    else:
        info |= {"pStages": stages, **_graphics_state(job, layout, companions)}
        pipeline = get("vkCreateGraphicsPipelines", device, None, 1, [info], None)
    return owner.own("vkDestroyPipeline", pipeline)


def _stage(owner: Owner, binary: bytes, stage: str, entry_point: str) -> dict[str, Any]:
    module = owner.create("ShaderModule", codeSize=len(binary), pCode=binary)
    return {"stage": STAGE_BITS[stage], "module": module, "pName": entry_point}


def _specialisation(job: Job) -> dict[str, Any]:
    data = b"".join(value for _, value in job.specialisation)
    offsets = accumulate((len(value) for _, value in job.specialisation), initial=0)
    entries = [
        {"constantID": spec_id, "offset": offset, "size": len(value)}
        for (spec_id, value), offset in zip(job.specialisation, offsets, strict=False)
    ]
    return {"pMapEntries": entries, "dataSize": len(data), "pData": data}


def _ray_groups(stage: str) -> list[dict[str, int]]:
    """The module under test is shader 0, and any companion is shader 1."""
    empty = dict.fromkeys(["generalShader", *_HIT_SHADERS.values()], _NO_SHADER)
    kind = (
        "PROCEDURAL_HIT_GROUP"
        if stage == "intersection"
        else "TRIANGLES_HIT_GROUP"
        if stage in _HIT_SHADERS
        else "GENERAL"
    )
    own = {
        "type": getattr(vk, f"VK_RAY_TRACING_SHADER_GROUP_TYPE_{kind}_KHR"),
        _HIT_SHADERS.get(stage, "generalShader"): 0,
    }
    return [empty | own] + ([empty | {"generalShader": 1}] if stage != "ray generation" else [])


def _graphics_state(job: Job, layout: Layout, companions: Companions) -> dict[str, Any]:
    width, height = job.frame
    kinds = job.attribute_kinds()
    attributes = [
        {"location": location, "format": vulkan_format(FULL_FORMATS[kind].name), "offset": 16 * index}
        for index, (location, kind) in enumerate(kinds.items())
    ]
    return {
        "renderPass": layout.render_pass,
        "pVertexInputState": {
            "pVertexBindingDescriptions": ([{"stride": 16 * len(kinds)}] if kinds else []),
            "pVertexAttributeDescriptions": attributes,
        },
        "pInputAssemblyState": {"topology": getattr(vk, f"VK_PRIMITIVE_TOPOLOGY_{companions.topology}")},
        "pTessellationState": {"patchControlPoints": companions.patch_size} if companions.patch_size else None,
        # Twice the frame, so that a triangle which needs no clipping covers it.
        "pViewportState": {
            "pViewports": [{"width": 2 * width, "height": 2 * height, "maxDepth": 1}],
            "pScissors": [{"extent": job.frame}],
        },
        "pRasterizationState": {"rasterizerDiscardEnable": job.stage == "vertex", "lineWidth": 1},
        "pMultisampleState": {"rasterizationSamples": 1},
        "pColorBlendState": {"pAttachments": [{"colorWriteMask": 0xF}] * layout.colour_count},
    }
