"""wgpu's translator as a target.

wgpu keeps naga's output to itself. So it is given lavapipe, which is told to save each module that it is handed.
A lavapipe older than Mesa 23.3 saves nothing, and then naga is checked only for crashes.
"""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Sequence
from functools import cached_property

from spvmorph.errors import MissingToolError
from spvmorph.inputs.job import RUNNABLE_STAGES, Job
from spvmorph.processes.server import START_SECONDS, Server
from spvmorph.processes.supervisor import StoppedError
from spvmorph.targets.component import Component, Translator
from spvmorph.targets.crashes import result_of_stop
from spvmorph.targets.description import Description
from spvmorph.targets.records import Artifact, Features, Options, StageResult
from spvmorph.targets.translators.naga_child import describe, saved_module, translate
from spvmorph.toolchain.drivers import driver_environment, lavapipe_file
from spvmorph.transforms.constructs import BEYOND_WGSL


def open_naga(described: Description) -> list[Component]:
    return [Naga(described)]


class Naga(Translator):
    name = "naga"
    server: Server

    def __init__(self, described: Description) -> None:
        environment = driver_environment(lavapipe_file()) | {"WGPU_BACKEND_TYPE": "Vulkan", "RUST_BACKTRACE": "0"}
        if importlib.util.find_spec("wgpu") is None:
            raise MissingToolError("wgpu is not installed: run `pip install wgpu`, or install spvmorph[naga]")
        self.server = Server(described.memory_mib, environment | described.env)

    @property
    def features(self) -> Features:
        """It reads few capabilities and no extensions, so variants are offered none."""
        return Features(frozenset(), frozenset(), refused=BEYOND_WGSL)

    @cached_property
    def version(self) -> str:
        return self._start()

    def commands(self, binary: bytes, job: Job, passes: Sequence[str], shader: str) -> list[list[str]]:
        return [["naga", "--keep-coordinate-space", shader, "output.spv"]]

    def _start(self) -> str:
        try:
            return self.server.call(START_SECONDS, describe, self.server.scratch / "saved")
        except StoppedError as stopped:
            raise MissingToolError(f"wgpu does not start: {result_of_stop(stopped).message}") from None

    def translate(self, artifact: Artifact, job: Job, options: Options) -> StageResult:
        if job.stage not in RUNNABLE_STAGES:
            return StageResult("unsupported", f"wgpu has no {job.stage} shaders")
        if not self.server.is_running:
            self._start()
        salvaged: list[bytes | None] = []
        self.server.salvage = lambda scratch: salvaged.append(saved_module(scratch / "saved", job))
        try:
            return self.server.call(options.timeout, translate, self.server.scratch / "saved", artifact.data, job)
        except StoppedError as stopped:
            failure = result_of_stop(stopped)
        finally:
            self.server.salvage = None
        if any(salvaged):  # naga had finished, and it was lavapipe that failed
            return StageResult("ok", written=salvaged[0])
        if re.search(r"^panicked at \S+ not (yet )?implemented", failure.message):
            return StageResult("unsupported", failure.message, log=failure.log)
        if (
            failure.status == "crash"
            and "naga" not in failure.message
            and not "".join(failure.frames[:1]).startswith("libwgpu")
        ):
            return StageResult("ok", f"wgpu or lavapipe failed, outside naga: {failure.message}")
        return failure
