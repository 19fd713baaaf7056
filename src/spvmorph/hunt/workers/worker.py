"""A worker's side of a hunt, the same on this machine and on a cluster."""

from __future__ import annotations

import gc
import pickle
import threading
import time
from collections import deque
from typing import NamedTuple

from spvmorph import __version__, plugins
from spvmorph.errors import OutOfServiceError, SpvmorphError
from spvmorph.hunt.tasks import (
    Batch,
    Broken,
    ListTargets,
    Probe,
    ProbeResult,
    Reply,
    Request,
    Result,
    Survey,
    SurveyResult,
    TargetList,
    TargetSpec,
    Task,
    Triage,
    WorkerTarget,
)
from spvmorph.hunt.workers.cache import WorkerCache, unpack
from spvmorph.hunt.workers.search import search
from spvmorph.oracle import meter
from spvmorph.oracle.health import Health
from spvmorph.oracle.source import Source
from spvmorph.plugins import PluginError
from spvmorph.targets.catalogue import default_targets
from spvmorph.targets.projects import CONTAINS
from spvmorph.triage.case import reference_files
from spvmorph.triage.faults import from_exception
from spvmorph.triage.finding import REFERENCE, Files
from spvmorph.triage.reduction import Targets, take_further
from spvmorph.triage.sighting import sight

# After so long, a hunt is taken to have ended without a word.
_STALE_SECONDS = 120


class _Idle(NamedTuple):
    hunt: str
    since: float
    kept: WorkerCache


# A Dask worker runs tasks on several threads, and each needs targets to itself.
_idle: list[_Idle] = []
_ended: deque[str] = deque(maxlen=100)
_lock = threading.Lock()


def work(pickled: bytes) -> bytes:
    started, _ = time.monotonic(), meter.take()
    request: Request = pickle.loads(pickled)
    if request.release != __version__:
        raise SpvmorphError(f"it has spvmorph {__version__}, and the hunt has {request.release}")
    if unlike := request.kinds.symmetric_difference(plugins.installed("kinds")):
        raise PluginError(f"the plug-in {min(unlike)} adds kinds, and only one of the hunt and this worker has it")
    kept = _take_cache(request.hunt)
    try:
        result = _do(request.task, kept)
    except Exception as error:
        result = Broken(from_exception(error), _files_of(request.task))
    finally:
        outages = kept.take_past_outages()
        with _lock:
            _idle.append(_Idle(request.hunt, time.monotonic(), kept))
        release()
    return pickle.dumps(Reply(result, meter.take(), time.monotonic() - started, outages))


def work_alone(pickled: bytes) -> bytes:
    """In a process that does nothing else."""
    if not gc.get_freeze_count():
        # Steps make many small objects that stay in use, and looking through them often is wasted time.
        gc.freeze()
        gc.set_threshold(100_000, 5, 5)
    return work(pickled)


def release(ended: str | None = None) -> None:
    """Close the targets of hunts that have ended, or have long been silent."""
    with _lock:
        _ended.extend([ended] if ended else [])
        for idle in [each for each in _idle if each.hunt in _ended or each.since + _STALE_SECONDS < time.monotonic()]:
            _idle.remove(idle)
            idle.kept.close()


def _take_cache(hunt: str) -> WorkerCache:
    with _lock:
        if idle := next((each for each in reversed(_idle) if each.hunt == hunt), None):
            _idle.remove(idle)
    return idle.kept if idle else WorkerCache()


def _do(task: Task, kept: WorkerCache) -> Result:
    if isinstance(task, ListTargets):
        return _list_targets(task, kept)
    if isinstance(task, Probe):
        return ProbeResult({each.name: kept.health(each.spec).probe() for each in task.targets})
    if isinstance(task, Batch):
        return search(task, kept)
    with meter.doing(meter.SHRINKING):
        health = kept.health(task.target.spec)
        if isinstance(task, Survey):
            return _survey(task, health)
        tool = CONTAINS.get(task.target.component)
        return take_further(
            task.work, Targets(health, kept.against(task.target.spec), kept.health(TargetSpec(tool)) if tool else None)
        )


def _survey(task: Survey, health: Health) -> SurveyResult:
    sightings = {}
    try:
        for number, (finding, files) in task.cases.items():
            sightings[number] = sight(finding, files, health)
    except OutOfServiceError as error:
        return SurveyResult(sightings, str(error))
    return SurveyResult(sightings)


def _files_of(task: Task) -> Files:
    if isinstance(task, Batch):
        given = task.reference
        return {REFERENCE: given.binary} if isinstance(given, Source) else reference_files(unpack(given))
    return task.work.files if isinstance(task, Triage) else {}


def _list_targets(task: ListTargets, kept: WorkerCache) -> TargetList:
    found, missing = [], {}
    for wanted in task.specs or [task.settings._replace(spec=spec) for spec in default_targets()]:
        try:
            target = kept.health(wanted).target
            recorded = TargetSpec(target.spec, tuple(target.environment.items()))
            if (against := kept.against(wanted)) and against.target.version:
                # It is asked only about failures.
                against.target.close()
            tested = target.tested
            found.append(
                WorkerTarget(target.name, target.version, wanted, recorded, tested.program, bool(tested.default_passes))
            )
        except SpvmorphError as error:
            missing[wanted.spec] = str(error)
    return TargetList(found, missing)
