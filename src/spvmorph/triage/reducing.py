"""The least module that shows a failure, and the first value in it that goes wrong."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from spvmorph.inputs.job import Job
from spvmorph.inputs.reflection import entry_name
from spvmorph.interpret.observe import observed_values
from spvmorph.interpret.run import DEFAULT_BUDGET
from spvmorph.ir.binary import parse, parsed
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.oracle.oracle import Oracle
from spvmorph.oracle.symptoms import WRONG
from spvmorph.oracle.verdict import Verdict
from spvmorph.shrink.edits.draft import Draft
from spvmorph.shrink.edits.exposing import exposures, lifted, plain_instances
from spvmorph.shrink.jobs import reduce_job
from spvmorph.shrink.reduce import reduce_module
from spvmorph.shrink.runner import Runner
from spvmorph.toolchain.assembly import assemble, disassemble
from spvmorph.triage.case import Case
from spvmorph.triage.features import RARE, count_features, instruction_features, top_rank

# A module with more values than this is not searched for the first that is wrong.
_MOST_VALUES = 60
# Before any cut, so many of the expressions that the steps added are tried by themselves.
_FIRST_LIFTS = 8


class Exposed(NamedTuple):
    """The id of a value that is wrong, and a case whose only output it is."""

    value: int
    case: Case


class Reduction(NamedTuple):
    case: Case
    job: Job
    first_wrong: Exposed | None = None


class Reducer:
    """A module that is well defined stays so, even if it only has to be compiled, and is judged by its own result."""

    def __init__(self, oracle: Oracle, start: Case) -> None:
        self._oracle, self._start = oracle, start
        self._allowed = {*count_features(start.binary)}
        self._result = oracle.result_of(start.binary, DEFAULT_BUDGET) if oracle.prepared.expected else None
        self._budget = 2 * self._result.work + 1000 if self._result else 0

    def failing(self, case: Case) -> Case | None:
        """With its new verdict, if it fails as the start does."""
        oracle, binary, runs = self._oracle, case.binary, not case.options.compile_only
        entries = map(entry_name, parsed(binary).by_opcode[op.EntryPoint])
        if (runs and not self._result) or oracle.prepared.job.entry_point not in entries:
            return None
        # A cut that brought in a rare feature could turn this case into one of another bug.
        if top_rank(count_features(binary).keys() - self._allowed) >= RARE:
            return None
        verdict = oracle.test_module(binary, case.options, self._budget)
        if not (verdict and verdict.is_like(self._start.verdict)):
            return None
        if verdict.status == WRONG and _clarity(verdict) < _clarity(self._start.verdict):
            return None
        is_defined = runs or not self._result or oracle.result_of(binary, self._budget)
        return Case(binary, (), case.options, verdict) if is_defined else None

    def reduce(self, deadline: float) -> tuple[Case | None, bool]:
        """Also says whether the search came to its end."""
        if not (best := self.failing(self._start)):
            return None, True
        added = [
            each for each in parse(best.binary).defs if each not in self._oracle.prepared.reference.shader.module.defs
        ]
        best = self._lifted(best, sorted(added, reverse=True), _FIRST_LIFTS) or best
        best, is_finished = self._cut(self._with_fewest_passes(best), deadline)
        # Cuts alone get stuck, so each of these gives them another start.
        for restart in (self._with_fewest_passes, self._lifted, self._with_one_output):
            if is_finished and (start := restart(best)) and start is not best:
                other, is_finished = self._cut(start, deadline)
                best = min(other, best, key=_size)
        if is_finished and (plain := self._plain(best)):
            best, is_finished = self._cut(plain, deadline)
        return self._renumbered(best), is_finished

    def first_wrong(self, case: Case) -> Exposed | None:
        """Each value in turn, in the order in which they are computed, is made the only output."""
        job, draft = self._oracle.prepared.job, Draft(parse(case.binary))
        seen = observed_values(draft.module, job) if case.verdict.status == WRONG else {}
        values = [each for each in seen if _is_computed(draft.module.defs[each])]
        for value in values if len(values) <= _MOST_VALUES else ():
            for exposing in exposures(draft, job, value):
                if (found := self._if_valid(case.with_module(exposing.binary))) and found.verdict.differences():
                    return Exposed(value, found)
        return None

    def conclude(self, case: Case) -> Reduction:
        """With the fewest inputs and invocations that it fails with. The case's verdict is that of a thorough run."""
        oracle, best = self._oracle, case

        def is_interesting(binary: bytes, job: Job) -> bool:
            nonlocal best
            self._oracle = oracle.on(job)
            if found := self.failing(case.with_module(binary)):
                # A quick run looks for no frames.
                trace, frames = found.verdict.trace, case.verdict.trace.tested.frames
                trace = trace.with_tested(replace(trace.tested, frames=frames))
                best = found._replace(verdict=found.verdict._replace(trace=trace, symptom=case.verdict.symptom))
            return found is not None

        self._oracle = oracle.on(job := reduce_job(case.binary, oracle.prepared.job, is_interesting))
        return Reduction(best, job, self.first_wrong(best))

    def _with_one_output(self, case: Case) -> Case | None:
        return exposed.case if (exposed := self.first_wrong(case)) else None

    def _lifted(self, case: Case, values: Sequence[int] | None = None, most: int = _MOST_VALUES) -> Case | None:
        """The first expression that fails by itself, with none of the control flow around it."""
        job, draft = self._oracle.prepared.job, Draft(parse(case.binary))
        defs, seen = draft.module.defs, observed_values(draft.module, job) if self._result else {}
        ordered = [*seen, *(defs.keys() - seen)] if values is None else values
        lifts = ((each, lifted(draft, job, each, seen)) for each in ordered if _is_computed(defs[each]))
        tried = islice(((value, alone) for value, alone in lifts if alone), most)
        return next(filter(None, (self._alone(case, alone, value) for value, alone in tried)), None)

    def _plain(self, case: Case) -> Case | None:
        """No cut tells whether a special use of an opcode matters, such as on a pointer. A plain use of it does."""
        job, draft = self._oracle.prepared.job, Draft(parse(case.binary))
        insts = [inst for inst in draft.module.instructions() if _is_computed(inst)]
        special = [inst for inst in insts if len({*instruction_features(draft.module, inst)}) > 1]
        for inst in special[:_FIRST_LIFTS]:
            rank, alone = top_rank(instruction_features(draft.module, inst)), lifted(draft, job, inst.id, {})
            for plain in plain_instances(alone, inst.id) if alone and rank >= RARE else ():
                is_valid = not self._oracle.prepared.source.validator.complaint(plain.binary)
                if (
                    is_valid
                    and top_rank(count_features(plain.binary)) < rank
                    and (found := self._alone(case, plain, inst.id))
                ):
                    return found
        return None

    def _alone(self, case: Case, draft: Draft, value: int) -> Case | None:
        """For a lifted value. One that is not used shows no wrong result, and may not even be compiled."""
        is_wrong, exposing = case.verdict.status == WRONG, exposures(draft, self._oracle.prepared.job, value)
        for each in exposing if is_wrong else chain([draft], islice(exposing, 1)):
            if each.binary != case.binary and (found := self._if_valid(case.with_module(each.binary))):
                return found
        return None

    def _cut(self, start: Case, deadline: float) -> tuple[Case, bool]:
        prepared, failing = self._oracle.prepared, {start.binary: start}

        def is_interesting(binary: bytes) -> bool:
            if binary not in failing and (found := self.failing(start.with_module(binary))):
                failing[binary] = found
            return binary in failing

        job = prepared.job if self._result and not start.options.compile_only else None
        runner = Runner(is_interesting, deadline=deadline, trusted=True)
        best = reduce_module(start.binary, prepared.source.validator, runner, job=job)
        return failing[best.binary] if is_interesting(best.binary) else start, best.finished

    def _with_fewest_passes(self, case: Case) -> Case:
        """What the earlier passes make of the module needs only the last, and shows what that one trips over."""
        passes, oracle = case.options.passes or (), self._oracle
        for count in range(len(passes) - 1, 0, -1)[:3]:
            early = oracle.test_module(case.binary, case.options._replace(passes=passes[:count], compile_only=True), 0)
            if early and early.status == "ok" and early.trace.translated:
                later = case.with_module(early.trace.translated).with_options(passes=passes[count:])
                allowed, self._allowed = self._allowed, {*count_features(later.binary)}
                if found := self._if_valid(later):
                    return found
                self._allowed = allowed
        return case

    def _renumbered(self, case: Case) -> Case:
        """With the ids that the assembler gives to its listing, so that a reader of that gets this very module."""
        listing = disassemble(case.binary, raw_ids=False)
        return self._if_valid(case.with_module(assemble(listing, keeps_ids=False))) or case

    def _if_valid(self, case: Case) -> Case | None:
        return None if self._oracle.prepared.source.validator.complaint(case.binary) else self.failing(case)


def _clarity(wrong: Verdict) -> int:
    """An output that is only undefined may look right on a driver, and Amber takes a NaN for any number."""
    return 2 if any(math.isfinite(each.actual) for each in wrong.differences(limit=16)) else bool(wrong.actual)


def _is_computed(inst: Inst) -> bool:
    return inst.op == op.SpecConstantOp or bool(inst.block and inst.type)


def _size(case: Case) -> tuple[int, int]:
    return len(case.options.passes or ()), len(parse(case.binary).instructions())
