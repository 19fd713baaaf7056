"""`spvmorph shrink`, and `spirv-fuzz --shrink`."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from spvmorph.cli.options import add_job, add_log, add_output, add_shader, add_validator_options, reference_of
from spvmorph.cli.searching import Search, add_test, command_test
from spvmorph.shrink.command import CommandTest
from spvmorph.shrink.log import Shrunk, shrink_log
from spvmorph.shrink.runner import AcceptedReferenceError
from spvmorph.toolchain.shader import file_beside
from spvmorph.transforms.log import read_log, write_variant
from spvmorph.transforms.reference import Reference


def add_arguments(parser: ArgumentParser) -> None:
    add_shader(parser)
    add_log(parser)
    add_output(parser)
    add_job(parser)
    add_validator_options(parser)
    add_test(parser)


def run(options: Namespace) -> int:
    search = Search(command_test(options), options.output, options.jobs, options.max_tests)
    _shrink(reference_of(options.shader, options), options.log, options.output, search, options.job)
    return 0


def shrink_as_spirv_fuzz(
    reference: Reference, log: Path, output: Path, test: Sequence[str], step_limit: int, temp_file_prefix: str | None
) -> int:
    """The reference brings the validator's options. As with spirv-fuzz, an empty log is a result like any other."""
    if shutil.which(test[0]) is None and not os.path.exists(test[0]):
        # spirv-fuzz gives its test to a shell, so scripts may hand it a whole command as one word.
        with suppress(ValueError):
            test = [*(shlex.split(test[0]) or test[:1]), *test[1:]]
    # The limit leaves out the test of the starting variant.
    search = Search(CommandTest(test, keep_prefix=temp_file_prefix), output, max_tests=step_limit + 1)
    try:
        _shrink(reference, log, output, search)
    except AcceptedReferenceError as error:
        write_variant(output, reference.shader.binary, [], _inputs(reference, log))
        print(f"spirv-fuzz: {error}", file=sys.stderr)
    return 0


def _shrink(reference: Reference, log_path: Path, output: Path, search: Search, job_file: Path | None = None) -> None:
    log, inputs = read_log(log_path), _inputs(reference, log_path) + ([job_file] if job_file else [])

    def save(best: Shrunk) -> None:
        search.save(
            partial(write_variant, output, best.binary, best.steps, inputs), f"{len(best.steps)} of {len(log)} steps"
        )

    with search.running():
        result = shrink_log(reference, log, search.runner, save)
    print(search.summary(result.finished))


def _inputs(reference: Reference, log_path: Path) -> list[Path]:
    return [reference.shader.path, file_beside(reference.shader.path, ".facts"), log_path]
