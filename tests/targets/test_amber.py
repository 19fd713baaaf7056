"""AmberScript tests that we write."""

import re
from dataclasses import replace

import numpy as np
import pytest

from spvmorph.inputs.layout import UnrunnableError
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse
from spvmorph.targets.executors.amber.script import amber_script
from spvmorph.toolchain.assembly import assemble
from tests.inputs.glsl import floats, glsl, job_of, words
from tests.support import lines
from tests.targets.opened import case, target


def exported(stage, text):
    binary = glsl(stage, text)
    job = job_of(binary, attempt=2)
    return binary, job, amber_script(binary, job, interpret(parse(binary), job))


def bounds(script, name):
    """The least and the greatest values that the script lets each number of a buffer have."""
    rows = re.findall(rf"^EXPECT {name} IDX \d+ (EQ|GE|LE) (.*)", script, re.MULTILINE)
    return [np.array(" ".join(row for how, row in rows if how != other).split(), float) for other in ("LE", "GE")]


def test_a_compute_test_holds_the_shader_its_inputs_and_its_exact_results():
    binary, job = case("heap_sort.comp")
    expected = interpret(parse(binary), job)
    script = amber_script(binary, job, expected)
    assert script.startswith("#!amber\n")
    assert assemble(re.search(r"SPIRV-ASM TARGET_ENV spv1.\d\n(.*?)END", script, re.DOTALL)[1])[20:] == binary[20:]
    given = re.search(r"BUFFER buffer_0_1 DATA_TYPE uint32 DATA(.*?)END", script, re.DOTALL)[1]
    assert [*map(int, given.split())] == words(job.buffers[1].data).tolist()
    assert {"BIND BUFFER buffer_0_0 AS uniform DESCRIPTOR_SET 0 BINDING 0", "RUN test 1 1 1"} <= set(lines(script))
    assert all((each == words(expected.outputs.raw())).all() for each in bounds(script, "buffer_0_1"))


@pytest.mark.parametrize(
    ("stage", "output", "name"), [("frag", "colour", "attachment_0"), ("vert", "gl_Position", "buffer_0_0")]
)
def test_inexact_results_get_bounds_that_a_driver_meets_and_a_small_error_does_not(stage, output, name):
    declared = "layout(location = 0) out vec4 colour;" * (stage == "frag")
    binary, job, script = exported(
        stage, f"layout(location = 0) in vec4 a; {declared} void main() {{ {output} = exp(a); }}"
    )
    low, high = bounds(script, name)
    actual = floats(target("lavapipe").run(binary, job).outputs.raw())
    assert ((low <= actual) & (actual <= high)).all()
    assert (actual * 1.001 > high).all()


def test_a_name_that_would_end_the_shader_early_makes_it_hexadecimal():
    _, _, script = exported("comp", "layout(binding = 0) buffer BLEND { double v; }; void main() { v = 1; }")
    assert "BLEND" not in script
    assert re.search(r"SPIRV-HEX.*\n0x03 0x02 0x23 0x07 [\s0-9a-fx]*\wEND\n", script)
    assert "DEVICE_FEATURE shaderFloat64" in script


def test_what_amber_cannot_say_is_refused():
    with pytest.raises(UnrunnableError, match="cube"):
        exported("frag", "layout(binding = 0) uniform samplerCube sky; void main() {}")
    binary, job = case("heap_sort.comp")
    with pytest.raises(UnrunnableError, match="entry point"):
        amber_script(binary, replace(job, entry_point="main\nRUN other 1 1 1"))
