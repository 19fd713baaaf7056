"""The other stages that a pipeline needs around the module under test."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from spvmorph.inputs.job import POSITION, Job, Slot, StageInput
from spvmorph.inputs.layout import Layouts
from spvmorph.inputs.reflection import entry_point_of, interface_variables, leaves_of
from spvmorph.ir import types
from spvmorph.ir.binary import parse, serialise
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import (
    AddressingModel,
    BuiltIn,
    Capability,
    Decoration,
    ExecutionMode,
    MemoryModel,
    StorageClass,
)
from spvmorph.ir.module import Module
from spvmorph.ir.operands import string_words
from spvmorph.ir.stages import STAGES
from spvmorph.targets.executors.vulkan.writer import Writer

_CONTROL, _EVALUATION = "tessellation control", "tessellation evaluation"
_EXTENDED = {
    "mesh": (Capability.MeshShadingEXT, "SPV_EXT_mesh_shader"),
    "ray generation": (Capability.RayTracingKHR, "SPV_KHR_ray_tracing"),
}
_TOPOLOGIES = {
    ExecutionMode.InputPoints: "POINT_LIST",
    ExecutionMode.InputLines: "LINE_LIST",
    ExecutionMode.InputLinesAdjacency: "LINE_LIST_WITH_ADJACENCY",
    ExecutionMode.InputTrianglesAdjacency: "TRIANGLE_LIST_WITH_ADJACENCY",
}
# One of each group must stand in one of the two tessellation stages, and they must not disagree.
_TESSELLATION_MODES = [
    (ExecutionMode.Triangles, ExecutionMode.Quads, ExecutionMode.Isolines),
    (ExecutionMode.SpacingEqual, ExecutionMode.SpacingFractionalEven, ExecutionMode.SpacingFractionalOdd),
    (ExecutionMode.VertexOrderCw, ExecutionMode.VertexOrderCcw),
]
_MAX_PATCH_SIZE = 32
_COLOUR = Slot(0, 0, "float", 4)


class Companions(NamedTuple):
    modules: dict[str, bytes]
    topology: str = "TRIANGLE_LIST"
    patch_size: int = 0


class _Stage(Writer):
    def __init__(self, stage: str) -> None:
        super().__init__(Module(0x10400 if stage in _EXTENDED else 0x10000))
        self._stage = stage
        self.note(op.Capability, Capability.Tessellation if stage in (_CONTROL, _EVALUATION) else Capability.Shader)
        if stage in _EXTENDED:
            self.note(op.Capability, _EXTENDED[stage][0])
            self.note(op.Extension, *string_words(_EXTENDED[stage][1]))
        self.note(op.MemoryModel, AddressingModel.Logical, MemoryModel.GLSL450)

    def slot(self, storage_class: int, slot: Slot, length: int = 0, *decorations: Sequence[int]) -> int:
        """A variable for it; with `length`, an array of one for each vertex."""
        held = self.type(slot.kind, slot.lanes)
        held = self.declared(op.TypeArray, 0, held, self.constant("uint", length)) if length else held
        if slot.location == POSITION:
            return self.built_in(storage_class, held, BuiltIn.Position)
        placed = [
            (Decoration.Location, slot.location),
            *([(Decoration.Component, slot.component)] if slot.component else []),
        ]
        return self.variable(storage_class, held, *placed, *decorations)

    def index(self, which: int) -> int:
        return self.value(op.Load, self.type("uint"), self.built_in(StorageClass.Input, self.type("uint"), which))

    def spread(self, number: int, slot: Slot) -> int:
        """A float in every lane of a slot's type."""
        if slot.kind != "float":
            number = self.value(op.ConvertFToS if slot.kind == "int" else op.ConvertFToU, self.type(slot.kind), number)
        return self.vector(slot.kind, [number] * slot.lanes)

    def finish(self, *modes: Sequence[int]) -> bytes:
        main, variables = self.function(), [variable.id for variable in self.module.by_opcode[op.Variable]]
        self.note(op.EntryPoint, STAGES[self._stage].model, main, *string_words("main"), *variables)
        for mode in modes:
            self.note(op.ExecutionMode, main, *mode)
        return serialise(self.module)


