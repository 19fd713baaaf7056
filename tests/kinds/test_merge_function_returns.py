"""merge_function_returns, and the pass around it."""

from pathlib import Path
from random import Random

import pytest

from spvmorph.inputs.make import make_job
from spvmorph.interpret.run import interpret
from spvmorph.ir.grammar import op
from spvmorph.ir.opcodes import EARLY_TERMINATORS
from spvmorph.toolchain.glsl import compile_glsl
from spvmorph.toolchain.programs import run_program
from spvmorph.toolchain.shader import shader_from_binary
from spvmorph.transforms.builder import Builder, Freedom
from spvmorph.transforms.facts.file import DataDescriptor, FactBlockIsDead, FactDataSynonym, FactIdIsIrrelevant
from spvmorph.transforms.kinds.functions.merge_function_returns import MergeFunctionReturns, ReturnMergingInfo
from spvmorph.transforms.kinds.functions.return_paths import ReturnPaths
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.replay import APPLIED, DEFECTIVE, HAZARDOUS, INAPPLICABLE, replay
from tests.support import FALSE, MAIN, ONE, TRUE, TWO, ZERO, after, assert_holds, listing, module, outcome


def returning(body, declarations="", **parts):
    """Function %20, with this body after its entry block's label %22, takes the bool %21 and returns an int."""
    return module(
        "%18 = OpFunctionCall %6 %20 %13 | OpReturn",
        declarations=f"%19 = OpTypeFunction %6 %5 | {declarations}",
        functions=f"""%20 = OpFunction %6 None %19 | %21 = OpFunctionParameter %5
        %22 = OpLabel | {body} | OpFunctionEnd""",
        **parts,
    )


def merging(*infos, **changes):
    return MergeFunctionReturns(20, 100, 101, 102, ZERO, infos, 103).replace(**changes)


def one_loop(in_merge="%37 = OpPhi %6 %11 %30", late="", after_loop="OpReturnValue %12", **parts):
    """Block %32 returns from inside the loop. `late` is in %33, past the return; %36 is the loop's merge block."""
    return returning(
        f"""OpBranch %30
        %30 = OpLabel | OpLoopMerge %36 %35 None | OpBranchConditional %21 %31 %36
        %31 = OpLabel | OpSelectionMerge %33 None | OpBranchConditional %21 %32 %33
        %32 = OpLabel | OpReturnValue %11
        %33 = OpLabel | {late} | OpBranch %35
        %35 = OpLabel | OpBranch %30
        %36 = OpLabel | {in_merge} | OpBranch %38
        %38 = OpLabel | {after_loop}""",
        **parts,
    )


def do_while(after_loop, **parts):
    """As `one_loop`, but the loop is left from its back edge, so %34, computed past the return, dominates %36."""
    return returning(
        f"""OpBranch %30
        %30 = OpLabel | OpLoopMerge %36 %35 None | OpBranch %31
        %31 = OpLabel | OpSelectionMerge %33 None | OpBranchConditional %21 %32 %33
        %32 = OpLabel | OpReturnValue %11
        %33 = OpLabel | %34 = OpIAdd %6 %11 %12 | OpBranch %35
        %35 = OpLabel | OpBranchConditional %14 %30 %36
        %36 = OpLabel | %37 = OpPhi %6 %34 %35 | OpBranch %38
        %38 = OpLabel | {after_loop}""",
        **parts,
    )


INFO = ReturnMergingInfo(36, 104, 105, [(37, TWO)])


def run_pass(reference, function=20, freedom=None):
    gen = Builder(reference.start(), Random(0), freedom or Freedom())
    gen.attempt(lambda gen: MergeFunctionReturns.merge_all(gen, gen.module.function_by_id[function]))
    assert gen.state.complaint() is None
    return gen


def return_count(gen, function=20):
    return len(ReturnPaths(gen.module.function_by_id[function]).returns)


def test_returns_of_nothing_become_breaks():
    reference = module(
        """OpBranch %20 | %20 = OpLabel | OpSelectionMerge %22 None | OpBranchConditional %13 %21 %22
        %21 = OpLabel | OpReturn | %22 = OpLabel | OpReturn"""
    )
    assert_holds(
        after(reference, MergeFunctionReturns(MAIN, 100, 101, 0, 0, [], 103)),
        "%15 = OpLabel | OpBranch %100 | %100 = OpLabel | OpLoopMerge %101 %103 None | OpBranch %20",
        """%21 = OpLabel | OpBranch %101 | %22 = OpLabel | OpBranch %101
        %101 = OpLabel | OpReturn | %103 = OpLabel | OpBranch %100 | OpFunctionEnd""",
    )


