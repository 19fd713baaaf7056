"""Signatures, what counts as one cause, and the file of known signatures."""

import pytest

from spvmorph.errors import InputError
from spvmorph.oracle.symptoms import symptom_of
from spvmorph.triage.bisection import culprit_of
from spvmorph.triage.causes import UNSHRUNK, Cause, marks_among, opcodes_of, same_cause
from spvmorph.triage.known import is_known, known_line, read_known
from tests.hunt.stand_ins import StandIn
from tests.support import module


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            "ID '12[%12]' has not been defined %7 = OpIAdd %6 %12 %3",
            "ID '305[%x]' has not been defined OpStore %4 %305",
        ),
        (
            "/build/a1/ir.cpp:40: f(): Assertion `n < 3' failed.",
            "/home/me/src/ir.cpp:40: f(): Assertion `n < 3' failed.",
        ),
        ("cannot select node 0x55d1c0 in block 4", "cannot select node 0x7f00aa12 in block 19"),
        ("ERROR: 0:31: '_104' : undeclared identifier", "ERROR: 0:7: '_9' : undeclared identifier"),
        ("error: line 80: [VUID-StandaloneSpirv-None-04644] in a", "[VUID-StandaloneSpirv-None-04644] in b"),
        ("==812==ERROR: AddressSanitizer: overflow", "==9==ERROR: AddressSanitizer: overflow"),
    ],
)
def test_what_belongs_to_one_shader_or_one_run_is_no_part_of_a_symptom(one, other):
    assert symptom_of(one) == symptom_of(other) != ""


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("ir.cpp:40: Assertion `false' failed.", "ir.cpp:77: Assertion `false' failed."),
        ("internal error 17", "internal error 18"),
        ("cannot lower Int64", "cannot lower Int16"),
    ],
)
def test_lines_and_codes_of_the_compiler_tell_bugs_apart(one, other):
    assert symptom_of(one) != symptom_of(other)


def test_a_bare_signal_is_known_by_its_top_frames_or_not_at_all():
    assert symptom_of("SIGSEGV", ["fold", "fold", "run", "pass", "main"]) == "fold < run < pass"
    long = ["std::_Handler<a::B const*, ns::Fold()::{lambda#1}>::_M_invoke", "ns::opt::Pass<ns::T<int>>::Run"]
    assert symptom_of("SIGSEGV", long) == "Fold < Pass::Run"
    assert symptom_of("SIGSEGV") == symptom_of("exit status 3") == ""
    assert symptom_of("vkCreateComputePipelines returned VK_ERROR_UNKNOWN") == ""


def wrong(kinds="", marks="", culprit="", target="t"):
    return Cause(target, "wrong", "", culprit, tuple(kinds.split()), tuple(marks.split()))


