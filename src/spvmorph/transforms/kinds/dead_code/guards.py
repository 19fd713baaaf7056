"""Kinds that make live code hang on a condition whose value only the facts know."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.constructs import nest_of
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.dead_code.known import UntakenEdge, random_block_past, random_untaken_edge
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary.detour import Detour
from spvmorph.transforms.vocabulary.editor import Editor
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.pieces import MAX_DEPTH
from spvmorph.transforms.vocabulary.placement import can_cut_before, is_dead
from spvmorph.transforms.vocabulary.sites import Site, Use

_NEEDS = ("add_dead_block",)
_TRUTHS = {op.ConstantTrue: True, op.ConstantFalse: False}


class SelectByKnownCondition(Detour, number=1100, attempts=6, needs=_NEEDS, share=0.4):
    """Selects an operand by a condition that an untaken branch has settled; a boolean constant becomes it."""

    edge: UntakenEdge = ref(4)
    truth: bool = literal(5)

    def fits(self, state: State, value: Inst) -> bool:
        site = self.site(state)
        return types.lane_opcode(state.module, value.type) in types.SCALARS and self.edge.is_known_in(state, site.home)

    def detour(self, code: Emitter, value: Inst) -> int:
        if value.op in _TRUTHS:
            return self.edge.condition(code, _TRUTHS[value.op])
        condition = code.spread(self.edge.condition(code, self.truth), value.type)
        arms = [value.id, code.null(value.type)]
        return code.emit(op.Select, value.type, condition, *(arms if self.truth else arms[::-1]))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        edge = random_untaken_edge(gen)
        block = random_block_past(gen, edge)
        for _ in range(3):
            user = block.terminator if gen.chance(0.3) else gen.pick(block.insts)
            positions = [at for at in user.refs[:6] if gen.defs[user.args[at]].type]
            if positions and gen.take(cls([], [], Use.of(user, gen.pick(positions)), edge, gen.chance())):
                return


class GuardByKnownCondition(
    EmittingStep, number=1101, attempts=4, opens=("repeat_in_dead_block", "store"), needs=_NEEDS, share=0.4
):
    """Puts a store under a condition that an untaken branch has settled. The other arm is a dead block."""

    store: Site = ref(3)
    edge: UntakenEdge = ref(4)
    truth: bool = literal(5)

    def applies(self, state: State) -> bool:
        store = self.store.find(state.module)
        return (
            store is not None
            and store.op == op.Store
            and self.edge.is_known_in(state, store.home)
            and not is_dead(state, store)
            and nest_of(store.home).depth < MAX_DEPTH
            and can_cut_before(store)
        )

    def apply(self, state: State) -> None:
        module, store = state.module, self.store.get(state.module)
        code, head = Editor(state, self, store), store.home
        condition = self.edge.condition(code, self.truth)
        guarded = module.split(store, code.fresh())
        merge = module.split(guarded.insts[1], code.fresh())
        other = code.dead_block_after(guarded)
        code.jump(other, merge)
        code.head_selection(head, merge)
        code.fork(head, condition, *((guarded, other) if self.truth else (other, guarded)))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        edge = random_untaken_edge(gen)
        stores = [inst for _ in range(3) for inst in random_block_past(gen, edge).insts if inst.op == op.Store]
        gen.take(cls([], [], Site.of(gen.pick(stores)), edge, gen.chance()))
