"""Peeling, unrolling and rotation."""

from __future__ import annotations

from typing import NamedTuple

from spvmorph.ir.calls import called_size
from spvmorph.ir.constructs import continue_target, foreign_merges, merge_block, nest_of
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import LoopControl
from spvmorph.ir.nodes import Block, Inst
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import literal, ref
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary import pieces
from spvmorph.transforms.vocabulary.edges import add_phi_inputs, phi_inputs
from spvmorph.transforms.vocabulary.editor import Editor, FlowStep
from spvmorph.transforms.vocabulary.joining import all_joinable, escaping_values
from spvmorph.transforms.vocabulary.placement import is_reachable
from spvmorph.transforms.vocabulary.speculation import divergence_hazard

# The most instructions that one step copies, those of called functions among them, since drivers inline all.
_MAX_COPIED = 200
_MAX_PEELED_TURNS = 3
_OPENS = ("nest_exit", "grow_continue_construct", "merge_blocks", "obfuscate_constants")
_NEEDS = ("wrap_in_loop",)


class Loop(NamedTuple):
    header: Block
    latch: Block
    # In layout order.
    blocks: list[Block]
    escaping: list[Inst]


def _find_loop(state: State, label: int) -> Loop | None:
    """A loop that can turn and end, with nothing in it that invocations must reach together."""
    header = pieces.live_block(state, label)
    if header is None or not header.is_loop_header or nest_of(header).depth >= pieces.MAX_DEPTH:
        return None
    merge = merge_block(header)
    piece = pieces.enclosed(header, [merge])
    if piece is None or not is_reachable(merge) or len(foreign_merges(merge)) != 1:
        return None
    latches = [source for source in header.predecessors if source in piece.blocks]
    if len(latches) != 1 or not is_reachable(latches[0]) or not piece.blocks.keys() >= set(pieces.entries(merge)):
        return None
    latch = latches[0]
    if (latch.merge and latch is not header) or len(latch.successors) != len(latch.terminator.refs[-2:]):
        return None
    escaping = escaping_values(state, piece.blocks)
    if escaping is None or not all_joinable(state, [*header.phis, *merge.phis]):
        return None
    if divergence_hazard(state, piece.insts):
        return None
    return Loop(header, latch, [block for block in header.function.blocks if block in piece.blocks], escaping)


def _is_small(blocks: list[Block]) -> bool:
    insts = [inst for block in blocks for inst in block.insts]
    return len(insts) + called_size(insts, _MAX_COPIED) <= _MAX_COPIED


def _isolate(code: Editor, loop: Loop) -> tuple[Block, Block]:
    """Give the loop a block of its own on each side; all that leaves it then passes a phi in the second.

    What was known of its turns goes: promises of their number, and equalities that held within one of them.
    """
    header, merge = loop.header, loop.header.insts[-2]
    before, after = code.precede(header), code.precede(merge_block(header))
    code.close(loop.escaping, set(loop.blocks), after)
    hints = merge.args[2] & (LoopControl.Unroll | LoopControl.DontUnroll)
    code.module.rewrite(merge, op.LoopMerge, [*merge.args[:2], hints])
    for block in loop.blocks:
        for inst in block.insts:
            if inst.id:
                code.state.facts.synonyms.forget(inst.id)
    return before, after


def _join_after(code: Editor, after: Block) -> tuple[Block, dict[Inst, Inst]]:
    """A block to follow `after`, where a way round the loop can join, and each phi there with the one that it takes."""
    join = code.on_edge(after, after.successors[0])
    code.close(after.phis, [after], join)
    return join, {phi: code.state.defs[phi.args[0]] for phi in join.phis}


class PeelLoop(FlowStep[Loop], number=1039, attempts=1, opens=_OPENS, needs=_NEEDS):
    """Runs a loop's first turns in a copy of it, and the loop itself only if there are more."""

    header: int = ref(3)
    turns: int = literal(4)

    def plan(self, state: State) -> Loop | None:
        loop = _find_loop(state, self.header) if 0 < self.turns <= _MAX_PEELED_TURNS else None
        return loop if loop and _is_small(loop.blocks) else None

    def apply(self, state: State) -> None:
        loop = self.planned(state)
        header, module = loop.header, state.module
        code = Editor(state, self, header.terminator)
        before, after = _isolate(code, loop)
        join, joined = _join_after(code, after)
        new_ids = code.clone([*loop.blocks, after], before)
        copy, latch, between = (module.blocks[new_ids[block.id]] for block in (header, loop.latch, after))
        code.retarget(before, header, copy)
        unfinished = self._cut_short(code, before, copy, latch, between)

        def resumed(type_id: int, value: int, otherwise: int) -> int:
            return code.phi(between, type_id, dict.fromkeys(between.predecessors, otherwise) | {latch: value}).id

        for phi in header.phis:
            carried = phi_inputs(phi)[loop.latch]
            start = resumed(phi.type, new_ids.get(carried, carried), code.null(phi.type))
            code.set_inputs(phi, {between: start, loop.latch: carried})
        code.fork(between, resumed(code.type(op.TypeBool), unfinished, code.boolean(False)), header, join)
        code.head_selection(between, join)
        add_phi_inputs(module, join, between.id, [new_ids[source.id] for source in joined.values()])

    def _cut_short(self, code: Editor, before: Block, header: Block, latch: Block, merge: Block) -> int:
        """End the copy after its turns. Gives the condition on which it would have gone round again."""
        branch, boolean = latch.terminator, code.type(op.TypeBool)
        if self.turns == 1:
            again = code.boolean(False)
        else:
            again = code.compare(op.SLessThan, code.counter(header, before, latch)[1], self.turns)
        if branch.op == op.Branch:
            unfinished = code.boolean(True)
            code.feed_phis(merge, latch)
        else:
            condition = branch.args[0]
            code.at(latch)
            unfinished = condition if branch.args[1] == header.id else code.emit(op.LogicalNot, boolean, condition)
            again = code.emit(op.LogicalAnd, boolean, unfinished, again)
        code.fork(latch, again, header, merge)
        return unfinished

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls([], [], gen.instruction(op.LoopMerge).home.id, gen.pick((1, 1, 2, _MAX_PEELED_TURNS))))


