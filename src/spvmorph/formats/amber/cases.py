"""A test's shaders as references."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

from spvmorph.errors import InputError, MalformedError
from spvmorph.formats.amber.contents import Contents
from spvmorph.formats.amber.jobs import Inputs
from spvmorph.formats.amber.parser import read_script
from spvmorph.formats.amber.script import Buffer, Run, Shader
from spvmorph.formats.format import Reading, TestCase
from spvmorph.inputs.typed import encode
from spvmorph.toolchain.shader import shader_from_binary


class Declared(dict[Buffer, Contents]):
    """Each buffer as the test declares it, made when it is first asked for."""

    def __missing__(self, buffer: Buffer) -> Contents:
        return self.setdefault(buffer, Contents(buffer))


def read_amber(path: Path, reading: Reading) -> list[TestCase]:
    """Each shader, with the inputs of its first RUN in each pipeline. No shader is run to give another its inputs."""
    script, contents = read_script(path, reading), Declared()
    runs = {run.pipeline: run for run in reversed(script.commands) if isinstance(run, Run)}
    drawn = {buffer for pipeline in runs for buffer in pipeline.colours.values()}
    cases: dict[Shader, dict[str | None, str]] = {shader: {} for shader in script.shaders if shader.binary}
    for run in sorted(runs.values(), key=lambda run: run.line):
        for attached in run.pipeline.shaders.values():
            if (shader := attached.shader) not in cases:
                continue
            try:
                module = shader_from_binary(path, shader.binary, reading.target_env, reading.options).module
                settings = Inputs(run, attached, module, contents).settings
            except (InputError, MalformedError):
                continue  # whoever opens the case is told why
            # Made-up texels say more than the zeros of an image that is yet to be drawn.
            images = [
                replace(each, data=None) if run.pipeline.bindings[each.place].buffer in drawn else each
                for each in settings.images
            ]
            cases[shader].setdefault(json.dumps(encode(replace(settings, images=tuple(images)))), run.pipeline.name)
    return [
        TestCase(shader.binary, f"{shader.name}@{pipeline}" if len(jobs) > 1 else shader.name, job_file)
        for shader, jobs in cases.items()
        for job_file, pipeline in (jobs or {None: ""}).items()
    ]
