"""`spvmorph reduce`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from spvmorph.cli.options import add_output, add_shader
from spvmorph.cli.searching import Search, add_test, command_test
from spvmorph.files import write_whole
from spvmorph.shrink.reduce import Reduced, reduce_module
from spvmorph.toolchain.shader import open_shader


def add_arguments(parser: ArgumentParser) -> None:
    add_shader(parser)
    add_output(parser, "the module to write")
    add_test(parser)


def run(options: Namespace) -> int:
    search = Search(command_test(options), options.output, options.jobs, options.max_tests)
    shader = open_shader(options.shader, options.target_env)

    def save(best: Reduced) -> None:
        write_whole({options.output: best.binary})
        search.note_best(f"{best.instructions} instructions")

    with search.running():
        result = reduce_module(shader.binary, shader.validator, search.runner, save)
        save(result)
    print(search.summary(result.finished))
    return 0
