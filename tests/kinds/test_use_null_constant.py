"""Zeros become nulls, and nothing else does."""

import pytest

from spvmorph.ir.grammar import op
from spvmorph.transforms.kinds.arithmetic.use_null_constant import UseNullConstant
from spvmorph.transforms.replay import INAPPLICABLE
from spvmorph.transforms.vocabulary.sites import Site, Use
from tests.kinds.test_storage_kinds import kernel
from tests.support import after, assert_holds, outcome


def copying(declarations):
    return kernel("%41 = OpCopyObject %30 %31 | %40 = OpCopyObject %4 %23", declarations=declarations)


def step(by_parts):
    return UseNullConstant([], [60, 61], Use(31, Site(41, op.CopyObject, 0), 0), by_parts)


@pytest.mark.parametrize(
    ("lanes", "by_parts", "declared", "used"),
    [
        ("%7 %7", False, "%60 = OpConstantNull %30", 60),
        ("%7 %7", True, "%60 = OpConstantNull %4 | %61 = OpConstantComposite %30 %60 %60", 61),
        ("%8 %7", False, "%60 = OpConstantNull %4 | %61 = OpConstantComposite %30 %8 %60", 61),
    ],
)
def test_a_vector(lanes, by_parts, declared, used):
    reference = copying(f"%30 = OpTypeVector %4 2 | %31 = OpConstantComposite %30 {lanes}")
    assert_holds(after(reference, step(by_parts)), declared, f"%41 = OpCopyObject %30 %{used}")


@pytest.mark.parametrize("constant", ["OpConstant %30 -0.0", "OpSpecConstant %30 0", "OpConstantNull %30"])
def test_what_is_no_plain_zero_is_left(constant):
    assert outcome(copying(f"%30 = OpTypeFloat 32 | %31 = {constant}"), step(False)) == INAPPLICABLE
