"""A loop whose turns a compiler can count, and may count wrongly."""

from __future__ import annotations

import operator
from collections.abc import Callable

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import LoopControl
from spvmorph.ir.nodes import Block, Inst
from spvmorph.ir.opcodes import SHIFTS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.arithmetic.terms import Term
from spvmorph.transforms.kinds.control_flow.loop_detour import LoopDetour
from spvmorph.transforms.record import Record, literal
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary.detour import random_use
from spvmorph.transforms.vocabulary.editor import Editor

_MAX_TURNS, _TRIES = 4, 8
_SHAPES = ("TESTS_IN_HEADER", "TESTS_AFTER_HEADER", "TESTS_LAST", "TESTS_LAST_BEFORE_ADVANCING")
IN_HEADER, AFTER_HEADER, LAST, LAST_BEFORE_ADVANCING = range(4)
_CONTROLS = (0, LoopControl.Unroll, LoopControl.DontUnroll)
# Each opcode's operation, and whether it reads its operands as signed.
_ADVANCES: dict[int, tuple[Callable[[int, int], int], bool]] = {
    op.IAdd: (operator.add, False), op.ISub: (operator.sub, False), op.IMul: (operator.mul, False),
    op.ShiftLeftLogical: (operator.lshift, False), op.ShiftRightLogical: (operator.rshift, False),
    op.ShiftRightArithmetic: (operator.rshift, True),
}  # fmt: skip
_COMPARISONS: dict[int, tuple[Callable[[int, int], int], bool]] = {
    op.IEqual: (operator.eq, False), op.INotEqual: (operator.ne, False),
    op.ULessThan: (operator.lt, False), op.ULessThanEqual: (operator.le, False),
    op.UGreaterThan: (operator.gt, False), op.UGreaterThanEqual: (operator.ge, False),
    op.SLessThan: (operator.lt, True), op.SLessThanEqual: (operator.le, True),
    op.SGreaterThan: (operator.gt, True), op.SGreaterThanEqual: (operator.ge, True),
}  # fmt: skip
_OPERATIONS = _ADVANCES | _COMPARISONS


class CounterOperation(Record):
    """An opcode on the counter and a constant. The word is cut, or extended by its sign, to their width."""

    opcode: int = literal(1)
    word: int = literal(2)
    constant_first: bool = literal(3)

    def of_number(self, counter: int, width: int) -> int:
        operation, is_signed = _OPERATIONS[self.opcode]
        pair = [one % (1 << width) for one in (counter, types.signed(self.word, 32))]
        pair = [types.signed(one, width) for one in pair] if is_signed else pair
        return operation(*pair[:: -1 if self.constant_first else 1]) % (1 << width)

    def of_term(self, counter: Term) -> Term:
        first, second = (counter, counter.constant(types.signed(self.word, 32)))[:: -1 if self.constant_first else 1]
        return first.compare(self.opcode, second) if self.opcode in _COMPARISONS else first.apply(self.opcode, second)


