"""A shader for each row of docs/rules.md, and beside most a like one that keeps the rule. All are model-written."""

from spvmorph.toolchain.assembly import disassemble
from tests.interpret.shaders import compute, fragment, glsl
from tests.support import assembled

_SUBGROUPS = " ".join(
    f"KHR_shader_subgroup_{name}" for name in ("arithmetic", "ballot", "shuffle", "clustered", "quad", "vote")
)
_IMAGE = "layout(binding = 1, r32ui) uniform uimage2D image;"
_PICTURE = "layout(binding = 1) uniform sampler2D picture;"
_ASSEMBLY = """
OpCapability Shader | {capabilities}
%glsl = OpExtInstImport "GLSL.std.450" | OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" %index %data {interface} | OpExecutionMode %main LocalSize 8 1 1 | {modes}
OpDecorate %index BuiltIn LocalInvocationIndex | OpDecorate %words ArrayStride 4 | OpDecorate %floats ArrayStride 4
OpDecorate %Data Block | OpMemberDecorate %Data 0 Offset 0 | OpMemberDecorate %Data 1 Offset 256
OpDecorate %data DescriptorSet 0 | OpDecorate %data Binding 0 | {decorations}
%void = OpTypeVoid | %plain = OpTypeFunction %void | %bool = OpTypeBool | %uint = OpTypeInt 32 0
%int = OpTypeInt 32 1 | %float = OpTypeFloat 32
%u0 = OpConstant %uint 0 | %u1 = OpConstant %uint 1 | %u2 = OpConstant %uint 2 | %u3 = OpConstant %uint 3
%u4 = OpConstant %uint 4 | %u20 = OpConstant %uint 20 | %u64 = OpConstant %uint 64 | %u40000 = OpConstant %uint 40000
%u70000 = OpConstant %uint 70000 | %most = OpConstant %uint 4294967295 | %tenth = OpConstant %float 0.1
%words = OpTypeArray %uint %u64 | %floats = OpTypeArray %float %u64 | %Data = OpTypeStruct %words %floats
%pData = OpTypePointer StorageBuffer %Data | %pWord = OpTypePointer StorageBuffer %uint
%pInput = OpTypePointer Input %uint | %pOwn = OpTypePointer Function %uint | %pPrivate = OpTypePointer Private %uint
%index = OpVariable %pInput Input | %data = OpVariable %pData StorageBuffer | {declarations}
%main = OpFunction %void None %plain | %entry = OpLabel | {variables}
%me = OpLoad %uint %index | %mine = OpAccessChain %pWord %data %u0 %me
{body}
OpStore %mine %x | OpReturn | OpFunctionEnd | {functions}
"""


def assembly(body, capabilities="", relaxed="", **parts):
    """The body computes %x, which each invocation stores at its own word."""
    names = ["interface", "modes", "decorations", "declarations", "variables", "functions"]
    parts = dict.fromkeys(names, "") | parts
    parts["decorations"] += "".join(f"\nOpDecorate {each} RelaxedPrecision" for each in relaxed.split())
    lines = "\n".join(f"OpCapability {each}" for each in capabilities.split())
    return assembled(_ASSEMBLY.format(body=body, capabilities=lines, **parts), "vulkan1.2").shader


def subgroup(body, size=8):
    return compute(body, size=size, extensions=_SUBGROUPS)


def vertex(body, declarations="layout(binding = 0, std430) buffer Data { uint v[64]; float f[64]; };"):
    return glsl(f"{declarations} void main() {{ uint me = gl_VertexIndex; gl_Position = vec4(0); {body} }}", "vert")


def _descriptors(index):
    declarations = (
        "layout(binding = 1) readonly buffer I { uint w[8]; } a[2]; layout(binding = 2) uniform sampler2D t[2];"
    )
    body = f"v[me] = a[{index}].w[me]; f[me] = texelFetch(t[{index}], ivec2(me, 0), 0).x;"
    return compute(body, declarations, extensions="EXT_nonuniform_qualifier")


def _half_marked(second):
    body = "vec4 a = texelFetch(t[nonuniformEXT(me & 1)], ivec2(0), 0);"
    body += f"f[me] = a.x + texelFetch(t[{second}], ivec2(0), 0).y;"
    return compute(body, "layout(binding = 2) uniform sampler2D t[2];", extensions="EXT_nonuniform_qualifier")


