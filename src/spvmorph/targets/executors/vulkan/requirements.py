"""What a device must have for each SPIR-V capability and extension, by Vulkan's appendix on its SPIR-V environment.

A requirement lists features, properties, extensions and versions that must all be there; `|` parts alternatives.
What is not listed counts as unsupported.
"""

from __future__ import annotations

from collections.abc import Set

from spvmorph.ir.grammar.enums import Capability
from spvmorph.targets.demands import FLOAT_CONTROLS
from spvmorph.targets.records import Features

# Each device extension that is turned on where present, with the structure of its features, if it has one.
DEVICE_EXTENSIONS = {
    "VK_KHR_portability_subset": "",
    "VK_KHR_deferred_host_operations": "",
    "VK_KHR_shader_non_semantic_info": "",
    "VK_EXT_shader_stencil_export": "",
    "VK_EXT_shader_subgroup_ballot": "",
    "VK_EXT_shader_subgroup_vote": "",
    "VK_EXT_post_depth_coverage": "",
    "VK_EXT_shader_viewport_index_layer": "",
    "VK_GOOGLE_decorate_string": "",
    "VK_GOOGLE_hlsl_functionality1": "",
    "VK_GOOGLE_user_type": "",
    "VK_KHR_acceleration_structure": "AccelerationStructureFeaturesKHR",
    "VK_KHR_ray_tracing_pipeline": "RayTracingPipelineFeaturesKHR",
    "VK_KHR_ray_query": "RayQueryFeaturesKHR",
    "VK_KHR_ray_tracing_maintenance1": "RayTracingMaintenance1FeaturesKHR",
    "VK_KHR_ray_tracing_position_fetch": "RayTracingPositionFetchFeaturesKHR",
    "VK_KHR_fragment_shading_rate": "FragmentShadingRateFeaturesKHR",
    "VK_KHR_fragment_shader_barycentric": "FragmentShaderBarycentricFeaturesKHR",
    "VK_KHR_shader_clock": "ShaderClockFeaturesKHR",
    "VK_KHR_shader_subgroup_uniform_control_flow": "ShaderSubgroupUniformControlFlowFeaturesKHR",
    "VK_KHR_workgroup_memory_explicit_layout": "WorkgroupMemoryExplicitLayoutFeaturesKHR",
    "VK_EXT_fragment_shader_interlock": "FragmentShaderInterlockFeaturesEXT",
    "VK_EXT_mesh_shader": "MeshShaderFeaturesEXT",
    "VK_EXT_shader_atomic_float": "ShaderAtomicFloatFeaturesEXT",
    "VK_EXT_shader_atomic_float2": "ShaderAtomicFloat2FeaturesEXT",
    "VK_EXT_shader_image_atomic_int64": "ShaderImageAtomicInt64FeaturesEXT",
    "VK_EXT_transform_feedback": "TransformFeedbackFeaturesEXT",
}
# In the order of their bits in VkSubgroupFeatureFlags.
SUBGROUP_OPERATIONS = ("", "Vote", "Arithmetic", "Ballot", "Shuffle", "ShuffleRelative", "Clustered", "Quad")

