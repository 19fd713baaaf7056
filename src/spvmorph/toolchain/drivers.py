"""Where Vulkan's loader and drivers are, and the variables that choose one."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from spvmorph.errors import MissingToolError

# Bindings look for the loader by name, which misses the one in a conda environment unless it is loaded already.
BUNDLED_LOADER = os.path.join(sys.prefix, "lib", "libvulkan.so.1")
SYSTEM_DRIVERS = [Path(root, "vulkan/icd.d") for root in ("/usr/local/share", "/usr/share", "/etc")]
INSTALL_MESA = "run `apt install mesa-vulkan-drivers`"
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


def icd_file(stem: str, folders: list[Path], complaint: str) -> Path:
    for folder in folders:
        for name in (f"{stem}_icd.{os.uname().machine}.json", f"{stem}_icd.json"):
            if (folder / name).is_file():
                return folder / name
    raise MissingToolError(complaint)


def lavapipe_file() -> Path:
    folders = [Path(sys.prefix, "share/vulkan/icd.d"), *SYSTEM_DRIVERS]
    return icd_file("lvp", folders, f"lavapipe is not installed: {INSTALL_MESA}, or `pixi add mesa-lavapipe`")
