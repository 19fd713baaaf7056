"""The stages that work on whole primitives: geometry, tessellation, task and mesh shaders.

Each runs in groups, as a compute shader does: a group is a primitive, a patch or a workgroup.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from spvmorph.inputs.layout import UnrunnableError
from spvmorph.inputs.reflection import local_size
from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import BuiltIn, Decoration, ExecutionMode, StorageClass
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst

CONTROL, EVALUATION = "tessellation control", "tessellation evaluation"
# The points of a patch that are evaluated.
_POINTS = 4
# The built-in inputs that the stage before writes.
PASSED_BUILT_INS = (
    BuiltIn.Position, BuiltIn.PointSize, BuiltIn.ClipDistance, BuiltIn.CullDistance, BuiltIn.TessLevelOuter,
    BuiltIn.TessLevelInner,
)  # fmt: skip


class Group(NamedTuple):
    size: tuple[int, int, int]
    # The most vertices or primitives that it puts out.
    rows: int


def group_of(module: Module, entry: Inst, stage: str, value_of: Callable[[int], int]) -> Group:
    """`value_of` gives a constant's value, as specialised."""
    modes = {
        mode.args[1]: mode.args[-1] for mode in module.by_opcode[op.ExecutionMode] if mode.args[0] == entry.args[1]
    }
    vertices = modes.get(ExecutionMode.OutputVertices, 0)
    if stage in ("geometry", CONTROL, "mesh") and not vertices:
        raise UnrunnableError("it does not say how many vertices it puts out")
    if stage == "geometry":
        invocations = modes.get(ExecutionMode.Invocations, 1)
        return Group((invocations, 1, 1), invocations * vertices)
    if stage in (CONTROL, EVALUATION):
        count = vertices if stage == CONTROL else _POINTS
        return Group((count, 1, 1), count)
    x, y, z = local_size(module, entry, value_of)
    return Group((x, y, z), max(vertices, modes.get(ExecutionMode.OutputPrimitivesEXT, 0)) if stage == "mesh" else 1)


def is_arrayed(module: Module, variable: Inst, stage: str) -> bool:
    """Whether an input or output has an element for each vertex or primitive."""
    stages = ("geometry", CONTROL, EVALUATION) if variable.args[0] == StorageClass.Input else (CONTROL, "mesh")
    held, decorations = types.pointee(module, variable.type), types.decorations_of(module, variable.id)
    if stage not in stages or types.opcode_of(module, held) != op.TypeArray:
        return False
    is_level = decorations.get(Decoration.BuiltIn) in ([BuiltIn.TessLevelOuter], [BuiltIn.TessLevelInner])
    return not is_level and Decoration.Patch not in decorations | types.decorations_of(
        module, types.element_type(module, held), 0
    )
