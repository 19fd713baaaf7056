"""The features of a module: short names for what it holds. Those of a reduced module are its bug's trigger."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from spvmorph.ir import types
from spvmorph.ir.constructs import foreign_merges, loop_continuing_at, nest_of, usual_exit
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.grammar.enums import BuiltIn, Decoration, StorageClass
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Block, Inst
from spvmorph.ir.opcodes import NAMES
from spvmorph.ir.operands import opcode_name
from spvmorph.ir.text import enumerant_name
from spvmorph.transforms.vocabulary.effects import glsl_instruction

# Any module has these, so they say nothing of its bug.
_FRAMEWORK = re.compile(
    r"Op(Capability|Extension|ExtInstImport|MemoryModel|EntryPoint|ExecutionMode|Function|FunctionEnd|Label|Branch"
    r"|BranchConditional|SelectionMerge|Return|Variable|Load|Store|AccessChain|Constant(True|False|Composite)?"
    r"|Type(Void|Bool|Int|Float|Vector|Struct|Pointer|Function|RuntimeArray))"
    r"|Block|BufferBlock|Offset|ArrayStride|MatrixStride|ColMajor|Binding|DescriptorSet|Location|Flat|SpecId"
)
# From the least telling on. The first often stay only to carry a value to an output, or to keep code in place.
_RANKS = [
    re.compile(pattern)
    for pattern in (
        r"Op(Bitcast|Convert[SU]ToF|ConvertFTo[SU]|Composite(Construct|Extract)|Select|Undef|ConstantNull|TypeArray|[IF]Add"
        r"|(I|S|U|FOrd)((Not)?Equal|(Less|Greater)Than(Equal)?)|SpecConstant(True|False|Composite)?|FunctionParameter|ReturnValue)"
        r"|selection|BuiltIn\..*",
        r"Op(Phi|FunctionCall|Unreachable|[IF](Sub|Mul)|Logical\w+|Bitwise\w+|Shift\w+|[SUF]Convert|VectorShuffle|TypeMatrix"
        r"|SpecConstantOp|Switch|LoopMerge)|(int|float)\d+|break|early-return|nested-loops|do-while",
    )
]
# Compilers handle the members of each set with one piece of code.
_KIN = [
    (re.compile(pattern), name)
    for pattern, name in [
        (r"GLSL\.[SU](Min|Max|Clamp)", "GLSL.IntegerMinMax"),
        (r"GLSL\.[FN](Min|Max|Clamp)", "GLSL.FloatMinMax"),
        (r"OpAtomic[SU](Min|Max)", "OpAtomicMinMax"),
        (r"Op[SU]MulExtended", "OpMulExtended"),
    ]
]
_INDEXING = (op.AccessChain, op.InBoundsAccessChain, op.VectorExtractDynamic, op.VectorInsertDynamic)
_SIGNED_READERS = re.compile(r"Op(Convert)?S[A-Z]\w+|OpShiftRightArithmetic|GLSL\.(S[A-Z]\w+|FindSMsb)")
_UNSIGNED_READERS = re.compile(r"Op(Convert)?U[A-Z]\w+|GLSL\.(U[A-Z]\w+|FindUMsb)")


def features_of(module: Module) -> frozenset[str]:
    found = {feature for inst in module.instructions() for feature in instruction_features(module, inst)}
    return frozenset(found.union(*map(_control_features, module.blocks.values())))


def trigger_of(features: Iterable[str]) -> tuple[str, ...]:
    """The most telling of them."""
    ranks = {each: rank_of(each) for each in features}
    return tuple(sorted(each for each, rank in ranks.items() if rank == max(ranks.values())))


def rank_of(feature: str) -> int:
    return next((at for at, pattern in enumerate(_RANKS) if pattern.fullmatch(feature)), len(_RANKS))


def plain_feature(name: str) -> str:
    return next((kin for pattern, kin in _KIN if pattern.fullmatch(name)), name)


def name_of(module: Module, inst: Inst) -> str:
    """Its opcode; or which extended instruction, specialised operation or decoration it is."""
    if number := glsl_instruction(module, inst):
        return f"GLSL.{enumerant_name(glsl, number)}"
    if inst.op in (op.Decorate, op.MemberDecorate):
        decoration, *words = inst.args[1 + (inst.op == op.MemberDecorate) :]
        is_built_in = decoration == Decoration.BuiltIn
        return f"BuiltIn.{enumerant_name(BuiltIn, words[0])}" if is_built_in else enumerant_name(Decoration, decoration)
    return opcode_name(op.Name if inst.op in NAMES else inst.op)


def instruction_features(module: Module, inst: Inst) -> Iterator[str]:
    name = name_of(module, inst)
    if not _FRAMEWORK.fullmatch(name):
        yield plain_feature(name)
    if inst.prefix:
        yield "OpLine"
    if inst.op in (op.TypeInt, op.TypeFloat) and inst.args[0] != 32:
        yield f"{'int' if inst.op == op.TypeInt else 'float'}{inst.args[0]}"
    elif inst.op == op.Variable and inst.args[0] in (StorageClass.Workgroup, StorageClass.Private):
        yield enumerant_name(StorageClass, inst.args[0])
    operands = [module.defs[each] for each in inst.used_ids if each in module.defs] if inst.block or inst.type else []
    if inst.op == op.SpecConstantOp:
        name = opcode_name(inst.args[0])
        yield name
        yield from ["undefined-spec-operand"] * any(each.op == op.Undef for each in operands)
    if inst.op in (*_INDEXING, op.Switch) and any(types.width(module, each.type) not in (0, 32) for each in operands[inst.op != op.Switch :]):
        yield "odd-width-selector" if inst.op == op.Switch else "odd-width-index"
    if inst.op in (op.CopyObject, op.Phi, op.Select) and types.pointee(module, inst.type):
        yield "copied-pointer"
    if inst.op == op.Bitcast and types.lane_count(module, inst.type) != types.lane_count(module, operands[0].type):
        yield "bitcast-across-lanes"
    signs = {module.defs[types.lane_type(module, each.type)].args[1] for each in operands if types.lane_opcode(module, each.type) == op.TypeInt}
    if name.startswith("OpConvert") and ((0 in signs and _SIGNED_READERS.fullmatch(name)) or (1 in signs and _UNSIGNED_READERS.fullmatch(name))):
        yield "conversion-of-other-sign"


def _control_features(block: Block) -> Iterator[str]:
    last, nest, targets = block.terminator, nest_of(block), block.successors
    if last.op == op.BranchConditional and len(targets) == 1:
        yield "branch-with-equal-arms"
    if block.merge and not block.is_loop_header and last.op != op.Switch:
        yield "selection"
    if block.is_loop_header and nest.loop:
        yield "nested-loops"
    if nest.in_continue and block is not nest.loop and not loop_continuing_at(block):
        yield "long-continue-construct"
    if nest.in_continue and any(inst.op == op.FunctionCall for inst in block.insts):
        yield "call-in-continue-construct"
    if nest.in_continue and len(targets) > 1 and nest.loop in targets:
        yield "do-while"
    if nest.construct and last.op in (op.Return, op.ReturnValue):
        yield "early-return"
    for target in targets:
        for merge in foreign_merges(target) if target.id != usual_exit(block) and not block.is_loop_header else ():
            if merge.op == op.LoopMerge and merge.block is nest.loop and not nest.in_continue:
                exit_ = "break" if merge.args[0] == target.id else "continue"
                yield f"{exit_}-from-switch" if nest.switch or last.op == op.Switch else exit_
        if nest.switch and target in nest.switch.successors and target.id != nest.switch.insts[-2].args[0]:
            yield "fall-through"
