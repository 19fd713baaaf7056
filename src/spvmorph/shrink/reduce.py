"""Reducing a module."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from spvmorph.ir.binary import parse
from spvmorph.shrink.edits import composites, control, declarations, functions, values
from spvmorph.shrink.edits.draft import Cut, Draft, Edit
from spvmorph.shrink.lists import sweep
from spvmorph.shrink.runner import OutOfBudgetError, RejectedStartError, Runner
from spvmorph.toolchain.validator import Validator

_CUTS = (
    declarations.DROP_CLUTTER,
    functions.ERASE_CALLS,
    control.SKIP_CONSTRUCT,
    values.ERASE_EFFECT,
    values.ERASE_VALUE,
    control.UNWRAP_CONSTRUCT,
    functions.INLINE,
    functions.TRIM_SIGNATURE,
    control.DROP_SEAM,
    values.TAKE_SHORTCUT,
    values.MAKE_UNDEFINED,
    control.NARROW_FORK,
    values.ERASE_ALONE,
    values.DROP_OPERANDS,
    composites.DROP_MEMBER,
    declarations.DROP_SETTING,
    composites.SUBSTITUTE_TYPE,
    declarations.MERGE_TWINS,
)
# These keep a module's meaning, so most bugs outlive all their edits at once.
_HARMLESS = (declarations.DROP_CLUTTER, declarations.DROP_SETTING, composites.DROP_MEMBER, values.DROP_OPERANDS)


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
) -> Reduced:
    """The least module found that the runner's test accepts. `on_best` is told of each better one.

    The test sees only candidates that are valid and that pass `guard`. `binary` is taken to be both.
    Raises RejectedStartError or FlakyTestError if the test cannot steer the search.
    """
    search = _Search(Draft(parse(binary)), validator, runner, on_best, guard)
    try:
        if not runner.trusted and not runner.accepts(binary):
            raise RejectedStartError("the test rejects the starting module")
        search.note_best()
        search.run()
        runner.confirm(search.best.binary)
    except OutOfBudgetError:
        return Reduced(search.best.binary, search.best.size.instructions)
    return Reduced(search.best.binary, search.best.size.instructions, True)


class _Search:
    def __init__(
        self,
        start: Draft,
        validator: Validator,
        runner: Runner,
        on_best: Callable[[Reduced], None] | None,
        guard: Callable[[bytes], bool] | None,
    ) -> None:
        self.best = start
        self._validator = validator
        self._runner = runner
        self._on_best = on_best
        self._guard = guard

    def run(self) -> None:
        before = None
        while before is not self.best:
            before = self.best
            for cut in _CUTS:
                self._sweep(cut)

    def _sweep(self, cut: Cut) -> None:
        edits = self._valid_among(self.best.edits(cut))
        sweep(edits, self._take_first, lambda edit: self.best.has_site(edit), len(edits) if cut in _HARMLESS else None)

    def _take_first(self, batches: Iterable[Sequence[Edit]]) -> int | None:
        found = self._runner.first(map(self._candidate, batches))
        if found is None:
            return None
        position, self.best = found
        self.note_best()
        return position

    def note_best(self) -> None:
        if self._on_best:
            self._on_best(Reduced(self.best.binary, self.best.size.instructions))

    def _valid_among(self, edits: list[Edit]) -> list[Edit]:
        """Edits that break the module would spoil whole batches, and finding them costs no test."""
        valid, pending = [], [edits] if edits else []
        while pending:
            self._runner.check_deadline()
            batch = pending.pop()
            if not self._validator.complaint(self.best.edited(batch).binary):
                valid += batch
            elif len(batch) > 1:
                pending += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
        return valid

    def _candidate(self, batch: Sequence[Edit]) -> Draft | None:
        draft = self.best.edited(batch)
        if draft.size >= self.best.size or self._validator.complaint(draft.binary):
            return None
        return draft if self._guard is None or self._guard(draft.binary) else None
