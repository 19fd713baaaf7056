"""Undefined behaviour is found and named, and what only looks like it is not."""

import pytest

from spvmorph.interpret.results import UNSET, OutOfBudgetError, UndefinedBehaviourError, UnsupportedError
from spvmorph.interpret.run import interpret
from tests.interpret.shaders import codes, compute, fragment, job_of, run, words
from tests.support import module

SHARED = "shared uint s[8]; layout(binding = 1, r32ui) uniform uimage2D image;"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("v[me * 10] = 1;", r"index 70 is out of range for 64 elements, at `.*OpAccessChain.*invocation \(7, 0, 0\)"),
        ("uint a[3] = uint[](1, 2, 3); v[me] = a[int(me) - 1];", r"index -1 is out of range.*invocation \(0, 0, 0\)"),
        ("v[me] = uvec4(1, 2, 3, 4)[me];", r"out of range.*invocation \(4, 0, 0\)"),
        ("uint unused = 7 / (me - 2);", r"division by zero, at `.*OpUDiv.*invocation \(2, 0, 0\)"),
        ("v[me] = int(v[1] << 31) / (int(me) - 9 | -1);", "signed division overflows"),
        ("v[me] = (int(me) - 1) % 3;", r"OpSMod\) reaches an output"),
        ("v[me] = 1u << me * 5;", r"OpShiftLeftLogical\) reaches an output, at `OpStore.*invocation \(7, 0, 0\)"),
        ("v[me] = bitfieldExtract(me, 26, int(me));", r"OpBitFieldUExtract\) reaches an output"),
        ("v[me] = uint(f[me] - 2);", "does not fit its integer, at .*OpConvertFToU"),
        ("v[me] = int(f[me] * 1e9);", "does not fit its integer, at .*OpConvertFToS"),
        ("v[me] = clamp(me, 5, me);", "reaches an output"),
        ("uint x; if (me > 0) x = 1; v[me] = x * 0;", r"unset variable %\d+ \(x\) reaches an output"),
        ("uint x; if (me < 7) x = 1; if (x > 0) v[me] = 1;", r"reaches a branch.*invocation \(7, 0, 0\)"),
        ("uint x; v[x & 1] = 1;", "reaches an index"),
        ("uint x; uint unused = 1 / (x | me);", "reaches a divisor"),
        ("uint a[8]; a[me] = 1; v[me] = a[me ^ 1];", r"\(a\) reaches an output"),
        ("v[me] = s[me];", r"\(s\) reaches an output"),
        ("v[me] = imageLoad(image, ivec2(me, -1)).x;", "outside its image, at .*OpImageRead"),
        ("v[0] = 1;", "data race on the buffer at set 0 binding 0"),
        ("v[me] = v[me + 1];", r"data race.*OpStore.*invocation \(1, 0, 0\).*OpLoad.*invocation \(0, 0, 0\)"),
        ("s[me] = me; v[me] = s[me ^ 1];", "data race on the workgroup variable"),
        ("v[me] = 1; barrier(); v[me + 8] = v[me ^ 1];", "data race on the buffer"),
        ("atomicAdd(v[0], 1); v[me + 8] = v[0];", "data race"),
        ("imageStore(image, ivec2(me / 2), uvec4(1));", "data race on the image"),
        ("if (me < 5) barrier();", r"barrier is not reached by invocation \(5, 0, 0\)"),
        ("if (me == 3) return; barrier();", r"barrier is not reached by invocation \(3, 0, 0\)"),
        ("for (uint i = 0; i <= me; i++) barrier();", "barrier is not reached"),
    ],
)
def test_undefined_behaviour_is_named(body, message):
    with pytest.raises(UndefinedBehaviourError, match=message):
        run(compute(body, SHARED))


