"""The order in which divergent lanes take a function's blocks, so that they meet again at merge blocks."""

from __future__ import annotations

from spvmorph.ir.constructs import header_merging_at, structural_successors
from spvmorph.ir.dominance import reverse_postorder
from spvmorph.ir.nodes import Block, Function


class Order:
    """A construct's blocks stand together, before its merge block, and a loop's continue construct stands last."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._blocks = list(reverse_postorder(function.blocks[0], structural_successors))
        self.rank = {block: rank for rank, block in enumerate(self._blocks)}

    def outliving(self, merge: Block) -> list[int]:
        """The values of the loop that ends here, if one does, that are used outside it.

        Lanes that leave early must take theirs along, since the lanes that stay overwrite them.
        """
        header = header_merging_at(merge)
        if header is None or not header.is_loop_header or header not in self.rank:
            return []
        blocks = self._blocks[self.rank[header] : self.rank[merge]]
        inside, users = {None, *blocks}, self._function.module.users
        found = []
        for block in blocks:
            for inst in block.insts:
                if inst.type:
                    for user in users.get(inst.id, ()):
                        if user.block not in inside:
                            found.append(inst.id)
                            break
        return found