def test_a_return_in_a_loop_goes_through_its_merge_block():
    assert_holds(
        after(one_loop(), merging(INFO)),
        "%32 = OpLabel | OpBranch %36",
        """%36 = OpLabel | %104 = OpPhi %5 %13 %32 %14 %30 | %105 = OpPhi %6 %11 %32 %10 %30
        %37 = OpPhi %6 %11 %30 %12 %32 | OpBranchConditional %104 %101 %38""",
        "%101 = OpLabel | %102 = OpPhi %6 %105 %36 %12 %38 | OpReturnValue %102",
    )


def nested(inner_merge_goes_to):
    return returning(
        f"""OpBranch %30
        %30 = OpLabel | %39 = OpPhi %6 %10 %22 %11 %35 | OpLoopMerge %36 %35 None | OpBranchConditional %21 %40 %36
        %40 = OpLabel | OpLoopMerge %46 %45 None | OpBranchConditional %21 %41 %46
        %41 = OpLabel | OpReturnValue %39
        %45 = OpLabel | OpBranch %40
        %46 = OpLabel | OpBranch %{inner_merge_goes_to}
        %35 = OpLabel | OpBranch %30
        %36 = OpLabel | OpBranch %38 | %38 = OpLabel | OpReturnValue %12"""
    )


NESTED_INFOS = ReturnMergingInfo(36, 104, 105, []), ReturnMergingInfo(46, 106, 107, [])


def test_a_return_leaves_nested_loops_one_by_one():
    assert_holds(
        after(nested(35), merging(*NESTED_INFOS)),
        "%39 = OpPhi %6 %10 %100 %11 %35",
        """%46 = OpLabel | %106 = OpPhi %5 %13 %41 %14 %40 | %107 = OpPhi %6 %39 %41 %10 %40
        OpBranchConditional %106 %36 %35""",
        """%36 = OpLabel | %104 = OpPhi %5 %106 %46 %14 %30 | %105 = OpPhi %6 %107 %46 %10 %30
        OpBranchConditional %104 %101 %38""",
    )


def test_a_merge_block_that_breaks_already_keeps_its_branch():
    assert_holds(
        after(nested(36), merging(*NESTED_INFOS)),
        "%107 = OpPhi %6 %39 %41 %10 %40 | OpBranch %36",
        "%104 = OpPhi %5 %106 %46 %14 %30",
    )


def test_overflow_ids_and_the_first_value_of_a_type_fill_the_gaps():
    step = merging(any_returnable_val_id=999)
    assert_holds(
        after(one_loop(), step),
        "%104 = OpPhi %5 %13 %32 %14 %30 | %105 = OpPhi %6 %11 %32 %10 %30 | %37 = OpPhi %6 %11 %30 %10 %32",
    )
    assert not one_loop().start().admits(step)


def test_unreachable_returns_stay():
    state = after(one_loop(after_loop="OpReturnValue %12 | %50 = OpLabel | OpReturnValue %10"), merging(INFO))
    assert_holds(state, "%50 = OpLabel | OpReturnValue %10")


def test_a_function_that_never_returns_stays_valid():
    assert outcome(returning("OpBranch %30 | %30 = OpLabel | OpUnreachable"), merging()) == APPLIED


@pytest.mark.parametrize(
    "step",
    [
        merging(INFO, function_id=ONE),
        merging(INFO, function_id=MAIN),
        merging(INFO, return_val_id=0),
        merging(INFO, return_val_id=100),
        merging(INFO, outer_header_id=30),
        merging(INFO, any_returnable_val_id=TRUE),
        merging(INFO, any_returnable_val_id=37),
        merging(INFO.replace(is_returning_id=0)),
        merging(INFO.replace(maybe_return_val_id=104)),
        merging(INFO.replace(placeholders=[(37, TRUE)])),
        merging(INFO.replace(placeholders=[(37, 34)])),
    ],
)
def test_ids_that_will_not_do(step):
    assert outcome(one_loop(late="%34 = OpIAdd %6 %11 %12"), step) == INAPPLICABLE


@pytest.mark.parametrize("constant", [TRUE, FALSE])
def test_true_and_false_must_be_firm(constant):
    assert outcome(one_loop(facts=[FactIdIsIrrelevant(constant)]), merging(INFO)) == INAPPLICABLE


