"""What a batch of variants tells the steering."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

ANY = "any"


@dataclass
class Feedback:
    variants: int = 0
    # By target and status.
    runs: Counter[tuple[str, str]] = field(default_factory=Counter)
    making_seconds: float = 0.0
    target_seconds: dict[str, float] = field(default_factory=dict)
    # How many variants held each kind, and the seconds that those took.
    kinds: Counter[str] = field(default_factory=Counter)
    kind_seconds: dict[str, float] = field(default_factory=dict)
    # Of those, by target: how many it was offered, and how many it refused or failed on in a known way.
    # `ANY` counts them whatever their kinds.
    offered: dict[str, Counter[str]] = field(default_factory=dict)
    wasted: dict[str, Counter[str]] = field(default_factory=dict)
    # By bucket's entry.
    repeats: Counter[int] = field(default_factory=Counter)
