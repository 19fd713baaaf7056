"""add_function: what a step must hold, what it does to a live-safe function, and its hazards."""

from random import Random

import pytest

from spvmorph.ir.grammar import op
from spvmorph.toolchain.validator import Validator
from spvmorph.transforms.donation.limits import AccessChainClampingInfo, LoopLimiterInfo
from spvmorph.transforms.facts.file import FactFunctionIsLivesafe, FactIdIsIrrelevant, FactPointeeValueIsIrrelevant
from spvmorph.transforms.kinds.declarations.constant_kinds import AddConstantScalar
from spvmorph.transforms.kinds.functions.add_function import AddFunction
from spvmorph.transforms.replay import APPLIED, DEFECTIVE, HAZARDOUS, INAPPLICABLE, replay
from spvmorph.transforms.vocabulary.embedded import EmbeddedInstruction, EmbeddedOperand
from tests.support import INT, ONE, TRUE, TWO, ZERO, after, assert_holds, module, outcome

DECLARATIONS = """
    %20 = OpTypeFunction %6 %6 %9 | %21 = OpConstant %7 0 | %22 = OpConstant %7 1 | %23 = OpConstant %7 3
    %24 = OpTypePointer Function %7 | %25 = OpTypeArray %6 %23 | %26 = OpTypePointer Function %25
    %27 = OpConstantNull %25 | %28 = OpTypePointer Private %6 | %29 = OpVariable %28 Private %10
    %30 = OpVariable %28 Private %10 | %31 = OpVariable %28 Private | %32 = OpUndef %6 | %33 = OpTypeVector %6 2
    %34 = OpConstantNull %33 | %35 = OpConstant %8 1 | %36 = OpConstant %8 2 | %37 = OpConstant %6 -1
    %38 = OpConstant %6 3
"""
HELPER = "%40 = OpFunction %3 None %4 | %41 = OpLabel | OpReturn | OpFunctionEnd"


def host(*facts):
    facts = [FactPointeeValueIsIrrelevant(29), FactPointeeValueIsIrrelevant(31), *facts]
    return module(declarations=DECLARATIONS, functions=HELPER, facts=facts)


def adding(body, livesafe=True, **fields):
    """A step that adds function %100, which takes the int %101 and the pointer %102, and begins at label %103."""
    text = f"""%100 = OpFunction %6 None %20 | %101 = OpFunctionParameter %6 | %102 = OpFunctionParameter %9
        %103 = OpLabel | {body} | OpFunctionEnd"""
    whole = module(declarations=DECLARATIONS, functions=f"{HELPER} | {text}").shader.module
    instructions = [EmbeddedInstruction.of(inst) for inst in whole.function_by_id[100].instructions()]
    return AddFunction(instructions, livesafe, 200, 23, [], ZERO, []).replace(**fields)


def test_a_dead_function_comes_as_it_is():
    state = after(host(), adding("%104 = OpVariable %9 Function | OpBranch %105 | %105 = OpLabel | OpKill", False))
    assert_holds(state, "%104 = OpVariable %9 Function | OpBranch %105 | %105 = OpLabel | OpKill | OpFunctionEnd")
    assert list(state.facts.dead_blocks) == [103, 105]
    assert {102, 104} <= state.facts.irrelevant_pointees.keys()
    assert not state.facts.livesafe_functions


@pytest.mark.parametrize("terminator", ["OpKill", "OpUnreachable"])
def test_a_livesafe_function_returns_instead_of_ending_the_invocation(terminator):
    state = after(host(), adding(terminator, kill_unreachable_return_value_id=TWO))
    assert_holds(state, "%103 = OpLabel | OpReturnValue %12")
    assert list(state.facts.livesafe_functions) == [100]
    assert not state.facts.dead_blocks


LIMITER = LoopLimiterInfo(104, 201, 202, 203, 204, [TWO])
COUNT = "%201 = OpLoad %7 %200 | %202 = OpIAdd %7 %201 %22 | OpStore %200 %202"


