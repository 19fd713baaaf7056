"""Only the types change."""

import pytest

from spvmorph.transforms.facts.file import FactIdIsIrrelevant
from spvmorph.transforms.kinds.arithmetic.flip_signedness import FlipSignedness
from spvmorph.transforms.replay import HAZARDOUS, INAPPLICABLE
from tests.kinds.test_storage_kinds import kernel
from tests.support import after, assert_holds, outcome


@pytest.mark.parametrize(
    ("place", "lines"),
    [
        (0, ["%50 = OpIAdd %60 %23 %8 | %40 = OpBitcast %4 %50"]),
        (1, ["%50 = OpBitcast %60 %23 | %40 = OpIAdd %4 %50 %8"]),
        (2, ["%61 = OpConstant %60 1", "%40 = OpIAdd %4 %23 %61"]),
    ],
)
def test_a_result_or_an_operand_becomes_signed(place, lines):
    assert_holds(after(kernel(), FlipSignedness([50], [60, 61], 40, place)), "%60 = OpTypeInt 32 1", *lines)


@pytest.mark.parametrize(
    ("code", "place", "parts"),
    [
        ("%40 = OpUDiv %4 %23 %8", 1, {}),
        ("%40 = OpNot %4 %23", 2, {}),
        ("%40 = OpBitFieldUExtract %4 %23 %8 %8", 1, {}),
        ("%40 = OpIAdd %4 %23 %8", 0, {"decorations": "OpDecorate %40 RelaxedPrecision"}),
    ],
)
def test_refusals(code, place, parts):
    assert outcome(kernel(code, **parts), FlipSignedness([], [], 40, place)) == INAPPLICABLE


def test_an_irrelevant_divisor_is_not_hidden_behind_a_cast():
    reference = kernel("%41 = OpIAdd %4 %22 %8 | %40 = OpSDiv %4 %10 %41", facts=[FactIdIsIrrelevant(41)])
    assert outcome(reference, FlipSignedness([], [], 40, 2)) == HAZARDOUS
