"""What the kinds share that pass an operand through new loops."""

from __future__ import annotations

from spvmorph.ir.constructs import loops_around, nest_of
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import pieces
from spvmorph.transforms.vocabulary.detour import Detour
from spvmorph.transforms.vocabulary.editor import Editor
from spvmorph.transforms.vocabulary.placement import can_cut_before

# New loops and old together, since their turns multiply.
_MAX_NESTED_LOOPS = 3


class LoopDetour(Detour):
    def has_room(self, state: State, nested_loops: int) -> bool:
        site = self.site(state)
        return (
            0 < nested_loops <= _MAX_NESTED_LOOPS - loops_around(site.home)
            and nest_of(site.home).depth < pieces.MAX_DEPTH
            and can_cut_before(site)
        )

    def through_loops(self, code: Editor, entry: Block, value: Inst) -> tuple[Block, int]:
        """Write the loops after `entry`. Gives the block that they end in, and the equal value there."""
        raise NotImplementedError

    def apply(self, state: State) -> None:
        user, code = self.use.user.get(state.module), Editor(state, self, self.site(state))
        head = code.site.home
        tail = state.module.split(code.site, code.fresh())
        if head.id in state.facts.dead_blocks:
            state.facts.mark_dead(tail.id)
        end, result = self.through_loops(code, head, state.defs[self.use.value])
        code.jump(end, tail)
        state.module.set_arg(user, self.use.position, result)