def looping(back_edge, phi="%107 = OpPhi %6 %11 %104", **fields):
    body = f"""OpBranch %104 | %104 = OpLabel | OpLoopMerge %106 %105 None | OpBranchConditional %13 %105 %106
        %105 = OpLabel | {back_edge} | %106 = OpLabel | {phi} | OpReturnValue %10"""
    return adding(body, **{"loop_limiter_info": [LIMITER]} | fields)


def test_an_unconditional_back_edge_gains_a_way_out():
    state = after(host(), looping("OpBranch %104"))
    assert_holds(
        state,
        "%103 = OpLabel | %200 = OpVariable %24 Function %21",
        f"{COUNT} | %203 = OpUGreaterThanEqual %5 %201 %23 | OpBranchConditional %203 %106 %104",
        "%107 = OpPhi %6 %11 %104 %12 %105",
    )
    assert 200 not in state.facts.irrelevant_pointees


@pytest.mark.parametrize(
    ("targets", "comparison", "connective"),
    [("%104 %106", "OpULessThan", "OpLogicalAnd"), ("%106 %104", "OpUGreaterThanEqual", "OpLogicalOr")],
)
def test_a_conditional_back_edge_also_heeds_the_counter(targets, comparison, connective):
    assert_holds(
        after(host(), looping(f"OpBranchConditional %13 {targets}", phi="")),
        f"{COUNT} | %203 = {comparison} %5 %201 %23 | %204 = {connective} %5 %13 %203",
        f"OpBranchConditional %204 {targets}",
    )


def test_a_loop_behind_a_switch_is_limited_when_generating_too():
    body = """OpSelectionMerge %108 None | OpSwitch %101 %108 1 %109 | %109 = OpLabel | OpBranch %104
        %104 = OpLabel | OpLoopMerge %106 %104 None | OpBranchConditional %13 %104 %106
        %106 = OpLabel | OpBranch %108 | %108 = OpLabel | OpReturnValue %10"""
    state = host().start()
    adding(body, loop_limiter_info=[LIMITER]).apply(state)
    assert_holds(state, "OpLoopMerge %106 %104 None | OpBranchConditional %204 %104 %106")


@pytest.mark.parametrize(
    "fields",
    [
        {"loop_limiter_info": []},
        {"loop_limiter_info": [LIMITER.replace(phi_ids=[])]},
        {"loop_limiter_info": [LIMITER.replace(phi_ids=[TRUE])]},
        {"loop_limiter_info": [LIMITER.replace(phi_ids=[107])]},
        {"loop_limiter_info": [LIMITER.replace(load_id=104)]},
        {"loop_limiter_variable_id": 0},
        {"loop_limiter_variable_id": ONE},
        {"loop_limit_constant_id": TRUE},
        {"loop_limit_constant_id": 999},
    ],
)
def test_what_a_limiter_needs(fields):
    """SPIRV-Tools #3866: an id that names no constant."""
    assert outcome(host(), looping("OpBranch %104", **fields)) == INAPPLICABLE


def test_a_limiter_may_not_go_around_a_definition():
    body = """OpBranch %104 | %104 = OpLabel | OpLoopMerge %106 %105 None | OpBranchConditional %13 %105 %108
        %108 = OpLabel | %109 = OpCopyObject %6 %11 | OpBranch %106 | %105 = OpLabel | OpBranch %104
        %106 = OpLabel | OpReturnValue %109"""
    assert outcome(host(), adding(body, loop_limiter_info=[LIMITER])) == INAPPLICABLE


def indexing(index, pairs=((201, 202),)):
    body = f"%104 = OpVariable %26 Function %27 | %105 = OpAccessChain %9 %104 %{index} | OpReturnValue %10"
    return adding(body, clamping_info=[AccessChainClampingInfo(105, pairs)])


