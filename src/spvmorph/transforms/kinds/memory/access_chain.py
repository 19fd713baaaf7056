"""Deriving one pointer from another."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.memory.choices import any_pointer, site_for
from spvmorph.transforms.record import Record, fresh, ref, spare
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import memory, rules
from spvmorph.transforms.vocabulary.definedness import is_defined, undefined_source
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.memory import class_of, find_pointer, pointee_of
from spvmorph.transforms.vocabulary.placement import available_before, insertion_point, is_dead
from spvmorph.transforms.vocabulary.sites import Site

# An index; the constant that it is clamped to, or 0 for a struct's; and the type that it leads to.
_Stage = tuple[Inst, int, int]


class ClampIds(Record):
    in_range: int = spare(1, "first")
    clamped: int = spare(2, "second")


class AccessChain(Step, number=38, attempts=10, opens=("load", "store", "mutate_pointer", "add_copy_memory")):
    """Derives a pointer to a part, clamping each index that is not a struct's."""

    fresh_id: int = fresh(1)
    pointer_id: int = ref(2)
    indices: Sequence[int] = ref(3, "index_id")
    before: Site = ref(4, "instruction_to_insert_before")
    clamps: Sequence[ClampIds] = ref(5, "fresh_ids_for_clamping")

    def _route(self, state: State) -> list[_Stage] | None:
        module, defs = state.module, state.defs
        outer = defs[pointee_of(state, defs[self.pointer_id])]
        route = []
        for index in map(defs.get, self.indices):
            count = types.part_count(module, outer.id)
            if index is None or not count or not types.is_int32(module, index.type):
                return None
            if outer.op == op.TypeStruct:
                if index.op != op.Constant or index.args[0] >= count:
                    return None
                limit, outer = 0, defs[outer.args[index.args[0]]]
            else:
                limit, outer = module.find(op.Constant, index.type, count - 1), defs[outer.args[0]]
                if not limit:
                    return None
            route.append((index, limit, outer.id))
        return route

    def _result_type(self, state: State, route: list[_Stage]) -> int:
        pointer = state.defs[self.pointer_id]
        part = route[-1][2] if route else pointee_of(state, pointer)
        return state.module.find(op.TypePointer, 0, class_of(state, pointer), part)

    def applies(self, state: State) -> bool:
        pointer, site = find_pointer(state, self.pointer_id), insertion_point(state.module, self.before)
        if pointer is None or site is None or not available_before(pointer, site):
            return False
        route = self._route(state)
        if route is None or not self._result_type(state, route):
            return False
        count = sum([limit != 0 for _, limit, _ in route])
        if count > len(self.clamps) or (count and not state.module.find(op.TypeBool, 0)):
            return False
        return state.are_fresh(
            [self.fresh_id, *[new for ids in self.clamps[:count] for new in (ids.in_range, ids.clamped)]]
        )

    def defect(self, state: State) -> str | None:
        site = self.before.get(state.module)
        for index in map(state.defs.__getitem__, self.indices):
            if index.op == op.Function or not available_before(index, site):
                return f"the index %{index.id} is not available there"
        return None if memory.may_access(state, state.defs[self.pointer_id], site) else in_doubt(self, state)

    def hazard(self, state: State) -> str | None:
        pointer, site = state.defs[self.pointer_id], self.before.get(state.module)
        if self.indices and memory.is_descriptor_array(state, pointer):
            return "a device need not allow an array of descriptors to be indexed by a computed value"
        for index, limit, _ in [] if is_dead(state, site) else self._route(state) or []:
            if limit and (reason := _clamp_hazard(state, pointer, index, limit)):
                return reason
        return memory.naming_hazard(state, pointer, site)

    def apply(self, state: State) -> None:
        module, route = state.module, self._route(state) or []
        insts, args, clamps = [], [self.pointer_id], iter(self.clamps)
        for index, limit, _ in route:
            if limit:
                ids = next(clamps)
                insts.append(Inst(op.ULessThanEqual, module.find(op.TypeBool, 0), ids.in_range, [index.id, limit]))
                insts.append(Inst(op.Select, index.type, ids.clamped, [ids.in_range, index.id, limit]))
            args.append(ids.clamped if limit else index.id)
        chain = Inst(op.AccessChain, self._result_type(state, route), self.fresh_id, args)
        module.insert_before(self.before.get(module), *insts, chain)
        if self.pointer_id in state.facts.irrelevant_pointees:
            state.facts.mark_irrelevant_pointee(self.fresh_id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state, module = gen.state, gen.module
        pointer = any_pointer(gen, lambda inst: types.part_count(module, pointee_of(state, inst)))
        site = site_for(gen, pointer)
        if not gen.usable(pointer, site) or not memory.may_access(state, pointer, site):
            return
        if memory.is_descriptor_array(state, pointer) or memory.is_arrayed_interface(state, pointer):
            return
        part, indices, clamps = pointee_of(state, pointer), list[int](), []
        while (count := types.part_count(module, part)) and (not indices or gen.chance(0.7)):
            member = gen.below(count)
            if gen.defs[part].op == op.TypeStruct:
                indices.append(gen.int32(member, gen.chance()))
            else:
                indices.append(_any_index(gen, site, count))
                clamps.append(ClampIds(gen.fresh(), gen.fresh()))
            part = types.part_type(module, part, [member])
        if rules.traits(state, part).is_data:
            gen.pointer_type(class_of(state, pointer), part)
            gen.take(cls(gen.fresh(), pointer.id, indices, Site.of(site), clamps))


def _clamp_hazard(state: State, pointer: Inst, index: Inst, limit: int) -> str | None:
    for operand in (limit, index.id):
        if state.facts.is_irrelevant(operand):
            return f"the clamp rests on %{operand}, which is irrelevant, so a later step may push it out of bounds"
    if memory.is_arrayed_interface(state, pointer):
        return "the element may belong to a vertex that is not there"
    if index.op == op.Constant:
        return None
    if class_of(state, pointer) == StorageClass.PushConstant:
        return "an index into push constants must be the same in all invocations"
    source = undefined_source(state, index.id)
    return f"the index comes from %{source.id}, which may be undefined, and no clamp bounds that" if source else None


def _any_index(gen: Builder, site: Inst, count: int) -> int:
    """A firm and defined integer, with what its clamp needs."""
    integer = gen.int_type(32, gen.chance())
    gen.bool_type()
    gen.number(integer, count - 1)

    def is_steady(value: Inst) -> bool:
        return value.id not in gen.facts.irrelevant_ids and is_defined(gen.state, value)

    try:
        return gen.value_of_type(site, integer, is_steady).id
    except NoSiteError:
        return gen.number(integer, gen.below(count))
