"""Finding and running the Khronos programs."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence

from spvmorph.errors import InputError, MalformedError, MissingToolError

_TIME_LIMIT_SECONDS = 120
# Each program's package in Debian and in conda-forge.
_PACKAGES = {"glslangValidator": ("glslang-tools", "glslang"), "spirv-cross": ("spirv-cross", "spirv-cross")}


def find_program(name: str, build: str = "") -> str:
    """The user's own `build` of it; else the program of that name beside this Python, or on PATH."""
    import shutil

    if build:
        if (found := shutil.which(build)) is None:
            raise InputError(build, "no such program, or it is not executable")
        return os.path.abspath(found)
    if (found := program_path(name)) is None:
        debian, conda = _PACKAGES.get(name, ("spirv-tools", "spirv-tools"))
        raise not_installed(name, debian, conda)
    return found


def program_path(name: str) -> str | None:
    import shutil

    return shutil.which(name, path=os.pathsep.join([os.path.join(sys.prefix, "bin"), *os.get_exec_path()]))


def not_installed(name: str, debian: str, conda: str) -> MissingToolError:
    """For a part of the Vulkan SDK, given its packages."""
    how = f"run `apt install {debian}`" if sys.platform == "linux" else "install the Vulkan SDK"
    return MissingToolError(f"{name} is not installed: {how}, or run `pixi add {conda}`")


def run_program(name: str, arguments: Sequence[str], given: bytes = b"", seconds: int = _TIME_LIMIT_SECONDS) -> bytes:
    """The program's standard output. If it fails, its complaint is raised."""
    return run_command(name, [find_program(name), *arguments], given, seconds=seconds)


def run_module(
    name: str, module: str, arguments: Sequence[str], given: bytes = b"", variables: Mapping[str, str] = {}
) -> bytes:
    """Run a module of ours as a program, so that the library which it calls cannot crash this process."""
    variables = {**variables, "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "PYTHONIOENCODING": "utf-8"}
    return run_command(name, [sys.executable, "-P", "-m", module, *arguments], given, variables)


def run_command(
    name: str,
    command: Sequence[str],
    given: bytes = b"",
    variables: Mapping[str, str] = {},
    seconds: int = _TIME_LIMIT_SECONDS,
) -> bytes:
    import subprocess

    try:
        environment = {**os.environ, **variables} if variables else None
        done = subprocess.run(command, input=given, capture_output=True, timeout=seconds, env=environment)
    except subprocess.TimeoutExpired:
        raise MalformedError(f"{name} did not finish with it in {seconds} s") from None
    if done.returncode:
        complaint = (done.stderr + done.stdout).decode(errors="replace").strip()
        raise MalformedError(complaint or f"{name} failed on it with status {done.returncode}")
    return done.stdout


def package_version(package: str) -> str:
    """Of an installed Debian package, or ""."""
    try:
        return run_program("dpkg-query", ["--show", "--showformat=${Version}", package]).decode()
    except (MalformedError, MissingToolError):
        return ""
