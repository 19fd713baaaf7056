"""Reading and writing job files."""

from __future__ import annotations

import json
from pathlib import Path

from spvmorph.errors import MalformedError
from spvmorph.files import blaming, read_text
from spvmorph.inputs.graphicsfuzz import from_shader_job, is_shader_job
from spvmorph.inputs.job import Job
from spvmorph.inputs.settings import Settings
from spvmorph.inputs.typed import decode, encode, parse_json
from spvmorph.ir.stages import STAGE_OF_SUFFIX

VERSION = 1
# Left out where they have their defaults, so that most jobs are still read by runners that know none of them.
_OPTIONAL = ("depth", "undefined_outputs", "only_interpreted", "subgroup_size")


def job_text(job: Job) -> str:
    """A file that holds the whole job, so that no later release makes anything up for it."""
    table = {
        key: value for key, value in encode(job).items() if key not in _OPTIONAL or value != encode(getattr(Job, key))
    }
    return json.dumps({"version": VERSION, "job": table}, indent=1) + "\n"


def read_settings(path: Path) -> Settings:
    with blaming(path):
        return parse_settings(read_text(path))


def parse_settings(text: str) -> Settings:
    """From our own format, or GraphicsFuzz's."""
    data = parse_json(text)
    if is_shader_job(data):
        data = from_shader_job(data)
    elif isinstance(data, dict) and data.get("version", VERSION) != VERSION:
        raise MalformedError(f"this release reads job files of version {VERSION}, not {data['version']!r:.20}")
    settings = decode(Settings, data)
    if settings.job and settings != Settings(job=settings.job):
        raise MalformedError("`job` is a whole job, so nothing can be set beside it")
    return settings


def shader_job_beside(shader: Path) -> Path | None:
    """GraphicsFuzz's NAME.json, for a shader such as NAME.frag or NAME.frag.spv."""
    staged = shader if shader.suffix[1:].lower() in STAGE_OF_SUFFIX else shader.with_suffix("")
    path = staged.with_suffix(".json")
    if staged.suffix[1:].lower() not in STAGE_OF_SUFFIX or not path.is_file():
        return None
    with blaming(path):
        return path if is_shader_job(parse_json(read_text(path))) else None
