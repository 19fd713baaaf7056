"""Planted bugs, small references, and hunts as users start them."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from spvmorph.toolchain.programs import find_program

SPVMORPH = [sys.executable, "-m", "spvmorph"]
COPIES = "replace_load_store_with_copy_memory"
COMPUTE = """#version 450
layout(local_size_x = 2) in;
layout(binding = 0) buffer Data { int words[]; };
void main() {
  int word = words[gl_LocalInvocationIndex];
  int copy = word;
  words[gl_LocalInvocationIndex] = copy %s 7;
}
"""


def wrapper(folder, *bugs, optimises=False):
    """The spec of a spirv-opt with these bugs. Unless it `optimises`, no real pass can add a bug of its own."""
    program = Path(folder, "buggy-opt")
    program.write_text(
        f"#!{sys.executable} -IS\nimport sys\nsys.path.append({str(Path(__file__).parent)!r})\n"
        f"import buggy_opt\nbuggy_opt.main({find_program('spirv-opt')!r}, {bugs!r}, {optimises})\n"
    )
    program.chmod(0o755)
    return f"spirv-opt:{program}"


def compiler(folder, *bugs):
    """The same, as a target file that only compiles: no driver has to start."""
    path = Path(folder, "buggy.toml")
    path.write_text(f'name = "buggy"\ntarget = {json.dumps(wrapper(folder, *bugs))}\ncompile_only = true\n')
    return str(path)


def reference(folder, operator="^", name="tiny.comp"):
    path = Path(folder, name)
    path.write_text(COMPUTE % operator)
    return path


def spvmorph(*arguments, **settings):
    return subprocess.run([*SPVMORPH, *map(str, arguments)], capture_output=True, text=True, timeout=600, **settings)


def findings(out):
    path = Path(out, "findings.json")
    return json.loads(path.read_text()) if path.exists() else {"variants": 0, "buckets": []}


@contextmanager
def running(*command, **settings):
    process = subprocess.Popen([*map(str, command)], **{"stdout": subprocess.DEVNULL} | settings)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.05)


def descendants(pid):
    """The ids of all the processes below this one."""
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            children = [*map(int, listing.read_text().split())]
        except OSError:
            continue
        found += children + [each for child in children for each in descendants(child)]
    return found


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@contextmanager
def dask_scheduler(folder):
    """The address of a real scheduler, on loopback alone."""
    announcement = Path(folder, "scheduler.json")
    options = ["--host", "127.0.0.1", "--port", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with running(*_DASK, "scheduler", *options, "--scheduler-file", announcement, stderr=subprocess.DEVNULL):
        wait_until(lambda: announcement.exists() and announcement.read_text().rstrip().endswith("}"))
        yield json.loads(announcement.read_text())["address"]


@contextmanager
def dask_worker(address, folder, threads=1, **variables):
    folder.mkdir()
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--no-nanny"]
    command = [*_DASK, "worker", address, *options, "--nthreads", threads, "--local-directory", folder]
    with running(*command, cwd=folder, env=os.environ | variables, stderr=subprocess.DEVNULL) as process:
        yield process


_DASK = [sys.executable, "-m", "dask"]
