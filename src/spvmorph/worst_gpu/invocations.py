"""The freedoms of scheduling: who shares a subgroup, when invocations meet again, and how often one runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import BuiltIn, Capability, Decoration, Scope, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import PLAIN_CHAINS, of_class
from spvmorph.worst_gpu.rewriter import Rewriter

_SUBGROUP = of_class("Non-Uniform")
_NUMBERING = (BuiltIn.LocalInvocationIndex, BuiltIn.LocalInvocationId, BuiltIn.GlobalInvocationId)


def renumber(code: Rewriter, local_size: Sequence[int]) -> None:
    """Each invocation takes another's ids, so that subgroups are no longer runs of them and atomics change order."""
    module, count = code.module, math.prod(local_size)
    stride = next(each for each in (5, 7, 11, 13, 17, 19) if count % each)
    for inst in [each for each in code.own if each.op in (op.Load, op.CopyMemory)]:
        pointer = module.defs[inst.args[inst.op == op.CopyMemory]]
        variable = module.defs[pointer.args[0]] if pointer.op in PLAIN_CHAINS else pointer
        built_in = types.decorations_of(module, variable.id).get(Decoration.BuiltIn, [-1])[0]
        if built_in in _NUMBERING:
            held = types.pointee(module, variable.type)
            body = partial(_renumbered, code, variable.id, held, local_size, stride)
            value = code.emit(op.FunctionCall, held, code.helper(variable, held, [], body))
            if pointer is not variable and pointer.args[1:]:
                value = code.emit(op.VectorExtractDynamic, types.lane_type(module, held), value, pointer.args[1])
            code.place_before(inst)
            module.rewrite(
                inst, *((op.CopyObject, [value]) if inst.op == op.Load else (op.Store, [inst.args[0], value]))
            )


def _renumbered(code: Rewriter, variable: int, held: int, sizes: Sequence[int], stride: int) -> int:
    uint, lane, count = code.uint, types.lane_type(code.module, held), math.prod(sizes)

    def by(opcode: int, x: int, number: int) -> int:
        return code.emit(opcode, uint, x, code.constant(uint, number))

    given = code.emit(op.CopyObject, held, code.emit(op.Load, held, variable))
    is_flat = types.lane_count(code.module, held) == 1
    parts = [given] if is_flat else [code.emit(op.CompositeExtract, lane, given, at) for at in range(3)]
    parts, sizes = [by(op.IAdd, part, 0) for part in parts], [count] if is_flat else sizes
    steps = [math.prod(sizes[:at]) for at in range(len(sizes))]
    local = [by(op.UMod, part, size) for part, size in zip(parts, sizes, strict=True)]
    index = code.constant(uint, 0)
    for part, step in zip(local, steps, strict=True):
        index = code.emit(op.IAdd, uint, index, by(op.IMul, part, step))
    other = by(op.UMod, by(op.IAdd, by(op.IMul, index, stride), count - 1), count)
    moved = [
        code.emit(op.IAdd, lane, code.emit(op.ISub, uint, part, own), by(op.UMod, by(op.UDiv, other, step), size))
        for part, own, step, size in zip(parts, local, steps, sizes, strict=True)
    ]
    return moved[0] if is_flat else code.emit(op.CompositeConstruct, held, *moved)


