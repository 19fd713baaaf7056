"""Calls, parameters and the wrappers of early terminators."""

from random import Random

import pytest

from spvmorph.ir.calls import inlined_size
from spvmorph.ir.grammar import op
from spvmorph.transforms.builder import Builder, Freedom
from spvmorph.transforms.facts.file import (
    FactBlockIsDead,
    FactFunctionIsLivesafe,
    FactIdIsIrrelevant,
    FactPointeeValueIsIrrelevant,
)
from spvmorph.transforms.kinds.functions.early_terminators import (
    AddEarlyTerminatorWrapper,
    WrapEarlyTerminatorInFunction,
)
from spvmorph.transforms.kinds.functions.function_call import FunctionCall
from spvmorph.transforms.kinds.functions.parameters import (
    AddParameter,
    PermuteFunctionParameters,
    ReplaceParameterWithGlobal,
    ReplaceParamsWithStruct,
)
from spvmorph.transforms.replay import APPLIED, DEFECTIVE, HAZARDOUS, INAPPLICABLE, attempt
from spvmorph.transforms.vocabulary.sites import Site
from tests.support import (
    BOOL,
    ENTRY,
    INT,
    INT_POINTER,
    MAIN,
    ONE,
    TRUE,
    VOID,
    after,
    assert_holds,
    listing,
    module,
    outcome,
)

LIVE, DEAD, IN_CALLEE = Site(ENTRY, op.SelectionMerge, 0), Site(22, op.Branch, 0), Site(33, op.ReturnValue, 0)
SAFE = [FactFunctionIsLivesafe(30), FactPointeeValueIsIrrelevant(20)]


def calling(facts=(), callee_body="", declarations="", **parts):
    """%30 takes an int and a pointer, and %40 calls it. Nothing calls either. Block %22 is dead."""
    return module(
        """%20 = OpVariable %9 Function %10 | %21 = OpVariable %9 Function | %24 = OpCopyObject %9 %20
        %25 = OpLoad %6 %21 | OpSelectionMerge %23 None | OpBranchConditional %14 %22 %23
        %22 = OpLabel | OpBranch %23 | %23 = OpLabel | OpReturn""",
        declarations=f"%26 = OpTypeFunction %6 %6 %9 | %27 = OpUndef %6 | {declarations}",
        functions=f"""%30 = OpFunction %6 None %26 | %31 = OpFunctionParameter %6 | %32 = OpFunctionParameter %9
        %33 = OpLabel | {callee_body} | OpReturnValue %31 | OpFunctionEnd
        %40 = OpFunction %3 None %4 | %41 = OpLabel | %42 = OpVariable %9 Function
        %43 = OpFunctionCall %6 %30 %11 %42 | OpReturn | OpFunctionEnd""",
        facts=[FactBlockIsDead(22), *facts],
        **parts,
    )


def test_a_dead_block_may_call_anything():
    state = after(calling(), FunctionCall(100, 30, [ONE, 21], DEAD))
    assert_holds(state, "%22 = OpLabel | %100 = OpFunctionCall %6 %30 %11 %21 | OpBranch %23")


@pytest.mark.parametrize(
    ("facts", "callee", "arguments", "site", "expected"),
    [
        (SAFE, 30, [ONE, 20], LIVE, APPLIED),
        (SAFE[1:], 30, [ONE, 20], LIVE, INAPPLICABLE),
        (SAFE, 30, [ONE, 21], LIVE, INAPPLICABLE),
        (SAFE, 30, [ONE], LIVE, INAPPLICABLE),
        (SAFE, 30, [TRUE, 20], LIVE, INAPPLICABLE),
        (SAFE, 30, [31, 20], LIVE, INAPPLICABLE),
        (SAFE, 30, [ONE, 24], DEAD, INAPPLICABLE),
        (SAFE, 30, [ONE, 20], Site(20, op.Variable, 0), INAPPLICABLE),
        (SAFE, 999, [], DEAD, INAPPLICABLE),
        ([FactBlockIsDead(33)], MAIN, [], IN_CALLEE, INAPPLICABLE),
        ([FactBlockIsDead(33)], 30, [31, 32], IN_CALLEE, INAPPLICABLE),
        ([FactBlockIsDead(33)], 40, [], IN_CALLEE, INAPPLICABLE),
        (SAFE, 30, [30, 20], LIVE, DEFECTIVE),
        (SAFE, 30, [27, 20], LIVE, HAZARDOUS),
        (SAFE, 30, [25, 20], LIVE, HAZARDOUS),
        (SAFE, 30, [27, 20], DEAD, APPLIED),
    ],
)
def test_what_a_call_needs(facts, callee, arguments, site, expected):
    assert outcome(calling(facts), FunctionCall(100, callee, arguments, site)) == expected


