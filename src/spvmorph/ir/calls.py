"""Who calls whom."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Function, Inst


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


def stages_reaching(function: Function) -> set[int]:
    """The execution models of the entry points whose call trees hold the function."""
    callers = {caller.id for caller in callers_closure(function)}
    return {entry.args[0] for entry in function.module.by_opcode[op.EntryPoint] if entry.args[1] in callers}


def owner_of_parameter(module: Module, parameter: Inst) -> Function:
    return next(function for function in module.functions if parameter in function.params)
