"""Shaders for the instructions that need more than operands: memory, images, atomics, subgroups and control flow."""

from dataclasses import replace

import numpy as np

from spvmorph.inputs.make import make_job
from spvmorph.toolchain.assembly import assemble
from tests.interpret.shaders import glsl, valid


def _each_into_results(kind, expressions, size, declarations="", before="", extensions="", environment="vulkan1.1"):
    """A compute shader in which each invocation stores each expression."""
    lines = [line for line in expressions.strip().splitlines() for line in line.split(";") if line.strip()]
    stores = [f"results[{at * size} + me] = {kind}({line});" for at, line in enumerate(lines)]
    text = f"""
    layout(local_size_x = {size}) in;
    layout(binding = 0, std430) buffer Results {{ {kind} results[{len(lines) * size}]; }};
    {declarations}
    void main() {{ uint me = gl_LocalInvocationID.x; {before} {" ".join(stores)} }}"""
    return glsl(text, "comp", extensions, environment)


def _with_job(shader, **changes):
    return shader, replace(make_job(shader.module, attempt=5), **changes)


def subgroups():
    operands = {"Add": "nx", "Mul": ["n | 1u", "1 + x / 64"], "Min": "nix", "Max": "nix"}
    operands |= dict.fromkeys(["And", "Or", "Xor"], "np")
    arithmetic = [
        f"subgroup{scan}{name}({operand})"
        for name in operands
        for operand in operands[name]
        for scan in ("", "Inclusive", "Exclusive")
    ]
    others = """
    subgroupElect(); subgroupAll(n > 9); subgroupAny(p); subgroupAllEqual(me / 16); subgroupAllEqual(me / 2)
    subgroupBroadcast(n, 3); subgroupBroadcastFirst(i); ballot.x; subgroupInverseBallot(ballot)
    subgroupBallotBitExtract(ballot, 2); subgroupBallotBitCount(ballot); subgroupBallotInclusiveBitCount(ballot)
    subgroupBallotExclusiveBitCount(ballot); subgroupBallotFindLSB(ballot | 8); subgroupBallotFindMSB(ballot | 2)
    subgroupShuffle(n, n & 3); subgroupShuffleXor(x, 3); gl_SubgroupInvocationID > 0 ? up : 0
    gl_SubgroupInvocationID < 2 ? down : 0; subgroupQuadBroadcast(n, 2); subgroupQuadSwapHorizontal(n)
    subgroupQuadSwapVertical(n); subgroupQuadSwapDiagonal(n); gl_SubgroupSize; gl_NumSubgroups; gl_SubgroupID
    gl_SubgroupEqMask.x; gl_SubgroupLtMask.x; gl_SubgroupLeMask.x; gl_SubgroupGtMask.x & 15; gl_SubgroupGeMask.x & 15
    """
    before = """uint n = me * 2654435761u >> 20; int i = int(n) - 2000; float x = float(i) * 0.03125;
    bool p = n % 3 != 0; uvec4 ballot = subgroupBallot(p);
    uint up = subgroupShuffleUp(n, 1), down = subgroupShuffleDown(n, 2);"""
    names = "basic vote arithmetic ballot shuffle shuffle_relative quad"
    extensions = " ".join(f"KHR_shader_subgroup_{name}" for name in names.split())
    return _with_job(_each_into_results("float", ";".join([*arithmetic, others]), 32, "", before, extensions))


def subgroup_clusters():
    expressions = "subgroupClusteredAdd(me * me, 4); subgroupClusteredMax(me ^ 5, 2)"
    extensions = "KHR_shader_subgroup_clustered"
    return _with_job(_each_into_results("uint", expressions, 32, extensions=extensions))


def atomics():
    updates = [f"atomic{name}(words[{at}], n)" for at, name in enumerate(["Add", "Min", "Max", "And", "Or", "Xor"])]
    updates += ["atomicMin(signs[0], int(n))", "atomicMax(signs[1], int(n))", "atomicAdd(counter, me)"]
    declarations = """layout(binding = 1, std430) buffer Words { uint words[6]; int signs[2]; uint own[16]; };
    layout(binding = 2, r32ui) uniform uimage2D counts; shared uint counter;"""
    before = f"""uint n = me * 2654435761u | 4; if (me == 0) counter = 7; barrier(); {";".join(updates)};
    imageAtomicAdd(counts, ivec2(me & 3, 1), n); memoryBarrierShared(); barrier();"""
    relaxed = "gl_ScopeWorkgroup, gl_StorageSemanticsNone, gl_SemanticsRelaxed"
    expressions = f"""counter; atomicExchange(own[me], n); atomicCompSwap(own[me], n + (me & 1), 5)
    (atomicStore(own[me], own[me] + 1, {relaxed}), atomicLoad(own[me], {relaxed})); atomicAdd(own[me], 3)"""
    return _with_job(_each_into_results("uint", expressions, 16, declarations, before, "KHR_memory_scope_semantics"))


