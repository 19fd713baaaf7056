"""What is reported as a target's bug, and above all what is not."""

import re
from functools import partial

import pytest

from spvmorph.errors import SpvmorphError
from spvmorph.generate.variant import Variant, generate
from spvmorph.hunt.plan import Plan
from spvmorph.interpret.results import UnsupportedError
from spvmorph.ir.binary import parse, serialise
from spvmorph.ir.grammar import op
from spvmorph.ir.grammar.enums import Capability, Decoration
from spvmorph.ir.nodes import Inst
from spvmorph.oracle import prepared
from spvmorph.targets.needs import needs_of
from spvmorph.targets.records import Features, StageResult
from spvmorph.toolchain.assembly import assemble, disassemble
from spvmorph.transforms.facts.file import FactBlockIsDead, FactConstantUniform, read_facts
from spvmorph.transforms.log import read_log
from spvmorph.transforms.reference import open_reference
from spvmorph.transforms.replay import replay
from spvmorph.triage.features import name_of
from spvmorph.triage.finding import PATIENCE
from testbed.planted import COPIES, reference
from tests.hunt.stand_ins import StandIn, StandInTranslator, hunt_here, spoilt, wrong_with


@pytest.fixture
def hunt(monkeypatch, tmp_path):
    return partial(hunt_here, monkeypatch, tmp_path)


def with_copies(outcome):
    return lambda module, *_: bool(module.by_opcode[op.CopyMemory]) and outcome


def test_two_wrong_results_get_a_bucket_each_and_the_rest_are_counted(hunt, tmp_path):
    target = StandIn(wrong_with(op.CopyMemory, op.CopyObject))
    found = hunt(target, only=[COPIES, "add_synonym", "split_block"], steps=3, variants=30)
    signatures = sorted(bucket["signature"] for bucket in found["buckets"])
    assert signatures == ["wrong result with OpCopyMemory", "wrong result with OpCopyObject"]
    assert sum(each["count"] for each in found["buckets"]) == found["targets"][0]["runs"]["wrong"]
    for bucket in found["buckets"]:
        assert (bucket["steps"], bucket["confirmed"], bucket["finished"]) == (1, True, True)
    # Shrinking any of them again would take many more runs.
    target.seen.clear()
    again = hunt(target, only=[COPIES, "add_synonym"], steps=3, variants=10)
    assert len(again["buckets"]) == 2 and len(target.seen) <= 8 * 10


def miscomputing(reference, seed, recipe):
    variant = generate(reference, seed, recipe)
    module = parse(variant.binary)
    module.by_opcode[op.BitwiseXor][0].op = op.IMul
    return Variant(serialise(module), variant.steps)


def failing(reference, seed, recipe):
    raise KeyError(seed)


@pytest.mark.parametrize(("generator", "sign"), [(miscomputing, "the variant differs"), (failing, "KeyError")])
def test_our_own_faults_are_kept_apart(hunt, tmp_path, generator, sign):
    found = hunt(StandIn(), generator=generator)
    [fault] = found["own_faults"]
    assert not found["buckets"] and sign in fault["signature"] and fault["count"] == 6
    assert (tmp_path / "out" / fault["folder"] / "reference.spv").exists()


def with_an_empty_array(reference, seed, recipe):
    text = disassemble(reference.shader.binary)
    number = re.search(r"(%\d+) = OpTypeInt 32 1", text)[1]
    added = f"%901 = OpSpecConstant {number} 0\n%902 = OpTypeArray {number} %901\n"
    return Variant(assemble(re.sub(r"(?=%\d+ = OpFunction )", added, text)), ())


@pytest.mark.parametrize("compile_only", [False, True])
def test_a_variant_that_is_invalid_once_specialised_is_our_fault(hunt, compile_only):
    target = StandIn(lambda module, *_: bool(module.by_opcode[op.SpecConstant]) and StageResult("crash", "bad array"))
    target.compile_only = compile_only
    found = hunt(target, generator=with_an_empty_array)
    assert not found["buckets"] and "once specialised" in found["own_faults"][0]["message"]


def test_an_undefined_reference_is_set_aside_with_the_reason(hunt, tmp_path):
    undefined = reference(tmp_path, "/ (word - word) +", "divides.comp")
    found = hunt(StandIn(), references=[undefined, reference(tmp_path)])
    [row] = found["set_aside"]
    assert row["reference"] == "divides.comp" and "OpSDiv" in row["reason"] and found["variants"] == 6
    with pytest.raises(SpvmorphError, match=r"no reference can be hunted with: divides\.comp"):
        hunt(StandIn(), references=[undefined])


