import pytest

from spvmorph.ir.grammar import op
from spvmorph.transforms.facts.file import DataDescriptor, FactConstantUniform, FactDataSynonym, FactIdIsIrrelevant
from spvmorph.transforms.facts.uniforms import UniformElement
from spvmorph.transforms.kinds.operands.add_image_sample_unused_components import AddImageSampleUnusedComponents
from spvmorph.transforms.kinds.operands.replace_constant_with_uniform import ReplaceConstantWithUniform
from spvmorph.transforms.kinds.operands.replace_id_with_synonym import ReplaceIdWithSynonym
from spvmorph.transforms.kinds.operands.replace_irrelevant import ReplaceIrrelevantId, ReplaceOpphiIdFromDeadPredecessor
from spvmorph.transforms.replay import APPLIED, DEFECTIVE, HAZARDOUS, INAPPLICABLE
from spvmorph.transforms.vocabulary.replaceable import is_free
from spvmorph.transforms.vocabulary.sites import Site, Use
from tests.kinds.storage import BARRIER, DEAD, LOCAL, START, with_storage
from tests.support import ENTRY, FALSE, ONE, TRUE, TWO, ZERO, after, assert_holds, module, outcome

ELEMENT = UniformElement(0, 1, [0])
DESCRIPTOR_ARRAY = {
    "declarations": "%90 = OpTypeArray %120 %12 | %91 = OpTypePointer Uniform %90 | %92 = OpVariable %91 Uniform",
    "decorations": "OpDecorate %92 DescriptorSet 0 | OpDecorate %92 Binding 9",
}
TEXTURE = {
    "declarations": """%80 = OpTypeImage %8 2D 0 0 0 1 Unknown | %81 = OpTypeSampledImage %80
        %82 = OpTypePointer UniformConstant %81 | %83 = OpVariable %82 UniformConstant
        %84 = OpTypeVector %8 2 | %85 = OpTypeVector %8 4 | %86 = OpTypeVector %6 2
        %87 = OpConstantComposite %84 %132 %132 | %88 = OpConstantComposite %86 %11 %11\n""",
    "decorations": "OpDecorate %83 DescriptorSet 0 | OpDecorate %83 Binding 8",
}
SAMPLE = "%39 = OpLoad %81 %83 | %40 = OpImageSampleExplicitLod %85 %39 %87 Lod"


def equal(first, second):
    return FactDataSynonym(DataDescriptor(first, []), DataDescriptor(second, []))


def use_in(reference, user, position):
    """`user` is a result id, or the opcode of the first such instruction after `START`, negated."""
    state = after(reference)
    return Use.of(state.defs[user] if user > 0 else Site(START, -user, 0).get(state.module), position)


@pytest.mark.parametrize(
    ("code", "free"),
    [
        ("%40 = OpIMul %6 %11 %12", [0, 1]),
        ("%40 = OpAccessChain %107 %106 %11", [0]),
        ("%40 = OpAccessChain %100 %112 %11", [0, 1]),
        ("%40 = OpAtomicIAdd %6 %103 %12 %10 %11", [0, 3]),
        ("%40 = OpAtomicCompareExchange %6 %103 %12 %10 %10 %11 %12", [0, 4, 5]),
        ("%40 = OpExtInst %8 %1 Frexp %132 %20", [2]),
        ("%40 = OpGroupNonUniformIAdd %6 %89 ClusteredReduce %11 %78", []),
        (SAMPLE + " %132", [0, 1, 3]),
        (SAMPLE + "|ConstOffset %132 %88", [0, 1]),
        ("%39 = OpLoad %81 %83 | %40 = OpImageGather %85 %39 %87 %11", []),
        ("%40 = OpExtInst %3 %79 1 %11", []),
        ("OpStore %20 %11", [0, 1]),
        (BARRIER, []),
    ],
)
def test_only_operands_known_to_take_any_value_are_free(code, free):
    reference = with_storage(
        code,
        capabilities="""OpCapability GroupNonUniformClustered | OpExtension "SPV_KHR_non_semantic_info"
            %79 = OpExtInstImport "NonSemantic.Notes" """,
        declarations=TEXTURE["declarations"] + "%89 = OpConstant %7 3 | %78 = OpConstant %7 2",
        decorations=TEXTURE["decorations"],
    )
    state = after(reference)
    inst = state.module.blocks[ENTRY].insts[-3]
    assert [at for at in inst.refs if is_free(state, inst, at)] == free


