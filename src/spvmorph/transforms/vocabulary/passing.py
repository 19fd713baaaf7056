"""What may be passed to a function or joined by a phi, and what a new call may bring into an entry point's reach."""

from __future__ import annotations

from spvmorph.ir.calls import call_sites, callers_closure
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import ExecutionModel
from spvmorph.ir.nodes import Function, Inst
from spvmorph.ir.opcodes import BRANCHES, MERGES, RETURNS
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import effects, rules
from spvmorph.transforms.vocabulary.memory import OWN_MEMORY
from spvmorph.transforms.vocabulary.placement import available_before

# What any stage may execute, touching only the memory that it is pointed at.
ORDINARY = (
    effects.PURE
    | BRANCHES
    | MERGES
    | RETURNS
    | {op.Phi, op.Variable, op.Load, op.Store, op.CopyMemory, op.FunctionCall, op.Unreachable, op.Nop}
)
FRAGMENT_ONLY = effects.DERIVATIVES | {op.Kill, op.TerminateInvocation}


def offers(state: State, value: int, type_id: int, site: Inst) -> bool:
    """Whether the id has that type and is available before the site."""
    inst = state.defs.get(value)
    return inst is not None and inst.type == type_id and available_before(inst, site)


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
    return inst.op == op.FunctionParameter or inst.block is not None or rules.may_use_global(state, inst, caller)


def runs_wherever(state: State, callee: Function, caller: Function) -> bool:
    """Whether the callee, with all that it calls, is sure to be valid in each entry point that reaches the caller."""
    module, defs = state.module, state.defs
    entries = _entries_reaching(caller)
    only_fragments = all(entry.args[0] == ExecutionModel.Fragment for entry in entries)
    newcomers = [callee]
    for function in newcomers:
        if entries <= _entries_reaching(function):
            continue
        for inst in [inst for block in function.blocks for inst in block.insts]:
            if inst.op not in ORDINARY and not (only_fragments and inst.op in FRAGMENT_ONLY):
                if not effects.is_pure(module, inst):
                    return False
            elif inst.op == op.FunctionCall and module.function_by_id[inst.args[0]] not in newcomers:
                newcomers.append(module.function_by_id[inst.args[0]])
            for position in inst.refs:
                used = defs[inst.args[position]]
                if used.op == op.Variable and used.block is None and not rules.may_use_global(state, used, caller):
                    return False
    return True


def _entries_reaching(function: Function) -> set[Inst]:
    callers = {caller.id for caller in callers_closure(function)}
    return {entry for entry in function.module.by_opcode[op.EntryPoint] if entry.args[1] in callers}


def inlined_size(function: Function, limit: int) -> int:
    """Its instructions once every call is inlined, as drivers do; counting stops soon after `limit`."""
    functions = function.module.function_by_id
    size, pending = 0, [function]
    while pending and size <= limit:
        insts = [inst for block in pending.pop().blocks for inst in block.insts]
        size += len(insts)
        pending += [functions[inst.args[0]] for inst in insts if inst.op == op.FunctionCall]
    return size


def calls_leading_to(function: Function, limit: int) -> list[Inst]:
    """Each call on each chain of calls that ends in the function; listing stops soon after `limit`."""
    calls = call_sites(function)
    for call in calls:
        if len(calls) > limit:
            break
        calls += call_sites(call.home.function)
    return calls
