"""Faults of spvmorph's own. They are kept, and shown apart from the targets' bugs."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from pathlib import Path

from spvmorph.hunt.causes import Cause, symptom_of
from spvmorph.hunt.finding import LOG, LOG_AS_JSON, VARIANT, Files, Finding
from spvmorph.hunt.subject import Subject
from spvmorph.transforms.log import log_schema
from spvmorph.transforms.replay import replay
from spvmorph.transforms.step import Step

US = "spvmorph"


def own_fault(what: str, symptom: str, message: str) -> Finding:
    return Finding(Cause(US, what, symptom), "", "", message=message)


def from_exception(error: Exception) -> Finding:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    symptom = f"{type(error).__name__} in {Path(frame.filename).name}, {frame.name}"
    finding = own_fault("error", symptom, str(error)[:1000])
    finding.output = "".join(traceback.format_exception(error))[-8000:]
    return finding


def from_variant(subject: Subject, steps: Sequence[Step], seed: int | None, message: str) -> tuple[Finding, Files]:
    """The last of the steps is the one at fault."""
    kind = steps[-1].kind if steps else "no step"
    finding = own_fault("variant", f"{kind}: {symptom_of(message.partition(':')[0].partition(' in ')[0])}", message)
    finding.reference, finding.seed, finding.steps = subject.source.name, seed, len(steps)
    finding.target_env, finding.validator_options = subject.source.validator
    return finding, subject.files() | variant_files(replay(subject.reference, steps).binary, steps)


def from_module(subject: Subject, error: Exception, binary: bytes) -> tuple[Finding, Files]:
    """The interpreter broke on a module that is no variant, such as a reducer's candidate."""
    finding = from_exception(error)
    finding.reference = subject.source.name
    return finding, subject.files() | {VARIANT: binary}


def variant_files(binary: bytes, steps: Sequence[Step]) -> Files:
    return {VARIANT: binary, LOG: log_schema().to_binary(steps), LOG_AS_JSON: log_schema().to_json(steps).encode()}
