"""The kinds that change where values are kept."""

from itertools import product

import pytest

from spvmorph.generate.variant import Recipe, freedom_allowing, generate, generate_unchecked
from spvmorph.ir.binary import serialise
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.toolchain.assembly import disassemble
from spvmorph.toolchain.glsl import compile_glsl
from spvmorph.transforms.builder import Freedom
from spvmorph.transforms.facts.file import FactIdIsIrrelevant, FactPointeeValueIsIrrelevant
from spvmorph.transforms.kinds.declarations.requirement_kinds import ADDABLE
from spvmorph.transforms.kinds.memory import memory_round_trip as trip
from spvmorph.transforms.kinds.memory import pointers
from spvmorph.transforms.kinds.memory.chains import JoinAccessChains, RetypeIndex, SplitAccessChain
from spvmorph.transforms.kinds.memory.demotions import (
    CompositeThroughMemory,
    PhiToVariable,
    SelectThroughArray,
    ValueToVariable,
)
from spvmorph.transforms.kinds.memory.forward_load import ForwardLoad
from spvmorph.transforms.kinds.memory.gather_variables import GatherVariables
from spvmorph.transforms.kinds.memory.initialisers import AddInitialiser, InitialiserToStore, StoreToInitialiser
from spvmorph.transforms.kinds.memory.load_through_copy import LoadThroughCopy
from spvmorph.transforms.kinds.memory.memory_round_trip import MemoryRoundTrip
from spvmorph.transforms.kinds.memory.nests import Wrapping
from spvmorph.transforms.kinds.memory.pointers import AddressRoundTrip, VariablePointer
from spvmorph.transforms.kinds.memory.scratch import ARRAY, STRUCT, VECTOR_OR_MATRIX
from spvmorph.transforms.kinds.memory.shared_round_trip import SharedRoundTrip
from spvmorph.transforms.replay import APPLIED, HAZARDOUS, INAPPLICABLE, replay
from spvmorph.transforms.step import all_kinds
from spvmorph.transforms.vocabulary.sites import Site, Use
from testbed.meaning import meaning_fault, settled
from tests.kinds.storage import BARRIER, LOCAL, OTHER, PRIVATE, SHARED, UNSET, with_storage
from tests.support import after, assembled, assert_holds, bundled, listing, module, outcome

FUNCTION = StorageClass.Function

# Each of 8 invocations stores %40 in its own element of a buffer. Ids from 41 to 99 are free.
_KERNEL = """
OpCapability Shader | {capabilities}
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %1 "main" %12 {interface}
OpExecutionMode %1 LocalSize {size} 1 1
OpDecorate %12 BuiltIn GlobalInvocationId | OpDecorate %13 ArrayStride 4 | OpDecorate %14 Block
OpMemberDecorate %14 0 Offset 0 | OpDecorate %16 DescriptorSet 0 | OpDecorate %16 Binding 0 | {decorations}
%2 = OpTypeVoid | %3 = OpTypeFunction %2 | %4 = OpTypeInt 32 0 | %5 = OpTypeBool | %6 = OpTypeVector %4 3
%7 = OpConstant %4 0 | %8 = OpConstant %4 1 | %9 = OpConstant %4 2654435769 | %10 = OpConstant %4 3
%11 = OpTypePointer Input %6 | %12 = OpVariable %11 Input
%13 = OpTypeRuntimeArray %4 | %14 = OpTypeStruct %13 | %15 = OpTypePointer StorageBuffer %14
%16 = OpVariable %15 StorageBuffer | %17 = OpTypePointer StorageBuffer %4 | {declarations}
%1 = OpFunction %2 None %3 | %20 = OpLabel
%21 = OpLoad %6 %12 | %22 = OpCompositeExtract %4 %21 0 | %23 = OpIMul %4 %22 %9 | %24 = OpAccessChain %17 %16 %7 %7
{code}
%25 = OpAccessChain %17 %16 %7 %22 | OpStore %25 %40
OpReturn | OpFunctionEnd
"""
STORED_VALUE, STORE_POINTER = Use(40, Site(25, op.Store, 0), 1), Use(25, Site(25, op.Store, 0), 0)
# Two phis that swap on each of three turns.
SWAPPING_LOOP = """
OpBranch %41
%41 = OpLabel | %40 = OpPhi %4 %22 %20 %42 %41 | %42 = OpPhi %4 %23 %20 %40 %41 | %43 = OpPhi %4 %7 %20 %44 %41
%44 = OpIAdd %4 %43 %8 | %45 = OpULessThanEqual %5 %44 %10
OpLoopMerge %46 %41 None | OpBranchConditional %45 %41 %46 | %46 = OpLabel
"""


