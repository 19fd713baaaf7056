"""Reading a PIPELINE block."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from spvmorph.errors import MalformedError
from spvmorph.formats.amber.datatypes import data_type
from spvmorph.formats.amber.lines import Lines
from spvmorph.formats.amber.script import Attached, Binding, Buffer, Pipeline, Sampler, Shader
from spvmorph.inputs.interface import MAX_DESCRIPTORS
from spvmorph.inputs.job import Place
from spvmorph.ir.stages import STAGES

# Our name for each of Amber's types of shader.
STAGE_NAMES = {name.replace(" ", "_"): name for name in STAGES} | {"multi": ""}
_DESCRIPTORS = (
    "uniform", "storage", "uniform_dynamic", "storage_dynamic", "uniform_texel_buffer", "storage_texel_buffer",
    "storage_image", "sampled_image", "combined_image_sampler",
)  # fmt: skip
# These bear only on work that no job does.
_PASSED_OVER = (
    "VERTEX_DATA", "INDEX_DATA", "PATCH_CONTROL_POINTS", "SHADER_GROUP", "USE_LIBRARY", "MAX_RAY_PAYLOAD_SIZE",
    "MAX_RAY_HIT_ATTRIBUTE_SIZE", "MAX_RAY_RECURSION_DEPTH",
)  # fmt: skip


class PipelineReader:
    def __init__(
        self,
        lines: Lines,
        shaders: Mapping[str, Shader],
        buffers: Mapping[str, Buffer],
        samplers: Mapping[str, Sampler],
    ) -> None:
        self._lines, self._shaders, self._buffers, self._samplers = lines, shaders, buffers, samplers
        self.pipelines: dict[str, Pipeline] = {}

    def read_new(self) -> None:
        self._lines.choice("compute", "graphics", "raytracing", "ray_tracing")
        self._read(Pipeline(self._lines.new_name(self.pipelines)))

    def read_derived(self) -> None:
        name, _ = self._lines.new_name(self.pipelines), self._lines.choice("FROM")
        parent = self._lines.named(self.pipelines, "pipeline")
        lists: dict[str, Any] = {
            "shaders": {**parent.shaders},
            "bindings": {**parent.bindings},
            "colours": {**parent.colours},
        }
        self._read(replace(parent, name=name, **lists))

    def _read(self, pipeline: Pipeline) -> None:
        lines, viewport = self._lines, None
        for word in lines.block():
            if word == "ATTACH":
                self._attach(pipeline)
            elif word == "BIND":
                self._bind(pipeline)
            elif word == "FRAMEBUFFER_SIZE":
                pipeline.frame = (lines.whole(), lines.whole())
            elif word == "VIEWPORT":
                viewport = (
                    lines.value(),
                    lines.value(),
                    lines.choice("SIZE"),
                    lines.value(),
                    lines.value(),
                    lines.skip(),
                )
            elif word == "POLYGON_MODE":
                if (mode := lines.choice("fill", "line", "point")) != "fill":
                    pipeline.beyond = f"it has POLYGON_MODE {mode}"
            elif word in ("DEPTH", "STENCIL", "BLEND"):
                if "on" in lines.words_to_end() or word == "BLEND":
                    pipeline.beyond = f"it has {word} state"
            elif word == "SUBGROUP":
                lines.words_to_end()
                pipeline.approximation = "it controls the size of subgroups"
            elif word in ("SHADER_OPTIMIZATION", "COMPILE_OPTIONS", "SHADER_BINDING_TABLE"):
                lines.words_to_end()
            elif word == "FLAGS":
                _ = lines.skip() or lines.words_to_end()
            elif word in _PASSED_OVER:
                lines.skip()
            else:
                raise MalformedError(f"a pipeline has no command {word!r:.40}")
        if viewport not in (None, (0, 0, "SIZE", *pipeline.frame, [])):
            pipeline.beyond = "it has a VIEWPORT"
        for buffer in pipeline.colours.values():
            if buffer.extent != (*pipeline.frame, 1) and not buffer.beyond:
                buffer.extent, buffer.data = (
                    (*pipeline.frame, 1),
                    buffer.type.blank(pipeline.frame[0] * pipeline.frame[1]),
                )
        self.pipelines[pipeline.name] = pipeline

    def _attach(self, pipeline: Pipeline) -> None:
        lines = self._lines
        shader = lines.named(self._shaders, "shader")
        stage = STAGE_NAMES[lines.choice(*STAGE_NAMES)] if lines.takes("TYPE") else shader.stage
        if not stage:
            raise MalformedError("a multi shader needs a TYPE")
        entry_point, constants = lines.word() if lines.takes("ENTRY_POINT") else "main", {}
        while lines.peek():
            spec_id, _ = lines.whole("SPECIALIZE"), lines.choice("AS")
            constants[spec_id] = data_type(lines.choice("uint32", "int32", "float")).packed([lines.value()]).tobytes()
        pipeline.shaders[stage] = Attached(shader, stage, entry_point, constants)

    def _bind(self, pipeline: Pipeline) -> None:
        lines = self._lines
        what = lines.choice("BUFFER", "BUFFER_ARRAY", "SAMPLER", "SAMPLER_ARRAY", "ACCELERATION_STRUCTURE")
        if what == "ACCELERATION_STRUCTURE":
            lines.skip()
        elif what.startswith("SAMPLER"):
            samplers = [lines.named(self._samplers, "sampler")]
            while what == "SAMPLER_ARRAY" and lines.peek() != "DESCRIPTOR_SET":
                samplers.append(lines.named(self._samplers, "sampler"))
            self._place(pipeline, [Binding("sampler", None, each) for each in samplers])
        else:
            buffers = [lines.named(self._buffers, "buffer")]
            while what == "BUFFER_ARRAY" and lines.peek() != "AS":
                buffers.append(lines.named(self._buffers, "buffer"))
            lines.choice("AS")
            self._bind_buffers(pipeline, buffers)

    def _bind_buffers(self, pipeline: Pipeline, buffers: list[Buffer]) -> None:
        lines = self._lines
        match kind := lines.choice(*_DESCRIPTORS, "color", "depth_stencil", "resolve", "push_constant"):
            case "color":
                pipeline.colours[lines.whole("LOCATION")] = buffers[0]
                if lines.peek():
                    lines.whole("BASE_MIP_LEVEL")
            case "depth_stencil" | "resolve":
                buffers[0].beyond = f"{buffers[0].name} is a {kind} attachment, which jobs lack"
            case "push_constant":
                pipeline.push_constants = buffers[0]
            case _:
                is_combined = kind == "combined_image_sampler" and lines.choice("SAMPLER")
                sampler = lines.named(self._samplers, "sampler") if is_combined else None
                self._place(pipeline, [Binding(kind.removesuffix("_dynamic"), each, sampler) for each in buffers])

    def _place(self, pipeline: Pipeline, bindings: list[Binding]) -> None:
        lines = self._lines
        first = Place(lines.whole("DESCRIPTOR_SET"), lines.whole("BINDING"))
        options = {key: [0] * len(bindings) for key in ("OFFSET", "DESCRIPTOR_OFFSET", "DESCRIPTOR_RANGE")}
        while lines.peek():
            if lines.peek() == "BASE_MIP_LEVEL":
                lines.whole("BASE_MIP_LEVEL")
                continue
            key = lines.choice(*options)
            # A range of -1 is the whole rest.
            options[key] = [0 if lines.takes("-1") else lines.whole() for _ in bindings]
        pipeline.bindings = {place: each for place, each in pipeline.bindings.items() if place[:2] != first[:2]}
        for element, (binding, dynamic, offset, size) in enumerate(zip(bindings, *options.values(), strict=True)):
            span = slice(dynamic + offset, dynamic + offset + size if size else None)
            pipeline.bindings[first._replace(element=element)] = binding._replace(span=span)
        if len(pipeline.bindings) > MAX_DESCRIPTORS:
            raise MalformedError(f"there are more than the limit of {MAX_DESCRIPTORS:,} descriptors")
