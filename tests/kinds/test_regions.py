"""Outlining, inlining, duplicating and wrapping, and the regions that they work on."""

from itertools import product

import pytest

from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.ir.constructs import merges_naming, nest_of, post_dominance
from spvmorph.transforms.facts.file import (
    FactBlockIsDead,
    FactFunctionIsLivesafe,
    FactIdIsIrrelevant,
    FactPointeeValueIsIrrelevant,
)
from spvmorph.transforms.kinds.control_flow.duplicate_region import DuplicateRegionWithSelection
from spvmorph.transforms.kinds.control_flow.wrap_region import WrapRegionInSelection
from spvmorph.transforms.kinds.functions.inline_function import InlineFunction
from spvmorph.transforms.kinds.functions.outline_function import OutlineFunction
from spvmorph.transforms.log import read_log
from spvmorph.transforms.reference import open_reference
from spvmorph.transforms.replay import APPLIED, DEFECTIVE, HAZARDOUS, INAPPLICABLE, replay
from spvmorph.transforms.vocabulary.regions import find_region, headers_around
from tests.support import DATA, ENTRY, FALSE, ONE, TRUE, after, assert_holds, bundled, kinds_in, module, outcome

FAMILY = kinds_in(
    "duplicate_region flatten_conditional_branch inline_function outline_function propagate_instruction spans "
    "wrap_region"
)

DIAMOND = """
%20 = OpVariable %9 Function %10 | %21 = OpLoad %6 %20 | %22 = OpSLessThan %5 %21 %11 | OpBranch %30
%30 = OpLabel | %31 = OpIAdd %6 %21 %11 | OpSelectionMerge %33 None | OpBranchConditional %22 %32 %33
%32 = OpLabel | %34 = OpIMul %6 %31 %12 | OpStore %20 %34 | OpBranch %33
%33 = OpLabel | %35 = OpPhi %6 %31 %30 %34 %32 | OpBranch %36
%36 = OpLabel | OpBranch %40
%40 = OpLabel | %41 = OpPhi %6 %35 %36 | OpStore %20 %31 | OpReturn
"""
LOOP = """
OpBranch %30
%30 = OpLabel | OpLoopMerge %34 %33 None | OpBranch %31
%31 = OpLabel | OpBranchConditional %14 %32 %34
%32 = OpLabel | {} | OpBranch %33
%33 = OpLabel | OpBranch %30
%34 = OpLabel | OpReturn
"""
IMAGE = {
    "decorations": "OpDecorate %52 DescriptorSet 0 | OpDecorate %52 Binding 0",
    "declarations": """%50 = OpTypeImage %8 2D 0 0 0 1 Unknown | %51 = OpTypePointer UniformConstant %50
    %52 = OpVariable %51 UniformConstant""",
}
BARRIER = {"declarations": "%50 = OpConstant %7 2 | %51 = OpConstant %7 264"}


def straight(*bodies):
    """Blocks %30, %31, ... in a row, then one that returns."""
    blocks = [f"%{30 + at} = OpLabel | {body} | OpBranch %{31 + at}" for at, body in enumerate(bodies)]
    return " | ".join(["OpBranch %30", *blocks, f"%{30 + len(bodies)} = OpLabel | OpReturn"])


def outline(entry, exit, inputs=(), outputs=()):
    return OutlineFunction(entry, exit, 100, 101, 102, 103, 104, 105, inputs, outputs)


def duplicate(entry, exit, condition=TRUE, labels=(), values=(), phis=()):
    return DuplicateRegionWithSelection(100, condition, 101, entry, exit, labels, values, phis)


# Regions


def region_by_definition(entry, exit):
    function = entry.function
    before, later = function.dominance, function.analysis(post_dominance)
    members = {block for block in function.blocks if before.dominates(entry, block) and later.dominates(exit, block)}
    inner = members - {exit}
    is_closed = (
        {entry, exit} <= members
        and all(members.issuperset(block.successors) for block in inner)
        and all(function.module.blocks[id] in members for b in inner if b.merge for id in b.merge.used_ids)
        and all(merge.block in members for block in members for merge in merges_naming(block))
    )
    return members if is_closed else None