def test_a_merge_block_on_the_way_may_hold_only_phis():
    assert outcome(one_loop("%37 = OpIAdd %6 %11 %11"), merging(INFO)) == INAPPLICABLE


IN_A_LATER_LOOP = """OpBranch %50 | %50 = OpLabel | OpLoopMerge %53 %52 None | OpBranch %51
    %51 = OpLabel | %54 = OpIAdd %6 %34 %34 | OpBranch %52 | %52 = OpLabel | OpBranchConditional %14 %50 %53
    %53 = OpLabel | OpReturnValue %54"""


@pytest.mark.parametrize(
    ("after_loop", "placeholder", "expected"),
    [
        ("OpReturnValue %37", TWO, APPLIED),
        ("OpReturnValue %34", TWO, INAPPLICABLE),
        (IN_A_LATER_LOOP, TWO, DEFECTIVE),
        ("OpReturnValue %37", 34, DEFECTIVE),
        ("OpReturnValue %37", 999, DEFECTIVE),
        ("OpReturnValue %37", 20, DEFECTIVE),
    ],
)
def test_definitions_must_still_dominate_their_uses(after_loop, placeholder, expected):
    assert outcome(do_while(after_loop), merging(INFO.replace(placeholders=[(37, placeholder)]))) == expected


def test_a_return_may_not_wake_a_dead_block():
    assert outcome(one_loop(facts=[FactBlockIsDead(36)]), merging(INFO)) == HAZARDOUS
    assert outcome(one_loop(facts=[FactBlockIsDead(36), FactBlockIsDead(32)]), merging(INFO)) == APPLIED


def synonyms(first, second):
    return [FactDataSynonym(*[DataDescriptor(data[0], data[1:]) for data in (first, second)])]


def test_a_placeholder_may_not_make_a_synonym_false():
    reference = one_loop(facts=synonyms([37], [ONE]))
    assert outcome(reference, merging(INFO)) == HAZARDOUS
    assert_holds(run_pass(reference).state, "%37 = OpPhi %6 %11 %30 %11 %32")


def test_nor_the_synonym_of_a_part():
    pairs = "%60 = OpTypeVector %6 2 | %61 = OpConstantComposite %60 %11 %11 | %62 = OpConstantComposite %60 %10 %10"
    reference = one_loop("%37 = OpPhi %60 %61 %30", declarations=pairs, facts=synonyms([37, 1], [ONE]))
    assert outcome(reference, merging(INFO.replace(placeholders=[(37, 62)]))) == HAZARDOUS


def test_a_synonym_that_only_later_blocks_see_is_safe():
    reference = one_loop(after_loop="%50 = OpCopyObject %6 %37 | OpReturnValue %50", facts=synonyms([37], [50]))
    assert outcome(reference, merging(INFO)) == APPLIED


@pytest.mark.parametrize("after_loop", ["OpReturnValue %34", IN_A_LATER_LOOP])
def test_the_pass_hands_values_out_of_the_loop_through_phis(after_loop):
    gen = run_pass(do_while(after_loop))
    assert return_count(gen) == 1
    assert {user.op for user, _ in gen.module.uses(34)} == {op.Phi}


def test_the_pass_gives_a_merge_block_that_heads_a_loop_a_preheader():
    reference = returning(
        """OpBranch %30 | %30 = OpLabel | OpLoopMerge %36 %35 None | OpBranchConditional %21 %32 %36
        %32 = OpLabel | OpReturnValue %11 | %35 = OpLabel | OpBranch %30
        %36 = OpLabel | %37 = OpPhi %6 %10 %30 %11 %36 | OpLoopMerge %38 %36 None | OpBranchConditional %14 %36 %38
        %38 = OpLabel | OpReturnValue %37"""
    )
    gen = run_pass(reference)
    assert [step.kind for step in gen.log if step.family != "declarations"] == [
        "add_loop_preheader",
        "merge_function_returns",
    ]
    assert return_count(gen) == 1


ENDLESS = """OpBranch %30 | %30 = OpLabel | OpLoopMerge %36 %35 None | OpBranch %31
    %31 = OpLabel | OpSelectionMerge %33 None | OpBranchConditional %21 %32 %33 | %32 = OpLabel | OpReturnValue %11
    %33 = OpLabel | OpReturnValue %12 | %35 = OpLabel | OpBranch %30 | %36 = OpLabel | OpUnreachable"""


