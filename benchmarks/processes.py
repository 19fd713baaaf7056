"""Timing a command by its own CPU time and peak memory."""

import os
import shutil
import subprocess
import sys
import tempfile
from typing import NamedTuple

SPVMORPH, SPIRV_FUZZ = (shutil.which(name, path=os.path.dirname(sys.executable)) for name in ("spvmorph", "spirv-fuzz"))
# A child starts with its parent's peak memory, so a small process stands between. It adopts orphans, such as a
# hunt's drivers (36 is PR_SET_CHILD_SUBREAPER), so that their time counts too. Memory is that of the largest process.
_GO_BETWEEN = """
import contextlib, ctypes, os, resource, sys
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
_, status = os.waitpid(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
with contextlib.suppress(ChildProcessError):
    while True:
        os.wait()
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    status: int
    seconds: float
    megabytes: float


def cost_of(*command, cpu_limit=600):
    """The peer has runs that would take minutes or all memory, so every command runs under limits."""
    limits = ["prlimit", "--as=4000000000", "--core=0", f"--cpu={cpu_limit}"]
    # Installed programs start from cached bytecode.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    go_between = [sys.executable, "-IS", "-c", _GO_BETWEEN, *limits, *map(str, command)]
    # The peer's shrinker leaves its candidates in the working folder.
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(go_between, capture_output=True, env=environment, cwd=scratch)
    status, seconds, kilobytes = done.stdout.split()
    return Cost(int(status), float(seconds), int(kilobytes) / 1024)


def cost_of_success(*command, repeats=1):
    """The cheapest of some runs, each of which must succeed."""
    costs = [cost_of(*command) for _ in range(repeats)]
    assert not any(cost.status for cost in costs), command
    return min(costs)