def kernel(code="%40 = OpIAdd %4 %23 %8", *, size=8, later=False, listed="", facts=(), **parts):
    """With `later`, it is SPIR-V 1.5."""
    blanks = dict.fromkeys(["capabilities", "decorations", "declarations"], "")
    text = _KERNEL.format(code=code, size=size, interface=f"%16 {listed}" * later, **blanks | parts)
    return assembled(text.replace("| \n", "\n"), "vulkan1.2" if later else "vulkan1.1", facts)


def kept(reference, *steps):
    """The state after steps that must keep the result."""
    state = after(reference, *steps)
    assert settled(reference)
    assert meaning_fault(reference, serialise(state.module)) is None, steps
    return state


def count(state, opcode):
    return len(state.module.by_opcode[opcode])


def round_trip(layers, write=trip.INTO_CLEARED, copies=(), reads_whole=False, steer=0):
    return MemoryRoundTrip([], [], STORED_VALUE, FUNCTION, layers, write, copies, reads_whole, steer)


NEST = [Wrapping(VECTOR_OR_MATRIX, 3, 2), Wrapping(ARRAY, 2, 1), Wrapping(STRUCT, 3, 1)]


def test_every_way_to_write_copy_and_read_a_nest_keeps_the_value():
    reference = kernel(later=True)
    for write, copy, (reads_whole, steer) in product(range(4), range(5), [(True, 0), (False, 0), (False, 23)]):
        if not (steer and write == trip.INSERTED):
            state = kept(reference, round_trip(NEST, write, [copy, trip.LOGICAL], reads_whole, steer))
            assert count(state, op.CopyLogical) == 1 + (copy == trip.LOGICAL)
            assert count(state, op.UMod) == 2 * bool(steer)


@pytest.mark.parametrize(
    "step",
    [
        round_trip([]),
        round_trip([Wrapping(ARRAY, 2, 2)]),
        round_trip([Wrapping(VECTOR_OR_MATRIX, 1, 0)]),
        round_trip(NEST[::-1]),
        round_trip(NEST, copies=[trip.LOGICAL]),
        round_trip(NEST, trip.INSERTED, steer=23),
        round_trip(NEST, reads_whole=True, steer=23),
        round_trip(NEST, steer=21),
    ],
)
def test_a_nest_that_cannot_be_built_is_refused(step):
    assert outcome(kernel(), step) == INAPPLICABLE


def test_an_undefined_value_may_not_steer_an_index():
    undefined = kernel("%40 = OpIAdd %4 %23 %8 | %41 = OpIAdd %4 %100 %8", declarations="%100 = OpUndef %4")
    assert outcome(undefined, round_trip(NEST, steer=41)) == HAZARDOUS
    chooses = kernel("%41 = OpIEqual %5 %100 %8 | %40 = OpSelect %4 %41 %22 %22", declarations="%100 = OpUndef %4")
    assert outcome(chooses, SelectThroughArray([], [], 40, FUNCTION)) == HAZARDOUS


@pytest.mark.parametrize("kind", [PhiToVariable, ValueToVariable])
@pytest.mark.parametrize("values", [[40], [42], [40, 42, 43]])
def test_phis_that_swap_still_swap_in_memory(kind, values):
    steps = [kind([], [], value, FUNCTION) for value in values]
    state = kept(kernel(SWAPPING_LOOP), *steps)
    assert count(state, op.Variable) == 2 + len(values)
    assert count(state, op.Phi) == 3 - len(values) * (kind is PhiToVariable)


def test_a_value_that_is_decorated_or_irrelevant_stays_out_of_memory():
    step = ValueToVariable([], [], 23, FUNCTION)
    assert outcome(kernel(), step) == APPLIED
    assert outcome(kernel(decorations="OpDecorate %23 RelaxedPrecision"), step) == INAPPLICABLE
    assert outcome(kernel(facts=[FactIdIsIrrelevant(23)]), step) == INAPPLICABLE


