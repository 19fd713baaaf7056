"""What shaders in the wild do: undefined outputs, aliased widths, addresses as integers, unusable defaults."""

from dataclasses import replace
from functools import partial

import pytest

from spvmorph.inputs.make import make_job
from spvmorph.interpret.compare import compare
from spvmorph.interpret.results import ASTRAY, EXACT, FREE, UNSET, UndefinedBehaviourError
from spvmorph.interpret.run import interpret
from spvmorph.interpret.settle import settle
from spvmorph.targets.catalogue import open_target
from spvmorph.toolchain.assembly import disassemble
from tests.interpret.shaders import codes, compute, fragment, glsl, run, words
from tests.support import assembled

_ALIASED = "layout(binding = 0, std430) coherent buffer Narrow { uint16_t h[128]; };"
_ADDRESSES = "EXT_buffer_reference EXT_buffer_reference_uvec2 EXT_shader_explicit_arithmetic_types"


def settled(shader, **options):
    return settle(shader.module, partial(make_job, shader.module, (), None, None), **options)


def test_only_the_reference_may_leave_an_output_undefined():
    job, expected = settled(fragment("float unset; color = vec4(1, unset, 0, 0);"))
    assert job.undefined_outputs == ((0, 1),) and codes(expected)[1] == UNSET and codes(expected)[0] < FREE
    with pytest.raises(UndefinedBehaviourError, match="reaches an output"):
        interpret(fragment("float unset; color = vec4(1, unset, unset, 0);").module, job)
    with pytest.raises(UndefinedBehaviourError, match="reaches an output"):
        settled(compute("uint unset; v[me] = unset;"))


def aliased(body):
    text = disassemble(compute(body, _ALIASED, extensions="EXT_shader_explicit_arithmetic_types").binary)
    marks = (
        f"{line}\n{line.replace('Binding 0', 'Aliased')}" if "Binding 0" in line else line for line in text.splitlines()
    )
    return assembled("\n".join(marks)).shader


def test_aliases_of_several_widths_share_their_bytes():
    expected = run(aliased("v[me] = 0x30002u; h[2 * me + 1] += uint16_t(me); v[8 + me] = v[me];"))
    assert words(expected)[8:10].tolist() == [0x30002, 0x40002] and expected.is_exact
    assert codes(run(aliased("v[me] = floatBitsToUint(sin(f[me])); h[32 + 2 * me] = h[2 * me + 1];")))[16] == FREE
    with pytest.raises(UndefinedBehaviourError, match="a data race"):
        run(aliased("if (me == 0) v[0] = 1; if (me == 1) h[1] = uint16_t(1);"))


def addressing(body):
    text = f"""layout(buffer_reference, buffer_reference_align = 4) buffer At {{ uint value; }};
    layout(push_constant) uniform P {{ uint64_t base; uvec2 pair; }}; layout(binding = 0) buffer B {{ uint r[2]; }};
    uint read(uint64_t address) {{ return At(address).value; }} void main() {{ {body} }}"""
    return glsl(text, "comp", _ADDRESSES, "vulkan1.2")


def test_an_integer_that_becomes_an_address_is_given_one():
    shader = addressing("At(base + 8).value = 5; At(pair).value = 6; r[0] = read(base + 8); r[1] = uint(base);")
    job, expected = settled(shader)
    assert words(expected)[0] == 5 and codes(expected).tolist() == [EXACT, FREE]
    with open_target("lavapipe") as driver:
        assert compare(expected, driver.run(shader.binary, job).outputs) == []
    assert ASTRAY in codes(settled(addressing("r[0] = read(base + 4 * uint(sin(float(r[1] % 1)) + 1));")).expected)


def test_a_restricted_address_is_followed_into_calls_as_it_would_be_once_inlined():
    text = """layout(buffer_reference) buffer At { uint value; }; layout(push_constant) uniform P { At at; };
    void set(At other) { other.value = 1; } void main() { restrict At own = at; set(at); own.value = 2; }"""
    with pytest.raises(UndefinedBehaviourError, match="not both Aliased"):
        run(glsl(text, "comp", _ADDRESSES, "vulkan1.2"))


def test_fragments_that_race_are_run_one_at_a_time():
    job, _ = settled(fragment("r = uint(at.x); color = vec4(1);", "layout(binding = 0) buffer B { uint r; };"))
    assert job.frame == (1, 1)


def test_a_workgroup_size_takes_the_default_that_is_meant():
    text = "layout(local_size_x_id = 0) in; layout(constant_id = 0) const uint SIZE = 64;"
    shader = glsl(
        text + "layout(binding = 0) buffer B { uint r[]; }; void main() { r[gl_LocalInvocationIndex] = SIZE; }", "comp"
    )
    assert settled(shader).job.local_size == (64, 1, 1)


def test_only_a_corner_of_a_costly_frame_is_kept():
    shader = fragment("color = vec4(0); for (int i = 0; i < 400; i++) color.x += 1;")
    large = replace(make_job(shader.module), frame=(256, 256))
    assert settle(shader.module, lambda _: large, wanted_share=0.9).job.frame == (64, 64)
    assert settle(shader.module, lambda _: large, budget=10_000, cuts_frame=True).job.frame == (64, 64)
    assert settle(shader.module, lambda _: large, cuts_frame=True).job.frame == (256, 256)