class UnrollLoop(FlowStep[Loop], number=1040, attempts=1, opens=_OPENS, needs=_NEEDS):
    """Makes one turn of a loop do the work of two, each with its own exits."""

    header: int = ref(3)

    def plan(self, state: State) -> Loop | None:
        loop = _find_loop(state, self.header)
        if loop is None or not _is_small(loop.blocks):
            return None
        header, continuing = loop.header, continue_target(loop.header)
        if continuing is header:
            return loop if loop.latch is header else None
        # The first copy's continue target becomes an ordinary block, so the body must simply run into it.
        source, *others = pieces.entries(continuing)
        is_outermost = source is header or (nest_of(source).construct is header and not source.merge)
        runs_into_it = is_outermost and set(source.successors) <= {continuing, merge_block(header)}
        return loop if runs_into_it and not others and len(foreign_merges(continuing)) == 1 else None

    def apply(self, state: State) -> None:
        loop = self.planned(state)
        header, latch, module = loop.header, loop.latch, state.module
        code = Editor(state, self, header.terminator)
        before, after = _isolate(code, loop)
        new_ids = code.clone(loop.blocks, latch)
        copy, last = module.blocks[new_ids[header.id]], module.blocks[new_ids[latch.id]]
        module.remove(copy.insts[-2])
        for phi, twin in zip(header.phis, copy.phis, strict=True):
            inputs = phi_inputs(phi)
            code.set_inputs(twin, {latch: inputs[latch]})
            code.set_inputs(phi, {before: inputs[before], last: new_ids.get(inputs[latch], inputs[latch])})
        for phi in after.phis:
            module.rewrite(phi, op.Phi, phi.args + phi.renamed(new_ids).args)
        code.retarget(last, copy, header)
        code.retarget(latch, header, copy)
        module.set_arg(header.insts[-2], 1, new_ids[continue_target(header).id])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls([], [], gen.instruction(op.LoopMerge).home.id))


class Rotation(NamedTuple):
    loop: Loop
    # The straight run of blocks from the header to the branch that may end the loop.
    test: list[Block]
    escaping: list[Inst]


class RotateLoop(FlowStep[Rotation], number=1041, attempts=2, opens=_OPENS, needs=_NEEDS):
    """Turns `while (test) body` into `if (test) do body while (test)`."""

    header: int = ref(3)

    def plan(self, state: State) -> Rotation | None:
        loop = _find_loop(state, self.header)
        if loop is None or loop.latch.terminator.op != op.Branch or continue_target(loop.header) is loop.header:
            return None
        test = [loop.header]
        while test[-1].terminator.op == op.Branch:
            block = test[-1].successors[0]
            if block.merge or foreign_merges(block) or len(block.predecessors) != 1:
                return None
            test.append(block)
        targets, escaping = test[-1].successors, escaping_values(state, test)
        if len(targets) != 2 or merge_block(loop.header) not in targets or escaping is None:
            return None
        return Rotation(loop, test, escaping) if _is_small(test) else None

    def apply(self, state: State) -> None:
        loop, test, _ = self.planned(state)
        header, latch, last, module = loop.header, loop.latch, test[-1], state.module
        code = Editor(state, self, header.terminator)
        before, after = _isolate(code, loop)
        join, joined = _join_after(code, after)
        body = next(target for target in last.successors if target is not after)
        _, continuing, hints = header.insts[-2].args
        module.remove(header.insts[-2])

        new_ids = code.clone(test, before)
        first_guard, guard = module.blocks[new_ids[header.id]], module.blocks[new_ids[last.id]]
        for phi, twin in zip(header.phis, first_guard.phis, strict=True):
            code.set_inputs(twin, {before: phi_inputs(phi)[before]})
            code.set_inputs(phi, {latch: phi_inputs(phi)[latch]})
        skipping = [phi_inputs(source)[last] for source in joined.values()]
        add_phi_inputs(module, join, guard.id, [new_ids.get(value, value) for value in skipping])
        code.retarget(before, header, first_guard)

        top = code.block_after(guard)
        code.jump(top, body)
        code.head_loop(top, after, module.blocks[continuing], hints)
        module.redirect_phis(body, last.id, top.id)
        for source in (guard, last):
            code.retarget(source, body, top)
        code.retarget(guard, after, join)
        code.head_selection(guard, join)
        for value in [inst for block in test for inst in block.insts if inst.id]:
            code.carry(value, top, {guard: new_ids[value.id], last: value.id}, lambda place: place not in test)
        for block in reversed([*test, after]):
            module.move_block_after(latch, block)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls([], [], gen.instruction(op.LoopMerge).home.id))
