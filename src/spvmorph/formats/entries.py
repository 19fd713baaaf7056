"""Each entry point of a test case, made ready to run."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from spvmorph.errors import InputError, MalformedError
from spvmorph.files import blaming, read_text
from spvmorph.formats.format import Reading, TestCase
from spvmorph.formats.loading import shader_of
from spvmorph.inputs.job_file import parse_settings, shader_job_beside
from spvmorph.inputs.make import entry_for
from spvmorph.inputs.rebinding import without_clashes
from spvmorph.inputs.reflection import entry_label, entry_point_of
from spvmorph.inputs.settings import Settings
from spvmorph.ir.binary import serialise
from spvmorph.ir.grammar import op
from spvmorph.toolchain.shader import Shader
from spvmorph.toolchain.validator import validator_for


class Entry(NamedTuple):
    # Tells it from the file's others, or "".
    name: str
    shader: Shader
    entry_point: str | None
    # The text of its job file, and that file if there is one.
    job_text: str | None
    job_file: Path | None


def entries_of(path: Path, case: TestCase, reading: Reading) -> list[Entry]:
    """All of the module's entry points, unless the user or the job names one."""
    try:
        shader = shader_of(path, case, reading)
    except InputError as error:
        raise InputError(path, f"{case.name}: {error.cause}" if case.name else error.cause) from None
    module, job_file = shader.module, reading.job or shader_job_beside(path)
    text = read_text(job_file) if job_file else case.job_file
    with blaming(job_file or path):
        settings = Settings() if text is None else parse_settings(text)
    with blaming(path):
        if case.entry_point or settings.entry_point or settings.job:
            chosen = [entry_for(module, settings, case.entry_point, job_file)]
        else:
            chosen = module.by_opcode[op.EntryPoint] or [entry_point_of(module)]
        if not settings.job and (complaint := vulkan_complaint(shader)):
            text, job_file = json.dumps({"not_for_drivers": complaint}), None
        entries = []
        for entry in chosen:
            label, own = entry_label(module, entry), shader
            # A stored job that only compiles was made for the bindings as they are.
            if not (settings.job and settings.job.unrunnable) and (moved := without_clashes(module, entry)):
                own = shader._replace(binary=serialise(moved), module=moved)
            name = ":".join(filter(None, [case.name, label if len(chosen) > 1 else ""]))
            entries.append(Entry(name, own, label if case.entry_point or len(chosen) > 1 else None, text, job_file))
    return entries


def vulkan_complaint(shader: Shader) -> str:
    """Why a valid module must not be given to a driver, or ""."""
    if shader.validator.environment.startswith("vulkan") and {*shader.validator.options} <= {"scalar-block-layout"}:
        return ""
    try:
        validator_for(shader.binary)
    except MalformedError as error:
        return str(error).partition(": ")[2][:200]
    return ""
