import pytest

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.transforms.facts.file import FactIdIsIrrelevant, FactPointeeValueIsIrrelevant
from spvmorph.transforms.kinds.memory.access_chain import AccessChain, ClampIds
from spvmorph.transforms.kinds.memory.add_copy_memory import AddCopyMemory
from spvmorph.transforms.kinds.memory.load_store import Load, Store
from spvmorph.transforms.kinds.memory.mutate_pointer import MutatePointer
from spvmorph.transforms.replay import APPLIED, DEFECTIVE, HAZARDOUS, INAPPLICABLE
from spvmorph.transforms.vocabulary.definedness import holds_defined, is_defined, undefined_source
from spvmorph.transforms.vocabulary.sites import Site
from tests.kinds.storage import (
    ARRAY,
    AT_END,
    BUFFER,
    IN_DEAD,
    IN_ENTRY,
    LOCAL,
    OLD_BUFFER,
    PRIVATE,
    SHARED,
    START,
    UNIFORM,
    UNSET,
    with_storage,
)
from tests.support import ENTRY, ONE, TRUE, TWO, ZERO, after, assembled, assert_holds, module, outcome

INVOCATION, UNDEF = 131, 133
RETURN = Site(ENTRY, op.Return, 0)
CLAMP = [ClampIds(201, 202)]


def load(pointer, site=AT_END):
    return Load(200, pointer, False, 0, 0, site)


def store(pointer, value=ONE, site=AT_END):
    return Store(pointer, False, 0, 0, value, site)


def test_load():
    assert_holds(after(with_storage(), load(PRIVATE)), "%35 = OpLabel | %200 = OpLoad %6 %101 | OpReturn")
    for refused in [load(ONE), load(999), load(9), load(BUFFER, Site(LOCAL, op.Variable, 0))]:
        assert outcome(with_storage(), refused) == INAPPLICABLE
    assert outcome(with_storage(), load(UNIFORM, Site(BUFFER, op.AccessChain, 0))) == INAPPLICABLE


@pytest.mark.parametrize("pointer", [SHARED, BUFFER, OLD_BUFFER])
def test_a_live_read_of_shared_memory_may_race(pointer):
    assert outcome(with_storage(), load(pointer)) == HAZARDOUS
    assert outcome(with_storage(), load(pointer, IN_DEAD)) == APPLIED


def test_memory_that_nobody_writes_may_be_read():
    assert outcome(with_storage(), load(UNIFORM)) == APPLIED
    assert outcome(with_storage(decorations="OpMemberDecorate %104 0 NonWritable"), load(BUFFER)) == APPLIED
    assert outcome(with_storage(decorations="OpMemberDecorate %104 1 NonWritable"), load(BUFFER)) == HAZARDOUS
    assert outcome(with_storage(decorations="OpDecorate %106 NonReadable"), load(BUFFER, IN_DEAD)) == HAZARDOUS


def test_an_atomic_needs_constant_operands_and_memory_that_allows_it():
    atomic = Load(200, OLD_BUFFER, True, INVOCATION, ZERO, IN_DEAD)
    assert_holds(after(with_storage(), atomic), "%34 = OpLabel | %200 = OpAtomicLoad %6 %32 %131 %10")
    for refused in [{"scope": TWO}, {"semantics": ONE}, {"scope": START}, {"semantics": 999}, {"scope": 6}]:
        assert outcome(with_storage(), atomic.replace(**refused)) == INAPPLICABLE
    assert outcome(with_storage(), atomic.replace(pointer_id=PRIVATE)) == DEFECTIVE
    assert outcome(with_storage(), Store(PRIVATE, True, INVOCATION, ZERO, ONE, IN_DEAD)) == DEFECTIVE


def test_an_atomic_store_where_the_environment_allows_one():
    reference = with_storage(declarations="%90 = OpConstant %6 256", environment="spv1.3")
    assert_holds(after(reference, Store(SHARED, True, INVOCATION, 90, ONE, IN_DEAD)), "OpAtomicStore %103 %131 %90 %11")


