"""Whether a target fails on a module, and whether that can be the target's fault."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from spvmorph.errors import OutOfServiceError, SpvmorphError
from spvmorph.hunt.blind import loose_expectation
from spvmorph.hunt.causes import CRASH, HANG, INVALID, WRONG, symptom_of
from spvmorph.hunt.meter import COMPILING, Meter
from spvmorph.hunt.noise import ANYTHING, fits
from spvmorph.hunt.service import Run, Service
from spvmorph.hunt.subject import Subject
from spvmorph.interpret.compare import Difference, compare, confirmed, variant_fault
from spvmorph.interpret.results import (
    Expected,
    NoResultError,
    OutOfBudgetError,
    UndefinedBehaviourError,
    UnsupportedError,
)
from spvmorph.interpret.run import interpret
from spvmorph.interpret.specialised import specialised_complaint
from spvmorph.ir.binary import parse
from spvmorph.ir.calls import inlined_size
from spvmorph.ir.grammar import op
from spvmorph.targets.target import Outcome, Target

Passes = Sequence[str] | None

# Lavapipe ends loops after 65,535 turns by design, and a device may take long over so much work.
_MOST_LOOP_TURNS = 30_000
_MOST_WORK_FOR_A_HANG = 200_000
# In instructions, once inlined. A variant of a large reference may instead be so many times its size.
_MOST_SIZE_FOR_A_HANG, _GROWTH_FOR_A_HANG = 20_000, 4


class OwnFaultError(Exception):
    """The variant is invalid, undefined or not its reference's equal, so the target is not to blame."""


class TargetError(SpvmorphError):
    """The target could not be run at all, which says nothing about the module."""


class Failure(NamedTuple):
    outcome: str
    symptom: str
    message: str
    run: Outcome
    # What a wrong result should have been, and what it was.
    expected: Expected | None = None
    actual: Mapping[str, bytes] | None = None
    # Why the interpreter could not confirm it, or "".
    doubt: str = ""

    def differences(self) -> list[Difference]:
        return compare(self.expected, self.actual) if self.expected and self.actual else []

    def is_like(self, other: Failure) -> bool:
        """The other's symptom may be a pattern."""
        if (self.outcome, bool(self.doubt)) != (other.outcome, bool(other.doubt)):
            return False
        # With no symptom to go by, a crash must at least end with the same signal or status.
        if self.outcome == CRASH and other.symptom == ANYTHING:
            return self.run.ending == other.run.ending
        if self.outcome == CRASH and not self.symptom:
            return self.message == other.message
        return fits(self.symptom, other.symptom)


