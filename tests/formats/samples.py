"""Small files in the formats that we read ourselves."""

import base64
import json
import struct
import zlib

# Every kind of declaration, with one shader that is quick to assemble.
AMBER = """#!amber
DEVICE_FEATURE shaderInt64  # a comment
SHADER compute copy SPIRV-ASM TARGET_ENV spv1.3
OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main"
OpExecutionMode %main LocalSize 1 1 1
OpDecorate %k SpecId 3
OpDecorate %block Block
OpMemberDecorate %block 0 Offset 0
OpDecorate %b DescriptorSet 0
OpDecorate %b Binding 0
%void = OpTypeVoid
%fn = OpTypeFunction %void
%int = OpTypeInt 32 1
%zero = OpConstant %int 0
%k = OpSpecConstant %int 1
%block = OpTypeStruct %int
%to_block = OpTypePointer StorageBuffer %block
%to_int = OpTypePointer StorageBuffer %int
%b = OpVariable %to_block StorageBuffer
%main = OpFunction %void None %fn
%entry = OpLabel
%at = OpAccessChain %to_int %b %zero
%old = OpLoad %int %at
%new = OpIAdd %int %old %k
OpStore %at %new
OpReturn
OpFunctionEnd
END
STRUCT pair STRIDE 32
  vec3<float> place
  int32 count
  float weight OFFSET 16
END
BUFFER pairs DATA_TYPE pair STD140 DATA 1 2.5 3 -4
  0.5 END
BUFFER b DATA_TYPE int32 SIZE 4 SERIES_FROM 10 INC_BY -1
BUFFER c DATA_TYPE int32 SIZE 4 FILL 0
IMAGE picture FORMAT B8G8R8A8_UNORM DIM_2D WIDTH 2 HEIGHT 1 DATA 0 0 255 255 0x10 0 0 0 END
SAMPLER plain MAG_FILTER linear
PIPELINE compute first
  ATTACH copy SPECIALIZE 3 AS int32 -5
  BIND BUFFER b AS storage DESCRIPTOR_SET 0 BINDING 0
END
DERIVE_PIPELINE second FROM first
  BIND BUFFER b AS storage_dynamic \\
    DESCRIPTOR_SET 0 BINDING 0 OFFSET 8
END
REPEAT 3
  RUN first 1 1 1
END
RUN second 1 1 1
COPY b TO c
EXPECT c IDX 0 EQ -5 9 3 7
EXPECT c EQ_BUFFER b
EXPECT pairs IDX 0 TOLERANCE 1% EQ 1 2.51 3 -4 0.5
EXPECT picture IDX 0 0 SIZE 1 1 EQ_RGBA 255 0 0 255
"""


def varints(binary):
    coded = bytearray()
    for (word,) in struct.iter_unpack("<I", binary):
        while word > 0x7F:
            coded.append(word & 0x7F | 0x80)
            word >>= 7
        coded.append(word)
    return bytes(coded)


def entry(tag, key, document, rest=b"", deflated=True, checked=True):
    payload = json.dumps({"version": 6} | document).encode() + rest
    stored = zlib.compress(payload) if deflated else payload
    sizes = struct.pack("<4I", len(stored), 1 + deflated, zlib.crc32(stored) * checked, len(payload))
    return f"{tag:024x}{key:016x}".encode() + sizes + stored


def module_entry(key, binary, **options):
    coded = varints(binary)
    module = {"varintOffset": 0, "varintSize": len(coded), "codeSize": len(binary), "flags": 0}
    return entry(4, key, {"shaderModules": {f"{key:016x}": module}}, b"\0" + coded, **options)


def compute_entry(key, module, constant, **options):
    data = base64.b64encode(struct.pack("<2i", 99, constant)).decode()
    entries = [{"constantID": 0, "offset": 4, "size": 4}, {"constantID": 77, "offset": 0, "size": 4}]
    stage = {"stage": 32, "module": f"{module:016x}", "name": "main"}
    stage["specializationInfo"] = {"dataSize": 8, "data": data, "mapEntries": entries}
    return entry(7, key, {"computePipelines": {f"{key:016x}": {"stage": stage}}}, **options)


def archive(*entries):
    return b"\x81FOSSILIZEDB\0\0\0\6" + b"".join(entries)
