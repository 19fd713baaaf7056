import csv
import os
import subprocess
from random import Random

import pytest

from spvmorph.generate.variant import Recipe, generate
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.shrink.command import CommandTest
from spvmorph.shrink.log import shrink_log
from spvmorph.shrink.replayer import Replayer
from spvmorph.shrink.runner import AcceptedReferenceError, RejectedStartError, Runner
from spvmorph.toolchain.shader import bundled_shaders
from spvmorph.transforms.builder import Freedom
from spvmorph.transforms.kinds.control_flow.split_block import SplitBlock
from spvmorph.transforms.log import log_schema, read_log
from spvmorph.transforms.reference import open_reference
from spvmorph.transforms.replay import HAZARDOUS, replay
from spvmorph.transforms.vocabulary.sites import Site
from tests.support import DATA, DONORS, ENTRY, bundled, module

CASES = {
    row["case"]: row for row in csv.DictReader((DATA / "shrink/index.tsv").read_text().splitlines(), delimiter="\t")
}
SPLITS = [SplitBlock(Site(ENTRY if label == 20 else label - 1, op.Return, 0), label) for label in range(20, 60)]


def count(binary, opcode):
    return len(parse(binary).by_opcode[opcode])


def size(binary):
    return len(parse(binary).instructions())


@pytest.mark.parametrize("seed", range(10))
def test_a_shrunk_log_keeps_every_promise(seed):
    reference, rng, seen = bundled(bundled_shaders()[seed * 4].name), Random(seed), []
    variant = generate(reference, seed, Recipe(Freedom(DONORS), steps=300))
    start = reference.shader.binary
    grown = [
        each for each in sorted(parse(variant.binary).by_opcode) if count(variant.binary, each) > count(start, each)
    ]
    wanted = {opcode: count(start, opcode) + 1 for opcode in rng.sample(grown, min(2, len(grown)))}

    def shows(binary):
        opcodes = parse(binary).by_opcode
        return all(len(opcodes[opcode]) >= least for opcode, least in wanted.items())

    def test(binary):
        assert reference.shader.validator.complaint(binary) is None
        seen.append(binary)
        return shows(binary)

    def check_replay(best):
        again = replay(reference, log_schema().from_binary(log_schema().to_binary(best.steps)), sound=True)
        assert (again.binary, len(again.steps)) == (best.binary, len(best.steps))

    result = shrink_log(reference, variant.steps, Runner(test), check_replay)
    steps = result.steps
    assert result.finished and shows(result.binary) and len(steps) < 30
    assert len(set(seen)) == len(seen) < 120
    assert not any(shows(replay(reference, steps[:at] + steps[at + 1 :], True).binary) for at in range(len(steps)))
    with Runner(shows, jobs=3) as runner:
        assert shrink_log(reference, variant.steps, runner) == result


def test_a_chain_is_shortened_where_dropping_alone_would_stick():
    """Each split is aimed at the block that the one before it made."""
    result = shrink_log(module(), SPLITS, Runner(lambda binary: 59 in parse(binary).blocks))
    assert result.steps == [SplitBlock(Site(ENTRY, op.Return, 0), 59)]


def test_a_donated_function_is_cut_down():
    reference = bundled("textured.frag.spv")
    donor = bundled("modular_number_theory.comp.spv").shader
    variants = (generate(reference, seed, Recipe(Freedom([lambda: donor]), ["add_function"], 80)) for seed in range(50))
    variant = next(each for each in variants if count(each.binary, op.UMod) > count(reference.shader.binary, op.UMod))
    result = shrink_log(reference, variant.steps, Runner(lambda binary: count(binary, op.UMod) > 0))
    assert size(result.binary) - size(reference.shader.binary) <= 14
    assert replay(reference, result.steps, sound=True).binary == result.binary


def hazard_case():
    case = DATA / "hazards/copy_memory_across_call"
    return open_reference(case / "input.spvasm"), read_log(case / "steps.transformations_json")


def test_a_step_that_was_hazardous_from_the_start_may_stay():
    reference, log = hazard_case()
    first = replay(reference, log)
    assert HAZARDOUS in [verdict.outcome for verdict in first.verdicts]
    assert Replayer(reference, log).replay(log).binary == first.binary


def test_a_step_that_has_turned_hazardous_is_skipped():
    reference, log = hazard_case()
    assert Replayer(reference, []).replay(log).steps == replay(reference, log, sound=True).steps != log


def test_a_useless_test_is_reported():
    with pytest.raises(RejectedStartError):
        shrink_log(module(), SPLITS, Runner(lambda _: False))
    with pytest.raises(AcceptedReferenceError):
        shrink_log(module(), SPLITS, Runner(lambda _: True))


def test_a_trusted_test_that_accepts_the_reference_gets_an_empty_log():
    assert shrink_log(module(), SPLITS, Runner(lambda _: True, trusted=True)).steps == []
    assert shrink_log(module(), [], Runner(lambda _: True, trusted=True)).steps == []


def test_a_spent_budget_gives_the_best_so_far():
    result = shrink_log(module(), SPLITS, Runner(lambda binary: 21 in parse(binary).blocks, max_tests=3))
    assert not result.finished and 2 < len(result.steps) < len(SPLITS)


def has_debian_optimiser():
    program = "/usr/bin/spirv-opt"
    return os.path.exists(program) and b"v2023.1" in subprocess.run([program, "--version"], capture_output=True).stderr


@pytest.mark.skipif(not has_debian_optimiser(), reason="these are bugs of Debian 12's spirv-opt")
@pytest.mark.parametrize("name", ["wide_arithmetic.comp-3080", "voxel_ray_march_ssa.frag-3243", "heap_sort.comp-2379"])
def test_real_bugs_take_half_the_peer_s_tests(name):
    case = CASES[name]
    reference, runner = (
        bundled(case["reference"]),
        Runner(CommandTest([str(DATA / "shrink/interesting.sh"), case["pattern"]])),
    )
    result = shrink_log(reference, read_log(DATA / f"shrink/{name}.transformations"), runner)
    assert runner.calls <= int(case["peer_tests"]) / 2
    assert size(result.binary) - size(reference.shader.binary) <= int(case["peer_added_instructions"])
