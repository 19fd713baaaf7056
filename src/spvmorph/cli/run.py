"""`spvmorph run`."""

from __future__ import annotations

import hashlib
import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from spvmorph.cli.options import add_job, add_shader, add_variables, reading_of, timeout
from spvmorph.cli.running import NOTHING_COMPARED_STATUS, UNDEFINED_STATUS, asked_files, failure_of
from spvmorph.errors import InputError
from spvmorph.files import write_whole
from spvmorph.formats.entries import Entry, entries_of
from spvmorph.formats.loading import AMBER, format_of, read_cases
from spvmorph.generate.job_facts import settled_job
from spvmorph.inputs.job_file import parse_settings
from spvmorph.inputs.settings import Settings
from spvmorph.interpret.compare import compare
from spvmorph.interpret.results import Expected, NoResultError, UndefinedBehaviourError
from spvmorph.targets.catalogue import open_target
from spvmorph.targets.executors.reference import ReferenceInterpreter
from spvmorph.targets.pipeline import Pipeline
from spvmorph.targets.records import DEFAULT_TIMEOUT, Options, StageResult, Trace
from spvmorph.transforms.reference import with_facts_beside
from spvmorph.wording import printable


def add_arguments(parser: ArgumentParser) -> None:
    add_shader(parser)
    parser.add_argument(
        "--target", default="reference", metavar="NAME", help="see `spvmorph targets`; by default, reference"
    )
    add_job(parser)
    parser.add_argument("--check", action="store_true", help="fail if a result is not what the interpreter allows")
    parser.add_argument("--dump", type=Path, metavar="FILE", help="write the results, raw: buffers, then attachments")
    parser.add_argument("--save-job", type=Path, metavar="FILE", help="write all the inputs as a job file")
    parser.add_argument(
        "--amber", type=Path, metavar="FILE", help="write an AmberScript test that expects the interpreter's results"
    )
    parser.add_argument(
        "--passes",
        type=lambda text: tuple(text.split()),
        metavar="FLAGS",
        help="an optimiser's passes, as in --passes='-Os --ccp'",
    )
    add_variables(parser)
    parser.add_argument(
        "--timeout", type=timeout, default=DEFAULT_TIMEOUT, metavar="SECONDS", help="when to call it a hang"
    )


def run(options: Namespace) -> int:
    outputs = [os.path.realpath(path) for path in (options.dump, options.save_job, options.amber) if path]
    if any(outputs.count(path) > 1 for path in outputs if path != os.devnull):
        options.usage_error("--dump, --save-job and --amber each need a file of their own")
    path, reading = options.shader, reading_of(options)
    if format_of(path) == AMBER and not (options.entry_point or options.job):
        from spvmorph.cli.run_amber import run_test

        return run_test(options, reading)
    entries = [entry for case in read_cases(path, reading) for entry in entries_of(path, case, reading)]
    if entries[1:] and outputs:
        names = ", ".join(entry.name for entry in entries[:8]) + (", ..." if entries[8:] else "")
        raise InputError(path, f"it has several entry points ({names}): choose one with --entry-point")
    statuses = set()
    with open_target(options.target, dict(options.env)) as target:
        for entry in entries:
            if entries[1:]:
                print(f"{printable(entry.name)}:", flush=True)
                options.shader = f"{path}:{printable(entry.name)}"
            statuses.add(_run_entry(options, entry, target))
    return min(statuses - {0}, default=0)


def _run_entry(options: Namespace, entry: Entry, target: Pipeline) -> int:
    reference, binary = with_facts_beside(entry.shader), entry.shader.binary
    is_interpreted = options.check or isinstance(target.tested, ReferenceInterpreter)
    job, expected = settled_job(reference, entry.job_file, entry.entry_point, entry.job_text, is_interpreted)
    if job.stage == "fragment" and entry.job_text and job.frame != (asked := _frame_of(parse_settings(entry.job_text))):
        sizes = ["x".join(map(str, each)) for each in (job.frame, asked)]
        _fail(options, "the interpreter has a result only for the top left {} of its frame of {}".format(*sizes), 0)
    if options.check and isinstance(expected, NoResultError):
        if isinstance(expected, UndefinedBehaviourError):
            return _fail(options, f"undefined behaviour on reference: {expected}", UNDEFINED_STATUS)
        return _cannot_compare(options, f"the interpreter has no result to check against: {expected}")
    files = asked_files(options, binary, job, expected)
    if isinstance(target.tested, ReferenceInterpreter) and isinstance(expected, Expected):
        trace = Trace((StageResult("ok", outputs=expected.outputs),), Options())  # it has run already
    else:
        trace = target.run(binary, job, Options(options.timeout, options.passes))
    if trace.status == "ok" and trace.outputs is None and (options.dump or options.check):
        cause = (trace.downstream or trace).message or f"{target.name} only compiles"
        if options.check:
            return _cannot_compare(options, f"there are no results to check: {cause}")
        raise InputError(options.shader, f"there are no results to dump: {cause}")
    if trace.outputs is not None and options.dump:
        files[options.dump] = trace.outputs.raw()
    write_whole(files)
    if trace.status == "unsupported" and options.check:
        return _cannot_compare(options, failure_of(trace, target.name))
    if trace.status != "ok":
        return _fail(options, failure_of(trace, target.name), UNDEFINED_STATUS if trace.status == "undefined" else 1)
    if options.check and isinstance(expected, Expected):
        if not expected.compared_share:
            return _cannot_compare(options, "it has no output that all devices must agree on")
        if wrong := compare(expected, trace.outputs or {}, 1):
            if excuse := trace.stages[-1].excuse:
                return _cannot_compare(options, excuse)
            return _fail(options, f"wrong result on {target.name}: {wrong[0]}", 1)
    _print_results(trace)
    return 0


def _frame_of(settings: Settings) -> tuple[int, int]:
    return (settings.job or settings).frame


def _fail(options: Namespace, message: str, status: int) -> int:
    print(f"spvmorph: {options.shader}: {message}", file=sys.stderr)
    return status


def _cannot_compare(options: Namespace, cause: str) -> int:
    return _fail(options, f"nothing can be compared: {cause}", NOTHING_COMPARED_STATUS)


def _print_results(trace: Trace) -> None:
    sys.stderr.write(trace.tested.log)
    if trace.outputs is None:
        other = trace.downstream
        cause = (
            f"{other.status} after it: {other.message}" if other and other.status != "ok" else (other or trace).message
        )
        print("compiled, and not run" + (f": {cause}" if cause else ""))
    elif not trace.outputs:
        print("ran, and has no outputs")
    for name, data in (trace.outputs or {}).items():
        print(f"{name}: {len(data)} bytes, SHA-256 {hashlib.sha256(data).hexdigest()}")
