"""Symptoms, features, what counts as one bug, and the file of known signatures."""

import pytest

from spvmorph.errors import InputError
from spvmorph.oracle.symptoms import stable_symptom, symptom_of
from spvmorph.triage.antidote import Cure, brings_on
from spvmorph.triage.bisection import culprit_of
from spvmorph.triage.features import count_features, trigger_of
from spvmorph.triage.finding import UNSHRUNK, Cause, Evidence, Finding, Known
from spvmorph.triage.fingerprint import fingerprint_of, same_bug
from spvmorph.triage.known import is_known, known_line, read_known
from spvmorph.triage.store import BUCKET, Bug, Entry
from testbed.labelled import labelled, score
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


@pytest.mark.parametrize(
    ("message", "stable"),
    [
        ("opt-2: ../src/ir.cpp:40: void f(): Assertion `n' failed.", "ir.cpp: void f(): Assertion `n' failed."),
        ("panicked at naga/src/back/block.rs:310:17: not cached", "panicked at block.rs: not cached"),
        (r"C:\\src\\ir.cpp(40): no block", "ir.cpp: no block"),
    ],
)
def test_a_signature_holds_no_line_folder_or_program(message, stable):
    assert stable_symptom(symptom_of(message)) == stable


def test_a_signature_holds_no_offset():
    assert stable_symptom(symptom_of("SIGSEGV", ["libdriver.so+0x1f20", "libdriver.so+0x44"])) == ""
    assert stable_symptom(symptom_of("SIGSEGV", ["libdriver.so+0x1f20", "compile"])) == "compile"
    assert stable_symptom(symptom_of("SIGSEGV", ["Unroll [clone .part.0]", "Run"])) == "Unroll < Run"


LOOP = "OpBranch %20 | %20 = OpLabel | OpLoopMerge %21 %22 None | {} | %21 = OpLabel | OpReturn"
TURN = "OpBranch %23 | %23 = OpLabel | {} | %22 = OpLabel | OpBranch %20"
SWITCH = "OpSelectionMerge %25 None | OpSwitch %10 %24 | %24 = OpLabel | OpBranch {} | %25 = OpLabel | OpBranch %22"


@pytest.mark.parametrize(
    ("body", "trigger"),
    [
        ("%20 = OpCopyObject %6 %11 | %21 = OpExtInst %6 %1 SAbs %20 | OpReturn", "GLSL.SAbs"),
        ("%20 = OpExtInst %6 %1 UClamp %10 %10 %11 | %21 = OpIAdd %6 %20 %20 | OpReturn", "GLSL.IntegerMinMax"),
        ("%20 = OpConvertUToF %8 %11 | OpReturn", "OpConvertUToF:other-sign"),
        ("%20 = OpConvertSToF %8 %11 | OpReturn", "OpConvertSToF"),
        ("%20 = OpVariable %9 Function | %21 = OpCopyObject %9 %20 | OpReturn", "copied-pointer"),
        ("OpBranchConditional %13 %20 %20 | %20 = OpLabel | OpReturn", "branch-with-equal-arms"),
        (LOOP.format(TURN.format(SWITCH.format("%21"))), "break-from-switch"),
        (LOOP.format(TURN.format(SWITCH.format("%22"))), "continue-from-switch"),
        (LOOP.format(TURN.format(SWITCH.format("%25"))), "OpLoopMerge OpSwitch"),
        (
            LOOP.format("OpBranch %22 | %22 = OpLabel | OpBranch %23 | %23 = OpLabel | OpBranch %20"),
            "long-continue-construct",
        ),
    ],
)
def test_the_trigger_is_the_most_telling_feature(body, trigger):
    assert " ".join(trigger_of(count_features(module(body).shader.binary))) == trigger