def float_atomics():
    declarations = "layout(binding = 1, std430) buffer Floats { float ends[2]; float own[16]; };"
    before = "atomicMin(ends[0], float(me) - 3); atomicMax(ends[1], float(me) * 0.5);"
    extensions = "EXT_shader_atomic_float EXT_shader_atomic_float2"
    return _with_job(_each_into_results("float", "atomicAdd(own[me], 0.1)", 16, declarations, before, extensions))


_SAMPLERS = "sampler1D line; sampler2D flat_; sampler3D solid; samplerCube cube; sampler2DArray layers"
_SAMPLES = """
texture(line, at.x); texture(flat_, at.xy); texture(solid, at); texture(cube, at - 0.3); texture(layers, at * 2)
textureOffset(flat_, at.xy, ivec2(-3, 2)); textureProj(flat_, vec3(at.xy, 2)); textureProjLod(flat_, at + 3, 1)
textureLod(flat_, at.yx, 2); textureGrad(flat_, at.xy, at.yz, at.zx); textureGather(flat_, at.xy, 2)
textureGatherOffset(layers, at, ivec2(1, -2)); texelFetch(flat_, pixel & 7, 0)
vec4(texture(depth, at), textureLod(depth, at, 0), 0, 0)
vec4(textureProj(depth, vec4(at, 2)), textureProjLod(depth, vec4(at, 2), 0), 0, 0)
textureGather(depth, at.xy, at.z); vec4(textureSize(layers, 0), textureQueryLevels(flat_))
texture(sampler2D(apart[pixel.x >= 0 ? 1 : 0], filtering), at.xy, 1.5); subpassLoad(before)
vec4(texelFetch(many, pixel & 7, 2).xy, textureSamples(many), textureSize(many).x)
"""


def _sampling(**settings):
    kinds = [
        *_SAMPLERS.split(";"),
        "sampler2DShadow depth",
        "texture2D apart[2]",
        "sampler filtering",
        "sampler2DMS many",
    ]
    declarations = "".join(f"layout(binding = {at + 1}) uniform {kind};" for at, kind in enumerate(kinds))
    samples = [each for line in _SAMPLES.strip().splitlines() for each in line.split(";")]
    stores = "".join(f"results[{at} * 256 + pixel.y * 16 + pixel.x] = vec4({each});" for at, each in enumerate(samples))
    text = f"""{declarations} layout(binding = 20, input_attachment_index = 0) uniform subpassInput before;
    layout(binding = 0, std430) buffer Results {{ vec4 results[{len(samples) * 256}]; }};
    void main() {{
      ivec2 pixel = ivec2(gl_FragCoord.xy);
      vec3 at = vec3(gl_FragCoord.xy * 0.171 - 0.83, dot(gl_FragCoord.xy, vec2(0.093, -0.031))); {stores} }}"""
    shader, job = _with_job(glsl(text, "frag"), frame=(16, 16))
    samplers = [replace(each, **settings) for each in job.samplers]
    images = [
        replace(each, size=(16, 16, 1), data=each.data[: 16 * 256]) if each.kind == "input" else each
        for each in job.images
    ]
    return shader, replace(job, samplers=tuple(samplers), images=tuple(images))


def nearest_samples():
    return _sampling()


def linear_mirrored_samples():
    return _sampling(filter="linear", address="mirror")


def clamped_samples():
    return _sampling(address="clamp")


def storage_images():
    formats = ["rgba32f", "rgba16f", "rgba8", "rgba8_snorm", "r32f", "rgba8ui", "rgba16i"]
    prefixes = [{"ui": "u", "6i": "i"}.get(name[-2:], "") for name in formats]
    declarations = "".join(
        f"layout(binding = {at + 1}, {name}) uniform {prefix}image2D image{at};"
        for at, (name, prefix) in enumerate(zip(formats, prefixes, strict=True))
    )
    writes = "".join(
        f"imageStore(image{at}, ivec2(me, 2), {prefix}vec4(me * 7.3, me / 9., 1, me * 0.3 - {0 if prefix else 1}));"
        for at, prefix in enumerate(prefixes)
    )
    reads = ";".join(f"imageLoad(image{at}, ivec2(me, 3))" for at in range(len(formats)))
    return _with_job(_each_into_results("vec4", reads + "; imageSize(image0).xyxy", 8, declarations, writes))


