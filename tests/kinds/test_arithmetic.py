"""Every row of the tables is run on the interpreter, for every pair of 8-bit values."""

import numpy as np
import pytest

from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.inputs.make import make_job
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.transforms.builder import Freedom
from spvmorph.transforms.facts.file import FactIdIsIrrelevant
from spvmorph.transforms.kinds.arithmetic import identities
from spvmorph.transforms.kinds.arithmetic import operand_kinds as kinds
from spvmorph.transforms.kinds.arithmetic.respell_operation import SPELLINGS, RespellOperation
from spvmorph.transforms.kinds.arithmetic.terms import Term
from spvmorph.transforms.kinds.declarations.requirement_kinds import ADDABLE
from spvmorph.transforms.replay import HAZARDOUS, INAPPLICABLE
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.sites import Site, Use
from testbed.meaning import meaning_fault, settled
from tests.support import ONE, after, assembled, assert_holds, bundled, module, outcome

# Invocation i holds i as the signed byte %31, and stores %10 in word i of the buffer.
EVERY_BYTE = assembled(
    """OpCapability Shader | OpCapability Int8 | OpMemoryModel Logical GLSL450 | OpEntryPoint GLCompute %1 "main" %2
    OpExecutionMode %1 LocalSize 256 1 1 | OpDecorate %2 BuiltIn LocalInvocationIndex | OpDecorate %11 ArrayStride 4
    OpDecorate %12 Block | OpMemberDecorate %12 0 Offset 0 | OpDecorate %3 DescriptorSet 0 | OpDecorate %3 Binding 0
    %4 = OpTypeVoid | %5 = OpTypeFunction %4 | %6 = OpTypeInt 32 0 | %7 = OpTypeInt 8 1 | %8 = OpTypePointer Input %6
    %9 = OpConstant %6 256 | %10 = OpConstant %6 0 | %11 = OpTypeArray %6 %9 | %12 = OpTypeStruct %11
    %13 = OpTypePointer StorageBuffer %12 | %14 = OpTypePointer StorageBuffer %6
    %2 = OpVariable %8 Input | %3 = OpVariable %13 StorageBuffer | %1 = OpFunction %4 None %5 | %20 = OpLabel
    %30 = OpLoad %6 %2 | %31 = OpSConvert %7 %30 | %32 = OpAccessChain %14 %3 %10 %30 | OpStore %32 %10
    OpReturn | OpFunctionEnd"""
)


def disagreements(pair_for):
    """For each byte x, how many bytes k make `pair_for(x, k)` give two values that differ."""
    state = EVERY_BYTE.start()
    store = state.module.by_opcode[op.Store][0]
    code = Emitter(state, EmittingStep([], []), store)
    x, count = Term(code, 31), Term(code, 10)
    for k in range(256):
        first, second = pair_for(x, k)
        differs = first.compare(op.INotEqual, second) if first.width else first ^ second
        count += differs.select(count.constant(1), 0)
    state.module.set_arg(store, 1, count.id)
    expected = interpret(state.module, make_job(state.module))
    assert expected.compared_share == 1
    return np.frombuffer(expected.outputs.raw(), np.uint32)


@pytest.mark.parametrize("name", identities.INTEGER)
def test_integer_identity(name):
    assert not disagreements(lambda x, k: (x, identities.INTEGER[name](x, [k]))).any()


@pytest.mark.parametrize("name", identities.BOOLEAN)
def test_boolean_identity(name):
    def pair(x, k):
        truth = x.compare(op.SLessThan, 0)
        return truth, identities.BOOLEAN[name](truth, [k])

    assert not disagreements(pair).any()


@pytest.mark.parametrize(
    ("opcode", "row"), [(opcode, row) for opcode in SPELLINGS for row in range(len(SPELLINGS[opcode]))]
)
def test_spelling(opcode, row):
    def pair(x, k):
        spelt = SPELLINGS[opcode][row](x, x.constant(k))
        return x.apply(opcode, k, giving=spelt.type), spelt

    assert not disagreements(pair).any()


