"""What the proposers of the memory, uses and rewrites families make of the bundled shaders."""

from collections import Counter
from random import Random

import pytest

from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.ir.grammar import op
from spvmorph.transforms.builder import Builder, Freedom
from spvmorph.transforms.constructs import BEYOND_WGSL
from spvmorph.transforms.facts.file import DataDescriptor, FactConstantUniform, FactDataSynonym, FactFunctionIsLivesafe
from spvmorph.transforms.facts.uniforms import UniformElement
from spvmorph.transforms.log import read_log
from spvmorph.transforms.reference import open_reference
from spvmorph.transforms.replay import APPLIED, HAZARDOUS, replay
from spvmorph.transforms.step import all_passes
from tests.kinds.storage import with_storage
from tests.support import DATA, assert_holds, bundled, kinds_in, module

KINDS = kinds_in(
    "add_image_sample_unused_components choices constant_passes copies equivalents linear_algebra "
    "replace_boolean_constant_with_constant_binary replace_constant_with_uniform replace_id_with_synonym "
    "replace_irrelevant access_chain add_copy_memory copies load_store mutate_pointer "
    "replace_load_store_with_copy_memory"
)
SHADERS = ["textured.frag.spv", "matrix_walk.comp.spv", "checksum_trio_ssa.comp.spv"]


def run_pass(reference, name, seed=0, attempts=20, **freedom):
    gen = Builder(reference.start(), Random(seed), Freedom(**freedom))
    for _ in range(attempts):
        gen.attempt(all_passes()[name].propose)
    assert gen.state.complaint() is None
    return gen


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_reached_and_its_logs_replay_without_hazards(kind):
    seen = Counter()
    for seed, name in enumerate(SHADERS):
        variant = generate_unchecked(bundled(name), seed, Recipe(only=[kind], steps=60))
        again = replay(bundled(name), variant.steps)
        assert again.state.complaint() is None
        assert again.binary == variant.binary
        assert {verdict.outcome for verdict in again.verdicts} <= {APPLIED}
        seen.update(step.kind for step in variant.steps)
    assert seen[kind]


@pytest.mark.parametrize("seed", range(6))
def test_steps_with_scrambled_fields_never_crash_or_break_the_module(seed):
    """SPIRV-Tools #3866."""
    rng, reference = Random(seed), bundled(SHADERS[seed % len(SHADERS)])
    log = generate_unchecked(reference, seed, Recipe(only=KINDS, steps=200)).steps
    ids = [used for step in log for used in step.ids("ref")]

    def scrambled(step):
        field = rng.choice(step.fields)
        if step.kind not in KINDS or field.repeated or field.element is not int or field.role == "fresh":
            return step
        return step.replace(**{field.name: rng.choice(ids) if rng.random() < 0.5 else rng.randrange(300)})

    mixed = [one for step in log for one in (scrambled(step), step)]
    assert replay(reference, mixed).state.complaint() is None


@pytest.mark.parametrize(
    "case",
    [
        "copy_memory_across_barrier",
        "copy_memory_across_call",
        "copy_memory_drops_volatile",
        "irrelevant_clamp_bound",
        "linear_algebra_drops_no_contraction",
        "mutate_shared_pointer",
    ],
)
def test_the_last_step_of_a_known_unsound_log_is_hazardous(case):
    folder = DATA / "hazards" / case
    result = replay(open_reference(folder / "input.spvasm"), read_log(folder / "steps.transformations_json"))
    assert [verdict.outcome for verdict in result.verdicts] == [APPLIED] * (len(result.steps) - 1) + [HAZARDOUS]


def evaluate(state, value, uniforms):
    """The value of an integer or boolean expression over constants and uniforms, and how deep it nests."""
    inst = state.defs[value]
    if inst.op in (op.ConstantTrue, op.ConstantFalse):
        return inst.op == op.ConstantTrue, 0
    if inst.op == op.Constant:
        return inst.args[0], 0
    if inst.op == op.Load:
        return uniforms[state.defs[inst.args[0]].args[0]], 1
    values, depths = zip(*[evaluate(state, operand, uniforms) for operand in inst.args], strict=True)
    a, b = values[0], values[-1]
    results = {
        op.IAdd: a + b,
        op.ISub: a - b,
        op.IMul: a * b,
        op.BitwiseOr: a | b,
        op.BitwiseXor: a ^ b,
        op.CopyObject: a,
    }
    return results[inst.op] % 2**32, 1 + max(depths)


