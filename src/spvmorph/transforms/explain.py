"""A log in plain words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.journal import JournalledModule
from spvmorph.ir.operands import opcode_name
from spvmorph.ir.text import enumerant_name
from spvmorph.transforms.record import LITERAL, Field, Record
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.replay import attempt, start_replay
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.sites import Site, Use

_LONGEST_LIST = 6


def explain(reference: Reference, log: Sequence[Step], sound: bool = False) -> Iterator[str]:
    """Lines of text: each step, and the assembly that it removed (-), added (+) or moved (~)."""
    start = start_replay(reference, log)
    module = JournalledModule()
    start.module.copy_into(module)
    state = State(module, start.facts.copy(module), start.validator)
    state.next_overflow_id = start.next_overflow_id
    for number, step in enumerate(log, 1):
        verdict = attempt(state, step, sound)
        yield f"{number}. {step.kind}: {step.summary()}"
        yield f"   {_describe(step)}"
        if remark := verdict.remark:
            yield f"   {remark[0].upper()}{remark[1:]}."
        if verdict.taken:
            yield from (f"   {line}" for line in module.take_changes() or ["No instruction changes."])


def _describe(record: Record) -> str:
    if isinstance(record, Site):
        return f"{opcode_name(record.opcode)} number {record.skip + 1} from %{record.base} on"
    if isinstance(record, Use):
        return f"%{record.value} as operand {record.position} of {_describe(record.user)}"
    values = [(field, getattr(record, field.name)) for field in record.fields]
    return "; ".join(
        f"{field.name.removesuffix('_id').replace('_', ' ')}: {_describe_field(field, value)}"
        for field, value in values
        if value or (field.role == LITERAL and not field.repeated)
    )


def _describe_field(field: Field, value: Any) -> str:
    if not field.repeated:
        return _describe_item(field, value)
    if len(value) > _LONGEST_LIST:
        return f"{len(value)} of them"
    return "[" + ", ".join(_describe_item(field, item) for item in value) + "]"


def _describe_item(field: Field, item: Any) -> str:
    if isinstance(item, Record):
        return _describe(item) if isinstance(item, Site | Use) else f"({_describe(item)})"
    if field.element is tuple:
        return f"%{item[0]} to %{item[1]}"
    if field.element is bool:
        return "yes" if item else "no"
    if field.role != LITERAL:
        return f"%{item}"
    if 0 <= item < len(field.choices):
        return str(field.choices[item])
    if field.name.endswith("storage_class"):
        return enumerant_name(StorageClass, item)
    return opcode_name(item) if field.name == "opcode" else str(item)
