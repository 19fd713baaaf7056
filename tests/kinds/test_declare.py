from random import Random

import pytest

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.transforms.builder import Builder, Freedom
from spvmorph.transforms.kinds.declarations import constant_kinds as constants
from spvmorph.transforms.kinds.declarations import type_kinds as types
from spvmorph.transforms.kinds.declarations.type_kinds import AddTypePointer
from spvmorph.transforms.kinds.declarations.variable_kinds import AddGlobalVariable, AddLocalVariable
from spvmorph.transforms.replay import DEFECTIVE, INAPPLICABLE
from spvmorph.transforms.vocabulary.embedded import EmbeddedOperand
from tests.support import (
    FLOAT,
    INT,
    INT_POINTER,
    MAIN,
    ONE,
    TRUE,
    TWO,
    VOID,
    ZERO,
    after,
    assembled,
    assert_holds,
    module,
    outcome,
)

PRIVATE, WORKGROUP = StorageClass.Private, StorageClass.Workgroup
DECLARATIONS = """%20 = OpTypeVector %8 2 | %21 = OpTypeStruct %6 | %22 = OpTypePointer Private %6
    %23 = OpTypePointer Workgroup %6 | %24 = OpTypeInt 16 1 | %25 = OpTypeVector %6 2 | %26 = OpSpecConstant %6 1"""


def reference(**options):
    return module(
        "%30 = OpIAdd %6 %10 %11 | OpReturn",
        declarations=DECLARATIONS,
        capabilities="OpCapability Int16 | OpCapability Float64",
        decorations="OpDecorate %21 Block | OpMemberDecorate %21 0 Offset 0",
        **options,
    )


def operands(*ids):
    """With an operand type that no release uses, since only the grammar is trusted."""
    return [EmbeddedOperand(999, [one]) for one in ids]