def test_a_variable_must_be_in_the_interface_and_in_use():
    """SPIRV-Tools #3392 and #4155."""
    private = "%20 = OpTypePointer Private %6 | %21 = OpVariable %20 Private %11"
    assert outcome(module(declarations=private, environment="vulkan1.2"), load(21, RETURN)) == DEFECTIVE
    assert outcome(module(declarations=private, environment="vulkan1.2", interface="%21"), load(21, RETURN)) == APPLIED
    unused = with_storage(
        declarations="%90 = OpVariable %121 Uniform",
        decorations="OpDecorate %90 DescriptorSet 0 | OpDecorate %90 Binding 9",
    )
    assert outcome(unused, load(90, IN_DEAD)) == HAZARDOUS


def test_store_needs_a_dead_block_or_an_irrelevant_pointee():
    assert outcome(with_storage(), store(LOCAL)) == INAPPLICABLE
    assert_holds(after(with_storage(), store(BUFFER, site=IN_DEAD)), "%34 = OpLabel | OpStore %30 %11 | OpBranch %35")
    reference = with_storage(facts=[FactPointeeValueIsIrrelevant(LOCAL), FactPointeeValueIsIrrelevant(SHARED)])
    assert_holds(after(reference, store(LOCAL, START)), "%35 = OpLabel | OpStore %20 %33 | OpReturn")
    assert outcome(reference, store(SHARED)) == HAZARDOUS
    assert outcome(reference, store(LOCAL, UNDEF)) == HAZARDOUS
    assert outcome(reference, store(LOCAL, UNDEF, IN_DEAD)) == APPLIED
    for refused in [store(LOCAL, TRUE), store(UNIFORM, site=IN_DEAD), store(LOCAL, START, Site(START, op.IAdd, 0))]:
        assert outcome(reference, refused) == INAPPLICABLE


def test_even_a_dead_store_must_not_write_a_built_in_or_read_only_memory():
    read_only = with_storage(decorations="OpMemberDecorate %104 0 NonWritable")
    assert outcome(read_only, store(BUFFER, site=IN_DEAD)) == HAZARDOUS
    output = module(
        "%23 = OpLoad %6 %21 | OpReturn",
        fragment=True,
        capabilities="OpCapability Geometry",
        declarations="%24 = OpTypeArray %6 %11 | %25 = OpTypePointer Output %24 | %26 = OpVariable %25 Output\n"
        "%20 = OpTypePointer Private %6 | %21 = OpVariable %20 Private | %27 = OpConstantNull %24",
        decorations="OpDecorate %26 BuiltIn SampleMask",
        interface="%26",
    )
    state = after(output)
    state.facts.mark_dead(ENTRY)
    assert "built-in" in store(26, 27, RETURN).hazard(state)


def test_access_chain_clamps_an_array_index_and_keeps_irrelevance():
    reference = with_storage(facts=[FactPointeeValueIsIrrelevant(ARRAY)])
    state = after(reference, AccessChain(200, ARRAY, [START], AT_END, CLAMP))
    assert_holds(
        state,
        "%201 = OpULessThanEqual %5 %33 %11 | %202 = OpSelect %6 %201 %33 %11 | %200 = OpAccessChain %100 %112 %202",
    )
    assert 200 in state.facts.irrelevant_pointees
    state = after(reference, AccessChain(200, 106, [ONE], AT_END, []))
    assert_holds(state, "%35 = OpLabel | %200 = OpAccessChain %107 %106 %11")
    assert 200 not in state.facts.irrelevant_pointees


@pytest.mark.parametrize(
    ("pointer", "indices", "clamps"),
    [
        (106, [START], []),
        (106, [TWO], []),
        (106, [UNDEF], []),
        (106, [ZERO, ZERO], CLAMP),
        (122, [ONE], []),
        (ARRAY, [TRUE], CLAMP),
        (ARRAY, [6], CLAMP),
        (ARRAY, [999], CLAMP),
        (ARRAY, [ONE], []),
        (ARRAY, [ONE], [ClampIds(200, 201)]),
        (ARRAY, [ONE], [ClampIds(201, 0)]),
        (ONE, [], []),
    ],
)
def test_access_chain_declines(pointer, indices, clamps):
    """SPIRV-Tools #3866: an id that is not a constant is no cause to crash."""
    assert outcome(with_storage(), AccessChain(200, pointer, indices, AT_END, clamps)) == INAPPLICABLE


