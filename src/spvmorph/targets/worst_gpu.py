"""The worst legal GPU as a target: lavapipe, behind rewrites that take Vulkan's freedoms."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

from spvmorph.inputs.job import Job
from spvmorph.targets.target import DEFAULT_TIMEOUT, Features, Outcome, Target
from spvmorph.toolchain.validator import validator_for
from spvmorph.worst_gpu.rewrite import taking_freedoms

# Lavapipe's subgroups have as many invocations as its vectors have words. It crashes with wider vectors.
VECTOR_BITS = (128, 256)


class WorstGpu(Target):
    def __init__(self, drivers: Sequence[Target]) -> None:
        self._drivers = drivers

    @property
    def version(self) -> str:
        return self._drivers[0].version

    @property
    def features(self) -> Features:
        return self._drivers[0].features

    def run(
        self, binary: bytes, job: Job, timeout: float = DEFAULT_TIMEOUT, passes: Sequence[str] | None = None
    ) -> Outcome:
        if job.unrunnable:
            return self._drivers[0].run(binary, job, timeout)
        rewritten = taking_freedoms(binary, job)
        if complaint := validator_for(binary).complaint(rewritten):
            raise RuntimeError(f"the rewritten module is invalid: {complaint}")
        # By the module, so that a failure comes again.
        return self._drivers[zlib.crc32(binary) % len(self._drivers)].run(rewritten, job, timeout)

    def close(self) -> None:
        for driver in self._drivers:
            driver.close()
