"""Each rule of the judge, on made-up traces: a case that it decides, and a like one that it does not."""

from functools import cache

import pytest

from spvmorph.oracle import judge
from spvmorph.oracle.expectation import OwnFaultError, result_of
from spvmorph.oracle.judge import judge_module, judge_variant, with_second_opinion
from spvmorph.oracle.prepared import Prepared, with_job
from spvmorph.oracle.source import Source
from spvmorph.oracle.tolerance import loose_expectation
from spvmorph.targets.records import Options, StageResult, Trace
from spvmorph.toolchain.assembly import assemble, disassemble
from tests.interpret.shaders import compute, fragment, job_of

RIGHT, WRONG = "v[me] = me + 1;", "v[me] = me + 2;"
UNDEFINED = "v[me] = me + 1 + 0 * v[me + 999];"
ENDLESS = "while (v[63] != 77777) v[me] = me + 1;"
UNSUPPORTED = "v[me] = me + 1; if (v[63] != 77777) v[me] += 0 * clock2x32ARB().x;"
# The interpreter cannot say which way a device goes.
UNCERTAIN = "if (sin(f[me] + 1) == sin(f[me] + 1.0000001)) v[me] = me + 1; else v[me] = me + 1;"
LOOPING = "for (uint i = 0; i < 50; i++) v[me] = me + 1;"


@cache
def module(body):
    return compute(body, extensions="ARB_shader_clock").binary


@cache
def prepared(body=RIGHT):
    shader = compute(body, extensions="ARB_shader_clock")
    return with_job(Source("reference", shader.binary, shader.validator, "{}"), job_of(shader))


def outputs(body):
    return prepared(body).expected.outputs


def ran(status="ok", gave=None, compile_only=False, **rest):
    result = StageResult(status, outputs=gave and outputs(gave), component="driver", **rest)
    return Trace((result,), Options(compile_only=compile_only))


def translated(body=None, status="ok", compile_only=False):
    written = body and module(body)
    result = StageResult(status, written=written, component="translator")
    return Trace((result,), Options(compile_only=compile_only), True, written)


def verdict(trace, variant=RIGHT, reference=RIGHT):
    binary = variant if isinstance(variant, bytes) else module(variant)
    return judge_variant(prepared(reference), binary, trace, prepared(reference).expected)


@pytest.mark.parametrize(
    ("trace", "variant", "status"),
    [
        (lambda: ran(gave=RIGHT), RIGHT, "ok"),
        (lambda: ran(gave=WRONG), RIGHT, "wrong"),
        (lambda: ran(gave=WRONG, compile_only=True), WRONG, "ok"),
        (lambda: ran(gave=WRONG, excuse="a limit"), RIGHT, "unsupported"),
        (lambda: ran(gave=RIGHT, excuse="a limit"), RIGHT, "ok"),
        (lambda: ran(gave=WRONG), UNSUPPORTED, "ok"),
        (lambda: ran(gave=WRONG), UNCERTAIN, "wrong"),
        (lambda: ran("unsupported"), UNDEFINED, "unsupported"),
        (lambda: ran("crash"), RIGHT, "crash"),
        (lambda: ran("crash", compile_only=True), UNDEFINED, "crash"),
        (lambda: ran("hang"), LOOPING, "hang"),
        (lambda: ran("hang"), UNSUPPORTED, "unsupported"),
        (lambda: ran("hang", compile_only=True), UNSUPPORTED, "hang"),
        (lambda: translated(status="hang"), UNSUPPORTED, "hang"),
        (lambda: translated(status="crash"), UNDEFINED, "crash"),
        (lambda: translated(WRONG, "invalid"), RIGHT, "invalid"),
        (lambda: translated(LOOPING), RIGHT, "ok"),
        (lambda: translated(WRONG), RIGHT, "wrong"),
        (lambda: translated(WRONG), UNCERTAIN, "wrong"),
        (lambda: translated(WRONG, compile_only=True), RIGHT, "ok"),
        (lambda: translated(UNDEFINED), RIGHT, "wrong"),
        (lambda: translated(ENDLESS), RIGHT, "wrong"),
        (lambda: translated(UNSUPPORTED), RIGHT, "unsupported"),
        (lambda: translated(UNSUPPORTED, compile_only=True), RIGHT, "ok"),
        (lambda: translated(WRONG, "unsupported"), UNDEFINED, "unsupported"),
        (lambda: translated(RIGHT), UNDEFINED, "ok"),
    ],
)
def test_a_verdict(trace, variant, status):
    found = verdict(trace(), variant)
    assert found.status == status
    assert found.component == (trace().tested.component if status not in ("ok", "unsupported") else "")


@pytest.mark.parametrize("trace", [lambda: ran(gave=WRONG), lambda: ran("crash"), lambda: translated(WRONG)])
@pytest.mark.parametrize(("variant", "said"), [(UNDEFINED, "undefined"), (WRONG, "differs")])
def test_a_variant_that_is_not_its_references_equal_is_our_fault(trace, variant, said):
    with pytest.raises(OwnFaultError, match=said):
        verdict(trace(), variant)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [("OpIAdd", "OpFAdd", "invalid"), ("OpSpecConstant %6 3", "OpSpecConstant %6 0", "once specialised")],
)
def test_an_invalid_variant_is_our_fault_even_if_it_is_only_compiled(old, new, said):
    shader = compute("uint a[N]; a[0] = me; v[me] = a[0] + 1;", "layout(constant_id = 0) const uint N = 3;")
    with pytest.raises(OwnFaultError, match=said):
        verdict(ran("crash", compile_only=True), assemble(disassemble(shader.binary).replace(old, new)))


