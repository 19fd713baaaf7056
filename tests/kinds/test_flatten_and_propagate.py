"""The kinds that run computations where they did not run before."""

import pytest

from spvmorph.ir.grammar import op
from spvmorph.transforms.facts.file import (
    DataDescriptor,
    FactBlockIsDead,
    FactDataSynonym,
    FactIdIsIrrelevant,
    FactPointeeValueIsIrrelevant,
)
from spvmorph.transforms.kinds.control_flow.flatten_conditional_branch import FlattenConditionalBranch, Guard
from spvmorph.transforms.kinds.order.propagate_instruction import PropagateInstructionDown, PropagateInstructionUp
from spvmorph.transforms.replay import APPLIED, DEFECTIVE, HAZARDOUS, INAPPLICABLE
from spvmorph.transforms.vocabulary.sites import Site
from tests.support import ENTRY, ONE, TRUE, TWO, ZERO, after, assert_holds, listing, module, outcome

DECLARATIONS = """
%50 = OpTypeVector %6 2 | %51 = OpConstantComposite %50 %10 %11 | %52 = OpConstantComposite %50 %11 %12
%53 = OpTypeArray %6 %12 | %54 = OpTypePointer Function %53 | %55 = OpConstant %6 -1
%56 = OpConstant %7 2 | %57 = OpConstant %7 264 | %58 = OpConstantNull %53
"""


def branching(header="", true="", false="", merge="", declarations="", **parts):
    """An if-else on %22, whose arms are %30 and %31 and whose merge block is %32."""
    body = f"""
    %20 = OpVariable %9 Function %10 | %23 = OpVariable %54 Function
    %21 = OpLoad %6 %20 | %22 = OpSLessThan %5 %21 %11 | {header}
    OpSelectionMerge %32 None | OpBranchConditional %22 %30 %31
    %30 = OpLabel | {true} | OpBranch %32
    %31 = OpLabel | {false} | OpBranch %32
    %32 = OpLabel | {merge} | OpReturn
    """
    return module(body, declarations=DECLARATIONS + declarations, **parts)


def flatten(true_first=True, selector2=0, guards=(), header=ENTRY):
    return FlattenConditionalBranch(header, true_first, selector2, 0, 0, guards)


def up(block=32, copies=((30, 130), (31, 131))):
    return PropagateInstructionUp(block, copies)


def down(block=ENTRY, copies=((30, 130), (31, 131))):
    return PropagateInstructionDown(block, 100, copies)


# flatten_conditional_branch


@pytest.mark.parametrize("true_first", [True, False])
def test_flatten_runs_the_arms_in_the_order_asked(true_first):
    reference = branching(true="%40 = OpIAdd %6 %21 %11", false="%41 = OpISub %6 %21 %11")
    arms = [
        "OpBranch %30 | %30 = OpLabel | %40 = OpIAdd %6 %21 %11",
        "OpBranch %31 | %31 = OpLabel | %41 = OpISub %6 %21 %11",
    ]
    ordered = arms if true_first else arms[::-1]
    run = " | ".join(["%22 = OpSLessThan %5 %21 %11", *ordered, "OpBranch %32"])
    assert_holds(after(reference, flatten(true_first)), run)


@pytest.mark.parametrize("true_first", [True, False])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("true", "false"), [(30, 31), (31, 30), (30, 32), (32, 30)])
def test_flatten_selects_the_value_of_the_arm_taken(true, false, order, true_first):
    """SPIRV-Tools #3850: a phi became a select with its two values reversed."""
    pairs = [f"%{value} %{ENTRY if label == 32 else label}" for value, label in [(ONE, true), (TWO, false)]]
    arms = " | ".join(f"%{label} = OpLabel | OpBranch %32" for label in sorted({true, false} - {32}))
    body = f"""OpSelectionMerge %32 None | OpBranchConditional %13 %{true} %{false} | {arms}
    %32 = OpLabel | %40 = OpPhi %6 {" ".join(pairs[::order])} | OpReturn"""
    assert_holds(after(module(body), flatten(true_first)), "%40 = OpSelect %6 %13 %11 %12")


