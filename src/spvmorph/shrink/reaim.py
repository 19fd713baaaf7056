"""Shortening chains: when a step goes, the steps that named its ids are aimed at what it worked on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any, TypeVar

from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.shrink.dependencies import is_id
from spvmorph.shrink.lists import most_that_fit
from spvmorph.shrink.replayer import Replayed
from spvmorph.shrink.search import LogSearch
from spvmorph.transforms.record import REF, SPARE, Record
from spvmorph.transforms.replay import start_replay
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.embedded import EmbeddedOperand
from spvmorph.transforms.vocabulary.sites import Site

AnyRecord = TypeVar("AnyRecord", bound=Record)

# The most ids tried in place of one, and the most forms tried of one step.
_HEIRS, _FORMS = 4, 24


class Inheritance:
    """For each id that a log makes: what may stand in its place, and where its step worked."""

    def __init__(self, search: LogSearch) -> None:
        self._search = search
        self._heirs: dict[int, list[int]] = {}
        self._sites: dict[int, list[Site]] = {}
        self._opcodes: dict[int, int] = {}
        state = start_replay(search.replayer.reference, search.best.steps)
        module = state.module
        for step in search.best.steps:
            ids = search.mentions.of(step)
            around = [(inst.id, _sort_of(inst)) for inst in _surroundings(module, ids.used)]
            step.apply(state)
            copies = {copy: original for original, copy in _copied(step)}
            new = set(ids.made)
            for made in ids.made:
                if inst := module.defs.get(made):
                    alike = [other for other, sort in around if sort == _sort_of(inst)]
                    self._heirs[made] = [copies[made]] if made in copies else alike + _earlier_globals(module, inst)
                    self._sites[made], self._opcodes[made] = [*_sites_in(step), *_next_older(inst, new)], inst.op

    def replay(self, log: Sequence[Step]) -> Replayed:
        """Replay, but re-aim each step that names an id which is no longer made."""
        replayer = self._search.replayer
        state, taken = start_replay(replayer.reference, log), []
        first_overflow_id = state.next_overflow_id
        for step in log:
            used = self._search.mentions.of(step).used
            lost = [each for each in used if each in self._heirs and each not in state.defs]
            for form in [*islice(self._forms(step, lost, state.module), _FORMS), step] if lost else [step]:
                if replayer.take(state, form):
                    taken.append(self._search.derive(form, step))
                    break
        return replayer.settled(taken, state, first_overflow_id)

    def _forms(self, step: Step, lost: list[int], module: Module) -> Iterator[Step]:
        choices = [self._living_heirs(each, module) or [each] for each in lost]
        moved = [site for site in _sites_in(step) if site.base in lost]
        for heirs in product(*choices):
            new_ids = dict(zip(lost, heirs, strict=True))
            for sites in product(*[self._new_sites(site, new_ids, module) for site in moved]):
                yield _with_ids(step, new_ids, dict(zip(moved, sites, strict=True)))

    def _living_heirs(self, lost: int, module: Module) -> list[int]:
        found, seen = [lost], {lost}
        for each in found:
            if each not in module.defs:
                found += [heir for heir in self._heirs.get(each, ()) if heir not in seen]
                seen.update(self._heirs.get(each, ()))
        return [each for each in found if each in module.defs][:_HEIRS]

    def _new_sites(self, site: Site, new_ids: Mapping[int, int], module: Module) -> list[Site]:
        """Sites near where the lost base stood: first those of the same opcode, then the place itself."""
        anchors, seen = [site], {site.base}
        for anchor in anchors:
            if anchor.base not in module.defs:
                anchors += [earlier for earlier in self._sites.get(anchor.base, ()) if earlier.base not in seen]
                seen.update(earlier.base for earlier in anchors)
        places = [inst for anchor in anchors if (inst := anchor.find(module))]
        near = [site.replace(base=Site.of(place).base) for place in places] + [site.replace(base=new_ids[site.base])]
        is_itself = self._opcodes.get(site.base) == site.opcode and not site.skip
        found = [*map(Site.of, places), *near] if is_itself and places else [*near, *map(Site.of, places)]
        return [each for each in dict.fromkeys(found) if each.find(module)]


def _sort_of(inst: Inst) -> tuple[int, int]:
    """Labels stand in for labels, functions for functions, and values for values of their type."""
    return (inst.op, 0) if inst.op == op.Function or not inst.type else (0, inst.type)


def _surroundings(module: Module, used: Sequence[int]) -> list[Inst]:
    """What the ids name, then the blocks and functions that hold those."""
    named = [module.defs[each] for each in used if each in module.defs]
    blocks = [inst.block for inst in named if inst.block]
    return [*dict.fromkeys(named + [block.label for block in blocks] + [block.function.inst for block in blocks])]


def _next_older(inst: Inst, new: set[int]) -> list[Site]:
    """The next result in the block that was there before the step."""
    later = inst.block.insts[inst.block.insts.index(inst) :] if inst.block and inst.op != op.Label else []
    return [*islice((Site.of(other) for other in later if other.id and other.id not in new), 1)]


def _earlier_globals(module: Module, inst: Inst) -> list[int]:
    peers = module.by_type[inst.type] if inst.type else module.declared.get((inst.op, 0, *inst.args), [])
    alike = (
        other for other in peers if other is not inst and other.block is None and _sort_of(other) == _sort_of(inst)
    )
    return [other.id for other in islice(alike, 2) if other.op not in (op.FunctionParameter, op.Function)]


def _copied(step: Step) -> Iterator[tuple[int, int]]:
    for field in step.fields:
        if field.element is tuple and field.role == SPARE:
            yield from getattr(step, field.name)


def _sites_in(record: Record) -> Iterator[Site]:
    for field in record.fields:
        if field.role == REF and field.element not in (int, bool, tuple):
            value = getattr(record, field.name)
            for inner in value if field.repeated else [value]:
                yield from [inner] if isinstance(inner, Site) else _sites_in(inner)


def _with_ids(record: AnyRecord, new_ids: Mapping[int, int], new_sites: Mapping[Site, Site]) -> AnyRecord:
    def changed(value: Any, role: str) -> Any:
        if isinstance(value, Site):
            return new_sites.get(value, value)
        if isinstance(value, EmbeddedOperand):
            return value.replace(words=[new_ids.get(word, word) for word in value.words]) if is_id(value) else value
        if isinstance(value, Record):
            return _with_ids(value, new_ids, new_sites)
        if isinstance(value, int):
            return new_ids.get(value, value) if role == REF else value
        return changed(value[0], REF), changed(value[1], role)

    changes = {}
    for field in record.fields:
        if field.role == REF or (field.role == SPARE and field.element is tuple):
            value = getattr(record, field.name)
            changes[field.name] = (
                [changed(item, field.role) for item in value] if field.repeated else changed(value, field.role)
            )
    return record.replace(**changes)


def shorten_chains(search: LogSearch, steps: Sequence[Step]) -> bool:
    """Drop what can go of these steps, and keep the steps that hang on them. Says whether any went."""
    inheritance = Inheritance(search)

    def without(batch: Sequence[Step]) -> Replayed | None:
        made = inheritance.replay(search.less(batch))
        return made if search.keeps_needed(made, batch) else None

    return search.sweep(steps, lambda batch: most_that_fit(batch, without) or search.best, len(steps))
