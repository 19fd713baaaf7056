"""One way into a loop."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import fresh, ref, spare
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.edges import edge_count, phi_args, phi_inputs


class AddLoopPreheader(Step, number=63, attempts=3, opens=("duplicate_region_with_selection", "outline_function")):
    """Funnels all entries to a loop through one new block."""

    loop_header_block: int = ref(1)
    fresh_id: int = fresh(2)
    phi_ids: Sequence[int] = spare(3, "phi_id")

    def applies(self, state: State) -> bool:
        header = state.module.blocks.get(self.loop_header_block)
        if header is None or not header.is_loop_header or edge_count(header) < 2:
            return False
        needed = len(header.phis) if edge_count(header) > 2 else 0
        return needed <= len(self.phi_ids) and state.are_fresh([self.fresh_id, *self.phi_ids[:needed]])

    def defect(self, state: State) -> str | None:
        header = state.module.blocks[self.loop_header_block]
        return None if _back_edge_block(header) else "the loop's back edge is unreachable, and would be redirected too"

    def apply(self, state: State) -> None:
        module = state.module
        header = module.blocks[self.loop_header_block]
        back_edge, dominance = _back_edge_block(header), header.function.dominance
        assert back_edge is not None
        entries = [
            (user, position)
            for user, position in module.uses(header.id)
            if user.op != op.Phi and user.block and not dominance.dominates(header, user.block)
        ]
        phis, phi_ids = [], iter(self.phi_ids)
        for phi in header.phis:
            inputs = phi_inputs(phi)
            if len(inputs) == 2:
                module.set_arg(phi, 3 if phi.args[1] == back_edge.id else 1, self.fresh_id)
                continue
            carried = inputs.pop(back_edge)
            phis.append(Inst(op.Phi, phi.type, next(phi_ids), phi_args(inputs)))
            module.rewrite(phi, op.Phi, [phis[-1].id, self.fresh_id, carried, back_edge.id])
        module.insert_block_before(header, Block(self.fresh_id, [*phis, Inst(op.Branch, 0, 0, [header.id])]))
        for user, position in entries:
            module.set_arg(user, position, self.fresh_id)

    @classmethod
    def at(cls, gen: Builder, header: Block) -> AddLoopPreheader:
        return cls(header.id, gen.fresh(), gen.fresh_ids(len(header.phis) if edge_count(header) > 2 else 0))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls.at(gen, gen.instruction(op.LoopMerge).home))


def _back_edge_block(header: Block) -> Block | None:
    dominance = header.function.dominance
    return next((block for block in header.predecessors if dominance.dominates(header, block)), None)
