"""The targets that this machine has, by name."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from spvmorph.errors import InputError, MissingToolError, SpvmorphError
from spvmorph.files import read_bytes
from spvmorph.targets.description import Description, describe
from spvmorph.targets.launcher import Launcher
from spvmorph.targets.target import Target
from spvmorph.targets.vulkan.driver import VulkanDriver, hardware_names
from spvmorph.toolchain.processes import require_groups
from spvmorph.toolchain.programs import find_program

_BUNDLED_DRIVERS = Path(sys.prefix, "share/vulkan/icd.d")
_SYSTEM_DRIVERS = [Path(root, "vulkan/icd.d") for root in ("/usr/local/share", "/usr/share", "/etc")]
_BROWSERS = [Path("/usr/lib/chromium"), Path("/usr/lib64/chromium-browser"), Path("/opt/google/chrome")]
_MESA = "run `apt install mesa-vulkan-drivers`"
_WITHOUT_GPU = {"RADV_FORCE_FAMILY": "navi21", "RADV_DEBUG": "nocache"}


class Listing(NamedTuple):
    name: str
    description: str
    version: str = ""
    # How to get it, if it is not here.
    missing: str = ""
    # A hunt takes it when no target is named.
    default: bool = False


def open_target(spec: str, environment: Mapping[str, str] | None = None) -> Target:
    """`spec` is a name, `spirv-opt:PROGRAM`, `vulkan:ICD_FILE`, `vulkan:DEVICE`, a TOML file or a `Target.spec`."""
    given = describe(spec)
    described = replace(given, env=given.env | dict(environment or {}))
    described = replace(
        described, target=_anchored(described.target, described), driver=_anchored(described.driver, described)
    )
    family, _, argument = described.target.partition(":")
    if described.target != "reference":
        require_groups("running a compiler")
    if described.command:
        from spvmorph.targets.command import Command

        target: Target = Command(
            described, _launcher(described), _driver(described) if described.kind == "translator" else None
        )
    elif argument and family in _WITH_ARGUMENT:
        target = _WITH_ARGUMENT[family](described, argument)
    elif described.target in _BUILT_IN:
        target = _BUILT_IN[described.target][1](described)
    else:
        forms = "spirv-opt:PROGRAM, vulkan:ICD_FILE, vulkan:DEVICE or FILE.toml"
        raise SpvmorphError(f"there is no target {described.target!r}; give one of {', '.join(_BUILT_IN)}, or {forms}")
    target.spec, target.environment = described.spec, described.env
    target.name = described.name or given.target or Path(described.command[0]).name
    target.compile_only |= described.compile_only
    return target


def is_built_in(spec: str) -> bool:
    return spec in _BUILT_IN


def list_targets() -> list[Listing]:
    hardware = [Listing(f"vulkan:{name}", "a GPU, used only when you name it", name) for name in hardware_names()]
    return [*map(_listing, _BUILT_IN), *hardware]


def default_targets() -> list[str]:
    """Every compiler here that starts, less GPUs: a hang on one can take the screen down."""
    return [name for name in _BUILT_IN if _listing(name).default]


def _listing(name: str) -> Listing:
    try:
        with open_target(name) as target:
            return Listing(name, _BUILT_IN[name][0], target.version, default=name not in ("reference", "worst-gpu"))
    except MissingToolError as error:
        return Listing(name, _BUILT_IN[name][0], missing=str(error))


def _anchored(spec: str, described: Description) -> str:
    """With any path in it made absolute."""
    family, _, argument = spec.partition(":")
    is_path = argument.endswith(".json") if family == "vulkan" else os.sep in argument
    if family not in _WITH_ARGUMENT or not is_path:
        return spec
    return f"{family}:{os.path.abspath(Path(described.folder, os.path.expanduser(argument)))}"


def _launcher(described: Description) -> Launcher:
    return Launcher(described.memory_mib, described.env, Path(described.folder) if described.folder else None)


def _driver(described: Description) -> Target | None:
    """What runs a tool's output. With no software driver here, the output is only validated."""
    if described.compile_only:
        return None
    if described.driver:
        return open_target(described.driver)
    for name in ("lavapipe", "swiftshader"):
        try:
            return open_target(name)
        except MissingToolError:
            continue
    return None


def _icd_file(stem: str, folders: list[Path], complaint: str) -> Path:
    for folder in folders:
        for name in (f"{stem}_icd.{os.uname().machine}.json", f"{stem}_icd.json"):
            if (folder / name).is_file():
                return folder / name
    raise MissingToolError(complaint)