def test_a_piece_of_a_livesafe_function_is_not_safe_on_its_own():
    state = after(calling(SAFE))
    state.facts.fragments[30] = None
    assert attempt(state, FunctionCall(100, 30, [ONE, 20], LIVE)).outcome == HAZARDOUS


@pytest.mark.parametrize(
    ("environment", "declarations", "body"),
    [
        ("vulkan1.1", "", "OpKill | %51 = OpLabel"),
        ("vulkan1.2", "%50 = OpTypePointer Private %6 | %51 = OpVariable %50 Private", "%52 = OpLoad %6 %51"),
    ],
)
def test_a_call_may_not_bring_in_what_the_entry_point_cannot_hold(environment, declarations, body):
    reference = calling(callee_body=body, declarations=declarations, environment=environment)
    step = FunctionCall(100, 40, [], DEAD)
    assert outcome(reference, step) == DEFECTIVE
    assert not Builder(reference.start(), Random(0), Freedom()).take(step)


def test_dead_calls_do_not_multiply_the_inlined_code():
    """SPIRV-Tools #3914: growth that feeds on itself."""
    chain = "\n".join(
        f"%{n} = OpFunction %3 None %4 | %{n + 100} = OpLabel | OpReturn | OpFunctionEnd" for n in range(100, 130)
    )
    body = "OpSelectionMerge %23 None | OpBranchConditional %14 %22 %23 | %22 = OpLabel | OpBranch %23 | %23 = OpLabel"
    facts = [FactBlockIsDead(label) for label in [22, *range(200, 230)]]
    gen = Builder(module(body + " | OpReturn", functions=chain, facts=facts).start(), Random(1), Freedom())
    calls = sum(gen.attempt(FunctionCall.propose) for _ in range(1500))
    assert calls > 100
    assert inlined_size(gen.module.function_by_id[MAIN], 50_000) < 50_000


def called_twice(facts=(), declarations="", functions="", **parts):
    """Main calls %30, which takes an int, a bool and an int."""
    return module(
        """%20 = OpVariable %9 Function %10 | %21 = OpFunctionCall %6 %30 %10 %13 %11
        %22 = OpFunctionCall %6 %30 %21 %14 %12 | %23 = OpCopyObject %9 %20 | OpReturn""",
        declarations=f"""%26 = OpTypeFunction %6 %6 %5 %6 | %27 = OpTypePointer Private %6 | %28 = OpUndef %6
        {declarations}""",
        functions=f"""%30 = OpFunction %6 None %26 | %31 = OpFunctionParameter %6 | %32 = OpFunctionParameter %5
        %33 = OpFunctionParameter %6 | %34 = OpLabel | %35 = OpVariable %9 Function
        %36 = OpSelect %6 %32 %31 %33 | OpReturnValue %36 | OpFunctionEnd | {functions}""",
        facts=facts,
        **parts,
    )


def test_a_new_parameter_is_irrelevant_and_every_call_passes_it():
    state = after(called_twice(), AddParameter(30, 100, INT, [(21, ONE), (22, 21)], 101))
    assert_holds(
        state,
        "%26 = OpTypeFunction %6 %6 %5 %6 %6 | %2 = OpFunction %3 None %4",
        "%21 = OpFunctionCall %6 %30 %10 %13 %11 %11 | %22 = OpFunctionCall %6 %30 %21 %14 %12 %21",
        "%33 = OpFunctionParameter %6 | %100 = OpFunctionParameter %6",
    )
    assert state.facts.is_irrelevant(100)


def test_a_new_pointer_parameter_must_point_at_nothing_that_matters():
    step = AddParameter(30, 100, INT_POINTER, [(21, 20), (22, 20)], 101)
    assert outcome(called_twice(), step) == HAZARDOUS
    assert 100 in after(called_twice([FactPointeeValueIsIrrelevant(20)]), step).facts.irrelevant_pointees


