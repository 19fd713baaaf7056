import pytest

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import FunctionControl, LoopControl, MemoryAccess
from spvmorph.transforms.facts.file import FactBlockIsDead
from spvmorph.transforms.kinds.hints.accesses import SetMemoryOperandsMask, ToggleAccessChainInstruction
from spvmorph.transforms.kinds.hints.controls import (
    AdjustBranchWeights,
    SetFunctionControl,
    SetLoopControl,
    SetSelectionControl,
)
from spvmorph.transforms.kinds.hints.decorations import AddNoContractionDecoration, AddRelaxedDecoration
from spvmorph.transforms.replay import DEFECTIVE, HAZARDOUS, INAPPLICABLE
from spvmorph.transforms.vocabulary.sites import Site
from spvmorph.transforms.wire import UInt32Pair
from tests.support import ENTRY, MAIN, after, assert_holds, module, outcome

BODY = """%40 = OpVariable %9 Function | %41 = OpAccessChain %9 %40 | %42 = OpLoad %6 %40 Aligned 4
    OpCopyMemory %40 %41 | OpCopyMemory %41 %40 Volatile | %43 = OpIAdd %6 %42 %11
    OpSelectionMerge %21 None | OpBranchConditional %14 %20 %21
    %20 = OpLabel | %44 = OpIMul %6 %42 %42 | OpBranch %21
    %21 = OpLabel | OpBranch %22
    %22 = OpLabel | OpLoopMerge %23 %22 DependencyLength|MaxIterations 7 9 | OpBranchConditional %14 %22 %23
    %23 = OpLabel | OpReturn"""
BRANCH, LOAD = Site(43, op.BranchConditional, 0), Site(42, op.Load, 0)
COPY, VOLATILE_COPY = Site(42, op.CopyMemory, 0), Site(42, op.CopyMemory, 1)


def reference():
    return module(BODY, environment="vulkan1.2", facts=[FactBlockIsDead(20)])


@pytest.mark.parametrize(
    ("step", "line"),
    [
        (AddNoContractionDecoration(43), "OpDecorate %43 NoContraction"),
        (AddRelaxedDecoration(44), "OpDecorate %44 RelaxedPrecision"),
        (SetFunctionControl(MAIN, FunctionControl.DontInline), "%2 = OpFunction %3 DontInline %4"),
        (SetSelectionControl(ENTRY, 1), "OpSelectionMerge %21 Flatten"),
        (
            SetLoopControl(22, LoopControl.MaxIterations | LoopControl.PeelCount, 2, 0),
            "OpLoopMerge %23 %22 MaxIterations|PeelCount 9 2",
        ),
        (AdjustBranchWeights(BRANCH, UInt32Pair(0, 5)), "OpBranchConditional %14 %20 %21 0 5"),
        (SetMemoryOperandsMask(LOAD, MemoryAccess.Aligned | 1, 0), "%42 = OpLoad %6 %40 Volatile|Aligned 4"),
        (SetMemoryOperandsMask(COPY, MemoryAccess.Nontemporal, 1), "OpCopyMemory %40 %41 None Nontemporal"),
        (ToggleAccessChainInstruction(Site(41, op.AccessChain, 0)), "%41 = OpInBoundsAccessChain %9 %40"),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_effect(step, line):
    assert_holds(after(reference(), step), line)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (AddNoContractionDecoration(42), INAPPLICABLE),
        (AddRelaxedDecoration(43), INAPPLICABLE),
        (SetFunctionControl(MAIN, FunctionControl.Pure), INAPPLICABLE),
        (SetFunctionControl(MAIN, FunctionControl.Inline | FunctionControl.DontInline), INAPPLICABLE),
        (SetSelectionControl(22, 1), INAPPLICABLE),
        (SetLoopControl(22, LoopControl.MinIterations, 0, 0), INAPPLICABLE),
        (SetLoopControl(22, LoopControl.DontUnroll | LoopControl.PeelCount, 1, 0), INAPPLICABLE),
        (SetLoopControl(22, 0, 1, 0), INAPPLICABLE),
        (AdjustBranchWeights(BRANCH, UInt32Pair(0, 0)), DEFECTIVE),
        (SetMemoryOperandsMask(LOAD, 0, 0), INAPPLICABLE),
        (SetMemoryOperandsMask(LOAD, 0, 1), INAPPLICABLE),
        (SetMemoryOperandsMask(VOLATILE_COPY, 0, 0), INAPPLICABLE),
        (SetMemoryOperandsMask(VOLATILE_COPY, 0, 1), HAZARDOUS),
    ],
)
def test_refusals(step, expected):
    assert outcome(reference(), step) == expected


@pytest.mark.parametrize("step", [SetLoopControl(22, LoopControl.PeelCount, 1, 0), SetMemoryOperandsMask(COPY, 1, 1)])
def test_forms_of_spirv_1_4_stay_out_of_older_modules(step):
    """SPIRV-Tools #4155: variants for Vulkan 1.1 used newer forms."""
    assert outcome(module(BODY.replace("|MaxIterations 7 9", " 7")), step) == INAPPLICABLE
