"""The targets that this machine has, by name."""

from __future__ import annotations

import os
import pkgutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from spvmorph import plugins
from spvmorph.errors import MissingToolError, SpvmorphError
from spvmorph.processes.groups import require_groups
from spvmorph.targets.component import Component, Translator
from spvmorph.targets.description import Description, describe
from spvmorph.targets.executors.vulkan.driver import hardware_names
from spvmorph.targets.pipeline import Pipeline
from spvmorph.targets.records import SPIRV

# Each function lies under `spvmorph.targets`, and is imported when its target is opened.
_BUILT_IN = {
    "reference": ("our interpreter", "executors.reference:open_interpreter"),
    "lavapipe": ("Mesa's software driver", "executors.vulkan.installed:open_lavapipe"),
    "lavapipe-system": ("the system's own lavapipe", "executors.vulkan.installed:open_system_lavapipe"),
    "swiftshader": ("Chromium's software driver", "executors.vulkan.installed:open_swiftshader"),
    "radv": ("Mesa's compiler for AMD GPUs; compiles only", "executors.vulkan.installed:open_radv"),
    "spirv-opt": ("SPIRV-Tools' optimiser", "translators.spirv_opt:open_optimiser"),
    "spirv-opt-system": ("the system's own spirv-opt", "translators.spirv_opt:open_system_optimiser"),
    "spirv-cross": ("to GLSL, and back through glslang", "translators.spirv_cross:open_spirv_cross"),
    "naga": ("wgpu's translator", "translators.naga:open_naga"),
    "worst-gpu": ("lavapipe, made to take Vulkan's freedoms; tests spvmorph", "executors.worst_gpu:open_worst_gpu"),
}
_WITH_ARGUMENT = {"vulkan": "executors.vulkan.installed:open_named"} | {
    name: _BUILT_IN[name][1] for name in ("spirv-opt", "spirv-cross")
}
_COMMANDS = {
    "compiler": "command:CommandCompiler", "translator": "command:CommandTranslator",
    "runner": "command:CommandRunner", "amber": "executors.amber.command:AmberCommand",
}  # fmt: skip
_ONLY_WHEN_NAMED = ("reference", "worst-gpu")


class Listing(NamedTuple):
    name: str
    description: str
    version: str = ""
    # How to get it, if it is not here.
    missing: str = ""
    # A hunt takes it when no target is named.
    default: bool = False


def open_target(
    spec: str, environment: Mapping[str, str] | None = None, passes: tuple[str, ...] | None = None
) -> Pipeline:
    """`spec` is a name, `TOOL:PROGRAM`, `vulkan:ICD_FILE`, `vulkan:DEVICE`, a TOML file or a `Pipeline.spec`."""
    given = describe(spec)
    described = replace(
        given, env=given.env | dict(environment or {}), target=_anchored(given.target, given),
        driver=_anchored(given.driver, given),
    )  # fmt: skip
    if described.target != "reference":
        require_groups("running a compiler")
    stages, name = [*_components(described)], described.name or given.target or Path(described.command[0]).name
    stages[0].name = stages[0].name or name
    if stages[0].default_passes:
        stages[0].only_passes = described.passes if passes is None else passes
    elif described.passes is not None:
        raise SpvmorphError(f"{name} has no passes, so its target file can give none")
    if isinstance(stages[-1], Translator) and stages[-1].writes == SPIRV and not described.compile_only:
        stages += _driver(described)
    return Pipeline(
        tuple(stages),
        name,
        described.spec,
        described.env,
        described.compile_only or stages[0].compile_only,
        described.skip,
    )


def _components(described: Description) -> Any:
    family, _, argument = described.target.partition(":")
    added = plugins.beside([*_BUILT_IN, *_WITH_ARGUMENT], "targets")
    if described.command:
        return [_resolved(_COMMANDS[described.kind])(described)]
    if argument and family in _WITH_ARGUMENT:
        return _resolved(_WITH_ARGUMENT[family])(described, argument)
    if described.target in _BUILT_IN:
        return _resolved(_BUILT_IN[described.target][1])(described)
    if described.target in added:
        return plugins.load(added[described.target])(described)
    names, forms = ", ".join([*_BUILT_IN, *added]), "TOOL:PROGRAM, vulkan:ICD_FILE, vulkan:DEVICE or FILE.toml"
    raise SpvmorphError(f"there is no target {described.target!r}; give one of {names}, or {forms}")


def _resolved(name: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{name}")


def _driver(described: Description) -> Sequence[Component]:
    """What runs a translator's output. With no software driver here, the output is only validated."""
    if described.driver:
        return open_target(described.driver).stages
    for name in ("lavapipe", "swiftshader"):
        with suppress(MissingToolError):
            return open_target(name).stages
    return ()


def is_built_in(spec: str) -> bool:
    return spec in _BUILT_IN


def list_targets() -> list[Listing]:
    """A plug-in's target, like a GPU, is used only when it is named."""
    own = [_listing(name, summary) for name, (summary, _) in _BUILT_IN.items()]
    added = [_listing(name, "a plug-in") for name in plugins.installed("targets")]
    hardware = [Listing(f"vulkan:{name}", "a GPU, used only when you name it", name) for name in hardware_names()]
    return own + added + hardware


def default_targets() -> list[str]:
    """Every compiler here that starts, less GPUs: a hang on one can take the screen down."""
    return [name for name in _BUILT_IN if name not in _ONLY_WHEN_NAMED and _listing(name, "").default]


def _listing(name: str, summary: str) -> Listing:
    try:
        with open_target(name) as target:
            return Listing(name, summary, target.version, default=name in _BUILT_IN and name not in _ONLY_WHEN_NAMED)
    except MissingToolError as error:
        return Listing(name, summary, missing=str(error))


def _anchored(spec: str, described: Description) -> str:
    """With any path in it made absolute."""
    family, _, argument = spec.partition(":")
    is_path = argument.endswith(".json") if family == "vulkan" else os.sep in argument
    if family not in _WITH_ARGUMENT or not is_path:
        return spec
    return f"{family}:{os.path.abspath(Path(described.folder, os.path.expanduser(argument)))}"
