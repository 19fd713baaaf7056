"""Float arithmetic whose rounding cannot show."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.arithmetic.float_identities import ANY_WIDTH, FLOAT, MOST_K, MOST_X
from spvmorph.transforms.kinds.arithmetic.reals import Real
from spvmorph.transforms.kinds.arithmetic.terms import Term
from spvmorph.transforms.kinds.declarations.requirement_kinds import require_capability
from spvmorph.transforms.record import literal
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.detour import Detour, is_word, random_use
from spvmorph.transforms.vocabulary.emitter import Emitter

_ROWS, _NAMES = list(FLOAT.values()), list(FLOAT)


class FloatIdentity(Detour, number=1017, attempts=6, opens=("obfuscate_constants", "lane_round_trip")):
    """Sends the low bits of an integer operand through a float expression that gives them back, once rounded."""

    identity: int = literal(4, choices=_NAMES)
    width: int = literal(5)
    constant: int = literal(6)

    def fits(self, state: State, value: Inst) -> bool:
        return (
            is_word(state, value)
            and rules.allows_number(state, op.TypeFloat, self.width)
            and 0 <= self.identity < len(FLOAT if self.width == 32 else ANY_WIDTH)
            and 1 <= self.constant <= MOST_K
        )

    def detour(self, code: Emitter, value: Inst) -> int:
        word = Term(code, value.id).unsigned
        low = (word & MOST_X - 1) + 1
        x = Real(code, low.apply(op.ConvertUToF, giving=code.type(op.TypeFloat, self.width)).id)
        rounded = (_ROWS[self.identity](x, self.constant) + 0.5).apply(op.ConvertFToU, giving=word.type)
        return (word - low + Term(code, rounded.id)).cast(value.type).id

    @classmethod
    def propose(cls, gen: Builder) -> None:
        use, _ = random_use(gen, is_word)
        row, width = gen.below(len(FLOAT)), gen.pick((16, 32, 32, 32, 64))
        capability = rules.ARITHMETIC_CAPABILITIES.get((op.TypeFloat, width))
        if row < len(ANY_WIDTH) and capability in gen.freedom.capabilities:
            require_capability(gen, capability)
        else:
            width = 32
        gen.take(cls([], [], use, row, width, 1 + gen.below(MOST_K)))
