"""Where a worker's CPU time goes: this thread's, and what it is told of child processes."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

GENERATING, COMPILING, SHRINKING, OTHER = "generating", "compiling", "shrinking", "other"


class _Meter(threading.local):
    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.activity, self.mark = OTHER, time.thread_time()


_meter = _Meter()


@contextmanager
def doing(activity: str) -> Iterator[None]:
    """The outermost activity gets all the time."""
    outer = _meter.activity
    _turn_to(activity if outer == OTHER else outer)
    try:
        yield
    finally:
        _turn_to(outer)


def add(seconds: float) -> None:
    _meter.seconds[_meter.activity] += seconds


def take() -> dict[str, float]:
    """By activity, since this was last asked."""
    _turn_to(_meter.activity)
    seconds, _meter.seconds = _meter.seconds, defaultdict(float)
    return dict(seconds)


def _turn_to(activity: str) -> None:
    now = time.thread_time()
    add(now - _meter.mark)
    _meter.activity, _meter.mark = activity, now
