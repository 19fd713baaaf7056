"""Kinds that do in memory what was done with values."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import FIXED_CONSTANTS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.memory import scratch
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary.definedness import is_exact
from spvmorph.transforms.vocabulary.edges import phi_inputs
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.placement import before_use, block_end, block_start, is_reachable
from spvmorph.transforms.vocabulary.replaceable import takes_equal_value

_OPENS = ("gather_variables", "obfuscate_constants", "outline_function", "mutate_pointer")
_MAX_ACCESSES = 24


class _Demotion(EmittingStep):
    """The value keeps its id, and so its facts."""

    value: int = ref(3)
    storage_class: int = literal(4)

    def fits(self, state: State, value: Inst) -> bool:
        raise NotImplementedError

    def applies(self, state: State) -> bool:
        value = state.defs.get(self.value)
        return (
            value is not None
            and value.block is not None
            and scratch.is_bare(state, value)
            and scratch.may_keep(state, self.storage_class, value)
            and is_reachable(value.block)
            and self.fits(state, value)
        )

    @classmethod
    def offer(cls, gen: Builder, value: Inst) -> None:
        gen.take(cls([], [], value.id, scratch.random_class(gen, value)))


class PhiToVariable(_Demotion, number=1061, attempts=6, opens=_OPENS, needs=("add_opphi_synonym",)):
    """Replaces a phi by a load of a new variable, which each predecessor stores to."""

    def fits(self, state: State, value: Inst) -> bool:
        return value.op == op.Phi and len(value.args) <= 2 * _MAX_ACCESSES

    def apply(self, state: State) -> None:
        module, phi = state.module, state.defs[self.value]
        variable = scratch.new_variable(Emitter(state, self, phi), self.storage_class, phi.type)
        for source, incoming in phi_inputs(phi).items():
            if is_reachable(source):
                module.insert_before(block_end(source), Inst(op.Store, 0, 0, [variable, incoming]))
        module.move(phi, phi.home, block_start(phi.home) - 1)
        module.rewrite(phi, op.Load, [variable])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        cls.offer(gen, gen.instruction(op.Phi))


class ValueToVariable(_Demotion, number=1062, attempts=6, opens=_OPENS):
    """Stores a value in a new variable as soon as it is computed, and loads it at each use."""

    def fits(self, state: State, value: Inst) -> bool:
        return len(state.module.users.get(value.id, ())) <= _MAX_ACCESSES and bool(_open_uses(state, value))

    def apply(self, state: State) -> None:
        module, value = state.module, state.defs[self.value]
        code, block = Emitter(state, self, value), value.home
        variable = scratch.new_variable(code, self.storage_class, value.type)
        for user, position in _open_uses(state, value):
            code.site = before_use(user, position)
            module.set_arg(user, position, code.emit(op.Load, value.type, variable))
        after = max(block_start(block), block.insts.index(value) + 1)
        module.insert(block, after, Inst(op.Store, 0, 0, [variable, value.id]))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        cls.offer(gen, gen.pick_where(gen.block().insts, lambda inst: scratch.is_bare(gen.state, inst)))


def _open_uses(state: State, value: Inst) -> list[tuple[Inst, int]]:
    return [
        (user, position)
        for user, position in scratch.uses_in_code(state, value.id)
        if takes_equal_value(state, user, position) and is_reachable(before_use(user, position).home)
    ]


class CompositeThroughMemory(_Demotion, number=1063, attempts=5, opens=_OPENS, needs=("composite_extract",)):
    """Does an OpCompositeExtract or OpCompositeInsert with an access chain into a copy of the composite."""

    def fits(self, state: State, value: Inst) -> bool:
        return value.op in (op.CompositeExtract, op.CompositeInsert) and all(
            scratch.is_bare(state, state.defs[operand]) for operand in value.used_ids
        )

    def apply(self, state: State) -> None:
        inst = state.defs[self.value]
        code, inserts = Emitter(state, self, inst), inst.op == op.CompositeInsert
        composite, path = state.defs[inst.args[inserts]], inst.args[1 + inserts :]
        is_table = not inserts and composite.op in FIXED_CONSTANTS
        variable = scratch.new_variable(code, self.storage_class, composite.type, composite.id * is_table)
        if not is_table:
            code.emit(op.Store, 0, variable, composite.id)
        part_type = types.part_type(state.module, composite.type, path)
        part = scratch.chain(code, variable, part_type, *[code.int32(index, signed=True) for index in path])
        if inserts:
            code.emit(op.Store, 0, part, inst.args[0])
        state.module.rewrite(inst, op.Load, [variable if inserts else part])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        cls.offer(gen, gen.instruction((op.CompositeExtract, op.CompositeInsert)))


class SelectThroughArray(_Demotion, number=1064, attempts=4, opens=_OPENS, needs=("add_synonym",)):
    """Does an OpSelect by storing both choices in an array, and indexing that by the condition."""

    def fits(self, state: State, value: Inst) -> bool:
        return (
            value.op == op.Select
            and state.defs[state.defs[value.args[0]].type].op == op.TypeBool
            and all(scratch.is_bare(state, state.defs[operand]) for operand in value.args)
        )

    def hazard(self, state: State) -> str | None:
        return scratch.steering_hazard(state, state.defs[self.value].args[0])

    def apply(self, state: State) -> None:
        select = state.defs[self.value]
        code, (condition, if_true, if_false) = Emitter(state, self, select), select.args
        pair = scratch.new_variable(
            code, self.storage_class, scratch.composite_type(code, scratch.ARRAY, [select.type] * 2)
        )
        for place, choice in enumerate((if_false, if_true)):
            code.emit(op.Store, 0, scratch.chain(code, pair, select.type, code.int32(place)), choice)
        index = code.emit(op.Select, code.type(op.TypeInt, 32, 0), condition, code.int32(1), code.int32(0))
        state.module.rewrite(select, op.Load, [scratch.chain(code, pair, select.type, index)])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        select = gen.instruction(op.Select)
        if is_exact(gen.state, gen.defs[select.args[0]]):
            cls.offer(gen, select)
