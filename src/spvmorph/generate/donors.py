"""Finding donors. Each is opened when a variant first draws it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

from spvmorph.errors import InputError
from spvmorph.files import blaming, read_bytes, read_text
from spvmorph.formats.loading import format_of, read_case
from spvmorph.ir.binary import is_binary
from spvmorph.toolchain.shader import Shader, parse_shader, shader_from_binary
from spvmorph.toolchain.validator import Validator, validator_for


def donor_paths(source: Path) -> list[Path]:
    """A folder's `.spv` files, one shader, or the shaders that a text file lists, one a line."""
    if source.is_dir():
        with blaming(source):
            return sorted(path for path in source.iterdir() if path.suffix == ".spv")
    if format_of(source) or is_binary(read_bytes(source)):
        return [source]
    paths = []
    for number, line in enumerate(read_text(source).splitlines(), 1):
        # Windows copies a path in quotes.
        if name := line.strip().strip('"'):
            # spirv-fuzz reads a relative path from the working folder.
            found = [path for path in (Path(name), source.parent / name) if os.path.isfile(path)]
            if not found:
                raise InputError(source, f"line {number}: no such donor: {name[:200]}")
            paths.append(found[0])
    return paths


def checked_donors(paths: Iterable[Path]) -> list[Callable[[], Shader]]:
    """Validated now, so that a bad one is refused whatever the seed, and parsed when first drawn."""
    donors: list[Callable[[], Shader]] = []
    for path in paths:
        binary = read_case(path).binary
        with blaming(path):
            validator = validator_for(binary)
        donors.append(cache(partial(_parsed, path, binary, validator)))
    return donors


def _parsed(path: Path, binary: bytes, validator: Validator) -> Shader:
    return Shader(path, binary, parse_shader(path, binary), validator)


def lazy_donors(paths: Iterable[Path]) -> list[Callable[[], Shader]]:
    return [cache(partial(open_donor, path)) for path in paths]


def open_donor(path: Path) -> Shader:
    """It must be fit for Vulkan, since its code goes into variants that are."""
    return shader_from_binary(path, read_case(path).binary)
