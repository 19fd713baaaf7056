"""The kinds that make equal values."""

from random import Random

import pytest

from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.operands import UNDEFINED_LANE
from spvmorph.transforms.facts.file import FactBlockIsDead, FactIdIsIrrelevant, FactPointeeValueIsIrrelevant
from spvmorph.transforms.kinds.declarations.constant_kinds import AddConstantScalar
from spvmorph.transforms.kinds.synonyms import add_synonym as forms
from spvmorph.transforms.kinds.synonyms.add_loop_to_create_int_constant_synonym import AddLoopToCreateIntConstantSynonym
from spvmorph.transforms.kinds.synonyms.add_opphi_synonym import AddOpphiSynonym
from spvmorph.transforms.kinds.synonyms.add_synonym import AddSynonym
from spvmorph.transforms.kinds.synonyms.composite_kinds import (
    CompositeConstruct,
    CompositeExtract,
    CompositeInsert,
    ComputeDataSynonymFactClosure,
)
from spvmorph.transforms.kinds.synonyms.equation_instruction import EquationInstruction
from spvmorph.transforms.kinds.synonyms.expansion_kinds import AddBitInstructionSynonym, ExpandVectorReduction
from spvmorph.transforms.kinds.synonyms.push_id_through_variable import PushIdThroughVariable
from spvmorph.transforms.kinds.synonyms.record_synonymous_constants import RecordSynonymousConstants
from spvmorph.transforms.kinds.synonyms.vector_kinds import VectorShuffle, WrapVectorSynonym
from spvmorph.transforms.log import read_log
from spvmorph.transforms.reference import open_reference
from spvmorph.transforms.replay import APPLIED, DEFECTIVE, HAZARDOUS, INAPPLICABLE, attempt, replay, start_replay
from spvmorph.transforms.step import all_kinds
from spvmorph.transforms.vocabulary.sites import Site
from tests.support import DATA, FALSE, ONE, TRUE, TWO, ZERO, after, assert_holds, bundled, module, outcome

