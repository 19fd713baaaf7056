"""`spvmorph targets`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from spvmorph.ir.binary import version_name
from spvmorph.targets.catalogue import list_targets, open_target
from spvmorph.targets.needs import CAPABILITY_NAMES


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("target", nargs="?", metavar="NAME", help="show this target's version and features instead")


def run(options: Namespace) -> int:
    if options.target:
        _show_features(options.target)
        return 0
    listings = list_targets()
    width = max(len(listing.name) for listing in listings)
    for listing in listings:
        if not listing.missing:
            print(f"{listing.name:{width}}  {listing.version} ({listing.description})")
    if missing := [listing for listing in listings if listing.missing]:
        print("\nNot here:")
        print(*(f"{listing.name:{width}}  {listing.missing}" for listing in missing), sep="\n")
    print(
        "\nA target may also be spirv-opt:PROGRAM, spirv-cross:PROGRAM, vulkan:ICD_FILE, vulkan:DEVICE, or a TOML file."
    )
    return 0


def _show_features(spec: str) -> None:
    with open_target(spec) as target:
        version, (capabilities, extensions, spirv_version, _) = target.version, target.features
    names = None if capabilities is None else {CAPABILITY_NAMES[each] for each in capabilities}
    print(f"{target.name}: {version}")
    print(f"SPIR-V: up to {version_name(spirv_version)}")
    for title, listed in (("capabilities", names), ("extensions", extensions)):
        print(f"{title}:", *(["any"] if listed is None else sorted(listed) or ["only what a reference has"]))
