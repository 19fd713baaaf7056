"""Local variables, loads, stores and copies."""

from __future__ import annotations

from functools import partial

from spvmorph.interpret.instructions.chains import from_address
from spvmorph.interpret.instructions.lanewise import as_value, assigning
from spvmorph.interpret.instructions.relaxed import relaxed_value, with_relaxed_members
from spvmorph.interpret.machine import Decoder, Machine, Step
from spvmorph.interpret.pointers import MAX_VARIABLE_SCALARS, Fork, Pointer, Variable
from spvmorph.interpret.provenance import is_relaxed
from spvmorph.interpret.results import UnsupportedError
from spvmorph.interpret.values import Value, scalars_of
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.types import storage_class

# No other invocation writes these, so a load from them has no effect but its result.
_UNSHARED = frozenset({
    StorageClass.Function, StorageClass.Private, StorageClass.Input, StorageClass.Output, StorageClass.PushConstant,
    StorageClass.UniformConstant,
})  # fmt: skip


def initial_value(machine: Machine, variable: Inst) -> Value:
    if machine.pointee(variable.type).size * machine.lanes.total > MAX_VARIABLE_SCALARS:
        raise UnsupportedError(
            f"the variable %{variable.id} needs more than the limit of {MAX_VARIABLE_SCALARS} scalars in all"
        )
    if len(variable.args) > 1:
        return machine.values[variable.args[1]]
    return machine.filled(machine.pointee(variable.type), variable.id)


def _variable(machine: Machine, inst: Inst) -> Step | None:
    if not machine.module.users.get(inst.id):
        return None
    values, result, layout = machine.values, inst.id, machine.pointee(inst.type)
    # A pointer as the initial value differs from batch to batch.
    fixed = scalars_of(initial_value(machine, inst)) if layout.number or len(inst.args) == 1 else None

    def step() -> None:
        cells = list(scalars_of(values[inst.args[1]]) if fixed is None else fixed)
        values[result] = Pointer(Variable(cells, machine.call), 0, layout)

    return step


def _load(machine: Machine, inst: Inst) -> Step | None:
    values, lanes, result, source = machine.values, machine.lanes, inst.id, inst.args[0]
    defs = machine.module.defs
    if not machine.module.users.get(result) and defs[defs[source].type].args[0] in _UNSHARED:
        return None
    layout = machine.layouts[inst.type]
    if layout.number is None and any(leaf.number is None for _, leaf in layout.leaves):
        return _load_pointers(machine, inst)

    def step() -> None:
        values[result] = values[source].load(lanes, inst)

    return step


def _load_pointers(machine: Machine, inst: Inst) -> Step:
    layout = machine.layouts[inst.type]

    def load(pointer: Pointer) -> Value:
        scalars = [
            scalar
            if leaf.number or isinstance(scalar, Pointer | Fork)
            else from_address(machine, inst, scalar, leaf.inst.id)
            for (_, leaf), scalar in zip(layout.leaves, scalars_of(pointer.load(machine.lanes, inst)), strict=True)
        ]
        return tuple(scalars) if layout.is_composite else as_value(scalars)

    return assigning(machine, inst, load, inst.args[:1])


def _store(machine: Machine, inst: Inst) -> Step:
    values, lanes, (target, source) = machine.values, machine.lanes, inst.args[:2]
    if machine.relaxed and _is_cut_when_stored(machine, target):
        return lambda: values[target].store(lanes, inst, relaxed_value(values[source]))

    def step() -> None:
        values[target].store(lanes, inst, values[source])

    return step


def _is_cut_when_stored(machine: Machine, pointer: int) -> bool:
    """An invocation's own variables are cut when they are read, which comes to the same."""
    module = machine.module
    return storage_class(module, module.defs[pointer].type) not in _UNSHARED and is_relaxed(module, pointer)


def _copy_memory(machine: Machine, inst: Inst) -> Step:
    values, lanes, (target, source) = machine.values, machine.lanes, inst.args[:2]
    if not machine.relaxed:
        return lambda: values[target].store(lanes, inst, values[source].load(lanes, inst))
    is_cut = _is_cut_when_stored(machine, target) or is_relaxed(machine.module, source)
    layout = machine.pointee(machine.module.defs[source].type)
    cut = relaxed_value if is_cut else partial(with_relaxed_members, machine, layout)
    return lambda: values[target].store(lanes, inst, cut(values[source].load(lanes, inst)))


DECODERS: dict[int, Decoder] = {op.Variable: _variable, op.Load: _load, op.Store: _store, op.CopyMemory: _copy_memory}
