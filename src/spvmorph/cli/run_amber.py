"""`spvmorph run` on an Amber test."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from spvmorph.cli.running import NOTHING_COMPARED_STATUS, UNDEFINED_STATUS, asked_files, failure_of
from spvmorph.errors import InputError
from spvmorph.files import write_whole
from spvmorph.formats.amber.contents import Block
from spvmorph.formats.amber.player import Player
from spvmorph.formats.amber.stages import CannotRunError
from spvmorph.formats.format import Reading
from spvmorph.inputs.job import Job
from spvmorph.interpret.compare import compare
from spvmorph.interpret.results import BOUNDED, FREE, Expected, NoResultError, UndefinedBehaviourError
from spvmorph.interpret.settle import Settled, as_reference
from spvmorph.targets.catalogue import open_target
from spvmorph.targets.executors.reference import ReferenceInterpreter
from spvmorph.targets.pipeline import Pipeline
from spvmorph.targets.records import Options
from spvmorph.toolchain.shader import Shader
from spvmorph.wording import counted, printable

_LINES_TOLD = 10
_SUBGROUP_SIZE = 8
_HEADINGS = {"fails": "EXPECT fails", "unchecked": "EXPECT cannot be checked", "skipped": "RUN has no result"}
_TOTALS = {"fails": "failed", "unchecked": "cannot be checked"}


class _FailedRunError(Exception):
    """Its arguments are the message and the exit status."""


def run_test(options: Namespace, reading: Reading) -> int:
    statuses, told = Counter[str](), set[int]()

    def tell(line: int, message: str) -> None:
        print(printable(f"spvmorph: {options.shader}: line {line}: {message}"), file=sys.stderr)

    with open_target(options.target, dict(options.env)) as target:
        runner = _Runner(options, target)
        player = Player(options.shader, reading, runner.execute)
        try:
            for line, status, message in player.play():
                statuses[status] += 1
                if status != "holds" and line not in told and (status == "fails" or len(told) < _LINES_TOLD):
                    told.add(line)
                    tell(line, f"{_HEADINGS[status]}: {message}")
        except _FailedRunError as error:
            tell(player.line, error.args[0])
            return int(error.args[1])
    if (options.dump or options.save_job or options.amber) and not runner.files:
        raise InputError(options.shader, "no RUN has a result to write")
    write_whole(runner.files)
    total = counted(statuses["holds"] + statuses["fails"] + statuses["unchecked"], "expectation")
    others = [f", {statuses[status]:,} {words}" for status, words in _TOTALS.items() if statuses[status]]
    print(f"{total} on {target.name}: {statuses['holds']:,} met{''.join(others)}")
    return 1 if statuses["fails"] else NOTHING_COMPARED_STATUS if told else 0


class _Runner:
    def __init__(self, options: Namespace, target: Pipeline) -> None:
        self._options, self._target = options, target
        # What the user asked to have written, for the last job that ran.
        self.files: dict[Path, bytes] = {}

    def execute(self, shader: Shader, job: Job) -> Mapping[str, Block]:
        options, is_interpreter = self._options, isinstance(self._target.tested, ReferenceInterpreter)
        expected: Expected | NoResultError | None = None
        try:
            if is_interpreter or options.check or options.amber:
                job, expected = self._interpret(shader, job)
        except UndefinedBehaviourError as error:
            raise _FailedRunError(f"undefined behaviour on reference: {error}", UNDEFINED_STATUS) from None
        except NoResultError as error:
            if is_interpreter:
                raise CannotRunError(str(error)) from None
            expected = error
        if is_interpreter and isinstance(expected, Expected):
            blocks = _blocks_of(expected)
        else:
            blocks = {name: Block(data) for name, data in self._run_on_target(shader, job, expected).items()}
        dump = {options.dump: b"".join(block.data for block in blocks.values())} if options.dump else {}
        self.files = asked_files(options, shader.binary, job, expected) | dump
        return blocks

    def _interpret(self, shader: Shader, job: Job) -> Settled:
        """Many tests take for granted that subgroups are filled in order, which Vulkan does not promise."""
        try:
            return as_reference(shader.module, job)
        except UndefinedBehaviourError as error:
            settled = as_reference(shader.module, job, subgroup_size=_SUBGROUP_SIZE)
            note = f"it ran with full subgroups of {_SUBGROUP_SIZE}, since with some others it is undefined: {error}"
            print(f"spvmorph: {self._options.shader}: {note}", file=sys.stderr)
            return settled

    def _run_on_target(
        self, shader: Shader, job: Job, expected: Expected | NoResultError | None
    ) -> Mapping[str, bytes]:
        options, name = self._options, self._target.name
        trace = self._target.run(shader.binary, job, Options(options.timeout, options.passes))
        if trace.status not in ("ok", "unsupported"):
            raise _FailedRunError(failure_of(trace, name), UNDEFINED_STATUS if trace.status == "undefined" else 1)
        if trace.outputs is None or trace.stages[-1].excuse:
            raise CannotRunError(
                trace.stages[-1].excuse or (trace.downstream or trace).message or f"{name} only compiles"
            )
        if options.check and isinstance(expected, Expected) and (wrong := compare(expected, trace.outputs, 1)):
            raise _FailedRunError(f"wrong result on {name}: {wrong[0]}", 1)
        return trace.outputs


def _blocks_of(expected: Expected) -> Mapping[str, Block]:
    """The interpreter's result, with how far a device may stray from each byte."""
    blocks = {}
    for name, (codes, bounds) in expected.leeway.items():
        slack, float_sizes = np.where(codes >= FREE, np.inf, 0.0), np.zeros(len(codes), np.uint8)
        for kind, (starts, errors) in bounds.items():
            size, bounded = np.dtype(kind).itemsize, codes[starts] == BOUNDED
            places = starts[bounded, None] + np.arange(size)
            slack[places], float_sizes[places] = errors[bounded, None], size if np.dtype(kind).kind == "f" else 0
        blocks[name] = Block(expected.outputs[name], slack, float_sizes)
    return blocks
