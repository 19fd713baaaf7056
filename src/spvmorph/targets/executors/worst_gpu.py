"""The worst legal GPU as a target: lavapipe, behind rewrites that take Vulkan's freedoms."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import replace

from spvmorph.inputs.job import Job
from spvmorph.targets.component import Component, Executor
from spvmorph.targets.description import Description
from spvmorph.targets.executors.vulkan.driver import VulkanDriver
from spvmorph.targets.pipeline import Pipeline
from spvmorph.targets.records import Artifact, Features, Options, StageResult
from spvmorph.toolchain.drivers import lavapipe_file
from spvmorph.toolchain.validator import validator_for
from spvmorph.worst_gpu.rewrite import taking_freedoms

# Lavapipe's subgroups have as many invocations as its vectors have words. It crashes with wider vectors.
VECTOR_BITS = (128, 256)


def open_worst_gpu(described: Description) -> list[Component]:
    widths = ({"LP_NATIVE_VECTOR_WIDTH": str(bits)} for bits in VECTOR_BITS)
    return [WorstGpu([VulkanDriver(replace(described, env=described.env | each), lavapipe_file()) for each in widths])]


class WorstGpu(Executor):
    def __init__(self, drivers: Sequence[VulkanDriver]) -> None:
        self._drivers = drivers

    @property
    def version(self) -> str:
        return self._drivers[0].version

    @property
    def features(self) -> Features:
        return self._drivers[0].features

    def execute(self, artifact: Artifact, job: Job, options: Options) -> StageResult:
        binary = artifact.data
        rewritten = binary if job.unrunnable else taking_freedoms(binary, job)
        if complaint := validator_for(binary).complaint(rewritten):
            raise RuntimeError(f"the rewritten module is invalid: {complaint}")
        # By the module, so that a failure comes again.
        return Pipeline((self._drivers[zlib.crc32(binary) % len(self._drivers)],)).run(rewritten, job, options).tested

    def close(self) -> None:
        for driver in self._drivers:
            driver.close()