def bug(features, outcome="wrong", symptom="", culprit="", project="p"):
    return fingerprint_of(project, outcome, symptom, culprit, None if features is None else frozenset(features.split()))


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        (bug("OpSRem"), bug("OpSRem OpLoopMerge OpIAdd"), True),
        (bug("OpSRem"), bug("OpBitCount"), False),
        (bug("OpSRem"), bug("OpSRem", project="q"), False),
        (bug("OpSRem"), bug(None), False),
        (bug(None), bug(None), False),
        # With nothing else to go by, a case that has more may be another bug.
        (bug("OpLoopMerge"), bug("OpLoopMerge OpSRem"), False),
        (bug("OpISub", culprit="--ccp"), bug("OpISub OpSRem", culprit="--ccp"), False),
        (bug("OpLoopMerge", culprit="--loop-unroll"), bug("OpLoopMerge OpSRem", culprit="--loop-unroll"), True),
        (bug("OpLoopMerge", "invalid", "rule"), bug("OpLoopMerge OpSRem", "invalid", "rule"), True),
        (bug("OpLoopMerge OpBitCount", "invalid", "rule"), bug("OpLoopMerge OpSRem", "invalid", "rule"), False),
        (bug("OpSRem", culprit="--ccp"), bug("OpSRem", culprit="--simplify-instructions"), True),
        (bug("OpSRem", culprit="--ccp"), bug("OpSRem", culprit="--merge-return"), False),
        (bug("OpSRem", "invalid", "rule", "--ccp"), bug("OpSRem", "invalid", "rule", "--merge-return"), False),
        (bug("OpPhi OpNot", "invalid", "rule", "--ccp"), bug("OpPhi OpSRem", "invalid", "rule", "--ccp"), True),
        (bug("OpIAdd OpNot", "invalid", "rule", "--ccp"), bug("OpIAdd OpSRem", "invalid", "rule", "--ccp"), False),
        (bug("OpPhi OpNot", culprit="--vector-dce"), bug("OpPhi OpSRem", culprit="--vector-dce"), False),
        # One bug can fail in several ways.
        (bug("OpNot", "crash", "a < b", "--vector-dce"), bug("OpNot", "crash", "c < b", "--vector-dce"), True),
        (bug("OpNot", "crash", "a < b", "--vector-dce"), bug("OpSRem", "crash", "c < b", "--vector-dce"), False),
        (bug("OpNot", "crash", "a < b", "--vector-dce"), bug("OpNot", "crash", "c < b", "--loop-unroll"), False),
        (bug("OpNot", "crash", "a < b", "--vector-dce"), bug("OpNot", "crash", "assertion", "--vector-dce"), False),
        (bug("OpNot", "crash", "a < b", "--ccp"), bug("OpNot", "crash", "c < b", "--ccp"), False),
        (bug("OpNot", "crash", "a < b", "--vector-dce"), bug("OpNot OpSRem", "crash", "a < c", "--vector-dce"), True),
        (bug("OpSRem", "invalid", "rule"), bug("OpSRem OpPhi", "invalid", "another"), True),
        (bug("fall-through", "invalid", "rule"), bug("fall-through"), True),
        (bug("OpSRem", "invalid", "rule"), bug("OpSRem OpBitCount"), False),
        (bug("OpNot", "invalid", "rule"), bug("OpNot"), False),
        (bug("fall-through OpNot", "invalid", "rule"), bug("fall-through"), False),
        (bug("OpSRem", "hang"), bug("OpSRem", "crash", "assertion"), False),
        (bug("OpSRem", "crash", "one"), bug("OpSRem", "crash", "another"), False),
        (bug("OpNot", "crash", "a < b < c", "--ccp"), bug("OpNot", "crash", "a < d < e", "--merge-return"), True),
        (bug("OpNot", "crash", "a < b < c", "--ccp"), bug("OpNot", "crash", "d < b < c", "--merge-return"), False),
        (bug("OpNot", "crash", "a < b < c"), bug("OpSRem", "crash", "a < d < e"), False),
    ],
)
def test_one_bug(one, other, is_same):
    assert same_bug(one, other) == same_bug(other, one) == is_same


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        (bug("OpNot", "crash", "ir.cpp:40: no", "--ccp"), bug(None, "crash", "ir.cpp:52: no", "--vector-dce"), True),
        (bug("OpNot", "crash", "a < b < c"), bug("OpSRem", "crash", "a < b < d"), True),
        (bug("OpNot", "crash", "a < b < c"), bug("OpNot", "crash", "a < d < c"), False),
        (bug("OpSRem OpPhi", "invalid", "rule"), bug("OpSRem"), True),
        (bug("OpNot", "invalid", "rule"), bug("OpNot"), False),
        (bug("OpSRem", culprit="--ccp"), bug("OpSRem", culprit="--vector-dce"), False),
        (bug("OpSRem"), bug("OpSRem", project="q"), False),
    ],
)
def test_one_id(one, other, is_same):
    assert (one.ids()[0] == other.ids()[0]) == is_same


def bucket(features, outcome="wrong", symptom="", culprit="", kinds=""):
    cause = Cause("spirv-opt:/my/opt", outcome, symptom, culprit, tuple(kinds.split()))
    fingerprint = bug(features, outcome, symptom, culprit, "spirv-opt")
    finding = Finding(cause, evidence=Evidence(component="spirv-opt"), fingerprint=fingerprint)
    signature = UNSHRUNK if features is None else fingerprint.signature
    return Entry(1, BUCKET, 1, signature, 1, 0, None, True, finding, Bug(fingerprint.ids()[0]))


def test_known_lines():
    crash = bucket("OpNot", "crash", "ir.cpp:40: Assertion `a[i]?' failed.", "--ccp")
    for line in (known_line(crash), crash.bug.id, "ir.cpp:*`a[i]?'*", "@spirv-opt*: *"):
        assert is_known([line], crash), line
    assert not is_known(["ir.cpp", "@lavapipe: *", "*`ai?'*", bucket("OpSRem").bug.id], crash)


