"""Every row is run for every x, k and width: on the interpreter, whose bounds hold for any device, and on lavapipe."""

import numpy as np
import pytest

from spvmorph.inputs.make import make_job
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import serialise
from spvmorph.ir.grammar import op
from spvmorph.transforms.kinds.arithmetic import float_identity
from spvmorph.transforms.kinds.arithmetic.float_identities import ANY_WIDTH, FLOAT, MOST_K, MOST_X
from spvmorph.transforms.kinds.arithmetic.float_identity import FloatIdentity
from spvmorph.transforms.kinds.control_flow.flatten_conditional_branch import FlattenConditionalBranch
from spvmorph.transforms.replay import APPLIED, HAZARDOUS, INAPPLICABLE
from spvmorph.transforms.vocabulary.sites import Site, Use
from tests.kinds.test_storage_kinds import STORED_VALUE, kernel
from tests.support import outcome
from tests.targets.opened import target

# Invocation i stores i.
COUNTING = kernel("%40 = OpCopyObject %4 %22", size=MOST_X, capabilities="OpCapability Float16 | OpCapability Float64")


def through(row, width):
    state = COUNTING.start()
    [store] = state.module.by_opcode[op.Store]
    for k in range(1, MOST_K + 1):
        step = FloatIdentity([], [], Use.of(store, 1), row, width, k)
        assert step.applies(state)
        step.apply(state)
    assert state.complaint() is None
    return state.module


def counts(outputs):
    return list(np.frombuffer(outputs.raw(), np.uint32)[:MOST_X]) == list(range(MOST_X))


@pytest.mark.parametrize("name", FLOAT)
def test_a_row_gives_its_operand_back_on_any_device(name):
    for width in (16, 32, 64) if name in ANY_WIDTH else (32,):
        module = through(list(FLOAT).index(name), width)
        job = make_job(module)
        expected = interpret(module, job)
        assert expected.compared_share == 1 and counts(expected.outputs), width
        if width == 32:
            assert counts(target("lavapipe").run(serialise(module), job).outputs)


def test_a_row_whose_rounding_could_show_is_seen(monkeypatch):
    monkeypatch.setattr(float_identity, "_ROWS", [lambda x, k: x / 3 * 3 - 0.5])
    module = through(0, 32)
    assert interpret(module, make_job(module)).compared_share < 1


@pytest.mark.parametrize(("row", "width", "k"), [(len(FLOAT), 32, 1), (len(ANY_WIDTH), 16, 1), (0, 8, 1), (0, 32, 0)])
def test_refusals(row, width, k):
    assert outcome(COUNTING, FloatIdentity([], [], STORED_VALUE, row, width, k)) == INAPPLICABLE


def test_the_conversion_back_is_not_made_to_run_where_it_did_not():
    """Out of range it is undefined behaviour, even if nothing uses the result."""
    reference = kernel(
        """%41 = OpULessThan %5 %22 %10 | OpSelectionMerge %43 None | OpBranchConditional %41 %42 %43 | %42 = OpLabel
        %44 = OpIAdd %4 %22 %8 | OpBranch %43 | %43 = OpLabel | %40 = OpPhi %4 %44 %42 %7 %20"""
    )
    flatten, detour = FlattenConditionalBranch(20, True, 0, 0, 0, []), Use(22, Site(44, op.IAdd, 0), 0)
    assert outcome(reference, flatten) == APPLIED
    assert outcome(reference, FloatIdentity([], [], detour, 0, 32, 4), flatten) == HAZARDOUS
