"""GraphicsFuzz's shader-job JSON, put into the words of our job files."""

from __future__ import annotations

from typing import Any, TypeGuard

import numpy as np

from spvmorph.errors import MalformedError

# GraphicsFuzz's shaders are written for its default frame.
_FRAME = [256, 256]
DEFAULT_TEXTURE_SIDE = 256


def is_shader_job(data: object) -> TypeGuard[dict[str, Any]]:
    return isinstance(data, dict) and any(
        name in ("$compute", "$framebuffer") or (isinstance(entry, dict) and "func" in entry)
        for name, entry in data.items()
    )


def from_shader_job(data: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {"skip_unknown": True, "buffers": [], "uniforms": {}}
    if "$compute" not in data:
        settings["frame"] = _FRAME
    for name, entry in data.items():
        try:
            _add_entry(settings, name, entry)
        except KeyError as error:
            raise MalformedError(f"{name} has no {error}") from None
        except (TypeError, AttributeError):
            raise MalformedError(f"{name} is not laid out as in a GraphicsFuzz shader job") from None
    return settings


def _add_entry(settings: dict[str, Any], name: str, entry: Any) -> None:
    if name == "$framebuffer":
        settings["frame"] = [entry["width"], entry["height"]]
    elif name == "$compute":
        settings["workgroups"] = entry["num_groups"]
        if "buffer" in entry:
            values = [field["data"] for field in entry["buffer"]["fields"]]
            settings["buffers"].append({"binding": entry["buffer"]["binding"], "values": values})
    elif name.startswith("$"):
        return  # such as $grid, which divides the frame into more triangles
    elif entry["func"].startswith("sampler"):
        if entry.get("texture", "DEFAULT") != "DEFAULT":
            raise MalformedError(f"{name} has the texture {entry['texture']!r:.40}, and GraphicsFuzz has only DEFAULT")
        settings["default_texture"] = True
    elif not entry["func"].startswith("glUniform"):
        raise MalformedError(f"{name} has the unknown func {entry['func']!r}")
    elif entry.get("push_constant"):
        settings["push_constants"] = {"values": entry["args"]}
    elif "binding" in entry:
        settings["buffers"].append({"binding": entry["binding"], "values": entry["args"]})
    else:
        settings["uniforms"][name] = entry["args"]


def default_texture() -> bytes:
    """In rgba8: red is x, green is x xor y, and blue is y."""
    y, x = np.indices((DEFAULT_TEXTURE_SIDE, DEFAULT_TEXTURE_SIDE), np.uint8)
    return np.stack([x, x ^ y, y, np.full_like(x, 255)], axis=-1).tobytes()
