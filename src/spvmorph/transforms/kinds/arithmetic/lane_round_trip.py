"""A scalar is moved from lane to lane through a run of vectors, whose other lanes do not matter."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.operands import UNDEFINED_LANE
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.record import Record, literal
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.detour import Detour, random_use
from spvmorph.transforms.vocabulary.emitter import ConstantEmitter, Emitter

_WAYS = ("INSERTED", "SHUFFLED", "SHUFFLED_SECOND", "OVERWRITTEN", "SELECTED", "CONSTRUCTED", "DYNAMIC", "WRAPPED")
INSERTED, SHUFFLED, SHUFFLED_SECOND, OVERWRITTEN, SELECTED, CONSTRUCTED, DYNAMIC, WRAPPED = range(8)
_FILLERS = ("NULL", "ZERO", "UNDEFINED")
NULL, ZERO, UNDEFINED = range(3)
_MAX_MOVES = 5


class Move(Record):
    """To the lane `place` of a vector of `lanes`. `filler` is what the other lanes come from."""

    way: int = literal(1, choices=_WAYS)
    lanes: int = literal(2)
    place: int = literal(3)
    filler: int = literal(4, choices=_FILLERS)


class LaneRoundTrip(Detour, number=1018, attempts=6, opens=("obfuscate_constants", "split_block", "integer_identity")):
    """Sends a scalar operand through a run of vector inserts, shuffles and selects, among null or undefined lanes.

    The first move inserts it, whatever its way. With `as_constants`, all are specialisation-constant operations.
    """

    moves: Sequence[Move] = literal(4)
    as_constants: bool = literal(5)

    def fits(self, state: State, value: Inst) -> bool:
        ways = _ways(state, self.as_constants)
        return (
            _is_scalar(state, value)
            and (not self.as_constants or ConstantEmitter.takes(value))
            and 0 < len(self.moves) <= _MAX_MOVES
            and all(0 <= move.way < ways and 0 <= move.filler <= UNDEFINED for move in self.moves)
            and all(0 <= move.place < move.lanes and 2 <= move.lanes <= 4 for move in self.moves)
        )

    def detour(self, code: Emitter, value: Inst) -> int:
        carrier = _Carrier(ConstantEmitter(code) if self.as_constants else code, value, self.moves[0])
        for move in self.moves[1:]:
            carrier.make(move)
        return carrier.scalar()

    @classmethod
    def propose(cls, gen: Builder) -> None:
        use, value = random_use(gen, _is_scalar)
        as_constants = (
            ConstantEmitter.takes(value) and not gen.avoids(Construct.SPEC_CONSTANT_OPERATIONS) and gen.chance(0.4)
        )
        ways = min(
            _ways(gen.state, as_constants), WRAPPED if gen.avoids(Construct.SELECTS_OF_COMPOSITES) else len(_WAYS)
        )
        sizes = [2 + gen.below(3) for _ in range(2 + gen.below(_MAX_MOVES - 1))]
        moves = [Move(gen.below(ways), lanes, gen.below(lanes), gen.below(len(_FILLERS))) for lanes in sizes]
        gen.take(cls([], [], use, moves, as_constants))


def _is_scalar(state: State, value: Inst) -> bool:
    return state.defs[value.type].op in types.SCALARS


def _ways(state: State, as_constants: bool) -> int:
    """How many of the ways, from the first, there are instructions for."""
    return CONSTRUCTED if as_constants else WRAPPED + (state.module.version >= rules.SPIRV_1_4)


class _Carrier:
    """The vector that holds the scalar now. A way that cannot change its size or the lane keeps them."""

    def __init__(self, code: Emitter, value: Inst, first: Move) -> None:
        self._code, self._lane_type = code, value.type
        self._insert(value.id, first)

    def scalar(self) -> int:
        return self._code.emit(op.CompositeExtract, self._lane_type, self._id, self._place)

    def make(self, move: Move) -> None:
        code, held, lanes, place = self._code, self._id, self._lanes, self._place
        if move.way == INSERTED:
            self._insert(self.scalar(), move)
        elif move.way in (SHUFFLED, SHUFFLED_SECOND):
            self._shuffle(move)
        elif move.way == OVERWRITTEN:
            for lane in range(lanes):
                if lane != place:
                    self._become(op.CompositeInsert, lanes, place, self._filler(move, 1), self._id, lane)
        elif move.way == SELECTED:
            truths = [lane in (place, move.place) for lane in range(lanes)]
            mask = code.numbers(code.vector_type(code.type(op.TypeBool), lanes), truths)
            self._become(op.Select, lanes, place, mask, held, self._filler(move, lanes))
        elif move.way == CONSTRUCTED:
            if lanes == 4:
                held, lanes, place = self.scalar(), 1, 0
            self._become(op.CompositeConstruct, 4, 4 - lanes + place, self._filler(move, 4 - lanes), held)
        elif move.way == DYNAMIC:
            scalar = code.emit(op.VectorExtractDynamic, self._lane_type, held, code.int32(place))
            filler, index = self._filler(move, move.lanes), code.int32(move.place, signed=True)
            self._become(op.VectorInsertDynamic, move.lanes, move.place, filler, scalar, index)
        else:
            self._wrap(move)

    def _insert(self, scalar: int, move: Move) -> None:
        self._become(op.CompositeInsert, move.lanes, move.place, scalar, self._filler(move, move.lanes), move.place)

    def _shuffle(self, move: Move) -> None:
        operands, source = [self._id, self._filler(move, move.lanes)], self._place
        if move.way == SHUFFLED_SECOND:
            operands, source = operands[::-1], source + move.lanes
        picks = [(source + 2 * lane + 1) % (self._lanes + move.lanes) for lane in range(move.lanes)]
        if move.filler == UNDEFINED:
            picks[move.place - 1] = UNDEFINED_LANE
        picks[move.place] = source
        self._become(op.VectorShuffle, move.lanes, move.place, *operands, *picks)

    def _wrap(self, move: Move) -> None:
        """A whole struct or array is selected, by one boolean."""
        code, held = self._code, self._code.vector_type(self._lane_type, self._lanes)
        outer = code.type(op.TypeStruct, held, held) if move.lanes % 2 else code.type(op.TypeArray, held, code.int32(2))
        whole = code.emit(op.CompositeInsert, outer, self._id, code.null(outer), move.place % 2)
        chosen = code.emit(op.Select, outer, code.boolean(False), code.null(outer), whole)
        self._become(op.CompositeExtract, self._lanes, self._place, chosen, move.place % 2)

    def _become(self, opcode: int, lanes: int, place: int, *args: int) -> None:
        self._id: int = self._code.emit(opcode, self._code.vector_type(self._lane_type, lanes), *args)
        self._lanes: int = lanes
        self._place: int = place

    def _filler(self, move: Move, lanes: int) -> int:
        code, type_id = self._code, self._code.vector_type(self._lane_type, lanes)
        if move.filler == UNDEFINED:
            return code.undefined(type_id)
        return code.null(type_id) if move.filler == NULL else code.numbers(type_id, [0])
