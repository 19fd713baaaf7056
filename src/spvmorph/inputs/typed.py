"""Dataclasses and named tuples to and from JSON or TOML data. cattrs is loaded only when data is read."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, cast, get_args, get_origin

from spvmorph.errors import MalformedError

if TYPE_CHECKING:
    from cattrs import Converter

Decoded = TypeVar("Decoded")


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
    if names := _field_names(type(value)):
        return {name: encode(getattr(value, name)) for name in names}
    return [*map(encode, value)] if isinstance(value, tuple) else value


def decode(kind: type[Decoded], data: object) -> Decoded:
    """An int is a whole number of 32 bits with no sign; bytes are written in hexadecimal."""
    import cattrs

    try:
        return _converter().structure(data, kind)
    except (cattrs.BaseValidationError, ValueError) as error:
        complaint, _, path = cattrs.transform_error(error, "", _complaint)[0].rpartition(" @ ")
    path = re.sub(r"\['(.*?)'\]", r".\1", path).lstrip(".")
    if not complaint.startswith("must"):
        path = path.rpartition(".")[0] if complaint.endswith("is missing") else path
        raise MalformedError(f"{complaint} in {path}" if path else complaint)
    raise MalformedError(f"{path or 'the file'} {complaint}")


def _complaint(error: BaseException, _: type | None) -> str:
    if extra := getattr(error, "extra_fields", None):
        return f"unknown key {min(extra)!r} (the keys are {', '.join(_field_names(cast(Any, error).cl))})"
    return f"the key {error} is missing" if isinstance(error, KeyError) else str(error)


def _field_names(kind: Any) -> Sequence[str]:
    return [*getattr(kind, "__dataclass_fields__", getattr(kind, "_fields", ()))]


def _checked(meaning: str, is_right: Callable[[Any], object], hook: Callable[[Any, Any], Any]) -> Any:
    def checking(data: Any, kind: Any) -> Any:
        if not is_right(data):
            raise ValueError(f"must be {meaning}, not {data!r:.40}")
        return hook(data, kind)

    return checking


@cache
def _converter() -> Converter:
    """By itself cattrs would take "5" for a number, and a string for a list of letters."""
    from cattrs import Converter, cols, gen

    def for_container(kind: Any) -> Any:
        if get_origin(kind) is tuple:
            parts = get_args(kind)
            if ... in parts:
                listed = cols.list_structure_factory(cast(Any, list)[parts[0]], converter)
                return _checked("a list", lambda data: type(data) is list, lambda *given: tuple(listed(*given)))
            return _checked(
                f"a list of {len(parts)}",
                lambda data: type(data) is list and len(data) == len(parts),
                lambda data, _: tuple(map(converter.structure, data, parts)),
            )
        if get_origin(kind) is dict:
            table: Any = converter.gen_structure_mapping(kind)
        elif is_dataclass(kind):
            table = gen.make_dict_structure_fn(cast(Any, kind), converter)
        else:
            table = cols.namedtuple_dict_structure_factory(kind, converter, True, True)
        return _checked("a table of names and values", lambda data: type(data) is dict, table)

    def is_container(kind: Any) -> bool:
        return get_origin(kind) in (tuple, dict) or bool(_field_names(kind))

    converter = Converter(forbid_extra_keys=True)
    converter.register_structure_hook_factory(is_container, for_container)
    for kind, meaning, is_right in [
        (str, "text", lambda data: type(data) is str),
        (float, "a number", lambda data: type(data) in (int, float) and abs(data) < 1e38),
        (bool, "true or false", lambda data: type(data) is bool),
        (
            int,
            "a whole number from 0",
            lambda data: type(data) in (int, float) and 0 <= data < 1 << 32 and data % 1 == 0,
        ),
    ]:
        converter.register_structure_hook(kind, _checked(meaning, is_right, lambda data, kind: kind(data)))
    converter.register_structure_hook(bytes, _from_hexadecimal)
    return converter


def _from_hexadecimal(data: Any, _: type) -> bytes:
    try:
        return bytes.fromhex(data)
    except (TypeError, ValueError):
        raise ValueError(f"must be bytes in hexadecimal, not {data!r:.40}") from None
