"""True and false, replaced by comparisons of constants."""

import pytest

from spvmorph.ir.grammar import op
from spvmorph.transforms.facts.file import FactIdIsIrrelevant
from spvmorph.transforms.kinds.operands.replace_boolean_constant_with_constant_binary import (
    ReplaceBooleanConstantWithConstantBinary as Compare,
)
from spvmorph.transforms.replay import APPLIED, HAZARDOUS, INAPPLICABLE
from spvmorph.transforms.vocabulary.sites import Site, Use
from tests.support import ENTRY, FALSE, ONE, TRUE, TWO, after, assert_holds, module, outcome

TRUE_USE, FALSE_USE = Use(TRUE, Site(40, op.LogicalOr, 0), 0), Use(FALSE, Site(40, op.LogicalOr, 0), 1)
RELATIONS = ("LessThan", "LessThanEqual", "GreaterThan", "GreaterThanEqual")
PREFIXES = ("S", "U", "FOrd", "FUnord")


def comparing(type_id, left, right, **parts):
    """%30 and %31 are constants of the type; %20 to %23 are the signed, unsigned and float 64-bit types, and half."""
    return module(
        "%40 = OpLogicalOr %5 %13 %14 | OpReturn",
        capabilities="OpCapability Int64 | OpCapability Float64 | OpCapability Float16",
        declarations="%20 = OpTypeInt 64 1 | %21 = OpTypeInt 64 0 | %22 = OpTypeFloat 64 | %23 = OpTypeFloat 16\n"
        f"%30 = OpConstant %{type_id} {left} | %31 = OpConstant %{type_id} {right}",
        **parts,
    )


def truth(reference, opcode, left, right):
    """Which of true and false the comparison may replace; None for neither."""
    fits = [Compare(use, left, right, opcode, 200).applies(after(reference)) for use in (TRUE_USE, FALSE_USE)]
    assert fits != [True, True]
    return fits[0] if any(fits) else None


@pytest.mark.parametrize(
    ("type_id", "prefixes", "less", "more"),
    [
        (6, ["S"], -1, 1),
        (6, ["S"], -(2**31), 2**31 - 1),
        (7, ["U"], 1, 2**32 - 1),
        (7, ["U"], 2**31 - 1, 2**31),
        (20, ["S"], -(2**63), 2**31),
        (20, ["S"], 2**32 - 1, 2**32),
        (20, ["S"], 2**63 - 2, 2**63 - 1),
        (21, ["U"], 2**32 - 1, 2**63),
        (21, ["U"], 2**64 - 2, 2**64 - 1),
        (8, ["FOrd", "FUnord"], -2.0, -1.0),
        (8, ["FOrd", "FUnord"], 1.0, "0x1.000002p+0"),
        (22, ["FOrd", "FUnord"], -1e300, 0.0),
        (22, ["FOrd", "FUnord"], 1.0, "0x1.0000000000001p+0"),
    ],
)
def test_each_comparison_stands_for_its_value_on_its_own_sort_of_number(type_id, prefixes, less, more):
    reference = comparing(type_id, less, more)
    for prefix in PREFIXES:
        opcodes = [getattr(op, prefix + relation) for relation in RELATIONS]
        found = [[truth(reference, opcode, *pair) for opcode in opcodes] for pair in [(30, 31), (31, 30), (30, 30)]]
        expected = [[True, True, False, False], [False, False, True, True], [False, True, False, True]]
        assert found == (expected if prefix in prefixes else [[None] * 4] * 3)
    opcode = getattr(op, prefixes[0] + "LessThan")
    state = after(reference, Compare(TRUE_USE, 30, 31, opcode, 200), Compare(FALSE_USE, 31, 30, opcode, 201))
    name = f"Op{prefixes[0]}LessThan"
    assert_holds(state, f"%200 = {name} %5 %30 %31 | %201 = {name} %5 %31 %30 | %40 = OpLogicalOr %5 %200 %201")


