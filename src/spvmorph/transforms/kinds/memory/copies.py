"""Copies, written as stores and loads."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import CONSTANTS
from spvmorph.transforms.builder import MAX_SCALARS, Builder
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import memory, rules
from spvmorph.transforms.vocabulary.decorations import decoration_at_stake
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.placement import is_dead
from spvmorph.transforms.vocabulary.sites import Site

_OPENS = ("replace_load_store_with_copy_memory", "set_memory_operands_mask")


class ReplaceCopyObjectWithStoreLoad(Step, number=60, attempts=6, opens=_OPENS, needs=("add_synonym",)):
    """Routes an OpCopyObject through a new variable."""

    result_id: int = ref(1, "copy_object_result_id")
    variable_id: int = fresh(2, "fresh_variable_id")
    storage_class: int = literal(3, "variable_storage_class")
    initializer_id: int = ref(4, "variable_initializer_id")

    def applies(self, state: State) -> bool:
        copy, initialiser = state.defs.get(self.result_id), state.defs.get(self.initializer_id)
        if copy is None or initialiser is None or copy.op != op.CopyObject or initialiser.op not in CONSTANTS:
            return False
        return (
            initialiser.type == copy.type
            and state.defs[copy.type].op != op.TypePointer
            and self.storage_class in memory.OWN_MEMORY
            and state.module.find(op.TypePointer, 0, self.storage_class, copy.type) != 0
        )

    def defect(self, state: State) -> str | None:
        fits = rules.can_hold(state, self.storage_class, state.defs[self.result_id].type)
        return None if fits else in_doubt(self, state)

    def hazard(self, state: State) -> str | None:
        return decoration_at_stake(state, [self.result_id])

    def apply(self, state: State) -> None:
        copy = state.defs[self.result_id]
        source = copy.args[0]
        memory.add_own_variable(state, copy, self.variable_id, self.storage_class, self.initializer_id)
        state.module.insert_before(copy, Inst(op.Store, 0, 0, [self.variable_id, source]))
        state.module.rewrite(copy, op.Load, [self.variable_id])
        state.module.strip_remarks(copy.id)
        state.facts.synonyms.add((copy.id,), (source,))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        storage_class = gen.pick(sorted(memory.OWN_MEMORY))

        def suits(inst: Inst) -> bool:
            # After this step spirv-fuzz loses track of the result's uses, and may replay later steps wrongly.
            replayable = gen.freedom.own_kinds or not gen.module.users.get(inst.id)
            is_small = rules.is_small(gen.state, inst.type, MAX_SCALARS)
            return replayable and is_small and rules.can_hold(gen.state, storage_class, inst.type)

        copy = gen.pick_where(gen.module.by_opcode[op.CopyObject], suits)
        if not memory.may_borrow(gen.state, storage_class, copy):
            storage_class = StorageClass.Function
        gen.pointer_type(storage_class, copy.type)
        initialiser = gen.zero(copy.type)
        gen.take(cls(copy.id, gen.fresh(), storage_class, initialiser))


class ReplaceCopyMemoryWithLoadStore(Step, number=61, attempts=4, opens=_OPENS, needs=("add_copy_memory",)):
    """Splits OpCopyMemory into a load and a store."""

    fresh_id: int = fresh(1)
    copy: Site = ref(2, "copy_memory_instruction_descriptor")

    def applies(self, state: State) -> bool:
        copy = self.copy.find(state.module)
        return copy is not None and copy.op == op.CopyMemory and _copied_type(state, copy) != 0

    def defect(self, state: State) -> str | None:
        target, source = map(state.defs.__getitem__, self.copy.get(state.module).args[:2])
        return None if memory.is_copyable(state, target, source) else in_doubt(self, state)

    def hazard(self, state: State) -> str | None:
        copy = self.copy.get(state.module)
        if memory.has_memory_operands(copy) and not is_dead(state, copy):
            return "the load and the store lack the copy's memory operands"
        return None

    def apply(self, state: State) -> None:
        copy = self.copy.get(state.module)
        state.module.insert_before(copy, Inst(op.Load, _copied_type(state, copy), self.fresh_id, copy.args[1:2]))
        state.module.rewrite(copy, op.Store, [copy.args[0], self.fresh_id])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls(gen.fresh(), Site.of(gen.instruction(op.CopyMemory))))


def _copied_type(state: State, copy: Inst) -> int:
    return types.pointee(state.module, state.defs[copy.args[0]].type)
