"""Moving a computation across the edges into or out of its block."""

from __future__ import annotations

from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.constructs import merge_block
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Capability
from spvmorph.ir.nodes import Block, Inst
from spvmorph.ir.opcodes import NAMES
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow.spans import fresh_pairs
from spvmorph.transforms.kinds.control_flow.split_block import cut_before
from spvmorph.transforms.record import Pairs, fresh, ref, spare
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.cloning import id_map, ids_suffice
from spvmorph.transforms.vocabulary.decorations import copy_decorations, decoration_at_stake
from spvmorph.transforms.vocabulary.edges import edge_count, phi_args, phi_inputs
from spvmorph.transforms.vocabulary.effects import PURE
from spvmorph.transforms.vocabulary.joining import can_join
from spvmorph.transforms.vocabulary.placement import (
    available_before,
    block_end,
    block_start,
    is_reachable,
    place_of_use,
)
from spvmorph.transforms.vocabulary.planned import PlannedStep
from spvmorph.transforms.vocabulary.regions import headers_around
from spvmorph.transforms.vocabulary.speculation import speculation_hazard

# How many blocks a proposer looks at before it cuts one to suit.
_TRIES = 4


class Hoisting(NamedTuple):
    inst: Inst
    # For each predecessor, in layout order: the value that each phi among the operands takes from it.
    sources: dict[Block, dict[int, int]]


class PropagateInstructionUp(PlannedStep[Hoisting], number=67, attempts=10, opens=("permute_phi_operands",)):
    """Computes a block's first movable value in each predecessor instead, and joins the copies with a phi."""

    block: int = ref(1, "block_id")
    copy_ids: Pairs = spare(2, "predecessor_id_to_fresh_id")

    def plan(self, state: State) -> Hoisting | None:
        block, copy_ids = state.module.blocks.get(self.block), dict(self.copy_ids)
        inst = _first_movable(state, block) if block else None
        if inst is None:
            return None
        predecessors = _in_layout_order(inst.home.predecessors)
        if not predecessors or not all(source.id in copy_ids for source in predecessors):
            return None
        phis = [phi for phi in map(state.defs.__getitem__, inst.used_ids) if phi.block is block]
        sources = {source: {phi.id: phi_inputs(phi)[source] for phi in phis} for source in predecessors}
        return Hoisting(inst, sources) if state.are_fresh(copy_ids.values()) else None

    def is_unusual(self, state: State, plan: Hoisting) -> bool:
        return not rules.is_plain(state, plan.inst.type) or not all(map(is_reachable, plan.sources))

    def hazard(self, state: State) -> str | None:
        plan = self.planned(state)
        (inst, sources), facts = plan, state.facts
        live = [source for source in sources if source.id not in facts.dead_blocks]
        if self.block not in facts.dead_blocks:
            for phi, value in [pair for source in live for pair in sources[source].items()]:
                if facts.is_irrelevant(value) and not facts.is_irrelevant(phi):
                    return f"%{inst.id} must agree with %{phi}, but could then be computed from any other value"
        # A call may end the invocation.
        passes_call = any(earlier.op == op.FunctionCall for earlier in inst.home.insts[: inst.home.insts.index(inst)])
        is_speculative = any(passes_call or len(source.successor_ids) > 1 for source in live)
        return speculation_hazard(state, [inst] if is_speculative else []) or decoration_at_stake(state, [inst.id])

    def apply(self, state: State) -> None:
        plan = self.planned(state)
        module, inst, copy_ids = state.module, plan.inst, dict(self.copy_ids)
        for source, incoming in plan.sources.items():
            copy = inst.renamed(incoming)
            copy.id = copy_ids[source.id]
            module.insert_before(block_end(source), copy)
        module.strip_remarks(inst.id)
        module.rewrite(inst, op.Phi, phi_args({source: copy_ids[source.id] for source in plan.sources}))
        module.move(inst, inst.home, 0)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        block = gen.block()
        for _ in range(_TRIES):
            if _first_movable(gen.state, block):
                break
            block = gen.block()
        else:
            block = cut_before(gen, gen.pick_where(block.insts, lambda inst: inst.op in PURE))
        gen.take(cls(block.id, fresh_pairs(gen, [source.id for source in block.predecessors])))


class Sinking(NamedTuple):
    inst: Inst
    # The successors that get a copy.
    targets: list[Block]
    # The merge block that gets a phi, if any, and for each of its predecessors the target whose copy it takes.
    meeting: Block | None
    sources: dict[Block, Block]
    # Each use, with the block whose copy or phi it will take.
    uses: list[tuple[Inst, int, Block]]


