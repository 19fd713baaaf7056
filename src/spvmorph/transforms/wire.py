"""Lists of records as protobuf messages, binary and JSON. The protobuf library does the encoding."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from spvmorph.errors import MalformedError
from spvmorph.transforms.record import Field, Record, camel_case, literal

Item = TypeVar("Item", bound=Record)
_UNKNOWN = ": its plug-in is not installed, or a later release wrote it"
_Proto = descriptor_pb2.FieldDescriptorProto


class UInt32Pair(Record):
    first: int = literal(1)
    second: int = literal(2)


class Alternative(NamedTuple):
    """One arm of the oneof that each item of a list is."""

    name: str
    number: int


class Schema(Generic[Item]):
    """`message List { repeated Item <noun> = 1; }`, where an Item is one of the alternatives."""

    def __init__(self, noun: str, alternatives: Mapping[type[Item], Alternative], limit: int) -> None:
        self._noun = noun
        self._limit = limit
        self._names = {cls: arm.name for cls, arm in alternatives.items()}
        self._classes = {name: cls for cls, name in self._names.items()}
        self._message = _message_class(noun, alternatives)

    def to_binary(self, items: Iterable[Item]) -> bytes:
        names = self._names
        plain = [{names[type(item)]: _encoder(type(item))(item)} for item in items]
        data: bytes = self._message(**{self._noun: plain}).SerializeToString()
        return data

    def to_json(self, items: Iterable[Item]) -> str:
        """Protobuf's JSON form, one item a line. The library's own printer is ten times slower."""
        lines = [json.dumps({camel_case(self._names[type(item)]): _as_json(item)}) for item in items]
        return f'{{"{self._noun}": [\n' + ",\n".join(lines) + "\n]}\n"

    def from_binary(self, data: bytes) -> list[Item]:
        try:
            message = self._message.FromString(data)
        except DecodeError:
            raise MalformedError(f"not a binary list of {self._noun}s, or cut short") from None
        if _unknown_numbers(message):
            raise MalformedError(f"not a binary list of {self._noun}s")
        return self._items(message)

    def from_json(self, text: str) -> list[Item]:
        from google.protobuf import json_format

        if not text.lstrip().startswith("{"):
            raise MalformedError(f'expected a JSON object such as {{"{self._noun}": []}}')
        try:
            return self._items(json_format.Parse(text, self._message()))
        except json_format.ParseError as error:
            if unknown := re.search(rf'type "{self._noun}" has no field named "(\w+)"', str(error)):
                raise MalformedError(f"a {self._noun} is of unknown kind {unknown[1][:100]}{_UNKNOWN}") from None
            raise MalformedError(str(error).splitlines()[0].strip()[:300]) from None

    def _items(self, message: Any) -> list[Item]:
        entries = getattr(message, self._noun)
        if len(entries) > self._limit:
            raise MalformedError(f"{len(entries)} {self._noun}s are more than the limit of {self._limit}")
        items: list[Item] = []
        for entry in entries:
            name = entry.WhichOneof("choice")
            if name is None:
                numbers = _unknown_numbers(entry)
                fault = f"is of unknown kind {numbers[0]}{_UNKNOWN}" if numbers else "is empty"
                raise MalformedError(f"{self._noun} {len(items) + 1} {fault}")
            items.append(_decoder(self._classes[name])(getattr(entry, name)))
        return items


def _unknown_numbers(message: Any) -> list[int]:
    from google.protobuf.unknown_fields import UnknownFieldSet

    unknown = UnknownFieldSet(message)
    return [unknown[at].field_number for at in range(len(unknown))]


def _message_class(noun: str, alternatives: Mapping[type[Item], Alternative]) -> Any:
    file = descriptor_pb2.FileDescriptorProto(name=f"{noun}.proto", syntax="proto3")
    listing = file.message_type.add(name="List")
    listing.field.add(name=noun, number=1, label=_Proto.LABEL_REPEATED, type=_Proto.TYPE_MESSAGE, type_name=noun)
    choice = file.message_type.add(name=noun)
    choice.oneof_decl.add(name="choice")
    for cls, arm in alternatives.items():
        choice.field.add(
            name=arm.name, number=arm.number, type=_Proto.TYPE_MESSAGE, type_name=cls.__name__, oneof_index=0
        )
    records: list[type[Record]] = [*alternatives]
    for record in records:
        message = file.message_type.add(name=record.__name__)
        for field in record.fields:
            label = _Proto.LABEL_REPEATED if field.repeated else _Proto.LABEL_OPTIONAL
            entry = message.field.add(name=field.wire_name, number=field.number, label=label)
            if field.choices:
                values = [{"name": name, "number": number} for number, name in enumerate(field.choices)]
                entry.type, entry.type_name = _Proto.TYPE_ENUM, field.name.upper()
                message.enum_type.add(name=entry.type_name, value=values)
            elif field.element in (int, bool):
                entry.type = _Proto.TYPE_BOOL if field.element is bool else _Proto.TYPE_UINT32
            else:
                nested = UInt32Pair if field.element is tuple else field.element
                entry.type, entry.type_name = _Proto.TYPE_MESSAGE, nested.__name__
                if nested not in records:
                    records.append(nested)
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("List"))


Convert = Callable[[Any], Any]


def _each(field: Field, convert: Convert) -> Convert:
    return (lambda values: [*map(convert, values)]) if field.repeated else convert


@cache
def _encoder(cls: type[Record]) -> Convert:
    """Turns a record into the plain dictionary that a message's constructor takes."""
    converters = {
        field.name: _each(field, _pair_dict if field.element is tuple else _encoder(field.element))
        for field in cls.fields
        if field.element not in (int, bool)
    }
    # One dictionary display is three times as quick as a loop over the fields.
    items = [
        f"{field.wire_name!r}: {field.name * (field.name in converters)}(_record.{field.name})" for field in cls.fields
    ]
    encode: Convert = eval(f"lambda _record: {{{', '.join(items)}}}", converters)
    return encode


@cache
def _decoder(cls: type[Record]) -> Convert:
    def converter(field: Field) -> Convert | None:
        if field.element in (int, bool):
            return list if field.repeated else None
        return _each(field, _pair_tuple if field.element is tuple else _decoder(field.element))

    readers = [(field.wire_name, converter(field)) for field in cls.fields]
    return lambda message: cls(
        *[convert(getattr(message, name)) if convert else getattr(message, name) for name, convert in readers]
    )


def _pair_dict(pair: Sequence[int]) -> dict[str, int]:
    return {"first": pair[0], "second": pair[1]}


def _pair_tuple(message: Any) -> tuple[int, int]:
    return message.first, message.second


@cache
def _json_fields(cls: type[Record]) -> list[tuple[str, str, Convert | None]]:
    def converter(field: Field) -> Convert | None:
        if field.choices:
            return _each(field, lambda value: field.choices[value] if 0 <= value < len(field.choices) else value)
        if field.element is int:
            return None
        return _each(field, {bool: bool, tuple: _pair_dict}.get(field.element, _as_json))

    return [(field.json_name, field.name, converter(field)) for field in cls.fields]


def _as_json(record: Record) -> dict[str, Any]:
    return {
        json_name: convert(value) if convert else value
        for json_name, name, convert in _json_fields(type(record))
        if (value := getattr(record, name))
    }
