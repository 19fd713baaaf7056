"""Floats, vectors and matrices with operators that write code, so that an identity reads as its formula."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.transforms.vocabulary.emitter import Emitter


class Real:
    """A plain number as an operand stands for a constant of this type, and a tuple for a vector of them."""

    def __init__(self, code: Emitter, value: int) -> None:
        self.code = code
        self.id = value
        self.type = self.scalar_type = code.state.defs[value].type
        while code.state.defs[self.scalar_type].op in (op.TypeVector, op.TypeMatrix):
            self.scalar_type = code.state.defs[self.scalar_type].args[0]

    def type_of(self, rows: int, columns: int = 1) -> int:
        column = self.code.vector_type(self.scalar_type, rows)
        return column if columns == 1 else self.code.type(op.TypeMatrix, column, columns)

    def constant(self, *numbers: float, giving: int = 0) -> Real:
        """A vector of zeros is an OpConstantNull, which folders must tell from any other constant."""
        type_id = giving or self.type_of(len(numbers))
        if len(numbers) > 1 and not any(numbers):
            return Real(self.code, self.code.null(type_id))
        width = types.width(self.code.module, self.scalar_type)
        return Real(self.code, self.code.numbers(type_id, [types.float_bits(number, width) for number in numbers]))

    def of(self, operand: Operand) -> Real:
        if isinstance(operand, Real):
            return operand
        return self.constant(*operand) if isinstance(operand, tuple) else self.constant(operand, giving=self.type)

    def apply(self, opcode: int, *operands: Operand, giving: int = 0) -> Real:
        ids = [self.of(operand).id for operand in operands]
        return Real(self.code, self.code.emit(opcode, giving or self.type, self.id, *ids))

    def glsl(self, number: int, *operands: Operand, giving: int = 0) -> Real:
        ids = [self.of(operand).id for operand in operands]
        return Real(self.code, self.code.glsl(number, giving or self.type, self.id, *ids))

    def vector(self, *parts: Operand) -> Real:
        return self._composite(self.type_of(len(parts)), parts)

    def matrix(self, *columns: Real | tuple[float, ...]) -> Real:
        rows = types.lane_count(self.code.module, self.of(columns[0]).type)
        return self._composite(self.type_of(rows, len(columns)), columns)

    def _composite(self, type_id: int, parts: tuple[Operand, ...]) -> Real:
        ids = [self.of(part).id for part in parts]
        if any(isinstance(part, Real) for part in parts):
            return Real(self.code, self.code.emit(op.CompositeConstruct, type_id, *ids))
        return Real(self.code, self.code.constant(op.ConstantComposite, type_id, *ids))

    def part(self, *indices: int) -> Real:
        type_id = types.part_type(self.code.module, self.type, indices)
        return Real(self.code, self.code.emit(op.CompositeExtract, type_id, self.id, *indices))

    def test(self, opcode: int, *operands: Operand) -> Real:
        """A boolean, which is good only to `choose` by."""
        return self.apply(opcode, *operands, giving=self.code.type(op.TypeBool))

    def choose(self, if_true: Real, if_false: Real) -> Real:
        return self.apply(op.Select, if_true, if_false, giving=if_true.type)

    def __add__(self, other: Operand) -> Real:
        return self.apply(op.FAdd, other)

    def __sub__(self, other: Operand) -> Real:
        return self.apply(op.FSub, other)

    def __mul__(self, other: Operand) -> Real:
        return self.apply(op.FMul, other)

    def __truediv__(self, other: Operand) -> Real:
        return self.apply(op.FDiv, other)

    def __neg__(self) -> Real:
        return self.apply(op.FNegate)


Operand = Real | float | tuple[float, ...]
