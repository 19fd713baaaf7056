"""A shader with its facts: where every variant starts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from spvmorph.formats.format import Reading
from spvmorph.formats.loading import open_shader
from spvmorph.toolchain.shader import Shader, file_beside
from spvmorph.transforms.facts.file import Fact, FactConstantUniform, read_facts
from spvmorph.transforms.facts.store import Facts
from spvmorph.transforms.state import State


class Reference:
    def __init__(self, shader: Shader, facts: Sequence[Fact] = ()) -> None:
        self.shader = shader
        self.facts = facts

    @cached_property
    def _digest(self) -> tuple[State, list[tuple[int, Fact]]]:
        module = self.shader.module.copy()
        known = Facts(module)
        ignored = [(number, fact) for number, fact in enumerate(self.facts, 1) if not fact.add_to(known)]
        return State(module, known, self.shader.validator), ignored

    def start(self) -> State:
        """A state of its own for the caller to edit."""
        return self._digest[0].copy()

    @property
    def ignored_facts(self) -> list[tuple[int, Fact]]:
        """The facts that do not fit the module, each with its place in the list, from 1."""
        return self._digest[1]

    @property
    def uniform_values(self) -> list[tuple[int, int, Sequence[int], Sequence[int]]]:
        """Set, binding, indices and words of each uniform that the facts give a value."""
        return [fact.value for fact in self.facts if isinstance(fact, FactConstantUniform)]


def open_reference(path: Path, reading: Reading = Reading()) -> Reference:
    """The shader at `path`, with the facts that lie beside it."""
    return with_facts_beside(open_shader(path, reading))


def with_facts_beside(shader: Shader) -> Reference:
    facts_path = file_beside(shader.path, ".facts")
    return Reference(shader, read_facts(facts_path) if facts_path.exists() else ())
