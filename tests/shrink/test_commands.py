import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from spvmorph.cli import spirv_fuzz
from spvmorph.cli.main import main
from spvmorph.inputs.make import make_job
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op
from spvmorph.shrink.command import CommandTest
from spvmorph.toolchain.shader import BUNDLED
from spvmorph.transforms.kinds.control_flow.split_block import SplitBlock
from spvmorph.transforms.log import log_schema, read_log
from spvmorph.transforms.replay import replay
from spvmorph.transforms.vocabulary.sites import Site
from tests.support import ENTRY, module

REFERENCE = module()
LOG = [SplitBlock(Site(ENTRY, op.Return, 0), 20), *(SplitBlock(Site(at, op.Return, 0), at + 1) for at in range(20, 39))]
SHRINK = ["shrink", "in.spv", "in.transformations", "-o", "out.spv"]
# Each split adds 16 bytes, so this needs any three.
IS_LARGE = f'[ "$(wc -c < "$1")" -ge {len(REFERENCE.shader.binary) + 48} ]'


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.spv").write_bytes(REFERENCE.shader.binary)
    Path("in.transformations").write_bytes(log_schema().to_binary(LOG))


def script(body, name="test.sh"):
    Path(name).write_text(f"#!/bin/sh\n{body}\n")
    Path(name).chmod(0o755)
    return f"./{name}"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def written_log():
    """The log beside the output, which must replay to it."""
    steps = read_log(Path("out.transformations"))
    assert read_log(Path("out.transformations_json")) == steps
    assert replay(REFERENCE, steps).binary == Path("out.spv").read_bytes()
    return steps


@pytest.mark.parametrize("jobs", ["1", "3"])
def test_shrink_writes_a_module_and_its_logs(jobs, capsys):
    assert main([*SHRINK, "--jobs", jobs, "--", script(IS_LARGE)]) == 0
    assert written_log() == LOG[:3]
    assert "3 of 20 steps" in capsys.readouterr().out


def test_each_call_has_a_scratch_folder_and_gets_its_words_as_they_are():
    test = CommandTest([script('echo "$1|$TMPDIR|$2" >> calls', "a test.sh"), "$(touch run) x"])
    assert test(b"a") and test(b"b")
    calls = [line.split("|") for line in Path("calls").read_text().splitlines()]
    assert calls[0][1] != calls[1][1] and not Path("run").exists()
    for word, folder, candidate in calls:
        assert word == "$(touch run) x" and os.path.dirname(candidate) == folder and not os.path.exists(folder)


def test_a_time_out_ends_the_whole_process_group():
    test = CommandTest([script("sleep 100 & echo $! > pid; wait")], timeout=1)
    assert not test(b"a") and test.timeouts == 1
    wait_until(lambda: has_ended(int(Path("pid").read_text())))


@pytest.mark.parametrize(("ending", "jobs"), [(signal.SIGINT, "1"), (signal.SIGTERM, "2")])
def test_an_interruption_leaves_the_best_so_far_and_no_process(ending, jobs):
    test = script(f"{IS_LARGE} && exit 0; [ -e out.spv ] || exit 1; echo $$ >> pids; exec sleep 100")
    process = subprocess.Popen(
        [sys.executable, "-m", "spvmorph", *SHRINK, "--jobs", jobs, "--", test],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: Path("pids").exists() and len(read_log(Path("out.transformations"))) < len(LOG))
    process.send_signal(ending)
    said = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 130 and "best so far" in said and "Traceback" not in said
    assert 3 <= len(written_log()) < len(LOG)
    wait_until(lambda: all(map(has_ended, Path("pids").read_text().split())))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("echo no device; exit 3", "rejects the starting variant: it exited with status 3 and said: no device"),
        ("exit 0", "accepts the bare reference"),
        ("no-such-compiler", "cannot be run: it exited with status 127"),
        ("[ ! -e seen ] && touch seen", "two answers for one module"),
    ],
)
def test_a_useless_test_gets_a_message(body, message, capsys):
    assert main([*SHRINK, "--", script(body)]) == 1
    assert message in capsys.readouterr().err


def test_a_test_that_cannot_be_started_gets_a_message(capsys):
    Path("plain").write_text("")
    for test, message in [
        ("./none", "was not found"),
        ("./plain", "not executable"),
        (script("")[2:], "write ./test.sh"),
    ]:
        assert main([*SHRINK, "--", test]) == 1
        assert message in capsys.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        main(SHRINK)
    assert "the test is missing" in capsys.readouterr().err


def test_the_input_log_is_not_overwritten_by_the_log_beside_the_output(capsys):
    Path("in.transformations").rename("out.transformations")
    assert main(["shrink", "in.spv", "out.transformations", "-o", "out.spv", "--", script(IS_LARGE)]) == 1
    assert "would be overwritten" in capsys.readouterr().err and read_log(Path("out.transformations")) == LOG


def test_spirv_fuzz_keeps_to_its_step_limit_and_keeps_its_candidates():
    Path("temp0000.spv").write_text("mine")
    options = ["--shrink=in.transformations", "--shrinker-step-limit=2", "--shrinker-temp-file-prefix=temp"]
    assert spirv_fuzz.main(["in.spv", "-o", "out.spv", *options, "--", "sh " + script(IS_LARGE)]) == 0
    assert 3 < len(written_log()) < len(LOG)
    assert len(list(Path().glob("temp*.spv"))) == 4 and Path("temp0000.spv").read_text() == "mine"


def test_spirv_fuzz_writes_an_empty_log_if_no_step_is_needed(capsys):
    assert spirv_fuzz.main(["in.spv", "-o", "out.spv", "--shrink=in.transformations", "--", "true"]) == 0
    assert written_log() == [] and "bare reference" in capsys.readouterr().err


def test_reduce_writes_the_least_module(capsys):
    assert main(["reduce", str(BUNDLED / "heap_sort.comp"), "-o", "out.spv", "--", "true"]) == 0
    assert len(parse(Path("out.spv").read_bytes()).instructions()) == 10
    assert "10 instructions" in capsys.readouterr().out


def test_a_well_defined_reduction_gives_each_candidate_its_inputs_and_right_result():
    # The shader must go on changing its buffer.
    shader = BUNDLED / "heap_sort.comp.spv"
    Path("untouched").write_bytes(make_job(parse(shader.read_bytes())).buffers[-1].data)
    test = script('[ -s "${1%.spv}.job" ] || exit 1; cmp -s untouched "${1%.spv}.expected"; [ $? = 1 ]')
    assert main(["reduce", str(shader), "-o", "out.spv", "--well-defined", "--", test]) == 0
    reduced = parse(Path("out.spv").read_bytes())
    result = interpret(reduced, make_job(reduced, job_file=Path("out.job"))).outputs.raw()
    assert Path("untouched").read_bytes() != result == Path("out.expected").read_bytes()
    assert len(reduced.instructions()) < 30


def test_a_well_defined_reduction_refuses_an_undefined_start(capsys):
    Path("in.spv").write_bytes(module("OpUnreachable").shader.binary)
    assert main(["reduce", "in.spv", "-o", "out.spv", "--well-defined", "--", "true"]) == 1
    assert "in.spv: the interpreter gives it no right result" in capsys.readouterr().err


@pytest.mark.parametrize("output", ["out.job", "out.expected", "."])
def test_a_well_defined_reduction_needs_a_name_that_leaves_room_for_its_companions(output, capsys):
    assert main(["reduce", "in.spv", "-o", output, "--well-defined", "--", "true"]) == 1
    assert "end its name in .spv" in capsys.readouterr().err
