"""Opening a shader in whichever format its file has."""

from __future__ import annotations

from collections import Counter
from functools import cache
from pathlib import Path

from spvmorph import plugins
from spvmorph.errors import InputError, MalformedError
from spvmorph.files import blaming, read_bytes
from spvmorph.formats.format import MAX_SHADER_BYTES, Format, Reading, TestCase
from spvmorph.ir.binary import is_binary, version_name, version_of
from spvmorph.ir.stages import STAGE_OF_SUFFIX
from spvmorph.plugins import PluginError
from spvmorph.toolchain.shader import Shader, shader_from_binary

BINARY, AMBER, FOSSILIZE, TEXT = "spirv", "amber", "fossilize", "assembly"
# How the names of each built-in format's files end.
_SUFFIXES = {
    BINARY: (".spv", ".spv_orig", ".spirv"),
    TEXT: (".spvasm", *(f".{suffix}.asm" for suffix in STAGE_OF_SUFFIX)),
    "glsl": (".glsl", *(f".{suffix}" for suffix in STAGE_OF_SUFFIX)),
    "hlsl": (".hlsl",),
    "slang": (".slang",),
    "wgsl": (".wgsl",),
    AMBER: (".amber", ".vkscript", ".shader_test"),
    FOSSILIZE: (".foz",),
}


@cache
def plugin_formats() -> list[Format]:
    formats: list[Format] = [plugins.load(entry)() for entry in plugins.beside(_SUFFIXES, "formats").values()]
    for suffix, uses in Counter(suffix for each in formats for suffix in each.suffixes).items():
        if uses > 1 or suffix in _SUFFIXES[BINARY] + _SUFFIXES[TEXT] + _SUFFIXES["glsl"][1:]:
            raise PluginError(f"a plug-in's format takes the suffix {suffix}, which another format has")
    return formats


def format_of(path: Path) -> Format | str | None:
    """A plug-in, or the name of a built-in format."""
    name = f".{path.name.lower()}"  # as in frag.glsl, a suffix may be the whole name
    own = next((each for each, suffixes in _SUFFIXES.items() if name.endswith(suffixes)), None)
    if own == "glsl" and name.startswith(".hlsl."):  # as glslang's tests are named
        return "hlsl"
    if own in (BINARY, TEXT, "glsl"):
        return own
    return next((each for each in plugin_formats() if name.endswith(each.suffixes)), own)


def read_cases(path: Path, reading: Reading = Reading()) -> list[TestCase]:
    """`reading.entry_point` chooses a case by its name, or else an entry point within each."""
    with blaming(path):
        if not (cases := _read(path, reading)):
            raise MalformedError("it holds no shader")
    if wanted := reading.entry_point:
        return [case for case in cases if case.name == wanted] or [case._replace(entry_point=wanted) for case in cases]
    return cases


def _read(path: Path, reading: Reading) -> list[TestCase]:
    """Each reader is imported when it is needed, to keep start-up quick."""
    if isinstance(form := format_of(path), Format):
        return form.load(path, reading.target_env)
    if form == AMBER:
        from spvmorph.formats.amber.cases import read_amber

        return read_amber(path, reading)
    if form == FOSSILIZE:
        from spvmorph.formats.fossilize import read_archive

        return read_archive(path)
    # Some collections give binaries the names of their sources.
    if is_binary(data := read_bytes(path, MAX_SHADER_BYTES)) or form == BINARY or not data:
        return [TestCase(data)]
    from spvmorph.formats import text

    readers = {"hlsl": text.read_hlsl, "slang": text.read_slang, "wgsl": text.read_wgsl}
    return readers.get(form or "", text.read_assembly_or_glsl)(text.source_bytes(data), path, reading)


def read_case(path: Path, reading: Reading = Reading()) -> TestCase:
    """The file's one module, not yet validated."""
    first, *others = cases = read_cases(path, reading)
    if any(case.binary != first.binary for case in others):
        names = ", ".join(case.name for case in cases[:8]) + (", ..." if cases[8:] else "")
        raise InputError(path, f"it holds {len(cases)} shaders ({names}): choose one with --entry-point")
    return first


def shader_of(path: Path, case: TestCase, reading: Reading) -> Shader:
    """Unless an environment is named, a module that is not fit for Vulkan is held to the rules of SPIR-V alone."""
    try:
        return shader_from_binary(path, case.binary, reading.target_env, reading.options)
    except InputError as error:
        if reading.target_env or not error.cause.startswith("not valid for"):
            raise
        try:
            return shader_from_binary(path, case.binary, f"spv{version_name(version_of(case.binary))}", reading.options)
        except InputError:
            raise error from None


def open_shader(path: Path, reading: Reading = Reading()) -> Shader:
    return shader_of(path, read_case(path, reading), reading)
