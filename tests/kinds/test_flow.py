from random import Random

import pytest

from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.inputs.make import make_job
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse, serialise
from spvmorph.ir.constructs import continue_target, merge_block
from spvmorph.ir.grammar import op
from spvmorph.transforms.facts.file import DataDescriptor, FactBlockIsDead, FactDataSynonym, FactIdIsIrrelevant
from spvmorph.transforms.kinds.control_flow.cases import AddFallThrough, AddSwitchCase
from spvmorph.transforms.kinds.control_flow.loops import PeelLoop, RotateLoop, UnrollLoop
from spvmorph.transforms.kinds.control_flow.nest_exit import ExitLevel, NestExit
from spvmorph.transforms.kinds.control_flow.phi_ring import PassThroughPhiRing, RingLoop
from spvmorph.transforms.kinds.control_flow.selections import ConditionalToFallThrough, ConditionalToSwitch
from spvmorph.transforms.kinds.control_flow.selectors import CaseKey, SelectorType
from spvmorph.transforms.kinds.control_flow.switches import RekeySwitch, SwitchToConditionals
from spvmorph.transforms.kinds.control_flow.wrappers import GrowContinueConstruct, WrapInLoop, WrapInSwitch
from spvmorph.transforms.log import log_schema
from spvmorph.transforms.replay import APPLIED, INAPPLICABLE, attempt, replay, start_replay
from spvmorph.transforms.vocabulary.sites import Site, Use
from tests.support import after, assembled, assert_holds, kinds_in, module, outcome

FLOW_KINDS = kinds_in("cases counted_loop loop_detour loops nest_exit phi_ring selections selectors switches wrappers")
INT32, UINT64 = SelectorType(32, True), SelectorType(64, False)
BARRIER = "OpControlBarrier %12 %12 %10"
STORE_RESULT = "%98 = OpAccessChain %105 %104 %10 %110 | OpStore %98 %99 | OpReturn"

# The phis %31 and %32 read one another. Invocations leave by the test, by the break, or continue early.
LOOP = """OpBranch %20
    %20 = OpLabel | %30 = OpPhi %6 %10 %15 %37 %26 | %31 = OpPhi %6 %11 %15 %32 %26 | %32 = OpPhi %6 %12 %15 %36 %26
    OpLoopMerge %27 %26 None | OpBranch %21
    %21 = OpLabel | %33 = OpSLessThan %5 %30 %110 | OpBranchConditional %33 %22 %27
    %22 = OpLabel | %34 = OpSGreaterThan %5 %31 %107 | OpSelectionMerge %24 None | OpBranchConditional %34 %23 %24
    %23 = OpLabel | OpBranch %27
    %24 = OpLabel | %35 = OpIAdd %6 %31 %32 | OpBranch %25
    %25 = OpLabel | %36 = OpIAdd %6 %35 %30 | OpBranch %26
    %26 = OpLabel | %37 = OpIAdd %6 %30 %11 | OpBranch %20
    %27 = OpLabel | %38 = OpPhi %6 %31 %21 %32 %23 | %99 = OpIMul %6 %38 %30"""
ONE_BLOCK_LOOP = """OpBranch %20
    %20 = OpLabel | %30 = OpPhi %6 %10 %15 %33 %20 | %31 = OpPhi %6 %11 %15 %32 %20 | %32 = OpPhi %6 %107 %15 %31 %20
    %33 = OpIAdd %6 %30 %11 | %34 = OpSGreaterThan %5 %33 %110 | OpLoopMerge %21 %20 None
    OpBranchConditional %34 %21 %20
    %21 = OpLabel | %99 = OpIAdd %6 %31 %30"""
DIAMOND = """%30 = OpSLessThan %5 %110 %12 | OpSelectionMerge %23 None | OpBranchConditional %30 %20 %22
    %20 = OpLabel | %31 = OpIAdd %6 %110 %107 | OpBranch %21
    %21 = OpLabel | %32 = OpIMul %6 %31 %12 | OpBranch %23
    %22 = OpLabel | OpBranch %23
    %23 = OpLabel | %99 = OpPhi %6 %32 %21 %110 %22"""
ONE_ARM = """%30 = OpSLessThan %5 %110 %12 | OpSelectionMerge %21 None | OpBranchConditional %30 %21 %20
    %20 = OpLabel | OpBranch %21
    %21 = OpLabel | %31 = OpPhi %6 %12 %15 %107 %20 | %32 = OpIMul %6 %31 %110 | OpBranch %22
    %22 = OpLabel | %99 = OpIAdd %6 %32 %31"""
