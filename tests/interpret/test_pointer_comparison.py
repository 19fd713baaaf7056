import numpy as np

from spvmorph.generate.job_facts import settled_job
from tests.support import assembled


def test_pointers_whose_lanes_lead_to_different_variables_are_compared_lane_by_lane():
    """Invocation i stores whether its pointer, %20 if i < 2 and else %21, is %20."""
    reference = assembled(
        """OpCapability Shader | OpCapability VariablePointers | OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %1 "main" %2 %3 %20 %21 | OpExecutionMode %1 LocalSize 4 1 1
        OpDecorate %2 BuiltIn LocalInvocationIndex | OpDecorate %11 ArrayStride 4 | OpDecorate %12 Block
        OpMemberDecorate %12 0 Offset 0 | OpDecorate %3 DescriptorSet 0 | OpDecorate %3 Binding 0
        %4 = OpTypeVoid | %5 = OpTypeFunction %4 | %6 = OpTypeInt 32 0 | %7 = OpTypeBool | %8 = OpTypePointer Input %6
        %9 = OpConstant %6 4 | %10 = OpConstant %6 0 | %16 = OpConstant %6 2 | %11 = OpTypeArray %6 %9
        %12 = OpTypeStruct %11 | %13 = OpTypePointer StorageBuffer %12 | %14 = OpTypePointer StorageBuffer %6
        %15 = OpTypePointer Workgroup %6 | %2 = OpVariable %8 Input | %3 = OpVariable %13 StorageBuffer
        %20 = OpVariable %15 Workgroup | %21 = OpVariable %15 Workgroup | %1 = OpFunction %4 None %5 | %29 = OpLabel
        %30 = OpLoad %6 %2 | %31 = OpULessThan %7 %30 %16 | %32 = OpSelect %15 %31 %20 %21
        %33 = OpPtrEqual %7 %32 %20 | %34 = OpSelect %6 %33 %9 %10 | %35 = OpAccessChain %14 %3 %10 %30
        OpStore %35 %34 | OpReturn | OpFunctionEnd""",
        "vulkan1.2",
    )
    _, expected = settled_job(reference)
    assert list(np.frombuffer(expected.outputs.raw(), np.uint32)) == [4, 4, 0, 0]
