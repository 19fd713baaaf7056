"""GLSL, through glslang."""

from __future__ import annotations

import tempfile
from pathlib import Path

from spvmorph.errors import MalformedError
from spvmorph.toolchain.assembly import DEFAULT_ENVIRONMENT
from spvmorph.toolchain.programs import run_program


def glslang_options(stage: str, environment: str) -> list[str]:
    """`stage` is glslang's file suffix for it: comp, frag, vert and so on."""
    vulkan, _, spirv = environment.partition("spv")
    versions = filter(None, [vulkan, spirv and f"spirv{spirv}"])
    return ["-V", *(word for each in versions for word in ("--target-env", each)), "-S", stage]


def compile_glsl(text: str, stage: str, environment: str | None = None, includes: Path | None = None) -> bytes:
    arguments = ["--stdin", *glslang_options(stage, environment or DEFAULT_ENVIRONMENT)]
    arguments += [f"-I{includes}"] if includes else []
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "shader.spv")
        try:
            run_program("glslangValidator", [*arguments, "-o", str(output)], text.encode())
        except MalformedError as error:
            errors = [line for line in str(error).splitlines() if line.startswith("ERROR")]
            complaint = errors[0].strip() if errors else str(error)
            # It opens included files itself, and quotes only the first byte of a mark.
            advice = "; save it as UTF-8 with no byte-order mark" if ":1: '\ufffd'" in complaint else ""
            raise MalformedError(complaint + advice) from None
        return output.read_bytes()
