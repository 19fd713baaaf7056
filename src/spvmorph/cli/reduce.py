"""`spvmorph reduce`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from spvmorph.cli.options import add_job, add_output, add_shader, add_validator_options, reading_of
from spvmorph.cli.searching import Search, add_test, command_test
from spvmorph.errors import InputError
from spvmorph.files import spare_inputs, write_whole
from spvmorph.formats.loading import read_case, shader_of
from spvmorph.ir.grammar import op
from spvmorph.shrink.command import Extras
from spvmorph.shrink.reduce import Reduced, reduce_module
from spvmorph.toolchain.shader import Shader

if TYPE_CHECKING:
    from spvmorph.inputs.job import Job

_JOB, _EXPECTED = ".job", ".expected"


def add_arguments(parser: ArgumentParser) -> None:
    add_shader(parser)
    add_output(parser, "the module to write")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--allow-undefined",
        action="store_true",
        help="offer modules that are undefined or endless too, though IN is not; the result may be smaller",
    )
    choice.add_argument(
        "--well-defined",
        action="store_true",
        help="for a wrong result: keep the result as firm as IN's, and give each module its"
        f" inputs ({_JOB}) and right result ({_EXPECTED}) beside it",
    )
    add_job(parser)
    add_validator_options(parser)
    add_test(parser)


def run(options: Namespace) -> int:
    if options.allow_undefined and options.job:
        options.usage_error("--job has no use with --allow-undefined")
    test, output = command_test(options), options.output
    if options.well_defined and (output.suffix in (_JOB, _EXPECTED) or not output.name):
        raise InputError(output, f"a {_JOB} and an {_EXPECTED} file go beside the module; end its name in .spv")
    case = read_case(options.shader, reading := reading_of(options))
    shader, guard, options.entry_point = shader_of(options.shader, case, reading), None, case.entry_point
    job = None
    if options.well_defined:
        guard, job, test.extras = _judge(shader, options)
        spare_inputs(map(output.with_suffix, (_JOB, _EXPECTED)), [shader.path, options.job or shader.path])
    elif not options.allow_undefined:
        guard, job = _default_guard(shader, options)
    search = Search(test, output, options.jobs, options.max_tests)

    def save(best: Reduced) -> None:
        beside = {output.with_suffix(suffix): data for suffix, data in test.extras(best.binary).items()}
        search.save(partial(write_whole, beside | {output: best.binary}), f"{best.instructions} instructions")

    with search.running():
        result = reduce_module(shader.binary, shader.validator, search.runner, save, guard, job)
    print(search.summary(result.finished))
    return 0


def _default_guard(shader: Shader, options: Namespace) -> tuple[Callable[[bytes], bool] | None, Job | None]:
    """Each entry point that the interpreter finds well defined must stay so. A lone one also gives its job."""
    from spvmorph.generate.job_facts import settled_job
    from spvmorph.inputs.reflection import entry_name
    from spvmorph.interpret.results import Expected
    from spvmorph.shrink.well_defined import stays_defined
    from spvmorph.transforms.reference import with_facts_beside

    is_chosen, starts = options.job or options.entry_point, []
    names = [options.entry_point] if is_chosen else [*map(entry_name, shader.module.by_opcode[op.EntryPoint])]
    for name in dict.fromkeys(names):
        try:
            job, start = settled_job(with_facts_beside(shader), options.job, name)
        except InputError:
            # A module that no inputs can be made up for can still be reduced.
            if is_chosen:
                raise
            continue
        starts += [(job, start)] if isinstance(start, Expected) else []
    return partial(stays_defined, starts) if starts else None, starts[0][0] if starts and len(names) == 1 else None


def _judge(shader: Shader, options: Namespace) -> tuple[Callable[[bytes], bool], Job, Extras]:
    """The guard of a well-defined reduction, and the files that go beside each of its modules."""
    from spvmorph.generate.job_facts import settled_job
    from spvmorph.inputs.job_file import job_text
    from spvmorph.interpret.results import NoResultError
    from spvmorph.shrink.well_defined import WellDefined
    from spvmorph.transforms.reference import with_facts_beside

    job, start = settled_job(with_facts_beside(shader), options.job, options.entry_point)
    if isinstance(start, NoResultError):
        raise InputError(shader.path, f"the interpreter gives it no right result: {start}")
    guard, text = WellDefined(shader.binary, job, start), job_text(job).encode()
    return guard, job, lambda binary: {_JOB: text, _EXPECTED: guard.expected(binary).outputs.raw()}
