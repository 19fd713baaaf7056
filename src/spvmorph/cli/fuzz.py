"""`spvmorph fuzz`."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from random import randrange

from spvmorph.cli import options as shared
from spvmorph.cli.collector import collect_garbage_rarely
from spvmorph.cli.variants import warn, warn_of_faults, warn_of_ignored_facts
from spvmorph.errors import InputError, SpvmorphError
from spvmorph.files import blaming, spare_inputs, write_whole
from spvmorph.generate.donors import checked_donors, donor_paths, lazy_donors
from spvmorph.generate.variant import Recipe, freedom_allowing, generate
from spvmorph.toolchain.shader import bundled_shaders
from spvmorph.transforms.log import log_schema, write_variant
from spvmorph.transforms.reference import Reference


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shaders", nargs="+", type=Path, metavar="IN", help=shared.SHADER_HELP)
    shared.add_output(parser, "the module to write, with its logs beside it; with --count, a folder")
    parser.add_argument("--seed", type=shared.natural, metavar="N", help="the first seed; drawn by default")
    parser.add_argument("--count", type=shared.positive, metavar="N", help="make N variants of each IN")
    parser.add_argument("--steps", type=shared.natural, metavar="N", help="the most steps; by default 150 to 2,500")
    shared.add_only(parser)
    parser.add_argument(
        "--donors", type=Path, metavar="FILE|DIR", help="a shader, a list or a folder; the bundled ones by default"
    )
    parser.add_argument(
        "--allow",
        type=_allowances,
        action="extend",
        default=[],
        metavar="CAPABILITY",
        help="let variants need a capability, such as Int64, or a version, such as spv1.5, that IN does not",
    )
    shared.add_environment(parser)
    shared.add_job(parser)
    shared.add_validator_options(parser)


def _allowances(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    try:
        freedom_allowing(names)
    except SpvmorphError as error:
        raise ArgumentTypeError(str(error)) from None
    return names


def run(options: Namespace) -> int:
    if len(options.shaders) > 1 and options.count is None:
        options.usage_error("several inputs need --count, and then -o names a folder")
    collect_garbage_rarely()
    seed = randrange(1 << 31) if options.seed is None else options.seed
    donor_files = donor_paths(options.donors) if options.donors else []
    donors = checked_donors(donor_files) if options.donors else lazy_donors(bundled_shaders())
    recipe = Recipe(freedom_allowing(options.allow, donors), options.only, options.steps)
    if options.count is not None:
        return _fuzz_many(options, range(seed, seed + options.count), recipe, donor_files)
    reference = _open(options.shaders[0], options)
    variant = generate(reference, seed, recipe)
    write_variant(options.output, variant.binary, variant.steps, options.shaders + donor_files)
    warn_of_ignored_facts(reference)
    warn_of_faults(options.output, variant.faults)
    print(f"{options.output}: {len(variant.steps)} steps from seed {seed}")
    return 0


def _open(path: Path, options: Namespace) -> Reference:
    reference = shared.reference_of(path, options)
    if not (options.target_env or reference.shader.validator.environment.startswith("vulkan")):
        warn(path, "it is not valid for Vulkan, so give its variants to tools and not to drivers")
    return reference


def _fuzz_many(options: Namespace, seeds: range, recipe: Recipe, donor_files: list[Path]) -> int:
    folder: Path = options.output
    shaders: dict[str, Path] = {}
    for path in options.shaders:
        name = path.name.removesuffix(".spv")
        if name in shaders:
            raise InputError(path, f"its variants would have the same names as those of {shaders[name]}")
        shaders[name] = path

    def output(name: str, seed: int) -> Path:
        return folder / f"{name}-{seed}.spv"

    # Every input is checked before the first output is written.
    references = {name: _open(path, options) for name, path in shaders.items()}
    if folder.exists():
        spare_inputs((output(name, seed) for name in shaders for seed in seeds), options.shaders + donor_files)
    with blaming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    collect_garbage_rarely()
    steps = 0
    for name in shaders:
        reference = references.pop(name)
        warn_of_ignored_facts(reference)
        for seed in seeds:
            variant = generate(reference, seed, recipe)
            path = output(name, seed)
            write_whole(
                {path: variant.binary, path.with_suffix(".transformations"): log_schema().to_binary(variant.steps)}
            )
            warn_of_faults(path, variant.faults)
            steps += len(variant.steps)
    print(f"{folder}: {len(shaders) * len(seeds)} variants, {steps} steps, from seeds {seeds[0]} to {seeds[-1]}")
    return 0
