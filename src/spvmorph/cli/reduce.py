"""`spvmorph reduce`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial

from spvmorph.cli.options import add_job, add_output, add_shader, spare_inputs
from spvmorph.cli.searching import Search, add_test, command_test
from spvmorph.errors import InputError
from spvmorph.files import blaming
from spvmorph.shrink.command import Extras
from spvmorph.shrink.reduce import Reduced, reduce_module
from spvmorph.toolchain.shader import Shader, open_shader

_JOB, _EXPECTED = ".job", ".expected"


def add_arguments(parser: ArgumentParser) -> None:
    add_shader(parser)
    add_output(parser, "the module to write")
    parser.add_argument(
        "--well-defined",
        action="store_true",
        help="for a wrong result: offer only modules with no undefined behaviour, each with its"
        f" inputs ({_JOB}) and right result ({_EXPECTED}) beside it",
    )
    add_job(parser)
    add_test(parser)


def run(options: Namespace) -> int:
    if not options.well_defined and (options.job or options.entry_point):
        options.usage_error("--job and --entry-point go with --well-defined")
    test, output = command_test(options), options.output
    shader, guard = open_shader(options.shader, options.target_env), None
    if options.well_defined:
        guard, test.extras = _judge(shader, options)
        spare_inputs(map(output.with_suffix, (_JOB, _EXPECTED)), [shader.path, options.job or shader.path])
    search = Search(test, output, options.jobs, options.max_tests)

    def save(best: Reduced) -> None:
        beside = {output.with_suffix(suffix): data for suffix, data in test.extras(best.binary).items()}
        search.save(beside | {output: best.binary}, f"{best.instructions} instructions")

    with search.running():
        result = reduce_module(shader.binary, shader.validator, search.runner, save, guard)
    print(search.summary(result.finished))
    return 0


def _judge(shader: Shader, options: Namespace) -> tuple[Callable[[bytes], bool], Extras]:
    """The guard of a well-defined reduction, and the files that go beside each of its modules."""
    from spvmorph.inputs.job_file import job_text, shader_job_beside
    from spvmorph.inputs.make import make_job
    from spvmorph.interpret.results import NoResultError
    from spvmorph.interpret.settle import settle
    from spvmorph.shrink.well_defined import WellDefined
    from spvmorph.transforms.reference import with_facts_beside

    uniforms, job_file = with_facts_beside(shader).uniform_values, options.job or shader_job_beside(shader.path)
    with blaming(shader.path):
        try:
            job, start = settle(
                shader.module, partial(make_job, shader.module, uniforms, job_file, options.entry_point)
            )
        except NoResultError as error:
            raise InputError(shader.path, f"the interpreter gives it no right result: {error}") from None
    guard, text = WellDefined(shader.binary, job, start), job_text(job).encode()
    return guard, lambda binary: {_JOB: text, _EXPECTED: guard.expected(binary).outputs.raw()}
