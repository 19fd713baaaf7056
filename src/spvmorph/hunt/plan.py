"""What a hunt is asked to do."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from spvmorph.generate.variant import Recipe, Variant, generate
from spvmorph.transforms.reference import Reference

# It is sent to other processes, so it must pickle: a module's function, or an object of a module's class.
# It may give None for a seed that comes to nothing.
Generator = Callable[[Reference, int, Recipe], Variant | None]

DEFAULT_SECONDS = 80.0


@dataclass(frozen=True)
class Plan:
    out: Path
    # Shaders, or folders of them. The bundled shaders if empty.
    references: Sequence[Path] = ()
    # As `fuzz --donors` takes them. The bundled shaders if None.
    donors: Sequence[Path] | None = None
    # As `open_target` takes them. If empty, all that the workers have, less physical GPUs.
    targets: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    # The search ends with the first of these limits. Each counts from this call, not from the folder's start.
    seconds: float | None = DEFAULT_SECONDS
    cpu_seconds: float | None = None
    variants: int | None = None
    # The time that shrinking gets after the search has ended. A bucket's own case may take three times as long.
    grace: float = 25.0
    # The most of the workers' time that shrinking gets during the search.
    shrink_share: float = 0.5
    # The most seconds for one run on a target. A quick target gets less at first.
    timeout: float = 2.0
    # The folder's own if None, which a new folder draws at random.
    seed: int | None = None
    # Local worker processes; one for each core if None.
    jobs: int | None = None
    # The address of a Dask scheduler, whose workers then do all the work.
    scheduler: str | None = None
    # A file of signatures to hide.
    known: Path | None = None
    # Folders of earlier hunts, whose bugs are known.
    baselines: Sequence[Path] = ()
    # As `targets` has them: a build that must get right what is reported.
    against: str | None = None
    # The one list to try on each target that has passes.
    passes: tuple[str, ...] | None = None
    # Where a JUnit file goes.
    junit: Path | None = None
    # Whether to search nothing, and work until all that the folder holds is reduced; or the one bucket of this number.
    finishes: bool = False
    only_bucket: int | None = None
    job: Path | None = None
    entry_point: str | None = None
    target_env: str | None = None
    includes: Sequence[Path] = ()
    defines: Sequence[str] = ()
    # As in `Recipe`.
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    steps: int | None = None
    steer: bool = True
    generator: Generator = generate
