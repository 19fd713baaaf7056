import math
import operator

import numpy as np
import pytest

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.operands import opcode_name
from spvmorph.transforms.facts.file import DataDescriptor, FactDataSynonym, FactIdIsIrrelevant
from spvmorph.transforms.kinds.arithmetic.equivalents import (
    InvertComparisonOperator,
    MakeVectorOperationDynamic,
    ReplaceAddSubMulWithCarryingExtended,
)
from spvmorph.transforms.kinds.arithmetic.linear_algebra import ReplaceLinearAlgebraInstruction
from spvmorph.transforms.kinds.memory.copies import ReplaceCopyObjectWithStoreLoad
from spvmorph.transforms.replay import APPLIED, DEFECTIVE, HAZARDOUS, INAPPLICABLE
from spvmorph.transforms.vocabulary.sites import Site
from tests.support import ENTRY, ONE, TRUE, TWO, ZERO, after, assert_holds, module, outcome

RELATIONS = {
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "LessThan": operator.lt,
    "LessThanEqual": operator.le,
    "GreaterThan": operator.gt,
    "GreaterThanEqual": operator.ge,
}
# Each comparison's name, with its sort and its relation.
COMPARISONS = {
    sort + name: (sort, relation)
    for sort in ("I", "S", "U", "FOrd", "FUnord")
    for name, relation in RELATIONS.items()
    if hasattr(op, sort + name)
}
NUMBERS = """%20 = OpConstant %8 1.5 | %21 = OpConstant %7 3 | %22 = OpTypeVector %8 2 | %23 = OpTypeVector %8 3
    %24 = OpTypeMatrix %22 3 | %25 = OpTypeMatrix %23 2 | %26 = OpTypeMatrix %22 2
    %27 = OpTypeStruct %6 %6 | %28 = OpTypeStruct %7 %7
    %30 = OpUndef %22 | %31 = OpUndef %23 | %32 = OpUndef %24 | %33 = OpUndef %25 | %34 = OpUndef %27"""


def computing(code, **parts):
    return module(f"%40 = {code} | %41 = OpNot %6 %11 | OpReturn", declarations=NUMBERS, **parts)


def compare(name, left, right):
    sort, relation = COMPARISONS[name]
    if math.isnan(left) or math.isnan(right):
        return sort == "FUnord"
    return relation(left % 2**32, right % 2**32) if sort == "U" else relation(left, right)


@pytest.mark.parametrize("name", COMPARISONS)
def test_an_inverted_comparison_gives_the_opposite_even_for_nan(name):
    operands, values = ("%20 %20", [-1, 0, math.nan]) if name[0] == "F" else ("%11 %12", [-1, 0, 1])
    state = after(computing(f"Op{name} %5 {operands}"), InvertComparisonOperator(40, 200))
    opposite = opcode_name(state.defs[200].op)[2:]
    assert_holds(state, f"%200 = Op{opposite} %5 {operands} | %40 = OpLogicalNot %5 %200")
    assert all(compare(name, a, b) != compare(opposite, a, b) for a in values for b in values)


def test_only_a_comparison_is_inverted():
    for target in (41, 999, TRUE):
        assert outcome(computing("OpIEqual %5 %11 %12"), InvertComparisonOperator(target, 200)) == INAPPLICABLE


@pytest.mark.parametrize(
    ("code", "extended"),
    [
        ("OpIAdd %7 %21 %21", "OpIAddCarry %28 %21 %21"),
        ("OpISub %7 %21 %21", "OpISubBorrow %28 %21 %21"),
        ("OpIMul %7 %21 %21", "OpUMulExtended %28 %21 %21"),
        ("OpIMul %6 %11 %12", "OpSMulExtended %27 %11 %12"),
    ],
)
def test_the_extended_form(code, extended):
    state = after(computing(code), ReplaceAddSubMulWithCarryingExtended(200, 40))
    assert_holds(state, f"%200 = {extended} | %40 = OpCompositeExtract {code.split()[1]} %200 0")


@pytest.mark.parametrize("code", ["OpIAdd %6 %11 %12", "OpIMul %7 %21 %11", "OpUDiv %7 %21 %21", "OpFAdd %8 %20 %20"])
def test_no_extended_form(code):
    assert outcome(computing(code), ReplaceAddSubMulWithCarryingExtended(200, 40)) == INAPPLICABLE


def test_a_wrap_flag_goes_and_the_facts_stay():
    reference = module(
        "%40 = OpIMul %6 %11 %12 | OpReturn",
        declarations="%27 = OpTypeStruct %6 %6",
        decorations="OpDecorate %40 NoSignedWrap",
        environment="vulkan1.2",
        facts=[FactDataSynonym(DataDescriptor(40, []), DataDescriptor(TWO, []))],
    )
    state = after(reference, ReplaceAddSubMulWithCarryingExtended(200, 40))
    assert 40 not in state.module.decorations
    assert state.facts.synonyms.are_equal((40,), (TWO,))