def test_an_index_is_clamped_unless_it_is_a_constant_in_range():
    assert_holds(
        after(host(), indexing(101)),
        "%201 = OpULessThanEqual %5 %101 %12 | %202 = OpSelect %6 %201 %101 %12 | %105 = OpAccessChain %9 %104 %202",
    )
    assert_holds(after(host(), indexing(38)), "%202 = OpSelect %6 %201 %38 %12")
    assert_holds(after(host(), indexing(TWO)), "%105 = OpAccessChain %9 %104 %12")
    assert outcome(host(), indexing(101, [])) == INAPPLICABLE
    assert outcome(host(), indexing(23)) == INAPPLICABLE


@pytest.mark.parametrize(
    ("irrelevant", "step"),
    [
        (TWO, lambda: indexing(101)),
        (ONE, lambda: indexing(ONE)),
        (22, lambda: looping("OpBranch %104")),
        (23, lambda: looping("OpBranch %104")),
        (TWO, lambda: adding("%104 = OpSDiv %6 %101 %12 | OpReturnValue %104")),
    ],
)
def test_no_bound_may_be_irrelevant(irrelevant, step):
    assert outcome(host(), step()) == APPLIED
    assert outcome(host(FactIdIsIrrelevant(irrelevant)), step()) == HAZARDOUS


def test_a_livesafe_function_calls_only_livesafe_ones():
    step = adding("%104 = OpFunctionCall %3 %40 | OpReturnValue %10")
    assert outcome(host(), step) == INAPPLICABLE
    assert outcome(host(FactFunctionIsLivesafe(40)), step) == APPLIED


FLOAT = "%104 = OpConvertSToF %8 %101"
CLAMPED = f"{FLOAT} | %105 = OpExtInst %8 %1 NClamp %104 %35 %36"


@pytest.mark.parametrize(
    ("unsafe", "safe"),
    [
        ("%106 = OpSDiv %6 %11 %101", "%106 = OpSDiv %6 %101 %12"),
        ("%106 = OpSDiv %6 %101 %37", "%106 = OpSDiv %6 %101 %11"),
        (
            "%105 = OpBitwiseOr %6 %101 %11 | %106 = OpSDiv %6 %101 %105",
            "%104 = OpBitwiseAnd %6 %101 %12 | %105 = OpBitwiseOr %6 %104 %11 | %106 = OpSDiv %6 %101 %105",
        ),
        ("%106 = OpSMod %6 %101 %12", "%105 = OpBitwiseAnd %6 %101 %12 | %106 = OpSMod %6 %105 %12"),
        ("%106 = OpShiftLeftLogical %6 %11 %101", "%106 = OpShiftLeftLogical %6 %101 %12"),
        ("%106 = OpBitFieldUExtract %6 %11 %101 %11", "%106 = OpBitFieldUExtract %6 %101 %12 %11"),
        ("%106 = OpVectorExtractDynamic %6 %34 %12", "%106 = OpVectorExtractDynamic %6 %34 %11"),
        ("%106 = OpVectorInsertDynamic %33 %34 %11 %101", "%106 = OpVectorInsertDynamic %33 %34 %101 %11"),
        ("%106 = OpVectorShuffle %33 %34 %34 0 4294967295", "%106 = OpVectorShuffle %33 %34 %34 0 3"),
        (f"{FLOAT} | %106 = OpConvertFToS %6 %104", f"{CLAMPED} | %106 = OpConvertFToS %6 %105"),
        (f"{FLOAT} | %106 = OpFDiv %8 %35 %104", f"{CLAMPED} | %106 = OpFDiv %8 %104 %105"),
        (f"{FLOAT} | %106 = OpExtInst %8 %1 Log %104", f"{CLAMPED} | %106 = OpExtInst %8 %1 Log %105"),
        ("%106 = OpExtInst %6 %1 SClamp %101 %11 %37", "%106 = OpExtInst %6 %1 SClamp %101 %11 %12"),
        ("%106 = OpExtInst %8 %1 FClamp %35 %36 %35", "%106 = OpExtInst %8 %1 FClamp %35 %35 %36"),
        ("%106 = OpVariable %9 Function", "%106 = OpVariable %9 Function %10"),
        ("%106 = OpCopyObject %6 %32", "%106 = OpCopyObject %6 %10"),
        ("%106 = OpUndef %6", "OpNop"),
        ("OpStore %30 %101", "OpStore %29 %101"),
        ("%106 = OpLoad %6 %31", "%106 = OpLoad %6 %102"),
        ("OpControlBarrier %12 %12 %10", ""),
        ("%106 = OpDPdx %8 %35", ""),
    ],
)
def test_what_spirv_fuzz_lets_through_is_a_hazard(unsafe, safe):
    assert outcome(host(), adding(f"{unsafe} | OpReturnValue %10")) == HAZARDOUS
    assert outcome(host(), adding(f"{unsafe} | OpReturnValue %10", False)) == APPLIED
    assert outcome(host(), adding(f"{safe} | OpReturnValue %10")) == APPLIED


