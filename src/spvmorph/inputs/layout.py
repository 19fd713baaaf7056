"""Where each number of a buffer lies."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spvmorph.errors import MalformedError, SpvmorphError
from spvmorph.inputs.addresses import Addresses
from spvmorph.inputs.constants import Constant, specialised_constants
from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.module import Module
from spvmorph.ir.operands import opcode_name, words_string

MAX_NESTING = 255
# The columns of `Shape.numbers`. DETAIL is a pointer's type, or for a float one of the three below.
OFFSET, KIND, SIZE, DETAIL = range(4)
PLAIN, ON_DIAGONAL, OFF_DIAGONAL = range(3)
# NumPy's letter for each kind of number, which is its code in the column KIND.
LETTERS = {"float": "f", "int": "i", "uint": "u", "pointer": "p"}


class UnrunnableError(SpvmorphError):
    """The shader reads something that we cannot give it."""


class Member(NamedTuple):
    name: str
    offset: int
    shape: Shape


class Shape(NamedTuple):
    """A type as it is laid out in memory. `kind` is a key of LETTERS, or struct, array (vectors too) or matrix.

    An array or matrix has one member, repeated `length` times. A runtime array has length 0, and adds no size.
    """

    kind: str
    size: int
    members: tuple[Member, ...] = ()
    length: int = 0
    stride: int = 0
    type: int = 0

    @property
    def runtime_array(self) -> Member | None:
        last = self.members[-1] if self.kind == "struct" and self.members else None
        return last if last and last.shape.kind == "array" and not last.shape.length else None

    @property
    def extent(self) -> int:
        """Where its last number ends, which may be before its last padding. A runtime array has none."""
        if self.kind == "struct":
            return max((each.offset + each.shape.extent for each in self.members if each.shape.extent), default=0)
        if self.members:
            return (self.length - 1) * self.stride + self.members[0].shape.extent if self.length else 0
        return self.size

    def size_with(self, runtime_length: int) -> int:
        tail = self.runtime_array
        return -(-(tail.offset + tail.shape.stride * runtime_length if tail else self.size) // 4) * 4

    def part(self, index: int) -> Member | None:
        if self.kind == "struct":
            return self.members[index] if index < len(self.members) else None
        return self.members[0]._replace(offset=index * self.stride) if index < self.length else None

    def numbers(self, runtime_length: int = 0) -> NDArray[np.int64]:
        """A row for each number, in the order of its indices."""
        if self.kind in LETTERS:
            return np.array([[0, ord(LETTERS[self.kind]), self.size, self.type]], np.int64)
        if self.kind == "struct":
            rows = [each.shape.numbers(runtime_length) + np.array([each.offset, 0, 0, 0]) for each in self.members]
            return np.concatenate([np.empty((0, 4), np.int64), *rows])
        count = self.length or runtime_length
        repeated = np.tile(self.members[0].shape.numbers(), (count, 1, 1))
        repeated[:, :, OFFSET] += np.arange(count)[:, None] * self.stride
        if self.kind == "matrix":
            repeated[:, :, DETAIL] = np.where(np.eye(*repeated.shape[:2]), ON_DIAGONAL, OFF_DIAGONAL)
        return repeated.reshape(-1, 4)


class Layouts:
    """The shapes of a module's types, under given values of its specialisation constants."""

    def __init__(self, module: Module, specialisation: Mapping[int, bytes]) -> None:
        self._module = module
        self._specialisation = specialisation
        self._padded: dict[int, tuple[int, int]] = {}
        self._structs: dict[int, Shape] = {}
        # Whether any shape so far holds an address.
        self.has_pointers = False

    @cached_property
    def constants(self) -> dict[int, Constant]:
        return specialised_constants(self._module, self._specialisation)

    @cached_property
    def addresses(self) -> Addresses:
        return Addresses(self._module)

    def count(self, constant: int) -> int:
        """The value of a constant that gives a length or a size."""
        value = types.constant_bits(self._module, constant)
        value = self.constants.get(constant) if value is None else value
        if not isinstance(value, int) or value >= 1 << 31:
            raise UnrunnableError(f"cannot work out the size that %{constant} gives")
        return value

    def shape(self, type_id: int, decorations: Mapping[int, list[int]] | None = None, depth: int = 0) -> Shape:
        """`decorations` are those of the member that holds it."""
        inst, depth, decorations = self._module.defs[type_id], _deeper(depth), decorations or {}
        if inst.op in (op.TypeInt, op.TypeFloat):
            return Shape(number_kind(self._module, type_id), inst.args[0] // 8)
        if inst.op == op.TypePointer:
            self.has_pointers = True
            return Shape("pointer", 8, type=type_id)
        if inst.op == op.TypeStruct:
            if type_id not in self._structs:
                self._structs[type_id] = self._struct(type_id, depth)
            return self._structs[type_id]
        if inst.op not in types.REPEATING:
            raise UnrunnableError(f"a buffer holds an {opcode_name(inst.op)}")
        element = self.shape(inst.args[0], decorations, depth)
        if inst.op == op.TypeVector:
            return repeat(element, inst.args[1], element.size)
        if inst.op == op.TypeMatrix:
            columns, stride = inst.args[1], decorations.get(Decoration.MatrixStride, [element.size])[0]
            if Decoration.RowMajor not in decorations:
                return repeat(element, columns, stride)._replace(kind="matrix")
            across = repeat(element._replace(stride=stride), columns, element.stride)
            return across._replace(kind="matrix", size=element.length * stride)
        return repeat(element, self.count(inst.args[1]) if inst.op == op.TypeArray else 0, self._stride(type_id))

    def pointee(self, pointer_type: int) -> Shape:
        """What an address leads to, as a block. Where the pointer may be indexed, that is a runtime array."""
        shape = self.shape(types.pointee(self._module, pointer_type))
        if shape.kind == "array" and not shape.length:
            return Shape("struct", 0, (Member("", 0, shape),))
        stride = self._stride(pointer_type) or (shape.size_with(0) if pointer_type in self.addresses.stepped else 0)
        if not shape.runtime_array and stride:
            # A stride may be shorter than what the pointer leads to, and is then of no use for indexing it.
            return Shape("struct", 0, (Member("", 0, repeat(shape, 0, stride)),)) if stride >= shape.size else shape
        return shape

    def padded_size(self, type_id: int) -> int:
        """The most bytes that a type with no explicit layout may take: those of a storage buffer's standard one."""
        return self._size_and_alignment(type_id, 0)[0]

    def _size_and_alignment(self, type_id: int, depth: int) -> tuple[int, int]:
        if type_id not in self._padded:
            inst, depth = self._module.defs[type_id], _deeper(depth)
            size = alignment = types.width(self._module, type_id) // 8 or 4
            if inst.op == op.TypeVector:
                size, alignment = size * inst.args[1], size * (inst.args[1] + inst.args[1] % 2)
            elif inst.op in types.COMPOSITES:
                size, alignment = 0, 1
                for part in inst.args if inst.op == op.TypeStruct else inst.args[:1]:
                    part_size, part_alignment = self._size_and_alignment(part, depth)
                    size, alignment = size + -size % part_alignment + part_size, max(alignment, part_alignment)
                size += -size % alignment
                if inst.op != op.TypeStruct:
                    size *= self.count(inst.args[1]) if inst.op == op.TypeArray else inst.args[1]
            self._padded[type_id] = min(size, 1 << 30), alignment
        return self._padded[type_id]

    def _stride(self, type_id: int) -> int:
        return types.decorations_of(self._module, type_id).get(Decoration.ArrayStride, [0])[0]

    def _struct(self, type_id: int, depth: int) -> Shape:
        users = self._module.users.get(type_id, ())
        names = {user.args[1]: words_string(user.args[2:]) for user in users if user.op == op.MemberName}
        members = []
        for index, member_type in enumerate(self._module.defs[type_id].args):
            decorations = types.decorations_of(self._module, type_id, index)
            shape = self.shape(member_type, decorations, depth)
            if pointer_type := self.addresses.members.get((type_id, index)):
                shape, self.has_pointers = _as_pointers(shape, pointer_type), True
            members.append(Member(names.get(index, ""), decorations.get(Decoration.Offset, [0])[0], shape))
        return Shape("struct", max((each.offset + each.shape.size for each in members), default=0), tuple(members))


def _as_pointers(shape: Shape, pointer_type: int) -> Shape:
    """An integer of 64 bits or a pair of 32, or arrays of those."""
    if not shape.members or (shape.length, shape.members[0].shape.size) == (2, 4):
        return Shape("pointer", 8, type=pointer_type)
    return shape._replace(members=(Member("", 0, _as_pointers(shape.members[0].shape, pointer_type)),))


def repeat(element: Shape, length: int, stride: int) -> Shape:
    return Shape("array", length * stride, (Member("", 0, element),), length, stride)


def number_kind(module: Module, type_id: int) -> str:
    inst = module.defs[type_id]
    return "float" if inst.op == op.TypeFloat else "int" if inst.args[1] else "uint"


def store(data: bytearray, numbers: NDArray[np.int64], values: NDArray[np.generic]) -> None:
    """Write one value for each row of `Shape.numbers`, as that row's type. Pointers are passed over."""
    memory = np.frombuffer(data, np.uint8)
    for letter, size in {*zip(numbers[:, KIND].tolist(), numbers[:, SIZE].tolist(), strict=True)}:
        if chr(letter) != LETTERS["pointer"]:
            chosen = (numbers[:, KIND] == letter) & (numbers[:, SIZE] == size)
            packed = values[chosen].astype(f"<{chr(letter)}{size}").view(np.uint8).reshape(-1, size)
            memory[numbers[chosen, OFFSET, None] + np.arange(size)] = packed


def _deeper(depth: int) -> int:
    if depth >= MAX_NESTING:
        raise MalformedError(f"a type or constant is nested past the limit of {MAX_NESTING} levels")
    return depth + 1
