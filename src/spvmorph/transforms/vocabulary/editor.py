"""Writing blocks, branches and phis from inside a step."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from spvmorph.ir import types
from spvmorph.ir.constructs import foreign_merges
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.vocabulary.cloning import clone_block
from spvmorph.transforms.vocabulary.decorations import copy_decorations
from spvmorph.transforms.vocabulary.edges import add_phi_inputs, phi_args, phi_inputs
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.pieces import entries
from spvmorph.transforms.vocabulary.placement import block_end, place_of_use
from spvmorph.transforms.vocabulary.planned import Plan, PlannedStep

# Each literal's bits, and where it leads.
Cases = list[tuple[int, Block]]


class FlowStep(EmittingStep, PlannedStep[Plan]):
    """A kind's own fields start at 3."""


class Editor(Emitter):
    """A new block ends in OpUnreachable until it is given a branch."""

    def at(self, block: Block) -> Editor:
        self.site = block_end(block)
        return self

    def block_after(self, earlier: Block) -> Block:
        return self.module.insert_block_after(earlier, Block(self.fresh(), [Inst(op.Unreachable, 0, 0, [])]))

    def block_before(self, later: Block) -> Block:
        return self.module.insert_block_before(later, Block(self.fresh(), [Inst(op.Unreachable, 0, 0, [])]))

    def dead_block_after(self, earlier: Block) -> Block:
        block = self.block_after(earlier)
        self.state.facts.mark_dead(block.id)
        return block

    # Branches. None of these touches a phi.

    def jump(self, block: Block, target: Block) -> None:
        self.module.rewrite(block.terminator, op.Branch, [target.id])

    def fork(self, block: Block, condition: int, if_true: Block, if_false: Block) -> None:
        self.module.rewrite(block.terminator, op.BranchConditional, [condition, if_true.id, if_false.id])

    def switch(self, block: Block, selector: int, default: Block, cases: Cases) -> None:
        type_id, args = types.type_of(self.module, selector), [selector, default.id]
        for bits, target in cases:
            args += [*types.literal_words(self.module, type_id, bits), target.id]
        self.module.rewrite(block.terminator, op.Switch, args)

    def head_selection(self, block: Block, merge: Block) -> None:
        self.module.insert_before(block.terminator, Inst(op.SelectionMerge, 0, 0, [merge.id, 0]))

    def head_loop(self, block: Block, merge: Block, continuing: Block, control: int = 0) -> None:
        self.module.insert_before(block.terminator, Inst(op.LoopMerge, 0, 0, [merge.id, continuing.id, control]))

    def retarget(self, source: Block, old: Block, new: Block) -> None:
        branch = source.terminator
        for position in branch.refs:
            if branch.args[position] == old.id:
                self.module.set_arg(branch, position, new.id)

    # Values

    def compare(self, opcode: int, value: int, bits: int) -> int:
        return self.emit(opcode, self.type(op.TypeBool), value, self.numbers(self.state.defs[value].type, [bits]))

    def phi(self, block: Block, type_id: int, inputs: Mapping[Block, int]) -> Inst:
        phi = Inst(op.Phi, type_id, self.fresh(), phi_args(inputs))
        self.module.insert(block, len(block.phis), phi)
        return phi

    def set_inputs(self, phi: Inst, inputs: Mapping[Block, int]) -> None:
        self.module.rewrite(phi, op.Phi, phi_args(inputs))

    def counter(self, header: Block, entry: Block, latch: Block) -> tuple[int, int]:
        """The turns of a loop that are done: at its header, and at the end of its latch."""
        zero = self.int32(0, signed=True)
        phi = self.phi(header, self.state.defs[zero].type, {entry: zero})
        following = self.at(latch).emit(op.IAdd, phi.type, phi.id, self.int32(1, signed=True))
        self.set_inputs(phi, {entry: zero, latch: following})
        return phi.id, following

    def carry(self, value: Inst, block: Block, inputs: Mapping[Block, int], where: Callable[[Block], bool]) -> None:
        """Let a new phi stand for the value in the blocks that `where` picks, if it has uses there."""
        uses = [use for use in self.module.uses(value.id) if use[0].block and where(place_of_use(*use))]
        if uses:
            phi = self.phi(block, value.type, inputs)
            copy_decorations(self.state, value.id, phi.id)
            for user, position in uses:
                self.module.set_arg(user, position, phi.id)

    def close(self, values: Iterable[Inst], inside: Collection[Block], way_out: Block) -> None:
        """Send the values through phis in the one block by which control leaves `inside`."""
        sources = way_out.predecessors
        for value in values:
            self.carry(value, way_out, dict.fromkeys(sources, value.id), lambda place: place not in inside)

    def feed_phis(self, target: Block, source: Block, bypassed: Sequence[Inst] = ()) -> None:
        """Ready the target for an edge along which no value matters. Call it before the edge is made."""
        if bypassed:
            dominance, sources = target.function.dominance, target.predecessors
            for value in bypassed:
                self.carry(value, target, dict.fromkeys(sources, value.id), lambda at: dominance.dominates(target, at))
        add_phi_inputs(self.module, target, source.id, [self.null(phi.type) for phi in target.phis])

    # Blocks

    def on_edge(self, source: Block, target: Block) -> Block:
        block = self.block_after(source)
        self.jump(block, target)
        self.retarget(source, target, block)
        self.module.redirect_phis(target, source.id, block.id)
        return block

    def precede(self, block: Block) -> Block:
        """A new block that takes over the ways into this one, and its part as a merge block or continue target."""
        sources, merges = entries(block), foreign_merges(block)
        before = self.block_before(block)
        for phi in block.phis:
            inputs = phi_inputs(phi)
            moved = {source: inputs.pop(source) for source in sources}
            value = moved[sources[0]]
            if len(moved) > 1:
                value = self.phi(before, phi.type, moved).id
                copy_decorations(self.state, phi.id, value)
            self.set_inputs(phi, {before: value} | inputs)
        self.jump(before, block)
        for source in sources:
            self.retarget(source, block, before)
        for merge in merges:
            self.module.set_arg(merge, merge.args.index(block.id), before.id)
        return before

    def clone(self, blocks: Sequence[Block], earlier: Block) -> dict[int, int]:
        """Put copies after `earlier`, with their decorations and facts. Gives the new id for each old one."""
        facts, function = self.state.facts, earlier.function
        new_ids = {inst.id: self.fresh() for block in blocks for inst in (block.label, *block.insts) if inst.id}
        for position, block in enumerate(blocks, function.blocks.index(earlier) + 1):
            self.module.insert_block(function, position, clone_block(block, new_ids))
        for old, new in new_ids.items():
            copy_decorations(self.state, old, new)
            for marked in (facts.dead_blocks, facts.irrelevant_ids, facts.irrelevant_pointees):
                if old in marked:
                    marked[new] = None
        return new_ids
