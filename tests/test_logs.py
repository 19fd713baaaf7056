"""Logs: their two forms, and what replay promises of any list of steps."""

import json
import os
import subprocess
import sys
from random import Random

import pytest

from spvmorph.errors import InputError
from spvmorph.generate.variant import Recipe, generate_unchecked
from spvmorph.toolchain.shader import BUNDLED, bundled_shaders
from spvmorph.transforms.builder import Freedom
from spvmorph.transforms.kinds.control_flow.add_loop_preheader import AddLoopPreheader
from spvmorph.transforms.kinds.control_flow.split_block import SplitBlock
from spvmorph.transforms.kinds.declarations.constant_kinds import AddConstantBoolean
from spvmorph.transforms.log import log_schema, read_log
from spvmorph.transforms.record import Record
from spvmorph.transforms.replay import DEFECTIVE, replay, replay_validated, start_replay
from spvmorph.transforms.step import Step
from spvmorph.transforms.vocabulary.sites import Site
from tests.support import DATA, DONORS, bundled, module, replayed_through_both_forms

SAMPLE = [AddConstantBoolean(50, True, False), SplitBlock(Site(15, 253, 0), 51)]


def variant_of(seed, steps=400):
    reference = bundled(Random(seed).choice(bundled_shaders()).name)
    return reference, generate_unchecked(reference, seed, Recipe(Freedom(DONORS), steps=steps))


@pytest.mark.parametrize("seed", range(20))
def test_a_log_replays_to_its_variant_through_both_forms(seed):
    replayed_through_both_forms(*variant_of(seed))


@pytest.mark.parametrize("seed", range(100, 130))
def test_any_subset_in_any_order_replays_to_a_valid_module(seed):
    reference, variant = variant_of(seed)
    rng = Random(seed)
    subset = [step for step in variant.steps if rng.random() < 0.8]
    assert replay(reference, subset).state.complaint() is None
    assert replay(reference, rng.sample(subset, len(subset)) * 2).state.complaint() is None


def scrambled(value, rng, ids):
    if isinstance(value, Record):
        field = rng.choice(value.fields)
        return value.replace(**{field.name: scrambled(getattr(value, field.name), rng, ids)})
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return rng.choice([0, 1, 2, value + 1, 0xFFFFFFFF, rng.choice(ids), rng.choice(ids), rng.choice(ids)])
    if not value or (isinstance(value, list) and rng.random() < 0.2):
        return value[: len(value) // 2]
    at = rng.randrange(len(value))
    return type(value)([*value[:at], scrambled(value[at], rng, ids), *value[at + 1 :]])


@pytest.mark.parametrize("seed", range(200, 220))
def test_preconditions_decline_steps_with_wrong_fields(seed):
    """SPIRV-Tools #3866: a precondition crashed where an id named something else than it expected."""
    reference, variant = variant_of(seed, 250)
    rng, ids = Random(seed), list(replay(reference, variant.steps).state.defs)
    log = [one for step in variant.steps for one in (scrambled(step, rng, ids), step)[rng.random() < 0.5 :]]
    assert replay_validated(reference, log).state.complaint() is None


def test_a_seed_gives_the_same_bytes_under_any_hash_seed(tmp_path):
    """SPIRV-Tools #3607: the order of hash tables leaked into logs."""
    shaders = [BUNDLED / "stack_machine_ssa.comp.spv", BUNDLED / "voxel_ray_march.frag.spv"]
    for hash_seed in "12":
        command = [sys.executable, "-m", "spvmorph", "fuzz", *shaders, "-o", tmp_path / hash_seed]
        subprocess.run([*command, "--count=8", "--seed=5"], env=os.environ | {"PYTHONHASHSEED": hash_seed}, check=True)
    first, second = ({path.name: path.read_bytes() for path in (tmp_path / name).iterdir()} for name in "12")
    assert len(first) == 32
    assert first == second


def test_overflow_ids_start_above_every_fresh_id_even_of_steps_that_do_not_apply():
    log = [*SAMPLE, AddLoopPreheader(9999, 60, [61, 700])]
    assert log[-1].fresh_ids() == [60, 61, 700]
    assert start_replay(module(), log).overflow_id() == 701


def test_a_step_that_breaks_the_module_unforeseen_is_skipped_and_named():
    class Breaker(Step):
        def applies(self, state):
            return True

        def apply(self, state):
            state.module.remove(state.defs[3])

    result = replay_validated(module(), [SAMPLE[0], Breaker(), SAMPLE[1]])
    assert result.steps == SAMPLE
    assert result.verdicts[1].outcome == DEFECTIVE


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: "\n\n" + json.dumps(json.loads(text), indent=2).replace("\n", "\r\n"),
        lambda text: text.replace("freshId", "fresh_id").replace("splitBlock", "split_block"),
        lambda text: text.replace("51", '"51"'),
    ],
)
@pytest.mark.parametrize("name", ["é a.transformations_json", "steps.txt"])
def test_json_logs_as_people_save_them(tmp_path, save, name):
    (tmp_path / name).write_bytes(save(log_schema().to_json(SAMPLE)).encode())
    assert read_log(tmp_path / name) == SAMPLE


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.transformations", (DATA / "golden/full/01.transformations").read_bytes()[:1001], "cut short"),
        ("a.transformations", b"\x0a\x03\xc2\x0c\x00", "transformation 1 is of unknown kind 200"),
        ("a.transformations", b"\x0a\x00", "transformation 1 is empty"),
        ("a.transformations", b"\x10\x01", "not a binary list"),
        ("a.transformations_json", b"", "expected a JSON object"),
        ("a.transformations_json", b'{"transformation": [{"noSuchKind": {}}]}', "noSuchKind"),
        ("a.transformations_json", b'{"transformation": [', "line 1 column 21"),
        ("a.transformations_json", b'{"transformation": ' + b"[" * 100_000, "."),
        ("a.transformations_json", "{}".encode("utf-16"), "UTF-8"),
    ],
    ids=range(9),
)
def test_bad_logs_are_refused_with_the_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_log(tmp_path / name)


def test_an_empty_binary_log_has_no_steps(tmp_path):
    (tmp_path / "a.transformations").touch()
    assert read_log(tmp_path / "a.transformations") == []
