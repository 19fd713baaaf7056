"""spvmorph from Python: load, fuzz, replay, shrink, run and hunt. docs/api.md shows them in use.

Bad input raises `SpvmorphError`, whose text names the file and the cause.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from spvmorph.errors import InputError, SpvmorphError
from spvmorph.formats.format import Reading
from spvmorph.generate.donors import lazy_donors
from spvmorph.generate.references import load_reference
from spvmorph.generate.variant import Recipe, freedom_allowing, generate, known_kinds
from spvmorph.toolchain.shader import Shader, bundled_shaders, shader_from_binary
from spvmorph.toolchain.validator import OPTIONS
from spvmorph.transforms import log as logs
from spvmorph.transforms.reference import Reference
from spvmorph.transforms.replay import noteworthy_steps, replay_validated
from spvmorph.transforms.step import Step

if TYPE_CHECKING:
    from spvmorph.hunt.progress import Summary
    from spvmorph.targets.records import Trace

__all__ = [
    "InputError", "Reference", "SpvmorphError", "Step", "Variant",
    "fuzz", "hunt", "load", "read_log", "replay", "run", "shrink",
]  # fmt: skip

AnyPath = str | PathLike[str]


class Variant(NamedTuple):
    """A valid module, and the steps that lead to it from its reference."""

    binary: bytes
    steps: list[Step]
    # A line for each step that was hazardous, or was left out because it would have broken the module.
    warnings: Sequence[str] = ()

    def save(self, path: AnyPath) -> None:
        """Write the module, and both forms of its log beside it."""
        logs.write_variant(Path(path), self.binary, self.steps)


def load(
    path: AnyPath,
    *,
    target_env: str | None = None,
    job: AnyPath | None = None,
    entry_point: str | None = None,
    includes: Iterable[AnyPath] = (),
    defines: Iterable[str] = (),
    validator_options: Iterable[str] = (),
) -> Reference:
    """A shader in any format, with the facts beside it and, given a job file, those that hold for its inputs."""
    rules = tuple(name.removeprefix("--") for name in validator_options)
    if unknown := {*rules} - OPTIONS.keys():
        raise SpvmorphError(f"the validator has no option {min(unknown)!r}; it has {', '.join(OPTIONS)}")
    job_file, folders = None if job is None else Path(job), tuple(map(Path, includes))
    return load_reference(Path(path), Reading(job_file, entry_point, target_env, folders, tuple(defines), rules))


def read_log(path: AnyPath) -> list[Step]:
    return logs.read_log(Path(path))


def fuzz(
    reference: Reference,
    seed: int,
    *,
    donors: Iterable[Reference] | None = None,
    only: Iterable[str] = (),
    steps: int | None = None,
    allow: Iterable[str] = (),
) -> Variant:
    """The variant that `spvmorph fuzz` makes with these options. The donors are the bundled shaders by default."""
    shaders = _bundled_donors() if donors is None else [partial(getattr, donor, "shader") for donor in donors]
    return Variant(*generate(reference, seed, Recipe(freedom_allowing(allow, shaders), known_kinds(only), steps)))


@cache
def _bundled_donors() -> Sequence[Callable[[], Shader]]:
    return lazy_donors(bundled_shaders())


def replay(reference: Reference, log: Sequence[Step], *, sound: bool = False) -> Variant:
    """Take each step that applies. With `sound`, hazardous ones are skipped."""
    result = replay_validated(reference, log, sound)
    return Variant(result.binary, result.steps, noteworthy_steps(log, result))


def shrink(reference: Reference, log: Sequence[Step], test: Callable[[bytes], bool], *, jobs: int = 1) -> Variant:
    """The least log whose module `test` still accepts. With several jobs, `test` is called from as many threads."""
    from spvmorph.shrink.log import shrink_log
    from spvmorph.shrink.runner import Runner

    with Runner(test, jobs) as runner:
        shrunk = shrink_log(reference, log, runner)
    return Variant(shrunk.binary, shrunk.steps)


def run(
    reference: Reference,
    variant: Variant | bytes | None = None,
    *,
    target: str = "reference",
    job: AnyPath | None = None,
) -> Trace:
    """Run the reference, or a variant of it, on the reference's inputs. The target is started for this call."""
    from dataclasses import replace

    from spvmorph.formats.entries import vulkan_complaint
    from spvmorph.generate.job_facts import settled_job
    from spvmorph.inputs.job import NOT_FOR_DRIVERS
    from spvmorph.targets.catalogue import open_target

    shader = reference.shader
    if isinstance(variant, bytes):
        shader = shader_from_binary(Path("the variant"), variant, None, shader.validator.options)
    inputs, _ = settled_job(reference, None if job is None else Path(job))
    if complaint := vulkan_complaint(reference.shader):
        inputs = replace(inputs, unrunnable=f"{NOT_FOR_DRIVERS}: {complaint}")
    with open_target(target) as opened:
        return opened.run(variant.binary if isinstance(variant, Variant) else shader.binary, inputs)


def hunt(
    out: AnyPath,
    references: Iterable[AnyPath] = (),
    *,
    targets: Iterable[str] = (),
    seconds: float | None = None,
    variants: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    baselines: Iterable[AnyPath] = (),
) -> Summary:
    """As `spvmorph hunt`."""
    from spvmorph.hunt.loop import hunt
    from spvmorph.hunt.plan import DEFAULT_SECONDS, Plan

    shaders = [Path(path) for path in references]
    if seconds is None and variants is None:
        seconds = DEFAULT_SECONDS
    summary = hunt(
        Plan(
            Path(out),
            shaders,
            targets=list(targets),
            seconds=seconds,
            variants=variants,
            seed=seed,
            jobs=jobs,
            baselines=[*map(Path, baselines)],
        )
    )
    if summary.errors:
        raise SpvmorphError("; ".join(summary.errors))
    return summary
