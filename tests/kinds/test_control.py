from random import Random

import pytest

from spvmorph.ir.grammar import op
from spvmorph.transforms.builder import Builder, Freedom
from spvmorph.transforms.facts.file import FactBlockIsDead, FactIdIsIrrelevant
from spvmorph.transforms.kinds.control_flow.add_loop_preheader import AddLoopPreheader
from spvmorph.transforms.kinds.control_flow.conditionals import (
    ReplaceOpselectWithConditionalBranch,
    SwapConditionalBranchOperands,
)
from spvmorph.transforms.kinds.control_flow.dead_edges import AddDeadBlock, AddDeadBreak, AddDeadContinue
from spvmorph.transforms.kinds.control_flow.dead_exit import ReplaceBranchFromDeadBlockWithExit as Exit
from spvmorph.transforms.kinds.control_flow.merge_blocks import MergeBlocks
from spvmorph.transforms.kinds.control_flow.split_block import SplitBlock
from spvmorph.transforms.replay import APPLIED, DEFECTIVE, HAZARDOUS, INAPPLICABLE
from spvmorph.transforms.vocabulary.sites import Site
from tests.support import ENTRY, ONE, TRUE, TWO, after, assert_holds, module, outcome

LOOP = """OpBranch %20
    %20 = OpLabel | %30 = OpPhi %6 %10 %15 %33 %24 | OpLoopMerge %25 %24 None | OpBranch %21
    %21 = OpLabel | %31 = OpSLessThan %5 %30 %12 | OpBranchConditional %31 %22 %25 3 4
    %22 = OpLabel | OpBranch %23
    %23 = OpLabel | %32 = OpIAdd %6 %30 %11 | OpBranch %26
    %26 = OpLabel | %35 = OpSelect %6 %31 %10 %11 | OpBranch %24
    %24 = OpLabel | %33 = OpIAdd %6 %32 %10 | OpBranch %20
    %25 = OpLabel | %34 = OpPhi %6 %30 %21 | OpReturn"""
DIAMOND = """OpSelectionMerge %22 None | OpBranchConditional %13 %20 %21
    %20 = OpLabel | OpBranch %22 | %21 = OpLabel | OpBranch %22
    %22 = OpLabel | %30 = OpPhi %6 %10 %20 %11 %21 | OpReturn"""


def test_split_tells_the_successors_phis_and_keeps_a_block_dead():
    state = after(module(DIAMOND, facts=[FactBlockIsDead(21)]), SplitBlock(Site(21, op.Branch, 0), 50))
    assert_holds(state, "%21 = OpLabel | OpBranch %50 | %50 = OpLabel | OpBranch %22", "%30 = OpPhi %6 %10 %20 %11 %50")
    assert list(state.facts.dead_blocks) == [21, 50]


def test_split_may_come_before_a_phi_with_one_predecessor():
    assert_holds(after(module(LOOP), SplitBlock(Site(34, op.Phi, 0), 50)), "%50 = OpLabel | %34 = OpPhi %6 %30 %25")


@pytest.mark.parametrize(
    ("body", "site"),
    [
        (LOOP, Site(20, op.LoopMerge, 0)),
        (DIAMOND, Site(ENTRY, op.BranchConditional, 0)),
        (DIAMOND, Site(30, op.Phi, 0)),
    ],
    ids=["loop header", "after a merge", "phi"],
)
def test_split_refusals(body, site):
    assert outcome(module(body), SplitBlock(site, 50)) == INAPPLICABLE


def test_merge_replaces_phis_and_renames_the_block():
    state = after(module(LOOP), SplitBlock(Site(34, op.Phi, 0), 50), MergeBlocks(50), MergeBlocks(24), MergeBlocks(21))
    assert_holds(
        state,
        "%30 = OpPhi %6 %10 %15 %33 %26 | %31 = OpSLessThan %5 %30 %12 | OpLoopMerge %25 %26 None",
        "%25 = OpLabel | OpReturn",
    )


def test_merge_needs_one_plain_predecessor():
    assert [outcome(module(DIAMOND), MergeBlocks(label)) for label in (20, 22, ENTRY)] == [INAPPLICABLE] * 3