@pytest.mark.parametrize("name", ["search_tree.comp.spv", "stack_machine_ssa.comp.spv", "voxel_ray_march.frag.spv"])
def test_local_walks_agree_with_whole_function_analyses(name):
    reference = bundled(name)
    kinds = [
        "add_dead_break",
        "add_dead_continue",
        "wrap_region_in_selection",
        "replace_branch_from_dead_block_with_exit",
    ]
    state = replay(reference, generate_unchecked(reference, 1, Recipe(only=kinds, steps=40)).steps).state
    found = 0
    for function in state.module.functions:
        blocks = [block for block in function.blocks if function.dominance.reaches(block)]
        for block in blocks:
            assert next(headers_around(block), None) is nest_of(block).construct
        for entry, exit in product([block for block in blocks if not block.is_loop_header], repeat=2):
            region = find_region(entry, exit)
            assert (region and region.members) == region_by_definition(entry, exit), (entry, exit)
            found += region is not None
    assert found > 10


@pytest.mark.parametrize("kind", FAMILY)
@pytest.mark.parametrize("name", ["heap_sort.comp.spv", "maze_wall_follower_ssa.frag.spv"])
def test_proposed_steps_and_subsets_of_them_keep_the_module_valid(kind, name):
    reference = bundled(name)
    steps = generate_unchecked(reference, 3, Recipe(only=[kind], steps=40)).steps
    assert kind in {step.kind for step in steps}
    after(reference, *steps)
    for dropped in range(3):
        assert replay(reference, [s for at, s in enumerate(steps) if at % 3 != dropped]).state.complaint() is None


@pytest.mark.parametrize(
    "case", ["inline_initialised_local", "barrier_under_varying_condition", "flatten_guarded_division"]
)
def test_known_unsound_steps_are_hazards(case):
    folder = DATA / "hazards" / case
    reference = open_reference(folder / "input.spvasm")
    assert outcome(reference, *read_log(folder / "steps.transformations_json")) == HAZARDOUS


# outline_function


def test_outline_passes_inputs_and_returns_outputs():
    step = outline(30, 36, [(20, 110), (21, 111), (22, 112)], [(31, 120), (35, 121)])
    assert_holds(
        after(module(DIAMOND), step),
        "%100 = OpTypeStruct %6 %6 | %101 = OpTypeFunction %100 %9 %6 %5",
        """%30 = OpLabel | %104 = OpFunctionCall %100 %102 %20 %21 %22
        %31 = OpCompositeExtract %6 %104 0 | %35 = OpCompositeExtract %6 %104 1 | OpBranch %40
        %40 = OpLabel | %41 = OpPhi %6 %35 %30""",
        """%102 = OpFunction %100 None %101
        %110 = OpFunctionParameter %9 | %111 = OpFunctionParameter %6 | %112 = OpFunctionParameter %5
        %103 = OpLabel | %120 = OpIAdd %6 %111 %11 | OpSelectionMerge %33 None | OpBranchConditional %112 %32 %33
        %32 = OpLabel | %34 = OpIMul %6 %120 %12 | OpStore %110 %34 | OpBranch %33
        %33 = OpLabel | %121 = OpPhi %6 %120 %103 %34 %32 | OpBranch %36
        %36 = OpLabel | %105 = OpCompositeConstruct %100 %120 %121 | OpReturnValue %105""",
    )


def test_outline_leaves_the_last_branch_in_the_caller_and_takes_overflow_ids():
    assert_holds(
        after(module(DIAMOND), outline(30, 30)),
        "%31 = OpCompositeExtract %6 %104 0 | OpSelectionMerge %33 None | OpBranchConditional %22 %32 %33",
        "%106 = OpFunctionParameter %6 | %103 = OpLabel | %107 = OpIAdd %6 %106 %11",
    )
    assert not module(DIAMOND).start().admits(outline(30, 30))


def test_outline_reuses_a_void_signature():
    assert_holds(after(module(DIAMOND), outline(36, 36)), "%102 = OpFunction %3 None %4 | %103 = OpLabel | OpReturn")


@pytest.mark.parametrize(("entry", "exit"), [(ENTRY, ENTRY), (30, 32), (30, 33), (33, 36), (36, 30), (40, 40), (30, 6)])
def test_outline_needs_a_bare_entry_and_whole_constructs(entry, exit):
    assert outcome(module(DIAMOND), outline(entry, exit)) == INAPPLICABLE


