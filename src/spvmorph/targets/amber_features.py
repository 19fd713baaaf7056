"""The device features that an Amber test must ask for."""

from __future__ import annotations

import re

from spvmorph.inputs.job import Job
from spvmorph.inputs.layout import UnrunnableError
from spvmorph.targets.needs import CAPABILITY_NAMES, needs_of
from spvmorph.targets.vulkan.requirements import requirement_of

# The features of Vulkan 1.0, which Amber knows by their own names, and the later ones that it knows.
_FIRST_FEATURES = re.compile(
    r"shader(Float64|Int64|Int16|Image\w+Extended|StorageImage(Multisample|\w+Format)|C\w+Distance|Resource\w+)"
    r"|shader(Uniform|Storage)BufferArrayDynamicIndexing|shader(Sampled|Storage)ImageArrayDynamicIndexing"
    r"|imageCubeArray|sampleRateShading|geometryShader|tessellationShader|multiViewport"
)
_LATER_FEATURES = {
    "VariablePointerFeatures": ("VK_KHR_variable_pointers", r"variablePointers\w*"),
    "Float16Int8Features": ("VK_KHR_shader_float16_int8", r"shaderFloat16|shaderInt8"),
    "VulkanMemoryModelFeatures": ("VK_KHR_vulkan_memory_model", r"vulkanMemoryModel\w*"),
    "Storage8BitFeatures": ("VK_KHR_8bit_storage", r"\w+Buffer8BitAccess|storagePushConstant8"),
    "Storage16BitFeatures": ("VK_KHR_16bit_storage", r"\w+Buffer16BitAccess|storage\w+16"),
}


def feature_lines(binary: bytes, job: Job) -> list[str]:
    needs = needs_of(binary)
    lines = [f"DEVICE_FEATURE {job.stores_feature}"] * bool(job.stores_feature)
    for capability in sorted(needs.capabilities):
        requirement = requirement_of(CAPABILITY_NAMES.get(capability, ""))
        later = [
            (group, extension)
            for group, (extension, names) in _LATER_FEATURES.items()
            if re.fullmatch(names, requirement or "")
        ]
        if requirement and _FIRST_FEATURES.fullmatch(requirement):
            lines.append(f"DEVICE_FEATURE {requirement}")
        elif later:
            lines += [f"DEVICE_EXTENSION {later[0][1]}", f"DEVICE_FEATURE {later[0][0]}.{requirement}"]
        elif requirement and requirement.startswith("subgroup"):
            operation = requirement.removeprefix("subgroup") or "Basic"
            lines.append(f"DEVICE_FEATURE SubgroupSupportedOperations.{operation[0].lower()}{operation[1:]}")
            lines.append(f"DEVICE_FEATURE SubgroupSupportedStages.{job.stage}")
        elif requirement == "shaderDrawParameters":
            lines.append("DEVICE_EXTENSION VK_KHR_shader_draw_parameters")
        elif requirement != "":
            raise UnrunnableError(f"Amber cannot turn on the capability {CAPABILITY_NAMES.get(capability, capability)}")
    if "SPV_KHR_non_semantic_info" in needs.extensions:
        lines.append("DEVICE_EXTENSION VK_KHR_shader_non_semantic_info")
    return [*dict.fromkeys(lines)]
