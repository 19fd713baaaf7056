"""Small inputs on which a compiler could be blamed for what is not its fault. They are model-written."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from spvmorph import api
from spvmorph.cli.main import main
from spvmorph.generate.job_facts import settled_job
from spvmorph.inputs.make import make_job
from spvmorph.interpret.results import BOUNDED, FREE, UndefinedBehaviourError
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.transforms.reference import open_reference
from tests.support import DATA, module
from tests.targets.opened import script, target

FAULTS = DATA / "faults"


def run(name, *options):
    return main(["run", str(FAULTS / name), *map(str, options)])


def leeway_of(name):
    (leeway, *_) = settled_job(open_reference(FAULTS / name))[1].leeway.values()
    return leeway


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("divergent_descriptor.comp", "StorageBufferArrayNonUniformIndexing"),
        ("aliased_parameters.spvasm", "not both Aliased"),
        ("divergent_broadcast.spvasm", "the id of a broadcast differs"),
        ("divergent_push_index.comp", "an index into push constants differs"),
        ("texel_buffer_outside.comp", "outside its image"),
        ("not_coherent.comp", "a data race"),
    ],
)
def test_undefined_shaders_exit_3(name, cause, capsys):
    assert run(name) == run(name, "--target", "lavapipe", "--check") == 3
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("relaxed_division.spvasm", range(4)),
        # Word 0 is 12345, which fits in 16 bits.
        ("relaxed_member_load.spvasm", range(5, 8)),
        ("fall_through_reconverges.comp", range(4)),
        ("subgroup_layout.comp", range(16)),
        ("vertex_twice.vert", range(48)),
    ],
)
def test_words_that_devices_may_differ_in_are_free(name, words):
    assert np.flatnonzero(leeway_of(name).codes[::4] >= FREE).tolist() == list(words)


def test_interpolation_is_good_to_one_part_in_100000():
    leeway = leeway_of("interpolated.frag")
    starts, errors = leeway.bounds["<f4"]
    assert (leeway.codes == BOUNDED).all()
    assert errors[starts % 16 == 0].min() > 1e-5 and 0.5e-5 < errors[starts % 16 == 4].min() < 1e-4


def test_an_array_whose_length_passes_through_a_negative_number_is_in_the_job(tmp_path):
    assert run("spec_size_negative.comp", "--target", "lavapipe", "--dump", tmp_path / "out") == 0
    assert np.fromfile(tmp_path / "out", "<u4")[0] == 7


def test_a_difference_of_pointers_with_no_stride_is_refused(capsys):
    assert run("ptrdiff_no_stride_words.spvasm", "--target", "lavapipe", "--check") == 125
    assert "no ArrayStride" in capsys.readouterr().err


def test_a_pointer_may_have_a_stride_shorter_than_its_pointee():
    assert run("address_short_stride_array.spvasm", "--target", "lavapipe", "--check") == 0


def test_a_feature_that_no_capability_names_is_checked(capsys):
    target("swiftshader")
    assert run("float_exchange.comp", "--target", "swiftshader") == 1
    assert "the device lacks shaderBufferFloat32Atomics" in capsys.readouterr().err
    assert run("float_exchange.comp", "--target", "lavapipe", "--check") == 0


def test_an_amber_test_turns_on_what_it_needs(tmp_path):
    assert run("terminate.frag", "--amber", tmp_path / "out.amber") == 0
    lines = (tmp_path / "out.amber").read_text().splitlines()
    extensions = {"DEVICE_EXTENSION VK_KHR_shader_terminate_invocation", "DEVICE_EXTENSION VK_EXT_scalar_block_layout"}
    assert extensions <= set(lines) and "--disable-spirv-val" in lines[1]


def test_a_check_that_compares_nothing_says_so(capsys):
    assert run("check_nothing_division.comp", "--target", FAULTS / "always_99.toml", "--check") == 125
    assert "nothing can be compared" in capsys.readouterr().err


@pytest.mark.parametrize(
    "declarations",
    [
        "layout(binding = 0) uniform U { uint a; }; layout(binding = 0) buffer B { uint b; }; void main() { b = a; }",
        "layout(binding = 0) uniform sampler2D a; layout(binding = 0, r32f) uniform image2D b;"
        "void main() { imageStore(b, ivec2(0), texelFetch(a, ivec2(0), 0)); }",
    ],
)
def test_a_job_that_is_not_whole_reaches_no_driver(declarations, tmp_path):
    (tmp_path / "a.comp").write_text(f"#version 450\n{declarations}")
    trace = api.run(api.load(tmp_path / "a.comp"), target="lavapipe")
    assert trace.status == "unsupported" and "set 0 binding 0 is declared as two kinds" in trace.message
    # The command gives each variable a binding of its own.
    assert run(tmp_path / "a.comp", "--target", "lavapipe", "--check") == 0


@pytest.mark.parametrize(
    ("size", "limits", "said"),
    [
        (64, "", "crash on"),
        (512, "", "unsupported on"),
        (512, "maxComputeWorkGroupSize = [512, 512, 64]\nmaxComputeWorkGroupInvocations = 512", "crash on"),
        (64, "maxComputeWorkGroupInvocations = 32", "the device lacks a maxComputeWorkGroupInvocations of 64"),
    ],
)
def test_an_amber_target_is_not_blamed_past_its_limits(size, limits, said, tmp_path, capsys):
    amber = script(tmp_path / "amber", "echo 'Vulkan::Calling vkCreateComputePipelines Fail'; exit 1")
    command = f'command = ["{amber}", "{{input}}", "{{output}}", "{{dump}}"]'
    (tmp_path / "phone.toml").write_text(f'kind = "amber"\n{command}\n[limits]\n{limits}')
    (tmp_path / "a.comp").write_text(f"#version 450\nlayout(local_size_x = {size}) in; void main() {{}}")
    assert run(tmp_path / "a.comp", "--target", tmp_path / "phone.toml") == 1
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(("options", "status"), [((), 0), (("--allow-undefined",), 1)])
def test_a_module_that_ends_is_reduced_to_one_that_ends(options, status, tmp_path):
    out, shader = tmp_path / "out.spv", FAULTS / "bounded_loop.comp"
    test = [FAULTS / "has.sh", "OpLoopMerge", "OpBitCount"]
    assert main(["reduce", *map(str, [shader, "-o", out, *options, "--", *test])]) == 0
    assert parse(out.read_bytes()).by_opcode[op.BitCount]
    assert bool(run(out)) == status


def test_a_constant_that_indexes_past_its_type_is_undefined_whatever_the_validator_says():
    parts = "%20 = OpTypeVector %6 2 | %21 = OpSpecConstantComposite %20 %10 %11 | %22 = OpSpecConstantOp %6 "
    for operation in ("CompositeExtract %21 1", "VectorShuffle %21 %21 0 1"):
        shader = module(
            declarations=parts.replace("Op %6", "Op %20" if "Shuffle" in operation else "Op %6") + operation
        )
        broken = parse(shader.shader.binary)
        broken.defs[22].args[-1] = 7
        with pytest.raises(UndefinedBehaviourError, match="index out of range"):
            interpret(broken, make_job(broken))


@pytest.mark.parametrize("arguments", [["--version"], ["kinds"], ["run", FAULTS / "bounded_loop.comp"]])
def test_a_full_standard_output_is_one_line(arguments):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "spvmorph", *arguments], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (done.returncode, done.stderr) == (1, "spvmorph: cannot write the output: No space left on device\n")


@pytest.mark.parametrize("delay", [0, 0.03, 0.08, 0.15, 0.25, 0.4, 0.6])
def test_ctrl_c_during_start_up_gives_no_traceback(delay, tmp_path):
    """The delay counts from when Python has reached our code."""
    start = "import sys; from spvmorph.cli.main import main; print(flush=True); sys.exit(main())"
    command = [sys.executable, "-c", start, "hunt", "--out", tmp_path, "--target", "spirv-opt", "--jobs", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        time.sleep(delay + 0.01)
        os.killpg(process.pid, signal.SIGINT)
        assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 130)
