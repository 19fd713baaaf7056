"""Between OpCopyMemory and a load with a store, both ways."""

import pytest

from spvmorph.ir.grammar import op
from spvmorph.transforms.facts.file import FactPointeeValueIsIrrelevant
from spvmorph.transforms.kinds.memory.copies import ReplaceCopyMemoryWithLoadStore
from spvmorph.transforms.kinds.memory.replace_load_store_with_copy_memory import ReplaceLoadStoreWithCopyMemory
from spvmorph.transforms.replay import APPLIED, DEFECTIVE, HAZARDOUS, INAPPLICABLE
from spvmorph.transforms.vocabulary.sites import Site
from tests.kinds.storage import (
    BARRIER,
    BUFFER,
    LOCAL,
    MEMORY_BARRIER,
    OLD_BUFFER,
    PRIVATE,
    SHARED,
    START,
    UNIFORM,
    with_storage,
)
from tests.support import after, assembled, assert_holds, listing, module, outcome

LOAD = Site(40, op.Load, 0)
TO_COPY = ReplaceLoadStoreWithCopyMemory(LOAD, Site(49, op.Store, 0))
TO_LOAD_AND_STORE = ReplaceCopyMemoryWithLoadStore(200, Site(START, op.CopyMemory, 0))
CALLEES = """
%50 = OpFunction %3 None %4 | %51 = OpLabel | OpReturn | OpFunctionEnd
%52 = OpFunction %3 None %59 | %53 = OpFunctionParameter %9 | %54 = OpLabel | OpReturn | OpFunctionEnd"""
SOURCES = (LOCAL, PRIVATE, UNIFORM, OLD_BUFFER, BUFFER, SHARED)
A, H, X = APPLIED, HAZARDOUS, INAPPLICABLE


def copying(source, between="", load_operands="", store_operands="", **parts):
    code = (
        f"%40 = OpLoad %6 %{source} {load_operands}\n{between}\n%49 = OpNot %6 %40 | OpStore %21 %40 {store_operands}"
    )
    declarations = "%59 = OpTypeFunction %3 %9 | %58 = OpTypePointer Function %8"
    return with_storage(
        code, functions=CALLEES, declarations=declarations, variables="%57 = OpVariable %58 Function", **parts
    )


def test_the_store_becomes_a_copy_and_the_load_stays():
    state = after(copying(PRIVATE), TO_COPY)
    assert_holds(state, "%40 = OpLoad %6 %101 | %49 = OpNot %6 %40 | OpCopyMemory %21 %101 | OpSelectionMerge %35 None")


@pytest.mark.parametrize(
    ("between", "outcomes"),
    [
        ("%41 = OpIMul %6 %40 %40", [A, A, A, A, A, A]),
        ("%41 = OpExtInst %6 %1 SAbs %40", [A, A, A, A, A, A]),
        ("%41 = OpLoad %6 %103", [A, A, A, A, A, A]),
        ("%41 = OpAtomicLoad %6 %103 %12 %10", [A, A, A, A, A, A]),
        ("OpStore %22 %11", [X, X, X, X, X, X]),
        ("OpCopyMemory %22 %21", [X, X, X, X, X, X]),
        ("OpAtomicStore %103 %12 %10 %11", [X, X, X, X, X, X]),
        ("%41 = OpAtomicIAdd %6 %103 %12 %10 %11", [X, X, X, X, X, X]),
        ("%41 = OpAtomicCompareExchange %6 %103 %12 %10 %10 %11 %12", [X, X, X, X, X, X]),
        (MEMORY_BARRIER, [A, A, A, H, X, X]),
        (BARRIER, [A, A, A, H, H, H]),
        ("%41 = OpFunctionCall %3 %50", [A, H, A, H, H, H]),
        ("%41 = OpFunctionCall %3 %52 %20", [H, H, A, H, H, H]),
        ("%41 = OpFunctionCall %3 %52 %22", [A, H, A, H, H, H]),
        ("%41 = OpExtInst %8 %1 Frexp %132 %20", [H, A, A, A, A, A]),
        ("%41 = OpExtInst %8 %1 Frexp %132 %101", [A, H, A, A, A, A]),
        ("%41 = OpExtInst %8 %1 Frexp %132 %30", [A, A, A, H, H, A]),
        ("%41 = OpExtInst %8 %1 Modf %132 %57", [A, A, A, A, A, A]),
    ],
)
def test_what_may_stand_between_for_each_storage_class(between, outcomes):
    assert [outcome(copying(source, between), TO_COPY) for source in SOURCES] == outcomes


def test_modf_may_overwrite_the_source():
    code = "%40 = OpLoad %8 %57 | %49 = OpExtInst %8 %1 Modf %132 %57 | OpStore %56 %40"
    variables = "%56 = OpVariable %58 Function | %57 = OpVariable %58 Function %132"
    reference = with_storage(code, variables=variables, declarations="%58 = OpTypePointer Function %8")
    assert outcome(reference, TO_COPY) == HAZARDOUS


