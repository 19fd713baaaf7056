"""A Vulkan device as a target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from spvmorph.errors import MissingToolError
from spvmorph.inputs.job import Job
from spvmorph.targets.crashes import with_reports
from spvmorph.targets.target import DEFAULT_MEMORY_MIB, DEFAULT_TIMEOUT, Features, Outcome, Target
from spvmorph.targets.worker import START_SECONDS, StoppedError, Worker

if TYPE_CHECKING:
    from spvmorph.targets.vulkan.runner import Runner

_QUIET_DRIVER = {
    # A cached shader is not compiled, and a cache of variants would fill the disk.
    "MESA_SHADER_CACHE_DISABLE": "true",
    "__GL_SHADER_DISK_CACHE": "0",
    # A hunt has a process on every core already.
    "LP_NUM_THREADS": "1",
    # An overlay's crash is not the driver's.
    "VK_LOADER_LAYERS_DISABLE": "~implicit~",
    "NODEVICE_SELECT": "1",
}


def driver_environment(icd_file: Path | None) -> dict[str, str]:
    """With no file, the loader finds the machine's drivers."""
    return _QUIET_DRIVER | dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"] if icd_file else [], str(icd_file))


class VulkanDriver(Target):
    def __init__(
        self,
        icd_file: Path | None,
        device: str = "",
        *,
        compile_only: bool = False,
        environment: Mapping[str, str],
        memory_mib: int = DEFAULT_MEMORY_MIB,
    ) -> None:
        """`device` is a part of the device's name."""
        self.compile_only = compile_only
        self._choice = (device, compile_only)
        self._worker = Worker(memory_mib, driver_environment(icd_file) | dict(environment))

    @property
    def version(self) -> str:
        return self._description[0]

    @property
    def features(self) -> Features:
        return self._description[1]

    @cached_property
    def _description(self) -> tuple[str, Features]:
        return self._start()

    def run(
        self, binary: bytes, job: Job, timeout: float = DEFAULT_TIMEOUT, passes: Sequence[str] | None = None
    ) -> Outcome:
        worker, spent = self._worker, self._worker.cpu_seconds
        if not worker.is_running:
            self._start()
        try:
            outcome = worker.call(timeout, _run, *self._choice, binary, job)
            outcome = replace(outcome, log=worker.take_log())
        except StoppedError as stopped:
            outcome = stopped.outcome
        if outcome.status == "crash":
            worker.stop()  # the device may be lost
        worker.stop_if_leaky()
        return with_reports(replace(outcome, cpu_seconds=worker.cpu_seconds - spent), outcome.log)

    def close(self) -> None:
        self._worker.stop()

    def _start(self) -> tuple[str, Features]:
        try:
            return self._worker.call(START_SECONDS, _describe, *self._choice)
        except (StoppedError, MissingToolError) as error:
            self.close()
            cause = error.outcome.message if isinstance(error, StoppedError) else error
            raise MissingToolError(f"{self.name} does not start: {cause}") from None


def hardware_names() -> list[str]:
    """The machine's Vulkan devices that are not software. None of them is opened."""
    worker = Worker(DEFAULT_MEMORY_MIB, driver_environment(None))
    try:
        return worker.call(START_SECONDS, _hardware_names)
    except (StoppedError, MissingToolError):
        return []
    finally:
        worker.stop()


# These run in the child, which alone loads Vulkan.


@cache
def _runner(device: str, compile_only: bool) -> Runner:
    from spvmorph.targets.vulkan.runner import Runner

    return Runner(device, compile_only)


def _describe(device: str, compile_only: bool) -> tuple[str, Features]:
    opened = _runner(device, compile_only).device
    return opened.version, opened.features


def _run(device: str, compile_only: bool, binary: bytes, job: Job) -> Outcome:
    return _runner(device, compile_only).run(binary, job)


def _hardware_names() -> list[str]:
    from spvmorph.targets.vulkan.api import text, vk
    from spvmorph.targets.vulkan.device import physical_devices

    return [
        text(each.deviceName) for _, each in physical_devices() if each.deviceType != vk.VK_PHYSICAL_DEVICE_TYPE_CPU
    ]
