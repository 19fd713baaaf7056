"""Which compilers share code, and so bugs."""

from __future__ import annotations

import re

# A driver's project, and the built-in tool that it runs on every shader.
CONTAINS = {"swiftshader": "spirv-opt"}
# By a word of the device's name.
_DRIVERS = {"llvmpipe": "lavapipe", "SwiftShader": "swiftshader", "RADV": "radv", "NVK": "nvk", "Turnip": "turnip"}


def driver_named(version: str) -> str:
    return next((name for word, name in _DRIVERS.items() if word in version), "")


def project_of(program: str, version: str) -> str:
    """All Mesa's drivers have one front end."""
    return "mesa" if ", Mesa " in version else program


def release_of(version: str) -> tuple[int, ...]:
    """For telling the older of two builds of one program. Empty if the version names no release."""
    found = re.search(r"(?:Mesa|SPIRV-Tools) v?(\d+(?:\.\d+)+)", version)
    return tuple(map(int, found[1].split("."))) if found else ()
