"""A scalar comes back from any run of moves."""

from itertools import product

import pytest

from spvmorph.ir.binary import serialise
from spvmorph.ir.grammar import op
from spvmorph.transforms.kinds.arithmetic import lane_round_trip as ways
from spvmorph.transforms.kinds.arithmetic.lane_round_trip import LaneRoundTrip, Move
from spvmorph.transforms.replay import INAPPLICABLE
from spvmorph.transforms.vocabulary.sites import Site, Use
from testbed.meaning import meaning_fault
from tests.kinds.test_storage_kinds import STORED_VALUE, kernel
from tests.support import after, assert_holds, outcome

PLACES = [(lanes, place) for lanes in (2, 3, 4) for place in range(lanes)]
THE_ONE = Use(8, Site(40, op.IAdd, 0), 1)


@pytest.mark.parametrize(
    ("way", "as_constants"), [*product(range(ways.WRAPPED + 1), [False]), *product(range(ways.CONSTRUCTED), [True])]
)
def test_each_way_leads_from_every_lane_to_every_other(way, as_constants):
    reference = kernel(later=True)
    state = reference.start()
    for start, end, filler in product(PLACES, PLACES, (ways.NULL, ways.ZERO, ways.UNDEFINED)):
        moves = [Move(ways.INSERTED, *start, filler), Move(way, *end, filler)]
        step = LaneRoundTrip([], [], Use.of(state.defs[40], 1), moves, as_constants)
        assert step.applies(state)
        step.apply(state)
    assert state.complaint() is None
    assert meaning_fault(reference, serialise(state.module)) is None


def test_a_shuffle_among_undefined_lanes():
    moves = [Move(ways.INSERTED, 2, 1, ways.UNDEFINED), Move(ways.SHUFFLED_SECOND, 2, 0, ways.UNDEFINED)]
    assert_holds(
        after(kernel(), LaneRoundTrip([50, 51, 52], [60, 61], THE_ONE, moves, False)),
        "%60 = OpTypeVector %4 2 | %61 = OpUndef %60",
        """%50 = OpCompositeInsert %60 %8 %61 1 | %51 = OpVectorShuffle %60 %61 %50 3 4294967295
        %52 = OpCompositeExtract %4 %51 0 | %40 = OpIAdd %4 %23 %52""",
    )


@pytest.mark.parametrize(
    ("use", "moves", "as_constants"),
    [
        (THE_ONE, [], False),
        (THE_ONE, [Move(0, 2, 2, 0)], False),
        (THE_ONE, [Move(0, 5, 0, 0)], False),
        (THE_ONE, [Move(ways.WRAPPED, 2, 0, 0)], False),
        (THE_ONE, [Move(ways.DYNAMIC, 2, 0, 0)], True),
        (STORED_VALUE, [Move(0, 2, 0, 0)], True),
    ],
)
def test_refusals(use, moves, as_constants):
    assert outcome(kernel(), LaneRoundTrip([], [], use, moves, as_constants)) == INAPPLICABLE