@pytest.mark.parametrize(
    ("body", "first_words"),
    [
        ("v[me] = me > 0 ? 6 / me : 9;", [9, 6, 3, 2]),
        ("uint x; if (me > 1) x = 4; v[me] = mix(7, x, me > 1);", [7, 7, 4, 4]),
        ("bool unset; bool never = me > 99; v[me] = uint(never && unset);", [0, 0, 0, 0]),
        ("uint x; v[me] = x; v[me] = me * 2;", [0, 2, 4, 6]),
        ("uvec2 half_set; half_set.y = me; v[me] = (half_set + 1).y;", [1, 2, 3, 4]),
        ("uint wide = 1u << me * 9; v[me] = me < 4 ? wide : 0;", [1, 1 << 9, 1 << 18, 1 << 27]),
        ("s[me] = me; barrier(); v[me] = s[me ^ 1];", [1, 0, 3, 2]),
        ("v[me + 8] = me; memoryBarrierBuffer(); barrier(); v[me] = v[(me ^ 1) + 8];", [1, 0, 3, 2]),
        ("atomicAdd(v[0], me); if (me == 1) v[1] = v[40];", [28, 40, 2, 3]),
    ],
)
def test_what_is_well_defined_runs(body, first_words):
    expected = run(compute(body, SHARED))
    assert words(expected)[:4].tolist() == first_words
    assert expected.is_exact


def test_no_barrier_orders_two_workgroups():
    shader = compute("v[me] = 1; memoryBarrierBuffer(); barrier(); f[me] = v[(me + 1) % 16];")
    assert run(shader).is_exact
    with pytest.raises(UndefinedBehaviourError, match=r"data race.*workgroup \(1, 0, 0\)"):
        run(shader, workgroups=(2, 1, 1))


def test_a_race_is_found_among_more_accesses_than_are_kept():
    body = (
        "if (me == 3) v[9] = 1; uint sum = 0; for (int i = 0; i < 300; i++) sum += v[i & 7]; if (me == 700) sum = v[9];"
    )
    with pytest.raises(UndefinedBehaviourError, match=r"data race.*\(3, 0, 0\).*\(700, 0, 0\)"):
        run(compute(body, size=1024))


def test_reaching_op_unreachable():
    with pytest.raises(UndefinedBehaviourError, match="OpUnreachable is reached"):
        run(module("OpUnreachable").shader)


def test_a_branch_on_op_undef_counts_though_both_targets_are_one():
    body = "%20 = OpUndef %5 | OpSelectionMerge %21 None | OpBranchConditional %20 %21 %21 | %21 = OpLabel | OpReturn"
    with pytest.raises(UndefinedBehaviourError, match=r"%20 \(OpUndef\) reaches a branch"):
        run(module(body).shader)


def test_a_derivative_needs_the_whole_quad():
    assert run(fragment("color = vec4(0); if (at.x > 4) color.y = 1; color.x = dFdx(at.x);")).is_exact
    with pytest.raises(UndefinedBehaviourError, match=r"OpDPdx\) reaches an output.*fragment at \(5, 0\)"):
        run(fragment("color = vec4(0); if (at.x > 5) color.x = dFdx(at.x);"))


def test_an_output_may_be_left_unset_but_not_be_given_an_undefined_value():
    expected = run(fragment("color.rgb = vec3(1); color.a = color.a;"))
    assert (codes(expected) == UNSET).tolist() == [False, False, False, True] * 1024
    with pytest.raises(UndefinedBehaviourError, match="reaches an output"):
        run(fragment("vec4 partial; partial.rgb = vec3(1); color = partial;"))
    assert run(fragment("vec4 unset; color = unset; if (at.x > 0) discard;")).is_exact


def test_the_budget_ends_an_endless_loop():
    shader = compute("while (v[me] != 3 || me == 3) {}")
    with pytest.raises(OutOfBudgetError, match="limit of 5000 instructions"):
        interpret(shader.module, job_of(shader), budget=5000)


def test_an_unknown_instruction_is_named_only_if_it_runs():
    text, declarations = "color = vec4(0); if (at.x > {}) sparseTextureARB(picture, at, color);", _PICTURE
    assert run(fragment(text.format(99), declarations, "ARB_sparse_texture2")).is_exact
    with pytest.raises(UnsupportedError, match="OpImageSparseSampleImplicitLod"):
        run(fragment(text.format(0), declarations, "ARB_sparse_texture2"))


def test_ordering_by_atomics_is_not_called_a_race():
    body = """if (me == 0) { v[1] = 5; memoryBarrierBuffer(); atomicExchange(v[0], 1); }
    if (me == 1 && atomicOr(v[0], 0) == 1) { memoryBarrierBuffer(); v[2] = v[1]; }"""
    with pytest.raises(UnsupportedError, match="ordering accesses with OpAtomicOr"):
        run(compute(body))


_PICTURE = "layout(binding = 0) uniform sampler2D picture;"
