"""Adding and dropping control-flow edges, and the inputs that phis take along them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Block, Function, Inst
from spvmorph.ir.opcodes import BRANCHES, REMARKS


def edge_count(block: Block) -> int:
    """How many branch operands name the block; one predecessor may have several."""
    return sum([user.op in BRANCHES for user in block.function.module.users[block.id]])


def phi_inputs(phi: Inst) -> dict[Block, int]:
    blocks = phi.home.function.module.blocks
    return {blocks[label]: value for value, label in zip(phi.args[::2], phi.args[1::2], strict=True)}


def phi_args(inputs: Mapping[Block, int]) -> list[int]:
    return [word for source, value in inputs.items() for word in (value, source.id)]


def add_phi_inputs(module: Module, block: Block, predecessor: int, values: Sequence[int]) -> None:
    for phi, value in zip(block.phis, values, strict=False):
        module.rewrite(phi, op.Phi, [*phi.args, value, predecessor])


def drop_phi_inputs(module: Module, block: Block, predecessor: int) -> None:
    for phi in block.phis:
        pairs = zip(phi.args[::2], phi.args[1::2], strict=True)
        module.rewrite(phi, op.Phi, [word for pair in pairs if pair[1] != predecessor for word in pair])


def edge_keeps_definitions(source: Block, target: Block) -> bool:
    """Whether every definition would still dominate its uses, with a new edge to a reachable target.

    The only dominators that the edge can bypass are those of `target` that are not also those of `source`.
    """
    dominance = source.function.dominance
    if not dominance.reaches(source):
        return True
    bypassed = dominance.immediate.get(target)
    while bypassed and not dominance.dominates(bypassed, source):
        pending = _blocks_using(bypassed)
        if any(dominance.dominates(target, block) for block in pending):
            return False
        seen = {bypassed, *pending}
        while pending:
            for earlier in pending.pop().predecessors:
                if earlier is target:
                    return False
                if earlier not in seen and dominance.reaches(earlier):
                    seen.add(earlier)
                    pending.append(earlier)
        bypassed = dominance.immediate.get(bypassed)
    return True


def _blocks_using(home: Block) -> list[Block]:
    """The other reachable blocks that need what `home` defines. A phi needs its value in the predecessor."""
    module = home.function.module
    found: dict[Block, None] = {}
    for inst in home.insts:
        for user in module.users.get(inst.id, ()):
            if user.op == op.Phi:
                found.update({source: None for source, value in phi_inputs(user).items() if value == inst.id})
            elif user.block and user.op not in REMARKS:
                found[user.block] = None
    return [block for block in found if block is not home and home.function.dominance.reaches(block)]


def phi_reads_unreachable_code(function: Function) -> bool:
    """Whether a reachable phi takes a computed value from an unreachable block.

    That is valid, but spirv-fuzz then changes no edge of the function, and logs must replay alike.
    """
    dominance, defs = function.dominance, function.module.defs
    if len(dominance.immediate) + 1 == len(function.blocks):
        return False
    return any(
        label == block.id and defs[value].block
        for block in function.blocks
        if block not in dominance.immediate and block is not function.blocks[0]
        for successor in filter(dominance.reaches, block.successors)
        for phi in successor.phis
        for value, label in zip(phi.args[::2], phi.args[1::2], strict=True)
    )