def test_flatten_guards_effects_and_stands_in_for_their_values():
    reference = branching(true="OpStore %20 %12", false="%40 = OpLoad %6 %20")
    guards = [
        Guard(Site(30, op.Store, 0), 100, 101, 0, 0, 0, 0),
        Guard(Site(40, op.Load, 0), 110, 111, 112, 113, 114, ONE),
    ]
    state = after(reference, flatten(guards=guards))
    assert_holds(
        state,
        """%30 = OpLabel | OpSelectionMerge %100 None | OpBranchConditional %22 %101 %100
        %101 = OpLabel | OpStore %20 %12 | OpBranch %100 | %100 = OpLabel | OpBranch %31
        %31 = OpLabel | OpSelectionMerge %110 None | OpBranchConditional %22 %113 %111
        %111 = OpLabel | %112 = OpLoad %6 %20 | OpBranch %110
        %113 = OpLabel | %114 = OpCopyObject %6 %11 | OpBranch %110
        %110 = OpLabel | %40 = OpPhi %6 %112 %111 %114 %113 | OpBranch %32""",
    )
    assert list(state.facts.irrelevant_ids) == [114]
    assert outcome(reference, flatten(guards=[guards[1].replace(stand_in=TRUE)])) == INAPPLICABLE
    assert outcome(reference, flatten(guards=[guards[0].replace(merge=101)])) == INAPPLICABLE


def test_flatten_takes_overflow_ids_and_a_zero_or_else_an_undef():
    reference = branching(true="%40 = OpLoad %6 %20 | %41 = OpLoad %53 %23")
    assert_holds(after(reference, flatten()), f"%63 = OpCopyObject %6 %{ZERO}", "%68 = OpUndef %53")
    assert not reference.start().admits(flatten())


def test_flatten_selects_as_the_version_allows():
    """SPIRV-Tools #4155: before SPIR-V 1.4 a select takes no array, and one condition for each lane."""
    vector, array = "%40 = OpPhi %50 %51 %30 %52 %31", "%40 = OpPhi %53 %58 %30 %58 %31"
    old = branching(merge=vector, declarations="%59 = OpTypeVector %5 2")
    assert_holds(
        after(old, flatten(selector2=100)), "%100 = OpCompositeConstruct %59 %22 %22 | %40 = OpSelect %50 %100 %51 %52"
    )
    assert outcome(old, flatten()) == outcome(branching(merge=array), flatten()) == INAPPLICABLE
    assert outcome(branching(merge=vector), flatten(selector2=100)) == INAPPLICABLE
    new = branching(merge=f"{array} | {vector.replace('%40', '%41')}", environment="vulkan1.2")
    assert_holds(after(new, flatten()), "%40 = OpSelect %53 %22 %58 %58 | %41 = OpSelect %50 %22 %51 %52")
    assert outcome(new, flatten(selector2=100)) == DEFECTIVE


@pytest.mark.parametrize(
    "parts",
    [
        {"true": "OpControlBarrier %56 %56 %57"},
        {"true": "OpSelectionMerge %40 None | OpBranchConditional %13 %40 %40 | %40 = OpLabel"},
        {"true": "OpReturn | %40 = OpLabel"},
        {"facts": [FactIdIsIrrelevant(22)]},
        {"facts": [FactBlockIsDead(30)]},
        {
            "true": "%40 = OpCopyObject %6 %21",
            "facts": [FactDataSynonym(DataDescriptor(40, []), DataDescriptor(21, []))],
        },
        {
            "true": "%40 = OpCompositeConstruct %50 %21 %11",
            "facts": [FactDataSynonym(DataDescriptor(40, [0]), DataDescriptor(21, []))],
        },
    ],
)
def test_flatten_refusals(parts):
    assert outcome(branching(**parts), flatten()) == INAPPLICABLE


def test_flatten_keeps_a_selection_that_is_broken_out_of():
    body = """OpSelectionMerge %32 None | OpBranchConditional %13 %30 %30
    %30 = OpLabel | OpBranchConditional %14 %32 %31 | %31 = OpLabel | OpBranch %32 | %32 = OpLabel | OpReturn"""
    assert outcome(module(body), flatten()) == DEFECTIVE


