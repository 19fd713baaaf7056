"""What the judge makes of a run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from spvmorph.interpret.compare import Difference, compare
from spvmorph.interpret.results import Expected
from spvmorph.oracle.noise import ANYTHING, fits
from spvmorph.oracle.symptoms import CRASH, OUTCOMES
from spvmorph.targets.records import Trace


class Verdict(NamedTuple):
    # "wrong", or a stage's status.
    status: str
    trace: Trace
    message: str = ""
    symptom: str = ""
    # Of a wrong result: the reference's result, the module's own on the interpreter, and what the target gave.
    expected: Expected | None = None
    own: Expected | None = None
    actual: Mapping[str, bytes] | None = None
    # Why the interpreter could not confirm it, or "".
    doubt: str = ""

    @property
    def failed(self) -> bool:
        return self.status in OUTCOMES

    @property
    def component(self) -> str:
        """The one at fault, if there is a failure."""
        return self.trace.tested.component if self.failed else ""

    def differences(self, limit: int | None = None) -> list[Difference]:
        return compare(self.expected, self.actual, limit) if self.expected and self.actual else []

    def is_like(self, failure: Verdict) -> bool:
        """The failure's symptom may be a pattern."""
        if (self.status, bool(self.doubt)) != (failure.status, bool(failure.doubt)):
            return False
        # With no symptom to go by, a crash must at least end with the same signal or status.
        if self.status == CRASH and failure.symptom == ANYTHING:
            return self.trace.tested.ending == failure.trace.tested.ending
        if self.status == CRASH and not self.symptom:
            return self.message == failure.message
        return fits(self.symptom, failure.symptom)
