"""What the targets that are programs share: above all, validating and running the module that a tool wrote."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from spvmorph.errors import MalformedError
from spvmorph.inputs.job import Job
from spvmorph.ir.binary import version_name, version_of
from spvmorph.targets.crashes import one_line, with_reports
from spvmorph.targets.target import DEFAULT_TIMEOUT, Features, Outcome, Target
from spvmorph.targets.worker import StoppedError, Worker, demand_room
from spvmorph.toolchain.validator import Validator, implied_environment, validator_for

GLSL_SUFFIXES = {
    "compute": "comp", "fragment": "frag", "vertex": "vert", "geometry": "geom",
    "tessellation control": "tesc", "tessellation evaluation": "tese",
}  # fmt: skip


class Tool(Target):
    def __init__(self, worker: Worker, driver: Target | None) -> None:
        self._worker = worker
        self.driver = driver

    @property
    def features(self) -> Features:
        return self.driver.features if self.driver else Features()

    @abstractmethod
    def _apply(self, binary: bytes, job: Job, timeout: float, passes: tuple[str, ...]) -> Outcome:
        """Run the tool alone. It may raise StoppedError."""

    def _complaint(self, given: bytes, written: bytes) -> str | None:
        return new_complaint(given, written)

    def _default_passes(self) -> tuple[str, ...]:
        return ()

    def run(
        self, binary: bytes, job: Job, timeout: float = DEFAULT_TIMEOUT, passes: Sequence[str] | None = None
    ) -> Outcome:
        outcome = self._checked(binary, job, timeout, passes)
        if outcome.status != "ok":
            demand_room()
        return with_reports(outcome, outcome.log)

    def _checked(self, binary: bytes, job: Job, timeout: float, passes: Sequence[str] | None) -> Outcome:
        spent, default = self._worker.cpu_seconds, self._default_passes()
        chosen = default if passes is None or not default else tuple(passes)
        try:
            outcome = self._apply(binary, job, timeout, chosen)
        except StoppedError as stopped:
            outcome = stopped.outcome
        self._worker.stop_if_leaky()
        outcome = replace(outcome, passes=chosen, cpu_seconds=self._worker.cpu_seconds - spent)
        if outcome.status != "ok" or outcome.translated is None:
            return outcome
        if complaint := self._complaint(binary, outcome.translated):
            return replace(outcome, status="invalid", message=one_line(complaint), log=outcome.log + complaint)
        if self.driver is None:
            return outcome
        ran = self.driver.run(outcome.translated, job, timeout)
        downstream = None if ran.outputs is not None else ran
        return replace(
            outcome, outputs=ran.outputs, downstream=downstream, cpu_seconds=outcome.cpu_seconds + ran.cpu_seconds
        )

    def close(self) -> None:
        self._worker.stop()
        super().close()


def new_complaint(given: bytes, written: bytes) -> str | None:
    """Why a tool's output breaks a rule that its input kept."""
    try:
        newer = max(given, written, key=version_of)
        environment = implied_environment(newer)
    except MalformedError as error:
        return f"the output is no module: {error}"
    if Validator(environment).complaint(written) is None:
        return None
    # A reference may have been let in under looser rules than Vulkan's.
    for rules in (environment, f"spv{version_name(version_of(newer))}"):
        try:
            return validator_for(given, rules).complaint(written)
        except MalformedError:
            continue
    return None
