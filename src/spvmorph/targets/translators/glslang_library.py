"""glslang's shared library. Its program takes 100 ms to build its tables, which a lasting process builds once."""

from __future__ import annotations

import ctypes
import os
import sys
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple

# The layouts below are those of this major version's glslang_c_interface.h.
_LIBRARY, _LIMITS = (
    os.path.join(sys.prefix, "lib", f"{name}.so.16") for name in ("libglslang", "libglslang-default-resource-limits")
)
_STAGES = ("vert", "tesc", "tese", "geom", "frag", "comp")
_GLSL = _VULKAN = _SPIRV = _NO_PROFILE = 1
_VULKAN_RULES = 1 << 3 | 1 << 4


class Compiled(NamedTuple):
    # None if the source was refused.
    binary: bytes | None
    log: str


class _Input(ctypes.Structure):
    _fields_ = (
        ("language_stage_and_target", ctypes.c_int * 6),
        ("code", ctypes.c_char_p),
        ("defaults_and_messages", ctypes.c_int * 5),
        ("limits", ctypes.c_void_p),
        ("include_callbacks", ctypes.c_void_p * 4),
    )


def has_library() -> bool:
    return os.path.exists(_LIBRARY) and os.path.exists(_LIMITS)


def compile_in_process(source: bytes, stage: str, vulkan_minor: int, spirv_version: int, entry: bytes) -> Compiled:
    """As `glslangValidator -V -S STAGE -e ENTRY --sep main`. It can crash, so call it in a child process."""
    number, options = _STAGES.index(stage), ctypes.create_string_buffer(64)
    target = (_GLSL, number, _VULKAN, 1 << 22 | vulkan_minor << 12, _SPIRV, spirv_version)
    given = ctypes.byref(_Input(target, source, (100, _NO_PROFILE, 0, 0, _VULKAN_RULES), _default_limits()))
    with ExitStack() as cleanup:
        shader = ctypes.c_void_p(_call("shader_create", given, gives=ctypes.c_void_p))
        cleanup.callback(_call, "shader_delete", shader)
        _call("shader_set_entry_point", shader, entry)
        _call("shader_set_source_entry_point", shader, b"main")
        # Parsing has its own preprocessor, and keeps the lines' numbers.
        _call("shader_set_preprocessed_code", shader, source)
        if not _call("shader_parse", shader, given):
            return _refused("shader_get_info_log", shader)
        program = ctypes.c_void_p(_call("program_create", gives=ctypes.c_void_p))
        cleanup.callback(_call, "program_delete", program)
        _call("program_add_shader", program, shader)
        if not (_call("program_link", program, _VULKAN_RULES) and _call("program_map_io", program)):
            return _refused("program_get_info_log", program)
        _call("program_SPIRV_generate_with_options", program, number, options)
        words = _call("program_SPIRV_get_size", program, gives=ctypes.c_size_t)
        return Compiled(ctypes.string_at(_call("program_SPIRV_get_ptr", program, gives=ctypes.c_void_p), 4 * words), "")


def _refused(log_getter: str, handle: ctypes.c_void_p) -> Compiled:
    return Compiled(None, _call(log_getter, handle, gives=ctypes.c_char_p).decode(errors="replace"))


def _call(name: str, *arguments: object, gives: type[Any] = ctypes.c_int) -> Any:
    function = getattr(_library(), f"glslang_{name}")
    function.restype = gives
    return function(*arguments)


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(_LIBRARY)
    library.glslang_initialize_process()
    return library


@cache
def _default_limits() -> int:
    limits = ctypes.CDLL(_LIMITS).glslang_default_resource
    limits.restype = ctypes.c_void_p
    return int(limits())
