"""Edits keep the analyses current: after any pass they equal those of the same module read afresh."""

from collections import Counter

from hypothesis import given, settings, strategies

from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.ir.binary import parse, serialise
from spvmorph.ir.constructs import nest_of, post_dominance
from spvmorph.ir.dominance import Dominance
from spvmorph.ir.nodes import Block
from spvmorph.toolchain.shader import bundled_shaders
from spvmorph.transforms.builder import Freedom
from tests.support import DONORS, bundled, module


def tables(read):
    insts = [one for inst in read.instructions() for one in (*inst.prefix, inst)]
    place = {inst: number for number, inst in enumerate(insts)}

    def listed(table):
        return {key: Counter(place[inst] for inst in insts) for key, insts in table.items() if insts}

    return {
        "defs": {result: place[inst] for result, inst in read.defs.items()},
        "refs": [inst.refs for inst in place],
        "owners": [inst.block and (inst.block.id, inst.block.function.id) for inst in place],
        "blocks": sorted(read.blocks),
        "functions": sorted(read.function_by_id),
        **{name: listed(getattr(read, name)) for name in ("users", "by_opcode", "by_type", "decorations", "declared")},
    }


def control_flow(function):
    dominance = function.dominance

    def labels(*blocks):
        return [block and block.id for block in blocks]

    return {
        block.id: (
            sorted(labels(*block.predecessors)),
            labels(dominance.immediate.get(block), nest_of(block).construct, nest_of(block).loop),
            [other.id for other in function.blocks if dominance.dominates(other, block)],
        )
        for block in function.blocks
    }


def assert_current(gen, _):
    fresh = parse(serialise(gen.module))
    assert tables(gen.module) == tables(fresh)
    assert [*map(control_flow, gen.module.functions)] == [*map(control_flow, fresh.functions)]


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(strategies.sampled_from(bundled_shaders()), strategies.integers(0, 1 << 30))
def test_analyses_after_edits_equal_fresh_ones(path, seed):
    passes = []

    def check(gen, one):
        passes.append(one)
        assert_current(gen, one)

    generate_unchecked(bundled(path.name), seed, Recipe(Freedom(DONORS), steps=150), check)
    assert passes


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(strategies.lists(strategies.lists(strategies.integers(0, 6), max_size=3), min_size=7, max_size=7))
def test_dominators_are_what_every_path_passes(edges):
    """On any graph, irreducible ones too."""
    blocks = [Block(number + 1) for number in range(7)]

    def reached(avoiding):
        found = [0] * (avoiding != 0)
        for node in found:
            found += [target for target in set(edges[node]) if target != avoiding and target not in found]
        return found

    dominance = Dominance(blocks[0], lambda block: [blocks[target] for target in edges[block.id - 1]])
    for first in range(7):
        for second in range(7):
            expected = second in reached(None) and second not in reached(first)
            assert dominance.dominates(blocks[first], blocks[second]) == expected


def test_post_dominance_sees_an_early_return():
    read = module(
        """OpSelectionMerge %22 None | OpBranchConditional %13 %20 %21 | %20 = OpLabel | OpReturn
        %21 = OpLabel | OpBranch %22 | %22 = OpLabel | OpReturn"""
    ).shader.module
    dominance = read.functions[0].analysis(post_dominance)
    assert dominance.dominates(read.blocks[22], read.blocks[21])
    assert not dominance.dominates(read.blocks[22], read.blocks[15])


def test_removing_an_id_drops_its_decorations_and_facts():
    """SPIRV-Tools #3888: facts outlived their subject."""
    state = module("%20 = OpIAdd %6 %10 %11 | OpReturn", decorations="OpDecorate %20 RelaxedPrecision").start()
    assert state.facts.mark_irrelevant(20)
    state.module.remove(state.defs[20])
    assert not state.facts.is_irrelevant(20)
    assert state.complaint() is None
