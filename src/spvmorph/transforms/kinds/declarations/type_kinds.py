"""Kinds that declare a type."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir import types
from spvmorph.ir.calls import MAX_PARAMETERS
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import TYPES
from spvmorph.transforms.record import fresh, literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.doubt import in_doubt

_MAKES_WORK_FOR = ("composite_construct", "add_local_variable", "add_global_variable")
_MAX_DEPTH = 16
_ALWAYS_THERE = (StorageClass.Function, StorageClass.Private, StorageClass.Workgroup)
_LAID_OUT = (StorageClass.Uniform, StorageClass.StorageBuffer, StorageClass.PushConstant)


def _is_value_type(state: State, type_id: int) -> bool:
    opcode = types.opcode_of(state.module, type_id)
    return opcode in TYPES and opcode != op.TypeFunction


def _are_plain(state: State, members: Sequence[int]) -> bool:
    return all(rules.is_plain(state, member) and rules.traits(state, member).depth < _MAX_DEPTH for member in members)


class _AddType(Step):
    fresh_id: int = fresh(1)

    def declaration(self) -> tuple[int, ...]:
        """The opcode, then the operands."""
        raise NotImplementedError

    def is_new(self, state: State) -> bool:
        opcode, *args = self.declaration()
        return not state.module.find(opcode, 0, *args)

    def apply(self, state: State) -> None:
        opcode, *args = self.declaration()
        state.module.declare(Inst(opcode, 0, self.fresh_id, args))


class AddTypeBoolean(_AddType, number=5, attempts=1, share=0.1):
    """Declares the bool type."""

    def declaration(self) -> tuple[int, ...]:
        return (op.TypeBool,)

    def applies(self, state: State) -> bool:
        return self.is_new(state)


class AddTypeInt(_AddType, number=7, attempts=3, needs=("add_capability",), share=0.1):
    """Declares an integer type."""

    width: int = literal(2)
    is_signed: bool = literal(3)

    def declaration(self) -> tuple[int, ...]:
        return op.TypeInt, self.width, int(self.is_signed)

    def applies(self, state: State) -> bool:
        return rules.allows_number(state, op.TypeInt, self.width) and self.is_new(state)


class AddTypeFloat(_AddType, number=6, attempts=3, share=0.1):
    """Declares a float type."""

    width: int = literal(2)

    def declaration(self) -> tuple[int, ...]:
        return op.TypeFloat, self.width

    def applies(self, state: State) -> bool:
        return rules.allows_number(state, op.TypeFloat, self.width) and self.is_new(state)


class _AddRepeatingType(_AddType):
    """A vector or a matrix, of which there may be only one of each shape."""

    def defect(self, state: State) -> str | None:
        if not 2 <= self.declaration()[2] <= 4:
            return "it must have 2, 3 or 4 parts"
        return None if self.is_new(state) else "the type is already declared"


class AddTypeVector(_AddRepeatingType, number=24, attempts=4, opens=_MAKES_WORK_FOR, share=0.3):
    """Declares a vector type."""

    component_type_id: int = ref(2)
    component_count: int = literal(3)

    def declaration(self) -> tuple[int, ...]:
        return op.TypeVector, self.component_type_id, self.component_count

    def applies(self, state: State) -> bool:
        return types.opcode_of(state.module, self.component_type_id) in types.SCALARS


class AddTypeMatrix(_AddRepeatingType, number=26, attempts=3, opens=_MAKES_WORK_FOR, share=0.3):
    """Declares a matrix type."""

    column_type_id: int = ref(2)
    column_count: int = literal(3)

    def declaration(self) -> tuple[int, ...]:
        return op.TypeMatrix, self.column_type_id, self.column_count

    def applies(self, state: State) -> bool:
        lane = types.lane_type(state.module, self.column_type_id)
        return lane != self.column_type_id and state.defs[lane].op == op.TypeFloat


class AddTypeArray(_AddType, number=25, attempts=3, opens=_MAKES_WORK_FOR, share=0.3):
    """Declares an array type, sized by a constant."""

    element_type_id: int = ref(2)
    size_id: int = ref(3)

    def declaration(self) -> tuple[int, ...]:
        return op.TypeArray, self.element_type_id, self.size_id

    def applies(self, state: State) -> bool:
        size = state.defs.get(self.size_id)
        return (
            _is_value_type(state, self.element_type_id)
            and not rules.is_block(state, self.element_type_id)
            and size is not None
            and size.op == op.Constant
            and state.defs[size.type].op == op.TypeInt
            and len(size.args) == 1
            and 1 <= size.args[0] < 1 << 31
        )

    def defect(self, state: State) -> str | None:
        return None if _are_plain(state, [self.element_type_id]) else in_doubt(self, state)


class AddTypeStruct(_AddType, number=27, attempts=3, opens=_MAKES_WORK_FOR, share=0.3):
    """Declares a struct type."""

    member_type_ids: Sequence[int] = ref(3, "member_type_id")

    def declaration(self) -> tuple[int, ...]:
        return op.TypeStruct, *self.member_type_ids

    def applies(self, state: State) -> bool:
        return all(
            _is_value_type(state, member)
            and not rules.is_block(state, member)
            and Decoration.BuiltIn not in types.decorations_of(state.module, member, 0)
            for member in self.member_type_ids
        )

    def defect(self, state: State) -> str | None:
        return None if _are_plain(state, self.member_type_ids) else in_doubt(self, state)


class AddTypePointer(_AddType, number=10, attempts=3, share=0.1):
    """Declares a pointer type."""

    storage_class: int = literal(2)
    base_type_id: int = ref(3)

    def declaration(self) -> tuple[int, ...]:
        return op.TypePointer, self.storage_class, self.base_type_id

    def applies(self, state: State) -> bool:
        return types.opcode_of(state.module, self.base_type_id) in TYPES

    def defect(self, state: State) -> str | None:
        found = rules.traits(state, self.base_type_id)
        is_known_class = self.storage_class in _ALWAYS_THERE or any(
            pointer.args[0] == self.storage_class for pointer in state.module.by_opcode[op.TypePointer]
        )
        may_have_layout = self.storage_class in _LAID_OUT or rules.can_hold(
            state, self.storage_class, self.base_type_id
        )
        is_sure = is_known_class and found.is_data and (may_have_layout or not found.has_layout)
        return None if is_sure else in_doubt(self, state)


class AddTypeFunction(_AddType, number=28, attempts=2, share=0.1):
    """Declares a function signature."""

    return_type_id: int = ref(2)
    argument_type_ids: Sequence[int] = ref(3, "argument_type_id")

    def declaration(self) -> tuple[int, ...]:
        return op.TypeFunction, self.return_type_id, *self.argument_type_ids

    def applies(self, state: State) -> bool:
        return all(_is_value_type(state, type_id) for type_id in self.declaration()[1:]) and self.is_new(state)

    def defect(self, state: State) -> str | None:
        if any(state.defs[argument].op == op.TypeVoid for argument in self.argument_type_ids):
            return "a parameter cannot be void"
        if len(self.argument_type_ids) > MAX_PARAMETERS:
            return f"a function has at most {MAX_PARAMETERS} parameters"
        return None
