"""Cuts in control flow: constructs, branches and blocks."""

from __future__ import annotations

from spvmorph.ir.constructs import leaves_early, merges_naming, nest_of, usual_exit
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Inst
from spvmorph.shrink.edits.draft import Cut, Draft, Sites


def _blocks(draft: Draft) -> list[Block]:
    return [block for function in draft.module.functions for block in function.blocks]


def _headers(draft: Draft) -> list[Block]:
    """Outermost first, since those take the most with them."""
    return sorted([block for block in _blocks(draft)[::-1] if block.merge], key=lambda block: nest_of(block).depth)


def _constructs(draft: Draft) -> Sites:
    return ((header.insts[-2], 0) for header in _headers(draft))


def _skip_construct(draft: Draft, merge: Inst, _: int) -> None:
    draft.end_with(merge.home, op.Branch, merge.args[:1])


def _wrappers(draft: Draft) -> Sites:
    for header in _headers(draft):
        merge = header.insts[-2]
        if merge.op == op.LoopMerge:
            yield merge, 0
        else:
            yield from ((merge, arm) for arm in header.successor_ids if arm != merge.args[0])


def _unwrap(draft: Draft, merge: Inst, arm: int) -> None:
    """Keep one arm of a selection, or one turn of a loop, and drop the construct around it."""
    draft.settle()
    if not draft.contains(merge) or (arm and arm not in merge.home.successor_ids):
        return
    header, ends = merge.home, merge.used_ids
    inside = [block for block in header.function.blocks if nest_of(block).construct is header]
    for block in inside if arm else [header, *inside]:
        targets = [ends[0] if label == header.id else label for label in block.successor_ids]
        is_exit = block is header or (not block.merge and any(label in ends for label in targets))
        if is_exit:
            # An early exit has no construct left to leave, so it is never taken.
            onward = max(targets, key=lambda label: (label not in ends, label != ends[0]))
            draft.end_with(block, op.Branch, [onward])
    if arm:
        draft.end_with(header, op.Branch, [arm])


def _selections(draft: Draft) -> Sites:
    return ((merge, 0) for merge, _ in _constructs(draft) if merge.op == op.SelectionMerge)


def _keep_only_condition(draft: Draft, merge: Inst, _: int) -> None:
    """A branch with one target needs no construct, and still keeps its condition alive."""
    block = merge.home
    if block.terminator.op == op.BranchConditional:
        arms = block.successor_ids
        target = arms[0] if len(arms) == 1 else merge.args[0]
        draft.end_with(block, op.BranchConditional, [block.terminator.args[0], target, target])


def _forks(draft: Draft) -> Sites:
    for block in _blocks(draft)[::-1]:
        last = block.terminator
        if last.op == op.Switch or (last.op == op.BranchConditional and (block.is_loop_header or not block.merge)):
            yield from ((last, label) for label in block.successor_ids)


def _narrow_fork(draft: Draft, last: Inst, label: int) -> None:
    """Drop a switch's cases for the label, or make a break, continue or loop test always go to it."""
    block = last.home
    if label not in block.successor_ids:
        return
    if last.op == op.BranchConditional:
        draft.end_with(block, op.Branch, [label], keep_merge=True)
    elif last.op == op.Switch and block.merge:
        args = last.args
        cases = [args[start + 1 : end + 1] for start, end in zip(last.refs[1:], last.refs[2:], strict=False)]
        default = block.merge.args[0] if args[1] == label else args[1]
        kept = [word for case in cases if case[-1] != label for word in case]
        draft.end_with(block, op.Switch, [args[0], default, *kept], keep_merge=True)


def _early_exits(draft: Draft) -> Sites:
    return ((block.terminator, 0) for block in _blocks(draft)[::-1] if leaves_early(block))


def _go_to_merge(draft: Draft, last: Inst, _: int) -> None:
    """Let a break, continue or return fall out of its construct instead."""
    draft.settle()
    if draft.contains(last) and leaves_early(block := last.home):
        draft.end_with(block, op.Branch, [usual_exit(block)])


def _seams(draft: Draft) -> Sites:
    for block in _blocks(draft)[::-1]:
        sources = block.predecessors
        if (len(sources) == 1 and sources[0].terminator.op == op.Branch) or _only_passes_on(block):
            yield block.label, 0


def _only_passes_on(block: Block) -> bool:
    is_entry = block is block.function.blocks[0]
    return block.insts[0].op == op.Branch and not is_entry and not merges_naming(block)


def _drop_seam(draft: Draft, label: Inst, _: int) -> None:
    """Join a block to its only predecessor, or lead branches past it if it is empty."""
    draft.settle()
    if not draft.contains(label):
        return
    module, block = draft.module, label.home
    sources = block.predecessors
    if len(sources) == 1 and sources[0].terminator.op == op.Branch and sources[0] is not block:
        head = sources[0]
        for phi in block.phis:
            draft.replace(phi, phi.args[0])
        loop = head.merge
        if loop and block.merge:
            return
        module.join(head, block)
        if loop:
            module.move(loop, head, len(head.insts) - 2)
    elif _only_passes_on(block) and len(sources) == 1:
        target = block.successors[0]
        if sources[0] not in target.predecessors:
            module.redirect_phis(target, block.id, sources[0].id)
        module.replace_uses(block.id, target.id, lambda user, _: user.op != op.Phi)
        draft.rewire(block.function)


SKIP_CONSTRUCT = Cut(_constructs, _skip_construct)
UNWRAP_CONSTRUCT = Cut(_wrappers, _unwrap)
KEEP_ONLY_CONDITION = Cut(_selections, _keep_only_condition)
NARROW_FORK = Cut(_forks, _narrow_fork)
GO_TO_MERGE = Cut(_early_exits, _go_to_merge)
DROP_SEAM = Cut(_seams, _drop_seam)
