"""`spvmorph explain`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from spvmorph.cli import options as shared
from spvmorph.cli.collector import collect_garbage_rarely
from spvmorph.cli.variants import warn_of_ignored_facts
from spvmorph.transforms.explain import explain
from spvmorph.transforms.log import read_log


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_shader(parser)
    shared.add_log(parser)
    shared.add_sound(parser)
    shared.add_job(parser)
    shared.add_validator_options(parser)


def run(options: Namespace) -> int:
    collect_garbage_rarely()
    reference = shared.reference_of(options.shader, options)
    log = read_log(options.log)
    warn_of_ignored_facts(reference)
    for line in explain(reference, log, options.sound) if log else ["The log has no steps."]:
        print(line)
    return 0