def test_the_pass_takes_a_loop_that_only_returns_leave():
    assert return_count(run_pass(returning(ENDLESS))) == 1


def test_but_not_in_a_log_for_spirv_fuzz_which_would_crash():
    assert return_count(run_pass(returning(ENDLESS), freedom=Freedom(own_kinds=False))) == 2


def test_the_pass_wraps_early_terminators_and_leaves_the_wrappers_alone():
    reference = returning(
        """%23 = OpSelect %6 %21 %10 %11 | OpSelectionMerge %34 None | OpSwitch %23 %34 1 %30 2 %31 3 %32 4 %33
        %30 = OpLabel | OpKill | %31 = OpLabel | OpTerminateInvocation | %32 = OpLabel | OpUnreachable
        %33 = OpLabel | OpKill | %34 = OpLabel | OpReturnValue %12""",
        fragment=True,
        environment="vulkan1.3",
    )
    gen = Builder(reference.start(), Random(0), Freedom())
    assert sum(gen.attempt(MergeFunctionReturns.propose) for _ in range(50)) == 1
    assert gen.state.complaint() is None
    wrappers = [[inst.op for block in function.blocks for inst in block.insts] for function in gen.module.functions[2:]]
    assert sorted(wrappers) == [[opcode] for opcode in sorted(EARLY_TERMINATORS)]
    assert sum(line.startswith("OpReturnValue") for line in listing(gen.state)) == 1
    assert listing(gen.state).count("OpKill") == 1


def statements(rng, depth, in_loop):
    """Random GLSL that stirs `x` and leaves its constructs in every way."""
    lines = []
    for _ in range(rng.randint(1, 3)):
        test, counter = f"(x >> {rng.randrange(8)}) % {rng.randint(2, 5)}u == 0u", f"i{depth}"
        exits = [f"return x + {rng.randrange(99)}u;"] * 2 + ["break;", "continue;"] * in_loop
        shape = rng.randrange(6) if depth else 0
        lines.append(f"x = x * {rng.randrange(3, 99, 2)}u + {rng.randrange(99)}u;")
        body = statements(rng, depth - 1, in_loop or shape > 2) if shape else ""
        lines.append(
            [
                f"if ({test}) {rng.choice(exits)}",
                f"if ({test}) {{ {body} }} else {{ x ^= 5u; }}",
                f"switch (x & 3u) {{ case 0u: {{ {body} }} case 1u: x += 3u; break; case 2u: return x; }}",
                f"for (int {counter} = 0; {counter} < 2; {counter}++) {{ {body} }}",
                f"{{ int {counter} = 0; do {{ {body} x += 7u; }} while (++{counter} < 2); }}",
                f"{{ int {counter} = 0; while (true) {{ if (++{counter} > 2) {rng.choice(exits[:3])} {body} }} }}",
            ][shape]
        )
    return "\n".join(lines)


# Folding `while (true)` leaves loops that only a return can leave.
@pytest.mark.parametrize("passes", ["", "--ssa-rewrite", "--ssa-rewrite --eliminate-dead-branches --merge-blocks"])
@pytest.mark.parametrize("seed", range(3))
def test_any_nest_of_loops_gets_one_return_and_the_same_results(seed, passes):
    rng, count = Random(seed), 6
    functions = [f"uint f{n}(uint x) {{ {statements(rng, 3, False)} return x; }}" for n in range(count)]
    calls = [f"words[id * {count}u + {n}u] = f{n}(words[id * {count}u + {n}u]);" for n in range(count)]
    source = """#version 450
        layout(local_size_x = 32) in;
        layout(binding = 0) buffer Words { uint words[256]; };
    """ + "\n".join([*functions, "void main() { uint id = gl_LocalInvocationIndex;", *calls, "}"])
    binary = compile_glsl(source, "comp")
    if passes:
        binary = run_program("spirv-opt", [*passes.split(), "-", "-o", "-"], binary)
    reference = Reference(shader_from_binary(Path("nests.spv"), binary))
    gen = Builder(reference.start(), rng, Freedom())
    for function in gen.module.functions[1 : 1 + count]:
        MergeFunctionReturns.merge_all(gen, function)
        assert return_count(gen, function.id) == 1
    assert gen.state.complaint() is None
    assert replay(reference, gen.log, sound=True).steps == gen.log
    job = make_job(reference.shader.module)
    assert interpret(gen.module, job).outputs.raw() == interpret(reference.shader.module, job).outputs.raw()
