"""What both commands do around making a variant: telling the user of what was left out, and writing it."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from spvmorph.cli.options import spare_inputs
from spvmorph.errors import InputError
from spvmorph.files import write_whole
from spvmorph.toolchain.shader import file_beside
from spvmorph.transforms.log import variant_files
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.replay import DEFECTIVE, HAZARDOUS, replay_validated
from spvmorph.transforms.step import Step


def warn(subject: object, message: str) -> None:
    print(f"{subject}: {message}", file=sys.stderr)


def warn_of_ignored_facts(reference: Reference) -> None:
    facts_file = file_beside(reference.shader.path, ".facts")
    for number, fact in reference.ignored_facts:
        warn(facts_file, f"fact {number} does not fit the module, and is ignored: {fact}"[:300])


def warn_of_faults(subject: object, faults: Iterable[str]) -> None:
    for fault in faults:
        warn(subject, f"left out a step that broke the module, which is a bug in spvmorph: {fault}")


def write_variant(output: Path, binary: bytes, steps: Sequence[Step], inputs: Iterable[Path] = ()) -> None:
    files = variant_files(output, binary, steps)
    if len(files) < 3:
        raise InputError(output, "that is the name of the log which goes beside the module; end it in .spv")
    spare_inputs([path for path in files if path != output], inputs)
    write_whole(files)


def replay_to_file(reference: Reference, log: Sequence[Step], log_path: Path, output: Path, sound: bool) -> int:
    """Names each hazardous or defective step. Returns how many steps were taken."""
    result = replay_validated(reference, log, sound)
    # Writing a log over itself loses nothing if every step stays.
    is_whole = len(result.steps) == len(log) and log_path.name.endswith((".transformations", "_json"))
    write_variant(output, result.binary, result.steps, [reference.shader.path, *[log_path] * (not is_whole)])
    for number, (step, verdict) in enumerate(zip(log, result.verdicts, strict=True), 1):
        if verdict.outcome in (HAZARDOUS, DEFECTIVE):
            warn(log_path, f"step {number}, {step.kind}: {verdict.remark}")
    return len(result.steps)
