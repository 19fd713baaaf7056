"""Opening a shader in any of its three forms: binary, assembly or GLSL."""

from __future__ import annotations

import io
from pathlib import Path
from typing import NamedTuple

from spvmorph.errors import MalformedError
from spvmorph.files import blaming, read_bytes
from spvmorph.ir.binary import is_binary, parse
from spvmorph.ir.module import Module
from spvmorph.ir.opcodes import TYPES
from spvmorph.toolchain.validator import Validator, validator_for

MAX_SHADER_BYTES = 32 << 20
MAX_TYPE_DEPTH = 100
BUNDLED = Path(__file__).parent.parent / "shaders"
GLSL_STAGES = frozenset({
    "comp", "frag", "vert", "geom", "tesc", "tese", "mesh", "task",
    "rgen", "rint", "rahit", "rchit", "rmiss", "rcall",
})  # fmt: skip
_NEED_SPIRV_1_4 = GLSL_STAGES - {"comp", "frag", "vert", "geom", "tesc", "tese"}


class Shader(NamedTuple):
    """A valid module. `module` is shared: edit a copy."""

    path: Path
    binary: bytes
    module: Module
    validator: Validator


def open_shader(path: Path, environment: str | None = None, options: tuple[str, ...] = ()) -> Shader:
    return shader_from_binary(path, read_binary(path, environment), environment, options)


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


def read_binary(path: Path, environment: str | None = None) -> bytes:
    """The file's binary form, not yet validated."""
    data = read_bytes(path, MAX_SHADER_BYTES)
    if is_binary(data) or not data or path.suffix in (".spv", ".spv_orig"):
        return data
    with blaming(path):
        # The assembler ends a comment only at \n, and would keep a \r inside a string.
        text = io.StringIO(data.decode("utf-8-sig"), newline=None).read()
        if stage := glsl_stage(path):
            from spvmorph.toolchain.glsl import compile_glsl

            needed = "vulkan1.2" if stage in _NEED_SPIRV_1_4 else None
            return compile_glsl(text, stage, environment or needed, path.parent)
        if text.lstrip().startswith(("#version", "//", "/*")):
            raise MalformedError("GLSL must name its stage, as in a.comp or a.frag.glsl")
        from spvmorph.toolchain.assembly import assemble

        return assemble(text, environment)


def glsl_stage(path: Path) -> str | None:
    stage = path.name.lower().removesuffix(".glsl").rpartition(".")[2]
    return stage if stage in GLSL_STAGES else None


def file_beside(path: Path, suffix: str) -> Path:
    """A shader's companion: a.comp.facts for a.comp.spv, a.comp.spvasm and the GLSL a.comp alike."""
    return path.with_name(path.name + suffix) if path.suffix[1:].lower() in GLSL_STAGES else path.with_suffix(suffix)


def bundled_shaders() -> list[Path]:
    return sorted(BUNDLED.glob("*.spv"))