IVEC2, IVEC3, VEC2, BVEC3, STRUCT = 20, 21, 22, 23, 24
FLOAT_ONE, DENORMAL, IRRELEVANT, NULL, IRRELEVANT_BOOLS, UNDEF = 31, 32, 33, 34, 38, 39
VARIABLE, LOADED, SUM, RELAXED, PAIR, LOADED_FLOAT, PRODUCT, NESTED, ANY, MASKED = 60, *range(62, 71)
IN_THEN, PHI, FUNCTION = 75, 76, 90
HEADER, THEN, DEAD, MERGE, LAST = range(80, 85)
PARTS = {
    "capabilities": "OpCapability Float16 | OpCapability Float64 | OpCapability Int64",
    "decorations": "OpDecorate %64 RelaxedPrecision | OpDecorate %73 RelaxedPrecision",
    "declarations": """
        %20 = OpTypeVector %6 2 | %21 = OpTypeVector %6 3 | %22 = OpTypeVector %8 2 | %23 = OpTypeVector %5 3
        %24 = OpTypeStruct %20 %6 | %25 = OpTypePointer Function %8 | %26 = OpTypePointer Private %6
        %27 = OpTypeFloat 16 | %28 = OpTypeFloat 64 | %29 = OpTypeInt 64 1
        %30 = OpConstant %8 0 | %31 = OpConstant %8 1 | %32 = OpConstant %8 0x1p-140 | %33 = OpConstant %6 1
        %34 = OpConstantNull %20 | %35 = OpConstantComposite %20 %10 %10 | %36 = OpConstantComposite %20 %11 %11
        %37 = OpConstantComposite %23 %13 %14 %13 | %38 = OpConstantComposite %23 %13 %13 %13 | %39 = OpUndef %6
        %40 = OpConstant %27 1 | %41 = OpConstant %27 3 | %42 = OpConstant %28 1 | %43 = OpConstant %28 3
        %44 = OpConstant %29 1 | %45 = OpConstant %29 3 | %46 = OpConstant %7 1 | %47 = OpConstant %8 -0x0p+0
        %48 = OpConstantNull %8 | %49 = OpSpecConstant %6 1 | %50 = OpConstant %6 6 | %51 = OpTypeFunction %6
        %52 = OpConstantComposite %20 %10 %39 | %53 = OpConstantComposite %20 %10 %39
        %54 = OpConstantComposite %24 %34 %10 | %55 = OpConstantComposite %24 %35 %10 | %56 = OpConstantNull %24
    """,
    "body": """
        %60 = OpVariable %9 Function | %61 = OpVariable %25 Function
        %62 = OpLoad %6 %60 | %63 = OpIAdd %6 %62 %11 | %64 = OpIAdd %6 %62 %12 | %65 = OpCompositeConstruct %20 %62 %63
        %66 = OpLoad %8 %61 | %67 = OpFMul %8 %66 %66 | %68 = OpCompositeConstruct %24 %65 %63
        %69 = OpAny %5 %37 | %70 = OpBitwiseAnd %6 %62 %63 | %71 = OpNot %6 %33 | %72 = OpAll %5 %38
        %73 = OpNot %6 %62 | %74 = OpNot %29 %45 | %77 = OpIMul %6 %12 %50
        OpBranch %80
        %80 = OpLabel | OpSelectionMerge %83 None | OpBranchConditional %13 %81 %82
        %81 = OpLabel | %75 = OpCopyObject %6 %63 | OpBranch %83
        %82 = OpLabel | OpBranch %83
        %83 = OpLabel | OpBranch %84
        %84 = OpLabel | %76 = OpPhi %6 %63 %83 | OpReturn
    """,
    "functions": "%90 = OpFunction %6 None %51 | %91 = OpLabel | OpReturnValue %10 | OpFunctionEnd",
}
FACTS = [
    FactIdIsIrrelevant(IRRELEVANT),
    FactIdIsIrrelevant(IRRELEVANT_BOOLS),
    FactBlockIsDead(DEAD),
    FactPointeeValueIsIrrelevant(VARIABLE),
]
SHADER = module(**PARTS, facts=FACTS)
END, END_OF_THEN, END_OF_DEAD = Site(LAST, op.Return, 0), Site(THEN, op.Branch, 0), Site(DEAD, op.Branch, 0)
AT_PHI, AFTER_MERGE = Site(PHI, op.Phi, 0), Site(HEADER, op.BranchConditional, 0)
OFFSETS = [AddConstantScalar(500 + offset, 7, [offset], False) for offset in range(64)]
KINDS = [kind for kind in all_kinds().values() if kind.family == "synonyms"]


def equals(state, *data):
    return set(state.facts.synonyms.of(data)) - {data}


def equation(result, opcode, *operands):
    return EquationInstruction(result, opcode, operands, END)


def loop(constant=TWO, start=50, stride=TWO, turns=TWO, block=LAST, body=0):
    return AddLoopToCreateIntConstantSynonym(constant, start, stride, turns, block, *range(100, 107), body)


def bits(operation, count):
    return AddBitInstructionSynonym(operation, range(100, 100 + count))


@pytest.mark.parametrize(
    ("value", "form", "made"),
    [
        (SUM, forms.ADD_ZERO, "OpIAdd %6 %63 %10"),
        (PAIR, forms.SUB_ZERO, "OpISub %20 %65 %35"),
        (PAIR, forms.MUL_ONE, "OpIMul %20 %65 %36"),
        (SUM, forms.BITWISE_OR, "OpBitwiseOr %6 %63 %10"),
        (SUM, forms.BITWISE_XOR, "OpBitwiseXor %6 %63 %10"),
        (ANY, forms.LOGICAL_OR, "OpLogicalOr %5 %69 %14"),
        (ANY, forms.LOGICAL_AND, "OpLogicalAnd %5 %69 %13"),
        (NESTED, forms.COPY_OBJECT, "OpCopyObject %24 %68"),
        (LOADED_FLOAT, forms.COPY_OBJECT, "OpCopyObject %8 %66"),
        (PRODUCT, forms.SUB_ZERO, "OpFSub %8 %67 %30"),
        (PRODUCT, forms.MUL_ONE, "OpFMul %8 %67 %31"),
        (FLOAT_ONE, forms.ADD_ZERO, "OpFAdd %8 %31 %30"),
        (41, forms.MUL_ONE, "OpFMul %27 %41 %40"),
        (43, forms.MUL_ONE, "OpFMul %28 %43 %42"),
        (45, forms.MUL_ONE, "OpIMul %29 %45 %44"),
    ],
)
def test_add_synonym(value, form, made):
    state = after(SHADER, AddSynonym(value, form, 100, END))
    assert_holds(state, f"%100 = {made} | OpReturn")
    assert equals(state, value) == {(100,)}