def invalid(symptom, kind, is_reduced=True):
    return Cause("t", "invalid", symptom, kinds=(kind,), is_reduced=is_reduced)


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        (wrong("a b"), wrong("a b"), True),
        (wrong("a b"), wrong("c"), False),
        (wrong("a"), wrong("a", target="u"), False),
        (wrong("a", "OpSNegate"), wrong("b", "OpSNegate OpNot"), True),
        (wrong("a", "OpSNegate"), wrong("", "OpSNegate"), True),
        (wrong("a", "OpSNegate"), wrong("a", "OpNot"), False),
        (wrong("", "OpSNegate OpVectorShuffle"), wrong("", "OpSConvert OpSNegate"), True),
        (wrong("", "OpSNegate OpVectorShuffle"), wrong("", "OpNot OpVectorShuffle"), False),
        (wrong("a", "OpIAdd", "--loop-unroll"), wrong("b", "OpPhi", "--loop-unroll"), True),
        (wrong("a", "OpIAdd", "--ccp"), wrong("b", "OpIMul", "--ccp"), False),
        (wrong("a", culprit="--ccp"), wrong("a", culprit="--merge-return"), False),
        (Cause("t", "invalid", "rule", "--ccp"), Cause("t", "invalid", "rule", "--merge-return"), False),
        (Cause("t", "crash", "assert", "--ccp"), Cause("t", "crash", "assert", "--merge-return"), True),
        (Cause("t", "crash", "a", "--ccp", remains=("x",)), Cause("t", "crash", "b", "--ccp", remains=("x",)), True),
        (Cause("t", "crash", "a", "--ccp", remains=("x",)), Cause("t", "crash", "b", "--ccp", remains=("y",)), False),
        (wrong("a", "GLSL.SClamp", "--ccp"), wrong("b", "GLSL.UMin", "--simplify-instructions"), True),
        (wrong("a", "GLSL.SClamp", "--ccp"), wrong("a", "GLSL.FMin", "--ccp"), False),
        (Cause("t", "crash", "a < b < c", "--ccp"), Cause("t", "crash", "a < b < d", "--simplify-instructions"), True),
        (Cause("t", "crash", "a < b < c", "--ccp"), Cause("t", "crash", "a < b < d", "--merge-return"), False),
        (Cause("t", "crash", "a < b < c", "--ccp"), Cause("t", "crash", "a < d < c", "--ccp"), False),
        (invalid("a", "set_name"), invalid("b", "set_name"), True),
        (invalid("a", "set_name"), invalid("b", "add_line"), False),
        (invalid("a", "set_name"), invalid("b", "set_name", is_reduced=False), False),
        (Cause("t", "crash", "a", remains=("x",)), Cause("t", "crash", "b", remains=("x",)), False),
    ],
)  # fmt: skip
def test_one_cause(one, other, is_same):
    assert same_cause(one, other) == same_cause(other, one) == is_same


def test_marks_are_the_telling_opcodes():
    body = "%20 = OpCopyObject %6 %11 | %21 = OpExtInst %6 %1 SAbs %20 | %22 = OpSNegate %6 %21 | OpReturn"
    assert marks_among(opcodes_of(module(body).shader.module)) == ("GLSL.SAbs", "OpSNegate")
    assert marks_among({"OpCopyObject"}) == ("OpCopyObject",)


def hides(line, cause):
    return is_known([line], cause, cause.signature)


def test_known_lines():
    crash = Cause("spirv-opt:/my/opt", "crash", "ir.cpp:40: Assertion `a[i]?' failed.", "--ccp")
    assert hides(crash.signature, crash) and hides(known_line(crash, crash.signature), crash)
    assert hides("ir.cpp:*`a[i]?'*", crash) and hides("@spirv-opt*: *", crash)
    assert not hides("ir.cpp", crash) and not hides("@lavapipe: *", crash) and not hides("*`ai?'*", crash)


def test_a_known_wrong_result_stays_hidden_when_other_steps_reach_it():
    filed = wrong("equation_instruction", "OpSNegate", "--ccp").signature
    assert hides(filed, wrong("add_function add_dead_block", "OpSNegate", "--ccp"))
    assert not hides(filed, wrong("equation_instruction", "OpNot", "--ccp"))


def test_the_known_file_as_people_save_it(tmp_path):
    path = tmp_path / "known.txt"
    path.write_bytes("\ufeff# filed\r\n\r\n  first  bug \r\n@t: second\t".encode())
    assert read_known(path) == ["first bug", "@t: second"]
    for encoding in ("utf-16", "utf-16-le"):
        path.write_text("first bug", encoding)
        with pytest.raises(InputError, match=r"known\.txt.*UTF-8"):
            read_known(path)


def test_a_known_line_hides_no_other_bug_by_chance():
    unrolled = wrong("add_dead_block", "OpPhi", "--loop-unroll")
    assert not hides("cannot place the block, in --loop-unroll", unrolled)
    unshrunk = wrong(culprit="--loop-unroll")
    assert not is_known([unrolled.signature, UNSHRUNK, f"@t: {UNSHRUNK}"], unshrunk, UNSHRUNK)
    assert is_known(["@t: *"], unshrunk, UNSHRUNK)


@pytest.mark.parametrize(
    ("passes", "blamed"), [(("--ccp", "--merge-blocks"), "--ccp"), (("--loop-unroll",), "--loop-unroll")]
)
def test_a_pass_that_was_cut_from_the_list_is_not_blamed(passes, blamed):
    assert culprit_of(StandIn(), passes, "--ccp") == blamed
