"""Subgroup operations that are identities."""

import pytest

from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.ir.grammar import op
from spvmorph.transforms.builder import Freedom
from spvmorph.transforms.kinds.declarations.requirement_kinds import ADDABLE
from spvmorph.transforms.kinds.subgroups.identities import AgreeOnConstant, ReduceClusterOfOne, ShuffleFromSelf
from spvmorph.transforms.replay import APPLIED, INAPPLICABLE
from spvmorph.transforms.vocabulary.rules import SPIRV_1_3
from spvmorph.transforms.vocabulary.sites import Site, Use
from testbed.meaning import meaning_fault
from tests.support import ONE, after, assert_holds, bundled, listing, module, outcome

ALL = " | ".join(f"OpCapability GroupNonUniform{name}" for name in ["Shuffle", "Clustered", "Arithmetic", "Ballot"])
BODY = "%20 = OpIAdd %6 %11 %12 | %21 = OpISub %6 %20 %11 | OpReturn"
COMPUTED, CONSTANT = Use(20, Site(21, op.ISub, 0), 0), Use(ONE, Site(21, op.ISub, 0), 1)
IDS = [40, 41, 42, 43], [50, 51, 52, 53]


def shader(**parts):
    return module(BODY, **{"capabilities": ALL} | parts)


def test_a_shuffle_by_xor_with_zero():
    assert_holds(
        after(shader(), ShuffleFromSelf(*IDS, COMPUTED, op.GroupNonUniformShuffleXor)),
        "%50 = OpConstant %7 3 | %51 = OpConstant %7 0",
        "%40 = OpCopyObject %7 %51 | %41 = OpGroupNonUniformShuffleXor %6 %50 %20 %40 | %21 = OpISub %6 %41 %11",
    )


def test_a_shuffle_by_id_declares_the_built_in_once():
    first = ShuffleFromSelf(*IDS, COMPUTED, op.GroupNonUniformShuffle)
    state = after(shader(), first, ShuffleFromSelf([], [], CONSTANT, op.GroupNonUniformShuffle))
    assert_holds(state, 'OpEntryPoint GLCompute %2 "main" %52', "%41 = OpGroupNonUniformShuffle %6 %50 %20 %40")
    assert sum("SubgroupLocalInvocationId" in line for line in listing(state)) == 1


def test_a_helper_invocation_keeps_its_own_value():
    assert_holds(
        after(shader(fragment=True), ReduceClusterOfOne(*IDS, COMPUTED, op.GroupNonUniformIMul)),
        "OpDecorate %53 BuiltIn HelperInvocation",
        "%40 = OpGroupNonUniformIMul %6 %50 ClusteredReduce %20 %51 | %41 = OpLoad %5 %53",
        "%42 = OpSelect %6 %41 %20 %40 | %21 = OpISub %6 %42 %11",
    )


@pytest.mark.parametrize(
    ("use", "opcode", "expected"),
    [
        (CONSTANT, op.GroupNonUniformSMax, APPLIED),
        (CONSTANT, op.GroupNonUniformBroadcastFirst, APPLIED),
        (COMPUTED, op.GroupNonUniformSMax, INAPPLICABLE),
        (CONSTANT, op.GroupNonUniformIAdd, INAPPLICABLE),
        (CONSTANT, op.GroupNonUniformUMax, INAPPLICABLE),
        (CONSTANT, op.GroupNonUniformAll, INAPPLICABLE),
    ],
)
def test_only_a_constant_is_agreed_on_and_only_by_an_operation_that_does_not_count(use, opcode, expected):
    assert outcome(shader(), AgreeOnConstant(*IDS, use, opcode, True)) == expected


def test_refusals():
    step = ShuffleFromSelf(*IDS, COMPUTED, op.GroupNonUniformShuffleXor)
    assert outcome(shader(capabilities="OpCapability GroupNonUniformVote"), step) == INAPPLICABLE
    demoting = shader(
        fragment=True, environment="vulkan1.3", capabilities=f"{ALL} | OpCapability DemoteToHelperInvocation"
    )
    assert outcome(demoting, step) == INAPPLICABLE
    wide = module(
        "%21 = OpISub %22 %20 %20 | OpReturn",
        capabilities=f"{ALL} | OpCapability Int64",
        declarations="%22 = OpTypeInt 64 0 | %20 = OpConstant %22 1",
    )
    assert outcome(wide, step) == INAPPLICABLE


@pytest.mark.parametrize("name", ["token_scanner_ssa.comp.spv", "long_roots.comp.spv", "textured.frag.spv"])
def test_results_are_kept_under_divergence(name):
    kinds = ["shuffle_from_self", "reduce_cluster_of_one", "agree_on_constant"]
    recipe = Recipe(Freedom(capabilities=frozenset(ADDABLE), version=SPIRV_1_3), kinds, steps=60)
    variant = generate_unchecked(bundled(name), 1, recipe)
    assert {step.kind for step in variant.steps} >= set(kinds)
    assert bundled(name).shader.validator.complaint(variant.binary) is None
    assert meaning_fault(bundled(name), variant.binary) is None
