"""Asking the interpreter about variants, a reducer's candidates and translators' outputs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from spvmorph.inputs.job import Job
from spvmorph.interpret.compare import variant_fault
from spvmorph.interpret.results import Expected, NoResultError, UndefinedBehaviourError
from spvmorph.interpret.run import DEFAULT_BUDGET, interpret
from spvmorph.interpret.specialised import specialised_complaint
from spvmorph.ir.binary import parsed
from spvmorph.oracle.prepared import Prepared


class OwnFaultError(Exception):
    """The variant is invalid, undefined or not its reference's equal, so the target is not to blame."""


class InterpreterError(OwnFaultError):
    """The interpreter itself broke. The cause says how."""


# A failure is run again and again, and many of a reducer's candidates give one output.
@lru_cache(maxsize=4)
def result_of(binary: bytes, job: Job, budget: int = DEFAULT_BUDGET) -> Expected | NoResultError:
    try:
        with _interpreting():
            return interpret(parsed(binary), job, budget)
    except NoResultError as error:
        return error.with_traceback(None)


def variant_result(prepared: Prepared, binary: bytes) -> Expected | None:
    """None if the interpreter cannot run it. Raises OwnFaultError if it is not the reference's."""
    if prepared.expected is None or binary == prepared.source.binary:
        return prepared.expected
    own = result_of(binary, prepared.job)
    if isinstance(own, UndefinedBehaviourError):
        raise OwnFaultError(f"the variant is undefined: {own}")
    if isinstance(own, NoResultError):
        return None
    if fault := variant_fault(prepared.expected, own):
        raise OwnFaultError(fault)
    return own


def complaint_once_specialised(binary: bytes, job: Job) -> str | None:
    with _interpreting():
        return specialised_complaint(parsed(binary), job)


@contextmanager
def _interpreting() -> Iterator[None]:
    try:
        yield
    except NoResultError:
        raise
    except Exception as error:
        raise InterpreterError(f"the interpreter broke on it: {error!r}") from error
