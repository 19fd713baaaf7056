"""Calling a function whose effects cannot matter."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.calls import callers_closure, calls_leading_to, inlined_size, is_entry_point
from spvmorph.ir.constructs import nest_of
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Function, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.functions.arguments import any_argument
from spvmorph.transforms.record import fresh, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import passing, rules
from spvmorph.transforms.vocabulary.definedness import undefined_source
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.memory import OWN_MEMORY, passing_hazard
from spvmorph.transforms.vocabulary.placement import insertion_point, is_dead, offers
from spvmorph.transforms.vocabulary.sites import Site

# The most instructions that one new call may add once a driver has inlined everything.
_MAX_GROWTH, _MAX_GROWTH_IN_LOOP = 800, 160
# The most calls that may lead to a function that gains a call.
_MAX_CHAIN = 16


class FunctionCall(
    Step,
    number=37,
    attempts=5,
    opens=("inline_function", "replace_irrelevant_id", "add_parameter"),
    needs=("add_function", "add_dead_block"),
):
    """Inserts a call: from a dead block to any function, or from anywhere to a live-safe one."""

    fresh_id: int = fresh(1)
    callee_id: int = ref(2)
    arguments: Sequence[int] = ref(3, "argument_id")
    before: Site = ref(4, "instruction_to_insert_before")

    def applies(self, state: State) -> bool:
        facts, callee = state.facts, state.module.function_by_id.get(self.callee_id)
        site = insertion_point(state.module, self.before)
        if callee is None or site is None or len(self.arguments) != len(callee.params):
            return False
        never_runs = is_dead(state, site)
        for argument, param in zip(self.arguments, callee.params, strict=True):
            if not offers(state, argument, param.type, site):
                return False
            if types.pointee(state.module, param.type) and not (
                state.defs[argument].op in (op.Variable, op.FunctionParameter)
                and (never_runs or argument in facts.irrelevant_pointees)
            ):
                return False
        return (never_runs or callee.id in facts.livesafe_functions) and _may_call(site.home.function, callee)

    def defect(self, state: State) -> str | None:
        caller = self.before.get(state.module).home.function
        if _is_simple_call(state, caller, state.module.function_by_id[self.callee_id]) and all(
            passing.is_simple_argument(state, argument, caller) for argument in self.arguments
        ):
            return None
        return in_doubt(self, state)

    def hazard(self, state: State) -> str | None:
        if is_dead(state, self.before.get(state.module)):
            return None
        if self.callee_id in state.facts.fragments:
            return f"%{self.callee_id} was outlined from live-safe code, and trusts its arguments"
        for argument in map(state.defs.__getitem__, self.arguments):
            if not types.pointee(state.module, argument.type) and undefined_source(state, argument.id):
                return f"%{argument.id} may be undefined, and the callee may branch on it"
            if types.storage_class(state.module, argument.type) not in (None, *OWN_MEMORY):
                return f"the callee may race with other invocations on %{argument.id}"
        return passing_hazard(state, self.arguments)

    def apply(self, state: State) -> None:
        call = Inst(op.FunctionCall, state.defs[self.callee_id].type, self.fresh_id, [self.callee_id, *self.arguments])
        state.module.insert_before(self.before.get(state.module), call)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        facts = gen.facts
        livesafe = [function for function in facts.livesafe_functions if function not in facts.fragments]
        if livesafe and (not facts.dead_blocks or gen.chance(0.6)):
            cls.call(gen, gen.module.function_by_id[gen.pick(livesafe)])
        else:
            site = gen.site(gen.dead_block())
            cls.call(gen, gen.pick_where(gen.module.functions, lambda callee: not is_entry_point(callee)), site)

    @classmethod
    def call(cls, gen: Builder, callee: Function, site: Inst | None = None) -> None:
        """Call from the site, or from a random one."""
        site = site or gen.site()
        caller = site.home.function
        if not _may_call(caller, callee) or not _is_affordable(gen.state, site, callee):
            return
        arguments = [any_argument(gen, site, param.type) for param in callee.params]
        gen.take(cls(gen.fresh(), callee.id, arguments, Site.of(site)))


def _may_call(caller: Function, callee: Function) -> bool:
    return not is_entry_point(callee) and callee not in callers_closure(caller)


def _is_simple_call(state: State, caller: Function, callee: Function) -> bool:
    result = callee.inst.type
    returns_simply = state.defs[result].op == op.TypeVoid or rules.is_plain(state, result)
    return returns_simply and passing.runs_wherever(state, callee, caller)


def _is_affordable(state: State, site: Inst, callee: Function) -> bool:
    """Calls multiply code and work, and a driver that runs out of time would look like one that hangs."""
    chain = calls_leading_to(site.home.function, _MAX_CHAIN)
    is_live = not is_dead(state, site)
    repeats = is_live and any(inst.home.is_loop_header or nest_of(inst.home).loop for inst in [site, *chain])
    limit = (_MAX_GROWTH_IN_LOOP if repeats else _MAX_GROWTH) // max(1, len(chain))
    is_small = len(chain) <= _MAX_CHAIN and inlined_size(callee, limit) <= limit
    return is_small and not (repeats and _loops_or_calls(callee))


def _loops_or_calls(function: Function) -> bool:
    return any(inst.op in (op.LoopMerge, op.FunctionCall) for block in function.blocks for inst in block.insts)
