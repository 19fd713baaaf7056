"""An operand comes back from a loop of any shape, however its counter moves."""

import pytest

from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.ir.grammar import op
from spvmorph.transforms.kinds.control_flow import counted_loop as shapes
from spvmorph.transforms.kinds.control_flow.counted_loop import CounterOperation, PassThroughCountedLoop
from spvmorph.transforms.replay import APPLIED, INAPPLICABLE
from testbed.meaning import meaning_fault
from tests.kinds.test_storage_kinds import STORED_VALUE, kernel
from tests.support import after, assert_holds, outcome

UP, NO_GUARD = CounterOperation(op.IAdd, 1, False), CounterOperation(0, 0, False)


def loop(limit, shape=shapes.IN_HEADER, advance=UP, ids=((), ())):
    test = CounterOperation(op.ULessThan, limit, False)
    return PassThroughCountedLoop(*map(list, ids), STORED_VALUE, False, 0, advance, test, False, shape, NO_GUARD, 1)


def test_the_sum_of_the_counters_and_its_last_value_are_taken_off():
    assert_holds(
        after(kernel(), loop(3, ids=(range(50, 62), [70]))),
        "%70 = OpConstant %4 6",
        """%55 = OpPhi %4 %7 %20 %58 %52 | %56 = OpPhi %4 %40 %20 %57 %52 | %59 = OpULessThan %5 %55 %10
        OpLoopMerge %51 %52 Unroll | OpBranchConditional %59 %53 %51""",
        "%60 = OpIAdd %4 %56 %55 | %61 = OpISub %4 %60 %70",
        "OpStore %25 %61",
    )


@pytest.mark.parametrize("width", [8, 16, 32, 64])
def test_drawn_loops_keep_the_result_at_every_width(width):
    code = "%41 = OpSConvert %30 %23 | %42 = OpIMul %30 %41 %41 | %43 = OpNot %30 %42 | %40 = OpSConvert %4 %43"
    wide = {"capabilities": f"OpCapability Int{width}", "declarations": f"%30 = OpTypeInt {width} 1"}
    reference, seen = kernel() if width == 32 else kernel(code, **wide), set()
    for seed in range(12):
        variant = generate_unchecked(reference, seed, Recipe(only=["pass_through_counted_loop"], steps=12))
        assert reference.shader.validator.complaint(variant.binary) is None
        assert meaning_fault(reference, variant.binary) is None
        seen |= {part for step in variant.steps for part in (step.shape, step.advance.opcode, step.test.opcode)}
    assert len(seen) == 4 + 6 + 10


@pytest.mark.parametrize(
    ("shape", "most"), [(shapes.IN_HEADER, 4), (shapes.LAST, 4), (shapes.LAST_BEFORE_ADVANCING, 3)]
)
def test_a_loop_takes_at_most_four_turns(shape, most):
    assert [outcome(kernel(), loop(limit, shape)) for limit in (most, most + 1)] == [APPLIED, INAPPLICABLE]


@pytest.mark.parametrize(
    "advance", [(op.ShiftLeftLogical, 32, False), (op.ShiftLeftLogical, 1, True), (op.UDiv, 1, False)]
)
def test_the_counter_advances_in_a_defined_way(advance):
    assert outcome(kernel(), loop(0, advance=CounterOperation(*advance))) == INAPPLICABLE
