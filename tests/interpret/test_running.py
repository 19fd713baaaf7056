"""Control flow under masks, the bundled shaders' hashes, and the limits of size."""

import hashlib
import json
import sys

import numpy as np
import pytest

from spvmorph.inputs.make import make_job
from spvmorph.interpret.results import UnsupportedError
from spvmorph.interpret.run import interpret
from spvmorph.toolchain.assembly import assemble
from tests.interpret.shaders import compute, fragment, run, valid, words
from tests.support import DATA, bundled

HASHES = json.loads((DATA / "expected.json").read_text())
_FRAME = """
OpCapability Shader | OpCapability Int64 | OpMemoryModel Logical GLSL450 | OpEntryPoint GLCompute %main "main" %index
OpExecutionMode %main LocalSize 4 1 1 | OpDecorate %index BuiltIn LocalInvocationIndex | OpDecorate %Block Block
OpDecorate %Words ArrayStride 4 | OpMemberDecorate %Block 0 Offset 0 | OpDecorate %data DescriptorSet 0
OpDecorate %data Binding 0 | %void = OpTypeVoid | %Main = OpTypeFunction %void | %bool = OpTypeBool
%uint = OpTypeInt 32 0 | %long = OpTypeInt 64 1 | %Step = OpTypeFunction %uint %uint | %zero = OpConstant %uint 0
%one = OpConstant %uint 1 | %two = OpConstant %uint 2 | %four = OpConstant %uint 4 | %far = OpConstant %long -4294967296
%Words = OpTypeArray %uint %four | %Block = OpTypeStruct %Words | %ToBlock = OpTypePointer StorageBuffer %Block
%ToWord = OpTypePointer StorageBuffer %uint | %ToIndex = OpTypePointer Input %uint
%ToLocal = OpTypePointer Function %uint
%data = OpVariable %ToBlock StorageBuffer | %index = OpVariable %ToIndex Input | {declarations}
%main = OpFunction %void None %Main | %entry = OpLabel | %me = OpLoad %uint %index | {body}
%own = OpAccessChain %ToWord %data %zero %me | OpStore %own %result | OpReturn | {late_blocks}
OpFunctionEnd | {functions}
"""


def results(body, **parts):
    """What each of four invocations has in %result."""
    text = _FRAME.format(body=body, **dict.fromkeys(["declarations", "late_blocks", "functions"], "") | parts)
    return words(run(valid(assemble(text.replace(" | ", "\n"))))).tolist()


@pytest.mark.parametrize("name", HASHES)
def test_a_bundled_shader_gives_its_hash_exactly(name):
    reference = bundled(f"{name}.spv")
    expected = interpret(reference.shader.module, make_job(reference.shader.module, reference.uniform_values))
    raw = expected.outputs.raw()
    if name.endswith(".frag"):
        raw = (np.frombuffer(raw, "<f4") + np.float32(0)).tobytes()
    assert hashlib.sha256(raw).hexdigest() == HASHES[name]
    assert expected.is_exact


def test_lanes_that_leave_a_loop_keep_its_values_whatever_the_order_of_blocks():
    body = """OpBranch %head | %head = OpLabel | %i = OpPhi %uint %zero %entry %next %again
    %square = OpIMul %uint %i %i | %done = OpIEqual %bool %i %me | OpLoopMerge %end %again None
    OpBranchConditional %done %end %again | %end = OpLabel | %result = OpIAdd %uint %square %i"""
    late = "%again = OpLabel | %next = OpIAdd %uint %i %one | OpBranch %head"
    assert results(body, late_blocks=late) == [0, 2, 6, 12]


def test_phis_take_their_values_together():
    body = """OpBranch %head | %head = OpLabel | %i = OpPhi %uint %zero %entry %next %head
    %a = OpPhi %uint %one %entry %b %head | %b = OpPhi %uint %four %entry %a %head | %next = OpIAdd %uint %i %one
    %more = OpULessThan %bool %i %me | OpLoopMerge %end %head None | OpBranchConditional %more %head %end
    %end = OpLabel | %result = OpISub %uint %a %zero"""
    assert results(body) == [1, 4, 1, 4]


def test_a_wide_switch_falls_through():
    body = """%wide = OpSConvert %long %me | %selector = OpIMul %long %wide %far | OpSelectionMerge %end None
    OpSwitch %selector %end -4294967296 %first -8589934592 %second 1 %second | %first = OpLabel | OpBranch %second
    %second = OpLabel | %via = OpPhi %uint %one %first %two %entry | OpBranch %end
    %end = OpLabel | %result = OpPhi %uint %via %second %four %entry"""
    assert results(body) == [4, 1, 2, 4]


def test_an_initialiser_runs_on_every_call():
    function = """%count = OpFunction %uint None %Step | %by = OpFunctionParameter %uint | %start = OpLabel
    %local = OpVariable %ToLocal Function %four | %old = OpLoad %uint %local | %new = OpIAdd %uint %old %by
    OpStore %local %new | OpReturnValue %new | OpFunctionEnd"""
    body = "%first = OpFunctionCall %uint %count %me | %result = OpFunctionCall %uint %count %first"
    assert results(body, functions=function) == [8, 9, 10, 11]


def test_a_chain_of_calls_may_be_deeper_than_pythons_stack():
    depth = sys.getrecursionlimit() + 50
    functions = [
        f"""%f{at} = OpFunction %uint None %Step | %x{at} = OpFunctionParameter %uint | %l{at} = OpLabel
        %y{at} = {f"OpFunctionCall %uint %f{at + 1}" if at < depth else "OpCopyObject %uint"} %x{at}
        %z{at} = OpIAdd %uint %y{at} %one | OpReturnValue %z{at} | OpFunctionEnd"""
        for at in range(1, depth + 1)
    ]
    body = "%result = OpFunctionCall %uint %f1 %me"
    assert results(body, functions="\n".join(functions)) == [depth + me for me in range(4)]


def test_lanes_part_and_meet_in_deeply_nested_selections():
    depth = 300
    opening = [
        f"OpSelectionMerge %m{at} None | OpBranchConditional %low %in{at} %m{at} | %in{at} = OpLabel"
        for at in range(depth)
    ]
    closing = [f"OpBranch %m{at} | %m{at} = OpLabel" for at in reversed(range(depth))]
    ending = "%result = OpPhi %uint %one %m1 %two %entry"
    assert results("\n".join(["%low = OpULessThan %bool %me %two", *opening, *closing, ending])) == [1, 1, 2, 2]


def test_early_returns_and_discards_inside_calls():
    declarations = """float pick(float x, inout float seen) {
      for (float i = 0; ; i++) { seen += 1; if (i > x) return i; if (i == 2) discard; }
    }"""
    expected = run(
        fragment("float seen = 0; color = vec4(pick(at.x, seen)); color.y = seen;", declarations), frame=(3, 1)
    )
    assert words(expected, "<f4").reshape(3, 4)[:, :2].tolist() == [[1, 2], [2, 3], [0, 0]]


def test_a_frame_larger_than_one_batch():
    frame = words(run(fragment("color = vec4(at, dFdx(at.x * at.y), 1);"), frame=(101, 67)), "<f4").reshape(67, 101, 4)
    y, x = np.mgrid[:67, :101] + 0.5
    np.testing.assert_array_equal(frame, np.stack([x, y, y, x * 0 + 1], axis=2))


def test_a_variable_past_the_limit_is_refused():
    with pytest.raises(UnsupportedError, match="limit of"):
        run(compute("uint huge[100000000]; huge[me] = 1; v[me] = huge[me];"))
