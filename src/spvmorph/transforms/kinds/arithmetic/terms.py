"""Integer and boolean values with operators that write code, so that an identity reads as its formula."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.transforms.vocabulary.emitter import ConstantEmitter, Emitter

_LOGICAL = {op.BitwiseAnd: op.LogicalAnd, op.BitwiseOr: op.LogicalOr, op.BitwiseXor: op.LogicalNotEqual}


class Term:
    """A scalar or vector. A plain number as an operand stands for a constant of the same type."""

    def __init__(self, code: Emitter, value: int) -> None:
        self.code = code
        self.id = value
        self.type = code.state.defs[value].type
        self.lanes = types.lane_count(code.module, self.type)
        # 0 for booleans.
        self.width = types.width(code.module, self.type)

    @property
    def lowest(self) -> int:
        """The bits of the least signed value; the greatest is one less."""
        return 1 << self.width - 1

    def integer_type(self, width: int, signed: bool, lanes: int = 0) -> int:
        return self.code.vector_type(self.code.type(op.TypeInt, width, int(signed)), lanes or self.lanes)

    def constant(self, *lanes: int) -> Term:
        return Term(self.code, self.code.numbers(self.type, lanes))

    def _ids(self, operands: Sequence[Term | int]) -> list[int]:
        return [self.id, *[(one if isinstance(one, Term) else self.constant(one)).id for one in operands]]

    def apply(self, opcode: int, *operands: Term | int, giving: int = 0) -> Term:
        """The operation on this and the operands. Its result has this type, unless `giving` is another."""
        return Term(self.code, self.code.emit(opcode, giving or self.type, *self._ids(operands)))

    def glsl(self, number: int, *operands: Term | int, giving: int = 0) -> Term:
        return Term(self.code, self.code.glsl(number, giving or self.type, *self._ids(operands)))

    def compare(self, opcode: int, other: Term | int) -> Term:
        return self.apply(opcode, other, giving=self.code.vector_type(self.code.type(op.TypeBool), self.lanes))

    def select(self, if_true: Term, if_false: Term | int) -> Term:
        other = if_false if isinstance(if_false, Term) else if_true.constant(if_false)
        return self.apply(op.Select, if_true, other, giving=if_true.type)

    def halves(self, opcode: int, other: Term | int) -> tuple[Term, Term]:
        """Both results of an operation with a carry or a high half. This must be unsigned."""
        pair = self.apply(opcode, other, giving=self.code.type(op.TypeStruct, self.type, self.type))
        low, high = (Term(self.code, self.code.emit(op.CompositeExtract, self.type, pair.id, at)) for at in (0, 1))
        return low, high

    def cast(self, type_id: int) -> Term:
        """The same bits. OpSpecConstantOp has no OpBitcast, but there an addition may change the signedness."""
        if type_id == self.type:
            return self
        if isinstance(self.code, ConstantEmitter):
            return self.apply(op.IAdd, 0, giving=type_id)
        return self.apply(op.Bitcast, giving=type_id)

    @property
    def unsigned(self) -> Term:
        return self.cast(self.integer_type(self.width, False))

    def resized(self, width: int, signed: bool) -> Term:
        return self.apply(op.SConvert if signed else op.UConvert, giving=self.integer_type(width, signed))

    def shifted_right(self, amount: Term | int, signed: bool = False) -> Term:
        return self.apply(op.ShiftRightArithmetic if signed else op.ShiftRightLogical, amount)

    def _bitwise(self, opcode: int, other: Term | int) -> Term:
        return self.apply(opcode if self.width else _LOGICAL[opcode], other)

    def __add__(self, other: Term | int) -> Term:
        return self.apply(op.IAdd, other)

    def __sub__(self, other: Term | int) -> Term:
        return self.apply(op.ISub, other)

    def __mul__(self, other: Term | int) -> Term:
        return self.apply(op.IMul, other)

    def __lshift__(self, other: Term | int) -> Term:
        return self.apply(op.ShiftLeftLogical, other)

    def __and__(self, other: Term | int) -> Term:
        return self._bitwise(op.BitwiseAnd, other)

    def __or__(self, other: Term | int) -> Term:
        return self._bitwise(op.BitwiseOr, other)

    def __xor__(self, other: Term | int) -> Term:
        return self._bitwise(op.BitwiseXor, other)

    def __neg__(self) -> Term:
        return self.apply(op.SNegate)

    def __invert__(self) -> Term:
        return self.apply(op.Not if self.width else op.LogicalNot)
