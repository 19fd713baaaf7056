"""Why a function that spirv-fuzz would call live-safe is not safe to call from anywhere, with any arguments."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import glsl, op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.operands import UNDEFINED_LANE, opcode_name
from spvmorph.transforms.donation.domains import PARTIAL, Domains
from spvmorph.transforms.donation.draft import Draft
from spvmorph.transforms.donation.limits import Limits
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import effects, passing
from spvmorph.transforms.vocabulary.memory import OWN_MEMORY

# OpKill becomes a return.
_CONTAINED = passing.ORDINARY - {op.Undef} | {op.Function, op.FunctionParameter, op.Label, op.FunctionEnd, op.Kill}


def danger_of(state: State, draft: Draft, limits: Limits, also_used: list[int]) -> str | None:
    """`also_used` are the ids that the limits bring in."""
    if limits.has_gap:
        return "a loop or an index is left without a limit"
    for bound in filter(state.facts.is_irrelevant, limits.bounds):
        return f"a loop or an index is limited by %{bound}, which later steps may change"
    for value in [*draft.outside_ids(), *filter(state.defs.__contains__, also_used)]:
        if danger := _danger_outside(state, state.defs[value]):
            return danger
    domains = Domains(state, draft.defs)
    for inst in draft.insts:
        if inst.op not in _CONTAINED and not is_harmless_extension(state, inst):
            return f"{opcode_name(inst.op)} is not safe to execute just anywhere"
        if inst.op in PARTIAL and domains.unmet(inst):
            return f"{opcode_name(inst.op)} at %{inst.id} is undefined for some operands"
        if inst.op == op.Variable and len(inst.args) < 2:
            return f"%{inst.id} has no initial value"
        if inst.op == op.VectorShuffle and UNDEFINED_LANE in inst.args[2:]:
            return f"%{inst.id} has an undefined lane"
        if inst.op == op.FunctionParameter and _points_to_shared_memory(state, inst):
            return f"other invocations may see what %{inst.id} points to"
    return None


def is_harmless_extension(state: State, inst: Inst) -> bool:
    """No guard can keep a matrix from being singular."""
    number = effects.glsl_instruction(state.module, inst)
    return number not in (0, glsl.MatrixInverse) and effects.is_pure(state.module, inst)


def _points_to_shared_memory(state: State, pointer: Inst) -> bool:
    return types.storage_class(state.module, pointer.type) not in (None, *OWN_MEMORY)


def _danger_outside(state: State, inst: Inst) -> str | None:
    if inst.op == op.Undef:
        return f"%{inst.id} is undefined"
    if inst.op == op.Variable:
        if inst.args[0] != StorageClass.Private or len(inst.args) < 2:
            return f"%{inst.id} is not a Private variable with an initial value"
        if inst.id not in state.facts.irrelevant_pointees:
            return f"the value of %{inst.id} matters"
    if inst.id in state.facts.fragments:
        return f"%{inst.id} was outlined from live-safe code, and trusts its arguments"
    return None
