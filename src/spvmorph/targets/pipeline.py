"""A target: translators, and then an executor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from spvmorph.errors import MalformedError
from spvmorph.inputs.job import Job
from spvmorph.ir.binary import version_name, version_of
from spvmorph.processes.supervisor import StoppedError, demand_room
from spvmorph.targets.component import Component, Executor, Translator
from spvmorph.targets.crashes import one_line, result_of_stop, with_reports
from spvmorph.targets.executors.reference import ReferenceInterpreter
from spvmorph.targets.records import SPIRV, Artifact, Features, Options, StageResult, Trace
from spvmorph.toolchain.validator import VULKAN_RULE, Validator, implied_environment, validator_for


@dataclass(frozen=True)
class Pipeline:
    """The first stage is under test. The others are there to show what its output does."""

    stages: tuple[Translator | Executor, ...]
    name: str = ""
    # What `open_target` takes to open it again, from any folder.
    spec: str = ""
    # Set for its processes, beyond what they inherit.
    environment: Mapping[str, str] = field(default_factory=dict)
    compile_only: bool = False
    # The kinds that variants for it are to do without.
    skipped_kinds: tuple[str, ...] = ()

    @property
    def tested(self) -> Component:
        return self.stages[0]

    @property
    def translators(self) -> tuple[Component, ...]:
        """Those that lead from the module back to SPIR-V; or the one stage, if that is an executor."""
        ends = (at for at, each in enumerate(self.stages) if isinstance(each, Executor) or each.writes == SPIRV)
        return self.stages[: next(ends, len(self.stages)) + 1]

    @property
    def driver(self) -> Pipeline | None:
        """What runs the translators' output."""
        rest = self.stages[len(self.translators) :]
        return Pipeline(rest) if rest else None

    @property
    def version(self) -> str:
        return ", ".join(each.version for each in self.translators)

    @property
    def features(self) -> Features:
        return next(filter(None, (each.features for each in self.stages)), Features())

    def commands(self, binary: bytes, job: Job, passes: Sequence[str], shader: str) -> list[list[str]]:
        return [line for each in self.translators for line in each.commands(binary, job, passes, shader)]

    def run(self, binary: bytes, job: Job, options: Options = Options()) -> Trace:
        """For a valid module. Raises a SpvmorphError if a stage cannot be run at all."""
        lists = (options.passes, self.tested.only_passes, self.tested.default_passes)
        options = options._replace(passes=next(each for each in lists if each is not None) if lists[-1] else None)
        if options.compile_only and not job.unrunnable:
            job = replace(job, unrunnable="it is only to be compiled")
        artifact, translated = Artifact(binary, SPIRV, version_of(binary)), None
        results: list[StageResult] = []
        for stage in self.stages[: None if options.use_driver else len(self.translators)]:
            given = options._replace(passes=None, find_frames=False) if results else options
            result = _run_stage(stage, artifact, job, given, binary)
            if result.blames_input:
                before = results.pop()
                spent = before.cpu_seconds + result.cpu_seconds
                result = replace(result, component=before.component, written=before.written, cpu_seconds=spent)
            results.append(result)
            if isinstance(stage, Executor) or result.written is None or result.blames_input:
                break
            has_passed = (result.otherwise or result).status == "ok"
            if stage.writes == SPIRV and translated is None and (has_passed or stage is self.tested):
                translated = result.written
            if not has_passed:
                break
            artifact = artifact._replace(data=result.written, language=stage.writes)
        return Trace(tuple(results), options, isinstance(self.tested, Translator), translated)

    def close(self) -> None:
        for stage in self.stages:
            stage.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _run_stage(
    stage: Translator | Executor, artifact: Artifact, job: Job, options: Options, module: bytes
) -> StageResult:
    if isinstance(stage, Executor) and not job.is_for_drivers:
        return StageResult("unsupported", job.unrunnable, component=stage.name)
    job = job if isinstance(stage, ReferenceInterpreter) else job.for_devices()
    server = stage.server
    spent = -server.cpu_seconds if server else 0
    try:
        result = (stage.execute if isinstance(stage, Executor) else stage.translate)(artifact, job, options)
    except StoppedError as stopped:
        result = result_of_stop(stopped)
    if server:
        server.stop_if_leaky()
    result = replace(
        result, component=stage.program, cpu_seconds=spent + server.cpu_seconds if server else result.cpu_seconds
    )
    written = result.written if isinstance(stage, Translator) and stage.writes == SPIRV else None
    if result.status == "ok" and written is not None and (complaint := _complaint(module, written, options)):
        result = replace(result, status="invalid", message=one_line(complaint), log=result.log + complaint)
    if result.status != "ok":
        demand_room()
    return with_reports(result)


def _complaint(given: bytes, written: bytes, options: Options) -> str | None:
    """A broken rule of SPIR-V's comes before one of Vulkan's, which would hide it."""
    complaint = _new_complaint(given, written)
    if not complaint or VULKAN_RULE not in complaint:
        return complaint
    universal = Validator(f"spv{version_name(version_of(written))}").complaint(written)
    return universal or (complaint if options.vulkan_rules else None)


def _new_complaint(given: bytes, written: bytes) -> str | None:
    """Why a translator's output breaks a rule that its input kept."""
    try:
        newer = max(given, written, key=version_of)
        environment = implied_environment(newer)
    except MalformedError as error:
        return f"the output is no module: {error}"
    if Validator(environment).complaint(written) is None:
        return None
    # A reference may have been let in under looser rules than Vulkan's.
    for rules in (environment, f"spv{version_name(version_of(newer))}"):
        try:
            return validator_for(given, rules).complaint(written)
        except MalformedError:
            continue
    return None