def test_live_safe_code_borrows_no_global_memory():
    callee = "%50 = OpFunction %3 None %4 | %51 = OpLabel | %52 = OpIAdd %6 %11 %12 | %53 = OpIAdd %6 %52 %12"
    state = after(module(functions=callee + " | OpReturn | OpFunctionEnd"))
    private = ValueToVariable([], [], 52, StorageClass.Private)
    shared = SharedRoundTrip([], [], Use(52, Site(53, op.IAdd, 0), 0), 0, 0, 0)
    assert state.admits(private)
    assert state.admits(shared)
    state.facts.mark_livesafe(50)
    assert not state.admits(private)
    assert not state.admits(shared)
    assert state.admits(private.replace(storage_class=FUNCTION))


def test_composites_and_selects_go_through_memory():
    reference = kernel(
        """%41 = OpCompositeInsert %6 %23 %21 1 | %42 = OpCompositeExtract %4 %41 1
        %43 = OpCompositeExtract %4 %100 2 | %44 = OpULessThan %5 %22 %10 | %40 = OpSelect %4 %44 %42 %43""",
        declarations="%100 = OpConstantComposite %6 %7 %8 %9",
    )
    steps = [CompositeThroughMemory([], [], value, FUNCTION) for value in (41, 42, 43)]
    state = kept(reference, *steps, SelectThroughArray([], [], 40, FUNCTION))
    assert [state.defs[value].op for value in (40, 41, 42, 43)] == [op.Load] * 4
    assert any(line.endswith("Function %100") for line in listing(state))


def test_gathered_variables_keep_their_initialisers():
    reference = with_storage("%40 = OpLoad %6 %21 | OpStore %22 %40")
    state = after(reference, GatherVariables([200, 201, 202], list(range(210, 215)), [OTHER, UNSET], VECTOR_OR_MATRIX))
    assert_holds(
        state,
        "%210 = OpTypeVector %6 2 | %211 = OpConstantNull %6 | %212 = OpConstantComposite %210 %12 %211",
        "%200 = OpVariable %213 Function %212",
        "%201 = OpAccessChain %9 %200 %10 | %40 = OpLoad %6 %201 | %202 = OpAccessChain %9 %200 %11 | OpStore %202 %40",
    )
    assert OTHER not in state.defs


def test_gathered_globals_leave_the_interface_list():
    reference = module(
        "%40 = OpLoad %6 %21 | OpStore %22 %40 | OpReturn",
        environment="vulkan1.2",
        interface="%21 %22",
        declarations="%20 = OpTypePointer Private %6 | %21 = OpVariable %20 Private %11 | %22 = OpVariable %20 Private",
    )
    assert_holds(after(reference, GatherVariables([200], [], [21, 22], ARRAY)), 'OpEntryPoint GLCompute %2 "main" %200')


def test_only_like_variables_that_are_never_passed_are_gathered():
    def gathering(*variables):
        return GatherVariables([], [], variables, STRUCT)

    one_irrelevant = with_storage(facts=[FactPointeeValueIsIrrelevant(LOCAL)])
    assert outcome(one_irrelevant, gathering(LOCAL, OTHER)) == INAPPLICABLE
    assert 200 in after(one_irrelevant, GatherVariables([200], [], [LOCAL], STRUCT)).facts.irrelevant_pointees
    assert outcome(with_storage(), gathering(LOCAL, PRIVATE)) == INAPPLICABLE
    assert outcome(with_storage(), gathering(LOCAL, LOCAL)) == INAPPLICABLE
    assert outcome(with_storage("%40 = OpCopyObject %9 %20"), gathering(LOCAL, OTHER)) == INAPPLICABLE


def test_a_chain_splits_and_joins_again():
    split = SplitAccessChain([200], [201], 25, 1)
    assert_holds(kept(kernel(), split), "%200 = OpAccessChain %201 %16 %7 | %25 = OpAccessChain %17 %200 %22")
    assert_holds(kept(kernel(), split, JoinAccessChains(25)), "%25 = OpAccessChain %17 %16 %7 %22")
    assert outcome(kernel(), split.replace(kept=0)) == INAPPLICABLE
    assert outcome(kernel(), JoinAccessChains(25)) == INAPPLICABLE
    assert outcome(kernel(decorations="OpDecorate %25 RelaxedPrecision"), split) == INAPPLICABLE


