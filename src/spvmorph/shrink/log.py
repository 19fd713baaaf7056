"""Shrinking a log."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from spvmorph.shrink.lists import sweep
from spvmorph.shrink.replayer import Replayed, Replayer
from spvmorph.shrink.runner import AcceptedReferenceError, OutOfBudgetError, RejectedStartError, Runner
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
    replayer = Replayer(reference, log)
    best = replayer.start

    def without(batch: Sequence[Step]) -> Replayed | None:
        dropped = set(map(id, batch))
        made = replayer.replay([step for step in best.steps if id(step) not in dropped])
        return None if reference.shader.validator.complaint(made.binary) else made

    def take_first(batches: Iterable[Sequence[Step]]) -> int | None:
        nonlocal best
        found = runner.first(map(without, batches))
        if found is None:
            return None
        best = found[1]
        if on_best:
            on_best(Shrunk(best.binary, best.steps))
        return found[0]

    try:
        if not runner.trusted and not runner.accepts(best.binary):
            raise RejectedStartError("the test rejects the starting variant")
        if not runner.trusted and runner.accepts(replayer.replay([]).binary):
            raise AcceptedReferenceError("the test accepts the bare reference")
        sweep(best.steps[::-1], take_first)
        while len(sweep(before := best.steps[::-1], take_first, stride=1)) < len(before):
            pass
        runner.confirm(best.binary)
    except OutOfBudgetError:
        return Shrunk(best.binary, best.steps)
    return Shrunk(best.binary, best.steps, True)