def _two_parameters(arguments, decorations=""):
    return assembly(
        f"%x = OpFunctionCall %uint %f {arguments}",
        decorations=decorations,
        declarations="%both = OpTypeFunction %uint %pOwn %pOwn",
        variables="%v = OpVariable %pOwn Function %u1 | %w = OpVariable %pOwn Function %u3",
        functions="%f = OpFunction %uint None %both | %a = OpFunctionParameter %pOwn | %b = OpFunctionParameter %pOwn\n"
        "%l = OpLabel | OpStore %a %u2 | %r = OpLoad %uint %b | OpReturnValue %r | OpFunctionEnd",
    )


def _parameter_and_global(read):
    return assembly(
        "%x = OpFunctionCall %uint %f %g",
        interface="%g %h",
        declarations="%one = OpTypeFunction %uint %pPrivate\n"
        "%g = OpVariable %pPrivate Private %u1 | %h = OpVariable %pPrivate Private %u1",
        functions="%f = OpFunction %uint None %one | %a = OpFunctionParameter %pPrivate\n"
        f"%l = OpLabel | OpStore %a %u2 | %r = OpLoad %uint {read} | OpReturnValue %r | OpFunctionEnd",
    )


def _memory_model(qualifier, barrier="gl_SemanticsAcquireRelease"):
    return glsl(
        f"#pragma use_vulkan_memory_model\nlayout(local_size_x = 8) in; layout(binding = 0) {qualifier} buffer O"
        "{ uint v[16]; }; void main() { uint i = gl_LocalInvocationIndex; v[i] = i;"
        f"controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer, {barrier});"
        "v[8 + i] = v[7 - i]; }",
        "comp",
        "KHR_memory_scope_semantics",
    )


def _stepping(start):
    return assembly(
        f"%p = OpAccessChain %pWord %data %u0 {start} | %q = OpPtrAccessChain %pWord %p %u20 | %x = OpLoad %uint %q",
        "VariablePointersStorageBuffer",
        decorations="OpDecorate %pWord ArrayStride 4",
        declarations="%u50 = OpConstant %uint 50",
    )


def _difference(second):
    return assembly(
        f"%p = OpAccessChain %pWord %data %u0 %u20 | %q = OpAccessChain %pWord {second} | %x = OpPtrDiff %uint %p %q",
        "VariablePointers",
        interface="%other",
        decorations="OpDecorate %pWord ArrayStride 4 | OpDecorate %other DescriptorSet 0 | OpDecorate %other Binding 1",
        declarations="%other = OpVariable %pData StorageBuffer",
    )


def _address(offset):
    declarations = """layout(buffer_reference, buffer_reference_align = 16) buffer Far { uint w[8]; };
    layout(push_constant) uniform P { Far far; };"""
    text = "layout(local_size_x = 1) in; layout(binding = 0) buffer B { uint r; };"
    shader = glsl(f"{text} {declarations} void main() {{ r = far.w[{offset}]; }}", "comp", "EXT_buffer_reference")
    return assembled(disassemble(shader.binary).replace("Aligned 4", "Aligned 16")).shader


def _calling(control, statement, relaxed="", argument="%u70000"):
    return assembly(
        f"%x = OpFunctionCall %uint %f {argument}",
        relaxed=relaxed,
        interface="%g",
        declarations="%one = OpTypeFunction %uint %uint | %g = OpVariable %pPrivate Private %u1",
        functions=f"%f = OpFunction %uint {control} %one | %a = OpFunctionParameter %uint | %l = OpLabel\n"
        f"{statement} | OpReturnValue %a | OpFunctionEnd",
    )


def _loop(control):
    return assembly(
        "OpBranch %head | %head = OpLabel | %x = OpPhi %uint %u0 %entry %next %head | %next = OpIAdd %uint %x %u1\n"
        f"%more = OpULessThan %bool %next %u4 | OpLoopMerge %end %head {control}\n"
        "OpBranchConditional %more %head %end | %end = OpLabel"
    )


def _relaxed(body, marked="%x", **parts):
    return lambda: assembly(body, relaxed=marked, **parts), lambda: assembly(body, **parts)


def _both(make, broken, *kept):
    return lambda: make(broken), *[lambda each=each: make(each) for each in kept]