def test_a_known_line_hides_other_cases_of_its_bug_and_no_other_bug():
    line = known_line(bucket("OpLoopMerge OpPhi", "invalid", "rule", "--loop-unroll"))
    assert is_known([line], bucket("OpLoopMerge OpISub", "invalid", "rule", "--loop-unroll"))
    assert not is_known([line], bucket("OpLoopMerge OpSRem", "invalid", "rule", "--loop-unroll"))
    assert not is_known([line], bucket("OpLoopMerge OpPhi", "invalid", "rule", "--loop-peeling"))
    assert not is_known([line, UNSHRUNK, f"@spirv-opt: {UNSHRUNK}"], bucket(None, culprit="--loop-unroll"))


@pytest.mark.parametrize(
    ("line", "hidden", "shown"),
    [
        (
            "@spirv-opt:/old/opt: opt: ir.cpp:40: f(): Assertion `n' failed., in --ccp",
            bucket("OpNot", "crash", "opt: ir.cpp:52: f(): Assertion `n' failed.", "--vector-dce"),
            bucket("OpNot", "crash", "opt: ir.cpp:40: g(): Assertion `n' failed.", "--ccp"),
        ),
        (
            "@spirv-opt: a < b < c, in --ccp",
            bucket("OpNot", "crash", "a < b < d", "--simplify-instructions"),
            bucket("OpNot", "crash", "a < d < c", "--ccp"),
        ),
        (
            "@spirv-opt: ID ID has not been defined, in --ccp",
            bucket("OpNot", "invalid", "ID ID has not been defined", "--simplify-instructions"),
            bucket("OpNot", "invalid", "ID ID has not been defined", "--loop-unroll"),
        ),
        (
            "@spirv-opt: integer_identity, with GLSL.SClamp, in --ccp",
            bucket("GLSL.IntegerMinMax", culprit="--ccp", kinds="add_function"),
            bucket("OpSRem", culprit="--ccp", kinds="integer_identity"),
        ),
        (
            "@spirv-opt: integer_identity, with OpConvertFToS, in --ccp",
            bucket("OpConvertSToF:other-sign", culprit="--ccp", kinds="integer_identity"),
            bucket("OpConvertSToF:other-sign", culprit="--ccp", kinds="float_identity"),
        ),
        (
            "@spirv-opt: add_dead_block, with OpPhi, in --loop-unroll",
            bucket("OpLoopMerge", culprit="--loop-unroll", kinds="peel_loop"),
            bucket("OpLoopMerge OpPhi", culprit="--loop-peeling", kinds="add_dead_block"),
        ),
        ("split_block", bucket("OpPhi", kinds="split_block"), bucket("OpPhi", kinds="peel_loop")),
    ],
)
def test_a_line_of_release_0_2_0_still_hides_its_bug(line, hidden, shown):
    assert is_known([line], hidden) and not is_known([line], shown)


def test_the_known_file_as_people_save_it(tmp_path):
    path = tmp_path / "known.txt"
    path.write_bytes("\ufeff# filed\r\n\r\n  first  bug \r\n@t: second\t".encode())
    assert read_known(path) == ["first bug", "@t: second"]
    for encoding in ("utf-16", "utf-16-le"):
        path.write_text("first bug", encoding)
        with pytest.raises(InputError, match=r"known\.txt.*UTF-8"):
            read_known(path)


@pytest.mark.parametrize(
    ("passes", "blamed"), [(("--ccp", "--merge-blocks"), "--ccp"), (("--loop-unroll",), "--loop-unroll")]
)
def test_a_pass_that_was_cut_from_the_list_is_not_blamed(passes, blamed):
    assert culprit_of(StandIn(), passes, "--ccp") == blamed


@pytest.mark.parametrize(
    ("form", "added", "is_repeat"),
    [
        ("identity:1", "OpSRem OpIAdd", True),
        ("identity:1", "OpSRem OpBitCount", False),
        ("identity:2", "OpSRem OpBitCount", True),
        ("identity:2", "OpBitCount", False),
        ("identity:1", "OpPhi", False),
        ("add_function", "OpSRem OpBitCount", False),
    ],
)
def test_a_cure_shows_a_repeat_only_if_it_takes_the_trigger_away_and_no_other(form, added, is_repeat):
    known = Known(1, Cause("t", "wrong"), bug("OpSRem OpPhi"), frozenset({"identity:2", "add_function"}))
    assert brings_on(Cure(form, frozenset(added.split())), known) == is_repeat


def test_a_cure_shows_nothing_of_a_bug_that_is_known_only_by_a_common_shape():
    cure = Cure("peel_loop", frozenset({"OpLoopMerge"}))
    told = [
        brings_on(cure, Known(1, Cause("t", "wrong"), bug("OpLoopMerge", culprit=each)))
        for each in ("", "--loop-unroll")
    ]
    assert told == [False, True]


def test_the_score_on_labelled_findings_that_were_kept_aside():
    scored = score(labelled("held out"))
    assert scored["findings"] > 100 and scored["buckets a cause"] < 1.2 and scored["mixed"] < 0.03
