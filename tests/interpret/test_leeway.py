"""Each word is exact, bounded or left out, and the comparison holds a device to just that."""

import pickle

import numpy as np
import pytest

from spvmorph.interpret.compare import compare, confirmed, variant_fault
from spvmorph.interpret.results import ASTRAY, FREE
from tests.interpret.shaders import codes, compute, fragment, run, words

SUBGROUPS = "KHR_shader_subgroup_arithmetic KHR_shader_subgroup_shuffle"
# Where f[1] stands among the buffer's words.
F1 = 65


def altered(expected, word, value, kind="<f4"):
    (name,) = expected.outputs
    data = words(expected, kind).copy()
    data[word] = value
    return {name: data.tobytes()}


def accepts(expected, word, value, kind="<f4"):
    return not compare(expected, altered(expected, word, value, kind))


def left_out(expected):
    return np.flatnonzero(codes(expected) >= FREE).tolist()


def test_arithmetic_that_does_not_round_is_exact():
    expected = run(compute("f[me] = dot(vec2(f[me], 0.25), vec2(3, -2)) * 0.5 + floor(f[me] * 0.75);"))
    assert expected.is_exact
    assert words(expected, "<f4")[F1] == 1.25
    assert not accepts(expected, F1, np.nextafter(np.float32(1.25), 2))


def test_a_difference_names_its_word():
    expected = pickle.loads(pickle.dumps(run(compute("v[me] *= 3;"))))
    (difference,) = compare(expected, altered(expected, 2, 7, "<u4"))
    assert str(difference) == "buffer set 0 binding 0, word 2: expected 6, got 7"


def test_the_sign_of_a_zero_is_free_in_a_float_alone():
    expected = run(compute("f[me] *= 0; v[me] *= 0; v[me + 8] = floatBitsToUint(f[me]);"))
    assert accepts(expected, F1, -0.0)
    assert not accepts(expected, 1, -0.0)
    assert left_out(expected) == list(range(8, 16))


def test_bits_survive_a_trip_through_a_float_but_not_through_arithmetic():
    assert run(compute("float held = uintBitsToFloat(me); v[me] = floatBitsToUint(held);")).is_exact
    assert left_out(run(compute("v[me] = floatBitsToUint(uintBitsToFloat(me) * f[1]);"))) == list(range(8))


@pytest.mark.parametrize(
    ("expression", "true", "allowed", "refused"),
    [
        ("x / 3", 1 / 3, 2.5 * 2**-25, 1e-5),
        ("x * 0.1 + 0.3", 0.4, 2**-25, 1e-5),
        ("sin(x)", np.sin(1), 2**-11, 2e-3),
        ("log2(x * 1.5)", np.log2(1.5), 2**-21, 1e-5),
        ("pow(x * 0.75, 32)", 0.75**32, 1e-9, 1e-7),
        # Regrouped, these round at the size of the terms that cancel.
        ("(x * 4096 - f[1] * 4096) + 0.1", 0.1, 2**-12, 0.01),
        ("(x * 0.1 + 1000) - 1000", 0.1, 2**-14, 0.01),
    ],
)
def test_a_bound_holds_what_vulkan_allows_and_little_more(expression, true, allowed, refused):
    expected = run(compute(f"float x = f[1]; f[2] = {expression};", size=1))
    assert all(accepts(expected, F1 + 1, true + side * allowed) for side in (-1, 1))
    assert not any(accepts(expected, F1 + 1, true + side * refused) for side in (-1, 1))


def test_a_long_sum_may_be_regrouped_into_a_later_term():
    """Lavapipe does so: each small term is then rounded at the size of the large one."""
    expected = run(compute("float sum = 0; for (int i = 0; i < 49; i++) sum += f[3] / 392; f[1] += sum;", size=1))
    regrouped = np.float32(1)
    for _ in range(49):
        regrouped += np.float32(3) / np.float32(392)
    assert abs(regrouped - 1.375) > 16 * 2**-23
    assert accepts(expected, F1, regrouped)


@pytest.mark.parametrize("expression", ["sqrt(-x)", "x / f[0]", "x * 3e38 * 9", "pow(-x, 2)", "sin(x * 1e6)"])
def test_infinities_and_results_outside_a_domain_are_left_out(expression):
    assert left_out(run(compute(f"float x = f[1]; f[2] = {expression};", size=1))) == [F1 + 1]


def test_relaxed_precision_may_be_sixteen_bits():
    expected = run(
        compute("mediump float x = f[1] * 0.1; f[1] = x * x; mediump uint n = v[9] * 9000; v[0] = n;", size=1)
    )
    assert accepts(expected, F1, np.float16(0.1) * np.float16(0.1))
    assert not accepts(expected, F1, 0.0102)
    assert left_out(expected) == [0]