def _with(make, template, broken, *kept, **options):
    return _both(lambda text: make(template.replace("$", text), **options), broken, *kept)


_FULL = "uint full = subgroupAdd(1);"
_SHARED = "shared uint s[8];"
_STORING = "layout(binding = 0) buffer B { uint seen[1024]; };"
_PIXEL = "color = vec4(0); uint me = uint(at.y) * 32 + uint(at.x);"


# By name: what makes the shader that breaks the rule or takes the freedom, then those that make like ones that do not.
def _interlocked(times):
    body = "beginInvocationInterlockARB(); color = vec4(1); endInvocationInterlockARB();"
    shader = fragment(body, "layout(pixel_interlock_ordered) in;", "ARB_fragment_shader_interlock")
    begin = "OpBeginInvocationInterlockEXT\n"
    return assembled(disassemble(shader.binary).replace(begin, begin * times)).shader


CASES = {
    # Undefined
    "index": _with(compute, "v[me * $] = 1;", "10", "2"),
    "component": _with(compute, "v[me] = uvec4(1, 2, 3, 4)[me $];", "", "& 3"),
    "division": _with(compute, "v[me] = 7 / (me + $);", "0", "1"),
    "remainder": _with(compute, "v[me] = (int(me) - $) % 3;", "1", "0"),
    "shift": _with(compute, "v[me] = 1u << me * $;", "5", "4"),
    "field": _with(compute, "v[me] = bitfieldExtract(me, $, int(me));", "26", "25"),
    "conversion": _with(compute, "uint unused = uint(f[me] - $); v[me] = 1;", "2", "0"),
    "clamp": _with(compute, "v[me] = clamp(me, $, me);", "5", "0"),
    "unset": _with(compute, "uint x; if (me > $) x = 1; v[me] = x;", "0", "0 || me == 0"),
    "undefined_lane": _both(
        lambda lane: assembly(
            f"%p = OpCompositeConstruct %pair %me %me | %s = OpVectorShuffle %pair %p %p 0 {lane}\n"
            "%x = OpCompositeExtract %uint %s 1",
            declarations="%pair = OpTypeVector %uint 2",
        ),
        0xFFFFFFFF,
        1,
    ),
    "unreachable": _both(
        lambda limit: assembly(
            f"%x = OpCopyObject %uint %me | %c = OpUGreaterThan %bool %me {limit} | OpSelectionMerge %on None\n"
            "OpBranchConditional %c %never %on | %never = OpLabel | OpUnreachable | %on = OpLabel"
        ),
        "%u4",
        "%u20",
    ),
    "null_pointer": _both(
        lambda limit: assembly(
            f"%c = OpULessThan %bool %me {limit} | %p = OpSelect %pWord %c %mine %null | %x = OpLoad %uint %p",
            "VariablePointersStorageBuffer",
            declarations="%null = OpConstantNull %pWord",
        ),
        "%u4",
        "%u20",
    ),
    "pointer_step": _both(_stepping, "%u50", "%u20"),
    "pointer_difference": _both(_difference, "%other %u0 %u4", "%data %u0 %u4"),
    "alignment": _both(_address, 1, 4),
    "wrap": _both(
        lambda x: assembly(
            f"%y = OpIAdd %uint %me {x} | %x = OpCopyObject %uint %me", decorations="OpDecorate %y NoUnsignedWrap"
        ),
        "%most",
        "%u70000",
    ),
    "signed_wrap": _both(
        lambda x: assembly(f"%x = OpIMul %uint {x} %u70000", decorations="OpDecorate %x NoSignedWrap"),
        "%u40000",
        "%most",
    ),
    "marked_uniform": _both(
        lambda x: assembly(f"%x = OpIAdd %uint {x} %u1", decorations="OpDecorate %x Uniform"), "%me", "%u4"
    ),
    "not_readable": _both(
        lambda member: assembly("%x = OpLoad %uint %mine", decorations=f"OpMemberDecorate %Data {member} NonReadable"),
        0,
        1,
    ),
    "parameters": (
        lambda: _two_parameters("%v %v", "OpDecorate %a Aliased"),
        lambda: _two_parameters("%v %w"),
        lambda: _two_parameters("%v %v", "OpDecorate %a Aliased | OpDecorate %b Aliased"),
    ),
    "parameter_and_global": _both(_parameter_and_global, "%g", "%h"),
    "shared_binding": _with(
        compute,
        "v[me] = 5; f[me] = twin[me + $];",
        "0",
        "8",
        declarations="layout(binding = 0) buffer T { uint twin[128]; };",
    ),
    "descriptor": _both(_descriptors, "me & 1", "nonuniformEXT(me & 1)", "v[9] & 1"),
    "unmarked_descriptor": _both(_half_marked, "me / 4", "nonuniformEXT(me / 4)"),
    "push_index": _with(
        compute, "v[me] = a[$];", "me", "v[9] & 7", declarations="layout(push_constant) uniform P { uint a[8]; };"
    ),
    "broadcast": _both(
        lambda x: assembly(
            f"%i = OpBitwiseAnd %uint {x} %u1 | %y = OpGroupNonUniformBroadcast %uint %u3 %u2 %i\n"
            "%x = OpCopyObject %uint %me",
            "GroupNonUniformBallot",
        ),
        "%me",
        "%u4",
    ),
    "quad_broadcast": _both(
        lambda x: assembly(
            f"%i = OpBitwiseAnd %uint {x} %u1 | %y = OpGroupNonUniformQuadBroadcast %uint %u3 %u2 %i\n"
            "%x = OpCopyObject %uint %me",
            "GroupNonUniformQuad",
        ),
        "%me",
        "%u4",
    ),
    "inverse_ballot": _with(subgroup, "v[me] = uint(subgroupInverseBallot(uvec4($)));", "me", "~0u"),
    "cluster": _with(subgroup, "v[me] = subgroupClusteredMax(v[9], $);", "8", "1"),
    "absent_invocation": _with(subgroup, "v[me] = subgroupShuffleXor(me, $);", "8", "0"),
    "barrier": _with(compute, "if (me < $) barrier(); v[me] = 1;", "5", "8"),
    "barrier_after_continue": _with(
        compute,
        "for (int i = 0; i < 2; i++) { barrier(); $ v[me] += 1; }",
        "if (me > 3) continue;",
        "if (me > 3) v[me]++;",
    ),
    "race": _with(compute, "s[me] = me; $ v[me] = s[me ^ 1];", "", "barrier();", declarations=_SHARED),
    "write_after_fence": _with(
        compute,
        "$ barrier(); f[me] = v[me ^ 1];",
        "memoryBarrierBuffer(); v[me] = 1;",
        "v[me] = 1; memoryBarrierBuffer();",
    ),
    "private_access": _both(_memory_model, "", "workgroupcoherent"),
    "unflushed_access": _both(
        lambda barrier: _memory_model("nonprivate", barrier),
        "gl_SemanticsAcquireRelease",
        "gl_SemanticsAcquireRelease | gl_SemanticsMakeAvailable | gl_SemanticsMakeVisible",
    ),
    "texel": _with(compute, "imageStore(image, ivec2(me, $), uvec4(1));", "-1", "1", declarations=_IMAGE),
    "depth": _with(fragment, "color = vec4(1); if (at.x > $) gl_FragDepth = 0.5;", "4", "0"),
    "broken_quad": _with(fragment, "color = vec4(0); if (at.x > 5) color.$ = dFdx(at.x);", "x", "y = 1; color.x"),
    "specialised_length": _with(
        compute,
        "uint a[N - $]; v[me] = 1; if (me > 99) v[0] = a[0];",
        "2",
        "1",
        declarations="layout(constant_id = 0) const int N = 2;",
    ),
    # Free or bounded
    "rounding": _with(compute, "f[me] = f[me] * $ + 1;", "0.1", "0.5"),
    "regrouping": _with(compute, "f[me] = (f[me] + $) - $;", "33554432", "32"),
    "fusing": _with(compute, "float x = f[me] + $; f[me] = x * x - f[me + 9];", "4097", "16"),
    "library": _with(compute, "f[me] = $(f[me]);", "sin", "floor"),
    "denormal": _with(compute, "f[me] = (f[me] + 1) * $;", "1.17549435e-38 / 16", "1.17549435e-38 * 2"),
    "zero_sign": _with(compute, "v[me] = floatBitsToUint(f[me + 1] * $);", "0", "2"),
    "domain": _with(compute, "f[me] = $;", "sqrt(-f[me + 9])", "abs(-f[me + 9])"),
    "relaxed_float": _with(compute, "$ float x = f[me] + 4097; f[me] = x;", "mediump", "highp"),
    "relaxed_range": _with(compute, "$ float x = (f[me] + 1) * 16384; f[me] = x;", "mediump", "highp"),
    "relaxed_operand": _relaxed("%x = OpUDiv %uint %u70000 %u4"),
    "relaxed_sign": _relaxed("%x = OpExtInst %uint %glsl SMax %u40000 %me"),
    "relaxed_bits": _relaxed("%x = OpShiftRightLogical %uint %u40000 %u20"),
    "relaxed_variable": _relaxed("%x = OpLoad %uint %v", "%v", variables="%v = OpVariable %pOwn Function %u70000"),
    "relaxed_member": _both(
        lambda member: assembly(
            "%s = OpCompositeConstruct %Pair %u70000 %u70000 | %x = OpCompositeExtract %uint %s 0",
            decorations=f"OpMemberDecorate %Pair {member} RelaxedPrecision",
            declarations="%Pair = OpTypeStruct %uint %uint",
        ),
        0,
        1,
    ),
    "relaxed_parameter": _both(lambda marked: _calling("None", "OpNop", marked), "%a", ""),
    "relaxed_result": _both(lambda marked: _calling("None", "OpNop", marked), "%f", ""),
    "relaxed_subgroup": _relaxed(
        "%x = OpGroupNonUniformUMax %uint %u3 Reduce %u70000", capabilities="GroupNonUniformArithmetic"
    ),
    "relaxed_derivative": _with(fragment, "$ float x = at.x + 4096; color = vec4(dFdx(x));", "mediump", "highp"),
    "relaxed_image": _both(
        lambda precision: compute(
            "imageStore(image, ivec2(me, 0), vec4(4097)); f[me] = imageLoad(image, ivec2(me, 0)).x;",
            f"layout(binding = 1, r32f) uniform {precision} image2D image;",
        ),
        "mediump",
        "highp",
    ),
    "interpolation": _both(
        lambda flat: fragment("color = vec4(a);", f"layout(location = 0) {flat} in float a;"), "", "flat"
    ),
    "filtering": _with(fragment, "color = texture(picture, vec2($, 0.07));", "0.25", "0.2", declarations=_PICTURE),
    "subtexels": (lambda: fragment("color = texture(picture, vec2(0.2495, 0.07));", _PICTURE),),
    "missing_sample": _with(
        fragment,
        "color = vec4(interpolateAtSample(a, $));",
        "1",
        "0",
        declarations="layout(location = 0) flat in float a;",
    ),
    "coarse_derivative": _with(fragment, "color = vec4(dFdx$(at.x * at.y));", "Coarse", "Fine"),
    "divergent_derivative": _with(fragment, "color = vec4(0); if (at.x > $) color.x = dFdx(at.x);", "4", "0"),
    "subgroup_size": _with(subgroup, "v[me] = subgroup$(v[9]);", "Add", "Max"),
    "subgroup_layout": _with(
        subgroup,
        "$",
        "v[me] = subgroupShuffleXor(me, 1);",
        "uint all = subgroupAdd(me); if (subgroupElect()) atomicAdd(v[0], all);",
    ),
    "fall_through": _with(
        subgroup,
        _FULL + "switch (me & 1) { case 0: f[me] = 7; $ v[me] = subgroupAdd(1) - full; }",
        "case 1:",
        "} {",
    ),
    "early_return": _both(
        lambda statement: compute(
            _FULL + "leave(me); v[me] = subgroupAdd(1) - full;",
            f"void leave(uint me) {{ if (me > 3) {statement} f[me] += 1; }}",
            extensions=_SUBGROUPS,
        ),
        "return;",
        "f[me] = 0;",
    ),
    "atomic_order": _with(compute, "atomic$(v[0], me);", "Exchange", "Add"),
    "vertex_twice": _with(vertex, "v[me] $ 1;", "+=", "="),
    "fragment_twice": _with(fragment, _PIXEL + "atomic$(seen[me], 1);", "Add", "Or", declarations=_STORING),
    # Unsupported
    "loop_promise": _both(_loop, "MaxIterations 2", "DontUnroll"),
    "function_promise": _both(lambda statement: _calling("Pure", statement), "OpStore %g %a", "%r = OpLoad %uint %g"),
    "unknown_mode": _both(
        lambda extension: glsl(
            f"layout(local_size_x = 4) in; {extension} layout(binding = 0) buffer B {{ uint r[4]; }};"
            "void main() { r[gl_LocalInvocationIndex] = 1; }",
            "comp",
            "NV_compute_shader_derivatives",
        ),
        "layout(derivative_group_linearNV) in;",
        "",
    ),
    "level_of_detail": (lambda: fragment("color = textureQueryLod(picture, at).xyxy;", _PICTURE),),
    "interlock": (lambda: _interlocked(2), lambda: _interlocked(1)),
    "unknown_instruction": (
        lambda: fragment("sparseTextureARB(picture, at, color);", _PICTURE, "ARB_sparse_texture2"),
    ),
    "finer_ordering": _with(
        subgroup, "v[me] = 1; $ f[me] = v[me ^ 1];", "subgroupBarrier();", "memoryBarrierBuffer(); barrier();"
    ),
    "other_stage": (lambda: glsl("void main() {}", "rgen", "EXT_ray_tracing", "vulkan1.2"),),
    "ray_query": (
        lambda: glsl("void main() { rayQueryEXT q; rayQueryTerminateEXT(q); }", "comp", "EXT_ray_query", "vulkan1.2"),
    ),
    "demoted_helper": (
        lambda: fragment(
            "if (at.x > 4) demote; color = vec4(gl_HelperInvocation);", extensions="EXT_demote_to_helper_invocation"
        ),
    ),
}

