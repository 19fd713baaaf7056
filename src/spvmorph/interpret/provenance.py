"""What an instruction reads and writes, and where its pointers and images come from, as the module's text shows."""

from __future__ import annotations

from spvmorph.ir.calls import possible_sources
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import ACCESS_CHAINS, ATOMICS
from spvmorph.ir.types import constant_bits, decorations_of, opcode_of, pointee

# These give a part of their first operand, or another form of it.
_DERIVING = ACCESS_CHAINS | {op.CopyObject, op.ImageTexelPointer, op.Image, op.SampledImage}
_HANDLES = (op.TypeImage, op.TypeSampledImage, op.TypeSampler)


def accesses_of(module: Module, inst: Inst) -> list[tuple[int, bool]]:
    """Each pointer or storage image that the instruction goes through, and whether it writes there."""
    opcode, args = inst.op, inst.args
    if opcode in (op.Load, op.AtomicLoad, op.ImageRead):
        return [] if opcode_of(module, inst.type) in _HANDLES else [(args[0], False)]
    if opcode in (op.Store, op.AtomicStore, op.ImageWrite):
        return [(args[0], True)]
    if opcode == op.CopyMemory or opcode in ATOMICS:
        return [(args[0], True), (args[opcode == op.CopyMemory], False)]
    if opcode == op.ExtInst and args[1] in (glsl.Modf, glsl.Frexp) and module.extended_set(inst) == "GLSL.std.450":
        return [(args[3], True)]
    return []


def is_derived(module: Module, inst: Inst) -> bool:
    return inst.op in _DERIVING or (inst.op == op.Load and opcode_of(module, inst.type) in _HANDLES)


def root_of(module: Module, value: int) -> Inst:
    """The variable, parameter or other instruction that a pointer or an image is derived from."""
    inst = module.defs[value]
    while is_derived(module, inst):
        inst = module.defs[inst.args[0]]
    return inst


def qualifiers_of(module: Module, value: int, through_choices: bool = False) -> set[int]:
    """The decorations of a pointer or image, of all that it is derived from, and of the members on the way.

    `through_choices` adds those of whatever may have been passed, selected or joined to give it.
    """
    found: set[int] = set()
    pending = [value]
    for inst in map(module.defs.__getitem__, pending):
        found.update(decorations_of(module, inst.id))
        sources = (
            inst.args[:1] if is_derived(module, inst) else possible_sources(module, inst) if through_choices else []
        )
        pending += [each for each in dict.fromkeys(sources) if each not in pending]
        if inst.op in ACCESS_CHAINS:
            outer = module.defs[pointee(module, module.defs[inst.args[0]].type)]
            for index in inst.args[1 if inst.op in (op.AccessChain, op.InBoundsAccessChain) else 2 :]:
                member = constant_bits(module, index) or 0 if outer.op == op.TypeStruct else 0
                found.update(decorations_of(module, outer.id, member))
                outer = module.defs[outer.args[member]]
    return found


def is_relaxed(module: Module, value: int) -> bool:
    """Whether a pointer or image may lead into a variable or member with RelaxedPrecision."""
    return Decoration.RelaxedPrecision in qualifiers_of(module, value, through_choices=True)
