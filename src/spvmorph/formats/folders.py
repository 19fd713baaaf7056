"""Finding the shaders in a folder."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from spvmorph.formats.loading import AMBER, BINARY, FOSSILIZE, format_of
from spvmorph.ir.stages import STAGE_OF_SUFFIX


def shaders_in(folder: Path, skipped: Collection[Path] = ()) -> list[Path]:
    """At any depth and through links, less the folders in `skipped`. Hidden folders, such as .git, are left out."""
    seen, found = {os.path.realpath(each) for each in (*skipped, folder)}, list[Path]()

    def refuse(error: OSError) -> None:
        if error.filename == str(folder):
            raise error

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = {os.path.realpath(os.path.join(parent, name)): name for name in sorted(folders, reverse=True)}
        folders[:] = sorted(name for path, name in real.items() if path not in seen and not name.startswith("."))
        seen.update(path for path, name in real.items() if not name.startswith("."))
        paths = [path for name in sorted(names) if format_of(path := Path(parent, name)) and os.path.isfile(path)]
        found += _without_compiled_sources(paths)
    return found


def _without_compiled_sources(paths: list[Path]) -> list[Path]:
    """a.comp.spv stands for a.comp and a.comp.glsl. So does a.spv, unless there is a source of another stage too."""
    binaries = {_stem(path.name) for path in paths if format_of(path) == BINARY}
    sources = [path for path in paths if format_of(path) != BINARY]
    stems = Counter(_stem(path.name) for path in sources if path.suffix[1:].lower() in STAGE_OF_SUFFIX)
    compiled = {
        path
        for path in sources
        if path.name.lower() in binaries or (_stem(path.name) in binaries and stems[_stem(path.name)] <= 1)
        if isinstance(form := format_of(path), str) and form not in (AMBER, FOSSILIZE)
    }
    return [path for path in paths if path not in compiled]


def _stem(name: str) -> str:
    return name.lower().rpartition(".")[0]
