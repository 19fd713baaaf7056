"""A reference in the form that is sent to workers."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from spvmorph.ir.binary import parse
from spvmorph.toolchain.shader import Shader
from spvmorph.toolchain.validator import Validator
from spvmorph.transforms.facts.file import facts_schema
from spvmorph.transforms.reference import Reference


class Source(NamedTuple):
    """A reference as the user gave it, with nothing left to read from their machine."""

    name: str
    binary: bytes
    validator: Validator
    facts: str
    job_file: str | None = None
    entry_point: str | None = None

    def open(self) -> Reference:
        shader = Shader(Path(self.name), self.binary, parse(self.binary), self.validator)
        return Reference(shader, facts_schema().from_json(self.facts))