def test_terminate_invocation_is_a_hazard():
    step = adding("OpUnreachable")
    *start, _, end = step.instructions
    step = step.replace(instructions=[*start, EmbeddedInstruction(op.TerminateInvocation, 0, 0, []), end])
    assert outcome(module(declarations=DECLARATIONS, environment="vulkan1.3"), step) == HAZARDOUS


def test_a_function_may_call_neither_itself_nor_an_entry_point():
    assert outcome(host(), adding("%104 = OpFunctionCall %6 %100 %101 %102 | OpReturnValue %10", False)) == DEFECTIVE
    step = adding("%104 = OpFunctionCall %3 %40 | OpReturnValue %10", False)
    insts = list(step.instructions)
    insts[4] = insts[4].replace(operands=[EmbeddedOperand(1, [2])])
    assert outcome(host(), step.replace(instructions=insts)) == INAPPLICABLE


def test_operand_types_are_read_from_the_grammar():
    step = adding("%104 = OpExtInst %6 %1 SAbs %101 | OpReturnValue %104")
    renumbered = [
        inst.replace(operands=[operand.replace(operand_type=77) for operand in inst.operands])
        for inst in step.instructions
    ]
    assert replay(host(), [step.replace(instructions=renumbered)]).binary == replay(host(), [step]).binary


def damaged(step, rng):
    insts = list(step.instructions)
    at = rng.randrange(len(insts))
    word = rng.choice([0, 1, 2, 15, 40, 41, 999, rng.randrange(40), rng.randrange(100, 110)])
    match rng.randrange(6):
        case 0:
            del insts[at]
        case 1:
            insts.insert(rng.randrange(len(insts)), insts.pop(at))
        case 2:
            insts[at] = insts[at].replace(**{rng.choice(["opcode", "type_id", "result_id"]): word})
        case 3:
            insts[at] = insts[at].replace(operands=insts[at].operands[:-1])
        case _:
            operands = [EmbeddedOperand(1, [word]) if rng.random() < 0.5 else old for old in insts[at].operands]
            insts[at] = insts[at].replace(operands=operands)
    return step.replace(instructions=insts, is_livesafe=rng.random() < 0.7)


def test_a_damaged_step_is_skipped_or_leaves_a_valid_module():
    rng, reference = Random(0), host()
    steps = [looping("OpBranch %104"), indexing(101), adding(f"{CLAMPED} | %106 = OpFDiv %8 %104 %105 | OpKill")]
    outcomes = [outcome(reference, damaged(rng.choice(steps), rng)) for _ in range(1500)]
    assert {APPLIED, HAZARDOUS, INAPPLICABLE} <= set(outcomes)
    assert outcome(reference, steps[0].replace(instructions=[])) == INAPPLICABLE


def test_the_validator_is_asked_once_however_the_rest_of_the_module_differs(monkeypatch):
    reference, step = host(), adding("%177 = OpIMul %6 %101 %101 | OpReturnValue %177", False)
    asked, complaint = [], Validator.complaint
    monkeypatch.setattr(Validator, "complaint", lambda self, binary: asked.append(binary) or complaint(self, binary))
    for number in range(3, 8):
        assert len(replay(reference, [AddConstantScalar(300 + number, INT, [number], False), step]).steps) == 2
    assert len(asked) == 1