def test_outline_refuses_used_ids_derived_pointers_and_a_loops_only_way_out():
    assert outcome(module(DIAMOND), outline(30, 30, [(21, 104)])) == INAPPLICABLE
    chained = module("%20 = OpVariable %9 Function | " + straight("%21 = OpCopyObject %9 %20", "OpStore %21 %10"))
    assert [outcome(chained, outline(*ends)) for ends in [(30, 30), (31, 31), (30, 31)]] == [INAPPLICABLE] * 2 + [
        APPLIED
    ]
    loop = module(LOOP.format(""))
    assert [outcome(loop, outline(label, label)) for label in (31, 32)] == [INAPPLICABLE, APPLIED]


def test_outline_cannot_return_a_value_that_only_unreachable_code_uses():
    body = DIAMOND + "%60 = OpLabel | %61 = OpCopyObject %6 %34 | OpReturn"
    assert outcome(module(body), outline(30, 36)) == DEFECTIVE


def test_outline_must_not_part_a_decoration_from_its_operation():
    assert outcome(module(DIAMOND, decorations="OpDecorate %31 RelaxedPrecision"), outline(30, 36)) == HAZARDOUS
    assert outcome(module(DIAMOND, decorations="OpDecorate %34 RelaxedPrecision"), outline(30, 36)) == APPLIED


def test_outline_keeps_facts_but_its_function_is_safe_only_in_its_place():
    function = f"%60 = OpFunction %3 None %4 | %61 = OpLabel | {DIAMOND} | OpFunctionEnd"
    facts = [FactFunctionIsLivesafe(60), FactBlockIsDead(30), FactPointeeValueIsIrrelevant(20)]
    known = after(module(functions=function, facts=facts), outline(30, 36, [(20, 110)])).facts
    assert 102 in known.livesafe_functions
    assert 102 in known.fragments
    assert 103 in known.dead_blocks
    assert 110 in known.irrelevant_pointees


# inline_function

CHOOSING = """
%63 = OpVariable %9 Function %11 | %64 = OpSLessThan %5 %61 %11
OpSelectionMerge %66 None | OpBranchConditional %64 %65 %66
%65 = OpLabel | OpStore %63 %61 | OpBranch %66
%66 = OpLabel | %67 = OpPhi %6 %10 %62 %12 %65 | %68 = OpLoad %6 %63 | OpReturnValue %68
"""
CALL = "%20 = OpFunctionCall %6 %60 %12"


def calling(callee, body=CALL + " | OpBranch %30 | %30 = OpLabel | %31 = OpPhi %6 %20 %15 | OpReturn", **parts):
    function = f"%60 = OpFunction %6 None %59 | %61 = OpFunctionParameter %6 | %62 = OpLabel | {callee} | OpFunctionEnd"
    return module(body, declarations="%59 = OpTypeFunction %6 %6", functions=function, **parts)


def test_inline_copies_the_callee_and_hoists_its_variables():
    step = InlineFunction(20, [(original, original + 100) for original in range(63, 69)])
    assert_holds(
        after(calling(CHOOSING), step),
        """%15 = OpLabel | %163 = OpVariable %9 Function %11 | %164 = OpSLessThan %5 %12 %11
        OpSelectionMerge %166 None | OpBranchConditional %164 %165 %166
        %165 = OpLabel | OpStore %163 %12 | OpBranch %166
        %166 = OpLabel | %167 = OpPhi %6 %10 %15 %12 %165 | %168 = OpLoad %6 %163
        %20 = OpCopyObject %6 %168 | OpBranch %30
        %30 = OpLabel | %31 = OpPhi %6 %20 %166""",
    )


def test_inline_leaves_no_line_marker_between_a_merge_and_its_branch():
    body = CALL + " | OpLine %58 7 0 | OpBranch %30 | %30 = OpLabel | OpReturn"
    state = after(calling(CHOOSING, body, decorations='%58 = OpString "a.comp"'), InlineFunction(20, []))
    assert_holds(state, "OpLine %58 7 0 | OpSelectionMerge %70 None | OpBranchConditional %72 %69 %70")


