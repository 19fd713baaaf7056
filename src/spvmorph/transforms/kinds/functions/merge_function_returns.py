"""One return for a whole function.

The body goes inside a loop that runs once, and each return becomes a break. A return inside other loops breaks out
of them one by one: in each merge block on the way, one phi says whether the function is returning, and another what.
"""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph.ir.calls import returns_value
from spvmorph.ir.constructs import nest_of
from spvmorph.ir.grammar import op
from spvmorph.ir.module import Module
from spvmorph.ir.nodes import Block, Function, Inst
from spvmorph.ir.opcodes import EARLY_TERMINATORS, RETURNS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.facts.partition import Data
from spvmorph.transforms.kinds.control_flow.add_loop_preheader import AddLoopPreheader
from spvmorph.transforms.kinds.control_flow.split_block import cut_before
from spvmorph.transforms.kinds.functions.early_terminators import WrapEarlyTerminatorInFunction
from spvmorph.transforms.kinds.functions.return_paths import ReturnPaths, holds_only_phis
from spvmorph.transforms.kinds.operands.replace_id_with_synonym import ReplaceIdWithSynonym
from spvmorph.transforms.kinds.synonyms.add_opphi_synonym import AddOpphiSynonym
from spvmorph.transforms.record import Pairs, Record, fresh, ref, spare
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary import edges, passing, rules
from spvmorph.transforms.vocabulary.constants import find_bool
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.placement import available_before, block_start, is_reachable, offers, place_of_use
from spvmorph.transforms.vocabulary.sites import Use

_EXITS = sorted(RETURNS | EARLY_TERMINATORS)


class ReturnMergingInfo(Record):
    merge_block_id: int = ref(1)
    is_returning_id: int = spare(2)
    maybe_return_val_id: int = spare(3)
    # What each of the block's own phis takes when the function is returning.
    placeholders: Pairs = ref(4, "opphi_to_suitable_id")