def test_a_call_may_reach_the_source_through_a_chain_of_it():
    between = "%41 = OpFunctionCall %3 %52 %20"
    code = f"%39 = OpAccessChain %9 %20 | %40 = OpLoad %6 %39 | {between} | %49 = OpNot %6 %40 | OpStore %21 %40"
    reference = with_storage(code, functions=CALLEES, declarations="%59 = OpTypeFunction %3 %9")
    assert outcome(reference, TO_COPY) == HAZARDOUS


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"load_operands": "Volatile"}, HAZARDOUS),
        ({"store_operands": "Volatile"}, HAZARDOUS),
        ({"store_operands": "Aligned 4"}, HAZARDOUS),
        ({"load_operands": "None", "store_operands": "None"}, APPLIED),
        ({"decorations": "OpDecorate %106 Volatile"}, HAZARDOUS),
        ({"decorations": "OpMemberDecorate %104 0 Volatile"}, HAZARDOUS),
        ({"decorations": "OpMemberDecorate %104 1 Volatile"}, APPLIED),
        ({"decorations": "OpDecorate %40 RelaxedPrecision"}, HAZARDOUS),
    ],
)
def test_memory_operands_and_decorations_must_not_be_lost(parts, expected):
    assert outcome(copying(BUFFER, **parts), TO_COPY) == expected


def test_irrelevant_memory_is_not_read_again_for_a_value_that_matters():
    source, target = FactPointeeValueIsIrrelevant(PRIVATE), FactPointeeValueIsIrrelevant(21)
    assert outcome(copying(PRIVATE, facts=[source]), TO_COPY) == HAZARDOUS
    assert outcome(copying(PRIVATE, facts=[source, target]), TO_COPY) == APPLIED


def test_nothing_is_hazardous_in_a_dead_block():
    dead = f"%40 = OpLoad %6 %103 Volatile | {BARRIER} | %49 = OpNot %6 %40 | OpStore %21 %40"
    assert outcome(with_storage(dead=dead), TO_COPY) == APPLIED


def test_both_must_be_in_one_block_and_the_store_must_be_of_that_load():
    store = "%49 = OpNot %6 %40 | OpStore %21 "
    assert outcome(with_storage("%40 = OpLoad %6 %20", end=store + "%40"), TO_COPY) == INAPPLICABLE
    assert outcome(with_storage(f"%40 = OpLoad %6 %20 | {store}%49"), TO_COPY) == INAPPLICABLE
    assert outcome(copying(LOCAL), TO_COPY.replace(load=TO_COPY.store)) == INAPPLICABLE
    assert outcome(copying(LOCAL), TO_COPY.replace(store=LOAD)) == INAPPLICABLE


def test_a_copy_through_a_buffer_address_would_lack_its_alignment():
    reference = assembled(
        """OpCapability Shader | OpCapability Int64 | OpCapability PhysicalStorageBufferAddresses
        OpMemoryModel PhysicalStorageBuffer64 GLSL450 | OpEntryPoint GLCompute %1 "main"
        OpExecutionMode %1 LocalSize 1 1 1
        %2 = OpTypeVoid | %3 = OpTypeFunction %2 | %4 = OpTypeInt 64 0 | %5 = OpConstant %4 64
        %6 = OpTypePointer PhysicalStorageBuffer %4
        %1 = OpFunction %2 None %3 | %7 = OpLabel | %33 = OpConvertUToPtr %6 %5
        OpCopyMemory %33 %33 Aligned 8
        %40 = OpLoad %4 %33 Aligned 8 | %49 = OpNot %4 %40 | OpStore %33 %40 Aligned 8 | OpReturn | OpFunctionEnd""",
        "vulkan1.2",
    )
    assert outcome(reference, TO_COPY) == outcome(reference, TO_LOAD_AND_STORE) == DEFECTIVE


def test_a_copy_splits_into_a_load_and_a_store():
    state = after(with_storage("OpCopyMemory %21 %101"), TO_LOAD_AND_STORE)
    assert_holds(state, "%33 = OpIAdd %6 %11 %12 | %200 = OpLoad %6 %101 | OpStore %21 %200")
    assert not any("OpCopyMemory" in line for line in listing(state))
    assert outcome(with_storage("OpCopyMemory %21 %101 Volatile"), TO_LOAD_AND_STORE) == HAZARDOUS
    assert outcome(with_storage("OpStore %21 %11"), TO_LOAD_AND_STORE) == INAPPLICABLE


@pytest.mark.parametrize(("built_in", "expected"), [("FrontFacing", APPLIED), ("HelperInvocation", HAZARDOUS)])
def test_a_call_may_change_whether_the_invocation_is_a_helper(built_in, expected):
    reference = module(
        "%23 = OpVariable %22 Function | %40 = OpLoad %5 %21 | %49 = OpFunctionCall %3 %50\nOpStore %23 %40 | OpReturn",
        fragment=True,
        interface="%21",
        decorations=f"OpDecorate %21 BuiltIn {built_in}",
        declarations="""%20 = OpTypePointer Input %5 | %21 = OpVariable %20 Input | %22 = OpTypePointer Function %5
            %59 = OpTypeFunction %3 %9""",
        functions=CALLEES,
    )
    assert outcome(reference, TO_COPY) == expected
