"""Line markers, names and the non-semantic debug set."""

import re

import pytest

from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.ir.grammar import op
from spvmorph.ir.operands import string_words
from spvmorph.transforms.builder import Freedom
from spvmorph.transforms.kinds.debug.remarks import AddLine, SetName
from spvmorph.transforms.kinds.debug.source_kinds import DescribeFunction, DescribeScope, DescribeValue
from spvmorph.transforms.replay import APPLIED, INAPPLICABLE, replay
from spvmorph.transforms.vocabulary.rules import SPIRV_1_6
from spvmorph.transforms.vocabulary.sites import Site
from tests.support import ENTRY, MAIN, after, assert_holds, bundled, listing, module, outcome

BODY = """
%20 = OpVariable %31 Function | %21 = OpIAdd %6 %11 %12 | OpSelectionMerge %23 None | OpBranchConditional %13 %22 %23
%22 = OpLabel | %25 = OpISub %6 %21 %11 | OpBranch %23
%23 = OpLabel | %24 = OpPhi %6 %21 %15 %25 %22 | OpReturn
"""
RECORD = "%32 = OpTypeArray %8 %12 | %30 = OpTypeStruct %6 %32 | %31 = OpTypePointer Function %30"
PLAIN = module(BODY, declarations=RECORD, decorations='OpName %20 "old"')
LATEST = module(BODY, declarations=RECORD, environment="vulkan1.3")
END = Site(24, op.Return, 0)
DESCRIBE_MAIN = DescribeFunction([], [], MAIN)


def debug_words(state):
    return [found[1] for line in listing(state) if (found := re.search(r"OpExtInst .* Debug(\w+)", line))]


def test_a_line_marker_may_stand_before_a_phi_or_a_variable_but_not_after_a_merge():
    state = after(PLAIN, AddLine([], [40], Site(24, op.Phi, 0), 7), AddLine([], [], Site(20, op.Variable, 0), 0))
    assert_holds(state, "%23 = OpLabel | OpLine %40 7 0", "OpNoLine | %20 = OpVariable %31 Function")
    assert outcome(PLAIN, AddLine([], [40], Site(ENTRY, op.BranchConditional, 0), 7)) == INAPPLICABLE


def test_a_name_takes_the_place_of_the_old_one():
    state = after(PLAIN, SetName(20, 0, string_words("float")), SetName(30, 2, string_words("")))
    assert [line for line in listing(state) if "Name" in line] == ['OpName %20 "float"', 'OpMemberName %30 1 ""']


@pytest.mark.parametrize(
    "step",
    [SetName(99, 0, [0]), SetName(20, 1, [0]), SetName(30, 3, [0]), SetName(20, 0, []), SetName(20, 0, [0x61616161])],
)
def test_a_name_needs_a_subject_and_an_end(step):
    assert outcome(PLAIN, step) == INAPPLICABLE


def test_the_set_needs_its_extension_or_1_6():
    extended = module(capabilities='OpExtension "SPV_KHR_non_semantic_info"')
    assert [outcome(each, DESCRIBE_MAIN) for each in (PLAIN, extended, LATEST)] == [INAPPLICABLE, APPLIED, APPLIED]


def test_a_function_is_described_once_and_before_what_is_in_it():
    words = ["Source", "TypeFunction", "CompilationUnit", "Function", "Scope", "FunctionDefinition"]
    assert debug_words(after(LATEST, DESCRIBE_MAIN)) == words
    assert outcome(LATEST, DESCRIBE_MAIN, DESCRIBE_MAIN) == INAPPLICABLE
    assert outcome(LATEST, DescribeScope([], [], END, 1, False)) == INAPPLICABLE


@pytest.mark.parametrize(("line", "words"), [(3, ["Scope", "Line"]), (0, ["NoScope", "NoLine"])])
def test_a_scope_starts_or_ends(line, words):
    assert debug_words(after(LATEST, DESCRIBE_MAIN, DescribeScope([], [], END, line, True)))[-2:] == words


def test_a_variable_is_declared_with_its_whole_type_and_a_value_only_where_it_is_available():
    declared = debug_words(after(LATEST, DESCRIBE_MAIN, DescribeValue([], [], END, 1, 20)))
    assert {"TypeComposite", "TypeArray", "LocalVariable", "Declare"} <= set(declared)
    assert debug_words(after(LATEST, DESCRIBE_MAIN, DescribeValue([], [], END, 1, 24)))[-1] == "Value"
    assert outcome(LATEST, DESCRIBE_MAIN, DescribeValue([], [], END, 1, 25)) == INAPPLICABLE


@pytest.mark.parametrize("name", ["traced_hailstones_ssa.frag.spv", "league_table.comp.spv", "matrix_walk.comp.spv"])
def test_descriptions_outlive_steps_that_move_code_and_the_loss_of_any_step(name):
    reference, kinds = bundled(name), ["describe_value", "describe_scope", "inline_function", "split_block", "add_line"]
    variant = generate_unchecked(reference, 0, Recipe(Freedom(version=SPIRV_1_6), kinds, steps=120))
    whole = replay(reference, variant.steps).state
    assert whole.complaint() is None
    assert debug_words(whole).count("CompilationUnit") == 1
    assert replay(reference, variant.steps[::2]).state.complaint() is None