def reconverge_late(code: Rewriter) -> None:
    """Each invocation keeps a hash of its branches, and subgroup operations run apart for those that differ.

    A merge block puts the hash back only if all who entered its construct have come.
    """
    module, uint = code.module, code.uint
    operations = [inst for inst in code.own if inst.op in _SUBGROUP]
    if not operations:
        return
    code.require(Capability.GroupNonUniformBallot)
    path, scope = code.add_variable(StorageClass.Private, code.constant(uint, 0)), code.constant(uint, Scope.Subgroup)

    def present() -> int:
        everyone = code.declared(op.ConstantTrue, code.boolean)
        ballot = code.emit(op.GroupNonUniformBallot, code.declared(op.TypeVector, 0, uint, 4), scope, everyone)
        return code.emit(op.CompositeExtract, uint, ballot, 0)

    for block in [block for function in code.functions for block in function.blocks]:
        branch = block.terminator
        if block.merge:
            merge, (entered, before) = (
                module.blocks[block.merge.args[0]],
                [_local(code, block.function.blocks[0].insts[0]) for _ in "12"],
            )
            # A loop's header runs again and again, and only the first time counts.
            kept = [code.emit(op.Load, uint, each) for each in (entered, before)]
            is_first = code.emit(op.IEqual, code.boolean, kept[0], code.constant(uint, 0))
            for variable, old, new in zip(
                (entered, before), kept, (present(), code.emit(op.Load, uint, path)), strict=True
            ):
                code.emit(
                    op.Store,
                    0,
                    variable,
                    code.emit(op.Select, uint, is_first, new, old) if block.is_loop_header else new,
                )
            code.place_before(block.insts[0])
            have_met = code.emit(op.IEqual, code.boolean, present(), code.emit(op.Load, uint, entered))
            choices = [code.emit(op.Load, uint, each) for each in (before, path)]
            code.emit(op.Store, 0, path, code.emit(op.Select, uint, have_met, *choices))
            code.emit(op.Store, 0, entered, code.constant(uint, 0))
            code.place_before(merge.insts[0])
        if branch.op in (op.BranchConditional, op.Switch):
            hashed = code.emit(op.IMul, uint, code.emit(op.Load, uint, path), code.constant(uint, 0x9E3779B1))
            code.emit(op.Store, 0, path, code.emit(op.IAdd, uint, hashed, _target_of(code, branch)))
            code.place_before(branch)
    for inst in operations:
        computed = [
            at
            for at in inst.refs
            if module.defs[inst.args[at]].block or module.defs[inst.args[at]].op == op.FunctionParameter
        ]
        signature = [types.type_of(module, inst.args[at]) for at in computed]
        helper = code.helper(inst, inst.type, signature, partial(_apart, code, inst, computed, path, scope))
        module.rewrite(inst, op.FunctionCall, [helper, *(inst.args[at] for at in computed)])


def _local(code: Rewriter, first: Inst) -> int:
    pointer = code.declared(op.TypePointer, 0, StorageClass.Function, code.uint)
    variable = Inst(op.Variable, pointer, code.fresh(), [StorageClass.Function, code.constant(code.uint, 0)])
    code.module.insert(first.home, 0, variable)
    return variable.id


def _target_of(code: Rewriter, branch: Inst) -> int:
    """The label that the branch goes to, as a number."""
    label, selector = partial(code.constant, code.uint), branch.args[0]
    if branch.op == op.BranchConditional:
        return code.emit(op.Select, code.uint, selector, label(branch.args[1]), label(branch.args[2]))
    type_id, chosen = types.type_of(code.module, selector), label(branch.args[1])
    words = 1 + (types.width(code.module, type_id) > 32)
    for at in branch.refs[2:]:
        is_case = code.emit(
            op.IEqual, code.boolean, selector, code.declared(op.Constant, type_id, *branch.args[at - words : at])
        )
        chosen = code.emit(op.Select, code.uint, is_case, label(branch.args[at]), chosen)
    return chosen


def _apart(code: Rewriter, inst: Inst, computed: list[int], path: int, scope: int, *operands: int) -> int:
    given = dict(zip(computed, operands, strict=True))
    args = [given.get(at, word) for at, word in enumerate(inst.args)]
    own, arms, merge = code.emit(op.Load, code.uint, path), [code.fresh(), code.fresh()], code.fresh()
    is_with_first = code.emit(
        op.IEqual, code.boolean, own, code.emit(op.GroupNonUniformBroadcastFirst, code.uint, scope, own)
    )
    code.emit(op.SelectionMerge, 0, merge, 0)
    code.emit(op.BranchConditional, 0, is_with_first, *arms)
    incoming = []
    for arm in arms:
        code.begin_block(arm)
        incoming += [code.emit(inst.op, inst.type, *args), arm]
        code.emit(op.Branch, 0, merge)
    code.begin_block(merge)
    return code.emit(op.Phi, inst.type, *incoming)


def run_twice(code: Rewriter) -> None:
    """Each vertex or fragment is shaded again, with its own variables set afresh."""
    module, shader = code.module, code.entry.args[1]
    void = code.declared(op.TypeVoid, 0)

    def body() -> int:
        code.emit(op.FunctionCall, void, shader)
        for variable in module.by_opcode[op.Variable]:
            is_listed = module.version < 0x10400 or variable.id in code.entry.used_ids
            if variable.args[1:] and not variable.block and is_listed:
                code.emit(op.Store, 0, variable.id, variable.args[1])
        code.emit(op.FunctionCall, void, shader)
        return 0

    twice = code.helper("twice", void, [], body)
    module.set_arg(code.entry, 1, twice)
    for mode in module.by_opcode[op.ExecutionMode] + module.by_opcode[op.ExecutionModeId]:
        if mode.args[0] == shader:
            module.set_arg(mode, 0, twice)
