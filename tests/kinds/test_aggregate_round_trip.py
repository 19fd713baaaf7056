"""A value comes back from a nest, however it is put in and taken out."""

from itertools import product

import pytest

from spvmorph.ir.binary import serialise
from spvmorph.transforms.kinds.memory import aggregate_round_trip as ways
from spvmorph.transforms.kinds.memory.aggregate_round_trip import AggregateRoundTrip
from spvmorph.transforms.kinds.memory.nests import Wrapping
from spvmorph.transforms.kinds.memory.scratch import STRUCT
from spvmorph.transforms.replay import INAPPLICABLE
from spvmorph.transforms.vocabulary.sites import Use
from testbed.meaning import meaning_fault
from tests.kinds.test_lane_round_trip import THE_ONE
from tests.kinds.test_storage_kinds import NEST, STORED_VALUE, kernel
from tests.support import after, assert_holds, outcome


@pytest.mark.parametrize(("write", "route"), list(product(range(3), repeat=2)))
def test_every_way_in_and_out_keeps_the_value(write, route):
    reference = kernel()
    for among_undefined, overwritten, by_layers in product((False, True), range(4), (False, True)):
        state = reference.start()
        step = AggregateRoundTrip(
            [], [], Use.of(state.defs[40], 1), NEST, write, among_undefined, overwritten, route, by_layers
        )
        assert step.applies(state)
        step.apply(state)
        assert state.complaint() is None and meaning_fault(reference, serialise(state.module)) is None


def test_as_constants_nothing_is_computed_at_run_time():
    layers = [Wrapping(STRUCT, 1, 0)]
    step = AggregateRoundTrip([], [60, 61, 62], THE_ONE, layers, ways.CONSTRUCTED, False, 0, ways.AS_CONSTANTS, False)
    assert_holds(
        after(kernel(), step),
        "%60 = OpTypeStruct %4 | %61 = OpSpecConstantComposite %60 %8",
        "%62 = OpSpecConstantOp %4 CompositeExtract %61 0",
        "%40 = OpIAdd %4 %23 %62",
    )


@pytest.mark.parametrize(("overwritten", "route"), [(4, ways.DIRECT), (0, ways.AS_CONSTANTS), (0, 3)])
def test_refusals(overwritten, route):
    step = AggregateRoundTrip([], [], STORED_VALUE, NEST, ways.AT_ONCE, False, overwritten, route, False)
    assert outcome(kernel(), step) == INAPPLICABLE