@pytest.mark.parametrize(
    ("function", "type_id", "arguments", "expected"),
    [
        (MAIN, INT, [], INAPPLICABLE),
        (30, INT, [(21, ONE)], INAPPLICABLE),
        (30, INT, [(21, 22), (22, ONE)], INAPPLICABLE),
        (30, BOOL, [(21, ONE), (22, ONE)], INAPPLICABLE),
        (30, VOID, [(21, MAIN), (22, MAIN)], INAPPLICABLE),
        (30, ONE, [], INAPPLICABLE),
        (30, INT, [(21, 30), (22, ONE)], DEFECTIVE),
        (30, INT, [(21, 28), (22, ONE)], HAZARDOUS),
    ],
)
def test_what_a_new_parameter_needs(function, type_id, arguments, expected):
    assert outcome(called_twice(), AddParameter(function, 100, type_id, arguments, 101)) == expected


def test_permuting_parameters_permutes_arguments():
    state = after(called_twice(), PermuteFunctionParameters(30, 100, [1, 2, 0]))
    assert_holds(
        state,
        "%26 = OpTypeFunction %6 %5 %6 %6",
        "%21 = OpFunctionCall %6 %30 %13 %11 %10",
        "%32 = OpFunctionParameter %5 | %33 = OpFunctionParameter %6 | %31 = OpFunctionParameter %6",
    )


@pytest.mark.parametrize("order", [[], [0, 1], [0, 1, 1], [0, 1, 3], [0, 1, 2, 3]])
def test_only_a_permutation_will_do(order):
    assert outcome(called_twice(), PermuteFunctionParameters(30, 100, order)) == INAPPLICABLE


def test_a_shared_signature_is_left_to_its_other_users():
    twin = """%40 = OpFunction %6 None %26 | %41 = OpFunctionParameter %6 | %42 = OpFunctionParameter %5
        %43 = OpFunctionParameter %6 | %44 = OpLabel | OpReturnValue %41 | OpFunctionEnd"""
    first, second = PermuteFunctionParameters(30, 100, [1, 0, 2]), PermuteFunctionParameters(40, 101, [1, 0, 2])
    state = after(called_twice(functions=twin), first)
    assert_holds(state, "%26 = OpTypeFunction %6 %6 %5 %6", "%30 = OpFunction %6 None %100")
    state = after(called_twice(functions=twin), first, second)
    assert_holds(state, "%40 = OpFunction %6 None %100")
    assert not {26, 101} & state.defs.keys()


def test_a_parameter_goes_through_a_private_variable():
    state = after(called_twice(), ReplaceParameterWithGlobal(100, 31, 101))
    assert_holds(
        state,
        "%101 = OpVariable %27 Private %10",
        "OpStore %101 %10 | %21 = OpFunctionCall %6 %30 %13 %11 | OpStore %101 %21",
        "%35 = OpVariable %9 Function | %31 = OpLoad %6 %101",
    )
    assert 101 not in state.facts.irrelevant_pointees


def test_the_variable_of_an_irrelevant_parameter_is_irrelevant():
    state = after(called_twice([FactIdIsIrrelevant(31)]), ReplaceParameterWithGlobal(100, 31, 101))
    assert 101 in state.facts.irrelevant_pointees


def test_the_variable_joins_the_interface():
    """SPIRV-Tools #3392."""
    state = after(called_twice(environment="vulkan1.2"), ReplaceParameterWithGlobal(100, 31, 101))
    assert_holds(state, 'OpEntryPoint GLCompute %2 "main" %101')


@pytest.mark.parametrize(("facts", "parameter"), [([FactIdIsIrrelevant(10)], 31), ([], 32), ([], 36), ([], 999)])
def test_the_variable_needs_a_firm_zero_and_a_pointer_type(facts, parameter):
    assert outcome(called_twice(facts), ReplaceParameterWithGlobal(100, parameter, 101)) == INAPPLICABLE


def test_a_livesafe_function_may_not_write_a_variable_that_matters():
    caller = "%40 = OpFunction %3 None %4 | %41 = OpLabel | %42 = OpFunctionCall %6 %30 %10 %13 %10 | OpReturn"
    reference = called_twice([FactFunctionIsLivesafe(40)], functions=caller + " | OpFunctionEnd")
    assert outcome(reference, ReplaceParameterWithGlobal(100, 31, 101)) == HAZARDOUS


