"""Running one shader of a RUN on the test's buffers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from spvmorph.errors import InputError, MalformedError, SpvmorphError
from spvmorph.formats.amber.cases import Declared
from spvmorph.formats.amber.contents import Block
from spvmorph.formats.amber.jobs import Inputs
from spvmorph.formats.amber.script import Buffer, Run
from spvmorph.formats.format import Reading
from spvmorph.inputs import job as jobs
from spvmorph.inputs.formats import FORMATS
from spvmorph.inputs.job import Job
from spvmorph.inputs.make import job_with
from spvmorph.toolchain.shader import Shader, shader_from_binary

# Runs a module, and gives each of its job's blocks by name. Raises CannotRunError if it gives none.
Execute = Callable[[Shader, Job], Mapping[str, Block]]


class CannotRunError(SpvmorphError):
    """A RUN has no result, through no fault of the test's or the target's."""


class Stages:
    def __init__(self, path: Path, reading: Reading, execute: Execute) -> None:
        self._path, self._reading, self._execute = path, reading, execute
        self.contents = Declared()
        self._opened: dict[bytes, Shader] = {}

    def inputs(self, run: Run, stage: str) -> tuple[Shader, Inputs]:
        attached, reading = run.pipeline.shaders[stage], self._reading
        try:
            if (binary := attached.shader.binary) not in self._opened:
                self._opened[binary] = shader_from_binary(self._path, binary, reading.target_env, reading.options)
            return self._opened[binary], Inputs(run, attached, self._opened[binary].module, self.contents)
        except (InputError, MalformedError) as error:
            cause = error.cause if isinstance(error, InputError) else error
            raise InputError(self._path, f"line {run.line}: the shader {attached.shader.name}: {cause}") from None

    def compile(self, run: Run, stage: str, cause: str) -> None:
        """A target may crash on a shader that it cannot be made to run."""
        shader, inputs = self.inputs(run, stage)
        with suppress(CannotRunError):
            self._execute(shader, replace(_job(shader, inputs), unrunnable=cause))

    def run(self, run: Run, shader: Shader, inputs: Inputs) -> tuple[Job, Mapping[str, Block]]:
        """What it leaves in buffers and images is taken in."""
        if inputs.lacks:
            raise CannotRunError(inputs.lacks)
        job = _job(shader, inputs)
        job = replace(job, depth=inputs.depth) if job.stage == "fragment" else job
        blocks = self._execute(shader, job)
        for name, source, _ in job.blocks():
            if not isinstance(source, jobs.Buffer | jobs.Image):
                continue
            if not (binding := run.pipeline.bindings.get(source.place)) or not binding.buffer:
                continue
            held, block = self.contents[binding.buffer], blocks[name]
            if isinstance(source, jobs.Buffer):
                held.write(binding.span.start, block, source.data[: len(held.data[binding.span])])
            elif len(source.data) // (texel := FORMATS[source.format]).texel_size == len(held.data) // held.type.size:
                step = np.dtype(texel.stored).itemsize
                slack = np.zeros((len(block.data) // texel.texel_size, 4))
                if block.slack is not None:
                    scale = np.iinfo(texel.stored).max if texel.normalised else 1
                    slack[:, : texel.channels] = block.slack[::step].reshape(-1, texel.channels) / scale
                texels = texel.decode(block.data)
                changed = np.flatnonzero(((texels != texel.decode(source.data)) | (slack != 0)).any(axis=1))
                held.write_texels(changed, texels[changed], slack[changed])
            self.doubt(binding.buffer, inputs.approximation)
        return job, blocks

    def doubt(self, buffer: Buffer, cause: str) -> None:
        if cause:
            self.contents[buffer].slack[:], self.contents[buffer].doubt = np.inf, cause


def _job(shader: Shader, inputs: Inputs) -> Job:
    try:
        return job_with(shader.module, inputs.settings)
    except MalformedError as error:
        raise CannotRunError(str(error)) from None
