"""The way that each return leaves its function once it is a break: through the merge block of each loop around it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from spvmorph.ir.constructs import header_merging_at, merge_block, nest_of
from spvmorph.ir.dominance import Dominance
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Function, Inst
from spvmorph.ir.opcodes import RETURNS
from spvmorph.transforms.vocabulary.placement import available_before, is_reachable, place_of_use


def loop_exit(block: Block) -> Block | None:
    """The merge block of the innermost loop around the block."""
    loop = nest_of(block).loop
    return merge_block(loop) if loop else None


def holds_only_phis(block: Block) -> bool:
    return block.terminator.op == op.Branch and len(block.phis) == len(block.insts) - 1


class ReturnPaths:
    def __init__(self, function: Function) -> None:
        self.function = function
        reaches = function.dominance.reaches
        self.returns = [block for block in function.blocks if block.insts[-1].op in RETURNS and reaches(block)]
        # Where each returning block, and each merge block on the way, breaks to; None is the function's one exit.
        self.onward: dict[Block, Block | None] = {}
        # The blocks that break to each of those places.
        self.sources: dict[Block | None, list[Block]] = {None: []}
        for start in self.returns:
            block: Block | None = start
            while block and block not in self.onward:
                target = self.onward[block] = loop_exit(block)
                self.sources.setdefault(target, []).append(block)
                block = target
        # Innermost first, so that each comes after all its sources.
        self.merges = sorted(filter(None, self.sources), key=lambda merge: (-nest_of(merge).depth, merge.id))

    @cached_property
    def dominance(self) -> Dominance:
        """Dominators once the breaks are there."""
        if not self.merges:
            return self.function.dominance

        def successors(block: Block) -> list[Block]:
            target = self.onward.get(block)
            return [*block.successors, target] if target else block.successors

        return Dominance(self.function.blocks[0], successors)

    def bypassed(self, merge: Block) -> Iterator[Block]:
        """The dominators of a merge block that some break to it goes around."""
        dominance = self.function.dominance
        block, sources = dominance.immediate.get(merge), list(filter(dominance.reaches, self.sources[merge]))
        while block and not all(dominance.dominates(block, source) for source in sources):
            yield block
            block = dominance.immediate.get(block)

    def stranded_uses(self) -> Iterator[tuple[Inst, int]]:
        """The operands whose definitions would no longer dominate them."""
        before, after, module = self.function.dominance, self.dominance, self.function.module
        wakes_code = not all(map(before.reaches, self.merges))
        suspects = [block for merge in self.merges for block in self.bypassed(merge)]
        for home in self.function.blocks if wakes_code else dict.fromkeys(suspects):
            for inst in home.insts:
                for user, position in module.uses(inst.id) if inst.id else ():
                    block = user.block and place_of_use(user, position)
                    if block and after.reaches(block) and not after.dominates(home, block):
                        yield user, position

    def is_known_in(self, value: Inst, block: Block) -> bool:
        """Whether the value is available at the end of the block, once the breaks are there."""
        if value.block is None:
            return available_before(value, block.terminator)
        return self.dominance.dominates(value.block, block)

    def _bypassed_users(self, merge: Block) -> list[Inst]:
        users = self.function.module.users
        defined = [inst.id for block in self.bypassed(merge) for inst in (block.label, *block.insts)]
        return [user for value in defined for user in users.get(value, ())]

    def values_stay_in_loops(self, merge: Block) -> bool:
        """spirv-fuzz's test that definitions still dominate their uses. It misses uses inside other loops."""
        header = header_merging_at(merge)
        return all(
            user.block in (None, header) or nest_of(user.home).loop or (user.block is merge and user.op == op.Phi)
            for user in self._bypassed_users(merge)
        )

    def crash_the_peer(self) -> bool:
        """spirv-fuzz cannot break to an unreachable block, nor around a value with a name or a decoration."""
        return any(
            not is_reachable(merge) or not all(user.block for user in self._bypassed_users(merge))
            for merge in self.merges
        )

    def keeps_block_order(self) -> bool:
        """Whether each block that becomes reachable stands after its dominator."""
        before, blocks = self.function.dominance, self.function.blocks
        return all(
            before.reaches(block) or blocks.index(dominator) < blocks.index(block)
            for block, dominator in self.dominance.immediate.items()
        )