SWITCH = """%30 = OpISub %6 %110 %11 | OpSelectionMerge %23 None | OpSwitch %30 %22 -1 %20 3 %20 1 %21 2 %23
    %20 = OpLabel | OpBranch %23 | %21 = OpLabel | OpBranch %23 | %22 = OpLabel | OpBranch %23
    %23 = OpLabel | %99 = OpPhi %6 %10 %15 %11 %20 %12 %21 %107 %22"""
# Case 1 falls to the default, and that to case 2.
FALLING_SWITCH = """OpSelectionMerge %23 None | OpSwitch %110 %21 1 %20 2 %22
    %20 = OpLabel | OpBranch %21
    %21 = OpLabel | %31 = OpPhi %6 %10 %15 %11 %20 | OpBranch %22
    %22 = OpLabel | %32 = OpPhi %6 %12 %15 %31 %21 | OpBranch %23
    %23 = OpLabel | %99 = OpIAdd %6 %32 %110"""


def shader(body, facts=(), decorations=""):
    """Eight invocations each store the body's %99. %110 is the invocation's number, and %107 is 7."""
    return assembled(
        f"""OpCapability Shader | OpCapability Int64 | OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %2 "main" %109 | OpExecutionMode %2 LocalSize 8 1 1
        OpDecorate %109 BuiltIn LocalInvocationIndex | OpDecorate %101 ArrayStride 4 | OpDecorate %102 Block
        OpMemberDecorate %102 0 Offset 0 | OpDecorate %104 DescriptorSet 0 | OpDecorate %104 Binding 0
        {decorations}
        %3 = OpTypeVoid | %4 = OpTypeFunction %3 | %5 = OpTypeBool | %6 = OpTypeInt 32 1 | %7 = OpTypeInt 32 0
        %10 = OpConstant %6 0 | %11 = OpConstant %6 1 | %12 = OpConstant %6 2 | %107 = OpConstant %6 7
        %100 = OpConstant %7 8 | %101 = OpTypeArray %6 %100 | %102 = OpTypeStruct %101
        %103 = OpTypePointer StorageBuffer %102 | %104 = OpVariable %103 StorageBuffer
        %105 = OpTypePointer StorageBuffer %6 | %108 = OpTypePointer Input %7 | %109 = OpVariable %108 Input
        %2 = OpFunction %3 None %4 | %15 = OpLabel | %111 = OpLoad %7 %109 | %110 = OpBitcast %6 %111
        {body} | {STORE_RESULT} | OpFunctionEnd""",
        facts=facts,
    )


def results(binary):
    parsed = parse(binary)
    return interpret(parsed, make_job(parsed)).outputs.raw()


def kept(reference, *steps):
    """The state after the steps, which gives the reference's result."""
    state = after(reference, *steps)
    assert results(serialise(state.module)) == results(reference.shader.binary)
    return state


def ids(first=200):
    return list(range(first, first + 40)), list(range(first + 50, first + 70))


def key(bits):
    return CaseKey(bits & 0xFFFFFFFF, bits >> 32)


def to_switch(header, default=0):
    return ConditionalToSwitch(*ids(), header, INT32, key(5), key(6), default)


def count(state, opcode):
    return len(state.module.by_opcode[opcode])


# Switches


@pytest.mark.parametrize(
    ("default", "expected"),
    [
        (0, "OpSwitch %200 %20 6 %22"),
        (1, "OpSwitch %200 %22 5 %20"),
        (2, "OpSwitch %200 %201 5 %20 6 %22 | %201 = OpLabel | OpBranch %22"),
        (3, "OpSwitch %200 %201 5 %20 6 %22 | %201 = OpLabel | OpUnreachable"),
    ],
)
def test_a_conditional_becomes_a_switch(default, expected):
    state = kept(shader(DIAMOND), to_switch(15, default))
    assert_holds(state, f"%200 = OpSelect %6 %30 %250 %251 | OpSelectionMerge %23 None | {expected}")
    assert list(state.facts.dead_blocks) == [201] * (default > 1)


def test_a_live_break_comes_to_cross_a_switch():
    """The shape of gfx-rs/wgpu #4449."""
    assert_holds(kept(shader(LOOP), to_switch(22)), "OpSwitch %200 %23 6 %24 | %23 = OpLabel | OpBranch %27")


