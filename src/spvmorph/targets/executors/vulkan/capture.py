"""Reading a vertex shader's outputs, which rasterising would clip and round.

A new entry point calls the shader's, and then copies each output to one more storage buffer.
"""

from __future__ import annotations

from dataclasses import replace

from spvmorph.inputs.job import Buffer, Job, Place, Slot
from spvmorph.inputs.layout import Layouts
from spvmorph.inputs.reflection import entry_point_of, interface_variables, leaves_of
from spvmorph.ir import types
from spvmorph.ir.binary import parse, serialise
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import BuiltIn, Decoration, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.targets.executors.vulkan.writer import Writer


def capture_buffer(job: Job) -> Buffer:
    """It holds the job's output blocks, one after another."""
    binding = max((place.binding + 1 for place in job.descriptor_kinds() if place.set == 0), default=0)
    size = sum(block.size for block in job.blocks() if isinstance(block.source, Slot))
    return Buffer(Place(0, binding), "storage", True, bytes(max(4, size)))


def with_capture(job: Job) -> Job:
    """Only a vertex shader's outputs need capturing, here and in `capturing`."""
    return replace(job, buffers=(*job.buffers, capture_buffer(job))) if job.stage == "vertex" else job


def capturing(binary: bytes, job: Job) -> bytes:
    if job.stage != "vertex":
        return binary
    module = parse(binary)
    entry, writer = entry_point_of(module, job.entry_point, job.stage), Writer(module)
    uint, shader = writer.type("uint"), entry.args[1]
    buffer = _declare_buffer(writer, capture_buffer(job).place)
    listed = [buffer] if module.version >= 0x10400 else []
    writer.value(op.FunctionCall, writer.declared(op.TypeVoid, 0), shader)
    vertex = _vertex_index(writer, entry, listed)
    starts, words = {}, 0
    for slot in job.outputs:
        starts[slot], words = words, words + slot.lanes * job.vertices
    layouts = Layouts(module, dict(job.specialisation))
    for variable in interface_variables(module, entry, StorageClass.Output):
        for leaf in leaves_of(module, variable, layouts):
            if (slot := leaf.slot) not in starts:
                continue
            pointer = writer.part(variable.id, leaf.type, [writer.constant("uint", index) for index in leaf.indices])
            row = writer.value(op.IMul, uint, vertex, writer.constant("uint", slot.lanes))
            for lane, number in enumerate(
                writer.lanes(writer.value(op.Load, leaf.type, pointer), slot.kind, slot.lanes)
            ):
                index = writer.value(op.IAdd, uint, row, writer.constant("uint", starts[slot] + lane))
                word = number if slot.kind == "uint" else writer.value(op.Bitcast, uint, number)
                writer.do(op.Store, writer.part(buffer, uint, [writer.constant("uint", 0), index]), word)
    wrapper = writer.function()
    module.rewrite(entry, op.EntryPoint, [entry.args[0], wrapper, *entry.args[2:], *listed])
    for mode in module.by_opcode[op.ExecutionMode] + module.by_opcode[op.ExecutionModeId]:
        if mode.args[0] == shader:
            module.set_arg(mode, 0, wrapper)
    return serialise(module)


def _declare_buffer(writer: Writer, place: Place) -> int:
    has_class = writer.module.version >= 0x10300
    words = writer.new(op.TypeRuntimeArray, 0, writer.type("uint"))
    block = writer.new(op.TypeStruct, 0, words)
    writer.note(op.Decorate, words, Decoration.ArrayStride, 4)
    writer.note(op.Decorate, block, Decoration.Block if has_class else Decoration.BufferBlock)
    writer.note(op.MemberDecorate, block, 0, Decoration.Offset, 0)
    storage_class = StorageClass.StorageBuffer if has_class else StorageClass.Uniform
    return writer.variable(
        storage_class, block, (Decoration.DescriptorSet, place.set), (Decoration.Binding, place.binding)
    )


def _vertex_index(writer: Writer, entry: Inst, listed: list[int]) -> int:
    """Load it through the entry point's own variable, since a built-in may stand only once."""
    module = writer.module
    for variable in interface_variables(module, entry, StorageClass.Input):
        held = module.defs[types.pointee(module, variable.type)]
        if types.decorations_of(module, variable.id).get(Decoration.BuiltIn) == [BuiltIn.VertexIndex]:
            return writer.value(op.Load, held.id, variable.id)
        for index, member in enumerate(held.args if held.op == op.TypeStruct else ()):
            if types.decorations_of(module, held.id, index).get(Decoration.BuiltIn) == [BuiltIn.VertexIndex]:
                return writer.value(op.Load, member, writer.part(variable.id, member, [writer.constant("uint", index)]))
    listed.append(writer.built_in(StorageClass.Input, writer.type("uint"), BuiltIn.VertexIndex))
    return writer.value(op.Load, writer.type("uint"), listed[-1])