@pytest.mark.parametrize(
    ("step", "line"),
    [
        (types.AddTypeInt(50, 16, False), "%50 = OpTypeInt 16 0"),
        (types.AddTypeFloat(50, 64), "%50 = OpTypeFloat 64"),
        (types.AddTypeVector(50, INT, 3), "%50 = OpTypeVector %6 3"),
        (types.AddTypeMatrix(50, 20, 4), "%50 = OpTypeMatrix %20 4"),
        (types.AddTypeArray(50, 20, TWO), "%50 = OpTypeArray %20 %12"),
        (types.AddTypeStruct(50, [INT, 20]), "%50 = OpTypeStruct %6 %20"),
        (types.AddTypePointer(50, PRIVATE, FLOAT), "%50 = OpTypePointer Private %8"),
        (types.AddTypeFunction(50, VOID, [INT]), "%50 = OpTypeFunction %3 %6"),
        (constants.AddConstantBoolean(50, False, False), "%50 = OpConstantFalse %5"),
        (constants.AddConstantScalar(50, 24, [0xFFFFFFFE], False), "%50 = OpConstant %24 -2"),
        (constants.AddConstantComposite(50, 25, [ONE, TWO], False), "%50 = OpConstantComposite %25 %11 %12"),
        (constants.AddConstantNull(50, 20), "%50 = OpConstantNull %20"),
        (constants.AddGlobalUndef(50, INT), "%50 = OpUndef %6"),
        (constants.AddSpecConstantOp(50, INT, op.IAdd, operands(26, ONE)), "%50 = OpSpecConstantOp %6 IAdd %26 %11"),
        (constants.AddSpecConstantOp(50, INT, op.Not, operands(26)), "%50 = OpSpecConstantOp %6 Not %26"),
        (AddGlobalVariable(50, 22, PRIVATE, ONE, False), "%50 = OpVariable %22 Private %11"),
        (AddGlobalVariable(50, 23, WORKGROUP, 0, False), "%50 = OpVariable %23 Workgroup"),
        (AddLocalVariable(50, INT_POINTER, MAIN, ONE, False), "%15 = OpLabel | %50 = OpVariable %9 Function %11"),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_declares(step, line):
    assert_holds(after(reference(), step), line)
    assert outcome(reference(), step.replace(fresh_id=INT)) == INAPPLICABLE


def test_the_bool_type_is_declared_once():
    bare = assembled(
        """OpCapability Shader | OpMemoryModel Logical GLSL450 | OpEntryPoint GLCompute %1 "main"
        OpExecutionMode %1 LocalSize 1 1 1 | %2 = OpTypeVoid | %3 = OpTypeFunction %2
        %1 = OpFunction %2 None %3 | %4 = OpLabel | OpReturn | OpFunctionEnd"""
    )
    assert outcome(bare, constants.AddConstantBoolean(51, True, False)) == INAPPLICABLE
    assert_holds(after(bare, types.AddTypeBoolean(50)), "%50 = OpTypeBool")
    assert outcome(bare, types.AddTypeBoolean(50), types.AddTypeBoolean(51)) == INAPPLICABLE


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (types.AddTypeInt(50, 64, False), INAPPLICABLE),
        (types.AddTypeInt(50, 32, False), INAPPLICABLE),
        (types.AddTypeFloat(50, 16), INAPPLICABLE),
        (types.AddTypeVector(50, FLOAT, 2), DEFECTIVE),
        (types.AddTypeVector(50, FLOAT, 5), DEFECTIVE),
        (types.AddTypeMatrix(50, 25, 2), INAPPLICABLE),
        (types.AddTypeArray(50, 21, TWO), INAPPLICABLE),
        (types.AddTypeArray(50, INT, ZERO), INAPPLICABLE),
        (types.AddTypeArray(50, VOID, TWO), DEFECTIVE),
        (types.AddTypeStruct(50, [21]), INAPPLICABLE),
        (types.AddTypePointer(50, StorageClass.CrossWorkgroup, INT), DEFECTIVE),
        (types.AddTypeFunction(50, VOID, []), INAPPLICABLE),
        (types.AddTypeFunction(50, VOID, [VOID]), DEFECTIVE),
        (constants.AddConstantScalar(50, INT, [1, 2], False), INAPPLICABLE),
        (constants.AddConstantScalar(50, 24, [0x8000], False), DEFECTIVE),
        (constants.AddConstantComposite(50, 25, [ONE, TRUE], False), INAPPLICABLE),
        (constants.AddConstantComposite(50, 25, [ONE, 30], False), DEFECTIVE),
        (constants.AddConstantNull(50, INT_POINTER), INAPPLICABLE),
        (constants.AddGlobalUndef(50, VOID), DEFECTIVE),
        (constants.AddSpecConstantOp(50, INT, op.IAdd, operands(30, ONE)), INAPPLICABLE),
        (AddGlobalVariable(50, 23, WORKGROUP, ONE, False), INAPPLICABLE),
        (AddGlobalVariable(50, 22, WORKGROUP, 0, False), INAPPLICABLE),
        (AddLocalVariable(50, INT_POINTER, MAIN, 30, False), INAPPLICABLE),
    ],
)
def test_refusals(step, expected):
    assert outcome(reference(), step) == expected


def test_irrelevance_is_noted():
    state = after(
        reference(), constants.AddConstantScalar(50, INT, [3], True), AddGlobalVariable(51, 22, PRIVATE, 0, True)
    )
    assert state.facts.is_irrelevant(50)
    assert list(state.facts.irrelevant_pointees) == [51]


@pytest.mark.parametrize(
    ("environment", "listed"), [("vulkan1.1", ""), ("vulkan1.1spv1.4", "%50"), ("vulkan1.3", "%50")]
)
def test_a_new_variable_joins_the_interface_only_where_the_version_asks(environment, listed):
    """SPIRV-Tools #3392 and #4155: the variable was left out, or put in under a version that forbids it."""
    state = after(reference(environment=environment), AddGlobalVariable(50, 22, PRIVATE, ONE, False))
    assert_holds(state, f'OpEntryPoint GLCompute %2 "main" {listed}')


def test_generation_judges_a_pointer_to_a_laid_out_type_without_the_validator():
    declarations = "%40 = OpTypeArray %6 %12 | %41 = OpTypePointer Uniform %6"
    reference = module(declarations=declarations, decorations="OpDecorate %40 ArrayStride 16", environment="vulkan1.2")
    gen = Builder(reference.start(), Random(0), Freedom())
    gen.state.validator = None
    assert gen.take(AddTypePointer(50, StorageClass.Uniform, 40))
    assert not gen.take(AddTypePointer(51, StorageClass.Function, 40))