@pytest.mark.parametrize(
    ("type_id", "value"),
    [(8, "0x1p+128"), (8, "-0x1p+128"), (8, "0x1.8p+128"), (22, "0x1p+1024"), (22, "0x1.8p+1024"), (23, 2.0)],
)
def test_never_an_infinity_a_nan_or_another_width(type_id, value):
    reference = comparing(type_id, value, 1.0)
    for opcode in (op.FOrdLessThan, op.FUnordGreaterThanEqual):
        assert truth(reference, opcode, 30, 31) is truth(reference, opcode, 31, 30) is None


def test_the_two_zeros_are_equal():
    reference = comparing(8, -0.0, 0.0)
    assert (truth(reference, op.FOrdLessThan, 30, 31), truth(reference, op.FOrdGreaterThanEqual, 30, 31)) == (
        False,
        True,
    )


def test_declines_what_is_not_two_constants_of_one_type_and_a_use_of_a_boolean():
    """SPIRV-Tools #3866."""
    reference, step = comparing(7, 0, 5), Compare(TRUE_USE, ONE, TWO, op.SLessThan, 200)
    assert outcome(reference, step) == APPLIED
    for changes in [
        *({"rhs_id": other} for other in (31, TRUE, 40, 6, 999)),
        {"opcode": op.INotEqual},
        {"fresh_id": ONE},
        {"use": TRUE_USE.replace(position=1)},
        {"use": TRUE_USE.replace(position=7)},
    ]:
        assert outcome(reference, step.replace(**changes)) == INAPPLICABLE


def test_an_initialiser_stays_a_constant():
    reference = module("%21 = OpVariable %20 Function %13 | OpReturn", declarations="%20 = OpTypePointer Function %5")
    assert (
        outcome(reference, Compare(Use(TRUE, Site(21, op.Variable, 0), 1), ONE, TWO, op.SLessThan, 200)) == INAPPLICABLE
    )


def test_the_comparison_goes_before_a_merge_and_for_a_phi_into_the_predecessor():
    reference = module("""OpSelectionMerge %21 None | OpBranchConditional %13 %20 %21
        %20 = OpLabel | OpBranch %21 | %21 = OpLabel | %30 = OpPhi %5 %13 %15 %14 %20 | OpReturn""")
    phi = Site(30, op.Phi, 0)
    state = after(
        reference,
        Compare(Use(TRUE, Site(ENTRY, op.BranchConditional, 0), 0), ONE, TWO, op.SLessThan, 200),
        Compare(Use(TRUE, phi, 0), TWO, ONE, op.SGreaterThan, 201),
        Compare(Use(FALSE, phi, 2), TWO, ONE, op.SLessThanEqual, 202),
    )
    assert_holds(
        state,
        """%15 = OpLabel | %200 = OpSLessThan %5 %11 %12 | %201 = OpSGreaterThan %5 %12 %11
        OpSelectionMerge %21 None | OpBranchConditional %200 %20 %21
        %20 = OpLabel | %202 = OpSLessThanEqual %5 %12 %11 | OpBranch %21
        %21 = OpLabel | %30 = OpPhi %5 %201 %15 %202 %20""",
    )


def test_the_result_must_not_hang_on_a_denormal_or_an_irrelevant_constant():
    step = Compare(TRUE_USE, 30, 31, op.FOrdLessThan, 200)
    assert outcome(comparing(8, 0.0, "0x1p-140"), step) == HAZARDOUS
    assert outcome(comparing(22, "-0x1p-1030", 0.0), step) == HAZARDOUS
    assert outcome(comparing(8, "0x1p-140", 1.0), step) == APPLIED
    assert outcome(comparing(8, 0.0, 1.0, facts=[FactIdIsIrrelevant(31)]), step) == HAZARDOUS
    assert outcome(comparing(8, 0.0, 1.0, facts=[FactIdIsIrrelevant(31), FactIdIsIrrelevant(TRUE)]), step) == APPLIED
