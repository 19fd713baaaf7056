"""What may be passed to a function or joined by a phi, and what a new call may bring into an entry point's reach."""

from __future__ import annotations

from spvmorph.ir.calls import entries_reaching
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import ExecutionModel
from spvmorph.ir.nodes import Function
from spvmorph.ir.opcodes import BRANCHES, MERGES, RETURNS
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import effects, rules
from spvmorph.transforms.vocabulary.memory import OWN_MEMORY

# What any stage may execute, touching only the memory that it is pointed at.
ORDINARY = (
    effects.PURE
    | BRANCHES
    | MERGES
    | RETURNS
    | {op.Phi, op.Variable, op.Load, op.Store, op.CopyMemory, op.FunctionCall, op.Unreachable, op.Nop}
)
FRAGMENT_ONLY = effects.DERIVATIVES | {op.Kill, op.TerminateInvocation}


def is_simple_value(state: State, value: int) -> bool:
    """Whether the id is sure to be valid as an argument, a phi's input or a function's result."""
    inst = state.defs[value]
    return inst.op != op.Function and rules.is_plain(state, inst.type)


def is_simple_argument(state: State, value: int, caller: Function) -> bool:
    inst = state.defs[value]
    pointer = state.defs[inst.type]
    if pointer.op != op.TypePointer:
        return is_simple_value(state, value)
    if pointer.args[0] not in OWN_MEMORY or inst.op not in (op.Variable, op.FunctionParameter):
        return False
    return rules.may_name(state, inst, caller)


def runs_wherever(state: State, callee: Function, caller: Function) -> bool:
    """Whether the callee, with all that it calls, is sure to be valid in each entry point that reaches the caller."""
    module, defs = state.module, state.defs
    entries = entries_reaching(caller)
    only_fragments = all(entry.args[0] == ExecutionModel.Fragment for entry in entries)
    newcomers = [callee]
    for function in newcomers:
        if entries <= entries_reaching(function):
            continue
        for inst in [inst for block in function.blocks for inst in block.insts]:
            if inst.op not in ORDINARY and not (only_fragments and inst.op in FRAGMENT_ONLY):
                if not effects.is_pure(module, inst):
                    return False
            elif inst.op == op.FunctionCall and module.function_by_id[inst.args[0]] not in newcomers:
                newcomers.append(module.function_by_id[inst.args[0]])
            for position in inst.refs:
                used = defs[inst.args[position]]
                if used.op == op.Variable and not rules.may_name(state, used, caller):
                    return False
    return True