class PropagateInstructionDown(PlannedStep[Sinking], number=81, attempts=10, opens=("replace_id_with_synonym",)):
    """Computes a block's last movable value in its successors instead, with a phi where they meet."""

    block: int = ref(1, "block_id")
    phi: int = fresh(2, "phi_fresh_id")
    copy_ids: Pairs = spare(3, "successor_id_to_fresh_id")

    def plan(self, state: State) -> Sinking | None:
        block = state.module.blocks.get(self.block)
        inst = _last_movable(state, block) if block else None
        if inst is None or not is_reachable(inst.home):
            return None
        operands = [state.defs[operand] for operand in inst.used_ids]
        # Where two copies would both do for a use, spirv-fuzz takes that of the later successor.
        targets = [
            target
            for target in reversed(inst.home.successors)
            if all(available_before(operand, target.insts[0]) for operand in operands)
        ]
        if not targets or any(inst.id in phi.args for target in targets for phi in target.phis):
            return None
        meeting, sources = _meeting(state, inst, targets)
        uses = []
        for user, position in state.module.uses(inst.id):
            needed_in = user.block and place_of_use(user, position)
            provider = needed_in and _dominator_among([*targets, meeting] if meeting else targets, needed_in)
            if provider is None:
                return None
            uses.append((user, position, provider))
        has_ids = ids_suffice(state, self.copy_ids, [target.id for target in targets])
        are_fresh = state.are_fresh([self.phi, *dict(self.copy_ids).values()])
        return Sinking(inst, targets, meeting, sources, uses) if has_ids and are_fresh else None

    def is_unusual(self, state: State, plan: Sinking) -> bool:
        if plan.meeting:
            return not can_join(state, plan.inst)
        return not rules.is_plain(state, plan.inst.type) and not types.pointee(state.module, plan.inst.type)

    def hazard(self, state: State) -> str | None:
        plan = self.planned(state)
        inst, facts = plan.inst, state.facts
        is_unsettled = inst.op == op.Undef or any(map(facts.is_irrelevant, inst.used_ids))
        if is_unsettled and len(plan.targets) > 1 and not facts.is_irrelevant(inst.id):
            return f"the copies of %{inst.id} would count as synonyms, but need not be equal"
        live = [target for target in plan.targets if target.id not in facts.dead_blocks]
        return speculation_hazard(state, [inst] if any(len(target.predecessors) > 1 for target in live) else [])

    def apply(self, state: State) -> None:
        plan = self.planned(state)
        module, facts, inst = state.module, state.facts, plan.inst
        new_ids = id_map(state, self.copy_ids, [target.id for target in plan.targets])
        for target in plan.targets:
            module.insert(target, block_start(target), inst.renamed({inst.id: new_ids[target.id]}))
        if plan.meeting:
            inputs = {source: new_ids[target.id] for source, target in plan.sources.items()}
            module.insert(plan.meeting, 0, Inst(op.Phi, inst.type, self.phi, phi_args(inputs)))
            new_ids[plan.meeting.id] = self.phi
        for user, position, provider in plan.uses:
            module.set_arg(user, position, new_ids[provider.id])

        relevant = [new_id for new_id in new_ids.values() if not facts.is_irrelevant(new_id)]
        for new_id in new_ids.values():
            copy_decorations(state, inst.id, new_id)
            if facts.is_irrelevant(inst.id):
                facts.mark_irrelevant(new_id)
            elif new_id in relevant:
                if inst.id in facts.irrelevant_pointees:
                    facts.mark_irrelevant_pointee(new_id)
                facts.synonyms.add((new_id,), (relevant[0],))
        module.remove(inst)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        for _ in range(_TRIES):
            block = gen.block()
            inst = _last_movable(gen.state, block) if block.successor_ids else None
            if inst and (block.terminator.op != op.Branch or edge_count(block.successors[0]) == 1):
                break
        else:
            inst = gen.pick_where(block.insts, lambda inst: inst.op in PURE)
            cut_before(gen, block.insts[block.insts.index(inst) + 1])
        # spirv-fuzz crashes on a value that has a name.
        if not gen.freedom.own_kinds and any(user.op in NAMES for user in gen.module.users.get(inst.id, ())):
            return
        gen.take(cls(block.id, gen.fresh(), fresh_pairs(gen, block.successor_ids)))


def _in_layout_order(blocks: list[Block]) -> list[Block]:
    return sorted(blocks, key=blocks[0].function.blocks.index) if len(blocks) > 1 else blocks


def _first_movable(state: State, block: Block) -> Inst | None:
    """The first computation that a phi may stand for, and that needs nothing of its block but phis."""
    computed: set[int] = set()
    for inst in block.insts:
        if inst.op in PURE and computed.isdisjoint(inst.used_ids) and not state.remembered(_bars_phi, inst.type):
            return inst
        if inst.op != op.Phi:
            computed.add(inst.id)
    return None


def _bars_phi(state: State, type_id: int) -> bool:
    if state.defs[type_id].op == op.TypeSampledImage:
        return True
    has_pointer = any(types.pointee(state.module, held) for held in types.nested_types(state.module, type_id))
    return has_pointer and not rules.has_capability(state, Capability.VariablePointersStorageBuffer)


def _last_movable(state: State, block: Block) -> Inst | None:
    """The last computation that its own block does not use."""
    users = state.module.users
    for inst in reversed(block.insts):
        if inst.op in PURE and all(user.block is not block for user in users.get(inst.id, ())):
            return inst
    return None


def _dominator_among(candidates: list[Block], block: Block) -> Block | None:
    dominates = block.function.dominance.dominates
    return next((candidate for candidate in candidates if dominates(candidate, block)), None)


def _meeting(state: State, inst: Inst, targets: list[Block]) -> tuple[Block | None, dict[Block, Block]]:
    """The merge block of the nearest construct, if every way to it passes a copy."""
    block = inst.home
    header = block if block.merge else next(headers_around(block), None)
    merge = merge_block(header) if header else None
    if merge is None or merge in targets or not block.function.dominance.dominates(block, merge):
        return None, {}
    if types.pointee(state.module, inst.type) and state.remembered(_bars_phi, inst.type):
        return None, {}
    predecessors = _in_layout_order(merge.predecessors)
    sources = {source: target for source in predecessors if (target := _dominator_among(targets, source))}
    return (merge, sources) if len(sources) == len(predecessors) else (None, {})