@pytest.mark.parametrize(("default", "targets"), [(0, "%20 5 %21"), (1, "%21 6 %20"), (2, "%201 6 %20 5 %21")])
def test_the_code_after_a_conditional_becomes_a_case_to_fall_into(default, targets):
    step = ConditionalToFallThrough(*ids(), 15, INT32, key(5), key(6), 21, default)
    assert_holds(kept(shader(ONE_ARM), step), f"OpSwitch %200 {targets}", "OpBranch %21 | %21 = OpLabel")
    assert outcome(shader(ONE_ARM.replace("%32 = ", f"{BARRIER} | %32 = ")), step) == INAPPLICABLE
    assert outcome(shader(DIAMOND), step) == INAPPLICABLE


def test_keys_must_differ_in_the_bits_that_the_selector_has():
    step = ConditionalToSwitch(*ids(), 15, INT32, key(1), key(1 << 32 | 1), 0)
    assert outcome(shader(DIAMOND), step) == INAPPLICABLE
    kept(shader(DIAMOND), step.replace(selector_type=UINT64))
    assert outcome(shader(DIAMOND), step.replace(selector_type=SelectorType(16, False))) == INAPPLICABLE


def test_a_conditional_that_breaks_from_a_switch_stays():
    body = """OpSelectionMerge %23 None | OpSwitch %10 %20
        %20 = OpLabel | OpSelectionMerge %22 None | OpBranchConditional %13 %21 %22
        %21 = OpLabel | OpBranch %23 | %22 = OpLabel | OpBranch %23 | %23 = OpLabel | OpReturn"""
    assert outcome(module(body), to_switch(20)) == INAPPLICABLE


def test_a_switch_becomes_conditionals_unless_a_case_falls_through():
    state = kept(shader(SWITCH), SwitchToConditionals(*ids(), 15))
    assert_holds(state, "OpSwitch %30 %201 | %201 = OpLabel | %202 = OpIEqual %5 %30 %250")
    assert count(state, op.BranchConditional) == 3
    assert outcome(shader(FALLING_SWITCH), SwitchToConditionals(*ids(), 15)) == INAPPLICABLE


def test_a_rekeyed_switch_may_turn_on_the_high_word_alone():
    state = kept(shader(SWITCH), RekeySwitch(*ids(), 15, UINT64, 32, key(9)))
    literals = [(bits << 32) + 9 for bits in (0xFFFFFFFF, 3, 1, 2)]
    assert_holds(state, "OpSwitch %202 %22 {} %20 {} %20 {} %21 {} %23".format(*literals))
    assert outcome(shader(SWITCH), RekeySwitch(*ids(), 15, UINT64, 33, key(9))) == INAPPLICABLE


def test_a_case_that_may_be_selected_must_lead_to_the_default():
    state = kept(shader(SWITCH), AddSwitchCase(*ids(), 15, key(4), 22))
    assert_holds(state, "%200 = OpLabel | OpBranch %22")
    assert not state.facts.dead_blocks
    assert outcome(shader(SWITCH), AddSwitchCase(*ids(), 15, key(4), 21)) == INAPPLICABLE
    assert outcome(shader(SWITCH), AddSwitchCase(*ids(), 15, key(3), 22)) == INAPPLICABLE


def test_no_live_case_parts_the_invocations_at_a_barrier():
    body = SWITCH.replace("%22 = OpLabel", f"%22 = OpLabel | {BARRIER}")
    assert outcome(shader(body), AddSwitchCase(*ids(), 15, key(4), 22)) == INAPPLICABLE


def test_a_case_is_not_dead_if_the_selector_is_irrelevant():
    body = "OpSelectionMerge %21 None | OpSwitch %10 %20 | %20 = OpLabel | OpBranch %21 | %21 = OpLabel | OpReturn"
    step = AddSwitchCase(*ids(), 15, key(4), 21)
    assert list(after(module(body), step).facts.dead_blocks) == [200]
    assert outcome(module(body, facts=[FactIdIsIrrelevant(10)]), step) == INAPPLICABLE


def test_a_dead_continue_makes_up_for_the_values_that_it_skips():
    state = kept(shader(LOOP), to_switch(22), AddSwitchCase(*ids(300), 22, key(9), 26))
    assert_holds(state, "%26 = OpLabel | %301 = OpPhi %6 %36 %25 %350 %300", "%32 = OpPhi %6 %12 %15 %301 %26")


