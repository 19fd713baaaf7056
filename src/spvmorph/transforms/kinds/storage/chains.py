"""Access chains, split and joined."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import memory
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.memory import OWN_MEMORY, PLAIN_CHAINS, class_of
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
        if gen.freedom.wgsl or gen.chance(0.85):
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