def synonym_outcome(code, user, position, new=39, **parts):
    """Of putting %39, a copy of 1, or `new` in place of an operand that is equal to it."""
    code = f"%39 = OpCopyObject %6 %11 | {code}"
    use = use_in(with_storage(code, **parts), user, position)
    return outcome(with_storage(code, facts=[equal(use.value, new)], **parts), ReplaceIdWithSynonym(use, new))


def test_a_synonym_replaces_one_use():
    reference = with_storage("%39 = OpCopyObject %6 %11 | %40 = OpIMul %6 %11 %11", facts=[equal(ONE, 39)])
    step = ReplaceIdWithSynonym(use_in(reference, 40, 1), 39)
    assert_holds(after(reference, step), "%40 = OpIMul %6 %11 %39")
    for refused in [{"synonym_id": TWO}, {"synonym_id": 999}, {"use": use_in(reference, START, 0)}]:
        assert outcome(reference, step.replace(**refused)) == INAPPLICABLE
    assert outcome(reference, step.replace(use=use_in(reference, 39, 0))) == INAPPLICABLE


def test_a_synonym_that_has_left_the_module_is_not_used():
    """SPIRV-Tools #3888."""
    reference = with_storage("%39 = OpCopyObject %6 %11 | %40 = OpNot %6 %11", facts=[equal(ONE, 39)])
    step, state = ReplaceIdWithSynonym(use_in(reference, 40, 0), 39), after(reference)
    assert step.applies(state)
    state.module.remove(state.defs[39])
    assert not step.applies(state)


def test_a_synonym_of_the_other_sign_fits_only_where_sign_is_ignored():
    unsigned = {"new": 90, "declarations": "%90 = OpConstant %7 1"}
    assert synonym_outcome("%40 = OpSLessThan %5 %11 %12", 40, 0, **unsigned) == APPLIED
    assert synonym_outcome("%40 = OpAccessChain %100 %112 %11", 40, 1, **unsigned) == APPLIED
    assert synonym_outcome("OpStore %20 %11", -op.Store, 1, **unsigned) == INAPPLICABLE


def test_constants_that_must_stay_constants_do():
    assert synonym_outcome("%40 = OpAccessChain %107 %106 %11", 40, 1) == INAPPLICABLE
    assert synonym_outcome("%40 = OpAtomicIAdd %6 %30 %11 %10 %12", 40, 1) == INAPPLICABLE
    assert synonym_outcome("OpMemoryBarrier %11 %130", -op.MemoryBarrier, 0) == DEFECTIVE
    offset = f"%38 = OpCopyObject %86 %88 | {SAMPLE.replace('%39', '%37')}|ConstOffset %132 %88"
    assert synonym_outcome(offset, 40, 4, new=38, **TEXTURE) == DEFECTIVE
    assert synonym_outcome("%40 = OpAccessChain %121 %92 %11", 40, 1, **DESCRIPTOR_ARRAY) == HAZARDOUS
    assert synonym_outcome("", LOCAL, 1, new=90, declarations="%90 = OpConstant %6 1") == APPLIED