@pytest.mark.parametrize(
    ("limit", "trace", "status"),
    [
        ("_MOST_LOOP_TURNS", lambda: ran(gave=WRONG), "ok"),
        ("_MOST_LOOP_TURNS", lambda: ran("hang"), "unsupported"),
        ("_MOST_WORK_FOR_A_HANG", lambda: ran("hang"), "unsupported"),
    ],
)
def test_a_device_is_not_blamed_for_much_work(limit, trace, status, monkeypatch):
    assert verdict(trace(), LOOPING).failed
    monkeypatch.setattr(judge, limit, 40)
    assert verdict(trace(), LOOPING).status == status


def test_a_time_out_is_no_hang_if_a_branch_depends_on_rounding():
    assert verdict(ran("hang"), UNCERTAIN, UNCERTAIN).status == "unsupported"


@pytest.mark.parametrize(("copies", "status"), [(2, "hang"), (40, "unsupported")])
def test_a_time_out_is_no_hang_on_a_module_far_larger_than_its_reference(copies, status, monkeypatch):
    monkeypatch.setattr(judge, "_MOST_SIZE_FOR_A_HANG", 10)
    assert verdict(ran("hang", compile_only=True), RIGHT * copies).status == status


def test_an_output_may_do_as_much_work_as_its_variant():
    long = LOOPING.replace("50", "5000")
    assert (verdict(translated(long), long).status, verdict(translated(long)).status) == ("ok", "wrong")


def test_an_undefined_output_says_so_and_shows_the_drivers_values():
    found = with_second_opinion(verdict(translated(UNDEFINED)), ran(gave=WRONG))
    assert "its output is undefined" in found.message and found.actual == outputs(WRONG)
    assert with_second_opinion(verdict(translated(WRONG)), ran("crash")).actual == outputs(WRONG)


@pytest.mark.parametrize("trace", [lambda body: ran(gave=body), translated])
def test_a_value_that_the_variant_itself_allows_is_not_wrong(trace):
    exact, relaxed, rounded = (
        f"{precision} float x = f[8] + {term}; f[me] = x;"
        for precision, term in [("highp", 4097), ("mediump", 4097), ("highp", 4096)]
    )
    assert [verdict(trace(rounded), each, exact).status for each in (exact, relaxed)] == ["wrong", "ok"]


def test_an_output_that_leaves_a_colour_unwritten_is_wrong_though_zero_is_right():
    shader, written = fragment("color = vec4(0);"), fragment("if (at.x < 0) color = vec4(0);").binary
    reference = with_job(Source("reference", shader.binary, shader.validator, "{}"), job_of(shader))
    trace = Trace((StageResult("ok", written=written),), Options(), True, written)
    assert "its output gives no value" in judge_variant(reference, shader.binary, trace, reference.expected).message


def test_without_the_interpreter_a_wrong_result_is_unconfirmed():
    blind = Prepared(prepared().source, prepared().job, None, "it cannot run")
    expected = loose_expectation(outputs(RIGHT), outputs(RIGHT))
    right, wrong = (judge_variant(blind, module(LOOPING), ran(gave=each), expected) for each in (RIGHT, WRONG))
    assert (right.status, wrong.status, wrong.doubt) == ("ok", "wrong", "it cannot run")
    assert judge_variant(blind, module(LOOPING), ran("crash"), expected).status == "crash"
    assert judge_variant(blind, module(LOOPING), ran(gave=WRONG), None).status == "ok"


def test_a_reduced_module_is_judged_by_its_own_result():
    own = result_of(module(WRONG), prepared().job)
    statuses = [judge_module(prepared(), module(WRONG), ran(gave=each), own).status for each in (WRONG, RIGHT)]
    assert statuses == ["ok", "wrong"]
    assert judge_module(prepared(), module(WRONG), ran(gave=RIGHT, excuse="a limit"), own).status == "unsupported"


@pytest.mark.parametrize(
    ("output", "driver", "status"),
    [
        (WRONG, lambda: ran(gave=WRONG), "wrong"),
        (WRONG, lambda: ran(gave=RIGHT), "ok"),
        (WRONG, lambda: ran("unsupported"), "wrong"),
        (WRONG, lambda: None, "wrong"),
        (UNDEFINED, lambda: ran(gave=WRONG), "wrong"),
        (UNDEFINED, lambda: ran(gave=RIGHT), "ok"),
        (UNDEFINED, lambda: ran("crash"), "wrong"),
        (UNDEFINED, lambda: ran("unsupported"), "ok"),
        (UNDEFINED, lambda: None, "ok"),
    ],
)
def test_a_driver_must_not_find_a_wrong_output_right(output, driver, status):
    assert with_second_opinion(verdict(translated(output)), driver()).status == status
