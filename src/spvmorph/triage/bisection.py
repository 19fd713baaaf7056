"""Quick experiments that place a failure: in an optimiser's pass, or in a step of ours."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache

from spvmorph.oracle.expectation import OwnFaultError, variant_result
from spvmorph.oracle.oracle import Oracle
from spvmorph.oracle.prepared import Prepared
from spvmorph.shrink.lists import minimise
from spvmorph.targets.component import Component
from spvmorph.transforms.replay import replay
from spvmorph.transforms.step import Step
from spvmorph.triage.case import Case, fails_alike, run_again


def up_to_culprit(oracle: Oracle, case: Case) -> Case:
    """The case with no passes beyond the one after which it first fails."""
    if case.options.passes is None:
        return case
    passes = oracle.target.tested.expand_passes(case.options.passes)

    @cache
    def case_after(count: int) -> Case | None:
        return fails_alike(oracle, case.with_options(passes=passes[:count]))

    count = 0 if case_after(0) else bisect_left(range(len(passes)), True, key=lambda at: bool(case_after(at)))
    found = case_after(count) or case
    # A pass is not to blame for what it does with a module that an earlier one has spoilt.
    before = found.with_options(passes=passes[: count - 1], compile_only=oracle.options.compile_only)
    if count > 1 and (earlier := run_again(oracle, before)) and earlier.verdict.failed:
        return up_to_culprit(oracle, earlier)
    return found


def culprit_of(tested: Component, passes: tuple[str, ...] | None, blamed: str = "") -> str:
    """The last pass, if the list is one of single passes. One that was `blamed` stays so while the list needs it."""
    if blamed in [each.partition("=")[0] for each in passes or ()]:
        return blamed
    return passes[-1].partition("=")[0] if passes and tested.expand_passes(passes) == passes else ""


def cut_passes(oracle: Oracle, case: Case, deadline: float) -> Case:
    best = case

    def is_interesting(passes: list[str]) -> bool:
        nonlocal best
        best = (found := fails_alike(oracle, case.with_options(passes=tuple(passes)))) or best
        return found is not None

    if case.options.passes:
        minimise(oracle.target.tested.expand_passes(case.options.passes), is_interesting, deadline)
    return best


def up_to_own_fault(prepared: Prepared, steps: Sequence[Step]) -> Sequence[Step]:
    """A shortest start of the log that the interpreter or the validator refuses."""

    def is_faulty(count: int) -> bool:
        made = replay(prepared.reference, steps[:count])
        if made.state.complaint():
            return True
        try:
            variant_result(prepared, made.binary)
        except OwnFaultError:
            return True
        return False

    return steps[: bisect_left(range(len(steps)), True, key=is_faulty)]
