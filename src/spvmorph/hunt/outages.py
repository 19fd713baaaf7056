"""Which targets are out of service, and which have tested next to nothing."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 30.0
# A target that refuses so many modules for each one that it tests has tested next to nothing.
_REFUSALS_A_TEST = 20
# Fewer refused variants than this may be chance.
_LEAST_REFUSALS = 10


class Outages:
    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify = notify
        # By target: what it said, and since when it has tested nothing.
        self._current: dict[str, str] = {}
        self._since: dict[str, float] = {}
        self._told_past: set[str] = set()
        # By worker and target. On a cluster, one machine may lose what the others keep.
        self._paused: dict[tuple[str, str], float] = {}
        self._refusals: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._runs: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def doubted(self, worker: str) -> frozenset[str]:
        return frozenset([*self._current, *(target for each, target in self._paused if each == worker)])

    def is_paused(self, worker: str, target: str) -> bool:
        return self._paused.get((worker, target), 0) > time.monotonic()

    def seconds_of_longest(self) -> float:
        """0 if every target is in service."""
        return max((time.monotonic() - self._since[target] for target in self._current), default=0)

    def note(self, worker: str, target: str, message: str) -> None:
        """`message` is what the target said, or "" if it works."""
        now = time.monotonic()
        if not message:
            self._paused.pop((worker, target), None)
            if self._current.pop(target, None):
                self._notify(f"{target} is back in service")
            return
        if target not in self._current:
            self._notify(f"{target} is out of service, and will be tried again: {message}")
        self._current[target], since = message, self._since.setdefault(target, now)
        self._paused[worker, target] = now + min(_FIRST_PAUSE_SECONDS + (now - since) / 8, _LONGEST_PAUSE_SECONDS)

    def note_past(self, target: str, message: str) -> None:
        if target not in self._told_past:
            self._told_past.add(target)
            self._notify(f"{target} was out of service for a moment, and is back in service: {message}")

    def count(self, runs: Mapping[tuple[str, str], int], refusals: Mapping[tuple[str, str], int]) -> None:
        for target in {target for target, _ in runs} - self._current.keys():
            self._since.pop(target, None)
        for counts, more in ((self._runs, runs), (self._refusals, refusals)):
            for (target, key), count in more.items():
                # Reasons may quote the module, so there is no end to them.
                if key in counts[target] or len(counts[target]) < 100:
                    counts[target][key] += count

    def troubles(self, with_references: set[str]) -> dict[str, str]:
        """By target, the rest of a sentence about it. `with_references` names those that some reference passed on."""
        found = {}
        for target, reasons in self._refusals.items():
            runs = self._runs[target]
            refused = runs["unsupported"] + runs["error"]
            tested = runs.total() - refused
            is_sure = refused >= _LEAST_REFUSALS or target not in with_references
            if is_sure and tested * _REFUSALS_A_TEST <= refused:
                found[target] = f"tested next to nothing: {reasons.most_common(1)[0][0]}"
        return found | {target: f"is out of service: {said}" for target, said in self._current.items()}
