"""Adding straight-line code to a module."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Block, Function, Inst


class Writer:
    def __init__(self, module: Module) -> None:
        self.module = module
        self._body: list[Inst] = []

    def fresh(self) -> int:
        self.module.bound += 1
        return self.module.bound - 1

    def note(self, opcode: int, *args: int) -> None:
        """A module-level instruction with no result."""
        self.module.declare(Inst(opcode, 0, 0, [*args]))

    def new(self, opcode: int, type_id: int, *args: int) -> int:
        return self.module.declare(Inst(opcode, type_id, self.fresh(), [*args])).id

    def declared(self, opcode: int, type_id: int, *args: int) -> int:
        return self.module.find(opcode, type_id, *args) or self.new(opcode, type_id, *args)

    def type(self, kind: str, lanes: int = 1) -> int:
        scalar = (
            self.declared(op.TypeFloat, 0, 32)
            if kind == "float"
            else self.declared(op.TypeInt, 0, 32, int(kind == "int"))
        )
        return scalar if lanes == 1 else self.declared(op.TypeVector, 0, scalar, lanes)

    def pointer(self, storage_class: int, pointee: int) -> int:
        return self.declared(op.TypePointer, 0, storage_class, pointee)

    def constant(self, kind: str, value: float) -> int:
        (word,) = struct.unpack("<I", struct.pack({"float": "<f", "int": "<i", "uint": "<I"}[kind], value))
        return self.declared(op.Constant, self.type(kind), word)

    def variable(self, storage_class: int, pointee: int, *decorations: Sequence[int]) -> int:
        variable = self.new(op.Variable, self.pointer(storage_class, pointee), storage_class)
        for decoration in decorations:
            self.note(op.Decorate, variable, *decoration)
        return variable

    def built_in(self, storage_class: int, pointee: int, which: int) -> int:
        return self.variable(storage_class, pointee, (Decoration.BuiltIn, which))

    def value(self, opcode: int, type_id: int, *args: int) -> int:
        self._body.append(Inst(opcode, type_id, self.fresh(), [*args]))
        return self._body[-1].id

    def do(self, opcode: int, *args: int) -> None:
        self._body.append(Inst(opcode, 0, 0, [*args]))

    def part(self, variable: int, type_id: int, indices: Iterable[int]) -> int:
        """A pointer into a variable."""
        storage_class = self.module.defs[variable].args[0]
        return self.value(op.AccessChain, self.pointer(storage_class, type_id), variable, *indices)

    def lanes(self, value: int, kind: str, count: int) -> list[int]:
        return (
            [value]
            if count == 1
            else [self.value(op.CompositeExtract, self.type(kind), value, at) for at in range(count)]
        )

    def vector(self, kind: str, lanes: Sequence[int]) -> int:
        return lanes[0] if len(lanes) == 1 else self.value(op.CompositeConstruct, self.type(kind, len(lanes)), *lanes)

    def function(self) -> int:
        """End the code so far, as a function that takes and returns nothing."""
        void = self.declared(op.TypeVoid, 0)
        head = Inst(op.Function, void, self.fresh(), [0, self.declared(op.TypeFunction, 0, void)])
        self.do(op.Return)
        return self.module.add_function(Function(head, (), [Block(self.fresh(), self._body)])).id
