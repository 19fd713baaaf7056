"""Running one target on one reference, and on what is made from it, for the judge."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from spvmorph.errors import OutOfServiceError, SpvmorphError
from spvmorph.inputs.job import Job
from spvmorph.interpret.results import Expected
from spvmorph.interpret.run import DEFAULT_BUDGET
from spvmorph.oracle.expectation import InterpreterError, complaint_once_specialised, result_of
from spvmorph.oracle.health import Health, metered_run
from spvmorph.oracle.judge import judge_module, judge_variant, with_second_opinion
from spvmorph.oracle.noise import fits
from spvmorph.oracle.prepared import Prepared
from spvmorph.oracle.symptoms import SHARED, WRONG, symptom_of
from spvmorph.oracle.tolerance import loose_expectation
from spvmorph.oracle.verdict import Verdict
from spvmorph.targets.component import Translator
from spvmorph.targets.pipeline import Pipeline
from spvmorph.targets.records import Options, StageResult, Trace


class TargetError(SpvmorphError):
    """The target could not be run at all, which says nothing about the module."""


@dataclass(frozen=True)
class Oracle:
    prepared: Prepared
    health: Health
    timeout: float
    # A sanitiser's report that every module brings on is ignored, unless it fits this pattern.
    sought_report: str = ""
    # How long to wait for a target that is out of service.
    patience: float = 0.0
    # Another build. A failure counts only where that one is right.
    against: Health | None = None
    # The modules on which the interpreter itself broke.
    errors: list[tuple[InterpreterError, bytes]] = field(default_factory=list)

    @property
    def target(self) -> Pipeline:
        return self.health.target

    @property
    def options(self) -> Options:
        """Those of a thorough run, from which callers make their own."""
        return Options(self.timeout, compile_only=self.target.compile_only or bool(self.prepared.job.unrunnable))

    def test_variant(self, binary: bytes, options: Options, trace: Trace | None = None) -> Verdict:
        """For a module that should give the reference's result. Raises OwnFaultError if it does not.

        It is run unless its `trace` is given.
        """
        expected = self.prepared.expected or (None if options.compile_only else self._loose_expectation)
        try:
            verdict = judge_variant(self.prepared, binary, trace or self._run(binary, options), expected)
        except InterpreterError as error:
            self.errors.append((error, binary))
            raise
        quick = options._replace(find_frames=False)
        return self._unless_shared(
            self._asking_driver(verdict, options), lambda other: other.test_variant(binary, quick)
        )

    def test_module(self, binary: bytes, options: Options, budget: int) -> Verdict | None:
        """For a valid module with a result of its own. None if it is not well defined."""
        own = None if options.compile_only else self.result_of(binary, budget)
        try:
            if not own and (not options.compile_only or complaint_once_specialised(binary, self.prepared.job)):
                return None
            verdict = self._asking_driver(judge_module(self.prepared, binary, self._run(binary, options), own), options)
            quick = options._replace(find_frames=False)
            return self._unless_shared(verdict, lambda other: other.test_module(binary, quick, budget))
        except InterpreterError as error:
            self.errors.append((error, binary))
            return None

    def on(self, job: Job) -> Oracle:
        """For modules that are judged by their own results."""
        return replace(self, prepared=replace(self.prepared, job=job))

    def result_of(self, binary: bytes, budget: int = DEFAULT_BUDGET) -> Expected | None:
        try:
            result = result_of(binary, self.prepared.job, budget)
        except InterpreterError as error:
            self.errors.append((error, binary))
            return None
        return result if isinstance(result, Expected) else None

    def check_health(self) -> bool:
        return self.health.check(self.patience)

    def _run(self, binary: bytes, options: Options) -> Trace:
        # The interpreter runs a translator's output sooner than a driver compiles it.
        run = binary, self.prepared.job, options._replace(use_driver=False)
        with _as_target_error():
            trace = self.health.run(run, binary == self.prepared.source.binary, self.patience)
        return trace.with_tested(self._less_usual_reports(trace.tested)) if trace.tested.reports else trace

    def _unless_shared(self, verdict: Verdict, test: Callable[[Oracle], Verdict | None]) -> Verdict:
        if not (verdict.failed and self.against):
            return verdict
        other = replace(self, health=self.against, against=None)
        theirs = test(other)
        if not (theirs and theirs.status == "ok") and not other.check_health():
            theirs = test(other)
        if theirs and theirs.status == "ok":
            return verdict
        return Verdict(SHARED, verdict.trace, f"{other.target.name} does not get it right either")

    def _asking_driver(self, verdict: Verdict, options: Options) -> Verdict:
        if verdict.status != WRONG or not (translated := verdict.trace.translated):
            return verdict
        if not (driver := self.target.driver):
            return with_second_opinion(verdict, None)
        if not options.use_driver:
            return verdict
        with _as_target_error():
            return with_second_opinion(
                verdict, metered_run(driver, translated, self.prepared.job, Options(options.timeout))
            )

    def _less_usual_reports(self, result: StageResult) -> StageResult:
        usual, symptoms = self.health.usual_reports, {symptom_of(each): each for each in result.reports}
        sought = [report for symptom, report in symptoms.items() if fits(symptom, self.sought_report)]
        if not (heeded := sought or [report for symptom, report in symptoms.items() if symptom not in usual]):
            return result.otherwise or result
        # A sanitiser tells of each place only once in a process.
        self.target.close()
        return replace(result, message=heeded[-1])

    @cached_property
    def _loose_expectation(self) -> Expected | None:
        """Only the interpreter can tell a translator's fault from its driver's, so a translator has none."""
        if isinstance(self.target.tested, Translator):
            return None
        first, second = (self._run(self.prepared.source.binary, self.options).outputs for _ in range(2))
        return loose_expectation(first, second) if first and second else None


@contextmanager
def _as_target_error() -> Iterator[None]:
    try:
        yield
    except OutOfServiceError:
        raise
    except SpvmorphError as error:
        raise TargetError(str(error)) from None
