"""Kinds that change a function's parameters, and every call to match."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.calls import MAX_PARAMETERS, call_sites, is_entry_point, owner_of_parameter
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration, StorageClass
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Function, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.functions.arguments import any_argument
from spvmorph.transforms.kinds.functions.signatures import (
    changeable_function,
    changeable_owner,
    holds_only_data,
    is_described,
    set_parameters,
    signature_defect,
)
from spvmorph.transforms.record import Pairs, fresh, literal, ref, spare
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import passing, rules
from spvmorph.transforms.vocabulary.constants import find_zero
from spvmorph.transforms.vocabulary.definedness import undefined_source
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.memory import OWN_MEMORY, passing_hazard
from spvmorph.transforms.vocabulary.placement import block_start, is_dead, offers

_ENOUGH_PARAMETERS, _ENOUGH_SCALARS, _ENOUGH_CALLS = 12, 64, 16
_MAKES_FUNCTIONS = ("add_function",)


def _has_few_calls(function: Function) -> bool:
    return len(function.module.users.get(function.id, ())) <= _ENOUGH_CALLS


def _random_function(gen: Builder, least_parameters: int) -> Function:
    def fits(function: Function) -> bool:
        return len(function.params) >= least_parameters and _has_few_calls(function) and not is_entry_point(function)

    return gen.pick_where(gen.module.functions, fits)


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
        function, type_id = changeable_function(state, self.function_id), self.parameter_type_id
        storage_class = types.storage_class(state.module, type_id)
        arguments = dict(self.arguments)
        return (
            function is not None
            and storage_class in (None, *OWN_MEMORY, StorageClass.Workgroup)
            and holds_only_data(state, types.pointee(state.module, type_id) or type_id)
            and all(offers(state, arguments.get(call.id, 0), type_id, call) for call in call_sites(function))
        )

    def _passed(self, state: State) -> list[tuple[Inst, int]]:
        arguments = dict(self.arguments)
        return [(call, arguments[call.id]) for call in call_sites(state.module.function_by_id[self.function_id])]

    def defect(self, state: State) -> str | None:
        function = state.module.function_by_id[self.function_id]
        if len(function.params) >= MAX_PARAMETERS:
            return f"a function has at most {MAX_PARAMETERS} parameters"
        is_simple = all(
            passing.is_simple_argument(state, value, call.home.function) for call, value in self._passed(state)
        ) and rules.is_plain(state, types.pointee(state.module, self.parameter_type_id) or self.parameter_type_id)
        return signature_defect(state.module, function) or (None if is_simple else in_doubt(self, state))

    def hazard(self, state: State) -> str | None:
        is_pointer = types.pointee(state.module, self.parameter_type_id)
        for call, value in self._passed(state):
            if is_dead(state, call):
                continue
            if is_pointer and value not in state.facts.irrelevant_pointees:
                return f"later steps may overwrite what %{value} points to, which matters"
            if is_pointer and (hazard := passing_hazard(state, [value], call.args[1:])):
                return hazard
            if not is_pointer and undefined_source(state, value):
                return f"%{value} may be undefined, and later steps may branch on the parameter"
        return None

    def apply(self, state: State) -> None:
        module, function = state.module, state.module.function_by_id[self.function_id]
        for call, value in self._passed(state):
            module.rewrite(call, op.FunctionCall, [*call.args, value])
        param = Inst(op.FunctionParameter, self.parameter_type_id, self.parameter_fresh_id, [])
        set_parameters(module, function, [*function.params, param], self.function_type_fresh_id)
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
        function = changeable_function(state, self.function_id)
        return function is not None and sorted(self.permutation) == list(range(len(function.params)))

    def defect(self, state: State) -> str | None:
        return signature_defect(state.module, state.module.function_by_id[self.function_id])

    def apply(self, state: State) -> None:
        module, function = state.module, state.module.function_by_id[self.function_id]
        for call in call_sites(function):
            module.rewrite(call, op.FunctionCall, [function.id, *[call.args[1 + at] for at in self.permutation]])
        params = [function.params[at] for at in self.permutation]
        set_parameters(module, function, params, self.function_type_fresh_id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        function = _random_function(gen, 2)
        gen.take(cls(function.id, gen.fresh(), gen.shuffled(range(len(function.params)))))


def _movable_parameters(gen: Builder) -> tuple[Function, list[Inst]]:
    """A function, and those of its parameters that are small, plain values, in a random order."""

    def is_movable(param: Inst) -> bool:
        return rules.is_small(gen.state, param.type, _ENOUGH_SCALARS) and rules.traits(gen.state, param.type).depth < 6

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
            changeable_owner(state, self.parameter_id) is not None
            and holds_only_data(state, type_id)
            and find_zero(state, type_id) != 0
            and state.module.find(op.TypePointer, 0, StorageClass.Private, type_id) != 0
        )

    def defect(self, state: State) -> str | None:
        param = state.defs[self.parameter_id]
        module = state.module
        is_simple = rules.can_hold(state, StorageClass.Private, param.type) and not is_described(module, param.id)
        defect = signature_defect(module, owner_of_parameter(module, param))
        return defect or (None if is_simple else in_doubt(self, state))

    def hazard(self, state: State) -> str | None:
        facts, function = state.facts, owner_of_parameter(state.module, state.defs[self.parameter_id])
        live_calls = [call for call in call_sites(function) if not is_dead(state, call)]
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
        set_parameters(module, function, kept, self.function_type_fresh_id)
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
        function = changeable_owner(state, self.parameter_ids[0]) if self.parameter_ids else None
        if function is None:
            return False
        chosen, bundles = [param for param in function.params if param.id in self.parameter_ids], dict(self.bundles)
        return (
            len(chosen) == len(self.parameter_ids)
            and all(holds_only_data(state, param.type) for param in chosen)
            and self._struct(state.module) != 0
            and all(call.id in bundles for call in call_sites(function))
            and state.are_fresh([self.fresh_function_type_id, self.fresh_parameter_id, *bundles.values()])
        )

    def defect(self, state: State) -> str | None:
        module = state.module
        any_described = any(is_described(module, param) for param in self.parameter_ids)
        is_simple = rules.is_plain(state, self._struct(module)) and not any_described
        return signature_defect(module, self._function(module)) or (None if is_simple else in_doubt(self, state))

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
        set_parameters(module, function, [*kept, whole], self.fresh_function_type_id)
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
