"""Kinds that compute an operand again, to the same bits, just before its use."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import ref
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.placement import before_use, is_reachable
from spvmorph.transforms.vocabulary.replaceable import takes_equal_value
from spvmorph.transforms.vocabulary.sites import Use

_DRAWS = 10
_MAX_SCALARS = 16


class Detour(EmittingStep):
    """The operand is plain data with no decorations, and is not irrelevant. A kind's own fields start at 4."""

    use: Use = ref(3)

    def fits(self, state: State, value: Inst) -> bool:
        raise NotImplementedError

    def detour(self, code: Emitter, value: Inst) -> int:
        """Write the code, and return the id of a value of the same type that is equal."""
        raise NotImplementedError

    def site(self, state: State) -> Inst:
        """The instruction that the code goes before."""
        return before_use(self.use.user.get(state.module), self.use.position)

    def applies(self, state: State) -> bool:
        user = self.use.find(state.module)
        return (
            user is not None
            and _is_open(state, user, self.use.position)
            and self.fits(state, state.defs[self.use.value])
        )

    def apply(self, state: State) -> None:
        user = self.use.user.get(state.module)
        code = Emitter(state, self, before_use(user, self.use.position))
        state.module.set_arg(user, self.use.position, self.detour(code, state.defs[self.use.value]))


def is_unmarked(state: State, value: Inst) -> bool:
    """Whether an equal value would lose nothing that this one has: no decoration, and no irrelevance."""
    return (
        value.op not in (op.Function, op.Undef)
        and value.id not in state.module.decorations
        and not state.facts.is_irrelevant(value.id)
    )


def is_word(state: State, value: Inst) -> bool:
    return types.is_int32(state.module, value.type)


def is_small_value(state: State, value: Inst) -> bool:
    return rules.is_small(state, value.type, _MAX_SCALARS)


def _is_open(state: State, user: Inst, position: int) -> bool:
    value = state.defs[user.args[position]]
    return (
        rules.is_plain(state, value.type)
        and is_unmarked(state, value)
        and takes_equal_value(state, user, position)
        and is_reachable(before_use(user, position).home)
    )


def random_use(gen: Builder, accept: Callable[[State, Inst], object], users: Sequence[int] = ()) -> tuple[Use, Inst]:
    """An operand that may take a detour, and its value. `users` narrows the search to those opcodes."""
    for _ in range(_DRAWS):
        user = gen.instruction(users) if users else gen.any_instruction()
        for position in gen.shuffled(user.refs[:6]):
            value = gen.defs[user.args[position]]
            if value.type and accept(gen.state, value) and _is_open(gen.state, user, position):
                return Use.of(user, position), value
    raise NoSiteError
