"""Shrinking a log."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from spvmorph.shrink.dependencies import Graph
from spvmorph.shrink.donated import cut_donated_functions
from spvmorph.shrink.narrow import narrow
from spvmorph.shrink.reaim import shorten_chains
from spvmorph.shrink.replayer import Replayed, Replayer
from spvmorph.shrink.runner import AcceptedReferenceError, RejectedStartError, Runner, SearchOverError
from spvmorph.shrink.search import LogSearch
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.step import Step

# A longer result is worth another round of tests.
_SHORT_ENOUGH = 10


class Shrunk(NamedTuple):
    binary: bytes
    # They replay to `binary` by themselves.
    steps: list[Step]
    # False if the runner's budget ended the search.
    finished: bool = False


def shrink_log(
    reference: Reference, log: Sequence[Step], runner: Runner, on_best: Callable[[Shrunk], None] | None = None
) -> Shrunk:
    """The least log found whose variant the runner's test accepts. `on_best` is told of each better one.

    Raises RejectedStartError, AcceptedReferenceError or FlakyTestError if the test cannot steer the search.
    """

    def note_best(best: Replayed) -> None:
        if on_best:
            on_best(Shrunk(best.binary, best.steps))

    search = LogSearch(Replayer(reference, log), runner, note_best)
    try:
        _check_test(search)
        note_best(search.best)
        if search.best.steps:
            narrow(search)
        cut_donated_functions(search)
        _polish(search)
        runner.confirm(search.best.binary)
    except SearchOverError:
        return Shrunk(search.best.binary, search.best.steps)
    return Shrunk(search.best.binary, search.best.steps, True)


def _check_test(search: LogSearch) -> None:
    if not search.runner.accepts_start(search.best.binary):
        raise RejectedStartError("the test rejects the starting variant")
    if not search.runner.trusted and search.runner.accepts(search.replayer.replay([]).binary):
        raise AcceptedReferenceError("the test accepts the bare reference, so no step of the log is needed")


def _polish(search: LogSearch) -> None:
    """End with a log from which no one step can be dropped."""

    def without_loose_ends(batch: Sequence[Step]) -> Replayed | None:
        made = search.without(batch)
        return made if len(made.steps) + len(batch) == len(search.best.steps) else None

    shorten_chains(search, search.less(search.needed))
    while True:
        length = len(search.best.steps)
        search.sweep(search.best.steps, without_loose_ends, stride=1)
        if len(search.best.steps) > _SHORT_ENOUGH:
            # A step can seem needed only because another is aimed at it.
            graph = Graph(search.best.steps, search.mentions)
            shorten_chains(
                search, [graph.steps[at] for at in graph.named_by_others() if graph.steps[at].family != "declarations"]
            )
        # Dropping a step that others need seldom works, so that is tried only when all else is done.
        if len(search.best.steps) == length and not search.sweep(search.best.steps, search.without, stride=1):
            return