def test_a_clamp_must_rest_on_firm_defined_available_values():
    def chain(index, site=AT_END):
        return AccessChain(200, ARRAY, [index], site, CLAMP)

    assert outcome(with_storage(), chain(START, Site(START, op.IAdd, 0))) == DEFECTIVE
    for irrelevant in (ONE, START):
        assert outcome(with_storage(facts=[FactIdIsIrrelevant(irrelevant)]), chain(START)) == HAZARDOUS
        assert outcome(with_storage(facts=[FactIdIsIrrelevant(irrelevant)]), chain(START, IN_DEAD)) == APPLIED
    assert outcome(with_storage("%40 = OpLoad %6 %22 | %41 = OpNot %6 %40"), chain(41)) == HAZARDOUS
    assert outcome(with_storage("OpStore %22 %11 | %40 = OpLoad %6 %22 | %41 = OpNot %6 %40"), chain(41)) == APPLIED


def test_an_array_of_descriptors_is_not_indexed():
    reference = with_storage(
        "%40 = OpAccessChain %121 %92 %10",
        declarations="%90 = OpTypeArray %120 %12 | %91 = OpTypePointer Uniform %90 | %92 = OpVariable %91 Uniform",
        decorations="OpDecorate %92 DescriptorSet 0 | OpDecorate %92 Binding 9",
    )
    assert outcome(reference, AccessChain(200, 92, [ZERO], IN_DEAD, CLAMP)) == HAZARDOUS


def test_add_copy_memory():
    copy = AddCopyMemory(AT_END, 200, UNIFORM, StorageClass.Function, ZERO)
    state = after(with_storage(), copy)
    assert_holds(state, "%15 = OpLabel | %200 = OpVariable %9 Function %10", "OpCopyMemory %200 %31 | OpReturn")
    assert 200 in state.facts.irrelevant_pointees
    for changes, expected in [
        ({"source_id": SHARED}, HAZARDOUS),
        ({"source_id": UNSET}, HAZARDOUS),
        ({"initializer_id": START}, DEFECTIVE),
        ({"initializer_id": TRUE}, INAPPLICABLE),
        ({"storage_class": StorageClass.Workgroup}, INAPPLICABLE),
        ({"source_id": 106}, INAPPLICABLE),
    ]:
        assert outcome(with_storage(), copy.replace(**changes)) == expected


def test_a_private_copy_joins_the_interface():
    """SPIRV-Tools #3392."""
    reference = module(
        "%21 = OpVariable %9 Function %11 | OpReturn",
        declarations="%20 = OpTypePointer Private %6",
        environment="vulkan1.2",
    )
    state = after(reference, AddCopyMemory(RETURN, 200, 21, StorageClass.Private, ZERO))
    assert_holds(state, 'OpEntryPoint GLCompute %2 "main" %200', "%200 = OpVariable %20 Private %10")


def test_mutate_pointer():
    reference = with_storage(declarations="%90 = OpConstant %6 0", facts=[FactIdIsIrrelevant(90)])
    state = after(reference, MutatePointer(PRIVATE, 200, AT_END))
    assert_holds(state, "%200 = OpLoad %6 %101 | OpStore %101 %90 | OpStore %101 %200 | OpReturn")
    assert outcome(reference, MutatePointer(SHARED, 200, AT_END)) == HAZARDOUS
    assert outcome(reference, MutatePointer(SHARED, 200, IN_DEAD)) == APPLIED
    assert outcome(reference, MutatePointer(BUFFER, 200, IN_DEAD)) == INAPPLICABLE
    assert outcome(with_storage(), MutatePointer(PRIVATE, 200, IN_ENTRY)) == INAPPLICABLE


