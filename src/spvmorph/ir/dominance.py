"""Dominators, as one bit set a block, so that a query is one AND and common edits are patched in place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spvmorph.ir.nodes import Block


def reverse_postorder(entry: Block, successors: Callable[[Block], Sequence[Block]]) -> dict[Block, list[Block]]:
    """The blocks that `entry` reaches, in reverse postorder, each with the blocks that lead to it."""
    sources: dict[Block, list[Block]] = {entry: []}
    finished: list[Block] = []
    stack: list[tuple[Block, Iterator[Block]]] = [(entry, iter(successors(entry)))]
    while stack:
        block, targets = stack[-1]
        for target in targets:
            if target in sources:
                sources[target].append(block)
            else:
                sources[target] = [block]
                stack.append((target, iter(successors(target))))
                break
        else:
            finished.append(block)
            stack.pop()
    return {block: sources[block] for block in reversed(finished)}


class Dominance:
    """Dominance in the graph that `successors` gives. An unreachable block takes no part in it."""

    __slots__ = ("_bits", "_next_bit", "_sets", "immediate")

    def __init__(self, entry: Block, successors: Callable[[Block], Sequence[Block]]) -> None:
        sources = reverse_postorder(entry, successors)
        order = list(sources)
        self._bits = bits = {block: 1 << number for number, block in enumerate(order)}
        self._next_bit = 1 << len(order)
        self._sets = sets = {entry: 1}
        settled = False
        while not settled:
            retreating: list[tuple[Block, Block]] = []
            for block in order[1:]:
                bit, common = bits[block], -1
                for source in sources[block]:
                    common &= sets.get(source, -1)
                    if bits[source] >= bit:
                        retreating.append((source, block))
                sets[block] = common | bit
            # One sweep settles a reducible graph, as every structured one is.
            settled = all(not sets[block] & ~(sets[source] | bits[block]) for source, block in retreating)
        # Each reachable block but the entry, with its immediate dominator.
        self.immediate = {block: order[(sets[block] ^ bits[block]).bit_length() - 1] for block in order[1:]}

    def reaches(self, block: Block) -> bool:
        return block in self._sets

    def dominates(self, first: Block, second: Block) -> bool:
        """Whether every path to `second` passes `first`. A reachable block dominates itself."""
        return self._sets.get(second, 0) & self._bits.get(first, 0) != 0

    def has_bypass(self, source: Block, target: Block) -> bool:
        """Whether an edge can go with no dominator changed: it is unreachable, or all paths to it pass another."""
        return source not in self._sets or any(
            other is not source and self.dominates(other, source) and not self.dominates(target, other)
            for other in target.predecessors
        )

    def note_split(self, head: Block, tail: Block) -> None:
        if head not in self._sets:
            return
        head_bit, tail_bit = self._bits[head], self._next_bit
        sets, immediate = self._sets, self.immediate
        for block, dominators in sets.items():
            if dominators & head_bit and block is not head:
                sets[block] = dominators | tail_bit
                if immediate[block] is head:
                    immediate[block] = tail
        self._add_leaf(head, tail)

    def note_join(self, head: Block, tail: Block) -> None:
        if self._sets.pop(tail, None) is not None:
            del self._bits[tail], self.immediate[tail]
            for block, parent in self.immediate.items():
                if parent is tail:
                    self.immediate[block] = head

    def absorbs_edge(self, source: Block, target: Block) -> bool:
        """Take in a new edge, or return False if it changes too much to patch."""
        edges = [(source, target)] if source in self._sets else []
        while edges:
            source, target = edges.pop()
            if target not in self._sets:
                blocks = target.function.module.blocks
                if not target.insts or not all(label in blocks for label in target.successor_ids):
                    return False
                self._add_leaf(source, target)
                edges += [(target, successor) for successor in target.successors]
            elif not self.dominates(self.immediate.get(target, target), source):
                return False
        return True

    def _add_leaf(self, parent: Block, block: Block) -> None:
        self._bits[block] = self._next_bit
        self._sets[block] = self._sets[parent] | self._next_bit
        self.immediate[block] = parent
        self._next_bit <<= 1
