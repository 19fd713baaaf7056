"""The child process: its caps, its crashes and its end."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from spvmorph.processes.server import Server
from spvmorph.processes.supervisor import StoppedError
from spvmorph.targets.crashes import crash, result_of_stop
from spvmorph.targets.description import Description
from spvmorph.targets.launcher import Launcher


def outcome_of(call, *arguments):
    with pytest.raises(StoppedError) as stopped:
        call(*arguments)
    return result_of_stop(stopped.value)


def ends(pid):
    for _ in range(600):
        stat = Path(f"/proc/{pid}/stat")
        try:
            if stat.read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.05)
    return False


def test_the_child_lasts_until_it_crashes():
    worker = Server(1024)
    first = worker.call(60, os.getpid)
    assert worker.call(60, os.getpid) == first != os.getpid()
    assert outcome_of(worker.call, 60, ctypes.string_at, 8, 100).message == "SIGSEGV"
    assert worker.call(60, os.getpid) != first


def test_our_own_exception_in_the_child_is_no_crash():
    with pytest.raises(RuntimeError, match="ValueError"):
        Server(1024).call(60, int, "x")


def test_a_blocked_program_hangs_and_takes_its_children_with_it(tmp_path):
    waiting = ["sh", "-c", f'sleep 100 & echo $! > "{tmp_path}/pid"; wait']
    assert outcome_of(Launcher(Description(memory_mib=1024)).run, waiting, 0.5).status == "hang"
    assert ends(int((tmp_path / "pid").read_text()))


def test_the_cap_on_memory_is_no_crash():
    greedy = [sys.executable, "-c", "import time; kept = b'x' * (300 << 20); time.sleep(100)"]
    outcome = outcome_of(Launcher(Description(memory_mib=128)).run, greedy, 60)
    assert (outcome.status, outcome.message) == ("hang", "out of memory: used more than 128 MiB")


def test_a_kill_from_outside_is_no_crash():
    assert (
        outcome_of(Launcher(Description(memory_mib=1024)).run, ["sh", "-c", "kill -9 $$"], 60).status == "unsupported"
    )


def test_nothing_outlives_a_parent_that_is_killed(tmp_path):
    os.mkfifo(tmp_path / "told")
    program = f"""
from spvmorph.targets.launcher import Launcher
from spvmorph.targets.description import Description
Launcher(Description()).run(["sh", "-c", 'echo $$ $PPID "$PWD" > "{tmp_path}/told"; exec sleep 100'], 100)
"""
    with subprocess.Popen([sys.executable, "-c", program]) as parent:
        grandchild, child, scratch = (tmp_path / "told").read_text().strip().split(" ", 2)
        parent.send_signal(signal.SIGKILL)
    assert ends(grandchild) and ends(child)
    assert not os.path.exists(scratch)


@pytest.mark.parametrize(
    ("log", "message", "frames"),
    [
        ("", "SIGABRT", ()),
        (
            "python: ../nir/nir.c:12: f: Assertion `a < b' failed.\nFatal Python error: Aborted\n"
            '  Binary file "/usr/bin/python3.14", at _Py_DumpStack+0x4a [0x55]\n'
            '  Binary file "/lib/libc.so.6", at abort+0xd3 [0x7f]\n'
            '  Binary file "/opt/libvulkan_lvp.so", at +0x1a2b [0x7f]\n'
            '  Binary file "/opt/libLLVM.so", at LLVMBuildAdd+0x10 [0x7f]\n',
            "../nir/nir.c:12: f: Assertion `a < b' failed.",
            ("libvulkan_lvp.so+0x1a2b", "LLVMBuildAdd"),
        ),
        (
            "==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x60\n"
            "    #0 0x4f in opt::Pass::Run(int) /src/pass.cpp:3:1\n"
            "    #1 0x5f  (/opt/tool+0x77)\n"
            "SUMMARY: AddressSanitizer: heap-use-after-free /src/pass.cpp:3:1 in Run\n",
            "SUMMARY: AddressSanitizer: heap-use-after-free /src/pass.cpp:3:1 in Run",
            ("opt::Pass::Run", "tool+0x77"),
        ),
        (
            "libc++abi: terminating due to uncaught exception of type std::out_of_range: vector\n"
            '  Binary file "/usr/lib/system/libsystem_c.dylib", at abort+0x7c [0x18]\n'
            '  Binary file "/usr/lib/libc++abi.dylib", at __cxa_throw+0x5c [0x18]\n'
            '  Binary file "/usr/local/lib/libMoltenVK.dylib", at vkCreateComputePipelines+0x10 [0x10]\n',
            "libc++abi: terminating due to uncaught exception of type std::out_of_range: vector",
            ("vkCreateComputePipelines",),
        ),
        (
            "thread '<unnamed>' panicked at naga/src/front.rs:9:2:\nindex out of bounds\n",
            "panicked at naga/src/front.rs:9:2: index out of bounds",
            (),
        ),
    ],
)
def test_a_crashs_cause_and_frames_are_read_from_its_log(log, message, frames):
    outcome = crash(-signal.SIGABRT, log)
    assert (outcome.message, outcome.frames) == (message, frames)
