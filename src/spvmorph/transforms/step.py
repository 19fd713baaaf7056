"""What a kind declares, and the tables of all kinds and passes."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

from spvmorph import plugins
from spvmorph.plugins import PluginError
from spvmorph.transforms.kinds import SPIRV_FUZZ_MODULES
from spvmorph.transforms.record import FRESH, LITERAL, SPARE, Record
from spvmorph.transforms.state import State

# It takes a `Builder`, which takes steps and so lies above this module.
Proposer = Callable[[Any], object]

# Wire numbers below this are spirv-fuzz's.
FIRST_OWN_NUMBER = 1000
_FORM_FIELDS = ("opcode", "width", "identity", "spelling")
_KINDS_PACKAGE = f"{__package__}.kinds"


class Pass(NamedTuple):
    """A proposer, with what the schedule needs to know of it."""

    name: str
    propose: Proposer
    # The most calls of `propose` in one run of the pass.
    attempts: int = 12
    # The passes that it makes work for, which may follow it.
    opens: Sequence[str] = ()
    # The passes without which it has no work, in a module that has not been fuzzed.
    needs: Sequence[str] = ()
    # Runs once, after all the others.
    final: bool = False
    # The chance that a variant's swarm holds it.
    share: float = 0.5
    # Takes steps that spirv-fuzz does not know.
    own: bool = False


_KINDS: dict[str, type[Step]] = {}
_NUMBERS: dict[int, type[Step]] = {}
_PASSES: dict[str, Pass] = {}


class Step(Record):
    """One use of a kind. A subclass is the kind: its docstring's first line is its summary.

    The three checks edit nothing, and are asked in order, each only if the one before has passed.
    """

    kind: ClassVar[str]
    number: ClassVar[int]
    family: ClassVar[str]
    fresh_fields: ClassVar[tuple[tuple[str, bool], ...]]

    def __init_subclass__(
        cls,
        number: int = 0,
        attempts: int = 12,
        opens: Sequence[str] = (),
        needs: Sequence[str] = (),
        final: bool = False,
        share: float = 0.5,
    ) -> None:
        """`number` is the wire number; a class without one is only a base for kinds. For the rest see `Pass`."""
        super().__init_subclass__()
        cls.kind = "".join([f"_{letter.lower()}" if letter.isupper() else letter for letter in cls.__name__])[1:]
        cls.number = number
        cls.fresh_fields = tuple([(field.name, field.repeated) for field in cls.fields if field.role == FRESH])
        if number:
            cls.family = cls.__module__.split(".")[-2] if cls.__module__.startswith(_KINDS_PACKAGE) else "plug-in"
            if other := _KINDS.get(cls.kind) or _NUMBERS.get(number):
                shared = f"the name {cls.kind}" if other.kind == cls.kind else f"the number {number}"
                raise PluginError(
                    f"{cls.__module__}.{cls.__name__} and {other.__module__}.{other.__name__} both have {shared}"
                )
            if cls.kind in _PASSES or not 0 < number < 1 << 29:
                raise PluginError(
                    f"{cls.__module__}.{cls.__name__} has the name of a pass, or a number that logs cannot hold"
                )
            _KINDS[cls.kind] = _NUMBERS[number] = cls
            own = number >= FIRST_OWN_NUMBER
            _PASSES[cls.kind] = Pass(cls.kind, cls.propose, attempts, opens, needs, final, share, own)

    def applies(self, state: State) -> bool:
        """The precondition. It is safe to ask with any field values, of any valid module."""
        raise NotImplementedError

    def defect(self, state: State) -> str | None:
        """Why the step would leave an invalid module, though spirv-fuzz would take it."""
        return None

    def hazard(self, state: State) -> str | None:
        """How the step may change the result, or make it undefined."""
        return None

    def apply(self, state: State) -> None:
        raise NotImplementedError

    @classmethod
    def propose(cls, gen: Any) -> object:
        """Try one random site: take the steps that it needs first, then the step itself."""
        raise NotImplementedError

    def form_name(self) -> str:
        """Its kind, and the first choice that it makes among that kind's ways to work, such as an identity."""
        for field in self.fields:
            value = getattr(self, field.name)
            if field.role == LITERAL and not field.repeated and (field.choices or field.name in _FORM_FIELDS):
                return f"{self.kind}:{value}"
            if isinstance(value, Record) and hasattr(value, "width"):
                return f"{self.kind}:{value.width}"
        return self.kind

    def fresh_ids(self) -> list[int]:
        return list(self.ids(FRESH, SPARE))

    @classmethod
    def summary(cls) -> str:
        return (cls.__doc__ or "").strip().partition("\n")[0]


def compound_pass(
    attempts: int = 12, opens: Sequence[str] = (), final: bool = False, share: float = 0.5, own: bool = False
) -> Callable[[Proposer], Proposer]:
    """Declare a proposer that is no one kind's. The function's name is the pass's."""

    def register(propose: Proposer) -> Proposer:
        _PASSES[propose.__name__] = Pass(propose.__name__, propose, attempts, opens, (), final, share, own)
        return propose

    return register


def proposer_of(kind: type[Step]) -> Callable[[Proposer], Proposer]:
    """For a kind whose own module cannot propose it, since what that takes imports the kind."""

    def register(propose: Proposer) -> Proposer:
        _PASSES[kind.kind] = _PASSES[kind.kind]._replace(propose=propose)
        return propose

    return register


@cache
def all_kinds() -> dict[str, type[Step]]:
    """Every kind by name, in the order of wire numbers."""
    _import_families()
    return dict(sorted(_KINDS.items(), key=lambda item: item[1].number))


@cache
def all_passes() -> dict[str, Pass]:
    """Every pass by name, in an order that does not hang on what was imported first."""
    _import_families()
    return dict(sorted(_PASSES.items()))


@cache
def spirv_fuzz_passes() -> list[Pass]:
    for name in SPIRV_FUZZ_MODULES:
        importlib.import_module(f"{_KINDS_PACKAGE}.{name}")
    return [one for _, one in sorted(_PASSES.items()) if not one.own]


@cache
def _import_families() -> None:
    root = os.path.join(os.path.dirname(__file__), "kinds")
    for family in sorted(name for name in os.listdir(root) if not name.startswith(("_", "."))):
        for name in sorted(os.listdir(os.path.join(root, family))):
            if name.endswith(".py") and name != "__init__.py":
                importlib.import_module(f"{_KINDS_PACKAGE}.{family}.{name[:-3]}")
    for entry in plugins.installed("kinds").values():
        plugins.load(entry)
