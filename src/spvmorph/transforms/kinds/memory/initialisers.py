"""Initialisers: added, turned to stores, and made of stores.

Only a Function variable loses one: a live-safe function that reads a Private one may be called before any store.
"""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import CONSTANTS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.memory import scratch
from spvmorph.transforms.record import ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.memory import has_memory_operands, pointee_of
from spvmorph.transforms.vocabulary.placement import block_start


def _is_local(state: State, variable_id: int) -> bool:
    """Accesses to irrelevant memory may be reordered, so there only an initialiser surely comes first."""
    variable = state.defs.get(variable_id)
    is_local = variable is not None and variable.op == op.Variable and variable.block is not None
    return is_local and variable_id not in state.facts.irrelevant_pointees


def _is_firm_constant(state: State, value: int) -> bool:
    return state.defs[value].op in CONSTANTS and scratch.is_bare(state, state.defs[value])


class InitialiserToStore(
    Step, number=1068, attempts=4, opens=("inline_function", "obfuscate_constants"), needs=("add_initialiser",)
):
    """Replaces a local variable's initialiser by a store at the start of its function."""

    variable: int = ref(1)

    def applies(self, state: State) -> bool:
        return _is_local(state, self.variable) and any(
            _is_firm_constant(state, initialiser) for initialiser in state.defs[self.variable].args[1:]
        )

    def apply(self, state: State) -> None:
        variable = state.defs[self.variable]
        store = Inst(op.Store, 0, 0, [variable.id, variable.args[1]])
        state.module.insert(variable.home, block_start(variable.home), store)
        state.module.rewrite(variable, op.Variable, variable.args[:1])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        variables = gen.module.by_opcode[op.Variable]
        gen.take(cls(gen.pick_where(variables, lambda inst: inst.args[1:] and _is_local(gen.state, inst.id)).id))


class StoreToInitialiser(Step, number=1069, attempts=4, opens=("gather_variables",), needs=("initialiser_to_store",)):
    """Makes a constant the initialiser of a local variable whose first use, in the entry block, is to store it."""

    variable: int = ref(1)

    def applies(self, state: State) -> bool:
        return _is_local(state, self.variable) and _opening_store(state, state.defs[self.variable]) is not None

    def apply(self, state: State) -> None:
        variable = state.defs[self.variable]
        store = _opening_store(state, variable)
        assert store is not None
        state.module.rewrite(variable, op.Variable, [variable.args[0], store.args[1]])
        state.module.remove(store)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        def is_early_constant(store: Inst) -> bool:
            return gen.defs[store.args[0]].block is store.block and gen.defs[store.args[1]].op in CONSTANTS

        gen.take(cls(gen.pick_where(gen.module.by_opcode[op.Store], is_early_constant).args[0]))


def _opening_store(state: State, variable: Inst) -> Inst | None:
    users = set(state.module.users.get(variable.id, ()))
    first = next((inst for inst in variable.home.insts if inst in users), None)
    is_plain_store = first is not None and first.op == op.Store and not has_memory_operands(first)
    return first if first and is_plain_store and _is_firm_constant(state, first.args[1]) else None


class AddInitialiser(EmittingStep, number=1074, attempts=6, opens=("initialiser_to_store",), share=0.4):
    """Gives a Function or Private variable that has no initialiser a null one."""

    variable: int = ref(3)

    def applies(self, state: State) -> bool:
        variable = state.defs.get(self.variable)
        return variable is not None and _lacks_initialiser(state, variable)

    def apply(self, state: State) -> None:
        module, variable = state.module, state.defs[self.variable]
        initialiser = Emitter(state, self, variable).null(pointee_of(state, variable))
        if variable.block is None:
            module.move_global(variable, len(module.globals) - 1)
        module.rewrite(variable, op.Variable, [*variable.args, initialiser])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        variables = gen.module.by_opcode[op.Variable]
        gen.take(cls([], [], gen.pick_where(variables, lambda inst: _lacks_initialiser(gen.state, inst)).id))


def _lacks_initialiser(state: State, variable: Inst) -> bool:
    """A global must also be free to move after the constant, so debug information may not name it."""
    return (
        variable.op == op.Variable
        and variable.args in ([StorageClass.Function], [StorageClass.Private])
        and scratch.is_storable(state, pointee_of(state, variable))
        and all(user.block or user.op == op.EntryPoint for user, _ in state.module.uses(variable.id))
    )
