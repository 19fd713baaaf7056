"""Faults of spvmorph's own. They are kept, and shown apart from the targets' bugs."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from pathlib import Path

from spvmorph.oracle.expectation import InterpreterError
from spvmorph.oracle.prepared import Prepared
from spvmorph.oracle.symptoms import symptom_of
from spvmorph.transforms.replay import replay
from spvmorph.transforms.step import Step
from spvmorph.triage.bisection import up_to_own_fault
from spvmorph.triage.case import reference_files, variant_files
from spvmorph.triage.finding import VARIANT, Cause, Evidence, Files, Finding, Origin

US = "spvmorph"


def from_exception(error: BaseException, reference: str = "", seed: int | None = None) -> Finding:
    error = error.__cause__ or error if isinstance(error, InterpreterError) else error
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = Cause(US, "error", f"{type(error).__name__} in {Path(frame.filename).name}, {frame.name}")
    output = "".join(traceback.format_exception(error))[-8000:]
    return Finding(cause, Origin(reference, seed=seed), Evidence(str(error)[:1000], output=output))


def from_step(fault: str, reference: str, seed: int) -> Finding:
    """`fault` is one of a variant's."""
    kind, _, complaint = fault.partition(":")
    return Finding(Cause(US, "step", f"{kind}: {symptom_of(complaint)}"), Origin(reference, seed=seed), Evidence(fault))


def from_variant(prepared: Prepared, steps: Sequence[Step], seed: int | None, message: str) -> tuple[Finding, Files]:
    """Its log is cut after the step at fault."""
    steps = up_to_own_fault(prepared, steps)
    kind = steps[-1].kind if steps else "no step"
    cause = Cause(US, "variant", f"{kind}: {symptom_of(message.partition(':')[0].partition(' in ')[0])}")
    finding = Finding(
        cause, Origin(prepared.source.name, *prepared.source.validator, seed), Evidence(message, steps=len(steps))
    )
    return finding, reference_files(prepared) | variant_files(replay(prepared.reference, steps).binary, steps)


def from_module(prepared: Prepared, error: Exception, binary: bytes) -> tuple[Finding, Files]:
    """The interpreter broke on a module that is no variant, such as a reducer's candidate."""
    return from_exception(error, prepared.source.name), reference_files(prepared) | {VARIANT: binary}
