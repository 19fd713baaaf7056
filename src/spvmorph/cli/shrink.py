"""`spvmorph shrink`, and `spirv-fuzz --shrink`."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from spvmorph.cli.options import add_log, add_output, add_shader, spare_inputs
from spvmorph.cli.searching import Search, add_test, command_test
from spvmorph.files import write_whole
from spvmorph.shrink.command import CommandTest
from spvmorph.shrink.log import Shrunk, shrink_log
from spvmorph.shrink.runner import AcceptedReferenceError
from spvmorph.toolchain.shader import file_beside
from spvmorph.transforms.log import read_log, variant_files
from spvmorph.transforms.reference import Reference, open_reference


def add_arguments(parser: ArgumentParser) -> None:
    add_shader(parser)
    add_log(parser)
    add_output(parser)
    add_test(parser)


def run(options: Namespace) -> int:
    search = Search(command_test(options), options.output, options.jobs, options.max_tests)
    _shrink(open_reference(options.shader, options.target_env), options.log, options.output, search)
    return 0


def shrink_as_spirv_fuzz(
    reference: Reference, log: Path, output: Path, test: Sequence[str], step_limit: int, temp_file_prefix: str | None
) -> int:
    """The reference brings the validator's options. As with spirv-fuzz, an empty log is a result like any other."""
    # The limit leaves out the test of the starting variant.
    search = Search(CommandTest(test, keep_prefix=temp_file_prefix), output, max_tests=step_limit + 1)
    try:
        _shrink(reference, log, output, search)
    except AcceptedReferenceError as error:
        write_whole(variant_files(output, reference.shader.binary, []))
        print(f"spirv-fuzz: {error}", file=sys.stderr)
    return 0


def _shrink(reference: Reference, log_path: Path, output: Path, search: Search) -> None:
    log, shader = read_log(log_path), reference.shader.path
    spare_inputs(variant_files(output, b"", []).keys() - {output}, [shader, file_beside(shader, ".facts"), log_path])

    def save(best: Shrunk) -> None:
        write_whole(variant_files(output, best.binary, best.steps))
        search.note_best(f"{len(best.steps)} of {len(log)} steps")

    with search.running():
        result = shrink_log(reference, log, search.runner, save)
        save(result)
    print(search.summary(result.finished))
