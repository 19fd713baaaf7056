"""Cuts outside functions: debug information, decorations, capabilities, constants and variables."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import AddressingModel, Capability, Decoration
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import CONSTANTS, DECORATIONS, NAMES, TEXT_AT
from spvmorph.ir.operands import PLAIN_TEXT
from spvmorph.shrink.edits.draft import Cut, Draft, Sites, local_sizes
from spvmorph.transforms.vocabulary.effects import is_debug

_DEBUG = NAMES | {op.Source, op.SourceContinued, op.SourceExtension, op.ModuleProcessed}
_SETTINGS = DECORATIONS | {op.Capability, op.Extension, op.ExecutionMode, op.ExecutionModeId}
# These go only with what they decorate. Without one, a module may no longer fit its inputs, or may be undefined on
# a device in a way that no run of it shows.
_KEPT = frozenset({
    Decoration.SpecId, Decoration.Component, Decoration.Index, Decoration.Block, Decoration.BufferBlock,
    Decoration.NonUniform, Decoration.Coherent, Decoration.Volatile, Decoration.Aliased, Decoration.AliasedPointer,
})  # fmt: skip
_PREFIX = 1


def _clutter(draft: Draft) -> Sites:
    module = draft.module
    unused = set(draft.unused)
    for inst in module.instructions()[::-1]:
        if inst.prefix:
            yield inst, _PREFIX
        if inst in unused or inst.op in _DEBUG or is_debug(module, inst):
            yield inst, 0


def _drop_clutter(draft: Draft, inst: Inst, detail: int) -> None:
    if detail == _PREFIX:
        draft.module.strip_prefix(inst)
        return
    draft.pinned.pop(inst, None)
    if inst.op == op.Label:
        draft.rewire(inst.home.function)
    elif inst.op in _DEBUG or (inst.block and is_debug(draft.module, inst)):
        draft.remove(inst)


def _texts(draft: Draft) -> Sites:
    for opcode, start in TEXT_AT.items():
        yield from (
            (inst, start) for inst in draft.module.by_opcode[opcode] if inst.args[start:] not in ([], PLAIN_TEXT)
        )


def _replace_text(draft: Draft, inst: Inst, start: int) -> None:
    """A bug may need that there is a name or a source, and not what it says."""
    draft.module.rewrite(inst, inst.op, inst.args[:start] + PLAIN_TEXT)


def _settings(draft: Draft) -> Sites:
    module = draft.module
    entries = module.by_opcode[op.EntryPoint]
    for inst in module.instructions()[::-1]:
        decoration = (
            inst.args[1 + (inst.op == op.MemberDecorate)] if inst.op in (op.Decorate, op.MemberDecorate) else -1
        )
        if (inst.op in _SETTINGS and decoration not in _KEPT) or (inst in entries and len(entries) > 1):
            yield inst, 0


def _drop_setting(draft: Draft, inst: Inst, _: int) -> None:
    module = draft.module
    draft.remove(inst)
    if inst.op == op.EntryPoint and not any(other.args[1] == inst.args[1] for other in module.by_opcode[inst.op]):
        for mode in [user for user in module.users[inst.args[1]] if user.op in (op.ExecutionMode, op.ExecutionModeId)]:
            draft.remove(mode)


def _address_models(draft: Draft) -> Sites:
    return ((inst, 0) for inst in draft.module.by_opcode[op.MemoryModel] if inst.args[0] != AddressingModel.Logical)


def _drop_addresses(draft: Draft, inst: Inst, _: int) -> None:
    draft.module.set_arg(inst, 0, AddressingModel.Logical)
    for each in [
        each
        for each in draft.module.by_opcode[op.Capability]
        if each.args == [Capability.PhysicalStorageBufferAddresses]
    ]:
        draft.remove(each)


def _mergeable(draft: Draft) -> Sites:
    module = draft.module
    for inst in module.instructions()[::-1]:
        if inst.op in CONSTANTS or inst.op in (op.Undef, op.Variable):
            if twin := _earlier_twin(draft, inst):
                yield inst, twin
            elif inst.refs and inst.op != op.Variable:
                yield inst, 0


def _earlier_twin(draft: Draft, inst: Inst) -> int:
    """The first constant of the same type, or the first such variable in the same scope."""
    for other in draft.module.by_type[inst.type]:
        if other is inst:
            break
        if other.block is inst.block if other.op == inst.op == op.Variable else other.op in CONSTANTS:
            return other.id
    return 0


def _merge(draft: Draft, inst: Inst, twin: int) -> None:
    """Use the twin instead. With no twin, a composite constant becomes null and frees its parts."""
    module = draft.module
    if twin in module.defs:
        module.replace_uses(inst.id, twin, lambda user, _: user.op != op.EntryPoint)
        draft.remove(inst)
    elif not twin and types.opcode_of(module, inst.type) in types.SCALARS | types.COMPOSITES:
        module.rewrite(inst, op.ConstantNull, [])


def _workgroups(draft: Draft) -> Sites:
    return ((mode, 0) for mode in local_sizes(draft.module))


def _run_alone(draft: Draft, mode: Inst, _: int) -> None:
    """With one invocation nothing can race, so indices and barriers are free to go."""
    draft.module.rewrite(mode, mode.op, [*mode.args[:2], 1, 1, 1])


RUN_ALONE = Cut(_workgroups, _run_alone)
DROP_CLUTTER = Cut(_clutter, _drop_clutter)
REPLACE_TEXT = Cut(_texts, _replace_text)
DROP_ADDRESSES = Cut(_address_models, _drop_addresses)
DROP_SETTING = Cut(_settings, _drop_setting)
MERGE_TWINS = Cut(_mergeable, _merge)
