"""Reordering blocks, variables and functions."""

from __future__ import annotations

from spvmorph.ir.grammar import op
from spvmorph.ir.nodes import Block
from spvmorph.transforms.builder import Builder
from spvmorph.transforms.record import ref
from spvmorph.transforms.state import State
from spvmorph.transforms.step import Step, compound_pass
from spvmorph.transforms.vocabulary.doubt import in_doubt
from spvmorph.transforms.vocabulary.placement import block_start, is_reachable


def _next_block(block: Block) -> Block | None:
    blocks = block.function.blocks
    return None if block is blocks[-1] else blocks[blocks.index(block) + 1]


class MoveBlockDown(Step, number=1, attempts=12, share=0.3):
    """Exchanges a block with the next in layout."""

    block_id: int = ref(1)

    def applies(self, state: State) -> bool:
        block = state.module.blocks.get(self.block_id)
        if block is None or block is block.function.blocks[0] or not is_reachable(block):
            return False
        later = _next_block(block)
        return later is not None and not block.function.dominance.dominates(block, later)

    def defect(self, state: State) -> str | None:
        block = state.module.blocks[self.block_id]
        later = _next_block(block)
        if later and not is_reachable(later):
            used = [state.defs[value] for inst in later.insts if inst.op != op.Phi for value in inst.used_ids]
            if any(value.block is block and value.op != op.Label for value in used):
                return "an unreachable block would use a value before its definition"
        return None

    def apply(self, state: State) -> None:
        block = state.module.blocks[self.block_id]
        state.module.move_block(block, block.function, block.function.blocks.index(block) + 1)

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls(gen.block().id))


@compound_pass(attempts=3, share=0.3)
def permute_blocks(gen: Builder) -> None:
    """Sink the blocks of a short run, last first, each as far as chance and dominance let it."""
    last = gen.block()
    end = last.function.blocks.index(last) + 1
    for block in reversed(last.function.blocks[max(1, end - 6) : end]):
        while gen.chance(0.8) and gen.take(MoveBlockDown(block.id)):
            pass


class SwapFunctionVariables(Step, number=86, attempts=8, final=True):
    """Exchanges two local variable declarations."""

    result_id1: int = ref(1)
    result_id2: int = ref(2)

    def applies(self, state: State) -> bool:
        first, second = state.defs.get(self.result_id1), state.defs.get(self.result_id2)
        if first is None or second is None or first is second:
            return False
        return first.op == second.op == op.Variable and first.block is not None and first.block is second.block

    def apply(self, state: State) -> None:
        first, second = state.defs[self.result_id1], state.defs[self.result_id2]
        block = first.home
        positions = block.insts.index(first), block.insts.index(second)
        state.module.move(first, block, positions[1])
        state.module.move(second, block, positions[0])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        entry = gen.function().blocks[0]
        variables = entry.insts[: block_start(entry)]
        gen.take(cls(gen.pick(variables).id, gen.pick(variables).id))


class SwapTwoFunctions(Step, number=87, attempts=3, final=True):
    """Exchanges two function definitions in layout."""

    function_id1: int = ref(1)
    function_id2: int = ref(2)

    def applies(self, state: State) -> bool:
        functions = state.module.function_by_id
        first, second = self.function_id1, self.function_id2
        return first != second and first in functions and second in functions

    def defect(self, state: State) -> str | None:
        # Declarations come before definitions, and debug instructions between functions have an order.
        functions = state.module.functions
        is_plain = all(function.blocks and not any(inst.id for inst in function.inst.prefix) for function in functions)
        return None if is_plain else in_doubt(self, state)

    def apply(self, state: State) -> None:
        module = state.module
        first, second = module.function_by_id[self.function_id1], module.function_by_id[self.function_id2]
        positions = module.functions.index(first), module.functions.index(second)
        module.move_function(first, positions[1])
        module.move_function(second, positions[0])

    @classmethod
    def propose(cls, gen: Builder) -> None:
        gen.take(cls(gen.function().id, gen.function().id))
