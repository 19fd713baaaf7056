"""The interpreter as a target."""

from __future__ import annotations

from spvmorph import __version__
from spvmorph.inputs.job import Job
from spvmorph.interpret.results import OutOfBudgetError, UndefinedBehaviourError, UnsupportedError
from spvmorph.interpret.run import interpret
from spvmorph.ir.binary import parse
from spvmorph.targets.component import Component, Executor
from spvmorph.targets.description import Description
from spvmorph.targets.records import Artifact, Options, StageResult


def open_interpreter(_: Description) -> list[Component]:
    return [ReferenceInterpreter()]


class ReferenceInterpreter(Executor):
    """It runs in this process. Its budget of steps stands in for the time-out."""

    @property
    def version(self) -> str:
        return f"spvmorph {__version__}"

    def execute(self, artifact: Artifact, job: Job, options: Options) -> StageResult:
        try:
            return StageResult("ok", outputs=interpret(parse(artifact.data), job).outputs)
        except UndefinedBehaviourError as error:
            return StageResult("undefined", str(error))
        except UnsupportedError as error:
            return StageResult("unsupported", str(error))
        except OutOfBudgetError as error:
            return StageResult("hang", str(error))
