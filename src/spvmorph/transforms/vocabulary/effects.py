"""What executing an instruction does, beyond giving its result."""

from __future__ import annotations

from spvmorph.ir.calls import callers_closure
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Function, Inst
from spvmorph.ir.opcodes import ACCESS_CHAINS, named, of_class
from spvmorph.ir.operands import string_words

_POINTER_CASTS = named("OpConvertPtr", "OpConvertUToPtr", "OpPtrCast", "OpGenericCast")
# Core instructions that only compute a result from their operands. Some are undefined for some operands.
PURE = frozenset(
    opcode
    for opcode in of_class("Arithmetic", "Bit", "Composite", "Conversion", "Relational_and_Logical") - _POINTER_CASTS
    if opcode <= op.CopyLogical
) | {op.Undef, op.AccessChain, op.InBoundsAccessChain, op.ArrayLength, op.PtrEqual, op.PtrNotEqual}
# Undefined behaviour, not only an undefined result, if the divisor is 0 or a signed quotient overflows.
INTEGER_DIVISIONS = frozenset({op.UDiv, op.SDiv, op.UMod, op.SRem, op.SMod})
# These read the other pixels of the quad.
DERIVATIVES = of_class("Derivative") | {
    op.ImageSampleImplicitLod, op.ImageSampleDrefImplicitLod, op.ImageSampleProjImplicitLod,
    op.ImageSampleProjDrefImplicitLod, op.ImageSparseSampleImplicitLod, op.ImageSparseSampleDrefImplicitLod,
    op.ImageQueryLod, op.ImageSampleFootprintNV,
}  # fmt: skip
# What these do hangs on which other invocations execute them at the same time.
CONVERGENT = (
    DERIVATIVES
    | of_class("Group", "Non-Uniform")
    | named("OpControlBarrier", "OpSubgroup", "OpGroup", "OpCooperativeMatrix", "OpBeginInvocation", "OpEndInvocation")
    | {op.SetMeshOutputsEXT, op.EmitMeshTasksEXT}
) - {op.GroupDecorate, op.GroupMemberDecorate}
GLSL_SET = string_words("GLSL.std.450")
# These write through their last operand.
GLSL_WRITERS = frozenset({glsl.Modf, glsl.Frexp})
GLSL_INTERPOLATIONS = frozenset({glsl.InterpolateAtCentroid, glsl.InterpolateAtSample, glsl.InterpolateAtOffset})


def glsl_instruction(module: Module, inst: Inst) -> int:
    """The instruction's number in GLSL.std.450, or 0 if it is not of that set."""
    return inst.args[1] if inst.op == op.ExtInst and module.defs[inst.args[0]].args == GLSL_SET else 0


def is_pure(module: Module, inst: Inst) -> bool:
    if inst.op in PURE:
        return True
    number = glsl_instruction(module, inst)
    return number != 0 and number not in GLSL_WRITERS and number not in GLSL_INTERPOLATIONS


def is_debug(module: Module, inst: Inst) -> bool:
    """Whether it only describes the source. Its operands are best left as they are."""
    return inst.op == op.ExtInst and "DebugInfo" in module.extended_set(inst)


def functions_executing(module: Module, opcodes: frozenset[int]) -> set[Function]:
    """The functions that hold one of these opcodes, or call one that does."""
    present = opcodes.intersection(module.by_opcode)
    holders = {inst.block.function for opcode in present for inst in module.by_opcode[opcode] if inst.block}
    return {caller for holder in holders for caller in callers_closure(holder)}


def root_of(module: Module, pointer: int) -> Inst:
    """The variable, parameter or other instruction that a pointer is derived from by chains and copies."""
    inst = module.defs[pointer]
    while inst.op in ACCESS_CHAINS or inst.op == op.CopyObject:
        inst = module.defs[inst.args[0]]
    return inst
