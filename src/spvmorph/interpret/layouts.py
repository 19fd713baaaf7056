"""Types, as the places of their scalars: counted in cells for values and variables, and in bytes for buffers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from spvmorph.interpret.results import UnsupportedError
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.operands import opcode_name
from spvmorph.ir.types import REPEATING, decorations_of

# A NumPy scalar class.
Number = Any

MAX_SCALARS = 1 << 20
SIGNED: dict[int, Number] = {8: np.int8, 16: np.int16, 32: np.int32, 64: np.int64}
UNSIGNED: dict[int, Number] = {8: np.uint8, 16: np.uint16, 32: np.uint32, 64: np.uint64}
FLOATS: dict[int, Number] = {16: np.float16, 32: np.float32, 64: np.float64}
WIDTH: dict[Number, int] = {number: bits for table in (SIGNED, UNSIGNED, FLOATS) for bits, number in table.items()}
IS_FLOAT = frozenset(FLOATS.values())
# Images and samplers are numbers too: their places in the job's lists.
HANDLE = np.int32


class Layout:
    """A scalar or pointer has no `parts`. A struct has `offsets`. All else repeats one part, `stride` apart."""

    def __init__(
        self,
        inst: Inst,
        number: Number = None,
        parts: Sequence[Layout] = (),
        offsets: Sequence[int] | None = None,
        count: int = 0,
        stride: int = 0,
    ) -> None:
        self.inst = inst
        # The class of its scalars, if they are all alike.
        self.number = number
        self.parts = parts
        self.offsets = offsets
        # 0 for a runtime array.
        self.count = count
        self.stride = stride
        self.is_composite = bool(parts) or offsets is not None
        # How many scalars it holds.
        self.size: int = (count if offsets is None else 1) * sum([part.size for part in parts]) + (
            not self.is_composite
        )

    def part(self, index: int) -> tuple[int, Layout]:
        """Where a part starts, and what it is."""
        if self.offsets is None:
            return index * self.stride, self.parts[0]
        return self.offsets[index], self.parts[index]

    def locate(self, indices: Sequence[int]) -> tuple[int, Layout]:
        offset, layout = 0, self
        for index in indices:
            start, layout = layout.part(index)
            offset += start
        return offset, layout

    @cached_property
    def extent(self) -> int:
        """For a layout in bytes: where its last scalar ends, not counting a runtime array."""
        if not self.is_composite:
            return WIDTH.get(self.number, 64) // 8
        ends = range(self.count) if self.offsets is not None else range(self.count)[-1:]
        return max([start + part.extent for start, part in map(self.part, ends) if part.size], default=0)

    @cached_property
    def leaves(self) -> list[tuple[int, Layout]]:
        """Each scalar and its offset, in the order of a value."""
        if self.size > MAX_SCALARS:
            raise UnsupportedError(f"the type %{self.inst.id} holds more than the limit of {MAX_SCALARS} scalars")
        leaves, pending = [], [(0, self)]
        while pending:
            offset, layout = pending.pop()
            if not layout.is_composite:
                leaves.append((offset, layout))
            elif layout.size:
                parts = map(layout.part, reversed(range(layout.count)))
                pending += [(offset + start, part) for start, part in parts]
        return leaves


def value_layout(inst: Inst, known: dict[int, Layout], array_length: int) -> Layout:
    """The layout in cells of a type, given those of the types before it."""
    opcode, args = inst.op, inst.args
    if opcode in (op.TypePointer, op.TypeUntypedPointerKHR, op.TypeVoid, op.TypeFunction):
        return Layout(inst)
    if opcode == op.TypeBool:
        return Layout(inst, np.bool_)
    if opcode == op.TypeInt and args[0] in SIGNED:
        return Layout(inst, (SIGNED if args[1] else UNSIGNED)[args[0]])
    if opcode == op.TypeFloat and len(args) == 1:
        return Layout(inst, FLOATS[args[0]])
    if opcode in (op.TypeImage, op.TypeSampler):
        return Layout(inst, HANDLE)
    if opcode == op.TypeSampledImage:
        return Layout(inst, HANDLE, [Layout(inst, HANDLE)], count=2, stride=1)
    if opcode in REPEATING or opcode == op.TypeCooperativeMatrixKHR:
        element = known[args[0]]
        count = args[1] if opcode in (op.TypeVector, op.TypeMatrix) else array_length
        return Layout(inst, element.number, [element], count=count, stride=element.size)
    if opcode == op.TypeStruct:
        parts, offsets = [known[member] for member in args], [0]
        for part in parts:
            offsets.append(offsets[-1] + part.size)
        return Layout(inst, None, parts, offsets, len(parts))
    raise UnsupportedError(f"{opcode_name(opcode)} is not supported")


class BufferLayouts:
    """Layouts in bytes, as decorations give them."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._structs: dict[Layout, Layout] = {}

    def of(self, plain: Layout, member: dict[int, list[int]] | None = None) -> Layout:
        """`member` has the decorations of the struct member that holds it."""
        inst, member = plain.inst, member or {}
        if not plain.is_composite:
            return plain
        if inst.op == op.TypeStruct:
            if plain not in self._structs:
                members = [decorations_of(self._module, inst.id, index) for index in range(plain.count)]
                parts = [self.of(part, each) for part, each in zip(plain.parts, members, strict=True)]
                offsets = [_demand(each, Decoration.Offset, inst) for each in members]
                self._structs[plain] = Layout(inst, None, parts, offsets, plain.count)
            return self._structs[plain]
        element = self.of(plain.parts[0], member)
        if inst.op == op.TypeVector:
            stride = WIDTH[plain.number] // 8
        elif inst.op == op.TypeMatrix:
            stride = _demand(member, Decoration.MatrixStride, inst)
            if Decoration.RowMajor in member:
                column = Layout(element.inst, plain.number, element.parts, count=element.count, stride=stride)
                element, stride = column, element.stride
        else:
            stride = _demand(decorations_of(self._module, inst.id), Decoration.ArrayStride, inst)
        return Layout(inst, plain.number, [element], count=plain.count, stride=stride)


def _demand(decorations: dict[int, list[int]], decoration: int, type_inst: Inst) -> int:
    if decoration not in decorations:
        raise UnsupportedError(f"the type %{type_inst.id} is in a buffer and has no explicit layout")
    return decorations[decoration][0]
