"""Where an instruction may go, and which values it may use there."""

from __future__ import annotations

from collections.abc import Iterable

from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Block, Inst
from spvmorph.ir.opcodes import MERGES, TERMINATORS
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary.sites import Site

_DEBUG_FUNCTION_DEFINITION = 101


def can_insert_before(inst: Inst) -> bool:
    """Whether an ordinary instruction may go there: not among phis or variables, nor after a merge."""
    if inst.op in TERMINATORS:
        insts = inst.home.insts
        return len(insts) < 2 or insts[-2].op not in MERGES
    return inst.op != op.Phi and inst.op != op.Variable


def insertion_point(module: Module, site: Site) -> Inst | None:
    """The instruction that the site names, if an ordinary one may go before it."""
    inst = site.find(module)
    return inst if inst and can_insert_before(inst) else None


def block_start(block: Block) -> int:
    """The first position after the block's phis or variables."""
    position, insts = 0, block.insts
    while insts[position].op == op.Phi or insts[position].op == op.Variable:
        position += 1
    return position


def block_end(block: Block) -> Inst:
    """The last instruction that another may go before: the merge, or else the terminator."""
    return block.merge or block.insts[-1]


def is_reachable(block: Block) -> bool:
    return block.function.dominance.reaches(block)


def is_dead(state: State, inst: Inst) -> bool:
    return inst.home.id in state.facts.dead_blocks


def available_before(value: Inst, site: Inst) -> bool:
    """Whether an instruction just before `site` may use the value. In unreachable code only variables may be."""
    home, block = value.block, site.block
    assert block is not None
    if home is None:
        return value.op != op.FunctionParameter or value in block.function.params
    if home.function is not block.function or value is site:
        return False
    if not block.function.dominance.dominates(home, block):
        return value.op == op.Variable
    return home is not block or value.op == op.Label or block.insts.index(value) < block.insts.index(site)


def offers(state: State, value: int, type_id: int, site: Inst) -> bool:
    """Whether the id has that type and is available before the site."""
    inst = state.defs.get(value)
    return inst is not None and inst.type == type_id and available_before(inst, site)


def all_available(state: State, values: Iterable[int], site: Inst) -> bool:
    defs = state.defs
    return all(value in defs and available_before(defs[value], site) for value in values)


def available_at_use(value: Inst, user: Inst, position: int) -> bool:
    """Whether the operand at `position` may hold the value. A phi uses it at the end of its predecessor."""
    if value.block is None:
        return available_before(value, user)
    block = user.home
    dominance = block.function.dominance
    if value is user or not dominance.reaches(block):
        return False
    if user.op == op.Phi:
        return dominance.dominates(value.block, place_of_use(user, position))
    return available_before(value, user)


def place_of_use(user: Inst, position: int) -> Block:
    """A phi uses a value at the end of the predecessor that it comes from."""
    return user.home.function.module.blocks[user.args[position + 1]] if user.op == op.Phi else user.home


def before_use(user: Inst, position: int) -> Inst:
    """The instruction before which to compute a new value for this operand."""
    if user.op == op.Phi:
        return block_end(place_of_use(user, position))
    return block_end(user.home) if user.op in TERMINATORS else user


def belongs_in_entry_block(module: Module, inst: Inst) -> bool:
    if inst.op == op.ExtInst and inst.args[1] == _DEBUG_FUNCTION_DEFINITION:
        return module.extended_set(inst).startswith("NonSemantic.Shader.DebugInfo")
    return inst.op == op.Variable


def parts_sampled_image(site: Inst) -> bool:
    """Whether a cut before `site` would part an OpSampledImage from a use; the two must share a block."""
    block = site.home
    if not block.function.module.by_opcode[op.SampledImage]:
        return False
    position = block.insts.index(site)
    images = {inst.id for inst in block.insts[:position] if inst.op == op.SampledImage}
    return bool(images) and any(not images.isdisjoint(inst.used_ids) for inst in block.insts[position:])


def parts_entry_block(site: Inst) -> bool:
    """Whether a cut before `site` would take something out of the entry block that must stay there."""
    block = site.home
    return block is block.function.blocks[0] and any(
        belongs_in_entry_block(block.function.module, later) for later in block.insts[block.insts.index(site) :]
    )


def can_cut_before(site: Inst) -> bool:
    """Whether the module stays valid if a new block starts at this ordinary site."""
    return not (site.home.is_loop_header or parts_sampled_image(site) or parts_entry_block(site))
