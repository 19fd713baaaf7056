"""Kinds that take code out of dead blocks, or put code into them."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst
from spvmorph.ir.opcodes import PLAIN_CHAINS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.dead_code.known import UntakenEdge, random_untaken_edge
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.decorations import copy_decorations
from spvmorph.transforms.vocabulary.effects import is_pure
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.memory import STAGE_INTERFACE, class_of, pointee_of
from spvmorph.transforms.vocabulary.placement import available_before, insertion_point, is_dead
from spvmorph.transforms.vocabulary.sites import Site

_MAX_REPEATED = 12
_ACCESSES = (op.Load, op.Store, *PLAIN_CHAINS)


def _is_ordinary(state: State, inst: Inst) -> bool:
    """Whether it only computes plain data, or reaches it in memory. To name an input or output is to turn it on."""
    if inst.op in _ACCESSES:
        pointer = inst if inst.op in PLAIN_CHAINS else state.defs[inst.args[0]]
        return rules.is_plain(state, pointee_of(state, pointer)) and class_of(state, pointer) not in STAGE_INTERFACE
    return is_pure(state.module, inst) and rules.is_plain(state, inst.type)


class SettleBranch(EmittingStep, number=1102, attempts=2, needs=("select_by_known_condition",), share=0.25):
    """Gives a conditional branch with a dead target the constant that its condition always equals."""

    edge: UntakenEdge = ref(3)

    def applies(self, state: State) -> bool:
        branch = self.edge.branch(state)
        return branch is not None and branch.op == op.BranchConditional and bool(state.defs[branch.args[0]].block)

    def apply(self, state: State) -> None:
        branch = state.module.blocks[self.edge.source].terminator
        state.module.set_arg(branch, 0, Emitter(state, self, branch).boolean(self.edge.position == 2))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls([], [], random_untaken_edge(gen)))


class PruneDeadBlock(Step, number=1103, attempts=2, needs=("repeat_in_dead_block",), share=0.25):
    """Removes a dead block's stores, and what it computes to no end."""

    block: int = ref(1)

    def applies(self, state: State) -> bool:
        is_dead_block = self.block in state.facts.dead_blocks
        return is_dead_block and any(_is_spare(state, inst) for inst in state.module.blocks[self.block].insts)

    def apply(self, state: State) -> None:
        for inst in state.module.blocks[self.block].insts[::-1]:
            if _is_spare(state, inst):
                state.module.remove(inst)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls(gen.dead_block().id))


def _is_spare(state: State, inst: Inst) -> bool:
    return _is_ordinary(state, inst) and not state.module.uses(inst.id)


class RepeatInDeadBlock(
    EmittingStep, number=1104, attempts=4, opens=("replace_irrelevant_id",), needs=("add_dead_block",), share=0.4
):
    """Copies a run of arithmetic, loads and stores into a dead block that it dominates."""

    first: Site = ref(3)
    # How many instructions the run spans. Those of other sorts are left out.
    length: int = literal(4)
    before: Site = ref(5)

    def _run(self, state: State, first: Inst) -> list[Inst]:
        insts = first.home.insts
        start = insts.index(first)
        return [inst for inst in insts[start : start + self.length] if _is_ordinary(state, inst)]

    def applies(self, state: State) -> bool:
        first, site = self.first.find(state.module), insertion_point(state.module, self.before)
        return (
            first is not None
            and site is not None
            and is_dead(state, site)
            and first.home is not site.home
            and available_before(first.home.label, site)
            and self.length <= _MAX_REPEATED
            and bool(self._run(state, first))
        )

    def apply(self, state: State) -> None:
        code, new_ids = Emitter(state, self, self.before.get(state.module)), {}
        for inst in self._run(state, self.first.get(state.module)):
            if inst.id:
                new_ids[inst.id] = code.fresh()
                copy_decorations(state, inst.id, new_ids[inst.id])
            state.module.insert_before(code.site, inst.renamed(new_ids))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        dead = gen.dead_block()
        source = gen.pick_where(_dominators(dead), lambda block: len(block.insts) > 2)
        first = gen.pick(source.insts[:-2])
        gen.take(cls([], [], Site.of(first), 1 + gen.below(_MAX_REPEATED), Site.of(gen.site(dead))))


def _dominators(block: Block) -> list[Block]:
    """The nearest few."""
    immediate, found = block.function.dominance.immediate, [block]
    while found[-1] in immediate and len(found) < 8:
        found.append(immediate[found[-1]])
    return found[1:]
