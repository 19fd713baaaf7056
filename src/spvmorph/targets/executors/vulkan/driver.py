"""A Vulkan device as a target."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from spvmorph.errors import MissingToolError
from spvmorph.inputs.job import Job
from spvmorph.processes.server import START_SECONDS, Server
from spvmorph.processes.supervisor import StoppedError
from spvmorph.targets.component import Executor
from spvmorph.targets.crashes import result_of_stop
from spvmorph.targets.description import Description
from spvmorph.targets.projects import driver_named
from spvmorph.targets.records import DEFAULT_MEMORY_MIB, Artifact, Features, Options, StageResult
from spvmorph.toolchain.drivers import driver_environment
from spvmorph.toolchain.programs import package_version

if TYPE_CHECKING:
    from spvmorph.targets.executors.vulkan.runner import Runner


class VulkanDriver(Executor):
    server: Server

    def __init__(self, described: Description, icd_file: Path | None, device: str = "") -> None:
        """`device` is a part of the device's name."""
        self.name, self.compile_only = described.name or described.target, described.compile_only
        self._icd_file = icd_file
        self._choice = (device, described.compile_only)
        self.server = Server(described.memory_mib, driver_environment(icd_file) | described.env)

    @property
    def version(self) -> str:
        return self._description[0]

    @property
    def program(self) -> str:
        return driver_named(self.version) or re.sub(r"[(,].*", "", self.version).strip()

    @property
    def features(self) -> Features:
        return self._description[1]

    @cached_property
    def _description(self) -> tuple[str, Features]:
        version, features = self._start()
        # SwiftShader's own number never changes.
        package = package_version("chromium-common") if "/chromium/" in str(self._icd_file) else ""
        return f"{version}, of Chromium {package}" if package else version, features

    def execute(self, artifact: Artifact, job: Job, options: Options) -> StageResult:
        if not self.server.is_running:
            self._start()
        result = self.server.call(options.timeout, _run, *self._choice, artifact.data, job)
        result = replace(result, log=self.server.take_log())
        if result.status == "crash":
            self.close()  # the device may be lost
        return result

    def _start(self) -> tuple[str, Features]:
        try:
            return self.server.call(START_SECONDS, _describe, *self._choice)
        except (StoppedError, MissingToolError) as error:
            self.close()
            cause = result_of_stop(error).message if isinstance(error, StoppedError) else error
            raise MissingToolError(f"{self.name} does not start: {cause}") from None


def hardware_names() -> list[str]:
    """The machine's Vulkan devices that are not software. None of them is opened."""
    server = Server(DEFAULT_MEMORY_MIB, driver_environment(None))
    try:
        return server.call(START_SECONDS, _hardware_names)
    except (StoppedError, MissingToolError):
        return []
    finally:
        server.stop()


# These run in the child, which alone loads Vulkan.


@cache
def _runner(device: str, compile_only: bool) -> Runner:
    from spvmorph.targets.executors.vulkan.runner import Runner

    return Runner(device, compile_only)


def _describe(device: str, compile_only: bool) -> tuple[str, Features]:
    opened = _runner(device, compile_only).device
    return opened.version, opened.features


def _run(device: str, compile_only: bool, binary: bytes, job: Job) -> StageResult:
    return _runner(device, compile_only).run(binary, job)


def _hardware_names() -> list[str]:
    from spvmorph.targets.executors.vulkan.api import text, vk
    from spvmorph.targets.executors.vulkan.device import physical_devices

    return [
        text(each.deviceName) for _, each in physical_devices() if each.deviceType != vk.VK_PHYSICAL_DEVICE_TYPE_CPU
    ]
