"""Branching between two copies of a region."""

from __future__ import annotations

from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.calls import called_size
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Capability
from spvmorph.ir.nodes import Block, Inst
from spvmorph.ir.opcodes import BRANCHES, MERGES, RETURNS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow import spans
from spvmorph.transforms.kinds.control_flow.split_block import cut_before
from spvmorph.transforms.record import Pairs, fresh, ref, spare
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.cloning import clone_block, id_map, ids_suffice, recorded_ids, result_ids
from spvmorph.transforms.vocabulary.decorations import decoration_at_stake
from spvmorph.transforms.vocabulary.definedness import undefined_source
from spvmorph.transforms.vocabulary.joining import can_join
from spvmorph.transforms.vocabulary.placement import available_before, is_reachable
from spvmorph.transforms.vocabulary.planned import PlannedStep
from spvmorph.transforms.vocabulary.regions import Region, find_region
from spvmorph.transforms.vocabulary.speculation import divergence_hazard

_WAYS_OUT = RETURNS | {op.Branch, op.BranchConditional, op.Unreachable, op.Kill}
_BOOL_CONSTANTS = frozenset({op.ConstantTrue, op.ConstantFalse, op.ConstantNull})
# Drivers inline every call, so copying calls of calls would make their work grow exponentially.
_MAX_CALLED = 256


class Duplication(NamedTuple):
    region: Region
    # The values that are available after the region, each of which gets a phi.
    joined: list[Inst]


