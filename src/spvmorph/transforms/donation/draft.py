"""The function that an add_function step spells out, before it is in any module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

from spvmorph.ir import types
from spvmorph.ir.dominance import Dominance
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.tables import INSTRUCTIONS
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import UNRESOLVED, Block, Function, Inst
from spvmorph.ir.opcodes import LINES, TERMINATORS
from spvmorph.ir.operands import MAX_ARGS, id_positions, split_operands

_FRAME = frozenset({op.Function, op.FunctionParameter, op.FunctionEnd})


class Draft:
    """Its instructions never enter a module, so one draft serves every replay of its step."""

    def __init__(self, insts: list[Inst]) -> None:
        self.insts = insts
        self.defs = {inst.id: inst for inst in insts if inst.id}
        self._unsettled = [inst for inst in insts if inst.refs is UNRESOLVED]

    @cached_property
    def is_well_framed(self) -> bool:
        """Whether the instructions are known ones, and make up one function of whole blocks."""
        insts = self.insts
        for inst in insts:
            shape = INSTRUCTIONS.get(inst.op, ())[1:3]
            if shape != (inst.type != 0, inst.id != 0) or inst.op in LINES or len(inst.args) > MAX_ARGS:
                return False
        opcodes = [inst.op for inst in insts]
        start = 1 + opcodes.count(op.FunctionParameter)
        body = opcodes[start:-1]
        return (
            opcodes[: start + 1] == [op.Function, *[op.FunctionParameter] * (start - 1), op.Label]
            and opcodes[-1] == op.FunctionEnd
            and _FRAME.isdisjoint(body)
            and [opcode in TERMINATORS for opcode in body] == [opcode == op.Label for opcode in [*body[1:], op.Label]]
        )

    def find_ids(self, module: Module) -> None:
        """Work out which operands are ids, where that hangs on an extended set or a selector's width."""
        for inst in self._unsettled:
            first = (self.defs.get(inst.args[0]) or module.defs.get(inst.args[0])) if inst.args else None
            is_wide = inst.op == op.Switch and first is not None and types.width(module, first.type) == 64
            inst.refs = _id_positions(inst.op, tuple(inst.args), 1 + is_wide, module.extended_set(inst))

    def outside_ids(self) -> list[int]:
        """The ids that it needs of the module."""
        used = [inst.args[at] for inst in self.insts for at in inst.refs] + [
            inst.type for inst in self.insts if inst.type
        ]
        return [needed for needed in dict.fromkeys(used) if needed not in self.defs]


@lru_cache(maxsize=1024)
def _id_positions(opcode: int, args: tuple[int, ...], case_words: int, extended_set: str) -> tuple[int, ...]:
    return id_positions(split_operands(opcode, args, case_words, extended_set))


def assemble(insts: Sequence[Inst]) -> Function:
    """A loose function of these very instructions, which must be well framed."""
    function = Function(insts[0])
    for inst in insts[1:-1]:
        if inst.op == op.Label:
            function.blocks.append(Block(inst.id))
        elif function.blocks:
            function.blocks[-1].insts.append(inst)
        else:
            function.params.append(inst)
    return function


def loose_dominance(entry: Block, blocks: Mapping[int, Block]) -> Dominance:
    return Dominance(entry, lambda block: [blocks[label] for label in block.successor_ids])
