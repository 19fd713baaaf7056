"""What a hunt has done so far, over all its runs."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from typing import Any

_MOST_SAMPLES = 400


@dataclass
class Totals:
    """A new field needs a default, so that stored totals still open."""

    seed: int = 0
    # No variant's number below this may be used again.
    next_number: int = 0
    variants: int = 0
    seconds: float = 0.0
    # By activity.
    cpu: dict[str, float] = field(default_factory=dict)
    # By target: its version, and how many runs came to each status.
    versions: dict[str, str] = field(default_factory=dict)
    runs: dict[str, dict[str, int]] = field(default_factory=dict)
    # All that were met: the targets', and our own.
    failures: int = 0
    # Of the last run, by target: why it is out of service, or why it tested next to nothing.
    untested: dict[str, str] = field(default_factory=dict)
    references: int = 0
    # When the folder was last written, in ISO 8601, and whether the hunt then went on.
    updated: str = ""
    is_running: bool = False
    set_aside: list[dict[str, str]] = field(default_factory=list)
    # Seconds, variants, failures and buckets.
    timeline: list[list[float]] = field(default_factory=list)

    @property
    def cpu_seconds(self) -> float:
        return sum(self.cpu.values())

    def add_cpu(self, seconds: Mapping[str, float]) -> None:
        for activity, spent in seconds.items():
            self.cpu[activity] = self.cpu.get(activity, 0) + spent

    def add_runs(self, runs: Mapping[tuple[str, str], int]) -> None:
        for (target, status), count in runs.items():
            counts = self.runs.setdefault(target, {})
            counts[status] = counts.get(status, 0) + count

    def sample(self, failures: int, buckets: int) -> None:
        """The last sample is always the present; the others thin out as the hunt grows long."""
        self.updated = datetime.now(UTC).isoformat(timespec="seconds")
        if len(self.timeline) > 1 and self.timeline[-1][0] - self.timeline[-2][0] < self.seconds / _MOST_SAMPLES:
            self.timeline.pop()
        if len(self.timeline) >= _MOST_SAMPLES:
            del self.timeline[1::2]
        self.timeline.append([round(self.seconds, 1), self.variants, failures, buckets])

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any] | None) -> Totals:
        """With nothing stored, those of a new folder."""
        if stored is None:
            return cls(seed=secrets.randbelow(1_000_000))
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})