def test_a_copied_pointer_keeps_its_irrelevant_pointee():
    assert 100 in after(SHADER, AddSynonym(VARIABLE, forms.COPY_OBJECT, 100, END)).facts.irrelevant_pointees


def test_adding_zero_to_negative_zero_is_named():
    case = DATA / "hazards" / "add_zero_to_negative_zero"
    reference, log = open_reference(case / "input.spvasm"), read_log(case / "steps.transformations_json")
    (verdict,) = replay(reference, log).verdicts
    assert verdict.outcome == HAZARDOUS and verdict.taken and "-0.0" in verdict.reason
    assert not replay(reference, log, sound=True).steps


def test_construct_steps_over_parts_that_get_no_synonym():
    """SPIRV-Tools #3960: the index did not advance past a skipped part."""
    state = after(SHADER, CompositeConstruct(IVEC3, [IRRELEVANT, RELAXED, SUM], END, 100))
    assert_holds(state, "%100 = OpCompositeConstruct %21 %33 %64 %63 | OpReturn")
    assert [equals(state, 100, lane) for lane in range(3)] == [set(), set(), {(SUM,)}]


def test_construct_spreads_a_vector_over_lanes():
    state = after(SHADER, CompositeConstruct(IVEC3, [PAIR, ONE], END, 100))
    assert [equals(state, 100, lane) for lane in range(3)] == [{(PAIR, 0)}, {(PAIR, 1)}, {(ONE,)}]


def test_extract():
    state = after(SHADER, CompositeExtract(END, 100, NESTED, [0]))
    assert_holds(state, "%100 = OpCompositeExtract %20 %68 0 | OpReturn")
    assert equals(state, 100) == {(NESTED, 0)} and equals(state, 100, 1) == {(NESTED, 0, 1)}


def test_insert_keeps_every_other_part():
    state = after(SHADER, CompositeInsert(END, 100, NESTED, ONE, [0, 1]))
    assert_holds(state, "%100 = OpCompositeInsert %24 %11 %68 0 1 | OpReturn")
    known = {path: equals(state, 100, *path) for path in [(), (0,), (0, 0), (0, 1), (1,)]}
    assert known == {(): set(), (0,): set(), (0, 0): {(NESTED, 0, 0)}, (0, 1): {(ONE,)}, (1,): {(NESTED, 1)}}


def test_shuffle_says_nothing_of_an_undefined_lane():
    state = after(SHADER, VectorShuffle(END, 100, PAIR, 36, [3, UNDEFINED_LANE, 0]))
    assert_holds(state, "%100 = OpVectorShuffle %21 %65 %36 3 4294967295 0 | OpReturn")
    assert [equals(state, 100, lane) for lane in range(3)] == [{(36, 1)}, set(), {(PAIR, 0)}]


def test_closure_finds_a_vector_shuffled_back():
    steps = [VectorShuffle(END, 100, PAIR, PAIR, [1, 0]), VectorShuffle(END, 101, 100, 100, [1, 2])]
    assert not equals(after(SHADER, *steps), PAIR)
    assert equals(after(SHADER, *steps, ComputeDataSynonymFactClosure(10)), PAIR) == {(101,)}


