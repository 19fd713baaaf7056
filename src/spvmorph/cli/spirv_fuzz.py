"""The `spirv-fuzz` command: the command line of Khronos's tool of that name."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from spvmorph import __version__

_HELP = """\
usage: spirv-fuzz IN.spv -o OUT.spv [OPTION...] --donors=LIST
       spirv-fuzz IN.spv -o OUT.spv [OPTION...] --replay=LOG
       spirv-fuzz IN.spv -o OUT.spv [OPTION...] --shrink=LOG [--] TEST [ARG...]
       spirv-fuzz IN.spv -o OUT.spv [OPTION...] --force-render-red

Rewrites a SPIR-V module in steps that keep its meaning. Facts are read from IN.facts, if it is there.
The steps are written to OUT.transformations and OUT.transformations_json.

  --donors=LIST                  make a variant; LIST names donor modules, one a line, and may be empty
    --seed=N                     the same seed gives the same variant
    --enable-all-passes          use every pass, not a random part of them
    --repeated-pass-strategy=S   looped (the default), random or simple
    --fuzzing-target=T           spir-v (the default) or wgsl
    --fuzzer-pass-validation     accepted; every variant is validated
  --replay=LOG                   take each step of LOG that applies
    --replay-range=N             only the first N steps; if N is negative, all but the last N
    --replay-validation          accepted; a step that would break the module is always skipped and named
  --shrink=LOG                   cut LOG down while TEST, given a module's path last, exits with 0
    --shrinker-step-limit=N      the most calls of TEST
    --shrinker-temp-file-prefix=P  candidates are written to P0001.spv and so on
  --force-render-red             make a fragment shader write red, and guard its code with a false condition
  --version, -h, --help

Validator options, as spirv-val takes them: --before-hlsl-legalization, --relax-block-layout,
--relax-logical-pointer, --relax-struct-store, --scalar-block-layout, --skip-block-layout
"""


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    try:
        # Answered before anything else is imported.
        if "--version" in own:
            print(f"spirv-fuzz of spvmorph {__version__}", flush=True)
            return 0
    except OSError:
        pass  # it fails again below, where that is told
    try:
        from spvmorph.cli.exits import guarded
    except KeyboardInterrupt:
        return 130
    return guarded("spirv-fuzz", lambda: _run(arguments, own))


def _run(arguments: list[str], own: list[str]) -> int:
    if "--version" in own or "-h" in own or "--help" in own:
        print(f"spirv-fuzz of spvmorph {__version__}\n" if "--version" in own else _HELP, end="")
        return 0
    from spvmorph.cli.collector import collect_garbage_rarely

    collect_garbage_rarely()
    from spvmorph.cli.spirv_fuzz_modes import UsageError, parse_arguments, run

    try:
        request = parse_arguments(arguments)
    except UsageError as error:
        print(f"spirv-fuzz: {error}; see spirv-fuzz --help", file=sys.stderr)
        return 2
    return run(request)
