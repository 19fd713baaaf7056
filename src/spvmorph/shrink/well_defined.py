"""Holding a reduction to modules whose right result the interpreter can give."""

from __future__ import annotations

import numpy as np

from spvmorph.errors import MalformedError
from spvmorph.inputs.job import Job
from spvmorph.inputs.reflection import entry_point_of
from spvmorph.interpret.results import FREE, Expected, NoResultError
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse

# A cut can make a loop endless. A candidate may do so many times the work of the start, plus a little.
_WORK_FACTOR, _WORK_ALLOWANCE = 2, 500
# Results are kept for the candidates that may still be waiting for their test.
_REMEMBERED = 64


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
        except (NoResultError, MalformedError):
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
            module = parse(binary)
            entry_point_of(module, self._job.entry_point, self._job.stage)
            known = interpret(module, self._job, _WORK_FACTOR * self._start.work + _WORK_ALLOWANCE)
            self._results = dict([*self._results.items(), (binary, known)][-_REMEMBERED:])
        return known
