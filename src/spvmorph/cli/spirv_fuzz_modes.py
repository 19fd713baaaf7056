"""The four things that `spirv-fuzz` can be asked to do."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from getopt import GetoptError, gnu_getopt
from pathlib import Path
from random import getrandbits
from typing import NamedTuple

from spvmorph.cli.variants import replay_to_file, warn_of_faults, warn_of_ignored_facts
from spvmorph.errors import InputError
from spvmorph.files import blaming, write_whole
from spvmorph.formats.loading import read_case
from spvmorph.generate.donors import donor_paths
from spvmorph.generate.schedule import STRATEGIES
from spvmorph.generate.variant import Recipe, generate
from spvmorph.ir.binary import VERSIONS, is_binary, version_name, version_of
from spvmorph.toolchain.shader import Shader, shader_from_binary
from spvmorph.toolchain.validator import OPTIONS
from spvmorph.transforms.builder import Freedom
from spvmorph.transforms.constructs import BEYOND_WGSL
from spvmorph.transforms.log import read_log, write_variant
from spvmorph.transforms.reference import Reference, with_facts_beside

_MODES = ("donors", "replay", "shrink", "force-render-red")
_FLAGS = ("force-render-red", "enable-all-passes", "fuzzer-pass-validation", "replay-validation", *OPTIONS)
_TEXTS = ("donors", "replay", "shrink", "shrinker-temp-file-prefix")
_CHOICES = {"repeated-pass-strategy": STRATEGIES, "fuzzing-target": ("spir-v", "wgsl")}
_NUMBERS = ("seed", "replay-range", "shrinker-step-limit")
_DEFAULT_STEP_LIMIT = 250


class UsageError(Exception):
    pass


class Request(NamedTuple):
    shader: Path
    output: Path
    # Each option given, less its dashes.
    options: dict[str, str]
    test: Sequence[str]


def parse_arguments(arguments: Sequence[str]) -> Request:
    try:
        valued = [f"{name}=" for name in (*_TEXTS, *_CHOICES, *_NUMBERS)]
        pairs, words = gnu_getopt(list(arguments), "o:", [*_FLAGS, *valued])
    except GetoptError as error:
        raise UsageError(str(error)) from None
    options = {name.lstrip("-"): value for name, value in pairs}
    for name, value in options.items():
        if name in _CHOICES and value not in _CHOICES[name]:
            raise UsageError(f"--{name} is one of {', '.join(_CHOICES[name])}, not {value!r}")
        if name in _NUMBERS and not (value.isascii() and value.removeprefix("-").isdigit() and len(value) < 30):
            raise UsageError(f"--{name} takes a whole number, not {value!r}")
    if not words or not options.get("o"):
        raise UsageError("name an input module, and an output with -o")
    if "force-render-red" in options:
        options.pop("donors", None)
    if sum(mode in options for mode in _MODES) != 1:
        raise UsageError("give one of --donors, --replay, --shrink and --force-render-red")
    if "replay-validation" in options and "replay" not in options and "shrink" not in options:
        raise UsageError("--replay-validation goes with --replay or --shrink")
    if ("shrink" in options) != (len(words) > 1):
        raise UsageError("--shrink needs a test" if "shrink" in options else f"unexpected argument {words[1]!r}")
    return Request(Path(words[0]), Path(options["o"]), options, words[1:])


def run(request: Request) -> int:
    options = request.options
    validator_options = tuple(name for name in OPTIONS if name in options)
    reference = with_facts_beside(_open(request.shader, validator_options))
    if "donors" in options:
        _fuzz(request, reference, validator_options)
    elif "replay" in options:
        path = Path(options["replay"])
        log = read_log(path)[: int(options.get("replay-range", 0)) or None]
        replay_to_file(reference, log, path, request.output, sound=False)
    elif "shrink" in options:
        from spvmorph.cli.shrink import shrink_as_spirv_fuzz

        limit = int(options.get("shrinker-step-limit", _DEFAULT_STEP_LIMIT)) % (1 << 32)
        prefix = options.get("shrinker-temp-file-prefix")
        return shrink_as_spirv_fuzz(reference, Path(options["shrink"]), request.output, request.test, limit, prefix)
    else:
        from spvmorph.generate.render_red import render_red

        with blaming(request.shader):
            write_whole({request.output: render_red(reference)})
    warn_of_ignored_facts(reference)
    return 0


def _open(path: Path, validator_options: tuple[str, ...]) -> Shader:
    """Khronos's tool asks only that a module be valid SPIR-V, so one that is not fit for Vulkan is taken too."""
    binary = read_case(path).binary
    try:
        return shader_from_binary(path, binary, None, validator_options)
    except InputError:
        version = version_name(version_of(binary)) if is_binary(binary) and len(binary) >= 20 else ""
        if version not in VERSIONS:
            raise
        return shader_from_binary(path, binary, f"spv{max(version, '1.3')}", validator_options)


def _fuzz(request: Request, reference: Reference, validator_options: tuple[str, ...]) -> None:
    options = request.options
    listing = Path(options["donors"])
    paths = donor_paths(listing)
    donors = [cache(partial(_open, path, validator_options)) for path in paths]
    recipe = Recipe(
        Freedom(
            donors, own_kinds=False, avoided=BEYOND_WGSL if options.get("fuzzing-target") == "wgsl" else frozenset()
        ),
        strategy=options.get("repeated-pass-strategy", "looped"),
        all_passes="enable-all-passes" in options,
    )
    variant = generate(reference, int(options["seed"]) % (1 << 32) if "seed" in options else getrandbits(32), recipe)
    write_variant(request.output, variant.binary, variant.steps, [request.shader, listing])
    warn_of_faults(request.output, variant.faults)
