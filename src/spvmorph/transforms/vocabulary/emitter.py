"""Writing code from inside a step, for the kinds that are our own.

Such a step declares the types and constants that it needs itself, so it rests on no earlier step, and shrinks to one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import FIXED_CONSTANTS, SPEC_CONSTANTS
from spvmorph.transforms.record import fresh
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.constants import find_constant
from spvmorph.transforms.vocabulary.decorations import decorate
from spvmorph.transforms.vocabulary.effects import GLSL_SET


class EmittingStep(Step):
    """A proposer passes two empty lists, and `apply` fills them with the ids that it turns out to need.

    They are two so that an instruction keeps its id on a replay where more has to be declared.
    """

    result_ids: Sequence[int] = fresh(1)
    declaration_ids: Sequence[int] = fresh(2)


def _drawn(state: State, recorded: Sequence[int]) -> Iterator[int]:
    yield from tuple(recorded)
    while state.replaying:
        yield state.overflow_id()
    assert isinstance(recorded, list)
    while True:
        recorded.append(state.fresh_id())
        yield recorded[-1]


class Emitter:
    """Make one in `apply`. Code goes before `site`; set that again to write elsewhere."""

    def __init__(self, state: State, step: EmittingStep, site: Inst) -> None:
        self.state = state
        self.module = state.module
        self.site = site
        self.fresh = _drawn(state, step.result_ids).__next__
        self.fresh_for_declaration = _drawn(state, step.declaration_ids).__next__

    def emit(self, opcode: int, type_id: int, *args: int) -> int:
        """The new instruction's id; with a `type_id` of 0 it has none."""
        inst = Inst(opcode, type_id, self.fresh() if type_id else 0, list(args))
        self.module.insert_before(self.site, inst)
        return inst.id

    def glsl(self, number: int, type_id: int, *args: int) -> int:
        return self.emit(op.ExtInst, type_id, self.text(op.ExtInstImport, GLSL_SET), number, *args)

    def spread(self, condition: int, type_id: int) -> int:
        """The condition once for each lane of the type, as an OpSelect needs it before SPIR-V 1.4."""
        lanes = types.lane_count(self.module, type_id)
        if lanes == 1:
            return condition
        return self.emit(op.CompositeConstruct, self.vector_type(self.type(op.TypeBool), lanes), *[condition] * lanes)

    def declare(self, opcode: int, type_id: int, *args: int) -> int:
        """A new module-level instruction, even if there is one like it."""
        return self.module.declare(Inst(opcode, type_id, self.fresh_for_declaration(), list(args))).id

    def built_in(self, built_in: int, type_id: int) -> int:
        """A new input variable, listed by the module's only entry point."""
        variable = self.declare(op.Variable, self.type(op.TypePointer, StorageClass.Input, type_id), StorageClass.Input)
        decorate(self.state, variable, Decoration.BuiltIn, built_in)
        (entry,) = self.module.by_opcode[op.EntryPoint]
        self.module.rewrite(entry, op.EntryPoint, [*entry.args, variable])
        return variable

    def text(self, opcode: int, words: list[int]) -> int:
        """The first OpExtInstImport or OpString with these words."""
        return self.module.find_text(opcode, words) or self.declare(opcode, 0, *words)

    def type(self, opcode: int, *args: int) -> int:
        """The first such type, but never an array or struct with decorations. The kind checks that it is allowed."""
        for inst in self.module.declared.get((opcode, 0, *args), ()):
            if opcode not in (op.TypeArray, op.TypeStruct, op.TypePointer) or inst.id not in self.module.decorations:
                return inst.id
        return self.declare(opcode, 0, *args)

    def vector_type(self, lane: int, count: int) -> int:
        """For a count of 1, the lane's type itself."""
        return lane if count == 1 else self.type(op.TypeVector, lane, count)

    def constant(self, opcode: int, type_id: int, *args: int) -> int:
        """A firm one, with no decorations."""
        found = find_constant(self.state, opcode, type_id, args)
        return found if found and found not in self.module.decorations else self.declare(opcode, type_id, *args)

    def null(self, type_id: int) -> int:
        return self.constant(op.ConstantNull, type_id)

    def undefined(self, type_id: int) -> int:
        return self.module.find(op.Undef, type_id) or self.declare(op.Undef, type_id)

    def numbers(self, type_id: int, lanes: Sequence[int]) -> int:
        """A scalar or vector constant of booleans or numbers, whose lanes take their bits from `lanes` in a ring."""
        lane = types.lane_type(self.module, type_id)
        if lane != type_id:
            count = types.lane_count(self.module, type_id)
            parts = [self.numbers(lane, [lanes[at % len(lanes)]]) for at in range(count)]
            return self.constant(op.ConstantComposite, type_id, *parts)
        if self.state.defs[lane].op == op.TypeBool:
            return self.constant(op.ConstantTrue if lanes[0] & 1 else op.ConstantFalse, lane)
        return self.constant(op.Constant, lane, *types.literal_words(self.module, lane, lanes[0]))

    def boolean(self, value: bool) -> int:
        return self.numbers(self.type(op.TypeBool), [value])

    def int32(self, value: int, signed: bool = False) -> int:
        return self.numbers(self.type(op.TypeInt, 32, int(signed)), [value])


class ConstantEmitter(Emitter):
    """Writes each operation as a specialisation constant, with the ids of another emitter."""

    def __init__(self, code: Emitter) -> None:
        vars(self).update(vars(code))

    @staticmethod
    def takes(value: Inst) -> bool:
        return value.op in FIXED_CONSTANTS or value.op in SPEC_CONSTANTS

    def emit(self, opcode: int, type_id: int, *args: int) -> int:
        if opcode == op.CompositeConstruct:
            return self.declare(op.SpecConstantComposite, type_id, *args)
        return self.declare(op.SpecConstantOp, type_id, opcode, *args)