def test_without_the_interpreter_a_wrong_result_says_that_it_is_unconfirmed(hunt, monkeypatch):
    def unsupported(*_, **__):
        raise UnsupportedError("OpMystery is not supported")

    monkeypatch.setattr(prepared, "settle", unsupported)
    monkeypatch.setattr(prepared, "interpret", unsupported)
    [bucket] = hunt(StandIn(wrong_with(op.CopyMemory)))["buckets"]
    assert (bucket["outcome"], bucket["confirmed"], bucket["steps"]) == ("wrong", False, 1)


@pytest.mark.parametrize(("takes", "is_reported"), [(PATIENCE - 1, False), (PATIENCE + 1, True)])
def test_a_hang_is_reported_only_if_a_far_longer_try_fails_too(hunt, takes, is_reported):
    def slow(module, outcome, timeout):
        return (
            bool(module.by_opcode[op.CopyMemory]) and timeout < takes * Plan.timeout and StageResult("hang", "too long")
        )

    found = hunt(StandIn(slow))
    assert [(each["outcome"], each["steps"]) for each in found["buckets"]] == [("hang", 1)] * is_reported
    assert not found["waiting"]


@pytest.mark.parametrize(("depth", "is_reported"), [(3, True), (30, False)])
def test_a_time_out_is_no_hang_if_the_module_is_huge_once_inlined(hunt, tmp_path, depth, is_reported):
    calls = [f"void f{level}() {{ f{level - 1}(); f{level - 1}(); }}" for level in range(1, depth + 1)]
    lines = ["#version 450", "void f0() {}", *calls, f"void main() {{ if (gl_WorkGroupID.x > 0) f{depth}(); }}"]
    (tmp_path / "calls.comp").write_text("\n".join(lines))
    target = StandIn(lambda module, *_: len(module.functions) > 1 and StageResult("hang", "too long"))
    found = hunt(target, references=[tmp_path / "calls.comp", reference(tmp_path)], variants=12)
    assert any(each["reference_name"] == "calls.comp" for each in found["buckets"]) == is_reported


def test_a_refusal_is_no_finding(hunt):
    found = hunt(StandIn(with_copies(StageResult("unsupported", "no copies here"))))
    assert not found["buckets"] and found["targets"][0]["runs"] == {"unsupported": 6}


def translator(is_faulty, driver):
    def edit(module):
        for inst in module.by_opcode[op.BitwiseXor] if is_faulty and module.by_opcode[op.CopyMemory] else ():
            inst.op = op.IMul

    return StandInTranslator(edit, driver)


@pytest.mark.parametrize(
    ("is_faulty", "driver_fault", "buckets"),
    [
        (False, wrong_with(op.CopyMemory), 0),
        (True, lambda *_: None, 1),
        (True, lambda *_: StageResult("unsupported"), 1),
    ],
)
def test_a_tool_answers_for_its_output_and_not_for_the_driver_that_runs_it(hunt, is_faulty, driver_fault, buckets):
    found = hunt(translator(is_faulty, StandIn(driver_fault)))
    assert [each["outcome"] for each in found["buckets"]] == ["wrong"] * buckets


def test_an_output_that_breaks_a_rule_of_vulkans_is_a_finding_that_hides_no_wrong_result(hunt):
    def edit(module):
        translator(True, None).edit(module)
        for binding in [each for each in module.by_opcode[op.Decorate] if each.args[1] == Decoration.Binding]:
            module.declare(Inst(op.Decorate, 0, 0, [binding.args[0], Decoration.Flat]))

    found = hunt(StandInTranslator(edit, StandIn()))
    assert [(each["outcome"], each["steps"]) for each in found["buckets"]] == [("invalid", 0), ("wrong", 1)]


def test_a_crash_while_compiling_is_reduced_to_a_module_that_is_well_defined_too(hunt, tmp_path):
    def on_reading_a_local(module, *_):
        local = {each.id for each in module.by_opcode[op.Variable] if each.block}
        return (
            any(load.args[0] in local for load in module.by_opcode[op.Load])
            and any(
                module.defs[store.args[1]].op == op.Load and store.args[0] not in local
                for store in module.by_opcode[op.Store]
            )
            and StageResult("crash", "Assertion `is_set' failed")
        )

    shader = tmp_path / "local.comp"
    shader.write_text(
        "#version 450\nlayout(binding = 0) buffer B { int word; };\nvoid main() { int one = 1; word = one; }"
    )
    [bucket] = hunt(StandIn(on_reading_a_local), references=[shader])["buckets"]
    reduced = parse((tmp_path / "out" / bucket["reduced"]).read_bytes())
    # Without the store to the local, it would crash as well.
    assert len(reduced.by_opcode[op.Store]) == 2


