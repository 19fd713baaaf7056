"""Opening a shader in whichever format its file has."""

from __future__ import annotations

from collections import Counter
from functools import cache
from pathlib import Path

from spvmorph import plugins
from spvmorph.errors import InputError, MalformedError
from spvmorph.files import blaming
from spvmorph.formats.built_in import Assembly, Binary, Glsl
from spvmorph.formats.format import Format, TestCase
from spvmorph.plugins import PluginError
from spvmorph.toolchain.shader import Shader, shader_from_binary

_BUILT_IN = {"spirv": Binary(), "assembly": Assembly(), "glsl": Glsl()}


@cache
def plugin_formats() -> list[Format]:
    formats: list[Format] = [plugins.load(entry)() for entry in plugins.beside(_BUILT_IN, "formats").values()]
    for suffix, uses in Counter(suffix for each in [*formats, *_BUILT_IN.values()] for suffix in each.suffixes).items():
        if uses > 1:
            raise PluginError(f"a plug-in's format takes the suffix {suffix}, which another format has")
    return formats


def format_of(path: Path) -> Format | None:
    name = f".{path.name.lower()}"  # as in frag.glsl, a suffix may be the whole name
    own = next((each for each in _BUILT_IN.values() if name.endswith(each.suffixes)), None)
    return own or next((each for each in plugin_formats() if name.endswith(each.suffixes)), None)


def read_cases(path: Path, environment: str | None = None) -> list[TestCase]:
    """A file whose name says nothing is a binary or assembly."""
    with blaming(path):
        if not (cases := (format_of(path) or Assembly()).load(path, environment)):
            raise MalformedError("it holds no shader")
    return cases


def read_binary(path: Path, environment: str | None = None) -> bytes:
    """The file's one module, not yet validated."""
    first, *others = read_cases(path, environment)
    if others:
        raise InputError(path, f"it holds {len(others) + 1} shaders, and only a hunt takes more than one")
    return first.binary


def open_shader(path: Path, environment: str | None = None, options: tuple[str, ...] = ()) -> Shader:
    return shader_from_binary(path, read_binary(path, environment), environment, options)
