"""Values that a phi must carry, since they leave some blocks or a new edge goes round them."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from spvmorph.ir import types
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.placement import is_reachable, place_of_use

_FIT_FOR_ANY_VALUE = frozenset({Decoration.RelaxedPrecision, Decoration.NoContraction, Decoration.NonUniform})


def can_join(state: State, value: Inst) -> bool:
    """Whether a phi or a struct member may surely stand for the value, and bear its decorations."""
    module = state.module
    fits = value.id not in module.decorations or _FIT_FOR_ANY_VALUE.issuperset(types.decorations_of(module, value.id))
    return fits and rules.is_plain(state, value.type)


def all_joinable(state: State, values: Iterable[Inst]) -> bool:
    return all(can_join(state, value) for value in values)


def escaping_values(state: State, blocks: Collection[Block]) -> list[Inst] | None:
    """The values of these blocks that others use, if a phi can stand for each at all those uses."""
    users, found = state.module.users, []
    for inst in [inst for block in blocks for inst in block.insts if inst.id]:
        if outside := [user.block for user in users.get(inst.id, ()) if user.block and user.block not in blocks]:
            if not can_join(state, inst) or not all(map(is_reachable, outside)):
                return None
            found.append(inst)
    return found


def bypassed_values(state: State, source: Block, target: Block) -> list[Inst] | None:
    """The values that a new edge would skip, if phis in its target can make up for that."""
    dominance = source.function.dominance
    if target.is_loop_header or not dominance.reaches(target) or not all_joinable(state, target.phis):
        return None
    found = []
    skipped = dominance.immediate.get(target)
    while skipped and not dominance.dominates(skipped, source):
        elsewhere: list[Block] = []
        for inst in skipped.insts:
            places = [place_of_use(*use) for use in state.module.uses(inst.id) if use[0].block] if inst.id else []
            others = [place for place in places if not dominance.dominates(target, place)]
            elsewhere += others
            if len(others) < len(places):
                found.append(inst)
        if _leads_to(target, elsewhere, avoiding=skipped):
            return None
        skipped = dominance.immediate.get(skipped)
    return found if all_joinable(state, found) else None


def _leads_to(start: Block, goals: list[Block], avoiding: Block) -> bool:
    pending = [goal for goal in dict.fromkeys(goals) if goal is not avoiding]
    seen = {avoiding, *pending}
    for block in pending:
        for source in block.predecessors:
            if source not in seen:
                seen.add(source)
                pending.append(source)
    return start in seen
