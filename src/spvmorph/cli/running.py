"""What `run` does alike for a shader and for an Amber test."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from spvmorph.errors import InputError
from spvmorph.inputs.job import Job
from spvmorph.inputs.job_file import job_text
from spvmorph.inputs.layout import UnrunnableError
from spvmorph.interpret.results import Expected, NoResultError
from spvmorph.targets.records import Trace

UNDEFINED_STATUS = 3
# As `git bisect run` takes it.
NOTHING_COMPARED_STATUS = 125


def asked_files(
    options: Namespace, binary: bytes, job: Job, expected: Expected | NoResultError | None
) -> dict[Path, bytes]:
    """Those of --save-job and --amber. Only the second needs `expected`."""
    files = {options.save_job: job_text(job).encode()} if options.save_job else {}
    if options.amber:
        from spvmorph.targets.executors.amber.script import amber_script

        try:
            if isinstance(expected, NoResultError):
                raise expected
            assert expected
            files[options.amber] = amber_script(binary, job, expected).encode()
        except (NoResultError, UnrunnableError) as error:
            raise InputError(options.shader, f"no Amber test can be written: {error}") from None
    return files


def failure_of(trace: Trace, target: str) -> str:
    heading = {"undefined": "undefined behaviour", "invalid": "invalid output"}.get(trace.status, trace.status)
    return "\n  in ".join([f"{heading} on {target}: {trace.message}", *trace.tested.frames])