def test_inline_takes_overflow_ids_and_keeps_the_results_facts():
    reference = calling("%63 = OpIAdd %6 %61 %11 | OpReturnValue %63", facts=[FactIdIsIrrelevant(20)])
    state = after(reference, InlineFunction(20, []))
    assert_holds(state, "%15 = OpLabel | %64 = OpIAdd %6 %12 %11 | %20 = OpCopyObject %6 %64 | OpBranch %30")
    assert state.facts.is_irrelevant(20)
    assert not reference.start().admits(InlineFunction(20, []))


@pytest.mark.parametrize("leaving", ["OpReturnValue %10", "OpUnreachable"])
def test_inline_refuses_a_callee_that_leaves_early(leaving):
    callee = f"""OpSelectionMerge %64 None | OpBranchConditional %13 %63 %64
    %63 = OpLabel | {leaving} | %64 = OpLabel | OpReturnValue %11"""
    assert outcome(calling(callee), InlineFunction(20, [])) == INAPPLICABLE


def test_inline_needs_a_call_that_ends_its_block_and_new_ids():
    assert outcome(calling(CHOOSING, CALL + " | OpReturn"), InlineFunction(20, [])) == INAPPLICABLE
    for step in [InlineFunction(31, []), InlineFunction(20, [(61, 100)]), InlineFunction(20, [(63, 100), (64, 100)])]:
        assert outcome(calling(CHOOSING), step) == INAPPLICABLE


def test_inline_before_a_back_edge_would_lay_blocks_out_wrongly():
    body = LOOP.format("").replace("%33 = OpLabel", "%33 = OpLabel | " + CALL)
    assert outcome(calling(CHOOSING, body), InlineFunction(20, [])) == DEFECTIVE


@pytest.mark.parametrize(
    ("accesses", "expected"),
    [
        ("%64 = OpLoad %6 %63 | OpStore %63 %61", HAZARDOUS),
        ("OpStore %63 %61 | %64 = OpLoad %6 %63", APPLIED),
        ("%64 = OpLoad %6 %63", APPLIED),
    ],
)
def test_inline_in_a_loop_is_unsound_if_an_initialiser_matters(accesses, expected):
    callee = f"%63 = OpVariable %9 Function %11 | {accesses} | OpReturnValue %64"
    assert outcome(calling(callee, LOOP.format(CALL)), InlineFunction(20, [])) == expected


def test_inline_must_not_lose_decorations_or_spread_an_irrelevant_argument():
    assert (
        outcome(calling(CHOOSING, decorations="OpDecorate %68 RelaxedPrecision"), InlineFunction(20, [])) == HAZARDOUS
    )
    assert outcome(calling(CHOOSING, facts=[FactIdIsIrrelevant(12)]), InlineFunction(20, [])) == HAZARDOUS


# duplicate_region_with_selection


def test_duplicate_joins_what_outlives_the_region():
    labels, values = [(30, 130), (32, 132), (33, 133)], [(31, 131), (34, 134), (35, 135)]
    assert_holds(
        after(module(DIAMOND), duplicate(30, 33, 22, labels, values, [(31, 141), (35, 145)])),
        "OpBranch %100 | %100 = OpLabel | OpSelectionMerge %101 None | OpBranchConditional %22 %30 %130",
        """%35 = OpPhi %6 %31 %30 %34 %32 | OpBranch %101
        %130 = OpLabel | %131 = OpIAdd %6 %21 %11 | OpSelectionMerge %133 None | OpBranchConditional %22 %132 %133
        %132 = OpLabel | %134 = OpIMul %6 %131 %12 | OpStore %20 %134 | OpBranch %133
        %133 = OpLabel | %135 = OpPhi %6 %131 %130 %134 %132 | OpBranch %101
        %101 = OpLabel | %141 = OpPhi %6 %31 %33 %131 %133 | %145 = OpPhi %6 %35 %33 %135 %133 | OpBranch %36""",
        "%41 = OpPhi %6 %145 %36 | OpStore %20 %141",
    )


