"""Holding a reduction to modules that are well defined."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from spvmorph.inputs.job import Job
from spvmorph.inputs.reflection import entry_name, entry_point_of
from spvmorph.interpret.results import FREE, Expected
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse
from spvmorph.ir.grammar import op

# A cut can make a loop endless. A candidate may do so many times the work of the start, plus a little.
_WORK_FACTOR, _WORK_ALLOWANCE = 2, 500
# Results are kept for the candidates that may still be waiting for their test.
_REMEMBERED = 64


def result_within(binary: bytes, job: Job, start: Expected) -> Expected:
    """A candidate's result, if it takes little more work than the start's. Raises NoResultError or MalformedError."""
    module = parse(binary)
    entry_point_of(module, job.entry_point, job.stage)
    return interpret(module, job, _WORK_FACTOR * start.work + _WORK_ALLOWANCE)


def stays_defined(starts: Sequence[tuple[Job, Expected]], binary: bytes) -> bool:
    """A guard for `reduce_module`: one of these entry points is left, and each that is left ends, well defined."""
    names = {*map(entry_name, parse(binary).by_opcode[op.EntryPoint])}
    try:
        return bool([result_within(binary, job, start) for job, start in starts if job.entry_point in names])
    except Exception:
        # Even a fault of the interpreter's only costs this candidate.
        return False


class WellDefined:
    """A guard for `reduce_module`: no undefined behaviour on the job, and a result as firm as the start's.

    Otherwise a test that compares outputs could drift to a word that a device is free to choose.
    """

    def __init__(self, binary: bytes, job: Job, start: Expected) -> None:
        self._job = job
        self._start = start
        self._results = {binary: start}

    def __call__(self, binary: bytes) -> bool:
        try:
            expected = self.expected(binary)
        except Exception:
            return False
        if self._start.is_exact:
            return expected.is_exact
        return not any(
            np.any((expected.leeway[name].codes >= FREE) & (leeway.codes < FREE))
            for name, leeway in self._start.leeway.items()
        )

    def expected(self, binary: bytes) -> Expected:
        """The right result of a module. Raises NoResultError, or MalformedError if it lacks the job's entry point."""
        if (known := self._results.get(binary)) is None:
            known = result_within(binary, self._job, self._start)
            self._results = dict([*self._results.items(), (binary, known)][-_REMEMBERED:])
        return known
