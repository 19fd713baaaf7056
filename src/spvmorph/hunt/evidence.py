"""The files that show a finding."""

from __future__ import annotations

import json
import shlex
from contextlib import suppress
from difflib import unified_diff
from typing import Any

from spvmorph.errors import SpvmorphError
from spvmorph.hunt import finding as names
from spvmorph.hunt.blame import Case
from spvmorph.hunt.faults import variant_files
from spvmorph.hunt.finding import Files, Finding
from spvmorph.hunt.oracle import Failure, Oracle
from spvmorph.hunt.pictures import pictures_of
from spvmorph.hunt.tasks import TargetFacts
from spvmorph.ir.binary import parse
from spvmorph.targets.amber import amber_script
from spvmorph.toolchain.assembly import disassemble

_ROWS = 24
_LONGEST_OUTPUT = 8000


def gather(finding: Finding, oracle: Oracle, target: TargetFacts, case: Case, reduced: Case | None = None) -> Files:
    """Also brings the finding's particulars up to date."""
    subject, least = oracle.subject, reduced or case
    failure = least.failure
    finding.spec, finding.version = oracle.target.spec, target.version
    finding.environment = dict(oracle.target.environment)
    finding.passes = None if case.passes is None else tuple(case.passes)
    finding.message, finding.frames = failure.message, failure.run.frames
    finding.output = failure.run.log[-_LONGEST_OUTPUT:]
    shader = names.REDUCED if reduced else names.VARIANT
    commands = oracle.target.commands(least.binary, subject.job, case.passes or (), shader)
    finding.commands = tuple(map(shlex.join, commands))
    finding.needs_run, finding.has_reduction = oracle.runs, reduced is not None
    finding.steps, finding.instructions = len(case.steps), len(parse(least.binary).instructions())

    files = subject.files() | variant_files(case.binary, case.steps)
    if case.steps:
        before, after = (
            disassemble(binary).splitlines(keepends=True)[5:] for binary in (subject.source.binary, case.binary)
        )
        files[names.DIFF] = "".join(unified_diff(before, after, names.REFERENCE, names.VARIANT, n=2)).encode()
    if reduced:
        files[names.REDUCED] = reduced.binary
        files[names.ASSEMBLY] = disassemble(reduced.binary, raw_ids=False).encode()
    if translated := failure.run.translated:
        # An invalid module may be beyond the disassembler too.
        with suppress(SpvmorphError):
            files[names.TRANSLATED] = disassemble(translated, raw_ids=False).encode()
    if case.failure.expected:
        tables = {names.VARIANT: _table(case.failure)} | ({names.REDUCED: _table(failure)} if reduced else {})
        files[names.DIFFERENCE] = json.dumps(tables, indent=1).encode()
        files |= pictures_of(subject.job, case.failure)
    expected = failure.expected or (subject.expected if oracle.runs and not reduced else None)
    try:
        files[names.AMBER], finding.without_amber = amber_script(least.binary, subject.job, expected).encode(), ""
    except Exception as error:
        # Amber cannot say all that a job can, and no finding is to be lost for want of this file.
        finding.without_amber = str(error) if isinstance(error, SpvmorphError) else repr(error)
    return files


def _table(failure: Failure) -> dict[str, Any]:
    def text(number: float) -> str:
        return f"{number:.9g}" if isinstance(number, float) else f"{number} ({number:#010x})"

    differences = failure.differences()
    rows = [
        {"block": block, "word": word, "expected": text(expected), "actual": text(actual), "bound": f"{bound:.3g}"}
        for block, word, expected, actual, bound in differences[:_ROWS]
    ]
    return {"wrong_words": len(differences), "first": rows}
