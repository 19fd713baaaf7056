"""Cuts in types: struct members, and the arrays, vectors and structs that wrap one part."""

from __future__ import annotations

from collections.abc import Iterator

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Capability, StorageClass
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import COMPOSITE_BUILDERS, PLAIN_CHAINS, TYPES
from spvmorph.ir.operands import words_number
from spvmorph.shrink.edits.draft import Cut, Draft, Sites

# Where the indices start. The composite, or the pointer to it, stands just before them.
_FIRST_INDEX = dict.fromkeys(PLAIN_CHAINS, 1) | {op.CompositeExtract: 1, op.CompositeInsert: 2}
_FORMATTED = (StorageClass.Input, StorageClass.Output)
_WIDTH_CAPABILITIES = {
    (op.TypeInt, 8): Capability.Int8, (op.TypeInt, 16): Capability.Int16, (op.TypeInt, 64): Capability.Int64,
    (op.TypeFloat, 16): Capability.Float16, (op.TypeFloat, 64): Capability.Float64,
}  # fmt: skip
_OF_MEMBERS = (op.MemberName, op.MemberDecorate, op.MemberDecorateString)


def _indexings(module: Module) -> Iterator[tuple[int, Inst, int, int | None]]:
    """Each index in the module: the type indexed, the instruction, the position and, if it is constant, the value."""
    for opcode, first in _FIRST_INDEX.items():
        for inst in module.by_opcode[opcode]:
            outer = types.type_of(module, inst.args[first - 1])
            outer = types.pointee(module, outer) or outer
            for at in range(first, len(inst.args)):
                index = types.constant_bits(module, inst.args[at]) if opcode in PLAIN_CHAINS else inst.args[at]
                yield outer, inst, at, index
                outer = types.element_type(module, outer) or types.part_type(module, outer, [index or 0])


def _unused_members(draft: Draft) -> Sites:
    """A member is named by its place from the end, which stays the same while earlier members go."""
    used = {(outer, index) for outer, _, _, index in _indexings(draft.module)}
    for struct in draft.module.by_opcode[op.TypeStruct]:
        count = len(struct.args)
        yield from ((struct, count - at) for at in range(count) if count > 1 and (struct.id, at) not in used)


def _drop_member(draft: Draft, struct: Inst, from_end: int) -> None:
    module, member = draft.module, len(struct.args) - from_end
    indexings = [(inst, at, index or 0) for outer, inst, at, index in _indexings(module) if outer == struct.id]
    if member < 0 or len(struct.args) == 1 or any(index == member for _, _, index in indexings):
        return
    for inst, at, index in indexings:
        if index > member:
            index_type = types.type_of(module, inst.args[at])
            lower = draft.declared(op.Constant, index_type, index - 1) if inst.op in PLAIN_CHAINS else index - 1
            module.set_arg(inst, at, lower)
    for user in module.users[struct.id][:]:
        if user.op in _OF_MEMBERS and user.args[1] == member:
            draft.remove(user)
        elif user.op in _OF_MEMBERS and user.args[1] > member:
            module.set_arg(user, 1, user.args[1] - 1)
    for inst in [struct, *(value for value in module.by_type[struct.id] if value.op in COMPOSITE_BUILDERS)]:
        module.rewrite(inst, inst.op, inst.args[:member] + inst.args[member + 1 :])


def _interface_types(module: Module) -> set[int]:
    """The types that must go on fitting the formats of attachments, vertex buffers and images."""
    variables = [inst for inst in module.globals if inst.op == op.Variable and inst.args[0] in _FORMATTED]
    found = {inner for inst in variables for inner in types.nested_types(module, types.pointee(module, inst.type))}
    return found | {image.args[0] for image in module.by_opcode[op.TypeImage]}


def _substitutions(draft: Draft) -> Sites:
    module, fixed = draft.module, _interface_types(draft.module)
    for inst in module.globals[::-1]:
        if inst.id in fixed:
            continue
        if inst.op in types.COMPOSITES and inst.args and (inst.op != op.TypeStruct or len(set(inst.args)) == 1):
            yield inst, inst.args[0]
        if inst.op == op.TypeStruct and (twin := module.find(inst.op, 0, *inst.args)) != inst.id:
            yield inst, twin
        elif inst.op in (op.TypeInt, op.TypeFloat):
            numbers = [other for other in module.globals if other.op in (op.TypeInt, op.TypeFloat)]
            yield from ((inst, other.id) for other in numbers if other is not inst and other.args[0] == inst.args[0])


