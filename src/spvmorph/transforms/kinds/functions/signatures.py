"""Which functions may have their parameters changed, and giving one its new type."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.calls import is_entry_point, owner_of_parameter
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Function, Inst
from spvmorph.ir.opcodes import REMARKS, TYPES
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import effects, rules


def changeable_function(state: State, function_id: int) -> Function | None:
    function = state.module.function_by_id.get(function_id)
    return function if function and not is_entry_point(function) else None


def changeable_owner(state: State, parameter_id: int) -> Function | None:
    if types.opcode_of(state.module, parameter_id) != op.FunctionParameter:
        return None
    return changeable_function(state, owner_of_parameter(state.module, state.defs[parameter_id]).id)


def holds_only_data(state: State, type_id: int) -> bool:
    """Booleans and numbers of any width, in composites that are not blocks."""
    if rules.is_plain(state, type_id):
        return True
    return types.opcode_of(state.module, type_id) in TYPES and all(
        (state.defs[part].op in types.SCALARS or state.defs[part].op in types.COMPOSITES)
        and not rules.is_block(state, part)
        for part in types.nested_types(state.module, type_id)
    )


def signature_defect(module: Module, function: Function) -> str | None:
    if not function.blocks:
        return "the function is defined elsewhere"
    for user in module.users.get(function.id, ()):
        if user.op != op.FunctionCall and user.op not in REMARKS and not effects.is_debug(module, user):
            return "something other than a call relies on the function's signature"
    return None


def is_described(module: Module, parameter_id: int) -> bool:
    """Whether debug information names it, and so may need it to stay a parameter."""
    return any(effects.is_debug(module, user) for user in module.users.get(parameter_id, ()))


def set_parameters(module: Module, function: Function, params: Sequence[Inst], fresh_type_id: int) -> None:
    """The function's old type is reused if nothing else uses it, and dropped if another already fits."""
    module.set_params(function, params)
    old_type = module.defs[function.inst.args[1]]
    signature = [function.inst.type, *[param.type for param in params]]
    new_type = module.find(op.TypeFunction, 0, *signature)
    if new_type == old_type.id:
        return
    is_shared = len(module.users[old_type.id]) > 1
    if not new_type and not is_shared:
        module.rewrite(old_type, op.TypeFunction, signature)
        module.move_global(old_type, len(module.globals))
        return
    new_type = new_type or module.declare(Inst(op.TypeFunction, 0, fresh_type_id, signature)).id
    module.set_arg(function.inst, 1, new_type)
    if not is_shared:
        module.remove(old_type)
