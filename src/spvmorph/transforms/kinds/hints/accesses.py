"""Advice on memory accesses."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import MemoryAccess
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.rules import SPIRV_1_4
from spvmorph.transforms.vocabulary.sites import Site

_COPIES = (op.CopyMemory, op.CopyMemorySized)
_ACCESSES = (op.Load, op.Store, *_COPIES)
_ADVICE = MemoryAccess.Volatile | MemoryAccess.Nontemporal
_OTHER_CHAIN = {op.AccessChain: op.InBoundsAccessChain, op.InBoundsAccessChain: op.AccessChain}


def _mask_positions(module: Module, access: Inst) -> list[int]:
    return [start for kind, start, _ in module.operands(access) if kind == "MemoryAccess"]


def _masks(module: Module, access: Inst) -> list[int]:
    """Always two; an absent mask is 0."""
    return [*[access.args[position] for position in _mask_positions(module, access)], 0, 0][:2]


class SetMemoryOperandsMask(Step, number=19, attempts=12, final=True):
    """Turns Volatile on, or Nontemporal on or off. From SPIR-V 1.4 a copy has a second mask, for its source."""

    access: Site = ref(1, "memory_access_instruction")
    mask: int = literal(2, "memory_operands_mask")
    mask_index: int = literal(3, "memory_operands_mask_index")

    def applies(self, state: State) -> bool:
        access = self.access.find(state.module)
        if access is None or access.op not in _ACCESSES or self.mask_index >= _mask_count(state, access):
            return False
        old = _masks(state.module, access)[self.mask_index]
        return old | _ADVICE == self.mask | _ADVICE and not old & MemoryAccess.Volatile & ~self.mask

    def hazard(self, state: State) -> str | None:
        access = self.access.get(state.module)
        positions = _mask_positions(state.module, access)
        if (
            self.mask_index == len(positions) == 1
            and access.args[positions[0]] & ~self.mask & ~MemoryAccess.Nontemporal
        ):
            return "the one mask also held for the source, and the second does not repeat it"
        return None

    def apply(self, state: State) -> None:
        access = self.access.get(state.module)
        positions = _mask_positions(state.module, access)
        if self.mask_index < len(positions):
            state.module.set_arg(access, positions[self.mask_index], self.mask)
        else:
            state.module.rewrite(
                access, access.op, [*access.args, *[0] * (self.mask_index - len(positions)), self.mask]
            )

    @classmethod
    def propose(cls, gen: Builder) -> None:
        access = gen.instruction(_ACCESSES)
        index = gen.below(_mask_count(gen.state, access))
        old = _masks(gen.module, access)[index]
        mask = old ^ MemoryAccess.Nontemporal if gen.chance() else old | MemoryAccess.Volatile
        if mask != old:
            gen.take(cls(Site.of(access), mask, index))


def _mask_count(state: State, access: Inst) -> int:
    return 1 + (access.op in _COPIES and state.module.version >= SPIRV_1_4)


class ToggleAccessChainInstruction(Step, number=42, attempts=10, final=True):
    """Flips an access chain between plain and InBounds."""

    chain: Site = ref(1, "instruction_descriptor")

    def applies(self, state: State) -> bool:
        return self.chain.opcode in _OTHER_CHAIN and self.chain.find(state.module) is not None

    def apply(self, state: State) -> None:
        chain = self.chain.get(state.module)
        state.module.rewrite(chain, _OTHER_CHAIN[chain.op], chain.args)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls(Site.of(gen.instruction(_OTHER_CHAIN))))
