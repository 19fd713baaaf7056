"""Validating a new function inside a small module that holds only what it needs.

A shrinker replays the same step thousands of times in modules that differ elsewhere, so verdicts are remembered.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache

from spvmorph.ir.binary import MAGIC, encode
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import ExecutionModel
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import GROUP_DECORATIONS
from spvmorph.ir.operands import string_words
from spvmorph.toolchain.validator import Validator
from spvmorph.transforms.state import State

_PREAMBLE = (op.Capability, op.Extension, op.ExtInstImport, op.MemoryModel, op.SamplerImageAddressingModeNV)
_ENTRY_NAME = string_words("main")


def is_valid_addition(state: State, function: Sequence[Inst], needed: Iterable[int]) -> bool:
    """Whether the module stays valid with the function, which nothing calls yet. The `needed` ids must exist."""
    module = state.module
    kept = _with_dependencies(module, needed)
    callees = [module.function_by_id[value] for value in kept if value in module.function_by_id]
    spare = 1 + max(*kept, *[inst.id for inst in [*function, *module.by_opcode[op.ExtInstImport]]])
    void, signature, main, spare = spare, spare + 1, spare + 2, spare + 3
    declarations = [inst for inst in module.globals if inst.id in kept or _announces(inst, kept)]
    if (declared := module.find(op.TypeVoid, 0)) in kept:
        void = declared
    else:
        declarations.append(Inst(op.TypeVoid, 0, void, []))
    if (declared := module.find(op.TypeFunction, 0, void)) in kept:
        signature = declared
    else:
        declarations.append(Inst(op.TypeFunction, 0, signature, [void]))

    insts = [inst for opcode in _PREAMBLE for inst in module.by_opcode[opcode]]
    # Vulkan demands an entry point; a vertex shader needs no execution mode.
    insts.append(Inst(op.EntryPoint, 0, 0, [ExecutionModel.Vertex, main, *_ENTRY_NAME]))
    insts += [inst for inst in module.by_opcode[op.String] if inst.id in kept]
    insts += [inst for value in kept for inst in _decorations(module, value)]
    insts += declarations
    for header, params in [(Inst(op.Function, void, main, [0, signature]), [])] + [(f.inst, f.params) for f in callees]:
        insts += [header, *params, Inst(op.Label, 0, spare, []), Inst(op.Unreachable, 0, 0, [])]
        insts.append(Inst(op.FunctionEnd, 0, 0, []))
        spare += 1
    words = [MAGIC, module.version, 0, spare, 0]
    encode([inst.renamed({}) if inst.prefix else inst for inst in [*insts, *function]], words)
    return _is_valid(state.validator, array("I", words).tobytes())


def _announces(inst: Inst, kept: dict[int, None]) -> bool:
    return inst.op == op.TypeForwardPointer and inst.args[0] in kept


def _decorations(module: Module, target: int) -> list[Inst]:
    """Less decoration groups, which would draw in their other targets."""
    return [inst for inst in module.decorations.get(target, ()) if inst.op not in GROUP_DECORATIONS]


def _with_dependencies(module: Module, needed: Iterable[int]) -> dict[int, None]:
    kept = dict.fromkeys(needed)
    pending = list(kept)
    for value in pending:
        inst = module.defs[value]
        reached = [inst.type, *inst.used_ids]
        if inst.op == op.Function:
            reached += [param.id for param in module.function_by_id[value].params]
        for decoration in _decorations(module, value):
            reached += decoration.used_ids
        for other in reached:
            if other and other not in kept:
                kept[other] = None
                pending.append(other)
    return kept


@lru_cache(maxsize=512)
def _is_valid(validator: Validator, binary: bytes) -> bool:
    return validator.complaint(binary) is None