@pytest.mark.parametrize(
    ("code", "dead", "defined", "source"),
    [
        ("%40 = OpLoad %6 %20", "", True, 0),
        ("%40 = OpLoad %6 %31", "", True, 0),
        ("%40 = OpLoad %6 %22", "", False, 40),
        ("%40 = OpLoad %6 %22 | OpStore %22 %11", "", False, 40),
        ("OpStore %22 %33 | %40 = OpLoad %6 %22", "", True, 0),
        ("OpCopyMemory %20 %22 | %40 = OpLoad %6 %20", "", False, 0),
        ("OpStore %20 %133 | %40 = OpLoad %6 %20", "", False, 133),
        ("%40 = OpLoad %6 %20", "OpStore %20 %133", True, 0),
        ("%40 = OpLoad %6 %103", "", False, 0),
        ("%40 = OpIAdd %6 %33 %133", "", False, 133),
        ("%40 = OpShiftLeftLogical %6 %11 %131", "", True, 0),
        ("%40 = OpShiftLeftLogical %6 %11 %130", "", False, 0),
        ("%41 = OpCompositeConstruct %90 %11 %11 | %40 = OpVectorShuffle %90 %41 %41 0 3", "", True, 0),
        ("%41 = OpCompositeConstruct %90 %11 %11 | %40 = OpVectorShuffle %90 %41 %41 0 4294967295", "", False, 40),
        ("%40 = OpConvertFToS %6 %132", "", False, 0),
        ("%41 = OpAccessChain %100 %112 %10 | OpStore %41 %11 | %40 = OpLoad %6 %41", "", True, 0),
        ("%41 = OpAccessChain %100 %112 %10 | OpStore %41 %11 | %40 = OpLoad %110 %112", "", False, 40),
    ],
)
def test_which_values_are_surely_defined(code, dead, defined, source):
    state = after(with_storage(code, dead=dead, declarations="%90 = OpTypeVector %6 2"))
    assert is_defined(state, state.defs[40]) == defined
    assert undefined_source(state, 40) is state.defs.get(source)


def test_a_write_on_one_path_does_not_define_memory():
    state = after(with_storage(dead="OpStore %22 %11"))
    assert holds_defined(state, state.defs[UNSET], IN_DEAD.get(state.module))
    assert not holds_defined(state, state.defs[UNSET], AT_END.get(state.module))


def test_an_index_into_push_constants_must_be_uniform():
    reference = with_storage(
        "%40 = OpAccessChain %94 %93 %10",
        declarations="""%90 = OpTypeArray %6 %12 | %91 = OpTypeStruct %90 | %92 = OpTypePointer PushConstant %91
            %93 = OpVariable %92 PushConstant | %94 = OpTypePointer PushConstant %90
            %95 = OpTypePointer PushConstant %6""",
        decorations="OpDecorate %90 ArrayStride 4 | OpDecorate %91 Block | OpMemberDecorate %91 0 Offset 0",
    )
    assert outcome(reference, AccessChain(200, 40, [ONE], AT_END, CLAMP)) == APPLIED
    assert outcome(reference, AccessChain(200, 40, [START], AT_END, CLAMP)) == HAZARDOUS


def test_a_tessellation_shader_keeps_to_its_own_vertices():
    reference = assembled(
        """OpCapability Tessellation | OpMemoryModel Logical GLSL450
        OpEntryPoint TessellationControl %2 "main" %20 %21 | OpExecutionMode %2 OutputVertices 2
        OpDecorate %20 Location 0 | OpDecorate %21 Location 0
        %3 = OpTypeVoid | %4 = OpTypeFunction %3 | %5 = OpTypeBool | %6 = OpTypeInt 32 1
        %11 = OpConstant %6 1 | %12 = OpConstant %6 2 | %7 = OpTypeArray %6 %12
        %8 = OpTypePointer Input %7 | %9 = OpTypePointer Output %7 | %10 = OpTypePointer Input %6
        %20 = OpVariable %8 Input | %21 = OpVariable %9 Output
        %2 = OpFunction %3 None %4 | %15 = OpLabel | OpCopyMemory %21 %20 | OpReturn | OpFunctionEnd"""
    )
    assert outcome(reference, AccessChain(200, 20, [ONE], RETURN, CLAMP)) == HAZARDOUS
    assert outcome(reference, load(21, RETURN)) == HAZARDOUS


def test_a_constant_whose_operand_is_a_type_is_defined():
    state = module("%30 = OpIAdd %7 %40 %40 | OpReturn", declarations="%40 = OpSpecConstant %7 4").start()
    state.module.rewrite(state.defs[40], op.ConstantSizeOfEXT, [8])
    assert is_defined(state, state.defs[30])