def test_merge_does_not_move_a_subgroup_operation_out_of_its_loop():
    body = """OpBranch %20 | %20 = OpLabel | OpLoopMerge %23 %22 None | OpBranchConditional %13 %21 %22
        %21 = OpLabel | %30 = OpGroupNonUniformElect %5 %40 | OpBranch %23 | %22 = OpLabel | OpBranch %20
        %23 = OpLabel | OpReturn"""
    reference = module(body, capabilities="OpCapability GroupNonUniform", declarations="%40 = OpConstant %7 3")
    assert outcome(reference, MergeBlocks(23)) == HAZARDOUS


def test_merge_does_not_spread_an_irrelevant_value_over_uses_that_must_agree():
    def verdict(last_operand, facts):
        body = f"""OpBranch %20 | %20 = OpLabel | %30 = OpPhi %6 %12 %15
            %31 = OpIAdd %6 %11 %30 | %32 = OpISub %6 %31 {last_operand} | OpReturn"""
        return outcome(module(body, facts=facts), MergeBlocks(20))

    irrelevant = [FactIdIsIrrelevant(TWO)]
    assert verdict("%30", irrelevant) == HAZARDOUS
    assert verdict("%11", irrelevant) == verdict("%30", []) == APPLIED


def test_dead_block():
    state = after(module(LOOP), AddDeadBlock(50, 22, False))
    assert_holds(state, "OpSelectionMerge %23 None | OpBranchConditional %14 %50 %23 | %50 = OpLabel | OpBranch %23")
    assert list(state.facts.dead_blocks) == [50]


@pytest.mark.parametrize("label", [ENTRY, 20, 21, 26])
def test_dead_block_refusals(label):
    assert outcome(module(LOOP), AddDeadBlock(50, label, True)) == INAPPLICABLE


def test_a_dead_edge_does_not_rest_on_an_irrelevant_constant():
    assert outcome(module(LOOP, facts=[FactIdIsIrrelevant(TRUE)]), AddDeadBlock(50, 22, True)) == INAPPLICABLE


def test_a_line_marker_does_not_come_between_a_merge_and_its_branch():
    reference = module("OpLine %40 1 1 | OpBranch %20 | %20 = OpLabel | OpReturn", decorations='%40 = OpString "a"')
    assert_holds(after(reference, AddDeadBlock(50, ENTRY, True)), "OpLine %40 1 1 | OpSelectionMerge %20 None")


def test_dead_break_and_continue():
    state = after(module(LOOP), AddDeadBreak(22, 25, True, [TWO]), AddDeadContinue(23, False, []))
    assert_holds(state, "OpBranchConditional %13 %23 %25", "%34 = OpPhi %6 %30 %21 %12 %22")
    assert_holds(state, "OpBranchConditional %14 %24 %26")


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (AddDeadBreak(24, 25, True, [ONE]), APPLIED),
        (AddDeadBreak(22, 25, True, []), INAPPLICABLE),
        (AddDeadBreak(22, 25, True, [32]), INAPPLICABLE),
        (AddDeadBreak(22, 24, True, []), INAPPLICABLE),
        (AddDeadBreak(ENTRY, 25, True, [ONE]), INAPPLICABLE),
        (AddDeadContinue(22, True, []), INAPPLICABLE),  # %32 would no longer dominate its use
        (AddDeadContinue(24, True, []), INAPPLICABLE),
    ],
)
def test_dead_edge_preconditions(step, expected):
    assert outcome(module(LOOP), step) == expected


@pytest.mark.parametrize(("environment", "expected"), [("vulkan1.2", APPLIED), ("vulkan1.3", DEFECTIVE)])
def test_twin_targets_end_with_spirv_1_6(environment, expected):
    assert outcome(module(DIAMOND, environment=environment), AddDeadBreak(20, 22, True, [])) == expected


