"""A value passed round phis that read one another."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow.loop_detour import LoopDetour
from spvmorph.transforms.record import Record, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary.detour import is_small_value, random_use
from spvmorph.transforms.vocabulary.editor import Editor
from spvmorph.transforms.vocabulary.emitter import Emitter

_MAX_SIZE, _MAX_TURNS = 4, 3


class RingLoop(Record):
    turns: int = literal(1)
    # Such a loop hands on its values as they were before the last shift, which the phis have overwritten by then.
    tests_last: bool = literal(2)
    # Neither is ever taken.
    has_break: bool = literal(3)
    has_continue: bool = literal(4)


class PassThroughPhiRing(
    LoopDetour, number=1042, attempts=2, opens=("obfuscate_constants", "unroll_loop", "peel_loop")
):
    """Passes an operand through nested loops whose phis swap their values, or shift them round, on each turn."""

    size: int = literal(4)
    # Outermost first.
    loops: Sequence[RingLoop] = ref(5)

    def fits(self, state: State, value: Inst) -> bool:
        return (
            0 < self.size <= _MAX_SIZE
            and all(0 < loop.turns <= _MAX_TURNS for loop in self.loops)
            and is_small_value(state, value)
            and self.has_room(state, len(self.loops))
        )

    def through_loops(self, code: Editor, entry: Block, value: Inst) -> tuple[Block, int]:
        shifts = 0
        for loop in reversed(self.loops):
            shifts = loop.turns * (shifts + 1) - loop.tests_last
        ring = [value.id if at == shifts % self.size else _decoy(code, value.type, at) for at in range(self.size)]
        end, ring = _turn(code, entry, ring, self.loops)
        return end, ring[0]

    @classmethod
    def propose(cls, gen: Builder) -> None:
        loops = [
            RingLoop(1 + gen.below(_MAX_TURNS), gen.chance(), gen.chance(0.3), gen.chance(0.3))
            for _ in range(1 + gen.chance(0.4))
        ]
        gen.take(cls([], [], random_use(gen, is_small_value)[0], gen.pick((1, 2, 2, 2, 3, _MAX_SIZE)), loops))


def _decoy(code: Emitter, type_id: int, number: int) -> int:
    if types.lane_opcode(code.module, type_id) in (op.TypeInt, op.TypeBool):
        return code.numbers(type_id, [number + 5, number])
    return code.null(type_id)


def _turn(code: Editor, entry: Block, ring: list[int], loops: Sequence[RingLoop]) -> tuple[Block, list[int]]:
    """Write the loops after `entry`. Gives the block that they end in, and the ring there."""
    if not loops:
        return entry, ring
    loop, type_id = loops[0], code.state.defs[ring[0]].type
    merge, latch, body, header = (code.block_after(entry) for _ in range(4))
    code.jump(entry, header)
    phis = [code.phi(header, type_id, {entry: value}) for value in ring]
    at_header = [phi.id for phi in phis]
    done, done_next = code.counter(header, entry, latch)
    arriving: dict[Block, dict[Block, list[int]]] = {merge: {}, latch: {}}
    if loop.tests_last:
        code.jump(header, body)
        code.fork(latch, code.at(latch).compare(op.SLessThan, done_next, loop.turns), header, merge)
    else:
        code.fork(header, code.at(header).compare(op.SLessThan, done, loop.turns), body, merge)
        code.jump(latch, header)
        arriving[merge][header] = at_header
    code.head_loop(header, merge, latch)
    for way_out in ([merge] if loop.has_break else []) + ([latch] if loop.has_continue else []):
        following = code.block_after(body)
        code.fork(body, code.at(body).compare(op.SGreaterThan, done, loop.turns), way_out, following)
        arriving[way_out][body] = at_header[::-1]
        body = following
    end, arriving_at_end = _turn(code, body, at_header, loops[1:])
    code.jump(end, latch)
    arriving[latch][end] = arriving_at_end

    def joined(block: Block) -> list[int]:
        rings = arriving[block]
        if len(rings) == 1:
            return next(iter(rings.values()))
        return [code.phi(block, type_id, {way: rings[way][at] for way in rings}).id for at in range(len(ring))]

    at_latch = joined(latch)
    for phi, first, shifted in zip(phis, ring, at_latch[1:] + at_latch[:1], strict=True):
        code.set_inputs(phi, {entry: first, latch: shifted})
    if loop.tests_last:
        arriving[merge][latch] = at_latch
    return merge, joined(merge)
