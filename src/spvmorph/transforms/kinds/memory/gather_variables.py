"""Several variables become the parts of one."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import FIXED_CONSTANTS, PLAIN_CHAINS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.memory import scratch
from spvmorph.transforms.kinds.memory.scratch import ARRAY, STRUCT, VECTOR_OR_MATRIX
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.memory import OWN_MEMORY, pointee_of

_MAX_VARIABLES, _MAX_USES = 4, 32
# A call is not among these: its argument must be a whole variable.
_ACCESSES = frozenset({op.Load, op.Store, op.CopyMemory, *PLAIN_CHAINS})


class GatherVariables(
    EmittingStep,
    number=1065,
    attempts=4,
    opens=("gather_variables", "split_access_chain", "obfuscate_constants", "mutate_pointer"),
    needs=("value_to_variable",),
    share=0.6,
):
    """Makes Function or Private variables the parts of one struct, array, vector or matrix."""

    variables: Sequence[int] = ref(3)
    shape: int = literal(4, choices=scratch.SHAPES)

    def applies(self, state: State) -> bool:
        count = len(self.variables)
        if not 0 < count == len(set(self.variables) & state.defs.keys()) <= _MAX_VARIABLES:
            return False
        variables = [state.defs[variable] for variable in self.variables]
        if not all(
            _is_movable(state, variable) and _go_together(state, variable, variables[0]) for variable in variables
        ):
            return False
        parts = [pointee_of(state, variable) for variable in variables]
        is_small = sum(rules.traits(state, part).scalars for part in parts) <= scratch.MAX_SCALARS
        return is_small and self.shape in _shapes(state, parts)

    def apply(self, state: State) -> None:
        module = state.module
        variables = [state.defs[variable] for variable in self.variables]
        parts = [pointee_of(state, variable) for variable in variables]
        code = Emitter(state, self, variables[0])
        whole_type, initialiser = scratch.composite_type(code, self.shape, parts), 0
        if any(variable.args[1:] for variable in variables):
            starts = [
                variable.args[1] if variable.args[1:] else code.null(part)
                for variable, part in zip(variables, parts, strict=True)
            ]
            initialiser = code.declare(op.ConstantComposite, whole_type, *starts)
        whole = scratch.new_variable(code, variables[0].args[0], whole_type, initialiser)
        if variables[0].id in state.facts.irrelevant_pointees:
            state.facts.mark_irrelevant_pointee(whole)

        for place, variable in enumerate(variables):
            index = code.int32(place, signed=True)
            for user, position in scratch.uses_in_code(state, variable.id):
                if user.op in PLAIN_CHAINS:
                    module.rewrite(user, user.op, [whole, index, *user.args[1:]])
                else:
                    code.site = user
                    module.set_arg(user, position, code.emit(op.AccessChain, variable.type, whole, index))
            for entry, position in module.uses(variable.id):
                module.rewrite(entry, entry.op, entry.args[:position] + entry.args[position + 1 :])
            module.remove(variable)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state, everywhere = gen.state, gen.module.by_opcode[op.Variable]
        first = gen.pick_where(everywhere, lambda variable: _is_movable(state, variable))
        pool = gen.module.by_type[first.type] if gen.chance() else first.block.insts if first.block else everywhere
        chosen = [first]
        for other in [gen.pick(pool) for _ in range(8)]:
            is_wanted = len(chosen) < _MAX_VARIABLES and other.op == op.Variable and other not in chosen
            if is_wanted and _go_together(state, first, other) and _is_movable(state, other):
                chosen.append(other)
        shape = gen.pick(_shapes(state, [pointee_of(state, variable) for variable in chosen]))
        gen.take(cls([], [], [variable.id for variable in chosen], shape))


def _is_movable(state: State, variable: Inst) -> bool:
    module = state.module
    return (
        variable.op == op.Variable
        and variable.args[0] in OWN_MEMORY
        and variable.id not in module.decorations
        and variable.type not in module.decorations
        and scratch.is_storable(state, pointee_of(state, variable))
        and all(state.defs[initialiser].op in FIXED_CONSTANTS for initialiser in variable.args[1:])
        and len(module.users.get(variable.id, ())) <= _MAX_USES
        and all(
            user.op in (op.EntryPoint, op.Name) or (user.op in _ACCESSES and not _stores_pointer(user, variable))
            for user in module.users.get(variable.id, ())
        )
    )


def _stores_pointer(user: Inst, variable: Inst) -> bool:
    return user.op == op.Store and user.args[1] == variable.id


def _go_together(state: State, one: Inst, other: Inst) -> bool:
    """They have one scope, and both matter or neither does."""
    irrelevant = state.facts.irrelevant_pointees
    return one.block is other.block and (one.id in irrelevant) == (other.id in irrelevant)


def _shapes(state: State, parts: Sequence[int]) -> list[int]:
    if len(set(parts)) > 1:
        return [STRUCT]
    is_row = len(parts) > 1 and scratch.row_opcode(state, parts[0])
    return [STRUCT, ARRAY, VECTOR_OR_MATRIX] if is_row else [STRUCT, ARRAY]
