"""Storage buffers in the form that SPIR-V asks for from version 1.4."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Decoration, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import ATOMICS, REMARKS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.effects import is_debug
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.memory import DERIVING, block_kind, pointee_of

_TAKE_ANY_CLASS = ATOMICS | REMARKS | {op.Load, op.Store, op.CopyMemory, op.ArrayLength}


class UseStorageBufferClass(EmittingStep, number=1093, attempts=1, needs=("raise_version",), share=0.1):
    """Turns every BufferBlock in the Uniform class into a Block in the StorageBuffer class."""

    def applies(self, state: State) -> bool:
        return state.module.version >= rules.SPIRV_1_3 and bool(buffer_block_marks(state) and _pointers(state))

    def apply(self, state: State) -> None:
        module, pointers = state.module, _pointers(state)
        code = Emitter(state, self, pointers[0])
        for pointer in pointers:
            type_args = [StorageClass.StorageBuffer, pointee_of(state, pointer)]
            if pointer.op == op.Variable:
                # A type that is there already may stand after the variable.
                own_type = Inst(op.TypePointer, 0, code.fresh_for_declaration(), type_args)
                module.rewrite(pointer, op.Variable, type_args[:1], module.declare(own_type, before=pointer).id)
            else:
                is_copy = pointer.op == op.CopyObject
                type_id = state.defs[pointer.args[0]].type if is_copy else code.type(op.TypePointer, *type_args)
                module.rewrite(pointer, pointer.op, pointer.args, type_id)
        for mark in buffer_block_marks(state):
            module.set_arg(mark, 1, Decoration.Block)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls([], []))


def buffer_block_marks(state: State) -> list[Inst]:
    return [inst for inst in state.module.by_opcode[op.Decorate] if inst.args[1] == Decoration.BufferBlock]


def _pointers(state: State) -> list[Inst]:
    """The buffers' variables, then all that derives from them; none if one goes where its type is fixed."""
    module = state.module
    found = [
        variable
        for variable in module.by_opcode[op.Variable]
        if variable.args == [StorageClass.Uniform] and block_kind(state, variable) == Decoration.BufferBlock
    ]
    for pointer in found:
        for user in dict.fromkeys(module.users.get(pointer.id, ())):
            if user.op in DERIVING:
                found.append(user)
            elif user.op not in _TAKE_ANY_CLASS and not is_debug(module, user):
                return []
    return found
