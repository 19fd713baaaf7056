"""The extensions and features that an Amber test must ask for."""

from __future__ import annotations

import re

from spvmorph.inputs.job import Job
from spvmorph.inputs.layout import UnrunnableError
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.targets.demands import demands_of
from spvmorph.targets.executors.vulkan.requirements import device_extension_of, requirement_of
from spvmorph.targets.needs import CAPABILITY_NAMES, needs_of
from spvmorph.toolchain.validator import needs_scalar_layout

# The features of Vulkan 1.0, which Amber knows by their own names, and the later ones that it knows.
_FIRST_FEATURES = re.compile(
    r"shader(Float64|Int64|Int16|Image\w+Extended|StorageImage(Multisample|\w+Format)|C\w+Distance|Resource\w+)"
    r"|shader(Uniform|Storage)BufferArrayDynamicIndexing|shader(Sampled|Storage)ImageArrayDynamicIndexing"
    r"|imageCubeArray|sampleRateShading|geometryShader|tessellationShader|multiViewport|\w+StoresAndAtomics"
)
_LATER_FEATURES = {
    "VariablePointerFeatures": ("VK_KHR_variable_pointers", r"variablePointers\w*"),
    "Float16Int8Features": ("VK_KHR_shader_float16_int8", r"shaderFloat16|shaderInt8"),
    "VulkanMemoryModelFeatures": ("VK_KHR_vulkan_memory_model", r"vulkanMemoryModel\w*"),
    "Storage8BitFeatures": ("VK_KHR_8bit_storage", r"\w+Buffer8BitAccess|storagePushConstant8"),
    "Storage16BitFeatures": ("VK_KHR_16bit_storage", r"\w+Buffer16BitAccess|storage\w+16"),
    "ZeroInitializeWorkgroupMemoryFeatures": ("VK_KHR_zero_initialize_workgroup_memory", r"shaderZeroInit\w+"),
    "BufferDeviceAddressFeatures": ("VK_KHR_buffer_device_address", r"bufferDeviceAddress"),
    "CooperativeMatrixFeaturesKHR": ("VK_KHR_cooperative_matrix", r"cooperativeMatrix"),
    "ShaderSubgroupExtendedTypesFeatures": ("VK_KHR_shader_subgroup_extended_types", r"shaderSubgroupExtendedTypes"),
}


def feature_lines(binary: bytes, job: Job) -> list[str]:
    """Raises UnrunnableError for what Amber cannot turn on."""
    needs, lines = needs_of(binary), []
    for name in (CAPABILITY_NAMES.get(each, str(each)) for each in sorted(needs.capabilities)):
        lines += _lines_for(requirement_of(name), f"the capability {name}", job.stage)
    for feature in demands_of(binary, job).features:
        lines += _lines_for(feature, f"the feature {feature}", job.stage)
    # SPIR-V 1.6 has that instruction with no extension.
    terminates = ["SPV_KHR_terminate_invocation"] if parse(binary).by_opcode[op.TerminateInvocation] else []
    for extension in sorted(needs.extensions.union(terminates)):
        if (needed := device_extension_of(extension)) is None:
            raise UnrunnableError(f"Amber cannot turn on the extension {extension}")
        lines += [f"DEVICE_EXTENSION {needed}"] if needed else []
    lines += ["DEVICE_EXTENSION VK_EXT_scalar_block_layout"] if needs_scalar_layout(binary) else []
    return [*dict.fromkeys(lines)]


def validation_options(binary: bytes) -> list[str]:
    """Amber's own validation cannot be told of the scalar block layout."""
    return ["--disable-spirv-val"] if needs_scalar_layout(binary) else []


def _lines_for(requirement: str | None, what: str, stage: str) -> list[str]:
    if requirement is None:
        raise UnrunnableError(f"Amber cannot turn on {what}")
    for group, (extension, names) in _LATER_FEATURES.items():
        if re.fullmatch(names, requirement):
            return [f"DEVICE_EXTENSION {extension}", f"DEVICE_FEATURE {group}.{requirement}"]
    if _FIRST_FEATURES.fullmatch(requirement):
        return [f"DEVICE_FEATURE {requirement}"]
    if requirement.startswith("subgroup operations"):
        return [f"DEVICE_FEATURE SubgroupSupportedStages.{stage}"]
    if requirement.startswith("subgroup") and "DynamicId" not in requirement:
        operation = requirement.removeprefix("subgroup") or "Basic"
        return [f"DEVICE_FEATURE SubgroupSupportedOperations.{operation[0].lower()}{operation[1:]}"]
    if requirement == "shaderDrawParameters":
        return ["DEVICE_EXTENSION VK_KHR_shader_draw_parameters"]
    return _lines_for(None, what, stage) if requirement else []
