"""Shaders that are text: assembly, GLSL, HLSL, Slang and WGSL. A compiler gets the file's bytes, and judges them."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from spvmorph.errors import MalformedError
from spvmorph.formats.format import Reading, TestCase
from spvmorph.ir.binary import VERSIONS, version_of
from spvmorph.ir.stages import STAGE_OF_SUFFIX, STAGES, Stage
from spvmorph.toolchain.assembly import DEFAULT_ENVIRONMENT, assemble_for, stated_environment
from spvmorph.toolchain.validator import validator_for

# How files' names and glslc's pragma spell stages.
_STAGE_WORDS = STAGE_OF_SUFFIX | STAGES | {
    "tesscontrol": STAGES["tessellation control"], "tesseval": STAGES["tessellation evaluation"],
    "cs": STAGES["compute"], "vs": STAGES["vertex"], "ps": STAGES["fragment"], "fs": STAGES["fragment"],
}  # fmt: skip
_LATER_ENVIRONMENTS = ("vulkan1.1", "vulkan1.2", "vulkan1.3")
_ASSEMBLY = re.compile(rb"^[ \t]*OpMemoryModel[ \t]", re.MULTILINE)
_MODULE_START = re.compile(rb"^(?=; SPIR-V[ \t]*$)", re.MULTILINE)


def source_bytes(data: bytes) -> bytes:
    """Without the mark that some editors put first, and with line feeds.

    No compiler takes the mark. The assembler ends a comment only at a line feed and would keep a \\r in a string.
    """
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise MalformedError("not UTF-8 text, but UTF-16; save it as UTF-8")
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def stage_in_name(path: Path) -> Stage | None:
    return next(filter(None, map(_STAGE_WORDS.get, reversed(path.name.lower().split(".")))), None)


def read_assembly_or_glsl(source: bytes, path: Path, reading: Reading) -> list[TestCase]:
    """Projects give assembly the names of GLSL, as in a.asm.comp, and the other way round, so the text decides."""
    name = path.name.lower()
    has_version = re.search(rb"^[ \t]*#[ \t]*version\b", source, re.MULTILINE)
    is_named_glsl = name.endswith(".glsl") or name.rpartition(".")[2] in STAGE_OF_SUFFIX
    if _ASSEMBLY.search(source) or not (has_version or is_named_glsl):
        return [*_modules_in(source, reading)]
    pragma = re.search(rb"^[ \t]*#[ \t]*pragma[ \t]+shader_stage[ \t]*\([ \t]*(\w+)", source, re.MULTILINE)
    if not (stage := _STAGE_WORDS.get(pragma[1].decode()) if pragma else stage_in_name(path)):
        raise MalformedError("GLSL must name its stage, as in a.comp or a.frag.glsl")
    return [TestCase(compiled_glsl(source, stage, _including(path, reading)))]


def _modules_in(source: bytes, reading: Reading) -> Iterator[TestCase]:
    """Tint's and naga's tests keep the disassembly of several modules in one file."""
    starts = [found.start() for found in _MODULE_START.finditer(source)][1:]
    if len(_ASSEMBLY.findall(source)) != len(starts) + 1:
        starts = []
    line = 0
    for start, end in zip([0, *starts], [*starts, len(source)], strict=True):
        text = source[start:end]
        entry = re.search(rb'OpEntryPoint[ \t][^"\n]*"([^"\n]*)"', text) if starts else None
        try:
            yield TestCase(assembled(text, reading), entry[1].decode(errors="replace") if entry else "")
        except MalformedError as error:
            raise MalformedError(re.sub(r"(?<=^line )\d+", lambda at: str(line + int(at[0])), str(error))) from None  # noqa: B023
        line += text.count(b"\n")


def assembled(source: bytes, reading: Reading, first: str | None = None) -> bytes:
    """At the version that `first` or the text states; or, if it is not valid there, at the nearest one where it is."""
    environment = first or stated_environment(source.decode("latin-1")) or reading.target_env or DEFAULT_ENVIRONMENT
    try:
        binary = assemble_for(source, environment)
    except MalformedError:
        if reading.target_env:
            raise
        binary = assemble_for(source, "spv1.6")
    return _at_valid_version(binary, reading)


def _at_valid_version(binary: bytes, reading: Reading) -> bytes:
    """With the nearest version in its header at which it is valid, a later one first; or as it is."""
    stated = version_of(binary)
    versions = sorted(VERSIONS.values(), key=lambda version: (version < stated, abs(version - stated)))
    candidates = (binary[:4] + version.to_bytes(4, "little") + binary[8:] for version in versions)
    return binary if reading.target_env else next((each for each in candidates if _is_valid(each, reading)), binary)


def compiled_glsl(source: bytes, stage: Stage, reading: Reading, first: str | None = None) -> bytes:
    """For the first version of Vulkan that has what it uses."""
    from spvmorph.toolchain.glsl import compile_glsl

    later = () if reading.target_env else _LATER_ENVIRONMENTS[stage.is_extension :]
    results: list[bytes | MalformedError] = []
    for environment in filter(None, [first or reading.target_env, *later]):
        try:
            binary = compile_glsl(source, stage.suffix, environment, reading.includes, reading.defines)
        except MalformedError as error:
            results.append(error)
            if not re.search("SPIR-V|spirv|Vulkan", str(error)):
                break
        else:
            if _is_valid(binary, reading):
                return binary
            results.append(binary)
    if isinstance(chosen := next((each for each in results if isinstance(each, bytes)), results[-1]), bytes):
        return chosen
    raise chosen


def _is_valid(binary: bytes, reading: Reading) -> bool:
    try:
        return bool(validator_for(binary, None, reading.options))
    except MalformedError:
        return False


def compiled_hlsl(source: bytes, stage: Stage, entry_point: str, reading: Reading) -> bytes:
    from spvmorph.inputs.rebinding import with_own_bindings
    from spvmorph.toolchain.glsl import compile_hlsl

    environment = reading.target_env or _LATER_ENVIRONMENTS[stage.is_extension]
    return with_own_bindings(
        compile_hlsl(source, stage.suffix, entry_point, environment, reading.includes, reading.defines)
    )


def read_hlsl(source: bytes, path: Path, reading: Reading) -> list[TestCase]:
    """By glslang. What that refuses goes to Slang, which knows more of the language, if it is installed."""
    from spvmorph.toolchain.slang import has_slang

    entries = _entry_points(source, path, reading)
    if not entries:
        raise MalformedError(
            "no entry point and stage are plain to see: name it as in a.frag.hlsl, and give --entry-point"
        )
    try:
        binaries = [compiled_hlsl(source, stage, name, _including(path, reading)) for name, stage in entries.items()]
    except MalformedError as error:
        if not has_slang():
            raise
        try:
            return read_slang(source, path, reading)
        except MalformedError:
            raise error from None
    return _named(dict(zip(entries, binaries, strict=True)))


def read_slang(source: bytes, path: Path, reading: Reading) -> list[TestCase]:
    from spvmorph.inputs.rebinding import with_own_bindings
    from spvmorph.toolchain.slang import compile_slang

    # Slang finds the functions that are marked as entry points by itself.
    entries = {} if re.search(rb"\[\s*shader\s*\(", source) else _entry_points(source, path, reading)
    binaries = {
        name: compile_slang(path, (name, stage), reading.includes, reading.defines) for name, stage in entries.items()
    }
    binaries = binaries or {"": compile_slang(path, None, reading.includes, reading.defines)}
    return _named({name: with_own_bindings(binary) for name, binary in binaries.items()})


def read_wgsl(source: bytes, path: Path, reading: Reading) -> list[TestCase]:
    from spvmorph.toolchain.wgsl import compile_wgsl

    # naga lays out the types of local variables, which Vulkan allows only up to SPIR-V 1.4.
    return _named({name: _at_valid_version(binary, reading) for name, binary in compile_wgsl(source).items()})


def _named(binaries: dict[str, bytes]) -> list[TestCase]:
    return [TestCase(binary, name if len(binaries) > 1 else "") for name, binary in binaries.items()]


def _entry_points(source: bytes, path: Path, reading: Reading) -> dict[str, Stage]:
    from spvmorph.toolchain.hlsl_entries import entry_points

    return entry_points(source.decode("latin-1"), stage_in_name(path), reading.entry_point)


def _including(path: Path, reading: Reading) -> Reading:
    return reading._replace(includes=(path.parent, *reading.includes))
