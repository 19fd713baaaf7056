from random import Random

import pytest

from spvmorph.generate.variant import Recipe, generate
from spvmorph.inputs.make import make_job
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.shrink.cutting import ALL_CUTS
from spvmorph.shrink.edits import composites, control, declarations, functions, values
from spvmorph.shrink.edits.draft import Draft
from spvmorph.shrink.reduce import reduce_module
from spvmorph.shrink.runner import RejectedStartError, Runner
from spvmorph.shrink.well_defined import WellDefined
from spvmorph.toolchain.shader import bundled_shaders
from spvmorph.transforms.builder import Freedom
from tests.support import DONORS, assert_holds, bundled, listing, module

OUTPUT = {
    "decorations": "OpDecorate %20 Block | OpMemberDecorate %20 0 Offset 0 | OpMemberDecorate %20 1 Offset 4 | "
    "OpDecorate %22 DescriptorSet 0 | OpDecorate %22 Binding 0",
    "declarations": "%20 = OpTypeStruct %6 %6 | %21 = OpTypePointer StorageBuffer %20 | "
    "%22 = OpVariable %21 StorageBuffer | %23 = OpTypePointer StorageBuffer %6 | %24 = OpTypeFunction %6 %6",
}
READ = "%30 = OpAccessChain %23 %22 %11 | %31 = OpLoad %6 %30 | %32 = OpSLessThan %5 %31 %12 | "
WRITE = " | OpStore %30 %50 | OpReturn"
SELECTION = (
    READ + "OpSelectionMerge %42 None | OpBranchConditional %32 %40 %41 | "
    "%40 = OpLabel | %43 = OpIAdd %6 %31 %11 | OpBranch %42 | %41 = OpLabel | %44 = OpIMul %6 %31 %12 | OpBranch %42 | "
    "%42 = OpLabel | %50 = OpPhi %6 %43 %40 %44 %41" + WRITE
)
LOOP = (
    READ + "OpBranch %40 | %40 = OpLabel | %50 = OpPhi %6 %31 %15 %44 %41 | %43 = OpSLessThan %5 %50 %12 | "
    "OpLoopMerge %42 %41 None | OpBranchConditional %43 %41 %42 | "
    "%41 = OpLabel | %44 = OpIAdd %6 %50 %11 | OpStore %30 %44 | OpBranch %40 | %42 = OpLabel" + WRITE
)
CALL = READ + "%50 = OpFunctionCall %6 %60 %31" + WRITE
CALLEE = (
    "%60 = OpFunction %6 None %24 | %61 = OpFunctionParameter %6 | %62 = OpLabel | %63 = OpNot %6 %61 | "
    "OpReturnValue %63 | OpFunctionEnd"
)


def cut(body, how, pick=slice(None), **parts):
    """The draft after those of the cut's edits, which must leave it valid."""
    shader = module(body, **OUTPUT | parts).shader
    start = Draft(shader.module.copy())
    draft = start.edited(start.edits(how)[pick])
    assert shader.validator.complaint(draft.binary) is None
    assert draft.size < start.size
    return draft


def lacks(draft, *words):
    return not any(word in line for line in listing(draft) for word in words)


def test_a_skipped_construct_takes_what_only_it_used():
    draft = cut(SELECTION, control.SKIP_CONSTRUCT)
    assert_holds(draft, "OpBranch %42 | %42 = OpLabel | %50 = OpPhi %6 %10 %15")
    assert lacks(draft, "OpLoad", "OpSLessThan", "OpIAdd")


def test_one_arm_of_a_selection_is_kept():
    draft = cut(SELECTION, control.UNWRAP_CONSTRUCT, slice(1, 2))
    assert_holds(draft, "OpBranch %41 | %41 = OpLabel | %44 = OpIMul %6 %31 %12", "%50 = OpPhi %6 %44 %41")


def test_a_loop_becomes_one_turn():
    draft = cut(LOOP, control.UNWRAP_CONSTRUCT)
    assert_holds(draft, "%50 = OpPhi %6 %31 %15 | OpBranch %41", "OpStore %30 %44 | OpBranch %42")


def test_a_switch_loses_one_label_s_cases():
    switch = SELECTION.replace("OpBranchConditional %32 %40 %41", "OpSwitch %31 %40 1 %41 2 %40 3 %41")
    assert_holds(cut(switch, control.NARROW_FORK, slice(1, 2)), "OpSwitch %31 %40 2 %40")


def test_a_callee_is_inlined():
    draft = cut(CALL, functions.INLINE, functions=CALLEE)
    assert_holds(draft, "%63 = OpNot %6 %31", "OpStore %30 %63")
    assert lacks(draft, "OpFunctionCall", "%24")


def test_a_signature_loses_its_parameter_and_result():
    draft = cut(CALL, functions.TRIM_SIGNATURE, functions=CALLEE)
    assert_holds(draft, "%50 = OpFunctionCall %3 %60", "%60 = OpFunction %3 None %4 | %62 = OpLabel | OpReturn")


def test_a_value_gives_way_to_what_it_is_made_from():
    assert_holds(cut(READ + "%50 = OpNot %6 %31" + WRITE, values.TAKE_SHORTCUT, slice(1)), "OpStore %30 %31")


