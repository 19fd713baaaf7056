"""wgpu's translator as a target.

wgpu keeps naga's output to itself. So it is given lavapipe, which is told to save each module that it is handed.
A lavapipe older than Mesa 23.3 saves nothing, and then naga is checked only for crashes.
"""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from spvmorph.errors import MissingToolError
from spvmorph.inputs.job import RUNNABLE_STAGES, Job
from spvmorph.targets.naga_child import describe, saved_module, translate
from spvmorph.targets.target import Features, Outcome, Target
from spvmorph.targets.tool import Tool
from spvmorph.targets.vulkan.driver import driver_environment
from spvmorph.targets.worker import START_SECONDS, StoppedError, Worker
from spvmorph.toolchain.validator import Validator

_KNOWN_RULE = "VUID-StandaloneSpirv-None-10684"


class Naga(Tool):
    def __init__(self, lavapipe: Path, environment: Mapping[str, str], memory_mib: int, driver: Target | None) -> None:
        if importlib.util.find_spec("wgpu") is None:
            raise MissingToolError("wgpu is not installed: run `pip install wgpu`, or install spvmorph[naga]")
        chosen = {"WGPU_BACKEND_TYPE": "Vulkan", "RUST_BACKTRACE": "0"}
        super().__init__(Worker(memory_mib, driver_environment(lavapipe) | chosen | dict(environment)), driver)

    @property
    def features(self) -> Features:
        """It reads few capabilities and no extensions, so variants are offered none."""
        return Features(frozenset(), frozenset(), wgsl=True)

    @cached_property
    def version(self) -> str:
        return self._start()

    def _start(self) -> str:
        try:
            return self._worker.call(START_SECONDS, describe, self._worker.scratch / "saved")
        except StoppedError as stopped:
            raise MissingToolError(f"wgpu does not start: {stopped.outcome.message}") from None

    def _complaint(self, given: bytes, written: bytes) -> str | None:
        """Naga's makers know that it breaks this rule on any local array, and it would hide every other fault."""
        complaint = super()._complaint(given, written)
        return Validator("spv1.6").complaint(written) if complaint and _KNOWN_RULE in complaint else complaint

    def _apply(self, binary: bytes, job: Job, timeout: float, passes: tuple[str, ...]) -> Outcome:
        if job.stage not in RUNNABLE_STAGES:
            return Outcome("unsupported", f"wgpu has no {job.stage} shaders")
        if not self._worker.is_running:
            self._start()
        salvaged: list[bytes | None] = []
        self._worker.salvage = lambda scratch: salvaged.append(saved_module(scratch / "saved", job))
        try:
            return self._worker.call(timeout, translate, self._worker.scratch / "saved", binary, job)
        except StoppedError as stopped:
            failure = stopped.outcome
        finally:
            self._worker.salvage = None
        if any(salvaged):  # naga had finished, and it was lavapipe that failed
            return Outcome("ok", translated=salvaged[0])
        if re.search(r"^panicked at \S+ not (yet )?implemented", failure.message):
            return Outcome("unsupported", failure.message, log=failure.log)
        if (
            failure.status == "crash"
            and "naga" not in failure.message
            and not "".join(failure.frames[:1]).startswith("libwgpu")
        ):
            return Outcome("ok", "wgpu or lavapipe failed, outside naga", downstream=failure)
        return failure
