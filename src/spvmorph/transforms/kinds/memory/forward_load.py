"""A load gives way to the value that memory is known to hold."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst
from spvmorph.ir.opcodes import BRANCHES, MERGES
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.memory import scratch
from spvmorph.transforms.record import fresh, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import memory
from spvmorph.transforms.vocabulary.effects import is_pure, root_of
from spvmorph.transforms.vocabulary.placement import is_reachable

_HARMLESS = BRANCHES | MERGES | {op.Phi, op.Load, op.Variable}
# How far back one search goes, and how many ways it may fork.
_MAX_BLOCKS, _MAX_PREDECESSORS = 6, 4


class ForwardLoad(Step, number=1070, attempts=10, opens=("phi_to_variable", "propagate_instruction_up")):
    """Replaces a load by the value last stored or loaded there, with a phi if that hangs on the path taken."""

    load: int = ref(1)
    phi_id: int = fresh(2)

    def applies(self, state: State) -> bool:
        load = state.defs.get(self.load)
        return load is not None and _is_open(state, load) and _known(state, load) is not None

    def apply(self, state: State) -> None:
        load = state.defs[self.load]
        known = _known(state, load)
        assert known is not None
        if isinstance(known, tuple):
            state.module.insert(known[0], 0, Inst(op.Phi, load.type, self.phi_id, known[1]))
        state.module.rewrite(load, op.CopyObject, [self.phi_id if isinstance(known, tuple) else known.id])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls(gen.instruction(op.Load).id, gen.fresh()))


def _is_open(state: State, load: Inst) -> bool:
    if load.op != op.Load or memory.has_memory_operands(load) or not scratch.is_bare(state, load):
        return False
    root = root_of(state.module, load.args[0])
    return (
        root.op == op.Variable
        and root.args[0] in memory.OWN_MEMORY
        and root.id not in state.facts.irrelevant_pointees
        and not memory.any_qualifiers(state, state.defs[load.args[0]])
        and is_reachable(load.home)
    )


def _known(state: State, load: Inst) -> Inst | tuple[Block, list[int]] | None:
    """The value, or a block and the operands of a phi there that would give it."""
    pointer = state.defs[load.args[0]]
    found = _look_back(state, pointer, load.home, load.home.insts.index(load))
    if not isinstance(found, Block):
        return found
    predecessors, operands = sorted(found.predecessors, key=lambda block: block.id), []
    for predecessor in predecessors[:_MAX_PREDECESSORS]:
        incoming = is_reachable(predecessor) and _look_back(state, pointer, predecessor, len(predecessor.insts))
        if not isinstance(incoming, Inst):
            return None
        operands += [incoming.id, predecessor.id]
    return (found, operands) if 0 < len(predecessors) <= _MAX_PREDECESSORS else None


def _look_back(state: State, pointer: Inst, block: Block, end: int) -> Inst | Block | None:
    """What the pointee holds there; or the block where paths meet, if nothing since has touched it."""
    module = state.module
    root = root_of(module, pointer.id)
    for _ in range(_MAX_BLOCKS):
        for inst in reversed(block.insts[:end]):
            if inst is pointer:
                # Before this, the same id led somewhere else, or nowhere.
                return None
            if inst.op in (op.Load, op.Store) and inst.args[0] == pointer.id:
                value = inst if inst.op == op.Load else state.defs[inst.args[1]]
                return value if scratch.is_bare(state, value) else None
            if inst.op in (op.Store, op.CopyMemory):
                written = root_of(module, inst.args[0])
                if written is root or written.op != op.Variable:
                    return None
            elif inst.op not in _HARMLESS and not is_pure(module, inst):
                return None
        predecessors = block.predecessors
        if len(predecessors) != 1:
            return block
        block, end = predecessors[0], len(predecessors[0].insts)
    return None
