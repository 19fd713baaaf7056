"""A module's entry points, their specialisation constants, and the inputs and outputs of their stages."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from spvmorph.errors import MalformedError
from spvmorph.inputs.job import BUILT_IN_ROOM, COUNTS, POSITION, Slot
from spvmorph.inputs.layout import Layouts, Shape, UnrunnableError, number_kind
from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import (
    BuiltIn,
    Decoration,
    ExecutionMode,
)
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.operands import words_string
from spvmorph.ir.stages import STAGE_NAMES, STAGES

MAX_LOCATIONS = 128


def entry_point_of(module: Module, name: str | None = None, stage: str | None = None) -> Inst:
    """`name` may end in the stage's suffix, as in main:frag."""
    entries = module.by_opcode[op.EntryPoint]
    if not entries:
        raise MalformedError("the module has no entry point")
    chosen = [
        entry
        for entry in entries
        if name in (None, entry_name(entry), _with_stage(entry)) and stage in (None, STAGE_NAMES.get(entry.args[0]))
    ]
    names = ", ".join(dict.fromkeys(map(entry_name, entries)))
    if not chosen:
        raise MalformedError(f"no {stage + ' ' if stage else ''}entry point is named {name!r}; the module has {names}")
    if name is None and len({*map(entry_name, chosen)}) > 1:
        raise MalformedError(f"the module has several entry points ({names}): choose one with --entry-point")
    return chosen[0]


def entry_name(entry: Inst) -> str:
    return words_string(entry.args[2:])


def entry_label(module: Module, entry: Inst) -> str:
    """What tells it from the module's other entry points."""
    namesakes = sum(entry_name(each) == entry_name(entry) for each in module.by_opcode[op.EntryPoint])
    return _with_stage(entry) if namesakes > 1 else entry_name(entry)


def _with_stage(entry: Inst) -> str:
    stage = STAGES.get(STAGE_NAMES.get(entry.args[0], ""))
    return f"{entry_name(entry)}:{stage.suffix if stage else entry.args[0]}"


def interface_variables(module: Module, entry: Inst, storage_class: int) -> list[Inst]:
    listed = [module.defs[variable] for variable in dict.fromkeys(entry.used_ids[1:])]
    return [variable for variable in listed if variable.op == op.Variable and variable.args[0] == storage_class]


def local_size(module: Module, entry: Inst, value_of: Callable[[int], int]) -> list[int]:
    """The size of a workgroup. `value_of` gives a constant's value, as specialised."""
    for constant in module.by_opcode[op.ConstantComposite] + module.by_opcode[op.SpecConstantComposite]:
        if types.decorations_of(module, constant.id).get(Decoration.BuiltIn) == [BuiltIn.WorkgroupSize]:
            return [*map(value_of, constant.args)]
    for mode in module.by_opcode[op.ExecutionMode] + module.by_opcode[op.ExecutionModeId]:
        if mode.args[:2] == [entry.args[1], ExecutionMode.LocalSize]:
            return mode.args[2:]
        if mode.args[:2] == [entry.args[1], ExecutionMode.LocalSizeId]:
            return [*map(value_of, mode.args[2:])]
    return [1, 1, 1]


def spec_constants(module: Module) -> dict[int, Shape]:
    """The type of each specialisation constant, by SpecId. A boolean counts as a uint."""
    found = {}
    for opcode in (op.SpecConstant, op.SpecConstantTrue, op.SpecConstantFalse):
        for constant in module.by_opcode[opcode]:
            for spec_id in types.decorations_of(module, constant.id).get(Decoration.SpecId, ()):
                is_number = opcode == op.SpecConstant
                found[spec_id] = Layouts(module, {}).shape(constant.type) if is_number else Shape("uint", 4)
    return found


class Leaf(NamedTuple):
    """A scalar or vector within a stage's input or output variable, and the indices that lead to it."""

    slot: Slot
    type: int
    indices: tuple[int, ...]
    flat: bool


def leaves_of(
    module: Module,
    variable: Inst,
    layouts: Layouts,
    per_vertex: bool = False,
    all_built_ins: bool = False,
    narrow: bool = False,
) -> list[Leaf]:
    """The parts that have locations, and Position. With `per_vertex`, the outermost array is looked through.

    Only the interpreter takes `all_built_ins`, and `narrow` numbers of 16 bits.
    """
    leaves: list[Leaf] = []
    location = 0

    def visit(type_id: int, decorations: Mapping[int, list[int]], indices: tuple[int, ...]) -> None:
        nonlocal location
        inst = module.defs[type_id]
        location = decorations.get(Decoration.Location, [location])[0]
        inherited = {key: value for key, value in decorations.items() if key != Decoration.Location}
        if all_built_ins and Decoration.BuiltIn in decorations:
            built_in = inherited.pop(Decoration.BuiltIn)[0]
            location = POSITION if built_in == BuiltIn.Position else COUNTS + built_in * BUILT_IN_ROOM
        if (
            MAX_LOCATIONS <= location < POSITION
            or decorations.get(Decoration.Location, [0])[0] >= POSITION
            or len(indices) >= MAX_LOCATIONS
        ):
            raise UnrunnableError(f"an input or output lies past the limit of {MAX_LOCATIONS} locations")
        if Decoration.BuiltIn in inherited:
            if decorations[Decoration.BuiltIn] == [BuiltIn.Position] and inst.op == op.TypeVector:
                leaves.append(Leaf(Slot(POSITION, 0, "float", 4), type_id, indices, False))
        elif inst.op == op.TypeStruct:
            for index, member in enumerate(inst.args):
                visit(member, inherited | types.decorations_of(module, type_id, index), (*indices, index))
        elif inst.op in (op.TypeArray, op.TypeMatrix):
            count = layouts.count(inst.args[1]) if inst.op == op.TypeArray else inst.args[1]
            if location > POSITION and count > BUILT_IN_ROOM:
                raise UnrunnableError(f"a built-in has more than {BUILT_IN_ROOM} elements")
            for index in range(count):
                visit(inst.args[0], inherited, (*indices, index))
        elif inst.op == op.TypeBool:
            leaves.append(Leaf(Slot(location, 0, "uint", 1), type_id, indices, True))
        elif types.width(module, type_id) not in ((16, 32) if narrow else (32,)) or decorations.get(
            Decoration.Index, [0]
        ) != [0]:
            raise UnrunnableError(f"location {location} is not of 32-bit numbers, or is a second blend source")
        else:
            kind = number_kind(module, types.lane_type(module, type_id))
            component = decorations.get(Decoration.Component, [0])[0]
            slot = Slot(location, component, kind, types.lane_count(module, type_id))
            leaves.append(Leaf(slot, type_id, indices, kind != "float" or Decoration.Flat in decorations))
            location += 1

    decorations, type_id = types.decorations_of(module, variable.id), types.pointee(module, variable.type)
    if per_vertex and module.defs[type_id].op == op.TypeArray:
        type_id = module.defs[type_id].args[0]
    visit(type_id, decorations, ())
    return leaves
