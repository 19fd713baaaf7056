"""What the kinds of this family share: one check of their operands, and choices for their proposers."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.placement import before_use, is_reachable
from spvmorph.transforms.vocabulary.synonymy import may_have_synonym

MISPLACED = "no such instruction may stand among phis or variables, or after a merge"
USES_SYNONYMS = ("replace_id_with_synonym", "add_opphi_synonym")
# Each scalar of a value costs a fact when the value gets a synonym.
MAX_SCALARS = 24
_TRIES = 10


def values_defect(step: Step, state: State, values: Iterable[int]) -> str | None:
    """Plain data may be used anywhere; any other operand is in doubt."""
    for value in map(state.defs.__getitem__, values):
        if value.op == op.Function:
            return f"%{value.id} is a function, not a value"
        if not rules.is_plain(state, value.type):
            return in_doubt(step, state)
    return None


def is_small(state: State, type_id: int) -> bool:
    return rules.is_small(state, type_id, MAX_SCALARS)


def used_value(gen: Builder, accept: Callable[[Inst], object]) -> tuple[Inst, Inst]:
    """A value that may have a synonym, and a live site before one of its uses, where a synonym could take over."""
    defs, dead = gen.defs, gen.facts.dead_blocks
    for _ in range(_TRIES):
        user = gen.any_instruction()
        if not user.refs or user.op == op.Variable:
            continue
        position = gen.pick(user.refs)
        value = defs[user.args[position]]
        if value.type and accept(value) and may_have_synonym(gen.state, value):
            site = before_use(user, position)
            if site.home.id not in dead and is_reachable(site.home) and gen.usable(value, site):
                return value, site
    raise NoSiteError


def value_of_shape(gen: Builder, type_opcodes: Iterable[int]) -> tuple[Inst, Inst]:
    """A small value whose type has one of these opcodes, and a site where it is available."""
    for _ in range(_TRIES):
        shape = gen.instruction(type_opcodes).id
        if (values := gen.module.by_type.get(shape)) and is_small(gen.state, shape):
            value = gen.pick_where(values, lambda value: value.op not in (op.Function, op.Undef))
            return value, gen.site_after(value)
    raise NoSiteError


def values_of_type(gen: Builder, site: Inst, type_id: int, count: int) -> list[int]:
    """So many values of a plain type, each computed shortly before the site, or zero."""
    pool = [inst.id for inst in gen.nearby(site) if inst.type == type_id and inst.op != op.Undef]
    if len(pool) < 2:
        pool.append(gen.zero(type_id))
    return [gen.pick(pool) for _ in range(count)]
