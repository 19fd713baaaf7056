"""Classes of equal data, equations and closure."""

import operator
from itertools import combinations
from random import Random

import pytest

from spvmorph.ir.grammar import op
from spvmorph.transforms.facts.file import DataDescriptor, FactDataSynonym, FactIdEquation, FactIdIsIrrelevant
from spvmorph.transforms.facts.synonyms import MAX_PARTS
from tests.support import ENTRY, INT, MAIN, TRUE, module

# Facts are taken on trust, so undefined values serve as their subjects.
A, B, C, D, E, F = range(100, 106)
VECTOR, OTHER_VECTOR, UNSIGNED_VECTOR, PAIR, FLOAT_1, FLOAT_2, LONG_1, LONG_2, DEEP_1, DEEP_2 = range(110, 120)
NEST_1, NEST_2, BOOL_1, BOOL_2 = range(120, 124)
MANY = range(200, 260)
DECLARATIONS = f"""
    %20 = OpTypeVector %6 2 | %21 = OpTypeVector %7 2 | %22 = OpTypeStruct %6 %6 | %23 = OpTypeStruct %20 %6
    %24 = OpConstant %6 50 | %30 = OpTypeArray %6 %24
    {" | ".join(f"%{inner + 1} = OpTypeArray %{inner} %24" for inner in range(30, 38))}
    {" | ".join(f"%{value} = OpUndef %6" for value in [A, B, C, D, E, F, *MANY])}
    %110 = OpUndef %20 | %111 = OpUndef %20 | %112 = OpUndef %21 | %113 = OpUndef %22
    %114 = OpUndef %8 | %115 = OpUndef %8 | %116 = OpUndef %30 | %117 = OpUndef %30
    %118 = OpUndef %38 | %119 = OpUndef %38 | %120 = OpUndef %23 | %121 = OpUndef %23
    %122 = OpUndef %5 | %123 = OpUndef %5
"""
REFERENCE = module(declarations=DECLARATIONS)


@pytest.fixture
def state():
    return REFERENCE.start()


@pytest.fixture
def synonyms(state):
    return state.facts.synonyms


def test_equality_is_transitive_and_reaches_parts(synonyms):
    assert synonyms.add((NEST_1,), (NEST_2,))
    assert synonyms.add((NEST_2, 0), (UNSIGNED_VECTOR,))
    assert synonyms.add((A,), (UNSIGNED_VECTOR, 1))
    assert set(synonyms.of((A,))) == {(A,), (UNSIGNED_VECTOR, 1), (NEST_1, 0, 1), (NEST_2, 0, 1)}
    assert not synonyms.are_equal((A,), (NEST_1, 0, 0))
    assert not synonyms.are_equal((B,), (C,))


def test_an_id_known_only_in_part_is_mentioned_but_not_known(synonyms):
    synonyms.add((A,), (VECTOR, 0))
    assert list(synonyms.known_ids()) == [A]
    assert list(synonyms.known_parts(VECTOR)) == [(VECTOR, 0)]
    assert synonyms.mentions(VECTOR) and not synonyms.knows(VECTOR) and not synonyms.mentions(B)


def test_long_arrays_share_their_first_ten_elements_and_their_last(synonyms):
    synonyms.add((LONG_1,), (LONG_2,))
    assert [at for at in range(50) if synonyms.are_equal((LONG_1, at), (LONG_2, at))] == [*range(10), 49]


def test_nested_arrays_do_not_blow_up(synonyms):
    synonyms.add((DEEP_1,), (DEEP_2,))
    assert synonyms.are_equal((DEEP_1, 49, 3), (DEEP_2, 49, 3))
    assert not synonyms.are_equal((DEEP_1, 0, 0, 0, 0, 0), (DEEP_2, 0, 0, 0, 0, 0)), f"more than {MAX_PARTS} parts"


def test_facts_go_with_their_id_but_what_they_showed_stays(state, synonyms):
    """SPIRV-Tools #3888: queries returned ids that had been removed."""
    synonyms.add((A,), (B,))
    synonyms.add((B,), (C,))
    synonyms.add((C,), (VECTOR, 0))
    state.module.remove(state.defs[B])
    state.module.remove(state.defs[VECTOR])
    assert sorted(synonyms.of((A,))) == [(A,), (C,)]
    assert sorted(synonyms.known_ids()) == [A, C]
    assert not synonyms.mentions(VECTOR)
    synonyms.close(1000)


def test_an_equation_outlives_an_operand_that_has_a_synonym(state, synonyms):
    synonyms.add_equation(B, op.SNegate, [A])
    synonyms.add((A,), (D,))
    state.module.remove(state.defs[A])
    synonyms.add_equation(C, op.SNegate, [B])
    assert sorted(synonyms.of((C,))) == [(C,), (D,)]


def test_a_copy_is_independent(state, synonyms):
    synonyms.add((A,), (B,))
    twin = state.copy().facts.synonyms
    twin.add((A,), (C,))
    twin.add_equation(D, op.SNegate, [A])
    synonyms.add_equation(E, op.SNegate, [D])
    assert sorted(synonyms.of((A,))) == [(A,), (B,)]
    assert sorted(twin.of((A,))) == [(A,), (B,), (C,)]


