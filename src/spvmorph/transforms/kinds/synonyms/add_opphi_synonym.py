"""A phi that has the same value whichever way control arrives."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Capability, StorageClass
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.synonyms.add_synonym import add_synonym
from spvmorph.transforms.kinds.synonyms.common import is_small, values_defect
from spvmorph.transforms.record import Pairs, fresh, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.decorations import decoration_at_stake
from spvmorph.transforms.vocabulary.placement import all_available, available_before, block_end, is_reachable
from spvmorph.transforms.vocabulary.synonymy import may_have_synonym

_MAX_PREDECESSORS = 12
_MAKES_WORK_FOR = ("replace_id_with_synonym", "permute_phi_operands", "replace_opphi_id_from_dead_predecessor")


class AddOpphiSynonym(Step, number=70, attempts=8, opens=_MAKES_WORK_FOR):
    """Joins equal values, one from each predecessor, in a phi."""

    block_id: int = ref(1)
    values: Pairs = ref(2, "pred_to_id")
    fresh_id: int = fresh(3)

    def applies(self, state: State) -> bool:
        module, block, values = state.module, state.module.blocks.get(self.block_id), dict(self.values)
        if block is None or block.id in state.facts.dead_blocks or len(values) < len(self.values):
            return False
        predecessors = block.predecessors
        if not predecessors or any(predecessor.id not in values for predecessor in predecessors):
            return False
        first = values[predecessors[0].id]
        type_id = types.type_of(module, first)
        return _may_be_joined(state, type_id) and all(
            types.type_of(module, value := values[predecessor.id]) == type_id
            and (value == first or state.facts.synonyms.are_equal((value,), (first,)))
            and all_available(state, [value], predecessor.terminator)
            for predecessor in predecessors
        )

    def defect(self, state: State) -> str | None:
        if len(self.values) > len(state.module.blocks[self.block_id].predecessors):
            return "the phi would name a block that is no predecessor"
        return values_defect(self, state, [value for _, value in self.values])

    def hazard(self, state: State) -> str | None:
        return decoration_at_stake(state, [value for _, value in self.values])

    def apply(self, state: State) -> None:
        first, args = self.values[0][1], [word for label, value in self.values for word in (value, label)]
        state.module.insert(
            state.module.blocks[self.block_id], 0, Inst(op.Phi, state.defs[first].type, self.fresh_id, args)
        )
        state.facts.synonyms.add((first,), (self.fresh_id,))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        # Blocks where paths meet are favoured.
        block = max(gen.block(), gen.block(), gen.block(), key=lambda block: len(gen.module.users.get(block.id, ())))
        dominator = block.function.dominance.immediate.get(block)
        if dominator is None or block.id in gen.facts.dead_blocks:
            return
        end, predecessors = block_end(dominator), gen.shuffled(block.predecessors)

        def fits(value: Inst) -> bool:
            return is_small(gen.state, value.type) and may_have_synonym(gen.state, value) and gen.usable(value, end)

        used = [gen.defs[inst.args[at]] for inst in block.insts[-8:] for at in inst.refs]
        value = next(filter(fits, gen.shuffled(used)), None) or gen.value(end, fits)
        if len(predecessors) <= _MAX_PREDECESSORS and all(
            available_before(value, it.terminator) for it in predecessors
        ):
            values = [(predecessor.id, _synonym_in(gen, value, predecessor)) for predecessor in predecessors]
            gen.take(cls(block.id, values, gen.fresh()))


def _may_be_joined(state: State, type_id: int) -> bool:
    opcode = types.opcode_of(state.module, type_id)
    if opcode == op.TypePointer:
        is_shared = state.defs[type_id].args[0] in (StorageClass.Workgroup, StorageClass.StorageBuffer)
        return is_shared and rules.has_capability(state, Capability.VariablePointers)
    return opcode in types.SCALARS or opcode in types.COMPOSITES


def _synonym_in(gen: Builder, value: Inst, block: Block) -> int:
    """The value, a synonym that the block can see, or a new one made in it."""
    end = block_end(block)
    if known := gen.facts.synonyms.of((value.id,)):
        data = gen.pick(known)
        other = gen.defs[data[0]]
        if len(data) == 1 and other.type == value.type and gen.usable(other, end):
            return other.id
    is_live = block.id not in gen.facts.dead_blocks and is_reachable(block)
    return add_synonym(gen, value, end) if is_live and value.op != op.ConstantNull and gen.chance() else value.id
