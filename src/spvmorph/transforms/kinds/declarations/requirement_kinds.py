"""Kinds that ask more of a device. They are proposed only as far as the user allows, or the target goes."""

from __future__ import annotations

from spvmorph.ir.calls import callees_closure
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Capability, StorageClass
from spvmorph.ir.grammar.tables import CAPABILITIES
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.declarations.use_storage_buffer_class import UseStorageBufferClass, buffer_block_marks
from spvmorph.transforms.record import literal
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules

# Declaring one of these changes the meaning of nothing that the module already holds.
ADDABLE = (
    Capability.Int8, Capability.Int16, Capability.Int64, Capability.Float16, Capability.Float64,
    Capability.VariablePointersStorageBuffer, Capability.VariablePointers,
    Capability.GroupNonUniform, Capability.GroupNonUniformVote, Capability.GroupNonUniformArithmetic,
    Capability.GroupNonUniformBallot, Capability.GroupNonUniformShuffle, Capability.GroupNonUniformShuffleRelative,
    Capability.GroupNonUniformClustered,
)  # fmt: skip
_VERSIONS = (rules.SPIRV_1_3, rules.SPIRV_1_4, rules.SPIRV_1_5, rules.SPIRV_1_6)


class AddCapability(Step, number=1000, attempts=2, share=0.3):
    """Declares a capability: other widths of number, variable pointers or subgroup operations."""

    capability: int = literal(1)

    def applies(self, state: State) -> bool:
        return (
            self.capability in ADDABLE
            and not rules.has_capability(state, self.capability)
            and CAPABILITIES[self.capability][0] <= state.module.version
        )

    def apply(self, state: State) -> None:
        state.module.declare(Inst(op.Capability, 0, 0, [self.capability]))
        state.forget_answers()

    @classmethod
    def propose(cls, gen: Builder) -> None:
        require_capability(gen, gen.pick(ADDABLE))


def require_capability(gen: Builder, capability: int) -> None:
    """Make sure that the module has the capability, or end the attempt."""
    if not rules.has_capability(gen.state, capability):
        if capability not in gen.freedom.capabilities:
            raise NoSiteError
        gen.need(AddCapability(capability))


def require_integers(gen: Builder, width: int) -> None:
    """Make sure that the module can compute with integers of this width, or end the attempt."""
    if width != 32:
        require_capability(gen, rules.ARITHMETIC_CAPABILITIES[op.TypeInt, width])


class RaiseVersion(Step, number=1001, attempts=1, share=0.15):
    """Raises the module to a later version of SPIR-V, and fills its interface lists if that version asks it."""

    version: int = literal(1)

    def applies(self, state: State) -> bool:
        return self.version in _VERSIONS and self.version > state.module.version

    def defect(self, state: State) -> str | None:
        # Each version retires some forms. A variant is raised so seldom that the validator can be asked.
        return state.complaint_after(self)

    def hazard(self, state: State) -> str | None:
        if self.version == rules.SPIRV_1_6 and rules.has_capability(state, Capability.GroupNonUniform):
            return "from SPIR-V 1.6 the size of a subgroup may vary"
        return None

    def apply(self, state: State) -> None:
        module = state.module
        if module.version < rules.SPIRV_1_4 <= self.version:
            variables = [inst for inst in module.globals if inst.op == op.Variable]
            for entry in list(module.by_opcode[op.EntryPoint]):
                reached = set(callees_closure(module.function_by_id[entry.args[1]]))
                listed = entry.used_ids[1:]
                used = [
                    variable.id
                    for variable in variables
                    if variable.args[0] == StorageClass.Private
                    or any(user.block and user.block.function in reached for user in module.users[variable.id])
                ]
                name_end = len(entry.args) - len(listed)
                module.rewrite(entry, op.EntryPoint, [*entry.args[:name_end], *dict.fromkeys(listed + used)])
        module.version = self.version
        state.forget_answers()

    @classmethod
    def propose(cls, gen: Builder) -> None:
        versions = [version for version in _VERSIONS if gen.module.version < version <= gen.freedom.version]
        require_version(gen, gen.pick(versions))


def require_version(gen: Builder, version: int) -> None:
    """Make sure that the module has this version or a later one, or end the attempt."""
    if gen.module.version >= version:
        return
    # Each try costs a run of the validator, and what stood in the way once is seldom removed.
    refused = gen.state.remembered(_refusals, 0)
    if version > gen.freedom.version or version in refused:
        raise NoSiteError
    if version > rules.SPIRV_1_3 and buffer_block_marks(gen.state):
        require_version(gen, rules.SPIRV_1_3)
        gen.need(UseStorageBufferClass([], []))
    if not gen.take(RaiseVersion(version)):
        refused.add(version)
        raise NoSiteError


def _refusals(state: State, _: int) -> set[int]:
    return set()