@pytest.mark.parametrize(
    "step",
    [
        CompositeConstruct(IVEC2, [SUM, SUM], END_OF_DEAD, 100),
        CompositeExtract(END_OF_DEAD, 100, PAIR, [0]),
        CompositeExtract(END, 100, IRRELEVANT_BOOLS, [0]),
        CompositeInsert(END_OF_DEAD, 100, PAIR, SUM, [0]),
        VectorShuffle(END_OF_DEAD, 100, PAIR, PAIR, [0, 1]),
        EquationInstruction(100, op.Bitcast, [SUM], END_OF_DEAD),
        PushIdThroughVariable(SUM, 100, 101, ZERO, StorageClass.Function, END_OF_DEAD),
        PushIdThroughVariable(RELAXED, 100, 101, ZERO, StorageClass.Function, END),
    ],
    ids=repr,
)
def test_dead_irrelevant_and_decorated_values_get_no_synonym(step):
    assert not after(SHADER, step).facts.synonyms.mentions(100)


def test_equations_cancel_a_defined_integer():
    state = after(SHADER, equation(100, op.IAdd, LOADED, 77), equation(101, op.ISub, 100, 77))
    assert_holds(state, "%100 = OpIAdd %6 %62 %77 | %101 = OpISub %6 %100 %77")
    assert equals(state, LOADED) == {(101,)}


def test_casts_choose_their_result_type():
    state = after(
        SHADER, equation(100, op.ConvertUToF, PAIR), equation(101, op.Bitcast, 100), equation(102, op.Bitcast, 43)
    )
    assert_holds(state, "%100 = OpConvertUToF %22 %65 | %101 = OpBitcast %20 %100 | %102 = OpBitcast %29 %43")
    assert equals(state, 101, 1) == {(100, 1)}


@pytest.mark.parametrize(("first", "second"), [(ONE, 46), (NULL, 35), (48, 30), (54, 55), (55, 56), (56, 54)])
def test_equal_constants(first, second):
    assert equals(after(SHADER, RecordSynonymousConstants(first, second)), first) == {(second,)}


def test_push_through_a_local_variable():
    state = after(SHADER, PushIdThroughVariable(SUM, 100, 101, ZERO, StorageClass.Function, END))
    assert_holds(state, "%15 = OpLabel | %101 = OpVariable %9 Function %10", "OpStore %101 %63 | %100 = OpLoad %6 %101")
    assert equals(state, SUM) == {(100,)}


def test_a_private_variable_joins_the_interface():
    """SPIRV-Tools #3392: it was left out."""
    step = PushIdThroughVariable(SUM, 100, 101, ZERO, StorageClass.Private, END)
    state = after(module(**PARTS, environment="vulkan1.3"), step)
    assert_holds(state, 'OpEntryPoint GLCompute %2 "main" %101', "%101 = OpVariable %26 Private %10")


def test_phi_of_synonyms():
    copy = AddSynonym(SUM, forms.COPY_OBJECT, 100, END_OF_THEN)
    state = after(SHADER, copy, AddOpphiSynonym(MERGE, [(THEN, 100), (DEAD, SUM)], 101))
    assert_holds(state, "%83 = OpLabel | %101 = OpPhi %6 %100 %81 %63 %82")
    assert equals(state, 101) == {(100,), (SUM,)}


def test_bits_one_at_a_time():
    state = after(SHADER, *OFFSETS[:32], bits(MASKED, 127))
    assert_holds(
        state,
        "%100 = OpBitFieldUExtract %6 %62 %500 %46 | %101 = OpBitFieldUExtract %6 %63 %500 %46",
        "%195 = OpBitwiseAnd %6 %193 %194 | %196 = OpBitFieldInsert %6 %102 %105 %46 %46",
        "%226 = OpBitFieldInsert %6 %225 %195 %531 %46 | %70 = OpBitwiseAnd %6 %62 %63",
    )
    assert equals(state, MASKED) == {(226,)}


def test_bit_expansion_does_not_feed_on_itself():
    """SPIRV-Tools #3914: each expansion made many sites for the next."""
    variant = generate_unchecked(
        bundled("checksum_trio.comp.spv"), 0, Recipe(only=["add_bit_instruction_synonym"], steps=500)
    )
    assert 1 <= sum(step.kind == "add_bit_instruction_synonym" for step in variant.steps) <= 3