_MESH = "layout(triangles, max_vertices = 3, max_primitives = 1) out; layout(location = 0) out vec4 o[]; void main() {}"

# By the name of a feature or a limit: a shader that asks something of it.
DEMANDS = {
    "shaderBufferFloat32Atomics": lambda: compute("atomicExchange(f[me], 1);", extensions="EXT_shader_atomic_float"),
    "shaderSharedInt64Atomics": lambda: compute(
        "atomicAdd(s, 1ul);", "shared uint64_t s;", extensions="ARB_gpu_shader_int64 EXT_shader_atomic_int64"
    ),
    "shaderSubgroupExtendedTypes": lambda: compute(
        "v[me] = uint(subgroupAdd(uint64_t(me)));",
        extensions=f"{_SUBGROUPS} ARB_gpu_shader_int64 EXT_shader_subgroup_extended_types_int64",
    ),
    "subgroupBroadcastDynamicId": CASES["broadcast"][1],
    "quadOperationsInAllStages": lambda: glsl(
        "void main() { gl_Position = subgroupQuadSwapVertical(vec4(1)); }", "vert", _SUBGROUPS
    ),
    "subgroup operations in compute shaders": CASES["subgroup_size"][0],
    "shaderZeroInitializeWorkgroupMemory": lambda: compute(
        "v[me] = s;", "shared uint s = {};", extensions="EXT_null_initializer"
    ),
    "maintenance4": lambda: glsl("layout(local_size_x_id = 0) in; void main() {}", "comp", environment="vulkan1.3"),
    "shaderDenormPreserveFloat32": lambda: assembly(
        "%x = OpCopyObject %uint %me", "DenormPreserve", modes="OpExecutionMode %main DenormPreserve 32"
    ),
    "denormBehaviorIndependence": lambda: assembly(
        "%x = OpCopyObject %uint %me",
        "DenormPreserve DenormFlushToZero",
        modes="OpExecutionMode %main DenormPreserve 32 | OpExecutionMode %main DenormFlushToZero 16",
    ),
    "fragmentStoresAndAtomics": CASES["fragment_twice"][0],
    "maxFragmentCombinedOutputResources": CASES["fragment_twice"][0],
    "maxFragmentInputComponents": CASES["interpolation"][0],
    "maxComputeWorkGroupInvocations": CASES["index"][1],
    "maxComputeSharedMemorySize": CASES["race"][1],
    "maxTexelOffset": lambda: fragment("color = textureOffset(picture, at, ivec2(1, 2));", _PICTURE),
    "maxMeshOutputVertices": lambda: glsl(_MESH, "mesh", "EXT_mesh_shader", "vulkan1.2"),
    "maxTransformFeedbackBufferDataStride": lambda: vertex("", "layout(location = 0, xfb_offset = 0) out vec4 o;"),
}
