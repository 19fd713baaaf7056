"""The features of a module: short names for what it holds. The most telling of a reduced module are its trigger."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from spvmorph.ir import types
from spvmorph.ir.binary import parsed
from spvmorph.ir.constructs import foreign_merges, loop_continuing_at, nest_of, usual_exit
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.grammar.enums import BuiltIn, Decoration, StorageClass
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Block, Inst
from spvmorph.ir.opcodes import NAMES, PLAIN_CHAINS, TEXT_AT
from spvmorph.ir.operands import PLAIN_TEXT, opcode_name
from spvmorph.ir.text import enumerant_name
from spvmorph.transforms.vocabulary.effects import glsl_instruction

# Any module has these, so they say nothing of its bug.
_FRAMEWORK = re.compile(
    r"Op(Capability|Extension|ExtInstImport|MemoryModel|EntryPoint|ExecutionMode|Function|FunctionEnd|Label|Branch"
    r"|BranchConditional|SelectionMerge|Return|Variable|Load|Store|AccessChain|Constant(True|False|Composite)?"
    r"|Type(Void|Bool|Int|Float|Vector|Struct|Pointer|Function|RuntimeArray))"
    r"|Block|BufferBlock|Offset|ArrayStride|MatrixStride|ColMajor|Binding|DescriptorSet|Location|Flat|SpecId"
)
# From the least telling on. Whatever is in none of them is rarer still.
_RANKS = [
    re.compile(pattern)
    for pattern in (
        # These often stay only to carry a value to an output.
        r"Op(Bitcast|Convert[SU]ToF|ConvertFTo[SU]|Composite(Construct|Extract)|Select|Undef|ConstantNull|TypeArray"
        r"|[IF]Add|(I|S|U|FOrd)((Not)?Equal|(Less|Greater)Than(Equal)?)|SpecConstant(True|False|Composite)?"
        r"|FunctionParameter|ReturnValue)|selection|BuiltIn\..*",
        # Most shaders have these.
        r"Op(Phi|FunctionCall|Unreachable|[IF](Sub|Mul)|Logical\w+|Bitwise\w+|Shift\w+|[SUF]Convert|VectorShuffle"
        r"|Type(Matrix|Image|Sampler|SampledImage)|SpecConstantOp|Switch|LoopMerge)|(int|float)\d+|Private|Workgroup"
        r"|break|continue|early-return|nested-loops|do-while",
        # Most variants have these.
        r"Op(Not|[SF]Negate|CopyObject|CompositeInsert|[SUF]Div|[SU]Mod|Any|All|VectorTimesScalar|Name|ControlBarrier)"
        r"|long-continue-construct",
        # A rare shape of control flow may be there by chance, since it is hard to cut.
        r"(branch|loop-header)-with-equal-arms|(break|continue)-from-switch|fall-through|call-in-continue-construct",
    )
]
# The first rank that says anything; and the first that is rare enough to name a bug by itself.
EVERYDAY, RARE = 1, 3
COMMON_SHAPES = frozenset({
    "OpLoopMerge", "OpPhi", "selection", "break", "continue", "early-return", "nested-loops", "do-while",
    "long-continue-construct",
})  # fmt: skip
# Compilers handle the members of each set with one piece of code.
_KIN = {
    r"GLSL\.[SU](Min|Max|Clamp)": "GLSL.IntegerMinMax",
    r"GLSL\.[FN](Min|Max|Clamp)": "GLSL.FloatMinMax",
    r"OpAtomic[SU](Min|Max)": "OpAtomicMinMax",
    r"Op[SU]MulExtended": "OpMulExtended",
}
# The signedness that each conversion reads its operand with, whatever the type says.
_READS_AS_SIGNED = {op.ConvertSToF: 1, op.SConvert: 1, op.ConvertUToF: 0, op.UConvert: 0}


@lru_cache(maxsize=8)
def count_features(binary: bytes) -> Counter[str]:
    module = parsed(binary)
    found = Counter(feature for inst in module.instructions() for feature in instruction_features(module, inst))
    found.update(feature for block in module.blocks.values() for feature in control_features(block))
    return found


def gained_features(binary: bytes, before: bytes) -> frozenset[str]:
    """Those that the module has more of than another."""
    return frozenset(count_features(binary) - count_features(before))


def trigger_of(features: Iterable[str]) -> tuple[str, ...]:
    """The most telling of them."""
    top = top_rank(features := [*features])
    return tuple(sorted(each for each in features if rank_of(each) == top))


def top_rank(features: Iterable[str]) -> int:
    return max(map(rank_of, features), default=-1)


@cache
def rank_of(feature: str) -> int:
    return next((at for at, pattern in enumerate(_RANKS) if pattern.fullmatch(feature)), len(_RANKS))


@cache
def feature_named(name: str) -> str:
    """Empty for a name that is no feature."""
    return (
        ""
        if _FRAMEWORK.fullmatch(name)
        else next((kin for each, kin in _KIN.items() if re.fullmatch(each, name)), name)
    )


def name_of(module: Module, inst: Inst) -> str:
    """Its opcode; or which extended instruction or decoration it is."""
    if inst.op == op.ExtInst and (number := glsl_instruction(module, inst)):
        return f"GLSL.{_enumerant(glsl, number)}"
    if inst.op in (op.Decorate, op.MemberDecorate):
        decoration, *words = inst.args[1 + (inst.op == op.MemberDecorate) :]
        is_built_in = decoration == Decoration.BuiltIn
        return f"BuiltIn.{_enumerant(BuiltIn, words[0])}" if is_built_in else _enumerant(Decoration, decoration)
    return opcode_name(op.Name if inst.op in NAMES else inst.op)


_enumerant = cache(enumerant_name)


def instruction_features(module: Module, inst: Inst) -> Iterator[str]:
    opcode, args, feature = inst.op, inst.args, feature_named(name_of(module, inst))
    if feature:
        yield feature
    # The reducer leaves a name as it was only if its words matter.
    if opcode in NAMES and args[TEXT_AT[opcode] :] != PLAIN_TEXT:
        yield "particular-name"
    if inst.prefix:
        yield "OpLine"
    if opcode in (op.TypeInt, op.TypeFloat) and args[0] != 32:
        yield f"{'int' if opcode == op.TypeInt else 'float'}{args[0]}"
    elif opcode == op.Variable and args[0] in (StorageClass.Workgroup, StorageClass.Private):
        yield _enumerant(StorageClass, args[0])
    elif opcode == op.SpecConstantOp:
        yield from filter(None, [feature_named(opcode_name(opcode := args[0]))])
        if any(module.defs[each].op == op.Undef for each in inst.used_ids):
            yield "undefined-spec-operand"
        elif types.lane_count(module, inst.type) > 1 and types.lane_opcode(module, inst.type) == op.TypeBool:
            yield "spec-operation-on-boolean-vector"
        args = args[1:]
    elif opcode in (op.CopyObject, op.Phi, op.Select) and types.pointee(module, inst.type):
        yield "copied-pointer"
    elif (
        opcode == op.Bitcast
        and len({types.lane_count(module, each) for each in (inst.type, types.type_of(module, args[0]))}) > 1
    ):
        yield "bitcast-across-lanes"
    # The reducer tries 32 bits, so another width that stays is likely to matter.
    elif (opcode in PLAIN_CHAINS or opcode == op.Switch or (feature and rank_of(feature) > RARE)) and any(
        types.width(module, types.type_of(module, each)) not in (0, 32) for each in inst.used_ids
    ):
        yield f"{feature or 'OpAccessChain'}:odd-width"
    if opcode in _READS_AS_SIGNED and (
        module.defs[types.lane_type(module, types.type_of(module, args[0]))].args[1] != _READS_AS_SIGNED[opcode]
    ):
        yield f"{opcode_name(opcode)}:other-sign"


def control_features(block: Block) -> Iterator[str]:
    last, nest, targets = block.terminator, nest_of(block), block.successors
    has_equal_arms = last.op == op.BranchConditional and len(targets) == 1
    shapes = {
        "branch-with-equal-arms": has_equal_arms and not block.is_loop_header,
        "loop-header-with-equal-arms": has_equal_arms and block.is_loop_header,
        "selection": block.merge and not block.is_loop_header and last.op != op.Switch,
        "nested-loops": block.is_loop_header and nest.loop,
        "long-continue-construct": nest.in_continue and not loop_continuing_at(block),
        "call-in-continue-construct": nest.in_continue and any(inst.op == op.FunctionCall for inst in block.insts),
        "do-while": nest.in_continue and len(targets) > 1 and nest.loop in targets,
        "early-return": nest.construct and last.op in (op.Return, op.ReturnValue),
    }
    yield from (shape for shape, is_there in shapes.items() if is_there)
    for target in targets:
        is_early = target.id != usual_exit(block) and not (block.is_loop_header or nest.in_continue)
        for merge in foreign_merges(target) if is_early else ():
            if merge.block is nest.loop:
                jump = "break" if merge.args[0] == target.id else "continue"
                yield f"{jump}-from-switch" if nest.switch else jump
        if nest.switch and target in nest.switch.successors and target.id != nest.switch.insts[-2].args[0]:
            yield "fall-through"