def test_duplicate_takes_overflow_ids_and_moves_a_return_after_the_selection():
    assert_holds(
        after(module(DIAMOND), duplicate(40, 40)),
        """%40 = OpLabel | %41 = OpPhi %6 %35 %100 | OpStore %20 %31 | OpBranch %101
        %102 = OpLabel | %103 = OpPhi %6 %35 %100 | OpStore %20 %31 | OpBranch %101
        %101 = OpLabel | %104 = OpPhi %6 %41 %40 %103 %102 | OpReturn""",
    )
    assert not module(DIAMOND).start().admits(duplicate(40, 40))


@pytest.mark.parametrize(
    "step",
    [
        duplicate(ENTRY, ENTRY),
        duplicate(30, 30),
        duplicate(33, 36),
        duplicate(36, 36, ONE),
        duplicate(36, 36, TRUE, [(36, 100)]),
    ],
)
def test_duplicate_refusals(step):
    assert outcome(module(DIAMOND), step) == INAPPLICABLE


def test_duplicate_refuses_a_pointer_that_outlives_the_region():
    chained = module("%20 = OpVariable %9 Function | " + straight("%21 = OpCopyObject %9 %20", "OpStore %21 %10"))
    assert [outcome(chained, duplicate(30, exit)) for exit in (30, 31)] == [INAPPLICABLE, APPLIED]


def test_duplicate_needs_an_available_condition_and_cannot_join_images():
    assert outcome(module(straight("%20 = OpLogicalNot %5 %13")), duplicate(30, 30, 20)) == DEFECTIVE
    assert outcome(module(straight("%20 = OpLoad %50 %52"), **IMAGE), duplicate(30, 30)) == DEFECTIVE


@pytest.mark.parametrize("waiting", ["OpControlBarrier %50 %50 %51", "%20 = OpFunctionCall %3 %60"])
def test_duplicate_keeps_barriers_under_a_firm_constant(waiting):
    function = "%60 = OpFunction %3 None %4 | %61 = OpLabel | OpControlBarrier %50 %50 %51 | OpReturn | OpFunctionEnd"
    reference = module(straight(waiting), functions=function, facts=[FactIdIsIrrelevant(FALSE)], **BARRIER)
    assert [outcome(reference, duplicate(30, 30, condition)) for condition in (TRUE, FALSE)] == [APPLIED, HAZARDOUS]


def test_duplicate_must_not_lose_decorations():
    assert outcome(module(DIAMOND, decorations="OpDecorate %34 RelaxedPrecision"), duplicate(30, 33)) == HAZARDOUS


def test_duplicate_must_not_branch_on_an_undefined_value():
    assert outcome(module(straight(""), declarations="%20 = OpUndef %5"), duplicate(30, 30, 20)) == HAZARDOUS


# wrap_region_in_selection

IRRELEVANT_TRUE = [FactIdIsIrrelevant(TRUE)]


def test_wrap_branches_twice_to_the_same_block():
    state = after(module(DIAMOND, facts=IRRELEVANT_TRUE), WrapRegionInSelection(ENTRY, 40, True))
    assert_holds(state, "OpSelectionMerge %40 None | OpBranchConditional %13 %30 %30 | %30 = OpLabel")


@pytest.mark.parametrize(
    ("header", "merge", "condition"),
    [(ENTRY, 40, False), (36, 36, True), (30, 36, True), (ENTRY, 33, True), (ENTRY, 32, True), (40, 36, True)],
)
def test_wrap_refusals(header, merge, condition):
    reference = module(DIAMOND, facts=IRRELEVANT_TRUE)
    assert outcome(reference, WrapRegionInSelection(header, merge, condition)) == INAPPLICABLE


def test_wrap_stays_out_of_the_continue_construct():
    reference = module(LOOP.format(""), facts=IRRELEVANT_TRUE)
    assert outcome(reference, WrapRegionInSelection(32, 33, True)) == INAPPLICABLE


def test_wrap_is_invalid_from_spirv_1_6_and_unsound_round_a_barrier():
    step = WrapRegionInSelection(ENTRY, 31, True)
    assert outcome(module(straight(""), environment="vulkan1.3", facts=IRRELEVANT_TRUE), step) == DEFECTIVE
    waiting = module(straight("OpControlBarrier %50 %50 %51"), facts=IRRELEVANT_TRUE, **BARRIER)
    assert outcome(waiting, step) == HAZARDOUS
