"""Control flow. Lanes that disagree at a branch wait at its targets, and the earliest block always runs first."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from spvmorph.interpret.checks.aliasing import may_alias
from spvmorph.interpret.checks.selection import checks_for
from spvmorph.interpret.convergence import RETURN
from spvmorph.interpret.instructions.decode import decode
from spvmorph.interpret.instructions.emission import set_counts
from spvmorph.interpret.instructions.relaxed import relaxed_value
from spvmorph.interpret.lanes import Frame
from spvmorph.interpret.layouts import UNSIGNED, WIDTH
from spvmorph.interpret.machine import Machine, Step, unsupported
from spvmorph.interpret.order import Order
from spvmorph.interpret.results import OutOfBudgetError
from spvmorph.interpret.values import Loose, Mask, Numbers, Value, blend, trimmed
from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Function, Inst
from spvmorph.ir.opcodes import of_class

# What these give hangs on which other invocations run them at the same time.
_TANGLED = of_class("Derivative", "Non-Uniform")


class Stretch:
    """Steps that run without a break, and what finds the next stretch."""

    __slots__ = ("cost", "leave", "steps")
    leave: Leave

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.cost = 0


Leave = Callable[[], Stretch | None]


class Target:
    """A block as branches see it. It is decoded when first entered."""

    __slots__ = ("block", "carried", "is_loop", "phi_ids", "phis", "rank", "stretch")

    def __init__(self, block: Block) -> None:
        self.block = block
        self.phis = block.phis
        self.phi_ids = [phi.id for phi in self.phis]
        self.is_loop = block.is_loop_header
        self.stretch: Stretch | None = None
        self.rank = -1
        # Ids beside the phis that waiting lanes bring along.
        self.carried: list[int] | None = None


# A target, and the ids that its phis take from one predecessor.
Edge = tuple[Target, list[int]]


class Call(Frame):
    def __init__(self, live: int, site: Inst | None, after: Stretch | None) -> None:
        super().__init__(live, site)
        self.after = after
        # By rank: the target, the lanes that wait there, how many they are, and the values that they bring.
        self.waiting: dict[int, tuple[Target, Mask, int, list[Value]]] = {}
        self.returned: Mask | None = None
        self.returned_count = 0
        self.result: Value = None


class Flow:
    def __init__(self, machine: Machine, budget: int) -> None:
        self._machine = machine
        self._lanes = machine.lanes
        self._values = machine.values
        self._budget = budget
        self._targets: dict[int, Target] = {}
        self._orders: dict[Function, Order] = {}
        self._calls: list[Call] = []
        machine.frames = self._calls
        self._checks = checks_for(machine)
        present = {opcode for opcode, insts in machine.module.by_opcode.items() if insts}
        self._convergences = [machine.convergence] if not _TANGLED.isdisjoint(present) else []
        self._convergences += [machine.barrier_convergence] if op.ControlBarrier in present else []
        self.work = 0
        self.loop_turns = 0
        self.reached: set[int] = set()

    def run(self, function: Function) -> None:
        """Run the current batch to its end."""
        for convergence in self._convergences:
            convergence.reset()
        stretch: Stretch | None = self._call(function, None, None)
        work, budget = self.work, self._budget
        while stretch is not None:
            work += stretch.cost
            if work > budget:
                name = self._lanes.name_invocation(self._lanes.first + self._lanes.first_lane(True))
                raise OutOfBudgetError(f"{name} is still running after the limit of {budget} instructions")
            for step in stretch.steps:
                step()
            stretch = stretch.leave()
        self.work = work

    # Moving between blocks

    def _go(self, edge: Edge) -> Stretch | None:
        target, sources = edge
        waiting = self._calls[-1].waiting
        if waiting and (self._rank(target) if target.rank < 0 else target.rank) >= min(waiting):
            self._wait(edge, self._lanes.mask, self._lanes.count)
            return self._resume()
        if sources:
            values, mask = self._values, self._lanes.mask
            for phi, value in zip(target.phi_ids, [values[source] for source in sources], strict=True):
                values[phi] = trimmed(value, mask)
        if self._convergences:
            self._arrive(self._rank(target) if target.rank < 0 else target.rank)
        self.loop_turns += target.is_loop
        return target.stretch or self._decode(target)

    def _wait(self, edge: Edge, mask: Mask, count: int) -> None:
        target, sources = edge
        if target.carried is None:
            self._rank(target)
            target.carried = self._orders[target.block.function].outliving(target.block)
        waiting, values = self._calls[-1].waiting, self._values
        brought = [values[source] for source in sources + target.carried]
        if target.rank in waiting:
            _, others, other_count, theirs = waiting[target.rank]
            pairs = zip(brought, theirs, strict=True)
            brought = [new if old is None else blend(mask, new, old) for new, old in pairs]
            mask, count = mask | others, count + other_count
        waiting[target.rank] = target, mask, count, brought

    def _resume(self) -> Stretch | None:
        """Go on with the earliest waiting lanes, or with the caller once none are left."""
        lanes, values, calls = self._lanes, self._values, self._calls
        while calls:
            call = self._machine.call = calls[-1]
            if call.waiting:
                target, lanes.mask, lanes.count, brought = call.waiting.pop(min(call.waiting))
                if brought:
                    for result, value in zip(target.phi_ids + (target.carried or []), brought, strict=True):
                        values[result] = trimmed(value, lanes.mask)
                self._arrive(target.rank)
                self.loop_turns += target.is_loop
                return target.stretch or self._decode(target)
            lanes.count = call.returned_count
            self._arrive(RETURN)
            calls.pop()
            if call.returned is not None and call.site:
                lanes.mask = call.returned
                values[call.site.id], self._machine.call = call.result, calls[-1]
                return call.after
        return None

    def _diverge(self, branch: Inst) -> None:
        for convergence in self._convergences:
            if convergence.is_uniform:
                path = [*(call.site.home for call in self._calls if call.site), branch.home]
                convergence.diverge(path, lambda block: self._rank(self._target(block.id)))

    def _arrive(self, rank: float) -> None:
        for convergence in self._convergences:
            if convergence.meetings:
                convergence.arrive(len(self._calls), rank, self._lanes.count == self._lanes.total)

    def _rank(self, target: Target) -> int:
        function = target.block.function
        if function not in self._orders:
            self._orders[function] = Order(function)
        target.rank = self._orders[function].rank[target.block]
        return target.rank

    # Terminators and calls

    def _branch(self, inst: Inst, yes: Edge, no: Edge) -> Stretch | None:
        lanes, condition = self._lanes, self._values[inst.args[0]]
        if type(condition) is Loose:
            condition = self._steer(inst, condition)
        if type(condition) is np.ndarray:
            taken = condition & lanes.mask
            condition = count = int(np.count_nonzero(taken))
            if 0 < count < lanes.count and yes[0] is not no[0]:
                self._diverge(inst)
                self._wait(yes, taken, count)
                self._wait(no, taken ^ lanes.mask, lanes.count - count)
                return self._resume()
        return self._go(yes if condition else no)

    def _switch(self, inst: Inst, cases: dict[int, Edge], default: Edge) -> Stretch | None:
        lanes, selector = self._lanes, self._values[inst.args[0]]
        if type(selector) is Loose:
            selector = self._steer(inst, selector)
        selector = UNSIGNED[8 * selector.itemsize](selector)
        present = set(selector[lanes.mask].tolist()) if type(selector) is np.ndarray else {int(selector)}
        if len(present) == 1:
            return self._go(cases.get(present.pop(), default))
        if len({cases.get(literal, default)[0] for literal in present}) > 1:
            self._diverge(inst)
        rest, left = lanes.mask, lanes.count
        for literal in present & cases.keys():
            taken = (selector == literal) & lanes.mask
            count = int(np.count_nonzero(taken))
            self._wait(cases[literal], taken, count)
            rest, left = rest ^ taken, left - count
        if left:
            self._wait(default, rest, left)
        return self._resume()

    def _steer(self, inst: Inst, scalar: Loose) -> Numbers:
        if len(inst.home.successor_ids) > 1:
            self._lanes.go_astray(scalar.error)
        return self._lanes.defined(scalar, inst, "a branch")

    def _call(self, function: Function, site: Inst | None, after: Stretch | None) -> Stretch:
        machine, values = self._machine, self._values
        for parameter, argument in zip(function.params, site.args[1:] if site else (), strict=True):
            is_relaxed = parameter.id in machine.relaxed
            values[parameter.id] = relaxed_value(values[argument]) if is_relaxed else values[argument]
        self._calls.append(call := Call(self._lanes.count, site, after))
        machine.call = call
        if machine.tracks_aliasing and may_alias(machine, site):
            call.accesses = {}
        target = self._target(function.blocks[0].id)
        return target.stretch or self._decode(target)

    def _return(self, source: int) -> Stretch | None:
        lanes, call, value = self._lanes, self._calls[-1], self._values[source]
        if call.returned is None:
            call.returned, call.result = lanes.mask, value
        else:
            call.returned, call.result = call.returned | lanes.mask, blend(lanes.mask, value, call.result)
        call.returned_count += lanes.count
        call.live -= lanes.count
        return self._resume()

    def _kill(self) -> Stretch | None:
        lanes = self._lanes
        lanes.discarded = lanes.discarded | lanes.mask
        for owner in (lanes.run, *self._calls):
            owner.live -= lanes.count
        return self._resume()

    def _end_task(self, step: Step) -> Stretch | None:
        step()
        return self._kill()

    def _unreachable(self, inst: Inst) -> None:
        self._lanes.fail("OpUnreachable is reached", inst, self._lanes.first_lane(True))

    # Decoding

    def _target(self, label: int) -> Target:
        if label not in self._targets:
            self._targets[label] = Target(self._machine.module.blocks[label])
        return self._targets[label]

    def _edge(self, source: Block, label: int) -> Edge:
        target = self._target(label)
        return target, [phi.args[2 * phi.args[1::2].index(source.id)] for phi in target.phis]

    def _decode(self, target: Target) -> Stretch:
        machine, block = self._machine, target.block
        stretch = target.stretch = Stretch()
        while True:
            self.reached.add(block.id)
            stretch.cost += len(block.insts)
            for inst in block.insts:
                if inst.op == op.FunctionCall:
                    callee, after = machine.module.function_by_id[inst.args[0]], Stretch()
                    stretch.leave = partial(self._call, callee, inst, after)
                    stretch = after
                if step := decode(machine, inst):
                    stretch.steps.append(step)
                if self._checks:
                    stretch.steps += filter(None, [check(machine, inst) for check in self._checks])
            if not (following := _sole_successor(block)):
                stretch.leave = self._terminator(block)
                return target.stretch
            block = following

    def _terminator(self, block: Block) -> Leave:
        inst = block.terminator
        args = inst.args
        match inst.op:
            case op.Branch:
                return partial(self._go, self._edge(block, args[0]))
            case op.BranchConditional:
                return partial(self._branch, inst, self._edge(block, args[1]), self._edge(block, args[2]))
            case op.Switch:
                width = WIDTH[self._machine.layout_of(args[0]).number]
                literals = {
                    at: args[at - 2] | args[at - 1] << 32 if width > 32 else args[at - 1] for at in inst.refs[2:]
                }
                cases = {literal % (1 << width): self._edge(block, args[at]) for at, literal in literals.items()}
                return partial(self._switch, inst, cases, self._edge(block, args[1]))
            case op.Return | op.ReturnValue:
                return partial(self._return, args[0] if args else 0)
            case op.Kill | op.TerminateInvocation:
                return self._kill
            case op.EmitMeshTasksEXT:
                return partial(self._end_task, set_counts(self._machine, inst))
            case op.Unreachable:
                return partial(self._unreachable, inst)
        raise unsupported(inst)


def _sole_successor(block: Block) -> Block | None:
    """The next block, if it only continues this one: nothing else branches there, or merges there."""
    last, module = block.insts[-1], block.function.module
    if last.op != op.Branch:
        return None
    for user in module.users[last.args[0]]:
        if user is not last and user.op != op.Phi:
            return None
    following = module.blocks[last.args[0]]
    return None if following.insts[0].op == op.Phi else following