@pytest.mark.parametrize(
    ("computation", "expected"),
    [
        ("OpSDiv %6 %21 %12", APPLIED),
        ("OpSDiv %6 %21 %21", HAZARDOUS),
        ("OpSMod %6 %21 %55", HAZARDOUS),
        ("OpSRem %50 %52 %52", APPLIED),
        ("OpSRem %50 %52 %51", HAZARDOUS),
        ("OpAccessChain %9 %23 %11", APPLIED),
        ("OpAccessChain %9 %23 %12", HAZARDOUS),
        ("OpAccessChain %9 %23 %21", HAZARDOUS),
        ("OpVectorExtractDynamic %6 %51 %11", APPLIED),
        ("OpVectorInsertDynamic %50 %51 %11 %21", HAZARDOUS),
    ],
)
def test_only_what_is_defined_for_all_operands_may_lose_its_guard(computation, expected):
    assert outcome(branching(true=f"%40 = {computation}"), flatten()) == expected
    if "Chain" not in computation:
        assert outcome(branching(true=f"%40 = {computation}"), up(30, [(ENTRY, 100)])) == expected


def test_an_irrelevant_divisor_may_become_zero():
    assert outcome(branching(true="%40 = OpSDiv %6 %21 %12", facts=[FactIdIsIrrelevant(TWO)]), flatten()) == HAZARDOUS


def test_flatten_must_not_part_a_decoration_from_its_operation():
    reference = branching(true="%40 = OpLoad %6 %20", decorations="OpDecorate %40 RelaxedPrecision")
    assert outcome(reference, flatten()) == HAZARDOUS


def test_flatten_is_free_in_dead_code_and_keeps_it_dead():
    body = """OpSelectionMerge %33 None | OpBranchConditional %14 %29 %33
    %29 = OpLabel | OpSelectionMerge %32 None | OpBranchConditional %13 %30 %32
    %30 = OpLabel | %40 = OpSDiv %6 %11 %10 | %41 = OpExtInst %6 %1 SAbs %40 | OpBranch %32
    %32 = OpLabel | OpBranch %33 | %33 = OpLabel | OpReturn"""
    reference = module(body, facts=[FactBlockIsDead(29), FactBlockIsDead(30)])
    state = after(reference, flatten(header=29, guards=[Guard(Site(41, op.ExtInst, 0), 100, 101, 102, 103, 104, ONE)]))
    assert set(state.facts.dead_blocks) == {29, 30, 100, 101, 103}


# propagate_instruction_up

JOINED = "%40 = OpPhi %6 %11 %30 %12 %31 | %41 = OpLoad %6 %20 | %42 = OpIMul %6 %41 %40 | %43 = OpIAdd %6 %40 %21"


def test_up_takes_the_first_value_that_needs_only_phis():
    assert_holds(
        after(branching(merge=JOINED), up()),
        """%30 = OpLabel | %130 = OpIAdd %6 %11 %21 | OpBranch %32
        %31 = OpLabel | %131 = OpIAdd %6 %12 %21 | OpBranch %32
        %32 = OpLabel | %43 = OpPhi %6 %130 %30 %131 %31 | %40 = OpPhi %6 %11 %30 %12 %31""",
    )


def test_up_round_a_loop_reads_the_last_turns_value():
    body = """OpBranch %30 | %30 = OpLabel | %40 = OpPhi %6 %10 %15 %41 %30 | %41 = OpIAdd %6 %40 %11
    %42 = OpSLessThan %5 %41 %12 | OpLoopMerge %31 %30 None | OpBranchConditional %42 %30 %31
    %31 = OpLabel | OpReturn"""
    assert_holds(
        after(module(body), up(30, [(ENTRY, 100), (30, 101)])),
        "%100 = OpIAdd %6 %10 %11 | OpBranch %30 | %30 = OpLabel | %41 = OpPhi %6 %100 %15 %101 %30",
        "%101 = OpIAdd %6 %41 %11 | OpLoopMerge %31 %30 None",
    )


@pytest.mark.parametrize("step", [up(copies=[(30, 130)]), up(copies=[(30, 130), (31, 130)]), up(ENTRY), up(30), up(20)])
def test_up_refusals(step):
    assert outcome(branching(merge=JOINED), step) == INAPPLICABLE


