"""Choosing the two ends of a region at random."""

from __future__ import annotations

from collections.abc import Iterable

from spvmorph.ir.constructs import merge_block, merges_naming
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow.split_block import cut_before
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.vocabulary.placement import block_start
from spvmorph.transforms.vocabulary.regions import Region, find_region

# The most instructions that one step moves or copies.
MAX_INSTRUCTIONS = 64
_MAX_STRIDES = 6


def pick_span(gen: Builder) -> tuple[Block, Block]:
    """A reachable block, and one that follows it in the same construct, or itself."""
    entry = exit = gen.site().home
    if entry.is_loop_header:
        entry = entry.function.dominance.immediate[entry]
    for _ in range(_MAX_STRIDES):
        if not exit.is_loop_header and gen.chance(0.4):
            break
        if exit.merge:
            exit = merge_block(exit)
        elif exit.terminator.op == op.Branch and not merges_naming(following := exit.successors[0]):
            exit = following
    return entry, exit


def without_preamble(gen: Builder, block: Block) -> Block:
    """The block, or else its second half: one with no phis or variables that no merge instruction names."""
    start = block_start(block)
    is_bare = start == 0 and not merges_naming(block) and block is not block.function.blocks[0]
    return block if is_bare else cut_before(gen, block.insts[start])


def small_region(entry: Block, exit: Block) -> Region:
    region = find_region(entry, exit)
    if region is None or len(region.insts) > MAX_INSTRUCTIONS:
        raise NoSiteError
    return region


def fresh_pairs(gen: Builder, originals: Iterable[int]) -> list[tuple[int, int]]:
    ordered = sorted(originals)
    return list(zip(ordered, gen.fresh_ids(len(ordered)), strict=True))
