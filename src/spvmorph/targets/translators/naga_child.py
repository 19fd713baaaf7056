"""What the child process of the naga target does: give wgpu a module, and read what lavapipe saved of it."""

from __future__ import annotations

import importlib
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

from spvmorph.errors import MissingToolError
from spvmorph.inputs.formats import FORMATS
from spvmorph.inputs.job import Image, Job, Place
from spvmorph.inputs.layout import UnrunnableError
from spvmorph.ir import types
from spvmorph.ir.binary import native_words, parse, serialise
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.stages import STAGES
from spvmorph.targets.crashes import one_line
from spvmorph.targets.records import StageResult

_WGSL_TYPES = {"float": "f32", "int": "i32", "uint": "u32"}
_WEBGPU_KINDS = {"float": "float", "int": "sint", "uint": "uint"}
_FEATURES = (
    "shader-f16",
    "shader-f64",
    "shader-i16",
    "shader-int64",
    "subgroup",
    "subgroup-barrier",
    "float32-filterable",
    "vertex-writable-storage",
    "clip-distances",
    "texture-adapter-specific-format-features",
)


@cache
def _device(saved: Path) -> Any:
    saved.mkdir()
    os.environ["MESA_SPIRV_DUMP_PATH"] = str(saved)
    importlib.import_module("spvmorph.targets.executors.vulkan.api")  # it loads the loader
    import wgpu

    try:
        adapter = wgpu.gpu.request_adapter_sync()
        features = [name for name in _FEATURES if name in adapter.features]
        return adapter.request_device_sync(required_features=features)
    except Exception as error:
        raise MissingToolError(f"wgpu does not start: {one_line(str(error))}") from None


def describe(saved: Path) -> str:
    _device(saved)
    import wgpu.backends.wgpu_native as native

    return f"wgpu-native {native.__version__}"


def translate(saved: Path, binary: bytes, job: Job) -> StageResult:
    device = _device(saved)
    import wgpu

    for stale in saved.iterdir():
        stale.unlink()
    try:
        module = device.create_shader_module(code=native_words(binary).tobytes())
        _create_pipeline(device, {"module": module, "entry_point": job.entry_point}, job)
    except (wgpu.GPUError, UnrunnableError) as error:
        return StageResult("unsupported", one_line(re.sub(r"(?s).*In wgpu\w+", "", str(error))))
    return StageResult("ok", written=saved_module(saved, job))


def _create_pipeline(device: Any, stage: dict[str, Any], job: Job) -> None:
    kinds = job.descriptor_kinds()
    if job.push_constants or job.specialisation or job.unrunnable or any(place.element for place in kinds):
        raise UnrunnableError(
            job.unrunnable or "push constants, set constants and descriptor arrays are not passed to wgpu"
        )
    groups = [
        [
            {"binding": place.binding, "visibility": job.stage.upper(), **_binding(job, place)}
            for place in kinds
            if place.set == number
        ]
        for number in range(max((place.set + 1 for place in kinds), default=0))
    ]
    layout = device.create_pipeline_layout(
        bind_group_layouts=[device.create_bind_group_layout(entries=each) for each in groups]
    )
    if job.stage == "compute":
        device.create_compute_pipeline(layout=layout, compute=stage)
        return
    if job.stage == "vertex":
        attributes = [
            {"format": f"{_WEBGPU_KINDS[kind]}32x4", "offset": 0, "shader_location": location}
            for location, kind in job.attribute_kinds().items()
        ]
        vertex = stage | {"buffers": [{"array_stride": 16, "attributes": attributes}]}
        source = "@fragment fn main() -> @location(0) vec4f { return vec4f(); }"
        fragment = {"module": device.create_shader_module(code=source), "targets": [{"format": "rgba8unorm"}]}
    else:
        members = "".join(
            f"@location({slot.location}) {'@interpolate(flat)' if slot.kind != 'float' else ''} at{slot.location}: "
            + (f"vec{slot.lanes}<{_WGSL_TYPES[slot.kind]}>," if slot.lanes > 1 else f"{_WGSL_TYPES[slot.kind]},")
            for slot in (each.slot for each in job.inputs)
        )
        source = f"struct Out {{ {members} @builtin(position) at: vec4f }} @vertex fn main() -> Out {{ return Out(); }}"
        vertex = {"module": device.create_shader_module(code=source)}
        letters = {1: "r", 2: "rg", 3: "rg", 4: "rgba"}
        fragment = stage | {
            "targets": [{"format": f"{letters[slot.lanes]}32{_WEBGPU_KINDS[slot.kind]}"} for slot in job.outputs]
        }
    device.create_render_pipeline(layout=layout, vertex=vertex, fragment=fragment)


def _binding(job: Job, place: Place) -> dict[str, Any]:
    buffer = next((each for each in job.buffers if each.place == place), None)
    image = next((each for each in job.images if each.place == place), None)
    sampler = next((each for each in job.samplers if each.place == place), None)
    if buffer:
        return {
            "buffer": {"type": "read-only-storage" if buffer.kind == "storage" and not buffer.writable else buffer.kind}
        }
    if sampler and not image:
        return {"sampler": {"type": "comparison" if sampler.compare else "filtering"}}
    if image and not sampler and image.kind == "sampled" and image.dim != "buffer":
        return {"texture": _texture(image)}
    raise UnrunnableError(f"a {job.descriptor_kinds()[place].replace('_', ' ')} is not passed to wgpu")


def _texture(image: Image) -> dict[str, Any]:
    kind = "depth" if image.format == "depth32f" else _WEBGPU_KINDS[FORMATS[image.format].kind]
    return {
        "sample_type": "unfilterable-float" if kind == "float" and image.samples > 1 else kind,
        "view_dimension": image.dim + ("-array" if image.arrayed else ""),
        "multisampled": image.samples > 1,
    }


def saved_module(saved: Path, job: Job) -> bytes | None:
    """Naga's output, with the job's bindings: wgpu numbers each set's afresh from 0, in the order of its layout."""
    written = next(saved.glob(f"*.{STAGES[job.stage].suffix}"), None)
    if written is None:
        return None
    module, places = parse(written.read_bytes()), [*job.descriptor_kinds()]
    for decoration in module.by_opcode[op.Decorate]:
        if decoration.args[1] == Decoration.Binding:
            (number,) = types.decorations_of(module, decoration.args[0])[Decoration.DescriptorSet]
            module.set_arg(
                decoration, 2, [place.binding for place in places if place.set == number][decoration.args[2]]
            )
    return serialise(module)
