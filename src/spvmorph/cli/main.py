"""The `spvmorph` command. Each subcommand is a module here with `add_arguments(parser)` and `run(options)`."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from spvmorph import __version__

COMMANDS = {
    "hunt": "generate variants, run them on compilers, and shrink and report what goes wrong",
    "fuzz": "make variants of shaders",
    "replay": "apply a log to a shader",
    "explain": "tell a log in plain words, with the assembly that each step changed",
    "shrink": "cut a log down to the steps that a test needs",
    "reduce": "cut a module down to what a test needs",
    "run": "run a shader on one target",
    "finish": "shrink and reduce what a hunt has left, with no search",
    "report": "write a hunt's reports again",
    "recheck": "say which of a hunt's buckets a target still fails",
    "targets": "list the compilers that this machine has",
    "kinds": "list the kinds of step",
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    try:
        # Answered before argparse, or anything else, is imported.
        if arguments == ["--version"]:
            print(f"spvmorph {__version__}", flush=True)
            return 0
    except OSError:
        pass  # it fails again below, where that is told
    try:
        from spvmorph.cli.exits import guarded
    except KeyboardInterrupt:
        return 130
    # Status 1 would tell a bisection that the build is bad.
    return guarded("spvmorph", lambda: _run(arguments), 125 if arguments[:1] == ["recheck"] else 1)


def _run(arguments: list[str]) -> int:
    if arguments == ["--version"]:
        print(f"spvmorph {__version__}")
        return 0
    import argparse
    import importlib

    if not arguments or arguments[0] not in COMMANDS:
        parser = argparse.ArgumentParser("spvmorph", description="Finds bugs in SPIR-V shader compilers.")
        parser.add_argument("--version", action="version", version=f"spvmorph {__version__}")
        commands = parser.add_subparsers(required=True, metavar="COMMAND")
        for name, summary in COMMANDS.items():
            commands.add_parser(name, help=summary)
        parser.parse_args(arguments)
        parser.error("the command must come first")
    name, *rest = arguments
    command = importlib.import_module(f"spvmorph.cli.{name}")
    parser = argparse.ArgumentParser(f"spvmorph {name}", description=COMMANDS[name].capitalize() + ".")
    command.add_arguments(parser)
    # A command that runs a test sets the default `test=()`, and gets all that follows `--`.
    test: list[str] = []
    if parser.get_default("test") is not None and "--" in rest:
        rest, test = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    options = parser.parse_intermixed_args(rest)
    options.test, options.usage_error = test, parser.error
    status: int = command.run(options)
    return status
