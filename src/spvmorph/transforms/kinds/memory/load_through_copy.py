"""An element is read from a local copy of what holds it, as front ends do for arrays passed by value."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import StorageClass
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import PLAIN_CHAINS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.constructs import Construct
from spvmorph.transforms.kinds.memory import scratch
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import memory, rules
from spvmorph.transforms.vocabulary.decorations import MEANINGFUL_DECORATIONS
from spvmorph.transforms.vocabulary.definedness import holds_defined
from spvmorph.transforms.vocabulary.effects import root_of
from spvmorph.transforms.vocabulary.emitter import Emitter, EmittingStep
from spvmorph.transforms.vocabulary.memory import OWN_MEMORY, class_of
from spvmorph.transforms.vocabulary.placement import is_reachable

_CLASSES = OWN_MEMORY | {StorageClass.Uniform, StorageClass.PushConstant, StorageClass.StorageBuffer}
_MAX_SCALARS = 64


class LoadThroughCopy(EmittingStep, number=1076, attempts=6, opens=("split_access_chain", "split_block"), share=0.4):
    """Copies the composite that the first `kept` indices of a load's chain lead to, and loads from the copy.

    The copy has no layout. It sheds one by OpCopyLogical if the version allows, unless it is `rebuilt` from parts.
    """

    load: int = ref(3)
    kept: int = literal(4)
    rebuilt: bool = literal(5)

    def applies(self, state: State) -> bool:
        load = state.defs.get(self.load)
        return load is not None and _is_open(state, load) and self.kept in _cuts(state, state.defs[load.args[0]])

    def apply(self, state: State) -> None:
        load = state.defs[self.load]
        code, chain = Emitter(state, self, load), state.defs[load.args[0]]
        held, cut = _composites(state, chain)[self.kept], 1 + self.kept
        source = scratch.chain(code, chain.args[0], held, *chain.args[1:cut]) if self.kept else chain.args[0]
        whole, bare = code.emit(op.Load, held, source), _without_layout(code, held)
        if self.rebuilt or (bare != held and state.module.version < rules.SPIRV_1_4):
            whole = _rebuilt(code, whole, held)
        elif bare != held:
            whole = code.emit(op.CopyLogical, bare, whole)
        copy = scratch.new_variable(code, StorageClass.Function, bare)
        code.emit(op.Store, 0, copy, whole)
        state.module.set_arg(load, 0, scratch.chain(code, copy, load.type, *chain.args[cut:]))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state = gen.state
        load = gen.pick_where(gen.module.by_opcode[op.Load], lambda load: _is_open(state, load))
        chain = gen.defs[load.args[0]]
        kept = gen.pick(_cuts(state, chain))
        if holds_defined(state, gen.defs[chain.args[0]], load):
            gen.take(cls([], [], load.id, kept, gen.avoids(Construct.LOGICAL_COPIES) or gen.chance(0.3)))


def _is_open(state: State, load: Inst) -> bool:
    """No other invocation writes any of the variable, so reading more of it is no race."""
    if load.op != op.Load or (chain := state.defs[load.args[0]]).op not in PLAIN_CHAINS:
        return False
    root = root_of(state.module, chain.id)
    return (
        class_of(state, chain) in _CLASSES
        and root.op in (op.Variable, op.FunctionParameter)
        and scratch.is_bare(state, load)
        and not memory.has_memory_operands(load)
        and not memory.is_shared(state, root)
        and not memory.is_descriptor_array(state, root)
        and MEANINGFUL_DECORATIONS.isdisjoint(memory.qualifiers(state, chain) | memory.any_qualifiers(state, root))
        and not any(state.facts.is_irrelevant(index) for index in chain.args[1:])
        and is_reachable(load.home)
    )


def _composites(state: State, chain: Inst) -> list[int]:
    return [outer.id for outer, _ in memory.indexed_types(state, chain)]


def _cuts(state: State, chain: Inst) -> list[int]:
    found = [rules.traits(state, composite) for composite in _composites(state, chain)]
    return [
        kept
        for kept, each in enumerate(found)
        if 0 < each.scalars <= _MAX_SCALARS and each.depth <= scratch.MAX_DEPTH and not each.has_block
    ]


def _without_layout(code: Emitter, type_id: int) -> int:
    inst = code.state.defs[type_id]
    if not rules.traits(code.state, type_id).has_layout:
        return type_id
    if inst.op == op.TypeArray:
        return code.type(inst.op, _without_layout(code, inst.args[0]), inst.args[1])
    return code.type(inst.op, *[_without_layout(code, member) for member in inst.args])


def _rebuilt(code: Emitter, value: int, type_id: int) -> int:
    """The value, put together again from its parts, less any layout."""
    parts = []
    for at in range(types.part_count(code.module, type_id)):
        part_type = types.part_type(code.module, type_id, [at])
        part = code.emit(op.CompositeExtract, part_type, value, at)
        parts.append(_rebuilt(code, part, part_type) if rules.traits(code.state, part_type).has_layout else part)
    return code.emit(op.CompositeConstruct, _without_layout(code, type_id), *parts)
