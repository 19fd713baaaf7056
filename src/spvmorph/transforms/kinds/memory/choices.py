"""Random pointers, and places to use them."""

from __future__ import annotations

from spvmorph.ir.calls import owner_of_parameter
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import MAX_SCALARS, Builder
from spvmorph.transforms.sampler import Accept, NoSiteError
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.definedness import holds_defined
from spvmorph.transforms.vocabulary.memory import find_pointer, is_shared, pointee_of
from spvmorph.transforms.vocabulary.placement import is_dead

_POINTER_SOURCES = (op.Variable, op.Variable, op.Variable, op.AccessChain, op.AccessChain, op.FunctionParameter)


def has_small_pointee(gen: Builder, pointer: Inst) -> bool:
    return rules.is_small(gen.state, pointee_of(gen.state, pointer), MAX_SCALARS)


def any_pointer(gen: Builder, accept: Accept) -> Inst:
    pool = gen.module.by_opcode[gen.pick(_POINTER_SOURCES)] or gen.module.by_opcode[op.Variable]
    if pool and pool[0].op == op.FunctionParameter:
        pool = [param for param in gen.function().params if find_pointer(gen.state, param.id)]
    return gen.pick_where(
        pool or gen.module.by_opcode[op.Variable], lambda inst: find_pointer(gen.state, inst.id) and accept(inst)
    )


def site_for(gen: Builder, pointer: Inst) -> Inst:
    """A place that may use the pointer; for a variable, anywhere in its scope."""
    if pointer.op == op.FunctionParameter:
        return gen.site(gen.pick(owner_of_parameter(gen.module, pointer).blocks))
    if pointer.op != op.Variable:
        return gen.site_after(pointer)
    return gen.site(gen.pick(pointer.block.function.blocks)) if pointer.block else gen.site()


def readable(gen: Builder, accept: Accept) -> tuple[Inst, Inst]:
    """A pointer to small data, and a place where reading it gives a defined value or never happens."""
    state = gen.state
    for _ in range(3):
        pointer = any_pointer(gen, lambda inst: has_small_pointee(gen, inst) and accept(inst))
        site = site_for(gen, pointer)
        if is_dead(state, site) or (holds_defined(state, pointer, site) and not is_shared(state, pointer)):
            return pointer, site
    raise NoSiteError
