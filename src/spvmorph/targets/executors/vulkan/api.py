"""Calling Vulkan with plain data: a dict is a structure, and a list is an array."""

from __future__ import annotations

import ctypes
import os
from contextlib import ExitStack
from functools import cache
from itertools import pairwise
from typing import Any

from spvmorph.toolchain.drivers import BUNDLED_LOADER
from spvmorph.toolchain.programs import not_installed

try:
    if os.path.exists(BUNDLED_LOADER):
        ctypes.CDLL(BUNDLED_LOADER)
    import vulkan
except OSError:
    raise not_installed("the Vulkan loader", "libvulkan1", "libvulkan-loader") from None

# The header's functions and enumerants.
vk: Any = vulkan.lib
ffi: Any = vulkan.ffi
_STRUCTURE_TYPES: dict[str, int] = {
    name.replace("_", ""): number for name, number in ffi.typeof("VkStructureType").relements.items()
}


class VulkanError(Exception):
    def __init__(self, function: str, status: int) -> None:
        self.status = status
        self.name = ffi.string(ffi.cast("VkResult", status))
        super().__init__(f"{function} returned {self.name}")


def call(name: str, *arguments: Any, device: Any = None) -> Any:
    """An extension's function needs `device`."""
    function = _function(name, device)
    signature = ffi.typeof(function)
    alive: list[Any] = []
    result = function(*[_convert(kind, each, alive) for kind, each in zip(signature.args, arguments, strict=True)])
    if signature.result.kind == "enum" and result < 0:
        raise VulkanError(name, result)
    return result


def get(name: str, *arguments: Any, device: Any = None) -> Any:
    """What a function writes through its last parameter."""
    result = ffi.new(ffi.typeof(_function(name, device)).args[-1])
    call(name, *arguments, result, device=device)
    return result[0]


def get_all(name: str, *arguments: Any) -> Any:
    """The array that a function fills when it is called once for the count, and once more."""
    count = ffi.new("uint32_t *")
    call(name, *arguments, count, None)
    items = ffi.new(f"{ffi.typeof(_function(name, None)).args[-1].item.cname}[]", count[0])
    call(name, *arguments, count, items)
    return items


def chain(*names: str) -> list[Any]:
    """Empty structures, each leading to the next."""
    links = [ffi.new(f"{name} *", {"sType": _structure_type(name)}) for name in names]
    for link, following in pairwise(links):
        link.pNext = following
    return links


def text(characters: Any) -> str:
    return str(ffi.string(characters).decode(errors="replace"))


class Owner(ExitStack):
    """Makes a device's objects, and destroys them when it is closed."""

    def __init__(self, device: Any) -> None:
        super().__init__()
        self.device = device

    def create(self, kind: str, **info: Any) -> Any:
        return self.own(f"vkDestroy{kind}", get(f"vkCreate{kind}", self.device, info, None))

    def own(self, destroy: str, handle: Any) -> Any:
        self.callback(call, destroy, self.device, handle, None)
        return handle


@cache
def _function(name: str, device: Any) -> Any:
    if device is None:
        return getattr(vk, name)
    return ffi.cast(f"PFN_{name}", vk.vkGetDeviceProcAddr(device, name.encode()))


@cache
def _structure_type(name: str) -> int:
    # The bindings' own defaults are wrong for some structures.
    return _STRUCTURE_TYPES["VKSTRUCTURETYPE" + name.partition("Vk")[2].upper()]


@cache
def _fields(structure: Any) -> dict[str, tuple[Any, str | None]]:
    """Each field's type, and the field that counts its items."""
    fields: dict[str, tuple[Any, str | None]] = {}
    counter = None
    for name, field in structure.fields:
        fields[name] = (field.type, counter)
        counter = name if name.endswith("Count") else counter
    return fields


def _convert(kind: Any, value: Any, alive: list[Any]) -> Any:
    """`alive` keeps the memory that the result points to."""
    if value is None:
        return ffi.NULL
    if isinstance(value, dict) and kind.kind != "pointer":
        fields = _fields(kind)
        filled = {"sType": _structure_type(kind.cname)} if "sType" in fields else {}
        for name, given in value.items():
            field_type, counter = fields[name]
            filled[name] = _convert(field_type, given, alive)
            if counter and field_type.kind == "pointer" and isinstance(given, list):
                filled[counter] = len(given)
        return filled
    if kind.kind != "pointer" or isinstance(value, ffi.CData):
        return value
    if isinstance(value, str | bytes):
        alive.append(ffi.new("char[]", value.encode() if isinstance(value, str) else value))
    else:
        items = [_convert(kind.item, each, alive) for each in (value if isinstance(value, list) else [value])]
        alive.append(ffi.new(_array_of(kind), items))
    return ffi.cast(kind, alive[-1])


@cache
def _array_of(pointer: Any) -> Any:
    return ffi.typeof(ffi.getctype(pointer.item, "[]"))
