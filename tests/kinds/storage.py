"""A frame with a variable in each storage class, for the kinds that touch memory or operands."""

from spvmorph.ir.grammar import op
from spvmorph.transforms.facts.file import FactBlockIsDead
from spvmorph.transforms.vocabulary.sites import Site
from tests.support import ENTRY, module

LOCAL, OTHER, UNSET, PRIVATE, SHARED, BUFFER, UNIFORM, OLD_BUFFER, ARRAY = 20, 21, 22, 101, 103, 30, 31, 32, 112
START, DEAD = 33, 34
IN_DEAD, AT_END = Site(DEAD, op.Branch, 0), Site(35, op.Return, 0)
IN_ENTRY = Site(ENTRY, op.SelectionMerge, 0)

_DECORATIONS = """
OpDecorate %104 Block | OpMemberDecorate %104 0 Offset 0 | OpMemberDecorate %104 1 Offset 4
OpDecorate %120 Block | OpMemberDecorate %120 0 Offset 0 | OpMemberDecorate %120 1 Offset 4
OpDecorate %124 BufferBlock | OpMemberDecorate %124 0 Offset 0
OpDecorate %106 DescriptorSet 0 | OpDecorate %106 Binding 0
OpDecorate %122 DescriptorSet 0 | OpDecorate %122 Binding 1
OpDecorate %126 DescriptorSet 0 | OpDecorate %126 Binding 2
"""
_DECLARATIONS = """
%100 = OpTypePointer Private %6 | %101 = OpVariable %100 Private %11
%102 = OpTypePointer Workgroup %6 | %103 = OpVariable %102 Workgroup
%104 = OpTypeStruct %6 %6 | %105 = OpTypePointer StorageBuffer %104 | %106 = OpVariable %105 StorageBuffer
%107 = OpTypePointer StorageBuffer %6
%110 = OpTypeArray %6 %12 | %111 = OpTypePointer Private %110 | %112 = OpVariable %111 Private
%120 = OpTypeStruct %6 %8 | %121 = OpTypePointer Uniform %120 | %122 = OpVariable %121 Uniform
%123 = OpTypePointer Uniform %6
%124 = OpTypeStruct %6 | %125 = OpTypePointer Uniform %124 | %126 = OpVariable %125 Uniform
%130 = OpConstant %6 264 | %131 = OpConstant %6 4 | %132 = OpConstant %8 1.5 | %133 = OpUndef %6
"""
_BODY = """
%20 = OpVariable %9 Function %11 | %21 = OpVariable %9 Function %12 | %22 = OpVariable %9 Function | {variables}
%30 = OpAccessChain %107 %106 %10 | %31 = OpAccessChain %123 %122 %10 | %32 = OpAccessChain %123 %126 %10
%33 = OpIAdd %6 %11 %12
{code}
OpSelectionMerge %35 None | OpBranchConditional %14 %34 %35
%34 = OpLabel | {dead}
OpBranch %35
%35 = OpLabel | {end}
OpReturn
"""
BARRIER, MEMORY_BARRIER = "OpControlBarrier %12 %12 %130", "OpMemoryBarrier %12 %130"


def with_storage(code="", *, dead="", end="", variables="", facts=(), decorations="", declarations="", **parts):
    """`code` follows `START` in the entry block; then come a dead block and `end`. Ids from 40 to 99 are free."""
    return module(
        _BODY.format(code=code, dead=dead, end=end, variables=variables),
        facts=[FactBlockIsDead(DEAD), *facts],
        decorations=_DECORATIONS + decorations,
        declarations=_DECLARATIONS + declarations,
        **parts,
    )
