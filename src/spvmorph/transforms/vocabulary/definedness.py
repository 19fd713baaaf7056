"""Which values are surely defined. An undefined one is harmless until it steers an address or a branch.

Proposers put only defined values into irrelevant places, so what comes out of those is defined too.
"""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.calls import call_sites, owner_of_parameter
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import CONSTANTS, REMARKS, SHIFTS, of_class
from spvmorph.ir.operands import UNDEFINED_LANE
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary.effects import PURE, is_debug, root_of
from spvmorph.transforms.vocabulary.memory import DERIVING, OWN_MEMORY, READ_ONLY, class_of, is_arrayed_interface
from spvmorph.transforms.vocabulary.placement import available_before, is_dead

# These give a defined result for all defined operands.
TOTAL = (PURE & of_class("Relational_and_Logical")) | {
    op.IAdd, op.ISub, op.IMul, op.SNegate, op.IAddCarry, op.ISubBorrow, op.UMulExtended, op.SMulExtended, op.Not,
    op.BitwiseAnd, op.BitwiseOr, op.BitwiseXor, op.BitReverse, op.BitCount, op.FAdd, op.FSub, op.FMul, op.FNegate,
    op.VectorTimesScalar, op.Dot, op.ConvertSToF, op.ConvertUToF, op.SConvert, op.UConvert, op.Bitcast, op.CopyObject,
    op.CompositeConstruct, op.CompositeExtract, op.CompositeInsert,
}  # fmt: skip
# Where these are undefined, so is the whole run.
_DEFINED_IF_RUN = TOTAL | CONSTANTS | {op.UDiv, op.UMod, op.SDiv}
_FILLED_BY_HOST = READ_ONLY | {StorageClass.StorageBuffer}
# The most instructions that one question looks at.
_REACH = 48


def is_defined(state: State, value: Inst) -> bool:
    """For proposers: the answer is kept, since no step of theirs undefines a value."""
    return value.op == op.Constant or state.remembered(_first_doubt, value.id) is None


def is_exact(state: State, value: Inst) -> bool:
    """For proposers: whether it is defined, and comes of no float, so that every device agrees on it."""
    return _first_doubt(state, value.id, doubts_floats=True) is None


def holds_defined(state: State, pointer: Inst, site: Inst) -> bool:
    """For proposers: whether a load before `site` would give a defined value."""
    if _is_filled_by_host(state, pointer):
        return True
    return _is_set_before(state, pointer, site) and is_defined(state, root_of(state.module, pointer.id))


def undefined_source(state: State, value: int) -> Inst | None:
    """For hazards: the OpUndef, undefined lane or load of an unset variable that the value is seen to come from."""
    doubt = _first_doubt(state, value)
    if doubt and doubt.op == op.Load:
        return doubt if may_be_unset(state, state.defs[doubt.args[0]], doubt) else None
    return doubt if doubt and doubt.op in (op.Undef, op.VectorShuffle) else None


def may_be_unset(state: State, pointer: Inst, site: Inst) -> bool:
    """For hazards: whether it points into a variable of this invocation's that is not seen to be set by `site`."""
    is_own = class_of(state, pointer) in OWN_MEMORY and root_of(state.module, pointer.id).op == op.Variable
    return is_own and not _is_set_before(state, pointer, site)


def _first_doubt(state: State, value: int, doubts_floats: bool = False) -> Inst | None:
    """Of a variable, this asks after all that is written to it."""
    defs, pending, seen = state.defs, [value], {value}
    for current in pending:
        inst = defs[current]
        sources = _sources(state, inst)
        if sources is None or (doubts_floats and types.lane_opcode(state.module, inst.type) == op.TypeFloat):
            return inst
        for source in sources:
            # An operand may be a type, as that of OpConstantSizeOfEXT is.
            if source not in seen and defs[source].op != op.Constant and defs[source].type:
                seen.add(source)
                pending.append(source)
        if len(pending) > _REACH:
            return defs[inst.type]
    return None


def _sources(state: State, inst: Inst) -> list[int] | None:
    """The ids that must be defined for this one to be; None if that would not be enough."""
    opcode, args, module = inst.op, inst.args, state.module
    if state.defs[inst.type].op == op.TypePointer:
        return _written_through(state, inst)
    if opcode in _DEFINED_IF_RUN or (opcode == op.VectorShuffle and UNDEFINED_LANE not in args):
        return inst.used_ids
    if opcode in SHIFTS:
        amount = types.constant_bits(module, args[1])
        return args[:1] if amount is not None and amount < types.width(module, inst.type) else None
    if opcode == op.Phi:
        return [args[at] for at in range(0, len(args), 2) if args[at + 1] not in state.facts.dead_blocks]
    if opcode == op.Load:
        pointer = state.defs[args[0]]
        if _is_filled_by_host(state, pointer):
            return []
        return [root_of(module, pointer.id).id] if _is_set_before(state, pointer, inst) else None
    if opcode == op.FunctionParameter:
        function = owner_of_parameter(module, inst)
        position = 1 + function.params.index(inst)
        return [call.args[position] for call in call_sites(function) if not is_dead(state, call)]
    return None


def _written_through(state: State, pointer: Inst) -> list[int] | None:
    if class_of(state, pointer) not in OWN_MEMORY:
        return None
    if pointer.id in state.facts.irrelevant_pointees:
        return []
    users = state.module.users.get(pointer.id, ())
    if len(users) > _REACH:
        return None
    sources = pointer.args[1:] if pointer.op == op.Variable else []
    for user in users:
        if user.op == op.Load or user.op in REMARKS or not user.block or user.block.id in state.facts.dead_blocks:
            continue
        if user.op in DERIVING:
            sources.append(user.id)
        elif user.op == op.Store:
            sources.append(user.args[1])
        elif user.op == op.CopyMemory:
            source = state.defs[user.args[1]]
            if source is not pointer and not _is_filled_by_host(state, source):
                if not _is_set_before(state, source, user):
                    return None
                sources.append(root_of(state.module, source.id).id)
        elif not is_debug(state.module, user):
            return None
    return sources


def _is_filled_by_host(state: State, pointer: Inst) -> bool:
    return class_of(state, pointer) in _FILLED_BY_HOST and not is_arrayed_interface(state, pointer)


def _is_set_before(state: State, pointer: Inst, site: Inst) -> bool:
    """Whether an initialiser, or a write on every path to `site`, covers the pointee."""
    root = root_of(state.module, pointer.id)
    if root.op == op.Variable and len(root.args) > 1:
        return True
    if root.op != op.Variable or root.id in state.facts.irrelevant_pointees:
        # A write to irrelevant memory may be a step that the shrinker drops.
        return False
    while True:
        for user in state.module.users.get(pointer.id, ())[:_REACH]:
            if user.op in (op.Store, op.CopyMemory) and user.args[0] == pointer.id and available_before(user, site):
                return True
        if pointer is root:
            return False
        pointer = state.defs[pointer.args[0]]
