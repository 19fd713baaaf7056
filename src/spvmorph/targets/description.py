"""Target files: a built-in target with settings, or a user's own command."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from spvmorph.errors import MalformedError
from spvmorph.files import blaming, read_text
from spvmorph.inputs.checks import check_choice, demand
from spvmorph.inputs.typed import decode, parse_json
from spvmorph.ir.binary import VERSIONS
from spvmorph.ir.stages import STAGES
from spvmorph.targets.demands import LEAST_LIMITS
from spvmorph.targets.needs import CAPABILITY_NAMES
from spvmorph.targets.records import DEFAULT_MEMORY_MIB, Features
from spvmorph.transforms.step import all_passes

VERSION = 1
INLINE = "inline:"
# Each kind of command, and the placeholders that it cannot do without.
KINDS = {
    "compiler": ["{input}"],
    "translator": ["{input}", "{output}"],
    "runner": ["{input}", "{output}"],
    "amber": ["{input}", "{output}", "{dump}"],
}
_MAX_BYTES = 1 << 20
# An optimiser's pass, and no option that names a file.
PLAIN_PASS = re.compile(r"-Os?|--(?!output)[a-z][a-z0-9-]*(=\d+)?")


@dataclass(frozen=True, kw_only=True)
class Description:
    """Each field is a key of the file."""

    version: int = VERSION
    name: str = ""
    target: str = ""
    kind: str = "compiler"
    command: tuple[str, ...] = ()
    version_command: tuple[str, ...] = ()
    folder: str = ""
    driver: str = ""
    compile_only: bool = False
    passes: tuple[str, ...] | None = None
    skip: tuple[str, ...] = ()
    unsupported: tuple[str, ...] = ()
    stages: tuple[str, ...] | None = None
    capabilities: tuple[str, ...] | None = None
    extensions: tuple[str, ...] | None = None
    spirv_version: str = "1.6"
    limits: dict[str, Any] = field(default_factory=dict)
    memory_mib: int = DEFAULT_MEMORY_MIB
    env: dict[str, str] = field(default_factory=dict)

    @property
    def spec(self) -> str:
        """All of it in one line, which needs no file."""
        plain = vars(Description())
        changed = {key: value for key, value in vars(self).items() if value != plain[key]}
        return self.target if [*changed] == ["target"] else INLINE + json.dumps(changed, separators=(",", ":"))

    @property
    def features(self) -> Features:
        named = {"Shader", "Matrix", *(self.capabilities or ())}
        numbers = frozenset(number for number, name in CAPABILITY_NAMES.items() if name in named)
        return Features(
            None if self.capabilities is None else numbers,
            None if self.extensions is None else frozenset(self.extensions),
            VERSIONS[self.spirv_version],
        )


def describe(spec: str) -> Description:
    if spec.startswith(INLINE):
        with blaming("the inline target"):
            return _checked(parse_json(spec.removeprefix(INLINE)))
    if not spec.lower().endswith(".toml"):
        return Description(target=spec)
    path = Path(spec)
    with blaming(path):
        try:
            found = _checked(tomllib.loads(read_text(path, _MAX_BYTES)))
        except (ValueError, RecursionError) as error:
            raise MalformedError(f"not TOML: {error}") from None
    return replace(found, name=found.name or path.stem, folder=str((path.parent / found.folder).resolve()))


def check_passes(passes: Sequence[str]) -> None:
    for each in passes:
        demand(PLAIN_PASS.fullmatch(each), f"{each!r:.60} is no pass: give -O, -Os or flags such as --ccp, one by one")


def _checked(data: object) -> Description:
    stated = data.get("version", VERSION) if isinstance(data, dict) else VERSION
    demand(stated == VERSION, f"this release reads target files of version {VERSION}, not {stated!r:.20}")
    found = decode(Description, data)
    demand(bool(found.target) != bool(found.command), "give either `target` or `command`")
    demand(not found.target.lower().endswith(".toml"), "`target` must name a built-in target, not another file")
    demand(not found.driver.lower().endswith(".toml"), "`driver` must name a built-in target, not another file")
    check_choice(found.kind, KINDS, "kind")
    check_choice(found.spirv_version, list(VERSIONS), "spirv_version")
    for stage in found.stages or ():
        check_choice(stage, STAGES, "each of stages")
    for name in found.capabilities or ():
        demand(name in CAPABILITY_NAMES.values(), f"SPIR-V has no capability {name!r}")
    for placeholder in KINDS[found.kind] if found.command else ():
        demand(
            any(placeholder in word for word in found.command), f"the command of a {found.kind} must hold {placeholder}"
        )
    demand(all("{dump}" not in word or word == "{dump}" for word in found.command), "{dump} must be a word by itself")
    for key in ("kind", "version_command", "unsupported", "stages", "capabilities", "extensions", "spirv_version"):
        demand(found.command or getattr(found, key) == getattr(Description, key), f"`{key}` goes with `command`")
    demand(not found.limits or found.kind == "amber", '`limits` goes with kind = "amber"')
    for name, value in found.limits.items():
        check_choice(name, LEAST_LIMITS, "each of limits")
        is_triple = isinstance(LEAST_LIMITS[name], tuple)
        numbers = value if is_triple and isinstance(value, list) else [value]
        is_right = len(numbers) == (3 if is_triple else 1) and all(type(each) is int for each in numbers)
        demand(is_right, f"limits.{name} must be {'a list of 3 whole numbers' if is_triple else 'a whole number'}")
    check_passes(found.passes or ())
    for name in found.skip:
        demand(name in all_passes(), f"no kind is called {name!r}; `spvmorph kinds` lists them")
    demand(found.memory_mib >= 128, "memory_mib must be at least 128")
    words = [*found.command, *found.version_command, *found.env, *found.env.values(), found.folder, found.target]
    demand("\0" not in "".join(words), "a NUL character cannot be given to a program")
    demand(all(name and "=" not in name for name in found.env), "a name in env is empty, or holds =")
    for pattern in found.unsupported:
        try:
            re.compile(pattern)
        except re.error as error:
            raise MalformedError(f"{pattern!r} in unsupported is no regular expression: {error}") from None
    return found
