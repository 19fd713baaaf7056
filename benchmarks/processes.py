"""Timing a command by its own CPU time and peak memory."""

import os
import shutil
import subprocess
import sys
from typing import NamedTuple

SPVMORPH, SPIRV_FUZZ = (shutil.which(name, path=os.path.dirname(sys.executable)) for name in ("spvmorph", "spirv-fuzz"))


class Cost(NamedTuple):
    status: int
    seconds: float
    megabytes: float


def cost_of(*command, cpu_limit=600):
    """The peer has runs that would take minutes or all memory, so every command runs under limits."""
    limits = ["prlimit", "--as=4000000000", "--core=0", f"--cpu={cpu_limit}"]
    # Installed programs start from cached bytecode.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([*limits, *map(str, command)], stdout=quiet, stderr=quiet, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return Cost(process.returncode, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def cost_of_success(*command, repeats=1):
    """The cheapest of some runs, each of which must succeed."""
    costs = [cost_of(*command) for _ in range(repeats)]
    assert not any(cost.status for cost in costs), command
    return min(costs)
