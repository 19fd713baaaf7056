"""Editing a module by calls to small helper functions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Block, Function, Inst
from spvmorph.ir.operands import string_words


class Rewriter:
    def __init__(self, module: Module, entry: Inst) -> None:
        self.module = module
        self.entry = entry
        # The shader's own code, which alone is rewritten.
        self.functions = list(module.functions)
        self.own = [inst for function in self.functions for block in function.blocks for inst in block.insts]
        self._helpers: dict[Hashable, int] = {}
        self._blocks = [Block(0)]

    def fresh(self) -> int:
        self.module.bound += 1
        return self.module.bound - 1

    def declared(self, opcode: int, type_id: int, *args: int) -> int:
        found = self.module.find(opcode, type_id, *args)
        return found or self.module.declare(Inst(opcode, type_id, self.fresh(), [*args])).id

    def require(self, *capabilities: int) -> None:
        for capability in {*capabilities} - {each.args[0] for each in self.module.by_opcode[op.Capability]}:
            self.module.declare(Inst(op.Capability, 0, 0, [capability]))

    @property
    def uint(self) -> int:
        return self.declared(op.TypeInt, 0, 32, 0)

    @property
    def boolean(self) -> int:
        return self.declared(op.TypeBool, 0)

    def shaped(self, scalar_type: int, like: int) -> int:
        """The scalar type, with as many lanes as the other type has."""
        lanes = types.lane_count(self.module, like)
        return scalar_type if lanes == 1 else self.declared(op.TypeVector, 0, scalar_type, lanes)

    def constant(self, type_id: int, value: float) -> int:
        lane = types.lane_type(self.module, type_id)
        is_float = types.opcode_of(self.module, lane) == op.TypeFloat
        bits = types.float_bits(value, types.width(self.module, lane)) if is_float else int(value)
        scalar = self.declared(op.Constant, lane, *types.literal_words(self.module, lane, bits))
        lanes = types.lane_count(self.module, type_id)
        return scalar if lanes == 1 else self.declared(op.ConstantComposite, type_id, *[scalar] * lanes)

    def emit(self, opcode: int, type_id: int, *args: int) -> int:
        """Add an instruction to the code under way. With no type, it has no result."""
        self._blocks[-1].insts.append(Inst(opcode, type_id, self.fresh() if type_id else 0, [*args]))
        return self._blocks[-1].insts[-1].id

    def glsl(self, number: int, type_id: int, *args: int) -> int:
        name = string_words("GLSL.std.450")
        imports = [each for each in self.module.by_opcode[op.ExtInstImport] if each.args == name]
        imported = imports[0] if imports else self.module.declare(Inst(op.ExtInstImport, 0, self.fresh(), name))
        return self.emit(op.ExtInst, type_id, imported.id, number, *args)

    def begin_block(self, label: int) -> None:
        self._blocks.append(Block(label))

    def helper(self, key: Hashable, result: int, parameters: Sequence[int], body: Callable[..., int]) -> int:
        """The function of that key, made at first use. `body` takes its parameters, and gives its result or 0."""
        if key not in self._helpers:
            outer, self._blocks = self._blocks, [Block(self.fresh())]
            params = [Inst(op.FunctionParameter, type_id, self.fresh(), []) for type_id in parameters]
            value = body(*[param.id for param in params])
            self.emit(*((op.ReturnValue, 0, value) if value else (op.Return, 0)))
            head = Inst(op.Function, result, self.fresh(), [0, self.declared(op.TypeFunction, 0, result, *parameters)])
            self._helpers[key] = self.module.add_function(Function(head, params, self._blocks)).id
            self._blocks = outer
        return self._helpers[key]

    def place_before(self, site: Inst) -> None:
        """Put the code so far there, or as near as phis, variables and merge instructions allow."""
        insts, block = self._blocks[-1].insts, site.home
        self._blocks[-1] = Block(0)
        first = next(at for at, inst in enumerate(block.insts) if inst.op not in (op.Phi, op.Variable))
        last = len(block.insts) - (2 if block.merge else 1)
        self.module.insert(block, min(max(block.insts.index(site), first), last), *insts)

    def change_result(self, inst: Inst, change: Callable[[int], int]) -> None:
        """Its users get what `change` makes of its result."""
        old = inst.id
        self.module.renumber(inst, self.fresh())
        value = change(inst.id)
        self._blocks[-1].insts.append(Inst(op.CopyObject, inst.type, old, [value]))
        self.place_before(inst.home.insts[inst.home.insts.index(inst) + 1])

    def change_operand(self, inst: Inst, position: int, change: Callable[[int], int]) -> None:
        value = change(inst.args[position])
        self.place_before(inst)
        self.module.set_arg(inst, position, value)

    def add_variable(self, storage_class: int, initialiser: int) -> int:
        pointer = self.declared(op.TypePointer, 0, storage_class, self.module.defs[initialiser].type)
        variable = self.module.declare(Inst(op.Variable, pointer, self.fresh(), [storage_class, initialiser])).id
        for entry in self.module.by_opcode[op.EntryPoint] if self.module.version >= 0x10400 else ():
            self.module.rewrite(entry, op.EntryPoint, [*entry.args, variable])
        return variable