def test_reduction_lane_by_lane():
    state = after(SHADER, ExpandVectorReduction(ANY, range(100, 105)))
    assert_holds(
        state,
        """%100 = OpCompositeExtract %5 %37 0 | %101 = OpCompositeExtract %5 %37 1 | %102 = OpCompositeExtract %5 %37 2
        %103 = OpLogicalOr %5 %100 %101 | %104 = OpLogicalOr %5 %102 %103 | %69 = OpAny %5 %37""",
    )
    assert equals(state, ANY) == {(104,)}


def test_loop_of_one_block():
    state = after(SHADER, loop())
    assert_holds(
        state,
        """%83 = OpLabel | OpBranch %101
        %101 = OpLabel | %102 = OpPhi %6 %10 %83 %105 %101 | %103 = OpPhi %6 %50 %83 %104 %101
        %104 = OpISub %6 %103 %12 | %105 = OpIAdd %6 %102 %11 | %106 = OpSLessThan %5 %105 %12
        OpLoopMerge %84 %101 None | OpBranchConditional %106 %101 %84
        %84 = OpLabel | %100 = OpPhi %6 %104 %101 | %76 = OpPhi %6 %63 %101""",
    )
    assert equals(state, TWO) == {(100,)}


def test_loop_of_two_blocks():
    state = after(SHADER, loop(block=THEN, body=107))
    assert_holds(
        state,
        "OpBranchConditional %13 %101 %82",
        "OpLoopMerge %81 %107 None | OpBranch %107 | %107 = OpLabel | %104 = OpISub %6 %103 %12",
        "%81 = OpLabel | %100 = OpPhi %6 %104 %107",
    )


def vectors_for(operation, second, before=None):
    site = before or Site(operation, op.IAdd, 0)
    return [CompositeConstruct(IVEC2, [ZERO, LOADED], site, 100), CompositeConstruct(IVEC2, [ZERO, second], site, 101)]


def test_operation_in_a_lane():
    state = after(SHADER, *vectors_for(SUM, ONE), WrapVectorSynonym(SUM, 100, 101, 102, 1))
    assert_holds(state, "%102 = OpIAdd %20 %100 %101 | %63 = OpIAdd %6 %62 %11")
    assert equals(state, SUM) == {(102, 1)}


def test_a_relaxed_operation_is_not_wrapped():
    """SPIRV-Tools #4370: the vector operation would lack RelaxedPrecision."""
    assert outcome(SHADER, *vectors_for(RELAXED, TWO), WrapVectorSynonym(RELAXED, 100, 101, 102, 1)) == INAPPLICABLE


