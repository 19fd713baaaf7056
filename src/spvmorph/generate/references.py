"""Opening a reference as users name it: a shader, and perhaps a job file."""

from __future__ import annotations

from pathlib import Path

from spvmorph.transforms.reference import Reference, open_reference


def load_reference(
    path: Path, environment: str | None, job_file: Path | None, entry_point: str | None = None
) -> Reference:
    """The shader with the facts beside it and, given a job file, those that hold for that job's inputs."""
    reference = open_reference(path, environment)
    if job_file is None:
        return reference
    # This brings in NumPy, which most calls can do without.
    from spvmorph.generate.job_facts import with_facts_of_job_file

    return with_facts_of_job_file(reference, job_file, entry_point)
