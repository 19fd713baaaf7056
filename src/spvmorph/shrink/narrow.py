"""Finding the few steps that a bug needs, in few tests.

The test is asked only which steps are *needed*. What those steps need in turn, replay can tell by itself.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate

from spvmorph.shrink.dependencies import Graph
from spvmorph.shrink.lists import sweep
from spvmorph.shrink.replayer import Replayed
from spvmorph.shrink.search import LogSearch
from spvmorph.transforms.step import Step

# The share of suspicion that ignores closeness to the steps known to be needed.
_DOUBT = 0.25


def narrow(search: LogSearch) -> list[Step]:
    """Leave only the needed steps and what lets them apply. Returns the needed steps."""
    needed = [_last_needed(search)]
    kept: list[Step] = []
    while True:
        graph = Graph(search.best.steps, search.mentions)
        position_of = {id(step): position for position, step in enumerate(graph.steps)}
        wanted = [position_of[id(step)] for step in needed if id(step) in position_of]
        support = _support(search, graph, wanted, [position_of[id(step)] for step in kept if id(step) in position_of])
        kept = [graph.steps[position] for position in sorted(support)]
        if len(support) == len(graph.steps) or search.take_first([search.replayer.replay(kept)]) is not None:
            return needed
        needed.append(_next_needed(search, graph, wanted, support))


def _last_needed(search: LogSearch) -> Step:
    """The step that ends the shortest accepted prefix."""
    steps = search.best.steps
    weights = Graph(steps, search.mentions).rarity()
    return steps[_bisect(search, weights, lambda rejected, count: search.replayer.replay(steps[:count], rejected))]


def _next_needed(search: LogSearch, graph: Graph, wanted: list[int], support: set[int]) -> Step:
    """Bring back the other steps, likeliest first, and find the one with which the test accepts again."""
    steps, module = graph.steps, search.replayer.reference.shader.module
    others = [position for position in range(len(steps)) if position not in support]
    closeness, rarity = graph.closeness(wanted, [module, search.best.state.module]), graph.rarity()
    all_closeness, all_rarity = (sum(scores[at] for at in others) or 1.0 for scores in (closeness, rarity))
    weights = {at: (1 - _DOUBT) * closeness[at] / all_closeness + _DOUBT * rarity[at] / all_rarity for at in others}
    others.sort(key=lambda position: -weights[position])

    def with_likeliest(_: int, count: int) -> Replayed | None:
        made = search.replayer.replay([steps[at] for at in sorted(support | graph.with_ancestors(others[:count]))])
        return made if _holds(made, [steps[at] for at in wanted]) else None

    return steps[others[_bisect(search, [weights[at] for at in others], with_likeliest)]]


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


def _support(search: LogSearch, graph: Graph, wanted: list[int], kept: list[int]) -> set[int]:
    """Few steps among which the wanted ones all apply. It costs no test."""
    steps = graph.steps
    targets = [steps[position] for position in wanted]
    support = graph.with_ancestors(wanted + kept)

    def taken_of(positions: Iterable[int]) -> set[int] | None:
        search.runner.check_deadline()
        chosen = sorted(positions)
        taken = set(map(id, search.replayer.replay([steps[at] for at in chosen]).steps))
        return {at for at in chosen if id(steps[at]) in taken} if taken.issuperset(map(id, targets)) else None

    if (found := taken_of(support)) is not None:
        return found
    # A step can need a type, a constant or a fact that it does not name.
    last = max(wanted)
    nearby = graph.with_ancestors([at for at in graph.neighbours(support) if at < last])
    enough = taken_of(support | nearby) or {*range(last + 1)}

    def take_first(batches: Iterable[Sequence[int]]) -> int | None:
        nonlocal enough
        for position, batch in enumerate(batches):
            if (smaller := taken_of(enough.difference(batch))) is not None:
                enough = smaller
                return position
        return None

    sweep(sorted(enough - support, reverse=True), take_first, lambda position: position in enough)
    return enough | set(wanted)


def _holds(made: Replayed, steps: Iterable[Step]) -> bool:
    return set(map(id, made.steps)).issuperset(map(id, steps))