def test_a_default_comes_to_stand_in_the_middle():
    steps = to_switch(15), AddFallThrough(*ids(300), 15, key(8), 21), AddSwitchCase(*ids(400), 15, key(9), 20)
    state = kept(shader(DIAMOND), *steps)
    assert_holds(state, "OpSwitch %200 %20 6 %22 9 %400 8 %21", "%21 = OpLabel | %300 = OpPhi %6 %31 %20 %350 %15")


def test_a_label_that_may_be_selected_does_not_go_inside_a_case():
    assert outcome(shader(DIAMOND), to_switch(15), AddFallThrough(*ids(300), 15, key(5), 21)) == INAPPLICABLE


# Wrappers and exits


@pytest.mark.parametrize("is_default", [False, True])
def test_a_switch_may_wrap_code_that_breaks_from_its_loop(is_default):
    state = kept(shader(LOOP), WrapInSwitch(*ids(), 22, 25, INT32, key(2), is_default))
    branch = "OpSwitch %12 %22" if is_default else "OpSwitch %12 %202 2 %22"
    assert_holds(state, f"%200 = OpLabel | OpSelectionMerge %201 None | {branch}", "%23 = OpLabel | OpBranch %27")


@pytest.mark.parametrize("form", range(4))
@pytest.mark.parametrize(("first", "last"), [(24, 25), (26, 26)])
def test_a_loop_runs_its_code_once(form, first, last):
    assert count(kept(shader(LOOP), WrapInLoop(*ids(), first, last, form)), op.LoopMerge) == 2


def test_a_loop_wraps_neither_a_break_nor_half_a_construct():
    assert outcome(shader(LOOP), WrapInLoop(*ids(), 22, 25, 0)) == INAPPLICABLE
    assert outcome(shader(DIAMOND), WrapInLoop(*ids(), 20, 22, 0)) == INAPPLICABLE


def test_a_return_stays_out_of_a_continue_construct():
    body = """OpBranch %20 | %20 = OpLabel | OpSelectionMerge %22 None | OpBranchConditional %14 %21 %22
        %21 = OpLabel | OpReturn | %22 = OpLabel | OpBranch %23 | %23 = OpLabel | OpReturn"""
    outcomes = [outcome(module(body), WrapInLoop(*ids(), 20, 22, form)) for form in range(4)]
    assert outcomes == [APPLIED, APPLIED, APPLIED, INAPPLICABLE]


def test_a_continue_construct_grows_as_far_as_the_last_break():
    state = kept(shader(LOOP), GrowContinueConstruct(*ids(), 25))
    assert_holds(state, "OpLoopMerge %27 %25 None")
    assert continue_target(kept(shader(LOOP), GrowContinueConstruct(*ids(), 24)).module.blocks[20]).successor_ids == [
        24
    ]
    assert outcome(shader(LOOP), GrowContinueConstruct(*ids(), 22)) == INAPPLICABLE


@pytest.mark.parametrize(("source", "target"), [(21, 27), (23, 27), (25, 26), (27, 0)])
def test_an_exit_is_taken_from_inside_every_construct(source, target):
    levels = [ExitLevel(construct) for construct in range(4 if target else 5)]
    state = kept(shader(LOOP), NestExit(*ids(), source, target, levels))
    ends = [inst.home for inst in state.module.by_opcode[op.Unreachable]]
    assert len(ends) == (2 if target else 3)
    assert not any(end.predecessors for end in ends)


def test_a_break_cannot_leave_two_loops():
    assert outcome(shader(LOOP), NestExit(*ids(), 23, 27, [ExitLevel(4)])) == INAPPLICABLE


# Loops

REBUILDS = [PeelLoop(*ids(), 20, 1), PeelLoop(*ids(), 20, 3), UnrollLoop(*ids(), 20), RotateLoop(*ids(), 20)]


@pytest.mark.parametrize("body", [LOOP, ONE_BLOCK_LOOP], ids=["while", "one block"])
@pytest.mark.parametrize(("step", "loops"), list(zip(REBUILDS[:3], [2, 2, 1], strict=True)))
def test_peeling_and_unrolling_copy_the_body(body, step, loops):
    state = kept(shader(body), step)
    assert (count(state, op.LoopMerge), count(state, op.SGreaterThan)) == (loops, 2)


def test_rotation_moves_the_test_to_the_back_edge():
    state = kept(shader(LOOP), RotateLoop(*ids(), 20))
    (merge,) = state.module.by_opcode[op.LoopMerge]
    assert state.module.blocks[21].successors == [merge.home, merge_block(merge.home)]
    assert outcome(shader(ONE_BLOCK_LOOP), RotateLoop(*ids(), 20)) == INAPPLICABLE


