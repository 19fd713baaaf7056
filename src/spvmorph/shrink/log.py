"""Shrinking a log."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from spvmorph.shrink.dependencies import Graph
from spvmorph.shrink.donated import cut_donated_functions
from spvmorph.shrink.narrow import narrow
from spvmorph.shrink.reaim import shorten_chains
from spvmorph.shrink.replayer import Replayed, Replayer
from spvmorph.shrink.runner import AcceptedReferenceError, OutOfBudgetError, RejectedStartError, Runner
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
    except OutOfBudgetError:
        return Shrunk(search.best.binary, search.best.steps)
    return Shrunk(search.best.binary, search.best.steps, True)


def _check_test(search: LogSearch) -> None:
    if not search.runner.accepts_start(search.best.binary):
        raise RejectedStartError("the test rejects the starting variant")
    if not search.runner.trusted and search.runner.accepts(search.replayer.replay([]).binary):
        raise AcceptedReferenceError("the test accepts the bare reference, so no step of the log is needed")


def _polish(search: LogSearch) -> None:
    """End with a log from which no one step can be dropped."""
    shorten_chains(search, search.less(search.needed))
    while True:
        while search.sweep(search.best.steps, lambda batch: search.replayer.replay(search.less(batch)), stride=1):
            pass
        if len(search.best.steps) <= _SHORT_ENOUGH:
            return
        # A step can seem needed only because another is aimed at it.
        graph = Graph(search.best.steps, search.mentions)
        if not shorten_chains(search, [graph.steps[position] for position in graph.named_by_others()]):
            return