def test_a_relaxed_member_or_result_may_be_cut_too():
    declarations = """layout(binding = 1, std430) buffer Mixed { mediump float low; float high, returned; };
    mediump float cut(float x) { return x; }"""
    expected = run(compute("low = high = f[1] * 4097; returned = cut(high);", declarations, size=1))
    (_, bounds), name = list(expected.leeway.values())[1].bounds["<f4"], list(expected.outputs)[1]
    assert np.frombuffer(expected.outputs[name], "<f4").tolist() == [4097] * 3
    assert (bounds >= 1).tolist() == [True, False, True]


def test_a_conversion_is_exact_unless_its_operand_is_near_a_step():
    assert left_out(run(compute("v[me] = uint(f[me + 1] / 3);"))) == [2, 5]


def test_a_fragment_whose_branch_may_go_either_way_is_left_out_alone():
    expected = run(fragment("color = vec4(0); if (at.x / 3 > 1.5) discard;"))
    astray = (codes(expected) == ASTRAY).reshape(32, 32, 4)
    assert astray[:, 4].all()
    assert astray.sum() == 32 * 4
    assert not expected.reach_is_certain


def test_an_invocation_that_may_take_another_path_may_write_anywhere():
    assert run(compute("if (f[me] / 3 > 2.5) v[me] = 1;")).is_exact
    assert run(compute("if (f[me] / 3 > 2) v[me] = 1;")).compared_share == 0


def test_an_index_that_may_differ_frees_the_whole_array_and_no_more():
    expected = run(compute("f[atomicAdd(v[0], 1)] = me;"))
    assert left_out(expected) == list(range(64, 128))
    assert words(expected)[0] == 8


@pytest.mark.parametrize(
    ("body", "free"),
    [
        ("atomicAdd(v[0], me); atomicMax(v[1], me); v[me + 8] = atomicAdd(v[me + 16], 1);", []),
        ("atomicExchange(v[0], me);", [0]),
        ("atomicAdd(v[0], 1); atomicXor(v[0], me);", [0]),
        ("v[me + 8] = atomicAdd(v[me / 7], 1);", list(range(8, 15))),
        ("if (me == 0) v[8] = atomicAdd(v[0], 1); if (me == 1) atomicAdd(v[0], 1);", [8]),
    ],
)
def test_what_hangs_on_the_order_of_atomics_is_left_out(body, free):
    assert left_out(run(compute(body))) == free


def test_atomics_contend_across_workgroups():
    shader = compute("v[me + 8] = atomicExchange(v[0], me);", size=1)
    assert left_out(run(shader)) == []
    assert left_out(run(shader, workgroups=(2, 1, 1))) == [0, 8, 9]


@pytest.mark.parametrize(
    ("body", "free"),
    [
        ("v[me] = subgroupAdd(me);", list(range(8))),
        ("v[me] = subgroupInclusiveAdd(me);", list(range(8))),
        ("v[me] = gl_SubgroupSize;", list(range(8))),
        ("v[me] = subgroupShuffleXor(me, 1);", list(range(8))),
        ("v[me] = subgroupShuffleXor(me, 0) + subgroupMax(v[9]);", []),
        ("uint sum = subgroupAdd(me); if (subgroupElect()) atomicAdd(v[0], sum);", []),
        ("if (me < 2) v[me] = subgroupAdd(me);", [0, 1]),
    ],
)
def test_what_hangs_on_subgroups_is_left_out(body, free):
    assert left_out(run(compute(body, extensions=SUBGROUPS))) == free


def test_a_sample_on_a_texel_boundary_may_be_of_either_texel():
    declarations = "layout(binding = 0) uniform sampler2D picture;"
    left, between, right = (
        run(fragment(f"color = texture(picture, vec2({u}, 0.07));", declarations)) for u in (0.2, 0.25, 0.3)
    )
    assert left.is_exact
    assert compare(left, right.outputs)
    assert not compare(between, left.outputs) + compare(between, right.outputs)


def test_a_variant_must_keep_each_value_that_its_reference_gives():
    reference = run(fragment("color = vec4(0, 1, 2, 0);"))
    assert variant_fault(reference, run(fragment("color = vec4(-0.0, 1, 2, 0);"))) is None
    assert "word 2: expected 2, got 3" in variant_fault(reference, run(fragment("color = vec4(0, 1, 3, 0);")))
    assert "no value to attachment 0, word 3" in variant_fault(reference, run(fragment("color.rgb = vec3(0, 1, 2);")))


def test_a_wrong_word_is_confirmed_unless_the_variant_itself_allows_it():
    reference = run(compute("v[me] = 1;"))
    wrong = altered(reference, 1, 0, "<u4")
    assert confirmed(reference, run(compute("float idle; if (f[me] / 3 > 2) idle = 1; v[me] = 1;")), wrong)
    assert not confirmed(reference, run(compute("v[me] = uint(f[3] / 3);")), wrong)
