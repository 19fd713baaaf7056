"""Finding the few steps that a bug needs, in few tests.

The test is asked only which steps are *needed*. What those steps need in turn, replay can tell by itself.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from spvmorph.shrink.dependencies import Graph
from spvmorph.shrink.replayer import Replayed
from spvmorph.shrink.search import LogSearch
from spvmorph.transforms.step import Step

# The share of suspicion that ignores closeness to the steps known to be needed.
_DOUBT = 0.25


def narrow(search: LogSearch) -> None:
    """Leave only the needed steps, which are noted in `search.needed`, and what lets them apply."""
    needed, kept = search.needed, list[Step]()
    needed.append(_last_needed(search))
    while True:
        graph = Graph(search.best.steps, search.mentions)
        wanted = graph.positions(needed)
        support = search.support(graph, wanted, graph.positions(kept))
        kept = [graph.steps[position] for position in sorted(support)]
        if len(support) == len(graph.steps) or search.take_first([search.replayer.replay(kept)]) is not None:
            return
        suspects = _suspects(search, graph, wanted, support)
        needed.append(_next_needed(search, graph, support, suspects))


def _last_needed(search: LogSearch) -> Step:
    """The step that ends the shortest accepted prefix."""
    steps = search.best.steps
    weights = Graph(steps, search.mentions).rarity()
    return steps[_bisect(search, weights, lambda rejected, count: search.replayer.replay(steps[:count], rejected))]


def _suspects(search: LogSearch, graph: Graph, wanted: list[int], support: set[int]) -> dict[int, float]:
    """The other steps, likeliest first, each with the chance that it is the next one needed."""
    others = [position for position in range(len(graph.steps)) if position not in support]
    closeness = graph.closeness(wanted, [search.replayer.reference.shader.module, search.best.state.module])
    rarity = graph.rarity()
    all_closeness, all_rarity = (sum(scores[at] for at in others) or 1.0 for scores in (closeness, rarity))
    chances = {at: (1 - _DOUBT) * closeness[at] / all_closeness + _DOUBT * rarity[at] / all_rarity for at in others}
    return dict(sorted(chances.items(), key=lambda item: -item[1]))


def _next_needed(search: LogSearch, graph: Graph, support: set[int], suspects: dict[int, float]) -> Step:
    """Bring the suspects back in order, and find the one with which the test accepts again."""
    order = [*suspects]

    def with_likeliest(_: int, count: int) -> Replayed | None:
        made = search.replayer.replay([graph.steps[at] for at in sorted(support | graph.with_ancestors(order[:count]))])
        return made if search.keeps_needed(made) else None

    return graph.steps[order[_bisect(search, [*suspects.values()], with_likeliest)]]


def _bisect(search: LogSearch, weights: Sequence[float], with_first: Callable[[int, int], Replayed | None]) -> int:
    """The item that makes the test accept, given that it rejects none of them and accepts all.

    Each probe halves the weight left. `with_first` is given a count known to be rejected, and the count to try.
    """
    totals = [0.0, *accumulate(weights)]
    rejected, accepted = 0, len(weights)

    def probes(tried: list[int]) -> Iterator[Replayed | None]:
        while accepted - (low := tried[-1]) > 1:
            middle = (totals[low] + totals[accepted]) / 2
            count = bisect_left(totals, middle, low + 1, accepted - 1)
            if count > low + 1 and middle - totals[count - 1] < totals[count] - middle:
                count -= 1
            tried.append(count)
            yield with_first(low, count)

    while (position := search.take_first(probes(tried := [rejected]))) is not None:
        rejected, accepted = tried[position : position + 2]
    return accepted - 1
