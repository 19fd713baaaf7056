"""The interpreter as a target."""

from __future__ import annotations

from collections.abc import Sequence

from spvmorph import __version__
from spvmorph.inputs.job import Job
from spvmorph.interpret.results import OutOfBudgetError, UndefinedBehaviourError, UnsupportedError
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse
from spvmorph.targets.target import DEFAULT_TIMEOUT, Outcome, Target


class ReferenceInterpreter(Target):
    """It runs in this process. Its budget of steps stands in for the time-out."""

    @property
    def version(self) -> str:
        return f"spvmorph {__version__}"

    def run(
        self, binary: bytes, job: Job, timeout: float = DEFAULT_TIMEOUT, passes: Sequence[str] | None = None
    ) -> Outcome:
        try:
            return Outcome("ok", outputs=interpret(parse(binary), job).outputs)
        except UndefinedBehaviourError as error:
            return Outcome("undefined", str(error))
        except UnsupportedError as error:
            return Outcome("unsupported", str(error))
        except OutOfBudgetError as error:
            return Outcome("hang", str(error))
