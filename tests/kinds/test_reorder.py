import itertools

import pytest

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.operands import opcode_name
from spvmorph.transforms.facts.file import FactPointeeValueIsIrrelevant
from spvmorph.transforms.kinds.operands.swaps import PermutePhiOperands, SwapCommutableOperands
from spvmorph.transforms.kinds.order.layout import MoveBlockDown, SwapFunctionVariables, SwapTwoFunctions
from spvmorph.transforms.kinds.order.move_instruction_down import MoveInstructionDown
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.replay import APPLIED, DEFECTIVE, HAZARDOUS, INAPPLICABLE, attempt
from spvmorph.transforms.vocabulary.effects import PURE as PURE_OPCODES
from spvmorph.transforms.vocabulary.sites import Site
from tests.support import ENTRY, INT, MAIN, ONE, TWO, after, assert_holds, module, outcome

DIAMOND = """%40 = OpVariable %9 Function | %41 = OpVariable %9 Function | %42 = OpVariable %9 Function
    OpSelectionMerge %22 None | OpBranchConditional %13 %20 %21
    %20 = OpLabel | OpBranch %22 | %21 = OpLabel | OpBranch %22
    %22 = OpLabel | %30 = OpPhi %6 %10 %20 %11 %21 | OpReturn"""
HELPER = "%60 = OpFunction %3 None %4 | %61 = OpLabel | OpReturn | OpFunctionEnd"
COMMUTATIVE = """PtrEqual PtrNotEqual IAdd FAdd IMul FMul Dot IAddCarry UMulExtended SMulExtended BitwiseOr BitwiseXor
    BitwiseAnd Ordered Unordered LogicalEqual LogicalNotEqual LogicalOr LogicalAnd IEqual INotEqual FOrdEqual
    FUnordEqual FOrdNotEqual FUnordNotEqual"""


def test_swapping_operands():
    reference = module("%50 = OpIMul %6 %11 %12 | OpReturn")
    assert_holds(after(reference, SwapCommutableOperands(Site(50, op.IMul, 0))), "%50 = OpIMul %6 %12 %11")


def test_exactly_the_25_commutative_opcodes_swap():
    reference, swapped = module(), set()
    for opcode in PURE_OPCODES:
        state, inst = reference.start(), Inst(opcode, INT, 50, [ONE, TWO])
        state.module.insert(state.module.blocks[ENTRY], 0, inst)
        attempt(state, SwapCommutableOperands(Site.of(inst)))
        if inst.args == [TWO, ONE]:
            swapped.add(opcode_name(opcode)[2:])
    assert swapped == set(COMMUTATIVE.split())


def test_layout_kinds():
    steps = MoveBlockDown(20), PermutePhiOperands(30, [1, 0]), SwapFunctionVariables(42, 40), SwapTwoFunctions(MAIN, 60)
    assert_holds(
        after(module(DIAMOND, functions=HELPER), *steps),
        f"""{HELPER} | %2 = OpFunction %3 None %4 | %15 = OpLabel
        %42 = OpVariable %9 Function | %41 = OpVariable %9 Function | %40 = OpVariable %9 Function""",
        "%21 = OpLabel | OpBranch %22 | %20 = OpLabel | OpBranch %22 | %22 = OpLabel | %30 = OpPhi %6 %11 %21 %10 %20",
    )


@pytest.mark.parametrize(
    "step",
    [
        MoveBlockDown(ENTRY),
        MoveBlockDown(22),
        PermutePhiOperands(30, [0, 0]),
        PermutePhiOperands(30, [0]),
        SwapFunctionVariables(40, 30),
        SwapTwoFunctions(MAIN, ENTRY),
    ],
)
def test_layout_refusals(step):
    assert outcome(module(DIAMOND), step) == INAPPLICABLE


def test_a_block_stays_before_what_it_dominates_or_defines():
    body = """OpBranch %20 | %20 = OpLabel | %30 = OpIAdd %6 %10 %11 | OpBranch %22
        %21 = OpLabel | %31 = OpIAdd %6 %30 %11 | OpReturn | %22 = OpLabel | OpReturn"""
    assert outcome(module(body), MoveBlockDown(20)) == DEFECTIVE
    assert outcome(module(body.replace("OpBranch %22", "OpBranch %21")), MoveBlockDown(20)) == INAPPLICABLE


