"""Playing a test's commands, with one job for each shader of each RUN."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from spvmorph.formats.amber.drawing import draw
from spvmorph.formats.amber.expectations import Outcome, check
from spvmorph.formats.amber.parser import read_script
from spvmorph.formats.amber.script import Buffer, Clear, Copy, Pipeline, Run
from spvmorph.formats.amber.stages import CannotRunError, Execute, Stages
from spvmorph.formats.format import Reading


class Player:
    def __init__(self, path: Path, reading: Reading, execute: Execute) -> None:
        self._path, self._reading, self._stages = path, reading, Stages(path, reading, execute)
        self._contents = self._stages.contents
        # That of the command at hand.
        self.line = 0

    def play(self) -> Iterator[Outcome]:
        """An outcome for each EXPECT, and for each RUN that has no result."""
        script = read_script(self._path, self._reading)
        if not script.commands:
            yield Outcome(1, "skipped", "the test has no command")
        for command in script.commands:
            self.line = command.line
            if isinstance(command, Run):
                try:
                    self._run(command)
                except CannotRunError as error:
                    for buffer in _written_by(command.pipeline):
                        self._contents[buffer].unknown = f"the RUN on line {command.line} has no result"
                    yield Outcome(command.line, "skipped", str(error))
            elif isinstance(command, Clear):
                self._clear(command)
            elif isinstance(command, Copy):
                source, target = self._contents[command.source], self._contents[command.target]
                target.data, target.slack = source.data.copy(), source.slack.copy()
                target.doubt, target.unknown = source.doubt, source.unknown or command.target.beyond
            else:
                yield check(command, self._contents)

    def _clear(self, clear: Clear) -> None:
        for buffer in clear.pipeline.colours.values():
            held = self._contents[buffer]
            is_float = buffer.type.normalised or buffer.type.fields[0][1][1] == "f" or not any(clear.colour)
            held.unknown = buffer.beyond or ("" if buffer.type.channels and is_float else _unlike(buffer))
            if not held.unknown:
                held.write_texels(slice(None), np.array(clear.colour, np.float32), np.zeros(4))

    def _run(self, run: Run) -> None:
        pipeline = run.pipeline
        stages = [stage for stage, attached in pipeline.shaders.items() if attached.shader.binary]
        others = [f"it has a {stage} shader" for stage in stages if stage not in ("compute", "vertex", "fragment")]
        buffers = [each.beyond or ("" if each.type.channels else _unlike(each)) for each in pipeline.colours.values()]
        if cause := next(filter(None, [run.other, pipeline.beyond, *others, *buffers]), ""):
            for stage in stages:
                self._stages.compile(run, stage, cause)
            raise CannotRunError(cause)
        if not run.workgroups:
            draw(self._stages, run)
        elif all(run.workgroups):
            self._stages.run(run, *self._stages.inputs(run, "compute"))


def _unlike(buffer: Buffer) -> str:
    return f"jobs have no attachments of {buffer.type.name}"


def _written_by(pipeline: Pipeline) -> list[Buffer]:
    stored = [each.buffer for each in pipeline.bindings.values() if each.buffer and each.kind.startswith("storage")]
    return [*stored, *pipeline.colours.values()]