def test_a_row_that_is_wrong_for_one_value_is_seen():
    wrong = disagreements(lambda x, k: (x, (-x).compare(op.SLessThan, 0).select(x & 0x7F, x)))
    assert list(np.flatnonzero(wrong)) == [128]


@pytest.mark.parametrize("name", ["wide_arithmetic_ssa.comp.spv", "median_filter_ssa.frag.spv"])
def test_the_kinds_keep_results_at_every_width(name):
    only = [
        "integer_identity",
        "spec_constant_expression",
        "resize_round_trip",
        "bitcast_round_trip",
        "respell_operation",
    ]
    recipe = Recipe(Freedom(capabilities=frozenset(ADDABLE)), only, steps=400)
    variant = generate_unchecked(bundled(name), 1, recipe)
    assert bundled(name).shader.validator.complaint(variant.binary) is None
    assert meaning_fault(bundled(name), variant.binary) is None


BODY = "%30 = OpIAdd %6 %11 %12 | OpReturn"
USE = Use(ONE, Site(30, op.IAdd, 0), 0)


def test_a_step_declares_what_it_needs_and_takes_overflow_ids_for_the_rest():
    state = after(module(BODY), kinds.IntegerIdentity([50], [60], USE, 0, [7, 0]))
    assert_holds(
        state, "%60 = OpConstant %6 7", "%50 = OpIAdd %6 %11 %60 | %61 = OpISub %6 %50 %60 | %30 = OpIAdd %6 %61 %12"
    )


def test_a_constant_becomes_specialisation_constant_operations():
    state = after(module(BODY), kinds.SpecConstantExpression([], [60, 61, 62], USE, 0, [2, 0], True))
    assert_holds(
        state,
        "%60 = OpSpecConstant %6 1 | %61 = OpSpecConstantOp %6 IAdd %60 %12 | %62 = OpSpecConstantOp %6 ISub %61 %12",
        "%30 = OpIAdd %6 %62 %12",
    )


def test_a_respelt_operation_keeps_its_id():
    state = after(module(BODY), RespellOperation([50, 51, 52], [], 30, 3))
    assert_holds(state, "%52 = OpIAdd %6 %50 %51 | %30 = OpCopyObject %6 %52")


def test_a_mask_on_an_irrelevant_value_is_not_respelt():
    """`x | 1` is never 0, but `x ^ 1 ^ y & 1` may be."""
    reference = module(
        "%30 = OpBitwiseOr %6 %12 %11 | %31 = OpSDiv %6 %11 %30 | OpReturn", facts=[FactIdIsIrrelevant(12)]
    )
    assert outcome(reference, RespellOperation([], [], 30, 2)) == HAZARDOUS


@pytest.mark.parametrize(
    ("step", "options"),
    [
        (kinds.IntegerIdentity([], [], USE, 999, []), {}),
        (kinds.IntegerIdentity([], [], USE, 0, []), {"facts": [FactIdIsIrrelevant(ONE)]}),
        (kinds.BooleanIdentity([], [], USE, 0, []), {}),
        (kinds.ResizeRoundTrip([], [], USE, 16, True), {}),
        (kinds.BitcastRoundTrip([], [], USE, 64, True), {"capabilities": "OpCapability Int64"}),
        (RespellOperation([], [], 30, 0), {"decorations": "OpDecorate %30 RelaxedPrecision"}),
    ],
)
def test_refusals(step, options):
    assert outcome(module(BODY, **options), step) == INAPPLICABLE


def test_a_round_trip_through_halves_keeps_every_word_exact():
    reference = bundled("heap_sort.comp.spv")
    variant = generate_unchecked(reference, 1, Recipe(only=["pack_round_trip"], steps=30))
    job, expected = settled(reference)
    result = interpret(parse(variant.binary), job)
    assert (result.compared_share, result.outputs) == (1, expected.outputs)