def test_a_loop_with_an_early_continue_is_not_unrolled():
    steps = to_switch(22), AddSwitchCase(*ids(300), 22, key(9), 26)
    assert outcome(shader(LOOP), *steps, UnrollLoop(*ids(400), 20)) == INAPPLICABLE
    kept(shader(LOOP), *steps, PeelLoop(*ids(400), 20, 1))


@pytest.mark.parametrize("step", REBUILDS)
def test_a_loop_with_a_barrier_is_not_rebuilt(step):
    assert outcome(shader(LOOP.replace("%25 = OpLabel", f"%25 = OpLabel | {BARRIER}")), step) == INAPPLICABLE


@pytest.mark.parametrize("step", REBUILDS)
def test_a_rebuilt_loop_drops_what_was_known_of_its_turns(step):
    body = LOOP.replace("%26 None", "%26 Unroll|DependencyLength 2").replace("OpIAdd %6 %35 %30", "OpCopyObject %6 %30")
    reference = shader(body, [FactDataSynonym(DataDescriptor(30, []), DataDescriptor(36, []))])
    assert after(reference).facts.synonyms.are_equal((30,), (36,))
    state = after(reference, step)
    assert not state.facts.synonyms.are_equal((30,), (36,))
    assert {tuple(merge.args[2:]) for merge in state.module.by_opcode[op.LoopMerge]} == {(1,)}


def test_copies_keep_decorations_and_dead_blocks():
    body = LOOP.replace("OpSGreaterThan %5 %31 %107", "OpSLessThan %5 %30 %10")
    state = kept(shader(body, [FactBlockIsDead(23)], "OpDecorate %35 RelaxedPrecision"), UnrollLoop(*ids(), 20))
    assert len(state.facts.dead_blocks) == 2
    assert sum(inst.id in state.module.decorations for inst in state.module.by_opcode[op.IAdd]) == 2


@pytest.mark.parametrize("size", [1, 2, 3, 4])
@pytest.mark.parametrize("tests_last", [False, True])
def test_a_value_comes_back_round_a_ring_of_phis(size, tests_last):
    """With untaken breaks and continues in nested loops, the shape of SPIRV-Tools #5815."""
    loops = [RingLoop(2, tests_last, True, True), RingLoop(3, True, False, True)]
    state = kept(shader(DIAMOND), PassThroughPhiRing(*ids(), Use(110, Site(99, op.Phi, 0), 2), size, loops))
    assert count(state, op.LoopMerge) == 2
    assert state.defs[state.defs[99].args[2]].op == op.Phi


# All the kinds together


@pytest.mark.parametrize("body", [LOOP, ONE_BLOCK_LOOP, DIAMOND, ONE_ARM, SWITCH, FALLING_SWITCH], ids=range(6))
def test_logs_and_their_subsets_keep_the_result(body):
    reference, seen = shader(body), set()
    expected = results(reference.shader.binary)
    for seed in range(12):
        variant, rng = generate_unchecked(reference, seed, Recipe(only=FLOW_KINDS, steps=40)), Random(seed)
        stored = log_schema().from_json(log_schema().to_json(variant.steps))
        assert replay(reference, stored).binary == variant.binary
        for binary in (variant.binary, replay(reference, [step for step in stored if rng.random() < 0.7]).binary):
            assert reference.shader.validator.complaint(binary) is None, seed
            assert results(binary) == expected, seed
        seen.update(step.kind for step in stored)
    assert len(seen.intersection(FLOW_KINDS)) >= len(FLOW_KINDS) - 1


def test_a_step_aimed_at_any_block_is_refused_or_sound():
    reference = shader(LOOP)
    expected, applied = results(reference.shader.binary), 0
    steps = generate_unchecked(reference, 1, Recipe(only=FLOW_KINDS, steps=80)).steps
    state, rng = start_replay(reference, steps), Random(0)
    for step in steps:
        for _ in range(30):
            fields = [field.name for field in step.fields if field.element is int and not field.repeated]
            stray = step.replace(**{name: rng.choice([*state.module.blocks, 0, 1, 6]) for name in fields[:1]})
            if state.admits(stray) and step.kind in FLOW_KINDS:
                trial = state.copy()
                attempt(trial, stray)
                assert trial.complaint() is None, stray
                assert results(serialise(trial.module)) == expected, stray
                applied += 1
                break
        attempt(state, step)
    assert applied > 20