def test_a_synonym_must_not_lose_precision_or_non_uniformity():
    """SPIRV-Tools #4370."""
    assert synonym_outcome("%40 = OpNot %6 %11", 40, 0, decorations="OpDecorate %39 RelaxedPrecision") == HAZARDOUS
    marked = {
        "capabilities": 'OpCapability ShaderNonUniform | OpExtension "SPV_EXT_descriptor_indexing"',
        "decorations": "OpDecorate %39 NonUniform",
    }
    assert synonym_outcome("%40 = OpNot %6 %39", 40, 0, new=ONE, **marked) == HAZARDOUS


def irrelevant_outcome(code, user, position, new=START, **parts):
    """Of putting `new` in place of %90, an irrelevant 1, or of %91, an irrelevant true."""
    reference = with_storage(
        code,
        declarations="%90 = OpConstant %6 1 | %91 = OpConstantTrue %5",
        facts=[FactIdIsIrrelevant(90), FactIdIsIrrelevant(91)],
        **parts,
    )
    return outcome(reference, ReplaceIrrelevantId(use_in(reference, user, position), new))


def test_an_irrelevant_id_gives_way_to_any_defined_value():
    reference = with_storage(dead="%40 = OpNot %6 %11 | %41 = OpSDiv %6 %11 %40")
    assert_holds(after(reference, ReplaceIrrelevantId(use_in(reference, 41, 1), 133)), "%41 = OpSDiv %6 %11 %133")
    for new, expected in [(START, APPLIED), (133, HAZARDOUS), (TRUE, INAPPLICABLE), (999, INAPPLICABLE)]:
        assert irrelevant_outcome("OpStore %20 %90", -op.Store, 1, new) == expected
    assert irrelevant_outcome("OpStore %20 %11", -op.Store, 1) == INAPPLICABLE
    assert irrelevant_outcome("%40 = OpNot %6 %90 | %41 = OpNot %6 %11", 40, 0, 41) == INAPPLICABLE
    for new, expected in [(TWO, APPLIED), (133, INAPPLICABLE)]:
        assert irrelevant_outcome("", 40, 1, new, variables="%40 = OpVariable %9 Function %90") == expected


def test_an_irrelevant_id_must_not_steer_a_division_an_address_or_a_barrier():
    assert irrelevant_outcome("%40 = OpSDiv %6 %12 %90", 40, 1, ZERO) == HAZARDOUS
    assert irrelevant_outcome("%40 = OpAccessChain %100 %112 %90", 40, 1) == INAPPLICABLE
    assert irrelevant_outcome("%40 = OpSelect %6 %13 %10 %90 | %41 = OpAccessChain %100 %112 %40", 40, 2) == HAZARDOUS
    branch = "%40 = OpIEqual %5 %33 %11 | OpSelectionMerge %42 None | OpBranchConditional %91 %41 %41\n"
    for inside, new, expected in [("", 40, APPLIED), (BARRIER, 40, HAZARDOUS), (BARRIER, FALSE, APPLIED)]:
        code = f"{branch}%41 = OpLabel | {inside}\nOpBranch %42 | %42 = OpLabel"
        assert irrelevant_outcome(code, -op.BranchConditional, 0, new) == expected


def test_a_phi_takes_anything_from_a_dead_block():
    reference = with_storage(dead="%41 = OpNot %6 %11", end="%40 = OpPhi %6 %10 %15 %11 %34 | %42 = OpNot %6 %40")
    assert_holds(after(reference, ReplaceOpphiIdFromDeadPredecessor(40, DEAD, 41)), "%40 = OpPhi %6 %10 %15 %41 %34")
    for fields in [(40, ENTRY, TWO), (40, DEAD, TRUE), (40, DEAD, 42), (42, DEAD, TWO), (40, 999, TWO)]:
        assert outcome(reference, ReplaceOpphiIdFromDeadPredecessor(*fields)) == INAPPLICABLE


def from_uniform(code="", user=40, position=0, value=1, **parts):
    reference = with_storage(code, facts=[FactConstantUniform(ELEMENT, [value])], **parts)
    return reference, ReplaceConstantWithUniform(use_in(reference, user, position), ELEMENT, 200, 201)


