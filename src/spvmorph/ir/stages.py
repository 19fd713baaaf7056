"""The shader stages, and what is particular to each."""

from __future__ import annotations

from typing import NamedTuple

from spvmorph.ir.grammar.enums import ExecutionModel as Model


class Stage(NamedTuple):
    # As job files and target files spell it.
    name: str
    model: int
    # glslang's file suffix, and the middle of the name of Vulkan's VkShaderStageFlagBits.
    suffix: str
    flag: str
    # How Vulkan's limits on components name its inputs and its outputs.
    inputs: str = ""
    outputs: str = ""
    # The device feature without which it may not write to buffers or images.
    stores_feature: str = "vertexPipelineStoresAndAtomics"

    @property
    def is_extension(self) -> bool:
        """Mesh and ray tracing stages, which need SPIR-V 1.4."""
        return self.model > Model.GLCompute


_CONTROL, _EVALUATION = "TessellationControlPerVertex", "TessellationEvaluation"
STAGES = {stage.name: stage for stage in [
    Stage("compute", Model.GLCompute, "comp", "COMPUTE_BIT", stores_feature=""),
    Stage("fragment", Model.Fragment, "frag", "FRAGMENT_BIT", "FragmentInput", "", "fragmentStoresAndAtomics"),
    Stage("vertex", Model.Vertex, "vert", "VERTEX_BIT", "", "VertexOutput"),
    Stage("geometry", Model.Geometry, "geom", "GEOMETRY_BIT", "GeometryInput", "GeometryOutput"),
    Stage("tessellation control", Model.TessellationControl, "tesc", "TESSELLATION_CONTROL_BIT",
          f"{_CONTROL}Input", f"{_CONTROL}Output"),
    Stage("tessellation evaluation", Model.TessellationEvaluation, "tese", "TESSELLATION_EVALUATION_BIT",
          f"{_EVALUATION}Input", f"{_EVALUATION}Output"),
    Stage("task", Model.TaskEXT, "task", "TASK_BIT_EXT"),
    Stage("mesh", Model.MeshEXT, "mesh", "MESH_BIT_EXT", "", "MeshOutput"),
    Stage("ray generation", Model.RayGenerationKHR, "rgen", "RAYGEN_BIT_KHR"),
    Stage("intersection", Model.IntersectionKHR, "rint", "INTERSECTION_BIT_KHR"),
    Stage("any hit", Model.AnyHitKHR, "rahit", "ANY_HIT_BIT_KHR"),
    Stage("closest hit", Model.ClosestHitKHR, "rchit", "CLOSEST_HIT_BIT_KHR"),
    Stage("miss", Model.MissKHR, "rmiss", "MISS_BIT_KHR"),
    Stage("callable", Model.CallableKHR, "rcall", "CALLABLE_BIT_KHR"),
]}  # fmt: skip
STAGE_NAMES = {stage.model: stage.name for stage in STAGES.values()}
STAGE_OF_SUFFIX = {stage.suffix: stage for stage in STAGES.values()}
