"""Who calls whom."""

from __future__ import annotations

from collections.abc import Iterable

from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Function, Inst

# The specification's universal limit.
MAX_PARAMETERS = 255


def call_sites(function: Function) -> list[Inst]:
    return [user for user in function.module.users.get(function.id, ()) if user.op == op.FunctionCall]


def callers_closure(function: Function) -> list[Function]:
    """The function, and every function that calls it, however indirectly."""
    found = [function]
    seen = {function}
    for callee in found:
        for call in call_sites(callee):
            if call.home.function not in seen:
                seen.add(call.home.function)
                found.append(call.home.function)
    return found


def callees_closure(function: Function) -> list[Function]:
    """The function, and every function that it calls, however indirectly."""
    module = function.module
    called: dict[Function, list[Function]] = {}
    for call in module.by_opcode[op.FunctionCall]:
        called.setdefault(call.home.function, []).append(module.function_by_id[call.args[0]])
    found = [function]
    seen = {function}
    for caller in found:
        for callee in called.get(caller, ()):
            if callee not in seen:
                seen.add(callee)
                found.append(callee)
    return found


def is_entry_point(function: Function) -> bool:
    return any(user.op == op.EntryPoint for user in function.module.users.get(function.id, ()))


def entries_reaching(function: Function) -> set[Inst]:
    """The OpEntryPoints whose call trees hold the function."""
    callers = {caller.id for caller in callers_closure(function)}
    return {entry for entry in function.module.by_opcode[op.EntryPoint] if entry.args[1] in callers}


def returns_value(function: Function) -> bool:
    return function.module.defs[function.inst.type].op != op.TypeVoid


def owner_of_parameter(module: Module, parameter: Inst) -> Function:
    return next(function for function in module.functions if parameter in function.params)


def inlined_size(function: Function, limit: int) -> int:
    """Its instructions once every call is inlined, as drivers do; counting stops soon after `limit`."""
    functions = function.module.function_by_id
    size, pending = 0, [function]
    while pending and size <= limit:
        insts = [inst for block in pending.pop().blocks for inst in block.insts]
        size += len(insts)
        pending += [functions[inst.args[0]] for inst in insts if inst.op == op.FunctionCall]
    return size


def called_size(insts: Iterable[Inst], limit: int) -> int:
    """The inlined sizes of what these instructions call, together."""
    calls = [inst for inst in insts if inst.op == op.FunctionCall]
    return sum([inlined_size(call.home.function.module.function_by_id[call.args[0]], limit) for call in calls])


def calls_leading_to(function: Function, limit: int) -> list[Inst]:
    """Each call on each chain of calls that ends in the function; listing stops soon after `limit`."""
    calls = call_sites(function)
    for call in calls:
        if len(calls) > limit:
            break
        calls += call_sites(call.home.function)
    return calls


def possible_sources(module: Module, inst: Inst) -> list[int]:
    """The values that a parameter, a call, a phi or a select may stand for."""
    if inst.op == op.FunctionParameter:
        function = owner_of_parameter(module, inst)
        return [call.args[1 + function.params.index(inst)] for call in call_sites(function)]
    if inst.op == op.FunctionCall:
        ends = [block.terminator for block in module.function_by_id[inst.args[0]].blocks]
        return [end.args[0] for end in ends if end.op == op.ReturnValue]
    return inst.args[::2] if inst.op == op.Phi else inst.args[1:] if inst.op == op.Select else []
