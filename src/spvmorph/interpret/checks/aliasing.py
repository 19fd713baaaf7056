"""SPIR-V 2.18.2: two variables or parameters must not reach one word, one of them writing, unless both are Aliased."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from spvmorph.interpret.machine import Machine, Step, unsupported
from spvmorph.interpret.memory import Storage
from spvmorph.interpret.pointers import Fork, Pointer
from spvmorph.interpret.provenance import accesses_of, root_of
from spvmorph.interpret.values import central, scalars_of
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration, StorageClass
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.types import decorations_of, storage_class

_DECLARATIONS = (op.Variable, op.FunctionParameter)


def is_possible(machine: Machine) -> bool:
    """False for most modules: their calls pass each local variable once, and each binding has one variable."""
    module = machine.module
    for call in module.by_opcode[op.FunctionCall]:
        roots = [root_of(module, each) for each in _pointers_passed(module, call)]
        if len(set(roots)) < len(roots) or any(_class_of(module, each.id) != StorageClass.Function for each in roots):
            return True
    return _is_possible_without_calls(machine)


def may_alias(machine: Machine, call: Inst | None) -> bool:
    """Whether the accesses during a call that is starting, or during the entry point's, must be recorded."""
    if call is None or Decoration.RestrictPointer in machine.decorations:
        return _is_possible_without_calls(machine)
    module, passed = machine.module, _pointers_passed(machine.module, call)
    if any(_class_of(module, each) != StorageClass.Function for each in passed):
        return True
    return len({machine.values[each].place for each in passed}) < len(passed)


def check(machine: Machine, inst: Inst) -> Step | None:
    module = machine.module
    accesses = [
        (pointer, declaration, writes)
        for pointer, writes in accesses_of(module, inst)
        if (declaration := _declaration_of(module, pointer))
        if not declaration.block or _class_of(module, pointer) != StorageClass.Function
    ]

    def step() -> None:
        if any(frame.accesses is not None for frame in machine.frames):
            for pointer, declaration, writes in accesses:
                _record(machine, inst, [*_words(machine, pointer)], declaration, writes)

    return step if accesses else None


def _record(machine: Machine, inst: Inst, words: list[tuple[object, int]], through: Inst, writes: bool) -> None:
    """To each caller, an access through a parameter is one through the argument."""
    module = machine.module
    declaration: Inst | None = through
    for frame in reversed(machine.frames):
        if declaration is None:
            return
        for word in words if frame.accesses is not None else ():
            assert frame.accesses is not None
            others = frame.accesses.setdefault(word, {})
            others[declaration] = writes or others.get(declaration, False)
            for other, wrote in others.items():
                if other is not declaration and (writes or wrote) and not _are_aliased(module, other, declaration):
                    if word[1] < 0:
                        raise unsupported(inst, "on an image that has two names")
                    fault = f"%{other.id} and %{declaration.id} reach the same memory, and are not both Aliased"
                    machine.lanes.fail(fault, inst, machine.lanes.first_lane(True))
        if declaration.op == op.FunctionParameter and frame.site:
            position = module.function_by_id[frame.site.args[0]].params.index(declaration)
            declaration = _declaration_of(module, frame.site.args[1 + position])
        elif declaration.block:
            return


def _words(machine: Machine, pointer_id: int) -> Iterator[tuple[object, int]]:
    """Each memory and address that the active lanes reach. A whole image counts as one word, at -1."""
    lanes, value = machine.lanes, machine.values[pointer_id]
    if not isinstance(value, Pointer | Fork):
        handles = np.unique(lanes.among_active(central(scalars_of(value)[0]))).tolist()
        yield from ((machine.textures[handle], -1) for handle in handles)
        return
    for pointer in lanes.each_of(value.prongs) if isinstance(value, Fork) else [value]:
        is_mixed = isinstance(pointer.place, Storage) and pointer.place.is_mixed
        starts = [at + byte for at, leaf in pointer.layout.leaves for byte in range(leaf.extent if is_mixed else 1)]
        for offset in np.unique(lanes.among_active(pointer.offset)).tolist():
            yield from ((pointer.place, offset + start) for start in starts)


def _declaration_of(module: Module, pointer: int) -> Inst | None:
    """None for a variable pointer, of which compilers assume nothing. An address goes by the variable that holds it."""
    root = root_of(module, pointer)
    if root.op == op.Load and _class_of(module, root.id) == StorageClass.PhysicalStorageBuffer:
        holder = root_of(module, root.args[0])
        is_own = _class_of(module, holder.id) in (StorageClass.Function, StorageClass.Private)
        return holder if is_own and holder.op in _DECLARATIONS else None
    return root if root.op in _DECLARATIONS else None


def _are_aliased(module: Module, *declarations: Inst) -> bool:
    marks = (Decoration.Aliased, Decoration.AliasedPointer)
    return not any(decorations_of(module, each.id).keys().isdisjoint(marks) for each in declarations)


def _is_possible_without_calls(machine: Machine) -> bool:
    module = machine.module
    bound = [inst.args[0] for inst in module.by_opcode[op.Decorate] if inst.args[1] == Decoration.Binding]
    bindings = [machine.binding_of(each) for each in set(bound) if machine.is_used(each)]
    return len(set(bindings)) < len(bindings) or Decoration.RestrictPointer in machine.decorations


def _pointers_passed(module: Module, call: Inst) -> list[int]:
    return [each for each in call.args[1:] if _class_of(module, each) is not None]


def _class_of(module: Module, value: int) -> int | None:
    return storage_class(module, module.defs[value].type)
