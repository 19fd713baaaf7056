"""How long a hunt's tasks should be, from how long its earlier ones took."""

from __future__ import annotations

from spvmorph.hunt.meter import OTHER
from spvmorph.hunt.plan import Plan
from spvmorph.hunt.tasks import Receipt

# A batch lasts so many times as long as it takes to set one up, which is mostly preparing a new reference.
_BATCH_TO_OVERHEAD = 15
# A guess, which counts as one log.
_USUAL_LOG_SECONDS = 3.0
# Logs differ much, and more are found while the first are shrunk.
_BACKLOG_MARGIN = 2


class Pace:
    def __init__(self, plan: Plan, references: int) -> None:
        self._plan = plan
        self._references = references
        self._batches, self._overhead_seconds = 0, 0.0
        self._logs, self._log_seconds = 1, _USUAL_LOG_SECONDS

    def note_batch(self, receipt: Receipt) -> None:
        cpu = receipt.cpu_seconds
        self._batches += 1
        self._overhead_seconds += receipt.seconds * cpu[OTHER] / (sum(cpu.values()) or 1)

    def note_log(self, seconds: float, is_shrunk: bool) -> None:
        self._logs += is_shrunk
        self._log_seconds += seconds

    def batch_seconds(self, workers: int) -> float:
        """Short enough to reach every reference, and long enough to pay for its set-up and spare the coordinator."""
        fair = (self._plan.seconds or float("inf")) * workers / self._references / 4
        paying = _BATCH_TO_OVERHEAD * self._overhead_seconds / max(self._batches, 1)
        return min(max(0.1, fair, paying), 0.75 + workers / 100)

    def round_seconds(self, rounds: int) -> float:
        """For shrinking a finding that has had so many rounds."""
        return min(max(6.0, (self._plan.seconds or 600) / 12), 30.0) * (1 << rounds)

    def backlog_seconds(self, logs: int, workers: int) -> float:
        """The time to set aside for shrinking so many logs."""
        return _BACKLOG_MARGIN * logs * self._log_seconds / self._logs / min(workers, max(logs, 1))
