"""The proposer of add_function: choose a donor's function, and bring it in with those that it calls."""

from __future__ import annotations

from typing import NamedTuple

from spvmorph.ir.constructs import merge_block
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Capability, StorageClass
from spvmorph.ir.nodes import Block, Function, instruction_count
from spvmorph.ir.opcodes import PLAIN_CHAINS
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.donation.importer import Importer
from spvmorph.transforms.donation.limits import AccessChainClampingInfo, LoopLimiterInfo
from spvmorph.transforms.donation.transplant import Arrival, Transplant
from spvmorph.transforms.kinds.functions.add_function import AddFunction
from spvmorph.transforms.kinds.functions.function_call import FunctionCall
from spvmorph.transforms.sampler import NoSiteError
from spvmorph.transforms.vocabulary import edges, rules
from spvmorph.transforms.vocabulary.embedded import EmbeddedInstruction

# A function larger than the usual is taken with a chance that keeps the expected cost the same.
_USUAL_SIZE, _MAX_SIZE = 40, 2000
# How many instructions the callees may add, and how deep their calls may go.
_CALLEE_BUDGET, _MAX_CALL_DEPTH = 60, 3
# The most back edges that one call of a live-safe function may take.
_MAX_TURNS = 4
# The most instructions that a live-safe function's calls may execute, over all its turns.
_MAX_CALLED_WORK = 1500


class _Digest(NamedTuple):
    # The header and the back-edge block of each loop that can go round.
    loops: list[tuple[Block, Block]]
    # Whether each of those loops could be left from its back-edge block.
    can_limit: bool


def _digest(function: Function) -> _Digest:
    dominance = function.dominance
    loops = [
        (header, block)
        for header in function.blocks
        if header.is_loop_header
        for block in header.predecessors
        if dominance.dominates(header, block)
    ]
    can_limit = all(_can_leave(header, back_edge) for header, back_edge in loops)
    return _Digest(loops, can_limit)


def _can_leave(header: Block, back_edge: Block) -> bool:
    merge = merge_block(header)
    if back_edge.terminator.op != op.Branch:
        return back_edge.terminator.op == op.BranchConditional and merge.id in back_edge.successor_ids
    return header.function.dominance.dominates(header, merge) and edges.edge_keeps_definitions(back_edge, merge)


def donate(gen: Builder) -> None:
    if not rules.has_capability(gen.state, Capability.Shader):
        return
    donors = gen.freedom.donors
    donor = gen.pick(donors)().module if donors else gen.module
    donation = Donation(gen, Importer(gen, donor))

    def is_wanted(function: Function) -> bool:
        size = instruction_count(function.blocks)
        return 1 < size <= _MAX_SIZE and gen.random() * size < _USUAL_SIZE

    source = gen.pick_where(donor.functions, is_wanted)
    livesafe = gen.chance(0.7) and donation.can_make_livesafe(source)
    function = gen.module.function_by_id[donation.bring(source, livesafe).id]
    # A driver drops a function that nothing calls.
    FunctionCall.call(gen, function, None if livesafe else gen.site(gen.dead_block()))


class Donation:
    """Either all the functions of one donation are live-safe, or all are dead."""

    def __init__(self, gen: Builder, importer: Importer) -> None:
        self._gen, self._importer = gen, importer
        self._budget = _CALLEE_BUDGET
        self._arrived: dict[Function, Arrival] = {}
        # The most instructions that one call of each arrived function executes.
        self._work: dict[Function, int] = {}

    def digest(self, function: Function) -> _Digest:
        """A donor never changes, so it is digested once; the host, as its own donor, does."""
        return _digest(function) if function.module is self._gen.module else function.analysis(_digest)

    def can_make_livesafe(self, function: Function) -> bool:
        gen, digest = self._gen, self.digest(function)
        if not digest.loops or not digest.can_limit:
            return digest.can_limit
        # The counter goes up by the first 1 that the module declares, so that one must be firm.
        return gen.int32(1) == gen.module.find(op.Constant, gen.int_type(), 1)

    def bring(self, source: Function, livesafe: bool, depth: int = 0) -> Arrival:
        gen, digest = self._gen, self.digest(source)
        turns = 1 + gen.below(_MAX_TURNS)
        rounds = turns + 1 if digest.loops else 1
        called_work = 0

        def callee(donor_id: int) -> Arrival | None:
            nonlocal called_work
            function = source.module.function_by_id[donor_id]
            if function not in self._arrived and not self._bring_callee(function, livesafe, depth + 1):
                return None
            if (called_work + self._work[function]) * rounds > _MAX_CALLED_WORK:
                return None
            called_work += self._work[function]
            return self._arrived[function]

        body = Transplant(gen, self._importer, source, livesafe, callee)
        step = AddFunction([*map(EmbeddedInstruction.of, body.insts)], False, 0, 0, [], 0, [])
        gen.need(self._with_limits(step, body, digest, turns) if livesafe else step)
        self._arrived[source], self._work[source] = body.arrival, (len(body.insts) + called_work) * rounds
        return body.arrival

    def _bring_callee(self, function: Function, livesafe: bool, depth: int) -> bool:
        size = instruction_count(function.blocks)
        if depth > _MAX_CALL_DEPTH or not 0 < size <= self._budget:
            return False
        self._budget -= size
        if livesafe and not self.can_make_livesafe(function):
            return False
        try:
            self.bring(function, livesafe, depth)
        except NoSiteError:
            return False
        return True

    def _with_limits(self, step: AddFunction, body: Transplant, digest: _Digest, turns: int) -> AddFunction:
        gen, result_type = self._gen, body.arrival.result_type
        opcodes = {inst.op for inst in body.insts}
        limit = 0
        if op.LoopMerge in opcodes:
            gen.bool_type()
            gen.pointer_type(StorageClass.Function, gen.int_type())
            gen.int32(0)
            gen.int32(1)
            limit = gen.int32(turns)
        limiters = []
        for header, back_edge in digest.loops:
            phis = merge_block(header).phis if back_edge.terminator.op == op.Branch else []
            kept = filter(None, [body.defs.get(body.host_id(phi.id)) for phi in phis])
            values = [gen.filler(phi.type) for phi in kept]
            load, increment, compare, connective = gen.fresh_ids(4)
            limiters.append(LoopLimiterInfo(body.host_id(header.id), load, increment, compare, connective, values))
        clamps = [
            AccessChainClampingInfo(inst.id, [(gen.fresh(), gen.fresh()) for _ in inst.args[1:]])
            for inst in body.insts
            if inst.op in PLAIN_CHAINS
        ]
        needs_result = op.Unreachable in opcodes and gen.defs[result_type].op != op.TypeVoid
        result = gen.filler(result_type) if needs_result else 0
        return AddFunction(step.instructions, True, gen.fresh(), limit, limiters, result, clamps)