@lru_cache(maxsize=256)
def covering_triangle(inputs: tuple[StageInput, ...], frame: tuple[int, int], depth: float) -> bytes:
    """The vertex shader that gives a fragment shader its inputs, in a viewport of twice the frame."""
    stage = _Stage("vertex")
    real, uint, one = stage.type("float"), stage.type("uint"), stage.constant("uint", 1)
    index = stage.index(BuiltIn.VertexIndex)
    # The corners run anticlockwise: (0, 0), (0, 1), (1, 0).
    corner = [
        stage.value(op.ConvertUToF, real, stage.value(opcode, uint, index, one))
        for opcode in (op.ShiftRightLogical, op.BitwiseAnd)
    ]

    def at_corner(origin: float, *growths: float) -> int:
        total = stage.constant("float", origin)
        for along, growth in zip(corner, growths, strict=True):
            total = stage.value(
                op.FAdd, real, total, stage.value(op.FMul, real, along, stage.constant("float", growth))
            )
        return total

    position = [
        at_corner(-1, 2, 0),
        at_corner(-1, 0, 2),
        *(stage.constant("float", each) for each in (depth, 1)),
    ]
    stage.do(
        op.Store, stage.slot(StorageClass.Output, _COLOUR._replace(location=POSITION)), stage.vector("float", position)
    )
    for each in inputs:
        lanes = [
            at_corner(origin, 2 * frame[0] * per_x, 2 * frame[1] * per_y)
            if per_x or per_y
            else stage.constant(each.slot.kind, origin)
            for origin, per_x, per_y in each.rows().T.tolist()
        ]
        stage.do(op.Store, stage.slot(StorageClass.Output, each.slot), stage.vector(each.slot.kind, lanes))
    return stage.finish()


def plain_fragment() -> bytes:
    return _consumer("fragment", [])


def idle_compute() -> bytes:
    return _Stage("compute").finish((ExecutionMode.LocalSize, 1, 1, 1))


def companions_of(binary: bytes, job: Job) -> Companions:
    if job.stage in ("compute", "vertex", "ray generation"):
        return Companions({})
    if job.stage == "fragment":
        return Companions({"vertex": covering_triangle(job.inputs, job.frame, job.depth)})
    if job.stage == "task":
        counts = [(ExecutionMode.OutputVertices, 3), (ExecutionMode.OutputPrimitivesEXT, 1)]
        mesh = _Stage("mesh").finish((ExecutionMode.LocalSize, 1, 1, 1), (ExecutionMode.OutputTrianglesEXT,), *counts)
        return Companions({"mesh": mesh, "fragment": plain_fragment()})
    if job.stage in ("geometry", "mesh", _CONTROL, _EVALUATION):
        return _neighbours(parse(binary), job)
    return Companions({"ray generation": _Stage("ray generation").finish()})


