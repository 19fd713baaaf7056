"""Kinds that raise the version, add a capability, or bring storage buffers up to date."""

import pytest

from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.ir.binary import version_of
from spvmorph.ir.grammar.enums import Capability
from spvmorph.targets.needs import needs_of
from spvmorph.transforms.builder import Freedom
from spvmorph.transforms.kinds.declarations.requirement_kinds import AddCapability, RaiseVersion
from spvmorph.transforms.kinds.declarations.use_storage_buffer_class import UseStorageBufferClass
from spvmorph.transforms.replay import APPLIED, DEFECTIVE, HAZARDOUS, INAPPLICABLE
from spvmorph.transforms.vocabulary.rules import SPIRV_1_3, SPIRV_1_4, SPIRV_1_5, SPIRV_1_6
from testbed.meaning import meaning_fault
from tests.support import after, assert_holds, bundled, module, outcome

OLD_BUFFER = module(
    "%30 = OpAccessChain %23 %22 %10 | %31 = OpCopyObject %23 %30 | OpStore %31 %11 | OpReturn",
    decorations="""OpDecorate %20 BufferBlock | OpMemberDecorate %20 0 Offset 0
    OpDecorate %22 DescriptorSet 0 | OpDecorate %22 Binding 0""",
    declarations="""%20 = OpTypeStruct %6 | %21 = OpTypePointer Uniform %20 | %22 = OpVariable %21 Uniform
    %23 = OpTypePointer Uniform %6""",
)


def test_a_capability_is_added_once_and_only_if_it_is_harmless_and_of_this_version():
    assert_holds(after(module(), AddCapability(Capability.Int64)), "OpCapability Shader | OpCapability Int64")
    assert outcome(module(), *[AddCapability(Capability.Int64)] * 2) == INAPPLICABLE
    assert outcome(module(), AddCapability(Capability.Kernel)) == INAPPLICABLE
    assert outcome(module(environment="vulkan1.0"), AddCapability(Capability.GroupNonUniform)) == INAPPLICABLE


@pytest.mark.parametrize("version", [0, SPIRV_1_3, SPIRV_1_4 + 1, SPIRV_1_6 + 0x100])
def test_a_version_is_only_raised_to_a_later_one_that_exists(version):
    assert outcome(module(), RaiseVersion(version)) == INAPPLICABLE


def test_from_1_4_the_interface_lists_the_variables_in_use():
    state = after(OLD_BUFFER, UseStorageBufferClass([], [40, 41]), RaiseVersion(SPIRV_1_4))
    assert state.module.version == SPIRV_1_4
    assert_holds(state, 'OpEntryPoint GLCompute %2 "main" %22')


def test_a_form_that_the_version_retires_is_a_defect():
    twins = module("OpBranchConditional %13 %20 %20 | %20 = OpLabel | OpReturn")
    assert outcome(twins, RaiseVersion(SPIRV_1_5)) == APPLIED
    assert outcome(twins, RaiseVersion(SPIRV_1_6)) == DEFECTIVE
    assert outcome(OLD_BUFFER, RaiseVersion(SPIRV_1_4)) == DEFECTIVE


def test_1_6_is_a_hazard_to_subgroup_operations():
    assert outcome(module(capabilities="OpCapability GroupNonUniform"), RaiseVersion(SPIRV_1_6)) == HAZARDOUS


def test_a_buffer_block_becomes_a_block_with_every_pointer_into_it():
    assert_holds(
        after(OLD_BUFFER, UseStorageBufferClass([], [40, 41])),
        "OpDecorate %20 Block",
        "%40 = OpTypePointer StorageBuffer %20 | %22 = OpVariable %40 StorageBuffer",
        "%41 = OpTypePointer StorageBuffer %6",
        "%30 = OpAccessChain %41 %22 %10 | %31 = OpCopyObject %41 %30",
    )
    assert outcome(module(), UseStorageBufferClass([], [])) == INAPPLICABLE


def test_a_module_of_1_0_with_a_buffer_block_reaches_1_6_and_keeps_its_result():
    reference = bundled("long_roots.comp.spv")
    variant = generate_unchecked(reference, 0, Recipe(Freedom(version=SPIRV_1_6), only=["raise_version"]))
    assert (version_of(reference.shader.binary), version_of(variant.binary)) == (0x10000, SPIRV_1_6)
    assert reference.shader.validator.complaint(variant.binary) is None
    assert meaning_fault(reference, variant.binary) is None


@pytest.mark.parametrize("name", ["long_roots.comp.spv", "turtle_spiral.frag.spv"])
def test_a_variant_needs_no_more_than_its_reference_unless_allowed(name):
    reference = bundled(name)
    variant = generate_unchecked(reference, 0, Recipe(steps=800, all_passes=True))
    assert needs_of(variant.binary) == needs_of(reference.shader.binary)