AT_SUM = Site(SUM, op.IAdd, 0)
AS_FLOATS = [EquationInstruction(110, op.Bitcast, [100], AT_SUM), EquationInstruction(111, op.Bitcast, [101], AT_SUM)]
REFUSED = {
    "irrelevant value": [AddSynonym(IRRELEVANT, forms.ADD_ZERO, 100, END)],
    "decorated value": [AddSynonym(RELAXED, forms.COPY_OBJECT, 100, END)],
    "null value": [AddSynonym(NULL, forms.COPY_OBJECT, 100, END)],
    "form of another type": [AddSynonym(SUM, forms.LOGICAL_OR, 100, END)],
    "unknown form": [AddSynonym(SUM, 8, 100, END)],
    "no neutral constant": [AddSynonym(45, forms.ADD_ZERO, 100, END)],
    "synonym in a dead block": [AddSynonym(SUM, forms.COPY_OBJECT, 100, END_OF_DEAD)],
    "value that does not dominate": [AddSynonym(IN_THEN, forms.COPY_OBJECT, 100, END)],
    "too few lanes": [CompositeConstruct(IVEC3, [PAIR], END, 100)],
    "members out of order": [CompositeConstruct(STRUCT, [SUM, PAIR], END, 100)],
    "index out of range": [CompositeExtract(END, 100, NESTED, [0, 2])],
    "part of another type": [CompositeInsert(END, 100, NESTED, SUM, [0])],
    "lane out of range": [VectorShuffle(END, 100, PAIR, PAIR, [0, 4])],
    "no type for the shuffle": [VectorShuffle(END, 100, PAIR, PAIR, [0, 1, 2, 3])],
    "irrelevant operand": [equation(100, op.SNegate, IRRELEVANT)],
    "undefined operand": [equation(100, op.SNegate, UNDEF)],
    "operands of two widths": [equation(100, op.IAdd, SUM, 45)],
    "no type for the cast": [equation(100, op.Bitcast, 41)],
    "other opcode": [equation(100, op.IMul, SUM, SUM)],
    "the same constant": [RecordSynonymousConstants(ONE, ONE)],
    "unequal constants": [RecordSynonymousConstants(TRUE, FALSE)],
    "null and negative zero": [RecordSynonymousConstants(48, 47)],
    "null and ones": [RecordSynonymousConstants(36, NULL)],
    "integer and float zero": [RecordSynonymousConstants(ZERO, 30)],
    "specialisation constant": [RecordSynonymousConstants(ONE, 49)],
    "irrelevant constant": [RecordSynonymousConstants(ONE, IRRELEVANT)],
    "constants with undefined parts": [RecordSynonymousConstants(52, 53)],
    "no constants (SPIRV-Tools #3866)": [RecordSynonymousConstants(SUM, LOADED)],
    "initialiser that is no constant": [PushIdThroughVariable(SUM, 100, 101, SUM, StorageClass.Function, END)],
    "no pointer type": [PushIdThroughVariable(PAIR, 100, 101, 35, StorageClass.Function, END)],
    "missing predecessor": [AddOpphiSynonym(MERGE, [(THEN, SUM)], 100)],
    "values not known equal": [AddOpphiSynonym(MERGE, [(THEN, IN_THEN), (DEAD, SUM)], 100)],
    "value that one predecessor lacks": [AddOpphiSynonym(MERGE, [(THEN, IN_THEN), (DEAD, IN_THEN)], 100)],
    "phi in a dead block": [AddOpphiSynonym(DEAD, [(HEADER, SUM)], 100)],
    "missing offsets": [*OFFSETS[:31], bits(MASKED, 127)],
    "too few ids for the bits": [*OFFSETS[:32], bits(MASKED, 126)],
    "too few ids for the lanes": [ExpandVectorReduction(ANY, range(100, 104))],
    "loop that misses": [loop(constant=ONE)],
    "loop of no turns": [loop(constant=50, turns=ZERO)],
    "loop with an irrelevant stride": [loop(constant=ZERO, stride=IRRELEVANT, turns=50)],
    "loop before a merge block": [loop(block=MERGE)],
    "loop before a dead block": [loop(block=DEAD)],
    "loop that uses an id twice": [loop(body=100)],
    "wrong lane": [*vectors_for(SUM, ONE), WrapVectorSynonym(SUM, 100, 101, 102, 0)],
}
DEFECTS = {
    "copy of a function": [AddSynonym(FUNCTION, forms.COPY_OBJECT, 100, END)],
    "function as a part": [CompositeConstruct(IVEC2, [FUNCTION, SUM], END, 100)],
    "construct among phis": [CompositeConstruct(IVEC2, [SUM, SUM], AT_PHI, 100)],
    "vector of one vector": [CompositeConstruct(IVEC2, [PAIR], END, 100)],
    "extract with no index": [CompositeExtract(END, 100, PAIR, [])],
    "insert with no index": [CompositeInsert(END, 100, PAIR, PAIR, [])],
    "shuffle before its own operand": [VectorShuffle(Site(PAIR, op.CompositeConstruct, 0), 100, PAIR, PAIR, [0, 1])],
    "phi from a stranger": [AddOpphiSynonym(LAST, [(MERGE, SUM), (THEN, SUM)], 100)],
    "equation after a merge": [EquationInstruction(100, op.SNegate, [SUM], AFTER_MERGE)],
    "push of a function": [PushIdThroughVariable(FUNCTION, 100, 101, ZERO, StorageClass.Function, END)],
    "bit fields of 64 bits": [*OFFSETS, bits(74, 191)],
    "vectors made too late": [*vectors_for(SUM, ONE, END), WrapVectorSynonym(SUM, 100, 101, 102, 1)],
    "vectors of floats": [*vectors_for(SUM, ONE), *AS_FLOATS, WrapVectorSynonym(SUM, 110, 111, 102, 1)],
}
HAZARDS = {
    "product plus zero": [AddSynonym(PRODUCT, forms.ADD_ZERO, 100, END)],
    "negative zero plus zero": [AddSynonym(47, forms.ADD_ZERO, 100, END)],
    "denormal times one": [AddSynonym(DENORMAL, forms.MUL_ONE, 100, END)],
    "loaded float less zero": [AddSynonym(LOADED_FLOAT, forms.SUB_ZERO, 100, END)],
    "integer bits times one": [equation(100, op.Bitcast, SUM), AddSynonym(100, forms.MUL_ONE, 101, END)],
    "integer bits there and back": [equation(100, op.Bitcast, SUM), equation(101, op.Bitcast, 100)],
    "integer bits back from a lane": [
        equation(100, op.Bitcast, SUM),
        CompositeConstruct(VEC2, [FLOAT_ONE, 100], END, 101),
        equation(102, op.Bitcast, 101),
    ],
    "unset memory cancelled": [equation(100, op.IAdd, ONE, SUM), equation(101, op.ISub, 100, SUM)],
    "unset memory cancelled, negated": [equation(100, op.IAdd, ONE, SUM), equation(101, op.ISub, SUM, 100)],
    "float bits cancelled": [
        equation(100, op.Bitcast, FLOAT_ONE),
        equation(101, op.ISub, ONE, 100),
        equation(102, op.IAdd, 101, 100),
    ],
    "equation with a relaxed value": [equation(100, op.SNegate, RELAXED), equation(101, op.SNegate, 100)],
    "bitcast of a relaxed value": [equation(100, op.Bitcast, RELAXED)],
    "phi of a relaxed value": [AddOpphiSynonym(LAST, [(MERGE, RELAXED)], 100)],
    "bits of an irrelevant value": [*OFFSETS[:32], bits(71, 95)],
    "bits of a relaxed value": [*OFFSETS[:32], bits(73, 95)],
    "lanes of an irrelevant value": [ExpandVectorReduction(72, range(100, 105))],
}
HARMLESS = {
    "sum with unset memory": [equation(100, op.IAdd, ONE, SUM)],
    "float bits there and back": [equation(100, op.Bitcast, LOADED_FLOAT), equation(101, op.Bitcast, 100)],
    "converted integer plus zero": [equation(100, op.ConvertSToF, SUM), AddSynonym(100, forms.ADD_ZERO, 101, END)],
}


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        pytest.param(steps, expected, id=name)
        for cases, expected in [
            (REFUSED, INAPPLICABLE),
            (DEFECTS, DEFECTIVE),
            (HAZARDS, HAZARDOUS),
            (HARMLESS, APPLIED),
        ]
        for name, steps in cases.items()
    ],
)
def test_verdict(steps, expected):
    assert outcome(SHADER, *steps) == expected