class MergeFunctionReturns(
    Step,
    number=84,
    attempts=3,
    opens=("inline_function", "add_dead_break", "replace_boolean_constant_with_constant_binary"),
    needs=("replace_branch_from_dead_block_with_exit",),
    share=0.6,
):
    """Leaves a function one return, which the others reach by breaking out of a loop that runs once."""

    function_id: int = ref(1)
    outer_header_id: int = fresh(2)
    outer_return_id: int = fresh(3)
    return_val_id: int = spare(4)
    any_returnable_val_id: int = ref(5)
    merging_info: Sequence[ReturnMergingInfo] = ref(6, "return_merging_info")
    unreachable_continue_id: int = fresh(7)

    def _info(self, merge: Block) -> ReturnMergingInfo | None:
        return next((info for info in self.merging_info if info.merge_block_id == merge.id), None)

    def _named_placeholder(self, phi: Inst) -> int | None:
        info = self._info(phi.home)
        return dict(info.placeholders).get(phi.id) if info else None

    def _placeholder(self, phi: Inst) -> int:
        named = self._named_placeholder(phi)
        return _first_on_entry(phi.home.function, phi.type) if named is None else named

    def _idle_result(self, function: Function) -> int:
        """What the phis of the result hold while the function is not returning."""
        is_named = self.any_returnable_val_id in function.module.defs
        return self.any_returnable_val_id if is_named else _first_on_entry(function, function.inst.type)

    def applies(self, state: State) -> bool:
        function = state.module.function_by_id.get(self.function_id)
        if not function or not function.blocks or function.blocks[0].terminator.op != op.Branch:
            return False
        paths, entry_end = ReturnPaths(function), function.blocks[0].terminator
        needs_idle_result = paths.merges and returns_value(function)
        return (
            find_bool(state, True) != 0
            and find_bool(state, False) != 0
            and self._has_ids_for(state, paths)
            and all(holds_only_phis(merge) and paths.values_stay_in_loops(merge) for merge in paths.merges)
            and all(self._has_placeholder(state, phi) for merge in paths.merges for phi in merge.phis)
            and (not needs_idle_result or offers(state, self._idle_result(function), function.inst.type, entry_end))
        )

    def _has_ids_for(self, state: State, paths: ReturnPaths) -> bool:
        infos = list(map(self._info, paths.merges))
        ids = [self.outer_header_id, self.outer_return_id, self.unreachable_continue_id]
        ids += [info.is_returning_id for info in infos if info]
        if returns_value(paths.function):
            ids += [self.return_val_id, *[info.maybe_return_val_id for info in infos if info]]
        return state.are_fresh(ids) and (all(infos) or state.replaying)

    def _has_placeholder(self, state: State, phi: Inst) -> bool:
        named = state.defs.get(self._named_placeholder(phi) or 0)
        if named is None:
            return _first_on_entry(phi.home.function, phi.type) != 0
        return named.type == phi.type and available_before(named, phi)

    def defect(self, state: State) -> str | None:
        function = state.module.function_by_id[self.function_id]
        paths = ReturnPaths(function)
        for user, position in paths.stranded_uses():
            return f"a break would go around the definition of %{user.args[position]}"
        if not paths.keeps_block_order():
            return "a block would stand before its dominator"
        joined = [self._idle_result(function)] if paths.merges and returns_value(function) else []
        for merge in paths.merges:
            newcomers = [source for source in paths.sources[merge] if merge.id not in source.successor_ids]
            for placeholder in map(self._placeholder, merge.phis if newcomers else ()):
                value = state.defs.get(placeholder)
                if not value or not all(paths.is_known_in(value, source) for source in newcomers):
                    return f"the placeholder %{placeholder} is not available where the function returns"
                joined.append(placeholder)
        is_simple = not returns_value(function) or rules.is_plain(state, function.inst.type)
        if is_simple and all(passing.is_simple_value(state, value) for value in joined):
            return None
        return in_doubt(self, state)

    def hazard(self, state: State) -> str | None:
        paths, facts = ReturnPaths(state.module.function_by_id[self.function_id]), state.facts
        for start in paths.returns:
            merge = None if start.id in facts.dead_blocks else paths.onward[start]
            while merge:
                if merge.id in facts.dead_blocks:
                    return f"%{merge.id} is taken to be dead, and a return would pass through it"
                for phi in merge.phis:
                    placeholder = (self._placeholder(phi),)
                    if _outer_synonyms(state, paths, phi) and not facts.synonyms.are_equal((phi.id,), placeholder):
                        return f"%{phi.id} would differ from its synonyms when the function returns"
                merge = paths.onward[merge]
        return None

    def apply(self, state: State) -> None:
        module, function = state.module, state.module.function_by_id[self.function_id]
        paths, has_result = ReturnPaths(function), returns_value(function)
        true, false = find_bool(state, True), find_bool(state, False)
        idle_result = self._idle_result(function) if has_result and paths.merges else 0
        staying = {merge: merge.predecessors for merge in paths.merges}
        # What each block that breaks hands on: whether the function is returning, and what.
        returning = dict.fromkeys(paths.returns, true)
        result = {block: block.terminator.args[0] for block in paths.returns if has_result}

        def break_target(block: Block) -> int:
            target = paths.onward[block]
            return target.id if target else self.outer_return_id

        for merge in paths.merges:
            info, sources = self._info(merge), sorted(paths.sources[merge], key=_label)
            placeholders = list(map(self._placeholder, merge.phis))
            for source in sources:
                if source not in staying[merge]:
                    edges.add_phi_inputs(module, merge, source.id, placeholders)
            others = [block for block in staying[merge] if block not in sources]
            returning[merge] = info.is_returning_id if info else state.overflow_id()
            if has_result:
                result[merge] = info.maybe_return_val_id if info else state.overflow_id()
                inputs = _inputs(result, sources, idle_result, others)
                module.insert(merge, 0, Inst(op.Phi, function.inst.type, result[merge], inputs))
            inputs = _inputs(returning, sources, false, others)
            module.insert(merge, 0, Inst(op.Phi, state.defs[true].type, returning[merge], inputs))
            if merge.terminator.args != [break_target(merge)]:
                targets = [break_target(merge), *merge.terminator.args]
                module.rewrite(merge.terminator, op.BranchConditional, [returning[merge], *targets])
        for block in paths.returns:
            module.rewrite(block.terminator, op.Branch, [break_target(block)])
        ending = [Inst(op.Return, 0, 0, [])]
        if has_result:
            phi = Inst(op.Phi, function.inst.type, self.return_val_id, _inputs(result, paths.sources[None], 0, []))
            ending = [phi, Inst(op.ReturnValue, 0, 0, [phi.id])]
        self._enclose_in_loop(module, function, ending)

    def _enclose_in_loop(self, module: Module, function: Function, ending: list[Inst]) -> None:
        back_edge = Block(self.unreachable_continue_id, [Inst(op.Branch, 0, 0, [self.outer_header_id])])
        for block in (Block(self.outer_return_id, ending), back_edge):
            module.insert_block(function, len(function.blocks), block)
        header = module.split(function.blocks[0].terminator, self.outer_header_id)
        module.insert(header, 0, Inst(op.LoopMerge, 0, 0, [self.outer_return_id, back_edge.id, 0]))

    @classmethod
    def propose(cls, gen: Builder) -> None:
        exits = [gen.instruction(_EXITS) for _ in range(8)]
        cls.merge_all(gen, gen.pick_where(exits, _is_early).home.function)

    @classmethod
    def merge_all(cls, gen: Builder, function: Function) -> None:
        """The whole pass for one function: wrap its early terminators, make room, and merge."""
        if returns_value(function) and not rules.is_plain(gen.state, function.inst.type):
            return
        for block in function.blocks:
            if block.terminator.op in EARLY_TERMINATORS:
                WrapEarlyTerminatorInFunction.wrap(gen, block.terminator)
        gen.boolean(True)
        gen.boolean(False)
        # The first break out of an endless loop makes the code after it reachable, and its returns with it.
        while cls._merge_once(gen, function) and len(ReturnPaths(function).returns) > 1:
            pass

    @classmethod
    def _merge_once(cls, gen: Builder, function: Function) -> bool:
        if function.blocks[0].terminator.op != op.Branch:
            _split_at_start(gen, function.blocks[0])
        for merge in ReturnPaths(function).merges:
            if merge.is_loop_header:
                gen.need(AddLoopPreheader.at(gen, merge))
            elif not holds_only_phis(merge):
                _split_at_start(gen, merge)
        paths = ReturnPaths(function)
        if not gen.freedom.own_kinds and paths.crash_the_peer():
            return False
        for merge in paths.merges:
            _hand_values_out(gen, paths, merge)
        has_result = returns_value(function)
        infos = [
            ReturnMergingInfo(
                merge.id,
                gen.fresh(),
                gen.fresh() if has_result else 0,
                [(phi.id, _choose_placeholder(gen, paths, phi)) for phi in merge.phis],
            )
            for merge in paths.merges
        ]
        idle_result = gen.filler(function.inst.type, irrelevant=True) if has_result and infos else 0
        result = gen.fresh() if has_result else 0
        return gen.take(cls(function.id, gen.fresh(), gen.fresh(), result, idle_result, infos, gen.fresh()))


