"""Giving variables that share a binding one each."""

from __future__ import annotations

from collections.abc import Iterable

from spvmorph.inputs.interface import Interface
from spvmorph.ir.binary import parse, serialise
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.ir.types import decorations_of


def without_clashes(module: Module, entry: Inst) -> Module | None:
    """Bindless code declares one binding as several kinds of descriptor, and a job can make it only one of them.

    In the copy, each later kind has a binding of its own. None if there is no need.
    """
    places = [_place(module, each.args[0]) for each in _bindings(module)]
    if len(set(places)) == len(places) or not (clashing := Interface(module, entry, {}).clashing):
        return None
    _move(moved := module.copy(), clashing)
    return moved


def with_own_bindings(binary: bytes) -> bytes:
    """HLSL's registers b0, t0, s0 and u0 are four resources, to which its compilers give one binding."""
    module = parse(binary)
    firsts = {_place(module, each.args[0]): each.args[0] for each in reversed(_bindings(module))}
    _move(module, {each.args[0] for each in _bindings(module)} - {*firsts.values()})
    return serialise(module)


def _bindings(module: Module) -> list[Inst]:
    return [each for each in module.by_opcode[op.Decorate] if each.args[1] == Decoration.Binding]


def _place(module: Module, variable: int) -> tuple[int, int]:
    decorations = decorations_of(module, variable)
    return decorations.get(Decoration.DescriptorSet, [0])[0], decorations[Decoration.Binding][0]


def _move(module: Module, variables: Iterable[int]) -> None:
    """To the numbers after the module's last."""
    bindings = {each.args[0]: each for each in _bindings(module)}
    last = max((each.args[2] for each in bindings.values()), default=0)
    for number, variable in enumerate(sorted(bindings.keys() & variables), last + 1):
        module.set_arg(bindings[variable], 2, number % (1 << 32))
