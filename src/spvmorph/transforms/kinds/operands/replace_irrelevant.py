"""Changing operands whose values do not matter."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Inst
from spvmorph.ir.opcodes import ACCESS_CHAINS, CONSTANTS
from spvmorph.ir.operands import opcode_name
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.operands.choices import Operand, use_of_any
from spvmorph.transforms.record import ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.definedness import TOTAL, is_defined, undefined_source
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.effects import CONVERGENT, functions_executing
from spvmorph.transforms.vocabulary.placement import available_at_use, available_before, before_use, is_dead
from spvmorph.transforms.vocabulary.replaceable import is_replaceable, operand_defect
from spvmorph.transforms.vocabulary.sites import Use

# No value of their operands makes these undefined.
_TAKE_ANY_VALUE = TOTAL | {
    op.Store, op.Variable, op.Phi, op.FunctionCall, op.ReturnValue, op.BranchConditional, op.VectorShuffle,
}  # fmt: skip


class ReplaceIrrelevantId(Step, number=72, attempts=14, needs=("mutate_pointer",)):
    """Points a use of an irrelevant id at any available value of its type."""

    use: Use = ref(1, "id_use_descriptor")
    replacement_id: int = ref(2)

    def applies(self, state: State) -> bool:
        user, new = self.use.find(state.module), state.defs.get(self.replacement_id)
        if user is None or new is None or not state.facts.is_irrelevant(self.use.value):
            return False
        return (
            new.type == state.defs[self.use.value].type
            and new.op != op.Function
            and (user.op != op.Variable or new.op in CONSTANTS)
            and is_replaceable(state, user, self.use.position)
            and available_at_use(new, user, self.use.position)
        )

    def defect(self, state: State) -> str | None:
        user = self.use.user.get(state.module)
        if state.defs[self.replacement_id].op == op.SampledImage:
            return in_doubt(self, state)
        return None if user.op == op.Variable else operand_defect(self, state, user, self.use.position)

    def hazard(self, state: State) -> str | None:
        module, new = state.module, state.defs[self.replacement_id]
        user = self.use.user.get(module)
        if _never_used(state, user, self.use.position):
            return None
        if user.op not in _TAKE_ANY_VALUE:
            return f"not every value is a safe operand of {opcode_name(user.op)}"
        if any(later.op in ACCESS_CHAINS for later in module.users.get(user.id, ())):
            return f"%{user.id} is an index, and may go out of bounds"
        if source := undefined_source(state, new.id):
            return f"%{source.id} may be undefined, and a branch may hang on an irrelevant value"
        may_vary = user.op == op.BranchConditional and new.op not in CONSTANTS
        if may_vary and user.home.function in functions_executing(module, CONVERGENT):
            return "invocations may now part ways before a barrier, a derivative or a subgroup operation"
        return None

    def apply(self, state: State) -> None:
        state.module.set_arg(self.use.user.get(state.module), self.use.position, self.replacement_id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        state, facts = gen.state, gen.facts
        if facts.dead_blocks and (gen.chance(0.4) or not facts.irrelevant_ids):
            user, position = _use_of_dead_value(gen)
        else:
            user, position = use_of_any(gen, [*map(gen.defs.__getitem__, facts.irrelevant_ids)])
        old = gen.defs[user.args[position]]
        if user.op not in _TAKE_ANY_VALUE or not rules.is_plain(state, old.type):
            return
        unused = _never_used(state, user, position)
        site = before_use(user, position)
        new = gen.value_of_type(site, old.type, lambda inst: inst is not old and (unused or is_defined(state, inst)))
        gen.take(cls(Use.of(user, position), new.id))


def _never_used(state: State, user: Inst, position: int) -> bool:
    """Whether the operand is read only in dead code. What a dead block computes can be read nowhere else."""
    source = state.defs[user.args[position]].block
    dead = state.facts.dead_blocks
    return is_dead(state, before_use(user, position)) or (source is not None and source.id in dead)


def _use_of_dead_value(gen: Builder) -> Operand:
    dead, blocks = list(gen.facts.dead_blocks), gen.module.blocks
    block = blocks[gen.pick_where(dead, lambda label: len(blocks[label].insts) > 1)]
    return use_of_any(gen, [inst for inst in block.insts[:32] if inst.id and gen.facts.is_irrelevant(inst.id)])


class ReplaceOpphiIdFromDeadPredecessor(Step, number=73, attempts=6, needs=("add_dead_block", "add_opphi_synonym")):
    """Changes the value that a phi takes from a dead block."""

    opphi_id: int = ref(1)
    pred_label_id: int = ref(2)
    replacement_id: int = ref(3)

    def applies(self, state: State) -> bool:
        phi, new = state.defs.get(self.opphi_id), state.defs.get(self.replacement_id)
        if phi is None or new is None or phi.op != op.Phi or new.type != phi.type:
            return False
        return (
            self.pred_label_id in state.facts.dead_blocks
            and self.pred_label_id in phi.args[1::2]
            and available_before(new, state.module.blocks[self.pred_label_id].terminator)
        )

    def defect(self, state: State) -> str | None:
        new = state.defs[self.replacement_id]
        return None if new.op != op.Function and rules.traits(state, new.type).is_data else in_doubt(self, state)

    def apply(self, state: State) -> None:
        phi = state.defs[self.opphi_id]
        state.module.set_arg(phi, 2 * phi.args[1::2].index(self.pred_label_id), self.replacement_id)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        dead = gen.facts.dead_blocks.keys()
        phi = gen.pick_where(
            gen.module.by_opcode[op.Phi] if dead else (), lambda it: not dead.isdisjoint(it.args[1::2])
        )
        position = gen.pick([at for at in range(0, len(phi.args), 2) if phi.args[at + 1] in dead])
        new = gen.value_of_type(before_use(phi, position), phi.type, lambda inst: inst.id != phi.args[position])
        gen.take(cls(phi.id, phi.args[position + 1], new.id))
