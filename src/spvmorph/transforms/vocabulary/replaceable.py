"""Which operands may be pointed at another value.

This is a list of what is allowed, so scopes, semantics, image offsets, cluster sizes, debug information and the
operands of instructions that we do not know all stay as they are.
"""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import ImageOperands, StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import ACCESS_CHAINS, ATOMICS, PLAIN_CHAINS, of_class
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import memory, rules
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.effects import GLSL_INTERPOLATIONS, PURE, glsl_instruction

# Any operand of these that holds data may be computed.
_ALL_FREE = (PURE - ACCESS_CHAINS) | of_class("Derivative") | {
    op.Phi, op.BranchConditional, op.Switch, op.ReturnValue, op.FunctionCall,
}  # fmt: skip
_COMPARE_EXCHANGES = (op.AtomicCompareExchange, op.AtomicCompareExchangeWeak)
# The position of the mask of image operands; before it stand the image, the coordinate and perhaps a value.
_IMAGE_MASKS = {
    op.ImageSampleImplicitLod: 2, op.ImageSampleExplicitLod: 2, op.ImageSampleProjImplicitLod: 2,
    op.ImageSampleProjExplicitLod: 2, op.ImageFetch: 2, op.ImageWrite: 3, op.ImageSampleDrefImplicitLod: 3,
    op.ImageSampleDrefExplicitLod: 3, op.ImageSampleProjDrefImplicitLod: 3, op.ImageSampleProjDrefExplicitLod: 3,
    op.ImageDrefGather: 3,
}  # fmt: skip
_COMPUTED_IMAGE_OPERANDS = ImageOperands.Bias | ImageOperands.Lod | ImageOperands.Grad | ImageOperands.Sample
_POINTER_COUNTS = {op.Load: 1, op.Store: 1, op.CopyMemory: 2, op.CopyObject: 1} | dict.fromkeys(
    [*PLAIN_CHAINS, *ATOMICS], 1
)


def _selects_member(state: State, chain: Inst, position: int) -> bool:
    for at, (outer, _) in enumerate(memory.indexed_types(state, chain), 1 if chain.op in PLAIN_CHAINS else 2):
        if at == position:
            return outer.op == op.TypeStruct
    return False


def _first_atomic_value(atomic: Inst) -> int:
    return 4 if atomic.op in _COMPARE_EXCHANGES else 3


def is_replaceable(state: State, user: Inst, position: int) -> bool:
    """What spirv-fuzz demands of an operand before it puts a synonym, or any value, there."""
    opcode = user.op
    if not position:
        return True
    if opcode in ACCESS_CHAINS:
        return not state.facts.is_irrelevant(user.args[position]) and not _selects_member(state, user, position)
    if opcode == op.FunctionCall:
        return types.opcode_of(state.module, state.defs[user.args[position]].type) != op.TypePointer
    if opcode in ATOMICS:
        return position >= _first_atomic_value(user)
    return opcode != op.ImageTexelPointer or position != 2


def is_free(state: State, user: Inst, position: int) -> bool:
    """Whether the module surely stays valid with any available value of the same type as this operand."""
    opcode, type_id = user.op, state.defs[user.args[position]].type
    if not rules.traits(state, type_id).is_data:
        is_image = opcode in _IMAGE_MASKS and not position
        return is_image or position < _POINTER_COUNTS.get(opcode, 0)
    if opcode in _ALL_FREE:
        return opcode != op.FunctionCall or position > 0
    if opcode == op.Store:
        return position == 1
    if opcode in PLAIN_CHAINS:
        return not _selects_member(state, user, position)
    if opcode in ATOMICS:
        return position >= _first_atomic_value(user)
    if mask := _IMAGE_MASKS.get(opcode):
        # Translators need a depth comparison's level of detail to be constant.
        return position < mask or (mask == 2 and not user.args[mask] & ~_COMPUTED_IMAGE_OPERANDS)
    number = glsl_instruction(state.module, user)
    return number != 0 and (number not in GLSL_INTERPOLATIONS or position > 2)


def operand_defect(step: Step, state: State, user: Inst, position: int) -> str | None:
    """The defect of a step that puts a computed value there."""
    return None if is_free(state, user, position) else in_doubt(step, state)


def operand_hazard(state: State, user: Inst, position: int) -> str | None:
    """The hazard of putting even an equal value there."""
    if user.op not in PLAIN_CHAINS or position != 1:
        return None
    base = state.defs[user.args[0]]
    if memory.is_descriptor_array(state, base):
        return "an index into an array of descriptors must stay as constant, or as marked, as it is"
    if memory.class_of(state, base) == StorageClass.Output and memory.is_arrayed_interface(state, base):
        return "an invocation must be seen to index its own output"
    return None


def takes_equal_value(state: State, user: Inst, position: int) -> bool:
    """Whether an equal value that is computed may stand there, with neither defect nor hazard."""
    return is_free(state, user, position) and not operand_hazard(state, user, position)


def agreement_hazard(state: State, value: int, stand_in: int) -> str | None:
    """The hazard of pointing all uses of a value at `stand_in`. Each use of an irrelevant id may change alone."""
    facts = state.facts
    if facts.is_irrelevant(stand_in) and not facts.is_irrelevant(value) and len(state.module.uses(value)) > 1:
        return f"the uses of %{value} must agree, but each could then be given any value"
    return None
