"""WGSL, through the naga that wgpu holds.

wgpu keeps naga's output to itself. So, run as a program, this gives wgpu lavapipe, which saves what it is handed.
"""

from __future__ import annotations

import ctypes
import importlib.util
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spvmorph.errors import MalformedError, MissingToolError
from spvmorph.ir.binary import parse, serialise
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.operands import words_string
from spvmorph.toolchain.drivers import BUNDLED_LOADER, driver_environment, lavapipe_file
from spvmorph.toolchain.programs import run_module

_COMMENTS = re.compile(r"//.*|/\*[\s\S]*?(?:\*/|\Z)")
_ENTRY = re.compile(r"@\s*(compute|vertex|fragment)\b[^{};]{0,999}?\bfn\s+(\w+)([^{};]*)")
_VARIABLE = re.compile(r"@\s*binding\s*\(\s*(\d{1,9})[iu]?\s*\)[^{};]{0,999}?\bvar\b\s*(?:<[^>;]*>)?\s*(\w+)")
_MEMBER = re.compile(r"((?:@\s*\w+\s*(?:\([^()]*\))?\s*){1,8})\w+\s*:\s*(\w+\s*(?:<[^<>]*>)?)")
# wgpu refuses these unless experiments are turned on.
_EXPERIMENTAL = re.compile("ray-|cooperative|mesh|passthrough")
_OWN = "spvmorph_companion"
_DOES_NOT_START = "wgpu does not start"


def compile_wgsl(source: bytes) -> dict[str, bytes]:
    """A module for each entry point, by its name."""
    if importlib.util.find_spec("wgpu") is None:
        raise MissingToolError("wgpu is not installed: run `pip install wgpu`, or install spvmorph[naga]")
    text = _COMMENTS.sub("", source.decode())
    with tempfile.TemporaryDirectory() as folder:
        variables = driver_environment(lavapipe_file()) | {"MESA_SPIRV_DUMP_PATH": folder, "RUST_BACKTRACE": "0"}
        try:
            run_module("wgpu", __name__, [], source, variables)
        except MalformedError as error:
            if (last := str(error).splitlines()[-1]).startswith(_DOES_NOT_START):
                raise MissingToolError(last) from None
            raise MalformedError(last) from None
        saved = dict(_with_declared_bindings(path.read_bytes(), text) for path in Path(folder).iterdir())
    if not (names := [found[2] for found in _ENTRY.finditer(text)]):
        raise MalformedError("it has no entry point")
    if not saved:
        raise MissingToolError("WGSL needs the lavapipe of Mesa 23.3 or later: run `pixi add mesa-lavapipe`")
    return {name: saved[name] for name in names if name in saved}


def _with_declared_bindings(binary: bytes, text: str) -> tuple[str, bytes]:
    """The name of its entry point, and the module. wgpu numbers each group's bindings afresh from 0."""
    module, declared = parse(binary), {name: int(number) for number, name in _VARIABLE.findall(text)}
    names = {inst.args[0]: words_string(inst.args[1:]) for inst in module.by_opcode[op.Name]}
    bindings = [inst for inst in module.by_opcode[op.Decorate] if inst.args[1] == Decoration.Binding]
    if all(names.get(inst.args[0]) in declared for inst in bindings):
        for inst in bindings:
            module.set_arg(inst, 2, declared[names[inst.args[0]]])
    return words_string(module.by_opcode[op.EntryPoint][0].args[2:]), serialise(module)


def _inputs(text: str, signature: str) -> Iterator[tuple[str, str]]:
    """The attributes and the type of each input that has a location, among the parameters or in their structs."""
    parameters = signature.partition("->")[0]
    for name in re.findall(r":\s*(\w+)", parameters):
        parameters += "".join(re.findall(rf"\bstruct\s+{name}\s*\{{([^{{}}]*)", text)[:1])
    return (member for member in _MEMBER.findall(parameters) if re.search(r"@\s*location", member[0]))


def _make_pipeline(device: Any, source: str, stage: str, name: str, signature: str) -> None:
    inputs, own = [*_inputs(_COMMENTS.sub("", source), signature)], {"entry_point": name}
    if stage == "fragment":
        members = "".join(f"{attributes} at{at}: {kind}," for at, (attributes, kind) in enumerate(inputs))
        source += f"\nstruct {_OWN}_out {{ {members} @builtin(position) at: vec4<f32> }}"
        source += f"@vertex fn {_OWN}() -> {_OWN}_out {{ return {_OWN}_out(); }}"
    own["module"] = module = device.create_shader_module(code=source)
    if stage == "compute":
        device.create_compute_pipeline(layout="auto", compute=own)
        return
    stages: dict[str, Any] = {"vertex": {"module": module, "entry_point": _OWN}, "fragment": own | {"targets": []}}
    if stage == "vertex":
        attributes = [
            {
                "shader_location": int(re.findall(r"location\s*\(\s*(\d*)", marks)[0] or 0),
                "format": "uint32"
                if re.search(r"u32|\du", kind)
                else "sint32"
                if re.search(r"i32|\di", kind)
                else "float32",
                "offset": 0,
            }
            for marks, kind in inputs
        ]
        stages = {"vertex": own | {"buffers": [{"array_stride": 4, "attributes": attributes}]}}
    depth = {"format": "depth32float", "depth_write_enabled": True, "depth_compare": "always"}
    device.create_render_pipeline(layout="auto", depth_stencil=depth, **stages)


def _open_device() -> Any:
    if os.path.exists(BUNDLED_LOADER):
        ctypes.CDLL(BUNDLED_LOADER)
    import wgpu
    from wgpu.backends.wgpu_native.extras import set_instance_extras

    # With this flag naga keeps the names of variables.
    set_instance_extras(backends=["Vulkan"], flags=["Debug"])
    adapter = wgpu.gpu.request_adapter_sync()
    features = [name for name in adapter.features if not _EXPERIMENTAL.search(name)]
    return adapter.request_device_sync(required_features=features, required_limits=adapter.limits)


def _compile_all(source: str) -> str | None:
    """The complaint, if there is one."""
    try:
        device = _open_device()
    except Exception as error:
        return f"{_DOES_NOT_START}: {' '.join(str(error).split())}"
    try:
        device.create_shader_module(code=source)
        for entry in _ENTRY.findall(_COMMENTS.sub("", source)):
            _make_pipeline(device, source, *entry)
    except Exception as error:
        words, _, where = re.sub(r"(?s).*In wgpu\w+|Shader ''", "", str(error)).partition("┌─ ")
        line = re.match(r"\w*:(\d+):", where)
        return (f"line {line[1]}: " if line else "") + " ".join(words.split())
    return None


if __name__ == "__main__":
    sys.exit(_compile_all(sys.stdin.buffer.read().decode()))
