"""Initialisers to stores, and back.

Only for Function variables: a live-safe function that reads a Private one may be called before any store.
"""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import CONSTANTS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.storage import scratch
from spvmorph.transforms.record import ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.memory import has_memory_operands
from spvmorph.transforms.vocabulary.placement import block_start


def _is_local(state: State, variable_id: int) -> bool:
    """Accesses to irrelevant memory may be reordered, so there only an initialiser surely comes first."""
    variable = state.defs.get(variable_id)
    is_local = variable is not None and variable.op == op.Variable and variable.block is not None
    return is_local and variable_id not in state.facts.irrelevant_pointees


def _is_firm_constant(state: State, value: int) -> bool:
    return state.defs[value].op in CONSTANTS and scratch.is_bare(state, state.defs[value])


class InitialiserToStore(
    Step, number=1068, attempts=4, opens=("inline_function", "obfuscate_constants"), needs=("store_to_initialiser",)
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


class StoreToInitialiser(Step, number=1069, attempts=6, opens=("gather_variables",)):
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
        entry = gen.function().blocks[0]
        store = gen.pick_where(entry.insts, lambda inst: inst.op == op.Store and gen.defs[inst.args[1]].op in CONSTANTS)
        gen.take(cls(store.args[0]))


def _opening_store(state: State, variable: Inst) -> Inst | None:
    users = set(state.module.users.get(variable.id, ()))
    first = next((inst for inst in variable.home.insts if inst in users), None)
    is_plain_store = first is not None and first.op == op.Store and not has_memory_operands(first)
    return first if first and is_plain_store and _is_firm_constant(state, first.args[1]) else None
