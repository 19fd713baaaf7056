"""The files that show a finding."""

from __future__ import annotations

import json
import shlex
from contextlib import suppress
from difflib import unified_diff
from typing import Any

from spvmorph.errors import SpvmorphError
from spvmorph.ir.binary import parse
from spvmorph.oracle.oracle import Oracle
from spvmorph.oracle.verdict import Verdict
from spvmorph.targets.executors.amber.script import amber_script
from spvmorph.toolchain.assembly import disassemble
from spvmorph.triage import finding as names
from spvmorph.triage.case import Case, reference_files, variant_files
from spvmorph.triage.finding import Evidence, Files
from spvmorph.triage.pictures import pictures_of

_ROWS = 24
_LONGEST_OUTPUT = 8000


def gather(oracle: Oracle, case: Case, reduced: Case | None = None) -> tuple[Evidence, Files]:
    prepared, target, least = oracle.prepared, oracle.target, reduced or case
    failure, needs_run, without_amber = least.verdict, not case.options.compile_only, ""
    files = reference_files(prepared) | variant_files(case.binary, case.steps)
    if case.steps:
        before, after = (
            disassemble(binary).splitlines(keepends=True)[5:] for binary in (prepared.source.binary, case.binary)
        )
        files[names.DIFF] = "".join(unified_diff(before, after, names.REFERENCE, names.VARIANT, n=2)).encode()
    if reduced:
        files[names.REDUCED] = reduced.binary
        files[names.ASSEMBLY] = disassemble(reduced.binary, raw_ids=False).encode()
    if translated := failure.trace.translated:
        # An invalid module may be beyond the disassembler too.
        with suppress(SpvmorphError):
            files[names.TRANSLATED] = disassemble(translated, raw_ids=False).encode()
    if case.verdict.expected:
        tables = {names.VARIANT: _table(case.verdict)} | ({names.REDUCED: _table(failure)} if reduced else {})
        files[names.DIFFERENCE] = json.dumps(tables, indent=1).encode()
        files |= pictures_of(prepared.job, case.verdict)
    expected = failure.expected or (prepared.expected if needs_run and not reduced else None)
    try:
        files[names.AMBER] = amber_script(least.binary, prepared.job, expected).encode()
    except Exception as error:
        # Amber cannot say all that a job can, and no finding is to be lost for want of this file.
        without_amber = str(error) if isinstance(error, SpvmorphError) else repr(error)
    passes, result = case.options.passes, failure.trace.tested
    commands = target.commands(least.binary, prepared.job, passes or (), names.REDUCED if reduced else names.VARIANT)
    evidence = Evidence(
        failure.message, result.frames, result.log[-_LONGEST_OUTPUT:], failure.component, target.spec, target.version,
        dict(target.environment), passes, tuple(map(shlex.join, commands)), needs_run, without_amber,
        steps=len(case.steps), instructions=len(parse(least.binary).instructions()), has_reduction=reduced is not None,
    )  # fmt: skip
    return evidence, files


def _table(failure: Verdict) -> dict[str, Any]:
    def text(number: float) -> str:
        return f"{number:.9g}" if isinstance(number, float) else f"{number} ({number:#010x})"

    differences = failure.differences()
    rows = [
        {"block": block, "word": word, "expected": text(expected), "actual": text(actual), "bound": f"{bound:.3g}"}
        for block, word, expected, actual, bound in differences[:_ROWS]
    ]
    return {"wrong_words": len(differences), "first": rows}
