"""Decorations that do not bear on the result."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Capability, Decoration
from spvmorph.ir.opcodes import ATOMICS, of_class
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.synonyms.equation_instruction import EquationInstruction
from spvmorph.transforms.record import ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.decorations import decorate
from spvmorph.transforms.vocabulary.effects import PURE
from spvmorph.transforms.vocabulary.placement import is_dead
from spvmorph.transforms.vocabulary.sites import Site

_ARITHMETIC = of_class("Arithmetic") & PURE
# From OpAny to OpLogicalNot: the tests and logical operations that come before OpSelect.
_CONTRACTIBLE = _ARITHMETIC | frozenset(range(op.Any, op.LogicalNot + 1))
_NUMERIC = (
    _ARITHMETIC
    | (of_class("Bit") & PURE)
    | {opcode for opcode in ATOMICS if opcode <= op.AtomicXor}
    | {*range(op.ConvertFToU, op.FConvert + 1), op.ConvertPtrToU, op.SatConvertSToU, op.SatConvertUToS}
    | {op.VectorExtractDynamic, op.VectorInsertDynamic, op.VectorShuffle, op.Transpose}
)
_SORTED_CONTRACTIBLE = sorted(_CONTRACTIBLE)


class AddNoContractionDecoration(Step, number=18, attempts=12, final=True):
    """Marks an arithmetic result NoContraction."""

    result_id: int = ref(1)

    def applies(self, state: State) -> bool:
        is_arithmetic = types.opcode_of(state.module, self.result_id) in _CONTRACTIBLE
        return is_arithmetic and Decoration.NoContraction not in types.decorations_of(state.module, self.result_id)

    def defect(self, state: State) -> str | None:
        has_modes = rules.has_capability(state, Capability.FloatControls2)
        return "fast-math modes rule out NoContraction" if has_modes else None

    def apply(self, state: State) -> None:
        decorate(state, self.result_id, Decoration.NoContraction)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls(gen.instruction(_SORTED_CONTRACTIBLE).id))


class AddRelaxedDecoration(Step, number=58, attempts=6, needs=("add_dead_block",)):
    """Marks a numeric result in a dead block RelaxedPrecision."""

    result_id: int = ref(1)

    def applies(self, state: State) -> bool:
        inst = state.defs.get(self.result_id)
        return (
            inst is not None
            and inst.op in _NUMERIC
            and is_dead(state, inst)
            and Decoration.RelaxedPrecision not in types.decorations_of(state.module, inst.id)
        )

    def apply(self, state: State) -> None:
        decorate(state, self.result_id, Decoration.RelaxedPrecision)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        block = gen.dead_block()
        if not any(inst.op in _NUMERIC for inst in block.insts):
            operand = gen.int32(gen.below(8), signed=True)
            gen.need(EquationInstruction(gen.fresh(), op.SNegate, [operand], Site.of(gen.site(block))))
        gen.take(cls(gen.pick([inst for inst in block.insts if inst.op in _NUMERIC]).id))
