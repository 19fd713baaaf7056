"""Cuts in the call tree: functions, calls, parameters and return values."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.calls import call_sites, is_entry_point
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Function, Inst, instruction_count
from spvmorph.ir.opcodes import RETURNS
from spvmorph.shrink.edits.draft import Cut, Draft, Sites


def _callees(draft: Draft) -> list[Function]:
    """Smallest first: the largest is the likeliest to hold the trigger."""
    functions = [function for function in draft.module.functions if function.blocks and not is_entry_point(function)]
    return sorted(functions, key=lambda function: instruction_count(function.blocks))


def _called(draft: Draft) -> Sites:
    return ((function.inst, 0) for function in _callees(draft) if call_sites(function))


def _erase_calls(draft: Draft, inst: Inst, _: int) -> None:
    for call in call_sites(draft.module.function_by_id[inst.id]):
        if draft.contains(call):
            draft.erase(call)


def _lone_calls(draft: Draft) -> Sites:
    for function in _callees(draft):
        calls = call_sites(function)
        if len(calls) == 1:
            yield calls[0], 0


def _inline(draft: Draft, call: Inst, _: int) -> None:
    """Move the callee's blocks to its only call. With several returns, each ends the caller too."""
    draft.settle()
    module = draft.module
    callee = module.function_by_id.get(call.args[0])
    if callee is None or not draft.contains(call) or len(call_sites(callee)) != 1 or call.home.is_loop_header:
        return
    head, caller = call.home, call.home.function
    returns = [block for block in callee.blocks if block.terminator.op in RETURNS]
    if len(returns) != 1 and not is_entry_point(caller):
        return
    for parameter, argument in zip(callee.params, call.args[1:], strict=True):
        module.replace_uses(parameter.id, argument)
    tail = module.split(call, draft.fresh_id())
    if len(returns) == 1 and returns[0].terminator.args:
        module.replace_uses(call.id, returns[0].terminator.args[0])
    draft.erase(call)
    for variable in [inst for inst in callee.blocks[0].insts if inst.op == op.Variable]:
        module.move(variable, caller.blocks[0], 0)
    entry = callee.blocks[0]
    for position, block in enumerate(callee.blocks[:], caller.blocks.index(tail)):
        module.move_block(block, caller, position)
    module.remove_function(callee)
    draft.end_with(head, op.Branch, [entry.id])
    for block in returns:
        draft.end_with(block, *((op.Branch, [tail.id]) if len(returns) == 1 else (op.Return, [])))


def _signature_parts(draft: Draft) -> Sites:
    for function in _callees(draft):
        yield from ((function.inst, parameter.id) for parameter in function.params)
        if types.opcode_of(draft.module, function.inst.type) != op.TypeVoid:
            yield function.inst, 0


def _trim_signature(draft: Draft, inst: Inst, parameter_id: int) -> None:
    """Drop a parameter or, given 0, the return value."""
    module = draft.module
    function = module.function_by_id[inst.id]
    result = inst.type
    if parameter_id:
        _drop_parameter(draft, function, module.defs[parameter_id])
    else:
        result = draft.declared(op.TypeVoid, 0)
        for call in call_sites(function):
            draft.release(call)
            module.rewrite(call, call.op, call.args, result)
        for block in function.blocks:
            if block.terminator.op == op.ReturnValue:
                draft.end_with(block, op.Return, [])
    signature = draft.declared(op.TypeFunction, 0, result, *[parameter.type for parameter in function.params])
    module.rewrite(inst, op.Function, [inst.args[0], signature], result)


def _drop_parameter(draft: Draft, function: Function, parameter: Inst) -> None:
    module = draft.module
    if types.storage_class(module, parameter.type) == StorageClass.Function:
        variable = Inst(op.Variable, parameter.type, draft.fresh_id(), [StorageClass.Function])
        module.insert(function.blocks[0], 0, variable)
        module.replace_uses(parameter.id, variable.id)
    draft.release(parameter)
    position = 1 + function.params.index(parameter)
    for call in call_sites(function):
        module.rewrite(call, call.op, call.args[:position] + call.args[position + 1 :])
    module.set_params(function, [other for other in function.params if other is not parameter])
    module.forget(parameter.id)


ERASE_CALLS = Cut(_called, _erase_calls)
INLINE = Cut(_lone_calls, _inline)
TRIM_SIGNATURE = Cut(_signature_parts, _trim_signature)
