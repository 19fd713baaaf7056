"""Modules are read and written word for word."""

import struct
from array import array

import pytest

from spvmorph.errors import MalformedError
from spvmorph.ir.binary import parse, serialise
from spvmorph.ir.grammar import op
from spvmorph.ir.text import assembly_line
from spvmorph.toolchain.assembly import assemble, disassemble
from spvmorph.toolchain.glsl import compile_glsl
from spvmorph.toolchain.shader import BUNDLED, bundled_shaders
from tests.support import lines, module

HEAP_SORT = (BUNDLED / "heap_sort.comp.spv").read_bytes()


def swapped(binary):
    words = array("I", binary)
    words.byteswap()
    return words.tobytes()


@pytest.mark.parametrize("path", bundled_shaders(), ids=lambda path: path.name)
def test_round_trip_in_either_byte_order(path):
    for binary in (path.read_bytes(), swapped(path.read_bytes())):
        assert serialise(parse(binary)) == serialise(parse(binary).copy()) == binary


@pytest.mark.parametrize("minor", range(7))
def test_round_trip_of_every_version(minor):
    binary = compile_glsl((BUNDLED / "textured.frag").read_text(), "frag", f"vulkan1.3spv1.{minor}")
    assert parse(binary).version == 0x10000 | minor << 8
    assert serialise(parse(binary)) == binary


def test_lines_and_debug_instructions_outside_blocks_keep_their_places():
    binary = assemble(
        """OpCapability Shader | OpExtension "SPV_KHR_non_semantic_info" | %1 = OpExtInstImport "NonSemantic.Own"
        OpMemoryModel Logical GLSL450 | %9 = OpString "a" | OpLine %9 1 1 | %2 = OpTypeVoid | %3 = OpTypeFunction %2 %2
        OpLine %9 2 1 | %4 = OpFunction %2 None %3 | OpNoLine | %5 = OpFunctionParameter %2 | OpLine %9 3 1
        %6 = OpLabel | OpLine %9 4 1 | OpReturn | OpNoLine | OpFunctionEnd | %7 = OpExtInst %2 %1 7 %4
        %10 = OpFunction %2 None %3 | OpFunctionEnd | %8 = OpExtInst %2 %1 7 %7 | OpNoLine""".replace(" | ", "\n")
    )
    read = parse(binary)
    assert serialise(read) == serialise(read.copy()) == binary
    assert [inst.op for inst in read.blocks[6].insts] == [op.Return]
    assert read.users[7] == [read.defs[8]]


@pytest.mark.parametrize(
    ("line", "ids"),
    [
        ("OpSwitch %21 %30 4294967297 %31 6 %32", [21, 30, 31, 32]),
        ("OpSwitch %10 %30 7 %31 6 %32 5 %33", [10, 30, 31, 32, 33]),
        ("OpStore %30 %31 Aligned|MakePointerAvailable 16 %32", [30, 31, 32]),
        ("OpCopyMemory %30 %31 Aligned 4 MakePointerVisible %32", [30, 31, 32]),
        ("%40 = OpImageFetch %8 %30 %31 Lod|ConstOffset %32 %33", [30, 31, 32, 33]),
        ("OpLoopMerge %30 %31 DependencyLength 32", [30, 31]),
        ("%40 = OpVectorShuffle %8 %30 %31 32 33", [30, 31]),
        ("%40 = OpExtInst %8 %1 FClamp %30 %31 %32", [1, 30, 31, 32]),
        ("%40 = OpExtInst %8 %22 vloadn %30 %31 32", [22, 30, 31]),
        ("%40 = OpSpecConstantOp %6 CompositeExtract %30 31", [30]),
    ],
)
def test_the_grammar_tells_ids_from_literals(line, ids):
    text = f"""%1 = OpExtInstImport "GLSL.std.450" | %22 = OpExtInstImport "OpenCL.std" | %6 = OpTypeInt 32 1
        %20 = OpTypeInt 64 0 | %21 = OpConstant %20 1 | %10 = OpConstant %6 1 | %2 = OpFunction %3 None %4
        %5 = OpLabel | {line} | OpReturn | OpFunctionEnd"""
    read = parse(assemble(text.replace(" | ", "\n")))
    inst = read.blocks[5].insts[0]
    assert inst.used_ids == ids
    assert "OpenCL" in read.extended_set(inst) or assembly_line(read, inst) == line


def test_an_entry_point_lists_ids_after_its_name():
    read = module(
        declarations="%20 = OpTypePointer Private %6 | %21 = OpVariable %20 Private",
        interface="%21",
        environment="vulkan1.2",
    ).shader.module
    assert read.by_opcode[op.EntryPoint][0].used_ids == [2, 21]


def test_lines_of_assembly_are_the_disassemblers():
    read = parse(HEAP_SORT)
    ours = [assembly_line(read, inst) for function in read.functions for inst in function.instructions()]
    assert ours == lines(disassemble(HEAP_SORT))[-len(ours) :]


@pytest.mark.parametrize(
    ("binary", "cause"),
    [
        (b"", "empty"),
        (b"hello, world, hello!", "magic"),
        (HEAP_SORT[:12], "cut short"),
        (HEAP_SORT[:1001], "cut short"),
        (HEAP_SORT[:-4], "cut short in function"),
        (HEAP_SORT[:20] + bytes(4), "cut short"),
        (HEAP_SORT + struct.pack("<I", 1 << 16 | 0xFFF0), "unknown opcode 65520"),
        (HEAP_SORT[:12] + struct.pack("<I", 1 << 31) + HEAP_SORT[16:], "past the limit"),
    ],
)
def test_broken_framing_is_named(binary, cause):
    with pytest.raises(MalformedError, match=cause):
        parse(binary)
