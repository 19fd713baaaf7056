"""What may go wrong when code runs where it did not, or for fewer invocations at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import ACCESS_CHAINS, DYNAMIC_LANES
from spvmorph.ir.operands import opcode_name
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary.effects import CONVERGENT, INTEGER_DIVISIONS, functions_executing

_SIGNED_DIVISIONS = frozenset({op.SDiv, op.SRem, op.SMod})
_TO_INTEGER = frozenset({op.ConvertFToU, op.ConvertFToS})
# What each may do that is undefined behaviour.
_FAULTS = (
    dict.fromkeys(INTEGER_DIVISIONS, "divide by zero or overflow")
    | dict.fromkeys(DYNAMIC_LANES | ACCESS_CHAINS, "index out of range")
    | dict.fromkeys(_TO_INTEGER, "convert a float that is out of range")
)


def speculation_hazard(state: State, insts: Iterable[Inst]) -> str | None:
    """The hazard of running these for any operands, even if their results go unused."""
    for inst in insts:
        if inst.op in _FAULTS and not _is_always_defined(state, inst):
            return f"%{inst.id} would run where it did not, and may {_FAULTS[inst.op]}"
    return None


def _is_always_defined(state: State, inst: Inst) -> bool:
    module = state.module
    if inst.op in _TO_INTEGER:
        return False
    if inst.op in INTEGER_DIVISIONS:
        divisor = state.defs[inst.args[1]]
        lanes = types.constant_lanes(divisor)
        minus_one = (1 << types.width(module, divisor.type)) - 1 if inst.op in _SIGNED_DIVISIONS else 0
        is_firm = not state.facts.is_irrelevant(divisor.id)
        return is_firm and all(_firm_bits(state, lane) not in (None, 0, minus_one) for lane in lanes)
    outer, indices = types.type_of(module, inst.args[0]), inst.args[-1:]
    if inst.op in ACCESS_CHAINS:
        outer, indices = types.pointee(module, outer), inst.args[1:]
    known = [bits for index in indices if (bits := _firm_bits(state, index)) is not None]
    is_offset = inst.op in (op.PtrAccessChain, op.InBoundsPtrAccessChain)
    return not is_offset and len(known) == len(indices) and types.part_type(module, outer, known) != 0


def _firm_bits(state: State, value: int) -> int | None:
    return None if value in state.facts.irrelevant_ids else types.constant_bits(state.module, value)


def divergence_hazard(state: State, insts: Sequence[Inst]) -> str | None:
    """The hazard of putting these under a branch that invocations may take differently."""
    calls = [inst for inst in insts if inst.op == op.FunctionCall]
    convergent = functions_executing(state.module, CONVERGENT) if calls else ()
    for inst in insts:
        if inst.op in CONVERGENT:
            return f"invocations may part before an {opcode_name(inst.op)}, which they must reach together"
    for call in calls:
        if state.module.function_by_id[call.args[0]] in convergent:
            return f"invocations may part before the call %{call.id}, which they must reach together"
    return None
