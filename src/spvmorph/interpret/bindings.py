"""Module-level variables: what each points at when a batch begins."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from spvmorph.inputs.interface import MADE_UP_BUILT_INS
from spvmorph.inputs.job import PRIMITIVE_STAGES, Buffer, Place
from spvmorph.inputs.layout import Layouts, UnrunnableError
from spvmorph.inputs.primitives import CONTROL, PASSED_BUILT_INS
from spvmorph.inputs.reflection import Leaf, leaves_of
from spvmorph.interpret import primitives
from spvmorph.interpret.instructions.access import initial_value
from spvmorph.interpret.instructions.decode import refuse_unsupported_operands
from spvmorph.interpret.invocations import SUBGROUP_BUILT_INS
from spvmorph.interpret.layouts import HANDLE, IS_FLOAT, WIDTH, Layout
from spvmorph.interpret.machine import Machine
from spvmorph.interpret.memory import Memory, Storage
from spvmorph.interpret.numbers.conversions import float_to_float
from spvmorph.interpret.numbers.floats import FIXED_FUNCTION_ERROR, admitted
from spvmorph.interpret.pointers import Pointer, Variable
from spvmorph.interpret.races import AccessLog
from spvmorph.interpret.results import UnsupportedError
from spvmorph.interpret.textures import Texture
from spvmorph.interpret.values import Scalar, scalars_of, widened
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import BuiltIn, Capability, Decoration, ExecutionMode, MemorySemantics, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.types import ARRAYS, decorations_of, pointee

_BLOCK_CLASSES = (StorageClass.Uniform, StorageClass.StorageBuffer, StorageClass.PushConstant)
# The memory that lasts for one batch.
GROUP_MEMORY = MemorySemantics.WorkgroupMemory | MemorySemantics.OutputMemory


def load_job(machine: Machine) -> None:
    """Set up the memory that lasts through all batches."""
    job, lanes = machine.job, machine.lanes
    bindings: dict[tuple[int, int], list[Buffer]] = {}
    for buffer in sorted(job.buffers, key=lambda buffer: buffer.place):
        bindings.setdefault(buffer.place[:2], []).append(buffer)
    variables = Counter(
        machine.binding_of(each.id)
        for each in machine.module.by_opcode[op.Variable]
        if not each.block and machine.is_used(each.id)
    )
    reinterprets = machine.has_untyped_pointers or bool(machine.module.by_opcode[op.TypeCooperativeMatrixKHR])
    for binding, buffers in bindings.items():
        writable = any(buffer.writable for buffer in buffers)
        log = machine.access_log(f"the buffer at {Place(*binding)}") if writable else None
        machine.buffers[binding] = storage = Storage(
            lanes, [each.data for each in buffers], log, [each.pointers for each in buffers]
        )
        storage.is_mixed = writable and (variables[binding] > 1 or reinterprets) and _has_several_widths(machine)
        machine.shared += [(MemorySemantics.UniformMemory, storage)] if writable else []
    if job.pointees:
        log = machine.access_log("a buffer reached by address")
        machine.pointees = Storage(
            lanes, [each.data for each in job.pointees], log, [each.pointers for each in job.pointees]
        )
        casts = machine.module.by_opcode[op.ConvertUToPtr] + machine.module.by_opcode[op.Bitcast]
        machine.pointees.is_mixed = _has_several_widths(machine) and any(
            pointee(machine.module, each.type) for each in casts
        )
        machine.shared.append((MemorySemantics.UniformMemory, machine.pointees))
    for image in job.images:
        machine.textures.append(texture := Texture(image))
        if image.writable:
            log = machine.access_log(f"the image at {image.place}")
            texture.storage = Storage(lanes, [texture.texels.tobytes()], log)
            machine.shared.append((MemorySemantics.ImageMemory, texture.storage))


def bind_variables(machine: Machine) -> None:
    machine.shared = [each for each in machine.shared if not each[0] & GROUP_MEMORY]
    for inst in machine.module.by_opcode[op.Variable] + machine.module.by_opcode[op.UntypedVariableKHR]:
        if inst.block is None and (inst.args[0] == StorageClass.Output or _is_needed(machine, inst)):
            try:
                refuse_unsupported_operands(machine, inst)
                machine.values[inst.id] = _bind(machine, inst)
            except (UnsupportedError, UnrunnableError) as error:
                machine.unsupported[inst.id] = str(error)


def _is_needed(machine: Machine, variable: Inst) -> bool:
    return any(user.block or user.op == op.Variable for user in machine.module.users.get(variable.id, ()))


def _bind(machine: Machine, inst: Inst) -> Pointer:
    if inst.op == op.UntypedVariableKHR and (inst.args[0] not in _BLOCK_CLASSES or not inst.args[1:]):
        raise UnsupportedError("an untyped variable that is no block is not supported")
    layout = machine.layouts[inst.args[1]] if inst.op == op.UntypedVariableKHR else machine.pointee(inst.type)
    match inst.args[0]:
        case StorageClass.Output if machine.job.stage in (CONTROL, "mesh"):
            return Pointer(_output_memory(machine, inst, layout), 0, layout)
        case StorageClass.Private | StorageClass.Output:
            cells = list(scalars_of(initial_value(machine, inst)))
        case StorageClass.Input:
            cells = _input_cells(machine, inst, layout)
        case StorageClass.UniformConstant:
            cells = _handles(machine, inst, layout)
        case StorageClass.Workgroup | StorageClass.TaskPayloadWorkgroupEXT:
            return Pointer(_workgroup_memory(machine, inst, layout), 0, layout)
        case StorageClass.PushConstant:
            machine.push_constants = machine.push_constants or Storage(
                machine.lanes, [machine.job.push_constants], None, [machine.job.push_pointers]
            )
            return _fitted(machine.push_constants, machine.buffer_layouts.of(layout))
        case StorageClass.Uniform | StorageClass.StorageBuffer:
            return _buffer(machine, inst, layout)
        case other:
            raise UnsupportedError(f"storage class {other} is not supported")
    return Pointer(Variable(cells, machine.lanes.run), 0, layout)


def _buffer(machine: Machine, variable: Inst, layout: Layout) -> Pointer:
    binding = machine.binding_of(variable.id)
    if binding not in machine.buffers:
        raise UnsupportedError(f"the job has no buffer at {Place(*binding)}")
    storage = machine.buffers[binding]
    if layout.inst.op not in ARRAYS:
        return _fitted(storage, machine.buffer_layouts.of(layout))
    block = _fitted(storage, machine.buffer_layouts.of(layout.parts[0])).layout
    return Pointer(storage, 0, Layout(layout.inst, None, [block], count=len(storage.lengths), stride=storage.segment))


def _has_several_widths(machine: Machine) -> bool:
    numbers = machine.module.by_opcode[op.TypeInt] + machine.module.by_opcode[op.TypeFloat]
    return len({number.args[0] for number in numbers}) > 1


def _fitted(storage: Storage, block: Layout) -> Pointer:
    if block.extent > storage.lengths.min():
        raise UnsupportedError(f"the job gives {storage.lengths.min()} bytes for a block of {block.extent}")
    storage.layouts.add(block)
    return Pointer(storage, 0, block)


def _handles(machine: Machine, variable: Inst, layout: Layout) -> list[Scalar]:
    binding, job, wanted = machine.binding_of(variable.id), machine.job, layout.size
    while layout.inst.op in ARRAYS:
        layout = layout.parts[0]
    lists: Any = {op.TypeImage: [job.images], op.TypeSampler: [job.samplers]}.get(
        layout.inst.op, [job.images, job.samplers]
    )
    found = [sorted((x.place, at) for at, x in enumerate(each) if x.place[:2] == binding) for each in lists]
    # A texel buffer may be declared with a sampler that it has no use for.
    cells = [HANDLE(each[at][1] if at < len(each) else 0) for at in range(len(found[0])) for each in found]
    if len(cells) < max(wanted, 1):
        raise UnsupportedError(f"the job has too few images or samplers at {Place(*binding)}")
    return cells


def _workgroup_memory(machine: Machine, variable: Inst, layout: Layout) -> Memory:
    capabilities = [inst.args[0] for inst in machine.module.by_opcode[op.Capability]]
    if Capability.WorkgroupMemoryExplicitLayoutKHR in capabilities:
        raise UnsupportedError("workgroup memory with an explicit layout is not supported")
    log = machine.access_log(f"the workgroup variable %{variable.id}", is_local=True)
    memory = Memory(machine.lanes, len(layout.leaves), log)
    memory.layouts.add(layout)
    # The only initialiser that Vulkan allows is null. A mesh shader's payload is null too.
    is_given = variable.args[0] != StorageClass.Workgroup and machine.job.stage == "mesh"
    if len(variable.args) == 1 and not is_given:
        memory.origins = np.full(layout.size, variable.id, np.int32)
    machine.shared.append((MemorySemantics.WorkgroupMemory, memory))
    return memory


def _output_memory(machine: Machine, variable: Inst, layout: Layout) -> Memory:
    """Outputs that the invocations of a group share. It is usual for all of them to write one, which makes it free."""
    log = AccessLog(machine.lanes, f"the output %{variable.id}", False, set(), False, None)
    memory, log.writes_may_race = Memory(machine.lanes, len(layout.leaves), log), True
    memory.layouts.add(layout)
    memory.origins = np.full(layout.size, variable.id, np.int32)
    for cell, scalar in enumerate(scalars_of(machine.values[variable.args[1]]) if variable.args[1:] else ()):
        memory.write(cell, scalar, machine.lanes.mask)
    machine.shared.append((MemorySemantics.OutputMemory, memory))
    return memory


def stage_leaves(machine: Machine, variable: Inst) -> list[Leaf]:
    if machine.invocations.has_groups:
        return primitives.all_leaves(machine, variable)
    return leaves_of(machine.module, variable, Layouts(machine.module, dict(machine.job.specialisation)), narrow=True)


def _input_cells(machine: Machine, variable: Inst, layout: Layout) -> list[Scalar]:
    built_in = decorations_of(machine.module, variable.id).get(Decoration.BuiltIn)
    if machine.job.stage in PRIMITIVE_STAGES and (not built_in or built_in[0] in PASSED_BUILT_INS):
        return _as_declared(primitives.input_cells(machine, variable), layout)
    if built_in:
        return _built_in(machine, built_in[0], layout)
    cells = [scalar for leaf in stage_leaves(machine, variable) for scalar in _stage_input(machine, leaf)]
    if len(cells) != layout.size:
        raise UnsupportedError("a block of built-in inputs is not supported")
    return _as_declared(cells, layout)


def _as_declared(cells: list[Scalar], layout: Layout) -> list[Scalar]:
    """A job's inputs have 32 bits, and a shader's may have 16."""
    return [
        cell
        if WIDTH.get(leaf.number) != 16
        else float_to_float(leaf.number)(cell)
        if leaf.number in IS_FLOAT
        else leaf.number(cell)
        for cell, (_, leaf) in zip(cells, layout.leaves, strict=True)
    ]


def _built_in(machine: Machine, built_in: int, layout: Layout) -> list[Scalar]:
    invocations, lanes = machine.invocations, machine.lanes
    if built_in in MADE_UP_BUILT_INS:
        return [np.float32((cell % 3 + 1) / 8) for cell in range(layout.size)]
    cells = [layout.number(each) for each in invocations.built_in(built_in, lanes.first, lanes.total)]
    machine.sees_helpers |= built_in in (BuiltIn.HelperInvocation, BuiltIn.SampleMask)
    if built_in == BuiltIn.HelperInvocation and machine.module.by_opcode[op.DemoteToHelperInvocation]:
        raise UnsupportedError("the built-in HelperInvocation is not supported in a shader that demotes")
    modes = machine.module.by_opcode[op.ExecutionMode]
    if built_in == BuiltIn.TessCoord and not any(
        mode.args == [machine.entry.args[1], ExecutionMode.Triangles] for mode in modes
    ):
        cells[2] = layout.number(0)
    if built_in == BuiltIn.FragCoord:
        cells[2:] = [widened(each, FIXED_FUNCTION_ERROR) for each in cells[2:]]
    if built_in in SUBGROUP_BUILT_INS:
        machine.sees_subgroups = True
        return cells if invocations.has_known_subgroups else [widened(each, np.inf) for each in cells]
    return cells


def _stage_input(machine: Machine, leaf: Leaf) -> list[Scalar]:
    job, lanes = machine.job, machine.lanes
    given = next((each for each in job.inputs if each.slot[:3] == leaf.slot[:3]), None)
    if given is None or given.slot.lanes < leaf.slot.lanes:
        raise UnsupportedError(f"the job has no input for {leaf.slot}")
    rows, errors = given.rows(), np.zeros(given.slot.lanes)
    if job.stage == "vertex":
        columns = list(rows[lanes.first : lanes.first + lanes.total].T.copy())
    elif leaf.flat:
        columns = list(rows[0])
    else:
        x, y = machine.invocations.pixel(lanes.first + lanes.index)
        columns = list(given.interpolated(x + 0.5, y + 0.5).T.copy())
        # In proportion to its largest value over the triangle.
        errors = np.array([1, 2 * job.frame[0], 2 * job.frame[1]]) @ abs(rows) * FIXED_FUNCTION_ERROR
    if leaf.slot.kind == "float":
        columns = [widened(admitted(column), error) for column, error in zip(columns, errors, strict=True)]
    return columns[: leaf.slot.lanes]
