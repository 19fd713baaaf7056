"""The least module that shows a failure, and the first value in it that goes wrong."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain, islice
from typing import NamedTuple

from spvmorph.inputs.reflection import entry_name
from spvmorph.interpret.observe import observed_values
from spvmorph.interpret.run import DEFAULT_BUDGET
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.oracle.oracle import Oracle
from spvmorph.oracle.symptoms import HANG, WRONG
from spvmorph.shrink.edits.draft import Draft
from spvmorph.shrink.edits.exposing import exposures, lifted
from spvmorph.shrink.reduce import reduce_module
from spvmorph.shrink.runner import Runner
from spvmorph.toolchain.assembly import assemble, disassemble
from spvmorph.triage.case import Case

# A module with more values than this is not searched for the first that is wrong.
_MOST_VALUES = 60
# Before any cut, so many of the expressions that the steps added are tried by themselves.
_FIRST_LIFTS = 8


class Exposed(NamedTuple):
    """The id of a value that is wrong, and a case whose only output it is."""

    value: int
    case: Case


class Reducer:
    """A module that is well defined stays so, even if it only has to be compiled, and is judged by its own result."""

    def __init__(self, oracle: Oracle, start: Case, guard: Callable[[bytes], bool] = lambda _: True) -> None:
        self._oracle, self._start, self._guard = oracle, start, guard
        self._result = oracle.result_of(start.binary, DEFAULT_BUDGET) if oracle.prepared.expected else None
        self._budget = 2 * self._result.work + 1000 if self._result else 0

    def failing(self, case: Case) -> Case | None:
        """With its new verdict, if it fails as the start does."""
        oracle, binary, runs = self._oracle, case.binary, not case.options.compile_only
        entries = map(entry_name, parse(binary).by_opcode[op.EntryPoint])
        if (runs and not self._result) or oracle.prepared.job.entry_point not in entries or not self._guard(binary):
            return None
        verdict = oracle.test_module(binary, case.options, self._budget)
        if not (verdict and verdict.is_like(self._start.verdict)):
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

    def _with_one_output(self, case: Case) -> Case | None:
        return exposed.case if (exposed := self.first_wrong(case)) else None

    def _lifted(self, case: Case, values: Sequence[int] | None = None, most: int = _MOST_VALUES) -> Case | None:
        """The first expression that fails by itself, with none of the control flow around it."""
        job, draft = self._oracle.prepared.job, Draft(parse(case.binary))
        defs, is_wrong = draft.module.defs, case.verdict.status == WRONG
        seen = observed_values(draft.module, job) if self._result else {}
        ordered = [
            each for each in ([*seen, *(defs.keys() - seen)] if values is None else values) if _is_computed(defs[each])
        ]
        for value, alone in islice(
            ((each, made) for each in ordered if (made := lifted(draft, job, each, seen))), most
        ):
            for each in chain(
                [] if is_wrong else [alone], islice(exposures(alone, job, value), None if is_wrong else 1)
            ):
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
        for count in range(len(passes) - 1, 0, -1)[:3] if case.verdict.status != HANG else ():
            early = oracle.test_module(case.binary, case.options._replace(passes=passes[:count], compile_only=True), 0)
            if early and early.status == "ok" and early.trace.translated:
                later = case.with_module(early.trace.translated).with_options(passes=passes[count:])
                if found := self._if_valid(later):
                    return found
        return case

    def _renumbered(self, case: Case) -> Case:
        """With the ids that the assembler gives to its listing, so that a reader of that gets this very module."""
        listing = disassemble(case.binary, raw_ids=False)
        return self._if_valid(case.with_module(assemble(listing, keeps_ids=False))) or case

    def _if_valid(self, case: Case) -> Case | None:
        return None if self._oracle.prepared.source.validator.complaint(case.binary) else self.failing(case)


def _is_computed(inst: Inst) -> bool:
    return inst.op == op.SpecConstantOp or bool(inst.block and inst.type)


def _size(case: Case) -> tuple[int, int]:
    return len(case.options.passes or ()), len(parse(case.binary).instructions())
