"""Cuts inside blocks: effects, values and operands."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import MemoryAccess
from spvmorph.ir.grammar.tables import INSTRUCTIONS
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import CONSTANTS
from spvmorph.shrink.edits.draft import HINT_AT, Cut, Draft, Sites
from spvmorph.shrink.edits.liveness import has_effect, is_control
from spvmorph.transforms.vocabulary.effects import root_of

_MEMORY_OPERAND = {op.Load: 1, op.Store: 2, op.CopyMemory: 2}
# How many operands or stored values are tried in place of one result.
_SOURCES = 2


def _body(draft: Draft) -> list[Inst]:
    """Users come before what they use, so that one cut takes a whole expression."""
    blocks = [block for function in draft.module.functions[::-1] for block in function.blocks]
    return [inst for block in blocks for inst in block.insts if not is_control(inst)][::-1]


def _effects(draft: Draft) -> Sites:
    return ((inst, 0) for inst in _body(draft) if has_effect(draft.module, inst))


def _erase(draft: Draft, inst: Inst, _: int) -> None:
    draft.erase(inst)


def _values(draft: Draft) -> Sites:
    module = draft.module
    for inst in _body(draft):
        if inst.op == op.Variable or not (has_effect(module, inst) or types.pointee(module, inst.type)):
            yield inst, 0


def _last_users(draft: Draft) -> Sites:
    defs, unused = draft.module.defs, set(draft.unused)
    for inst in _body(draft):
        if (inst in unused or not inst.id) and any(_is_computed(defs[value]) for value in inst.used_ids):
            yield inst, 0


def _is_computed(inst: Inst) -> bool:
    return inst.block is not None and inst.op not in (op.Variable, op.Label)


def _erase_alone(draft: Draft, inst: Inst, _: int) -> None:
    """Some bugs need only that a value is computed, not that it is used."""
    operands = [draft.module.defs.get(value) for value in inst.used_ids]
    draft.pinned |= {operand: None for operand in operands if operand and _is_computed(operand)}
    draft.erase(inst)


def _conditions(draft: Draft) -> Sites:
    return ((inst, 0) for inst, _ in _used_values(draft) if types.opcode_of(draft.module, inst.type) == op.TypeBool)


def _flip_stand_in(draft: Draft, inst: Inst, _: int) -> None:
    """The usual stand-in may be the one that makes a loop endless."""
    is_true = draft.module.defs[draft.stand_in(inst.type)].op in (op.ConstantTrue, op.SpecConstantTrue)
    draft.replace(inst, draft.declared(op.ConstantFalse if is_true else op.ConstantTrue, inst.type))


def _used_values(draft: Draft) -> Sites:
    return ((inst, 0) for inst, _ in _values(draft) if inst.op != op.Variable and draft.module.uses(inst.id))


def _make_undefined(draft: Draft, inst: Inst, _: int) -> None:
    """Compilers fold code on constants away, but keep code on unknown values."""
    draft.replace(inst, draft.declared(op.Undef, inst.type))


def _shortcuts(draft: Draft) -> Sites:
    for inst in _body(draft) + draft.module.by_opcode[op.SpecConstantOp][::-1]:
        if inst.id and draft.module.uses(inst.id):
            yield from ((inst, source) for source in _sources(draft, inst)[:_SOURCES])


def _sources(draft: Draft, inst: Inst) -> list[int]:
    """The nearest computed values of the instruction's type that it is made from, through memory too."""
    module, found, seen = draft.module, [inst], {inst}
    sources = []
    for made in found:
        inputs = made.used_ids
        if made.op == op.Load:
            variable = root_of(module, made.args[0])
            inputs = [user.args[1] for user in module.users[variable.id] if user.op == op.Store]
        for source in [module.defs[value] for value in inputs]:
            is_fixed = source.op in CONSTANTS and source.op != op.SpecConstantOp
            if source not in seen and source.type and not is_fixed and source.op != op.Function:
                seen.add(source)
                if source.type == inst.type:
                    sources.append(source.id)
                elif (source.block or source.op == op.SpecConstantOp) and len(found) < 16:
                    found.append(source)
    return sources


def _take_shortcut(draft: Draft, inst: Inst, source: int) -> None:
    if source in draft.module.defs:
        draft.replace(inst, source)


def _optional_operands(draft: Draft) -> Sites:
    for inst in draft.module.instructions():
        if (inst.block or inst.op == op.Variable) and (start := _optional_start(draft, inst)):
            yield inst, start


def _optional_start(draft: Draft, inst: Inst) -> int:
    """Where initialisers, branch weights, and memory or image operands begin; 0 if there are none."""
    kinds = INSTRUCTIONS[inst.op][4].split()
    if inst.op != op.BranchConditional and not (kinds and kinds[-1].endswith("?")):
        return 0
    required = sum(kind[-1] not in "?*" for kind in kinds)
    operands = draft.module.operands(inst)
    if len(operands) <= required:
        return 0
    # Without this flag an access may race, though it runs as before on the interpreter.
    if inst.op in _MEMORY_OPERAND and inst.args[_MEMORY_OPERAND[inst.op]] & MemoryAccess.NonPrivatePointer:
        return 0
    return operands[required][1]


def _drop_optional_operands(draft: Draft, inst: Inst, start: int) -> None:
    if start == _optional_start(draft, inst):
        draft.module.rewrite(inst, inst.op, inst.args[:start])


def _hints(draft: Draft) -> Sites:
    return ((inst, 0) for opcode, at in HINT_AT.items() for inst in draft.module.by_opcode[opcode] if inst.args[at])


def _drop_hint(draft: Draft, inst: Inst, _: int) -> None:
    at = HINT_AT[inst.op]
    draft.module.rewrite(inst, inst.op, [*inst.args[:at], 0, *(inst.args[1:] if inst.op == op.Function else ())])


ERASE_EFFECT = Cut(_effects, _erase)
ERASE_VALUE = Cut(_values, _erase)
ERASE_ALONE = Cut(_last_users, _erase_alone)
OTHER_TRUTH = Cut(_conditions, _flip_stand_in)
MAKE_UNDEFINED = Cut(_used_values, _make_undefined)
TAKE_SHORTCUT = Cut(_shortcuts, _take_shortcut)
DROP_HINT = Cut(_hints, _drop_hint)
DROP_OPERANDS = Cut(_optional_operands, _drop_optional_operands)
