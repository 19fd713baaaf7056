"""One integer operation spelt as others."""

from __future__ import annotations

from collections.abc import Callable

from spvmorph.ir import types
from spvmorph.ir.grammar import glsl, op
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.kinds.arithmetic.terms import Term
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.placement import is_dead

Spelling = Callable[[Term, Term], Term]


def _sign_flipped(comparison: int) -> Spelling:
    """Flipping both sign bits turns the signed order into the unsigned, and back."""
    return lambda a, b: (a ^ a.lowest).compare(comparison, b + a.lowest)


def _by_extreme(extreme: int, comparison: int) -> Spelling:
    return lambda a, b: a.glsl(extreme, b).compare(comparison, b)


# Logs name a spelling by its place in its row: add them at the end only.
SPELLINGS: dict[int, tuple[Spelling, ...]] = {
    op.IAdd: (
        lambda a, b: (a ^ b) + ((a & b) << 1),
        lambda a, b: a - ~b - 1,
        lambda a, b: -(-a - b),
        lambda a, b: (a | b) + (a & b),
    ),
    op.ISub: (lambda a, b: a + -b, lambda a, b: ~(~a + b), lambda a, b: (a ^ b) - (~a & b) * 2, lambda a, b: -(b - a)),
    op.IMul: (lambda a, b: -a * -b, lambda a, b: a * (b + 1) - a, lambda a, b: (a & b) * (a | b) + (a & ~b) * (~a & b)),
    op.BitwiseAnd: (lambda a, b: ~(~a | ~b), lambda a, b: (a | b) - (a ^ b), lambda a, b: a ^ a & ~b),
    op.BitwiseOr: (lambda a, b: ~(~a & ~b), lambda a, b: (a & ~b) + b, lambda a, b: a ^ b ^ a & b),
    op.BitwiseXor: (lambda a, b: (a | b) & ~(a & b), lambda a, b: a + b - (a & b) * 2, lambda a, b: ~(~a ^ b)),
    op.IEqual: (
        lambda a, b: (a ^ b).compare(op.IEqual, 0),
        lambda a, b: (a - b).compare(op.ULessThan, 1),
        lambda a, b: (
            a.compare(op.SLessThanEqual, b) & a.compare(op.UGreaterThanEqual, b) & ~(a ^ b).compare(op.SLessThan, 0)
        ),
    ),
    op.INotEqual: (
        lambda a, b: (a - b).compare(op.UGreaterThan, 0),
        lambda a, b: (a - b | b - a).compare(op.SLessThan, 0),
        lambda a, b: a.compare(op.SLessThan, b) | b.compare(op.SLessThan, a),
    ),
    op.ULessThan: (
        _sign_flipped(op.SLessThan),
        _by_extreme(glsl.UMin, op.INotEqual),
        lambda a, b: a.unsigned.halves(op.ISubBorrow, b.unsigned)[1].compare(op.IEqual, 1),
    ),
    op.SLessThan: (
        _sign_flipped(op.ULessThan),
        _by_extreme(glsl.SMin, op.INotEqual),
        lambda a, b: (~b).compare(op.SLessThan, ~a),
    ),
    op.ULessThanEqual: (_sign_flipped(op.SLessThanEqual), _by_extreme(glsl.UMax, op.IEqual)),
    op.SLessThanEqual: (_sign_flipped(op.ULessThanEqual), _by_extreme(glsl.SMax, op.IEqual)),
    op.UGreaterThan: (_sign_flipped(op.SGreaterThan), _by_extreme(glsl.UMax, op.INotEqual)),
    op.SGreaterThan: (_sign_flipped(op.UGreaterThan), _by_extreme(glsl.SMax, op.INotEqual)),
    op.UGreaterThanEqual: (_sign_flipped(op.SGreaterThanEqual), _by_extreme(glsl.UMin, op.IEqual)),
    op.SGreaterThanEqual: (_sign_flipped(op.UGreaterThanEqual), _by_extreme(glsl.SMin, op.IEqual)),
}


class RespellOperation(EmittingStep, number=1016, attempts=8, opens=("integer_identity", "obfuscate_constants")):
    """Spells an integer sum, product, mask or comparison as other operations."""

    operation_id: int = ref(3)
    spelling: int = literal(4)

    def applies(self, state: State) -> bool:
        inst = state.defs.get(self.operation_id)
        if inst is None or self.spelling >= len(SPELLINGS.get(inst.op, ())):
            return False
        is_numeric = types.width(state.module, state.defs[inst.args[0]].type) != 0
        # An operand is read several times, and each read of OpUndef may give another value.
        is_settled = all(state.defs[operand].op != op.Undef for operand in inst.args)
        return is_numeric and is_settled and state.module.decorations.keys().isdisjoint([inst.id, *inst.args])

    def hazard(self, state: State) -> str | None:
        inst = state.defs[self.operation_id]
        for operand in () if is_dead(state, inst) else filter(state.facts.is_irrelevant, inst.args):
            return f"%{operand} is irrelevant and would be read several times, so a later step may change one read"
        return None

    def apply(self, state: State) -> None:
        inst = state.defs[self.operation_id]
        code = Emitter(state, self, inst)
        first = Term(code, inst.args[0])
        result = SPELLINGS[inst.op][self.spelling](first, Term(code, inst.args[1]).cast(first.type))
        state.module.rewrite(inst, op.CopyObject if result.type == inst.type else op.Bitcast, [result.id])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        inst = gen.instruction(SPELLINGS)
        # The last spelling of this comparison is a subtraction with a borrow.
        count = len(SPELLINGS[inst.op]) - (gen.avoids(Construct.EXTENDED_ARITHMETIC) and inst.op == op.ULessThan)
        gen.take(cls([], [], inst.id, gen.below(count)))
