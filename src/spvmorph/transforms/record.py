"""Declarations of what logs and facts files hold. Wire format, JSON names and fresh ids all derive from them."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self, dataclass_transform

Pairs = Sequence[tuple[int, int]]

REF, LITERAL, FRESH, SPARE = "ref", "literal", "fresh", "spare"


class Field:
    """A field's annotation gives its type: int, bool, a Record, a Sequence of int or of a Record, or Pairs."""

    __slots__ = ("choices", "element", "name", "number", "repeated", "role", "wire_name")
    name: str
    repeated: bool
    # int, bool, tuple for one of Pairs, or a Record class.
    element: Any

    def __init__(self, role: str, number: int, wire_name: str, choices: Sequence[str] = ()) -> None:
        self.role = role
        self.number = number
        self.wire_name = wire_name
        self.choices = choices

    @property
    def json_name(self) -> str:
        return camel_case(self.wire_name)


def ref(number: int, wire_name: str = "") -> Any:
    """Ids that the module already defines, or a nested record. `wire_name` defaults to the attribute's."""
    return Field(REF, number, wire_name)


def literal(number: int, wire_name: str = "", choices: Sequence[str] = ()) -> Any:
    """Numbers or flags that are not ids. With `choices`, a protobuf enum of those names, counted from 0."""
    return Field(LITERAL, number, wire_name, choices)


def fresh(number: int, wire_name: str = "") -> Any:
    """Ids that the step defines. It is skipped unless all of them are distinct and not in use."""
    return Field(FRESH, number, wire_name)


def spare(number: int, wire_name: str = "") -> Any:
    """Fresh ids that the step may not need, so the kind checks them itself. In Pairs, each second half."""
    return Field(SPARE, number, wire_name)


def camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join([word[:1].upper() + word[1:] for word in others])


@dataclass_transform(field_specifiers=(ref, literal, fresh, spare))
class Record:
    """Treat records as immutable. Dataclasses would add 70 ms to every start."""

    fields: ClassVar[tuple[Field, ...]] = ()

    def __init_subclass__(cls) -> None:
        fields = {name: value for name, value in vars(cls).items() if isinstance(value, Field)}
        known = {"int": int, "bool": bool, "Pairs": tuple}
        for name, field in fields.items():
            delattr(cls, name)
            annotation = cls.__annotations__[name]
            if not isinstance(annotation, str):  # a plug-in need not import `annotations` from `__future__`
                annotation = annotation.__name__ if isinstance(annotation, type) else str(annotation).rpartition(".")[2]
            element = annotation.removeprefix("Sequence[").removesuffix("]")
            field.name, field.wire_name = name, field.wire_name or name
            field.repeated = element != annotation or element == "Pairs"
            field.element = known.get(element) or getattr(sys.modules[cls.__module__], element)
        cls.fields += tuple(fields.values())
        cls.__init__ = Record.__init__  # type: ignore[method-assign]

    def __init__(self, *values: Any, **named: Any) -> None:
        """Compiles the class's own constructor on first use, as `dataclasses` does at once."""
        cls = type(self)
        names = [field.name for field in cls.fields]
        scope: dict[str, Any] = {}
        body = "".join(f"\n self.{name} = {name}" for name in names)
        exec(f"def __init__(self, {', '.join(names)}):{body or ' pass'}", scope)
        cls.__init__ = scope["__init__"]  # type: ignore[method-assign]
        scope["__init__"](self, *values, **named)

    def replace(self, **changes: Any) -> Self:
        return type(self)(**{field.name: getattr(self, field.name) for field in self.fields} | changes)

    def ids(self, *roles: str) -> Iterator[int]:
        """The ids in fields of these roles, through nested records. An unset field, which is 0, has none."""
        for field in self.fields:
            value = getattr(self, field.name)
            items = value if field.repeated else (value,)
            if field.element is int:
                if field.role in roles:
                    yield from filter(None, items)
            elif field.element is tuple:
                halves = (REF, SPARE) if field.role == SPARE else (field.role, field.role)
                for pair in items:
                    yield from (half for half, role in zip(pair, halves, strict=True) if half and role in roles)
            elif field.element is not bool:
                for record in items:
                    yield from record.ids(*roles)

    def _key(self) -> tuple[Any, ...]:
        values = [(field.repeated, getattr(self, field.name)) for field in self.fields]
        return (type(self), *[tuple(value) if repeated else value for repeated, value in values])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and self._key() == other._key()

    def _hash(self) -> int:
        return hash(self._key())

    # Defined as a method, it would make mypy take the classes themselves to be unhashable.
    __hash__: ClassVar[Any] = _hash

    def __repr__(self) -> str:
        values = ", ".join(f"{field.name}={getattr(self, field.name)!r}" for field in self.fields)
        return f"{type(self).__name__}({values})"