class PassThroughCountedLoop(LoopDetour, number=1044, attempts=3, opens=("unroll_loop", "peel_loop", "rotate_loop")):
    """Adds a loop's counter to an integer operand on each turn, and takes the total off again afterwards.

    The counter may go up or down, double or halve, and wrap round. If `guard` has an opcode, only the turns on which it
    holds add anything.
    """

    is_signed: bool = literal(4)
    start: int = literal(5)
    advance: CounterOperation = literal(6)
    test: CounterOperation = literal(7)
    leaves_if_true: bool = literal(8)
    shape: int = literal(9, choices=_SHAPES)
    guard: CounterOperation = literal(10)
    control: int = literal(11)

    def fits(self, state: State, value: Inst) -> bool:
        width, advance = types.width(state.module, value.type), self.advance
        return (
            _is_integer(state, value)
            and advance.opcode in _ADVANCES
            and (advance.opcode not in SHIFTS or (0 <= advance.word < width and not advance.constant_first))
            and self.test.opcode in _COMPARISONS
            and self.guard.opcode in (0, *_COMPARISONS)
            and 0 <= self.shape <= LAST_BEFORE_ADVANCING
            and self.control in _CONTROLS
            and self._outcome(width) is not None
            and self.has_room(state, 1)
        )

    def _outcome(self, width: int) -> int | None:
        """The total plus the counter as the loop leaves it; None if that takes too many turns."""
        counter, total = types.signed(self.start, 32), 0

        def leaves(tested: int) -> bool:
            return self.test.of_number(tested, width) == self.leaves_if_true

        for turn in range(_MAX_TURNS + 1):
            if self.shape < LAST and leaves(counter):
                return total + counter
            total += counter if not self.guard.opcode or self.guard.of_number(counter, width) else 0
            before, counter = counter, self.advance.of_number(counter, width)
            if self.shape >= LAST and turn < _MAX_TURNS and leaves(counter if self.shape == LAST else before):
                return total + counter
        return None

    def through_loops(self, code: Editor, entry: Block, value: Inst) -> tuple[Block, int]:
        operand = Term(code.at(entry), value.id)
        first = operand.cast(operand.integer_type(operand.width, self.is_signed))
        start = first.constant(types.signed(self.start, 32))
        merge, latch, body, header = (code.block_after(entry) for _ in range(4))
        code.jump(entry, header)
        phis = [code.phi(header, first.type, {entry: one.id}) for one in (start, first)]
        counter, total = (Term(code, phi.id) for phi in phis)

        def leave_or_go(block: Block, tested: Term, onward: Block) -> None:
            code.at(block)
            code.fork(block, self.test.of_term(tested).id, *(merge, onward)[:: 1 if self.leaves_if_true else -1])

        added = self._write_body(code, body, latch, counter, total)
        code.at(latch)
        advanced = self.advance.of_term(counter)
        if self.shape < LAST:
            testing = header if self.shape == IN_HEADER else code.block_after(header)
            if testing is not header:
                code.jump(header, testing)
            leave_or_go(testing, counter, body)
            code.jump(latch, header)
        else:
            code.jump(header, body)
            leave_or_go(latch, advanced if self.shape == LAST else counter, header)
        code.head_loop(header, merge, latch, self.control)
        code.set_inputs(phis[0], {entry: start.id, latch: advanced.id})
        code.set_inputs(phis[1], {entry: first.id, latch: added.id})
        code.at(merge)
        left = total + counter if self.shape < LAST else added + advanced
        return merge, (left - (self._outcome(operand.width) or 0)).cast(value.type).id

    def _write_body(self, code: Editor, body: Block, latch: Block, counter: Term, total: Term) -> Term:
        if not self.guard.opcode:
            code.at(body).jump(body, latch)
            return total + counter
        joined, arm = code.block_after(body), code.block_after(body)
        code.at(body).fork(body, self.guard.of_term(counter).id, arm, joined)
        code.head_selection(body, joined)
        code.at(arm).jump(arm, joined)
        code.jump(joined, latch)
        return Term(code, code.phi(joined, total.type, {body: total.id, arm: (total + counter).id}).id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        use, value = random_use(gen, _is_integer)
        width = types.width(gen.module, value.type)
        top = 1 << min(width, 32) - 1
        start = gen.pick((0, 0, 1, 2, 7, -1, -3, top - 2, top + 1)) % (1 << 32)
        opcode = gen.pick((op.IAdd, op.IAdd, op.IAdd, op.ISub, *_ADVANCES))
        stride = gen.pick((1, 2, 3) if opcode in SHIFTS else (1, 1, 2, 3, -1, -2, top >> 1)) % (1 << 32)
        advance = CounterOperation(opcode, stride, opcode not in SHIFTS and gen.chance(0.2))
        passed = [types.signed(start, 32)]
        for _ in range(_MAX_TURNS):
            passed.append(advance.of_number(passed[-1], width))

        def comparison() -> CounterOperation:
            near = gen.pick(passed[1:]) + gen.pick((0, 0, 1, -1))
            return CounterOperation(gen.pick(list(_COMPARISONS)), near % (1 << 32), gen.chance(0.25))

        guard = comparison() if gen.chance() else CounterOperation(0, 0, False)
        is_signed, shape = gen.chance(0.7), gen.pick((AFTER_HEADER, *range(4)))
        for _ in range(_TRIES):
            control = gen.pick((LoopControl.Unroll, *_CONTROLS))
            step = cls([], [], use, is_signed, start, advance, comparison(), gen.chance(0.25), shape, guard, control)
            if step._outcome(width) is not None:
                gen.take(step)
                return


def _is_integer(state: State, value: Inst) -> bool:
    return state.defs[value.type].op == op.TypeInt
