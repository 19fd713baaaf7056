"""The rules that turn a trace into a verdict. Nothing here runs a target."""

from __future__ import annotations

from collections.abc import Mapping

from spvmorph.inputs.job import Job
from spvmorph.interpret.compare import compare, confirmed, variant_fault
from spvmorph.interpret.results import (
    Expected,
    NoResultError,
    OutOfBudgetError,
    UndefinedBehaviourError,
    UnsupportedError,
)
from spvmorph.ir.binary import parse
from spvmorph.ir.calls import inlined_size
from spvmorph.ir.grammar import op
from spvmorph.oracle import meter
from spvmorph.oracle.expectation import OwnFaultError, complaint_once_specialised, result_of, variant_result
from spvmorph.oracle.prepared import Prepared
from spvmorph.oracle.symptoms import CRASH, HANG, INVALID, WRONG, symptom_of
from spvmorph.oracle.verdict import Verdict
from spvmorph.targets.records import Trace

# Lavapipe ends loops after 65,535 turns by design, and a device may take long over so much work.
_MOST_LOOP_TURNS = 30_000
_MOST_WORK_FOR_A_HANG = 200_000
# In instructions, once inlined. A variant of a large reference may instead be so many times its size.
_MOST_SIZE_FOR_A_HANG, _GROWTH_FOR_A_HANG = 20_000, 4


def judge_variant(prepared: Prepared, binary: bytes, trace: Trace, expected: Expected | None) -> Verdict:
    """For a module that should give its reference's result, `expected`. Raises OwnFaultError if it does not."""
    if cleared := _cleared(prepared.job, trace, expected):
        return cleared
    if complaint := prepared.source.validator.complaint(binary) or complaint_once_specialised(binary, prepared.job):
        raise OwnFaultError(f"the variant is invalid: {complaint}")
    # A translator fails before anything runs.
    if trace.options.compile_only or (trace.is_translation and trace.status != "ok"):
        return _verdict(prepared, binary, trace, None, None)
    own = variant_result(prepared, binary)
    if trace.status == "ok" and expected and not prepared.expected:
        return _wrong(trace, expected, None, trace.outputs)._replace(doubt=prepared.doubt)
    return _verdict(prepared, binary, trace, expected, own)


def judge_module(prepared: Prepared, binary: bytes, trace: Trace, own: Expected | None) -> Verdict:
    """For a valid, well-defined module with a result of its own."""
    return _cleared(prepared.job, trace, own) or _verdict(prepared, binary, trace, own, own)


def with_second_opinion(verdict: Verdict, driver: Trace | None) -> Verdict:
    """For a translator's wrong output, given a driver's run of it. The driver must not find it right."""
    assert verdict.expected and verdict.own
    if driver is None or not (driver.outputs or driver.status in (CRASH, HANG)):
        # The interpreter alone is believed of a wrong value, but not of undefined behaviour.
        return verdict if verdict.actual else Verdict("ok", verdict.trace)
    if driver.outputs and not confirmed(verdict.expected, verdict.own, driver.outputs):
        return Verdict("ok", verdict.trace)
    return verdict._replace(actual=verdict.actual or driver.outputs)


def _cleared(job: Job, trace: Trace, expected: Expected | None) -> Verdict | None:
    """The verdict of a run that shows no sign of a failure. Most runs end here, before any costly check."""
    if trace.status in (CRASH, HANG, INVALID):
        return None
    if trace.status == "ok" and expected and not trace.options.compile_only:
        if trace.translated:
            theirs = _translation_result(trace, job, expected)
            if isinstance(theirs, UnsupportedError):
                return Verdict("unsupported", trace, f"its output cannot be checked: {theirs}")
            if isinstance(theirs, NoResultError) or variant_fault(expected, theirs):
                return None
        elif trace.outputs and compare(expected, trace.outputs, 1):
            return Verdict("unsupported", trace, trace.tested.excuse) if trace.tested.excuse else None
    return Verdict(trace.status, trace, trace.message)


def _verdict(
    prepared: Prepared, binary: bytes, trace: Trace, expected: Expected | None, own: Expected | None
) -> Verdict:
    """`own` is the module's result on the interpreter, and `expected` that of its reference."""
    if trace.status == HANG:
        is_only_compiled = trace.options.compile_only or trace.is_translation
        if _is_too_large_to_wait_for(binary, prepared.source.binary) or not (
            is_only_compiled or _is_quick(expected, own)
        ):
            return Verdict("unsupported", trace, "it is too large or too slow to wait for")
        return Verdict(HANG, trace, trace.message)
    if trace.status != "ok":
        return Verdict(trace.status, trace, trace.message, symptom_of(trace.message, trace.tested.frames))
    # If the interpreter runs the reference and not its variant, another variant can show the bug.
    if not (own and expected) or own.loop_turns > _MOST_LOOP_TURNS:
        return Verdict("ok", trace)
    actual = trace.outputs
    if trace.translated:
        theirs = _translation_result(trace, prepared.job, expected)
        if isinstance(theirs, OutOfBudgetError):
            theirs = _translation_result(trace, prepared.job, own)
        if isinstance(theirs, NoResultError) or not compare(expected, theirs.outputs, 1):
            fault = _translation_fault(expected, theirs)
            return Verdict(WRONG, trace, fault, "", expected, own) if fault else Verdict("ok", trace)
        actual = theirs.outputs
    return _wrong(trace, expected, own, actual) if actual and confirmed(expected, own, actual) else Verdict("ok", trace)


def _wrong(trace: Trace, expected: Expected, own: Expected | None, actual: Mapping[str, bytes] | None) -> Verdict:
    differences = compare(expected, actual, 1) if actual else []
    return (
        Verdict(WRONG, trace, str(differences[0]), "", expected, own, actual) if differences else Verdict("ok", trace)
    )


def _translation_result(trace: Trace, job: Job, measure: Expected) -> Expected | NoResultError:
    assert trace.translated
    with meter.doing(meter.COMPILING):
        return result_of(trace.translated, job, trace.options.work_factor * (measure.work + 400))


def _translation_fault(expected: Expected, theirs: Expected | NoResultError) -> str:
    """What is wrong with an output that gives no wrong value."""
    if isinstance(theirs, UndefinedBehaviourError):
        return f"its output is undefined: {theirs}"
    if isinstance(theirs, NoResultError):
        return "its output does not end" if isinstance(theirs, OutOfBudgetError) else ""
    return (variant_fault(expected, theirs) or "").replace("the variant", "its output")


def _is_quick(expected: Expected | None, own: Expected | None) -> bool:
    """If a branch depends on rounding, a device may rightly loop for longer than the interpreter did."""
    if not (own and expected and expected.reach_is_certain):
        return False
    return own.work <= _MOST_WORK_FOR_A_HANG and own.loop_turns <= _MOST_LOOP_TURNS


def _is_too_large_to_wait_for(binary: bytes, reference: bytes) -> bool:
    """Compilers inline every call, so a short module with a deep tree of calls may rightly take minutes."""
    known = _size_once_inlined(reference, _MOST_SIZE_FOR_A_HANG * _GROWTH_FOR_A_HANG)
    most = max(_MOST_SIZE_FOR_A_HANG, known * _GROWTH_FOR_A_HANG)
    return _size_once_inlined(binary, most) > most


def _size_once_inlined(binary: bytes, limit: int) -> int:
    module = parse(binary)
    return sum(inlined_size(module.function_by_id[entry.args[1]], limit) for entry in module.by_opcode[op.EntryPoint])
