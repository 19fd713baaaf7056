"""Running both arms of a selection, one after the other."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from spvmorph.ir import types
from spvmorph.ir.constructs import foreign_merges, merge_block, merges_naming
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst, instruction_count
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow.spans import MAX_INSTRUCTIONS
from spvmorph.transforms.record import Record, literal, ref, spare
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.cloning import result_ids
from spvmorph.transforms.vocabulary.constants import find_zero
from spvmorph.transforms.vocabulary.decorations import decoration_at_stake
from spvmorph.transforms.vocabulary.effects import PURE
from spvmorph.transforms.vocabulary.joining import can_join
from spvmorph.transforms.vocabulary.placement import offers
from spvmorph.transforms.vocabulary.planned import PlannedStep
from spvmorph.transforms.vocabulary.regions import blocks_until
from spvmorph.transforms.vocabulary.sites import Site
from spvmorph.transforms.vocabulary.speculation import speculation_hazard

_UNGUARDED = PURE | {op.Phi, op.Branch}
_UNGUARDABLE = frozenset(
    {op.ControlBarrier, op.MemoryBarrier, op.NamedBarrierInitialize, op.MemoryNamedBarrier, op.SampledImage}
)
# Each guard adds two or three blocks.
_MAX_GUARDS = 8


class Guard(Record):
    """The ids of the selection that runs one instruction with effects. The last four serve one that gives a value."""

    inst: Site = ref(1, "instruction")
    merge: int = spare(2, "merge_block_id")
    execute: int = spare(3, "execute_block_id")
    actual: int = spare(4, "actual_result_id")
    alternative: int = spare(5, "alternative_block_id")
    placeholder: int = spare(6, "placeholder_result_id")
    stand_in: int = ref(7, "value_to_copy_id")


class Diamond(NamedTuple):
    header: Block
    # Each is a straight run of blocks, which may be empty.
    true_arm: list[Block]
    false_arm: list[Block]
    meeting: Block
    # The arms' instructions that must still run only when their arm is chosen.
    guarded: list[Inst]


class FlattenConditionalBranch(
    PlannedStep[Diamond],
    number=76,
    attempts=5,
    opens=("merge_blocks", "replace_opselect_with_conditional_branch", "replace_irrelevant_id"),
    needs=("duplicate_region_with_selection",),
):
    """Runs both arms of a selection in turn, with a guard on each effect; phis become selects."""

    header: int = ref(1, "header_block_id")
    true_first: bool = literal(2, "true_branch_first")
    selector2: int = spare(3, "fresh_id_for_bvec2_selector")
    selector3: int = spare(4, "fresh_id_for_bvec3_selector")
    selector4: int = spare(5, "fresh_id_for_bvec4_selector")
    guards: Sequence[Guard] = ref(6, "side_effect_wrapper_info")

    def plan(self, state: State) -> Diamond | None:
        header = state.module.blocks.get(self.header)
        diamond = _diamond(state, header) if header else None
        if diamond is None:
            return None
        guards, new_ids = self._guards(state), list(self._selectors().values())
        for inst, guard in guards.items():
            new_ids += [guard.merge, guard.execute]
            if _gives_value(state, inst):
                new_ids += [guard.actual, guard.alternative, guard.placeholder]
                if not offers(state, guard.stand_in, inst.type, inst):
                    return None
        if not state.are_fresh(new_ids) or not (state.replaying or all(inst in guards for inst in diamond.guarded)):
            return None
        is_restricted = state.module.version < rules.SPIRV_1_4
        if is_restricted and not all(self._can_select(state, phi) for phi in diamond.meeting.phis):
            return None
        return diamond

    def _guards(self, state: State) -> dict[Inst, Guard]:
        return {inst: guard for guard in reversed(self.guards) if (inst := guard.inst.find(state.module))}

    def _selectors(self) -> dict[int, int]:
        """The id of the vector of conditions, by lane count."""
        return {lanes: new for lanes, new in enumerate((self.selector2, self.selector3, self.selector4), 2) if new}

    def _can_select(self, state: State, phi: Inst) -> bool:
        opcode, lanes = state.defs[phi.type].op, types.lane_count(state.module, phi.type)
        if opcode == op.TypeVector:
            return lanes in self._selectors() and _bool_vector(state, lanes) != 0
        return opcode in types.SCALARS or opcode == op.TypePointer

    def defect(self, state: State) -> str | None:
        plan = self.planned(state)
        for phi in plan.meeting.phis if plan.true_arm or plan.false_arm else ():
            lanes = types.lane_count(state.module, phi.type)
            if lanes in self._selectors() and not _bool_vector(state, lanes):
                return f"there is no vector of {lanes} booleans to select %{phi.id} with"
        return super().defect(state)

    def is_unusual(self, state: State, plan: Diamond) -> bool:
        arms, phis, merge = plan.true_arm + plan.false_arm, plan.meeting.phis, merge_block(plan.header)
        return (
            any(len(block.predecessors) != 1 for block in arms)
            or (bool(arms) and len(plan.meeting.predecessors) != 2)
            # A later block may break out of the selection.
            or (merge is not plan.meeting and len(merge.predecessors) != 1)
            or not all(can_join(state, inst) for inst in phis + plan.guarded if _gives_value(state, inst))
            or any(types.opcode_of(state.module, guard.stand_in) == op.Function for guard in self.guards)
        )

    def hazard(self, state: State) -> str | None:
        plan = self.planned(state)
        if self.header in state.facts.dead_blocks:
            return None
        insts = [inst for block in plan.true_arm + plan.false_arm for inst in block.insts if inst.op in PURE]
        return speculation_hazard(state, insts) or decoration_at_stake(state, result_ids(plan.guarded))

    def apply(self, state: State) -> None:
        plan = self.planned(state)
        module, (header, true_arm, false_arm, meeting, guarded) = state.module, plan
        branch, guards = header.terminator, self._guards(state)
        condition = branch.args[0]
        if true_arm or false_arm:
            self._select(state, meeting, condition, (true_arm or [header])[-1].id)
        first, second = (true_arm, false_arm) if self.true_first else (false_arm, true_arm)
        for earlier, block in pairwise([header, *first, *second]):
            module.move_block_after(earlier, block)

        module.remove(header.insts[-2])
        module.rewrite(branch, op.Branch, [(first or second or [meeting])[0].id])
        if first and second:
            module.set_arg(first[-1].terminator, 0, second[0].id)
            module.redirect_phis(second[0], header.id, first[-1].id)
        for inst, home in [(inst, inst.home) for inst in guarded]:
            # As in spirv-fuzz, only the first guard of a dead block is known to be dead.
            marks_dead = inst.home is home and home.id in state.facts.dead_blocks
            guard = guards.get(inst) or _overflow_guard(state, inst)
            for block in _enclose(state, inst, guard, condition, home in true_arm):
                if marks_dead:
                    state.facts.mark_dead(block.id)

    def _select(self, state: State, meeting: Block, condition: int, true_source: int) -> None:
        module, selectors, used = state.module, self._selectors(), set()
        for phi in meeting.phis:
            lanes = types.lane_count(module, phi.type)
            used.add(lanes)
            choices = phi.args[::2] if phi.args[1] == true_source else phi.args[-2::-2]
            module.rewrite(phi, op.Select, [selectors.get(lanes, condition), *choices])
        for lanes, selector in selectors.items():
            if lanes in used:
                spread = Inst(op.CompositeConstruct, _bool_vector(state, lanes), selector, [condition] * lanes)
                module.insert(meeting, 0, spread)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state = gen.state
        header = gen.pick_where(
            gen.module.by_opcode[op.SelectionMerge], lambda merge: _is_small(state, merge.home)
        ).home
        diamond = _diamond(state, header)
        assert diamond is not None
        selectors = dict.fromkeys((2, 3, 4), 0)
        for phi in diamond.meeting.phis:
            lanes = types.lane_count(gen.module, phi.type)
            if selectors.get(lanes) == 0 and (gen.module.version < rules.SPIRV_1_4 or gen.chance()):
                gen.vector_type(gen.bool_type(), lanes)
                selectors[lanes] = gen.fresh()
        guards = [_fresh_guard(gen, inst) for inst in diamond.guarded]
        gen.take(cls(header.id, gen.chance(), selectors[2], selectors[3], selectors[4], guards))


def _diamond(state: State, header: Block) -> Diamond | None:
    branch, facts = header.terminator, state.facts
    if branch.op != op.BranchConditional or header.is_loop_header or not header.merge:
        return None
    if facts.is_irrelevant(branch.args[0]):
        return None
    merge = merge_block(header)
    true_run, false_run = [_straight_run(state.module.blocks[label]) for label in branch.args[1:3]]
    meeting = true_run[-1]
    if meeting is not false_run[-1] or (meeting is not merge and foreign_merges(meeting)):
        return None
    while true_run and false_run and true_run[-1] is false_run[-1]:
        meeting = true_run.pop()
        false_run.pop()
    if not header.function.dominance.dominates(header, merge) or blocks_until(meeting, merge) is None:
        return None
    arms = true_run + false_run
    if header.id not in facts.dead_blocks and any(block.id in facts.dead_blocks for block in arms):
        return None
    insts = [inst for block in arms for inst in block.insts]
    guarded = [inst for inst in insts if inst.op not in _UNGUARDED]
    if any(map(facts.synonyms.mentions, result_ids(insts))) or not all(_can_guard(state, inst) for inst in guarded):
        return None
    return Diamond(header, true_run, false_run, meeting, guarded)


def _straight_run(block: Block) -> list[Block]:
    """The blocks from this one up to the first that forks, heads a construct or closes one."""
    run = {block: None}
    while block.terminator.op == op.Branch and not block.merge and not merges_naming(block):
        block = block.successors[0]
        if block in run:
            break
        run[block] = None
    return list(run)


def _can_guard(state: State, inst: Inst) -> bool:
    result = types.opcode_of(state.module, inst.type)
    if inst.op in _UNGUARDABLE or (inst.op == op.Load and result == op.TypeSampledImage):
        return False
    return result != op.TypeVoid or not state.module.users.get(inst.id)


def _is_small(state: State, header: Block) -> bool:
    diamond = _diamond(state, header)
    if diamond is None or len(diamond.guarded) > _MAX_GUARDS:
        return False
    return instruction_count(diamond.true_arm + diamond.false_arm) <= 2 * MAX_INSTRUCTIONS


def _gives_value(state: State, inst: Inst) -> bool:
    return inst.id != 0 and state.defs[inst.type].op != op.TypeVoid


def _bool_vector(state: State, lanes: int) -> int:
    return state.module.find(op.TypeVector, 0, state.module.find(op.TypeBool, 0), lanes)


def _fresh_guard(gen: Builder, inst: Inst) -> Guard:
    if not _gives_value(gen.state, inst):
        return Guard(Site.of(inst), gen.fresh(), gen.fresh(), 0, 0, 0, 0)
    stand_in = gen.zero(inst.type, irrelevant=True)
    return Guard(Site.of(inst), gen.fresh(), gen.fresh(), gen.fresh(), gen.fresh(), gen.fresh(), stand_in)


def _overflow_guard(state: State, inst: Inst) -> Guard:
    new_id = state.overflow_id
    if not _gives_value(state, inst):
        return Guard(Site.of(inst), new_id(), new_id(), 0, 0, 0, 0)
    stand_in = find_zero(state, inst.type, irrelevant=True) or find_zero(state, inst.type)
    return Guard(Site.of(inst), new_id(), new_id(), new_id(), new_id(), new_id(), stand_in)


def _enclose(state: State, inst: Inst, guard: Guard, condition: int, runs_if: bool) -> list[Block]:
    """Put the instruction in a selection, with a placeholder where that skips it. Gives the new blocks."""
    module, facts, head = state.module, state.facts, inst.home
    execute = module.split(inst, guard.execute)
    otherwise = merge = module.split(execute.insts[1], guard.merge)
    if _gives_value(state, inst):
        result = inst.id
        module.renumber(inst, guard.actual)
        opcode, args = (op.CopyObject, [guard.stand_in]) if guard.stand_in else (op.Undef, [])
        insts = [Inst(opcode, inst.type, guard.placeholder, args), Inst(op.Branch, 0, 0, [merge.id])]
        otherwise = module.insert_block_before(merge, Block(guard.alternative, insts))
        sources = [guard.actual, execute.id, guard.placeholder, otherwise.id]
        module.insert(merge, 0, Inst(op.Phi, inst.type, result, sources))
        facts.mark_irrelevant(guard.placeholder)
    targets = [execute.id, otherwise.id] if runs_if else [otherwise.id, execute.id]
    module.rewrite(head.terminator, op.BranchConditional, [condition, *targets])
    module.insert_before(head.terminator, Inst(op.SelectionMerge, 0, 0, [merge.id, 0]))
    return [execute, otherwise, merge]
