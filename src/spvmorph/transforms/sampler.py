"""Random choices in a module. Each costs the same however large the module is: none scans it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from random import Random
from typing import TypeVar

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block, Function, Inst
from spvmorph.ir.opcodes import MERGES
from spvmorph.transforms.state import State
from spvmorph.transforms.vocabulary.placement import available_before, block_start
from spvmorph.transforms.vocabulary.rules import may_use_global

Choice = TypeVar("Choice")
Accept = Callable[[Inst], object]

_TRIES = 12
_NEARBY_BLOCKS, _NEARBY_INSTS = 5, 24
# These have a type, but are not values that a new instruction can use.
_NOT_VALUES = frozenset({op.Function, op.SampledImage, op.Undef})


class NoSiteError(Exception):
    """Ends a proposer's attempt: there is nothing to choose from."""


class Sampler:
    """A method that finds nothing raises `NoSiteError`, so proposers read straight through."""

    def __init__(self, state: State, rng: Random) -> None:
        self.state = state
        self.module = state.module
        self.defs = state.defs
        self.facts = state.facts
        self.rng = rng
        self.random = rng.random

    def below(self, limit: int) -> int:
        return int(self.random() * limit)

    def chance(self, probability: float = 0.5) -> bool:
        return self.random() < probability

    def pick(self, choices: Sequence[Choice]) -> Choice:
        if not choices:
            raise NoSiteError
        return choices[int(self.random() * len(choices))]

    def pick_where(self, choices: Sequence[Choice], accept: Callable[[Choice], object]) -> Choice:
        """One that is accepted, if a few draws find it."""
        count, random = len(choices), self.random
        for _ in range(min(_TRIES, 2 * count)):
            choice = choices[int(random() * count)]
            if accept(choice):
                return choice
        raise NoSiteError

    def shuffled(self, items: Iterable[Choice]) -> list[Choice]:
        random = self.random
        return sorted(items, key=lambda _: random())

    def function(self) -> Function:
        return self.pick_where(self.module.functions, lambda function: function.blocks)

    def block(self) -> Block:
        """Any block, reachable or not."""
        return self.pick(self.module.by_opcode[op.Label]).home

    def dead_block(self) -> Block:
        return self.module.blocks[self.pick(list(self.facts.dead_blocks))]

    def instruction(self, opcodes: int | Iterable[int]) -> Inst:
        """An instruction with that opcode, or with one of those."""
        by_opcode = self.module.by_opcode
        if isinstance(opcodes, int):
            return self.pick(by_opcode[opcodes])
        return self.pick(self.pick([*filter(None, map(by_opcode.get, opcodes))]))

    def any_instruction(self) -> Inst:
        """An instruction in a block; long blocks are favoured a little."""
        first, second = self.block(), self.block()
        return self.pick(first.insts if len(first.insts) > len(second.insts) else second.insts)

    def site(self, block: Block | None = None) -> Inst:
        """An instruction that an ordinary one may go before: in `block`, or else in any reachable one."""
        while block is None:
            block = self.block()
            if not block.function.dominance.reaches(block):
                block = None
        insts, first = block.insts, block_start(block)
        end = len(insts) - (len(insts) > 1 and insts[-2].op in MERGES)
        return insts[first + int(self.random() * (end - first))]

    def site_after(self, value: Inst) -> Inst:
        """A site where the value is available, and which may use it."""
        block = value.block
        if block is None:
            return self.pick_where([self.site() for _ in range(3)], lambda site: self.usable(value, site))
        if self.chance(0.4) and (successors := block.successors):
            later = self.pick(successors)
            if later is not block and block.function.dominance.dominates(block, later):
                return self.site(later)
        insts = block.insts
        first = max(block_start(block), insts.index(value) + 1)
        return self.pick(insts[first : len(insts) - (block.merge is not None)])

    def usable(self, value: Inst, site: Inst) -> bool:
        """Whether the instruction is a value that one before `site` may use. It may have undefined parts."""
        return self._is_value(value, site) and available_before(value, site)

    def value(self, site: Inst, accept: Accept | None = None) -> Inst:
        """A usable value, more often computed nearby than a constant, a parameter or a variable."""
        random, block = self.random, site.home
        function, position = block.function, block.insts.index(site)
        immediate = function.dominance.immediate
        for _ in range(_TRIES):
            draw = random()
            if draw < 0.4 and position:
                inst = block.insts[int(random() * position)]
            else:
                if draw < 0.75 and block in immediate:
                    source = immediate[block]
                    while source in immediate and random() < 0.6:
                        source = immediate[source]
                    pool = source.insts
                elif draw < 0.85 and function.blocks[0] is not block:
                    pool = function.blocks[0].insts
                else:
                    pool = function.params if draw < 0.9 and function.params else self.module.globals
                inst = pool[int(random() * len(pool))]
            if inst.type and (accept is None or accept(inst)) and self._is_value(inst, site):
                return inst
        raise NoSiteError

    def nearby(self, site: Inst) -> list[Inst]:
        """The parameters, and a bounded run of the instructions that dominate `site`. Not all are values."""
        block = site.home
        function, position = block.function, block.insts.index(site)
        found = function.params + block.insts[max(0, position - _NEARBY_INSTS) : position]
        immediate = function.dominance.immediate
        for _ in range(_NEARBY_BLOCKS):
            if block not in immediate:
                break
            block = immediate[block]
            found += block.insts[-_NEARBY_INSTS:]
        return found

    def value_of_type(self, site: Inst, type_id: int, accept: Accept | None = None) -> Inst:
        """A usable value of that type, from nearby or from anywhere."""
        pool = [inst for inst in self.nearby(site) if inst.type == type_id]
        if everywhere := self.module.by_type.get(type_id):
            random, count = self.random, len(everywhere)
            for _ in range(2 if pool else 6):
                inst = everywhere[int(random() * count)]
                if available_before(inst, site):
                    pool.append(inst)
        return self.pick_where(pool, lambda inst: (accept is None or accept(inst)) and self._is_value(inst, site))

    def _is_value(self, inst: Inst, site: Inst) -> bool:
        if not inst.type or inst.op in _NOT_VALUES or self.defs[inst.type].op == op.TypeVoid:
            return False
        is_global_variable = inst.block is None and inst.op == op.Variable
        return not is_global_variable or may_use_global(self.state, inst, site.home.function)
