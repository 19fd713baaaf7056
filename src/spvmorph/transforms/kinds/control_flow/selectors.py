"""The integers that a new switch turns on."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.declarations.requirement_kinds import require_integers
from spvmorph.transforms.record import Record, literal
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.emitter import Emitter


class CaseKey(Record):
    """Up to 64 bits, of which a selector takes as many as it has."""

    low: int = literal(1)
    high: int = literal(2)

    def bits(self, width: int) -> int:
        return (self.low | self.high << 32) % (1 << width)

    @staticmethod
    def random(gen: Builder, width: int) -> CaseKey:
        """Mostly small, or at an edge, or alike in the low word to a small one."""
        small, sign = gen.below(6), 1 << width - 1
        edges = (small, small, small, -1 - small, sign, sign - 1, small + (1 << width // 2), sign >> width // 2)
        bits = gen.pick(edges) % (1 << width)
        return CaseKey(bits & 0xFFFFFFFF, bits >> 32)


class SelectorType(Record):
    width: int = literal(1)
    is_signed: bool = literal(2)

    def is_allowed(self, state: State) -> bool:
        return rules.allows_number(state, op.TypeInt, self.width)

    def declared(self, code: Emitter) -> int:
        return code.type(op.TypeInt, self.width, int(self.is_signed))

    @staticmethod
    def random(gen: Builder) -> SelectorType:
        width = gen.pick((8, 16, 32, 32, 32, 64, 64, 64))
        if rules.ARITHMETIC_CAPABILITIES.get((op.TypeInt, width)) in gen.freedom.capabilities:
            require_integers(gen, width)
        return SelectorType(width if rules.allows_number(gen.state, op.TypeInt, width) else 32, gen.chance())
