"""The state of one shrinking of a log, which each of its phases improves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from spvmorph.shrink.dependencies import Mentions
from spvmorph.shrink.lists import sweep
from spvmorph.shrink.replayer import Replayed, Replayer
from spvmorph.shrink.runner import Runner
from spvmorph.transforms.step import Step


class LogSearch:
    """`best` is valid, has no step that has turned hazardous, and has been accepted by the test."""

    def __init__(self, replayer: Replayer, runner: Runner, on_best: Callable[[Replayed], None]) -> None:
        self.replayer = replayer
        self.runner = runner
        self.best = replayer.start
        self.mentions = Mentions()
        self._on_best = on_best

    def take_first(self, candidates: Iterable[Replayed | None]) -> int | None:
        """Make the first candidate that the test accepts the best, and give its position."""
        found = self.runner.first(map(self._if_valid, candidates))
        if found is None:
            return None
        position, self.best = found
        self._on_best(self.best)
        return position

    def sweep(
        self,
        steps: Sequence[Step],
        without: Callable[[Sequence[Step]], Replayed | None],
        stride: int | None = None,
        origin: Callable[[Step], Step] = lambda step: step,
    ) -> bool:
        """Drop as many of these steps as the test allows, last first. Says whether any went."""
        start = self.best
        present = set(map(id, start.steps))

        def take_first(batches: Iterable[Sequence[Step]]) -> int | None:
            nonlocal present
            position = self.take_first(map(without, batches))
            present = {id(origin(step)) for step in self.best.steps}
            return position

        sweep(steps[::-1], take_first, lambda step: id(step) in present, stride)
        return self.best is not start

    def without(self, batch: Sequence[Step]) -> Replayed:
        dropped = set(map(id, batch))
        return self.replayer.replay([step for step in self.best.steps if id(step) not in dropped])

    def _if_valid(self, candidate: Replayed | None) -> Replayed | None:
        return None if candidate is None or candidate.state.validator.complaint(candidate.binary) else candidate
