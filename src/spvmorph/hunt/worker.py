"""A worker's side of a hunt, the same on this machine and on a cluster."""

from __future__ import annotations

import pickle
import threading
import time
from collections import deque
from typing import NamedTuple

from spvmorph import __version__
from spvmorph.errors import SpvmorphError
from spvmorph.hunt.bench import Bench, unpack
from spvmorph.hunt.faults import from_exception
from spvmorph.hunt.finding import REFERENCE, Files
from spvmorph.hunt.meter import Meter
from spvmorph.hunt.search import search
from spvmorph.hunt.subject import Source
from spvmorph.hunt.tasks import (
    Batch,
    Broken,
    Order,
    Probe,
    Probed,
    Receipt,
    Result,
    Survey,
    Surveyed,
    TargetFacts,
    TargetSpec,
    Task,
    Triage,
)
from spvmorph.hunt.triage import triage
from spvmorph.targets.catalogue import default_targets

# After so long, a hunt is taken to have ended without a word.
_STALE_SECONDS = 120


class _Idle(NamedTuple):
    hunt: str
    since: float
    bench: Bench


# A Dask worker runs tasks on several threads, and each needs a bench to itself.
_idle: list[_Idle] = []
_ended: deque[str] = deque(maxlen=100)
_lock = threading.Lock()


def work(pickled: bytes) -> bytes:
    started, meter = time.monotonic(), Meter()
    order: Order = pickle.loads(pickled)
    if order.release != __version__:
        raise SpvmorphError(f"it has spvmorph {__version__}, and the hunt has {order.release}")
    bench = _take_bench(order.hunt)
    try:
        result = _do(order.task, bench, meter)
    except Exception as error:
        result = Broken(from_exception(error), _files_of(order.task))
    finally:
        lapses = bench.take_lapses()
        with _lock:
            _idle.append(_Idle(order.hunt, time.monotonic(), bench))
        release()
    return pickle.dumps(Receipt(result, meter.read(), time.monotonic() - started, lapses))


def release(ended: str | None = None) -> None:
    """Close the targets of hunts that have ended, or have long been silent."""
    with _lock:
        _ended.extend([ended] if ended else [])
        for idle in [each for each in _idle if each.hunt in _ended or each.since + _STALE_SECONDS < time.monotonic()]:
            _idle.remove(idle)
            idle.bench.close()


def _take_bench(hunt: str) -> Bench:
    with _lock:
        if idle := next((each for each in reversed(_idle) if each.hunt == hunt), None):
            _idle.remove(idle)
    return idle.bench if idle else Bench()


def _do(task: Task, bench: Bench, meter: Meter) -> Result:
    if isinstance(task, Survey):
        return _survey(task, bench)
    if isinstance(task, Probe):
        return Probed({each.name: bench.service(each.spec).probe() for each in task.targets})
    return search(task, bench, meter) if isinstance(task, Batch) else triage(task, bench, meter)


def _files_of(task: Task) -> Files:
    if isinstance(task, Batch):
        return {REFERENCE: task.subject.binary} if isinstance(task.subject, Source) else unpack(task.subject).files()
    return task.files if isinstance(task, Triage) else {}


def _survey(task: Survey, bench: Bench) -> Surveyed:
    found, missing = [], {}
    for wanted in task.specs or [TargetSpec(spec, task.environment) for spec in default_targets()]:
        try:
            target = bench.service(wanted).target
            recorded = TargetSpec(target.spec, tuple(target.environment.items()))
            found.append(TargetFacts(target.name, target.version, wanted, recorded))
        except SpvmorphError as error:
            missing[wanted.spec] = str(error)
    return Surveyed(found, missing)
