"""Opening a reference as users name it: a shader, and perhaps a job file."""

from __future__ import annotations

from pathlib import Path

from spvmorph.formats.format import Reading
from spvmorph.formats.loading import read_case, shader_of
from spvmorph.transforms.reference import Reference, with_facts_beside


def load_reference(path: Path, reading: Reading) -> Reference:
    """The shader with the facts beside it and, given a job file, those that hold for that job's inputs."""
    case = read_case(path, reading)
    reference = with_facts_beside(shader_of(path, case, reading))
    if reading.job is None:
        return reference
    # This brings in NumPy, which most calls can do without.
    from spvmorph.generate.job_facts import with_facts_of_job_file

    return with_facts_of_job_file(reference, reading.job, case.entry_point)