def test_an_integer_is_hidden_behind_arithmetic_and_a_uniform_and_keeps_its_value():
    reference = with_storage("%40 = OpIMul %6 %130 %131", facts=[FactConstantUniform(UniformElement(0, 1, [0]), [4])])
    depths, kinds = [], Counter()
    for seed in range(10):
        gen = run_pass(reference, "obfuscate_constants", seed)
        value, depth = evaluate(gen.state, 40, {122: 4})
        assert value == 264 * 4
        depths.append(depth)
        kinds.update(step.kind for step in gen.log)
    assert max(depths) >= 4
    assert kinds["replace_constant_with_uniform"] and kinds["replace_boolean_constant_with_constant_binary"]
    assert kinds["equation_instruction"] and kinds["add_synonym"]


def test_a_synonym_inside_a_composite_is_extracted_at_its_own_index():
    """SPIRV-Tools #3960."""
    reference = module(
        "%30 = OpCompositeConstruct %20 %10 %10 %12 | %31 = OpNot %6 %12 | OpReturn",
        declarations="%20 = OpTypeVector %6 3",
        facts=[FactDataSynonym(DataDescriptor(12, []), DataDescriptor(30, [2]))],
    )
    for name in ("replace_id_with_synonym", "apply_synonyms"):
        log = run_pass(reference, name).log
        extract, replacement = [step for step in log if step.kind != "compute_data_synonym_fact_closure"][:2]
        assert (extract.composite, extract.indices) == (30, [2])
        assert (replacement.use.user.base, replacement.synonym_id) == (31, extract.fresh_id)


def test_zero_and_null_change_places():
    reference = module("%30 = OpNot %6 %10 | OpReturn")
    gen = run_pass(reference, "interchange_zero_and_null", attempts=40)
    swaps = [step for step in gen.log if step.kind == "replace_id_with_synonym"]
    assert [gen.defs[step.synonym_id].op for step in swaps[:2]] == [op.ConstantNull, op.Constant]


def test_signedness_changes_only_where_it_is_ignored_and_not_for_wgsl():
    reference = module("%30 = OpNot %6 %12 | %31 = OpCopyObject %6 %11 | OpReturn")
    gen = run_pass(reference, "interchange_signedness")
    twin = gen.defs[next(step.synonym_id for step in gen.log if step.kind == "replace_id_with_synonym")]
    assert (twin.op, twin.type, twin.args) == (op.Constant, 7, [2])
    assert_holds(gen.state, "%31 = OpCopyObject %6 %11")
    assert run_pass(reference, "interchange_signedness", avoided=BEYOND_WGSL).log == []


@pytest.mark.parametrize("name", ["mutate_pointer", "replace_copy_object_with_store_load"])
@pytest.mark.parametrize("livesafe", [False, True])
def test_a_livesafe_function_does_not_borrow_private_memory(name, livesafe):
    copies = " | ".join(f"%{result} = OpCopyObject %6 %11" for result in range(40, 50))
    reference = module(
        declarations="%20 = OpTypePointer Private %6 | %21 = OpVariable %20 Private %11",
        functions=f"%30 = OpFunction %3 None %4 | %31 = OpLabel | {copies} | OpReturn | OpFunctionEnd",
        facts=[FactFunctionIsLivesafe(30)] * livesafe,
    )
    gen = run_pass(reference, name)
    written = [gen.defs[inst.args[0]] for inst in gen.module.blocks[31].insts if inst.op == op.Store]
    assert any(variable.block is None for variable in written) != livesafe


@pytest.mark.parametrize("own_kinds", [False, True])
def test_a_log_for_spirv_fuzz_avoids_what_it_would_lose_track_of(own_kinds):
    reference = module(
        "%30 = OpCopyObject %20 %21 | %31 = OpVectorExtractDynamic %6 %30 %11 | OpReturn",
        declarations="%20 = OpTypeVector %6 2 | %21 = OpConstantNull %20",
    )
    for name in ("replace_copy_object_with_store_load", "obfuscate_constants"):
        assert bool(run_pass(reference, name, own_kinds=own_kinds).log) == own_kinds