def _vulkan(described: Description, icd_file: Path | None, device: str = "") -> Target:
    return VulkanDriver(
        icd_file,
        device,
        compile_only=described.compile_only,
        environment=described.env,
        memory_mib=described.memory_mib,
    )


def _named_vulkan(described: Description, argument: str) -> Target:
    if not argument.endswith(".json"):
        return _vulkan(described, None, argument)
    read_bytes(Path(argument))
    return _vulkan(described, Path(argument))


def _lavapipe_file() -> Path:
    return _icd_file(
        "lvp", [_BUNDLED_DRIVERS, *_SYSTEM_DRIVERS], f"lavapipe is not installed: {_MESA}, or `pixi add mesa-lavapipe`"
    )


def _system_lavapipe(described: Description) -> Target:
    found = _icd_file("lvp", _SYSTEM_DRIVERS, f"the system has no lavapipe: {_MESA}")
    if found == _lavapipe_file():
        raise MissingToolError("the system's lavapipe is the only one here, and is named lavapipe")
    return _vulkan(described, found)


def _swiftshader(described: Description) -> Target:
    complaint = "SwiftShader is not installed: run `apt install chromium-common`"
    return _vulkan(described, _icd_file("vk_swiftshader", [*_SYSTEM_DRIVERS, *_BROWSERS], complaint))


def _radv(described: Description) -> Target:
    found = _icd_file("radeon", _SYSTEM_DRIVERS, f"RADV is not installed: {_MESA}")
    return _vulkan(replace(described, compile_only=True, env=_WITHOUT_GPU | described.env), found)


def _spirv_opt(described: Description, program: str) -> Target:
    from spvmorph.targets.spirv_opt import SpirvOpt

    found = shutil.which(program)
    if found is None:
        raise InputError(program, "no such program, or it is not executable")
    return SpirvOpt(os.path.abspath(found), _launcher(described), _driver(described))


def _system_spirv_opt(described: Description) -> Target:
    found = shutil.which("spirv-opt", path="/usr/local/bin:/usr/bin")
    if found is None:
        raise MissingToolError("the system has no spirv-opt: run `apt install spirv-tools`")
    if os.path.samefile(found, find_program("spirv-opt")):
        raise MissingToolError("the system's spirv-opt is the only one here, and is named spirv-opt")
    return _spirv_opt(described, found)


def _spirv_cross(described: Description) -> Target:
    from spvmorph.targets.spirv_cross import SpirvCross

    return SpirvCross(find_program("spirv-cross"), _launcher(described), _driver(described))


def _naga(described: Description) -> Target:
    from spvmorph.targets.naga import Naga

    return Naga(_lavapipe_file(), described.env, described.memory_mib, _driver(described))


def _worst_gpu(described: Description) -> Target:
    from spvmorph.targets.worst_gpu import VECTOR_BITS, WorstGpu

    variables = [described.env | {"LP_NATIVE_VECTOR_WIDTH": str(bits)} for bits in VECTOR_BITS]
    return WorstGpu([open_target("lavapipe", each) for each in variables])


def _reference(_: Description) -> Target:
    from spvmorph.targets.reference import ReferenceInterpreter

    return ReferenceInterpreter()


_BUILT_IN: dict[str, tuple[str, Callable[[Description], Target]]] = {
    "reference": ("our interpreter", _reference),
    "lavapipe": ("Mesa's software driver", lambda described: _vulkan(described, _lavapipe_file())),
    "lavapipe-system": ("the system's own lavapipe", _system_lavapipe),
    "swiftshader": ("Chromium's software driver", _swiftshader),
    "radv": ("Mesa's compiler for AMD GPUs; compiles only", _radv),
    "spirv-opt": ("SPIRV-Tools' optimiser", lambda described: _spirv_opt(described, find_program("spirv-opt"))),
    "spirv-opt-system": ("the system's own spirv-opt", _system_spirv_opt),
    "spirv-cross": ("to GLSL, and back through glslang", _spirv_cross),
    "naga": ("wgpu's translator", _naga),
    "worst-gpu": ("lavapipe, made to take all the freedoms that Vulkan gives; it tests spvmorph", _worst_gpu),
}
_WITH_ARGUMENT: dict[str, Callable[[Description, str], Target]] = {"vulkan": _named_vulkan, "spirv-opt": _spirv_opt}