def derivatives():
    text = """layout(location = 0) in vec2 smooth_; layout(location = 1) flat in ivec2 flat_;
    layout(location = 0) out vec4 slopes[3]; layout(location = 3) out ivec2 whole;
    void main() {
      float x = gl_FragCoord.x * gl_FragCoord.x * 0.25 - gl_FragCoord.x * gl_FragCoord.y;
      if (int(gl_FragCoord.x * gl_FragCoord.y) % 7 == 3) demote;
      slopes[0] = vec4(dFdx(x), dFdy(x), fwidth(x), helperInvocationEXT());
      slopes[1] = vec4(dFdxFine(x), dFdyFine(x), fwidthFine(x), interpolateAtCentroid(smooth_).x);
      slopes[2] = vec4(dFdxCoarse(x), dFdyCoarse(x), fwidthCoarse(x), smooth_.y + gl_FragCoord.z);
      whole = flat_ + int(gl_FrontFacing);
      if (x > 100) discard;
    }"""
    return _with_job(glsl(text, "frag", "EXT_demote_to_helper_invocation"), frame=(31, 17))


def sample_inputs():
    text = """layout(location = 0) in vec2 smooth_; layout(location = 0) out vec4 color;
    void main() {
      color = vec4(interpolateAtSample(smooth_, 0), gl_SamplePosition + gl_SampleID);
      gl_SampleMask[0] = int(gl_FragCoord.x);
      if (gl_FragCoord.y > 20) terminateInvocation;
    }"""
    return _with_job(glsl(text, "frag", "EXT_terminate_invocation"))


def vertices():
    text = """layout(location = 0) in vec3 position; layout(location = 1) in uvec2 joints;
    layout(binding = 1) uniform usampler2D counts;
    layout(binding = 0, std140) uniform Scene { layout(row_major) mat4x3 rows; mat3 columns[2]; float scale[8]; };
    layout(push_constant) uniform Pushed { vec2 shift; };
    layout(constant_id = 3) const int count = 2; const int twice = count * 2 + 1;
    layout(location = 0) out Block { mat2 turn; vec3 normal; }; layout(location = 4, component = 1) out int number;
    void main() {
      float sums[twice]; for (int i = 0; i < twice; i++) sums[i] = scale[i] * i;
      gl_Position = vec4(rows * vec4(position, 1) + rows[joints.x & 3], sums[gl_VertexIndex % twice]);
      normal = columns[joints.y & 1] * position;
      float whole, part = modf(position.x * 5, whole); int power; float rest = frexp(position.y, power);
      turn = mat2(shift + whole, part, rest); number = gl_VertexIndex + power + gl_InstanceIndex;
      number += int(texelFetch(counts, ivec2(joints), 0).y + texture(counts, position.xy + 0.06).x);
    }"""
    return _with_job(glsl(text, "vert"), specialisation=((3, np.int32(3).tobytes()),))


def addresses():
    declarations = """layout(buffer_reference, std430) buffer Node { uint weights[8]; };
    layout(push_constant) uniform Pushed { Node first, second; };
    layout(binding = 1, std430) readonly buffer Tail { vec3 head; uvec2 tail[]; } tails[2];"""
    expressions = "first.weights[me]; second.weights[me] += 2; tails[1].tail.length(); tails[1].tail[me].y"
    return _with_job(_each_into_results("uint", expressions, 8, declarations, extensions="EXT_buffer_reference"))


def address_casts():
    """Such a shader has no job of its own, so it takes that of one without the casts, as a variant does."""
    declarations = """layout(buffer_reference, std430, buffer_reference_align = 4) buffer Node { uint weights[8]; };
    layout(push_constant) uniform Pushed { Node first; };"""
    extensions = "EXT_buffer_reference EXT_buffer_reference_uvec2 EXT_shader_explicit_arithmetic_types_int64"
    plain, cast = (
        _each_into_results("uint", f"{a}.weights[me]; {b}.weights[7 - me]", 8, declarations, extensions=extensions)
        for a, b in [("first", "first"), ("Node(uint64_t(first))", "Node(uvec2(first))")]
    )
    return cast, _with_job(plain)[1]


def relaxed_precision():
    declarations = "mediump float shade(mediump float x, mediump vec3 v) { return pow(x, 1.5) + dot(v, v) / (x + 1); }"
    before = "mediump float x = float(me) * 0.37; mediump int n = int(me) * 9;"
    return _with_job(_each_into_results("float", "shade(x, vec3(x, 1, 2)); n * n; x * x - 3", 16, declarations, before))