def test_an_initialiser_becomes_a_store_and_back():
    assert_holds(after(with_storage(), InitialiserToStore(LOCAL)), "%22 = OpVariable %9 Function | OpStore %20 %11")
    again = after(with_storage(), InitialiserToStore(LOCAL), StoreToInitialiser(LOCAL))
    assert listing(again) == listing(after(with_storage()))


@pytest.mark.parametrize(
    ("reference", "step"),
    [
        (with_storage(), InitialiserToStore(PRIVATE)),
        (with_storage(facts=[FactPointeeValueIsIrrelevant(LOCAL)]), InitialiserToStore(LOCAL)),
        (with_storage("%40 = OpLoad %6 %20 | OpStore %20 %12"), StoreToInitialiser(LOCAL)),
        (with_storage("OpStore %20 %33"), StoreToInitialiser(LOCAL)),
        (with_storage("OpStore %20 %12 Volatile"), StoreToInitialiser(LOCAL)),
        (with_storage(dead="OpStore %20 %12"), StoreToInitialiser(LOCAL)),
    ],
)
def test_an_initialiser_and_a_store_that_differ_are_not_exchanged(reference, step):
    assert outcome(reference, step) == INAPPLICABLE


def test_a_load_is_forwarded_past_other_variables():
    reference = with_storage("OpStore %20 %33 | OpStore %21 %10 | %40 = OpLoad %6 %20")
    assert_holds(after(reference, ForwardLoad(40, 200)), "%40 = OpCopyObject %6 %33")


def test_loads_forwarded_round_a_loop_are_phis_again():
    demoted = [PhiToVariable([], [], value, FUNCTION) for value in (40, 42)]
    state = kept(kernel(SWAPPING_LOOP), *demoted, ForwardLoad(40, 200), ForwardLoad(42, 201))
    assert_holds(state, "%201 = OpPhi %4 %23 %20 %40 %41 | %200 = OpPhi %4 %22 %20 %42 %41")


@pytest.mark.parametrize(
    "code",
    [
        "OpStore %20 %33 | %41 = OpCopyObject %9 %20 | OpStore %41 %10 | %40 = OpLoad %6 %20",
        "OpStore %20 %33 | OpCopyMemory %20 %21 | %40 = OpLoad %6 %20",
        "OpStore %20 %33 | %40 = OpLoad %6 %20 Volatile",
        "OpStore %101 %33 | %41 = OpFunctionCall %3 %50 | %40 = OpLoad %6 %101",
        f"OpStore %103 %33 | {BARRIER} | %40 = OpLoad %6 %103",
        "%40 = OpLoad %6 %22",
    ],
)
def test_a_load_that_may_see_another_value_stays(code):
    callee = "%50 = OpFunction %3 None %4 | %51 = OpLabel | OpStore %101 %10 | OpReturn | OpFunctionEnd"
    assert outcome(with_storage(code, functions=callee), ForwardLoad(40, 200)) == INAPPLICABLE


def test_every_way_through_shared_memory_keeps_the_value_with_no_race():
    # The stored values have the top bit set and clear, so signed and unsigned extremes differ.
    reference = kernel()
    ways = [(write % 3, write, 0) for write in range(12)] + [(read % 3, 0, read) for read in range(8)]
    for way in ways:
        state = kept(reference, SharedRoundTrip([], [], STORED_VALUE, *way))
        assert sum("LocalInvocationIndex" in line for line in listing(state)) == 1


def test_shared_memory_stays_within_what_vulkan_guarantees():
    state = after(kernel(size=1024))
    store, trips = STORED_VALUE.user.get(state.module), 0
    while trips < 9 and state.admits(step := SharedRoundTrip([], [], Use.of(store, 1), 0, 0, 0)):
        step.apply(state)
        trips += 1
    assert trips == 3
    assert state.complaint() is None