STRUCT, BUNDLES = "%29 = OpTypeStruct %6 %5", [(21, 102), (22, 103)]


def test_parameters_are_bundled_in_the_order_given():
    state = after(called_twice(declarations=STRUCT), ReplaceParamsWithStruct([33, 32], 100, 101, BUNDLES))
    assert_holds(
        state,
        "%102 = OpCompositeConstruct %29 %11 %13 | %21 = OpFunctionCall %6 %30 %10 %102",
        "%31 = OpFunctionParameter %6 | %101 = OpFunctionParameter %29 | %34 = OpLabel",
        "%32 = OpCompositeExtract %5 %101 1 | %33 = OpCompositeExtract %6 %101 0",
    )


@pytest.mark.parametrize(
    ("parameters", "bundles"),
    [
        ([], BUNDLES),
        ([32, 33], BUNDLES),
        ([33, 33], BUNDLES),
        ([33, TRUE], BUNDLES),
        ([33, 32], BUNDLES[:1]),
        ([33, 32], [(21, 102), (22, 102)]),
        ([33, 32], [(21, 102), (22, ONE)]),
    ],
)
def test_what_a_bundle_needs(parameters, bundles):
    step = ReplaceParamsWithStruct(parameters, 100, 101, bundles)
    assert outcome(called_twice(declarations=STRUCT), step) == INAPPLICABLE


def test_a_bundle_may_not_lower_precision():
    reference = called_twice(declarations=STRUCT, decorations="OpMemberDecorate %29 0 RelaxedPrecision")
    assert outcome(reference, ReplaceParamsWithStruct([33, 32], 100, 101, BUNDLES)) == HAZARDOUS


def ending_in(terminator, environment="vulkan1.1"):
    return module(
        "%20 = OpFunctionCall %6 %30 | OpReturn",
        declarations="%26 = OpTypeFunction %6",
        functions=f"%30 = OpFunction %6 None %26 | %31 = OpLabel | {terminator} | OpFunctionEnd",
        fragment=True,
        environment=environment,
    )


@pytest.mark.parametrize("name", ["Kill", "Unreachable", "TerminateInvocation"])
def test_an_early_terminator_moves_into_its_wrapper(name):
    opcode = getattr(op, name)
    steps = AddEarlyTerminatorWrapper(100, 101, opcode), WrapEarlyTerminatorInFunction(102, Site(31, opcode, 0), ONE)
    state = after(ending_in(f"Op{name}", "vulkan1.3"), *steps)
    assert_holds(
        state,
        "%31 = OpLabel | %102 = OpFunctionCall %3 %100 | OpReturnValue %11",
        f"%100 = OpFunction %3 None %4 | %101 = OpLabel | Op{name} | OpFunctionEnd",
    )
    assert listing(state).count(f"Op{name}") == 1


def test_a_wrapper_holds_only_what_the_version_has():
    """SPIRV-Tools #4155."""
    assert outcome(ending_in("OpKill"), AddEarlyTerminatorWrapper(100, 101, op.TerminateInvocation)) == DEFECTIVE
    assert outcome(ending_in("OpKill"), AddEarlyTerminatorWrapper(100, 101, op.IAdd)) == INAPPLICABLE


@pytest.mark.parametrize(
    ("wrapped", "block", "value", "expected"),
    [
        (op.Unreachable, 31, ONE, INAPPLICABLE),
        (op.Kill, 101, ONE, INAPPLICABLE),
        (op.Kill, 31, TRUE, INAPPLICABLE),
        (op.Kill, 31, 20, INAPPLICABLE),
        (op.Kill, 31, 30, DEFECTIVE),
    ],
)
def test_what_wrapping_needs(wrapped, block, value, expected):
    steps = (
        AddEarlyTerminatorWrapper(100, 101, wrapped),
        WrapEarlyTerminatorInFunction(102, Site(block, op.Kill, 0), value),
    )
    assert outcome(ending_in("OpKill"), *steps) == expected


def test_an_entry_point_is_no_wrapper():
    other = "%30 = OpFunction %3 None %4 | %31 = OpLabel | OpKill | OpFunctionEnd"
    reference = module("OpKill", functions=other, fragment=True)
    assert outcome(reference, WrapEarlyTerminatorInFunction(100, Site(31, op.Kill, 0), 0)) == DEFECTIVE
