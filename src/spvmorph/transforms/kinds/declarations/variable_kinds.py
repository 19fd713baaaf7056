"""Kinds that declare a variable."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.opcodes import CONSTANTS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.doubt import in_doubt

_MAKES_WORK_FOR = ("access_chain", "load", "store", "function_call")


def _initialises(state: State, constant: int, pointer_type: int) -> bool:
    inst = state.defs.get(constant)
    return inst is not None and inst.op in CONSTANTS and inst.type == types.pointee(state.module, pointer_type)


def _pointee_defect(step: Step, state: State, pointer_type: int) -> str | None:
    storage_class, pointee = state.defs[pointer_type].args
    return None if rules.can_hold(state, storage_class, pointee) else in_doubt(step, state)


class AddGlobalVariable(Step, number=30, attempts=4, opens=_MAKES_WORK_FOR):
    """Declares a Private or Workgroup variable."""

    fresh_id: int = fresh(1)
    type_id: int = ref(2)
    storage_class: int = literal(3)
    initializer_id: int = ref(4)
    value_is_irrelevant: bool = literal(5)

    def applies(self, state: State) -> bool:
        module = state.module
        if not types.pointee(module, self.type_id) or types.storage_class(module, self.type_id) != self.storage_class:
            return False
        if self.storage_class == StorageClass.Workgroup:
            return not self.initializer_id
        return self.storage_class == StorageClass.Private and (
            not self.initializer_id or _initialises(state, self.initializer_id, self.type_id)
        )

    def defect(self, state: State) -> str | None:
        return _pointee_defect(self, state, self.type_id)

    def apply(self, state: State) -> None:
        rules.add_global_variable(state, self.fresh_id, self.type_id, self.initializer_id)
        if self.value_is_irrelevant:
            state.facts.mark_irrelevant_pointee(self.fresh_id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        pointee = gen.data_type()
        pointer = gen.pointer_type(StorageClass.Private, pointee)
        initialiser = gen.zero(pointee)
        gen.take(cls(gen.fresh(), pointer, StorageClass.Private, initialiser, True))


class AddLocalVariable(Step, number=34, attempts=8, opens=_MAKES_WORK_FOR):
    """Declares an initialised Function variable."""

    fresh_id: int = fresh(1)
    type_id: int = ref(2)
    function_id: int = ref(3)
    initializer_id: int = ref(4)
    value_is_irrelevant: bool = literal(5)

    def applies(self, state: State) -> bool:
        function = state.module.function_by_id.get(self.function_id)
        return (
            function is not None
            and bool(function.blocks)
            and types.storage_class(state.module, self.type_id) == StorageClass.Function
            and _initialises(state, self.initializer_id, self.type_id)
        )

    def defect(self, state: State) -> str | None:
        return _pointee_defect(self, state, self.type_id)

    def apply(self, state: State) -> None:
        function = state.module.function_by_id[self.function_id]
        rules.add_local_variable(state, function, self.fresh_id, self.type_id, self.initializer_id)
        if self.value_is_irrelevant:
            state.facts.mark_irrelevant_pointee(self.fresh_id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        pointee = gen.data_type()
        pointer = gen.pointer_type(StorageClass.Function, pointee)
        initialiser = gen.zero(pointee)
        gen.take(cls(gen.fresh(), pointer, gen.function().id, initialiser, True))
