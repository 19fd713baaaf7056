"""An opcode says how it reads its integers, so their types may say otherwise. Compilers often go by the types."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import SHIFTS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.arithmetic.terms import Term
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.definedness import TOTAL
from spvmorph.transforms.vocabulary.effects import glsl_instruction
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.placement import is_dead

# The places that may have either signedness: 0 for the result, and then the operands from 1.
_PLACES: dict[int, tuple[int, ...]] = {
    **dict.fromkeys([op.IAdd, op.ISub, op.IMul, op.SDiv, op.SRem, op.SMod, *sorted(SHIFTS)], (0, 1, 2)),
    **dict.fromkeys([op.BitwiseAnd, op.BitwiseOr, op.BitwiseXor], (0, 1, 2)),
    **dict.fromkeys([op.SNegate, op.Not, op.SConvert, op.BitCount], (0, 1)),
    **dict.fromkeys(range(op.IEqual, op.SLessThanEqual + 1), (1, 2)),
    **dict.fromkeys([op.UConvert, op.ConvertSToF, op.ConvertUToF], (1,)),
    **dict.fromkeys([op.BitFieldSExtract, op.BitFieldUExtract], (2, 3)),
    op.ConvertFToS: (0,), op.BitFieldInsert: (3, 4), op.VectorExtractDynamic: (2,), op.VectorInsertDynamic: (3,),
}  # fmt: skip
_GLSL_PLACES: dict[int, tuple[int, ...]] = {
    **dict.fromkeys([glsl.SAbs, glsl.SSign, glsl.FindILsb, glsl.FindSMsb, glsl.FindUMsb], (0, 3)),
    **dict.fromkeys([glsl.SMin, glsl.SMax, glsl.UMin, glsl.UMax], (0, 3, 4)),
    **dict.fromkeys([glsl.SClamp, glsl.UClamp], (0, 3, 4, 5)),
}
_OPCODES = (*_PLACES, op.ExtInst)


class FlipSignedness(EmittingStep, number=1019, attempts=12, opens=("integer_identity", "use_null_constant")):
    """Gives an integer operation an operand, or for `place` 0 a result, whose type has the other signedness."""

    operation_id: int = ref(3)
    place: int = literal(4)

    def applies(self, state: State) -> bool:
        inst = state.defs.get(self.operation_id)
        if inst is None or self.place not in _places(state, inst):
            return False
        value = state.defs[inst.args[self.place - 1]] if self.place else inst
        return rules.is_plain(state, value.type) and state.module.decorations.keys().isdisjoint([inst.id, value.id])

    def hazard(self, state: State) -> str | None:
        inst = state.defs[self.operation_id]
        operand = inst.args[self.place - 1]
        if self.place and inst.op not in TOTAL and operand in state.facts.irrelevant_ids and not is_dead(state, inst):
            return f"%{operand} is irrelevant, and behind a cast a later step may give it a value that is not safe here"
        return None

    def apply(self, state: State) -> None:
        module, inst = state.module, state.defs[self.operation_id]
        code = Emitter(state, self, inst)
        value = Term(code, inst.args[self.place - 1] if self.place else inst.id)
        flipped = value.integer_type(value.width, not state.defs[types.lane_type(module, value.type)].args[1])
        if not self.place:
            module.rewrite(inst, op.Bitcast, [code.emit(inst.op, flipped, *inst.args)])
        elif (bits := types.constant_bits(module, value.id)) is not None:
            module.set_arg(inst, self.place - 1, code.numbers(flipped, [bits]))
        else:
            module.set_arg(inst, self.place - 1, value.cast(flipped).id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        inst = gen.instruction(_OPCODES)
        gen.take(cls([], [], inst.id, gen.pick(_places(gen.state, inst))))


def _places(state: State, inst: Inst) -> tuple[int, ...]:
    is_glsl = inst.op == op.ExtInst
    return _GLSL_PLACES.get(glsl_instruction(state.module, inst), ()) if is_glsl else _PLACES.get(inst.op, ())
