"""Facts that hold for one job: the values of uniforms, and the blocks that it never reaches."""

from __future__ import annotations

from spvmorph.inputs.job import Job
from spvmorph.interpret.results import Expected
from spvmorph.ir.module import Module
from spvmorph.transforms.facts.file import Fact, FactBlockIsDead


def automatic_facts(module: Module, job: Job, expected: Expected | None) -> list[Fact]:
    """`expected` is the module's result on the job; without it, no block is known to be dead."""
    return dead_block_facts(module, expected) if expected else []


def dead_block_facts(module: Module, expected: Expected) -> list[Fact]:
    """The blocks never reached in the functions that ran."""
    if not expected.reach_is_certain:
        return []
    ran = [function for function in module.functions if function.blocks and function.blocks[0].id in expected.reached]
    return [
        FactBlockIsDead(block.id) for function in ran for block in function.blocks if block.id not in expected.reached
    ]
