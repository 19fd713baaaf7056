"""GLSL and HLSL, through glslang."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from spvmorph.errors import MalformedError
from spvmorph.toolchain.assembly import DEFAULT_ENVIRONMENT
from spvmorph.toolchain.programs import run_program

# What glslang says of GLSL that is written for OpenGL, as GraphicsFuzz's is, and the option that then lets it through.
_REMEDIES = {
    "-R": re.compile("non-opaque uniforms outside a block|gl_VertexID|gl_InstanceID|atomic counter types"),
    "--aml": re.compile("requires location"),
}
_VERSION = re.compile(rb"^[ \t]*#[ \t]*version[ \t]+([0-9]{3})", re.MULTILINE)
# The versions that have no SPIR-V form, and one that has and takes their code.
_RAISED = {b"100": "450", b"300": "310es", b"110": "450", b"120": "450", b"130": "450"}


def glslang_options(stage: str, environment: str) -> list[str]:
    """`stage` is glslang's file suffix for it: comp, frag, vert and so on."""
    vulkan, _, spirv = environment.partition("spv")
    versions = filter(None, [vulkan, spirv and f"spirv{spirv}"])
    return ["-V", *(word for each in versions for word in ("--target-env", each)), "-S", stage]


def compile_glsl(
    text: str | bytes,
    stage: str,
    environment: str | None = None,
    includes: Sequence[Path] = (),
    defines: Sequence[str] = (),
) -> bytes:
    source = text.encode() if isinstance(text, str) else text
    options = [*glslang_options(stage, environment or DEFAULT_ENVIRONMENT), *_dialect_options(source, stage)]
    while True:
        try:
            return _compile(source, options, includes, defines)
        except MalformedError as error:
            remedies = [
                each for each, complaint in _REMEDIES.items() if each not in options and complaint.search(str(error))
            ]
            if not remedies:
                raise
            options += remedies


def compile_hlsl(
    source: bytes, stage: str, entry_point: str, environment: str, includes: Sequence[Path], defines: Sequence[str]
) -> bytes:
    options = [*glslang_options(stage, environment), "--aml", "-D", "-e", entry_point]
    return _compile(source, options + ["--hlsl-enable-16bit-types"] * (b"16_t" in source), includes, defines)


def _dialect_options(source: bytes, stage: str) -> list[str]:
    """For what other compilers take as it is: glslc's includes, and the GLSL of WebGL and of old OpenGL."""
    options = []
    if re.search(rb"^[ \t]*#[ \t]*include\b", source, re.MULTILINE) and b"GL_GOOGLE_include_directive" not in source:
        options += ["-P#extension GL_GOOGLE_include_directive : enable"]
    if (version := _VERSION.search(source)) and version[1] in _RAISED:
        options += ["--glsl-version", _RAISED[version[1]]]
        if version[1] != b"300":
            options += ["-Dattribute=in", f"-Dvarying={'in' if stage == 'frag' else 'out'}"]
            options += [f"-Dtexture{kind}=texture" for kind in ("2D", "Cube")]
        if version[1] != b"300" and b"gl_FragColor" in source:
            options += ["-Dgl_FragColor=_GLF_color", "-Playout(location = 0) out highp vec4 _GLF_color;"]
    return options


def _compile(source: bytes, options: list[str], includes: Sequence[Path], defines: Sequence[str]) -> bytes:
    """What has no binding is given one."""
    options = [*options, *(f"-I{each}" for each in includes), *(f"-D{each}" for each in defines)]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "shader.spv")
        try:
            log = run_program("glslangValidator", ["--stdin", *options, "--amb", "-o", str(output)], source)
        except MalformedError as error:
            errors = [line for line in str(error).splitlines() if line.startswith("ERROR")]
            complaint = (
                re.sub(r"^ERROR: (?:(?:0|stdin)?:(\d+):)?", _line_of, errors[0].strip()) if errors else str(error)
            )
            # It opens included files itself, and quotes only the first byte of a mark.
            advice = "; save it as UTF-8 with no byte-order mark" if ":1: '\ufffd'" in complaint else ""
            raise MalformedError(complaint + advice) from None
        if b"Entry point not found" in log or not output.exists():
            raise MalformedError("glslang finds no entry point in it")
        return output.read_bytes()


def _line_of(found: re.Match[str]) -> str:
    return f"line {found[1]}:" if found[1] else ""