# Capabilities whose feature is their own name after `shader`.
_NAMESAKES = """
Float16 Float64 Int8 Int16 Int64 ImageGatherExtended StorageImageMultisample ClipDistance CullDistance
StorageImageReadWithoutFormat StorageImageWriteWithoutFormat DrawParameters DemoteToHelperInvocation
UniformBufferArrayDynamicIndexing SampledImageArrayDynamicIndexing StorageBufferArrayDynamicIndexing
StorageImageArrayDynamicIndexing InputAttachmentArrayDynamicIndexing UniformTexelBufferArrayDynamicIndexing
StorageTexelBufferArrayDynamicIndexing UniformBufferArrayNonUniformIndexing SampledImageArrayNonUniformIndexing
StorageBufferArrayNonUniformIndexing StorageImageArrayNonUniformIndexing InputAttachmentArrayNonUniformIndexing
UniformTexelBufferArrayNonUniformIndexing StorageTexelBufferArrayNonUniformIndexing
"""
# Those whose feature is their own name, less any vendor's suffix.
_OWN_NAMES = """
ImageCubeArray SampleRateShading MultiViewport TransformFeedback GeometryStreams StorageBuffer16BitAccess
UniformAndStorageBuffer16BitAccess StoragePushConstant16 StorageInputOutput16 StorageBuffer8BitAccess
UniformAndStorageBuffer8BitAccess StoragePushConstant8 VariablePointers VariablePointersStorageBuffer
RuntimeDescriptorArray VulkanMemoryModel VulkanMemoryModelDeviceScope RayQueryKHR RayTracingPositionFetchKHR
RayTraversalPrimitiveCullingKHR FragmentShaderSampleInterlockEXT FragmentShaderPixelInterlockEXT
WorkgroupMemoryExplicitLayoutKHR WorkgroupMemoryExplicitLayout8BitAccessKHR WorkgroupMemoryExplicitLayout16BitAccessKHR
"""
_ALWAYS = """
Matrix Shader InputAttachment Sampled1D Image1D SampledBuffer ImageBuffer ImageQuery DerivativeControl
StorageImageExtendedFormats DeviceGroup
"""
_CAPABILITIES = {
    **dict.fromkeys(_ALWAYS.split(), ""),
    **{name: f"shader{name}" for name in _NAMESAKES.split()},
    **{name: name[0].lower() + name[1:].removesuffix("KHR").removesuffix("EXT") for name in _OWN_NAMES.split()},
    **{f"GroupNonUniform{name}": f"subgroup{name}" for name in SUBGROUP_OPERATIONS},
    **{name: "|".join(f"shader{name}Float{bits}" for bits in (16, 32, 64)) for name in FLOAT_CONTROLS},
    **{
        f"AtomicFloat{bits}{kind}EXT": f"shaderBufferFloat{bits}Atomic{kind} shaderSharedFloat{bits}Atomic{kind}"
        for bits in (16, 32, 64)
        for kind in ("Add", "MinMax")
    },
    **{
        f"DotProduct{inputs}": "shaderIntegerDotProduct"
        for inputs in ("", "InputAll", "Input4x8Bit", "Input4x8BitPacked")
    },
    "Geometry": "geometryShader",
    "Tessellation": "tessellationShader",
    "TessellationPointSize": "shaderTessellationAndGeometryPointSize",
    "GeometryPointSize": "shaderTessellationAndGeometryPointSize",
    "Int64Atomics": "shaderBufferInt64Atomics shaderSharedInt64Atomics",
    "Int64ImageEXT": "shaderImageInt64Atomics",
    "SparseResidency": "shaderResourceResidency",
    "MinLod": "shaderResourceMinLod",
    "SampledCubeArray": "imageCubeArray",
    "ImageMSArray": "shaderStorageImageMultisample",
    "InterpolationFunction": "sampleRateShading",
    "MultiView": "multiview",
    "ShaderLayer": "shaderOutputLayer",
    "ShaderViewportIndex": "shaderOutputViewportIndex",
    "ShaderViewportIndexLayerEXT": "VK_EXT_shader_viewport_index_layer",
    "ShaderNonUniform": "1.2",
    "UniformDecoration": "1.3",
    "PhysicalStorageBufferAddresses": "bufferDeviceAddress",
    "SubgroupBallotKHR": "VK_EXT_shader_subgroup_ballot",
    "SubgroupVoteKHR": "VK_EXT_shader_subgroup_vote",
    "StencilExportEXT": "VK_EXT_shader_stencil_export",
    "SampleMaskPostDepthCoverage": "VK_EXT_post_depth_coverage",
    "ShaderClockKHR": "shaderSubgroupClock shaderDeviceClock",
    "FragmentShadingRateKHR": "pipelineFragmentShadingRate",
    "FragmentBarycentricKHR": "fragmentShaderBarycentric",
    "MeshShadingEXT": "meshShader taskShader",
    "RayTracingKHR": "rayTracingPipeline",
    "RayCullMaskKHR": "rayTracingMaintenance1",
    "RayQueryPositionFetchKHR": "rayTracingPositionFetch",
}
_CORE_EXTENSIONS = {
    "1.1": "KHR_variable_pointers KHR_shader_draw_parameters KHR_16bit_storage KHR_storage_buffer_storage_class "
    "KHR_multiview KHR_device_group",
    "1.2": "KHR_8bit_storage KHR_float_controls EXT_shader_viewport_index_layer EXT_descriptor_indexing "
    "KHR_vulkan_memory_model KHR_physical_storage_buffer",
    "1.3": "EXT_demote_to_helper_invocation KHR_terminate_invocation KHR_integer_dot_product",
}
# Of those, the ones whose Vulkan extension has another name.
_PROMOTED = {
    "KHR_physical_storage_buffer": "VK_KHR_buffer_device_address",
    **{
        name: f"VK_{name[:3]}_shader{name[3:]}"
        for name in (
            "KHR_float_controls", "EXT_demote_to_helper_invocation", "KHR_terminate_invocation",
            "KHR_integer_dot_product", "KHR_subgroup_uniform_control_flow",
        )
    },
}  # fmt: skip
_NAMESAKE_EXTENSIONS = """
KHR_ray_query KHR_ray_tracing_position_fetch KHR_fragment_shading_rate KHR_fragment_shader_barycentric
KHR_shader_clock KHR_workgroup_memory_explicit_layout EXT_fragment_shader_interlock EXT_mesh_shader
EXT_shader_stencil_export GOOGLE_decorate_string GOOGLE_hlsl_functionality1 GOOGLE_user_type
"""
_EXTENSIONS = {
    **{f"SPV_{name}": version for version, names in _CORE_EXTENSIONS.items() for name in names.split()},
    **{f"SPV_{name}": f"VK_{name}" for name in _NAMESAKE_EXTENSIONS.split()},
    "SPV_KHR_non_semantic_info": "1.3|VK_KHR_shader_non_semantic_info",
    "SPV_KHR_shader_ballot": "VK_EXT_shader_subgroup_ballot",
    "SPV_KHR_subgroup_vote": "VK_EXT_shader_subgroup_vote",
    "SPV_KHR_post_depth_coverage": "VK_EXT_post_depth_coverage",
    "SPV_KHR_ray_tracing": "VK_KHR_ray_tracing_pipeline",
    "SPV_KHR_ray_cull_mask": "VK_KHR_ray_tracing_maintenance1",
    "SPV_KHR_subgroup_uniform_control_flow": "shaderSubgroupUniformControlFlow",
    "SPV_EXT_shader_image_int64": "VK_EXT_shader_image_atomic_int64",
    "SPV_EXT_shader_atomic_float_add": "VK_EXT_shader_atomic_float",
    "SPV_EXT_shader_atomic_float_min_max": "VK_EXT_shader_atomic_float2",
    "SPV_EXT_shader_atomic_float16_add": "VK_EXT_shader_atomic_float2",
}


def requirement_of(capability: str) -> str | None:
    return _CAPABILITIES.get(capability)


def device_extension_of(extension: str) -> str | None:
    """The Vulkan extension that brings a SPIR-V one: "" if Vulkan 1.1 has it, and None if we do not know it."""
    requirement = _EXTENSIONS.get(extension)
    if requirement is None or requirement == "1.1":
        return requirement and ""
    name = extension.removeprefix("SPV_")
    return _PROMOTED.get(name) or (requirement.rpartition("|")[2] if "VK_" in requirement else f"VK_{name}")


def features_of(offered: Set[str]) -> Features:
    def met(requirement: str) -> bool:
        return any(offered >= set(choice.split()) for choice in requirement.split("|"))

    return Features(
        frozenset(getattr(Capability, name) for name, requirement in _CAPABILITIES.items() if met(requirement)),
        frozenset(name for name, requirement in _EXTENSIONS.items() if met(requirement)),
        0x10600 if met("1.3") else 0x10500 if met("1.2") else 0x10300,
    )
