"""Kinds that send an operand the long way round."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import FIXED_CONSTANTS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.kinds.arithmetic import identities
from spvmorph.transforms.kinds.arithmetic.terms import Term
from spvmorph.transforms.kinds.declarations.requirement_kinds import require_integers
from spvmorph.transforms.record import literal
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.detour import Detour, is_word, random_use
from spvmorph.transforms.vocabulary.emitter import ConstantEmitter, Emitter

_OPENS = ("obfuscate_constants", "integer_identity", "resize_round_trip", "spec_constant_expression")
_INTEGER, _PLAIN, _BOOLEAN = (
    list(table.values()) for table in (identities.INTEGER, identities.PLAIN, identities.BOOLEAN)
)
_EXTENDED_ROWS = [list(identities.INTEGER).index(name) for name in ("CARRY_BORROW", "HIGH_HALF", "SIGNED_HIGH_HALF")]


def _is_integer(state: State, value: Inst) -> bool:
    return types.lane_opcode(state.module, value.type) == op.TypeInt


def _is_boolean(state: State, value: Inst) -> bool:
    return types.lane_opcode(state.module, value.type) == op.TypeBool


def _edge_words(gen: Builder, value: Inst) -> list[int]:
    """Low and high words for each lane of k, mostly values at which folding goes wrong."""
    width = types.width(gen.module, value.type) or 32
    power = 1 << gen.below(width)
    edges = (0, 1, 2, 3, -1, -2, 1 << width - 1, (1 << width - 1) - 1, power, power - 1, -power, width - 1)
    lanes = [gen.pick(edges) if gen.chance(0.85) else gen.rng.getrandbits(width) for _ in range(gen.pick((1, 1, 4)))]
    kept = lanes[: types.lane_count(gen.module, value.type)]
    return [lane % (1 << width) >> shift & 0xFFFFFFFF for lane in kept for shift in (0, 32)]


def _lanes(words: Sequence[int]) -> list[int]:
    return [low | high << 32 for low, high in zip(words[::2], words[1::2], strict=False)] or [0]


class IntegerIdentity(Detour, number=1010, attempts=12, opens=_OPENS, share=0.6):
    """Passes an integer operand through an expression that gives it back: sums, masks, divisions, bit fields."""

    identity: int = literal(4, choices=list(identities.INTEGER))
    constant_words: Sequence[int] = literal(5)

    def fits(self, state: State, value: Inst) -> bool:
        rows = len(_INTEGER) - len(identities.ONLY_32_BITS) * (types.width(state.module, value.type) != 32)
        return _is_integer(state, value) and 0 <= self.identity < rows

    def detour(self, code: Emitter, value: Inst) -> int:
        return _INTEGER[self.identity](Term(code, value.id), _lanes(self.constant_words)).cast(value.type).id

    @classmethod
    def propose(cls, gen: Builder) -> None:
        use, value = random_use(gen, _is_integer)
        row = gen.below(len(_INTEGER))
        if not (gen.avoids(Construct.EXTENDED_ARITHMETIC) and row in _EXTENDED_ROWS):
            gen.take(cls([], [], use, row, _edge_words(gen, value)))


class BooleanIdentity(Detour, number=1011, attempts=6, opens=_OPENS):
    """Passes a boolean operand through an expression that gives it back."""

    identity: int = literal(4, choices=list(identities.BOOLEAN))
    constant_words: Sequence[int] = literal(5)

    def fits(self, state: State, value: Inst) -> bool:
        return _is_boolean(state, value) and 0 <= self.identity < len(_BOOLEAN)

    def detour(self, code: Emitter, value: Inst) -> int:
        return _BOOLEAN[self.identity](Term(code, value.id), _lanes(self.constant_words)).id

    @classmethod
    def propose(cls, gen: Builder) -> None:
        use, value = random_use(gen, _is_boolean, (op.BranchConditional, op.Select, op.LogicalAnd, op.LogicalOr))
        gen.take(cls([], [], use, gen.below(len(_BOOLEAN)), _edge_words(gen, value)))


class SpecConstantExpression(Detour, number=1012, attempts=8, opens=_OPENS):
    """Replaces a constant operand by specialisation-constant operations that compute it.

    With `from_default`, they start from an OpSpecConstant. It has no SpecId, so no pipeline can change it.
    """

    identity: int = literal(4)
    constant_words: Sequence[int] = literal(5)
    from_default: bool = literal(6)

    @staticmethod
    def _rows(state: State, value: Inst) -> list[identities.Identity]:
        if not ConstantEmitter.takes(value):
            return []
        return _PLAIN if _is_integer(state, value) else _BOOLEAN if _is_boolean(state, value) else []

    def fits(self, state: State, value: Inst) -> bool:
        return self.identity < len(self._rows(state, value))

    def detour(self, code: Emitter, value: Inst) -> int:
        start = _as_default(code, value) if self.from_default else value.id
        row = self._rows(code.state, value)[self.identity]
        return row(Term(ConstantEmitter(code), start), _lanes(self.constant_words)).cast(value.type).id

    @classmethod
    def propose(cls, gen: Builder) -> None:
        if gen.avoids(Construct.SPEC_CONSTANT_OPERATIONS):
            return
        use, value = random_use(gen, cls._rows)
        row = gen.below(len(cls._rows(gen.state, value)))
        gen.take(cls([], [], use, row, _edge_words(gen, value), gen.chance()))


def _as_default(code: Emitter, constant: Inst) -> int:
    if constant.op == op.ConstantComposite:
        parts = [_as_default(code, code.state.defs[part]) for part in constant.args]
        return code.declare(op.SpecConstantComposite, constant.type, *parts)
    opcodes = {
        op.Constant: op.SpecConstant,
        op.ConstantTrue: op.SpecConstantTrue,
        op.ConstantFalse: op.SpecConstantFalse,
    }
    return code.declare(opcodes[constant.op], constant.type, *constant.args) if constant.op in opcodes else constant.id


class _WidthDetour(Detour):
    width: int = literal(4)
    is_signed: bool = literal(5)

    def fits(self, state: State, value: Inst) -> bool:
        is_other = self.width != types.width(state.module, value.type)
        return _is_integer(state, value) and is_other and rules.allows_number(state, op.TypeInt, self.width)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        use, value = random_use(gen, _is_integer)
        width = gen.pick([width for width in (8, 16, 32, 64) if width != types.width(gen.module, value.type)])
        require_integers(gen, width)
        gen.take(cls([], [], use, width, gen.chance()))


class ResizeRoundTrip(_WidthDetour, number=1013, attempts=8, opens=_OPENS):
    """Sends an integer operand, or as much of it as fits, through 8, 16, 32 or 64 bits and back."""

    def detour(self, code: Emitter, value: Inst) -> int:
        x = Term(code, value.id)
        there = x.resized(self.width, self.is_signed)
        if self.width > x.width:
            # Through the high half, so that the extension shows.
            spare = self.width - x.width
            return (
                (there << spare).shifted_right(spare, self.is_signed).resized(x.width, self.is_signed).cast(x.type).id
            )
        back = there.resized(x.width, self.is_signed).cast(x.type)
        spare = x.width - self.width
        return (back + (x - (x << spare).shifted_right(spare, self.is_signed))).id


class BitcastRoundTrip(_WidthDetour, number=1014, attempts=8, opens=_OPENS):
    """Bitcasts an integer operand to a vector with another count of lanes, and back."""

    def fits(self, state: State, value: Inst) -> bool:
        if not super().fits(state, value):
            return False
        width = types.width(state.module, value.type)
        lanes, rest = divmod(width * types.lane_count(state.module, value.type), self.width)
        # Joining lanes would spread one undefined lane to the others.
        return not rest and 1 <= lanes <= 4 and (self.width < width or value.op in FIXED_CONSTANTS)

    def detour(self, code: Emitter, value: Inst) -> int:
        x = Term(code, value.id)
        lanes = x.width * x.lanes // self.width
        other = x.cast(x.integer_type(self.width, self.is_signed, lanes))
        # The complement keeps a compiler from merely cancelling the two casts.
        return (~(~other).cast(x.type)).id


class PackRoundTrip(Detour, number=1015, attempts=4, opens=_OPENS, share=0.3):
    """Sends two small fields of a 32-bit integer operand through PackHalf2x16 and UnpackHalf2x16."""

    def fits(self, state: State, value: Inst) -> bool:
        return is_word(state, value)

    def detour(self, code: Emitter, value: Inst) -> int:
        x = Term(code, value.id).unsigned
        pair_type, floats = x.integer_type(32, False, 2), code.vector_type(code.type(op.TypeFloat, 32), 2)
        # Every integer of 11 bits is exact as a half. The top bit is set since a zero's sign may vary.
        fields = x.apply(op.CompositeConstruct, x.shifted_right(10), giving=pair_type) & 0x3FF | 0x400
        packed = fields.apply(op.ConvertUToF, giving=floats).glsl(glsl.PackHalf2x16, giving=x.type)
        back = packed.glsl(glsl.UnpackHalf2x16, giving=floats).apply(op.ConvertFToU, giving=pair_type) & 0x3FF
        low, high = (Term(code, code.emit(op.CompositeExtract, x.type, back.id, lane)) for lane in (0, 1))
        return (x & -1 << 20 | high << 10 | low).cast(value.type).id

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls([], [], random_use(gen, _is_integer)[0]))
