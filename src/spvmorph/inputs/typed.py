"""Dataclasses and named tuples to and from JSON or TOML data, checked against their annotations."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from spvmorph.errors import MalformedError

Decoded = TypeVar("Decoded")

_MEANINGS = {str: "text", bool: "true or false"}
_fields: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def parse_json(text: str) -> object:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise MalformedError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise MalformedError(f"not JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    table: dict[str, object] = {}
    for key, value in pairs:
        if key in table:
            raise MalformedError(f"the key {key!r} stands twice")
        table[key] = value
    return table


def encode(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.hex()
    if _is_record(type(value)):
        return {name: encode(getattr(value, name)) for name in _fields(type(value))}
    return [*map(encode, value)] if isinstance(value, tuple) else value


def decode(kind: type[Decoded], data: object) -> Decoded:
    """An int is a whole number of 32 bits with no sign; bytes are written in hexadecimal."""
    decoded: Decoded = _decode(kind, data, "")
    return decoded


def _is_record(kind: Any) -> bool:
    return is_dataclass(kind) or hasattr(kind, "_fields")


def _decode(kind: Any, data: Any, path: str) -> Any:
    def demand(holds: bool, meaning: str) -> None:
        if not holds:
            raise MalformedError(f"{path.lstrip('.') or 'the file'} must be {meaning}, not {data!r:.40}")

    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if data is None else _decode(parts[0], data, path)
    if origin is tuple:
        any_length = parts[-1] is Ellipsis
        demand(isinstance(data, list), "a list")
        demand(any_length or len(data) == len(parts), f"a list of {len(parts)}")
        return tuple(_decode(parts[0 if any_length else at], each, f"{path}[{at}]") for at, each in enumerate(data))
    if origin is dict or _is_record(kind):
        demand(isinstance(data, dict), "a table of names and values")
        if origin is dict:
            return {name: _decode(parts[1], each, f"{path}.{name}") for name, each in data.items()}
        return _decode_record(kind, data, path)
    if kind is bytes:
        try:
            return bytes.fromhex(data)
        except (TypeError, ValueError):
            demand(False, "bytes in hexadecimal")
    if kind is int:
        demand(type(data) in (int, float) and 0 <= data < 1 << 32 and data % 1 == 0, "a whole number from 0")
        return int(data)
    if kind is not Any:
        demand(type(data) is kind, _MEANINGS[kind])
    return data


def _decode_record(kind: Any, data: dict[str, Any], path: str) -> Any:
    fields, where = _fields(kind), f" in {path.lstrip('.')}" * bool(path)
    for name in data:
        if name not in fields:
            raise MalformedError(f"unknown key {name!r}{where}; the keys are {', '.join(fields)}")
    for name, parameter in inspect.signature(kind).parameters.items():
        if name not in data and parameter.default is parameter.empty:
            raise MalformedError(f"the key {name!r} is missing{where}")
    return kind(**{name: _decode(fields[name], each, f"{path}.{name}") for name, each in data.items()})