def _garbled(step, rng):
    field = rng.choice(step.fields)
    old = getattr(step, field.name)
    if field.element is Site:
        return step.replace(**{field.name: rng.choice([END, END_OF_THEN, END_OF_DEAD, AT_PHI, AFTER_MERGE, AT_SUM])})

    def other():
        return (
            (rng.randrange(80, 85), rng.randrange(92)) if field.element is tuple else rng.randrange(rng.choice([8, 92]))
        )

    if not field.repeated:
        return step.replace(**{field.name: other()})
    at = rng.randrange(len(old) + 1)
    return step.replace(**{field.name: [*old[:at], *[other()][: rng.randrange(2)], *old[at + 1 :]]})


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.kind)
def test_a_garbled_step_is_skipped_or_leaves_a_valid_module(kind):
    rng = Random(0)
    log = generate_unchecked(SHADER, 0, Recipe(only=[kind.kind], steps=40)).steps
    assert any(type(step) is kind for step in log)
    state = start_replay(SHADER, log)
    for step in log:
        for _ in range(25 * (type(step) is kind)):
            garbled = _garbled(step, rng)
            if state.admits(garbled) and attempt(trial := state.copy(), garbled).taken:
                assert trial.complaint() is None, garbled
        assert attempt(state, step).outcome == APPLIED
    assert state.complaint() is None
