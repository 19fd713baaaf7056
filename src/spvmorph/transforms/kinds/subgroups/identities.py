"""Subgroup operations that give back their operand, whatever the subgroup's size and whoever in it is active."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import BuiltIn, Capability, Decoration, ExecutionModel, GroupOperation, Scope
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import CONSTANTS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.declarations.requirement_kinds import require_capability, require_version
from spvmorph.transforms.record import literal
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.detour import Detour, random_use
from spvmorph.transforms.vocabulary.emitter import Emitter
from spvmorph.transforms.vocabulary.sites import Use

_OPENS = ("obfuscate_constants", "integer_identity")
_SHUFFLES = {
    op.GroupNonUniformShuffle: Capability.GroupNonUniformShuffle,
    op.GroupNonUniformShuffleXor: Capability.GroupNonUniformShuffle,
    op.GroupNonUniformShuffleUp: Capability.GroupNonUniformShuffleRelative,
    op.GroupNonUniformShuffleDown: Capability.GroupNonUniformShuffleRelative,
}
# Floats have no reductions here: arithmetic may flush them, or lose the sign of a zero.
_ON_BOOLEANS = (op.GroupNonUniformLogicalAnd, op.GroupNonUniformLogicalOr, op.GroupNonUniformLogicalXor)
_ON_INTEGERS = (
    op.GroupNonUniformSMin, op.GroupNonUniformSMax, op.GroupNonUniformBitwiseAnd, op.GroupNonUniformBitwiseOr,
    op.GroupNonUniformBitwiseXor, op.GroupNonUniformIAdd, op.GroupNonUniformIMul,
)  # fmt: skip
_ON_UNSIGNED = (op.GroupNonUniformUMin, op.GroupNonUniformUMax)
# Over equal values, these hang on how many there are.
_COUNTING = (op.GroupNonUniformLogicalXor, op.GroupNonUniformBitwiseXor, op.GroupNonUniformIAdd, op.GroupNonUniformIMul)
_VOTES = (op.GroupNonUniformAll, op.GroupNonUniformAny)


def _stage(state: State) -> int | None:
    """The stage of the only entry point, if our operations are safe in it."""
    entries = state.module.by_opcode[op.EntryPoint]
    # An invocation that may be demoted cannot learn from the built-in whether it is a helper.
    if len(entries) != 1 or rules.has_capability(state, Capability.DemoteToHelperInvocation):
        return None
    return entries[0].args[0] if entries[0].args[0] in (ExecutionModel.GLCompute, ExecutionModel.Fragment) else None


def _reductions(state: State, value: Inst) -> tuple[int, ...]:
    lane = state.defs[types.lane_type(state.module, value.type)]
    if lane.op == op.TypeInt:
        return _ON_INTEGERS if lane.args[1] else _ON_INTEGERS + _ON_UNSIGNED
    return _ON_BOOLEANS if lane.op == op.TypeBool else ()


def _read_built_in(code: Emitter, built_in: int, type_id: int) -> int:
    """Its value, as `type_id` unless the module has it as another type already."""
    module = code.module
    marks = (inst for inst in module.by_opcode[op.Decorate] if inst.args[1:] == [Decoration.BuiltIn, built_in])
    variable = next((mark.args[0] for mark in marks), 0) or code.built_in(built_in, type_id)
    entry = module.by_opcode[op.EntryPoint][0]
    if entry not in module.users[variable]:
        module.rewrite(entry, op.EntryPoint, [*entry.args, variable])
    return code.emit(op.Load, types.pointee(module, types.type_of(module, variable)), variable)


def _open_to_disguise(code: Emitter, value: int) -> int:
    """A copy, whose operand later steps may replace. They leave those of a subgroup operation alone."""
    return code.emit(op.CopyObject, types.type_of(code.module, value), value)


class _SubgroupDetour(Detour):
    opcode: int = literal(4)

    @staticmethod
    def opcodes(state: State, value: Inst) -> dict[int, int]:
        """Each opcode that suits the value, and the capability that it takes."""
        raise NotImplementedError

    def operands(self, code: Emitter, value: Inst) -> list[int]:
        """Those after the scope."""
        raise NotImplementedError

    @classmethod
    def _choices(cls, state: State, value: Inst) -> dict[int, int]:
        # Other widths need a device feature that no capability stands for.
        is_basic = (
            types.lane_opcode(state.module, value.type) == op.TypeBool or types.width(state.module, value.type) == 32
        )
        is_flat = types.lane_opcode(state.module, value.type) in types.SCALARS
        return cls.opcodes(state, value) if is_basic and is_flat else {}

    def fits(self, state: State, value: Inst) -> bool:
        capability = self._choices(state, value).get(self.opcode)
        return capability is not None and rules.has_capability(state, capability) and _stage(state) is not None

    def detour(self, code: Emitter, value: Inst) -> int:
        result = code.emit(self.opcode, value.type, code.int32(Scope.Subgroup), *self.operands(code, value))
        if _stage(code.state) != ExecutionModel.Fragment:
            return result
        # Vulkan lets these operations pass over helper invocations, whose values may yet reach a derivative.
        is_helper = _read_built_in(code, BuiltIn.HelperInvocation, code.type(op.TypeBool))
        return code.emit(op.Select, value.type, code.spread(is_helper, value.type), value.id, result)

    @classmethod
    def _random_fields(cls, gen: Builder) -> tuple[list[int], list[int], Use, int]:
        state = gen.state
        may_have_them = rules.has_capability(state, Capability.GroupNonUniform) or gen.freedom.capabilities
        if not may_have_them or _stage(state) is None:
            raise NoSiteError
        use, value = random_use(gen, cls._choices)
        opcode, capability = gen.pick(list(cls._choices(state, value).items()))
        if capability in gen.freedom.capabilities:
            require_version(gen, rules.SPIRV_1_3)
        require_capability(gen, capability)
        return [], [], use, opcode

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls(*cls._random_fields(gen)))


class ShuffleFromSelf(_SubgroupDetour, number=1090, attempts=4, opens=_OPENS, share=0.15):
    """Passes an operand through a subgroup shuffle in which each invocation reads itself."""

    @staticmethod
    def opcodes(state: State, value: Inst) -> dict[int, int]:
        by_id = _stage(state) == ExecutionModel.GLCompute
        return {opcode: needed for opcode, needed in _SHUFFLES.items() if by_id or opcode != op.GroupNonUniformShuffle}

    def operands(self, code: Emitter, value: Inst) -> list[int]:
        if self.opcode != op.GroupNonUniformShuffle:
            return [value.id, _open_to_disguise(code, code.int32(0))]
        unsigned = code.type(op.TypeInt, 32, 0)
        own = _read_built_in(code, BuiltIn.SubgroupLocalInvocationId, unsigned)
        return [value.id, own if types.type_of(code.module, own) == unsigned else code.emit(op.Bitcast, unsigned, own)]


class ReduceClusterOfOne(_SubgroupDetour, number=1091, attempts=4, opens=_OPENS, share=0.15):
    """Passes an integer or boolean operand through a subgroup reduction over clusters of one invocation."""

    @staticmethod
    def opcodes(state: State, value: Inst) -> dict[int, int]:
        return dict.fromkeys(_reductions(state, value), Capability.GroupNonUniformClustered)

    def operands(self, code: Emitter, value: Inst) -> list[int]:
        return [GroupOperation.ClusteredReduce, value.id, code.int32(1)]


class AgreeOnConstant(_SubgroupDetour, number=1092, attempts=4, opens=_OPENS, share=0.15):
    """Passes a constant operand through a subgroup broadcast or vote, or a reduction or scan such as a minimum."""

    is_scan: bool = literal(5)

    @staticmethod
    def opcodes(state: State, value: Inst) -> dict[int, int]:
        if value.op not in CONSTANTS:
            return {}
        reductions = [opcode for opcode in _reductions(state, value) if opcode not in _COUNTING]
        return {
            op.GroupNonUniformBroadcastFirst: Capability.GroupNonUniformBallot,
            **dict.fromkeys(reductions, Capability.GroupNonUniformArithmetic),
            **dict.fromkeys(_VOTES * (state.defs[value.type].op == op.TypeBool), Capability.GroupNonUniformVote),
        }

    def operands(self, code: Emitter, value: Inst) -> list[int]:
        shared = _open_to_disguise(code, value.id)
        if self.opcode == op.GroupNonUniformBroadcastFirst or self.opcode in _VOTES:
            return [shared]
        return [GroupOperation.InclusiveScan if self.is_scan else GroupOperation.Reduce, shared]

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls(*cls._random_fields(gen), gen.chance()))