def test_an_unused_member_goes_and_the_others_keep_their_offsets():
    draft = cut(CALL, composites.DROP_MEMBER, functions=CALLEE)
    assert_holds(draft, "OpMemberDecorate %20 0 Offset 4", "%20 = OpTypeStruct %6", "%30 = OpAccessChain %23 %22 %10")


def test_what_was_unused_before_stays_until_it_is_cut_on_purpose():
    assert_holds(cut(SELECTION, control.SKIP_CONSTRUCT, functions=CALLEE), CALLEE)
    assert lacks(cut(SELECTION, declarations.DROP_CLUTTER, functions=CALLEE), "%60", "OpTypeFloat", "OpExtInstImport")


def test_decorations_that_a_device_needs_are_never_cut():
    decorations = OUTPUT["decorations"] + " | OpDecorate %22 Coherent | OpDecorate %22 Restrict"
    start = Draft(module(SELECTION, **OUTPUT | {"decorations": decorations}).shader.module.copy())
    everything = listing(start.edited(start.edits(declarations.DROP_SETTING)))
    assert "OpDecorate %22 Coherent" in everything and "OpDecorate %22 Restrict" not in everything


@pytest.mark.parametrize("seed", range(6))
def test_every_cut_can_be_made_anywhere_in_a_variant(seed):
    reference = bundled(bundled_shaders()[seed * 7].name)
    start = Draft(parse(generate(reference, seed, Recipe(Freedom(DONORS), steps=150)).binary))
    rng, valid = Random(seed), set()
    for how in ALL_CUTS:
        edits = start.edits(how)
        if reference.shader.validator.complaint(start.edited(rng.sample(edits, min(3, len(edits)))).binary) is None:
            valid.add(how)
    # The other cuts leave it to the validator to say where they fit.
    assert valid >= {declarations.DROP_CLUTTER, functions.ERASE_CALLS, values.ERASE_EFFECT, functions.TRIM_SIGNATURE}


@pytest.mark.parametrize(
    ("name", "opcode", "most"),
    [
        ("stack_machine.comp.spv", op.Switch, 18),
        ("textured.frag.spv", op.ImageSampleImplicitLod, 24),
        ("histogram_atomics_ssa.comp.spv", op.AtomicIAdd, 24),
        ("voxel_ray_march.frag.spv", op.LoopMerge, 16),
    ],
)
def test_a_shader_comes_down_to_one_instruction_and_its_frame(name, opcode, most):
    shader, seen = bundled(name).shader, []

    def test(binary):
        assert shader.validator.complaint(binary) is None
        seen.append(binary)
        return bool(parse(binary).by_opcode[opcode])

    result = reduce_module(shader.binary, shader.validator, Runner(test))
    assert result.finished and result.instructions <= most and parse(result.binary).by_opcode[opcode]
    assert len(set(seen)) == len(seen) < 120
    with Runner(test, jobs=3) as runner:
        assert reduce_module(shader.binary, shader.validator, runner) == result


def test_the_last_read_of_a_variable_can_go_though_the_write_must_stay():
    body = "%20 = OpVariable %9 Function | OpStore %20 %11 | %21 = OpLoad %6 %20 | OpSelectionMerge %22 None | "
    shader = module(body + "OpSwitch %21 %22 | %22 = OpLabel | OpReturn").shader
    result = reduce_module(shader.binary, shader.validator, Runner(lambda each: bool(parse(each).by_opcode[op.Store])))
    left = parse(result.binary).by_opcode
    assert left[op.Store] and not left[op.Load] and not left[op.Switch]


def test_a_spent_budget_gives_the_best_so_far():
    shader, bests = bundled("heap_sort.comp.spv").shader, []
    result = reduce_module(shader.binary, shader.validator, Runner(lambda _: True, max_tests=3), bests.append)
    assert not result.finished and result == bests[-1] and result.instructions < bests[0].instructions


def test_a_rejected_start_is_reported():
    shader = module().shader
    with pytest.raises(RejectedStartError):
        reduce_module(shader.binary, shader.validator, Runner(lambda _: False))


def guard_of(reference):
    shader = reference.shader
    job = make_job(shader.module, reference.uniform_values)
    return WellDefined(shader.binary, job, interpret(shader.module, job)), job


def test_the_guard_refuses_undefined_and_endless_candidates():
    guard, _ = guard_of(module(SELECTION, **OUTPUT))
    assert guard(module(CALL, **OUTPUT, functions=CALLEE).shader.binary)
    assert not guard(module(READ + "%50 = OpSDiv %6 %31 %10" + WRITE, **OUTPUT).shader.binary)
    assert not guard(module(LOOP.replace("Conditional %43", "Conditional %13"), **OUTPUT).shader.binary)


def test_a_well_defined_reduction_never_leaves_the_output_unwritten():
    """A test that compares frames would take an undefined one for the bug."""
    reference = bundled("hilbert_digits.frag.spv")
    guard, job = guard_of(reference)
    result = reduce_module(reference.shader.binary, reference.shader.validator, Runner(lambda _: True), guard=guard)
    assert result.instructions < 30 and interpret(parse(result.binary), job).is_exact
    assert parse(result.binary).by_opcode[op.Store]
