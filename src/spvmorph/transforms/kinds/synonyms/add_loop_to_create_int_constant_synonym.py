"""A loop that arrives at a constant."""

from __future__ import annotations

from spvmorph.ir import types
from spvmorph.ir.calls import is_entry_point
from spvmorph.ir.constructs import merges_naming, nest_of
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Block, Inst
from spvmorph.ir.operands import words_number
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.kinds.control_flow.split_block import cut_before
from spvmorph.transforms.kinds.synonyms.common import USES_SYNONYMS, used_value
from spvmorph.transforms.record import fresh, ref, spare
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import rules
from spvmorph.transforms.vocabulary.constants import find_int32
from spvmorph.transforms.vocabulary.decorations import decoration_at_stake
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.edges import edge_count
from spvmorph.transforms.vocabulary.placement import is_reachable

_MAX_TURNS = 32
# Where the code may itself run many times.
_FEW_TURNS = 3


class AddLoopToCreateIntConstantSynonym(
    Step, number=78, attempts=3, opens=(*USES_SYNONYMS, "add_dead_break", "set_loop_control"), share=0.35
):
    """Reaches an integer constant by subtracting in a loop."""

    constant: int = ref(1, "constant_id")
    start: int = ref(2, "initial_val_id")
    stride: int = ref(3, "step_val_id")
    turns: int = ref(4, "num_iterations_id")
    next_block: int = ref(5, "block_after_loop_id")
    synonym: int = fresh(6, "syn_id")
    header: int = fresh(7, "loop_id")
    counter: int = fresh(8, "ctr_id")
    running: int = fresh(9, "temp_id")
    next_running: int = fresh(10, "eventual_syn_id")
    next_counter: int = fresh(11, "incremented_ctr_id")
    condition: int = fresh(12, "cond_id")
    # If 0, the header is the whole loop.
    body: int = spare(13, "additional_block_id")

    def applies(self, state: State) -> bool:
        block = state.module.blocks.get(self.next_block)
        return (
            block is not None
            and _may_follow_loop(state, block)
            and self._reaches_constant(state.module)
            and not any(map(state.facts.is_irrelevant, (self.constant, self.start, self.stride, self.turns)))
            and all([find_int32(state, 0, True), find_int32(state, 1, True), state.module.find(op.TypeBool, 0)])
            and state.are_fresh(self.fresh_ids())
        )

    def _reaches_constant(self, module: Module) -> bool:
        goals, starts, strides, turns = [
            _lanes(module, it) for it in (self.constant, self.start, self.stride, self.turns)
        ]
        if not (goals and starts and strides and len(turns) == 1):
            return False
        type_id = module.defs[self.constant].type
        modulus = 1 << types.width(module, type_id)
        return (
            types.width(module, module.defs[self.turns].type) == 32
            and 0 < turns[0] <= _MAX_TURNS
            and all(
                types.are_equal_up_to_sign(module, type_id, module.defs[it].type) for it in (self.start, self.stride)
            )
            and goals == [(start - stride * turns[0]) % modulus for start, stride in zip(starts, strides, strict=True)]
        )

    def defect(self, state: State) -> str | None:
        is_usual = is_reachable(state.module.blocks[self.next_block]) and rules.is_plain(
            state, state.defs[self.start].type
        )
        return None if is_usual else in_doubt(self, state)

    def hazard(self, state: State) -> str | None:
        return decoration_at_stake(state, [self.constant])

    def apply(self, state: State) -> None:
        module, block = state.module, state.module.blocks[self.next_block]
        (entry,), last = block.predecessors, self.body or self.header
        module.set_arg(entry.terminator, _position_of(entry.terminator, block.id), self.header)
        for loop_block in self._loop(state, entry.id):
            module.insert_block_before(block, loop_block)
        module.redirect_phis(block, entry.id, last)
        module.insert(block, 0, Inst(op.Phi, state.defs[self.start].type, self.synonym, [self.next_running, last]))
        state.facts.synonyms.add((self.constant,), (self.synonym,))

    def _loop(self, state: State, entry: int) -> list[Block]:
        zero, one, last = find_int32(state, 0, True), find_int32(state, 1, True), self.body or self.header
        counter_type, value_type = state.defs[zero].type, state.defs[self.start].type
        phis = [
            Inst(op.Phi, counter_type, self.counter, [zero, entry, self.next_counter, last]),
            Inst(op.Phi, value_type, self.running, [self.start, entry, self.next_running, last]),
        ]
        work = [
            Inst(op.ISub, value_type, self.next_running, [self.running, self.stride]),
            Inst(op.IAdd, counter_type, self.next_counter, [self.counter, one]),
            Inst(op.SLessThan, state.module.find(op.TypeBool, 0), self.condition, [self.next_counter, self.turns]),
        ]
        merge = Inst(op.LoopMerge, 0, 0, [self.next_block, last, 0])
        repeat = Inst(op.BranchConditional, 0, 0, [self.condition, self.header, self.next_block])
        if not self.body:
            return [Block(self.header, [*phis, *work, merge, repeat])]
        return [
            Block(self.header, [*phis, merge, Inst(op.Branch, 0, 0, [self.body])]),
            Block(self.body, [*work, repeat]),
        ]

    @classmethod
    def propose(cls, gen: Builder) -> None:
        module = gen.module
        constant, site = used_value(
            gen, lambda value: _lanes(module, value.id) and rules.is_plain(gen.state, value.type)
        )
        block, goals = site.home, _lanes(module, constant.id)
        loop = nest_of(block).loop
        if max(goals) >> types.width(module, constant.type) or (loop and nest_of(loop).loop and gen.chance(0.8)):
            return
        turns = 1 + gen.below(_MAX_TURNS if loop is None and is_entry_point(block.function) else _FEW_TURNS)
        if not _may_follow_loop(gen.state, block):
            block = cut_before(gen, site)
        strides = [gen.pick((1, -1, gen.below(64), gen.below(1 << 32))) for _ in goals]
        start = _declare(
            gen, constant.type, [goal + stride * turns for goal, stride in zip(goals, strides, strict=True)]
        )
        stride, turns_id = _declare(gen, constant.type, strides), gen.int32(turns, signed=True)
        gen.int32(0, signed=True)
        gen.int32(1, signed=True)
        gen.bool_type()
        new_ids = [*gen.fresh_ids(7), gen.fresh() if gen.chance() else 0]
        gen.take(cls(constant.id, start, stride, turns_id, block.id, *new_ids))


def _may_follow_loop(state: State, block: Block) -> bool:
    """Whether one edge alone leads to the block, and it is free to become a merge block."""
    is_taken = block.id in state.facts.dead_blocks or block.is_loop_header or merges_naming(block)
    return edge_count(block) == 1 and not is_taken


def _position_of(branch: Inst, label: int) -> int:
    return next(at for at in branch.refs if branch.args[at] == label)


def _lanes(module: Module, constant: int) -> list[int]:
    """The words of each lane of an integer OpConstant or a vector of them, as one number; else nothing."""
    inst = module.defs.get(constant)
    if inst is None or inst.op not in (op.Constant, op.ConstantComposite):
        return []
    lanes = [module.defs[lane] for lane in inst.args] if module.defs[inst.type].op == op.TypeVector else [inst]
    if not all(lane.op == op.Constant and module.defs[lane.type].op == op.TypeInt for lane in lanes):
        return []
    return [words_number(lane.args) for lane in lanes]


def _declare(gen: Builder, type_id: int, lanes: list[int]) -> int:
    parts = [gen.number(types.lane_type(gen.module, type_id), bits) for bits in lanes]
    return gen.composite(type_id, parts) if len(parts) > 1 else parts[0]
