"""Branches that are never taken."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.constructs import continue_target, header_merging_at, merge_block, merges_naming, nest_of
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow.split_block import cut_before
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import edges, rules
from spvmorph.transforms.vocabulary.constants import find_bool
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.placement import available_before, is_reachable

_HIDES_THE_CONDITION = ("replace_boolean_constant_with_constant_binary", "obfuscate_constants")
_FILLS_A_DEAD_BLOCK = ("store", "function_call", "replace_branch_from_dead_block_with_exit", "add_relaxed_decoration")


def _guard(state: State, block: Block, condition: bool, never: int) -> None:
    """Give a plain branch a second target, which the constant condition never picks."""
    always = block.terminator.args[0]
    targets = [always, never] if condition else [never, always]
    state.module.rewrite(block.terminator, op.BranchConditional, [find_bool(state, condition), *targets])


def _plainly_branching(state: State, label: int) -> Block | None:
    block = state.module.blocks.get(label)
    return block if block and block.terminator.op == op.Branch else None


def _random_source(gen: Builder) -> Block:
    branches = gen.module.by_opcode[op.Branch]
    return gen.pick_where(branches, lambda branch: is_reachable(branch.home)).home


class AddDeadBlock(Step, number=33, attempts=10, opens=_HIDES_THE_CONDITION + _FILLS_A_DEAD_BLOCK, share=0.6):
    """Adds a block behind a branch that is never taken."""

    fresh_id: int = fresh(1)
    existing_block: int = ref(2)
    condition_value: bool = literal(3)

    def applies(self, state: State) -> bool:
        block = _plainly_branching(state, self.existing_block)
        return block is not None and find_bool(state, self.condition_value) != 0 and self._has_room(block)

    @staticmethod
    def _has_room(block: Block) -> bool:
        """Whether the block can become a header, with its successor as the merge block."""
        successor = block.successors[0]
        return (
            not block.is_loop_header
            and not successor.is_loop_header
            and not merges_naming(successor)
            and block.function.dominance.dominates(block, successor)
        )

    def defect(self, state: State) -> str | None:
        block = state.module.blocks[self.existing_block]
        if all(available_before(state.defs[phi.args[0]], block.terminator) for phi in block.successors[0].phis):
            return None
        return "a phi's first value is not available in the new block"

    def apply(self, state: State) -> None:
        module = state.module
        block = module.blocks[self.existing_block]
        successor = block.successors[0]
        module.insert_block_after(block, Block(self.fresh_id, [Inst(op.Branch, 0, 0, [successor.id])]))
        module.insert_before(block.terminator, Inst(op.SelectionMerge, 0, 0, [successor.id, 0]))
        _guard(state, block, self.condition_value, self.fresh_id)
        edges.add_phi_inputs(module, successor, self.fresh_id, [phi.args[0] for phi in successor.phis])
        state.facts.mark_dead(self.fresh_id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        block = _random_source(gen)
        if not cls._has_room(block):
            cut_before(gen, gen.site(block))
        condition = gen.chance()
        gen.boolean(condition)
        gen.take(cls(gen.fresh(), block.id, condition))


class _DeadEdge(Step):
    """A new edge from a block that ends in a plain branch. The target's phis take `phi_ids` along it."""

    from_block: int = ref(1)

    def arms(self) -> tuple[bool, Sequence[int]]:
        """The condition's value, and the phis' values."""
        raise NotImplementedError

    def target(self, source: Block) -> Block | None:
        """Where the edge goes, if structured control flow allows it."""
        raise NotImplementedError

    def applies(self, state: State) -> bool:
        condition, values = self.arms()
        source = _plainly_branching(state, self.from_block)
        target = source and self.target(source)
        if not source or not target or not is_reachable(target) or not find_bool(state, condition):
            return False
        if target.id in source.successor_ids:
            return not values and not edges.phi_reads_unreachable_code(source.function)
        dominance, phis = source.function.dominance, target.phis
        return (
            [types.type_of(state.module, value) for value in values[: len(phis)]] == [phi.type for phi in phis]
            and all(
                home is None or dominance.dominates(home, source)
                for home in [state.defs[value].block for value in values[: len(phis)]]
            )
            and not edges.phi_reads_unreachable_code(source.function)
            and edges.edge_keeps_definitions(source, target)
        )

    def _ends(self, state: State) -> tuple[Block, Block]:
        source = state.module.blocks[self.from_block]
        target = self.target(source)
        assert target is not None
        return source, target

    def defect(self, state: State) -> str | None:
        source, target = self._ends(state)
        if not is_reachable(source):
            return in_doubt(self, state)
        if target.id in source.successor_ids:
            return None if rules.allows_twin_targets(state) else "a conditional branch needs two different labels"
        for value in map(state.defs.__getitem__, self.arms()[1][: len(target.phis)]):
            if value.op == op.Function or not available_before(value, source.terminator):
                return f"%{value.id} is not available to the phi"
        return None

    def apply(self, state: State) -> None:
        source, target = self._ends(state)
        condition, values = self.arms()
        _guard(state, source, condition, target.id)
        edges.add_phi_inputs(state.module, target, source.id, values)