# Each instruction with what it reads and writes. Its memory is {0} (an int), {1} (an int) and {2} (a float).
ACCESSES = {
    "load": ("%{id} = OpLoad %6 %{0}", 0, None),
    "store": ("OpStore %{0} %11", None, 0),
    "copy": ("OpCopyMemory %{0} %{1}", 1, 0),
    "atomic load": ("%{id} = OpAtomicLoad %6 %{0} %12 %10", 0, None),
    "atomic store": ("OpAtomicStore %{0} %12 %10 %11", None, 0),
    "atomic add": ("%{id} = OpAtomicIAdd %6 %{0} %12 %10 %11", 0, 0),
    "modf": ("%{id} = OpExtInst %8 %1 Modf %22 %{2}", None, 2),
    "frexp": ("%{id} = OpExtInst %8 %1 Frexp %22 %{0}", None, 0),
}
PURE = "%{id} = OpIAdd %6 %10 %11"
BARRIERS = ["OpControlBarrier %12 %12 %23", "OpMemoryBarrier %12 %23"]
CALL = "%{id} = OpFunctionCall %3 %60"


def neighbours(first, second):
    return module(
        f"{first.format(30, 31, 32, id=50)} | {second.format(33, 34, 35, id=51)} | OpReturn",
        declarations="%20 = OpTypePointer Workgroup %6 | %21 = OpTypePointer Workgroup %8 | %22 = OpConstant %8 1\n"
        + "%23 = OpConstant %7 264\n"
        + "\n".join(f"%{30 + at} = OpVariable %{20 + (at % 3 == 2)} Workgroup" for at in range(6)),
        functions=HELPER,
    )


def move_first(reference, irrelevant=()):
    reference = Reference(reference.shader, [FactPointeeValueIsIrrelevant(pointer) for pointer in irrelevant])
    return outcome(reference, MoveInstructionDown(Site.of(reference.shader.module.blocks[ENTRY].insts[0])))


@pytest.mark.parametrize(("first", "second"), list(itertools.product(ACCESSES, repeat=2)))
def test_the_table_of_memory_accesses(first, second):
    """A move is sound exactly when no write may meet another access to memory that matters, and neither is atomic."""
    (text1, *places1), (text2, *places2) = ACCESSES[first], ACCESSES[second]
    read1, write1 = (None if place is None else 30 + place for place in places1)
    read2, write2 = (None if place is None else 33 + place for place in places2)
    reference = neighbours(text1, text2)
    pointers = sorted({read1, write1, read2, write2} - {None})
    for count in range(len(pointers) + 1):
        for irrelevant in itertools.combinations(pointers, count):
            meetings = [(read1, write2), (write1, read2), (write1, write2)]
            result = move_first(reference, irrelevant)
            if any(None not in pair and not set(pair) & set(irrelevant) for pair in meetings):
                # spirv-fuzz looks at only half of a copy, so replay takes such a step and names it.
                assert result == INAPPLICABLE or (result == HAZARDOUS and "copy" in (first, second))
            else:
                assert result == (HAZARDOUS if "atomic" in first + second else APPLIED)


@pytest.mark.parametrize("other", [PURE, CALL, *BARRIERS, *(text for text, _, _ in ACCESSES.values())])
def test_pure_instructions_barriers_and_unknown_instructions(other):
    assert move_first(neighbours(PURE, other)) == APPLIED
    assert move_first(neighbours(other, PURE)) == (INAPPLICABLE if other == CALL else APPLIED)
    for fence in [] if other == PURE else [CALL, *BARRIERS]:
        assert move_first(neighbours(fence, other), range(30, 36)) == INAPPLICABLE
        assert move_first(neighbours(other, fence), range(30, 36)) == INAPPLICABLE


def test_a_move_exchanges_the_two():
    state = after(neighbours(PURE, CALL), MoveInstructionDown(Site(50, op.IAdd, 0)))
    assert_holds(state, "%51 = OpFunctionCall %3 %60 | %50 = OpIAdd %6 %10 %11 | OpReturn")


@pytest.mark.parametrize(
    "rest",
    [
        "%51 = OpIAdd %6 %50 %11 | OpReturn",
        "OpReturn",
        "OpSelectionMerge %20 None | OpBranchConditional %13 %20 %20 | %20 = OpLabel | OpReturn",
    ],
)
def test_no_move_past_a_use_a_merge_or_the_end(rest):
    assert move_first(module(f"%50 = OpIAdd %6 %10 %11 | {rest}")) == INAPPLICABLE


def test_volatile_reads_of_shared_memory_keep_their_order():
    assert move_first(neighbours("%{id} = OpLoad %6 %{0} Volatile", ACCESSES["load"][0])) == HAZARDOUS
