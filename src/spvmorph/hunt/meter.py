"""Where a worker's CPU time goes."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

GENERATING, COMPILING, SHRINKING, OTHER = "generating", "compiling", "shrinking", "other"


class Meter:
    """Counts this thread's time, and what it is told of child processes. The outermost activity gets it all."""

    def __init__(self) -> None:
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._activity = OTHER
        self._mark = time.thread_time()

    @contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        outer = self._activity
        self._turn_to(activity if outer == OTHER else outer)
        try:
            yield
        finally:
            self._turn_to(outer)

    def add(self, seconds: float) -> None:
        self._seconds[self._activity] += seconds

    def read(self) -> dict[str, float]:
        self._turn_to(self._activity)
        return dict(self._seconds)

    def _turn_to(self, activity: str) -> None:
        now = time.thread_time()
        self.add(now - self._mark)
        self._activity, self._mark = activity, now
