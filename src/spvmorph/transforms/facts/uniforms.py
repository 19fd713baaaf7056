"""Uniforms whose values are known."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration, StorageClass
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.record import Record, literal

# The exponent bits of a float's last word, by its width.
_EXPONENTS = {16: 0x7C00, 32: 0x7F800000, 64: 0x7FF00000}


class UniformElement(Record):
    """One number in a uniform buffer."""

    descriptor_set: int = literal(1)
    binding: int = literal(2)
    index: Sequence[int] = literal(3)


class KnownUniform(NamedTuple):
    element: UniformElement
    variable: int
    type: int
    words: tuple[int, ...]
    # Whether a device may read it at a lower precision.
    relaxed: bool


def resolve_uniform(module: Module, element: UniformElement, words: Sequence[int]) -> KnownUniform | None:
    """None unless one variable alone is bound there, and the element is an integer or finite float of that size."""
    bound = [
        variable
        for variable in module.by_opcode[op.Variable]
        if variable.args[0] == StorageClass.Uniform
        and (decorations := types.decorations_of(module, variable.id))
        and decorations.get(Decoration.DescriptorSet) == [element.descriptor_set]
        and decorations.get(Decoration.Binding) == [element.binding]
    ]
    if len(bound) != 1:
        return None
    number = module.defs.get(types.part_type(module, types.pointee(module, bound[0].type), element.index))
    if number is None or number.op not in (op.TypeInt, op.TypeFloat) or len(words) != (number.args[0] + 31) // 32:
        return None
    exponent = _EXPONENTS.get(number.args[0], 0)
    if number.op == op.TypeFloat and words[-1] & exponent == exponent:
        return None
    return KnownUniform(element, bound[0].id, number.id, tuple(words), _is_relaxed(module, bound[0], element.index))


def _is_relaxed(module: Module, variable: Inst, indices: Sequence[int]) -> bool:
    found, outer = types.decorations_of(module, variable.id), types.pointee(module, variable.type)
    for index in indices:
        found |= types.decorations_of(module, outer, index)
        outer = types.part_type(module, outer, [index])
    return Decoration.RelaxedPrecision in found
