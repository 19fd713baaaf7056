"""For a plug-in's targets."""

from spvmorph.errors import MissingToolError
from spvmorph.inputs.job import Job, Outputs
from spvmorph.targets.component import Executor, Translator
from spvmorph.targets.crashes import crash
from spvmorph.targets.description import Description
from spvmorph.targets.launcher import Launcher
from spvmorph.targets.records import Artifact, Features, Options, StageResult

__all__ = [
    "Artifact",
    "Description",
    "Executor",
    "Features",
    "Job",
    "Launcher",
    "MissingToolError",
    "Options",
    "Outputs",
    "StageResult",
    "Translator",
    "crash",
]