def _neighbours(module: Module, job: Job) -> Companions:
    """Stages that feed the module's inputs and use its outputs, so that linking does not optimise it away."""
    entry, layouts = entry_point_of(module, job.entry_point, job.stage), Layouts(module, dict(job.specialisation))
    modes = {
        mode.args[1]: mode.args[2:] for mode in module.by_opcode[op.ExecutionMode] if mode.args[0] == entry.args[1]
    }

    def slots(storage_class: int, arrayed: bool, per_vertex: bool = True) -> list[Slot]:
        found = []
        for variable in interface_variables(module, entry, storage_class):
            held = types.pointee(module, variable.type)
            block = types.element_type(module, held) or held
            decorations = types.decorations_of(module, variable.id) | types.decorations_of(module, block, 0)
            if per_vertex == decorations.keys().isdisjoint([Decoration.Patch, Decoration.PerPrimitiveEXT]):
                found += [leaf.slot for leaf in leaves_of(module, variable, layouts, arrayed)]
        return [slot for slot in found if slot.location != POSITION]

    inputs, outputs = slots(StorageClass.Input, True), slots(StorageClass.Output, job.stage in ("mesh", _CONTROL))
    if job.stage == "mesh":
        return Companions({"fragment": _consumer("fragment", outputs)})
    if job.stage == "geometry":
        topology = next((_TOPOLOGIES[mode] for mode in modes if mode in _TOPOLOGIES), "TRIANGLE_LIST")
        return Companions({"vertex": _producer(inputs), "fragment": _consumer("fragment", outputs)}, topology)
    size = modes.get(ExecutionMode.OutputVertices, [4])[0]
    stated = [(next((mode for mode in group if mode in modes), group[0]),) for group in _TESSELLATION_MODES]
    if job.stage == _CONTROL:
        modules = {"vertex": _producer(inputs), _EVALUATION: _consumer(_EVALUATION, outputs, *stated)}
        return Companions(modules | {"fragment": plain_fragment()}, "PATCH_LIST", size)
    control = _patch_producer(inputs, slots(StorageClass.Input, False, per_vertex=False), size, stated)
    return Companions(
        {"vertex": _producer([]), _CONTROL: control, "fragment": _consumer("fragment", outputs)}, "PATCH_LIST", size
    )


def _producer(slots: list[Slot]) -> bytes:
    stage = _Stage("vertex")
    number = stage.value(op.ConvertUToF, stage.type("float"), stage.index(BuiltIn.VertexIndex))
    for slot in [*slots, _COLOUR._replace(location=POSITION)]:
        stage.do(op.Store, stage.slot(StorageClass.Output, slot), stage.spread(number, slot))
    size = stage.built_in(StorageClass.Output, stage.type("float"), BuiltIn.PointSize)
    stage.do(op.Store, size, stage.constant("float", 1))
    return stage.finish()


def _patch_producer(per_vertex: list[Slot], per_patch: list[Slot], size: int, modes: list[tuple[int]]) -> bytes:
    stage = _Stage(_CONTROL)
    vertex = stage.index(BuiltIn.InvocationId)
    number = stage.value(op.ConvertUToF, stage.type("float"), stage.index(BuiltIn.PrimitiveId))
    for slot in per_vertex:
        pointer = stage.part(stage.slot(StorageClass.Output, slot, size), stage.type(slot.kind, slot.lanes), [vertex])
        stage.do(op.Store, pointer, stage.spread(number, slot))
    for slot in per_patch:
        stage.do(op.Store, stage.slot(StorageClass.Output, slot, 0, (Decoration.Patch,)), stage.spread(number, slot))
    return stage.finish((ExecutionMode.OutputVertices, size), *modes)


def _consumer(name: str, slots: list[Slot], *modes: Sequence[int]) -> bytes:
    stage, is_fragment = _Stage(name), name == "fragment"
    real, total = stage.type("float"), stage.constant("float", 1)
    for slot in slots:
        held = stage.type(slot.kind, slot.lanes)
        if is_fragment:
            pointer = stage.slot(StorageClass.Input, slot, 0, (Decoration.Flat,))
        else:
            pointer = stage.part(
                stage.slot(StorageClass.Input, slot, _MAX_PATCH_SIZE), held, [stage.constant("uint", 0)]
            )
        for lane in stage.lanes(stage.value(op.Load, held, pointer), slot.kind, slot.lanes):
            total = stage.value(
                op.FAdd, real, total, lane if slot.kind == "float" else stage.value(op.ConvertSToF, real, lane)
            )
    output = _COLOUR if is_fragment else _COLOUR._replace(location=POSITION)
    stage.do(op.Store, stage.slot(StorageClass.Output, output), stage.spread(total, output))
    return stage.finish(*modes, *([(ExecutionMode.OriginUpperLeft,)] if is_fragment else []))
