"""Quick experiments that place a failure: in an optimiser's pass, in a known bucket, or in a step of ours."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from spvmorph.hunt.causes import HANG, WRONG, Cause, is_one_pass, mark_of, opcodes_of, share_a_faulty_pass, with_kin
from spvmorph.hunt.oracle import Failure, Oracle, OwnFaultError, Passes
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.replay import attempt, replay, start_replay
from spvmorph.transforms.step import Step


class Known(NamedTuple):
    entry: int
    cause: Cause
    # While the bucket's case is long, one of fewer steps than this is worth sending.
    wants_under: int = 0


class Case(NamedTuple):
    """A variant that fails, or with no steps the reference itself."""

    binary: bytes
    steps: Sequence[Step]
    passes: Passes
    failure: Failure


def fails_alike(oracle: Oracle, binary: bytes, passes: Passes, failure: Failure) -> Failure | None:
    try:
        again = oracle.on_variant(binary, passes)
    except OwnFaultError:
        return None
    return again._replace(symptom=failure.symptom) if again and again.is_like(failure) else None


def up_to_culprit(oracle: Oracle, case: Case) -> Case:
    """The case with no passes beyond the one after which it first fails."""
    if case.passes is None or case.failure.outcome == HANG:
        return case
    passes = oracle.target.expand_passes(case.passes)

    @cache
    def failure_after(count: int) -> Failure | None:
        return fails_alike(oracle, case.binary, passes[:count], case.failure)

    count = 0 if failure_after(0) else bisect_left(range(len(passes)), True, key=lambda at: bool(failure_after(at)))
    failure = failure_after(count)
    return case._replace(passes=passes[:count], failure=failure) if failure else case


def culprit_of(oracle: Oracle, case: Case) -> str:
    """The last pass, if the list is one of single passes."""
    if not case.passes or oracle.target.expand_passes(case.passes) != tuple(case.passes):
        return ""
    return case.passes[-1].partition("=")[0]


def culprit_once_cut(oracle: Oracle, case: Case, cause: Cause) -> str:
    """The pass that was blamed, unless cutting the list down has shown that it is not needed."""
    is_needed = cause.culprit in [each.partition("=")[0] for each in case.passes or ()]
    return cause.culprit if is_needed or not cause.culprit else culprit_of(oracle, case)


def explain(oracle: Oracle, case: Case, cause: Cause, known: Sequence[Known]) -> int | Case:
    """Place a failure that has no symptom, without shrinking it.

    For each bucket that could be behind it, the steps that could bring that bug on are left out. Returns the entry
    of the bucket whose steps cure it, or else the case as it then is, which has none of the known causes.
    """
    reference = oracle.subject.reference
    for entry, other, _ in known:
        # Wrong code may as well loop for ever, or write out of bounds.
        is_effect = other.outcome == WRONG and bool(other.triggers and case.steps) and oracle.runs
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
            rest = _without_makers(reference, case.steps, marks) if is_possible else case.steps
        else:
            is_possible = {step.kind for step in case.steps}.issuperset(other.kinds)
            rest = [step for step in case.steps if not (is_possible and step.kind in other.kinds)]
        if len(rest) < len(case.steps):
            thinned = replay(reference, rest, sound=True)
            if thinned.state.complaint():
                continue
            if not (failure := fails_alike(oracle, thinned.binary, case.passes, case.failure)):
                return entry
            case = Case(thinned.binary, thinned.steps, case.passes, failure)
    return case


def _without_makers(reference: Reference, steps: Sequence[Step], marks: set[str]) -> list[Step]:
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


def up_to_own_fault(oracle: Oracle, steps: Sequence[Step]) -> Sequence[Step]:
    """A shortest start of the log that the interpreter or the validator refuses."""

    def is_faulty(count: int) -> bool:
        made = replay(oracle.subject.reference, steps[:count])
        if made.state.complaint():
            return True
        try:
            oracle.vouch(made.binary)
        except OwnFaultError:
            return True
        return False

    return steps[: bisect_left(range(len(steps)), True, key=is_faulty)]
