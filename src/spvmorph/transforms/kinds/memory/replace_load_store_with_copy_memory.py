"""Storing a loaded value by OpCopyMemory, which reads the source again."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import BuiltIn, Decoration, ExecutionModel, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import ATOMICS, BARRIERS, MEMORY_BARRIERS, of_class
from spvmorph.ir.operands import opcode_name
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import memory, rules
from spvmorph.transforms.vocabulary.decorations import decoration_at_stake
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.effects import GLSL_WRITERS, glsl_instruction, is_debug, is_pure, root_of
from spvmorph.transforms.vocabulary.memory import class_of
from spvmorph.transforms.vocabulary.placement import is_dead
from spvmorph.transforms.vocabulary.sites import Site

_WRITES = ATOMICS - {op.AtomicLoad} | {op.Store, op.CopyMemory, op.CopyMemorySized}
_SAFE_ACROSS_BARRIERS = memory.OWN_MEMORY | (memory.READ_ONLY - {StorageClass.PushConstant})
_BUFFERS = frozenset({StorageClass.Uniform, StorageClass.StorageBuffer, StorageClass.PhysicalStorageBuffer})
_WRITE_NOTHING = of_class("Image", "Derivative", "Non-Uniform") - {op.ImageWrite} | {op.Load, op.AtomicLoad, op.Nop}


def _may_change(state: State, inst: Inst, source: Inst) -> bool:
    """Whether the pointee of `source` may differ after the instruction. Of one that we do not know, it may."""
    module = state.module
    if inst.op in _WRITE_NOTHING or is_pure(module, inst) or is_debug(module, inst):
        return False
    storage_class, root = class_of(state, source), root_of(module, source.id)
    if inst.op in BARRIERS:
        return memory.is_shared(state, source)
    if storage_class in memory.READ_ONLY and not memory.is_shared(state, source):
        return _is_changing_built_in(state, root)
    is_local = storage_class == StorageClass.Function and root.op == op.Variable
    if not is_local and glsl_instruction(module, inst) not in GLSL_WRITERS:
        return True
    # Only a pointer among its operands can lead to the source.
    reached = [root_of(module, operand) for operand in inst.used_ids if memory.find_pointer(state, operand)]
    return any(_may_overlap(state, root, other) for other in reached)


def _is_changing_built_in(state: State, variable: Inst) -> bool:
    """A call may demote the invocation, or, in the stages after compute, trace a ray and move to another subgroup."""
    built_in = types.decorations_of(state.module, variable.id).get(Decoration.BuiltIn)
    return built_in is not None and (
        built_in == [BuiltIn.HelperInvocation] or max(rules.stages(state), default=0) > ExecutionModel.GLCompute
    )


def _may_overlap(state: State, first: Inst, second: Inst) -> bool:
    classes = {class_of(state, first), class_of(state, second)}
    if first.op == second.op == op.Variable and classes <= memory.OWN_MEMORY:
        return first is second
    return len(classes) == 1 or classes <= _BUFFERS


class ReplaceLoadStoreWithCopyMemory(
    Step, number=62, attempts=12, opens=("replace_copy_memory_with_load_store", "set_memory_operands_mask")
):
    """Turns the store of a loaded value into OpCopyMemory."""

    load: Site = ref(1, "load_instruction_descriptor")
    store: Site = ref(2, "store_instruction_descriptor")

    def applies(self, state: State) -> bool:
        load, store = self.load.find(state.module), self.store.find(state.module)
        if load is None or store is None or (load.op, store.op) != (op.Load, op.Store):
            return False
        if store.args[1] != load.id or store.block is not load.block:
            return False
        opcodes = {inst.op for inst in _between(load, store)}
        return opcodes.isdisjoint(_WRITES) and (
            opcodes.isdisjoint(MEMORY_BARRIERS) or class_of(state, state.defs[load.args[0]]) in _SAFE_ACROSS_BARRIERS
        )

    def defect(self, state: State) -> str | None:
        source, target = (state.defs[site.get(state.module).args[0]] for site in (self.load, self.store))
        return None if memory.is_copyable(state, target, source) else in_doubt(self, state)

    def hazard(self, state: State) -> str | None:
        load, store = self.load.get(state.module), self.store.get(state.module)
        source, target = state.defs[load.args[0]], state.defs[store.args[0]]
        if is_dead(state, store):
            return None
        if memory.has_memory_operands(load) or memory.has_memory_operands(store):
            return "the copy lacks the memory operands of the load and the store"
        if Decoration.Volatile in memory.any_qualifiers(state, source):
            return f"%{source.id} is Volatile, and is read a second time"
        for inst in _between(load, store):
            if _may_change(state, inst, source):
                return f"%{source.id} is now read after an {opcode_name(inst.op)}, by when it may have changed"
        irrelevant = state.facts.irrelevant_pointees
        if (
            source.id in irrelevant or root_of(state.module, source.id).id in irrelevant
        ) and target.id not in irrelevant:
            return f"%{source.id} is irrelevant, so a later step may write to it between the load and the copy"
        return decoration_at_stake(state, [load.id])

    def apply(self, state: State) -> None:
        load, store = self.load.get(state.module), self.store.get(state.module)
        state.module.rewrite(store, op.CopyMemory, [store.args[0], load.args[0]])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        def stores_a_load(store: Inst) -> bool:
            value = gen.defs[store.args[1]]
            return value.op == op.Load and value.block is store.block

        store = gen.pick_where(gen.module.by_opcode[op.Store], stores_a_load)
        gen.take(cls(Site.of(gen.defs[store.args[1]]), Site.of(store)))


def _between(first: Inst, last: Inst) -> list[Inst]:
    insts = first.home.insts
    return insts[insts.index(first) + 1 : insts.index(last)]