def test_a_lane_given_by_id():
    extract, step = "OpCompositeExtract %8 %31 1", MakeVectorOperationDynamic(40, ONE)
    assert_holds(after(computing(extract), step), "%40 = OpVectorExtractDynamic %8 %31 %11")
    assert_holds(
        after(computing("OpCompositeInsert %23 %20 %31 1"), step), "%40 = OpVectorInsertDynamic %23 %31 %20 %11"
    )
    assert outcome(computing("OpCompositeExtract %6 %34 1"), step) == INAPPLICABLE
    assert outcome(computing(extract, facts=[FactIdIsIrrelevant(ONE)]), step) == HAZARDOUS
    for index, expected in [(TWO, HAZARDOUS), (41, DEFECTIVE), (20, INAPPLICABLE), (999, INAPPLICABLE)]:
        assert outcome(computing(extract), step.replace(index_id=index)) == expected


def test_a_copy_goes_through_a_variable():
    step = ReplaceCopyObjectWithStoreLoad(40, 200, StorageClass.Function, ZERO)
    state = after(computing("OpCopyObject %6 %12"), step)
    assert_holds(state, "%200 = OpVariable %9 Function %10 | OpStore %200 %12 | %40 = OpLoad %6 %200")
    assert state.facts.synonyms.are_equal((40,), (TWO,))
    state = after(computing("OpCopyObject %6 %12", facts=[FactIdIsIrrelevant(TWO)]), step)
    assert not state.facts.synonyms.knows(40)
    for refused in [{"storage_class": StorageClass.Private}, {"initializer_id": 41}, {"initializer_id": 21}]:
        assert outcome(computing("OpCopyObject %6 %12"), step.replace(**refused)) == INAPPLICABLE
    assert outcome(computing("OpNot %6 %12"), step) == INAPPLICABLE


def spell_out(opcode, count):
    return ReplaceLinearAlgebraInstruction(range(200, 200 + count), Site(40, opcode, 0))


# By id. SPIR-V lists a matrix by columns, so these hold each transposed.
VALUES = {20: 1.5, 30: np.array([2, 3]), 31: np.array([5, 7, 11])}
VALUES |= {32: np.array([[13, 17], [19, 23], [29, 31]]), 33: np.array([[37, 41, 43], [47, 53, 59]])}


@pytest.mark.parametrize(
    ("code", "count", "expected"),
    [
        ("Transpose %25 %32", 14, VALUES[32].T),
        ("VectorTimesScalar %23 %31 %20", 6, VALUES[31] * 1.5),
        ("MatrixTimesScalar %24 %32 %20", 18, VALUES[32] * 1.5),
        ("VectorTimesMatrix %22 %31 %33", 21, VALUES[31] @ VALUES[33].T),
        ("MatrixTimesVector %22 %32 %31", 22, VALUES[32].T @ VALUES[31]),
        ("MatrixTimesMatrix %26 %32 %33", 60, (VALUES[32].T @ VALUES[33].T).T),
        ("OuterProduct %24 %30 %31", 18, np.outer(VALUES[30], VALUES[31]).T),
        ("Dot %8 %30 %30", 6, 13),
        ("Dot %8 %31 %31", 10, 195),
    ],
)
def test_linear_algebra_in_scalars_gives_the_same_numbers(code, count, expected):
    reference, opcode = computing("Op" + code), getattr(op, code.split()[0])
    values = dict(VALUES)
    for inst in after(reference, spell_out(opcode, count)).module.blocks[ENTRY].insts[:-2]:
        operands = [values[operand] for operand in inst.used_ids]
        if inst.op == op.CompositeExtract:
            values[inst.id] = operands[0][inst.args[1]]
        else:
            values[inst.id] = {op.FMul: math.prod, op.FAdd: sum, op.CompositeConstruct: np.array}[inst.op](operands)
    assert np.array_equal(values[40], expected)
    for wrong in (count - 1, count + 1):
        assert outcome(reference, spell_out(opcode, wrong)) == INAPPLICABLE


@pytest.mark.parametrize(
    ("code", "decoration", "step"),
    [
        ("OpDot %8 %30 %30", "NoContraction", spell_out(op.Dot, 6)),
        ("OpDot %8 %30 %30", "RelaxedPrecision", spell_out(op.Dot, 6)),
        ("OpIMul %6 %11 %12", "RelaxedPrecision", ReplaceAddSubMulWithCarryingExtended(200, 40)),
        ("OpFOrdEqual %5 %20 %20", "RelaxedPrecision", InvertComparisonOperator(40, 200)),
        (
            "OpCopyObject %6 %12",
            "RelaxedPrecision",
            ReplaceCopyObjectWithStoreLoad(40, 200, StorageClass.Function, ZERO),
        ),
    ],
)
def test_no_rewrite_loses_a_decoration_that_matters(code, decoration, step):
    """SPIRV-Tools #4370."""
    assert outcome(computing(code), step) == APPLIED
    assert outcome(computing(code, decorations=f"OpDecorate %40 {decoration}"), step) == HAZARDOUS
