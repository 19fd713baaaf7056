"""Kinds that build on dead blocks."""

import pytest

from spvmorph.generate.job_facts import with_job_facts
from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.ir.grammar import op
from spvmorph.transforms.facts.file import FactBlockIsDead
from spvmorph.transforms.kinds.dead_code.guards import GuardByKnownCondition, SelectByKnownCondition
from spvmorph.transforms.kinds.dead_code.known import UntakenEdge
from spvmorph.transforms.kinds.dead_code.statements import PruneDeadBlock, RepeatInDeadBlock, SettleBranch
from spvmorph.transforms.replay import INAPPLICABLE
from spvmorph.transforms.vocabulary.sites import Site, Use
from testbed.meaning import meaning_fault, settled
from tests.support import ENTRY, FALSE, ONE, TRUE, after, assert_holds, bundled, module, outcome

BODY = """
%20 = OpVariable %9 Function %11 | %21 = OpLoad %6 %20 | %22 = OpSLessThan %5 %21 %10 | OpStore %20 %21
OpSelectionMerge %24 None | {branch}
%23 = OpLabel | %25 = OpIMul %6 %21 %12 | %26 = OpIAdd %6 %21 %12 | OpStore %20 %26 | OpBranch %24
%24 = OpLabel | %27 = OpPhi %6 %21 %15 %25 %23 | %28 = OpLogicalOr %5 %13 %14 | OpStore %20 %11 | OpReturn
"""
EDGE = UntakenEdge(ENTRY, 1)
LAST_STORE = Site(28, op.Store, 0)
STORED = Use(ONE, LAST_STORE, 1)


def shader(branch="OpBranchConditional %22 %23 %24", dead=(23,), **parts):
    return module(BODY.format(branch=branch), facts=[*map(FactBlockIsDead, dead)], **parts)


@pytest.mark.parametrize(
    ("truth", "code"),
    [
        (False, "%40 = OpSelect %6 %22 %50 %11 | OpStore %20 %40"),
        (True, "%40 = OpLogicalNot %5 %22 | %41 = OpSelect %6 %40 %11 %50 | OpStore %20 %41"),
    ],
)
def test_a_dead_true_arm_tells_that_the_condition_is_false(truth, code):
    assert_holds(after(shader(), SelectByKnownCondition([40, 41], [50], STORED, EDGE, truth)), code)


def test_boolean_constants_become_the_condition():
    uses = [Use(TRUE, Site(28, op.LogicalOr, 0), 0), Use(FALSE, Site(28, op.LogicalOr, 0), 1)]
    steps = [SelectByKnownCondition([40 + use.position], [], use, UntakenEdge(ENTRY, 2), True) for use in uses]
    state = after(shader("OpBranchConditional %22 %24 %23"), *steps)
    assert_holds(state, "%41 = OpLogicalNot %5 %22 | %28 = OpLogicalOr %5 %22 %41")


def test_a_dead_case_tells_that_the_selector_is_not_its_literal():
    wide = {"capabilities": "OpCapability Int64", "declarations": "%30 = OpTypeInt 64 0 | %31 = OpConstant %30 1"}
    step = SelectByKnownCondition([40, 41], [50, 51], STORED, UntakenEdge(ENTRY, 4), True)
    state = after(shader("OpSwitch %31 %24 4294967297 %23", **wide), step)
    assert_holds(state, "%50 = OpConstant %30 4294967297", "%40 = OpINotEqual %5 %31 %50")


@pytest.mark.parametrize(
    ("reference", "use", "edge"),
    [
        (shader(dead=()), STORED, EDGE),
        (shader(dead=(ENTRY, 23)), STORED, EDGE),
        (shader(), STORED, UntakenEdge(ENTRY, 2)),
        (shader(), STORED, UntakenEdge(ENTRY, 9)),
        (shader(), STORED, UntakenEdge(99, 1)),
        (shader(), Use(21, Site(22, op.Store, 0), 1), EDGE),
        (shader("OpSwitch %21 %23 1 %24"), STORED, EDGE),
    ],
    ids=["no fact", "dead source", "live target", "no operand", "no block", "before the branch", "default"],
)
def test_nothing_else_is_known(reference, use, edge):
    assert outcome(reference, SelectByKnownCondition([], [], use, edge, True)) == INAPPLICABLE


def test_a_guarded_store_has_a_dead_block_as_its_other_arm():
    state = after(shader(), GuardByKnownCondition([40, 41, 42], [], LAST_STORE, EDGE, False))
    assert_holds(
        state,
        """OpSelectionMerge %41 None | OpBranchConditional %22 %42 %40
        %40 = OpLabel | OpStore %20 %11 | OpBranch %41 | %42 = OpLabel | OpBranch %41 | %41 = OpLabel | OpReturn""",
    )
    assert list(state.facts.dead_blocks) == [23, 42]


def test_a_branch_is_settled_once():
    assert_holds(after(shader(), SettleBranch([], [], EDGE)), "OpBranchConditional %14 %23 %24")
    assert outcome(shader(), *[SettleBranch([], [], EDGE)] * 2) == INAPPLICABLE


def test_pruning_keeps_what_is_used_elsewhere_and_leaves_live_blocks():
    assert_holds(after(shader(), PruneDeadBlock(23)), "%23 = OpLabel | %25 = OpIMul %6 %21 %12 | OpBranch %24")
    assert outcome(shader(), PruneDeadBlock(24)) == INAPPLICABLE


def test_a_run_is_repeated_only_in_a_dead_block_that_it_dominates():
    step = RepeatInDeadBlock([40, 41], [], Site(20, op.Variable, 0), 6, Site(25, op.IMul, 0))
    copies = "%23 = OpLabel | %40 = OpLoad %6 %20 | %41 = OpSLessThan %5 %40 %10 | OpStore %20 %40"
    assert_holds(after(shader(), step), copies)
    assert outcome(shader(), step.replace(before=LAST_STORE)) == INAPPLICABLE
    assert outcome(shader(), step.replace(first=LAST_STORE)) == INAPPLICABLE


@pytest.mark.parametrize("seed", range(4))
def test_results_are_kept_under_a_jobs_profile(seed):
    plain = bundled("specialised_stencil.comp.spv")
    reference = with_job_facts(plain, *settled(plain))
    kinds = ["guard_by_known_condition", "settle_branch", "prune_dead_block", "flatten_conditional_branch"]
    variant = generate_unchecked(reference, seed, Recipe(only=kinds, steps=200))
    assert any(step.edge.source in plain.shader.module.blocks for step in variant.steps if hasattr(step, "edge"))
    assert reference.shader.validator.complaint(variant.binary) is None
    assert meaning_fault(reference, variant.binary) is None
