"""Pointing a reader at the lines of a module that matter, and at its first wrong value."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from spvmorph.inputs.job import Job
from spvmorph.interpret.observe import Observed, observed_values
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import CONSTANTS
from spvmorph.ir.operands import opcode_name
from spvmorph.triage.features import control_features, count_features, instruction_features, name_of, trigger_of
from spvmorph.triage.reducing import Exposed

_MOST_MARKS = 200
# The listing names these by their values.
_PLAIN_CONSTANTS = (op.Constant, op.ConstantTrue, op.ConstantFalse)


def marked_lines(binary: bytes, listing: str, reference: bytes | None, exposed: Exposed | None) -> tuple[int, ...]:
    """The first wrong value; else the trigger of a reduced module, or the code that a variant has added."""
    module = parse(binary)
    insts = [each for inst in module.instructions() for each in (*inst.prefix, inst)]
    lines = [at for at, line in enumerate(listing.splitlines()) if line.strip() and not line.startswith(";")]
    if exposed:
        marked = {module.defs[exposed.value]}
    elif reference:
        old = parse(reference).defs
        marked = {inst for inst in insts if inst.block and inst.id and inst.id not in old}
    else:
        trigger = {*trigger_of(count_features(binary))}
        marked = {inst for inst in insts if trigger.intersection(instruction_features(module, inst))}
        marked |= {
            block.terminator for block in module.blocks.values() if trigger.intersection(control_features(block))
        }
    # A string may run over several lines.
    pairs = zip(lines, insts, strict=True) if len(lines) == len(insts) else ()
    return tuple(at for at, inst in pairs if inst in marked)[:_MOST_MARKS]


def describe_first_wrong(
    binary: bytes, job: Job, listing: str, exposed: Exposed, marks: Sequence[int]
) -> dict[str, str]:
    if not marks:
        return {}
    module, line = parse(binary), listing.splitlines()[marks[0]].strip()
    inst, seen = module.defs[exposed.value], observed_values(module, job)
    # The line names the result and its type, and then the operands.
    operands = dict(zip(re.findall(r"%\w+", line)[2:], inst.used_ids, strict=False))
    told = [
        f"{name} is {_text(seen[each])}"
        for name, each in operands.items()
        if each in seen and module.defs[each].op not in _PLAIN_CONSTANTS
    ]
    _, _, expected, actual, _ = exposed.case.verdict.differences()[0]
    right, got = _as_the_value(seen.get(inst.id, ()), expected, actual)
    return {
        "line": line,
        "subject": _subject(module, inst),
        "operands": ", ".join(told),
        "expected": right,
        "actual": got,
    }


def _text(value: Observed) -> str:
    lanes = [str(each).lower() for each in value]
    return lanes[0] if len(lanes) == 1 else f"({', '.join(lanes)})"


def _as_the_value(value: Observed, expected: float, actual: float) -> tuple[str, str]:
    """The output's word holds one lane of the value, in whatever type the output has."""
    words = np.array([expected, actual], np.float32 if isinstance(expected, float) else np.uint32)
    is_unsigned = any(lane.dtype.kind == "u" for lane in value)
    for right, got in (words.view(np.uint32 if is_unsigned else np.int32), words.view(np.float32)):
        for at, lane in enumerate(value):
            if lane == right:
                where = f" in lane {at}" if value[1:] else ""
                is_whole = lane.dtype.kind != "f" and np.isfinite(got) and got == int(got)
                text = str(bool(got)).lower() if lane.dtype.kind == "b" else int(got) if is_whole else got
                return _text(value), f"{text}{where}"
    return _text(value), f"another value, whose word of output is {actual:.10g} and not {expected:.10g}"


def _subject(module: Module, inst: Inst) -> str:
    """Such as "OpSConvert of an unsigned constant"."""
    is_specialised = inst.op == op.SpecConstantOp
    name = (
        f"a specialised {opcode_name(inst.args[0])}" if is_specialised else name_of(module, inst).removeprefix("GLSL.")
    )
    operands = [module.defs[each] for each in inst.used_ids if module.defs[each].type]
    if not operands or any(each.op not in CONSTANTS for each in operands):
        return name
    kinds = {_kind_of(module, each.type) for each in operands}
    kind = f"{kinds.pop()} " if len(kinds) == 1 else ""
    if operands[1:]:
        return f"{name} of {kind}constants"
    return f"{name} of {'an' if kind.startswith(('u', '8', 'a')) else 'a'} {kind}constant"


def _kind_of(module: Module, type_id: int) -> str:
    held = module.defs[type_id]
    held = module.defs[held.args[0]] if held.op == op.TypeVector else held
    if held.op not in (op.TypeInt, op.TypeFloat):
        return "boolean" if held.op == op.TypeBool else opcode_name(held.op).removeprefix("OpType").lower()
    kind = "float" if held.op == op.TypeFloat else "signed" if held.args[1] else "unsigned"
    return kind if held.args[0] == 32 else f"{held.args[0]}-bit {kind}"
