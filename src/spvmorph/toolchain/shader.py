"""A valid module, within our limits."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from spvmorph.errors import MalformedError
from spvmorph.files import blaming
from spvmorph.ir.binary import parse
from spvmorph.ir.module import Module
from spvmorph.ir.opcodes import TYPES
from spvmorph.ir.stages import STAGE_OF_SUFFIX
from spvmorph.toolchain.validator import Validator, validator_for

MAX_TYPE_DEPTH = 100
BUNDLED = Path(__file__).parent.parent / "shaders"


class Shader(NamedTuple):
    """A valid module. `module` is shared: edit a copy."""

    path: Path
    binary: bytes
    module: Module
    validator: Validator


def shader_from_binary(
    path: Path, binary: bytes, environment: str | None = None, options: tuple[str, ...] = ()
) -> Shader:
    """`path` only names the shader, in messages and reports."""
    module = parse_shader(path, binary)
    with blaming(path):
        return Shader(path, binary, module, validator_for(binary, environment, options))


def parse_shader(path: Path, binary: bytes) -> Module:
    """Within our limits, and not yet validated."""
    with blaming(path):
        module = parse(binary)
        if not module.instructions():
            raise MalformedError("the module is empty: it has a header and no instructions")
        _check_type_depth(module)
        return module


def _check_type_depth(module: Module) -> None:
    """The specification limits how deep structs and control flow nest, and the validator checks that; not arrays."""
    depths: dict[int, int] = {}
    for inst in module.globals:
        if inst.op in TYPES:
            depths[inst.id] = 1 + max([depths.get(part, 0) for part in inst.used_ids], default=0)
            if depths[inst.id] > MAX_TYPE_DEPTH:
                raise MalformedError(f"the type %{inst.id} nests deeper than the limit of {MAX_TYPE_DEPTH}")


def file_beside(path: Path, suffix: str) -> Path:
    """A shader's companion: a.comp.facts for a.comp.spv, a.comp.spvasm and the GLSL a.comp alike."""
    return (
        path.with_name(path.name + suffix) if path.suffix[1:].lower() in STAGE_OF_SUFFIX else path.with_suffix(suffix)
    )


def bundled_shaders() -> list[Path]:
    return sorted(BUNDLED.glob("*.spv"))