_POINTERS = """
OpCapability Shader | OpCapability VariablePointers
%glsl = OpExtInstImport "GLSL.std.450"
OpMemoryModel Logical GLSL450 | OpEntryPoint GLCompute %main "main" %index %first %second
OpExecutionMode %main LocalSize 8 1 1 | OpDecorate %index BuiltIn LocalInvocationIndex
OpDecorate %Words ArrayStride 4 | OpDecorate %ToWord ArrayStride 4 | OpDecorate %Block Block
OpMemberDecorate %Block 0 Offset 0 | OpMemberDecorate %Block 1 Offset 256 | OpMemberDecorate %Pair 0 Offset 0
OpMemberDecorate %Pair 1 Offset 8 | OpDecorate %first DescriptorSet 0 | OpDecorate %first Binding 0
OpDecorate %second DescriptorSet 0 | OpDecorate %second Binding 1
%float = OpTypeFloat 32 | %int = OpTypeInt 32 1 | %number = OpConstant %float 5.25
%ToFloat = OpTypePointer Function %float | %ToInt = OpTypePointer Function %int
%void = OpTypeVoid | %Main = OpTypeFunction %void | %bool = OpTypeBool | %uint = OpTypeInt 32 0
%c0 = OpConstant %uint 0 | %c1 = OpConstant %uint 1 | %c3 = OpConstant %uint 3 | %c8 = OpConstant %uint 8
%c64 = OpConstant %uint 64 | %uvec2 = OpTypeVector %uint 2 | %Words = OpTypeArray %uint %c64
%Pair = OpTypeStruct %uint %uint | %Plain = OpTypeStruct %uint %uint | %Block = OpTypeStruct %Words %Pair
%ToBlock = OpTypePointer StorageBuffer %Block | %ToWord = OpTypePointer StorageBuffer %uint
%ToPair = OpTypePointer StorageBuffer %Pair | %ToIndex = OpTypePointer Input %uint | %none = OpConstantNull %uvec2
%index = OpVariable %ToIndex Input | %first = OpVariable %ToBlock StorageBuffer
%second = OpVariable %ToBlock StorageBuffer
%main = OpFunction %void None %Main | %entry = OpLabel | %whole = OpVariable %ToFloat Function
%power = OpVariable %ToInt Function | %part = OpExtInst %float %glsl Modf %number %whole
%rest = OpExtInst %float %glsl Frexp %part %power | %whole_ = OpLoad %float %whole | %power_ = OpLoad %int %power
%product = OpFMul %float %whole_ %rest | %bits = OpBitcast %uint %product | %split = OpIAdd %uint %bits %power_
%me = OpLoad %uint %index | OpNop
%low = OpULessThan %bool %me %c3
%a = OpInBoundsAccessChain %ToWord %first %c0 %me | %b = OpAccessChain %ToWord %second %c0 %me
%either = OpSelect %ToWord %low %a %b | %p1 = OpPtrAccessChain %ToWord %either %c8 | OpCopyMemory %p1 %either
%p2 = OpPtrAccessChain %ToWord %a %c8 | %p3 = OpPtrAccessChain %ToWord %p2 %c8 | %p4 = OpPtrAccessChain %ToWord %p3 %c8
%p5 = OpPtrAccessChain %ToWord %p4 %c8 | %p6 = OpPtrAccessChain %ToWord %p5 %c8 | %copy = OpCopyObject %ToWord %p3
%x = OpAtomicIIncrement %uint %copy %c1 %c0 | %y = OpAtomicIDecrement %uint %p4 %c1 %c0
%z = OpAtomicISub %uint %p4 %c1 %c0 %x
%toPair = OpAccessChain %ToPair %second %c1 | %pair = OpLoad %Pair %toPair | %plain = OpCopyLogical %Plain %pair
%member = OpCompositeExtract %uint %plain 1 | %unset = OpUndef %uvec2
%half = OpCompositeInsert %uvec2 %member %unset 1
%mixed = OpVectorShuffle %uvec2 %none %half 3 0xFFFFFFFF | %kept = OpCompositeExtract %uint %mixed 0 | OpStore %p5 %kept
%third = OpAccessChain %ToWord %first %c0 %c3 | %same = OpPtrEqual %bool %a %third
%other = OpPtrNotEqual %bool %a %third
%apart = OpPtrDiff %uint %a %third | %one = OpSelect %uint %same %c64 %apart | %two = OpSelect %uint %other %one %c8
OpStore %p6 %two | OpSelectionMerge %end None | OpSwitch %me %end 1 %fall 2 %into 5 %into
%fall = OpLabel | OpStore %a %split | OpBranch %into
%into = OpLabel | %via = OpPhi %ToWord %a %entry %b %fall | OpStore %via %z | OpBranch %end
%end = OpLabel | OpReturn | OpFunctionEnd
"""


def pointers():
    return _with_job(valid(assemble(_POINTERS.replace(" | ", "\n"), "vulkan1.2"), "vulkan1.2"))


PROGRAMS = {
    make.__name__: make
    for make in (
        subgroups, subgroup_clusters, atomics, float_atomics, nearest_samples, linear_mirrored_samples, clamped_samples,
        storage_images, derivatives, sample_inputs, vertices, addresses, address_casts, relaxed_precision, pointers,
    )
}  # fmt: skip