class Oracle:
    """Judges one target on one reference and on what is made from it."""

    def __init__(self, subject: Subject, service: Service, timeout: float, meter: Meter | None = None) -> None:
        self.subject = subject
        self.service = service
        self.target = target = service.target
        # A sanitiser's report that every module brings on is passed over, unless it fits this pattern.
        self.heeded_report = ""
        # How long to wait for a target that is out of service, if there is work in hand to lose.
        self.patience = 0.0
        # The modules on which the interpreter itself broke, and how.
        self.errors: list[tuple[Exception, bytes]] = []
        self.timeout = timeout
        # If False, modules are only compiled, and need not be well defined.
        self.runs = not (target.compile_only or subject.job.unrunnable)
        # A crash's frames and a driver's second opinion can take seconds, which a search cannot spend on each test.
        self.finds_frames = self.asks_driver = True
        # What the target said to the last module.
        self.last = Outcome("ok")
        self._meter = meter or Meter()
        self._last_vouched: tuple[bytes, Expected | None] = (subject.source.binary, subject.expected)
        self._last_translation: tuple[bytes, int, Expected | NoResultError] | None = None

    def but(self, runs: bool = True, timeout: float | None = None, is_thorough: bool = True) -> Oracle:
        other = copy(self)
        other.runs, other.timeout = self.runs and runs, timeout or self.timeout
        other.finds_frames = other.asks_driver = is_thorough
        return other

    def on_variant(self, binary: bytes, passes: Passes) -> Failure | None:
        """For a module that should give the reference's result. Raises OwnFaultError if it does not."""
        expected = self.subject.expected or self._blind_expectation
        outcome = self._run(binary, passes)
        if not self._is_suspect(outcome, expected):
            return None
        if complaint := self.subject.source.validator.complaint(binary) or self._specialised_complaint(binary):
            raise OwnFaultError(f"the variant is invalid: {complaint}")
        # A tool fails before anything runs.
        if not self.runs or (outcome.status != "ok" and self.target.driver) or outcome.status == INVALID:
            return self._judge(binary, outcome, None, None)
        own = self.vouch(binary)
        if own is None and outcome.status == "ok":
            # If the interpreter runs the reference and not its variant, another variant can show the bug.
            return None if self.subject.expected else self._unconfirmed(outcome, expected)
        return self._judge(binary, outcome, expected, own)

    def on_module(self, binary: bytes, passes: Passes, budget: int) -> Failure | None:
        """For a valid module with a result of its own. One that is not well defined never fails."""
        own = self.result_of(binary, budget) if self.runs else None
        if not own and (self.runs or self._specialised_complaint(binary)):
            return None
        outcome = self._run(binary, passes)
        return self._judge(binary, outcome, own, own) if self._is_suspect(outcome, own) else None

    def result_of(self, binary: bytes, budget: int) -> Expected | None:
        try:
            return interpret(parse(binary), self.subject.job, budget)
        except NoResultError:
            return None
        except Exception as error:
            self.errors.append((error, binary))
            return None

    def check_service(self) -> bool:
        """Whether a module that passed still passes. Raises OutOfServiceError if it goes on failing."""
        return self.service.check(self._launch, self.patience)

    def vouch(self, binary: bytes) -> Expected | None:
        """A variant's result, if the interpreter can run it. Raises OwnFaultError if it is not the reference's."""
        if self.subject.expected is None or binary == self.subject.source.binary:
            return self.subject.expected
        if binary != self._last_vouched[0]:
            own: Expected | None
            try:
                own = interpret(parse(binary), self.subject.job)
            except UndefinedBehaviourError as error:
                raise OwnFaultError(f"the variant is undefined: {error}") from None
            except NoResultError:
                own = None
            if own and (fault := variant_fault(self.subject.expected, own)):
                raise OwnFaultError(fault)
            self._last_vouched = binary, own
        return self._last_vouched[1]

    def _specialised_complaint(self, binary: bytes) -> str | None:
        try:
            return specialised_complaint(parse(binary), self.subject.job)
        except Exception as error:
            self.errors.append((error, binary))
            return f"the interpreter broke on it: {error!r}"

    def _run(self, binary: bytes, passes: Passes) -> Outcome:
        job = self.subject.job
        if not self.runs and not job.unrunnable:
            job = replace(job, unrunnable="it is only to be compiled")
        is_reference = binary == self.subject.source.binary
        try:
            outcome = self.service.run(
                Run(binary, job, self.timeout, passes), self._launch, is_reference, self.patience
            )
        except OutOfServiceError:
            raise
        except SpvmorphError as error:
            raise TargetError(str(error)) from None
        self.last = self._less_usual_reports(outcome) if outcome.reports else outcome
        return self.last

    def _launch(self, run: Run) -> Outcome:
        target, driver = self.target, self.target.driver
        # The interpreter runs a tool's output sooner than a driver compiles it, so that only gives second opinions.
        target.driver, target.finds_frames = None, self.finds_frames
        try:
            return self._ask(target, run)
        finally:
            target.driver = driver

    def _ask(self, target: Target, run: Run) -> Outcome:
        with self._meter.doing(COMPILING):
            outcome = target.run(*run)
            self._meter.add(outcome.cpu_seconds)
        return outcome

    def _less_usual_reports(self, outcome: Outcome) -> Outcome:
        usual, symptoms = self.service.usual_reports, {symptom_of(each): each for each in outcome.reports}
        sought = [report for symptom, report in symptoms.items() if fits(symptom, self.heeded_report)]
        if not (heeded := sought or [report for symptom, report in symptoms.items() if symptom not in usual]):
            return outcome.otherwise or outcome
        # A sanitiser tells of each place only once in a process.
        self.target.close()
        return replace(outcome, message=heeded[-1])

    def _is_suspect(self, outcome: Outcome, expected: Expected | None) -> bool:
        if outcome.status != "ok":
            return outcome.status in (CRASH, HANG, INVALID)
        if not (expected and self.runs):
            return False
        if outcome.translated:
            theirs = self._translation_result(outcome.translated, expected)
            if isinstance(theirs, UnsupportedError):
                self.last = replace(outcome, status="unsupported", message=f"its output cannot be checked: {theirs}")
                return False
            return isinstance(theirs, NoResultError) or variant_fault(expected, theirs) is not None
        is_wrong = bool(outcome.outputs and compare(expected, outcome.outputs, 1))
        if is_wrong and outcome.excuse:
            self.last = replace(outcome, status="unsupported", message=outcome.excuse)
        return is_wrong and not outcome.excuse

    def _translation_result(self, translated: bytes, measure: Expected) -> Expected | NoResultError:
        budget, last = 50 * measure.work + 20_000, self._last_translation
        if not last or last[0] != translated or (isinstance(last[2], OutOfBudgetError) and last[1] < budget):
            with self._meter.doing(COMPILING):
                try:
                    last = translated, budget, interpret(parse(translated), self.subject.job, budget)
                except NoResultError as error:
                    last = translated, budget, error
        self._last_translation = last
        return last[2]

    def _judge(
        self, binary: bytes, outcome: Outcome, expected: Expected | None, own: Expected | None
    ) -> Failure | None:
        """`own` is the module's result on the interpreter, and `expected` that of its reference."""
        if outcome.status == HANG:
            if self._is_too_large_to_wait_for(binary):
                return None
            is_small = own and own.work <= _MOST_WORK_FOR_A_HANG and own.loop_turns <= _MOST_LOOP_TURNS
            # If a branch hangs on rounding, a device may rightly loop for longer.
            is_small = is_small and expected and expected.reach_is_certain
            # A tool hangs before its output is run.
            is_sure = is_small or not self.runs or self.target.driver
            return Failure(HANG, "", outcome.message, outcome) if is_sure else None
        if outcome.status != "ok":
            return Failure(outcome.status, symptom_of(outcome.message, outcome.frames), outcome.message, outcome)
        if not (own and expected) or own.loop_turns > _MOST_LOOP_TURNS:
            return None
        if outcome.translated:
            return self._judge_translation(outcome, outcome.translated, expected, own)
        is_wrong = outcome.outputs and confirmed(expected, own, outcome.outputs)
        return _wrong(outcome, expected, outcome.outputs) if is_wrong else None

    def _is_too_large_to_wait_for(self, binary: bytes) -> bool:
        """Compilers inline every call, so a short module with a deep tree of calls may rightly take minutes."""
        known = _size_once_inlined(self.subject.source.binary, _MOST_SIZE_FOR_A_HANG * _GROWTH_FOR_A_HANG)
        most = max(_MOST_SIZE_FOR_A_HANG, known * _GROWTH_FOR_A_HANG)
        return _size_once_inlined(binary, most) > most

    def _judge_translation(
        self, outcome: Outcome, translated: bytes, expected: Expected, own: Expected
    ) -> Failure | None:
        """The interpreter must find a tool's output wrong, and so must the tool's driver, if it can run it."""
        theirs, differs = self._translation_result(translated, own), None
        if isinstance(theirs, UndefinedBehaviourError):
            fault = f"its output is undefined: {theirs}"
        elif isinstance(theirs, NoResultError):
            fault = "its output does not end" * isinstance(theirs, OutOfBudgetError)
        elif compare(expected, theirs.outputs, 1):
            differs = _wrong(outcome, expected, theirs.outputs) if confirmed(expected, own, theirs.outputs) else None
            fault = differs.message if differs else ""
        else:
            fault = (variant_fault(expected, theirs) or "").replace("the variant", "its output")
        if not (fault and self.target.driver):
            return differs
        if not self.asks_driver:
            return differs or Failure(WRONG, "", fault, outcome, expected)
        try:
            ran = self._ask(self.target.driver, Run(translated, self.subject.job, self.timeout, None))
        except SpvmorphError as error:
            raise TargetError(str(error)) from None
        if ran.status not in (CRASH, HANG) and not ran.outputs:
            return differs
        if ran.outputs and not confirmed(expected, own, ran.outputs):
            return None
        return differs or Failure(WRONG, "", fault, outcome, expected, ran.outputs)

    def _unconfirmed(self, outcome: Outcome, expected: Expected | None) -> Failure | None:
        if not (expected and outcome.outputs):
            return None
        failure = _wrong(outcome, expected, outcome.outputs)
        return failure and failure._replace(doubt=self.subject.doubt)

    @cached_property
    def _blind_expectation(self) -> Expected | None:
        """What the target itself makes of the reference, loosely, and less the blocks that vary between runs."""
        # A tool's output runs on a driver, and only the interpreter can tell which of the two is wrong.
        if not self.runs or self.target.driver:
            return None
        first, second = (self._run(self.subject.source.binary, None).outputs for _ in range(2))
        return loose_expectation(first, second) if first and second else None


def _size_once_inlined(binary: bytes, limit: int) -> int:
    module = parse(binary)
    return sum(inlined_size(module.function_by_id[entry.args[1]], limit) for entry in module.by_opcode[op.EntryPoint])


def _wrong(outcome: Outcome, expected: Expected, actual: Mapping[str, bytes] | None) -> Failure | None:
    differences = compare(expected, actual, 1) if actual else []
    return Failure(WRONG, "", str(differences[0]), outcome, expected, actual) if differences else None
