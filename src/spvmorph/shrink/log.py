"""Shrinking a log."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from spvmorph.shrink.narrow import narrow
from spvmorph.shrink.reaim import shorten_chains
from spvmorph.shrink.replayer import Replayed, Replayer
from spvmorph.shrink.runner import AcceptedReferenceError, OutOfBudgetError, RejectedStartError, Runner
from spvmorph.shrink.search import LogSearch
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.step import Step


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
        if not runner.trusted:
            _check_test(search)
        note_best(search.best)
        needed = narrow(search) if search.best.steps else []
        shorten_chains(search, needed)
        while search.sweep(search.best.steps, search.without, stride=1):
            pass
        runner.confirm(search.best.binary)
    except OutOfBudgetError:
        return Shrunk(search.best.binary, search.best.steps)
    return Shrunk(search.best.binary, search.best.steps, True)


def _check_test(search: LogSearch) -> None:
    if not search.runner.accepts(search.best.binary):
        raise RejectedStartError("the test rejects the starting variant")
    if search.runner.accepts(search.replayer.replay([]).binary):
        raise AcceptedReferenceError("the test accepts the bare reference, so no step of the log is needed")