def test_a_workgroup_whose_size_may_change_has_no_slots():
    step = SharedRoundTrip([], [], STORED_VALUE, 0, 0, 0)
    sized_later = kernel(
        decorations="OpDecorate %100 SpecId 0 | OpDecorate %101 BuiltIn WorkgroupSize",
        declarations="%100 = OpSpecConstant %4 8 | %101 = OpSpecConstantComposite %6 %100 %8 %8",
    )
    assert outcome(sized_later, step) == INAPPLICABLE
    fragment = module("%40 = OpIAdd %6 %11 %12 | OpReturn", fragment=True)
    assert outcome(fragment, step.replace(use=Use(11, Site(40, op.IAdd, 0), 0))) == INAPPLICABLE


@pytest.mark.parametrize(
    ("form", "opcode"),
    [
        (pointers.SELECTED, op.Select),
        (pointers.SELECTED_SECOND, op.Select),
        (pointers.COMPARED, op.Select),
        (pointers.JOINED, op.Phi),
        (pointers.STEPPED, op.PtrAccessChain),
        (pointers.RETURNED, op.FunctionCall),
        (pointers.STORED, op.Load),
    ],
)
def test_a_variable_pointer_leads_to_the_same_place(form, opcode):
    reference = kernel(capabilities="OpCapability VariablePointersStorageBuffer", later=True)
    for decoy in (0, 24):
        state = kept(reference, VariablePointer([], [], STORE_POINTER, form, decoy))
        (store,) = [user for user in state.module.users[40] if user.op == op.Store]
        assert state.defs[store.args[0]].op == opcode


@pytest.mark.parametrize(
    ("capability", "text"),
    [
        ("VariablePointers", "buffer B { vec2 v[2]; }; void main() { mat2 m = mat2(1); v[0] = m[1]; v[1] = m[0]; }"),
        (
            "VariablePointersStorageBuffer",
            "buffer B { int v; }; layout(binding = 1) buffer C { int w; }; void main() { v = w; }",
        ),
    ],
)
def test_no_pointer_is_stored_that_the_validator_would_trace_too_far(capability, text):
    text = f"layout(binding = 0) {text}"
    reference = assembled(disassemble(compile_glsl(f"#version 450\n{text}", "comp", "vulkan1.2")), "vulkan1.2")
    recipe = Recipe(
        freedom_allowing([capability, "VariablePointersStorageBuffer"]), ["variable_pointer", "add_capability"], 12
    )
    variants = [generate(reference, seed, recipe) for seed in range(30)]
    assert sum(step.kind == "variable_pointer" for variant in variants for step in variant.steps) > 30
    assert [variant.faults for variant in variants if variant.faults] == []


def test_a_pointer_varies_only_with_the_capability_and_with_no_qualifier():
    step = VariablePointer([], [], STORE_POINTER, pointers.SELECTED, 0)
    assert outcome(kernel(), step) == INAPPLICABLE
    coherent = kernel(capabilities="OpCapability VariablePointers", decorations="OpMemberDecorate %14 0 Coherent")
    assert outcome(coherent, step) == INAPPLICABLE


_BY_ADDRESS = """
OpCapability Shader | OpCapability Int64 | OpCapability PhysicalStorageBufferAddresses
OpMemoryModel PhysicalStorageBuffer64 GLSL450 | OpEntryPoint GLCompute %1 "main" %12
OpExecutionMode %1 LocalSize 1 1 1
OpDecorate %6 Block | OpMemberDecorate %6 0 Offset 0 | OpDecorate %10 Block | OpMemberDecorate %10 0 Offset 0
%2 = OpTypeVoid | %3 = OpTypeFunction %2 | %4 = OpTypeInt 32 0 | %5 = OpConstant %4 0 | %6 = OpTypeStruct %4
%7 = OpTypePointer PhysicalStorageBuffer %6 | %8 = OpTypePointer PhysicalStorageBuffer %4 | %10 = OpTypeStruct %7
%11 = OpTypePointer PushConstant %10 | %12 = OpVariable %11 PushConstant | %13 = OpTypePointer PushConstant %7
%1 = OpFunction %2 None %3 | %20 = OpLabel | %21 = OpAccessChain %13 %12 %5 | %22 = OpLoad %7 %21
%25 = OpAccessChain %8 %22 %5 | OpStore %25 %5 Aligned 4 | OpReturn | OpFunctionEnd
"""