def test_a_constant_comes_from_the_uniform_that_holds_it():
    fetch = "%200 = OpAccessChain %123 %122 %10 | %201 = OpLoad %6 %200"
    assert_holds(after(*from_uniform("%40 = OpNot %6 %11")), f"{fetch} | %40 = OpNot %6 %201")
    state = after(*from_uniform(end="%40 = OpPhi %6 %11 %15 %12 %34"))
    assert_holds(state, f"{fetch} | OpSelectionMerge %35 None", "%40 = OpPhi %6 %201 %15 %12 %34")


def test_where_a_uniform_may_not_stand():
    reference, step = from_uniform("%40 = OpNot %6 %11")
    assert outcome(reference, step.replace(element=UniformElement(0, 1, [1]))) == INAPPLICABLE
    assert outcome(*from_uniform("%40 = OpNot %6 %12")) == INAPPLICABLE
    assert outcome(*from_uniform(user=LOCAL, position=1)) == INAPPLICABLE
    assert outcome(*from_uniform("%40 = OpAccessChain %107 %106 %11", position=1)) == DEFECTIVE
    switch = "OpSelectionMerge %41 None | OpSwitch %11 %41 | %41 = OpLabel"
    assert outcome(*from_uniform(switch, -op.Switch)) == DEFECTIVE
    assert outcome(*from_uniform("%40 = OpAccessChain %121 %92 %11", position=1, **DESCRIPTOR_ARRAY)) == HAZARDOUS


def test_a_relaxed_uniform_serves_only_for_small_values():
    relaxed = {"decorations": "OpMemberDecorate %120 0 RelaxedPrecision", "declarations": "%90 = OpConstant %6 70000"}
    assert outcome(*from_uniform("%40 = OpNot %6 %11", **relaxed)) == APPLIED
    assert outcome(*from_uniform("%40 = OpNot %6 %90", value=70000, **relaxed)) == HAZARDOUS


@pytest.mark.parametrize(("interface", "expected"), [("%22", APPLIED), ("", DEFECTIVE)])
def test_a_uniform_must_be_in_the_interface(interface, expected):
    """SPIRV-Tools #3392."""
    reference = module(
        "%40 = OpNot %6 %11 | OpReturn",
        declarations="""%20 = OpTypeStruct %6 | %21 = OpTypePointer Uniform %20 | %22 = OpVariable %21 Uniform
            %23 = OpTypePointer Uniform %6""",
        decorations="""OpDecorate %20 Block | OpMemberDecorate %20 0 Offset 0
            OpDecorate %22 DescriptorSet 0 | OpDecorate %22 Binding 1""",
        facts=[FactConstantUniform(ELEMENT, [1])],
        environment="vulkan1.2",
        interface=interface,
    )
    assert outcome(reference, ReplaceConstantWithUniform(use_in(reference, 40, 0), ELEMENT, 200, 201)) == expected


def test_a_coordinate_gains_unused_lanes():
    reference = with_storage(
        f"""%41 = OpCompositeConstruct %85 %87 %132 %132 | %42 = OpCompositeConstruct %85 %132 %87 %132
        {SAMPLE} %132 | %43 = OpCompositeConstruct %85 %87 %87""",
        **TEXTURE,
    )
    step = AddImageSampleUnusedComponents(41, Site(40, op.ImageSampleExplicitLod, 0))
    assert_holds(after(reference, step), "%40 = OpImageSampleExplicitLod %85 %39 %41 Lod %132")
    assert outcome(reference, step, step) == INAPPLICABLE
    assert outcome(reference, step.replace(wider_id=42)) == INAPPLICABLE
    assert outcome(reference, step.replace(sample=Site(39, op.Load, 0))) == INAPPLICABLE
    assert outcome(reference, step.replace(wider_id=43)) == DEFECTIVE
