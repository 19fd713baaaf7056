"""Finding the Vulkan drivers of this machine."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from spvmorph.errors import MissingToolError
from spvmorph.files import read_bytes
from spvmorph.targets.component import Component
from spvmorph.targets.description import Description
from spvmorph.targets.executors.vulkan.driver import VulkanDriver
from spvmorph.toolchain.drivers import INSTALL_MESA, SYSTEM_DRIVERS, icd_file, lavapipe_file

_BROWSERS = [Path("/usr/lib/chromium"), Path("/usr/lib64/chromium-browser"), Path("/opt/google/chrome")]
_WITHOUT_GPU = {"RADV_FORCE_FAMILY": "navi21", "RADV_DEBUG": "nocache"}


def open_named(described: Description, argument: str) -> list[Component]:
    """By its ICD file, or by a part of its device's name."""
    if not argument.endswith(".json"):
        return [VulkanDriver(described, None, argument)]
    read_bytes(Path(argument))
    return [VulkanDriver(described, Path(argument))]


def open_lavapipe(described: Description) -> list[Component]:
    return [VulkanDriver(described, lavapipe_file())]


def open_system_lavapipe(described: Description) -> list[Component]:
    if (found := icd_file("lvp", SYSTEM_DRIVERS, f"the system has no lavapipe: {INSTALL_MESA}")) == lavapipe_file():
        raise MissingToolError("the system's lavapipe is the only one here, and is named lavapipe")
    return [VulkanDriver(described, found)]


def open_swiftshader(described: Description) -> list[Component]:
    complaint = "SwiftShader is not installed: run `apt install chromium-common`"
    return [VulkanDriver(described, icd_file("vk_swiftshader", [*SYSTEM_DRIVERS, *_BROWSERS], complaint))]


def open_radv(described: Description) -> list[Component]:
    found = icd_file("radeon", SYSTEM_DRIVERS, f"RADV is not installed: {INSTALL_MESA}")
    return [VulkanDriver(replace(described, compile_only=True, env=_WITHOUT_GPU | described.env), found)]
