"""Shaders that our runner gives to no device. Their tests hold them to results worked out by other means."""

from functools import cache

from spvmorph.toolchain.assembly import assemble
from tests.interpret.shaders import glsl, valid

_MATRICES = "KHR_cooperative_matrix KHR_memory_scope_semantics EXT_shader_explicit_arithmetic_types"
_FRAME = """
OpCapability Shader | {capabilities} | OpMemoryModel Logical GLSL450 | OpEntryPoint GLCompute %main "main" %b
OpExecutionMode %main LocalSize 1 1 1 | OpDecorate %block Block | OpMemberDecorate %block 0 Offset 0
OpDecorate %words ArrayStride 4 | OpDecorate %b DescriptorSet 0 | OpDecorate %b Binding 0
%void = OpTypeVoid | %fn = OpTypeFunction %void | %uint = OpTypeInt 32 0 | %float = OpTypeFloat 32
%0u = OpConstant %uint 0 | %1u = OpConstant %uint 1 | %2u = OpConstant %uint 2 | %one = OpConstant %float 1
%words = OpTypeRuntimeArray %uint | %block = OpTypeStruct %words | %pair = OpTypeVector %uint 2
%pointer = OpTypeUntypedPointerKHR StorageBuffer | %b = OpUntypedVariableKHR %pointer StorageBuffer %block
{declarations}
%main = OpFunction %void None %fn | %entry = OpLabel
%first = OpUntypedAccessChainKHR %pointer %block %b %0u %0u
%third = OpUntypedInBoundsAccessChainKHR %pointer %block %b %0u %2u
{body}
OpReturn | OpFunctionEnd
"""


def untyped(body, declarations="", capabilities="", extensions=""):
    names = [f"OpCapability {each}" for each in f"UntypedPointersKHR {capabilities}".split()]
    names += [f'OpExtension "SPV_{each}"' for each in f"KHR_untyped_pointers {extensions}".split()]
    text = _FRAME.format(body=body, declarations=declarations, capabilities=" | ".join(names))
    return valid(assemble(text.replace(" | ", "\n"), "vulkan1.3"), "vulkan1.3")


def matrices(number, result, fence="controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, 8);"):
    """Two subgroups each work out a * transpose(b) + 1, and pass it through workgroup memory."""
    text = f"""layout(local_size_x = 64) in;
    layout(binding = 0) buffer B {{ {number} a[2 * 128], b[64]; {result} c[2 * 128]; uint count; }};
    shared {result} staged[2 * 128];
    void main() {{
        coopmat<{number}, gl_ScopeSubgroup, 16, 8, gl_MatrixUseA> x;
        coopmat<{number}, gl_ScopeSubgroup, 8, 8, gl_MatrixUseB> y;
        coopMatLoad(x, a, 128 * gl_SubgroupID, 8, gl_CooperativeMatrixLayoutRowMajor);
        coopMatLoad(y, b, 0, 8, gl_CooperativeMatrixLayoutColumnMajor);
        coopMatStore(coopMatMulAdd(x, y, coopmat<{result}, gl_ScopeSubgroup, 16, 8, gl_MatrixUseAccumulator>(1)),
                     staged, 128 * gl_SubgroupID, 8, gl_CooperativeMatrixLayoutRowMajor);
        {fence}
        for (uint i = 0; i < 4; i++) c[4 * gl_LocalInvocationIndex + i] = staged[4 * gl_LocalInvocationIndex + i];
        if (gl_LocalInvocationIndex == 0) count = x.length();
    }}"""
    return glsl(text, "comp", f"{_MATRICES} KHR_shader_subgroup_basic", "vulkan1.3")


_SHADERS = {
    "geometry": lambda: glsl(
        """layout(lines, invocations = 2) in; layout(points, max_vertices = 2) out;
        layout(location = 0) in float given[]; layout(location = 0) out float passed;
        void main() {
            passed = given[gl_InvocationID]; gl_Layer = gl_PrimitiveIDIn; EmitVertex(); EndPrimitive();
            if (gl_InvocationID == 1) { gl_Layer = 7; EmitStreamVertex(0); EndStreamPrimitive(0); }
        }""",
        "geom",
    ),
    "control": lambda: glsl(
        """layout(vertices = 3) out; layout(location = 0) out int own[]; layout(location = 1) patch out int sum;
        void main() {
            own[gl_InvocationID] = 10 * gl_PrimitiveID + gl_InvocationID; gl_TessLevelInner[0] = 2;
            barrier();
            if (gl_InvocationID == 0) sum = own[1] + own[2];
        }""",
        "tesc",
    ),
    "evaluation": lambda: glsl(
        "layout(quads) in; layout(location = 0) out vec3 at; void main() { at = gl_TessCoord; }", "tese"
    ),
    "mesh": lambda: glsl(
        """layout(local_size_x = 3) in; layout(triangles, max_vertices = 3, max_primitives = 1) out;
        layout(location = 0) out uint own[];
        void main() {
            SetMeshOutputsEXT(3, 1); own[gl_LocalInvocationIndex] = 5 + gl_LocalInvocationIndex;
            if (gl_LocalInvocationIndex == 0) gl_PrimitiveTriangleIndicesEXT[0] = uvec3(2, 1, 0);
        }""",
        "mesh",
        "EXT_mesh_shader",
        "vulkan1.2",
    ),
    "task": lambda: glsl("void main() { EmitMeshTasksEXT(4, 2, 1); }", "task", "EXT_mesh_shader", "vulkan1.2"),
    "matrices": lambda: matrices("float16_t", "float"),
    "untyped": lambda: untyped(
        """%length = OpUntypedArrayLengthKHR %uint %block %b 0 | %both = OpCompositeConstructReplicateEXT %pair %length
        OpStore %first %both | %dot = OpFDot2MixAcc32VALVE %float %halves %halves %one | OpStore %third %dot""",
        """%half = OpTypeFloat 16 | %two = OpConstant %half 2 | %v2half = OpTypeVector %half 2
        %halves = OpConstantCompositeReplicateEXT %v2half %two""",
        "Float16 ReplicatedCompositesEXT DotProductFloat16AccFloat32VALVE",
        "EXT_replicated_composites VALVE_mixed_float_dot_product",
    ),
    "rotate": lambda: glsl(
        """layout(local_size_x = 8) in; layout(binding = 0) buffer B { uint v[8]; };
        void main() { v[gl_LocalInvocationIndex] = subgroupClusteredRotate(gl_LocalInvocationIndex, 1, 4); }""",
        "comp",
        "KHR_shader_subgroup_rotate",
    ),
    "fragment": lambda: glsl(
        """layout(pixel_interlock_ordered) in; layout(binding = 0) uniform sampler2D picture;
        layout(location = 0) flat in float16_t given; layout(location = 1) in float smoothed;
        layout(location = 0) out f16vec2 narrow; layout(location = 1) out vec2 free;
        void main() {
            beginInvocationInterlockARB(); narrow = f16vec2(given, gl_PointCoord.x); endInvocationInterlockARB();
            free = vec2(textureQueryLod(picture, vec2(smoothed)).y, interpolateAtOffset(smoothed, vec2(0.25)));
        }""",
        "frag",
        "ARB_fragment_shader_interlock EXT_shader_explicit_arithmetic_types",
    ),
}
SHADERS = {name: cache(make) for name, make in _SHADERS.items()}
