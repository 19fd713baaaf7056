"""Constants in the place of values, by a run of the interpreter."""

from __future__ import annotations

from collections.abc import Iterator

from spvmorph.inputs.job import Job
from spvmorph.interpret.observe import Observed, bits_of, observed_values
from spvmorph.interpret.results import NoResultError
from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.shrink.edits.draft import Cut, Draft, Sites
from spvmorph.shrink.edits.liveness import has_effect


def known_value_cut(job: Job) -> Cut:
    """Put a constant in a value's place. Unlike a stand-in, it leaves the rest of the run as it was."""
    values: dict[int, Observed] = {}

    def sites(draft: Draft) -> Sites:
        module = draft.module
        try:
            values.update(seen := observed_values(module, job))
        except NoResultError:
            return ()
        insts = [module.defs[each] for each in reversed(seen)]
        computed = [inst for inst in insts if inst.op == op.SpecConstantOp or inst.block]
        return [
            (inst, 0) for inst in computed if module.uses(inst.id) and not (inst.block and has_effect(module, inst))
        ]

    def make(draft: Draft, inst: Inst, _: int) -> None:
        if constant := constant_of(draft, inst.type, map(bits_of, values[inst.id])):
            draft.module.replace_uses(inst.id, constant, lambda user, _: user.block is not None)
            draft.pinned.pop(inst, None)

    return Cut(sites, make)


def constant_of(draft: Draft, type_id: int, bits: Iterator[int]) -> int:
    module = draft.module
    if (opcode := module.defs[type_id].op) == op.TypeBool:
        return draft.declared(op.ConstantTrue if next(bits) else op.ConstantFalse, type_id)
    if opcode in types.SCALARS:
        return draft.declared(op.Constant, type_id, *types.literal_words(module, type_id, next(bits)))
    count = types.part_count(module, type_id)
    parts = [constant_of(draft, types.part_type(module, type_id, [at]), bits) for at in range(count)]
    return draft.declared(op.ConstantComposite, type_id, *parts) if parts and all(parts) else 0
