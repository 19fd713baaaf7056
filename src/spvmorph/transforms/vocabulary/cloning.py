"""Copying code under new ids."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.record import Pairs
from spvmorph.transforms.state import State


def ids_suffice(state: State, recorded: Pairs, originals: Iterable[int]) -> bool:
    """Whether each original has a new id: a recorded one or, on replay, an overflow id."""
    return state.replaying or dict(recorded).keys() >= set(originals)


def recorded_ids(recorded: Pairs, originals: Iterable[int]) -> list[int]:
    """The new ids that a step holds for these originals."""
    new_ids = dict(recorded)
    return [new_ids[original] for original in originals if original in new_ids]


def id_map(state: State, recorded: Pairs, originals: Iterable[int]) -> dict[int, int]:
    """The new id of each original, and of nothing else. Overflow ids fill the gaps."""
    new_ids = dict(recorded)
    return {original: new_ids.get(original) or state.overflow_id() for original in originals}


def result_ids(insts: Iterable[Inst]) -> list[int]:
    return [inst.id for inst in insts if inst.id]


def clone_block(block: Block, new_ids: Mapping[int, int]) -> Block:
    """A loose copy, without decorations or facts."""
    return Block(new_ids[block.id], [inst.renamed(new_ids) for inst in block.insts])


def rename_operands(module: Module, insts: Iterable[Inst], new_ids: Mapping[int, int]) -> None:
    for inst in insts:
        for at in inst.refs:
            if inst.args[at] in new_ids:
                module.set_arg(inst, at, new_ids[inst.args[at]])
