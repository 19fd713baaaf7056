"""What both commands do around making a variant: telling the user of what was left out, and writing it."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from spvmorph.toolchain.shader import file_beside
from spvmorph.transforms.log import write_variant
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.replay import noteworthy_steps, replay_validated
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


def replay_to_file(reference: Reference, log: Sequence[Step], log_path: Path, output: Path, sound: bool) -> int:
    """Names each hazardous or defective step. Returns how many steps were taken."""
    result = replay_validated(reference, log, sound)
    # Writing a log over itself loses nothing if every step stays.
    is_whole = len(result.steps) == len(log) and log_path.name.endswith((".transformations", "_json"))
    write_variant(output, result.binary, result.steps, [reference.shader.path, *([log_path] if not is_whole else [])])
    for line in noteworthy_steps(log, result):
        warn(log_path, line)
    return len(result.steps)
