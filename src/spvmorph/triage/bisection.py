"""Quick experiments that place a failure: in an optimiser's pass, in a known bucket, or in a step of ours."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache

from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.oracle.expectation import OwnFaultError, variant_result
from spvmorph.oracle.oracle import Oracle
from spvmorph.oracle.prepared import Prepared
from spvmorph.oracle.symptoms import HANG, WRONG
from spvmorph.targets.component import Component
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.replay import attempt, replay, start_replay
from spvmorph.transforms.step import Step
from spvmorph.triage.case import Case, fails_alike, run_again
from spvmorph.triage.causes import Cause, is_one_pass, mark_of, opcodes_of, share_a_faulty_pass, with_kin
from spvmorph.triage.finding import Known


def up_to_culprit(oracle: Oracle, case: Case) -> Case:
    """The case with no passes beyond the one after which it first fails."""
    if case.options.passes is None or case.verdict.status == HANG:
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


def explain(oracle: Oracle, case: Case, cause: Cause, known: Sequence[Known]) -> int | Case:
    """Place a failure that has no symptom, without shrinking it.

    For each bucket that could be behind it, the steps that could bring that bug on are left out. Returns the entry
    of the bucket whose steps cure it, or else the case as it then is, which has none of the known causes.
    """
    reference = oracle.prepared.reference
    for entry, other, _ in known:
        # Wrong code may as well loop for ever, or write out of bounds.
        is_effect = other.outcome == WRONG and bool(other.triggers and case.steps) and not case.options.compile_only
        is_alike = other.target == cause.target and (other.outcome == cause.outcome or is_effect)
        if other.symptom or not is_alike or (other.culprit and not is_one_pass(other.culprit, cause.culprit)):
            continue
        if not case.steps and share_a_faulty_pass(cause, other):
            return entry
        if marks := other.triggers or set(other.marks):
            is_possible = marks <= with_kin(opcodes_of(parse(case.binary)))
            # A reference has no steps to leave out, and one that holds a known trigger can show nothing else.
            if is_possible and other.triggers and not case.steps:
                return entry
            rest = _steps_adding_none(reference, case.steps, marks) if is_possible else case.steps
        else:
            is_possible = {step.kind for step in case.steps}.issuperset(other.kinds)
            rest = [step for step in case.steps if not (is_possible and step.kind in other.kinds)]
        if len(rest) < len(case.steps):
            thinned = replay(reference, rest, sound=True)
            if thinned.state.complaint():
                continue
            if not (thinner := fails_alike(oracle, case.with_module(thinned.binary, thinned.steps))):
                return entry
            case = thinner
    return case


def _steps_adding_none(reference: Reference, steps: Sequence[Step], marks: set[str]) -> list[Step]:
    """The steps that add no instruction with one of these names."""
    opcodes = {getattr(op, name.removeprefix("Op"), op.ExtInst) for name in marks}
    state = start_replay(reference, steps)
    module, rest = state.module, []
    for step in steps:
        counts = [len(module.by_opcode[opcode]) for opcode in opcodes]
        attempt(state, step)
        # New instructions go to the end of their opcode's list.
        added = [
            inst for opcode, count in zip(opcodes, counts, strict=True) for inst in module.by_opcode[opcode][count:]
        ]
        if marks.isdisjoint(mark_of(module, inst) for inst in added):
            rest.append(step)
    return rest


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
