"""Finding the Vulkan drivers of this machine."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path

from spvmorph.errors import MissingToolError
from spvmorph.files import read_bytes
from spvmorph.targets.component import Component
from spvmorph.targets.description import Description
from spvmorph.targets.executors.vulkan.driver import VulkanDriver

_BUNDLED_DRIVERS = Path(sys.prefix, "share/vulkan/icd.d")
_SYSTEM_DRIVERS = [Path(root, "vulkan/icd.d") for root in ("/usr/local/share", "/usr/share", "/etc")]
_BROWSERS = [Path("/usr/lib/chromium"), Path("/usr/lib64/chromium-browser"), Path("/opt/google/chrome")]
_MESA = "run `apt install mesa-vulkan-drivers`"
_WITHOUT_GPU = {"RADV_FORCE_FAMILY": "navi21", "RADV_DEBUG": "nocache"}


def _icd_file(stem: str, folders: list[Path], complaint: str) -> Path:
    for folder in folders:
        for name in (f"{stem}_icd.{os.uname().machine}.json", f"{stem}_icd.json"):
            if (folder / name).is_file():
                return folder / name
    raise MissingToolError(complaint)


def lavapipe_file() -> Path:
    return _icd_file(
        "lvp", [_BUNDLED_DRIVERS, *_SYSTEM_DRIVERS], f"lavapipe is not installed: {_MESA}, or `pixi add mesa-lavapipe`"
    )


def open_named(described: Description, argument: str) -> list[Component]:
    """By its ICD file, or by a part of its device's name."""
    if not argument.endswith(".json"):
        return [VulkanDriver(described, None, argument)]
    read_bytes(Path(argument))
    return [VulkanDriver(described, Path(argument))]


def open_lavapipe(described: Description) -> list[Component]:
    return [VulkanDriver(described, lavapipe_file())]


def open_system_lavapipe(described: Description) -> list[Component]:
    if (found := _icd_file("lvp", _SYSTEM_DRIVERS, f"the system has no lavapipe: {_MESA}")) == lavapipe_file():
        raise MissingToolError("the system's lavapipe is the only one here, and is named lavapipe")
    return [VulkanDriver(described, found)]


def open_swiftshader(described: Description) -> list[Component]:
    complaint = "SwiftShader is not installed: run `apt install chromium-common`"
    return [VulkanDriver(described, _icd_file("vk_swiftshader", [*_SYSTEM_DRIVERS, *_BROWSERS], complaint))]


def open_radv(described: Description) -> list[Component]:
    found = _icd_file("radeon", _SYSTEM_DRIVERS, f"RADV is not installed: {_MESA}")
    return [VulkanDriver(replace(described, compile_only=True, env=_WITHOUT_GPU | described.env), found)]
