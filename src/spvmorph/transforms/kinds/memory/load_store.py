"""New reads and writes."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration, MemorySemantics, Scope, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.kinds.memory.choices import has_small_pointee, readable, site_for
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import memory, rules
from spvmorph.transforms.vocabulary.definedness import is_defined, undefined_source
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.memory import class_of, find_pointer, pointee_of
from spvmorph.transforms.vocabulary.placement import available_before, insertion_point, is_dead
from spvmorph.transforms.vocabulary.sites import Site

_SEMANTICS = {
    StorageClass.Workgroup: MemorySemantics.WorkgroupMemory,
    StorageClass.StorageBuffer: MemorySemantics.UniformMemory,
    StorageClass.PhysicalStorageBuffer: MemorySemantics.UniformMemory,
    StorageClass.CrossWorkgroup: MemorySemantics.CrossWorkgroupMemory,
    StorageClass.AtomicCounter: MemorySemantics.AtomicCounterMemory,
    StorageClass.Image: MemorySemantics.ImageMemory,
}
_HANDLES = (op.TypeImage, op.TypeSampler, op.TypeSampledImage)


def _orders_nothing(state: State, pointer: Inst, scope: int, semantics: int) -> bool:
    """Whether the operands are the constants of a relaxed atomic that concerns one invocation alone."""
    expected = (scope, Scope.Invocation), (semantics, _SEMANTICS.get(class_of(state, pointer), 0))
    return all(
        (inst := state.defs.get(operand)) and inst.op == op.Constant and types.is_int32(state.module, inst.type)
        and inst.args == [value]
        for operand, value in expected
    )  # fmt: skip


def _allows_atomic_load(state: State, pointer: Inst) -> bool:
    """Vulkan forbids a relaxed atomic to name a storage class, and only for a BufferBlock do these steps name none."""
    in_buffer_block = class_of(state, pointer) == StorageClass.Uniform and memory.is_shared(state, pointer)
    return in_buffer_block and types.is_int32(state.module, pointee_of(state, pointer))


def _is_read_only(state: State, pointer: Inst) -> bool:
    storage_class = class_of(state, pointer)
    if storage_class == StorageClass.Uniform and memory.block_kind(state, pointer) == Decoration.BufferBlock:
        storage_class = StorageClass.StorageBuffer
    return storage_class in memory.READ_ONLY or Decoration.NonWritable in types.decorations_of(state.module, pointer.id)


class Load(Step, number=35, attempts=12, opens=("add_synonym", "store", "composite_extract")):
    """Inserts a plain or atomic read."""

    fresh_id: int = fresh(1)
    pointer_id: int = ref(2)
    is_atomic: bool = literal(3)
    scope: int = ref(4, "memory_scope_id")
    semantics: int = ref(5, "memory_semantics_id")
    before: Site = ref(6, "instruction_to_insert_before")

    def applies(self, state: State) -> bool:
        pointer, site = find_pointer(state, self.pointer_id), insertion_point(state.module, self.before)
        if pointer is None or site is None or not available_before(pointer, site):
            return False
        return not self.is_atomic or _orders_nothing(state, pointer, self.scope, self.semantics)

    def defect(self, state: State) -> str | None:
        pointer = state.defs[self.pointer_id]
        pointee = pointee_of(state, pointer)
        if self.is_atomic:
            loadable = _allows_atomic_load(state, pointer)
        else:
            loadable = rules.traits(state, pointee).is_data or state.defs[pointee].op in _HANDLES
        sure = loadable and memory.may_access(state, pointer, self.before.get(state.module))
        return None if sure else in_doubt(self, state)

    def hazard(self, state: State) -> str | None:
        return memory.reading_hazard(state, state.defs[self.pointer_id], self.before.get(state.module))

    def apply(self, state: State) -> None:
        load = Inst(
            op.AtomicLoad if self.is_atomic else op.Load,
            pointee_of(state, state.defs[self.pointer_id]),
            self.fresh_id,
            [self.pointer_id, self.scope, self.semantics] if self.is_atomic else [self.pointer_id],
        )
        state.module.insert_before(self.before.get(state.module), load)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        pointer, site = readable(gen, bool)
        atomic = (
            is_dead(gen.state, site)
            and not gen.avoids(Construct.ATOMICS_ON_PLAIN_MEMORY)
            and _allows_atomic_load(gen.state, pointer)
        )
        scope, semantics = (gen.int32(Scope.Invocation), gen.int32(0)) if atomic else (0, 0)
        gen.take(cls(gen.fresh(), pointer.id, atomic, scope, semantics, Site.of(site)))


class Store(
    Step,
    number=36,
    attempts=12,
    opens=("load", "replace_load_store_with_copy_memory", "replace_irrelevant_id"),
    needs=("add_local_variable", "add_global_variable"),
):
    """Inserts a plain or atomic write, in a dead block or to memory that does not matter."""

    pointer_id: int = ref(1)
    is_atomic: bool = literal(2)
    scope: int = ref(3, "memory_scope_id")
    semantics: int = ref(4, "memory_semantics_id")
    value_id: int = ref(5)
    before: Site = ref(6, "instruction_to_insert_before")

    def applies(self, state: State) -> bool:
        pointer, site = find_pointer(state, self.pointer_id), insertion_point(state.module, self.before)
        value = state.defs.get(self.value_id)
        if pointer is None or site is None or value is None:
            return False
        return (
            (is_dead(state, site) or pointer.id in state.facts.irrelevant_pointees)
            and value.type == pointee_of(state, pointer)
            and not _is_read_only(state, pointer)
            and available_before(pointer, site)
            and available_before(value, site)
            and (not self.is_atomic or _orders_nothing(state, pointer, self.scope, self.semantics))
        )

    def defect(self, state: State) -> str | None:
        value = state.defs[self.value_id]
        storable = not self.is_atomic and value.op != op.Function and rules.traits(state, value.type).is_data
        sure = storable and memory.may_access(state, state.defs[self.pointer_id], self.before.get(state.module))
        return None if sure else in_doubt(self, state)

    def hazard(self, state: State) -> str | None:
        site = self.before.get(state.module)
        if not is_dead(state, site) and (source := undefined_source(state, self.value_id)):
            return f"%{source.id} may be undefined, and code that reads irrelevant memory may branch on it"
        return memory.writing_hazard(state, state.defs[self.pointer_id], site)

    def apply(self, state: State) -> None:
        if self.is_atomic:
            store = Inst(op.AtomicStore, 0, 0, [self.pointer_id, self.scope, self.semantics, self.value_id])
        else:
            store = Inst(op.Store, 0, 0, [self.pointer_id, self.value_id])
        state.module.insert_before(self.before.get(state.module), store)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state, facts = gen.state, gen.facts

        def is_writable(inst: Inst) -> bool:
            return (
                bool(find_pointer(state, inst.id)) and has_small_pointee(gen, inst) and not _is_read_only(state, inst)
            )

        if facts.dead_blocks and (gen.chance() or not facts.irrelevant_pointees):
            site = gen.site(gen.dead_block())
            pointer = gen.value(site, is_writable)
        else:
            chosen = gen.pick_where(list(facts.irrelevant_pointees), lambda pointer: is_writable(gen.defs[pointer]))
            pointer = gen.defs[chosen]
            site = site_for(gen, pointer)
        never_runs = is_dead(state, site)
        value = gen.value_of_type(site, pointee_of(state, pointer), lambda inst: never_runs or is_defined(state, inst))
        gen.take(cls(pointer.id, False, 0, 0, value.id, Site.of(site)))
