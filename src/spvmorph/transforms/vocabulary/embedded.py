"""Instructions spelt out inside a step, as add_function and add_spec_constant_op hold them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from spvmorph.ir.nodes import UNRESOLVED, Inst
from spvmorph.ir.operands import Operand, split_operands
from spvmorph.transforms.record import Record, literal, ref, spare

# The numbers that SPIRV-Tools vulkan-sdk-1.4.350.1 gives each kind of operand. They move between releases,
# so they are only written, for spirv-fuzz's sake; reading trusts the grammar.
_OPERAND_TYPES = {
    "IdRef": 1, "IdMemorySemantics": 4, "IdScope": 5, "LiteralInteger": 6, "LiteralExtInstInteger": 7,
    "LiteralSpecConstantOpInteger": 8, "CaseLiteral": 9, "LiteralString": 11, "StorageClass": 17,
    "GroupOperation": 30, "ImageOperands": 35, "SelectionControl": 37, "LoopControl": 38, "FunctionControl": 39,
    "MemoryAccess": 40,
}  # fmt: skip
_ID, _LITERAL = _OPERAND_TYPES["IdRef"], _OPERAND_TYPES["LiteralInteger"]


class EmbeddedOperand(Record):
    operand_type: int = literal(1)
    words: Sequence[int] = literal(2, "operand_data")


class EmbeddedInstruction(Record):
    opcode: int = literal(1)
    type_id: int = ref(2, "result_type_id")
    result_id: int = spare(3)
    operands: Sequence[EmbeddedOperand] = ref(4, "input_operand")

    @staticmethod
    def of(inst: Inst) -> EmbeddedInstruction:
        """A switch is taken to have a 32-bit selector."""
        if inst.refs is not UNRESOLVED and len(inst.refs) == len(inst.args):
            operands = [EmbeddedOperand(_ID, [word]) for word in inst.args]
        else:
            operands = embed_operands(split_operands(inst.op, inst.args), inst.args)
        return EmbeddedInstruction(inst.op, inst.type, inst.id, operands)

    def unpacked(self) -> Inst:
        return Inst(self.opcode, self.type_id, self.result_id, embedded_words(self.operands))


def embed_operands(operands: Iterable[Operand], args: Sequence[int]) -> list[EmbeddedOperand]:
    return [EmbeddedOperand(_OPERAND_TYPES.get(kind, _LITERAL), args[start:end]) for kind, start, end in operands]


def embedded_words(operands: Iterable[EmbeddedOperand]) -> list[int]:
    return [word for operand in operands for word in operand.words]
