"""The files that show a finding."""

from __future__ import annotations

import json
import shlex
from contextlib import suppress
from difflib import unified_diff
from typing import Any

from spvmorph.errors import SpvmorphError
from spvmorph.inputs.job import Job
from spvmorph.inputs.job_file import job_text
from spvmorph.ir.binary import parse
from spvmorph.oracle.oracle import Oracle
from spvmorph.oracle.symptoms import HANG, INVALID, WRONG
from spvmorph.oracle.verdict import Verdict
from spvmorph.targets.component import Translator
from spvmorph.targets.executors.amber.script import amber_script
from spvmorph.targets.records import SPIRV
from spvmorph.toolchain.assembly import assemble, disassemble
from spvmorph.toolchain.programs import run_program
from spvmorph.transforms.log import log_schema
from spvmorph.triage import finding as names
from spvmorph.triage.case import Case, reference_files, variant_files
from spvmorph.triage.finding import Evidence, Files
from spvmorph.triage.pictures import pictures_of
from spvmorph.triage.pointing import describe_first_wrong, marked_lines
from spvmorph.triage.reducing import Reduction

_ROWS = 24
_LONGEST_OUTPUT = 8000
# The words of a module's header that no assembler keeps: the generator, and the bound.
_HEADER_BYTES = 20


def record(oracle: Oracle, case: Case, reduced: Reduction | None = None) -> tuple[Evidence, Files]:
    """Only what it takes to run the finding again."""
    prepared, target, least = oracle.prepared, oracle.target, reduced.case if reduced else case
    failure, result = least.verdict, least.verdict.trace.tested
    files = reference_files(prepared) | variant_files(case.binary, case.steps)
    if reduced:
        files |= {names.REDUCED: least.binary, names.REDUCED_JOB: job_text(reduced.job).encode()}
    evidence = Evidence(
        failure.message, result.frames, result.log[-_LONGEST_OUTPUT:], target.tested.program, target.spec,
        target.version, dict(target.environment), case.options.passes, _commands(oracle, least, reduced),
        not case.options.compile_only, "it is not yet written", len(case.steps),
        len(parse(least.binary).instructions()), reduced is not None,
        least.options.passes if reduced else None, case.verdict.message, reduced is not None,
    )  # fmt: skip
    return evidence, files


def gather(oracle: Oracle, case: Case, reduced: Reduction | None = None) -> tuple[Evidence, Files]:
    """All that a bucket shows."""
    evidence, files = record(oracle, case, reduced)
    prepared, least, job = (
        oracle.prepared,
        reduced.case if reduced else case,
        reduced.job if reduced else oracle.prepared.job,
    )
    failure, listing = least.verdict, disassemble(least.binary, raw_ids=False)
    files[names.ASSEMBLY if reduced else names.VARIANT_ASSEMBLY] = listing.encode()
    files[names.LOG_AS_JSON] = log_schema().to_json(case.steps).encode()
    if case.steps:
        before, after = (
            disassemble(binary).splitlines(keepends=True)[5:] for binary in (prepared.source.binary, case.binary)
        )
        files[names.DIFF] = "".join(unified_diff(before, after, names.REFERENCE, names.VARIANT, n=2)).encode()
    files |= _written(oracle, failure)
    if case.verdict.expected:
        tables = {names.VARIANT: _table(case.verdict)} | ({names.REDUCED: _table(failure)} if reduced else {})
        files[names.DIFFERENCE] = json.dumps(tables, indent=1).encode()
        files |= pictures_of(prepared.job, case.verdict)
    is_exact, without_amber = False, ""
    # A module that some tool cannot take is still a finding.
    with suppress(SpvmorphError):
        is_exact = assemble(listing, keeps_ids=False)[_HEADER_BYTES:] == least.binary[_HEADER_BYTES:]
        if reduced and len(parse(least.binary).blocks) > 1 and names.WRITTEN[0] not in files:
            files[names.AS_GLSL] = run_program("spirv-cross", ["--vulkan-semantics", "-"], least.binary, seconds=2)
    try:
        files |= _amber_tests(oracle, least, job, reduced is not None)
    except Exception as error:
        without_amber = str(error) if isinstance(error, SpvmorphError) else repr(error)
    exposed = reduced.first_wrong if reduced else None
    marks = marked_lines(least.binary, listing, None if reduced else prepared.source.binary, exposed)
    first_wrong = describe_first_wrong(least.binary, job, listing, exposed, marks) if exposed else {}
    return evidence._replace(
        without_amber=without_amber, marked_lines=marks, is_listing_exact=is_exact, first_wrong=first_wrong
    ), files


def _commands(oracle: Oracle, least: Case, reduced: Reduction | None) -> tuple[str, ...]:
    job, shader = (reduced.job, names.REDUCED) if reduced else (oracle.prepared.job, names.VARIANT)
    lines = oracle.target.commands(least.binary, job, least.options.passes or (), shader)
    if least.verdict.status == HANG:
        lines = [["timeout", f"{names.PATIENCE * oracle.timeout:.0f}", *line] for line in lines]
    if lines and least.verdict.status == INVALID:
        validator = oracle.prepared.source.validator.for_module(least.binary)
        flags = [f"--{option}" for option in validator.options]
        lines.append(["spirv-val", "--target-env", validator.environment, *flags, "output.spv"])
    return tuple(map(shlex.join, lines))


def _written(oracle: Oracle, failure: Verdict) -> Files:
    """What each translator wrote."""
    files = {
        f"output.{stage.writes}": result.written
        for stage, result in zip(oracle.target.translators, failure.trace.stages, strict=False)
        if isinstance(stage, Translator) and stage.writes != SPIRV and result.written
    }
    if translated := failure.trace.translated:
        # An invalid module may be beyond the disassembler too.
        with suppress(SpvmorphError):
            files[names.TRANSLATED] = disassemble(translated, raw_ids=False).encode()
    return files


def _amber_tests(oracle: Oracle, least: Case, job: Job, is_reduced: bool) -> Files:
    """The first fails: for a translator's wrong result, it holds that output. The second holds the module itself."""
    failure = least.verdict
    expected = failure.expected or (None if is_reduced or least.options.compile_only else oracle.prepared.expected)
    if is_reduced and not expected and not job.unrunnable:
        expected = oracle.on(job).result_of(least.binary)
    own = amber_script(least.binary, job, expected).encode()
    wrong = failure.trace.translated if failure.status == WRONG else None
    files = {names.AMBER: amber_script(wrong, job, expected, least.binary).encode() if wrong else own}
    return files | ({names.REGRESSION_AMBER: own} if is_reduced else {})


def _table(failure: Verdict) -> dict[str, Any]:
    def text(number: float) -> str:
        return f"{number:.9g}" if isinstance(number, float) else f"{number} ({number:#010x})"

    differences = failure.differences()
    rows = [
        {"block": block, "word": word, "expected": text(expected), "actual": text(actual), "bound": f"{bound:.3g}"}
        for block, word, expected, actual, bound in differences[:_ROWS]
    ]
    return {"wrong_words": len(differences), "first": rows}
