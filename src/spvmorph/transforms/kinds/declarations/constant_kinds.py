"""Kinds that declare a constant or an undefined value."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Capability, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import CONSTANTS, SPEC_CONSTANTS, TYPES
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.constants import part_types
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.embedded import EmbeddedOperand, embedded_words


def _declare(state: State, constant: Inst, irrelevant: bool) -> None:
    state.module.declare(constant)
    if irrelevant:
        state.facts.mark_irrelevant(constant.id)


def _type_defect(step: Step, state: State, type_id: int) -> str | None:
    """Plain data can always be a constant."""
    return None if rules.is_plain(state, type_id) else in_doubt(step, state)


# Defined for all operands, and allowed in OpSpecConstantOp by every version.
TOTAL_INTEGER_OPERATIONS = (op.IAdd, op.ISub, op.IMul, op.BitwiseOr, op.BitwiseXor, op.BitwiseAnd)


class AddConstantBoolean(Step, number=3, attempts=2, share=0.1):
    """Declares true or false."""

    fresh_id: int = fresh(1)
    is_true: bool = literal(2)
    is_irrelevant: bool = literal(3)

    def applies(self, state: State) -> bool:
        return state.module.find(op.TypeBool, 0) != 0

    def apply(self, state: State) -> None:
        opcode = op.ConstantTrue if self.is_true else op.ConstantFalse
        _declare(state, Inst(opcode, state.module.find(op.TypeBool, 0), self.fresh_id, []), self.is_irrelevant)


class AddConstantScalar(Step, number=4, attempts=4, share=0.2):
    """Declares a number."""

    fresh_id: int = fresh(1)
    type_id: int = ref(2)
    words: Sequence[int] = literal(3, "word")
    is_irrelevant: bool = literal(4)

    def applies(self, state: State) -> bool:
        number = state.defs.get(self.type_id)
        is_number = number is not None and number.op in (op.TypeInt, op.TypeFloat)
        return is_number and len(self.words) == (types.width(state.module, self.type_id) + 31) // 32

    def defect(self, state: State) -> str | None:
        if len(self.words) == 1 and types.literal_words(state.module, self.type_id, self.words[0]) != [*self.words]:
            return "the high bits of a narrow constant must extend it"
        return _type_defect(self, state, self.type_id)

    def apply(self, state: State) -> None:
        _declare(state, Inst(op.Constant, self.type_id, self.fresh_id, [*self.words]), self.is_irrelevant)


class AddConstantComposite(Step, number=29, attempts=3, share=0.2):
    """Builds a constant out of other constants."""

    fresh_id: int = fresh(1)
    type_id: int = ref(2)
    parts: Sequence[int] = ref(3, "constituent_id")
    is_irrelevant: bool = literal(4)

    def applies(self, state: State) -> bool:
        module = state.module
        return (
            types.opcode_of(module, self.type_id) in types.COMPOSITES
            and not rules.is_block(state, self.type_id)
            and [types.type_of(module, part) for part in self.parts] == part_types(state, self.type_id)
        )

    def defect(self, state: State) -> str | None:
        for part in map(state.defs.__getitem__, self.parts):
            if part.block or part.op in SPEC_CONSTANTS or (part.op not in CONSTANTS and part.op != op.Undef):
                return f"%{part.id} is not a fixed constant"
        return _type_defect(self, state, self.type_id)

    def apply(self, state: State) -> None:
        _declare(state, Inst(op.ConstantComposite, self.type_id, self.fresh_id, [*self.parts]), self.is_irrelevant)


class AddConstantNull(Step, number=43, attempts=3, share=0.1):
    """Declares an OpConstantNull."""

    fresh_id: int = fresh(1)
    type_id: int = ref(2)

    def applies(self, state: State) -> bool:
        opcode = types.opcode_of(state.module, self.type_id)
        if opcode == op.TypePointer:
            in_buffer = types.storage_class(state.module, self.type_id) == StorageClass.StorageBuffer
            needed = Capability.VariablePointersStorageBuffer if in_buffer else Capability.VariablePointers
            return rules.has_capability(state, needed)
        return opcode in types.SCALARS or opcode in types.COMPOSITES

    def defect(self, state: State) -> str | None:
        return _type_defect(self, state, self.type_id)

    def apply(self, state: State) -> None:
        state.module.declare(Inst(op.ConstantNull, self.type_id, self.fresh_id, []))


class AddGlobalUndef(Step, number=31, attempts=2, share=0.1):
    """Declares a module-level OpUndef."""

    fresh_id: int = fresh(1)
    type_id: int = ref(2)

    def applies(self, state: State) -> bool:
        opcode = types.opcode_of(state.module, self.type_id)
        return opcode in TYPES and opcode not in (op.TypeFunction, op.TypePointer)

    def defect(self, state: State) -> str | None:
        return _type_defect(self, state, self.type_id)

    def apply(self, state: State) -> None:
        state.module.declare(Inst(op.Undef, self.type_id, self.fresh_id, []))


class AddSpecConstantOp(Step, number=47, attempts=4, share=0.2):
    """Declares an OpSpecConstantOp expression."""

    fresh_id: int = fresh(1)
    type_id: int = ref(2)
    opcode: int = literal(3)
    operands: Sequence[EmbeddedOperand] = ref(4, "operand")

    def applies(self, state: State) -> bool:
        if types.opcode_of(state.module, self.type_id) not in TYPES:
            return False
        words = embedded_words(self.operands)
        return self._is_total(state, words) or (len(words) < 0xFFF0 and not in_doubt(self, state))

    def _is_total(self, state: State, operands: list[int]) -> bool:
        return (
            self.opcode in TOTAL_INTEGER_OPERATIONS
            and state.defs[self.type_id].op == op.TypeInt
            and [types.type_of(state.module, operand) for operand in operands] == [self.type_id] * 2
            and all(state.defs[operand].op in CONSTANTS for operand in operands)
        )

    def apply(self, state: State) -> None:
        args = [self.opcode, *embedded_words(self.operands)]
        state.module.declare(Inst(op.SpecConstantOp, self.type_id, self.fresh_id, args))
