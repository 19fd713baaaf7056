"""Parts of a function with one way in and one way out. Each question is settled by a walk of the part itself."""

from __future__ import annotations

from collections.abc import Iterator

from spvmorph.ir.constructs import merges_naming, post_dominance
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst


class Region:
    """The blocks from `entry` to `exit`. Every construct lies wholly inside or outside, but one that `exit` heads."""

    __slots__ = ("blocks", "entry", "exit", "insts", "members", "module")

    def __init__(self, entry: Block, exit: Block, members: set[Block]) -> None:
        self.entry, self.exit, self.members = entry, exit, members
        self.module = entry.function.module
        # In layout order, which puts `entry` first.
        self.blocks = [entry] if entry is exit else sorted(members, key=entry.function.blocks.index)
        self.insts = [inst for block in self.blocks for inst in block.insts]

    def inputs(self) -> list[Inst]:
        """The parameters and outside values that the region uses, in layout order. Where it leads is no use."""
        defs, function, last = self.module.defs, self.entry.function, self.exit.terminator
        used = {inst.args[at] for inst in self.insts if inst is not last for at in inst.refs}
        values = [inst for inst in map(defs.__getitem__, used) if inst.type and inst.block]
        outside = [inst for inst in values if inst.block not in self.members]
        outside.sort(key=lambda inst: (function.blocks.index(inst.home), inst.home.insts.index(inst)))
        return [param for param in function.params if param.id in used or param.id in last.used_ids] + outside

    def outputs(self) -> list[Inst]:
        """The region's values that are used after it, or to choose where it leads, in layout order."""
        users, members, last = self.module.users, self.members, self.exit.terminator
        found = []
        for inst in self.insts:
            for user in users.get(inst.id, ()):
                if user is last or (user.block not in members and user.block):
                    found.append(inst)
                    break
        return found

    def has_unreachable_source(self) -> bool:
        reaches = self.entry.function.dominance.reaches
        return not all(reaches(source) for block in self.blocks for source in block.predecessors)


def find_region(entry: Block | None, exit: Block | None) -> Region | None:
    """The region between two blocks, if they bound one."""
    if entry is None or exit is None or entry.function is not exit.function:
        return None
    dominates = entry.function.dominance.dominates
    members = blocks_until(entry, exit) if dominates(entry, exit) else None
    if members is None or not all(dominates(entry, block) for block in members):
        return None
    blocks = entry.function.module.blocks
    for block in members:
        merge = block.merge if block is not exit else None
        if merge and not all(blocks[label] in members for label in merge.used_ids):
            return None
        if not all(naming.block in members for naming in merges_naming(block)):
            return None
    return None if _leads_back(entry, exit, members) else Region(entry, exit, members)


def blocks_until(first: Block, last: Block) -> set[Block] | None:
    """The blocks on the way from `first` to `last`, if no way leaves the function without passing `last`."""
    blocks = first.function.module.blocks
    found, pending = {first}, [first]
    while pending:
        block = pending.pop()
        if block is last:
            continue
        labels = block.successor_ids
        if not labels:
            return None
        for label in labels:
            if blocks[label] not in found:
                found.add(blocks[label])
                pending.append(blocks[label])
    return found if last in found else None


def headers_around(block: Block) -> Iterator[Block]:
    """The headers of the constructs that hold a reachable block, innermost first. A header is outside its own."""
    dominance = block.function.dominance
    while block in dominance.immediate:
        for merge in merges_naming(block):
            if merge.block is not block and dominance.reaches(merge.home):
                is_inside, block = merge.args[0] != block.id, merge.home
                break
        else:
            block = dominance.immediate[block]
            is_inside = block.merge is not None
        if is_inside:
            yield block


def loop_around(block: Block) -> Block | None:
    """The header of the innermost loop that holds a reachable block."""
    if not block.function.module.by_opcode[op.LoopMerge]:
        return None
    return next((header for header in headers_around(block) if header.is_loop_header), None)


def _leads_back(entry: Block, exit: Block, members: set[Block]) -> bool:
    """Whether a later block must come round to `exit` again. spirv-fuzz counts it in, and so finds a second exit."""
    loop = loop_around(entry)
    if loop is None or blocks_until(loop, exit) is None:
        return False
    function = entry.function
    before, after = function.dominance, function.analysis(post_dominance)
    others = (block for block in function.blocks if block not in members)
    return any(before.dominates(entry, block) and after.dominates(exit, block) for block in others)
