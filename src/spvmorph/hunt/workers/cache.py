"""What a worker keeps between tasks: open targets, and parsed references and donors."""

from __future__ import annotations

import pickle
import zlib
from collections import defaultdict, deque
from collections.abc import Callable
from functools import lru_cache

from spvmorph.hunt.tasks import TargetSpec
from spvmorph.oracle.health import Health
from spvmorph.oracle.prepared import Prepared
from spvmorph.oracle.source import Source
from spvmorph.targets.catalogue import open_target
from spvmorph.toolchain.shader import Shader

_KEPT_SHADERS = 64
_RUNS_TO_KNOW_SPEED = 4
_LEAST_TIMEOUT = 0.4


def pack(prepared: Prepared) -> bytes:
    return zlib.compress(pickle.dumps(prepared), 1)


class WorkerCache:
    def __init__(self) -> None:
        self._targets: dict[TargetSpec, Health] = {}
        self._durations: defaultdict[TargetSpec, deque[float]] = defaultdict(lambda: deque(maxlen=24))
        self.unpack: Callable[[bytes], Prepared] = lru_cache(_KEPT_SHADERS)(unpack)
        self.donor: Callable[[Source], Shader] = lru_cache(_KEPT_SHADERS)(_open_donor)

    def health(self, wanted: TargetSpec) -> Health:
        if wanted not in self._targets:
            target = open_target(wanted.spec, dict(wanted.environment), wanted.passes)
            self._targets[wanted] = Health(target)
            # A translator's driver must start to tell its features, and is then seldom needed.
            if target.driver and target.features:
                target.driver.close()
        return self._targets[wanted]

    def against(self, wanted: TargetSpec) -> Health | None:
        return self.health(wanted._replace(spec=wanted.against, against="")) if wanted.against else None

    def take_past_outages(self) -> dict[str, str]:
        outages = {
            each.target.name: each.unreported_outage for each in self._targets.values() if each.unreported_outage
        }
        for health in self._targets.values():
            health.unreported_outage = ""
        return outages

    def timeout(self, target: TargetSpec, most: float) -> float:
        """A few times the longest of its recent runs: hangs are common, and waiting for them finds nothing."""
        recent = self._durations[target]
        return most if len(recent) < _RUNS_TO_KNOW_SPEED else min(most, max(_LEAST_TIMEOUT, 3 * max(recent)))

    def note_duration(self, target: TargetSpec, seconds: float) -> None:
        self._durations[target].append(seconds)

    def close(self) -> None:
        while self._targets:
            self._targets.popitem()[1].target.close()


def unpack(packed: bytes) -> Prepared:
    prepared: Prepared = pickle.loads(zlib.decompress(packed))
    return prepared


def _open_donor(source: Source) -> Shader:
    return source.open().shader