class DuplicateRegionWithSelection(
    PlannedStep[Duplication],
    number=75,
    attempts=2,
    opens=("flatten_conditional_branch", "replace_irrelevant_id", "outline_function"),
):
    """Clones a region, and branches between the two copies."""

    header: int = fresh(1, "new_entry_fresh_id")
    condition: int = ref(2, "condition_id")
    merge: int = fresh(3, "merge_label_fresh_id")
    entry: int = ref(4, "entry_block_id")
    exit: int = ref(5, "exit_block_id")
    label_ids: Pairs = spare(6, "original_label_to_duplicate_label")
    value_ids: Pairs = spare(7, "original_id_to_duplicate_id")
    phi_ids: Pairs = spare(8, "original_id_to_phi_id")

    def plan(self, state: State) -> Duplication | None:
        module = state.module
        if types.opcode_of(module, types.type_of(module, self.condition)) != op.TypeBool:
            return None
        region = find_region(module.blocks.get(self.entry), module.blocks.get(self.exit))
        if region is None or len(region.entry.predecessors) != 1:
            return None
        if region.exit.merge or region.exit.terminator.op not in _WAYS_OUT:
            return None
        joined = []
        for inst in _lasting_values(region):
            if _gets_phi(state, inst):
                joined.append(inst)
            elif any(user.block and user.block not in region.members for user in module.users.get(inst.id, ())):
                return None
        new_ids = [self.header, self.merge]
        for recorded, originals in zip(self._maps(), _originals(region, joined), strict=True):
            if not ids_suffice(state, recorded, originals):
                return None
            new_ids += recorded_ids(recorded, originals)
        return Duplication(region, joined) if state.are_fresh(new_ids) else None

    def _maps(self) -> tuple[Pairs, Pairs, Pairs]:
        return self.label_ids, self.value_ids, self.phi_ids

    def defect(self, state: State) -> str | None:
        plan = self.planned(state)
        condition = state.defs[self.condition]
        if condition.op == op.Function or not available_before(condition, plan.region.entry.predecessors[0].terminator):
            return f"the condition %{condition.id} is not available before the region"
        return super().defect(state)

    def is_unusual(self, state: State, plan: Duplication) -> bool:
        region, joined = plan
        users, last = state.module.users, region.exit.terminator
        return (
            not all(can_join(state, inst) for inst in joined)
            or (last.op == op.ReturnValue and not rules.is_plain(state, region.entry.function.inst.type))
            or region.has_unreachable_source()
            or not all(is_reachable(user.block) for inst in joined for user in users.get(inst.id, ()) if user.block)
        )

    def hazard(self, state: State) -> str | None:
        plan = self.planned(state)
        region, condition = plan.region, state.defs[self.condition]
        if region.entry.id in state.facts.dead_blocks:
            return None
        if source := undefined_source(state, condition.id):
            return f"the condition may be undefined, since %{source.id} may be"
        may_vary = condition.op not in _BOOL_CONSTANTS or state.facts.is_irrelevant(condition.id)
        if may_vary and (hazard := divergence_hazard(state, region.insts)):
            return hazard
        return decoration_at_stake(state, result_ids(region.insts))

    def apply(self, state: State) -> None:
        region, joined = self.planned(state)
        module, entry, exit = state.module, region.entry, region.exit
        function, leaving = entry.function, exit.terminator
        originals = zip(self._maps(), _originals(region, joined), strict=True)
        labels, values, phis = [id_map(state, recorded, ids) for recorded, ids in originals]

        module.redirect_phis(entry, entry.predecessors[0].id, self.header)
        for successor in exit.successors:
            module.redirect_phis(successor, exit.id, self.merge)
        # As in spirv-fuzz, names and decorations move to the phi.
        for value, phi in phis.items():
            for user in [user for user in module.users.get(value, ()) if user.block not in region.members]:
                module.set_arg(user, next(at for at in user.refs if user.args[at] == value), phi)
        joins = [
            Inst(op.Phi, inst.type, phis[inst.id], [inst.id, exit.id, values[inst.id], labels[exit.id]])
            for inst in joined
        ]
        after = Block(self.merge, [*joins, leaving.renamed(phis)])
        module.insert_block_after(exit, after)
        module.rewrite(leaving, op.Branch, [self.merge])

        new_ids, position = labels | values, function.blocks.index(after)
        for offset, clone in enumerate([clone_block(block, new_ids) for block in region.blocks]):
            module.insert_block(function, position + offset + (offset > region.blocks.index(exit)), clone)
        module.replace_uses(entry.id, self.header, lambda user, _: user.op in BRANCHES | MERGES)
        choice = Inst(op.BranchConditional, 0, 0, [self.condition, entry.id, labels[entry.id]])
        module.insert_block_before(entry, Block(self.header, [Inst(op.SelectionMerge, 0, 0, [self.merge, 0]), choice]))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        first, exit = spans.pick_span(gen)
        if exit.merge:
            cut_before(gen, exit.merge)
        entry = spans.without_preamble(gen, first)
        region = spans.small_region(entry, entry if exit is first else exit)
        if called_size(region.insts, _MAX_CALLED) > _MAX_CALLED:
            return
        joined = [inst for inst in _lasting_values(region) if _gets_phi(gen.state, inst)]
        # spirv-fuzz orders the phis of different blocks by their addresses, so it would not replay the log alike.
        if not gen.freedom.own_kinds and len({inst.block for inst in joined}) > 1:
            return
        condition = gen.boolean(gen.chance(), irrelevant=not divergence_hazard(gen.state, region.insts))
        labels, values, phis = [spans.fresh_pairs(gen, ids) for ids in _originals(region, joined)]
        gen.take(cls(gen.fresh(), condition, gen.fresh(), entry.id, region.exit.id, labels, values, phis))


def _lasting_values(region: Region) -> list[Inst]:
    dominates = region.entry.function.dominance.dominates
    return [inst for block in region.blocks if dominates(block, region.exit) for inst in block.insts if inst.id]


def _gets_phi(state: State, value: Inst) -> bool:
    opcode = state.defs[value.type].op
    if opcode == op.TypePointer:
        return rules.has_capability(state, Capability.VariablePointers)
    return opcode != op.TypeVoid and opcode != op.TypeSampledImage


def _originals(region: Region, joined: list[Inst]) -> tuple[list[int], list[int], list[int]]:
    """The labels, the values, and the values that get a phi."""
    return [block.id for block in region.blocks], result_ids(region.insts), result_ids(joined)