@pytest.mark.parametrize(
    ("as_words", "there", "back"),
    [(False, "OpConvertPtrToU %210", "OpConvertUToPtr"), (True, "OpBitcast %210", "OpBitcast")],
)
def test_a_pointer_goes_through_its_address(as_words, there, back):
    state = kept(assembled(_BY_ADDRESS, "vulkan1.2"), AddressRoundTrip([200, 201], [210], STORE_POINTER, as_words))
    assert_holds(state, f"%200 = {there} %25 | %201 = {back} %8 %200 | OpStore %201 %5 Aligned 4")


@pytest.mark.parametrize("name", ["matrix_walk.comp.spv", "heap_sort_ssa.comp.spv", "median_filter_ssa.frag.spv"])
def test_the_family_keeps_results_and_replays(name):
    reference = bundled(name)
    family = [kind.kind for kind in all_kinds().values() if kind.family == "memory" and kind.number >= 1000]
    recipe, seen = Recipe(Freedom(capabilities=frozenset(ADDABLE)), only=family, steps=100), set()
    assert settled(reference)
    for seed in range(4):
        variant = generate_unchecked(reference, seed, recipe)
        again = replay(reference, variant.steps)
        assert again.binary == variant.binary
        assert again.state.complaint() is None
        assert meaning_fault(reference, variant.binary) is None
        seen |= {step.kind for step in variant.steps}
    assert len(seen.intersection(family)) >= 6


def test_a_variable_gains_a_null_initialiser():
    state = after(with_storage(), AddInitialiser([], [200], UNSET), AddInitialiser([], [201], 112))
    assert_holds(
        state, "%22 = OpVariable %9 Function %200", "%201 = OpConstantNull %110 | %112 = OpVariable %111 Private %201"
    )
    assert outcome(with_storage(), AddInitialiser([], [], LOCAL)) == INAPPLICABLE
    assert outcome(with_storage(), AddInitialiser([], [], SHARED)) == INAPPLICABLE


def test_an_index_takes_another_type_only_if_it_fits():
    reference = kernel(
        "%41 = OpAccessChain %17 %16 %7 %100 | %40 = OpIAdd %4 %23 %8",
        capabilities="OpCapability Int8 | OpCapability Int64",
        declarations="%100 = OpConstant %4 128",
    )

    def retyping(chain, width, position=2):
        return RetypeIndex([200], [201, 202], chain, position, width, False, True)

    assert_holds(kept(reference, retyping(25, 64)), "%200 = OpSConvert %201 %22 | %25 = OpAccessChain %17 %16 %7 %200")
    assert_holds(kept(reference, retyping(24, 8)), "%202 = OpConstantNull %201", "%24 = OpAccessChain %17 %16 %7 %202")
    for step in retyping(41, 8), retyping(25, 8), retyping(24, 16), retyping(24, 64, position=1):
        assert outcome(reference, step) == INAPPLICABLE


@pytest.mark.parametrize("later", [False, True])
def test_a_uniform_element_is_read_from_a_copy_with_no_layout(later):
    reference = kernel(
        "%41 = OpUMod %4 %22 %10 | %42 = OpAccessChain %104 %103 %7 %41 | %40 = OpLoad %4 %42",
        later=later,
        listed="%103",
        decorations="""OpDecorate %100 ArrayStride 16 | OpDecorate %101 Block | OpMemberDecorate %101 0 Offset 0
        OpDecorate %103 DescriptorSet 0 | OpDecorate %103 Binding 1""",
        declarations="""%100 = OpTypeArray %4 %10 | %101 = OpTypeStruct %100 | %102 = OpTypePointer Uniform %101
        %103 = OpVariable %102 Uniform | %104 = OpTypePointer Uniform %4""",
    )
    state = kept(reference, LoadThroughCopy([], [], 40, 1, False))
    assert (count(state, op.CopyLogical), count(state, op.CompositeConstruct)) == (later, not later)
    assert outcome(reference, LoadThroughCopy([], [], 40, 0, False)) == INAPPLICABLE


def test_memory_that_others_write_is_not_copied():
    declarations = "%140 = OpTypePointer Workgroup %110 | %141 = OpVariable %140 Workgroup"
    for pointer_type, array, expected in (102, 141, INAPPLICABLE), (100, 112, APPLIED):
        code = f"%40 = OpAccessChain %{pointer_type} %{array} %11 | %41 = OpLoad %6 %40"
        assert outcome(with_storage(code, declarations=declarations), LoadThroughCopy([], [], 41, 0, True)) == expected
