"""What a worker keeps between tasks: open targets, and parsed references and donors."""

from __future__ import annotations

import pickle
import zlib
from collections import defaultdict, deque
from collections.abc import Callable
from functools import lru_cache

from spvmorph.hunt.service import Service
from spvmorph.hunt.subject import Source, Subject
from spvmorph.hunt.tasks import TargetSpec
from spvmorph.targets.catalogue import open_target
from spvmorph.toolchain.shader import Shader

_KEPT_SHADERS = 64
_RUNS_TO_KNOW_PACE = 4
_LEAST_TIMEOUT = 0.4


def pack(subject: Subject) -> bytes:
    return zlib.compress(pickle.dumps(subject), 1)


class Bench:
    def __init__(self) -> None:
        self._services: dict[TargetSpec, Service] = {}
        self._durations: defaultdict[TargetSpec, deque[float]] = defaultdict(lambda: deque(maxlen=24))
        self.unpack: Callable[[bytes], Subject] = lru_cache(_KEPT_SHADERS)(unpack)
        self.donor: Callable[[Source], Shader] = lru_cache(_KEPT_SHADERS)(_open_donor)

    def service(self, wanted: TargetSpec) -> Service:
        if wanted not in self._services:
            target = open_target(wanted.spec, dict(wanted.environment))
            self._services[wanted] = Service(target)
            # A tool's driver must start to tell its features, and is then seldom needed.
            if target.driver and target.features:
                target.driver.close()
        return self._services[wanted]

    def take_lapses(self) -> dict[str, str]:
        lapses = {each.target.name: each.untold_lapse for each in self._services.values() if each.untold_lapse}
        for service in self._services.values():
            service.untold_lapse = ""
        return lapses

    def timeout(self, target: TargetSpec, most: float) -> float:
        """A few times the longest of its recent runs: hangs are common, and waiting for them finds nothing."""
        recent = self._durations[target]
        return most if len(recent) < _RUNS_TO_KNOW_PACE else min(most, max(_LEAST_TIMEOUT, 3 * max(recent)))

    def note_duration(self, target: TargetSpec, seconds: float) -> None:
        self._durations[target].append(seconds)

    def close(self) -> None:
        while self._services:
            self._services.popitem()[1].target.close()


def unpack(packed: bytes) -> Subject:
    subject: Subject = pickle.loads(zlib.decompress(packed))
    return subject


def _open_donor(source: Source) -> Shader:
    return source.open().shader