def _phi_values(gen: Builder, source: Block, target: Block) -> list[int]:
    """What the target's phis get along an edge that is never taken."""
    if not is_reachable(target) or not edges.edge_keeps_definitions(source, target):
        raise NoSiteError
    if target.id in source.successor_ids:
        return []
    return [gen.zero(phi.type, irrelevant=True) for phi in target.phis]


def _in_continue_construct(block: Block, header: Block) -> bool:
    return header.is_loop_header and block.function.dominance.dominates(continue_target(header), block)


class AddDeadBreak(_DeadEdge, number=8, attempts=8, opens=_HIDES_THE_CONDITION):
    """Adds a never-taken edge to a merge block."""

    to_block: int = ref(2)
    condition_value: bool = literal(3, "break_condition_value")
    phi_ids: Sequence[int] = ref(4, "phi_id")

    def arms(self) -> tuple[bool, Sequence[int]]:
        return self.condition_value, self.phi_ids

    def target(self, source: Block) -> Block | None:
        return next((block for block in self._ways_out(source) if block.id == self.to_block), None)

    @staticmethod
    def _ways_out(source: Block) -> list[Block]:
        """Only the back-edge block may leave a continue construct."""
        if source.is_loop_header:
            return [merge_block(source)]
        nest = nest_of(source)
        return [
            merge_block(header)
            for header in (nest.construct, nest.loop)
            if header and (not _in_continue_construct(source, header) or header.id in source.successor_ids)
        ]

    @classmethod
    def propose(cls, gen: Builder) -> None:
        source = _random_source(gen)
        target = gen.pick(cls._ways_out(source))
        values, condition = _phi_values(gen, source, target), gen.chance()
        gen.boolean(condition)
        gen.take(cls(source.id, target.id, condition, values))


class AddDeadContinue(_DeadEdge, number=12, attempts=8, opens=_HIDES_THE_CONDITION):
    """Adds a never-taken edge to a continue target."""

    condition_value: bool = literal(2, "continue_condition_value")
    phi_ids: Sequence[int] = ref(3, "phi_id")

    def arms(self) -> tuple[bool, Sequence[int]]:
        return self.condition_value, self.phi_ids

    @staticmethod
    def target(source: Block) -> Block | None:
        loop = source if source.is_loop_header else nest_of(source).loop
        if loop is None or _in_continue_construct(source, loop) or header_merging_at(continue_target(loop)):
            return None
        return continue_target(loop)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        source = _random_source(gen)
        if target := cls.target(source):
            values, condition = _phi_values(gen, source, target), gen.chance()
            gen.boolean(condition)
            gen.take(cls(source.id, condition, values))
