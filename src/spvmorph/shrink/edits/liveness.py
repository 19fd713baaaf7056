"""Which instructions a module's entry points need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from spvmorph.ir.constructs import structural_successors
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.module import GLOBALS, Module
from spvmorph.ir.nodes import Block, Inst
from spvmorph.ir.opcodes import MERGES, REMARKS, TERMINATORS, of_class
from spvmorph.transforms.vocabulary.effects import is_pure, root_of

_READS = (
    of_class("Derivative", "Image") - {op.ImageWrite}
    | {op.Load, op.Phi, op.Variable, op.ImageTexelPointer, op.PtrAccessChain, op.ConvertUToPtr, op.ConvertPtrToU}
)  # fmt: skip
WRITES = (op.Store, op.CopyMemory)
_UNSHARED = (StorageClass.Function, StorageClass.Private)


def has_effect(module: Module, inst: Inst) -> bool:
    """Whether an instruction in a block does more than give its result."""
    return inst.op not in _READS and not is_pure(module, inst)


def is_control(inst: Inst) -> bool:
    return inst.op in TERMINATORS or inst.op in MERGES


class Liveness:
    """Marks from the entry points. Names, decorations and interface lists keep nothing alive."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self.marked: set[Inst] = set()
        # A write to a variable that nothing outside sees is needed only once the variable is.
        self._writes: defaultdict[Inst, list[Inst]] = defaultdict(list)
        for opcode in WRITES:
            for write in module.by_opcode[opcode]:
                variable = root_of(module, write.args[0])
                if variable.op == op.Variable and variable.args[0] in _UNSHARED:
                    self._writes[variable].append(write)
        self._unseen_writes = {write for writes in self._writes.values() for write in writes}
        preamble = [inst for section in module.sections[:GLOBALS] for inst in section]
        self.mark([inst for inst in preamble if not inst.id and inst.op not in REMARKS])

    def mark(self, roots: Iterable[Inst]) -> None:
        module, marked, pending = self._module, self.marked, list(roots)
        defs = module.defs
        while pending:
            inst = pending.pop()
            if inst in marked:
                continue
            marked.add(inst)
            used = inst.args[1:2] if inst.op == op.EntryPoint else inst.used_ids
            pending += [defs[value] for value in (*used, inst.type) if value in defs]
            pending += inst.prefix
            if inst.op == op.Function:
                function = module.function_by_id[inst.id]
                pending += [function.end, *function.params]
                for block in function.blocks:
                    pending += self._needed_in(block)
            elif inst.op == op.Variable:
                pending += self._writes.get(inst, ())
            elif inst.op == op.TypePointer:
                pending += [user for user in module.users.get(inst.id, ()) if user.op == op.TypeForwardPointer]
            if inst.id in module.decorations:
                pending += module.decorations[inst.id]

    def _needed_in(self, block: Block) -> list[Inst]:
        effects = [inst for inst in block.insts if has_effect(self._module, inst) and inst not in self._unseen_writes]
        return [block.label, *effects]

    def unmarked(self) -> list[Inst]:
        """In binary order, with an unmarked function standing for all that it holds."""
        module, marked = self._module, self.marked
        found = [inst for section in module.sections for inst in section if inst.op not in REMARKS]
        for function in module.functions:
            found += function.instructions() if function.inst in marked else [function.inst]
        return [inst for inst in found + module.trailer if inst not in marked]


def spread(reached: set[Block], start: Block) -> None:
    """Add the blocks that branches and merge instructions lead to from `start`."""
    pending = [start]
    while pending:
        block = pending.pop()
        if block not in reached:
            reached.add(block)
            pending += structural_successors(block)
