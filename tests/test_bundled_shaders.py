"""The bundled shaders that have no stored hash: the interpreter says what they give."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from spvmorph.interpret.compare import compare
from spvmorph.targets.catalogue import open_target
from spvmorph.toolchain.assembly import disassemble
from spvmorph.toolchain.shader import bundled_shaders
from testbed.meaning import settled
from tests.support import DATA, bundled

HASHED = json.loads((DATA / "expected.json").read_text())
UNHASHED = [path.name for path in bundled_shaders() if path.stem not in HASHED and "textured" not in path.name]


@pytest.fixture(scope="module")
def lavapipe():
    with closing(open_target("lavapipe")) as target:
        yield target


@pytest.mark.parametrize("name", UNHASHED)
def test_the_result_is_defined_and_exact_and_lavapipe_gives_it(name, lavapipe):
    reference = bundled(name)
    assert reference.uniform_values
    assert not reference.ignored_facts
    job, expected = settled(reference)
    assert expected.is_exact
    assert expected.reach_is_certain
    assert compare(expected, lavapipe.run(reference.shader.binary, job).outputs) == []


@pytest.mark.skipif(not Path("/usr/bin/spirv-val").exists(), reason="the system has no validator")
@pytest.mark.parametrize("path", bundled_shaders(), ids=lambda path: path.name)
def test_the_systems_validator_takes_it_too(path):
    environment, options = bundled(path.name).shader.validator
    subprocess.run(
        ["/usr/bin/spirv-val", "--target-env", environment, *(f"--{each}" for each in options), path], check=True
    )


@pytest.mark.parametrize("name", [name for name in UNHASHED if "_ssa" in name])
def test_an_ssa_form_gives_what_its_source_does(name):
    assert "OpPhi" in disassemble(bundled(name).shader.binary)
    assert settled(bundled(name)).expected.outputs == settled(bundled(name.replace("_ssa", ""))).expected.outputs


@pytest.mark.parametrize(
    ("name", "feature"),
    [
        ("token_scanner.comp", "OpSwitch"),
        ("turtle_spiral.frag", "OpSwitch"),
        ("narrow_codec.comp", "OpTypeInt 8"),
        ("narrow_codec.comp", "OpTypeInt 16"),
        ("long_roots.comp", "OpTypeInt 64"),
        ("specialised_stencil.comp", "OpSpecConstantOp"),
        ("league_table.comp", "OpCopyLogical"),
        ("subgroup_census.comp", "OpGroupNonUniformIAdd"),
        ("addressed_merge.comp", "PhysicalStorageBuffer"),
        ("traced_hailstones.frag", "DebugDeclare"),
        ("traced_hailstones_ssa.frag", "DebugValue"),
    ],
)
def test_a_binary_holds_the_feature_that_it_is_there_for(name, feature):
    assert feature in disassemble(bundled(f"{name}.spv").shader.binary)