def test_preheader_takes_over_the_entries_and_their_phi_inputs():
    body = """OpSelectionMerge %22 None | OpBranchConditional %13 %20 %21 | %20 = OpLabel | OpBranch %22
        %21 = OpLabel | OpBranch %22 | %22 = OpLabel | %30 = OpPhi %6 %10 %20 %12 %22 %11 %21
        OpLoopMerge %23 %22 None | OpBranchConditional %14 %22 %23 | %23 = OpLabel | OpReturn"""
    assert outcome(module(body), AddLoopPreheader(22, 50, [])) == INAPPLICABLE
    assert_holds(
        after(module(body), AddLoopPreheader(22, 50, [51])),
        "OpSelectionMerge %50 None",
        """%50 = OpLabel | %51 = OpPhi %6 %10 %20 %11 %21 | OpBranch %22
        %22 = OpLabel | %30 = OpPhi %6 %51 %50 %12 %22 | OpLoopMerge %23 %22 None""",
    )


def test_swapping_a_branch_swaps_its_weights():
    state = after(module(LOOP), SwapConditionalBranchOperands(Site(31, op.BranchConditional, 0), 50))
    assert_holds(state, "%50 = OpLogicalNot %5 %31 | OpBranchConditional %50 %25 %22 4 3")


@pytest.mark.parametrize(
    ("blocks", "branch", "phi"),
    [
        ((50, 51), "%50 %51", "%10 %50 %11 %51"),
        ((50, 0), "%50 %26", "%10 %50 %11 %23"),
        ((0, 51), "%26 %51", "%10 %23 %11 %51"),
    ],
)
def test_select_becomes_a_branch(blocks, branch, phi):
    state = after(module(LOOP), ReplaceOpselectWithConditionalBranch(35, *blocks))
    assert_holds(state, f"OpSelectionMerge %26 None | OpBranchConditional %31 {branch}", f"%35 = OpPhi %6 {phi}")


def test_select_in_a_continue_target_cannot_become_a_merge():
    steps = MergeBlocks(24), ReplaceOpselectWithConditionalBranch(35, 50, 0)
    assert outcome(module(LOOP), *steps) == DEFECTIVE


def test_a_select_on_an_undefined_condition_does_not_become_a_branch():
    body = "%30 = OpUndef %5 | OpBranch %20 | %20 = OpLabel | %31 = OpSelect %6 %30 %10 %11 | OpReturn"
    step = ReplaceOpselectWithConditionalBranch(31, 50, 0)
    assert outcome(module(body), step) == HAZARDOUS
    assert outcome(module(body, facts=[FactBlockIsDead(20)]), step) == APPLIED


@pytest.mark.parametrize(("amount", "is_taken"), [(31, True), (32, False)])
def test_generation_branches_only_on_a_condition_that_is_surely_defined(amount, is_taken):
    body = "%30 = OpShiftLeftLogical %6 %11 %40 | %31 = OpIEqual %5 %30 %10 | %32 = OpSelect %6 %31 %10 %11 | OpReturn"
    reference = module(body, declarations=f"%40 = OpConstant %6 {amount}")
    gen = Builder(reference.start(), Random(0), Freedom())
    assert gen.attempt(ReplaceOpselectWithConditionalBranch.propose) == is_taken


def test_a_dead_block_may_exit():
    dead = [FactBlockIsDead(21)]
    assert_holds(
        after(module(DIAMOND, facts=dead), Exit(21, op.Return, 0)), "%21 = OpLabel | OpReturn", "%30 = OpPhi %6 %10 %20"
    )
    assert outcome(module(DIAMOND, facts=dead, fragment=True), Exit(21, op.Kill, 0)) == APPLIED
    assert outcome(module(DIAMOND, facts=dead), Exit(21, op.Kill, 0)) == INAPPLICABLE
    assert outcome(module(DIAMOND, facts=dead), Exit(21, op.ReturnValue, ONE)) == INAPPLICABLE
    assert outcome(module(DIAMOND), Exit(21, op.Return, 0)) == INAPPLICABLE


def test_an_exit_may_not_leave_a_block_before_its_dominator():
    body = """OpSelectionMerge %22 None | OpBranchConditional %13 %20 %21 | %21 = OpLabel | OpBranch %22
        %22 = OpLabel | OpReturn | %20 = OpLabel | OpBranch %22"""
    assert outcome(module(body, facts=[FactBlockIsDead(21)]), Exit(21, op.Return, 0)) == INAPPLICABLE
