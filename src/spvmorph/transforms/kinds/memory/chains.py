"""Access chains, split, joined and indexed by other types."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import PLAIN_CHAINS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.kinds.declarations.requirement_kinds import require_integers
from spvmorph.transforms.kinds.memory import scratch
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import memory, rules
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.memory import OWN_MEMORY, class_of
from spvmorph.transforms.vocabulary.placement import is_reachable

_CLASSES = OWN_MEMORY | {
    StorageClass.Workgroup, StorageClass.Uniform, StorageClass.StorageBuffer, StorageClass.PushConstant,
}  # fmt: skip


def _is_open(state: State, chain_id: int) -> bool:
    """A chain with no decoration to keep, which picks no descriptor."""
    chain = state.defs.get(chain_id)
    return (
        chain is not None
        and chain.op in PLAIN_CHAINS
        and chain.id not in state.module.decorations
        and class_of(state, chain) in _CLASSES
        and not memory.is_descriptor_array(state, state.defs[chain.args[0]])
        and is_reachable(chain.home)
    )


class SplitAccessChain(EmittingStep, number=1066, attempts=6, opens=("split_block", "add_synonym", "load")):
    """Splits an access chain in two, after `kept` indices. In an invocation's own memory, either may have none."""

    chain: int = ref(3)
    kept: int = literal(4)

    def applies(self, state: State) -> bool:
        return _is_open(state, self.chain) and self.kept in _cuts(state, state.defs[self.chain])

    def apply(self, state: State) -> None:
        chain = state.defs[self.chain]
        code, cut = Emitter(state, self, chain), 1 + self.kept
        pointees = [*[outer.id for outer, _ in memory.indexed_types(state, chain)], memory.pointee_of(state, chain)]
        pointer_type = code.type(op.TypePointer, class_of(state, chain), pointees[self.kept])
        state.module.rewrite(chain, chain.op, [code.emit(chain.op, pointer_type, *chain.args[:cut]), *chain.args[cut:]])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        chains = gen.module.by_opcode[op.AccessChain]
        if gen.avoids(Construct.CHAINS_WITHOUT_INDICES) or gen.chance(0.85):
            chain = gen.pick_where(chains, lambda chain: len(chain.args) > 2)
            gen.take(cls([], [], chain.id, gen.pick(range(1, len(chain.args) - 1))))
        else:
            chain = gen.pick(chains)
            gen.take(cls([], [], chain.id, gen.pick(_cuts(gen.state, chain))))


def _cuts(state: State, chain: Inst) -> range:
    return range(len(chain.args)) if class_of(state, chain) in OWN_MEMORY else range(1, len(chain.args) - 1)


class JoinAccessChains(Step, number=1067, attempts=4, needs=("split_access_chain",), share=0.3):
    """Makes an access chain whose base is another start from that one's base."""

    chain: int = ref(1)

    def applies(self, state: State) -> bool:
        return _is_open(state, self.chain) and _is_open(state, state.defs[self.chain].args[0])

    def apply(self, state: State) -> None:
        outer = state.defs[self.chain]
        inner = state.defs[outer.args[0]]
        state.module.rewrite(outer, outer.op if outer.op == inner.op else op.AccessChain, inner.args + outer.args[1:])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        chains = gen.module.by_opcode[op.AccessChain]
        gen.take(cls(gen.pick_where(chains, lambda chain: gen.defs[chain.args[0]].op in PLAIN_CHAINS).id))


class RetypeIndex(EmittingStep, number=1075, attempts=6, opens=("split_access_chain", "gather_variables"), share=0.4):
    """Gives an index into an array, matrix or vector another integer type. A zero may become OpConstantNull."""

    chain: int = ref(3)
    position: int = literal(4)
    width: int = literal(5)
    is_signed: bool = literal(6)
    zero_as_null: bool = literal(7)

    def applies(self, state: State) -> bool:
        if not _is_open(state, self.chain) or self.position not in _element_positions(state, state.defs[self.chain]):
            return False
        index = state.defs[state.defs[self.chain].args[self.position]]
        if not rules.allows_number(state, op.TypeInt, self.width) or not scratch.is_bare(state, index):
            return False
        known = types.constant_bits(state.module, index.id)
        # Indices are signed, whatever their type says.
        return self.width > types.width(state.module, index.type) if known is None else known < 1 << self.width - 1

    def apply(self, state: State) -> None:
        chain = state.defs[self.chain]
        code, index = Emitter(state, self, chain), chain.args[self.position]
        index_type = code.type(op.TypeInt, self.width, int(self.is_signed))
        known = types.constant_bits(state.module, index)
        if known is None:
            index = code.emit(op.SConvert, index_type, index)
        elif known == 0 and self.zero_as_null:
            index = code.null(index_type)
        else:
            index = code.numbers(index_type, [known])
        state.module.set_arg(chain, self.position, index)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        chain = gen.instruction(op.AccessChain)
        position = gen.pick(_element_positions(gen.state, chain))
        width = 32 if gen.avoids(Construct.NARROW_OR_WIDE_INDICES) else gen.pick((8, 16, 32, 32, 64, 64))
        require_integers(gen, width)
        gen.take(cls([], [], chain.id, position, width, gen.chance(), gen.chance()))


def _element_positions(state: State, chain: Inst) -> list[int]:
    return [at for at, (outer, _) in enumerate(memory.indexed_types(state, chain), 1) if outer.op != op.TypeStruct]