def _substitute_type(draft: Draft, old: Inst, new: int) -> None:
    """Put one type in another's place everywhere: its part, a like struct, or a number of the same width."""
    module = draft.module
    if new not in module.defs:
        return
    if old.op in types.COMPOSITES and new in old.args[:1]:
        _flatten_values(draft, old.id)
    elif module.globals.index(module.defs[new]) > module.globals.index(old):
        module.move_global(module.defs[new], module.globals.index(old))
    pending = [(old, new)]
    for old, new in pending:
        if not draft.contains(old):
            continue
        for value in module.by_type[old.id][:]:
            module.rewrite(value, value.op, value.args, new)
        changed = [user for user, _ in module.uses(old.id) if user.op in TYPES]
        draft.replace(old, new)
        # Two declarations of one type are not allowed.
        for user in changed:
            first, *others = sorted(module.declared[(user.op, 0, *user.args)], key=module.globals.index)
            pending += [(other, first.id) for other in others if user.op != op.TypeStruct]


def _odd_widths(draft: Draft) -> Sites:
    numbers = draft.module.by_opcode[op.TypeInt] + draft.module.by_opcode[op.TypeFloat]
    return (
        (inst, 0)
        for inst in numbers
        if (inst.op, inst.args[0]) in _WIDTH_CAPABILITIES and len(inst.args) < 2 + (inst.op == op.TypeInt)
    )


def _use_32_bits(draft: Draft, old: Inst, _: int) -> None:
    module, width = draft.module, old.args[0]
    constants = [each for each in module.by_type[old.id] if each.op in (op.Constant, op.SpecConstant)]
    switches = [each for each in module.by_opcode[op.Switch] if types.type_of(module, each.args[0]) == old.id]
    cases = [
        [word for at in each.refs[2:] for word in (each.args[at - 1 - (width > 32)], each.args[at])]
        for each in switches
    ]
    _substitute_type(draft, old, new := draft.declared(old.op, 0, 32, *old.args[1:]))
    for inst in constants:
        bits = words_number(inst.args) & (1 << width) - 1
        if old.op == op.TypeFloat:
            bits = types.float_bits(max(-1e38, min(1e38, types.float_value(bits, width))), 32)
        module.rewrite(inst, inst.op, types.literal_words(module, new, bits if width < 32 else bits >> 32 or bits))
    for inst, words in zip(switches, cases, strict=True):
        module.rewrite(inst, inst.op, inst.args[:2] + words)
    for inst in [each for opcode in (op.SConvert, op.UConvert, op.FConvert) for each in module.by_opcode[opcode]]:
        if types.width(module, inst.type) == types.width(module, types.type_of(module, inst.args[0])):
            module.rewrite(inst, op.Bitcast, inst.args)
    if not any(each.args[0] == width for each in module.by_opcode[old.op]):
        for inst in [
            each for each in module.by_opcode[op.Capability] if each.args[0] == _WIDTH_CAPABILITIES[old.op, width]
        ]:
            draft.remove(inst)


def _flatten_values(draft: Draft, composite: int) -> None:
    """Make each value of the type its first part, and drop the indices into it."""
    module = draft.module
    for _, inst, at, _ in [indexing for indexing in _indexings(module) if indexing[0] == composite][::-1]:
        module.rewrite(inst, inst.op, inst.args[:at] + inst.args[at + 1 :])
        if len(inst.args) == _FIRST_INDEX[inst.op]:
            draft.replace(inst, inst.args[0])
    for value in module.by_type[composite][:]:
        if value.op in COMPOSITE_BUILDERS or value.op == op.VectorShuffle:
            draft.replace(value, value.args[0])


USE_32_BITS = Cut(_odd_widths, _use_32_bits)
DROP_MEMBER = Cut(_unused_members, _drop_member)
SUBSTITUTE_TYPE = Cut(_substitutions, _substitute_type)
