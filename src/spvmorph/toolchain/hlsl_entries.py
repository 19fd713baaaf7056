"""Finding the entry points of HLSL and Slang, whose compilers must be told them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from spvmorph.ir.stages import STAGE_OF_SUFFIX, Stage

# Each stage's name in the attribute `shader`, by its suffix.
HLSL_STAGES = {
    "comp": "compute", "frag": "pixel", "vert": "vertex", "geom": "geometry", "tesc": "hull", "tese": "domain",
    "task": "amplification", "mesh": "mesh", "rgen": "raygeneration", "rint": "intersection", "rahit": "anyhit",
    "rchit": "closesthit", "rmiss": "miss", "rcall": "callable",
}  # fmt: skip
_SUFFIX_OF = {name: suffix for suffix, name in HLSL_STAGES.items()} | {"fragment": "frag"}
# Attributes that only one stage has. The first that a function has decides.
_ATTRIBUTES = {
    "outputcontrolpoints": "tesc", "domain": "tese", "maxvertexcount": "geom", "outputtopology": "mesh",
    "numthreads": "comp",
}  # fmt: skip
_NAMES = {
    "vert": re.compile(r"(vs|vert|vertex)_?(main)?|main_?vs", re.IGNORECASE),
    "frag": re.compile(r"(ps|fs|frag|fragment|pixel)_?(main)?|main_?[pf]s", re.IGNORECASE),
}
_COMMENTS = re.compile(r"//.*|/\*[\s\S]*?(?:\*/|\Z)|^[ \t]*#.*", re.MULTILINE)


def entry_points(text: str, named_stage: Stage | None, wanted: str | None) -> dict[str, Stage]:
    """By their attributes, their names and their semantics. `named_stage` is the one in the file's name."""
    text, found = _COMMENTS.sub("", text), {}
    for header in _headers(text):
        signature = re.sub(r"\[[^\[\]]*\]", "", header)
        if not (function := re.search(r"\b(\w+)\s*\(", signature)) or wanted not in (None, function[1]):
            continue
        name, suffix = function[1], _marked_stage(header.lower())
        suffix = suffix or next((each for each, names in _NAMES.items() if names.fullmatch(name)), None)
        if not suffix and re.search(r"\)\s*:\s*sv_target", signature.lower()):
            suffix = "frag"
        if not suffix and (name == wanted or name.lower() == "main"):
            guess = "frag" if "sv_target" in text.lower() else "vert" if "sv_position" in text.lower() else None
            suffix = named_stage.suffix if named_stage else guess
        if suffix:
            found[name] = STAGE_OF_SUFFIX[suffix]
    # It may stand in an included file.
    return found or ({wanted or "main": named_stage} if named_stage else {})


def _marked_stage(header: str) -> str | None:
    if named := re.search(r'\[\s*shader\s*\(\s*"(\w+)"', header):
        return _SUFFIX_OF.get(named[1])
    return next((suffix for name, suffix in _ATTRIBUTES.items() if re.search(rf"[\[,]\s*{name}\s*\(", header)), None)


def _headers(text: str) -> Iterator[str]:
    """What stands before each outermost brace."""
    depth = start = 0
    for mark in re.finditer("[{};]", text):
        if mark[0] == "{" and not depth:
            yield text[start : mark.start()]
        depth, start = max(0, depth + (mark[0] == "{") - (mark[0] == "}")), mark.end()