@pytest.mark.parametrize(
    "equations",
    [
        [(C, op.ISub, A, B), (F, op.IAdd, C, B)],
        [(C, op.ISub, A, B), (F, op.IAdd, B, C)],
        [(C, op.IAdd, A, B), (F, op.ISub, C, B)],
        [(C, op.IAdd, B, A), (F, op.ISub, C, B)],
        [(C, op.ISub, B, A), (F, op.ISub, B, C)],
        [(C, op.SNegate, A), (F, op.SNegate, C)],
        [(C, op.ISub, B, A), (D, op.ISub, C, B), (F, op.SNegate, D)],
        [(C, op.IAdd, B, A), (D, op.ISub, B, C), (F, op.SNegate, D)],
        [(C, op.IAdd, A, B), (D, op.ISub, B, C), (F, op.SNegate, D)],
        [(E, op.SNegate, A), (C, op.IAdd, E, B), (F, op.ISub, B, C)],
        [(FLOAT_1, op.Bitcast, A), (F, op.Bitcast, FLOAT_1)],
    ],
)
def test_equations_that_lead_back(synonyms, equations):
    for result, opcode, *operands in equations:
        assert synonyms.add_equation(result, opcode, operands)
    assert [value for value in (B, C, D, E, F) if synonyms.are_equal((A,), (value,))] == [F]


def test_a_double_logical_not_leads_back(synonyms):
    synonyms.add_equation(BOOL_1, op.LogicalNot, [TRUE])
    synonyms.add_equation(BOOL_2, op.LogicalNot, [BOOL_1])
    assert sorted(synonyms.of((TRUE,))) == [(TRUE,), (BOOL_2,)]


@pytest.mark.parametrize(("second", "equal"), [(op.ConvertSToF, True), (op.ConvertUToF, False)])
def test_like_conversions_become_equal_when_their_operands_do(synonyms, second, equal):
    synonyms.add_equation(FLOAT_1, op.ConvertSToF, [A])
    synonyms.add_equation(FLOAT_2, second, [B])
    assert not synonyms.are_equal((FLOAT_1,), (FLOAT_2,))
    synonyms.add((A,), (B,))
    assert synonyms.are_equal((FLOAT_1,), (FLOAT_2,)) == equal


def test_whatever_equations_imply_is_true():
    operations = [(op.IAdd, operator.add, 2), (op.ISub, operator.sub, 2), (op.SNegate, operator.neg, 1)]
    implied = 0
    for seed in range(60):
        rng, synonyms = Random(seed), REFERENCE.start().facts.synonyms
        values = {value: rng.getrandbits(32) for value in (A, B)}
        for result in MANY:
            opcode, compute, arity = rng.choice(operations)
            operands = rng.choices(list(values)[-3:], k=arity)
            values[result] = compute(*map(values.get, operands)) % 2**32
            synonyms.add_equation(result, opcode, operands)
        for first, second in combinations(values, 2):
            if synonyms.are_equal((first,), (second,)):
                implied += 1
                assert values[first] == values[second], seed
    assert implied > 300


def test_closure_climbs_through_nested_composites(synonyms):
    for path in [(0, 0), (0, 1)]:
        synonyms.add((NEST_1, *path), (NEST_2, *path))
    synonyms.close(1000)
    assert synonyms.are_equal((NEST_1, 0), (NEST_2, 0)) and not synonyms.are_equal((NEST_1,), (NEST_2,))
    synonyms.add((NEST_1, 1), (A,))
    synonyms.add((NEST_2, 1), (B,))
    synonyms.close(1000)
    synonyms.add((A,), (B,))
    assert not synonyms.are_equal((NEST_1,), (NEST_2,))
    synonyms.close(1000)
    assert synonyms.are_equal((NEST_1,), (NEST_2,))


def test_closure_needs_one_type_and_one_order(synonyms):
    for index in range(2):
        synonyms.add((VECTOR, index), (PAIR, index))
        synonyms.add((VECTOR, index), (UNSIGNED_VECTOR, index))
        synonyms.add((VECTOR, index), (OTHER_VECTOR, 1 - index))
    synonyms.close(1000)
    assert not synonyms.known_ids()


def test_closure_leaves_large_classes_for_later(synonyms):
    for index in range(2):
        synonyms.add((VECTOR, index), (OTHER_VECTOR, index))
    synonyms.close(1)
    assert not synonyms.are_equal((VECTOR,), (OTHER_VECTOR,))
    synonyms.close(2)
    assert synonyms.are_equal((VECTOR,), (OTHER_VECTOR,))


def _synonym(first, second):
    return FactDataSynonym(DataDescriptor(first[0], first[1:]), DataDescriptor(second[0], second[1:]))


@pytest.mark.parametrize(
    "fact",
    [
        _synonym([A], [999]),
        _synonym([0], [0]),
        _synonym([INT], [INT]),
        _synonym([ENTRY], [ENTRY]),
        _synonym([MAIN], [MAIN]),
        _synonym([A], [TRUE]),
        _synonym([A], [VECTOR]),
        _synonym([VECTOR], [PAIR]),
        _synonym([A], [VECTOR, 2]),
        _synonym([A], [B, 0]),
        _synonym([A], [F]),
        FactIdEquation(A, op.IAdd, [B]),
        FactIdEquation(A, op.SNegate, []),
        FactIdEquation(A, op.SNegate, [VECTOR]),
        FactIdEquation(A, op.SNegate, [F]),
        FactIdEquation(A, op.Bitcast, [TRUE]),
        FactIdEquation(A, op.ConvertSToF, [B]),
        FactIdEquation(999, op.SNegate, [B]),
        FactIdEquation(A, op.Store, [B, C]),
    ],
    ids=repr,
)
def test_a_fact_that_does_not_fit_is_ignored(fact):
    reference = module(declarations=DECLARATIONS, facts=[FactIdIsIrrelevant(F), fact])
    assert reference.ignored_facts == [(2, fact)]
    assert not reference.start().facts.synonyms.known_ids()
