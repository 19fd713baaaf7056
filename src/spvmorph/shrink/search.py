"""The state of one shrinking of a log, which each of its phases improves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from spvmorph.shrink.dependencies import Graph, Mentions
from spvmorph.shrink.lists import sweep
from spvmorph.shrink.notes import Notes
from spvmorph.shrink.replayer import Replayed, Replayer
from spvmorph.shrink.runner import Runner
from spvmorph.transforms.step import Step

AnyStep = TypeVar("AnyStep", bound=Step)


class LogSearch:
    """`best` is valid, has no step that has turned hazardous, and has been accepted by the test.

    A step that is re-aimed or cut down counts as the step that it was derived from.
    """

    def __init__(self, replayer: Replayer, runner: Runner, on_best: Callable[[Replayed], None]) -> None:
        self.replayer = replayer
        self.runner = runner
        self.mentions = Mentions()
        # The steps that the test has been seen to turn on. A candidate that loses one by the way is not worth a test.
        self.needed: list[Step] = []
        self._on_best = on_best
        self._origins: Notes[Step] = Notes()
        self._set_best(replayer.start)

    def derive(self, step: AnyStep, source: Step) -> AnyStep:
        if step is not source:
            self._origins.put(step, self._origins.get(source) or source)
        return step

    def key(self, step: Step) -> int:
        """The same for all the forms of a step."""
        return id(self._origins.get(step) or step)

    def has(self, step: Step) -> bool:
        return self.key(step) in self._forms

    def current_form(self, step: Step) -> Step | None:
        return self._forms.get(self.key(step))

    def keeps_needed(self, made: Replayed, dropped: Iterable[Step] = ()) -> bool:
        accounted = {*map(self.key, made.steps), *map(self.key, dropped)}
        return all(self.key(step) in accounted for step in self.needed if self.has(step))

    def less(self, batch: Iterable[Step]) -> list[Step]:
        dropped = set(map(self.key, batch))
        return [step for key, step in self._forms.items() if key not in dropped]

    def without(self, batch: Iterable[Step]) -> Replayed:
        return self.replayer.replay(self.less(batch))

    def take_first(self, candidates: Iterable[Replayed | None]) -> int | None:
        """Make the first candidate that the test accepts the best, and give its position."""
        found = self.runner.first(map(self._if_valid, candidates))
        if found is None:
            return None
        if found[1] is not self.best:
            self._set_best(found[1])
            self._on_best(self.best)
        return found[0]

    def sweep(self, steps: Sequence[Step], without: Callable[[Sequence[Step]], Replayed | None], stride: int) -> bool:
        """Drop as many of these steps as the test allows, last first. Says whether any went."""
        start = self.best
        sweep(steps[::-1], lambda batches: self.take_first(map(without, batches)), self.has, stride)
        return self.best is not start

    def drop_unused_declarations(self) -> None:
        """Drop, with one test, the declarations and donated functions that no other step names or needs."""
        steps = self.best.steps
        graph, needed = Graph(steps, self.mentions), set(map(self.key, self.needed))
        doers = [
            position
            for position, step in enumerate(steps)
            if self.key(step) in needed or not (step.family == "declarations" or step.kind == "add_function")
        ]
        kept = self.support(graph, doers)
        if len(kept) < len(steps):
            self.take_first([self.replayer.replay([steps[position] for position in sorted(kept)])])

    def support(self, graph: Graph, wanted: Sequence[int], known: Sequence[int] = ()) -> set[int]:
        """Few steps among which the wanted ones all apply; those `known` are tried first. It costs no test."""
        steps = graph.steps
        named = graph.with_ancestors([*wanted, *known])

        def taken_of(positions: Iterable[int]) -> set[int] | None:
            self.runner.check_deadline()
            chosen = sorted(positions)
            taken = set(map(id, self.replayer.replay([steps[at] for at in chosen]).steps))
            return (
                {at for at in chosen if id(steps[at]) in taken}
                if all(id(steps[at]) in taken for at in wanted)
                else None
            )

        if (found := taken_of(named)) is not None:
            return found
        # A step can need a type, a constant or a fact that it does not name.
        last = max(wanted)
        nearby = graph.with_ancestors([at for at in graph.neighbours(named) if at < last])
        enough = taken_of(named | nearby) or {*range(last + 1)}

        def take_first(batches: Iterable[Sequence[int]]) -> int | None:
            nonlocal enough
            for position, batch in enumerate(batches):
                if (smaller := taken_of(enough.difference(batch))) is not None:
                    enough = smaller
                    return position
            return None

        sweep(sorted(enough - named, reverse=True), take_first, lambda position: position in enough)
        return enough

    def _set_best(self, best: Replayed) -> None:
        self.best = best
        self._forms = {self.key(step): step for step in best.steps}

    def _if_valid(self, candidate: Replayed | None) -> Replayed | None:
        if candidate is None or candidate is self.best:
            return candidate
        return None if candidate.state.validator.complaint(candidate.binary) else candidate
