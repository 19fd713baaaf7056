"""Reducing a module."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from spvmorph.ir.binary import parse
from spvmorph.shrink.cutting import ALL_CUTS, Cutting
from spvmorph.shrink.edits.draft import Cut, Draft
from spvmorph.shrink.edits.values import ERASE_VALUE
from spvmorph.shrink.runner import RejectedStartError, Runner, SearchOverError
from spvmorph.toolchain.validator import Validator

if TYPE_CHECKING:
    from spvmorph.inputs.job import Job


class Reduced(NamedTuple):
    binary: bytes
    instructions: int
    # False if the runner's budget ended the search.
    finished: bool = False


def reduce_module(
    binary: bytes,
    validator: Validator,
    runner: Runner,
    on_best: Callable[[Reduced], None] | None = None,
    guard: Callable[[bytes], bool] | None = None,
    job: Job | None = None,
) -> Reduced:
    """The least module found that the runner's test accepts. `on_best` is told of the start, and of each better one.

    The test sees only candidates that are valid and that pass `guard`. `binary` is taken to be both.
    With a `job`, a value may give way to the constant that it is on those inputs.
    Raises RejectedStartError or FlakyTestError if the test cannot steer the search.
    """
    on_best = on_best or (lambda _: None)
    cuts = [*ALL_CUTS]
    if job:
        from spvmorph.shrink.edits.observed import known_value_cut

        cuts.insert(cuts.index(ERASE_VALUE), known_value_cut(job))
    reduction = _Reduction(Draft(parse(binary)), cuts, validator, runner, on_best, guard or (lambda _: True))
    try:
        if not runner.accepts_start(reduction.best.binary):
            raise RejectedStartError("the test rejects the starting module")
        on_best(reduction.result())
        reduction.run()
        runner.confirm(reduction.best.binary)
    except SearchOverError:
        return reduction.result()
    return reduction.result()._replace(finished=True)


class _Reduction(Cutting):
    def __init__(
        self,
        start: Draft,
        cuts: Sequence[Cut],
        validator: Validator,
        runner: Runner,
        on_best: Callable[[Reduced], None],
        guard: Callable[[bytes], bool],
    ) -> None:
        super().__init__(start, cuts)
        self._validator = validator
        self._runner = runner
        self._on_best = on_best
        self._guard = guard

    def result(self) -> Reduced:
        return Reduced(self.best.binary, self.best.size.instructions)

    def is_fit(self, draft: Draft) -> bool:
        self._runner.check_deadline()
        return self._validator.complaint(draft.binary) is None and self._guard(draft.binary)

    def offer(self, drafts: Iterable[Draft]) -> int | None:
        found = self._runner.first(drafts)
        if found is None:
            return None
        if found[1] is not self.best:
            self.best = found[1]
            self._on_best(self.result())
        return found[0]
