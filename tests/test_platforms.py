"""What works on other systems than Linux, and what a system that lacks a part is told."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from spvmorph.cli.exits import guarded
from spvmorph.cli.main import main
from spvmorph.errors import MissingToolError
from spvmorph.files import read_bytes
from spvmorph.interpret.lanes import Lanes
from spvmorph.interpret.memory import Storage
from spvmorph.ir.module import Module
from spvmorph.targets.executors.vulkan.driver import driver_environment
from spvmorph.targets.executors.vulkan.installed import lavapipe_file
from spvmorph.toolchain.programs import find_program
from spvmorph.toolchain.shader import BUNDLED
from tests.targets.opened import target

SHADER = str(BUNDLED / "heap_sort.comp.spv")
WITHOUT_POSIX = """
import importlib, os, signal, sys
import numpy  # it asks Linux for its version
for name in ("killpg", "uname", "sysconf", "pread", "setsid", "getuid", "sched_getaffinity"):
    vars(os).pop(name, None)
del signal.SIGKILL, signal.SIGHUP
sys.modules.update(dict.fromkeys(["resource", "fcntl", "pwd", "grp", "termios"]))

from spvmorph import api
from spvmorph.cli import main, spirv_fuzz
for name in main.COMMANDS:
    importlib.import_module(f"spvmorph.cli.{name}")
shader, log = sys.argv[1], "a é.transformations_json"
for command in (
    ["fuzz", shader.removesuffix(".spv"), "-o", "a é.spv", "--seed", "1", "--steps", "20"],
    ["replay", shader, log, "-o", "b.spv"],
    ["explain", shader, log],
    ["kinds"],
    ["run", shader, "--save-job", "job.json", "--amber", "a.amber"],
    ["run", shader, "--job", "job.json"],
    ["targets"],
):
    assert main.main(command) == 0, command
with open("donors", "wb") as file:
    file.write("a é.spv".encode())
for mode in ("--donors=donors", f"--replay={log}"):
    assert spirv_fuzz.main([shader, "-o", "c.spv", "--seed=1", mode]) == 0, mode
reference = api.load(shader)
variant = api.replay(reference, api.fuzz(reference, 1, steps=20).steps)
assert len(api.shrink(reference, variant.steps, lambda binary: binary != reference.shader.binary, jobs=2).steps) == 1
"""


def test_what_starts_no_compiler_needs_nothing_of_posix_or_of_the_locale(tmp_path):
    strict = ["-X", "warn_default_encoding", "-W", "error::EncodingWarning"]
    done = subprocess.run([sys.executable, *strict, "-c", WITHOUT_POSIX, SHADER], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"on Windows, use WSL" in done.stdout and b"apt install" not in done.stdout


def test_windows_writes_messages_as_utf_8(monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    monkeypatch.setattr(sys, "platform", "win32")
    assert guarded("spvmorph", lambda: read_bytes(Path("é影.spv"))) == 1
    assert "é影.spv".encode() in sys.stderr.buffer.getvalue()


@pytest.mark.parametrize("number", [np.intc, np.long, np.longlong, np.uintc, np.ulong, np.ulonglong])
def test_the_interpreter_stores_integers_of_each_c_type(number):
    """Two of them have one width on any system, and which NumPy gives back differs by system."""
    lanes, size = Lanes(Module(), str), np.dtype(number).itemsize
    storage = Storage(lanes, [bytes(8)])
    storage.write(0, number(7), lanes.mask)
    assert (storage.data[0], storage.stored[0]) == (7, size)


def test_the_loader_takes_the_request_that_macos_needs():
    target("lavapipe")
    code = (
        "import sys; from spvmorph.targets.executors.vulkan import device; sys.platform = 'darwin';"
        "print(len(device.physical_devices()))"
    )
    environment = os.environ | driver_environment(lavapipe_file())
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, timeout=60).strip() == b"1"


@pytest.mark.parametrize(
    "command",
    [
        ["hunt", "--out", "out"],
        ["run", SHADER, "--target", "spirv-opt"],
        ["run", SHADER, "--target", "vulkan:absent.json"],
        ["targets", "lavapipe"],
        ["reduce", SHADER, "-o", "o", "--", "true"],
        ["shrink", SHADER, "log", "-o", "o", "--", "true"],
    ],
    ids=lambda command: command[0],
)
def test_without_process_groups_what_starts_compilers_is_refused_in_one_line(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(os, "killpg")
    assert main(command) == 1
    assert capsys.readouterr().err.endswith("on Windows, use WSL\n") and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("system", "advice"), [("linux", "apt install spirv-tools"), ("darwin", "Vulkan SDK")])
def test_a_missing_program_is_named_with_this_systems_way_to_get_it(system, advice, monkeypatch):
    monkeypatch.setattr(sys, "platform", system)
    with pytest.raises(MissingToolError, match=f"spirv-absent is not installed.*{advice}"):
        find_program("spirv-absent")