def _label(block: Block) -> int:
    return block.id


def _inputs(values: dict[Block, int], sources: list[Block], idle: int, others: list[Block]) -> list[int]:
    """A phi's operands. Later steps name them by position, so the order is part of the log's meaning."""
    pairs = [(values[block], block.id) for block in sorted(sources, key=_label)]
    pairs += [(idle, block.id) for block in sorted(others, key=_label)]
    return [word for pair in pairs for word in pair]


def _first_on_entry(function: Function, type_id: int) -> int:
    """The first id of the type that is defined by the end of the entry block, or 0."""
    insts = [*function.module.globals, *function.params, *function.blocks[0].insts]
    return next((inst.id for inst in insts if inst.type == type_id), 0)


def _outer_synonyms(state: State, paths: ReturnPaths, phi: Inst) -> list[tuple[Data, Data]]:
    """The phi or a part of it, with each equal datum that its block can use even while the function is returning."""
    synonyms = state.facts.synonyms
    return [
        (part, other)
        for part in synonyms.known_parts(phi.id)
        for other in synonyms.of(part)
        if other != part and paths.is_known_in(state.defs[other[0]], phi.home)
    ]


def _choose_placeholder(gen: Builder, paths: ReturnPaths, phi: Inst) -> int:
    for part, other in _outer_synonyms(gen.state, paths, phi):
        value = gen.defs[other[0]]
        if len(part) == len(other) == 1 and value.type == phi.type and value.block is not phi.block:
            return value.id
    return gen.filler(phi.type, irrelevant=not gen.facts.synonyms.mentions(phi.id))


def _is_early(terminator: Inst) -> bool:
    """Whether the function is left from inside a construct. That never holds of a wrapper."""
    block = terminator.home
    return block is not block.function.blocks[0] and is_reachable(block) and nest_of(block).depth > 0


def _split_at_start(gen: Builder, block: Block) -> None:
    cut_before(gen, block.insts[block_start(block)])


def _hand_values_out(gen: Builder, paths: ReturnPaths, merge: Block) -> None:
    """A value that a break will go around, and that is used after the loop, must leave the loop through a phi."""
    module, dominates = gen.module, paths.function.dominance.dominates
    for value in [inst for block in paths.bypassed(merge) for inst in block.insts if inst.id]:
        uses = [use for use in module.uses(value.id) if use[0].block and dominates(merge, place_of_use(*use))]
        if uses:
            phi = gen.fresh()
            gen.need(AddOpphiSynonym(merge.id, [(block.id, value.id) for block in merge.predecessors], phi))
            for user, position in uses:
                gen.need(ReplaceIdWithSynonym(Use.of(user, position), phi))
