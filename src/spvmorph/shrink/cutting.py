"""The order in which cuts are tried, for a whole module or for one function of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from spvmorph.shrink.edits import composites, control, declarations, functions, values
from spvmorph.shrink.edits.draft import Cut, Draft, Edit
from spvmorph.shrink.lists import most_that_fit, sweep

# Those that take the most at once come first.
ALL_CUTS = (
    declarations.DROP_CLUTTER,
    declarations.RUN_ALONE,
    functions.ERASE_CALLS,
    control.SKIP_CONSTRUCT,
    values.ERASE_EFFECT,
    values.ERASE_VALUE,
    control.UNWRAP_CONSTRUCT,
    functions.INLINE,
    functions.TRIM_SIGNATURE,
    control.DROP_SEAM,
    values.TAKE_SHORTCUT,
    values.OTHER_TRUTH,
    values.MAKE_UNDEFINED,
    control.GO_TO_MERGE,
    control.KEEP_ONLY_CONDITION,
    control.NARROW_FORK,
    values.ERASE_ALONE,
    values.DROP_OPERANDS,
    values.DROP_HINT,
    composites.DROP_MEMBER,
    declarations.DROP_ADDRESSES,
    declarations.DROP_SETTING,
    composites.USE_32_BITS,
    composites.SUBSTITUTE_TYPE,
    declarations.MERGE_TWINS,
    declarations.REPLACE_TEXT,
)
# These keep a module's meaning, so most bugs outlive all their edits at once.
_HARMLESS = (
    declarations.DROP_CLUTTER,
    declarations.DROP_SETTING,
    composites.DROP_MEMBER,
    values.DROP_OPERANDS,
    values.DROP_HINT,
    control.DROP_SEAM,
    declarations.REPLACE_TEXT,
)


class Cutting:
    """Sweeps each cut over the best draft, round after round, until a round gains nothing."""

    def __init__(self, start: Draft, cuts: Sequence[Cut]) -> None:
        self.best = start
        self._cuts = cuts
        # Whether the last sweep met no refusal. If so, the next starts with all its edits at once.
        self._is_lucky = False
        self._keeps_writes = False

    def edits(self, cut: Cut) -> list[Edit]:
        return self.best.edits(cut)

    def is_fit(self, draft: Draft) -> bool:
        """Whether the draft may be offered to the test. It costs no test to ask."""
        raise NotImplementedError

    def offer(self, drafts: Iterable[Draft]) -> int | None:
        """Make the first that is accepted the best, and give its position. Each is fit, or is the best itself."""
        raise NotImplementedError

    def run(self) -> None:
        before = None
        while before is not self.best:
            before = self.best
            for cut in self._cuts:
                self._sweep(cut)
            # A write that has outlived a round may be the trigger itself, so only a cut aimed at it takes it now.
            self._keeps_writes = True

    def _sweep(self, cut: Cut) -> None:
        if not (edits := self.edits(cut)):
            return
        refused = sweep(
            edits,
            lambda batches: self.offer(most_that_fit(batch, self._edited) or self.best for batch in batches),
            lambda edit: self.best.has_site(edit),
            len(edits) if cut in _HARMLESS or self._is_lucky else None,
        )
        self._is_lucky = not refused

    def _edited(self, batch: Sequence[Edit]) -> Draft | None:
        draft = self.best.edited(batch, self._keeps_writes)
        if draft.size == self.best.size:
            return self.best
        return draft if draft.size < self.best.size and self.is_fit(draft) else None
