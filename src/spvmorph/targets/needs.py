"""What a module asks of its compiler, read from its first instructions without parsing the rest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from spvmorph.ir.binary import native_words, version_name
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Capability
from spvmorph.ir.module import GLOBALS, SECTION_OF
from spvmorph.ir.operands import words_string
from spvmorph.targets.records import Features

CAPABILITY_NAMES = {number: name for name, number in vars(Capability).items() if not name.startswith("_")}


class Needs(NamedTuple):
    version: int
    capabilities: frozenset[int]
    extensions: frozenset[str]

    def beyond(self, features: Features) -> Iterator[str]:
        if self.version > features.spirv_version:
            yield f"SPIR-V {version_name(self.version)}"
        if features.capabilities is not None:
            lacking = sorted(self.capabilities - features.capabilities)
            yield from (f"the capability {CAPABILITY_NAMES.get(each, each)}" for each in lacking)
        if features.extensions is not None:
            yield from sorted(self.extensions - features.extensions)


def needs_of(binary: bytes) -> Needs:
    words, at = native_words(binary), 5
    found: dict[int, list[list[int]]] = {op.Capability: [], op.Extension: []}
    while at < len(words) and SECTION_OF.get(words[at] & 0xFFFF, GLOBALS) <= SECTION_OF[op.Extension]:
        end = at + max(1, words[at] >> 16)
        found.get(words[at] & 0xFFFF, []).append(words[at + 1 : end].tolist())
        at = end
    return Needs(
        words[1],
        frozenset(args[0] for args in found[op.Capability]),
        frozenset(map(words_string, found[op.Extension])),
    )
