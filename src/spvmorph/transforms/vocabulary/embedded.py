"""Instructions spelt out inside a step, as add_function and add_spec_constant_op hold them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from spvmorph.ir.operands import Operand
from spvmorph.transforms.record import Record, literal

# The numbers that SPIRV-Tools vulkan-sdk-1.4.350.1 gives each kind of operand. They move between releases,
# so they are only written, for spirv-fuzz's sake; reading trusts the grammar.
_OPERAND_TYPES = {
    "IdRef": 1, "IdMemorySemantics": 4, "IdScope": 5, "LiteralInteger": 6, "LiteralExtInstInteger": 7,
    "LiteralSpecConstantOpInteger": 8, "CaseLiteral": 9, "LiteralString": 11, "StorageClass": 17,
    "GroupOperation": 30, "ImageOperands": 35, "SelectionControl": 37, "LoopControl": 38, "FunctionControl": 39,
    "MemoryAccess": 40,
}  # fmt: skip


class EmbeddedOperand(Record):
    operand_type: int = literal(1)
    words: Sequence[int] = literal(2, "operand_data")


def embed_operands(operands: Iterable[Operand], args: Sequence[int]) -> list[EmbeddedOperand]:
    plain = _OPERAND_TYPES["LiteralInteger"]
    return [EmbeddedOperand(_OPERAND_TYPES.get(kind, plain), args[start:end]) for kind, start, end in operands]


def embedded_words(operands: Iterable[EmbeddedOperand]) -> list[int]:
    return [word for operand in operands for word in operand.words]