def test_shrinking_a_crash_does_not_slide_to_another_with_the_same_signal(hunt):
    """graphicsfuzz #748: a reduction could drift to another crash."""

    def two_crashes(module, *_):
        copies = len(module.by_opcode[op.CopyMemory]) + len(module.by_opcode[op.CopyObject])
        frames = ("many" if copies > 1 else "one",) * target.options.find_frames
        return bool(copies) and StageResult("crash", "SIGSEGV", frames=frames)

    target = StandIn(two_crashes)
    [bucket] = hunt(target, only=["add_synonym"], steps=60, variants=1)["buckets"]
    assert (bucket["signature"], bucket["steps"], bucket["finished"]) == ("many", 2, True)


@pytest.mark.parametrize("capabilities", [set(), {Capability.Int64}])
def test_variants_use_what_their_target_has_and_no_more(hunt, capabilities):
    target = StandIn()
    target.features = Features(frozenset(capabilities), frozenset(), 0x10300)
    hunt(target, only=["add_capability", "raise_version"])
    needs = [needs_of(serialise(module)) for module in target.seen]
    assert {each.version for each in needs} == {0x10300}
    assert {capability for each in needs for capability in each.capabilities} == {Capability.Shader, *capabilities}


def test_automatic_facts_are_stored_with_the_finding_whose_log_needs_them(hunt, tmp_path):
    shader = tmp_path / "guarded.comp"
    shader.write_text(
        "#version 450\nlayout(binding = 0) buffer B { int word; };\nlayout(binding = 1) uniform U { int known; };\n"
        "void main() { if (known == 123456) { word = 1; } word += known; }"
    )
    crash = StageResult("crash", "Assertion `reachable' failed")
    target = StandIn(lambda module, *_: bool(module.by_opcode[op.Unreachable]) and crash)
    [bucket] = hunt(target, references=[shader], only=["replace_branch_from_dead_block_with_exit"], variants=12)[
        "buckets"
    ]
    folder = tmp_path / "out" / bucket["folder"]
    assert {type(fact) for fact in read_facts(folder / "reference.facts")} == {FactBlockIsDead, FactConstantUniform}
    again = replay(open_reference(folder / "reference.spv"), read_log(folder / "variant.transformations"))
    assert again.binary == (folder / "variant.spv").read_bytes()


@pytest.mark.parametrize("ending", ["crash", "wrong"])
def test_a_module_is_not_blamed_for_a_process_that_an_earlier_one_spoilt(hunt, ending):
    class Spoilt(StandIn):
        is_fresh = False

        def close(self):
            self.is_fresh = True

    def fault(module, outcome, _):
        if target.is_fresh or len(target.seen) < 3:
            return None
        target.is_fresh = ending == "crash"
        return StageResult("crash", "free(): invalid pointer") if ending == "crash" else spoilt(outcome)

    target = Spoilt(fault)
    found = hunt(target)
    assert found["targets"][0]["runs"] == {"ok": 5, ending: 1}
    assert (found["buckets"], found["waiting"]) == ([], 0)


def test_a_hang_that_is_cured_like_a_known_wrong_result_is_counted_with_it(hunt):
    def fault(module, outcome, timeout):
        is_hang = hangs and len(module.by_opcode[op.CopyMemory]) == 1 and module.by_opcode[op.BitwiseXor]
        return bool(module.by_opcode[op.CopyMemory]) and (
            StageResult("hang", "too long") if is_hang else spoilt(outcome)
        )

    hangs = False
    [known] = hunt(StandIn(fault), steps=1)["buckets"]
    hangs = True
    found = hunt(StandIn(fault), steps=1)
    [bucket] = found["buckets"]
    assert bucket["count"] == known["count"] + found["targets"][0]["runs"]["hang"] > known["count"]


def test_a_known_bug_in_one_extended_instruction_takes_in_its_kin_and_hides_no_other(hunt):
    faulty = {"GLSL.SMin", "GLSL.UClamp", "GLSL.SAbs"}

    def fault(module, outcome, _):
        return bool(faulty & {name_of(module, inst) for inst in module.instructions()}) and spoilt(outcome)

    found = hunt(StandIn(fault), only=["integer_identity"], steps=12, variants=40)
    assert sorted("SAbs" in bucket["signature"] for bucket in found["buckets"]) == [False, True]
