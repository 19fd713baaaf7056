"""Kinds that change a function's parameters, and every call to match."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.calls import call_sites, is_entry_point, owner_of_parameter
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration, StorageClass
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Function, Inst
from spvmorph.ir.opcodes import REMARKS, TYPES
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.functions.fillers import any_argument
from spvmorph.transforms.record import Pairs, fresh, literal, ref, spare
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import effects, passing, rules
from spvmorph.transforms.vocabulary.constants import find_zero
from spvmorph.transforms.vocabulary.definedness import undefined_source
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.memory import OWN_MEMORY
from spvmorph.transforms.vocabulary.placement import block_start

_PARAMETER_LIMIT = 255
_ENOUGH_PARAMETERS, _ENOUGH_SCALARS, _ENOUGH_CALLS = 12, 64, 16
_MAKES_FUNCTIONS = ("add_function",)


def _changeable(state: State, function_id: int) -> Function | None:
    function = state.module.function_by_id.get(function_id)
    return function if function and not is_entry_point(function) else None


def _changeable_owner(state: State, parameter_id: int) -> Function | None:
    if types.opcode_of(state.module, parameter_id) != op.FunctionParameter:
        return None
    return _changeable(state, owner_of_parameter(state.module, state.defs[parameter_id]).id)


def _has_few_calls(function: Function) -> bool:
    return len(function.module.users.get(function.id, ())) <= _ENOUGH_CALLS


def _random_function(gen: Builder, least_parameters: int) -> Function:
    def fits(function: Function) -> bool:
        return len(function.params) >= least_parameters and _has_few_calls(function) and not is_entry_point(function)

    return gen.pick_where(gen.module.functions, fits)


def _is_data(state: State, type_id: int) -> bool:
    """Booleans and numbers of any width, in composites that are not blocks."""
    if rules.is_plain(state, type_id):
        return True
    return types.opcode_of(state.module, type_id) in TYPES and all(
        (state.defs[part].op in types.SCALARS or state.defs[part].op in types.COMPOSITES)
        and not rules.is_block(state, part)
        for part in types.nested_types(state.module, type_id)
    )


def _signature_defect(module: Module, function: Function) -> str | None:
    if not function.blocks:
        return "the function is defined elsewhere"
    for user in module.users.get(function.id, ()):
        if user.op != op.FunctionCall and user.op not in REMARKS and not effects.is_debug(module, user):
            return "something other than a call relies on the function's signature"
    return None


def _is_described(module: Module, parameter_id: int) -> bool:
    """Whether debug information names it, and so may need it to stay a parameter."""
    return any(effects.is_debug(module, user) for user in module.users.get(parameter_id, ()))


def _set_parameters(module: Module, function: Function, params: Sequence[Inst], fresh_type_id: int) -> None:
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


def _on_entry(module: Module, function: Function, inst: Inst) -> None:
    module.insert(function.blocks[0], block_start(function.blocks[0]), inst)


class AddParameter(
    Step,
    number=51,
    attempts=5,
    opens=("replace_irrelevant_id", "permute_function_parameters", "replace_params_with_struct"),
    needs=_MAKES_FUNCTIONS,
):
    """Appends an unused parameter, and an argument to every call."""

    function_id: int = ref(1)
    parameter_fresh_id: int = fresh(2)
    parameter_type_id: int = ref(3)
    arguments: Pairs = ref(4, "call_parameter_ids")
    function_type_fresh_id: int = fresh(5)

    def applies(self, state: State) -> bool:
        function, type_id = _changeable(state, self.function_id), self.parameter_type_id
        storage_class = types.storage_class(state.module, type_id)
        arguments = dict(self.arguments)
        return (
            function is not None
            and storage_class in (None, *OWN_MEMORY, StorageClass.Workgroup)
            and _is_data(state, types.pointee(state.module, type_id) or type_id)
            and all(passing.offers(state, arguments.get(call.id, 0), type_id, call) for call in call_sites(function))
        )

    def _passed(self, state: State) -> list[tuple[Inst, int]]:
        arguments = dict(self.arguments)
        return [(call, arguments[call.id]) for call in call_sites(state.module.function_by_id[self.function_id])]

    def defect(self, state: State) -> str | None:
        function = state.module.function_by_id[self.function_id]
        if len(function.params) >= _PARAMETER_LIMIT:
            return f"a function has at most {_PARAMETER_LIMIT} parameters"
        is_simple = all(
            passing.is_simple_argument(state, value, call.home.function) for call, value in self._passed(state)
        ) and rules.is_plain(state, types.pointee(state.module, self.parameter_type_id) or self.parameter_type_id)
        return _signature_defect(state.module, function) or (None if is_simple else in_doubt(self, state))

    def hazard(self, state: State) -> str | None:
        is_pointer = types.pointee(state.module, self.parameter_type_id)
        for call, value in self._passed(state):
            if call.home.id in state.facts.dead_blocks:
                continue
            if is_pointer and value not in state.facts.irrelevant_pointees:
                return f"later steps may overwrite what %{value} points to, which matters"
            if not is_pointer and undefined_source(state, value):
                return f"%{value} may be undefined, and later steps may branch on the parameter"
        return None

    def apply(self, state: State) -> None:
        module, function = state.module, state.module.function_by_id[self.function_id]
        for call, value in self._passed(state):
            module.rewrite(call, op.FunctionCall, [*call.args, value])
        param = Inst(op.FunctionParameter, self.parameter_type_id, self.parameter_fresh_id, [])
        _set_parameters(module, function, [*function.params, param], self.function_type_fresh_id)
        if types.pointee(module, param.type):
            state.facts.mark_irrelevant_pointee(param.id)
        else:
            state.facts.mark_irrelevant(param.id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        function = _random_function(gen, 0)
        if len(function.params) >= _ENOUGH_PARAMETERS:
            return
        type_id, calls = gen.data_type(), call_sites(function)
        if gen.chance(0.25):
            type_id = gen.pointer_type(gen.pick(sorted(OWN_MEMORY)), type_id)
        arguments = [(call.id, any_argument(gen, call, type_id)) for call in calls]
        gen.take(cls(function.id, gen.fresh(), type_id, arguments, gen.fresh()))


class PermuteFunctionParameters(Step, number=41, attempts=4, needs=("add_parameter",)):
    """Reorders a function's parameters, and every call's arguments."""

    function_id: int = ref(1)
    function_type_fresh_id: int = fresh(2)
    permutation: Sequence[int] = literal(3)

    def applies(self, state: State) -> bool:
        function = _changeable(state, self.function_id)
        return function is not None and sorted(self.permutation) == list(range(len(function.params)))

    def defect(self, state: State) -> str | None:
        return _signature_defect(state.module, state.module.function_by_id[self.function_id])

    def apply(self, state: State) -> None:
        module, function = state.module, state.module.function_by_id[self.function_id]
        for call in call_sites(function):
            module.rewrite(call, op.FunctionCall, [function.id, *[call.args[1 + at] for at in self.permutation]])
        params = [function.params[at] for at in self.permutation]
        _set_parameters(module, function, params, self.function_type_fresh_id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        function = _random_function(gen, 2)
        gen.take(cls(function.id, gen.fresh(), gen.shuffled(range(len(function.params)))))


def _movable_parameters(gen: Builder) -> tuple[Function, list[Inst]]:
    """A function, and those of its parameters that are small, plain values, in a random order."""

    def is_movable(param: Inst) -> bool:
        found = rules.traits(gen.state, param.type)
        return 0 < found.scalars <= _ENOUGH_SCALARS and found.depth < 6 and not found.has_block

    function = owner_of_parameter(gen.module, gen.pick_where(gen.module.by_opcode[op.FunctionParameter], is_movable))
    return function, gen.shuffled(filter(is_movable, function.params)) if _has_few_calls(function) else []


class ReplaceParameterWithGlobal(Step, number=55, attempts=3, opens=("load", "store"), needs=("add_parameter",)):
    """Passes one argument through a Private variable."""

    function_type_fresh_id: int = fresh(2)
    parameter_id: int = ref(3)
    global_variable_fresh_id: int = fresh(4)

    def applies(self, state: State) -> bool:
        type_id = types.type_of(state.module, self.parameter_id)
        return (
            _changeable_owner(state, self.parameter_id) is not None
            and _is_data(state, type_id)
            and find_zero(state, type_id) != 0
            and state.module.find(op.TypePointer, 0, StorageClass.Private, type_id) != 0
        )

    def defect(self, state: State) -> str | None:
        param = state.defs[self.parameter_id]
        module = state.module
        is_simple = rules.can_hold(state, StorageClass.Private, param.type) and not _is_described(module, param.id)
        defect = _signature_defect(module, owner_of_parameter(module, param))
        return defect or (None if is_simple else in_doubt(self, state))

    def hazard(self, state: State) -> str | None:
        facts, function = state.facts, owner_of_parameter(state.module, state.defs[self.parameter_id])
        live_calls = [call for call in call_sites(function) if call.home.id not in facts.dead_blocks]
        movable = [call for call in live_calls if call.home.function.id in facts.livesafe_functions]
        if movable and any(call not in movable and state.module.uses(call.id) for call in live_calls):
            return "a live-safe function would write the variable, and may be called between another store and load"
        return None

    def apply(self, state: State) -> None:
        module, param, variable = state.module, state.defs[self.parameter_id], self.global_variable_fresh_id
        function = owner_of_parameter(module, param)
        pointer_type = module.find(op.TypePointer, 0, StorageClass.Private, param.type)
        rules.add_global_variable(state, variable, pointer_type, find_zero(state, param.type))
        position = 1 + function.params.index(param)
        for call in call_sites(function):
            module.insert_before(call, Inst(op.Store, 0, 0, [variable, call.args[position]]))
            module.rewrite(call, op.FunctionCall, call.args[:position] + call.args[position + 1 :])
        kept = [other for other in function.params if other is not param]
        _set_parameters(module, function, kept, self.function_type_fresh_id)
        _on_entry(module, function, Inst(op.Load, param.type, param.id, [variable]))
        if state.facts.is_irrelevant(param.id):
            state.facts.mark_irrelevant_pointee(variable)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        param = gen.pick(_movable_parameters(gen)[1])
        if rules.can_hold(gen.state, StorageClass.Private, param.type):
            gen.zero(param.type)
            gen.pointer_type(StorageClass.Private, param.type)
            gen.take(cls(gen.fresh(), param.id, gen.fresh()))


class ReplaceParamsWithStruct(Step, number=59, attempts=3, opens=("composite_extract",), needs=("add_parameter",)):
    """Bundles several parameters into one struct."""

    parameter_ids: Sequence[int] = ref(1, "parameter_id")
    fresh_function_type_id: int = fresh(2)
    fresh_parameter_id: int = fresh(3)
    bundles: Pairs = spare(4, "caller_id_to_fresh_composite_id")

    def _struct(self, module: Module) -> int:
        return module.find(op.TypeStruct, 0, *[module.defs[param].type for param in self.parameter_ids])

    def _function(self, module: Module) -> Function:
        return owner_of_parameter(module, module.defs[self.parameter_ids[0]])

    def applies(self, state: State) -> bool:
        function = _changeable_owner(state, self.parameter_ids[0]) if self.parameter_ids else None
        if function is None:
            return False
        chosen, bundles = [param for param in function.params if param.id in self.parameter_ids], dict(self.bundles)
        return (
            len(chosen) == len(self.parameter_ids)
            and all(_is_data(state, param.type) for param in chosen)
            and self._struct(state.module) != 0
            and all(call.id in bundles for call in call_sites(function))
            and state.are_fresh([self.fresh_function_type_id, self.fresh_parameter_id, *bundles.values()])
        )

    def defect(self, state: State) -> str | None:
        module = state.module
        is_described = any(_is_described(module, param) for param in self.parameter_ids)
        is_simple = rules.is_plain(state, self._struct(module)) and not is_described
        return _signature_defect(module, self._function(module)) or (None if is_simple else in_doubt(self, state))

    def hazard(self, state: State) -> str | None:
        struct = self._struct(state.module)
        for member, param in enumerate(self.parameter_ids if struct in state.module.decorations else ()):
            if Decoration.RelaxedPrecision in types.decorations_of(state.module, struct, member):
                return f"%{param} would pass through a RelaxedPrecision member of %{struct}"
        return None

    def apply(self, state: State) -> None:
        module, bundles = state.module, dict(self.bundles)
        function, struct = self._function(module), self._struct(module)
        chosen = [module.defs[param] for param in self.parameter_ids]
        kept = [param for param in function.params if param not in chosen]
        for call in call_sites(function):
            arguments = dict(zip(function.params, call.args[1:], strict=True))
            bundle = Inst(op.CompositeConstruct, struct, bundles[call.id], [arguments[param] for param in chosen])
            module.insert_before(call, bundle)
            module.rewrite(call, op.FunctionCall, [function.id, *[arguments[param] for param in kept], bundle.id])
        whole = Inst(op.FunctionParameter, struct, self.fresh_parameter_id, [])
        _set_parameters(module, function, [*kept, whole], self.fresh_function_type_id)
        for member, param in enumerate(chosen):
            _on_entry(module, function, Inst(op.CompositeExtract, param.type, param.id, [whole.id, member]))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        function, movable = _movable_parameters(gen)
        chosen = movable[: 1 + gen.below(len(movable))]
        members = [param.type for param in chosen]
        # The step takes the first struct with these members, which may be an interface.
        if chosen and rules.is_plain(
            gen.state, gen.module.find(op.TypeStruct, 0, *members) or gen.struct_type(members)
        ):
            bundles = [(call.id, gen.fresh()) for call in call_sites(function)]
            gen.take(cls([param.id for param in chosen], gen.fresh(), gen.fresh(), bundles))
