"""Arguments for parameters that anything defined will do for."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Function, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.declarations.variable_kinds import AddGlobalVariable, AddLocalVariable
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.definedness import is_defined
from spvmorph.transforms.vocabulary.memory import OWN_MEMORY


def any_argument(gen: Builder, site: Inst, type_id: int) -> int:
    """For a parameter that does not matter: a value of the shader's own if one is at hand, so that it cannot fold."""
    if gen.defs[type_id].op == op.TypePointer:
        return _scratch_variable(gen, site.home.function, type_id)
    if gen.chance(0.6) and rules.is_plain(gen.state, type_id):
        alike = [inst for inst in gen.nearby(site) if inst.type == type_id]
        if alike and gen.usable(value := gen.pick(alike), site) and is_defined(gen.state, value):
            return value.id
    return gen.filler(type_id, irrelevant=True)


def _scratch_variable(gen: Builder, function: Function, pointer_type: int) -> int:
    """A new, initialised variable whose value is irrelevant. Being new, it aliases no other argument."""
    storage_class, pointee = gen.defs[pointer_type].args
    if storage_class not in OWN_MEMORY or not rules.can_hold(gen.state, storage_class, pointee):
        raise NoSiteError
    initialiser, variable = gen.filler(pointee), gen.fresh()
    if storage_class == StorageClass.Function:
        gen.need(AddLocalVariable(variable, pointer_type, function.id, initialiser, True))
    else:
        gen.need(AddGlobalVariable(variable, pointer_type, storage_class, initialiser, True))
    return variable