def test_up_passes_over_pointers():
    assert outcome(branching(merge="%40 = OpAccessChain %9 %23 %11"), up()) == INAPPLICABLE


def test_up_cannot_use_a_value_before_it_is_laid_out():
    body = """OpBranch %31 | %30 = OpLabel | OpBranch %32 | %31 = OpLabel | %40 = OpIAdd %6 %11 %11 | OpBranch %32
    %32 = OpLabel | %41 = OpIAdd %6 %40 %11 | OpReturn"""
    assert outcome(module(body), up()) == DEFECTIVE


def test_up_must_not_lose_decorations_or_spread_an_irrelevant_value():
    assert outcome(branching(merge=JOINED, decorations="OpDecorate %43 RelaxedPrecision"), up()) == HAZARDOUS
    assert outcome(branching(merge=JOINED, facts=[FactIdIsIrrelevant(TWO)]), up()) == HAZARDOUS


def test_up_may_divide_where_nothing_else_could_follow():
    assert outcome(branching(merge="%40 = OpSDiv %6 %11 %21"), up()) == APPLIED


# propagate_instruction_down

SUNK = {"header": "%40 = OpIAdd %6 %21 %11", "true": "OpStore %20 %40", "merge": "OpStore %20 %40"}


def test_down_copies_the_value_with_its_decorations_and_joins_the_copies():
    state = after(branching(**SUNK, decorations="OpDecorate %40 RelaxedPrecision"), down())
    assert_holds(
        state,
        """%22 = OpSLessThan %5 %21 %11 | OpSelectionMerge %32 None | OpBranchConditional %22 %30 %31
        %30 = OpLabel | %130 = OpIAdd %6 %21 %11 | OpStore %20 %130 | OpBranch %32
        %31 = OpLabel | %131 = OpIAdd %6 %21 %11 | OpBranch %32
        %32 = OpLabel | %100 = OpPhi %6 %130 %30 %131 %31 | OpStore %20 %100""",
    )
    decorated = {line.split()[1] for line in listing(state) if line.endswith("RelaxedPrecision")}
    assert decorated == {"%100", "%130", "%131"}
    assert state.facts.synonyms.are_equal((100,), (130,))
    assert state.facts.synonyms.are_equal((130,), (131,))


def test_down_takes_overflow_ids():
    assert_holds(after(branching(**SUNK), down(copies=[(30, 130)])), "%100 = OpPhi %6 %130 %30 %131 %31")
    assert not branching(**SUNK).start().admits(down(copies=[(30, 130)]))


def test_down_passes_on_irrelevance():
    facts = after(branching(**SUNK, facts=[FactIdIsIrrelevant(40)]), down()).facts
    assert set(facts.irrelevant_ids) == {100, 130, 131}
    pointer = branching("%40 = OpCopyObject %9 %20", "OpStore %40 %11", facts=[FactPointeeValueIsIrrelevant(40)])
    assert set(after(pointer, down()).facts.irrelevant_pointees) == {130, 131}


def test_down_refusals():
    assert outcome(branching(), down()) == INAPPLICABLE
    assert outcome(branching(**SUNK), down(copies=[(30, 100)])) == INAPPLICABLE
    assert outcome(branching("%40 = OpCopyObject %9 %20", merge="OpStore %40 %11"), down()) == INAPPLICABLE
    feeding_a_phi = branching(true="%40 = OpIAdd %6 %21 %11", merge="%41 = OpPhi %6 %40 %30 %10 %31")
    assert outcome(feeding_a_phi, down(30)) == INAPPLICABLE


def test_down_must_not_make_false_synonyms_or_lose_a_guard():
    assert outcome(branching("%40 = OpUndef %6"), down()) == HAZARDOUS
    assert outcome(branching(**SUNK, facts=[FactIdIsIrrelevant(ONE)]), down()) == HAZARDOUS
    assert outcome(branching(true="%40 = OpSDiv %6 %11 %21"), down(30)) == HAZARDOUS
    assert outcome(branching("%40 = OpSDiv %6 %11 %21"), down()) == APPLIED
